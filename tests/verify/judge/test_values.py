"""Two values, and the sentence that says how they differ."""

import math

import pytest

from records import RESULT, numbers
from torchlift.report.words.values import values_text
from torchlift.verify.judge.leniency import Leniency
from torchlift.verify.judge.reasons import Caveat
from torchlift.verify.judge.values import contrast
from torchlift.verify.worker.protocol.snapshots import Composite, Holder, Literal, Part, Trait, Where


def said(old, new, precise=None, **leniency):
    found = contrast({RESULT: old}, {RESULT: new}, Leniency(**leniency), precise and [{RESULT: precise}])
    return [values_text(each) for each in found.differences]


@pytest.mark.parametrize(
    ("old", "new", "sentence"),
    [
        (numbers([[1, 2]]), numbers([[1, 3]]), "result at [0, 1] was 2 and is 3"),
        (numbers([1, 1, 1, -1e9]), numbers([1, 1, 1.5, -1e9]), "result at [2] was 1 and is 1.5"),
        (numbers(1), numbers(math.nan), "result was 1 and is nan"),
        (numbers([1]), numbers(1), "result had the shape [1] and has []"),
        (numbers(1), numbers(1, "float64"), "result was float32 and is float64"),
        (numbers(1, holder=Holder.NUMBER), numbers(1), "result was a Python number and is a tensor"),
        (numbers(1), numbers(1, device="cuda"), "result was on cpu and is on cuda"),
        (numbers(1), numbers(1, requires_grad=True), "result now carries a gradient"),
        (Composite("list", 2), Composite("tuple", 2), "result was a list of 2 and is a tuple of 2"),
        (Literal("'a'"), Literal("None"), "result was 'a' and is None"),
    ],
)
def test_a_difference_is_named(old, new, sentence):
    assert said(old, new) == [sentence]
    assert said(old, old) == []


def test_rounding_is_no_difference_but_is_measured():
    found = contrast({RESULT: numbers([1, math.inf])}, {RESULT: numbers([1.00001, math.inf])}, Leniency())
    assert not found.differences and found.largest_error == pytest.approx(1e-5, rel=0.01)


def test_an_error_like_the_originals_own_passes():
    old, new = numbers(1.001), numbers(0.999)
    assert said(old, new) and not said(old, new, precise=numbers(1, "float64"))


@pytest.mark.parametrize(
    ("old", "new", "leniency"),
    [
        (numbers([1], "uint8"), numbers([1], "bool"), {"byte_masks": True}),
        (numbers(1), numbers(1, "float64", device="cuda"), {"follows_input": Caveat.FOLLOWS_INPUT}),
        (numbers(1, "float64", Holder.NUMBER), numbers(1), {"numbers": True}),
        (numbers(1), numbers(1, requires_grad=True), {"traits": [Trait.REQUIRES_GRAD]}),
        (numbers(1), numbers(1, "float64"), {"may_widen": True}),
        (numbers(1), numbers(2), {"unstable": [RESULT]}),
    ],
)
def test_a_leniency_allows_its_own_difference(old, new, leniency):
    assert said(old, new) and not said(old, new, **leniency)


def test_a_result_may_follow_its_input_onto_a_gpu_but_not_off_it():
    assert said(numbers(1, device="cuda"), numbers(1), follows_input=True) == ["result was on cuda and is on cpu"]


def test_an_array_that_became_a_tensor_is_noted():
    found = contrast({RESULT: numbers(1, "float64", Holder.ARRAY)}, {RESULT: numbers(1)}, Leniency(arrays=True))
    assert (found.differences, found.caveats) == ([], {Caveat.BECAME_TENSOR})


@pytest.mark.parametrize("stored", [Where(Part.GLOBAL, "GAIN"), Where(Part.AFTER_SECOND, "self", ".gain")])
def test_numpys_float64_may_become_pythons_float_where_it_is_stored_but_not_in_a_result(stored):
    old, new = numbers(2.5, "float64", holder=Holder.ARRAY), numbers(2.5, "float64", holder=Holder.NUMBER)
    found = contrast({stored: old}, {stored: new}, Leniency())
    assert (found.differences, found.caveats) == ([], {Caveat.BECAME_FLOAT})
    assert contrast({stored: old}, {stored: numbers(2.6, "float64", holder=Holder.NUMBER)}, Leniency()).differences
    assert said(old, new) == ["result was a NumPy value and is a Python number"]
