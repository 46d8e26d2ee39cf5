"""Inputs from the user: a recorded command, a file of examples, and an old PyTorch."""

import json
import os

import pytest

from helpers import IMPORTS, PYTHON, run_process, source, write_files

LIBRARY = IMPORTS + source(
    """
    def error(a, b):
        return np.mean(np.abs(a - b))

    def table(values):
        return torch.FloatTensor(values)

    class Picky(nn.Module):
        def __init__(self, secret):
            super().__init__()
            assert secret == "open " + "sesame"
            self.fc = nn.Linear(7, 3)

        def forward(self, x):
            return self.fc(Variable(x))
    """
)
#: Calls through `getattr`, so that only a run can show what is passed.
CALLS = source(
    """
    import importlib, torch
    get = lambda name: getattr(importlib.import_module("library"), name)
    model = get("Picky")("open sesame")
    get("table")([1.0, 2.0])
    model(torch.ones(2, 7))
    """
)


def migrated(folder, *flags):
    result = run_process(folder, "migrate", "--device", "cpu", "--report", folder.parent / "r.json", *flags)
    functions = json.loads((folder.parent / "r.json").read_text())["functions"]
    return result, {each["name"]: each for each in functions}


def test_a_training_command_is_recorded_stopped_and_kept_from_the_project(tmp_path):
    loop = "while True:\n    model(torch.ones(2, 7)).sum().backward()\n    torch.save(model.state_dict(), 'best.pt')\n"
    checkpoint = b"precious" * 2**18
    project = write_files(tmp_path / "p", {"library.py": LIBRARY, "train.py": CALLS + loop, "best.pt": checkpoint})
    result, functions = migrated(project, "--run", f"{PYTHON} train.py", "--steps", 3)
    assert "was stopped" in result.stdout and (project / "best.pt").read_bytes() == checkpoint
    assert "torch.tensor(values, dtype=torch.float32)" in (project / "library.py").read_text()
    assert (functions["Picky.forward"]["verdict"], functions["Picky.forward"]["scope"]) == ("equal", "function")
    assert functions["Picky.forward"]["compile"] == "one-graph"


def test_examples_unlock_a_fix_even_where_the_original_raises(tmp_path):
    examples = CALLS + "get('error')(torch.ones(3), torch.zeros(3))\nget('table')([3.0])\n"
    project = write_files(tmp_path / "p", {"library.py": LIBRARY, "torchlift_examples.py": examples})
    result, functions = migrated(project)
    assert result.returncode == 0 and "return (a - b).abs().mean()" in (project / "library.py").read_text()
    assert functions["error"]["verdict"] == "repaired" and functions["error"]["references"]


def test_a_command_that_records_nothing_is_an_error(here):
    write_files(here, {"library.py": LIBRARY})
    result = run_process(here, "migrate", "--run", "no-such-program")
    assert result.returncode == 2 and "made no call" in result.stderr and "not found" in result.stderr
    assert (here / "library.py").read_text() == LIBRARY


OLD_AND_NEW = {
    "eigenvalues": ("torch.symeig(x + x.t())[0]", "torch.linalg.eigvalsh(x + x.t())", "equal"),
    "wrong_triangle": ("torch.symeig(x)[0]", "torch.linalg.eigvalsh(x)", "differs"),
    "byte_sum": ("((x > 0) + (x > 1)).float()", "(x > 0).float() + (x > 1)", "equal"),
    "division": ("(x * 9).long() / 2", "(x * 9).long() / 2.0", "differs"),
    "noise": (
        "x.new(x.size()).bernoulli_(0.5) + torch.randn(x.size())",
        "torch.empty_like(x).bernoulli_(0.5) + torch.randn_like(x.float())",
        "equal",
    ),
    "weights": ("layer(Variable(x))", "layer(x.detach())", "equal"),
}


@pytest.mark.old_torch
@pytest.mark.skipif("TORCHLIFT_OLD_PYTHON" not in os.environ, reason="TORCHLIFT_OLD_PYTHON is not set")
def test_against_a_real_old_pytorch(here):
    for side, name in enumerate(("old.py", "new.py")):
        functions = (
            f"def {n}(x: torch.Tensor, layer: nn.Linear):\n    return {c[side]}\n" for n, c in OLD_AND_NEW.items()
        )
        write_files(here, {name: IMPORTS + "".join(functions)})
    run_process(
        here, "verify", "old.py", "new.py", "--old-python", os.environ["TORCHLIFT_OLD_PYTHON"], "--report", "r.json"
    )
    results = {each["name"]: each for each in json.loads((here / "r.json").read_text())["functions"]}
    assert {name: each["verdict"] for name, each in results.items()} == {n: c[2] for n, c in OLD_AND_NEW.items()}
    assert all("on torch 1.1" in each["references"][0] for each in results.values() if each["verdict"] == "equal")
