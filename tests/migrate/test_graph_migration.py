"""`migrate` keeps a graph fix only where compiling shows that a break is gone."""

import json

import pytest

from helpers import IMPORTS, run_process, source, write_files

FILES = {
    "gain.py": """
        def f(x: torch.Tensor):
            if x.sum() > 0:
                x = x / x.sum()
            return x.sin() * x.max().item()
    """,
    "hidden.py": """
        def f(x: torch.Tensor):
            for _ in range(2):
                while x.norm() > 1:
                    x = x / 2
                x = x * x.max().item()
            return x.sin()
    """,
    "stateful.py": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.norm = nn.BatchNorm1d(4)

            def forward(self, x):
                if x.abs().sum() > 0:
                    x = self.norm(x)
                return x.sin()
    """,
}


@pytest.fixture(scope="module")
def migration(tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("graph"), {k: IMPORTS + source(v) for k, v in FILES.items()})
    done = run_process(folder, "migrate", "--device", "cpu", "--report", "report.json")
    return folder, json.loads((folder / "report.json").read_text()), done.stdout


def test_fixes_that_remove_breaks_are_kept(migration):
    (function,) = (each for each in migration[1]["functions"] if each["path"] == "gain.py")
    assert (function["verdict"], function["compile"]) == ("equal", "one-graph")


@pytest.mark.parametrize(
    ("name", "reason"), [("hidden.py", "removes no graph break"), ("stateful.py", "compiling fails")]
)
def test_a_fix_that_gains_nothing_is_left_out(migration, name, reason):
    folder, report, _ = migration
    assert (folder / name).read_text() == IMPORTS + source(FILES[name])
    assert any(reason in json.dumps(each["held_back"]) for each in report["findings"] if each["path"] == name)
