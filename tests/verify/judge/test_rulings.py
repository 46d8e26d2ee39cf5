"""What one scenario shows, and what is then advised."""

import math

import pytest

from records import LINE, RESULT, numbers, raised, returning
from torchlift.verify.judge.advice import advise
from torchlift.verify.judge.evidence import Evidence
from torchlift.verify.judge.reasons import (
    Advice,
    BackwardRaises,
    DrawsDiffer,
    NewRaises,
    NotRun,
    Obstacle,
    RaisesInHalf,
    SameValues,
    SourceLine,
    StandInResult,
    StillRaises,
)
from torchlift.verify.judge.rulings import (
    Agreed,
    Disagreed,
    Runs,
    Unchecked,
    Undecided,
    rule_on,
    rule_on_new_alone,
)
from torchlift.verify.judge.terms import Terms
from torchlift.verify.worker.protocol.failures import Cause, Failure
from torchlift.verify.worker.protocol.inputs import Scenario, Style, TensorSpec
from torchlift.verify.worker.protocol.jobs import Device, Intent
from torchlift.verify.worker.protocol.replies import Generator, OldRule
from torchlift.verify.worker.protocol.snapshots import Part, StandIn, Where

PLAIN = Scenario({}, is_plain=True)
ONE, TWO = returning(numbers(1)), returning(numbers(2))
MISSING = Failure(Cause.NOT_INSTALLED, "cv2")


def ruled(old, new, scenario=PLAIN, intent=None, repeated=None, **terms):
    repairs = {LINE.file: {LINE.line: {intent}}} if intent else {}
    return rule_on(Runs(scenario, old, new, repeated=repeated), Terms(repairs=repairs, **terms))


def with_gradient(value):
    return returning(numbers(1, requires_grad=True), gradients={Where(Part.GRADIENT, "x"): numbers(value)})


def drawing(result, next_number):
    return returning(
        numbers(result), drew=frozenset({Generator.TORCH_CPU}), next_draws={Generator.TORCH_CPU: next_number}
    )


def test_equal_records_agree_and_others_do_not():
    assert isinstance(ruled(ONE, ONE), Agreed) and not ruled(ONE, ONE).is_repaired
    assert ruled(ONE, TWO).difference.where == RESULT


def test_an_input_that_the_original_refuses_shows_nothing():
    assert ruled(raised(), TWO) == Undecided()


def test_a_new_exception_differs_unless_it_is_for_want_of_something_here():
    assert ruled(ONE, raised()) == Disagreed(NewRaises(raised()), ONE)
    assert ruled(ONE, MISSING) == Undecided(MISSING)


def test_an_old_rule_is_not_held_against_a_line_that_no_fix_touched():
    carried = returning(numbers(1), old_rules=frozenset({OldRule.BYTE_MASKS}))
    assert ruled(carried, raised()) == Undecided(StillRaises(raised()))
    assert ruled(carried, ONE).is_repaired and ruled(carried, ONE).bases == {OldRule.BYTE_MASKS}


def test_gradients_count_unless_a_repair_is_about_them():
    old, new = with_gradient(1), with_gradient(2)
    assert ruled(old, new).difference.where.part is Part.GRADIENT
    assert ruled(old, new, intent=Intent.SAME_VALUES).bases == {SameValues()}
    assert isinstance(ruled(ONE, TWO, intent=Intent.SAME_VALUES), Disagreed)


def test_a_backward_pass_that_now_fails_differs():
    new = returning(numbers(1, requires_grad=True), backward_failure=raised())
    assert ruled(with_gradient(1), new).difference == BackwardRaises(raised())


@pytest.mark.parametrize(
    ("intent", "is_across_versions"),
    [(Intent.UNSTATED, False), (Intent.OLD_PYTORCH, False), (Intent.WRITES_LAND, True)],
)
def test_a_repair_that_no_run_can_show_is_unchecked(intent, is_across_versions):
    assert ruled(ONE, TWO, intent=intent, is_across_versions=is_across_versions) == Unchecked(ONE, TWO)


