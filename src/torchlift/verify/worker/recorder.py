"""Watches the user's own command, and saves the arguments of calls to the project's functions.

Loaded through `sitecustomize`, by path and before torch, so it imports nothing from this folder.
"""

from __future__ import annotations

import ast
import atexit
import contextlib
import inspect
import io
import json
import os
import pickle
import shutil
import sys
import threading
import traceback
import types
from typing import Any

_CALLS_KEPT = 3
_CALLS_SUMMARISED = 30
_BYTES_FOR_WANTED = 256 << 20
_BYTES_FOR_OTHERS = 2 << 20
#: After this many backward passes with nothing new, a training loop has shown what it will.
_QUIET_BACKWARD_PASSES = 30
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class Recorder:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.folder: str = settings["folder"]
        #: The scratch copy, then the real project, from which an installed package may still be imported.
        self.roots = [root + os.sep for root in settings["roots"]]
        self.files = set(settings["files"])
        self.wanted = {tuple(each) for each in settings["wanted"]}
        self.places: dict[Any, tuple[str, int] | None] = {}
        self.calls: dict[Any, int] = {}
        self.kept: dict[Any, list[Any]] = {}
        self.said: set[str] = set()
        self.quiet_passes = 0

    def install(self) -> None:
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(self._audit)
        atexit.register(sys.setprofile, None)
        threading.setprofile(self._profile)
        sys.setprofile(self._profile)

    def relative(self, path: str) -> str | None:
        path = os.path.abspath(path)
        names = (path[len(root) :].replace(os.sep, "/") for root in self.roots if path.startswith(root))
        return next((name for name in names if name in self.files), None)

    def _profile(self, frame: types.FrameType, event: str, _: Any) -> None:
        if event not in ("call", "return"):
            return
        code = frame.f_code
        if code not in self.places:
            name = self.relative(code.co_filename)
            self.places[code] = (name, 0 if code.co_name == "<module>" else code.co_firstlineno) if name else None
        place = self.places[code]
        if place is None:
            if event == "call" and code.co_name in ("backward", "save") and "torch" in code.co_filename:
                self._torch_call(frame)
        elif self.calls.get(code, 0) <= _CALLS_SUMMARISED and (place[1] == 0 or code.co_name[0] != "<"):
            with contextlib.suppress(Exception):  # the user's command must run as it would without us
                self._project_call(frame, place, event == "call")

    def _torch_call(self, frame: types.FrameType) -> None:
        if frame.f_code.co_name == "save":
            self._unlink(frame.f_locals.get("f"), keeps_content=False)
            return
        self.quiet_passes += 1
        caller = frame.f_back
        while caller is not None and self.quiet_passes < 4:  # a loop's own variables, since it may never return
            place = self.places.get(caller.f_code)
            if place:
                self._summarise(caller, place, on_entry=False)
            caller = caller.f_back
        if self.quiet_passes == 2 * _QUIET_BACKWARD_PASSES:  # each pass is seen twice
            self._say({"event": "looping"})

    def _project_call(self, frame: types.FrameType, place: tuple[str, int], on_entry: bool) -> None:
        code = frame.f_code
        self._summarise(frame, place, on_entry)
        if not on_entry or not place[1] or not code.co_flags & inspect.CO_NEWLOCALS:
            return
        self.calls[code] = self.calls.get(code, 0) + 1
        arguments = {name: frame.f_locals[name] for name in _parameter_names(code) if name in frame.f_locals}
        if code.co_name == "__init__":
            arguments.pop(code.co_varnames[0], None)
        signature = [(_summary(value), getattr(value, "training", None) is True) for value in arguments.values()]
        kept = self.kept.setdefault(code, [])
        if len(kept) < 2 * _CALLS_KEPT and (len(kept) < _CALLS_KEPT or signature not in kept):
            kept.append(signature)
            packer = _Packer(self, _BYTES_FOR_WANTED if place in self.wanted else _BYTES_FOR_OTHERS)
            path = os.path.join(self.folder, f"{os.getpid()}-{id(code)}-{len(kept)}.pickle")
            data = packer.pack(arguments)
            with open(path, "wb") as file:
                file.write(data)
            shown = {name: _shown(value) for name, value in arguments.items()}
            facts = {"path": path, "shown": shown, "needs": sorted(packer.needs), "has_cuda": packer.has_cuda}
            self._say(dict(facts, event="call", place=place))

    def _summarise(self, frame: types.FrameType, place: tuple[str, int], on_entry: bool) -> None:
        parameters = _parameter_names(frame.f_code)
        for name, value in list(frame.f_locals.items()):
            if (name in parameters) == on_entry and not name.startswith("__"):
                self._say({"event": "variable", "place": place, "name": name, "summary": _summary(value)})

    def _say(self, message: dict[str, Any]) -> None:
        """At once, since the command may be stopped at any moment."""
        line = json.dumps(message) + "\n"
        if line not in self.said:
            self.said.add(line)
            self.quiet_passes = 0 if message["event"] == "call" else self.quiet_passes
            with open(os.path.join(self.folder, f"{os.getpid()}.jsonl"), "a") as file:
                file.write(line)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[2], int) and arguments[2] & _WRITE_FLAGS:
            self._unlink(arguments[0], keeps_content=not arguments[2] & os.O_TRUNC)

    def _unlink(self, path: Any, keeps_content: bool) -> None:
        """A large file is only linked into the copy, and may be read-only. A write to it gets a file of its own."""
        if not isinstance(path, (str, os.PathLike)) or not os.path.islink(path) or not os.path.isfile(path):
            return
        real, folder = os.path.realpath(path), os.path.realpath(os.path.dirname(os.path.abspath(path)))
        if (folder + os.sep).startswith(self.roots[0]) and not real.startswith(self.roots[0]):
            os.unlink(path)
            if keeps_content:
                shutil.copyfile(real, path)


