"""Whatever the verifier can find has its words."""

from pathlib import Path

import pytest

from records import LINE, numbers
from torchlift.migrate.results import HeldBack, Unconfirmed
from torchlift.report.words import compiling, failures, migration, values, verdicts
from torchlift.verify.judge.gains import NoGain, Setback
from torchlift.verify.judge.reasons import Advice, Aspect, Caveat, NotWhole, Obstacle, ValuesDiffer
from torchlift.verify.judge.verdicts import FunctionResult, GraphBreak, NotCompiled
from torchlift.verify.worker.protocol.failures import Cause, Failure
from torchlift.verify.worker.protocol.replies import Break, BreakKind, MachineFault, Mode, OldRule, Unavailable
from torchlift.verify.worker.protocol.snapshots import Part, Where


def result(**fields):
    return FunctionResult(Path("a.py"), "f", 1, **fields)


SAYINGS = {
    Cause: lambda each: failures.failure_text(Failure(each, "detail", "Error")),
    Part: lambda each: values.values_text(ValuesDiffer(Where(each, "x"), Aspect.PRESENCE, None, numbers(1))),
    Obstacle: lambda each: verdicts.reason_text(result(reason=NotWhole(each))),
    Advice: lambda each: verdicts.advice_text(result(advice=each)),
    Caveat: lambda each: verdicts.note_texts(result(notes={each}))[0],
    OldRule: lambda each: verdicts.basis_texts(result(bases={each}))[0],
    BreakKind: lambda each: compiling.break_text(GraphBreak(Path(), 1, Break(each, LINE, "headline"), Mode.DEFAULT)),
    MachineFault: lambda each: compiling.compile_text(Unavailable(each)),
    NotCompiled: compiling.compile_text,
    Unconfirmed: lambda each: migration.held_back_text(HeldBack(None, each)),
    Setback: lambda each: migration.held_back_text(HeldBack(None, NoGain(each, NotCompiled.NEEDS_GPU))),
}


@pytest.mark.parametrize("kind", SAYINGS, ids=lambda kind: kind.__name__)
def test_each_member_has_a_sentence_of_its_own(kind):
    sentences = {SAYINGS[kind](each) for each in kind}
    assert all(sentences) and len(sentences) == len(kind)


def test_the_users_text_is_no_template():
    failure = Failure(Cause.UNSET_GLOBAL, "{x}", because=Failure(Cause.RAISED, "{detail}", "KeyError", LINE, cell=2))
    assert failures.failure_text(failure) == "`{x}` could not be set up: KeyError: {detail} (a.py:cell 2:3)"


@pytest.mark.parametrize("name", ["torchlift_worker.sandbox.stubs.Stub", "Stub"])
def test_a_stand_in_is_not_called_by_its_class(name):
    failure = Failure(Cause.RAISED, f"{name} is not a Module subclass", "TypeError", is_circumstance=True)
    assert failures.failure_text(failure) == "TypeError: a stand-in is not a Module subclass"
