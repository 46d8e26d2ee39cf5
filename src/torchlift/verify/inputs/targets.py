"""Prepares something to run, a function or a fragment, as a program for the old and the new version."""

from __future__ import annotations

import ast
import contextlib
import copy
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.project.classes import decorator_names, receiver_of
from torchlift.analysis.project.files import Project
from torchlift.analysis.project.observations import TOP_LEVEL
from torchlift.analysis.syntax.scopes import owner_of, parameters
from torchlift.analysis.syntax.tree import FUNCTIONS, Function, class_of, find, last_name, module_of, parent
from torchlift.analysis.values import Kind
from torchlift.verify.changes import fragments, scripts
from torchlift.verify.changes.coverage import marking_edits
from torchlift.verify.changes.feeders import feeders
from torchlift.verify.changes.naming import name_in_worker
from torchlift.verify.changes.slicing import Slice
from torchlift.verify.changes.units import Hunk, Unit, changed_units, functions
from torchlift.verify.inputs.focus import Focus, focus_on_function, focus_on_statements
from torchlift.verify.inputs.hints import HintFinder
from torchlift.verify.worker.protocol.inputs import Hints, Scenario
from torchlift.verify.worker.protocol.jobs import FRAGMENT_FILE, Intent, Jit, Meanings, Program
from torchlift.verify.worker.protocol.rehearsals import Rehearsal
from torchlift.verify.worker.protocol.replies import OldRule

#: What each repaired line is meant to compute, by file and line of the old version.
Repairs = Mapping[Path, Mapping[int, frozenset[Intent | OldRule]]]

_MENTIONS_CUDA = re.compile(r"cuda|get_device|data_parallel")
_ALLOCATES = re.compile(r"empty|Tensor\(|\.new\(")


@dataclass(frozen=True)
class Target:
    #: Their conditional expressions are marked, to tell whether they ran. Compilers get the unmarked ones.
    old: Program
    new: Program
    unmarked: Program
    jit: Jit | None = None
    #: It allocates without filling, so a result of NaNs is what it is meant to give.
    may_be_uninitialised: bool = False
    #: The top-level functions and classes of the unit's file that neither version needs.
    unneeded: set[str] = field(default_factory=set)
    focus: Focus = field(default_factory=Focus)
    #: None where `old` has no marks.
    unmarked_old: Program | None = None
    #: Its callers were run, and none sees how its result is held.
    callers_agree: bool = False
    #: The attributes of what it builds whose softmax layers may now state their `dim`.
    stated_in: frozenset[str] = frozenset()
    #: The attributes that may hold tensors where they held numbers.
    own_state: frozenset[str] = frozenset()

    @property
    def is_fragment(self) -> bool:
        return self.old.fragment is not None


class _Slices:
    """The parts of both versions that a target needs."""

    def __init__(self, old: Inference, new: Inference) -> None:
        self.old, self.new = Slice(old), Slice(new)

    def request(self, path: Path, name: str) -> str:
        """Has both versions load this global, and gives its file's import name."""
        for each in (self.old, self.new):
            if module := each.project.module(path):
                each.include(module, [name])
        imported = self.old.import_name(path)
        top = imported.partition(".")[0]
        self.new.top_level.setdefault(top, self.old.top_level[top])
        return imported


