"""A save is all or nothing, the next run finishes one that was killed, and `undo` takes one back."""

import errno
import itertools
import json
import os
import shutil
import zipfile

import pytest

from grouped import CALLER, DEFINITION
from helpers import REPOSITORY, commit_all, run, write_files
from torchlift.source import saving

OLD = "import torch\ny = torch.Tensor(1, 2)\n"
NEW = "import torch\ny = torch.empty(1, 2)\n"
NAMES = ["a.py", "b.py", "sub/c.py"]
FULL = OSError(errno.ENOSPC, "No space left on device")
RELEASED = REPOSITORY / "tests/released"


@pytest.fixture
def project(here):
    return write_files(here, dict.fromkeys(NAMES, OLD))


def texts(folder):
    return [(folder / name).read_text() for name in NAMES]


def litter(folder):
    return list(folder.rglob(".torchlift-*"))


def killed_after(files, *arguments):
    """Runs the command in a process that is killed once it has replaced this many of the project's files."""
    child = os.fork()
    if child == 0:
        replace, count = os.replace, itertools.count()

        def fatal(source, target):
            if ".torchlift" not in target.parts and next(count) == files:
                os._exit(9)
            replace(source, target)

        try:
            os.replace = fatal
            run(*arguments)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9


def fail_once(monkeypatch, name, number, failure):
    usual, count = getattr(os, name), itertools.count()

    def failing(*arguments):
        if next(count) == number:
            raise failure
        return usual(*arguments)

    monkeypatch.setattr(os, name, failing)


def before_saving(monkeypatch, action):
    save = saving.save
    monkeypatch.setattr(saving, "save", lambda *arguments: (action(), save(*arguments))[1])


@pytest.mark.parametrize(("done", "command"), [(0, "check"), (1, "fix"), (2, "review")])
def test_the_next_run_finishes_a_save_that_was_killed(project, done, command):
    killed_after(done, "fix")
    assert texts(project).count(NEW) == done
    result = run(command)
    assert f"was interrupted while saving; finished it by writing {3 - done} file" in result.stderr
    assert (result.exit_code, texts(project), litter(project)) == (0, [NEW] * 3, [])
    assert run("check").stderr == ""
    assert run("undo").exit_code == 0 and texts(project) == [OLD] * 3


def test_a_diff_only_says_that_a_save_was_killed(project):
    killed_after(1, "fix")
    assert "some files are old and some new" in run("fix", "--diff").stderr and texts(project) == [NEW, OLD, OLD]
    assert run("undo").exit_code == 0 and texts(project) == [OLD] * 3


def test_finishing_works_in_a_moved_project_and_keeps_an_edit(here, monkeypatch):
    write_files(here / "first", dict.fromkeys(NAMES, OLD))
    killed_after(1, "fix", "first")
    moved = write_files((here / "first").rename(here / "second"), {"b.py": "mine = 1\n"})
    monkeypatch.chdir(moved / "sub")
    result = run("check")
    assert result.exit_code == 2 and "b.py: edited since" in result.stderr
    assert texts(moved) == [NEW, "mine = 1\n", NEW]


@pytest.mark.parametrize("command", ["check", "undo"])
def test_the_next_run_finishes_an_undo_that_was_killed(project, command):
    run("fix", "a.py")
    run("fix")
    killed_after(1, "undo")
    assert "finished that by restoring 1 file" in run(command).stderr
    assert (texts(project), litter(project)) == ([NEW, OLD, OLD], [])


@pytest.mark.parametrize(
    ("call", "number", "failure"),
    [*(("fsync", n, FULL) for n in (0, 2, 5, 7, 9)), ("replace", 8, FULL), ("replace", 8, KeyboardInterrupt())],
)
def test_a_failure_at_any_step_changes_no_file(project, monkeypatch, call, number, failure):
    fail_once(monkeypatch, call, number, failure)
    result = run("fix")
    assert (texts(project), litter(project), list(project.glob(".torchlift/*/*"))) == ([OLD] * 3, [], [])
    if failure is FULL:
        assert result.exit_code == 2 and result.stderr.count("\n") == 1 and "No space left" in result.stderr
        assert result.stdout.startswith("No file was changed: the fixes of 3 files could not be saved.")
    else:
        assert result.exit_code == 130


@pytest.mark.parametrize("obstacle", [".torchlift", ".torchlift/backups", ".torchlift/journal"])
@pytest.mark.parametrize("is_link", [False, True])
def test_a_failed_backup_is_named(here, monkeypatch, obstacle, is_link):
    project, elsewhere = write_files(here / "project", {"a.py": OLD, obstacle: ""}), here / "elsewhere"
    elsewhere.mkdir()
    if is_link:
        (project / obstacle).unlink()
        (project / obstacle).symlink_to(elsewhere)
    result = run("fix", "project")
    assert result.exit_code == 2 and "cannot be backed up" in result.stderr and "Nothing to" not in result.stdout
    assert (project / "a.py").read_text() == OLD and not any(elsewhere.iterdir())


@pytest.mark.parametrize(
    ("action", "cause"), [(os.unlink, "deleted or moved"), (lambda path: path.write_text("x"), "changed on disk")]
)
def test_a_file_that_went_or_changed_meanwhile_is_named_for_that(project, monkeypatch, action, cause):
    before_saving(monkeypatch, lambda: action(project / "a.py"))
    result = run("fix")
    assert result.exit_code == 2 and f"a.py: {cause}" in result.stderr
    assert [path.read_text() for path in project.glob("a.py")] in ([], ["x"]) and (project / "b.py").read_text() == NEW


