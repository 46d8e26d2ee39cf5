"""Varies the inputs that were found, towards the kinds that expose wrong rewrites."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from torchlift.verify.worker.protocol.inputs import (
    SIDE,
    Constant,
    Hints,
    InstanceSpec,
    LayerSpec,
    Recipe,
    Scenario,
    Shaped,
    Spec,
    Style,
    TensorSpec,
    Values,
)

PLAIN, WITH_GRADIENTS, IN_FLOAT64 = Style(), Style(has_grad=True), Style(is_double=True)
_WITH_TIES = Style(1, Values.TIES, has_grad=True)
_FOR_ANY_INPUT = [_WITH_TIES, Style(2, has_grad=True, is_eval=True), Style(3, Values.NEGATIVE)]
_FOR_FLOATS = [
    Style(4, Values.POSITIVE, has_grad=True),
    IN_FLOAT64,
    Style(5, is_transposed=True),
    Style(6, is_integer=True),
    Style(7, Values.WITH_NAN),
]
_FIRST_FREE_SEED = 8


def scenarios(recipes: list[Recipe], hints: Hints) -> list[Scenario]:
    """The first two are the plain ones. Those on which the original fails are simply not counted."""
    first, *others = recipes
    found = [Scenario(first, PLAIN, is_plain=True), Scenario(first, WITH_GRADIENTS, is_plain=True)]
    for recipe in others:
        found += [Scenario(recipe, PLAIN, is_plain=True), Scenario(recipe, _WITH_TIES)]
    styles = _FOR_ANY_INPUT + _FOR_FLOATS if any(map(_holds_floats, first.values())) else _FOR_ANY_INPUT
    found += [Scenario(first, style) for style in styles]
    variants = [recipe for recipe in _variants(first, hints) if recipe != first]
    return found + [Scenario(each, Style(seed, has_grad=True)) for seed, each in enumerate(variants, _FIRST_FREE_SEED)]


def with_flags_on(scenario: Scenario) -> Scenario:
    """A `use_cuda` flag, whatever it is called, is among them."""
    flags = (slot for slot, spec in scenario.recipe.items() if isinstance(spec, Constant) and spec.value is False)
    return replace(scenario, recipe=scenario.recipe | dict.fromkeys(flags, Constant(True)))


def _holds_floats(spec: Spec) -> bool:
    return isinstance(spec, LayerSpec | InstanceSpec) or (isinstance(spec, TensorSpec) and spec.dtype == "float32")


def _variants(recipe: Recipe, hints: Hints) -> Iterator[Recipe]:
    shaped = {slot: spec for slot, spec in recipe.items() if isinstance(spec, Shaped) and spec.shape}
    counts = [slot for slot, spec in recipe.items() if spec == Constant(SIDE)]

    def resized(change: Callable[[tuple[int, ...]], tuple[int, ...]]) -> Recipe:
        return recipe | {slot: replace(spec, shape=change(spec.shape)) for slot, spec in shaped.items()}

    yield resized(lambda shape: (3, *shape[1:]))
    yield resized(lambda shape: (*shape[:-1], 6) if shape[-1] == SIDE and shape[1:] else shape)
    yield resized(lambda shape: tuple(5 if size == SIDE else size for size in shape)) | dict.fromkeys(
        counts, Constant(5)
    )
    yield resized(lambda shape: (1, *shape[1:]))
    arguments = [slot for slot in counts if not slot.startswith("self:")]
    yield recipe | {slot: Constant(2 + index % 2) for index, slot in enumerate(arguments)}
    yield recipe | {
        slot: replace(spec, is_array=True)
        for slot, spec in recipe.items()
        if isinstance(spec, TensorSpec) and any(hint.is_second_kind for hint in hints.get(slot, ()))
    }
