import json
import subprocess
import sys

import pytest

from grouped import IGNORED_CALLER, OLD_FUNCTION, rewritten_names
from helpers import IMPORTS, run, write_files
from torchlift.workspace import open_workspace

MIXED = (
    IMPORTS
    + "def f(x: torch.Tensor):\n    y = torch.Tensor(1, 2)\n    x[x < 0].zero_()\n    return np.median(x / 2) * x, y\n"
)


def test_check_lists_the_worst_first_and_changes_nothing(here):
    write_files(here, {"a.py": MIXED})
    result = run("check")
    assert result.exit_code == 1 and (here / "a.py").read_text() == MIXED
    assert [line.split()[:2] for line in result.stdout.splitlines()[:3]] == [
        ["a.py:8:5:", "masks-lost-write"],
        ["a.py:9:12:", "numpy-reduction"],
        ["a.py:7:9:", "legacy-constructor"],
    ]


def test_check_as_json(here):
    write_files(here, {"a.py": MIXED})
    report = json.loads(run("check", "--format", "json", "--select", "masks").stdout)
    assert report["version"] == 1 and report["functions"] == []
    assert [(f["path"], f["line"], f["column"], f["rule"], f["fix"]) for f in report["findings"]] == [
        ("a.py", 8, 5, "masks-lost-write", "repair")
    ]


@pytest.mark.parametrize(
    ("flags", "gone", "code"),
    [
        ([], ["torch.Tensor("], 1),
        (["--unsafe"], ["torch.Tensor(", "np.median"], 1),
        (["--repair"], ["torch.Tensor(", "zero_"], 1),
        (["--unsafe", "--repair"], ["torch.Tensor(", "zero_", "np.median"], 0),
        (["--ignore", "masks,numpy-reduction"], ["torch.Tensor("], 0),
    ],
)
def test_fix_makes_the_classes_asked_for(here, flags, gone, code):
    write_files(here, {"a.py": MIXED})
    assert run("fix", *flags).exit_code == code
    assert [part for part in ("torch.Tensor(", "zero_", "np.median") if part not in (here / "a.py").read_text()] == gone


def test_what_is_left_is_given_at_its_new_line(here):
    write_files(here, {"a.py": IMPORTS + "x = Variable(torch.ones(1))\nx[x < 0].zero_()\n"})
    assert "a.py:6 masks-lost-write" in run("fix").stdout
    assert (here / "a.py").read_text().splitlines()[5] == "x[x < 0].zero_()"


def test_the_configuration_selects_and_the_flag_wins(here):
    write_files(here, {"a.py": MIXED, "pyproject.toml": "[tool.torchlift]\nselect = ['numpy']\n"})
    assert "1 finding" in run("check").stdout
    assert "masks-lost-write" in run("check", "--select", "masks").stdout


@pytest.mark.parametrize(
    ("configuration", "flags", "message"),
    [
        ("", ["--select", "legacy-varible"], "did you mean 'legacy-variable'"),
        ("[tool.torchlift]\nselct = []", [], "did you mean 'select'"),
        ("[tool.torchlift]\nselect = 'masks'", [], "must be a list of strings"),
        ("[tool.torchlift]\nversion = 9", [], "upgrade torchlift"),
        ("[tool.torchlift", [], "not valid TOML"),
        ("[tool.torchlift]\nfrom-torch = 1.10", [], 'in quotes, as in "1.10"; as a number, that would be 1.1'),
        ("tool.torchlift = { from-torch = 2.10 }", [], 'in quotes, as in "2.10"'),
        ("[tool.torchlift]\nfrom-torch = true", [], "is no PyTorch version"),
    ],
)
def test_a_wrong_call_gets_one_clear_line(here, configuration, flags, message):
    write_files(here, {"pyproject.toml": configuration})
    result = run("check", *flags)
    assert result.exit_code == 2 and message in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("written", "read"), [("0.4", (0, 4)), ("1.0", (1, 0)), ("1.11", (1, 11)), ("1", (1, 0)), ('"1.10"', (1, 10))]
)
def test_a_from_torch_that_toml_keeps_is_read_exactly(here, written, read):
    write_files(here, {"pyproject.toml": f"[tool.torchlift]\nfrom-torch = {written}"})
    assert open_workspace([]).sources.from_torch == read


@pytest.mark.parametrize("comment", ["ignore[legacy-constuctor]", "ignore[masks, Legacy]", "ignore-file[legcy]"])
def test_a_misspelt_ignore_comment_is_named_and_its_code_is_left(here, comment):
    text = f"import torch\ny = torch.Tensor(1, 2)  # torchlift: {comment}\n"
    write_files(here, {"a.py": text})
    for command in ("check", "check", "fix"):
        result = run(command)
        assert result.exit_code == 1 and result.stderr.startswith("warning: a.py:2: this ignore comment names")
        assert "did you mean 'legacy" in result.stderr and (here / "a.py").read_text() == text
    assert [each["line"] for each in json.loads(run("check", "--format", "json").stdout)["warnings"]] == [2]
    assert run("check", "--format", "github").stdout.startswith("::warning title=torchlift,file=a.py,line=2::")


def test_a_misspelt_ignore_comment_leaves_its_whole_group(here):
    write_files(here, {**OLD_FUNCTION, "net.py": IGNORED_CALLER.replace("ignore", "ignore[api-function-instanse]")})
    assert "did you mean" in run("fix").stderr and rewritten_names(here) == set()


def test_a_comment_for_a_rule_that_is_not_installed_fails_no_run(here):
    write_files(here, {"a.py": "import torch\ny = torch.Tensor(1, 2)  # torchlift: ignore[team-sqrt]\n"})
    result = run("fix", "--select", "legacy")
    assert result.exit_code == 0 and "'team-sqrt', which is no rule" in result.stderr


def test_rules_lists_and_explains():
    assert "legacy-variable " in run("rules").stdout
    assert "After (repair):" in run("rules", "masks-lost-write").stdout


def test_the_users_text_stays_text(here):
    write_files(here, {"[red]a\x1b[2J.py": MIXED})
    assert "[red]a\\x1b[2J.py:8:5" in run("check").stdout


def test_jobs_do_not_change_the_output(here):
    write_files(here, {f"a{number}.py": MIXED + "# padding\n" * 12_000 for number in range(4)})
    assert run("fix", "--diff", "--jobs", "2").output == run("fix", "--diff", "--jobs", "1").output


def test_check_imports_neither_torch_nor_libcst(here):
    write_files(here, {"a.py": MIXED})
    command = [sys.executable, "-X", "importtime", "-m", "torchlift", "check"]
    imported = {
        line.split("|")[-1].strip()
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "click" in imported and not imported & {"torch", "libcst", "numpy"}


def test_a_file_named_like_a_standard_module_is_not_imported(here):
    write_files(here, dict.fromkeys(["signal.py", "json.py", "difflib.py"], "raise SystemExit('ran')\n"))
    result = subprocess.run([sys.executable, "-m", "torchlift", "fix"], cwd=here, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
