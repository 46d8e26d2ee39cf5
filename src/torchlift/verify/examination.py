"""Reaches a verdict on one changed function: by calling it, then through its callers, then in fragments."""

from __future__ import annotations

import ast
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.project.files import Project
from torchlift.analysis.project.observations import TOP_LEVEL
from torchlift.analysis.syntax.tree import FUNCTIONS, class_of
from torchlift.source.cells import is_notebook, named_line
from torchlift.verify import fragments
from torchlift.verify.advice import advice
from torchlift.verify.compilation import check_compilation
from torchlift.verify.coverage import Requirement, requirements
from torchlift.verify.judging import Evidence, Lines
from torchlift.verify.naming import path_from_worker
from torchlift.verify.replies import Job
from torchlift.verify.scenarios import Scenario
from torchlift.verify.session import Session
from torchlift.verify.slicing import is_training_loop
from torchlift.verify.targets import FRAGMENT_FILE, Planner, Target, renamed_parameters
from torchlift.verify.trial import try_target
from torchlift.verify.units import Hunk, Unit, functions, reads_renamed_state, unit_at
from torchlift.verify.verdicts import Compilation, Compiled, Confirmation, FunctionResult, Verdict

#: Recorded calls, by file and function.
Calls = Mapping[tuple[Path, str], list[Scenario]]

_MAX_CALLERS = 2
_CALLED_THROUGH_CLASS = ("forward", "backward", "__init__", "__call__")
SIMULATED = "placement was checked on a simulated GPU"


@dataclass
class _Progress:
    """How far one hunk has been shown to work."""

    needed: list[Requirement]
    confirmation: Confirmation
    has_run: bool = False
    failure: str = ""


