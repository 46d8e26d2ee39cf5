"""Gives each take a folder of its own, so that what one version writes is compared, and never met by the other."""

from __future__ import annotations

import contextlib
import copy
import linecache
import os
import pickle
import shutil
import sys
import tempfile
from types import FrameType
from typing import Any, Callable

import numpy as np
import torch

from ..protocol.failures import Cause, Failure
from ..protocol.rehearsals import Liberty
from ..sandbox import stubs
from ..sandbox.stubs import Stub
from .take import Current
from .transcript import announce_text

_WRITES = os.O_WRONLY | os.O_RDWR
_MAX_TEXT_BYTES = 2**16
_WORDS = "i am the a small one of them and you are not".split()
#: Only an audit hook sees a write through a link, and on Windows making one takes a privilege.
_MAY_LINK = hasattr(sys, "addaudithook") and sys.platform != "win32"


class Files:
    def __init__(self, current: Current, project: str, scratch: str) -> None:
        self.current = current
        self.project, self.scratch = project, scratch
        self.top = ""
        #: What stands for the project's root. It is as deep in `top` as scripts reach with `../../data`.
        self.root = ""
        self._is_busy = False

    def install(self) -> None:
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(self._audit)
        os.path.exists, os.path.isfile = self._counting_texts(os.path.exists), self._counting_texts(os.path.isfile)
        load, load_state = torch.load, torch.nn.Module.load_state_dict

        def load_state_dict(module: Any, state: Any, *arguments: Any, **options: Any) -> Any:
            if not isinstance(state, Stub) or state._reason.cause is not Cause.NO_DATA:
                return load_state(module, state, *arguments, **options)
            self.current.take.liberties.add(Liberty.NO_CHECKPOINT)
            stubs.announce(f"{type(module).__name__}.load_state_dict", (state._name,), {})
            return None

        torch.save = self._save
        torch.load = lambda source, *arguments, **options: self._load(load, source, arguments, options)
        setattr(torch.nn.Module, "load_state_dict", load_state_dict)  # noqa: B010
        pickle.dump = _announced("pickle.dump", pickle.dump, slice(0, 1))
        for name in ("save", "savez", "savez_compressed"):
            setattr(np, name, _announced(f"numpy.{name}", getattr(np, name), slice(1, None)))

    def renew(self, folder: str) -> None:
        """Links the project's data files into an empty tree, and moves to this folder of it."""
        if self.top:
            shutil.rmtree(self.top, ignore_errors=True)
        self.top = tempfile.mkdtemp(dir=self.scratch)
        self.root = os.path.join(self.top, "work", "project")
        for above, _, names in os.walk(self.project):
            if names:
                os.makedirs(self.counterpart(above), exist_ok=True)
            for path in (os.path.join(above, name) for name in names):
                with contextlib.suppress(OSError):
                    (os.symlink if _MAY_LINK else shutil.copyfile)(path, self.counterpart(path))
        os.makedirs(os.path.join(self.root, folder), exist_ok=True)
        os.chdir(os.path.join(self.root, folder))

    def counterpart(self, path: str) -> str:
        return self.root + path[len(self.project) :]

    def announce_written(self) -> None:
        """The texts. What goes into other files was announced as it was handed over."""
        written = sorted(os.path.join(above, name) for above, _, names in os.walk(self.top) for name in names)
        for path in (each for each in written if not os.path.islink(each)):
            with contextlib.suppress(OSError, UnicodeError), open(path, encoding="utf-8") as file:
                announce_text(os.path.relpath(path, self.root).replace(os.sep, "/"), file.read(_MAX_TEXT_BYTES))

    def _counting_texts(self, is_there: Callable[[Any], bool]) -> Any:
        """A text that would be made up is there, where the project insists on it."""

        def ask(path: Any) -> bool:
            caller = sys._getframe(1)
            if caller.f_code.co_filename.startswith(self.project) and _insists(caller) and self._is_ours(path):
                self._prepare(os.path.abspath(path), is_write=False)
            return is_there(path)

        return ask

    def _is_ours(self, path: Any) -> bool:
        is_path = bool(self.top) and isinstance(path, (str, os.PathLike))
        return is_path and os.path.abspath(path).startswith(self.top + os.sep)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or self._is_busy or not self._is_ours(arguments[0]):
            return
        path = os.path.abspath(arguments[0])
        self._is_busy = True
        try:
            self._prepare(path, is_write=isinstance(arguments[2], int) and bool(arguments[2] & _WRITES))
        finally:
            self._is_busy = False

    def _prepare(self, path: str, *, is_write: bool) -> None:
        """A checkout lacks its empty folders and its large texts."""
        if is_write:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            if os.path.islink(path):
                source = os.readlink(path)
                os.unlink(path)
                shutil.copyfile(source, path)
        elif path.endswith(".txt") and not os.path.lexists(path):
            self.current.take.liberties.add(Liberty.TEXT_MADE_UP)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "w") as file:
                file.write(_made_up_text())

    def _save(self, value: Any, target: Any = "", *_: Any, **__: Any) -> None:
        name = _name_of(target)
        stubs.announce("torch.save", (value, os.path.basename(name)), {})
        self.current.take.checkpoints[name] = _copied(value)
        if self._is_ours(target):
            open(target, "w").close()  # for the code that looks whether it is there

    def _load(self, load: Callable[..., Any], source: Any, arguments: Any, options: Any) -> Any:
        name, saved = _name_of(source), self.current.take.checkpoints
        if name in saved:
            return _copied(saved[name])
        if isinstance(source, (str, os.PathLike)) and not os.path.exists(source):
            return Stub(os.path.basename(name), Failure(Cause.NO_DATA))
        return load(source, *arguments, **options)


def _insists(frame: FrameType) -> bool:
    """Code that only looks for a file has a way to go on without it."""
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno).lstrip().startswith("assert")


def _name_of(target: Any) -> str:
    path = target if isinstance(target, (str, os.PathLike)) else getattr(target, "name", None)
    return os.path.abspath(path) if isinstance(path, (str, os.PathLike)) else ""


def _copied(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except Exception:  # a tensor inside a graph can be saved, but not copied
        return value


def _announced(name: str, write: Callable[..., Any], values: slice) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        stubs.announce(name, arguments[values], options)
        return write(*arguments, **options)

    return call


def _made_up_text() -> str:
    """Lines of two sentences with a tab between, which serves as a corpus and as a list of pairs."""

    def sentence(number: int) -> str:
        rest = [_WORDS[(number * step + step) % len(_WORDS)] for step in range(1, 4 + number % 3)]
        return " ".join([*_WORDS[:2], *rest])

    return "".join(f"{sentence(line)}\t{sentence(line + 7)}\n" for line in range(24))
