"""What a command changed and what is left, for a person to read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from torchlift.report.commands import undo_command
from torchlift.report.outcome import Outcome
from torchlift.report.places import shown_path
from torchlift.report.text import NOTHING_CHECKED, Line, counted
from torchlift.report.words.python2 import conversion_remarks
from torchlift.rewrite.results import Diagnostic
from torchlift.rewrite.rules import FixClass, Proof
from torchlift.source.saving import Saved


class Summary:
    def __init__(self, outcome: Outcome, limit: int | None) -> None:
        self.outcome = outcome
        #: How many entries of one list to show.
        self.limit = limit
        self.is_cut = False

    def of_fixing(self) -> Iterator[Line]:
        yield from self._changes()
        yield from self._left()
        yield from self._closing()

    def of_review(self, others: Mapping[str, int]) -> Iterator[Line]:
        """`others` counts the fixes that were not simply accepted, by what became of them."""
        if self.outcome.applied or not any(others.values()):
            yield from self._changes()
        else:
            changed = len(list(self.outcome.changed))
            yield Line(f"Changed {counted(changed, 'file')}." if changed else "No file was changed.", "bold")
        if counts := [f"{number} {fate}" for fate, number in others.items() if number]:
            yield Line(f"{'Other fixes' if self.outcome.applied else 'Fixes'}: {', '.join(counts)}.")
        yield from self._section("Left for you", self._manual(self.outcome.remaining))
        yield from self._closing()

    def _section(
        self, title: str, entries: Sequence[str], style: str = "bold", *, whole: bool = False
    ) -> Iterator[Line]:
        if not entries:
            return
        yield Line()
        yield Line(f"{title} ({len(entries)})", style)
        shown = entries if whole or self.limit is None or len(entries) <= self.limit + 1 else entries[: self.limit]
        yield from (Line(f"  {entry}") for entry in shown)
        if len(shown) < len(entries):
            self.is_cut = True
            yield Line(f"  ... and {len(entries) - len(shown)} more", "dim")

    def _changes(self) -> Iterator[Line]:
        outcome, fixes = self.outcome, self.outcome.applied
        if not fixes:
            yield Line(self._why_unchanged(), "bold")
            return
        verb = "Changed" if outcome.is_written else "Would change"
        yield Line(f"{verb} {counted(len(list(outcome.changed)), 'file')} with {counted(len(fixes), 'fix')}", "bold")
        yield Line(
            "  " + ", ".join(f"{rule} {number}" for rule, number in Counter(f.rule for f in fixes).most_common())
        )
        if converted := [fix for fix in fixes if fix.is_for_python2]:
            yield from map(Line, conversion_remarks(outcome, converted))
        mended = [self._made(fix) for fix in fixes if fix.mends_crash]
        yield from self._section("Repairs of code that raised; lines as they were", list(dict.fromkeys(mended)))
        repairs = [self._made(fix) for fix in fixes if fix.fix_class is FixClass.REPAIR and not fix.mends_crash]
        yield from self._section("Repairs, which change results on purpose; lines as they were", repairs, "bold yellow")
        settings = {(fix.path, fix.setting): fix for fix in fixes if fix.setting}.values()
        named = [f"{shown_path(fix.path)}: `{fix.setting}`; {fix.note}" for fix in settings]
        yield from self._section(
            "Compiler settings, which hold for the whole process", named, "bold yellow", whole=True
        )
        partial = list(dict.fromkeys(self._made(fix) for fix in fixes if fix.is_partial))
        yield from self._section("Changed, and for you to finish; lines as they were", partial, "bold yellow")
        guesses = [self._made(fix) for fix in fixes if fix.needs is Proof.REAL_INPUTS and not fix.is_partial]
        if not outcome.functions:
            yield from self._section(
                "Made on an assumption that you should check; lines as they were", guesses, "bold yellow"
            )

    def _left(self) -> Iterator[Line]:
        remaining = self.outcome.remaining
        yield from self._waiting_repairs(remaining)
        yield from self._waiting_settings(remaining)
        remaining = [each for each in remaining if not each.setting]
        unsafe = [self._left_entry(each, each.note) for each in remaining if each.fix_class is FixClass.UNSAFE]
        yield from self._section("Unsafe fixes; `fix --unsafe` makes them", unsafe)
        yield from self._section("Left for you", self._manual(remaining))

    def _waiting_repairs(self, findings: Sequence[Diagnostic]) -> Iterator[Line]:
        repairs = [self._left_entry(each, each.message) for each in findings if each.fix_class is FixClass.REPAIR]
        return self._section("Repairs that wait for --repair, because they change results", repairs, "bold yellow")

    def _waiting_settings(self, findings: Sequence[Diagnostic]) -> Iterator[Line]:
        entries = [self._left_entry(each, f"{each.message}; `{each.setting}`") for each in findings if each.setting]
        return self._section("Compiler settings; `migrate --compile` tries them", entries)

    def _manual(self, findings: Sequence[Diagnostic]) -> list[str]:
        manual = (each for each in findings if each.fix_class is FixClass.MANUAL)
        return [self._left_entry(each, "; ".join(filter(None, [each.message, each.note]))) for each in manual]

    def _why_unchanged(self) -> str:
        outcome = self.outcome
        if outcome.unsaved:
            return f"No file was changed: the fixes of {counted(len(outcome.unsaved), 'file')} could not be saved."
        return f"Nothing to change in {counted(outcome.checked, 'file')}." if outcome.checked else NOTHING_CHECKED

    def _closing(self) -> Iterator[Line]:
        saved = self.outcome.saved or Saved()
        if self.is_cut or saved.homes:
            yield Line()
        if self.is_cut:
            yield Line("--verbose lists them all.", "dim")
        for backup in saved.backups:
            yield Line(f"The originals that git could not restore are also in {shown_path(backup)}.", "dim")
        if saved.homes:
            yield Line(f"To get the old files back: {undo_command(saved.homes)}", "dim", is_command=True)

    def _made(self, fix: Diagnostic) -> str:
        return f"{self.outcome.old_place(fix.path, fix.origin[0])} {fix.rule}: {fix.note}"

    def _left_entry(self, finding: Diagnostic, text: str) -> str:
        return f"{self.outcome.place_of(finding)} {finding.rule}: {text}"
