"""Gives a loader whose data set is missing a few made-up batches."""

from __future__ import annotations

import contextlib
import functools
import inspect
import zlib
from dataclasses import dataclass, replace
from typing import Any, Callable, Iterator

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from ..protocol.failures import Cause, Failure
from ..protocol.inputs import TensorSpec, Values
from ..protocol.rehearsals import Batch, Form, Liberty
from ..sandbox import stubs
from ..sandbox.stubs import Stub
from ..sandbox.tracing import TRACE
from .options import ROWS, Size
from .take import Current
from .vision import image_spec

#: What a missing data set gives as its length. Its loader stops long before.
_LENGTH = 1024
_BATCHES = 2
#: These would start processes, or draw from a data set that is not there.
_IN_THIS_PROCESS = ("num_workers", "pin_memory", "prefetch_factor", "persistent_workers", "timeout")
_SAMPLERS = ("sampler", "batch_sampler", "shuffle")
_MISSING = Failure(Cause.NO_DATA)


class Restage(BaseException):
    """The take has shown how to make a much cheaper one."""


class MissingData:
    """A data set that has a length and no items."""

    def __init__(self, name: str, parts: Any) -> None:
        # In a closure, since the parts are no result to compare.
        self.image_spec: Callable[[int], TensorSpec] = lambda rows: image_spec(rows, name, parts)

    def __len__(self) -> int:
        return _LENGTH

    def __getitem__(self, _: Any) -> Any:
        Stub("dataset", _MISSING).refuse()

    def __getattr__(self, name: str) -> Any:
        return getattr(Stub("dataset", _MISSING), name)


@dataclass
class _Supply:
    loader: int
    data: MissingData
    handed_out: int = 0


