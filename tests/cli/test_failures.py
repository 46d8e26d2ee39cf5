"""A failure of the surroundings ends a command with its cause in one line, and with exit code 2."""

import errno
import os
import subprocess
import sys
from concurrent.futures import BrokenExecutor
from unittest import mock

import pytest

from helpers import run, write_files
from torchlift import workspace
from torchlift.cli import main

OLD = "import torch\ny = torch.Tensor(1, 2)\n"
NEW = "import torch\ny = torch.empty(1, 2)\n"
CALLS = ["check", "check --format json", "fix", "fix --diff", "fix -", "review", "rules", "--help", "check --help"]


def run_with(folder, call, **streams):
    """The exit code and standard error of a forked process. Each stream is a descriptor, or None for a closed one."""
    write_files(folder, {"a.py": OLD, "answers": "# y\n"})
    with open(folder / "answers") as answers, open(folder / "out", "w") as out, open(folder / "err", "w") as err:
        child = os.fork()
        if child == 0:
            given = {"stdin": answers.fileno(), "stdout": out.fileno(), "stderr": err.fileno()} | streams
            try:
                for number, (name, descriptor) in enumerate(given.items()):
                    os.dup2(out.fileno() if descriptor is None else descriptor, number)
                    stream = None if descriptor is None else open(number, "rww"[number], closefd=False)  # noqa: SIM115
                    vars(sys).update({name: stream, f"__{name}__": stream})
                for number in (number for number, each in enumerate(given.values()) if each is None):
                    os.close(number)
                main(call.split())
            except SystemExit as ending:
                sys.stdout.flush()  # as Python does on its way out
                sys.stderr.flush()
                os._exit(ending.code)
            finally:
                os._exit(99)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), (folder / "err").read_text()


@pytest.fixture(params=["full", "broken", "closed"])
def unwritable(request):
    """A descriptor, and the cause that is to be named."""
    if request.param == "closed":
        yield None, "it is closed"
    elif request.param == "broken":
        reader, writer = os.pipe()
        os.close(reader)
        yield writer, "the program that read it has closed the pipe"
        os.close(writer)
    elif os.path.exists("/dev/full"):
        with open("/dev/full", "w") as full:
            yield full.fileno(), "No space left on device"
    else:
        pytest.skip("needs /dev/full")


@pytest.mark.parametrize("call", CALLS)
def test_output_that_cannot_be_written(here, call, unwritable):
    descriptor, cause = unwritable
    assert run_with(here, call, stdout=descriptor) == (2, f"error: standard output cannot be written: {cause}\n")


@pytest.mark.parametrize(
    ("call", "code"), [("check", 1), ("check gone.py", 2), ("check --wrong", 2), ("fix --diff", 2)]
)
def test_standard_error_matters_only_when_it_is_written(here, call, code, unwritable):
    assert run_with(here, call, stderr=unwritable[0])[0] == code


@pytest.mark.parametrize("call", ["check -", "fix -", "review", "lsp"])
def test_closed_input_that_is_needed(here, call):
    assert run_with(here, call, stdin=None) == (2, "error: standard input cannot be read: it is closed\n")


def test_closed_input_that_is_not_needed(here):
    assert run_with(here, "fix", stdin=None) == (0, "") and (here / "a.py").read_text() == NEW


def test_the_language_server_ends_when_it_cannot_answer(here):
    body = b'{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {}}}'
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "torchlift", "lsp"], bufsize=0, **pipes) as server:
        server.stdout.close()
        server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        assert (server.wait(60), server.stderr.read()) == (
            2,
            b"error: standard output cannot be written: Broken pipe\n",
        )


@pytest.mark.parametrize(
    "call",
    ["check loop", "fix loop/a.py", "check loop --format sarif", "review loop", "undo loop", "verify loop a.py"],
)
def test_a_loop_of_links(here, call):
    write_files(here, {"a.py": NEW})
    (here / "loop").symlink_to("loop")
    result = run(*call.split())
    assert result.exit_code == 2 and result.stderr.endswith(": its symbolic links form a loop\n")
    assert result.stderr.count("\n") == 1


def test_a_loop_of_links_that_is_not_read_does_no_harm(here):
    for name in ("loop.py", "requirements.txt", ".gitignore"):
        (here / name).symlink_to(name)
    write_files(here, {"a.py": OLD})
    assert run("fix", "--stdin-filename", "loop.py", input=OLD).stdout == NEW
    assert run("fix").exit_code == 0


def test_a_deleted_working_folder(here):
    here.rmdir()
    assert run("check").stderr == "error: the working folder has been deleted\n"


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (MemoryError(), "error: out of memory"),
        (OSError(errno.ENOSPC, "No space left on device", "/scratch/a"), "error: /scratch/a: No space left on device"),
    ],
)
def test_a_failure_deep_in_the_work(here, monkeypatch, failure, message):
    write_files(here, {"a.py": OLD})
    monkeypatch.setattr("torchlift.rewrite.matching.fitted", mock.Mock(side_effect=failure))
    result = run("check")
    assert result.exit_code == 2 and result.stderr.startswith(message) and result.stderr.count("\n") == 1


def test_a_job_that_is_killed(here, monkeypatch):
    write_files(here, {"a.py": OLD, "b.py": OLD})
    monkeypatch.setattr(workspace, "_PARALLEL_FROM_CHARACTERS", 0)
    monkeypatch.setattr("concurrent.futures.ProcessPoolExecutor.map", mock.Mock(side_effect=BrokenExecutor))
    result = run("fix", "--jobs", "2")
    assert result.exit_code == 2 and "a job was killed" in result.stderr