class _Packer(pickle.Pickler):
    """Keeps tensors and arrays as bytes, and the project's classes by file, so that any version can read them."""

    def __init__(self, recorder: Recorder, limit: int) -> None:
        self.stream = io.BytesIO()
        super().__init__(self.stream, 4)
        self.recorder = recorder
        self.bytes_left = limit
        self.needs: set[tuple[str, str]] = set()
        self.has_cuda = False
        self.numbers: dict[int, tuple[int, Any]] = {}

    def pack(self, value: Any) -> bytes:
        self.dump(value)
        return self.stream.getvalue()

    def persistent_id(self, value: Any) -> Any:
        self.bytes_left -= 50
        if self.bytes_left < 0:
            raise MemoryError
        kind = _kind(value)
        if kind in ("tensor", "array"):
            if id(value) in self.numbers:
                return "again", self.numbers[id(value)][0]
            self.numbers[id(value)] = len(self.numbers), value
            return self._numbers(kind, value, len(self.numbers) - 1)
        if isinstance(value, (type, types.FunctionType)):
            file = self.recorder.relative(getattr(sys.modules.get(value.__module__), "__file__", None) or "")
            if "<" in value.__qualname__:
                return "stub", value.__qualname__
            if file is not None:
                self.needs.add((file, value.__qualname__.partition(".")[0]))
                return "project", file, value.__qualname__
        is_live = isinstance(value, (io.IOBase, types.GeneratorType, types.ModuleType, type(threading.Lock())))
        return ("stub", type(value).__name__) if is_live else None

    def _numbers(self, kind: str, value: Any, number: int) -> Any:
        flags = {}
        if kind == "tensor":
            flags = {"grad": value.requires_grad, "parameter": type(value).__name__ == "Parameter"}
            flags.update(cuda=value.is_cuda, dtype=str(value.dtype).rpartition(".")[2])
            self.has_cuda |= value.is_cuda
            flags["gradient"] = value.grad if flags["parameter"] else None
            value = (value.float() if flags["dtype"] == "bfloat16" else value).detach().cpu().numpy()
        self.bytes_left -= value.nbytes
        if self.bytes_left < 0:
            raise MemoryError
        return kind, number, value.dtype.str, tuple(value.shape), value.tobytes(), flags


def _parameter_names(code: types.CodeType) -> tuple[str, ...]:
    starred = bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


def _kind(value: Any) -> str:
    names = {(each.__module__, each.__name__) for each in type(value).__mro__}
    if ("numpy", "ndarray") in names:
        return "array" if value.dtype.kind in "biufc" else "object"
    known = {("torch", "Tensor"): "tensor", ("torch", "Size"): "size", ("torch.nn.modules.module", "Module"): "module"}
    plain = {bool: "bool", int: "int", float: "float", str: "str", type(None): "none", list: "list", tuple: "tuple"}
    return next((kind for name, kind in known.items() if name in names), plain.get(type(value), "object"))


def _summary(value: Any, depth: int = 2) -> Any:
    kind = _kind(value)
    if kind in ("tensor", "array"):
        return [kind, str(value.dtype).rpartition(".")[2], len(value.shape)]
    if kind in ("list", "tuple") and depth:
        items = [_summary(item, depth - 1) for item in value[:8]]
        return [kind, [item for index, item in enumerate(items) if item not in items[:index]]]
    return [kind]


def _shown(value: Any) -> str:
    kind = _kind(value)
    if kind in ("tensor", "array"):
        return f"recorded {_summary(value)[1]}{list(value.shape)}"
    return repr(value)[:30] if kind in ("bool", "int", "float", "str", "none") else f"recorded {type(value).__name__}"


def run_examples(path: str) -> None:
    """One statement at a time: a call that raises has been recorded all the same."""
    namespace = vars(sys.modules["__main__"])
    sys.path[:1] = [os.path.dirname(os.path.abspath(path)), os.getcwd()]
    with open(path, "rb") as file:
        tree = ast.parse(file.read(), path)
    namespace["__file__"] = path
    for statement in tree.body:
        single = ast.parse("")
        single.body = [statement]
        try:
            exec(compile(single, path, "exec", dont_inherit=True), namespace)
        except Exception:
            traceback.print_exc()