class Examination:
    """`lock` guards the planner, whose analysis is not for two threads at once."""

    def __init__(self, session: Session, planner: Planner, lock: threading.Lock, unit: Unit, calls: Calls) -> None:
        self.session, self.planner, self.lock, self.unit, self.calls = session, planner, lock, unit, calls
        first_change = next((hunk.new_lines.start for hunk in unit.hunks if hunk.new), 1)
        self.result = FunctionResult(unit.path, unit.name, getattr(unit.new, "lineno", first_change))
        self.result.old_text, self.result.new_text = unit.texts()
        self.progress = {hunk: _Progress(requirements(hunk), Confirmation(hunk.old_lines)) for hunk in unit.hunks}
        self.counted: list[Evidence] = []
        self.whole_failure = ""
        #: What ran the function whole, and on which inputs.
        self._compilable: tuple[Target, list[Scenario]] | None = None

    def run(self) -> FunctionResult:
        unit, result = self.unit, self.result
        if unit.old is None or unit.new is None:
            result.reason = (
                "it was removed" if unit.new is None else "it is new, so there is no original to compare with"
            )
            return result
        for name in self._entries():
            self._call(name)
            if result.verdict is Verdict.DIFFERS or self._is_complete:
                break
        for hunk, progress in self.progress.items():
            if (
                not progress.confirmation.is_confirmed
                and not progress.has_run
                and result.verdict is not Verdict.DIFFERS
            ):
                self._lift(hunk)
        self._conclude()
        return result

    def compile(self) -> None:
        result = self.result
        if self._compilable is None or result.verdict is Verdict.DIFFERS:
            result.compilation = Compilation(reason="only a function that ran whole, on tensors, is compiled")
            return
        target, cases = self._compilable
        compiled = self._compile({**target.new, "sources": target.plain_sources}, cases)
        if result.through and compiled.status is not Compiled.ONE_GRAPH:
            compiled = Compilation(reason=f"it ran only through {result.through}, which is not one graph")
        result.compilation = compiled
        if self.session.options.compiles_original:
            result.compilation_before = self._compile(target.old, cases)

    def compile_with_and_without(self, other: Project) -> tuple[Compilation, Compilation] | None:
        """The new version and another, on the same inputs. None if the function did not run whole."""
        if self._compilable is None:
            return None
        target, cases = self._compilable
        name = target.new["name"]
        with self.lock:
            planner = Planner(self.planner.old, Inference(other), {})
            given = self.calls.get((self.unit.path, name), [])
            variant = planner.function(replace(self.unit, hunks=[]), self.unit.path, name, given)
        if variant is None:
            return None
        own, others = (self._compile({**each.new, "sources": each.plain_sources}, cases) for each in (target, variant))
        return own, others

    def _compile(self, job: Job, cases: list[Scenario]) -> Compilation:
        return check_compilation(self.session, job, cases, (self.unit.path, self.result.line))

    @property
    def unneeded_to_compile(self) -> set[str] | None:
        """The definitions of its file that play no part in compiling it. None if it cannot be compiled."""
        return self._compilable[0].unneeded if self._compilable else None

    @property
    def _is_complete(self) -> bool:
        return all(each.has_run for each in self.progress.values())

    @property
    def _has_same_interface(self) -> bool:
        old, new = self.unit.old, self.unit.new
        return not (isinstance(old, FUNCTIONS) and isinstance(new, FUNCTIONS)) or renamed_parameters(old, new) == {}

    def _entries(self) -> Iterator[str]:
        """The function itself, then those in its file that may lead to it."""
        function = self.unit.old
        if not isinstance(function, FUNCTIONS):
            return
        if is_training_loop(function):
            self.whole_failure = "it holds a training loop"
            return
        yield self.unit.name
        owner = class_of(function)
        name = owner.name if owner and function.name in _CALLED_THROUGH_CLASS else function.name
        with self.lock:
            module = self.planner.old.project.load(self.unit.path)
            uses: list[ast.expr] = [*module.names.get(name, ()), *module.attributes.get(name, ())]
            keys = dict.fromkeys(unit_at(module, line) for line in sorted(each.lineno for each in uses))
            mentions = [(key, functions(module)[key]) for key in keys if key != TOP_LEVEL]
        usable = [(key, node) for key, node in mentions if node is not function and not is_training_loop(node)]
        usable = [(key, node) for key, node in usable if class_of(node) is not owner or name == function.name]
        yield from [key for key, node in sorted(usable, key=lambda each: class_of(each[1]) is not owner)][:_MAX_CALLERS]

    def _call(self, name: str) -> None:
        given = self.calls.get((self.unit.path, name), [])
        with self.lock:
            target = self.planner.function(self.unit, self.unit.path, name, given)
        if target is None:
            self.whole_failure = self.whole_failure or "it cannot be called in the same way in both versions"
            return
        is_direct = name == self.unit.name
        evidence = try_target(self.session, target, given)
        file = self.planner.relative(self.unit.path)
        is_reached = is_direct or any(
            self._unit_of(each) == (self.unit.path, self.unit.name) for each in evidence.differing_old
        )
        if evidence.difference and is_reached:
            self.result.through = None if is_direct else name
            self._differ(evidence, "function")
            return
        self.whole_failure = self.whole_failure or (evidence.failure if not evidence.runs else "")
        if evidence.difference or not self._credit(evidence, file):
            return
        self.counted.append(evidence)
        self.result.through = self.result.through or (None if is_direct else name)
        if self._compilable is None and evidence.handles_tensors and not name.endswith("__init__"):
            # The compiler sees only the path that its input takes, so that should pass the most changes.
            changed = {(file, line) for hunk in self.unit.hunks for line in hunk.new_lines}
            runs = zip(evidence.working, evidence.working_lines, strict=True)
            self._compilable = target, [case for case, _ in sorted(runs, key=lambda run: -len(run[1] & changed))]

    def _credit(self, evidence: Evidence, file: str) -> bool:
        """Marks the hunks that these runs went through. False if there is none."""
        is_useful = False
        for hunk, progress in self.progress.items():
            agreed, unchecked = (
                (evidence.agreed_new, evidence.unchecked_new)
                if hunk.new
                else (evidence.agreed_old, evidence.unchecked_old)
            )
            if not hunk.new and not evidence.unchecked_old and evidence.unchecked_new:
                unchecked = {(file, line) for line in hunk.old_lines}  # the original never got this far
            if progress.has_run or _unmet(progress.needed, agreed | unchecked, file):
                continue
            progress.has_run = is_useful = True
            if not _unmet(progress.needed, agreed, file):
                is_real = bool(hunk.new) and not _unmet(progress.needed, evidence.real_new, file)
                progress.confirmation = replace(
                    progress.confirmation, is_confirmed=True, in_function=True, on_real_inputs=is_real
                )
        return is_useful

    def _lift(self, hunk: Hunk) -> None:
        planner, progress = self.planner, self.progress[hunk]
        with self.lock:
            planner.old.home = planner.new.home = self.unit.path
            alone = fragments.statement_fragment(self.unit, [hunk], planner.old, planner.new)
        evidence = self._run_fragment(alone, progress) if alone else None
        if evidence and evidence.difference and not self._has_same_interface:
            progress.failure = "its parameters changed, so only its callers can show whether it agrees"
            return
        if evidence and evidence.difference and reads_renamed_state(self.unit, hunk):
            progress.failure = "it reads an attribute that only one version sets, so it cannot be run on its own"
            return
        if evidence and evidence.difference:
            with self.lock:
                group = fragments.linked_hunks(self.unit, hunk)
                together = (
                    fragments.statement_fragment(self.unit, group, planner.old, planner.new) if group[1:] else None
                )
            if group[1:]:
                evidence = self._run_fragment(together, progress) if together else None
                progress.failure = progress.failure or "it agrees only if other changed statements make up for it"
            if evidence and evidence.difference:
                self._differ(evidence, "fragments", hunk)
                return
        shown = [evidence] if evidence else self._lift_expressions(hunk, progress)
        if shown:
            self.counted += shown
            self.result.scope, progress.has_run = "fragments", True
            progress.confirmation = replace(progress.confirmation, is_confirmed=all(each.agreed_new for each in shown))

    def _lift_expressions(self, hunk: Hunk, progress: _Progress) -> list[Evidence]:
        with self.lock:
            parts = fragments.expression_fragments(hunk, self.planner.old, self.planner.new) or []
        found = []
        for part in parts:
            evidence = self._run_fragment(part, progress)
            if evidence is None or evidence.difference:
                progress.failure = (
                    progress.failure or f"a changed expression differs on its own: {evidence and evidence.difference}"
                )
                return []
            found.append(evidence)
        return found

    def _run_fragment(self, fragment: fragments.Fragment, progress: _Progress) -> Evidence | None:
        """None unless all of the fragment ran, or a difference was found."""
        with self.lock:
            target = self.planner.fragment(self.unit, fragment)
        evidence = try_target(self.session, target, [])
        ran = {line for file, line in evidence.agreed_new | evidence.unchecked_new if file == FRAGMENT_FILE}
        if evidence.difference or (ran and ran.issuperset(fragments.required_lines(fragment.new_source))):
            return evidence
        progress.failure = progress.failure or (evidence.failure if not ran else "")
        return None

    def _unit_of(self, place: tuple[str, int]) -> tuple[Path, str]:
        path = path_from_worker(self.planner.root, place[0])
        with self.lock:
            module = self.planner.old.project.module(path)
        return path, unit_at(module, place[1]) if module else TOP_LEVEL

    def _line(self, line: int, is_old: bool = False) -> str:
        return named_line((self.planner.old if is_old else self.planner.new).project.text(self.unit.path), line)

    def _differ(self, evidence: Evidence, scope: str, hunk: Hunk | None = None) -> None:
        result = self.result
        where = (
            f"in the statement at {self._line((hunk.new_lines or hunk.old_lines).start, not hunk.new)}, "
            if hunk
            else ""
        )
        result.verdict, result.scope, result.is_inherited = Verdict.DIFFERS, scope, evidence.is_inherited
        result.notes = ["the original differs from the old PyTorch's result too"] * evidence.is_inherited
        result.reason, result.input = f"{where}{evidence.difference}", evidence.differing_input
        result.device = "cuda" if evidence.differing_input.endswith("on the GPU") else "cpu"
        result.reached = {self._unit_of(place) for place in evidence.differing_old}

    def _conclude(self) -> None:
        result, counted = self.result, self.counted
        result.confirmations = [each.confirmation for each in self.progress.values()]
        if result.verdict is Verdict.DIFFERS:
            return
        result.runs = sum(each.runs for each in counted)
        result.references = sorted({name for each in counted for name in each.references})
        notes = {note for each in counted for note in each.notes}
        result.notes = sorted(notes | {SIMULATED for each in counted if "pretend" in each.devices})
        if counted:
            result.device = "cuda" if all("cuda" in each.devices for each in counted) else "cpu"
        if self._is_complete:
            result.verdict = Verdict.REPAIRED if any(each.is_repaired for each in counted) else Verdict.EQUAL
            result.scope = result.scope or "function"
            result.largest_error = (
                max(each.largest_error for each in counted) if any(e.agreed_new for e in counted) else None
            )
            if result.scope == "fragments" and self.whole_failure:
                result.reason = f"it did not run whole: {self.whole_failure}"
            return
        hunk, progress = next(each for each in self.progress.items() if not each[1].has_run)
        cause = self.whole_failure or progress.failure or "no input that was tried reaches it"
        if self.whole_failure and progress.failure not in ("", self.whole_failure):
            cause += f"; lifted out, {progress.failure}"
        done = sum(each.has_run for each in self.progress.values())
        share = f"{done} of {len(self.progress)} changes ran; " if done else ""
        result.scope, result.advice = None, advice(cause, self.unit.name == TOP_LEVEL, is_notebook(self.unit.path))
        result.reason = (
            f"{share}{self._line(progress.needed[0].shown if hunk.new else result.line)} did not run: {cause}"
        )


def _unmet(needed: list[Requirement], ran: Lines, file: str) -> list[Requirement]:
    return [each for each in needed if not any((file, line) in ran for line in each.lines)]
