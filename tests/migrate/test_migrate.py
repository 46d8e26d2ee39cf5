"""Keeping, rolling back and asking."""

import ast
import json
import os
import pty
import signal
import subprocess
import sys
import time

import pytest
import torch

from helpers import IMPORTS, load, run_process, source, write_files
from torchlift.api import Finding, Fix, replace, rule
from torchlift.migrate.migrator import migrate
from torchlift.verify import Options, Verifier
from torchlift.workspace import open_workspace

LOST_WRITE = IMPORTS + "def f(x: torch.Tensor):\n    x[x < 0].zero_()\n    return Variable(x)\n"


@rule(ast.Call, named=["relu"])
def private_wrong(call, context):
    return Finding("a wrong fix", fix=Fix([replace(call, "$x.abs()", x=call.func.value)]))


def migrated(folder, files, *rules):
    write_files(folder, {name: IMPORTS + source(text) for name, text in files.items()})
    workspace = open_workspace([])
    workspace.rules += rules
    with Verifier(folder, Options(device="cpu")) as verifier:
        return migrate(workspace, verifier, repair=False)


def test_only_the_fix_to_blame_is_rolled_back(here):
    text = """
        def inner(x: torch.Tensor):
            y = Variable(x) + torch.FloatTensor([1])
            return y.relu() + x.exp().relu()

        def outer(x: torch.Tensor):
            return inner(x) * Variable(x)
    """
    migration = migrated(here, {"a.py": text}, private_wrong)
    result = migration.files[here / "a.py"].text
    assert "y.relu() + x.exp().abs()" in result and "Variable" not in result and "FloatTensor" not in result
    assert [(held.is_rolled_back, held.diagnostic.origin[0]) for held in migration.held_back.values()] == [(True, 8)]
    assert [each.verdict.value for each in migration.functions] == ["equal", "equal"]


@pytest.fixture(scope="module")
def plain_run(tmp_path_factory):
    files = {
        "repair.py": LOST_WRITE,
        "guess.py": IMPORTS + "def f(v):\n    return torch.FloatTensor(v)\n",
        "confirmed.py": IMPORTS + "def f(x: torch.Tensor):\n    return x - np.median(x / 2)\n",
        "unreached.py": IMPORTS
        + "def f(x: torch.Tensor):\n    return np.median((x.missing_method() / x).float()) + Variable(x)\n",
        "broken.py": "def f(:\n",
    }
    folder = write_files(tmp_path_factory.mktemp("plain"), files)
    result = run_process(folder, "migrate", "--device", "cpu", "--report", "report.json")
    return folder, result, json.loads((folder / "report.json").read_text())


def test_a_repair_waits_and_the_summary_says_how_to_get_it(plain_run):
    folder, result, _ = plain_run
    assert "x[x < 0].zero_()\n    return x.detach()" in (folder / "repair.py").read_text()
    assert "wait for --repair" in result.stdout and "repair.py:6 masks-lost-write" in result.stdout


def test_an_unsafe_fix_is_kept_only_when_a_run_confirms_it(plain_run):
    folder, _, report = plain_run
    assert "quantile" in (folder / "confirmed.py").read_text()
    assert "np.median((x.missing_method() / x).float()) + x.detach()" in (folder / "unreached.py").read_text()
    assert [each["held_back"]["status"] for each in report["findings"] if each["path"] == "unreached.py"] == [
        "unconfirmed"
    ]


def test_made_up_inputs_do_not_confirm_a_guess(plain_run):
    assert "FloatTensor(v)" in (plain_run[0] / "guess.py").read_text()


def test_a_broken_file_gives_exit_code_2_and_a_place_in_the_report(plain_run):
    _, result, report = plain_run
    assert result.returncode == 2 and [(each["path"], each["line"]) for each in report["errors"]] == [("broken.py", 1)]


