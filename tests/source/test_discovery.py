"""Which files a run takes, under which settings, and where it keeps their backups."""

import json
import os

import pytest

from helpers import commit_all, git, run, write_files
from torchlift.source.discovery import walk
from torchlift.versions import since_revision

OLD = "import torch\ny = torch.Tensor(1, 2)\n"
NEW = "import torch\ny = torch.empty(1, 2)\n"
EXCLUDES_VENDOR = {"pyproject.toml": "[tool.torchlift]\nexclude = ['vendor/']\n"}
IGNORES_LEGACY = "[tool.torchlift]\nignore = ['legacy']\n"


def checked(*arguments):
    report = json.loads(run("check", "--format", "json", "--no-cache", *arguments).stdout)
    return sorted(each["path"] for each in report["findings"])


def states(folder):
    return sorted(path.parent.relative_to(folder).as_posix() for path in folder.rglob(".torchlift"))


@pytest.mark.parametrize(
    "marker", [{"setup.py": ""}, {"pyproject.toml": "[project]\nname = 'torchlift-like'\n"}, {".git/HEAD": ""}]
)
def test_a_vendored_project_does_not_defeat_exclude(here, marker):
    write_files(here / "vendor/lib", {**marker, "a.py": OLD})
    write_files(here, {**EXCLUDES_VENDOR, "own.py": OLD})
    assert checked() == checked("--force-exclude", "own.py", "vendor/lib/a.py") == ["own.py"]
    assert checked("vendor/lib") == checked("--force-exclude", "vendor/lib/a.py") == []
    assert run("fix", "--force-exclude", "--stdin-filename", "vendor/lib/b.py", input=OLD).stdout == OLD
    assert run("fix", "vendor/lib/a.py").exit_code == 0 and states(here) == ["."]


@pytest.mark.parametrize(("marker", "found"), [("setup.py", []), (".git/HEAD", ["a.py"])])
def test_from_within_a_vendored_project_only_a_repository_stands_alone(here, monkeypatch, marker, found):
    write_files(here, {**EXCLUDES_VENDOR, f"vendor/{marker}": "", "vendor/a.py": OLD})
    monkeypatch.chdir(here / "vendor")
    assert checked() == found


def test_a_sub_project_keeps_its_own_settings(here, monkeypatch):
    write_files(here, {**EXCLUDES_VENDOR, "vendor/a.py": OLD, "sub/a.py": OLD, "own.py": OLD})
    write_files(here, {"sub/pyproject.toml": IGNORES_LEGACY, "vendor/pyproject.toml": "[tool.torchlift]\n"})
    assert checked("sub") == checked("sub/a.py") == checked("--force-exclude", "vendor/a.py") == []
    assert checked("vendor") == ["vendor/a.py"]
    assert "of sub/pyproject.toml, only `exclude` applies" in run("check", "sub", "own.py").stderr
    monkeypatch.chdir(here / "vendor")
    assert checked() == checked("--force-exclude", "a.py") == ["a.py"]


@pytest.mark.parametrize("start", [".", "a"])
def test_two_projects_keep_their_own_excludes_and_backups(here, monkeypatch, start):
    write_files(here / "a", {**EXCLUDES_VENDOR, "x.py": OLD, "vendor/x.py": OLD})
    write_files(here / "b", {"setup.py": "", "x.py": OLD})
    monkeypatch.chdir(here / start)
    run("check", here / "a", here / "b")
    advice = run("fix", here / "a", here / "b").stdout.rpartition("torchlift undo")[2]
    assert [(here / name).read_text() for name in ("a/x.py", "a/vendor/x.py", "b/x.py")] == [NEW, OLD, NEW]
    assert states(here) == ["a", "b"]
    assert run("undo", *advice.split()).exit_code == 0
    assert (here / "a/x.py").read_text() == (here / "b/x.py").read_text() == OLD


def test_files_of_two_projects_each_have_their_projects_evidence(here):
    common = "import torch\nfrom torch.autograd import Variable\ny = Variable(torch.ones(1))\n"
    write_files(
        here, {"a/setup.py": "", "a/common.py": common, "a/use.py": "from common import Variable\n", "b/x.py": OLD}
    )
    run("fix", "a/common.py", "b/x.py")
    assert (here / "a/common.py").read_text() == common.replace("Variable(torch.ones(1))", "torch.ones(1)")


@pytest.mark.parametrize("stray", ["setup.py", "pyproject.toml", ".torchlift/backups/note"])
def test_a_stray_marker_above_gets_no_backup(here, monkeypatch, stray):
    write_files(here, {stray: "", "project/a.py": OLD})
    monkeypatch.chdir(here / "project")
    run("check")
    run("fix")
    assert {path.parts[len(here.parts)] for path in here.rglob(".torchlift/.gitignore")} == {"project"}


@pytest.mark.parametrize("shared", ["home", "above home", "tmp"])
def test_a_folder_that_is_shared_is_no_project(here, monkeypatch, shared):
    write_files(here, {".git/HEAD": "", "pyproject.toml": IGNORES_LEGACY, "project/a.py": OLD})
    if shared == "tmp":
        here.chmod(0o1777)
    else:
        monkeypatch.setenv("HOME", str(here if shared == "home" else here / "me"))
    run("fix", "project")
    assert (here / "project/a.py").read_text() == NEW and states(here) == ["project"]


