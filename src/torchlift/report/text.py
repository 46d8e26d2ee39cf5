"""Findings and summaries for a person to read."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from torchlift.report.outcome import Outcome
from torchlift.report.places import Place, shown_path
from torchlift.rewrite.results import Diagnostic
from torchlift.rewrite.rules import FixClass, Proof
from torchlift.verify.verdicts import Compiled, FunctionResult, Verdict

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")
_SEVERITY_STYLES = ("red", "red", "yellow", "")


@dataclass(frozen=True)
class Line:
    """Never markup: the text may come from the user's files."""

    raw: str = ""
    style: str = ""
    #: To be copied into a shell, so it is never wrapped.
    is_command: bool = False

    @property
    def text(self) -> str:
        return _CONTROL.sub(lambda match: repr(match.group())[1:-1], self.raw)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}{'es' if noun.endswith('x') else 's'}"


def error_lines(outcome: Outcome) -> list[Line]:
    return [Line(f"error: {outcome.error_place(error)}: {error.cause}", "red") for error in outcome.errors]


def concise_lines(outcome: Outcome) -> Iterator[Line]:
    """In the order of the files, as an editor's error list wants them."""
    for each in sorted(outcome.remaining, key=lambda each: (each.path, each.origin)):
        yield Line(f"{outcome.place_of(each)}:{outcome.position(each)[1]}: {each.rule} {each.message}")


def check_lines(outcome: Outcome) -> Iterator[Line]:
    findings = outcome.remaining
    for each in findings:
        tags = f"[{each.severity.label}, {each.fix_class.value}]"
        yield Line(
            f"{outcome.place_of(each)}:{outcome.position(each)[1]}: {each.rule} {tags} {each.message}",
            _SEVERITY_STYLES[each.severity],
        )
    if not findings:
        yield Line(
            f"Nothing found in {counted(sum(not file.errors for file in outcome.files.values()), 'file')}.", "green"
        )
        return
    classes = Counter(each.fix_class for each in findings)
    ways = {
        FixClass.SAFE: "safe (fix)",
        FixClass.UNSAFE: "unsafe (migrate, or fix --unsafe)",
        FixClass.REPAIR: "to repair (--repair)",
        FixClass.MANUAL: "manual",
    }
    split = ", ".join(f"{classes[kind]} {way}" for kind, way in ways.items() if classes[kind])
    yield Line()
    yield Line(f"{counted(len(findings), 'finding')}: {split}.", "bold")


