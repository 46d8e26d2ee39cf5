"""Brings the user's program back: finds what it needs by running it, and checks the result against the original."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from torchlift.analysis.libraries.drift import Drift
from torchlift.analysis.project.dating import date_project
from torchlift.analysis.project.files import Project
from torchlift.migrate.blame import fewest
from torchlift.migrate.briefing import repairs_among, with_findings
from torchlift.migrate.draft import Draft
from torchlift.migrate.results import HeldBack, SpoiltProgram
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.results import Diagnostic, Key
from torchlift.rewrite.rules import FixClass, Reference, Severity
from torchlift.source.tracking import follow_line
from torchlift.verify import (
    Contest,
    Departure,
    ProgramResult,
    ProgramRun,
    Progress,
    Verifier,
    Version,
    Yardstick,
    line_of_spot,
)
from torchlift.workspace import Workspace

#: Each gets past one more error that no old rule covers.
_MOST_ROUNDS = 30
#: These repairs compute what no PyTorch ever did.
_NOVEL = (Reference.WRITES_LAND, Reference.TORCH_DRAWS)


class Revival:
    def __init__(self, workspace: Workspace, verifier: Verifier, progress: Progress) -> None:
        self._workspace, self._options, self._trial = workspace, verifier.options, verifier.trial(progress)
        self._original = Project(workspace.sources)
        #: Fixes without which the original stops even under the old rules.
        self._vital: set[Key] = set()
        sources = workspace.sources
        self.dating = None if sources.from_torch else date_project(sources)
        if self.dating:
            sources.from_torch = self.dating.version

    def explore(self, policy: Policy) -> None:
        """Runs the original under the old rules until it gets no further, which leaves evidence for the rules."""
        version = self._workspace.sources.from_torch
        if version and FixClass.REPAIR in policy.classes:
            self._trial.assume([drift for drift in Drift if version < drift.since])
        draft, previous = self.redraft(policy), None
        wanted = with_findings(draft.files, self._original)
        for _ in range(_MOST_ROUNDS):
            reference = self._reference(draft)
            run = self._trial.explore(reference, wanted)
            if run is not previous:
                draft, previous = self.redraft(policy), run
            if not run.has_failed:
                break
            if self._reference(draft).project.rewritten != reference.project.rewritten:
                continue
            if self._turns_out_python2(draft, run):
                continue
            if not self._trial.find_cause(reference, run) and not self._widen(draft, run):
                break

    def _turns_out_python2(self, draft: Draft, failed: ProgramRun) -> bool:
        """A program that runs without the fixes for Python 2 is a Python 3 program, whatever else its files hold."""
        if self._trial.is_python2 or not any(fix.is_for_python2 for fix in draft.fixes):
            return False
        converted = draft.with_only([*self._shared(draft), *filter(_is_respelling, draft.fixes)])
        return self._trial.try_as_python2(self._version(converted, draft), failed)

    def redraft(self, policy: Policy) -> Draft:
        return Draft.of(self._workspace, policy, self._options.jobs)

    def run_of(self, draft: Draft) -> ProgramRun:
        return self._trial.run_plainly(draft.project)

    def _widen(self, draft: Draft, failed: ProgramRun) -> bool:
        """Whether the fixes that an old rule should have stood in for get it further. If so, they stay in."""
        shared = self._shared(draft)
        more = [fix for fix in draft.fixes if fix not in shared and _changes_behaviour(fix)]
        if not more or (failed.raised and failed.raised.lack):
            return False
        on_its_lines = [fix for fix in more if self._is_on_traceback(fix, failed, draft)]
        for fixes in filter(None, (on_its_lines, more)):
            if self._trial.gets_further(self._version(draft.with_only([*shared, *fixes]), draft), failed):
                self._vital |= {fix.key for fix in fixes}
                return True
        return False

    def _is_on_traceback(self, fix: Diagnostic, failed: ProgramRun, draft: Draft) -> bool:
        ran = self._reference(draft).project
        lines = follow_line(fix.origin[0], self._original.text(fix.path), ran.text(fix.path))
        return any((fix.path, line) in _traceback(failed, ran) for line in lines)

    def stumbling_blocks(self, draft: Draft, held_back: Collection[HeldBack]) -> set[Key]:
        """The fixes that waited for a run to confirm them, and at whose lines the program now raises."""
        lines = _traceback(self._trial.run_plainly(draft.project), draft.project)
        waiting = {each.diagnostic.key for each in held_back if not each.is_rolled_back}
        return {
            each.key
            for file in draft.files.values()
            for each in file.remaining
            if each.key in waiting and each.severity is Severity.CRASH
            if any((each.path, line) in lines for line in range(each.start[0], each.end[0] + 1))
        }

    def learnt_from(self, draft: Draft) -> Draft | None:
        """Where the new version fails: with the fixes that a run of it under the old rules shows, if any."""
        after = self._trial.run_plainly(draft.project)
        if not after.has_failed or (after.raised and after.raised.lack):
            return None
        version = self._version(draft, draft)
        if not self._trial.gets_further(version, after) and self._trial.find_cause(version, after):
            self._trial.gets_further(version, after)
        later = self.redraft(draft.policy)
        return later if later.project.rewritten != draft.project.rewritten else None

    def to_blame(self, draft: Draft) -> list[HeldBack]:
        shared = self._shared(draft)
        suspects = [fix for fix in draft.fixes if fix not in shared]
        for contest in filter(_went_wrong, self._contests(draft)):
            tried = _as_old_torch_computed(draft) if contest.yardstick is Yardstick.OLD_TORCH else draft
            goes_wrong_without = partial(self._goes_wrong_without, contest, tried)
            if suspects and goes_wrong_without([]) and not goes_wrong_without(suspects):
                return [HeldBack(fix, SpoiltProgram(contest)) for fix in fewest(suspects, goes_wrong_without)]
        return []

    def _goes_wrong_without(self, contest: Contest, draft: Draft, fixes: Sequence[Diagnostic]) -> bool:
        return self._trial.goes_wrong(self._version(draft.without(fixes), draft), contest)

    def result(self, draft: Draft) -> ProgramResult:
        result = self._trial.result(self._original, draft.project, self._contests(draft))
        result.shared_fixes = len(self._shared(draft))
        if result.contest.yardstick is Yardstick.OLD_TORCH and isinstance(result.contest.finding, Departure):
            result.is_inherited = self._trial.goes_wrong(self._reference(draft), result.contest)
        if _went_wrong(result.contest) and not (result.after.raised and result.after.raised.lack):
            result.unmended = self._trial.still_needed(self._version(draft, draft), result.contest)
        return result

    def _contests(self, draft: Draft) -> list[Contest]:
        contests = [self._trial.contest(self._reference(draft), draft.project)]
        if self._options.old_python:
            contests.append(self._trial.contest_on_old_torch(self._original, _as_old_torch_computed(draft).project))
        return contests

    def _shared(self, draft: Draft) -> list[Diagnostic]:
        """The fixes that the reference holds too, since no way of running the original stands for them."""
        return [fix for fix in draft.fixes if self._is_shared(fix)]

    def _is_shared(self, fix: Diagnostic) -> bool:
        if fix.key in self._vital or (self._trial.is_python2 and _is_respelling(fix)):
            return True
        return _changes_behaviour(fix) and not _is_acted(fix)

    def _reference(self, draft: Draft) -> Version:
        return self._version(draft.with_only(self._shared(draft)), draft)

    def _version(self, part: Draft, whole: Draft) -> Version:
        """A draft that lacks some of the whole one's repairs, with what those mean at its own lines."""
        made, project = {fix.key for fix in part.fixes}, part.project
        repairs = [fix for fix in whole.fixes if fix.fix_class is FixClass.REPAIR and fix.key not in made]
        # Those that a run showed are acted out wherever they are needed.
        by_line = repairs_among(fix for fix in repairs if _is_acted(fix) and not self._was_seen(fix))
        moved = {}
        for path, lines in by_line.items():
            texts = self._original.text(path), project.text(path)
            moved[path] = {now: meaning for line, meaning in lines.items() for now in follow_line(line, *texts)}
        return Version(project, moved)

    def _was_seen(self, fix: Diagnostic) -> bool:
        noted = self._workspace.sources.observed.sightings.get(fix.path, ())
        return fix.restores is not None and any(each.drift is fix.restores and each.sighting.raises for each in noted)


def _changes_behaviour(fix: Diagnostic) -> bool:
    return fix.fix_class is FixClass.REPAIR or fix.severity is Severity.CRASH


def _is_respelling(fix: Diagnostic) -> bool:
    return fix.restores in (Drift.PYTHON2_SYNTAX, Drift.PYTHON2_NAME)


def _is_acted(fix: Diagnostic) -> bool:
    """Whether the original can be run so that it does what the fix means."""
    return fix.restores is not None or fix.reference not in (None, Reference.OLD_PYTORCH)


def _as_old_torch_computed(draft: Draft) -> Draft:
    novel = [fix for fix in draft.fixes if fix.reference in _NOVEL]
    return draft.without(novel) if novel else draft


def _went_wrong(contest: Contest) -> bool:
    run = contest.candidate
    return isinstance(contest.finding, Departure) or (run.has_failed and not run.is_out_of_memory)


def _traceback(run: ProgramRun, project: Project) -> set[tuple[Path, int]]:
    places = filter(None, (line_of_spot(project, spot) for spot in (run.raised.spots if run.raised else ())))
    return {(module.path, line) for module, line in places}
