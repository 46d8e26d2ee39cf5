"""`fix` makes a group whole, or not at all."""

import pytest

from grouped import DEFINITION, IGNORED_CALLER, OLD_FUNCTION, private_grouped, rewritten_names
from helpers import ROOT, SAFE, project_of, run, write_files
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.groups import Groups
from torchlift.rewrite.policy import Policy


def test_a_whole_group_is_made(here):
    write_files(here, OLD_FUNCTION)
    assert run("fix").exit_code == 0
    assert rewritten_names(here) == {"scale.py", "net.py", "other.py"}


@pytest.mark.parametrize(
    ("files", "arguments", "reason"),
    [
        ({}, ["scale.py"], "line 6 of net.py, which is outside the files to change"),
        ({}, ["net.py", "scale.py"], "line 6 of other.py, which is outside the files to change"),
        ({}, ["--select", "api-old-function"], "line 6 of net.py, which needs the rule api-function-instance"),
        ({}, ["--ignore", "api-old-function"], "line 8 of scale.py, which needs the rule api-old-function"),
        ({"other.py": IGNORED_CALLER}, [], "line 6 of other.py, which an ignore comment covers"),
    ],
)
def test_half_a_group_is_left_with_the_reason(here, files, arguments, reason):
    write_files(here, OLD_FUNCTION | files)
    result = run("fix", *arguments)
    assert rewritten_names(here) == set() and result.exit_code == 1 and reason in result.stdout


def test_the_files_other_fixes_are_still_made(here):
    write_files(here, OLD_FUNCTION | {"scale.py": DEFINITION + "y = torch.Tensor(1, 2)\n"})
    run("fix", "scale.py")
    assert (here / "scale.py").read_text() == DEFINITION + "y = torch.empty(1, 2)\n"


@pytest.mark.parametrize(
    ("word", "reason"),
    [("repair", "has the class repair and was not chosen"), ("impossible", "which is not rewritten, because")],
)
def test_a_member_that_is_not_made_holds_back_the_others(word, reason):
    project, rules = project_of({"a.py": "x = 'safe'\n", "b.py": f"y = {word!r}\n"}), [private_grouped]
    paths = [ROOT / "a.py", ROOT / "b.py"]
    files = Groups(project, rules).keep_whole(lambda policy: rewrite(project, paths, rules, policy), Policy(SAFE))
    assert not any(file.is_changed for file in files.values())
    assert reason in files[ROOT / "a.py"].remaining[0].note
