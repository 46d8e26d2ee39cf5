"""Varies the inputs that were found, towards the kinds that expose wrong rewrites."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from torchlift.verify.inputs.landmarks import Landmarks
from torchlift.verify.inputs.other_calls import other_calls
from torchlift.verify.worker.protocol.inputs import (
    EARLIER,
    SIDE,
    Constant,
    FloatSpec,
    Hints,
    InstanceSpec,
    LayerSpec,
    Layout,
    Omitted,
    Recipe,
    Scenario,
    Shaped,
    Spec,
    Style,
    TensorSpec,
    Values,
)
from torchlift.verify.worker.protocol.rehearsals import STAGING, Staging

Shape = tuple[int, ...]

PLAIN, WITH_GRADIENTS = Style(), Style(has_grad=True, calls_twice=True)
_WITH_TIES = Style(1, Values.TIES, has_grad=True)
_WITH_ZERO_ROW, _WITHOUT_GRAD = Style(6, Values.ZERO_ROW, has_grad=True), Style(7, tracks_grad=False)
_LARGE, _LARGE_IN_HALF = Style(1, Values.LARGE, has_grad=True), Style(4, Values.LARGE, dtype="float16")
_MANY_CALLS = Style(8, calls_twice=True, later_calls=10)
_FOR_ANY_INPUT = [
    _WITH_TIES,
    Style(2, has_grad=True, is_eval=True),
    Style(3, Values.NEGATIVE, has_grad=True),
    Style(4, Values.POSITIVE, has_grad=True),
    Style(5, layout=Layout.TRANSPOSED),
]
_FOR_FLOATS = [
    _LARGE,
    Style(2, dtype="int64"),
    Style(3, Values.WITH_NAN, has_grad=True),
    _LARGE_IN_HALF,
]
_RARER_FOR_FLOATS = [
    Style(1, Values.ZERO, has_grad=True),
    Style(2, Values.TINY),
    Style(3, dtype="bfloat16"),
    Style(4, dtype="uint8"),
    Style(5, Values.UNIT),
    Style(6, Values.OFFSET, level=3000),
    Style(6, Values.OFFSET, level=1e7, dtype="float64"),
    Style(7, Values.WITH_INFINITY),
    Style(8, Values.UNIT, dtype="int64"),
    Style(8, Values.ZERO, dtype="int64"),
    Style(9, Values.ZERO_ROW, dtype="float16"),
    Style(11, Values.TWIN_ROWS, has_grad=True),
    Style(10, layout=Layout.SLICED),
]
_FOR_SEVERAL = [
    Style(1, dtype="float16", is_mixed=True),
    Style(2, dtype="float64", is_mixed=True),
    Style(3, Values.WITH_OWN_NAN),
    Style(4, Values.ALIKE, has_grad=True),
]
#: How many arguments are varied while the others stay ordinary.
_MAX_ALONE = 4
_MAX_NUMBER_VARIANTS = 16
#: About how many elements a long input has, and the longest side that a number from the source may give one.
_MANY, _LONGEST = 4096, 5000
#: Enough for a sum of large values to overflow. Over enough rows any sum does, and that is not tried.
_ROWS_IN_HALF = 128
#: A larger argument of a constructor may make a large network.
_WIDEST = 64


def ordinary_scenarios(recipes: list[Recipe], hints: Hints) -> list[Scenario]:
    """The first two are the plain ones. Those on which the original fails are simply not counted."""
    first, *others = recipes
    found = [Scenario(first, PLAIN, is_plain=True), Scenario(first, WITH_GRADIENTS, is_plain=True)]
    for recipe in others:
        found += [Scenario(recipe, PLAIN, is_plain=True), Scenario(recipe, _WITH_TIES)]
    found += [Scenario(first, style) for style in _FOR_ANY_INPUT]
    if any(map(_holds_floats, first.values())):
        found.append(Scenario(first, Style(dtype="float64")))
    return _with_variants(found, [*_other_sizes(first), *_other_arguments(first, hints)])


def scenarios(recipes: list[Recipe], hints: Hints, marks: Landmarks) -> list[Scenario]:
    """The ordinary ones, then those that look for trouble. The last are skipped if time runs out."""
    first, *others = recipes
    floats = sum(map(_holds_floats, first.values()))
    found = ordinary_scenarios(recipes, hints)
    found += [Scenario(first, style) for style in [_WITH_ZERO_ROW, _WITHOUT_GRAD, *(_FOR_FLOATS if floats else [])]]
    found = _with_variants(found, [*_other_numbers(first, marks), *_odd_shapes(first)])
    if marks.keeps_state:
        uneven = resized(first, lambda shape: (3, *shape[1:]))  # so that a queue wraps in the middle of a batch
        counting = [first, uneven, *_short_periods(first, marks)]
        found += [Scenario(each, _MANY_CALLS) for each in counting]
        found += [Scenario(first, replace(_MANY_CALLS, moving_dimension=each)) for each in (0, 1)]
    if marks.has_callers:
        found = _with_variants(found, [*other_calls(recipes, hints, marks), *_in_groups(first)])
    if marks.minds_autocast:
        found.append(Scenario(first, Style(in_autocast=True)))
    used = [each for each in recipes if any(s.startswith(EARLIER) and v == Constant(True) for s, v in each.items())]
    found += [Scenario(each, Style(9, moving_dimension=0)) for each in used]
    with_indices = list(_as_indices(first, has_labels=marks.has_labels))
    found = _with_variants(found, with_indices)
    for level in marks.constants:
        found += _around(first, level)
        planted = Style(3, Values.PLANTED_IN_INTEGERS, level=level)
        found += [Scenario(each, planted) for each in (first, *with_indices) if _can_hold(each, level)]
    if floats:
        found += _rarer(first, has_several=floats > 1)
    # What only a flag reaches gets the extremes too.
    for recipe in others if floats else ():
        found += [Scenario(recipe, style) for style in (_WITH_ZERO_ROW, _LARGE, _LARGE_IN_HALF)]
    return found


def brief_scenarios(recipes: list[Recipe], marks: Landmarks) -> list[Scenario]:
    """For a statement that has run in its program: its other branches, signs, ties, extremes and limits."""
    first = recipes[0]
    found = [Scenario(recipe, WITH_GRADIENTS, is_plain=True) for recipe in recipes]
    found += [Scenario(first, style) for style in (_WITH_TIES, _LARGE, _WITH_ZERO_ROW)]
    found = _with_variants(found, [*_other_sizes(first)][1::2])
    if marks.constants:
        found = _with_variants(found, _other_numbers(first, marks))
        found += [each for level in marks.constants for each in _around(first, level)]
    return found


def with_flags_on(scenario: Scenario) -> Scenario:
    """A `use_cuda` flag, whatever it is called, is among them."""
    flags = (slot for slot, spec in scenario.recipe.items() if isinstance(spec, Constant) and spec.value is False)
    return replace(scenario, recipe=scenario.recipe | dict.fromkeys(flags, Constant(True)))


def widened(scenario: Scenario) -> list[Scenario]:
    """In float64, to tell rounding from a difference. A rough one also with its inputs off by a rounding error."""
    numbers = (1, 2, 3) if scenario.style.is_rough else (1,)
    return [replace(scenario, style=replace(scenario.style, widened=number)) for number in numbers]


def resized(recipe: Recipe, change: Callable[[Shape], Shape]) -> Recipe:
    shaped = {slot: spec for slot, spec in recipe.items() if isinstance(spec, Shaped) and spec.shape}
    return recipe | {slot: replace(spec, shape=change(spec.shape)) for slot, spec in shaped.items()}


def with_side(recipe: Recipe, side: int) -> Recipe:
    """Each made-up length and count becomes this."""
    counts = [slot for slot, spec in recipe.items() if spec == Constant(SIDE)]
    return resized(recipe, lambda shape: _replaced(shape, side)) | dict.fromkeys(counts, Constant(side))


def _with_variants(cases: list[Scenario], recipes: list[Recipe]) -> list[Scenario]:
    found = list(cases)
    for recipe in recipes:
        if all(recipe != each.recipe for each in found):
            found.append(Scenario(recipe, Style(len(found), has_grad=True)))
    return found


def _replaced(shape: Shape, side: int) -> Shape:
    return tuple(side if size == SIDE else size for size in shape)


def _holds_floats(spec: Spec) -> bool:
    return isinstance(spec, LayerSpec | InstanceSpec) or (isinstance(spec, TensorSpec) and spec.dtype == "float32")


def _tensors(recipe: Recipe) -> dict[str, TensorSpec]:
    return {slot: spec for slot, spec in recipe.items() if isinstance(spec, TensorSpec)}


def _with_rank(recipe: Recipe, change: Callable[[Shape], Shape]) -> Recipe:
    free = {slot: spec for slot, spec in _tensors(recipe).items() if spec.shape and not spec.has_fixed_rank}
    return recipe | {slot: replace(spec, shape=change(spec.shape)) for slot, spec in free.items()}


def _other_sizes(recipe: Recipe) -> Iterator[Recipe]:
    yield resized(recipe, lambda shape: (3, *shape[1:]))
    yield resized(recipe, lambda shape: (*shape[:-1], 6) if shape[-1] == SIDE and shape[1:] else shape)
    yield with_side(recipe, 5)
    yield resized(recipe, lambda shape: (1, *shape[1:]))
    yield _with_one_flat_row(recipe)


def _with_one_flat_row(recipe: Recipe) -> Recipe:
    """One tensor may have a row for each element of another's first dimensions, as scores do for a table of labels."""
    rows = max((spec.shape[0] for spec in _tensors(recipe).values() if spec.shape), default=1)

    def single(shape: Shape) -> Shape:
        count = next((count for count in range(1, len(shape) + 1) if math.prod(shape[:count]) == rows), 1)
        return (1,) * count + shape[count:]

    return resized(recipe, single)


