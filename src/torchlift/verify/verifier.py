"""Verifies all the changes between two versions of a project."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.project.files import Project
from torchlift.analysis.project.observations import TOP_LEVEL
from torchlift.verify.breaks import why_no_gain
from torchlift.verify.examination import Calls, Examination
from torchlift.verify.session import Session
from torchlift.verify.targets import Planner, Repairs
from torchlift.verify.units import Unit, changed_units, import_changes
from torchlift.verify.verdicts import FunctionResult, Verdict

T = TypeVar("T")
#: Told the stage, how many of its steps are done, and how many there are.
Progress = Callable[[str, int, int], None]
#: Gives the project without one edit. It is told which definitions of that file do not matter.
Undo = Callable[[set[str]], Project]


def no_progress(*_: object) -> None:
    pass


class Verifier:
    """Both projects have the same root. `repairs` names the lines whose results change on purpose."""

    def __init__(
        self, session: Session, old: Inference, new: Project, repairs: Repairs, progress: Progress = no_progress
    ) -> None:
        self.session = session
        self.planner = Planner(old, Inference(new), repairs)
        self.progress = progress
        self._lock = threading.Lock()
        self._examinations: list[Examination] = []

    def units(self, paths: Iterable[Path]) -> list[Unit]:
        old, new = self.planner.old.project, self.planner.new.project
        return [unit for path in paths for unit in changed_units(old.load(path), new.load(path))]

    def compare(self, units: Sequence[Unit], calls: Calls) -> list[FunctionResult]:
        """Eager against eager."""
        if units:
            self.session.start()
        examinations = [Examination(self.session, self.planner, self._lock, unit, calls) for unit in units]
        self._examinations += examinations
        return self._in_parallel("Comparing", [each.run for each in examinations])

    def compile(self, only: Collection[FunctionResult] | None = None) -> None:
        """Adds to the results that `compare` gave."""
        chosen = [each for each in self._examinations if only is None or any(each.result is r for r in only)]
        self._in_parallel("Compiling", [each.compile for each in chosen])

    def judge_gains(self, edits: Sequence[tuple[FunctionResult, Undo]]) -> list[str | None]:
        """For each function and a way to undo one edit: None if the edit removes a graph break there, else why not."""

        def judge(result: FunctionResult, without: Undo) -> str | None:
            examination = next(each for each in self._examinations if each.result is result)
            other = compiled = None
            if (unneeded := examination.unneeded_to_compile) is not None:
                with self._lock:
                    other = without(unneeded)
                compiled = examination.compile_with_and_without(other)
            if other is None or compiled is None:
                return "its function did not run whole, so it could not be compiled to show that a break is gone"
            texts = other.text(result.path), self.planner.new.project.text(result.path)
            return why_no_gain(compiled[1], compiled[0], result.path, *texts)

        return self._in_parallel("Counting graph breaks", [partial(judge, *edit) for edit in edits])

    def check_imports(self, paths: Iterable[Path], results: list[FunctionResult]) -> None:
        """An import that changed can change code that did not."""
        old, new = self.planner.old.project, self.planner.new.project
        for path in paths:
            for name, is_bound in sorted(import_changes(old.load(path), new.load(path)).items()):
                result = next((each for each in results if (each.path, each.name) == (path, TOP_LEVEL)), None)
                if result is None:
                    results.append(result := FunctionResult(path, TOP_LEVEL, 1))
                if not is_bound:
                    result.verdict, result.reason = Verdict.DIFFERS, f"`{name}` is still used, but no longer imported"
                elif result.verdict is not Verdict.DIFFERS:
                    result.verdict, result.reason = (
                        Verdict.NOT_RUN,
                        f"`{name}` is imported from elsewhere; its unchanged users were not run",
                    )

    def _in_parallel(self, stage: str, tasks: Sequence[Callable[[], T]]) -> list[T]:
        results = []
        executor = ThreadPoolExecutor(self.session.options.jobs)
        try:
            self.progress(stage, 0, len(tasks))
            for future in [executor.submit(task) for task in tasks]:
                results.append(future.result())
                self.progress(stage, len(results), len(tasks))
        except BaseException:
            self.session.stop()  # or the threads would wait for their workers
            raise
        finally:
            executor.shutdown(cancel_futures=True)
        return results
