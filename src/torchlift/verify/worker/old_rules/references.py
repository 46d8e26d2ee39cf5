"""Gives the original its old meaning where today it only raises, so that there is something to compare with."""

from __future__ import annotations

import functools
from typing import Any, Callable

import numpy as np
import torch

from ..protocol.jobs import Intent
from ..protocol.replies import OldRule
from ..sandbox.devices import FunctionMode, is_tagged, tag, tensors_in, unwatched
from ..sandbox.guard import Guard
from . import draws
from .volatile import Volatility

_NUMPY_FUNCTIONS = """mean sum prod std var min max amin amax any all argmin argmax cumsum cumprod ptp average
count_nonzero median percentile quantile nanmean nansum nanmax nanmin nanstd nanvar nanmedian nanpercentile nanquantile
abs absolute fabs sqrt square exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan sign
floor ceil clip maximum minimum power isnan isinf isfinite add subtract multiply divide negative logical_and logical_or
logical_not where""".split()
_SUBTRACTIONS = frozenset("sub __sub__ __rsub__ rsub neg __neg__".split())
_MASK_TAKERS = frozenset("masked_fill masked_fill_ masked_select masked_scatter masked_scatter_ __setitem__".split())
_WRITERS = frozenset("__setitem__ __iadd__ __isub__ __imul__ __itruediv__".split())
_ORIGIN = "_torchlift_copied_from"


