"""What else a caller may pass: arguments that differ from each other, other containers, and richer models."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle

from torchlift.verify.inputs.landmarks import Landmarks
from torchlift.verify.worker.protocol.inputs import (
    SIDE,
    TEXT,
    Constant,
    FloatSpec,
    Hints,
    LayerSpec,
    ListSpec,
    Recipe,
    TensorSpec,
)

_MAX_TENSORS = 3
_SERIES = ((9, 3, 3, 1, 2, 5, 2), (0, 1, 1, 2, 0, 3, 2))
_TEXTS = ("text", "a.text", " Some  text. ", "", "text.10.text", "text.9")
_LAYER_OPTIONS: list[dict[str, object]] = [
    {"padding": 1, "padding_mode": "reflect", "padding_idx": 0, "batch_first": True, "reduction": "sum"},
    {"stride": 2, "groups": 2, "bias": False, "affine": False, "track_running_stats": False},
]
#: These stand for any model. A layer of another kind was asked for by the source.
_ANY_MODEL = (LayerSpec("Linear"), LayerSpec("Sequential"))


def other_calls(recipes: list[Recipe], hints: Hints, marks: Landmarks) -> Iterator[Recipe]:
    """Most are refused by the original, and so cost little."""
    first, *others = recipes
    yield from _unequal_tensors(first)
    yield from _unequal_counts(first)
    yield from _unsorted(first)
    yield from _other_containers(first, hints)
    yield from _torch_options(first, hints)
    for slot in sorted(marks.dimensions & first.keys()):
        yield from (first | {slot: Constant(number)} for number in (-1, 0, 1, -2))
    yield first | {slot: LayerSpec("Block") for slot, spec in first.items() if spec in _ANY_MODEL}
    switched = [{slot: spec for slot, spec in recipe.items() if spec != first.get(slot)} for recipe in others]
    for recipe, own in zip(others, switched, strict=True):
        yield from (recipe | {slot: Constant(0)} for slot, spec in own.items() if _is_number(spec))
    yield first | {slot: spec for own in switched for slot, spec in own.items()}


def _is_number(spec: object) -> bool:
    return isinstance(spec, FloatSpec) or (isinstance(spec, Constant) and type(spec.value) in (int, float))


def _unequal_tensors(recipe: Recipe) -> Iterator[Recipe]:
    """One is shorter than the rest, as queries are beside cached keys; or it is broadcast."""
    tensors = [(slot, spec) for slot, spec in recipe.items() if isinstance(spec, TensorSpec) and spec.shape]
    for slot, spec in tensors[:_MAX_TENSORS] if len(tensors) > 1 else ():
        *outer, last = spec.shape
        shapes = [(*outer[:-1], 2, last) if outer else (2,), (1, *spec.shape[1:]), (*outer, 1)]
        yield from (recipe | {slot: replace(spec, shape=shape)} for shape in shapes)


def _unequal_counts(recipe: Recipe) -> Iterator[Recipe]:
    """Made-up integers are all alike, and too large for a token or a class."""
    counts = [slot for slot, spec in recipe.items() if spec == Constant(SIDE) and ":" not in slot]
    for shift in range(SIDE) if len(counts) > 1 else ():
        small = {slot: Constant((shift + index) % SIDE) for index, slot in enumerate(counts)}
        yield recipe | small | {counts[-1]: Constant(SIDE + 2)}


def _unsorted(recipe: Recipe) -> Iterator[Recipe]:
    """Made-up strings are all alike, and made-up floats rise."""
    texts = [slot for slot, spec in recipe.items() if spec == Constant(TEXT)]
    for start in range(0, len(_TEXTS), 2):
        yield recipe | dict(zip(texts, map(Constant, cycle(_TEXTS[start:])), strict=False))
    floats = [slot for slot, spec in recipe.items() if isinstance(spec, FloatSpec)]
    if len(floats) > 1:
        yield recipe | {slot: Constant(0.9 / number) for number, slot in enumerate(floats, 1)}


def _torch_options(recipe: Recipe, hints: Hints) -> Iterator[Recipe]:
    """For a class that has its constructor from one of torch's layers."""
    inherited = {slot.rpartition(":")[2]: slot for slot in recipe if ":" in slot and slot not in hints}
    for options in _LAYER_OPTIONS:
        yield recipe | {inherited[name]: Constant(value) for name, value in options.items() if name in inherited}


def _other_containers(recipe: Recipe, hints: Hints) -> Iterator[Recipe]:
    lists = {slot: spec for slot, spec in recipe.items() if isinstance(spec, ListSpec) and not spec.is_tuple}
    for length in (3, 1):
        yield recipe | {slot: replace(spec, length=length) for slot, spec in lists.items()}
    for slot, spec in lists.items():
        if not any(hint.is_sure for hint in hints.get(slot, ())):
            yield recipe | {slot: replace(spec, is_iterator=True)}
            yield recipe | {slot: replace(spec, reshuffles=True)}
        if _is_number(recipe.get(f"{slot}[0]")):
            scale = 0.1 if isinstance(recipe[f"{slot}[0]"], FloatSpec) else 1
            for series in _SERIES:
                items = {f"{slot}[{index}]": Constant(each * scale) for index, each in enumerate(series)}
                yield recipe | items | {slot: replace(spec, length=len(series))}
