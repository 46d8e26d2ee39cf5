"""Runs the user's own command in a copy of the project, and collects the calls that it makes."""

from __future__ import annotations

import ast
import json
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torchlift.analysis import values
from torchlift.analysis.project.files import Project
from torchlift.analysis.project.observations import TOP_LEVEL, qualified_name
from torchlift.analysis.values import Certainty, Kind, Value
from torchlift.errors import UsageError
from torchlift.verify.run.command import Command
from torchlift.verify.run.mirror import Mirror
from torchlift.verify.run.protection import Method
from torchlift.verify.scenarios import Scenario
from torchlift.verify.session import Session
from torchlift.verify.units import line_range

EXAMPLES_FILE = "torchlift_examples.py"
FunctionKey = tuple[Path, str]

_RECORDER = Path(__file__).with_name("worker") / "recorder.py"
_ENOUGH_CALLS = 3
_START_UP = """\
import importlib.machinery, importlib.util, json, sys
spec = importlib.util.spec_from_file_location("torchlift_recorder", {recorder!r})
recorder = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(recorder)
sys.path[:] = [entry for entry in sys.path if entry != {folder!r}]
hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
if hidden:
    hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
with open({settings!r}) as settings:
    recorder.Recorder(json.load(settings)).install()
"""
_PLAIN_VALUES = {
    "bool": values.BOOL,
    "int": values.INT,
    "float": values.FLOAT,
    "str": values.STRING,
    "none": values.NONE,
    "size": values.SIZE,
    "module": values.MODULE,
}


@dataclass
class Recording:
    calls: dict[FunctionKey, list[Scenario]] = field(default_factory=lambda: defaultdict(list))
    variables: dict[tuple[Path, str, str], Value] = field(default_factory=dict)
    #: What the user should know about how their command went.
    remarks: list[str] = field(default_factory=list)


def wants_recording(session: Session) -> bool:
    return bool(session.options.commands or _examples(session))


def _examples(session: Session) -> Path | None:
    return session.options.examples or next(iter(session.root.glob(EXAMPLES_FILE)), None)


def record(
    session: Session, project: Project, texts: Mapping[Path, bytes], wanted: Collection[FunctionKey]
) -> Recording:
    """`texts` replace files in the copy. `wanted` are the functions whose calls are waited for."""
    options, recording = session.options, Recording()
    examples = _examples(session)
    if not wants_recording(session):
        return recording
    watch = _Watch(session, project, wanted)
    watch.mirror.make(texts)
    recording.remarks += watch.cautions()
    for command in options.commands:
        watch.run(command, command, recording)
    if examples is not None:
        python = session.old_pool.python if options.old_python else session.new_pool.python
        script = "import sys, torchlift_recorder; torchlift_recorder.run_examples(sys.argv[1])"
        watch.run([python, "-c", script, str(watch.mirror.counterpart(examples.resolve()))], examples.name, recording)
    return recording


