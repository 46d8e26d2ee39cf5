"""A fresh copy of one version of the project, in which the user's commands run with our code inside them."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from torchlift.analysis.project.files import Project
from torchlift.errors import FileError
from torchlift.source.cells import is_notebook
from torchlift.verify.run.command import Command
from torchlift.verify.run.mirror import Mirror
from torchlift.verify.run.pool import LAUNCHER
from torchlift.verify.run.protection import Method
from torchlift.verify.run.scratch import remove
from torchlift.verify.run.session import Session
from torchlift.verify.worker.protocol import wire

#: A `sitecustomize` that starts our modules, after the one that it hides.
_START_UP = """\
import importlib.machinery, importlib.util, runpy, sys
sys.path[:] = [entry for entry in sys.path if entry != {folder!r}]
hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
if hidden:
    hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
load = runpy.run_path({launcher!r})["load"]
for module, settings in {modules!r}:
    load(module).start(settings)
"""
#: What `python` means in the command, which may have set a `PYTHONPATH` without our folder.
_PYTHON = '#!/bin/sh\nPYTHONPATH={folder}${{PYTHONPATH:+:$PYTHONPATH}} exec {python} "$@"\n'
_RUN_NOTEBOOK = "import sys; from torchlift_worker.program import notebook; notebook.run(*sys.argv[1:])"
#: glibc otherwise adapts these to a process's past, which makes two processes of one program differ by a tenth.
_STEADY_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**31)}
_BARE_SCRIPT = re.compile(r"\s*\w[\w./-]*\.py(\s|$)")
_INTERPRETER = re.compile(r"\s*\S*/python[\d.]*(?=\s)")


@dataclass(frozen=True)
class Unprotected:
    """The system has no way to keep the project read-only, so nothing was linked into the copy."""

    refusal: str
    #: From the project's root.
    left_out: tuple[Path, ...]


class Bench:
    """There is one at a time, always at the same path, and what an earlier one's commands wrote is gone.

    One that `compiles` has a path of its own, so that two can take turns, and an empty cache for the compiler.
    """

    def __init__(
        self, session: Session, project: Project, *, on_old_torch: bool = False, compiles: bool = False
    ) -> None:
        self.session, self._project, self._compiles = session, project, compiles
        self.python = (session.old_pool if on_old_torch else session.new_pool).python
        self.files = frozenset(path.relative_to(session.root).as_posix() for path in project.sources.paths)
        self._folder = Path(tempfile.mkdtemp(prefix="runs-", dir=session.scratch))
        # The usual temporary folder may be the project's parent, in which Landlock allows nothing new.
        place = self._folder if compiles else session.scratch
        self._temporary, home = place / "tmp", place / "command"
        remove(home)
        self._temporary.mkdir(exist_ok=True)
        may_link = session.command_protection.method is not Method.NONE
        self._mirror = Mirror(session.root, home / session.root.name, project.sources.paths, may_link=may_link)
        self._mirror.make(dict(unsaved(project)))

    @property
    def copy(self) -> Path:
        return self._mirror.copy

    @property
    def unprotected(self) -> Unprotected | None:
        left_out = tuple(path.relative_to(self.session.root) for path in self._mirror.left_out)
        return None if self._mirror.may_link else Unprotected(self.session.command_protection.refusal, left_out)

    def counterpart(self, path: Path) -> Path:
        return self._mirror.counterpart(path.resolve())

    def clear(self) -> None:
        remove(self._folder)

    def new_folder(self) -> Path:
        """For what one command reports. It outlasts the copy."""
        return Path(tempfile.mkdtemp(dir=self._folder))

    def start(self, line: str | list[str], folder: Path, modules: Mapping[str, object]) -> Command:
        """Each of the worker's `modules` is started with its settings, in every Python process of the command."""
        for name, settings in modules.items():
            (folder / name).write_bytes(wire.pack(settings))
        starts = [(name, str(folder / name)) for name in modules]
        start_up = _START_UP.format(launcher=str(LAUNCHER), folder=str(folder), modules=starts)
        (folder / "sitecustomize.py").write_text(start_up, "utf-8")
        here = self.counterpart(Path.cwd())
        if not (here.is_relative_to(self.copy) and here.is_dir()):
            here = self.copy
        if isinstance(line, str):
            line = self._for_notebook(line, folder) or self._in_copy(line)
        return self.session.start_command(line, here, self._variables(folder), folder / "output")

    @property
    def _chooses_python(self) -> bool:
        return bool(self.session.options.python or self.session.options.old_python)

    def _for_notebook(self, line: str, folder: Path) -> list[str] | None:
        """For a line that is only a notebook's name."""
        path = Path(os.path.abspath(line.strip(" '\"")))
        if not is_notebook(path) or path not in self._project.sources.paths:
            return None
        (folder / "cells").write_text(self._project.text(path), "utf-8")
        return [self.python, "-c", _RUN_NOTEBOOK, str(self.counterpart(path)), str(folder / "cells")]

    def _in_copy(self, line: str) -> str:
        """A script that is named by its full path must be the copy's, or the original would run in its place."""
        if _BARE_SCRIPT.match(line):
            line = f"python {line}"
        if self._chooses_python:
            line = _INTERPRETER.sub("python", line, count=1) if _INTERPRETER.match(line) else line
        script = re.escape(str(self.session.root)) + r"(?=/\S+\.(?:py|sh|ipynb)\b|/?(?:[\s;&'\"]|$))"
        return re.sub(script, lambda _: str(self.copy), line)

    def _variables(self, folder: Path) -> dict[str, str]:
        programs = folder / "bin"
        programs.mkdir()
        for name in ("python", "python3"):
            # With no choice made, ours stands in only where the PATH has none.
            python = self.python if self._chooses_python else shutil.which(name) or self.python
            script = _PYTHON.format(folder=shlex.quote(str(folder)), python=shlex.quote(os.path.abspath(python)))
            (programs / name).write_text(script, "utf-8")
            (programs / name).chmod(0o755)
            if sys.platform == "win32":
                (programs / f"{name}.bat").write_text(f'@"{os.path.abspath(python)}" %*\n', "utf-8")
        imports = (str(self.counterpart(Path(each))) if os.path.isabs(each) else each for each in _import_path())
        caches = {name: str(self._temporary / name) for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")}
        return {
            "PYTHONHASHSEED": "0",
            "MPLBACKEND": "Agg",
            **(_STEADY_MALLOC if self._compiles else {}),
            **os.environ,
            "PATH": os.pathsep.join([str(programs), os.environ.get("PATH", os.defpath)]),
            "TMPDIR": str(self._temporary),
            "PYTHONPATH": os.pathsep.join([str(folder), *imports]),
            "PYTHONDONTWRITEBYTECODE": "1",
            **(caches if self._compiles else {"TORCHDYNAMO_DISABLE": "1"}),
        }


def _import_path() -> list[str]:
    return list(filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))


def unsaved(project: Project) -> Iterator[tuple[Path, bytes]]:
    """The files whose text in this version is not the one on disk."""
    for path in sorted({*project.sources.given, *project.rewritten}):
        if not path.exists():
            yield path, project.text(path).encode()
            continue
        with contextlib.suppress(FileError):
            yield path, project.sources.file(path).encode(project.text(path))
