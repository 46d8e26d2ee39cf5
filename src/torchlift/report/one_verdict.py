"""One function's verdict: at length for review, and in a sentence for the editor."""

from __future__ import annotations

from collections.abc import Iterator

from torchlift.analysis.project.files import Project
from torchlift.report.places import place_in
from torchlift.report.text import Line, counted
from torchlift.report.words.compiling import compile_text
from torchlift.report.words.verdicts import (
    advice_text,
    basis_texts,
    device_text,
    example_text,
    input_text,
    note_texts,
    reason_text,
    reason_with_input,
)
from torchlift.source.lines import split_lines
from torchlift.verify import Compilation, Compiled, Extent, FunctionResult, Verdict

_VERDICT_STYLES = {Verdict.DIFFERS: "bold red", Verdict.NOT_RUN: "bold yellow"}


def verdict_lines(result: FunctionResult, *, needs_real_inputs: bool) -> Iterator[Line]:
    heading = f"{result.name}: {result.verdict.value}"
    if result.runs and result.verdict is not Verdict.NOT_RUN:
        heading += f", in {counted(result.runs, 'run')} on {device_text(result.device)}"
    yield Line(heading, _VERDICT_STYLES.get(result.verdict, "bold green"))
    facts = []
    if result.extent is Extent.FRAGMENTS:
        facts.append("only the changed statements ran, lifted out")
    facts.append(reason_text(result))
    if result.counterexample:
        facts.append(f"on {input_text(result)}")
    facts += [f"  {line}" for line in example_text(result).splitlines()]
    facts.append(advice_text(result))
    if result.is_unchecked:
        facts.append("it runs, but there was nothing to compare it with")
    if needs_real_inputs and result.runs and not any(each.on_real_inputs for each in result.confirmations):
        facts.append("the inputs were made up, so they say nothing about what the fix assumes")
    facts += [f"compared with {each}" for each in basis_texts(result)]
    yield from (Line(f"  {fact}") for fact in (*facts, *note_texts(result)) if fact)


def repair_example(result: FunctionResult) -> Line:
    """From a comparison that was not told of the repair."""
    if result.counterexample:
        return Line(f"  for example, on {input_text(result)}: {reason_text(result)}", "bold")
    return Line("  no input that was tried shows what the repair changes")


def compiled_lines(result: FunctionResult, old: Project, new: Project) -> Iterator[Line]:
    if result.compilation_before is None:
        yield Line(f"  not compiled: {compile_text(result.compilation.reason)}")
        return
    yield from _compiled("without the fix", result.compilation_before, old)
    yield from _compiled("with the fix", result.compilation, new)


def _compiled(when: str, compilation: Compilation, project: Project) -> Iterator[Line]:
    heading = f"  compiled {when}: {compilation.status.value}"
    if compilation.reason and not compilation.breaks:
        heading += f" ({compile_text(compilation.reason)})"
    yield Line(heading, "red" if compilation.status is Compiled.WRONG else "")
    for (path, line), cause in {(each.path, each.line): each.cause for each in compilation.breaks}.items():
        text = project.text(path)
        yield Line(f"    {place_in(path, text, line)}: {compile_text(cause)}")
        # The line is counted in a version that is not on disk.
        yield from (Line(f"      {code.strip()}", "dim") for code in split_lines(text)[line - 1 : line])


def verdict_sentence(result: FunctionResult, versions: str, *, is_one_version: bool, has_own_lines: bool) -> str:
    """The outcome comes first, since a notification may show only its first line.

    `versions` says what was compared. `has_own_lines` is False where the compiled text is not the one in the editor.
    """
    outcome = "runs" if result.verdict is Verdict.EQUAL and is_one_version else result.verdict.value
    compiled = ""
    if result.verdict is not Verdict.NOT_RUN:
        outcome += f" on {device_text(result.device)}"
        if result.extent is Extent.FRAGMENTS:
            outcome += ", only as lifted-out statements"
        if result.is_unchecked:
            outcome += ", with nothing to compare against"
        compiled = _compiled_clause(result, has_own_lines)
    parts = [f"{result.name}: {outcome}, {versions}", reason_with_input(result), compiled]
    return "; ".join(filter(None, [*parts, *note_texts(result), advice_text(result)]))


def _compiled_clause(result: FunctionResult, has_own_lines: bool) -> str:
    compilation = result.compilation
    detail = compile_text(compilation.reason)
    if compilation.status is Compiled.NOT_RUN:
        return f"not compiled: {detail}" if detail else "not compiled"
    if compilation.breaks:
        first = compilation.breaks[0]
        detail = compile_text(first.cause)
        if has_own_lines or first.path != result.path:
            detail = f"{first.path.name}:{first.line}: {detail}"
    clause = f"compiled with {compilation.backend}: {compilation.status.value}"
    return f"{clause} ({detail})" if detail else clause
