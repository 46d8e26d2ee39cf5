"""Prepares something to run, a function or a fragment, as a pair of jobs for the old and the new version."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.project.classes import decorator_names, receiver_of
from torchlift.analysis.syntax.scopes import owner_of, parameters
from torchlift.analysis.syntax.tree import Function, class_of, find, last_name, module_of
from torchlift.analysis.values import Kind
from torchlift.verify import fragments
from torchlift.verify.coverage import marking_edits
from torchlift.verify.hints import Hints
from torchlift.verify.naming import name_in_worker
from torchlift.verify.replies import Job
from torchlift.verify.scenarios import Scenario
from torchlift.verify.slicing import Slice
from torchlift.verify.units import Unit, functions

FRAGMENT_FILE = "<fragment>"
#: What each repaired line is meant to compute, by file and line of the old version. "" where no reference says.
Repairs = Mapping[Path, Mapping[int, str]]

_MENTIONS_CUDA = re.compile(r"cuda|get_device|data_parallel")
_ALLOCATES = re.compile(r"empty|Tensor\(|\.new\(")


@dataclass
class Target:
    old: Job
    new: Job
    #: `script`, `trace`, or `decorated` for a function that scripts itself.
    jit: str | None = None
    #: It allocates without filling, so a result of NaNs is what it is meant to give.
    may_be_uninitialised: bool = False
    is_fragment: bool = False
    #: The new version's sources without coverage marks, for the compiler.
    plain_sources: dict[str, str] = field(default_factory=dict)
    #: The top-level functions and classes of the unit's file that neither version needs.
    unneeded: set[str] = field(default_factory=set)


class Planner:
    def __init__(self, old: Inference, new: Inference, repairs: Repairs) -> None:
        self.old, self.new = old, new
        self.repairs = repairs
        self.root = new.project.sources.root

    def relative(self, path: Path) -> str:
        return name_in_worker(self.root, path)

    def function(self, unit: Unit, path: Path, name: str, given: Sequence[Scenario] = ()) -> Target | None:
        """Calls the function `name`, which is the unit or leads to it. None if it cannot be called alike in both."""
        self.old.home = self.new.home = path
        modules = [side.project.module(path) for side in (self.old, self.new)]
        found = [functions(module) if module else {} for module in modules]
        before, after = found[0].get(name), found[1].get(name)
        if before is None or after is None or "#" in name or f"{name}#2" in found[0]:
            return None
        renamed = renamed_parameters(before, after)
        if renamed is None or isinstance(before, ast.AsyncFunctionDef):
            return None
        slices = self._slices(path, [name.partition(".")[0]], [[], []])
        hints = Hints(self.old, lambda where, wanted: self._request(slices, where, wanted))
        hints.add_function(before)
        needs = sorted({(Path(file), wanted) for scenario in given for file, wanted in scenario["needs"]})
        recorded = {self.relative(file): self._request(slices, file, wanted) for file, wanted in needs}
        target = self._target(unit, path, slices, hints, name)
        for job, function in ((target.old, before), (target.new, after)):
            own = [each.arg for each in parameters(function.args) if each is not receiver_of(function)]
            job.update(modules=recorded, signature=", ".join(own), globals=self._data_globals(before))
            job["receiver"] = getattr(receiver_of(before), "arg", "self")
            job["fills_gradients"] = any(
                each.attr == "grad" for each in find(class_of(before) or before, ast.Attribute)
            )
        target.new["renamed"] = renamed
        target.unneeded = set.intersection(*(each.unneeded(path) for each in slices))
        target.jit = self._jit(before)
        target.may_be_uninitialised = bool(_ALLOCATES.search(ast.unparse(after)))
        return target

    def fragment(self, unit: Unit, fragment: fragments.Fragment) -> Target:
        sides = (fragment.old, fragment.new)
        loaded = [
            [use for name, uses in side.reads().items() if name not in fragment.inputs for use in uses]
            for side in sides
        ]
        attributes = [
            [a for node in side.nodes for a in find(node, ast.Attribute) if side.inference.names.origins(a)]
            for side in sides
        ]
        imports = [
            [each for node in side.nodes for each in find(node, ast.stmt) if hasattr(each, "names")] for side in sides
        ]
        slices = self._slices(
            unit.path, [], [[*a, *b, *c] for a, b, c in zip(loaded, attributes, imports, strict=True)]
        )
        hints = Hints(self.old, lambda where, wanted: self._request(slices, where, wanted))
        for name, (inference, uses) in fragment.inputs.items():
            hints.inference = inference
            hints.add_variable(name, uses, depth=2)
        for side in sides:
            hints.inference = side.inference
            for node in side.nodes:
                hints.add_attributes(node)
        target = self._target(unit, unit.path, slices, hints, fragments.NAME, fragment.old_source + fragment.new_source)
        target.old["fragment"], target.new["fragment"] = fragment.old_source, fragment.new_source
        for job in (target.old, target.new):
            job["fills_gradients"] = ".grad" in fragment.old_source
        lines = (line for node in fragment.old.nodes for line in range(node.lineno, (node.end_lineno or 0) + 1))
        meanings = sorted({self.repairs[unit.path][n] for n in lines if n in self.repairs.get(unit.path, {})})
        if meanings:
            target.old["repairs"][FRAGMENT_FILE] = dict.fromkeys(range(fragment.old_source.count("\n")), meanings[0])
        target.is_fragment = True
        target.may_be_uninitialised = bool(_ALLOCATES.search(fragment.new_source + fragment.old_source))
        return target

    def _slices(self, path: Path, names: list[str], nodes: list[list[ast.AST]]) -> list[Slice]:
        slices = [Slice(self.old), Slice(self.new)]
        for each, own in zip(slices, nodes, strict=True):
            each.include(each.project.load(path), names, own)
        return slices

    @staticmethod
    def _request(slices: list[Slice], path: Path, name: str) -> str:
        for each in slices:
            if module := each.project.module(path):
                each.include(module, [name])
        imported = slices[0].import_name(path)
        top = imported.partition(".")[0]
        slices[1].top_level.setdefault(top, slices[0].top_level[top])
        return imported

    def _target(self, unit: Unit, path: Path, slices: list[Slice], hints: Hints, name: str, extra: str = "") -> Target:
        module_name = self._request(slices, path, "")
        marks = marking_edits(self.new.project.load(unit.path), unit.hunks)
        jobs: list[Job] = []
        for each in slices:
            files = [file for file in sorted(each.kept) if file.suffix and file.is_relative_to(self.root)]
            jobs.append(
                {
                    "module": module_name,
                    "name": name,
                    "folder": self.relative(path.parent),
                    "sources": {self.relative(file): each.text(file) for file in files},
                    "top_level": {
                        top: place.relative_to(self.root).as_posix()
                        for top, place in each.top_level.items()
                        if place.is_relative_to(self.root)
                    },
                    "hints": hints.slots,
                    "renamed": {},
                    "globals": [],
                }
            )
        target = Target(jobs[0], jobs[1], plain_sources=dict(jobs[1]["sources"]))
        if marks and not extra:
            target.new["sources"][self.relative(unit.path)] = slices[1].text(unit.path, marks)
        mentions_cuda = any(_MENTIONS_CUDA.search(text) for job in jobs for text in (extra, *job["sources"].values()))
        for job in jobs:
            job["fake_cuda"] = mentions_cuda
        target.old["repairs"] = {
            self.relative(p): dict(lines) for p, lines in self.repairs.items() if p in slices[0].kept
        }
        return target

    def _data_globals(self, function: Function) -> list[str]:
        """The globals that the function could change."""
        names = {name for each in find(function, ast.Global) for name in each.names}
        for name in find(function, ast.Name):
            owner = owner_of(name)
            is_global = owner is not None and owner.outer is None and isinstance(name.ctx, ast.Load)
            if is_global and self.old.value(name).only(Kind.TENSOR | Kind.SEQUENCE | Kind.MAPPING | Kind.MODULE):
                names.add(name.id)
        return sorted(names)

    def _jit(self, function: Function) -> str | None:
        if decorator_names(function) & {"script", "script_method"}:
            return "decorated"
        owner = class_of(function) if function.name == "forward" else None
        module = module_of(function)
        for call in (*module.calls.get("script", ()), *module.calls.get("trace", ())):
            if call.args and self.old.names.resolve(call.func) in ("torch.jit.script", "torch.jit.trace"):
                if self.old.value(call.args[0]).source is (owner or function):
                    return last_name(call.func)
        return None


def renamed_parameters(old: Function, new: Function) -> dict[str, str] | None:
    """The old name of each parameter that has a new one. None where one call cannot serve both versions."""
    before, after = ([each.arg for each in parameters(f.args) if each is not receiver_of(f)] for f in (old, new))
    if bool(receiver_of(old)) != bool(receiver_of(new)):
        return None
    if set(before) <= set(after):
        added = len(after) - len(before)
        return {} if added <= len(new.args.defaults) + sum(d is not None for d in new.args.kw_defaults) else None
    return dict(zip(after, before, strict=True)) if len(before) == len(after) else None
