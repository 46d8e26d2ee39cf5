"""Reading Dynamo's reasons, and comparing two versions of a step."""

import os

import pytest

from torchlift.report.words.compiling import compile_text
from torchlift.verify.judge.programs import Ending, ProgramRun
from torchlift.verify.judge.speed import Hitch, Profile, Race, Side, hitches_of, is_slower, profile_of
from torchlift.verify.judge.training import Departure, Quantity
from torchlift.verify.worker.compile.breaks import read_break, read_recompile
from torchlift.verify.worker.protocol.failures import Place
from torchlift.verify.worker.protocol.replies import Break, BreakKind, Recompile, RecompileKind
from torchlift.verify.worker.protocol.speed import GraphMade, Lap, StepDone

HERE = Place("net.py", 7)
BREAK = Break(BreakKind.BRANCH, HERE, "branch")
GROWS = Recompile(RecompileKind.SIZE, HERE, "x")


def profile(graphs, breaks, operators, ending=Ending.STOPPED):
    return Profile(None, ProgramRun(ending), graphs, [Hitch(BREAK)] * breaks, operators=operators)


@pytest.mark.parametrize(
    ("new", "old", "is_better"),
    [
        (profile(1, 0, 100), profile(3, 2, 100), True),
        (profile(1, 0, 100), profile(0, 1, 0), True),  # a break in a loop had left no graph
        (profile(1, 1, 20), profile(3, 2, 100), False),  # it only hides the work
        (profile(3, 2, 100), profile(3, 2, 100), False),
        (profile(1, 0, 100, Ending.FAILED), profile(3, 2, 100), False),
        (profile(3, 2, 100), profile(0, 0, 0, Ending.FAILED), True),
    ],
)
def test_fewer_graphs_are_better_only_with_the_work_still_inside_them(new, old, is_better):
    assert new.improves_on(old) is is_better


def test_a_long_wait_for_the_compiler_is_worth_it_only_for_more_work_inside_graphs():
    quick, slow, fuller = profile(3, 2, 100), profile(2, 2, 100), profile(1, 0, 200)
    quick.warm_up_seconds, slow.warm_up_seconds, fuller.warm_up_seconds = 10, 30, 30
    assert slow.only_delays(quick) and not fuller.only_delays(quick) and not quick.only_delays(slow)


def test_a_step_that_raised_once_compiled_must_not_come_to_train_otherwise():
    raises, departs = Side(profile(3, 2, 0, Ending.FAILED)), Side(profile(1, 0, 100))
    departs.profile.departure = Departure(1, Quantity.LOSS)
    assert Race(raises, departs).is_setback
    assert not Race(raises, raises).is_setback and not Race(departs, departs).is_setback


def test_a_line_counts_once_with_all_the_graphs_that_are_owed_to_it():
    again = Break(BreakKind.OTHER, HERE, "in a loop", gives_up=True)
    graphs = [GraphMade(0, 1.0, HERE, None), GraphMade(0, 2.0, HERE, None), GraphMade(0, 4.0, None, None)]
    assert hitches_of([BREAK, again], [*graphs, GraphMade(1, 8.0, HERE, GROWS)]) == [
        Hitch(Break(BreakKind.BRANCH, HERE, "branch", gives_up=True), 2, 3.0),
        Hitch(GROWS, 1, 8.0),
    ]


@pytest.mark.parametrize(
    ("headline", "words"),
    [
        ("Missing tp_iternext", "looped over"),
        ("Observed exception", "raises"),
        ("Attempted to wrap sparse Tensor", "sparse"),
    ],
)
def test_dynamos_own_jargon_is_put_in_plain_words(headline, words):
    message = f"Graph break in user code at /p/net.py:7\nGraph Break Reason: {headline}\n  Explanation: none."
    said = compile_text(read_break(message.replace("/", os.sep), f"{os.sep}p"))
    assert words in said and headline not in said


@pytest.mark.parametrize(
    ("times", "is_setback"), [([1.02] * 3 + [1.12] * 6, True), ([1.03] * 9, False), ([0.9] * 4 + [1.2] * 5, False)]
)
def test_a_change_goes_if_it_is_mostly_slower_compiled_and_typically_beyond_noise(times, is_setback):
    before, after = (Side(profile(1, 0, 100), [Lap(2.0, each) for each in laps]) for laps in ([1.0] * 9, times))
    assert Race(before, after).is_setback is is_setback


def test_slower_means_in_most_rounds_and_by_more_than_two_processes_differ():
    assert is_slower([1.2] * 8 + [0.5], [1.0] * 9)
    assert not is_slower([1.04] * 9, [1.0] * 9)
    assert not is_slower([3.0] * 5 + [0.9] * 4, [1.0] * 9)


@pytest.mark.parametrize(("step", "pays"), [(1, True), (3, False)])
def test_a_time_counts_only_once_the_step_has_stopped_recompiling(step, pays):
    found = profile_of(None, ProgramRun(), [], [GraphMade(step, 1.0, None, GROWS)], [StepDone(1.0, 9, "cpu")] * 4)
    side = Side(found, [Lap(2.0, 1.0)] * 5)
    assert Race(side, side).compiling_pays is pays


@pytest.mark.parametrize(
    ("guard", "kind", "subject", "line"),
    [
        ("tensor 'x' size mismatch at index 0. expected 3, actual 4", RecompileKind.SIZE, "x", 20),
        ("tensor '___stack0' requires_grad mismatch. expected requires_grad=0", RecompileKind.GRADIENT, "", 20),
        (
            "self._modules['a'].n == 1   # self.n += 1  # {cut}/net.py:22 in forward",
            RecompileKind.ATTRIBUTE,
            "self.a.n",
            22,
        ),
        ("stride == 8   # y = x * stride  # nn/net.py:5 in forward", RecompileKind.VALUE, "stride", 20),
        ("len(boxes) == 2", RecompileKind.OTHER, "len(boxes) == 2", 20),
    ],
)
def test_a_recompilation_is_read_with_the_line_that_depends_on_it(tmp_path, guard, kind, subject, line):
    (tmp_path / "net.py").touch()
    guard = guard.replace("{cut}", str(tmp_path)[3:])
    message = f"Recompiling function forward in {tmp_path}/net.py:20\n    triggered by ...\n    - 0/0: {guard}"
    assert read_recompile(message, str(tmp_path)) == Recompile(kind, Place("net.py", line), subject)
