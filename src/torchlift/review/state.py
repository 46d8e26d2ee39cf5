"""A review at one moment. It never changes, so undoing an answer is going back to an earlier one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchlift.review.alignment import Alignment
from torchlift.rewrite.results import Diagnostic, FileResult, Key
from torchlift.rewrite.rules import FixClass


@dataclass(frozen=True)
class Passed:
    """A finding whose fix was not made."""

    declined: frozenset[FixClass] = frozenset()
    has_no_other_fix: bool = False
    #: Why the engine could not make it.
    refusal: str = ""


@dataclass(frozen=True)
class State:
    #: Each file's present text, with the findings in it.
    scans: Mapping[Path, FileResult]
    #: Files whose evidence has changed since they were scanned.
    stale: frozenset[Path] = frozenset()
    passed: Mapping[Key, Passed] = field(default_factory=dict)
    #: Each with its origin in the file on disk.
    made: tuple[Diagnostic, ...] = ()
    accepted_rules: frozenset[tuple[str, FixClass]] = frozenset()
    declined_rules: frozenset[str] = frozenset()
    #: Counts offers, where the next two count fixes.
    answered: int = 0
    edited: int = 0
    ignored: int = 0
    #: The index of the file under review.
    at: int = 0

    def findings(self) -> Iterator[Diagnostic]:
        return (each for scan in self.scans.values() for each in scan.remaining)

    def passing(self, finding: Diagnostic) -> Passed:
        return self.passed.get(finding.key, Passed())

    def is_open(self, finding: Diagnostic) -> bool:
        """Whether it may still have a fix to offer."""
        is_settled = self.passing(finding).has_no_other_fix or finding.rule in self.declined_rules
        return finding.fix_class is not FixClass.MANUAL and not is_settled

    def open_in(self, path: Path) -> list[Diagnostic]:
        return [each for each in self.scans[path].remaining if self.is_open(each)]

    def unseen(self) -> list[Diagnostic]:
        return [each for each in self.findings() if self.is_open(each) and each.key not in self.passed]

    def unseen_offers(self) -> int:
        return len({each.group or each.key for each in self.unseen()})

    def allows(self, fix: Diagnostic) -> bool:
        return fix.fix_class not in self.passing(fix).declined and fix.rule not in self.declined_rules

    def has_accepted(self, fix: Diagnostic) -> bool:
        """Whether an answer for its whole rule covers it."""
        is_unanswered = fix.key not in self.passed and fix.rule not in self.declined_rules
        return is_unanswered and (fix.rule, fix.fix_class) in self.accepted_rules

    def as_left(self, finding: Diagnostic) -> Diagnostic:
        refusal = self.passing(finding).refusal
        return replace(finding, fix_class=FixClass.MANUAL, note=refusal) if refusal else finding

    def declining(self, fixes: Iterable[Diagnostic]) -> State:
        """Their findings stay open, for a milder fix."""
        passed = {fix.key: Passed(self.passing(fix).declined | {fix.fix_class}) for fix in fixes}
        return replace(self, passed={**self.passed, **passed})

    def settling(self, findings: Iterable[Diagnostic], refusal: str = "") -> State:
        """They are not offered again."""
        passed = {each.key: replace(self.passing(each), has_no_other_fix=True, refusal=refusal) for each in findings}
        return replace(self, passed={**self.passed, **passed})

    def passed_after(self, texts: Mapping[Path, str]) -> dict[Key, Passed]:
        """With the keys that the findings have in these new texts. One whose code is gone is forgotten."""
        edited = {key[0] for key in self.passed} & texts.keys()
        alignments = {path: Alignment(self.scans[path].text, texts[path]) for path in edited}
        moved = {}
        for (path, rule, offset, number), passed in self.passed.items():
            new_offset = alignments[path].follow(offset) if path in edited else offset
            if new_offset is not None:
                moved[path, rule, new_offset, number] = passed
        return moved
