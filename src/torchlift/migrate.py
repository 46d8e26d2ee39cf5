"""Rewrite, verify, and keep what holds. Writes nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchlift.analysis.inference import Inference
from torchlift.analysis.project import Project
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.results import Diagnostic, FileResult, Key
from torchlift.rewrite.rules import FixClass, Proof
from torchlift.verify.session import Session
from torchlift.verify.units import unit_at
from torchlift.verify.verdicts import Confirmation, FunctionResult, Verdict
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

    def run(self, ask: AskRepair | None = None) -> Migration:
        self.progress("Rewriting", 0, 1)
        files = self.workspace.rewrite(self.policy, self.session.options.jobs)
        self.progress("Rewriting", 1, 1)
        if ask is not None:
            self._offer_repairs(files, ask)
        while True:
            verifier = self._verifier(files, self.progress)
            results = verifier.compare(verifier.units(path for path, file in files.items() if file.is_changed))
            doubted = self._to_blame(files, results) or list(self._unconfirmed(files, results))
            if not doubted:
                break
            self.held_back.update({each.diagnostic.key: each for each in doubted})
            self.policy = replace(self.policy, denied=frozenset(self.held_back))
            files.update(self._rewritten(files, {each.diagnostic.path for each in doubted}, self.policy))
        verifier.compile()
        return Migration(files, results, self.held_back)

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
        others = {path: file.text for path, file in files.items() if file.is_changed}
        return rewrite(self.start, again, self.workspace.rules, policy, others)

    def _verifier(self, files: Files, progress: Progress) -> Verifier:
        repairs: dict[Path, dict[int, str]] = defaultdict(dict)
        for fix in (each for file in files.values() for each in file.applied if each.fix_class is FixClass.REPAIR):
            lines = range(fix.origin[0], fix.origin[0] + fix.end[0] - fix.start[0] + 1)
            repairs[fix.path].update(dict.fromkeys(lines, fix.reference.value if fix.reference else ""))
        new = Project(self.workspace.sources, {path: file.text for path, file in files.items() if file.is_changed})
        return Verifier(self.session, self.original, new, repairs, progress)

    def _fixes_in(self, files: Files, units: Iterable[tuple[Path, str]]) -> list[Diagnostic]:
        wanted = set(units)
        fixes = (fix for path in sorted({path for path, _ in wanted} & files.keys()) for fix in files[path].applied)
        return [fix for fix in fixes if (fix.path, unit_at(self.start.load(fix.path), fix.origin[0])) in wanted]

    def _unconfirmed(self, files: Files, results: list[FunctionResult]) -> Iterable[HeldBack]:
        by_unit = {(result.path, result.name): result for result in results}
        for fix in (each for file in files.values() for each in file.applied if each.fix_class is FixClass.UNSAFE):
            result = by_unit.get((fix.path, unit_at(self.start.load(fix.path), fix.origin[0])))
            shown = result.confirmations if result else []
            own = [each for each in shown if fix.origin[0] in each.lines] or shown
            if not own or not all(_is_enough(each, fix.needs) for each in own):
                yield HeldBack(fix, False, _why_unconfirmed(result, own))

    def _to_blame(self, files: Files, results: list[FunctionResult]) -> list[HeldBack]:
        differing = {(each.path, each.name): each for each in results if each.verdict is Verdict.DIFFERS}
        # A function that differs may only be calling one that does, so those that call no such other go first.
        innermost = [each for key, each in differing.items() if not (each.reached - {key}) & differing.keys()]
        blamed = []
        for result in innermost or list(differing.values())[:1]:
            key = result.path, result.name
            suspects = self._fixes_in(files, [key])
            if self._differs_without(files, result, suspects):
                suspects = self._fixes_in(files, [key, *result.reached])
            if self._differs_without(files, result, suspects):
                suspects = files[result.path].applied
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
        verifier = self._verifier({**files, **self._rewritten(files, {result.path}, policy)}, no_progress)
        units = [unit for unit in verifier.units([result.path]) if unit.name == result.name]
        return any(each.verdict is Verdict.DIFFERS for each in verifier.compare(units))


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
    return "the original gives nothing to compare it with"