class _Watch:
    def __init__(self, session: Session, project: Project, wanted: Collection[FunctionKey]) -> None:
        self.session, self.project, self.wanted = session, project, set(wanted)
        self.copy = session.scratch / "command" / session.root.name
        may_link = session.command_protection.method is not Method.NONE
        self.mirror = Mirror(session.root, self.copy, project.sources.paths, may_link=may_link)
        self._names: dict[Path, dict[int, str]] = {}
        self._runs = 0

    def cautions(self) -> list[str]:
        protection, left_out = self.session.command_protection, self.mirror.left_out
        if protection.method is not Method.NONE:
            return []
        cautions = [
            f"This system cannot keep the project read-only ({protection.refusal}), "
            "so the command runs in a full copy, and a write by an absolute path is not stopped"
        ]
        if left_out:
            names = ", ".join(path.relative_to(self.session.root).as_posix() for path in left_out[:3])
            more = f" and {len(left_out) - 3} more" if left_out[3:] else ""
            cautions.append(f"Left out of that copy, as too large to copy and not safe to link: {names}{more}")
        return cautions

    def run(self, command: str | list[str], title: str, recording: Recording) -> None:
        self._runs += 1
        folder = self.session.scratch / f"recording{self._runs}"
        here = self.mirror.counterpart(Path.cwd().resolve())
        here = here if here.is_relative_to(self.copy) and here.is_dir() else self.copy
        environment = self._environment(folder)
        process = self.session.start_command(command, here, environment, folder / "output")
        try:
            self._wait(process, folder, may_stop=isinstance(command, str))
        finally:
            status = process.status
            process.stop()
        count = self._collect(folder, recording)
        last = process.last_line
        if not count:
            ending = "was stopped" if status is None else f"exited with {status}"
            failure = f"`{title}` made no call that could be recorded; it {ending}: {last}"
            raise UsageError(". ".join([failure, *self.cautions()]))
        ending = (
            "was stopped once nothing new came" if status is None else f"failed with: {last}" if status else "finished"
        )
        recording.remarks.append(f"Recorded {count} call{'s' * (count != 1)} from `{title}`, which {ending}")

    def _environment(self, folder: Path) -> dict[str, str]:
        folder.mkdir()
        root = self.session.root
        wanted = [
            (path, line) for path, name in self.wanted for line, each in self._functions(path).items() if each == name
        ]
        settings = {
            "folder": str(folder),
            "roots": [str(self.copy), str(root)],
            "files": [path.relative_to(root).as_posix() for path in self.project.sources.paths],
            "wanted": [(path.relative_to(root).as_posix(), line) for path, line in wanted],
        }
        (folder / "settings.json").write_text(json.dumps(settings))
        start_up = _START_UP.format(recorder=str(_RECORDER), folder=str(folder), settings=str(folder / "settings.json"))
        (folder / "sitecustomize.py").write_text(start_up, "utf-8")
        search_path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        # The usual temporary folder may be the project's parent, in which Landlock allows nothing new.
        temporary = self.session.scratch / "tmp"
        temporary.mkdir(exist_ok=True)
        return {
            **os.environ,
            "TMPDIR": str(temporary),
            "PYTHONPATH": search_path,
            "PYTHONDONTWRITEBYTECODE": "1",
            "TORCHDYNAMO_DISABLE": "1",
        }

    def _wait(self, process: Command, folder: Path, may_stop: bool) -> None:
        size, changed = 0, time.monotonic()
        while process.status is None and time.monotonic() - changed < self.session.options.timeout:
            time.sleep(0.1)
            now = sum(path.stat().st_size for path in folder.glob("*.jsonl"))
            if now != size and may_stop:
                messages = list(_messages(folder))
                keys = [self._key(each["place"]) for each in messages if each["event"] == "call"]
                has_enough = self.wanted and all(keys.count(key) >= _ENOUGH_CALLS for key in self.wanted)
                if has_enough or any(each["event"] == "looping" for each in messages):
                    return
            size, changed = now, time.monotonic() if now != size else changed

    def _collect(self, folder: Path, recording: Recording) -> int:
        count = 0
        for message in _messages(folder):
            if message["event"] == "variable":
                key = (*self._key(message["place"]), message["name"])
                seen = [_value(message["summary"]), *filter(None, [recording.variables.get(key)])]
                recording.variables[key] = values.join(seen).at_most(Certainty.LIKELY)
            elif message["event"] == "call":
                spec = {"kind": "recorded", "path": message["path"], "has_cuda": message["has_cuda"]}
                recipe = {name: {**spec, "name": name, "shown": shown} for name, shown in message["shown"].items()}
                needs = [(self.session.root / file, name) for file, name in message["needs"]]
                scenario = {
                    "recipe": recipe,
                    "style": {},
                    "required": True,
                    "real": True,
                    "needs": [(str(p), n) for p, n in needs],
                }
                recording.calls[self._key(message["place"])].append(scenario)
                count += 1
        return count

    def _key(self, place: list[Any]) -> FunctionKey:
        path = self.session.root / place[0]
        return path, self._functions(path).get(place[1], "") if place[1] else TOP_LEVEL

    def _functions(self, path: Path) -> dict[int, str]:
        """By the line at which Python says that each starts."""
        if path not in self._names:
            module = self.project.module(path)
            nodes = module.nodes(ast.FunctionDef) if module else []
            self._names[path] = {line_range([node], False).start: qualified_name(node) for node in nodes}
        return self._names[path]


def _messages(folder: Path) -> Iterator[dict[str, Any]]:
    for path in sorted(folder.glob("*.jsonl")):
        yield from map(json.loads, path.read_text().split("\n")[:-1])  # the last line may be half written


def _value(summary: list[Any]) -> Value:
    kind = summary[0]
    if kind in ("tensor", "array"):
        dtype = "floating" if "float" in summary[1] else summary[1]
        return Value(Kind.TENSOR if kind == "tensor" else Kind.ARRAY, rank=summary[2]).but(
            dtype=dtype, grad=kind == "tensor"
        )
    if kind in ("list", "tuple"):
        items = [*map(_value, summary[1])] if summary[1:] else []
        return values.sequence(values.join(items) if items else values.UNKNOWN).but(is_list=kind == "list")
    return _PLAIN_VALUES.get(kind, values.OBJECT)
