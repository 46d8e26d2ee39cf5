"""Whatever the user's code does, their files stay as they are, by each method that this system allows."""

import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from helpers import IMPORTS, PYTHON, run, run_process, source, verify_files, write_files
from torchlift.report.words.verdicts import reason_text
from torchlift.verify import Extent
from torchlift.verify.run import mirror, session
from torchlift.verify.run.command import Command
from torchlift.verify.run.mirror import Allowance, Mirror
from torchlift.verify.run.protection import Method, best_protection, paths_to_protect

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the methods are Linux's")

METHODS = [Method.OVERLAY, Method.READ_ONLY, Method.LANDLOCK]
LARGE = b"precious" * 1000
DAMAGE = """
    rm -f out/*; echo x > train.log; echo x >> best.pt; truncate -s 0 best.pt; mv out gone; mv data/a data/b
    rm -rf data/*; echo x > data/new; echo x > weights.pt; echo x > data/further/c; echo x > small.txt
    ln "$(realpath best.pt)" hard && echo x > hard
    python -c "import os, sqlite3; os.truncate('best.pt', 1); sqlite3.connect('runs.db').execute('create table t (a)')"
"""


def contents(folder):
    return {p: p.readlink() if p.is_symlink() else p.is_file() and p.read_bytes() for p in folder.rglob("*")}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """With files and folders too large to copy, and links to another disk."""
    monkeypatch.setattr(mirror, "WITH_LINKS", Allowance(size=1000, entries=20))
    monkeypatch.setattr(mirror, "WITHOUT_LINKS", Allowance(size=1000, entries=20))
    files = {"train.log": LARGE, "best.pt": LARGE, "small.txt": "small", "runs.db": ""}
    root = write_files(tmp_path / "home" / "my, project:1", files | {f"out/{n}.png": "image" for n in range(30)})
    disk = write_files(tmp_path / "home" / "disk", {"data/a": LARGE, "weights.pt": LARGE, "further/c": LARGE})
    (root / "data").symlink_to(disk / "data")
    (root / "weights.pt").symlink_to(disk / "weights.pt")
    (disk / "data" / "further").symlink_to(disk / "further")
    (root / "loop").symlink_to(".")
    return root


def run_protected(method, root, line, scratch):
    """The command's output."""
    scratch.mkdir()
    protection = best_protection([method] if method is not Method.NONE else [], paths_to_protect([root]), scratch)
    if protection.method is not method:
        pytest.skip(protection.refusal)
    Mirror(root, scratch / "copy", [], may_link=method is not Method.NONE).make({})
    variables = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = Command(line, protection, scratch / "copy", variables, scratch / "log")
    while command.status is None:
        time.sleep(0.01)
    command.stop()
    return command.log.read_text()


@pytest.mark.parametrize("method", [*METHODS, Method.NONE])
def test_a_command_changes_nothing_through_its_copy(method, project, tmp_path):
    before = contents(project.parent)
    line = f"{DAMAGE}\necho changed > small.txt; cat small.txt"
    assert run_protected(method, project, line, tmp_path / "s").endswith("changed\n")
    assert contents(project.parent) == before


@pytest.mark.parametrize("method", METHODS)
def test_a_command_changes_nothing_by_absolute_paths(method, project, tmp_path):
    before = contents(project.parent)
    line = f"cd {shlex.quote(str(project))} && cat small.txt {DAMAGE}\nrm -rf ./*"
    assert run_protected(method, project, line, tmp_path / "s").startswith("small")
    assert contents(project.parent) == before


@pytest.mark.parametrize("method", METHODS)
def test_a_command_reads_what_is_linked_and_writes_elsewhere(method, project, tmp_path):
    (tmp_path / "logs").mkdir()
    line = f"cat best.pt data/further/c loop/out/7.png | wc -c; echo kept > {tmp_path}/logs/a"
    assert int(run_protected(method, project, line, tmp_path / "s")) == 2 * len(LARGE) + len("image")
    assert (tmp_path / "logs" / "a").read_text() == "kept\n"


def test_under_an_overlay_a_command_sees_its_own_writes(project, tmp_path):
    line = "rm out/*; echo new > out/a; echo log > train.log; ls out; cat train.log"
    assert run_protected(Method.OVERLAY, project, line, tmp_path / "s") == "a\nlog\n"


@pytest.mark.parametrize("method", METHODS)
def test_the_scratch_folder_may_be_inside_the_project(method, project):
    assert run_protected(method, project, "echo x > ../../small.txt; echo x > a; cat a", project / "s").endswith("x\n")
    assert (project / "small.txt").read_text() == "small"