class Loaders:
    def __init__(self, current: Current) -> None:
        self.current = current
        self._is_building = False

    def install(self) -> None:
        """The class stays the real one, for the code that derives from it or tests for it."""
        construct, iterate = DataLoader.__init__, DataLoader.__iter__

        def constructed(loader: Any, *arguments: Any, **options: Any) -> None:
            bound = inspect.signature(construct).bind(loader, *arguments, **options)
            bound.apply_defaults()
            given = {name: value for name, value in bound.arguments.items() if name != "self"}
            self._construct(loader, functools.partial(construct, loader), given)

        def iterated(loader: Any) -> Any:
            return self._batches(loader) if hasattr(loader, "_supply") else iterate(loader)

        setattr(DataLoader, "__init__", constructed)  # noqa: B010
        setattr(DataLoader, "__iter__", iterated)  # noqa: B010
        # Through a function, since Python 3.10 gives a bound method in a `classmethod` no class.
        subclassed: Any = classmethod(lambda kind, **_: self._tolerate_missing_files(kind))
        setattr(Dataset, "__init_subclass__", subclassed)  # noqa: B010
        for kind in _descendants(Dataset):  # of packages that were imported ahead
            if not kind.__module__.startswith("torch."):
                self._tolerate_missing_files(kind)

    def _tolerate_missing_files(self, kind: Any) -> None:
        construct = vars(kind).get("__init__")
        if construct is None:
            return

        @functools.wraps(construct)
        def tolerant(dataset: Any, *arguments: Any, **options: Any) -> None:
            if self._is_building:  # the outermost constructor decides
                construct(dataset, *arguments, **options)
                return
            self._is_building = True
            with TRACE.trial() as discard:
                try:
                    construct(dataset, *arguments, **options)
                except Exception:
                    discard()
                    stubs.announce(kind.__name__, arguments, options)
                    _hollow_out(dataset, MissingData(kind.__name__, [arguments, options]))
                finally:
                    self._is_building = False

        kind.__init__ = tolerant

    def _construct(self, loader: Any, construct: Callable[..., None], given: dict[str, Any]) -> None:
        take = self.current.take
        size = given["batch_size"]
        if isinstance(size, Size) and size > ROWS:
            take.large_batch_options.append(size.option)
            raise Restage
        # Before some are dropped, or an edit to those would go unseen.
        stubs.announce("DataLoader", ({name: value for name, value in given.items() if name != "dataset"},), {})
        missing = self._missing(given["dataset"])
        dropped = _IN_THIS_PROCESS + (_SAMPLERS if missing else ())
        kept = {name: value for name, value in given.items() if name not in dropped}
        if missing is None:
            construct(**kept)
            return
        construct(**{**kept, "dataset": missing})
        supply = _Supply(take.loaders_made, missing)
        loader._supply = lambda: supply  # in a closure, since it is no result to compare
        take.batch_sizes[supply.loader] = int(size or ROWS)
        take.loaders_made += 1

    def _missing(self, dataset: Any) -> MissingData | None:
        """None for a data set that gives items."""
        for each in (dataset, getattr(dataset, "dataset", None)):  # the second for a `Subset`
            found = getattr(type(each), "_stand_in", each)
            if isinstance(found, MissingData):
                return found
        if isinstance(dataset, Stub):
            return MissingData(dataset._name.replace("()", ""), list(dataset._arguments))
        with TRACE.trial() as discard, contextlib.suppress(Exception):
            discard()  # looking at an item is our doing
            if not hasattr(dataset, "__len__") or (len(dataset) and not _holds_stand_in(dataset[0])):
                return None
        return MissingData(type(dataset).__name__, getattr(dataset, "__dict__", {}))

    def _batches(self, loader: Any) -> Iterator[Any]:
        return _Batches(self._draw(loader._supply()) for _ in range(_BATCHES))

    def _draw(self, supply: _Supply) -> Any:
        take = self.current.take
        chosen = next((each for each in take.staging.batches if each.loader == supply.loader), None)
        batch = take.drawn.pop(supply.loader, None) or chosen or self._first_guess(supply)
        take.drawn[supply.loader] = batch
        take.liberties.add(Liberty.BATCHES_MADE_UP)
        supply.handed_out += 1
        random = np.random.RandomState(zlib.crc32(f"{take.seed}/{supply.loader}/{supply.handed_out}".encode()))
        tensors = [_tensor(spec, random) for spec in batch.items]
        if batch.form is Form.NOTHING:
            return tensors[0]
        return dict(zip(batch.keys, tensors)) if batch.form is Form.DICT else tensors

    def _first_guess(self, supply: _Supply) -> Batch:
        """Images and labels; but a second loader most often gives what the first did."""
        take = self.current.take
        rows = min(take.batch_sizes.get(supply.loader, ROWS), ROWS)
        image = supply.data.image_spec(rows)
        found = next((each for each in take.drawn.values() if each in take.staging.batches), None)
        if found is not None:
            items = tuple(replace(each, shape=(rows, *each.shape[1:])) for each in found.items)
            return replace(found, loader=supply.loader, items=items)
        return Batch(supply.loader, Form.LIST, (image, TensorSpec((rows,), dtype="int64")))


class _Batches:
    """Not a generator, which comparing it would use up."""

    def __init__(self, batches: Iterator[Any]) -> None:
        self.next: Callable[[], Any] = lambda: next(batches)  # as loaders had it under Python 2

    def __iter__(self) -> _Batches:
        return self

    def __next__(self) -> Any:
        return self.next()


def _descendants(kind: type) -> set[type]:
    children: list[type] = kind.__subclasses__()
    return set(children).union(*map(_descendants, children))


def _hollow_out(dataset: Any, missing: MissingData) -> None:
    """It stays an instance of its class, and answers as `missing` does."""
    answers = {name: getattr(missing, name) for name in ("__len__", "__getitem__", "__getattr__")}
    vars(dataset).clear()
    dataset.__class__ = type(type(dataset).__name__, (type(dataset),), {**answers, "_stand_in": missing})


def _holds_stand_in(item: Any) -> bool:
    if isinstance(item, (list, tuple, dict)):
        return any(map(_holds_stand_in, item.values() if isinstance(item, dict) else item))
    return isinstance(item, Stub)


def _tensor(spec: TensorSpec, random: Any) -> Any:
    """As a loader gives it: on the CPU, contiguous, and with no gradient."""
    if spec.values is Values.FULL:
        array = np.full(spec.shape, ROWS)
    elif spec.dtype != "float32":  # any classifier has these two classes
        array = random.permutation(int(np.prod(spec.shape))).reshape(spec.shape) % 2
    elif spec.values is Values.UNIT:
        array = random.random_sample(spec.shape)
    else:
        array = random.uniform(-1, 1, spec.shape)
    return torch.from_numpy(np.array(array, dtype=spec.dtype))
