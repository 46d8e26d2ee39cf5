"""Has Linux keep some paths from changing, and then starts a command. Run by path, so it imports no torchlift.

usage: confine.py SETTINGS_FILE [COMMAND...]

With no command it only tries the method, and exits with 0 if the system allows it.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import re
import select
import signal
import struct
import subprocess
import sys
from collections.abc import Iterator

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC, _MS_SLAVE = 0x1, 0x20, 0x1000, 0x4000, 0x80000
#: The flags that a user namespace may not clear on a remount: nosuid, nodev and noexec.
_MS_LOCKED = 0x2 | 0x4 | 0x8
_PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 36, 38
_LANDLOCK_CREATE, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT = 444, 445, 446
#: Earlier versions of Landlock, before Linux 6.2, let a file be truncated.
_LANDLOCK_VERSION = 3
#: Writing and truncating; and for a folder also removing, making and moving anything.
_FILE_RIGHTS = 1 << 1 | 1 << 14
_FOLDER_RIGHTS = _FILE_RIGHTS | sum(1 << bit for bit in range(4, 14))

_libc = ctypes.CDLL(None, use_errno=True)


def main(settings_file: str, *command: str) -> int:
    with open(settings_file) as file:
        settings = json.load(file)
    method, protected, writable = settings["method"], settings["protected"], settings["writable"]
    folder = os.getcwd()
    try:
        if method == "overlay":
            _overlay(protected, writable, settings["layers"])
        elif method == "read-only":
            _enter_namespace()
            _make_read_only(protected, writable)
        elif method == "landlock":
            _landlock(protected, writable)
    except OSError as error:
        print(f"{method} is refused: {error.strerror}", file=sys.stderr)
        return 125
    os.chdir(folder)  # the old handle would lead past the new mounts
    if command and not settings["supervises"]:
        os.execv(command[0], command)
    return _supervise(command) if command else 0


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _is_within(path: str, folder: str) -> bool:
    return os.path.commonpath([path, folder]) == folder


def _mount(source: str, target: str, flags: int, kind: str = "", options: str = "") -> None:
    arguments = os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode()
    _checked(_libc.mount(*arguments))


def _mount_points() -> list[str]:
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = [row.split(b" ")[4] for row in table]
    return [os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), each)) for each in escaped]


def _enter_namespace() -> bool:
    """Gives this process mounts of its own. True if that took a user namespace, in which the user keeps their id."""
    user, group = os.geteuid(), os.getegid()
    is_unprivileged = _libc.unshare(_CLONE_NEWNS) < 0
    if is_unprivileged:
        _checked(_libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS))
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    _mount("", "/", _MS_REC | _MS_SLAVE)  # or other processes would see what is mounted here
    return bool(is_unprivileged)


def _overlay(protected: list[str], writable: list[str], layers: str) -> None:
    """Writes succeed, and land in `layers`. What no overlay can cover becomes read-only."""
    extra = "userxattr" if _enter_namespace() else "redirect_dir=on"
    mounts = _mount_points()
    for number, path in enumerate(protected):
        # An overlay would hide what is mounted inside its folder.
        hides = any(each != path and _is_within(each, path) for each in (*mounts, *writable))
        if hides or not os.path.isdir(path):
            _make_read_only([path], writable)
            continue
        upper, work = (os.path.join(layers, f"{name}{number}") for name in ("upper", "work"))
        for each in (upper, work):
            os.makedirs(each)
        # By handle, since a comma or a colon in a name would end the option.
        handles = [f"/proc/self/fd/{os.open(each, os.O_PATH)}" for each in (path, upper, work)]
        _mount("overlay", path, 0, "overlay", "lowerdir={},upperdir={},workdir={},".format(*handles) + extra)


def _make_read_only(protected: list[str], writable: list[str]) -> None:
    for path in protected:
        exceptions = [each for each in writable if _is_within(each, path)]
        for each in (*exceptions, path):
            _mount(each, each, _MS_BIND | _MS_REC)
        for point in set(_mount_points()):
            if _is_within(point, path) and not any(_is_within(point, each) for each in exceptions):
                _mount("", point, _MS_BIND | _MS_REMOUNT | _MS_RDONLY | os.statvfs(point).f_flag & _MS_LOCKED)


def _landlock(protected: list[str], writable: list[str]) -> None:
    if _checked(_libc.syscall(_LANDLOCK_CREATE, None, ctypes.c_size_t(0), 1)) < _LANDLOCK_VERSION:
        raise OSError(0, "it needs Linux 6.2")
    rules = _checked(_libc.syscall(_LANDLOCK_CREATE, struct.pack("=Q", _FOLDER_RIGHTS), ctypes.c_size_t(8), 0))
    for path in (*_all_but(protected, "/"), *writable):
        with contextlib.suppress(OSError):  # what is gone or out of reach needs no rule
            handle = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            rights = _FOLDER_RIGHTS if os.path.isdir(path) else _FILE_RIGHTS
            _libc.syscall(_LANDLOCK_ADD_RULE, rules, 1, struct.pack("=Qi", rights, handle), 0)
            os.close(handle)
    _checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    _checked(_libc.syscall(_LANDLOCK_RESTRICT, rules, 0))


def _all_but(protected: list[str], folder: str) -> Iterator[str]:
    """Landlock only grants, so this lists all that lies beside the way to a protected path."""
    # A rule goes with the file itself, whatever its name: a hard link or a second mount must not carry one.
    with contextlib.suppress(OSError):
        for entry in os.scandir(folder):
            if entry.path in protected or entry.is_symlink() or (entry.is_file() and entry.stat().st_nlink > 1):
                continue
            if any(_is_within(each, entry.path) for each in protected):
                yield from _all_but(protected, entry.path)
            elif not any(_is_same_as_a_parent(entry.path, each) for each in protected):
                yield entry.path


def _is_same_as_a_parent(candidate: str, path: str) -> bool:
    with contextlib.suppress(OSError):
        while os.path.ismount(candidate) and path != "/":
            if os.path.samefile(candidate, path):
                return True
            path = os.path.dirname(path)
    return False


def _supervise(command: tuple[str, ...]) -> int:
    """Runs the command until it ends or standard input closes, and leaves none of its processes behind."""
    if sys.platform == "linux":  # launchers such as torchrun start new sessions, whose orphans then come here
        _libc.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    while process.poll() is None and not select.select([sys.stdin], [], [], 0.05)[0]:
        pass
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    status = process.wait()
    while orphans := list(_children()):
        for orphan in orphans:
            os.kill(orphan, signal.SIGKILL)
            os.waitpid(orphan, 0)
    return status if status >= 0 else 128 - status


def _children() -> Iterator[int]:
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with contextlib.suppress(OSError), open(f"/proc/{name}/stat", "rb") as status:
            if int(status.read().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(name)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
