"""Formats for machines, standard input, the pre-commit hooks and completion."""

import json
import os
import re
import shlex
from pathlib import Path
from urllib.parse import unquote

import jsonschema
import pytest

from helpers import REPOSITORY, commit_all, git, run, write_files

OLD = "import torch\ny = torch.Tensor(1, 2)\n"
NEW = "import torch\ny = torch.empty(1, 2)\n"
AWKWARD_NAME = "sub/a b,%0A\n::error::é.py"
#: Its message quotes the subscript.
QUOTED = "import torch\ndef f(x: torch.Tensor):\n    s = '😀'; x[x < len('{0} 5% [a](b)')].zero_()\n"


@pytest.fixture
def mixed(here):
    files = {"a.py": OLD + "y[y < 0].zero_(\n)\n", AWKWARD_NAME: QUOTED, "bad.py": "\ndef (", "binary.py": b"\0"}
    commit_all(write_files(here, files))
    return here


def test_concise_is_one_line_a_finding_in_file_order(mixed):
    result = run("check", "--format", "concise", "a.py")
    assert [line.split()[:2] for line in result.stdout.splitlines()] == [
        ["a.py:2:5:", "legacy-constructor"],
        ["a.py:3:1:", "masks-lost-write"],
    ]
    assert result.exit_code == 1


def test_github_commands_are_escaped_and_start_at_the_repository(mixed, monkeypatch):
    monkeypatch.chdir(mixed / "sub")
    result = run("check", "--format", "github", "..")
    found = {}
    for line in result.stdout.splitlines():
        level, listed, message = re.fullmatch(r"::(\w+) ([^:]*)::(.*)", line).groups()
        properties = {name: unquote(value) for name, value in (each.split("=") for each in listed.split(","))}
        found[properties["file"], properties["line"]] = level, properties.get("col"), unquote(message)
    assert result.exit_code == 2 and result.stderr == "" and len(found) == 5
    assert [found["a.py", line][:2] for line in "23"] == [("notice", "5"), ("error", None)]
    assert "'{0} 5% [a](b)'" in found[AWKWARD_NAME, "3"][2] and "not valid Python" in found["bad.py", "2"][2]


def test_sarif_names_rules_places_and_failures(mixed):
    (log,) = json.loads(run("check", "--format", "sarif", ".", "missing.py").stdout)["runs"]
    assert all(log["tool"]["driver"]["rules"][each["ruleIndex"]]["id"] == each["ruleId"] for each in log["results"])
    (result,) = (
        each for each in log["results"] if each["ruleId"] == "masks-lost-write" and "{" in each["message"]["text"]
    )
    location = result["locations"][0]["physicalLocation"]
    assert unquote(location["artifactLocation"]["uri"]) == AWKWARD_NAME
    assert re.fullmatch(r"[\w%./]+", location["artifactLocation"]["uri"], re.ASCII)
    assert location["region"] == {"startLine": 3, "startColumn": 14, "endLine": 3, "endColumn": 49}
    assert "'{{0}} 5% [a] (b)'" in result["message"]["text"]
    (invocation,) = log["invocations"]
    assert invocation["executionSuccessful"] and len(invocation["toolExecutionNotifications"]) == 3
    descriptions = [each["fullDescription"]["text"] for each in log["tool"]["driver"]["rules"]]
    assert all(20 < len(text) <= 1024 and "\n" not in text for text in descriptions)


def test_sarif_of_a_run_that_read_no_file_does_not_close_the_alerts(here):
    (log,) = json.loads(run("check", "--format", "sarif", "missing").stdout)["runs"]
    assert not log["invocations"][0]["executionSuccessful"]


@pytest.mark.skipif("TORCHLIFT_SARIF_SCHEMA" not in os.environ, reason="needs the path of sarif-schema-2.1.0.json")
def test_sarif_fits_its_schema(mixed):
    schema = json.loads(Path(os.environ["TORCHLIFT_SARIF_SCHEMA"]).read_text("utf-8"))
    for flags in ([".", "missing.py"], ["a.py", "--select", "numpy"]):
        log = json.loads(run("check", "--format", "sarif", *flags).stdout)
        jsonschema.validate(log, schema, format_checker=jsonschema.FormatChecker())
        assert log["$schema"] == schema["id"]


def test_piped_text_stands_in_for_its_file_in_its_project(here):
    files = {"pyproject.toml": "[tool.torchlift]\nignore = ['masks']", "types_.py": "from torch import Tensor as T\n"}
    write_files(here, {**files, "a.py": "on disk ("})
    text = "import torch\nfrom types_ import T\ny = T(1, 2)\ny[y < 0].zero_()\n"
    for name in ("a.py", "new/folder/b.py"):
        lines = run("check", "-", "--stdin-filename", name, "--format", "concise", input=text).stdout.splitlines()
        assert [line.split()[:2] for line in lines] == [[f"{name}:3:5:", "legacy-constructor"]]
    assert "torch.empty" in run("fix", "--stdin-filename", "a.py", input=text).stdout
    assert (here / "a.py").read_text() == "on disk (" and not (here / ".torchlift").exists()


@pytest.mark.parametrize(
    ("given", "printed", "code"),
    [
        (b"# coding: latin-1\r\n# \xe9\r\n" + OLD.encode(), b"# coding: latin-1\r\n# \xe9\r\n" + NEW.encode(), 0),
        (NEW.encode(), NEW.encode(), 0),
        (b"", b"", 0),
        (b"def (", b"def (", 2),
        (b"\xff\0", b"\xff\0", 2),
    ],
)
def test_fix_prints_piped_text_and_never_loses_it(here, given, printed, code):
    result = run("fix", "-", input=given)
    assert (result.stdout_bytes, result.exit_code) == (printed, code)


def test_git_applies_the_diff_of_piped_text(here):
    commit_all(write_files(here, {"a.py": OLD}))
    git(here, "apply", input=run("fix", "--diff", "--stdin-filename", "a.py", input=OLD).stdout_bytes)
    assert (here / "a.py").read_text() == NEW


def test_standard_input_goes_alone(here):
    result = run("check", "-", "a.py", input=OLD)
    assert result.exit_code == 2 and "give `-` alone" in result.stderr


def test_the_hooks_commands_honour_exclude(here):
    write_files(here, {"pyproject.toml": "[tool.torchlift]\nexclude = ['vendor/']", "vendor/x/a.py": OLD, "b.py": OLD})
    entries = re.findall(r"entry: torchlift (.*)", (REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    assert [run(*shlex.split(entry), "vendor/x/a.py", "b.py").exit_code for entry in entries] == [1, 0]
    assert [(here / name).read_text() for name in ("vendor/x/a.py", "b.py")] == [OLD, NEW]
    assert run("fix", "--force-exclude", "--stdin-filename", "vendor/c.py", input=OLD).stdout == OLD


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("rev", "review"),
        ("fix --uns", "--unsafe"),
        ("check --format s", "sarif"),
        ("check --select masks,legacy-vol", "masks,legacy-volatile"),
        ("review --ignore masks-lo", "masks-lost-write"),
        ("rules numpy-red", "numpy-reduction"),
    ],
)
def test_completion(typed, offered):
    words = {"COMP_WORDS": f"torchlift {typed}", "COMP_CWORD": str(len(typed.split()))}
    result = run(prog_name="torchlift", env={"_TORCHLIFT_COMPLETE": "bash_complete", **words})
    assert result.stdout.split() == [f"plain,{offered}"]
