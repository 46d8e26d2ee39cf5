"""What differs on Windows, as far as another system can show it."""

import sys
from pathlib import Path
from unittest import mock

import pytest

from helpers import write_files
from torchlift import workspace
from torchlift.report.commands import quoted, undo_command
from torchlift.review import editing
from torchlift.rewrite.policy import Policy
from torchlift.verify.run.command import Command
from torchlift.verify.run.mirror import Mirror


def on_windows():
    return mock.patch.object(sys, "platform", "win32")


def test_no_pool_has_more_workers_than_windows_allows(tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "_PARALLEL_FROM_CHARACTERS", 0)
    opened = workspace.open_workspace([write_files(tmp_path, {"a.py": "a = 1\n", "b.py": "b = 1\n"})])
    refused = mock.patch("concurrent.futures.ProcessPoolExecutor", side_effect=OSError)
    with refused as pool, on_windows(), pytest.raises(OSError):
        opened.rewrite(Policy(), jobs=128)
    assert pool.call_args.args == (61,)


def test_a_link_that_may_not_be_made_is_left_out(tmp_path):
    root = write_files(tmp_path / "project", {"data/a.txt": "a"})
    (root / "link").symlink_to(root / "data")
    mirror = Mirror(root, tmp_path / "copy", [], may_link=False)
    with mock.patch.object(Path, "symlink_to", side_effect=OSError("a required privilege is not held")):
        mirror.make({})
    assert mirror.left_out == [root / "link"] and (tmp_path / "copy" / "data" / "a.txt").read_text() == "a"


def test_stopping_a_command_ends_the_children_of_its_shell(tmp_path):
    process = mock.Mock(stdin=None, pid=7, **{"poll.return_value": None})
    with mock.patch("subprocess.Popen", return_value=process), mock.patch("subprocess.run") as ran, on_windows():
        Command("python train.py", None, tmp_path, {}, tmp_path / "log").stop()
    assert ran.call_args.args == (["taskkill", "/T", "/F", "/PID", "7"],)


def test_the_editors_quotes_go_and_its_backslashes_stay(monkeypatch):
    monkeypatch.setenv("VISUAL", r'"C:\Program Files\Code\code.exe" --wait --profile C:\me')
    with mock.patch("subprocess.run", return_value=mock.Mock(returncode=0)) as ran, on_windows():
        editing._run_editor(Path("a.py"), 3)
    assert ran.call_args.args == ([r"C:\Program Files\Code\code.exe", "--wait", "--profile", r"C:\me", "a.py"],)


def test_commands_to_paste_are_the_systems_own():
    assert undo_command([Path.cwd() / "my files"]) == "torchlift undo 'my files'"
    with on_windows():
        assert undo_command([Path.cwd() / "my files"]) == 'torchlift undo "my files"'
        assert quoted("python train.py") == '"python train.py"'
