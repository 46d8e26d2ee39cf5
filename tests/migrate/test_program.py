"""`--run`: the program as a whole is mended, run and compared."""

import ast
import json
import os
import sys

import pytest

from helpers import PYTHON, run, run_process, source, write_files
from torchlift.api import Finding, Fix, replace, rule
from torchlift.migrate.migrator import migrate
from torchlift.report.words.migration import held_back_text
from torchlift.verify import Options, Verdict, Verifier
from torchlift.workspace import open_workspace

#: It gets its tensors in ways that no reading of the source can follow.
OLD = source(
    """
    import json
    import torch

    get = lambda name: getattr(torch, name)
    model = torch.nn.Linear(3, 1).cuda()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    rows = get("randn")(8, 3)
    loader = torch.utils.data.DataLoader(list(range(8)), batch_size=4, num_workers=1, multiprocessing_context="fork")
    while True:
        for picks in loader:
            loss = get("mean")(model(rows[eval("picks")]) ** 2)
            halves = eval("picks") / 2
            optimiser.zero_grad()
            (loss + rows[halves.view(-1)].sum()).backward()
            optimiser.step()
            print(json.dumps({"loss": eval("loss.data")[0]}))
    """
)


def program_in(path):
    return json.loads(path.read_text())["program"]


def test_plain_migrate_mends_what_only_a_run_can_show(tmp_path):
    project = write_files(tmp_path / "p", {"train.py": OLD, "go.sh": "PYTHONPATH=. python train.py"})
    options = "--python", sys.executable, "--report", tmp_path / "r.json", "--report", tmp_path / "r.html"
    result = run_process(project, "migrate", "--run", "sh go.sh # <b>", "--steps", 5, *options)
    assert result.stdout.startswith("The program now trains"), result.stdout + result.stderr
    program, text = program_in(tmp_path / "r.json"), (project / "train.py").read_text()
    assert program["before"].startswith("train.py:14: IndexError")
    assert (program["after"], program["steps"], program["verdict"]) == ("ran", 5, "repaired")
    assert (program["reference"], program["largest_error"]) == ("the original under the old rules", 0)
    assert 'eval("loss.data").item()' in text and 'rounding_mode="trunc"' in text
    assert ".cuda()" in text and ("it asks for one at train.py:5" in result.stdout) == program["needs_gpu"]
    page = (tmp_path / "r.html").read_text()
    assert page.count("<polyline") == 2 and "# &lt;b&gt;" in page


#: The constant's file changes, and no function does, so only the program can show the difference.
PLANTED = {
    "settings.py": "import os\nRATE = float(0.5) if os.path.exists('data.bin') else 0\nWIDTH = 3\n",
    "data.bin": "",
    "train.py": source(
        """
        import torch
        from settings import RATE, WIDTH

        model = torch.nn.Linear(WIDTH, 1)
        optimiser = torch.optim.SGD(model.parameters(), lr=RATE / 4)
        for step in range(20):
            optimiser.zero_grad()
            model(torch.randn(4, WIDTH)).pow(2).mean().backward()
            optimiser.step()
        """
    ),
}


@rule(ast.Constant)
def planted_fix(node, context):
    changes = {0.5: "0.55", 3: "1 + 2"}
    return Finding("planted", fix=Fix([replace(node, changes[node.value])])) if node.value in changes else None


OLD_PYTHON = os.environ.get("TORCHLIFT_OLD_PYTHON")
WITH_OLD_TORCH = [pytest.mark.old_torch, pytest.mark.skipif(not OLD_PYTHON, reason="TORCHLIFT_OLD_PYTHON is not set")]


@pytest.mark.parametrize("old_python", [None, pytest.param(OLD_PYTHON, marks=WITH_OLD_TORCH, id="old")])
def test_a_wrong_fix_is_caught_and_blamed(here, old_python):
    workspace = open_workspace([write_files(here, PLANTED)])
    workspace.rules = [planted_fix]
    with Verifier(here, Options(commands=(f"{PYTHON} train.py",), device="cpu", old_python=old_python)) as verifier:
        migration = migrate(workspace, verifier, repair=False)
    (held,) = migration.held_back.values()
    assert "trains differently with it: at step 1 the parameters differ" in held_back_text(held)
    assert migration.files[here / "settings.py"].text == PLANTED["settings.py"].replace("= 3", "= 1 + 2")
    assert migration.program.verdict is Verdict.EQUAL and migration.program.contest.finding.steps == 20
    assert migration.program.contest.yardstick.name == ("OLD_TORCH" if old_python else "ORIGINAL")