@pytest.mark.parametrize(("answer", "is_repaired"), [(b"y\n", True), (b"\n", False)])
def test_a_terminal_is_asked_about_each_repair(here, answer, is_repaired):
    write_files(here, {"a.py": LOST_WRITE})
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "torchlift", "migrate"], stdin=theirs, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    seen = b""
    while b"[y/N]" not in seen:
        seen += os.read(ours, 4096)
    assert b"masked_fill_" in seen
    os.write(ours, answer)
    with pytest.raises(OSError):  # reads until the command has closed the terminal
        while True:
            os.read(ours, 4096)
    assert process.wait() == (0 if is_repaired else 1)
    assert ("masked_fill_" in (here / "a.py").read_text()) == is_repaired


def test_ctrl_c_during_verification_writes_nothing_and_leaves_nothing(here, tmp_path_factory):
    write_files(here, {"a.py": LOST_WRITE})
    temporary = tmp_path_factory.mktemp("temporary")
    environment = {**os.environ, "TMPDIR": str(temporary)}
    process = subprocess.Popen(
        [sys.executable, "-m", "torchlift", "migrate"],
        stderr=subprocess.PIPE,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    )
    while not list(temporary.glob("torchlift-*/work")):
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert b"Traceback" not in process.communicate()[1] and process.returncode == 130
    assert (here / "a.py").read_text() == LOST_WRITE and not list(temporary.glob("torchlift-*"))


OLD_FUNCTION = """
    class Scale(torch.autograd.Function):
        def __init__(self, factor):
            self.factor = factor

        def forward(self, x):
            return x * self.factor

        def backward(self, grad):
            return grad * self.factor

    class Round(torch.autograd.Function):
        def forward(self, x):
            return x.round()

        def backward(self, grad):
            return grad
"""
ITS_USER = """
    from functions import Round, Scale

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = Scale(3)
            self.round = Round()
            self.offset = torch.FloatTensor([1])

        def forward(self, x: torch.Tensor):
            return self.round(self.scale(x)) + self.offset
"""


def test_an_old_function_is_migrated_together_with_the_module_that_holds_it(here):
    migration = migrated(here, {"functions.py": OLD_FUNCTION, "net.py": ITS_USER})
    assert not migration.held_back
    texts = [migration.files[here / name].text for name in ("functions.py", "net.py")]
    net = load("".join(texts).replace("from functions import Round, Scale", ""))["Net"]()
    assert net(torch.tensor([0.6])).tolist() == [3]


@rule(ast.Constant)
def private_grouped(node, context):
    new = {"right": "'ri' + 'ght'", "wrong": "'other'"}.get(node.value)
    return new and Finding("one half of a change", fix=Fix([replace(node, new)], group="both"))


def test_fixes_of_one_group_are_rolled_back_together(here):
    files = {f"{word}.py": f"def f():\n    return '{word}'\n" for word in ("right", "wrong")}
    migration = migrated(here, files, private_grouped)
    assert not any(file.is_changed for file in migration.files.values())
    assert [held.is_rolled_back for held in migration.held_back.values()] == [True, True]


def test_a_fix_in_another_file_takes_the_blame_for_its_difference(here):
    files = {
        "inner.py": "def helper(x, *, key):\n    return x.relu() if key == 'k' * 40 else x\n",
        "outer.py": "from inner import helper\ndef f(x: torch.Tensor):\n    return helper(Variable(x), key='k' * 40)\n",
    }
    migration = migrated(here, files, private_wrong)
    assert [held.diagnostic.rule for held in migration.held_back.values()] == ["private-wrong"]
    assert "Variable(" not in migration.files[here / "outer.py"].text


def test_a_group_of_which_one_fix_is_ignored_is_left_whole(here):
    files = {"a.py": "def f():\n    return 'right'\n", "b.py": "import a\nx = 'right'  # torchlift: ignore\n"}
    migration = migrated(here, files, private_grouped)
    (left,) = migration.files[here / "a.py"].remaining
    assert not migration.files[here / "a.py"].is_changed and "an ignore comment covers" in left.note