class Planner:
    """Any thread may use it. One that uses `old` or `new` itself does so under `working_on`."""

    def __init__(self, old: Inference, new: Inference, repairs: Repairs) -> None:
        self.old, self.new = old, new
        self.repairs = repairs
        #: See `Target.own_state`.
        self.own_state: frozenset[str] = frozenset()
        self.root = new.project.sources.root
        self._lock = threading.RLock()
        self._scripts: dict[Path, Target | None] = {}

    def towards(self, other: Project) -> Planner:
        """For another new version. It shares the original's analysis, so it too is used under this one's lock."""
        return Planner(self.old, Inference(other), {})

    def allowing(self, own_state: frozenset[str]) -> Planner:
        lenient = copy.copy(self)
        lenient.own_state = own_state
        return lenient

    @contextlib.contextmanager
    def working_on(self, path: Path) -> Iterator[None]:
        """The analysis is not for two threads at once, and answers for one file at a time."""
        with self._lock:
            self.old.home = self.new.home = path
            yield

    def relative(self, path: Path) -> str:
        return name_in_worker(self.root, path)

    def function(self, unit: Unit, name: str, given: Sequence[Scenario] = ()) -> Target | None:
        """Calls the function `name`, which is the unit or leads to it. None if it cannot be called alike in both."""
        with self.working_on(unit.path):
            old, new = (functions(side.project.load(unit.path)) for side in (self.old, self.new))
            before, after = old.get(name), new.get(name)
            is_defined_twice = "#" in name or f"{name}#2" in old
            if before is None or after is None or is_defined_twice or isinstance(before, ast.AsyncFunctionDef):
                return None
            renamed = renamed_parameters(before, after)
            return None if renamed is None else self._function(unit, name, before, after, renamed, given)

    def _function(
        self,
        unit: Unit,
        name: str,
        before: Function,
        after: Function,
        renamed: dict[str, str],
        given: Sequence[Scenario],
    ) -> Target:
        slices = _Slices(self.old, self.new)
        for each in (slices.old, slices.new):
            each.include(each.project.load(unit.path), [name.partition(".")[0]], [])
        finder = HintFinder(self.old, slices.request)
        finder.add_function(before)
        kept = {each.name: each for each in getattr(parent(after), "body", ()) if isinstance(each, ast.FunctionDef)}
        earlier = [m for m in feeders(before) if m.name in kept and renamed_parameters(m, kept[m.name]) == {}]
        for method in earlier:
            finder.add_earlier_call(method)
        needs = sorted({need for scenario in given for need in scenario.needs})
        recorded_modules = {file: slices.request(self.root / file, wanted) for file, wanted in needs}
        old, new = (
            replace(
                program,
                signature=", ".join(_own_parameters(function)),
                receiver=getattr(receiver_of(before), "arg", "self"),
                watched_globals=tuple(self._data_globals(before)),
                fills_gradients=any(each.attr == "grad" for each in find(class_of(before) or before, ast.Attribute)),
                recorded_modules=recorded_modules,
                earlier_calls=tuple(each.name for each in earlier),
            )
            for program, function in zip(
                self._programs(unit.path, name, slices, finder.hints), (before, after), strict=True
            )
        )
        new = replace(new, renamed=renamed)
        unneeded = slices.old.unneeded(unit.path) & slices.new.unneeded(unit.path)
        return Target(
            self._marked(old, unit.path, unit.hunks, slices.old, is_old=True),
            self._marked(new, unit.path, unit.hunks, slices.new, is_old=False),
            new,
            self._jit(before),
            bool(_ALLOCATES.search(ast.unparse(after))),
            unneeded,
            focus_on_function(self.old, unit, before),
            old,
            own_state=self.own_state,
        )

    def _marked(self, program: Program, path: Path, hunks: Sequence[Hunk], kept: Slice, *, is_old: bool) -> Program:
        marks = marking_edits(kept.project.load(path), hunks, is_old=is_old)
        return replace(program, sources=program.sources | {self.relative(path): kept.text(path, marks)})

    def rehearsed(self, unit: Unit, target: Target) -> Target:
        """The same call, with its loops cut, its data made up and all its module's variables compared."""
        with self.working_on(unit.path):
            shared = scripts.shared_globals(*(side.project.load(unit.path) for side in (self.old, self.new)))
            rehearsal = Rehearsal(is_script=False, switches=scripts.switches([unit]))
        old, new = (
            replace(each, rehearsal=rehearsal, watched_globals=tuple(shared)) for each in (target.old, target.new)
        )
        return replace(target, old=old, new=new, jit=None)

    def script(self, path: Path) -> Target | None:
        """Runs this file as a program. One run serves all the changes that it passes, in any file."""
        with self.working_on(path):
            if path not in self._scripts:
                self._scripts[path] = self._script(path)
            return self._scripts[path]

    def _script(self, path: Path) -> Target | None:
        before, after = (side.project.module(path) for side in (self.old, self.new))
        if before is None or after is None:
            return None
        slices = _Slices(self.old, self.new)
        slices.old.include_whole(before)
        slices.new.include_whole(after)
        units = self._changes_in(sorted(slices.old.kept.keys() & slices.new.kept.keys()))
        every = [unit for found in units.values() for unit in found]
        watched = [(self.relative(each.path), each.old.name) for each in every if isinstance(each.old, FUNCTIONS)]
        is_imported = scripts.is_imported(self.new.project, path)
        rehearsal = Rehearsal(True, is_imported, scripts.switches(every), tuple(watched))
        old, new = (
            replace(each, rehearsal=rehearsal, watched_globals=tuple(scripts.shared_globals(before, after)))
            for each in self._programs(path, TOP_LEVEL, slices, {})
        )
        for file, found in units.items():
            hunks = [hunk for unit in found for hunk in unit.hunks]
            old = self._marked(old, file, hunks, slices.old, is_old=True)
            new = self._marked(new, file, hunks, slices.new, is_old=False)
        return Target(old, new, new)

    def _changes_in(self, paths: list[Path]) -> dict[Path, list[Unit]]:
        found = {}
        for path in paths:
            old, new = self.old.project.module(path), self.new.project.module(path)
            if old and new and old.text != new.text:
                found[path] = [unit for unit in changed_units(old, new) if unit.hunks]
        return found

    def fragment(self, unit: Unit, fragment: fragments.Fragment) -> Target:
        with self.working_on(unit.path):
            slices, sides = _Slices(self.old, self.new), (fragment.old, fragment.new)
            for each, side in zip((slices.old, slices.new), sides, strict=True):
                each.include(each.project.load(unit.path), [], _needed_by(side, fragment))
            finder = HintFinder(self.old, slices.request)
            for name, (inference, uses) in fragment.inputs.items():
                finder.inference = inference
                finder.add_variable(name, uses, depth=2)
            for side in sides:
                finder.inference = side.inference
                for node in side.nodes:
                    finder.add_attributes(node)
            focus = focus_on_statements(fragment.old.nodes, fragment.new.nodes)
            both = fragment.old_source + fragment.new_source
            old, new = self._programs(unit.path, fragments.NAME, slices, finder.hints, both)
        fills_gradients = ".grad" in fragment.old_source
        repairs = old.repairs | self._fragment_repairs(unit, fragment)
        old = replace(old, fragment=fragment.old_source, fills_gradients=fills_gradients, repairs=repairs)
        new = replace(new, fragment=fragment.new_source, fills_gradients=fills_gradients)
        return Target(old, new, new, may_be_uninitialised=bool(_ALLOCATES.search(both)), focus=focus)

    def _fragment_repairs(self, unit: Unit, fragment: fragments.Fragment) -> Meanings:
        """A fragment has lines of its own, so what any of them means stands for all."""
        repairs = self.repairs.get(unit.path, {})
        # Statements that replace nothing may have been moved here by a repair.
        nodes = fragment.old.nodes or [node for hunk in unit.hunks for node in hunk.old]
        lines = (line for node in nodes for line in range(node.lineno, (node.end_lineno or 0) + 1))
        meant = frozenset(meaning for line in lines for meaning in repairs.get(line, ()))
        return {FRAGMENT_FILE: dict.fromkeys(range(fragment.old_source.count("\n") + 1), meant)} if meant else {}

    def _programs(
        self, path: Path, name: str, slices: _Slices, hints: Hints, fragment: str = ""
    ) -> tuple[Program, Program]:
        module = slices.request(path, "")
        old, new = (self._program(each, module, name, path.parent) for each in (slices.old, slices.new))
        mentions_cuda = any(map(_MENTIONS_CUDA.search, (fragment, *old.sources.values(), *new.sources.values())))
        repairs = {self.relative(file): dict(lines) for file, lines in self.repairs.items() if file in slices.old.kept}
        old = replace(old, hints=hints, mentions_cuda=mentions_cuda, repairs=repairs)
        return old, replace(new, hints=hints, mentions_cuda=mentions_cuda)

    def _program(self, kept: Slice, module: str, name: str, folder: Path) -> Program:
        known = kept.project.sources.paths
        files = [file for file in sorted(kept.kept) if file in known and file.is_relative_to(self.root)]
        inside = {top: place for top, place in kept.top_level.items() if place.is_relative_to(self.root)}
        sources = {self.relative(file): kept.text(file) for file in files}
        top_level = {top: place.relative_to(self.root).as_posix() for top, place in inside.items()}
        return Program(module, name, self.relative(folder), sources, top_level)

    def _data_globals(self, function: Function) -> list[str]:
        """The globals that the function could change."""
        names = {name for each in find(function, ast.Global) for name in each.names}
        for name in find(function, ast.Name):
            owner = owner_of(name)
            is_global = owner is not None and owner.outer is None and isinstance(name.ctx, ast.Load)
            if is_global and self.old.value(name).only(Kind.TENSOR | Kind.SEQUENCE | Kind.MAPPING | Kind.MODULE):
                names.add(name.id)
        return sorted(names)

    def _jit(self, function: Function) -> Jit | None:
        if decorator_names(function) & {"script", "script_method"}:
            return Jit.DECORATED
        owner = class_of(function) if function.name == "forward" else None
        module = module_of(function)
        for call in (*module.calls.get("script", ()), *module.calls.get("trace", ())):
            if call.args and self.old.names.resolve(call.func) in ("torch.jit.script", "torch.jit.trace"):
                if self.old.value(call.args[0]).source is (owner or function):
                    return Jit.TRACE if last_name(call.func) == "trace" else Jit.SCRIPT
        return None


