import ast
import itertools
import os
import re
import shlex
import signal
import sys

import pexpect
import pyflakes.checker
import pytest

from helpers import IMPORTS, PYTHON, run, write_files

THREE = """\
import torch
from torch.autograd import Variable


def f(x: torch.Tensor):
    a = Variable(torch.Tensor(1, 2))
    x[x < 0].zero_()
    return a, x
"""
REPEATED = "import torch\n" + "y = torch.Tensor(1, 2)\n" * 3
PROMPT = r"Make this fix \[.*?\]\? "
ESCAPE = re.compile(r"\x1b\[[\d;?]*[a-zA-Z]")


def reviewed(here, text, answers, *flags):
    """The file afterwards, and the command's result."""
    write_files(here, {"a.py": text})
    result = run("review", *flags, input="".join(f"{each}\n" for each in answers))
    return (here / "a.py").read_text(), result


def set_editor(monkeypatch, code):
    """`code` is an expression for the new text, from `text`."""
    script = f"import sys, pathlib; p = pathlib.Path(sys.argv[1]); text = p.read_text(); p.write_text({code})"
    monkeypatch.setenv("VISUAL", shlex.join([sys.executable, "-S", "-c", script]))


@pytest.mark.parametrize("answers", list(itertools.product("yn", repeat=3)), ids="".join)
def test_any_subset_of_answers_gives_valid_code_with_the_right_imports(here, answers):
    text, result = reviewed(here, THREE, answers)
    assert [part not in text for part in ("Variable", "torch.Tensor(", "zero_")] == [each == "y" for each in answers]
    assert pyflakes.checker.Checker(ast.parse(text)).messages == []
    assert re.findall(r"^(\d) of 3 ", result.stdout, re.MULTILINE) == ["1", "2", "3"]
    assert result.exit_code == ("n" in answers)


def test_yes_to_everything_is_what_fix_makes(here):
    expected = run("fix", "-", "--unsafe", "--repair", input=THREE).stdout
    assert reviewed(here, THREE, "yyy")[0] == expected != THREE


def test_a_file_without_fixes_asks_nothing(here):
    result = reviewed(here, "x = 1\n", "y")[1]
    assert result.exit_code == 0 and result.stdout.strip() == "Nothing to change in 1 file."


def test_the_users_text_is_shown_as_text(here):
    shown = reviewed(here, "import torch\ny = torch.Tensor(1, 2)  # [red]\x1b[2J:smile:\n", "q")[1].stdout
    assert r"# [red]\x1b[2J:smile:" in shown and "\x1b" not in shown


def test_a_declined_fix_is_told_from_its_twins(here):
    text, result = reviewed(here, REPEATED, "nyn")
    assert ["empty" in line for line in text.splitlines()[1:]] == [False, True, False]
    assert result.stdout.count("Make this fix") == 3 and "2 declined" in result.stdout


def test_all_of_a_rule_spans_files_and_spares_what_was_declined(here):
    write_files(here, {"b.py": THREE})
    text, result = reviewed(here, REPEATED, "naq")
    assert text.count("empty") == 2 and "Accepted 3 fixes" in result.stdout
    assert (here / "b.py").read_text() == THREE.replace("torch.Tensor(", "torch.empty(")


def test_all_of_a_rule_takes_no_riskier_class_than_the_one_shown(here):
    body = "def f(x):\n    return np.median(x)\nf(torch.ones(3))\ny = np.sum(torch.ones(3))\n"
    write_files(here, {"b.py": IMPORTS + body})
    text, result = reviewed(here, IMPORTS + "y = np.sum(torch.ones(3))\n", "a")
    other = (here / "b.py").read_text()
    assert "np.sum" not in text + other and "np.median" in other and "unsafe: " in result.stdout


def test_none_of_a_rule(here):
    text, result = reviewed(here, REPEATED + "y[y < 0].zero_()\n", "dy")
    assert text.startswith(REPEATED) and "zero_" not in text and "4 of 4 " in result.stdout


def test_undo_takes_back_every_kind_of_answer(here):
    text, result = reviewed(here, REPEATED + "y[y < 0].zero_()\n", "uyuinauuuduq")
    assert text == REPEATED + "y[y < 0].zero_()\n" and not (here / ".torchlift").exists()
    assert result.stdout.count("nothing to undo") == 1 and "4 not seen" in result.stdout


def test_ignoring_silences_check_too(here):
    text, _ = reviewed(here, THREE, "yyi")
    assert "x[x < 0].zero_()  # torchlift: ignore[masks-lost-write]\n" in text and run("check").exit_code == 0


def test_a_declined_repair_is_followed_by_the_milder_fix(here):
    old = IMPORTS + "def f(net, x: torch.Tensor):\n    v = Variable(x, volatile=True)\n    return net(v)\n"
    text, result = reviewed(here, old, "ny")
    assert "the rule's other fix" in result.stdout and "2 of 2 " in result.stdout
    assert text == run("fix", "-", "--unsafe", input=old).stdout != old


def test_repairs_are_listed_at_their_lines_on_disk(here):
    assert "a.py:7 masks-lost-write" in reviewed(here, THREE, "yyy")[1].stdout.partition("Repairs, which")[2]


def test_an_edit_is_taken_and_earlier_answers_hold(here, monkeypatch):
    set_editor(monkeypatch, "'# mine\\n' + text.replace('empty', 'zeros')")
    text, result = reviewed(here, REPEATED, "ney")
    assert text == "# mine\nimport torch\ny = torch.Tensor(1, 2)\ny = torch.zeros(1, 2)\ny = torch.empty(1, 2)\n"
    assert result.stdout.count("Make this fix") == 3


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("text + 'def ('", "line 8 is not valid Python"),
        ("text + 'Variable(1)'", "`Variable` is still used, but no longer imported"),
        ("''", "came back empty"),
        ("sys.exit(3)", "exited with 3"),
    ],
)
def test_a_bad_edit_is_refused(here, monkeypatch, code, message):
    set_editor(monkeypatch, code)
    text, result = reviewed(here, THREE, "eq")
    assert text == THREE and message in " ".join(result.stdout.split())