def _in_groups(recipe: Recipe) -> list[Recipe]:
    """Two groups or heads of three each, since with four of one, swapping them changes nothing."""
    counts = [slot for slot, spec in recipe.items() if spec == Constant(SIDE)]
    return [with_side(recipe, 6) | {slot: Constant(2)} for slot in counts[:_MAX_ALONE]]


def _odd_shapes(recipe: Recipe) -> Iterator[Recipe]:
    yield resized(recipe, lambda shape: (shape[0], 3, *shape[2:]) if shape[2:] else shape)
    yield resized(recipe, lambda shape: (*shape[:-1], 1))
    yield resized(recipe, lambda shape: (0, *shape[1:]))
    yield _with_rank(recipe, lambda shape: (2, *shape))
    yield _with_rank(recipe, lambda shape: shape[1:] or shape)


def _other_arguments(recipe: Recipe, hints: Hints) -> Iterator[Recipe]:
    counts = [slot for slot, spec in recipe.items() if spec == Constant(SIDE) and not slot.startswith("self:")]
    yield recipe | {slot: Constant(2 + index % 2) for index, slot in enumerate(counts)}
    yield recipe | {
        slot: replace(spec, is_array=True)
        for slot, spec in _tensors(recipe).items()
        if any(hint.is_second_kind for hint in hints.get(slot, ()))
    }


