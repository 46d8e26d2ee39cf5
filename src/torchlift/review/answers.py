"""Which offer comes next, and what each answer makes of the files. Writes nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchlift.analysis.project.files import Project
from torchlift.analysis.syntax.tree import Module
from torchlift.review.alignment import Alignment
from torchlift.review.offers import NoOffer, Offer, offer_for, offer_of, with_ignore_comments
from torchlift.review.state import State
from torchlift.rewrite.engine import Accept, rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.results import Diagnostic, FileResult
from torchlift.rewrite.rules import FixClass
from torchlift.source.lines import Lines
from torchlift.workspace import Workspace


class Review:
    def __init__(self, workspace: Workspace, scans: Mapping[Path, FileResult]) -> None:
        self.workspace = workspace
        self._state = State(scans)
        self._earlier: list[State] = []
        self._project = Project(workspace.sources)

    @property
    def project(self) -> Project:
        """With all that was accepted so far."""
        project, scans = self._project, self._state.scans.values()
        moved = [scan for scan in scans if scan.original and scan.text != project.text(scan.path)]
        self._project = project.with_modules(Module(scan.path, scan.text) for scan in moved)
        return self._project

    def next_offer(self) -> Offer | None:
        """It goes round once more at the end, since a fix can bring evidence for a file that was already seen."""
        paths = self.workspace.targets
        while self._state.stale or any(self._state.open_in(path) for path in paths):
            path = paths[self._state.at]
            if path in self._state.stale:
                scans = {**self._state.scans, path: self._rewrite(self.project, path, Policy())}
                self._change(scans=scans, stale=self._state.stale - {path})
            if self._take_accepted(path):
                continue
            for finding in self._state.open_in(path):
                if offer := self._offer(finding):
                    return offer
            self._change(at=(self._state.at + 1) % len(paths))
        return None

    def count(self, offer: Offer) -> tuple[int, int]:
        """The offer's number, and the total so far as it is known: one fix can settle others, or reveal them."""
        answered = self._state.answered
        return answered + 1, answered + self._offers_left(offer)

    def accept(self, offer: Offer) -> None:
        self._answer()
        self._take(offer.texts, offer.fixes)

    def decline(self, offer: Offer) -> None:
        self._answer()
        self._state = self._state.declining(offer.fixes)

    def accept_rule(self, offer: Offer) -> Sequence[Diagnostic]:
        """Accepts the rule's fixes of this class and its safe ones, with their groups. Returns those that it made."""
        made = len(self._state.made)
        self.accept(offer)
        kinds = {(offer.fix.rule, kind) for kind in (offer.fix.fix_class, FixClass.SAFE)}
        self._change(accepted_rules=self._state.accepted_rules | kinds)
        for path in self.workspace.targets:
            while self._take_accepted(path):
                pass
        return self._state.made[made:]

    def decline_rule(self, offer: Offer) -> None:
        """The groups that have one of its fixes go with it."""
        state, rule = self._state, offer.fix.rule
        total = state.answered + self._offers_left(offer)
        groups = {each.group for each in state.findings() if each.rule == rule and each.group}
        later = state.settling(each for each in state.findings() if each.group in groups and state.is_open(each))
        later = replace(later, declined_rules=state.declined_rules | {rule})
        self._earlier.append(state)
        self._state = replace(later, answered=total - later.unseen_offers())

    def accept_edited(self, offer: Offer, texts: Mapping[Path, str]) -> None:
        """The texts must parse."""
        if texts == offer.texts:
            self.accept(offer)
            return
        self._answer()
        self._state = self._state.settling(offer.fixes)
        self._take(texts, [])
        self._change(edited=self._state.edited + len(offer.fixes))

    def ignore(self, offer: Offer) -> bool:
        """False where no line can take the comment."""
        texts = with_ignore_comments(offer)
        if texts is None:
            return False
        self._answer()
        self._take(texts, [])
        self._change(ignored=self._state.ignored + len(offer.fixes))
        return True

    def undo(self) -> bool:
        if not self._earlier:
            return False
        self._state = self._earlier.pop()
        return True

    def results(self) -> dict[Path, FileResult]:
        """From the files on disk to what was accepted."""
        results = {}
        for path, scan in self._state.scans.items():
            original = self.workspace.sources.text(path) if scan.original else ""
            applied = [fix for fix in self._state.made if fix.path == path]
            remaining = _with_origins([*map(self._state.as_left, scan.remaining)], scan.text, original)
            results[path] = FileResult(path, original, scan.text, applied, remaining, scan.errors)
        return results

    def others(self) -> dict[str, int]:
        """How many fixes were not simply accepted, by what became of them."""
        state = self._state
        left = [each for each in state.findings() if state.as_left(each).fix_class is not FixClass.MANUAL]
        unseen = len(state.unseen())
        return {"edited": state.edited, "ignored": state.ignored, "declined": len(left) - unseen, "not seen": unseen}

    def _offers_left(self, present: Offer) -> int:
        """With the present one, whose finding has been seen before if it is a second choice."""
        return self._state.unseen_offers() + (1 if present.is_second_choice else 0)

    def _offer(self, finding: Diagnostic) -> Offer | None:
        """Where there is none, the finding is settled."""
        state = self._state
        was_declined = bool(state.passing(finding).declined)
        try:
            offer = offer_for(self.workspace, self.project, finding, state.findings(), state.allows)
        except NoOffer as refusal:
            self._state = state.settling([finding], "" if was_declined else str(refusal))
            return None
        return replace(offer, is_second_choice=was_declined)

    def _take_accepted(self, path: Path) -> bool:
        """Makes some of the file's fixes that were accepted with their rule. False if there is none to make."""
        return self._take_accepted_alone(path) or self._take_accepted_group(path)

    def _take_accepted_alone(self, path: Path) -> bool:
        state = self._state

        def is_accepted(fix: Diagnostic) -> bool:
            return not fix.group and state.has_accepted(fix)

        if not any(map(is_accepted, state.scans[path].remaining)):
            return False
        result = self._rewrite(self.project, path, is_accepted)
        if not result.is_changed:
            return False
        try:
            offer = offer_of(self.workspace, [result])
        except NoOffer:
            return False
        self._take(offer.texts, result.applied)
        self._change(answered=state.answered + len(result.applied))
        return True

    def _take_accepted_group(self, path: Path) -> bool:
        for finding in self._state.open_in(path):
            if finding.group and self._state.has_accepted(finding) and (offer := self._offer(finding)):
                # Another member may be of a riskier class than the user has agreed to.
                if all((finding.rule, each.fix_class) in self._state.accepted_rules for each in offer.fixes):
                    self._take(offer.texts, offer.fixes)
                    self._change(answered=self._state.answered + 1)
                    return True
        return False

    def _take(self, texts: Mapping[Path, str], fixes: Sequence[Diagnostic]) -> None:
        """The state changes in one step, so that Ctrl-C finds it whole."""
        state, sources = self._state, self.workspace.sources
        project = self.project.with_modules(Module(path, text) for path, text in texts.items())
        neighbours = {other for other in state.scans if not sources.neighbourhood(other).isdisjoint(texts)}
        made = list(state.made)
        for path in texts:
            own = [fix for fix in fixes if fix.path == path]
            made += _with_origins(own, state.scans[path].text, sources.text(path))
        self._change(
            scans={**state.scans, **{path: self._rewrite(project, path, Policy()) for path in texts}},
            stale=(state.stale | neighbours).difference(texts),
            passed=state.passed_after(texts),
            made=tuple(made),
        )
        self._project = project

    def _rewrite(self, project: Project, path: Path, accept: Accept) -> FileResult:
        return rewrite(project, [path], self.workspace.rules, accept)[path]

    def _answer(self) -> None:
        self._earlier.append(self._state)
        self._change(answered=self._state.answered + 1)

    def _change(self, **changes: Any) -> None:
        self._state = replace(self._state, **changes)


def _with_origins(findings: Sequence[Diagnostic], text: str, original: str) -> list[Diagnostic]:
    if not findings or text == original:
        return list(findings)
    back, lines = Alignment(text, original), Lines(original)
    return [replace(each, origin=lines.position(back.nearest(each.key[2]))) for each in findings]
