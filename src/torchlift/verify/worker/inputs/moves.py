"""What to change in a recipe, given how the last call failed."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, Dict, Iterator, Tuple

from ..protocol.inputs import SIDE, Constant, Hints, InstanceSpec, ListSpec, Recipe, Shaped, Spec, TensorSpec, Values
from ..sandbox.stubs import StubReached
from .guesses import candidates

_Shape = Tuple[int, ...]
#: The slots that have a shape, likeliest culprit first.
_Tensors = Dict[str, Shaped]

_SIDES = (8, 16, 32, 64, 28, 128, 224, 256)
_MAX_ELEMENTS = 3_000_000
#: Messages that name the size that was given and the one that was wanted.
_SIZE_COMPLAINTS = [
    (r"\(\d+x(?P<got>\d+) and (?P<wanted>\d+)x\d+\)", -1),
    (r"m1: \[\d+ x (?P<got>\d+)\], m2: \[(?P<wanted>\d+) x", -1),
    (r"to have (?P<wanted>\d+) channels, but got (?P<got>\d+)", 1),
    (r"should contain (?P<got>\d+) elements not (?P<wanted>\d+)", 1),
    (r"Expected (?P<wanted>\d+), got (?P<got>\d+)", -1),
    (r"got (?P<got>\d+),? expected (?P<wanted>\d+)", -1),
    (r"normalized_shape=\[(?P<wanted>\d+)\].*, (?P<got>\d+)\]", -1),
]
_ABOUT_KINDS = (TypeError, AttributeError, KeyError, StubReached, NameError, NotImplementedError)
_NOT_IN_MODULE = r"module '[\w.]+' has no attribute '(\w+)'"
_ABOUT_RANK = r"dimension|\dD|\d-D|dims|too many indices|unpack|must be a matrix|index out of range|permute"
_ABOUT_AREA = r"too small|[Kk]ernel size|more than 1 |invalid for input of size|cannot be multiplied|[Pp]adding size"
#: What a message asks of a tensor, as changes to the fields of its spec.
_TENSOR_COMPLAINTS: list[tuple[str, dict[str, Any]]] = [
    (r"Long|long|int64|[Ii]ndices|integer|[Ii]ndex tensor", {"dtype": "int64"}),
    (r"Long|long|int64|[Ii]ndices|integer|[Ii]ndex tensor", {"dtype": "int64", "shape": (SIDE,)}),
    (r"[Bb]ool|mask|bitwise|`~`|~ \(operator", {"dtype": "bool"}),
    (r"between 0 and 1|in \[0, 1\]|probabilit|domain|positive|>= 0|within the support", {"values": Values.UNIT}),
    (r"[Ll]ength", {"dtype": "int64", "shape": (SIDE,), "values": Values.FULL, "stays_on_cpu": True}),
    (r"require[s_ ]+grad|grad_fn|'NoneType'", {"is_leaf": True}),
    (r"require[s_ ]+grad|grad_fn|'NoneType'", {"is_parameter": True}),
    (r"scalar outputs|one element|converted to Scalar|ambiguous", {"shape": ()}),
]


def moves(recipe: Recipe, hints: Hints, error: BaseException, line: str) -> Iterator[Recipe]:
    """Likeliest first. `line` is the source that failed, which names the suspects."""
    message = str(error)[:400]
    words = set(re.findall(r"\w+", line + " " + message))
    suspects = sorted(recipe.items(), key=lambda item: not words.intersection(re.findall(r"\w+", item[0])[-1:]))
    slots = [slot for slot, _ in suspects]
    tensors = {slot: spec for slot, spec in suspects if isinstance(spec, Shaped)}
    groups = [
        _dtypes(recipe, tensors, message),
        _named_sizes(recipe, tensors, message),
        _room_for_index(recipe, tensors, message),
        _ranks(recipe, tensors) if re.search(_ABOUT_RANK, message) else iter(()),
        _areas(recipe, tensors, message) if re.search(_ABOUT_AREA, message) else iter(()),
        _any_sizes(recipe, tensors, message),
        _numbers(recipe, slots, message),
        _ranks(recipe, tensors),
    ]
    is_about_kinds = type(error) in _ABOUT_KINDS or re.search("ambiguous|one element|unpack|iteration over", message)
    groups.insert(0 if is_about_kinds else len(groups), _kinds(recipe, hints, slots))
    missing = re.match(_NOT_IN_MODULE, message)
    # Unless an input gave the name, only a way round that line helps, such as a loop of no turns.
    if missing and f".{missing.group(1)}" in line:
        groups = [_integers_as(recipe, slots, 0), other_branches(recipe, hints, slots)]
    for group in groups:
        yield from (each for each in group if all(map(_is_modest, each.values())))


def changed(recipe: Recipe, slot: str, spec: Spec) -> Recipe:
    """A slot of another kind forgets what was inside it."""
    is_same_kind = type(spec) is type(recipe[slot]) and not isinstance(spec, InstanceSpec)
    inner = () if is_same_kind else (slot + ".", slot + "[", slot + ":")
    return {name: spec if name == slot else old for name, old in recipe.items() if not name.startswith(inner)}


def other_branches(recipe: Recipe, hints: Hints, slots: list[str]) -> Iterator[Recipe]:
    """Other flags, modes, optional arguments and layers: what the source itself suggests for each slot."""
    for slot in slots:
        current, options = recipe[slot], [each.spec for each in candidates(hints, slot) if each.branches]
        if isinstance(current, Constant) and isinstance(current.value, bool):
            options.insert(0, Constant(not current.value))
        yield from (changed(recipe, slot, each) for each in options if each != current)


def _reshaped(recipe: Recipe, shapes: dict[str, _Shape]) -> Recipe:
    return {
        slot: replace(spec, shape=shapes[slot]) if slot in shapes and isinstance(spec, Shaped) else spec
        for slot, spec in recipe.items()
    }


def _is_modest(spec: Spec) -> bool:
    shape = spec.shape if isinstance(spec, Shaped) else ()
    count = 1
    for size in shape:
        count *= size
    return count <= _MAX_ELEMENTS and all(size > 0 for size in shape)


def _kinds(recipe: Recipe, hints: Hints, slots: list[str]) -> Iterator[Recipe]:
    options = {slot: [each.spec for each in candidates(hints, slot) if each.spec != recipe[slot]] for slot in slots}
    for batch in (slots[:2], slots[2:]):
        for rank in range(12):
            yield from (changed(recipe, slot, options[slot][rank]) for slot in batch if rank < len(options[slot]))
        for slot in batch:
            spec = recipe[slot]
            if isinstance(spec, ListSpec):
                yield from (changed(recipe, slot, replace(spec, length=length)) for length in (3, 1, 4, 5))


def _dtypes(recipe: Recipe, tensors: _Tensors, message: str) -> Iterator[Recipe]:
    for pattern, change in _TENSOR_COMPLAINTS:
        if re.search(pattern, message):
            free = {slot: replace(spec, **change) for slot, spec in tensors.items() if _allows(spec, change)}
            yield from ({**recipe, slot: spec} for slot, spec in free.items())
            if len(free) > 1:
                yield {**recipe, **free}


def _allows(spec: Shaped, change: dict[str, Any]) -> bool:
    if not isinstance(spec, TensorSpec) or (spec.has_fixed_rank and "shape" in change):
        return False
    return not spec.has_fixed_dtype or change.get("dtype", spec.dtype) == spec.dtype


def _with_size(shape: _Shape, dim: int, size: int) -> _Shape:
    return tuple(size if index == dim % len(shape) else each for index, each in enumerate(shape))


def _shapes_with(tensors: _Tensors, dim: int) -> dict[str, _Shape]:
    return {slot: spec.shape for slot, spec in tensors.items() if len(spec.shape) > max(dim, 0)}


def _named_sizes(recipe: Recipe, tensors: _Tensors, message: str) -> Iterator[Recipe]:
    for pattern, dim in _SIZE_COMPLAINTS:
        found = re.search(pattern, message)
        if found:
            # The difference, not the size, since the tensor may be joined to another first.
            growth = int(found.group("wanted")) - int(found.group("got"))
            shapes = _shapes_with(tensors, dim)
            moved = {slot: _with_size(shape, dim, shape[dim] + growth) for slot, shape in shapes.items()}
            yield from (_reshaped(recipe, {slot: shape}) for slot, shape in moved.items())
            yield _reshaped(recipe, moved)


def _room_for_index(recipe: Recipe, tensors: _Tensors, message: str) -> Iterator[Recipe]:
    found = re.search(r"index (\d+) is out of bounds for (?:dimension|axis) (\d+)", message)
    if found:
        index, dim = int(found.group(1)), int(found.group(2))
        for size in (index + 1, 4 * index + 4):
            for slot, shape in _shapes_with(tensors, dim).items():
                yield _reshaped(recipe, {slot: _with_size(shape, dim, size)})


def _any_sizes(recipe: Recipe, tensors: _Tensors, message: str) -> Iterator[Recipe]:
    suspects = list(tensors.items())[:3]
    for listed in re.findall(r"[\[(](\d+(?:, \d+)+)[\])]", message)[:2]:
        shape = tuple(int(size) for size in listed.split(", "))
        yield from (_reshaped(recipe, {slot: shape}) for slot, spec in suspects if not spec.has_fixed_rank)
    numbers = list(dict.fromkeys(int(each) for each in re.findall(r"\d+", message)))[:5]
    for slot, spec in suspects:
        for dim, present in reversed(list(enumerate(spec.shape))):
            others = [size for size in numbers if size != present] if present in numbers else []
            yield from (_reshaped(recipe, {slot: _with_size(spec.shape, dim, size)}) for size in others)


def _ranks(recipe: Recipe, tensors: _Tensors) -> Iterator[Recipe]:
    free = [slot for slot, spec in tensors.items() if not spec.has_fixed_rank]
    last = [slot for slot in recipe if slot in tensors][-1] if tensors else None
    labels = [slot for slot, spec in tensors.items() if isinstance(spec, TensorSpec) and "int" in spec.dtype]
    for rank in (4, 3, 1, 2, 5):
        yield _reshaped(recipe, {slot: (SIDE,) * rank for slot in free if slot not in labels})
    for rank in (3, 4) if len(free) > 2 else ():  # a mask for a batch of sequences or images
        yield _reshaped(recipe, {slot: (SIDE,) * (2 if slot == last else rank) for slot in free})
    for slot in free[:4]:
        yield from (_reshaped(recipe, {slot: (SIDE,) * rank}) for rank in (4, 3, 1, 2, 0))


def _areas(recipe: Recipe, tensors: _Tensors, message: str) -> Iterator[Recipe]:
    images = _shapes_with(tensors, 2)
    if not images:
        return
    sides = [side for side in _SIDES if all(side != shape[-1] for shape in images.values())]
    found = re.search(_SIZE_COMPLAINTS[0][0], message)
    if found:
        ratio = int(found.group("wanted")) / max(int(found.group("got")), 1)
        sides.insert(0, round(next(iter(images.values()))[-1] * ratio**0.5))
    for side in sides:
        yield _reshaped(recipe, {slot: (2, shape[1]) + (side,) * (len(shape) - 2) for slot, shape in images.items()})


def _numbers(recipe: Recipe, slots: list[str], message: str) -> Iterator[Recipe]:
    values = (2, 1, 0, 3) if "out of" in message else (1, 2, 8, 3, 16, 32, 64, 0)
    for value in values:
        yield from _integers_as(recipe, slots, value)


def _integers_as(recipe: Recipe, slots: list[str], value: int) -> Iterator[Recipe]:
    whole = [slot for slot in slots if _is_integer(recipe[slot])]
    return (changed(recipe, slot, Constant(value)) for slot in whole[:4])


def _is_integer(spec: Spec) -> bool:
    return isinstance(spec, Constant) and type(spec.value) is int
