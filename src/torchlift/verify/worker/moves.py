"""What to change in a recipe, given how the last call failed."""

from __future__ import annotations

import re
from typing import Iterator

from .inputs import SIDE, Recipe, Spec, candidates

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
_ABOUT_KINDS = ("TypeError", "AttributeError", "KeyError", "StubReached", "NameError", "NotImplementedError")
_ABOUT_RANK = r"dimension|\dD|\d-D|dims|too many indices|unpack|must be a matrix|index out of range|permute"
_ABOUT_AREA = r"too small|[Kk]ernel size|more than 1 |invalid for input of size|cannot be multiplied|[Pp]adding size"


def moves(recipe: Recipe, hints: dict[str, list[Spec]], kind: str, message: str, line: str) -> Iterator[Recipe]:
    """Likeliest first. `line` is the source that failed, which names the suspects."""
    words = set(re.findall(r"\w+", line + " " + message))
    slots = sorted(recipe, key=lambda slot: not words.intersection(re.findall(r"\w+", slot)[-1:]))
    tensors = [slot for slot in slots if "shape" in recipe[slot]]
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
    is_about_kinds = kind in _ABOUT_KINDS or re.search("ambiguous|one element|unpack|iteration over", message)
    groups.insert(0 if is_about_kinds else len(groups), _kinds(recipe, hints, slots))
    for group in groups:
        yield from (each for each in group if all(map(_is_modest, each.values())))


def changed(recipe: Recipe, slot: str, spec: Spec) -> Recipe:
    """A slot of another kind forgets what was inside it."""
    inner = () if spec["kind"] == recipe[slot]["kind"] != "instance" else (slot + ".", slot + "[", slot + ":")
    return {name: spec if name == slot else old for name, old in recipe.items() if not name.startswith(inner)}


def reshaped(recipe: Recipe, shapes: dict[str, list[int]]) -> Recipe:
    return {slot: dict(spec, shape=shapes[slot]) if slot in shapes else spec for slot, spec in recipe.items()}


def _is_modest(spec: Spec) -> bool:
    count = 1
    for size in spec.get("shape", ()):
        count *= size
    return 0 < count <= _MAX_ELEMENTS and min(spec.get("shape") or [1]) > 0


def _kinds(recipe: Recipe, hints: dict[str, list[Spec]], slots: list[str]) -> Iterator[Recipe]:
    options = {slot: [each for each in candidates(hints, slot) if each != recipe[slot]] for slot in slots}
    for batch in (slots[:2], slots[2:]):
        for rank in range(12):
            yield from (changed(recipe, slot, options[slot][rank]) for slot in batch if rank < len(options[slot]))
        for slot in (each for each in batch if recipe[each]["kind"] == "list"):
            yield from (changed(recipe, slot, dict(recipe[slot], length=length)) for length in (3, 1, 4, 5))


def _dtypes(recipe: Recipe, tensors: list[str], message: str) -> Iterator[Recipe]:
    changes: list[Spec] = []
    if re.search(r"Long|long|int64|[Ii]ndices|integer|LongTensor|[Ii]ndex tensor", message):
        changes += [{"dtype": "int64"}, {"dtype": "int64", "shape": [SIDE]}]
    if re.search(r"[Bb]ool|mask|bitwise|`~`|~ \(operator", message):
        changes.append({"dtype": "bool"})
    if re.search(r"between 0 and 1|in \[0, 1\]|probabilit|domain|positive|>= 0|within the support", message):
        changes.append({"values": "unit"})
    if re.search(r"[Ll]ength", message):
        changes.append({"dtype": "int64", "shape": [SIDE], "values": "full", "host": True})
    if re.search(r"require[s_ ]+grad|grad_fn|'NoneType'", message):
        changes += [{"grad": True, "leaf": True}, {"parameter": True}]
    if re.search(r"scalar outputs|one element|converted to Scalar|ambiguous", message):
        changes.append({"shape": []})
    for change in changes:
        free = [
            s
            for s in tensors
            if recipe[s].get("any_dtype", True) or change.get("dtype") in (None, recipe[s].get("dtype"))
        ]
        free = [
            slot
            for slot in free
            if recipe[slot]["kind"] != "size" and not ("shape" in change and recipe[slot].get("fixed_rank"))
        ]
        for chosen in [[slot] for slot in free] + [free] * (len(free) > 1):
            yield {slot: dict(spec, **change) if slot in chosen else spec for slot, spec in recipe.items()}