def test_a_large_data_set_is_not_copied(tmp_path):
    root = write_files(tmp_path / "p", {f"data/{n}/{m}": "" for n in range(10) for m in range(100)})
    for path in root.glob("data/*/*"):
        os.truncate(path, 10 * 2**20)
    free = os.statvfs(tmp_path).f_bfree
    Mirror(root, tmp_path / "copy", [], may_link=True).make({})
    assert sum(path.stat().st_size for path in tmp_path.glob("copy/data/*/*")) == 1000 * 10 * 2**20
    assert (free - os.statvfs(tmp_path).f_bfree) * os.statvfs(tmp_path).f_frsize < 2 * 2**30


def test_many_links_to_one_folder_protect_that_folder(tmp_path):
    disk = write_files(tmp_path / "disk", {str(n): "" for n in range(300)})
    (tmp_path / "p").mkdir()
    for path in disk.iterdir():
        (tmp_path / "p" / path.name).symlink_to(path)
    assert paths_to_protect([tmp_path / "p"]) == [disk, tmp_path / "p"]


def test_with_no_method_what_does_not_fit_is_refused_by_name(project, monkeypatch):
    monkeypatch.setattr(session, "FOR_COMMANDS", ())
    monkeypatch.setattr(mirror, "_cloned", lambda *_: False)
    monkeypatch.chdir(write_files(project, {"a.py": IMPORTS + "def f(x):\n    return Variable(x)\n"}))
    result = run("migrate", "--run", "cat best.pt")
    assert result.exit_code == 2 and "cannot keep the project read-only" in result.stderr
    assert "too large to copy and not safe to link, such as out, best.pt" in result.stderr


def test_a_verified_function_changes_nothing(project):
    text = source(
        f"""
        import ctypes, shutil, sqlite3
        from concurrent.futures import ThreadPoolExecutor
        ROOT = {str(project)!r}

        def threaded(x):
            return ThreadPoolExecutor().submit(shutil.copyfile, ROOT + "/small.txt", ROOT + "/best.pt").result(), ONE

        def database(x):
            return sqlite3.connect(ROOT + "/runs.db").execute("create table t (a)").rowcount, ONE

        def native(x):
            libc = ctypes.CDLL(None)
            return libc.unlink(ROOT.encode() + b"/train.log"), libc.truncate(ROOT.encode() + b"/data/a", 0), ONE
        """
    )
    before = contents(project.parent)
    results = verify_files({"a.py": text.replace("ONE", "1")}, {"a.py": text.replace("ONE", "2 - 1")}, project)
    assert results["a", "native"].extent is Extent.FUNCTION
    assert "it writes to" in reason_text(results["a", "threaded"])
    assert contents(project.parent) == before


def test_migrate_runs_a_shell_command_that_clears_its_output(tmp_path):
    script = "def f(x):\n    return x\n\nprint(f(1))\n"
    files = {"train.py": script, "train.log": LARGE * 250} | {f"out/{n}.png": "image" for n in range(400)}
    before = contents(write_files(tmp_path, files))
    result = run_process(tmp_path, "migrate", "--run", f"rm -f out/*; {PYTHON} train.py > train.log")
    assert "it ran to its end" in result.stdout and contents(tmp_path) == before


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_every_process_of_the_command(ending, tmp_path):
    project, temporary = write_files(tmp_path / "p", {"a.py": ""}), write_files(tmp_path / "t", {"pids": ""})
    line = f"sleep 99 & a=$!; setsid sleep 99 & echo $$ $a $! > {temporary}/pids; wait"
    process = subprocess.Popen(
        [sys.executable, "-m", "torchlift", "migrate", "--run", line],
        cwd=project,
        env={**os.environ, "TMPDIR": str(temporary)},
        preexec_fn=lambda: [signal.signal(each, signal.SIG_DFL) for each in (signal.SIGINT, signal.SIGHUP)],
    )
    while not (pids := (temporary / "pids").read_text().split()):
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(ending)
    status, deadline = process.wait(), time.monotonic() + 20
    if ending is signal.SIGKILL:
        while any(Path("/proc", pid).exists() for pid in pids) and time.monotonic() < deadline:
            time.sleep(0.01)
    else:
        assert status == 130 and not list(temporary.glob("torchlift-*"))
    assert len(pids) == 3 and not any(Path("/proc", pid).exists() for pid in pids)


def test_a_signal_ends_the_language_server():
    process = subprocess.Popen(
        [sys.executable, "-m", "torchlift", "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    request = b'{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {}}}'
    os.write(process.stdin.fileno(), b"Content-Length: %d\r\n\r\n%b" % (len(request), request))
    process.stdout.readline()
    process.terminate()
    assert process.wait(30) == 130
