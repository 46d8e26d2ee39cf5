"""Rewrite, verify, and keep what holds. Writes nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.project.files import Project
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.results import Diagnostic, FileResult, Key
from torchlift.rewrite.rules import FixClass, Proof
from torchlift.verify.operators import check_operator, observe_operators
from torchlift.verify.recording import Recording, record, wants_recording
from torchlift.verify.session import Session
from torchlift.verify.targets import Planner
from torchlift.verify.units import Unit, functions, unit_at, whole_unit
from torchlift.verify.verdicts import Compiled, Confirmation, FunctionResult, Verdict
from torchlift.verify.verifier import Progress, Verifier, no_progress
from torchlift.workspace import Workspace

Files = dict[Path, FileResult]
#: Shown a repair, with the file's text before and after it; says whether to make it.
AskRepair = Callable[[Diagnostic, str, str], bool]


@dataclass(frozen=True)
class HeldBack:
    """A fix that was tried and not kept."""

    diagnostic: Diagnostic
    #: True where it changed a result; False where no run could confirm it.
    is_rolled_back: bool
    reason: str


@dataclass
class Migration:
    files: Files
    functions: list[FunctionResult] = field(default_factory=list)
    held_back: dict[Key, HeldBack] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)


class Migrator:
    def __init__(
        self, workspace: Workspace, session: Session, *, repair: bool, progress: Progress = no_progress
    ) -> None:
        self.workspace = workspace
        self.session = session
        self.progress = progress
        self.start = Project(workspace.sources)
        self.original = Inference(self.start)
        classes = {FixClass.SAFE, FixClass.UNSAFE, *[FixClass.REPAIR] * repair}
        self.policy = Policy(frozenset(classes), best_proof=Proof.FUNCTION)
        self.held_back: dict[Key, HeldBack] = {}
        self.recording = Recording()

    def run(self, ask: AskRepair | None = None) -> Migration:
        self._observe()
        self.progress("Rewriting", 0, 1)
        files = self.workspace.rewrite(self.policy, self.session.options.jobs)
        self.progress("Rewriting", 1, 1)
        if ask is not None:
            self._offer_repairs(files, ask)
        while True:
            verifier = self._verifier(files, self.progress)
            results = verifier.compare(self._units(verifier, files, files), self.recording.calls)
            doubted = self._to_blame(files, results) or list(self._unconfirmed(files, results))
            doubted = doubted or list(self._failed_kernels(verifier, files, results))
            doubted = doubted or self._without_gain(verifier, files, results)
            if not doubted:
                break
            doubted = _with_their_groups(doubted, files)
            self.held_back.update({each.diagnostic.key: each for each in doubted})
            self.policy = replace(self.policy, denied=frozenset(self.held_back))
            files.update(self._rewritten(files, {each.diagnostic.path for each in doubted}, self.policy))
        verifier.compile()
        return Migration(files, results, self.held_back, self.recording.remarks)

    def _observe(self) -> None:
        """Runs what the user gave, and the callers of custom operators, for evidence that the source lacks."""
        workspace, observed = self.workspace, self.workspace.sources.observed
        if wants_recording(self.session):
            self.progress("Recording", 0, 1)
            # With the safe fixes, a command gets past what only raises today. An old PyTorch needs the old code.
            classes = () if self.session.options.old_python else [FixClass.SAFE]
            files = workspace.rewrite(Policy(frozenset(classes)), self.session.options.jobs)
            texts = _new_texts(files)
            found = (each for file in files.values() for each in (*file.applied, *file.remaining))
            wanted = {(each.path, self._unit_name(each)) for each in found}
            data = {path: workspace.sources.file(path).encode(text) for path, text in texts.items()}
            self.recording = record(self.session, Project(workspace.sources, texts), data, wanted)
            observed.variables = self.recording.variables
            self.policy = replace(self.policy, best_proof=Proof.REAL_INPUTS)
        if any(rule.needs_run for rule in workspace.rules):
            planner = Planner(self.original, self.original, {})
            observed.operators = observe_operators(self.session, planner, workspace.targets, self.recording.calls)

    def _unit_name(self, fix: Diagnostic) -> str:
        return unit_at(self.start.load(fix.path), fix.origin[0])

    def _units(self, verifier: Verifier, files: Files, paths: Iterable[Path]) -> list[Unit]:
        """The changed functions, and those that a new fake kernel or setting is for. Kernels are never called."""
        changed = [path for path in paths if files[path].is_changed]
        units = {(unit.path, unit.name): unit for unit in verifier.units(changed) if unit.old and unit.new}
        for fix in (each for path in changed for each in files[path].applied if each.operator or each.setting):
            versions = self.start.load(fix.path), verifier.planner.new.project.load(fix.path)
            units.setdefault((fix.path, self._unit_name(fix)), whole_unit(*versions, self._unit_name(fix)))
        return list(units.values())

    def _failed_kernels(self, verifier: Verifier, files: Files, results: list[FunctionResult]) -> Iterable[HeldBack]:
        for fix in (each for file in files.values() for each in file.applied if each.operator):
            result = next(each for each in results if (each.path, each.name) == (fix.path, self._unit_name(fix)))
            failure = check_operator(
                self.session, verifier.planner, fix.path, result.name, fix.operator, self.recording.calls
            )
            if failure is None:
                verifier.compile([result])
                is_compiled = result.compilation.modes.get("fullgraph") is Compiled.ONE_GRAPH
                failure = None if is_compiled else f"{result.name} still does not compile: {result.compilation.reason}"
            if failure is not None:
                yield HeldBack(fix, False, f"the fake kernel for {fix.operator} was not kept: {failure}")

    def _without_gain(self, verifier: Verifier, files: Files, results: list[FunctionResult]) -> list[HeldBack]:
        """The fixes for graph breaks that, left out one at a time, turn out to remove none."""

        def without(fix: Diagnostic, unneeded: set[str]) -> Project:
            same = (each for each in files[fix.path].applied if fix.setting and each.setting == fix.setting)
            policy = replace(self.policy, denied=self.policy.denied | {fix.key, *(each.key for each in same)})
            # Rewriting all of the project again for each fix would take quadratic time.
            undone = rewrite(self.start, [fix.path], self.workspace.rules, policy, _new_texts(files), unneeded)
            return self._project({**files, **undone})

        by_unit = {(result.path, result.name): result for result in results}
        fixes = [each for file in files.values() for each in file.applied if each.for_graph]
        fixes = [fix for fix in fixes if (fix.path, self._unit_name(fix)) in by_unit]
        reasons = verifier.judge_gains([(by_unit[f.path, self._unit_name(f)], partial(without, f)) for f in fixes])
        return [HeldBack(fix, False, reason) for fix, reason in zip(fixes, reasons, strict=True) if reason]

    def _project(self, files: Files) -> Project:
        return Project(self.workspace.sources, _new_texts(files))

    def _offer_repairs(self, files: Files, ask: AskRepair) -> None:
        asked: set[Key] = set()
        while True:
            waiting = (each for file in files.values() for each in file.remaining if each.fix_class is FixClass.REPAIR)
            repair = next((each for each in waiting if each.key not in asked), None)
            if repair is None:
                return
            asked.add(repair.key)
            policy = replace(self.policy, granted=self.policy.granted | {repair.key})
            repaired = self._rewritten(files, {repair.path}, policy)
            before, after = files[repair.path].text, repaired[repair.path].text
            if before != after and ask(repair, before, after):
                self.policy = policy
                files.update(repaired)

    def _rewritten(self, files: Files, paths: set[Path], policy: Policy) -> Files:
        """These files again, with those whose evidence they share."""
        busy = (path for path, file in files.items() if file.is_changed or file.remaining)
        again = [path for path in busy if not paths.isdisjoint(self.workspace.sources.neighbourhood(path))]
        return rewrite(self.start, again, self.workspace.rules, policy, _new_texts(files))

    def _verifier(self, files: Files, progress: Progress) -> Verifier:
        repairs: dict[Path, dict[int, str]] = defaultdict(dict)
        for fix in (each for file in files.values() for each in file.applied if each.fix_class is FixClass.REPAIR):
            lines = range(fix.origin[0], fix.origin[0] + fix.end[0] - fix.start[0] + 1)
            repairs[fix.path].update(dict.fromkeys(lines, fix.reference.value if fix.reference else ""))
        return Verifier(self.session, self.original, self._project(files), repairs, progress)

    def _fixes_in(self, files: Files, units: Iterable[tuple[Path, str]]) -> list[Diagnostic]:
        wanted = set(units)
        fixes = (fix for path in sorted({path for path, _ in wanted} & files.keys()) for fix in files[path].applied)
        return [fix for fix in fixes if (fix.path, self._unit_name(fix)) in wanted]

    def _unconfirmed(self, files: Files, results: list[FunctionResult]) -> Iterable[HeldBack]:
        by_unit = {(result.path, result.name): result for result in results}
        for fix in (each for file in files.values() for each in file.applied if each.fix_class is FixClass.UNSAFE):
            result = by_unit.get((fix.path, self._unit_name(fix)))
            shown = result.confirmations if result else []
            own = [each for each in shown if fix.origin[0] in each.lines] or shown
            if not own or not all(_is_enough(each, fix.needs) for each in own):
                yield HeldBack(fix, False, _why_unconfirmed(result, own))

    def _to_blame(self, files: Files, results: list[FunctionResult]) -> list[HeldBack]:
        differing = {(each.path, each.name): each for each in results if _is_our_doing(each)}
        # A function that differs may only be calling one that does, so those that call no such other go first.
        innermost = [each for key, each in differing.items() if not (each.reached - {key}) & differing.keys()]
        blamed = []
        for result in innermost or list(differing.values())[:1]:
            key = result.path, result.name
            own, reached = self._fixes_in(files, [key]), self._fixes_in(files, [key, *result.reached])
            paths = sorted({path for path, _ in (key, *result.reached)} & files.keys())
            circles = own, reached, [fix for path in paths for fix in files[path].applied]
            cures = (each for each in circles if not self._differs_without(files, result, each))
            suspects = next(cures, own or files[result.path].applied)
            reason = f"{result.name} differs: {result.reason}" + (f" (on {result.input})" if result.input else "")
            blamed += [HeldBack(fix, True, reason) for fix in self._culprits(files, result, suspects, [])]
        return blamed

    def _culprits(
        self, files: Files, result: FunctionResult, suspects: Sequence[Diagnostic], cleared_without: list[Diagnostic]
    ) -> list[Diagnostic]:
        """The fewest suspects to leave out, beside `cleared_without`, for the difference to go."""
        if len(suspects) < 2:
            return list(suspects)
        halves = list(suspects[: len(suspects) // 2]), list(suspects[len(suspects) // 2 :])
        for half in halves:
            if not self._differs_without(files, result, [*cleared_without, *half]):
                return self._culprits(files, result, half, cleared_without)
        first = self._culprits(files, result, halves[0], [*cleared_without, *halves[1]])
        return first + self._culprits(files, result, halves[1], [*cleared_without, *first])

    def _differs_without(self, files: Files, result: FunctionResult, fixes: Sequence[Diagnostic]) -> bool:
        policy = replace(self.policy, denied=self.policy.denied | {fix.key for fix in fixes})
        trial = {**files, **self._rewritten(files, {result.path, *(fix.path for fix in fixes)}, policy)}
        verifier = self._verifier(trial, no_progress)
        units = [unit for unit in self._units(verifier, trial, [result.path]) if unit.name == result.name]
        versions = self.start.load(result.path), verifier.planner.new.project.load(result.path)
        if not units and result.scope == "function" and all(result.name in functions(each) for each in versions):
            units = [whole_unit(*versions, result.name)]  # its text is as it was, but not what it calls
        return any(map(_is_our_doing, verifier.compare(units, self.recording.calls)))


def _new_texts(files: Files) -> dict[Path, str]:
    return {path: file.text for path, file in files.items() if file.is_changed}


def _with_their_groups(doubted: list[HeldBack], files: Files) -> list[HeldBack]:
    leaders = {each.diagnostic.group: each for each in doubted if each.diagnostic.group}
    fixes = (fix for file in files.values() for fix in file.applied if fix.group in leaders)
    return [*(replace(leaders[fix.group], diagnostic=fix) for fix in fixes), *doubted]


def _is_our_doing(result: FunctionResult) -> bool:
    return result.verdict is Verdict.DIFFERS and not result.is_inherited


def _is_enough(shown: Confirmation, needed: Proof) -> bool:
    reached = Proof.REAL_INPUTS if shown.on_real_inputs else Proof.FUNCTION if shown.in_function else Proof.STATEMENTS
    return shown.is_confirmed and reached >= needed


def _why_unconfirmed(result: FunctionResult | None, shown: list[Confirmation]) -> str:
    if shown and all(each.is_confirmed for each in shown):
        return (
            "it ran only lifted out of its function"
            if not all(each.in_function for each in shown)
            else "it ran only on made-up inputs"
        )
    if result is not None and result.verdict is Verdict.NOT_RUN:
        return result.reason.partition(" did not run: ")[2] or result.reason
    return "the original gives nothing to compare it with" if result else "it changes no statement that could be run"