def test_files_that_only_work_together_are_saved_and_restored_together(here):
    write_files(here, {"scale.py": DEFINITION, "use.py": CALLER, "other.py": OLD})
    (here / "use.py").chmod(0o444)
    assert "scale.py: left as it is, since it has to change together with use.py" in run("fix").stderr
    assert ((here / "scale.py").read_text(), (here / "other.py").read_text()) == (DEFINITION, NEW)
    (here / "use.py").chmod(0o644)
    run("fix")
    write_files(here, {"use.py": (here / "use.py").read_text() + "# mine\n"})
    assert run("undo").exit_code == 2 and (here / "scale.py").read_text() != DEFINITION


@pytest.mark.parametrize("is_in_git", [True, False])
def test_undo_goes_back_run_by_run(project, monkeypatch, is_in_git):
    (project / "a.py").chmod(0o751)
    if is_in_git:
        commit_all(project)
    run("fix", "sub")
    run("review", input="y\nn\n")
    run("fix", "--diff")
    assert "Restored 1 file as before the `review` of" in run("undo").stdout and texts(project) == [OLD, OLD, NEW]
    assert "the `fix` of" in run("undo").stdout and texts(project) == [OLD] * 3
    result = run("undo")
    assert result.exit_code == 2 and "nothing to undo" in result.stderr
    assert (project / "a.py").stat().st_mode & 0o777 == 0o751


def test_undo_works_from_above_and_below_but_not_from_beside(here, monkeypatch):
    project = write_files(here / "project", dict.fromkeys(NAMES, OLD))
    write_files(here, {"other/a.py": NEW})
    for start, code, text in [("other", 2, NEW), (".", 0, OLD), ("project/sub", 0, OLD)]:
        run("fix", project)
        monkeypatch.chdir(here / start)
        assert (run("undo").exit_code, texts(project)) == (code, [text] * 3)


def test_undo_refuses_an_edited_or_deleted_file_until_it_is_forced(project):
    run("fix")
    write_files(project, {"a.py": NEW + "# mine\n"})
    shutil.rmtree(project / "sub")
    result = run("undo")
    assert result.exit_code == 2 and "a.py: edited since" in result.stderr and "c.py: deleted" in result.stderr
    assert [(project / name).read_text() for name in NAMES[:2]] == [NEW + "# mine\n", OLD]
    assert "Restored 2 files" in run("undo", "--force").stdout and texts(project) == [OLD] * 3
    assert [path.read_text() for path in project.glob(".torchlift/unsaved/*/*")] == [NEW + "# mine\n"]


def test_only_the_last_journals_are_kept(here):
    for number in range(12):
        write_files(here, {"a.py": f"{OLD}# {number}\n"})
        run("fix", "--select", "legacy-constructor")
    assert len(list(here.glob(".torchlift/journal/*"))) == 10
    assert run("undo").exit_code == 0 and (here / "a.py").read_text() == f"{OLD}# 11\n"


def test_undo_restores_a_backup_of_the_first_release(here):
    shutil.copytree(RELEASED / "stored/state", here / ".torchlift")
    (files,) = here.glob(".torchlift/backups/*/files")
    originals = {path.name: path.read_bytes() for path in files.iterdir()}
    write_files(here, dict.fromkeys(originals, NEW))
    for name in originals:
        saved = (files / name).stat().st_mtime + (60 if name == "clip.py" else 0.01)
        os.utime(here / name, (saved, saved))
    result = run("undo")
    assert result.exit_code == 2 and "clip.py: edited since" in result.stderr
    assert {name for name, data in originals.items() if (here / name).read_bytes() != data} == {"clip.py"}
    assert run("undo", "--force").exit_code == 0 and (here / "clip.py").read_bytes() == originals["clip.py"]
    assert "nothing to undo" in run("undo").stderr


def downloaded(project, state, name, version=1):
    path = project / f".torchlift/journal/5.{state}"
    path.parent.mkdir(parents=True)
    with zipfile.ZipFile(path, "w") as archive:
        index = {"version": version, "command": "fix", "files": [{"path": name, "groups": []}]}
        archive.writestr("journal.json", json.dumps(index))
        archive.writestr("0.old", OLD if state == "saving" else NEW)
        archive.writestr("0.new", NEW if state == "saving" else OLD)
    return path


@pytest.mark.parametrize(("state", "command"), [("saving", "check"), ("saved", "undo")])
@pytest.mark.parametrize("name", ["../victim.py", "{}/victim.py", "out/victim.py", "link.py", ".git/config", "a.py"])
def test_a_downloaded_journal_writes_only_into_the_project(here, state, command, name):
    project = write_files(here, {"victim.py": OLD, "p/.git/config": OLD, "p/a.py": OLD}) / "p"
    (project / "out").symlink_to(here)
    (project / "link.py").symlink_to(here / "victim.py")
    downloaded(project, state, name.format(here))
    result = run(command, "p")
    assert (here / "victim.py").read_text() == (project / ".git/config").read_text() == OLD
    if name == "a.py":
        assert (project / name).read_text() == NEW
    else:
        assert result.exit_code == 2 and "which is no file of the project" in result.stderr


def test_a_downloaded_backup_writes_only_into_the_project(here):
    backup = "p/.torchlift/backups/20260101-000000-abcdefgh"
    write_files(
        here, {"victim.py": OLD, f"{backup}/backup.json": '{"version": 1}', f"{backup}/files/out/victim.py": NEW}
    )
    (here / "p/out").symlink_to(here)
    assert run("undo", "--force", "p").exit_code == 2 and (here / "victim.py").read_text() == OLD


def test_a_later_or_damaged_journal_is_named(project):
    path = downloaded(project, "saving", "a.py", version=2)
    assert "reads journals of version 1; upgrade" in run("check").stderr
    path.write_bytes(path.read_bytes()[:50])
    assert "this journal is damaged" in run("check").stderr and texts(project) == [OLD] * 3
