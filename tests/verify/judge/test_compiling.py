"""From what the compiler did to a status, and whether an edit gained anything."""

from pathlib import Path

import pytest

from records import numbers, raised, returning
from torchlift.verify.judge.compiling import judge_compilation
from torchlift.verify.judge.gains import Setback, why_no_gain
from torchlift.verify.judge.verdicts import Compiled
from torchlift.verify.worker.protocol.failures import Cause, Failure, Place
from torchlift.verify.worker.protocol.replies import (
    Break,
    BreakKind,
    CompiledRun,
    CompileReport,
    MachineFault,
    Mode,
    Unavailable,
)

PATH = Path("a.py")
EAGER = returning(numbers(1))
WHOLE = CompiledRun(EAGER, graphs=1, runs=1)


def judged(default, fullgraph=WHOLE):
    report = CompileReport(EAGER, {Mode.FULLGRAPH: fullgraph, Mode.DEFAULT: default})
    return judge_compilation(report, "aot_eager", lambda place: (PATH, place.line if place else 1))


def broken_at(line):
    found = (Break(BreakKind.BRANCH, Place("a.py", line), "branch"),)
    return judged(CompiledRun(EAGER, found, graphs=2, runs=2), CompiledRun(raised(), found))


@pytest.mark.parametrize(
    ("run", "status"),
    [
        (WHOLE, Compiled.ONE_GRAPH),
        (CompiledRun(EAGER), Compiled.NOT_RUN),
        (CompiledRun(EAGER, graphs=2, runs=2), Compiled.BREAKS),
        (CompiledRun(returning(numbers(2)), graphs=1, runs=1), Compiled.WRONG),
        (CompiledRun(Failure(Cause.CALL_TIME, "30")), Compiled.NOT_RUN),
        (CompiledRun(raised(), unavailable=Unavailable(MachineFault.TRITON_MISSING)), Compiled.UNAVAILABLE),
    ],
)
def test_the_worse_mode_gives_the_status(run, status):
    assert judged(run).status is status


def test_a_break_gains_only_by_leaving_the_edited_line():
    texts = "a\nb\nc\n", "a\nB\nc\n"
    assert why_no_gain(broken_at(2), judged(WHOLE), PATH, *texts) is None
    assert why_no_gain(broken_at(2), broken_at(3), PATH, *texts) is None
    assert why_no_gain(broken_at(2), broken_at(2), PATH, *texts).setback is Setback.NO_BREAK_GONE
    assert why_no_gain(broken_at(2), judged(CompiledRun(raised())), PATH, *texts).setback is Setback.NOW_RAISES
