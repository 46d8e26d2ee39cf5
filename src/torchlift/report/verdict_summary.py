"""The summary of a command that ran the code: what was proven, what was not run, and what was not kept."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from torchlift.analysis.project.entry_points import training_command
from torchlift.report.commands import quoted
from torchlift.report.places import shown_path
from torchlift.report.summary import Summary
from torchlift.report.text import Line, aligned, counted
from torchlift.report.words.compiling import break_text, compile_text
from torchlift.report.words.migration import held_back_text, remark_texts
from torchlift.report.words.program import command_text, facts, headline
from torchlift.report.words.speed import speed_account
from torchlift.report.words.verdicts import advice_text, example_text, note_texts, reason_text, reason_with_input
from torchlift.rewrite.results import Diagnostic
from torchlift.rewrite.rules import FixClass, Severity
from torchlift.verify import Compiled, Device, Extent, FunctionResult, SpeedResult, Verdict

_EXAMPLES_SHOWN = 2


class VerdictSummary(Summary):
    def of_migration(self) -> Iterator[Line]:
        yield from self._program()
        yield from self._speed()
        yield from self._changes()
        yield from self._for_compiler()
        yield from self._verdicts()
        yield from self._not_kept()
        yield from self._invitation()
        yield from self._closing()

    def of_verification(self) -> Iterator[Line]:
        yield from self._program()
        if not self.outcome.functions:
            yield Line("No function differs between the two versions.", "bold")
        yield from self._verdicts()
        yield from self._closing()

    def _program(self) -> Iterator[Line]:
        program = self.outcome.program
        if program is None:
            return
        yield Line(f"{headline(program)}: `{command_text(program)}`", "bold red" if program.is_wrong else "bold")
        yield from (Line(f"  {about:<7} {text}") for about, text in facts(self.outcome, program))
        yield Line()

    def _speed(self) -> Iterator[Line]:
        account = speed_account(self.outcome)
        if account is None:
            return
        yield Line(account.headline, "bold")
        yield from (Line(f"  {row}", is_command=True) for row in aligned(account.table))
        yield from (Line(f"  {text}") for text in account.remarks)
        for title, entries in account.lists.items():
            yield from self._section(title, entries, whole=True)
        yield Line()

    def _for_compiler(self) -> Iterator[Line]:
        """A verdict is about eager runs, so what these fixes do to compiled ones is said apart, once for each kind."""
        if not (self.outcome.survey or self.outcome.speed):
            return
        alike: dict[tuple[str, str], list[Diagnostic]] = {}
        for fix in self.outcome.applied:
            if fix.severity is Severity.GRAPH_BREAK and fix.fix_class is FixClass.UNSAFE and not fix.setting:
                alike.setdefault((fix.rule, fix.note), []).append(fix)
        entries = [
            self._made(first) + (f" (and {counted(len(others), 'more place')})" if others else "")
            for first, *others in alike.values()
            if first.note
        ]
        yield from self._section("Made for the compiler; lines as they were", entries)

    def _invitation(self) -> Iterator[Line]:
        """Many faults show only in a run, so verdicts on functions must not pass for one on the program."""
        if self.outcome.program or self.outcome.sources is None or not self.outcome.files:
            return
        command = training_command(self.outcome.sources)
        yield Line()
        yield Line("The program itself was not run. To see whether it trains, and to mend what stops it:", "bold")
        root = shown_path(self.outcome.root)
        move = f"cd {quoted(root)} && " if command and root != "." else ""
        flag = "--compile " if self.outcome.survey else ""
        yield Line(
            f"  {move}torchlift migrate {flag}--run {quoted(command) if command else 'COMMAND'}", is_command=True
        )

    def _verdicts(self) -> Iterator[Line]:
        results = self.outcome.functions
        program = self.outcome.program
        yield from map(Line, remark_texts(self.outcome.remarks, told_of=program.commands if program else ()))
        if not results:
            return
        yield Line()
        yield Line(f"Ran old against new for {counted(len(results), 'changed function')}{self._where()}", "bold")
        unchecked = [each for each in results if each.is_unchecked]
        for verdict in Verdict:
            if group := [each for each in self._with(verdict) if not each.is_unchecked]:
                yield _tally(verdict.value, group)
            if verdict is Verdict.REPAIRED and unchecked:
                yield _tally("unchecked", unchecked)
        yield from _compile_tally(results)
        differing = [self._about(each, reason_with_input(each)) for each in self._with(Verdict.DIFFERS)]
        yield from self._section("Differs", differing, "bold red")
        yield from self._examples()
        miscompiled = (each for each in results if each.compilation.status is Compiled.WRONG)
        wrong = [self._about(each, compile_text(each.compilation.reason)) for each in miscompiled]
        yield from self._section("Wrong under torch.compile", wrong, "bold red")
        running = [self._about(each, *note_texts(each)) for each in unchecked]
        yield from self._section("Unchecked: these run, with nothing to compare against", running, "bold yellow")
        unrun = [self._about(each, reason_text(each), advice_text(each)) for each in self._with(Verdict.NOT_RUN)]
        yield from self._section("Not run, so not verified", unrun, "bold yellow")
        yield from self._partly_run()
        found = {(each.path, each.line): each for result in results for each in result.compilation.breaks}.values()
        breaks = [f"{self.outcome.new_place(each.path, each.line)}: {break_text(each)}" for each in found]
        if not isinstance(self.outcome.speed, SpeedResult):  # the step's own are listed, with its settings in force
            yield from self._section("Graph breaks that remain", list(dict.fromkeys(breaks)))

    def _examples(self) -> Iterator[Line]:
        illustrated = [each for each in self._with(Verdict.DIFFERS) if example_text(each)]
        shown = illustrated if self.limit is None else illustrated[:_EXAMPLES_SHOWN]
        self.is_cut |= len(shown) < len(illustrated)
        for result in shown:
            yield Line()
            yield Line(f"To see how {result.name} differs, run this in each version:", "bold")
            yield from (Line(line, is_command=True) for line in example_text(result).splitlines())

    def _partly_run(self) -> Iterator[Line]:
        """The tally counts them, so only `--verbose` names them."""
        partly = [each for each in self._with(Verdict.EQUAL, Verdict.REPAIRED) if each.extent is Extent.FRAGMENTS]
        if self.limit is None:
            entries = [self._about(each, reason_text(each)) for each in partly]
            yield from self._section("Ran only as lifted-out statements", entries)

    def _with(self, *verdicts: Verdict) -> list[FunctionResult]:
        return [each for each in self.outcome.functions if each.verdict in verdicts]

    def _where(self) -> str:
        environment, verified = self.outcome.environment, self._with(Verdict.EQUAL, Verdict.REPAIRED)
        if environment is None:
            return ""
        off_cpu = sum(each.device not in (None, Device.CPU) for each in verified)
        device = environment.accelerator.name if off_cpu and environment.accelerator else "the CPU"
        if 0 < off_cpu < len(verified):
            device += f" ({len(verified) - off_cpu} on the CPU only)"
        original = f", the original on torch {environment.old_torch}" if environment.old_torch else ""
        return f" on {device}, torch {environment.torch}{original}"

    def _about(self, result: FunctionResult, *texts: str) -> str:
        named = f"{self.outcome.new_place(result.path, result.line)} {result.name}"
        return f"{named}: {'; '.join(filter(None, texts))}" if any(texts) else named

    def _not_kept(self) -> Iterator[Line]:
        held, remaining = self.outcome.held_back, self.outcome.remaining

        def explained(finding: Diagnostic) -> str:
            return self._left_entry(finding, held_back_text(held[finding.key]) if finding.key in held else finding.note)

        rolled_back = {key for key, each in held.items() if each.is_rolled_back}
        yield from self._section(
            "Rolled back", [explained(each) for each in remaining if each.key in rolled_back], "bold red"
        )
        remaining = [each for each in remaining if each.key not in rolled_back]
        kernels = [explained(each) for each in remaining if each.operator and each.key in held]
        remaining = [each for each in remaining if not each.operator]
        yield from self._waiting_repairs(remaining)
        yield from self._waiting_settings([each for each in remaining if each.key not in held])
        remaining = [each for each in remaining if not each.setting or each.key in held]
        title = "Unsafe fixes that no run confirmed" if self.outcome.functions or held else "Unsafe fixes"
        unsafe = [explained(each) for each in remaining if each.fix_class is FixClass.UNSAFE]
        yield from self._section(f"{title}; `fix --unsafe` makes them", unsafe)
        yield from self._section("Left for you", [*kernels, *self._manual(remaining)])


def _tally(name: str, group: list[FunctionResult]) -> Line:
    text = f"  {name:<9} {len(group)}"
    if lifted := sum(each.extent is Extent.FRAGMENTS for each in group):
        text += f"; {lifted} only as lifted-out statements"
    return Line(text, "red" if group[0].verdict is Verdict.DIFFERS else "")


def _compile_tally(results: list[FunctionResult]) -> Iterator[Line]:
    tried = [each.compilation for each in results if each.compilation.status is not Compiled.NOT_RUN]
    statuses = Counter(each.status for each in tried)
    if tried:
        split = ", ".join(f"{statuses[status]} {status.value}" for status in Compiled if statuses[status])
        yield Line(f"  compiled  {len(tried)} with {tried[0].backend}: {split}")
    for cure in dict.fromkeys(compile_text(each.reason) for each in tried if each.status is Compiled.UNAVAILABLE):
        yield Line(f"  Compiling fails on this machine, whatever the code: {cure}.", "yellow")