class References(FunctionMode):  # type: ignore[misc]
    """Each stand-in acts only after the real operation has raised, or on a line that a repair names."""

    def __init__(self, guard: Guard, repairs: dict[str, dict[int, Intent]]) -> None:
        super().__init__()
        self.guard = guard
        #: What a repair means, by file and line.
        self.repairs = repairs
        self.used: set[OldRule] = set()
        is_about_graphs = any(Intent.SAME_VALUES in lines.values() for lines in repairs.values())
        means_volatile = functools.partial(self._means, Intent.SAME_VALUES, OldRule.VOLATILE)
        self.volatility = Volatility(means_volatile) if is_about_graphs and FunctionMode is not object else None

    def install(self) -> None:
        for owner, names in ((np, _NUMPY_FUNCTIONS), (np.linalg, ["norm"])):
            for name in names:
                if hasattr(owner, name):
                    setattr(owner, name, _Adapted(getattr(owner, name), self))
        if self.volatility:
            self.volatility.install()
        if any(Intent.TORCH_DRAWS in lines.values() for lines in self.repairs.values()):
            draws.install(functools.partial(self._means, Intent.TORCH_DRAWS, OldRule.TORCH_DRAWS))
        if FunctionMode is not object:
            self.__enter__()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        run = functools.partial(self._as_it_was, function, args, kwargs or {})
        return self.volatility.call(function, args, kwargs, run) if self.volatility else run()

    def _means(self, intent: Intent, rule: OldRule) -> bool:
        """Whether the running line has a repair with this intent. If so, the rule counts as used."""
        is_meant = self._repair_here() is intent
        if is_meant:
            self.used.add(rule)
        return is_meant

    def _as_it_was(self, function: Any, args: Any, kwargs: Any) -> Any:
        name = getattr(function, "__name__", "")
        intent = self._repair_here() if self.repairs else None
        if intent is Intent.WRITES_LAND:
            return self._landing(function, name, args, kwargs)
        if intent is Intent.BYTE_MASKS and name in ("add", "__add__", "__radd__", "__invert__"):
            self.used.add(OldRule.BYTE_MASKS)
            return (args[0] == 0).to(args[0].dtype) if name == "__invert__" else function(*_as_bytes(args), **kwargs)
        try:
            return function(*args, **kwargs)
        except (RuntimeError, IndexError):
            retry = self._old_meaning(function, name, args, kwargs)
            if retry is None:
                raise
        self.used.add(retry[0])
        return retry[1]()

    def _old_meaning(
        self, function: Any, name: str, args: Any, kwargs: Any
    ) -> tuple[OldRule, Callable[[], Any]] | None:
        dtypes = {each.dtype for each in tensors_in([args, kwargs])}
        if name == "__getitem__" and args[0].dim() == 0 and type(args[1]) is int and args[1] == 0:
            return OldRule.SCALAR_INDEX, args[0].item
        if name in _SUBTRACTIONS and torch.bool in dtypes:
            return OldRule.BYTE_MASKS, lambda: function(*_as_bytes(args), **kwargs)
        if name in _MASK_TAKERS and torch.uint8 in dtypes:
            rest = [_as_mask(args[1]), *args[2:]] if args[1:] else []
            return OldRule.BYTE_MASKS, lambda: function(args[0], *rest, **{k: _as_mask(v) for k, v in kwargs.items()})
        return None

    def _repair_here(self) -> Intent | None:
        frame = self.guard.user_frame()
        return self.repairs.get(frame.f_code.co_filename, {}).get(frame.f_lineno) if frame else None

    def _landing(self, function: Any, name: str, args: Any, kwargs: Any) -> Any:
        target: Any = args[0] if args else kwargs.get("tensor")
        if name == "__get__" and function.__self__.__name__ == "data" and not target.requires_grad:
            self.used.add(OldRule.WRITES_LAND)
            return target  # so that resizing it reaches the tensor itself
        is_write = isinstance(target, torch.Tensor) and (name in _WRITERS or (name[-1:] == "_" and name[:1] != "_"))
        origin = getattr(target.untyped_storage(), _ORIGIN, None) if is_write else None
        before = origin[2].clone() if origin else None
        result = function(*args, **kwargs)
        if (
            name == "__getitem__"
            and result.layout == torch.strided
            and result.untyped_storage() is not args[0].untyped_storage()
        ):
            setattr(result.untyped_storage(), _ORIGIN, (args[0], args[1], result))
        while origin is not None:
            self.used.add(OldRule.WRITES_LAND)
            base, index, copy = origin
            is_positions = isinstance(index, torch.Tensor) and index.dtype == torch.int64
            # Autograd follows the write wherever it allows one, so that gradients can be compared too.
            is_refused = base.requires_grad and (base.is_leaf or getattr(base._base, "is_leaf", False))
            with torch.set_grad_enabled(torch.is_grad_enabled() and not is_refused):
                if is_positions and name in ("add_", "sub_") and before is not None:
                    base.index_put_((index,), copy - before, accumulate=True)
                else:
                    base[index] = copy
            origin, before = getattr(base.untyped_storage(), _ORIGIN, None), None
        return result


class _Adapted:
    """A NumPy function that takes any tensor, and gives a tensor back."""

    def __init__(self, function: Any, references: References) -> None:
        self._function = function
        self._references = references
        functools.update_wrapper(self, function, updated=())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        try:
            return self._function(*arguments, **options)
        except (TypeError, RuntimeError):
            given = list(tensors_in([arguments, options]))
            if not given:
                raise
        with unwatched():
            result = self._function(*_as_arrays(arguments), **{k: _as_arrays(v) for k, v in options.items()})
            result = torch.as_tensor(np.array(result), device=given[0].device)
        self._references.used.add(OldRule.NUMPY)
        return tag(result) if is_tagged(given[0]) else result


def _as_arrays(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach().cpu().numpy()
    return type(value)(map(_as_arrays, value)) if type(value) in (list, tuple) else value


def _as_bytes(values: Any) -> list[Any]:
    return [each.byte() if isinstance(each, torch.Tensor) and each.dtype == torch.bool else each for each in values]


def _as_mask(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_as_mask, value))
    if isinstance(value, torch.Tensor) and value.dtype == torch.uint8:
        return (value != 0) & (value != 254)  # `~` made 254 of a 1, where it used to make 0
    return value