def test_an_original_that_differs_from_itself_decides_nothing():
    assert ruled(ONE, TWO, repeated=returning(numbers(3))) == Undecided(Obstacle.UNSTABLE_ORIGINAL)
    assert isinstance(ruled(ONE, TWO, repeated=ONE), Disagreed)


def test_the_generator_must_be_left_as_it_was():
    assert ruled(drawing(1, 0.1), drawing(1, 0.2)).difference == DrawsDiffer()
    assert isinstance(ruled(drawing(1, 0.1), drawing(1, 0.2), repeated=drawing(1, 0.3)), Agreed)


def test_other_draws_on_an_unusual_input_neither_confirm_nor_differ():
    ruling = ruled(drawing(1, 0.1), drawing(2, 0.2), Scenario({}, Style(dtype="float64")))
    assert ruling.shortfall is Obstacle.OTHER_DRAWS


def test_nan_and_stand_ins_confirm_nothing():
    nan, stand_in = returning(numbers(math.nan)), StandIn("cv2.imread()", MISSING)
    assert ruled(nan, nan) == Undecided(Obstacle.ONLY_NAN)
    assert ruled(returning(stand_in), returning(stand_in)) == Undecided(StandInResult(stand_in))


def test_only_an_original_that_is_at_fault_is_repaired():
    assert rule_on_new_alone(raised(), ONE) == Unchecked(raised(), ONE)
    assert rule_on_new_alone(MISSING, ONE) == Undecided()


def test_evidence_keeps_checked_and_unchecked_lines_apart():
    evidence = Evidence()
    evidence.add(Unchecked(raised(), ONE), PLAIN, Device.CPU)
    assert (evidence.unchecked_new, evidence.agreed_new, evidence.is_repaired) == ({LINE}, set(), True)
    evidence.add(ruled(ONE, ONE), Scenario({}, is_real=True), Device.SIMULATED)
    assert evidence.agreed_new == evidence.real_new == {LINE} and len(evidence.working) == 2


@pytest.mark.parametrize(
    ("cause", "advice"),
    [
        (Failure(Cause.CALL_TIME, "10"), Advice.MORE_TIME),
        (Failure(Cause.UNSET_GLOBAL, "net", because=Failure(Cause.STAND_IN, "cv2", because=MISSING)), Advice.INSTALL),
        (StillRaises(raised()), Advice.MEND_FIRST),
        (Obstacle.UNSTABLE_ORIGINAL, Advice.SEED),
        # The words of the user's own error decide nothing.
        (raised("name 'seconds' is not defined", "NameError"), Advice.REAL_INPUTS),
        (raised("the plug-in is not installed", "ValueError"), Advice.REAL_INPUTS),
    ],
)
def test_advice_follows_the_cause(cause, advice):
    reason = NotRun(SourceLine(None, 3), cause, None, 1, 0)
    assert advise(reason, is_top_level=False, is_in_notebook=False) is advice
    after_a_run = advise(reason, is_top_level=False, is_in_notebook=False, has_command=True)
    assert after_a_run is (Advice.EXAMPLE if advice is Advice.REAL_INPUTS else advice)


@pytest.mark.parametrize("cause", [Cause.CALL_TIME, Cause.PROMPT, Cause.EXITED])
def test_a_new_version_that_does_not_return_differs(cause):
    failure = Failure(cause, is_circumstance=True)
    assert ruled(ONE, failure) == Disagreed(NewRaises(failure), ONE)


def test_running_out_of_time_is_no_hang_where_the_original_was_slow():
    failure = Failure(Cause.CALL_TIME, is_circumstance=True)
    assert ruled(returning(numbers(1), was_slow=True), failure) == Undecided(failure)


def test_an_empty_batch_confirms_nothing_alone():
    evidence, empty = Evidence(), Scenario({"x": TensorSpec((0, 4))})
    evidence.add(ruled(ONE, ONE), empty, Device.CPU)
    assert not evidence.agreed_new


def test_raising_in_half_is_only_noted_for_code_that_numpy_refuses():
    in_half = Scenario({}, Style(dtype="float16"))
    assert isinstance(ruled(ONE, raised(), in_half), Disagreed)
    assert ruled(ONE, raised(), in_half, needs_numpy_adapted=True).notes == {RaisesInHalf(raised())}
