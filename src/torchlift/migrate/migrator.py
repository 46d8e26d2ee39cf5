"""The loop of a migration: rewrite, verify, leave out what does not hold, and go round again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.project.files import Project
from torchlift.migrate import doubts
from torchlift.migrate.blame import to_blame
from torchlift.migrate.briefing import record_for_findings
from torchlift.migrate.draft import Draft
from torchlift.migrate.results import HeldBack, Migration
from torchlift.migrate.revival import Revival
from torchlift.migrate.tuning import Tuner, untried_settings
from torchlift.rewrite.groups import Groups, explain_left_out
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.results import Diagnostic, Key
from torchlift.rewrite.rules import FixClass, Proof
from torchlift.verify import Comparison, FunctionResult, Progress, Survey, Verifier, no_progress
from torchlift.workspace import Workspace

#: Shown a repair, with the file's text before and after it; says whether to make it.
AskRepair = Callable[[Diagnostic, str, str], bool]


def migrate(
    workspace: Workspace,
    verifier: Verifier,
    *,
    repair: bool,
    ask: AskRepair | None = None,
    progress: Progress = no_progress,
) -> Migration:
    return _Migrator(workspace, verifier, progress).run(repair, ask)


class _Migrator:
    def __init__(self, workspace: Workspace, verifier: Verifier, progress: Progress) -> None:
        self.workspace, self.verifier, self.progress = workspace, verifier, progress
        self.revival = Revival(workspace, verifier, progress) if verifier.options.commands else None
        has_step = self.revival and verifier.options.compiles
        self.tuner = Tuner(verifier, Project(workspace.sources), progress) if has_step else None
        self.survey: Survey | None = None
        self.held_back: dict[Key, HeldBack] = {}
        #: No run confirmed these, but the program raises without them.
        self.spared: set[Key] = set()

    def run(self, repair: bool, ask: AskRepair | None) -> Migration:
        if self.tuner:
            self.tuner.find_step()
        draft = _first_draft(self.workspace, self.verifier, self.revival, repair, self.progress)
        if ask is not None:
            draft = _with_granted_repairs(draft, ask)
        asked_for = draft.policy
        draft, group_notes = _with_whole_groups(draft)
        comparison = draft.comparison(self.verifier, self.progress)
        while True:
            results = comparison.compare(draft.units(comparison, draft.files))
            comparison.check_added_imports([path for path, file in draft.files.items() if file.is_changed], results)
            later = self._after_functions(draft, comparison, results) or self._after_program(draft)
            later = later or self._after_compiling(draft, comparison, results)
            if later is None:
                break
            draft, earlier = later, comparison
            comparison = draft.comparison(self.verifier, self.progress)
            comparison.take_over(earlier, results)
        migration = Migration(draft.files, results, self.held_back, survey=self.survey)
        if self.revival:
            migration.program, migration.dating = self.revival.result(draft), self.revival.dating
        comparison.compile(results)
        if self.tuner:
            tuned, migration.speed = self.tuner.finish(draft)
            migration.held_back |= self.tuner.dropped
            migration.move_to(tuned.files, draft.project, tuned.project)
        migration.drop_offers()
        explain_left_out(migration.files, group_notes, asked_for)
        return migration

    # Each of these gives the next draft, or None where this one holds.

    def _after_functions(self, draft: Draft, comparison: Comparison, results: list[FunctionResult]) -> Draft | None:
        by_function = {result.key: result for result in results}
        doubted = (
            to_blame(self.verifier, draft, results)
            or [each for each in doubts.unconfirmed(draft, by_function) if not self._is_spared(each.diagnostic, draft)]
            or doubts.refused_kernels(comparison, draft, by_function)
        )
        if not doubted and not self.tuner:
            doubted = doubts.without_gain(comparison, draft, by_function)
        return self._without(doubted, draft)

    def _is_spared(self, fix: Diagnostic, draft: Draft) -> bool:
        return fix.key in self.spared or (self.tuner is not None and self.tuner.can_confirm(fix, draft))

    def _after_program(self, draft: Draft) -> Draft | None:
        if self.revival is None:
            return None
        if blocks := self.revival.stumbling_blocks(draft, self.held_back.values()) - self.spared:
            self.spared |= blocks
            self.held_back = {key: each for key, each in self.held_back.items() if key not in blocks}
            return self.revival.redraft(replace(draft.policy, denied=draft.policy.denied - blocks))
        return self.revival.learnt_from(draft) or self._without(self.revival.to_blame(draft), draft)

    def _after_compiling(self, draft: Draft, comparison: Comparison, results: list[FunctionResult]) -> Draft | None:
        if self.revival and self.tuner:
            if self.tuner.settle(draft, self.revival.run_of(draft)):
                return self.revival.redraft(draft.policy)
            without_gain = doubts.without_gain(comparison, draft, {result.key: result for result in results})
            return self._without(self.tuner.doubts(draft, without_gain), draft)
        if not self.verifier.options.compiles:
            return None
        comparison.compile(results)
        self.survey = self.verifier.survey(draft.project, self.workspace.targets, results, self.progress)
        settings = untried_settings(draft)
        return draft.granting(settings) if settings else None

    def _without(self, doubted: list[HeldBack], draft: Draft) -> Draft | None:
        if not doubted:
            return None
        doubted = _with_their_groups(doubted, draft)
        self.held_back |= {each.diagnostic.key: each for each in doubted}
        return draft.without([each.diagnostic for each in doubted])


def _first_draft(
    workspace: Workspace, verifier: Verifier, revival: Revival | None, repair: bool, progress: Progress
) -> Draft:
    """After running what the user gave, and the callers of custom operators, for evidence that the source lacks."""
    classes = {FixClass.SAFE, FixClass.UNSAFE, FixClass.REPAIR} if repair else {FixClass.SAFE, FixClass.UNSAFE}
    best_proof = Proof.REAL_INPUTS if verifier.wants_recording else Proof.FUNCTION
    policy = Policy(frozenset(classes), best_proof, mends_crashes=True, sets_compiler=verifier.options.compiles)
    workspace.sources.observed.is_for_compiler = verifier.options.compiles
    if revival:
        revival.explore(policy)
    if verifier.wants_recording:
        progress("Recording", 0, 1)
        record_for_findings(verifier, workspace)
    original = Inference(Project(workspace.sources))
    if any(rule.needs_run for rule in workspace.rules):
        verifier.observe_operators(original, workspace.targets)
    progress("Rewriting", 0, 1)
    files = workspace.rewrite(policy, verifier.options.jobs)
    progress("Rewriting", 1, 1)
    return _with_operators(Draft(workspace, original, policy, files), verifier)


def _with_operators(draft: Draft, verifier: Verifier) -> Draft:
    """A rule offers an operator without a fake kernel. Once that has been called, the rule can write one."""
    offers = [each for file in draft.files.values() for each in file.remaining if each.is_operator_to_try]
    if not offers:
        return draft
    paths = sorted({each.path for each in offers})
    verifier.observe_operators(Inference(draft.granting(offers).project), paths)
    return draft.under(draft.policy, paths)


def _with_granted_repairs(draft: Draft, ask: AskRepair) -> Draft:
    asked: set[Key] = set()
    while True:
        waiting = (
            each for file in draft.files.values() for each in file.remaining if each.fix_class is FixClass.REPAIR
        )
        repair = next((each for each in waiting if each.key not in asked), None)
        if repair is None:
            return draft
        asked.add(repair.key)
        repaired = draft.granting([repair])
        before, after = draft.files[repair.path].text, repaired.files[repair.path].text
        if before != after and ask(repair, before, after):
            draft = repaired


def _with_whole_groups(draft: Draft) -> tuple[Draft, dict[str, str]]:
    """Without the groups of which only a part could be made; and a note on each of those."""
    groups = Groups(Project(draft.workspace.sources), draft.workspace.rules)
    notes: dict[str, str] = {}
    while incomplete := groups.incomplete(draft.files):
        notes |= incomplete
        paths = {fix.path for fix in draft.fixes if fix.group in incomplete}
        draft = draft.under(replace(draft.policy, denied_groups=frozenset(notes)), paths)
    return draft, notes


def _with_their_groups(doubted: list[HeldBack], draft: Draft) -> list[HeldBack]:
    leaders = {each.diagnostic.group: each for each in doubted if each.diagnostic.group}
    return [*(replace(leaders[fix.group], diagnostic=fix) for fix in draft.fixes if fix.group in leaders), *doubted]
