import pytest

from torchlift import interpreter


def pytest_configure():
    """Most tests call the engine with no front before it."""
    interpreter.allow_deep_code()


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path.resolve()
