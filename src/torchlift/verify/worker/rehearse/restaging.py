"""What to change in a staging, given how the last take failed."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Iterator

from ..inputs.moves import moves
from ..protocol.inputs import Recipe, TensorSpec, Values
from ..protocol.rehearsals import Batch, Form, Liberty, Staging
from ..sandbox.guard import Stopped
from .take import Take

_USUAL_SIDES = (28, 32, 64)
_SMALLEST_SIDE = 8
#: Each costs a run of the script, so the general moves are given few.
_GENERAL_MOVES = 8
_ABOUT_SIZES = (RuntimeError, ValueError, IndexError, AssertionError, ZeroDivisionError)
#: No other batch mends these, but larger options may.
_TOO_SMALL = r"too small|[Kk]ernel size|more than 1 |[Pp]adding size|zero|negative|empty range"


def restagings(take: Take, error: BaseException, line: str) -> Iterator[Staging]:
    """Likeliest first. `line` is the source that failed."""
    staging, message = take.staging, str(error)[:400]
    if take.large_batch_options:
        yield replace(staging, batch_options=(*staging.batch_options, *take.large_batch_options))
        return
    if isinstance(error, Stopped):
        yield replace(staging, turns=1)
        return
    batches = list(reversed(list(take.drawn.values())))[:2]
    for batch in batches:
        yield from (_with(staging, each) for each in _other_forms(batch, error, message))
    if not isinstance(error, _ABOUT_SIZES):
        return
    if re.search(_TOO_SMALL, message):
        yield from _larger(take)
    for batch in batches:
        yield from (_with(staging, each) for each in _other_items(take, batch, message))
    yield from _larger(take)
    if take.training_loops:
        yield replace(staging, visits_last_turn=False)
    for batch in batches:
        general = zip(_by_general_moves(batch, error, line), range(_GENERAL_MOVES))
        yield from (_with(staging, each) for each, _ in general)


def _with(staging: Staging, batch: Batch) -> Staging:
    return replace(staging, batches=(*(each for each in staging.batches if each.loader != batch.loader), batch))


def _larger(take: Take) -> Iterator[Staging]:
    """The images that were found grow with the options."""
    if Liberty.OPTIONS_SHRUNK in take.liberties and take.staging.divisor > 1:
        doubled = tuple(_with_images(each, each.items[0].shape[-1] * 2) for each in take.staging.batches)
        yield replace(take.staging, divisor=take.staging.divisor // 2, batches=doubled)
        yield replace(take.staging, divisor=take.staging.divisor // 2)


def _other_forms(batch: Batch, error: BaseException, message: str) -> Iterator[Batch]:
    first = batch.items[0]
    unpacked = re.search(r"values to unpack \(expected (\d+)", message)
    if unpacked and batch.form is Form.LIST:
        count = int(unpacked.group(1))
        yield replace(batch, items=(*batch.items, *[batch.items[-1]] * count)[:count])
    elif "list indices must be" in message and batch.form is Form.LIST:
        yield replace(batch, form=Form.DICT, items=(first,), keys=("",))  # the next take names its key
    elif isinstance(error, KeyError) and batch.form is Form.DICT and isinstance(error.args[0], str):
        entries = [each for each in zip(batch.keys, batch.items) if each[0]] + [(error.args[0], first)]
        yield replace(batch, keys=tuple(key for key, _ in entries), items=tuple(item for _, item in entries))
    elif re.search(r"'list' object|not list|got list|\(list", message) and batch.form is Form.LIST:
        yield replace(batch, form=Form.NOTHING, items=(first,))


def _other_items(take: Take, batch: Batch, message: str) -> Iterator[Batch]:
    first = batch.items[0]
    rows = first.shape[0]
    full = take.batch_sizes[batch.loader]
    numbers = [int(each) for each in re.findall(r"\d+", message)]
    channels = re.search(r"to have (\d+) channels, but got (\d+)", message)
    if channels and len(first.shape) == 4:
        shape = (rows, first.shape[1] + int(channels.group(1)) - int(channels.group(2)), *first.shape[2:])
        if shape[1] > 0:
            yield _with_items(batch, [replace(each, shape=shape) if each == first else each for each in batch.items])
    lacks_rows = f"is out of bounds for dimension 0 with size {rows}" in message
    if full != rows and (full in numbers or lacks_rows):
        yield _with_items(batch, [replace(each, shape=(full, *each.shape[1:])) for each in batch.items])
    if re.search("between 0 and 1", message):
        yield _with_items(batch, [replace(each, values=Values.UNIT) for each in batch.items])
    for index, item in list(enumerate(batch.items))[1:]:
        if f"[{rows}]" in message and item.shape == (rows,):  # a label was used as something larger
            listed = (tuple(map(int, each.split(", "))) for each in re.findall(r"\[(\d+(?:, \d+)+)\]", message))
            wanted = [TensorSpec(shape, values=Values.UNIT) for shape in listed if shape[0] == rows]
            for other in (*wanted, first):
                yield _with_items(batch, [*batch.items[:index], other, *batch.items[index + 1 :]])
        elif item == first and re.search("Long|long|target", message):
            label = TensorSpec((rows,), dtype="int64")
            yield _with_items(batch, [*batch.items[:index], label, *batch.items[index + 1 :]])
    product = re.search(r"\((\d+)x(\d+) and (\d+)x\d+\)", message)
    if product and len(first.shape) == 4:
        given_rows, given, wanted_size = map(int, product.groups())
        if given_rows > rows:  # it was not flattened, so it is no image
            yield _with_items(batch, [replace(first, shape=(rows, wanted_size)), *batch.items[1:]])
        for depth in dict.fromkeys([first.shape[1], 1, 3]):
            side = first.shape[-1] * (wanted_size * first.shape[1] / given / depth) ** 0.5
            if side == round(side):
                yield _with_images(batch, round(side), depth)
    if len(first.shape) == 4 and re.search("shape|size", message):
        sides = [each for each in numbers if each >= _SMALLEST_SIDE and each in take.options.values()]
        yield from (_with_images(batch, side) for side in dict.fromkeys([*sides, *_USUAL_SIDES]))


def _with_items(batch: Batch, items: list[TensorSpec]) -> Batch:
    return replace(batch, items=tuple(items))


def _with_images(batch: Batch, side: int, channels: int | None = None) -> Batch:
    """Those that were like the first stay so."""
    first = batch.items[0]
    if len(first.shape) != 4:
        return batch
    shape = (first.shape[0], channels or first.shape[1], side, side)
    return _with_items(
        batch, [replace(each, shape=shape) if each.shape == first.shape else each for each in batch.items]
    )


def _by_general_moves(batch: Batch, error: BaseException, line: str) -> Iterator[Batch]:
    """Those that a loader could hand out: tensors, all with the batch's rows."""
    recipe: Recipe = {str(index): spec for index, spec in enumerate(batch.items)}
    rows, seen = batch.items[0].shape[0], [batch]
    for moved in moves(recipe, {}, error, line):
        specs = [each for each in moved.values() if isinstance(each, TensorSpec) and each.shape and not each.is_array]
        items = [TensorSpec((rows, *each.shape[1:]), dtype=each.dtype, values=each.values) for each in specs]
        if len(items) == len(batch.items) and _with_items(batch, items) not in seen:
            seen.append(_with_items(batch, items))
            yield seen[-1]