def test_a_refused_edit_is_opened_again(here, monkeypatch):
    set_editor(monkeypatch, "text + ('2)\\n' if text.endswith(',') else 'mine = (1,')")
    assert reviewed(here, THREE, "ee")[0].endswith("mine = (1,2)\n")


def test_a_missing_editor_and_an_unknown_key_are_explained(here, monkeypatch):
    monkeypatch.setenv("VISUAL", "no-such-editor; touch made")
    shown = reviewed(here, THREE, "ez?")[1].stdout
    assert "cannot be started" in shown and "none of the keys" in shown and "undo the last answer" in shown
    assert not (here / "made").exists()


def test_a_file_that_changed_meanwhile_is_kept_and_so_is_the_review(here, monkeypatch):
    set_editor(monkeypatch, "(pathlib.Path('a.py').write_text('theirs'), text)[1]")
    text, result = reviewed(here, THREE, "e")
    (kept,) = here.glob(".torchlift/unsaved/*/a.py")
    assert text == "theirs" and result.exit_code == 2 and kept.relative_to(here).as_posix() in result.stderr
    assert "Variable" not in kept.read_text()


class Terminal:
    def __init__(self, folder, **variables):
        inherited = {name: value for name, value in os.environ.items() if "COLOR" not in name and name != "COLUMNS"}
        environment = {**inherited, "TERM": "xterm-256color", "PYTHONUTF8": "1", **variables}
        command = ["-m", "torchlift", "review", "--device", "cpu"]
        options = {"cwd": folder, "env": environment, "dimensions": (24, 80), "encoding": "utf-8", "timeout": 180}
        self.child = pexpect.spawn(sys.executable, command, **options)
        self.shown = ""

    def wait(self):
        self.child.expect(PROMPT)
        self.shown += self.child.before + self.child.after
        self.child.waitnoecho()  # keys typed before the question are dropped

    def press(self, keys):
        for key in keys:
            self.wait()
            self.child.send(key)

    def end(self):
        self.shown += self.child.read()
        self.child.close()
        return self.child.exitstatus


def test_on_a_terminal_single_keys_answer_and_the_screen_is_coloured_and_fits(here):
    write_files(here, {"a.py": THREE.replace("1, 2))", "1, 2))  # " + "a long remark 漢字 " * 9)})
    terminal = Terminal(here)
    terminal.press(["?", "\x1b[A", "y", "n", "q"])
    assert terminal.end() == 1 and "a = torch.Tensor(1, 2)" in (here / "a.py").read_text()
    assert re.search(r"\x1b\[[\d;]*94mdef\x1b", terminal.shown) and "none of the keys" in terminal.shown
    rows = [row for row in ESCAPE.sub("", terminal.shown).split("\r\n") if "cp -R" not in row]
    assert "".join(rows).count("漢") == 9 * 5  # both sides of two diffs, and the context of the third
    assert max(len(row) + row.count("漢") + row.count("字") for row in rows) <= 80


@pytest.mark.parametrize("ending", ["ctrl-c", signal.SIGTERM, "closed"])
def test_an_interruption_keeps_what_was_accepted(here, ending):
    write_files(here, {"a.py": THREE})
    terminal = Terminal(here, NO_COLOR="1")
    terminal.press("y")
    terminal.wait()
    if ending == "closed":
        terminal.child.ptyproc.fileobj.close()
        terminal.child.wait()
    else:
        terminal.child.send("\x03") if ending == "ctrl-c" else terminal.child.kill(ending)
        assert terminal.end() == 130 and "Changed 1 file" in terminal.shown
    assert "Variable" not in (here / "a.py").read_text() and "zero_" in (here / "a.py").read_text()
    assert set(re.findall(r"\d+", "".join(ESCAPE.findall(terminal.shown)))) <= set(
        "0124"
    )  # plain, bold, dim, underlined


def test_verifying_a_repair_shows_verdict_example_and_breaks(here):
    old = "import torch\ndef floor(x: torch.Tensor):\n    y = x * 2\n    y[y < 0].zero_()\n    return y\n"
    examples = "import torch\nfrom a import floor\nfloor(torch.tensor([1.0, -3.0]))\n"
    write_files(here, {"a.py": old, "torchlift_examples.py": examples})
    terminal = Terminal(here)
    terminal.press("vn")
    assert terminal.end() == 1 and (here / "a.py").read_text() == old
    shown = " ".join(ESCAPE.sub("", terminal.shown).split())
    assert "floor: repaired" in shown and "result at [1] was -6 and is 0" in shown
    assert "compiled without the fix: " in shown and "compiled with the fix: one-graph" in shown


def test_a_recorded_run_unlocks_a_fix_and_gives_it_real_inputs(here):
    script = "import importlib\ngetattr(importlib.import_module('a'), 'tab' + 'le')([1.0, 2.0])\n"
    write_files(here, {"train.py": script})
    library = "import torch\ndef table(values):\n    return torch.FloatTensor(values)\n"
    text, result = reviewed(here, library, "vy", "--run", f"{PYTHON} train.py", "--device", "cpu")
    assert "torch.tensor(values, dtype=torch.float32)" in text
    assert "Recorded 1 call" in result.stdout and "table: equal" in result.stdout and "made up" not in result.stdout
