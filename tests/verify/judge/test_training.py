"""Two runs of training agree, or part at a step."""

import math

import pytest

from torchlift.verify.judge.programs import Contest, Ending, ProgramResult, ProgramRun, Uncompared, Yardstick
from torchlift.verify.judge.training import Agreement, Departure, Quantity, compare_training
from torchlift.verify.worker.protocol.programs import Backward, Update

SAMPLE = tuple(range(1, 17))


def trace(losses, norm=1.0, sample=SAMPLE):
    return [
        each for step, loss in enumerate(losses) for each in (Backward(step, loss, None), Update(step, norm, sample))
    ]


def test_the_same_numbers_agree_as_far_as_both_go():
    assert compare_training(trace([3, 2, 1]), trace([3, 2])) == Agreement(2, 0.0)


@pytest.mark.parametrize(
    ("other", "step", "quantity"),
    [
        (trace([3, 2, 1.001]), 3, Quantity.LOSS),
        (trace([3, math.nan, 1]), 2, Quantity.LOSS),
        (trace([3, 2, 1], norm=1.01), 1, Quantity.GRADIENTS),
        (trace([3, 2, 1], sample=tuple(each + 0.01 for each in SAMPLE)), 1, Quantity.PARAMETERS),
        (trace([3, 2, 1])[::2], 1, Quantity.SEQUENCE),
    ],
)
def test_a_difference_is_placed(other, step, quantity):
    found = compare_training(trace([3, 2, 1]), other)
    assert isinstance(found, Departure) and (found.step, found.quantity) == (step, quantity)


def test_one_parameter_that_noise_moves_is_no_difference():
    assert compare_training(trace([3]), trace([3], sample=(1.5, *SAMPLE[1:]))) == Agreement(1, 0.0)


def test_rounding_that_grows_ends_the_comparison_and_a_jump_does_not():
    found = compare_training(trace([1] * 9), trace([1 + 1e-7 * 5**step for step in range(9)]))
    assert found.has_drifted and found.steps == 6 and found.largest_error < 1e-3
    assert compare_training(trace([1] * 3), trace([1 + 1e-7, 1 + 2e-7, 1.01])).step == 3
    assert compare_training(trace([1] * 4), trace([1 + 1e-6 * 15**step for step in range(4)])).step == 4


def test_a_reference_that_is_not_finite_shows_nothing():
    assert compare_training(trace([math.nan]), trace([math.nan])) is None


RAN, CUT, EARLY, LATE = (
    ProgramRun(ending, steps)
    for ending, steps in ((Ending.FINISHED, 9), (Ending.STOPPED, 5), (Ending.FAILED, 1), (Ending.FAILED, 9))
)


@pytest.mark.parametrize(
    ("before", "after", "finding", "verdict"),
    [
        (RAN, RAN, Agreement(9, 0.0), "equal"),
        (EARLY, RAN, Agreement(9, 0.0), "repaired"),
        (EARLY, RAN, Departure(2, Quantity.LOSS), "differs"),
        (RAN, LATE, Agreement(9, 0.0), "differs"),
        (EARLY, LATE, Agreement(9, 0.0), "not-run"),
        (LATE, CUT, Agreement(5, 0.0), "not-run"),
        (RAN, RAN, Uncompared.UNREPEATABLE, "not-run"),
        (EARLY, ProgramRun(Ending.STALLED), Uncompared.NO_STEPS, "not-run"),
    ],
)
def test_the_verdict_claims_no_more_than_was_run(before, after, finding, verdict):
    contest = Contest(Yardstick.OLD_RULES, before, after, finding)
    assert ProgramResult(("train",), before, after, contest).verdict.value == verdict


@pytest.mark.parametrize(
    ("losses", "step"),
    [([[1], [2]], None), ([[1], [math.nan], [math.inf]], 2), ([[math.inf], [1]], None), ([[1, 1], [math.nan, 1]], 2)],
)
def test_a_run_diverges_where_its_loss_never_comes_back(losses, step):
    trace = [Backward(number, loss, None) for number, own in enumerate(losses) for loss in own]
    assert ProgramRun(trace=trace).diverges_at == step