def test_a_file_behind_a_link_is_backed_up_in_its_own_project(here, monkeypatch):
    write_files(here, {"a/.git/HEAD": "", "a/x.py": OLD, "b/y.py": OLD})
    (here / "a/link.py").symlink_to("../b/y.py")
    monkeypatch.chdir(here / "a")
    assert checked() == ["x.py"]
    run("fix", ".", "link.py")
    assert (here / "b/y.py").read_text() == NEW and states(here) == ["a", "b"]


def test_a_link_does_not_defeat_exclude(here):
    write_files(here, {**EXCLUDES_VENDOR, "vendor/a.py": OLD})
    (here / "link.py").symlink_to("vendor/a.py")
    assert checked() == []


def test_git_says_which_files_there_are(here, monkeypatch):
    commit_all(write_files(here, dict.fromkeys(["models/net.py", "deleted.py", "env/kept.py"], OLD)))
    (here / "deleted.py").unlink()
    write_files(here, {".gitignore": "models/\n", ".git/info/exclude": "mine.py\n", "env/pyvenv.cfg": ""})
    write_files(here, dict.fromkeys(["models/made.py", "mine.py", "new/é.py", "a/site-packages/b.py"], OLD))
    assert checked() == ["models/net.py", "new/é.py"] and run("check").exit_code == 1
    monkeypatch.chdir(here / "models")
    assert checked() == ["net.py"]


def test_submodules_and_inner_repositories_are_asked_themselves(here, monkeypatch):
    for name in ("outer/module", "outer/clone"):
        commit_all(write_files(here / name, {"tracked.py": OLD}))
        write_files(here / name, {".gitignore": "*.py\n", "ignored.py": OLD})
    git(here / "outer", "init", "-q")
    git(here / "outer", "add", "module")
    expected = ["outer/clone/tracked.py", "outer/module/tracked.py"]
    assert checked() == checked("outer") == expected
    monkeypatch.setenv("GIT_INDEX_FILE", str(here / "outer/.git/index"))  # as in a hook
    assert checked("outer") == expected


def test_a_project_in_an_ignored_folder_of_a_repository_is_checked(here):
    commit_all(write_files(here, {".gitignore": "downloads/\n", "downloads/p/setup.py": "", "downloads/p/a.py": OLD}))
    assert checked("downloads/p") == ["downloads/p/a.py"]


@pytest.mark.parametrize("fault", ["no git", "damaged"])
def test_without_an_answer_from_git_the_gitignore_decides(here, monkeypatch, fault):
    commit_all(write_files(here, {".gitignore": "build/\n", "a.py": OLD, "build/b.py": OLD}))
    if fault == "no git":
        monkeypatch.setenv("PATH", str(here))
    else:
        (here / ".git/index").write_text("damaged")
    assert checked() == ["a.py"] and "git is missing or refuses" in run("check").stderr


def test_listing_runs_no_program_that_the_repository_names(here):
    commit_all(write_files(here, {"a.py": OLD}))
    git(here, "config", "core.fsmonitor", "touch ran; false")
    assert run("fix").exit_code == 0 and not (here / "ran").exists()


@pytest.mark.skipif(os.geteuid() == 0, reason="root may list any folder")
def test_a_folder_that_git_cannot_list_is_named(here):
    commit_all(write_files(here, {"a.py": NEW}))
    (here / "locked").mkdir(0)
    result = run("check")
    (here / "locked").rmdir()
    assert result.exit_code == 2 and "locked: cannot be listed" in result.stderr


@pytest.mark.parametrize("is_in_git", [True, False])
def test_other_suffixes_and_scripts_are_found(here, is_in_git):
    python = {
        "A.PY": OLD,
        "b.pyw": OLD,
        "bin/train": f"#!/usr/bin/env python3\n{OLD}",
        "old": f"#!/bin/python2.7 -u\n{OLD}",
    }
    others = {"run": f"#!/bin/sh\n# python\n{OLD}", "LICENSE": OLD, "data": b"\0\xff", "c.txt": f"#!python\n{OLD}"}
    write_files(here, python | others)
    os.mkfifo(here / "pipe")
    if is_in_git:
        commit_all(here)
    assert checked() == sorted(python) and run("fix").exit_code == 0
    assert all((here / name).read_text().endswith(NEW) for name in python)
    if is_in_git:
        (here / "old").unlink()
        assert since_revision("HEAD", []).paths == sorted(here / name for name in python)


@pytest.mark.parametrize(
    ("files", "flags", "why"),
    [
        ({"notes.txt": ""}, [], "holds no Python file"),
        ({"env/pyvenv.cfg": "", "env/a.py": OLD}, [], "outside of environments"),
        ({".gitignore": "code/\n", "code/a.py": OLD}, [], "git ignores its Python files, such as code/a.py"),
        ({**EXCLUDES_VENDOR, "vendor/a.py": OLD}, [], "pyproject.toml names its Python files, such as vendor/a.py"),
        ({**EXCLUDES_VENDOR, "vendor/a.py": OLD}, ["--force-exclude", "vendor/a.py"], "`exclude` names every file"),
    ],
)
def test_when_nothing_is_checked_it_says_why(here, files, flags, why):
    git(write_files(here, files), "init", "-q")
    for command in ("check", "fix"):
        result = run(command, *flags)
        assert (result.exit_code, result.stdout) == (0, "No file was checked.\n") and why in result.stderr


def test_data_files_are_walked_by_the_gitignore_alone(here):
    commit_all(write_files(here, {"a.json": "", "out/b.json": "", "c.py": ""}))
    write_files(here, {".gitignore": "out/\n", ".git/info/exclude": "d.json\n", "d.json": ""})
    assert list(walk(here, here, suffixes=(".json",))) == [here / "a.json", here / "d.json"]