def _with_size(shape: list[int], dim: int, size: int) -> list[int]:
    return [size if index == dim % len(shape) else each for index, each in enumerate(shape)]


def _named_sizes(recipe: Recipe, tensors: list[str], message: str) -> Iterator[Recipe]:
    for pattern, dim in _SIZE_COMPLAINTS:
        found = re.search(pattern, message)
        if found:
            got, wanted = int(found.group("got")), int(found.group("wanted"))
            shapes = {slot: recipe[slot]["shape"] for slot in tensors if len(recipe[slot]["shape"]) > max(dim, 0)}
            # The difference, not the size, since the tensor may be joined to another first.
            moved = {slot: _with_size(shape, dim, shape[dim] + wanted - got) for slot, shape in shapes.items()}
            yield from (reshaped(recipe, {slot: shape}) for slot, shape in moved.items())
            yield reshaped(recipe, moved)


def _room_for_index(recipe: Recipe, tensors: list[str], message: str) -> Iterator[Recipe]:
    found = re.search(r"index (\d+) is out of bounds for (?:dimension|axis) (\d+)", message)
    if found:
        index, dim = int(found.group(1)), int(found.group(2))
        shapes = {slot: recipe[slot]["shape"] for slot in tensors if len(recipe[slot]["shape"]) > dim}
        for size in (index + 1, 4 * index + 4):
            yield from (reshaped(recipe, {slot: _with_size(shape, dim, size)}) for slot, shape in shapes.items())


def _any_sizes(recipe: Recipe, tensors: list[str], message: str) -> Iterator[Recipe]:
    for listed in re.findall(r"[\[(](\d+(?:, \d+)+)[\])]", message)[:2]:
        shape = [int(size) for size in listed.split(", ")]
        yield from (reshaped(recipe, {slot: shape}) for slot in tensors[:3] if not recipe[slot].get("fixed_rank"))
    numbers = list(dict.fromkeys(int(each) for each in re.findall(r"\d+", message)))[:5]
    for slot in tensors[:3]:
        shape = recipe[slot]["shape"]
        for dim in reversed(range(len(shape))):
            if shape[dim] in numbers:
                yield from (
                    reshaped(recipe, {slot: _with_size(shape, dim, size)}) for size in numbers if size != shape[dim]
                )


def _ranks(recipe: Recipe, tensors: list[str]) -> Iterator[Recipe]:
    free = [slot for slot in tensors if not recipe[slot].get("fixed_rank")]
    for rank in (4, 3, 1, 2, 5):
        yield reshaped(recipe, {slot: [SIDE] * rank for slot in free if "int" not in recipe[slot].get("dtype", "")})
    for slot in free[:4]:
        yield from (reshaped(recipe, {slot: [SIDE] * rank}) for rank in (4, 3, 1, 2, 0))


def _areas(recipe: Recipe, tensors: list[str], message: str) -> Iterator[Recipe]:
    images = {slot: recipe[slot]["shape"] for slot in tensors if len(recipe[slot]["shape"]) > 2}
    sides = [side for side in _SIDES if all(side != shape[-1] for shape in images.values())]
    found = re.search(_SIZE_COMPLAINTS[0][0], message)
    if found and images:
        ratio = int(found.group("wanted")) / max(int(found.group("got")), 1)
        sides.insert(0, round(next(iter(images.values()))[-1] * ratio**0.5))
    for side in sides if images else ():
        yield reshaped(recipe, {slot: [2, shape[1]] + [side] * (len(shape) - 2) for slot, shape in images.items()})


def _numbers(recipe: Recipe, slots: list[str], message: str) -> Iterator[Recipe]:
    whole = [slot for slot in slots if type(recipe[slot].get("value")) is int]
    values = (2, 1, 0, 3) if "out of" in message else (1, 2, 8, 3, 16, 32, 64, 0)
    for value in values:
        yield from (changed(recipe, slot, {"kind": "constant", "value": value}) for slot in whole[:4])