TINY_GRADIENTS = """import torch
weight = torch.ones(3, requires_grad=True)
optimiser = torch.optim.Adam([weight], lr=0.01)
for step in range(20):
    optimiser.zero_grad()
    (weight.pow(2).sum() * {scale}).backward()
    optimiser.step()
"""


@pytest.mark.parametrize(
    ("scale", "said"),
    [
        pytest.param("1e-7", "match the original on torch 1.1", marks=WITH_OLD_TORCH),
        pytest.param("int(torch.__version__[0])", "So does the original on today's PyTorch", marks=WITH_OLD_TORCH),
    ],
)
def test_what_pytorch_itself_changed_is_not_laid_on_a_fix(here, scale, said):
    write_files(here, {"a.py": TINY_GRADIENTS.format(scale=scale)})
    assert said in run("migrate", "--run", "python a.py", "--old-python", OLD_PYTHON).stdout


IN_A_CHILD = "import multiprocessing as m\ndef work():\n    {}[1]\nm.get_context(WAY).Process(target=work).start()"


@pytest.mark.parametrize(
    ("text", "error", "advice", "exit_code"),
    [
        ("import sklearn_not_there\n", "a.py:1: ModuleNotFoundError", "`pip install sklearn_not_there`", 2),
        ("open('data/train.txt')\n", "a.py:1: FileNotFoundError", "data/train.txt is missing", 2),
        (IN_A_CHILD.replace("WAY", "'fork'"), "a.py:3: KeyError: 1", "by hand", 1),
        (IN_A_CHILD.replace("WAY", "'spawn'"), "a.py:4: RuntimeError", 'under `if __name__ == "__main__":`', 1),
    ],
)
def test_a_program_that_stops_is_not_said_to_run(here, text, error, advice, exit_code):
    write_files(here, {"a.py": text})
    result = run("migrate", "--run", f"{PYTHON} a.py", "--report", "r.json")
    program = program_in(here / "r.json")
    assert result.stdout.startswith("The program still stops") and advice in result.stdout
    assert program["after"].startswith(error) and program["verdict"] == "not-run" and result.exit_code == exit_code


#: The word that tells its fault comes late in NumPy's message.
RAGGED = source(
    """
    import numpy as np
    import torch

    rows = np.array([[1] * n for n in (1, 2)])
    weight = torch.ones(len(rows), requires_grad=True)
    for step in range(3):
        (weight * (0.5 - step)).sqrt().sum().backward()
    """
)


def test_a_mended_program_whose_loss_is_nan_is_not_said_to_train(here):
    write_files(here, {"train.py": RAGGED})
    result = run("migrate", "--run", f"{PYTHON} train.py", "--report", "r.json")
    assert result.stdout.startswith("The program now runs, but its loss is not finite from step 2 on"), result.output
    program = program_in(here / "r.json")
    assert (program["verdict"], program["diverges_at"], result.exit_code) == ("not-run", 2, 1)
    assert "dtype=object" in (here / "train.py").read_text()


def test_verify_says_that_an_edit_broke_the_program(here):
    write_files(here, {"old/a.py": "import os\n", "new/a.py": "import os\nassert not os.path.exists('data.bin')\n"})
    write_files(here, {"new/data.bin": "", "new/pyproject.toml": ""})
    result = run("verify", "old", "new", "--run", f"{PYTHON} a.py", "--report", "r.json")
    program = program_in(here / "r.json")
    assert (program["before"], program["verdict"], result.exit_code) == ("ran", "differs", 1)


def test_with_no_command_the_summary_says_so_and_suggests_one(here):
    write_files(here, {"fit.py": "for loss in []:\n    loss.backward()\n", "README.md": "    python fit.py --lr 1\n"})
    result = run("migrate", "--report", "r.json")
    assert "The program itself was not run" in result.stdout and "--run 'python fit.py --lr 1'" in result.stdout
    assert program_in(here / "r.json") is None


def test_a_notebook_is_run_by_its_name(here):
    sources = ["%matplotlib inline\nimport json", "!echo hello\nprint(json.nothing)"]
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": each} for each in sources]
    write_files(here, {"a.ipynb": json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 2})})
    run("migrate", "--run", "a.ipynb", "--report", "r.json")
    assert program_in(here / "r.json")["after"].startswith("a.ipynb:cell 2:2: AttributeError")