def _needed_by(side: fragments.Side, fragment: fragments.Fragment) -> list[ast.AST]:
    """The nodes of a fragment that name something to load: globals, attributes of modules, and imports."""
    names = [use for name, uses in side.reads().items() if name not in fragment.inputs for use in uses]
    attributes = [
        each for node in side.nodes for each in find(node, ast.Attribute) if side.inference.names.origins(each)
    ]
    imports = [each for node in side.nodes for each in find(node, ast.stmt) if hasattr(each, "names")]
    return [*names, *attributes, *imports]


def _own_parameters(function: Function) -> list[str]:
    return [each.arg for each in parameters(function.args) if each is not receiver_of(function)]


def renamed_parameters(old: Function, new: Function) -> dict[str, str] | None:
    """The old name of each parameter that has a new one. None where one call cannot serve both versions."""
    before, after = _own_parameters(old), _own_parameters(new)
    if bool(receiver_of(old)) != bool(receiver_of(new)):
        return None
    places = [[each.arg for each in (*side.args.posonlyargs, *side.args.args)] for side in (old, new)]
    if set(before) <= set(after) and places[1][: len(places[0])] == places[0]:
        added = len(after) - len(before)
        return {} if added <= len(new.args.defaults) + sum(d is not None for d in new.args.kw_defaults) else None
    return dict(zip(after, before, strict=True)) if len(before) == len(after) else None