def _other_numbers(recipe: Recipe, marks: Landmarks) -> list[Recipe]:
    """Each number on its own: near the source's constants, off its default, zero, negative, or whole for a float."""
    columns = []
    for slot, spec in recipe.items():
        usual = marks.defaults.get(slot) if isinstance(spec, Omitted) else _number_in(spec)
        if usual is not None:
            values = _beside(usual, marks.constants, is_default=isinstance(spec, Omitted))
            is_width = isinstance(usual, int) and ":" in slot
            columns.append([(slot, value) for value in values if not is_width or abs(value) <= _WIDEST])
    # Each slot's best value comes before any slot's second.
    ranked = sorted(((rank, pair) for column in columns for rank, pair in enumerate(column)), key=lambda each: each[0])
    return [recipe | {slot: Constant(value)} for _, (slot, value) in ranked[:_MAX_NUMBER_VARIANTS]]


def _short_periods(recipe: Recipe, marks: Landmarks) -> Iterator[Recipe]:
    """A warm-up or a period of thousands of calls, cut to what a few calls reach."""
    long = [slot for slot, number in marks.defaults.items() if isinstance(number, int) and number > SIDE]
    if long:
        yield recipe | dict.fromkeys(long, Constant(SIDE))


def _number_in(spec: Spec) -> float | None:
    if isinstance(spec, FloatSpec):
        return 0.5
    return spec.value if isinstance(spec, Constant) and type(spec.value) in (int, float) else None


def _beside(usual: float, constants: tuple[float, ...], *, is_default: bool) -> list[float]:
    if isinstance(usual, int):
        whole = [int(each) for each in constants if each == int(each) and abs(each) <= _LONGEST]
        near = [each + step for each in whole for step in (1, 0, -1)]
        values: list[float] = [*([usual + 1, usual - 1] if is_default else []), *near, 0, 1, 7, -3, 10]
    else:
        near_floats = [each * factor for each in constants for factor in (1.0, 1.5, 0.5)]
        values = [*([usual / 2 or 0.25] if is_default else []), *near_floats, 0.0, 1.0, 2, 2.5, -1.5]
    return [each for each in dict.fromkeys(values) if each != usual]


