"""Verifies the changes between two versions of a project, step by step."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from torchlift.analysis.project.files import Project
from torchlift.analysis.project.observations import TOP_LEVEL
from torchlift.analysis.project.requirements import parse_version
from torchlift.verify import kernels
from torchlift.verify.added_imports import failing_imports
from torchlift.verify.changes.naming import path_from_worker
from torchlift.verify.changes.units import Unit, changed_units, functions, import_changes, whole_unit
from torchlift.verify.inputs.recordings import RecordedCalls
from torchlift.verify.inputs.scenarios import to_compile
from torchlift.verify.inputs.targets import Planner
from torchlift.verify.judge.compiling import judge_compilation
from torchlift.verify.judge.gains import NoGain, Setback, why_no_gain
from torchlift.verify.judge.reasons import ImportChanged
from torchlift.verify.judge.verdicts import (
    Compilation,
    Compiled,
    FunctionKey,
    FunctionResult,
    NotCompiled,
    OnlyThrough,
    Verdict,
)
from torchlift.verify.one_function import WholeRun, verify_function
from torchlift.verify.own_state import attribute_that_became_tensor, methods_that_touch
from torchlift.verify.run.memory import Question
from torchlift.verify.run.session import Session
from torchlift.verify.worker.protocol.failures import Place
from torchlift.verify.worker.protocol.jobs import Compile, Conditions, Program
from torchlift.verify.worker.protocol.replies import Break, BreakKind, Mode

T = TypeVar("T")
#: The oldest torch that is tested to do so under `fullgraph=True`.
_TRACES_DYNAMIC_SIZES = (2, 13)
#: Told the stage, how many of its steps are done, and how many there are.
Progress = Callable[[str, int, int], None]
#: Gives the project without one edit. It is told which definitions of that file do not matter.
Undo = Callable[[set[str]], Project]


def no_progress(*_: object) -> None:
    pass


class Comparison:
    """Made by `Verifier.between`. `compare` comes first, and the other steps take its results."""

    def __init__(self, session: Session, planner: Planner, calls: RecordedCalls, progress: Progress) -> None:
        self._session, self._planner, self._calls, self._progress = session, planner, calls, progress
        self._old, self._new = planner.old.project, planner.new.project
        self._whole_runs: dict[FunctionResult, WholeRun] = {}
        self._taken_over: dict[FunctionKey, FunctionResult] = {}
        #: Each edit that was seen to remove a break, with a digest of all the code that it did so in.
        self._gains: set[tuple[Hashable, str]] = set()

    def take_over(self, earlier: Comparison, results: Iterable[FunctionResult]) -> None:
        """Those of its results stand whose files, and all that are linked to them, are as they were there."""
        if earlier._planner.old is not self._planner.old or earlier._calls is not self._calls:
            return
        self._gains = earlier._gains
        changed = _differing(earlier._new.rewritten, self._new.rewritten)
        changed |= _differing(earlier._planner.repairs, self._planner.repairs)
        for result in results:
            if changed.isdisjoint(self._new.sources.cluster(result.path)):
                self._taken_over[result.key] = result
                if result in earlier._whole_runs:
                    self._whole_runs[result] = earlier._whole_runs[result]

    def changed(self, paths: Iterable[Path], *, in_both: bool = False) -> list[Unit]:
        """The changed functions. With `in_both`, not those that were added or removed."""
        units = [unit for path in paths for unit in changed_units(self._old.load(path), self._new.load(path))]
        return [unit for unit in units if unit.old and unit.new] if in_both else units

    def whole(self, key: FunctionKey) -> Unit | None:
        """A function that must run even if its text is as it was. None unless both versions have it."""
        path, name = key
        versions = self._old.load(path), self._new.load(path)
        return whole_unit(*versions, name) if all(name in functions(each) for each in versions) else None

    def script(self, path: Path) -> Unit:
        """Top-level code that must run even if its text is as it was."""
        return Unit(path, TOP_LEVEL, self._old.load(path).tree, self._new.load(path).tree)

    def compare(self, units: Sequence[Unit], *, gives_examples: bool = False) -> list[FunctionResult]:
        """Eager against eager. A difference is shrunk and written as code, if `gives_examples`."""
        due = [unit for unit in units if (unit.path, unit.name) not in self._taken_over]
        fresh = iter(self._compare(self._planner, due, gives_examples))
        return [self._taken_over.get((unit.path, unit.name)) or next(fresh) for unit in units]

    def excuse_own_state(self, units: Sequence[Unit], results: Sequence[FunctionResult]) -> list[FunctionResult]:
        """The results again, but equal where numbers became tensors that only their own class sees."""
        given = {(unit.path, unit.name): unit for unit in units}
        names = {each.key: name for each in results if (name := attribute_that_became_tensor(each))}
        if not names:
            return list(results)
        planner, touching = self._planner.allowing(frozenset(names.values())), set(names)
        for key, name in names.items():
            methods = methods_that_touch(planner, given[key], name)
            if methods is None:
                return list(results)
            touching |= methods
        again = [unit for key in sorted(touching) if (unit := given.get(key) or self.whole(key))]
        second = self._compare(planner, again, gives_examples=False)
        if len(again) < len(touching) or any(each.verdict is not Verdict.EQUAL for each in second):
            return list(results)
        return list({each.key: each for each in (*results, *second)}.values())

    def _compare(self, planner: Planner, units: Sequence[Unit], gives_examples: bool) -> list[FunctionResult]:
        if units:
            self._session.start()
        verify = partial(verify_function, self._session, planner, gives_example=gives_examples)
        tasks = [partial(verify, unit, self._calls) for unit in units]
        outcomes = self._in_parallel("Comparing", tasks)
        self._whole_runs |= {result: run for result, run in outcomes if run is not None}
        return [result for result, _ in outcomes]

    def compile(self, results: Sequence[FunctionResult]) -> None:
        """Adds to each result how it compiles."""
        self._in_parallel("Compiling", [partial(self._compile, each) for each in results])

    def judge_gains(self, edits: Sequence[tuple[FunctionResult, Hashable, Undo]]) -> list[NoGain | None]:
        """For each function, one edit's name and a way to undo it: None if the edit removes a graph break there."""
        return self._in_parallel("Counting graph breaks", [partial(self._judge_gain, *edit) for edit in edits])

    def check_kernel(self, result: FunctionResult, operator: str) -> kernels.KernelFault | None:
        """None if the new version's fake kernel passes `opcheck` on this function's calls, and lets it compile."""
        fault = kernels.check_kernel(self._session, self._planner, result.key, operator, self._calls)
        if fault is not None:
            return fault
        self.compile([result])
        is_compiled = result.compilation.modes.get(Mode.FULLGRAPH) is Compiled.ONE_GRAPH
        reason = result.compilation.reason
        # An older torch keeps a size that depends on values in the graph only under a setting, whatever the kernel.
        is_older = (parse_version(self._session.machine.torch) or (0, 0)) < _TRACES_DYNAMIC_SIZES
        is_traced = is_older and isinstance(reason, Break) and reason.kind is BreakKind.DYNAMIC_SHAPE
        return None if is_compiled or is_traced else kernels.StillNotCompiled(result.name, reason)

    def check_imports(self, paths: Sequence[Path], results: list[FunctionResult]) -> None:
        """An import that changed can change code that did not. That is held against the file's top-level code."""
        for path in paths:
            for name, is_bound in sorted(import_changes(self._old.load(path), self._new.load(path)).items()):
                result = next((each for each in results if each.key == (path, TOP_LEVEL)), None)
                if result is None:
                    results.append(result := FunctionResult(path, TOP_LEVEL, 1))
                if not is_bound or result.verdict is not Verdict.DIFFERS:
                    result.verdict = Verdict.NOT_RUN if is_bound else Verdict.DIFFERS
                    result.reason = ImportChanged(name, is_bound)
        self.check_added_imports(paths, results)

    def check_added_imports(self, paths: Iterable[Path], results: list[FunctionResult]) -> None:
        """One that fails is held against the function, or the top-level code, that holds it."""
        for path in paths:
            with self._planner.working_on(path):
                failing = list(failing_imports(self._session, self._planner.old, self._planner.new, path))
            for failed in failing:
                result = next((each for each in results if each.key == failed.key), None)
                if result is None:
                    results.append(failed)
                elif failed.verdict is Verdict.DIFFERS or result.verdict is not Verdict.DIFFERS:
                    result.verdict, result.reason, result.advice = failed.verdict, failed.reason, failed.advice

    def _compile(self, result: FunctionResult) -> None:
        run = self._whole_runs.get(result)
        if run is None or result.verdict is Verdict.DIFFERS:
            result.compilation = Compilation(reason=NotCompiled.NOT_WHOLE)
            return
        result.compilation = self._compilation(run.target.unmarked, run, result)
        if result.through and result.compilation.status is not Compiled.ONE_GRAPH:
            result.compilation = Compilation(reason=OnlyThrough(result.through))
        if self._session.options.compiles_original:
            result.compilation_before = self._compilation(run.target.unmarked_old or run.target.old, run, result)

    def _judge_gain(self, result: FunctionResult, edit: Hashable, undo: Undo) -> NoGain | None:
        run = self._whole_runs.get(result)
        if run is None:
            return NoGain(Setback.NOT_WHOLE)
        # Undoing an edit rewrites its whole file, and this is asked again in every round.
        gain = edit, Question.about([run.target.unmarked], to_compile(run.scenarios), compiles=True).digest
        if gain in self._gains:
            return None
        reason = self._why_no_gain(result, run, undo)
        if reason is None:
            self._gains.add(gain)
        return reason

    def _why_no_gain(self, result: FunctionResult, run: WholeRun, undo: Undo) -> NoGain | None:
        with self._planner.working_on(result.path):
            other, name = undo(run.target.unneeded), run.target.new.name
            given = self._calls.get((result.path, name), [])
            variant = self._planner.towards(other).function(replace(run.unit, hunks=[]), name, given)
        if variant is None:
            return NoGain(Setback.NOT_WHOLE)
        with_edit, without = (self._compilation(each.unmarked, run, result) for each in (run.target, variant))
        return why_no_gain(without, with_edit, result.path, other.text(result.path), self._new.text(result.path))

    def _compilation(self, program: Program, run: WholeRun, result: FunctionResult) -> Compilation:
        def locate(place: Place | None) -> tuple[Path, int]:
            return (path_from_worker(session.root, place.file), place.line) if place else (result.path, result.line)

        session = self._session
        report = session.run(Compile(program, Conditions(run.device), to_compile(run.scenarios), session.backend))
        return judge_compilation(report, session.backend, locate)

    def _in_parallel(self, stage: str, tasks: Sequence[Callable[[], T]]) -> list[T]:
        return in_parallel(self._session, self._progress, stage, tasks)


def _differing(one: Mapping[Path, object], other: Mapping[Path, object]) -> set[Path]:
    return {path for path in {*one, *other} if one.get(path) != other.get(path)}


def in_parallel(session: Session, progress: Progress, stage: str, tasks: Sequence[Callable[[], T]]) -> list[T]:
    results = []
    executor = ThreadPoolExecutor(session.options.jobs)
    try:
        progress(stage, 0, len(tasks))
        for future in [executor.submit(task) for task in tasks]:
            results.append(future.result())
            progress(stage, len(results), len(tasks))
    except BaseException:
        session.stop()  # or the threads would wait for their workers
        raise
    finally:
        executor.shutdown(cancel_futures=True)
    return results