class Summary:
    """What changed, what was proven, what was not run, and what is left."""

    def __init__(self, outcome: Outcome, limit: int | None) -> None:
        self.outcome = outcome
        #: How many entries of one list to show.
        self.limit = limit
        self.is_cut = False

    def of_fixing(self) -> Iterator[Line]:
        yield from self._changes()
        yield from self._left()
        yield from self._closing()

    def of_migration(self) -> Iterator[Line]:
        yield from self._changes()
        yield from self._verdicts()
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

    def of_verification(self) -> Iterator[Line]:
        if not self.outcome.functions:
            yield Line("No function differs between the two versions.", "bold")
        yield from self._verdicts()
        yield from self._closing()

    def _section(self, title: str, entries: Sequence[str], style: str = "bold") -> Iterator[Line]:
        if not entries:
            return
        yield Line()
        yield Line(f"{title} ({len(entries)})", style)
        shown = entries if self.limit is None or len(entries) <= self.limit + 1 else entries[: self.limit]
        yield from (Line(f"  {entry}") for entry in shown)
        if len(shown) < len(entries):
            self.is_cut = True
            yield Line(f"  ... and {len(entries) - len(shown)} more", "dim")

    def _changes(self) -> Iterator[Line]:
        outcome, fixes = self.outcome, self.outcome.applied
        if not fixes:
            yield Line(
                f"Nothing to change in {counted(sum(not f.errors for f in outcome.files.values()), 'file')}.", "bold"
            )
            return
        verb = "Changed" if outcome.is_written else "Would change"
        yield Line(f"{verb} {counted(len(list(outcome.changed)), 'file')} with {counted(len(fixes), 'fix')}", "bold")
        yield Line(
            "  " + ", ".join(f"{rule} {number}" for rule, number in Counter(f.rule for f in fixes).most_common())
        )
        repairs = [self._made(fix) for fix in fixes if fix.fix_class is FixClass.REPAIR]
        yield from self._section("Repairs, which change results on purpose; lines as they were", repairs, "bold yellow")
        guesses = [self._made(fix) for fix in fixes if fix.needs is Proof.REAL_INPUTS]
        if not outcome.functions:
            yield from self._section(
                "Made on an assumption that you should check; lines as they were", guesses, "bold yellow"
            )

    def _verdicts(self) -> Iterator[Line]:
        results = self.outcome.functions
        yield from map(Line, self.outcome.remarks)
        if not results:
            return
        by_verdict = {verdict: [each for each in results if each.verdict is verdict] for verdict in Verdict}
        verified = by_verdict[Verdict.EQUAL] + by_verdict[Verdict.REPAIRED]
        yield Line()
        yield Line(
            f"Ran old against new for {counted(len(results), 'changed function')}{self._where(verified)}", "bold"
        )
        repaired = by_verdict[Verdict.REPAIRED]
        unchecked = sum(each.largest_error is None for each in repaired)
        details = {Verdict.REPAIRED: f"; {unchecked} with nothing to compare against" * bool(unchecked)}
        for verdict, group in by_verdict.items():
            lifted = sum(each.scope == "fragments" for each in group)
            remark = f"; {lifted} only as lifted-out statements" * bool(lifted) + details.get(verdict, "")
            if group:
                yield Line(f"  {verdict.value:<9} {len(group)}{remark}", "red" if verdict is Verdict.DIFFERS else "")
        yield from self._compiled(results)
        differing = [
            f"{self._named(each)}: {each.reason}" + f" (on {each.input})" * bool(each.input)
            for each in by_verdict[Verdict.DIFFERS]
        ]
        yield from self._section("Differs", differing, "bold red")
        wrong = [
            f"{self._named(each)}: {each.compilation.reason}"
            for each in results
            if each.compilation.status is Compiled.WRONG
        ]
        yield from self._section("Wrong under torch.compile", wrong, "bold red")
        unrun = [
            f"{self._named(each)}: {each.reason}" + f"; {each.advice}" * bool(each.advice)
            for each in by_verdict[Verdict.NOT_RUN]
        ]
        yield from self._section("Not run, so not verified", unrun, "bold yellow")
        found = {(each.path, each.line): each for result in results for each in result.compilation.breaks}.values()
        breaks = [f"{self.outcome.new_place(each.path, each.line)}: {each.explained}" for each in found]
        yield from self._section("Graph breaks that remain", list(dict.fromkeys(breaks)))

    def _where(self, verified: list[FunctionResult]) -> str:
        machine, on_gpu = self.outcome.machine, sum(each.device == "cuda" for each in verified)
        if not machine:
            return ""
        device = (
            "the CPU"
            if not on_gpu
            else str(machine["gpu"]) + f" ({len(verified) - on_gpu} on the CPU only)" * (on_gpu < len(verified))
        )
        original = f", the original on torch {machine['old_torch']}" if machine.get("old_torch") else ""
        return f" on {device}, torch {machine['torch']}{original}"

    def _compiled(self, results: list[FunctionResult]) -> Iterator[Line]:
        tried = [each.compilation for each in results if each.compilation.status is not Compiled.NOT_RUN]
        statuses = Counter(each.status for each in tried)
        if tried:
            split = ", ".join(f"{statuses[status]} {status.value}" for status in Compiled if statuses[status])
            yield Line(f"  compiled  {len(tried)} with {tried[0].backend}: {split}")
        for cure in dict.fromkeys(each.reason for each in tried if each.status is Compiled.UNAVAILABLE):
            yield Line(f"  Compiling fails on this machine, whatever the code: {cure}.", "yellow")

    def _left(self) -> Iterator[Line]:
        outcome = self.outcome
        held = outcome.held_back
        left = [(each, outcome.place_of(each)) for each in outcome.remaining]
        rolled = [
            self._entry(each, place, held[each.key].reason)
            for each, place in left
            if each.key in held and held[each.key].is_rolled_back
        ]
        yield from self._section("Rolled back", rolled, "bold red")
        left = [(each, place) for each, place in left if each.key not in held or not held[each.key].is_rolled_back]
        kernels = [
            self._entry(each, place, held[each.key].reason)
            for each, place in left
            if each.operator and each.key in held
        ]
        left = [(each, place) for each, place in left if not each.operator]
        repairs = [self._entry(each, place, each.message) for each, place in left if each.fix_class is FixClass.REPAIR]
        yield from self._section("Repairs that wait for --repair, because they change results", repairs, "bold yellow")
        unsafe = [
            self._entry(e, place, held[e.key].reason if e.key in held else e.note)
            for e, place in left
            if e.fix_class is FixClass.UNSAFE
        ]
        title = "Unsafe fixes that no run confirmed" if outcome.functions or held else "Unsafe fixes"
        yield from self._section(f"{title}; `fix --unsafe` makes them", unsafe)
        yield from self._section("Left for you", [*kernels, *self._manual([each for each, _ in left])])

    def _manual(self, findings: Sequence[Diagnostic]) -> list[str]:
        return [
            self._entry(each, self.outcome.place_of(each), "; ".join(filter(None, [each.message, each.note])))
            for each in findings
            if each.fix_class is FixClass.MANUAL
        ]

    def _closing(self) -> Iterator[Line]:
        outcome = self.outcome
        if self.is_cut or outcome.backup:
            yield Line()
        if self.is_cut:
            yield Line("--verbose lists them all.", "dim")
        if outcome.backup:
            source, target = (
                shlex.quote(each) for each in (f"{shown_path(outcome.backup)}/.", shown_path(outcome.root))
            )
            yield Line("Git could not restore some of these files, so their originals were kept. To get them back:")
            yield Line(f"  cp -R {source} {target}", is_command=True)

    def _made(self, fix: Diagnostic) -> str:
        return self._entry(fix, self.outcome.old_place(fix.path, fix.origin[0]), fix.note)

    def _named(self, result: FunctionResult) -> str:
        return f"{self.outcome.new_place(result.path, result.line)} {result.name}"

    @staticmethod
    def _entry(diagnostic: Diagnostic, place: Place, text: str) -> str:
        return f"{place} {diagnostic.rule}: {text}"
