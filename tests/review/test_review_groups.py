"""Fixes that only work together are one offer."""

import re
import shlex
import sys

import pytest

from grouped import CALLER, DEFINITION, IGNORED_CALLER, OLD_FUNCTION, private_grouped, rewritten_names
from helpers import run, write_files
from torchlift.review.answers import Review
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.rules import FixClass
from torchlift.workspace import open_workspace

ALL = {"scale.py", "net.py", "other.py"}
SECOND_GROUP = {"twice.py": DEFINITION.replace("Scale", "Twice") + "y = Twice(2)(torch.ones(1))\n"}


def reviewed(answers, *arguments):
    """What is shown, without its line breaks."""
    return " ".join(run("review", *arguments, input="".join(f"{each}\n" for each in answers)).stdout.split())


def numbers(shown):
    return re.findall(r"(\d of \d) \S+:\d", shown)


def test_a_group_is_shown_whole_and_made_by_one_answer(here):
    write_files(here, OLD_FUNCTION)
    shown = reviewed("y")
    assert numbers(shown) == ["1 of 1"] and "together with 2 other fixes" in shown
    assert all(part in shown for part in ("Scale.apply(x, 2)", "Scale.apply(x, 3)", "@staticmethod"))
    assert rewritten_names(here) == ALL and run("check").exit_code == 0


@pytest.mark.parametrize(("answers", "summary"), [("nn", "5 declined"), ("d", "5 declined"), ("yuq", "5 not seen")])
def test_a_group_is_declined_or_undone_whole(here, answers, summary):
    write_files(here, OLD_FUNCTION | SECOND_GROUP)
    shown = reviewed(answers + "yyy")
    assert shown.count("Make this fix") == len(answers) and summary in shown
    assert rewritten_names(here) == set()


def test_all_of_a_rule_takes_its_other_groups_whole(here):
    write_files(here, OLD_FUNCTION | SECOND_GROUP)
    assert "Accepted 5 fixes of api-function-instance and api-old-function" in reviewed("a")
    assert run("check").exit_code == 0


def test_ignoring_silences_every_member(here):
    write_files(here, OLD_FUNCTION | {"scale.py": DEFINITION + "y = Scale(1)(z), Scale(2)(z)\nw = Scale(3)(z)\n"})
    assert "6 ignored" in reviewed("i")
    assert rewritten_names(here) == set() and run("check").exit_code == 0
    assert (here / "scale.py").read_text().count("api-function-instance") == 2


@pytest.mark.parametrize(("refused", "changed"), [("none.py", ALL), ("scale.py", set())])
def test_an_edit_opens_every_file_and_is_taken_for_all_or_none(here, monkeypatch, refused, changed):
    script = f"import sys; open(sys.argv[1], 'a').write('# mine\\n'); sys.exit(sys.argv[1].endswith({refused!r}))"
    monkeypatch.setenv("VISUAL", shlex.join([sys.executable, "-S", "-c", script]))
    write_files(here, OLD_FUNCTION)
    reviewed("e")
    assert {name for name in ALL if "# mine" in (here / name).read_text()} == rewritten_names(here) == changed


@pytest.mark.parametrize(
    ("files", "arguments", "reason"),
    [
        ({}, ["net.py", "scale.py"], "line 6 of other.py, which is outside the files to change"),
        ({}, ["--select", "api-old-function"], "which needs the rule api-function-instance"),
        ({"other.py": IGNORED_CALLER}, [], "line 6 of other.py, which an ignore comment covers"),
    ],
)
def test_half_a_group_is_not_offered(here, files, arguments, reason):
    write_files(here, OLD_FUNCTION | files)
    shown = reviewed("yyy", *arguments)
    assert "Make this fix" not in shown and reason in shown and rewritten_names(here) == set()


def test_all_of_a_rule_does_not_take_a_group_with_a_riskier_member(here):
    write_files(here, {"a.py": "x = 'alone', 'safe'\n", "b.py": "y = 'repair'\n"})
    workspace = open_workspace([])
    workspace.rules = [private_grouped]
    review = Review(workspace, workspace.rewrite(Policy()))
    assert len(review.accept_rule(review.next_offer())) == 1
    offer = review.next_offer()
    assert [each.fix_class for each in offer.fixes] == [FixClass.REPAIR, FixClass.SAFE]
    assert offer.texts == {here / "a.py": "x = 'ALONE', 'SAFE'\n", here / "b.py": "y = 'REPAIR'\n"}


def test_verifying_runs_the_caller_with_the_whole_group(here):
    write_files(here, {"pyproject.toml": "", "scale.py": DEFINITION, "net.py": CALLER})
    assert "doubled: repaired" in reviewed("vq", "--device", "cpu")
