"""Turns what the recorder saw into scenarios to replay, and into values for inference."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from torchlift.analysis import values
from torchlift.analysis.project.files import Project
from torchlift.analysis.project.observations import TOP_LEVEL, qualified_name
from torchlift.analysis.syntax.tree import line_range
from torchlift.analysis.values import Certainty, Kind, Value
from torchlift.verify.judge.verdicts import FunctionKey
from torchlift.verify.worker.protocol.events import TOP_LEVEL_LINE, CallSeen, Event, Sketch, Sort, VariableSeen
from torchlift.verify.worker.protocol.failures import Place
from torchlift.verify.worker.protocol.inputs import Recipe, Scenario

RecordedCalls = Mapping[FunctionKey, list[Scenario]]

_PLAIN_VALUES = {
    Sort.BOOL: values.BOOL,
    Sort.INT: values.INT,
    Sort.FLOAT: values.FLOAT,
    Sort.STRING: values.STRING,
    Sort.NONE: values.NONE,
    Sort.SIZE: values.SIZE,
    Sort.MODULE: values.MODULE,
    Sort.LOADER: values.sequence(values.BATCH),
}


class FunctionPlaces:
    """The recorder knows a function by the line at which Python says that it starts, in the version that ran."""

    def __init__(self, project: Project) -> None:
        self.project, self.root = project, project.sources.root
        self._names: dict[Path, dict[int, str]] = {}

    def key(self, place: Place) -> FunctionKey:
        path = self.root / place.file
        return path, TOP_LEVEL if place.line == TOP_LEVEL_LINE else self._functions(path).get(place.line, "")

    def places(self, key: FunctionKey) -> list[Place]:
        path, name = key
        lines = (line for line, each in self._functions(path).items() if each == name)
        return [Place(path.relative_to(self.root).as_posix(), line) for line in lines]

    def _functions(self, path: Path) -> dict[int, str]:
        if path not in self._names:
            module = self.project.module(path)
            nodes = module.nodes(ast.FunctionDef) if module else []
            self._names[path] = {line_range([node], False).start: qualified_name(node) for node in nodes}
        return self._names[path]


@dataclass
class Recording:
    calls: dict[FunctionKey, list[Scenario]] = field(default_factory=lambda: defaultdict(list))
    #: By file, function and variable.
    variables: dict[tuple[Path, str, str], Value] = field(default_factory=dict)

    def add(self, events: Iterable[Event], functions: FunctionPlaces) -> None:
        for event in events:
            if isinstance(event, VariableSeen):
                key = (*functions.key(event.function), event.name)
                seen = [_value(event.sketch), self.variables[key]] if key in self.variables else [_value(event.sketch)]
                self.variables[key] = values.join(seen).at_most(Certainty.LIKELY)
            elif isinstance(event, CallSeen):
                recipe: Recipe = {spec.parameter: spec for spec in event.arguments}
                scenario = Scenario(recipe, is_plain=True, is_real=True, needs=event.needs)
                self.calls[functions.key(event.function)].append(scenario)


def _value(sketch: Sketch) -> Value:
    if sketch.sort in (Sort.TENSOR, Sort.ARRAY):
        is_tensor = sketch.sort is Sort.TENSOR
        dtype = "floating" if "float" in sketch.dtype else sketch.dtype
        return Value(Kind.TENSOR if is_tensor else Kind.ARRAY, rank=sketch.rank).but(dtype=dtype, grad=is_tensor)
    if sketch.sort in (Sort.LIST, Sort.TUPLE):
        item = values.join([_value(each) for each in sketch.items]) if sketch.items else values.UNKNOWN
        return values.sequence(item).but(is_list=sketch.sort is Sort.LIST)
    return _PLAIN_VALUES.get(sketch.sort, values.OBJECT)