def _around(recipe: Recipe, level: float) -> Iterator[Scenario]:
    tensors = _tensors(recipe).values()
    if any(map(_holds_floats, tensors)):
        # Rounded to float32, it would be at the level for a tensor and beside it for a Python number.
        dtype = None if float(np.float32(level)) == level else "float64"
        yield from (Scenario(recipe, Style(1, each, level=level, dtype=dtype)) for each in (Values.PLANTED, Values.AT))
        yield from (Scenario(recipe, Style(2, each, True, level=level)) for each in (Values.ABOVE, Values.BELOW))
    is_length = level == int(level) and 1 < level < _LONGEST
    if is_length and tensors and all(math.prod(spec.shape[1:]) <= _WIDEST for spec in tensors):
        for length in (int(level), int(level) + 1):
            yield from (Scenario(each, Style(4)) for each in _with_length(recipe, length))


def _with_length(recipe: Recipe, length: int) -> list[Recipe]:
    first, last = (
        resized(recipe, lambda shape: (length, *shape[1:])),
        resized(recipe, lambda shape: (*shape[:-1], length)),
    )
    return [first] if first == last else [first, last]


def _can_hold(recipe: Recipe, level: float) -> bool:
    return level == int(level) and any(spec.dtype in ("int64", "int32") for spec in _tensors(recipe).values())


def _as_indices(recipe: Recipe, *, has_labels: bool) -> Iterator[Recipe]:
    """A later tensor that was only guessed to hold floats may as well be labels, tokens or a mask."""
    later = list(_tensors(recipe).items())[1:]
    for slot, spec in [(slot, spec) for slot, spec in later if spec.may_be_integer and _holds_floats(spec)][:2]:
        if has_labels and spec.shape[1:] and not spec.has_fixed_rank:
            yield recipe | {slot: replace(spec, dtype="int64", shape=spec.shape[:1] + spec.shape[2:])}
        yield from (recipe | {slot: replace(spec, dtype=dtype)} for dtype in ("int64", "bool"))


def _rarer(recipe: Recipe, *, has_several: bool) -> Iterator[Scenario]:
    yield from (Scenario(recipe, style) for style in _RARER_FOR_FLOATS + (_FOR_SEVERAL if has_several else []))
    floats = [slot for slot, spec in _tensors(recipe).items() if _holds_floats(spec)]
    for slot in floats[:_MAX_ALONE] if len(floats) > 1 else ():
        yield from (Scenario(recipe, Style(4, values, only=slot)) for values in (Values.ZERO, Values.LARGE))
        # A NaN in every argument makes all gradients NaN, and hides one that a rewrite adds.
        yield Scenario(recipe, Style(3, Values.WITH_NAN, has_grad=True, only=slot))
    ranks = {len(spec.shape) for spec in _tensors(recipe).values()}
    if 4 in ranks:
        yield Scenario(recipe, Style(1, layout=Layout.CHANNELS_LAST))
    elif 2 in ranks:
        images = _with_rank(recipe, lambda shape: (2, 3, *shape) if len(shape) == 2 else shape)
        yield Scenario(images, Style(1, layout=Layout.CHANNELS_LAST))
    largest = max((math.prod(spec.shape[1:]) for spec in _tensors(recipe).values()), default=_MANY)
    if 0 < largest <= _WIDEST:
        long = resized(recipe, lambda shape: (min(_MANY // largest, _ROWS_IN_HALF), *shape[1:]))
        yield Scenario(long, Style(2, Values.LARGE_POSITIVE, dtype="float16"))


def with_one_turn(scenario: Scenario) -> Scenario:
    """One step of a rehearsal shows where its tensors are."""
    staging = scenario.recipe[STAGING]
    assert isinstance(staging, Staging)
    return replace(scenario, recipe={**scenario.recipe, STAGING: replace(staging, turns=1)})


def to_compile(cases: Sequence[Scenario]) -> list[Scenario]:
    """The compiler takes the first that runs. With gradients, it also traces the backward pass."""
    return sorted(cases[:2], key=lambda each: not each.style.has_grad)
