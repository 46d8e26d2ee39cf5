"""One self-contained page, to attach to a pull request."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from html import escape
from pathlib import Path

from torchlift import __version__
from torchlift.report.curves import loss_plots
from torchlift.report.diff import text_diff
from torchlift.report.outcome import Outcome
from torchlift.report.places import Place
from torchlift.report.text import counted
from torchlift.report.words.compiling import break_text, compile_text
from torchlift.report.words.migration import held_back_text
from torchlift.report.words.program import ProgramWords, command_text, facts, headline
from torchlift.report.words.speed import speed_account
from torchlift.report.words.verdicts import (
    advice_text,
    basis_texts,
    device_text,
    example_text,
    input_text,
    note_texts,
    reason_text,
)
from torchlift.source.lines import split_lines
from torchlift.verify import Compilation, Compiled, Environment, Extent, FunctionResult, Verdict

_WORST_FIRST = [Verdict.DIFFERS, Verdict.NOT_RUN, Verdict.REPAIRED, Verdict.EQUAL]
_STYLE = """
:root { color-scheme: light dark; --line: #8884; --good: #1a7f37; --bad: #cf222e; --warn: #9a6700; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 68rem; margin: 2rem auto; padding: 0 1rem; }
h1 { margin-bottom: 0; } h2 { margin-top: 2rem; } .dim { opacity: .7; }
details { border: 1px solid var(--line); border-radius: 6px; margin: .6rem 0; }
summary { padding: .5rem .8rem; cursor: pointer; overflow-wrap: anywhere; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .15rem 1rem; margin: .2rem .8rem .8rem; }
dt { opacity: .7; } dd { margin: 0; overflow-wrap: anywhere; } li { overflow-wrap: anywhere; }
pre { margin: 0; padding: .5rem 0; border-top: 1px solid var(--line); overflow-x: auto; font-size: 13px; }
pre span { display: block; padding: 0 .8rem; min-width: max-content; }
.added { background: #2da44e26; } .removed { background: #cf222e26; }
.tag { color: #fff; background: #656d76; border-radius: 1em; padding: .1em .7em; font-size: 13px; white-space: nowrap; }
.equal, .repaired, .one-graph { background: var(--good); } .differs, .wrong { background: var(--bad); }
.not-run, .breaks { background: var(--warn); }
td { padding: .1rem 1.2rem .1rem 0; } tr:first-child { opacity: .7; }
figure { margin: .8rem; } svg { max-width: 100%; } svg text { fill: currentColor; font-size: 12px; }
svg path { fill: none; stroke: var(--line); } polyline { fill: none; stroke: currentColor; stroke-linejoin: round; }
.old { color: #54aeff; stroke-width: 5; } .new { color: #bc4c00; stroke-width: 1.5; stroke-dasharray: 5 3; }
"""


def html_report(outcome: Outcome) -> str:
    results = sorted(outcome.functions, key=lambda each: _WORST_FIRST.index(each.verdict))
    verdicts = Counter(each.verdict for each in results)
    left = [
        f"{outcome.place_of(each)} {each.rule} ({each.fix_class.value}): "
        + (held_back_text(outcome.held_back[each.key]) if each.key in outcome.held_back else each.message)
        for each in outcome.remaining
    ]
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        f"<title>torchlift: {escape(outcome.root.name)}</title><style>{_STYLE}</style>",
        f"<h1>{escape(outcome.root.name)}</h1>",
        f'<p class="dim">torchlift {__version__}, {escape(_setting(outcome.environment))}</p>',
        _program(outcome),
        _speed(outcome),
        f"<p>{counted(len(results), 'changed function')}: ",
        *(_tag(verdict.value, f"{number} {verdict.value}") for verdict, number in verdicts.items()),
        "</p>",
        *(_function(outcome, each) for each in results),
        _list("Left to do", left),
        _list("Errors", [f"{outcome.error_place(each)}: {each.cause}" for each in outcome.errors]),
        "</html>\n",
    ]
    return "\n".join(parts)


def _program(outcome: Outcome) -> str:
    program = outcome.program
    if program is None:
        return '<p class="dim">The program itself was not run.</p>'
    rows = "".join(f"<dt>{about}</dt><dd>{escape(text)}</dd>" for about, text in facts(outcome, program))
    title = f"<b>{headline(program)}</b>: <code>{escape(command_text(program))}</code>"
    plots = loss_plots(program.contest, ProgramWords(outcome).reference(program.contest))
    tag = _tag(program.verdict.value, program.verdict.value)
    return f"<details open><summary>{tag} {title}</summary><dl>{rows}</dl>{plots}</details>"


def _speed(outcome: Outcome) -> str:
    account = speed_account(outcome)
    if account is None:
        return ""
    rows = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in account.table)
    remarks = "".join(f"<p>{escape(each)}</p>" for each in account.remarks)
    lists = "".join(_list(title, entries) for title, entries in account.lists.items())
    return f"<h2>{escape(account.headline)}</h2><table>{rows}</table>{remarks}{lists}"


def _setting(environment: Environment | None) -> str:
    if environment is None:
        return "nothing was run"
    setting = f"torch {environment.torch}, {environment.accelerator.name if environment.accelerator else 'no GPU used'}"
    return f"{setting}, the original on torch {environment.old_torch}" if environment.old_torch else setting


def _tag(style: str, text: str) -> str:
    return f'<span class="tag {style}">{escape(text)}</span>'


def _list(title: str, entries: list[str]) -> str:
    return f"<h2>{title}</h2><ul>{''.join(f'<li>{escape(each)}</li>' for each in entries)}</ul>" if entries else ""


def _function(outcome: Outcome, result: FunctionResult) -> str:
    compiled = result.compilation.status
    tags = [_tag(result.verdict.value, result.verdict.value)]
    if result.extent is Extent.FRAGMENTS:
        tags.append(_tag("", "lifted-out statements only"))
    if result.is_unchecked:
        tags.append(_tag("", "unchecked"))
    if compiled is not Compiled.NOT_RUN:
        tags.append(_tag(compiled.value, compiled.value))
    has_agreed = result.runs and result.largest_error is not None
    known = {
        "Why": [reason_text(result)],
        "Input": [input_text(result)],
        "To run it": [advice_text(result)],
        "Runs that agree": [f"{result.runs} on {device_text(result.device)}" if has_agreed and result.device else ""],
        "Reached through": [result.through or ""],
        "Largest error": ["" if result.largest_error is None else f"{result.largest_error:.3g}"],
        "Compared with": basis_texts(result),
        "Notes": note_texts(result),
        "Graph breaks before": _breaks(result.compilation_before, outcome.old_place),
        "Graph breaks after": _breaks(result.compilation, outcome.new_place),
    }
    rows = (f"<dt>{name}</dt><dd>{'<br>'.join(map(escape, texts))}</dd>" for name, texts in known.items() if any(texts))
    example = example_text(result)
    blocks = (f"<pre>{escape(example)}</pre>" if example else "") + _diff(result)
    place = str(outcome.new_place(result.path, result.line))
    heading = f'<b>{escape(result.name)}</b> <span class="dim">{escape(place)}</span>'
    return f"<details open><summary>{' '.join(tags)} {heading}</summary><dl>{''.join(rows)}</dl>{blocks}</details>"


def _breaks(compilation: Compilation | None, place: Callable[[Path, int], Place]) -> list[str]:
    if compilation is None:
        return []
    if compilation.breaks:
        return [
            f"{place(each.path, each.line)} ({each.mode.value} mode): {break_text(each)}" for each in compilation.breaks
        ]
    if compilation.status is Compiled.ONE_GRAPH:
        return [f"none, with {compilation.backend}"]
    return [f"{compilation.status.value}: {compile_text(compilation.reason)}"]


def _diff(result: FunctionResult) -> str:
    lines: Iterable[str] = split_lines(text_diff("", result.old_text, result.new_text))[2:]
    styles = {"+": "added", "-": "removed"}
    spans = (
        f'<span class="{styles.get(line[0], "")}">{"…" if line[0] == "@" else escape(line.rstrip()) or " "}</span>'
        for line in lines
    )
    return f"<pre>{''.join(spans)}</pre>"
