"""Saves a call's arguments so that any version of torch can read them, and sketches values for inference."""

from __future__ import annotations

import io
import pickle
import sys
import threading
import types
from typing import Any, Callable

from ..protocol import events
from ..protocol.events import Sketch, Sort
from ..protocol.failures import Place
from ..protocol.inputs import Definition, RecordedSpec
from ..protocol.wire import PICKLE_PROTOCOL

#: By the module and name of a class, since neither torch nor NumPy may be imported for this.
_LIBRARY_SORTS = {
    ("torch", "Tensor"): Sort.TENSOR,
    ("torch", "Size"): Sort.SIZE,
    ("torch.nn.modules.module", "Module"): Sort.MODULE,
    ("torch.utils.data.dataloader", "DataLoader"): Sort.LOADER,
}
_LITERAL_SORTS = {bool: Sort.BOOL, int: Sort.INT, float: Sort.FLOAT, str: Sort.STRING, type(None): Sort.NONE}
_BUILTIN_SORTS = {**_LITERAL_SORTS, list: Sort.LIST, tuple: Sort.TUPLE}
_LIVE = (io.IOBase, types.GeneratorType, types.ModuleType, type(threading.Lock()))
_BYTES_AN_OBJECT = 50


def save_call(
    function: Place, arguments: dict[str, Any], path: str, limit: int, project_file: Callable[[str], str | None]
) -> events.CallSeen:
    """Raises MemoryError beyond `limit` bytes. `project_file` gives the name of a path that is the project's."""
    stream = io.BytesIO()
    packer = _Packer(stream, limit, project_file)
    packer.dump(arguments)
    with open(path, "wb") as file:
        file.write(stream.getvalue())
    specs = (
        RecordedSpec(path, name, packer.has_placed, _shown(value), type(value) in _LITERAL_SORTS)
        for name, value in arguments.items()
    )
    return events.CallSeen(function, tuple(specs), tuple(sorted(packer.needs)))


def sketch(value: Any, depth: int = 2) -> Sketch:
    sort = _sort(value)
    if sort in (Sort.TENSOR, Sort.ARRAY):
        return Sketch(sort, _dtype(value), len(value.shape))
    if sort in (Sort.LIST, Sort.TUPLE) and depth:
        return Sketch(sort, items=tuple(dict.fromkeys(sketch(item, depth - 1) for item in value[:8])))
    return Sketch(sort)


class _Packer(pickle.Pickler):
    """Keeps tensors and arrays as bytes, and the project's classes by file."""

    def __init__(self, stream: io.BytesIO, limit: int, project_file: Callable[[str], str | None]) -> None:
        super().__init__(stream, PICKLE_PROTOCOL)
        self.project_file = project_file
        self.needs: set[Definition] = set()
        self.has_placed = False
        self._bytes_left = limit
        #: Each array with its number. It is held, so that its id is not used again.
        self._saved: dict[int, tuple[int, Any]] = {}

    def persistent_id(self, value: Any) -> Any:
        self._spend(_BYTES_AN_OBJECT)
        sort = _sort(value)
        if sort in (Sort.TENSOR, Sort.ARRAY):
            if id(value) in self._saved:
                return events.SavedBefore(self._saved[id(value)][0])
            number = len(self._saved)
            self._saved[id(value)] = number, value
            return self._tensor(value, number) if sort is Sort.TENSOR else self._array(value, number)
        if isinstance(value, (type, types.FunctionType)):
            if "<" in value.__qualname__:
                return events.NotSaved(value.__qualname__)
            file = self.project_file(getattr(sys.modules.get(value.__module__), "__file__", None) or "")
            if file is not None:
                self.needs.add((file, value.__qualname__.partition(".")[0]))
                return events.SavedDefinition(file, value.__qualname__)
        return events.NotSaved(type(value).__name__) if isinstance(value, _LIVE) else None

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise MemoryError

    def _tensor(self, tensor: Any, number: int) -> events.SavedTensor:
        is_placed = tensor.device.type != "cpu"
        self.has_placed |= is_placed
        is_parameter, is_bfloat16 = type(tensor).__name__ == "Parameter", _dtype(tensor) == "bfloat16"
        array = self._array((tensor.float() if is_bfloat16 else tensor).detach().cpu().numpy(), number)
        gradient = tensor.grad if is_parameter else None
        return events.SavedTensor(array, is_bfloat16, is_placed, tensor.requires_grad, is_parameter, gradient)

    def _array(self, array: Any, number: int) -> events.SavedArray:
        self._spend(array.nbytes)
        return events.SavedArray(number, tuple(array.shape), array.tobytes(), array.dtype.str)


def _sort(value: Any) -> Sort:
    names = {(each.__module__, each.__name__) for each in type(value).__mro__}
    if ("numpy", "ndarray") in names:
        return Sort.ARRAY if value.dtype.kind in "biufc" else Sort.OBJECT
    known = (sort for name, sort in _LIBRARY_SORTS.items() if name in names)
    return next(known, _BUILTIN_SORTS.get(type(value), Sort.OBJECT))


def _dtype(value: Any) -> str:
    return str(value.dtype).rpartition(".")[2]


def _shown(value: Any) -> str:
    if _sort(value) in (Sort.TENSOR, Sort.ARRAY):
        return f"{_dtype(value)}{list(value.shape)}"
    return repr(value)[:30] if type(value) in _LITERAL_SORTS else type(value).__name__
