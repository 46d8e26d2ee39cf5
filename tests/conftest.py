import os
import sys
import sysconfig

import pytest

from torchlift import interpreter


def pytest_configure():
    """Most tests call the engine with no front before it."""
    interpreter.allow_deep_code()
    _keep_to_one_core()
    _leave_the_environment()


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["TORCHLIFT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


def _leave_the_environment():
    """So that a test gives the same result whether or not the virtual environment is active."""
    if sys.prefix != sys.base_prefix:
        folders = [each for each in os.get_exec_path() if each != sysconfig.get_path("scripts")]
        os.environ["PATH"] = os.pathsep.join(folders)


def _keep_to_one_core():
    """Otherwise each command would start a worker for every core, and importing torch is most of a test's time."""
    runner = os.environ.get("PYTEST_XDIST_WORKER")
    if runner and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[int(runner.removeprefix("gw")) % len(cores)]})


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path.resolve()
