"""Which fix comes next, and what the answers so far have made of the files. Writes nothing.

Each offer is the engine's rewrite of the file as it now stands, with one finding granted. So an accepted fix is
exactly the diff that was shown, with its imports, and fixes and the user's own edits can follow in any order.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torchlift.analysis.project.files import Project
from torchlift.analysis.syntax.tree import Module
from torchlift.errors import FileError
from torchlift.review.alignment import Alignment
from torchlift.review.offers import Offer
from torchlift.rewrite.edits import apply_edits
from torchlift.rewrite.engine import Accept, rewrite
from torchlift.rewrite.ignore_comments import ignore_comment_edit
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.results import Diagnostic, FileResult, Key
from torchlift.rewrite.rules import FixClass
from torchlift.source.lines import Lines
from torchlift.workspace import Workspace


@dataclass(frozen=True)
class _Passed:
    """A finding whose fix was not made."""

    declined: frozenset[FixClass] = frozenset()
    has_no_other_fix: bool = False
    #: Why the engine could not make it.
    refusal: str = ""


@dataclass(frozen=True)
class _State:
    #: Each file's present text, with the findings in it.
    scans: Mapping[Path, FileResult]
    #: Files whose evidence has changed since they were scanned.
    stale: frozenset[Path] = frozenset()
    passed: Mapping[Key, _Passed] = field(default_factory=dict)
    #: Each with its origin in the file on disk.
    made: tuple[Diagnostic, ...] = ()
    accepted_rules: frozenset[tuple[str, FixClass]] = frozenset()
    declined_rules: frozenset[str] = frozenset()
    answered: int = 0
    edited: int = 0
    ignored: int = 0
    #: The index of the file under review.
    at: int = 0


class Review:
    def __init__(self, workspace: Workspace, scans: Mapping[Path, FileResult]) -> None:
        self.workspace = workspace
        self._state = _State(scans)
        self._earlier: list[_State] = []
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
        while self._state.stale or any(self._open_in(path) for path in paths):
            path = paths[self._state.at]
            if path in self._state.stale:
                scans = {**self._state.scans, path: self._rewrite(self.project, path, Policy())}
                self._change(scans=scans, stale=self._state.stale - {path})
            if self._take_accepted_rules(path):
                continue
            for finding in self._open_in(path):
                if offer := self._offer(finding):
                    return offer
            self._change(at=(self._state.at + 1) % len(paths))
        return None

    def count(self, offer: Offer) -> tuple[int, int]:
        """The offer's number, and the total so far as it is known: one fix can settle others, or reveal them."""
        answered = self._state.answered
        return answered + 1, answered + self._unseen() + offer.is_second_choice

    def accept(self, offer: Offer) -> None:
        self._answer()
        self._take(offer.fix.path, offer.texts[offer.fix.path], [offer.fix])

    def decline(self, offer: Offer) -> None:
        self._answer()
        declined = self._state.passed.get(offer.fix.key, _Passed()).declined
        self._pass(offer.fix.key, declined=declined | {offer.fix.fix_class})

    def accept_rule(self, offer: Offer) -> int:
        """Accepts the rule's fixes of this class, and its safe ones. Returns how many it made."""
        made = len(self._state.made)
        self.accept(offer)
        kinds = {(offer.fix.rule, kind) for kind in (offer.fix.fix_class, FixClass.SAFE)}
        self._change(accepted_rules=self._state.accepted_rules | kinds)
        for path in self.workspace.targets:
            self._take_accepted_rules(path)
        return len(self._state.made) - made

    def decline_rule(self, offer: Offer) -> None:
        self._answer()
        unseen = self._unseen() + offer.is_second_choice
        self._change(declined_rules=self._state.declined_rules | {offer.fix.rule})
        self._change(answered=self._state.answered + unseen - self._unseen() - 1)

    def accept_edited(self, offer: Offer, text: str) -> None:
        """The text must parse."""
        if text == offer.texts[offer.fix.path]:
            self.accept(offer)
            return
        self._answer()
        self._pass(offer.fix.key, has_no_other_fix=True)
        self._take(offer.fix.path, text, [])
        self._change(edited=self._state.edited + 1)

    def ignore(self, offer: Offer) -> bool:
        """False where no line can take the comment."""
        path, rule_name, offset, _ = offer.fix.key
        edit = ignore_comment_edit(self.project.load(path), offset, rule_name)
        if edit is not None:
            self._answer()
            self._take(path, apply_edits(offer.before[path], [edit]), [])
            self._change(ignored=self._state.ignored + 1)
        return edit is not None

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
            remaining = _with_origins([*map(self._as_left, scan.remaining)], scan.text, original)
            results[path] = FileResult(path, original, scan.text, applied, remaining, scan.errors)
        return results

    def others(self) -> dict[str, int]:
        """How many fixes were not simply accepted, by what became of them."""
        state = self._state
        left = [each for each in self._findings() if self._as_left(each).fix_class is not FixClass.MANUAL]
        unseen = self._unseen()
        return {"edited": state.edited, "ignored": state.ignored, "declined": len(left) - unseen, "not seen": unseen}

    def _findings(self) -> Iterator[Diagnostic]:
        return (each for scan in self._state.scans.values() for each in scan.remaining)

    def _is_open(self, finding: Diagnostic) -> bool:
        passed = self._state.passed.get(finding.key, _Passed())
        is_settled = passed.has_no_other_fix or finding.rule in self._state.declined_rules
        return finding.fix_class is not FixClass.MANUAL and not is_settled

    def _open_in(self, path: Path) -> list[Diagnostic]:
        return [each for each in self._state.scans[path].remaining if self._is_open(each)]

    def _unseen(self) -> int:
        return sum(self._is_open(each) and each.key not in self._state.passed for each in self._findings())

    def _as_left(self, finding: Diagnostic) -> Diagnostic:
        refusal = self._state.passed.get(finding.key, _Passed()).refusal
        return replace(finding, fix_class=FixClass.MANUAL, note=refusal) if refusal else finding

    def _offer(self, finding: Diagnostic) -> Offer | None:
        key, declined = finding.key, self._state.passed.get(finding.key, _Passed()).declined
        result = self._rewrite(self.project, finding.path, lambda fix: fix.key == key and fix.fix_class not in declined)
        refusal = self._why_unsavable(result)
        if result.applied and result.is_changed and not refusal:
            return Offer(result.applied[:1], {result.path: result.text}, {result.path: result.original}, bool(declined))
        refused = (each.note for each in result.remaining if each.key == key and each.fix_class is FixClass.MANUAL)
        refusal = refusal or next(refused, "not rewritten, because its fix changes nothing")
        self._pass(key, has_no_other_fix=True, refusal="" if declined else refusal)
        return None

    def _take_accepted_rules(self, path: Path) -> bool:
        state = self._state

        def is_accepted(fix: Diagnostic) -> bool:
            is_unanswered = fix.key not in state.passed and fix.rule not in state.declined_rules
            return is_unanswered and (fix.rule, fix.fix_class) in state.accepted_rules

        if not any(map(is_accepted, state.scans[path].remaining)):
            return False
        result = self._rewrite(self.project, path, is_accepted)
        if not result.is_changed or self._why_unsavable(result):
            return False
        self._take(path, result.text, result.applied)
        self._change(answered=state.answered + len(result.applied))
        return True

    def _why_unsavable(self, result: FileResult) -> str:
        try:
            self.workspace.sources.file(result.path).encode(result.text)
        except FileError as error:
            return error.cause
        return ""

    def _take(self, path: Path, text: str, fixes: Sequence[Diagnostic]) -> None:
        """The state changes in one step, so that Ctrl-C finds it whole."""
        state, sources = self._state, self.workspace.sources
        before, project = state.scans[path].text, self.project.with_modules([Module(path, text)])
        passed = {key: each for key, each in state.passed.items() if key[0] != path}
        if own := state.passed.keys() - passed.keys():
            alignment = Alignment(before, text)
            moved = ((key, alignment.follow(key[2])) for key in own)
            passed.update({(path, key[1], at, key[3]): state.passed[key] for key, at in moved if at is not None})
        neighbours = {other for other in state.scans if path in sources.neighbourhood(other)}
        self._change(
            scans={**state.scans, path: self._rewrite(project, path, Policy())},
            stale=(state.stale | neighbours) - {path},
            passed=passed,
            made=(*state.made, *_with_origins(fixes, before, sources.text(path))),
        )
        self._project = project

    def _rewrite(self, project: Project, path: Path, accept: Accept) -> FileResult:
        return rewrite(project, [path], self.workspace.rules, accept)[path]

    def _answer(self) -> None:
        self._earlier.append(self._state)
        self._change(answered=self._state.answered + 1)

    def _pass(self, key: Key, **changes: Any) -> None:
        passed = self._state.passed
        self._change(passed={**passed, key: replace(passed.get(key, _Passed()), **changes)})

    def _change(self, **changes: Any) -> None:
        self._state = replace(self._state, **changes)


def _with_origins(findings: Sequence[Diagnostic], text: str, original: str) -> list[Diagnostic]:
    if not findings or text == original:
        return list(findings)
    back, lines = Alignment(text, original), Lines(original)
    return [replace(each, origin=lines.position(back.nearest(each.key[2]))) for each in findings]
