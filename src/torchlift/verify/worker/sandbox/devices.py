"""Runs CUDA code without a GPU: mapped to the CPU, or on a pretend device that checks placement."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any, Callable, Iterator

import torch

from ..protocol.failures import Cause, Failure
from .failures import Reported
from .storages import StorageNotes

_TYPES = "Float Double Half Long Int Short Char Byte Bool".split()
_NO_OPS = "synchronize empty_cache set_device manual_seed manual_seed_all reset_peak_memory_stats".split()
#: Take their tensors from anywhere.
_CROSSING = frozenset("copy_ expand_as view_as reshape_as resize_as_ _pack_padded_sequence __set__ __get__".split())
_UNMAPPED = frozenset({"device", "_parse_to", "_has_compatible_shallow_copy_type"})
_PLAIN = frozenset({int, float, bool, str, type(None)})
_on_gpu = StorageNotes()

FunctionMode: Any = getattr(getattr(torch, "overrides", None), "TorchFunctionMode", object)


class Misplaced(Reported, RuntimeError):
    """Real CUDA would reject this mix of devices."""


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            if type(item) not in _PLAIN:  # lists of numbers can be long
                yield from tensors_in(item)


def unwatched() -> Any:
    """For the verifier's own work on tensors."""
    return torch._C.DisableTorchFunction() if FunctionMode is not object else contextlib.nullcontext()


@functools.lru_cache(maxsize=None)
def show_indexing_to_modes() -> None:
    """torch 2.1 lets `x[i]` pass a function mode unseen."""
    if not torch.__version__.startswith(("2.0.", "2.1.")):
        return
    real = torch.Tensor.__getitem__

    def __getitem__(tensor: Any, index: Any) -> Any:
        if torch._C._is_torch_function_mode_enabled():
            return torch.overrides.handle_torch_function(__getitem__, (tensor,), tensor, index)
        return real(tensor, index)

    torch.Tensor.__getitem__ = __getitem__


def is_tagged(tensor: Any) -> bool:
    """The tag is on the storage, so that it survives `nn.Parameter(...)` and views."""
    with unwatched():
        has_tags = FunctionMode is not object and tensor.layout == torch.strided
        return has_tags and bool(_on_gpu.get(tensor))


def tag(tensor: Any) -> Any:
    with unwatched():
        if tensor.layout == torch.strided:
            _on_gpu.add(tensor, True)
    return tensor


def device_name(tensor: Any) -> str:
    with unwatched():
        return "cuda" if is_tagged(tensor) else str(tensor.device.type)


class FakeCuda(FunctionMode):  # type: ignore[misc]
    """With `pretends`, the project sees a GPU and its tensors remember their side."""

    def __init__(self, project: str, pretends: bool) -> None:
        super().__init__()
        self.project = project
        self.pretends = pretends
        #: The code asked for CUDA.
        self.was_used = False

    def install(self) -> None:
        """Before the project is loaded, since an alias bound earlier would keep the real type."""
        torch.cuda.is_available = lambda: self.pretends and sys._getframe(1).f_code.co_filename.startswith(self.project)
        torch.cuda.device_count = lambda: int(self.pretends)
        torch.cuda.current_device = lambda: 0
        for name in _NO_OPS:
            setattr(torch.cuda, name, lambda *_, **__: None)
        for name in (f"{kind}Tensor" for kind in _TYPES):
            if hasattr(torch, name):
                setattr(torch.cuda, name, self._cuda_type(getattr(torch, name)))
        set_default = torch.set_default_tensor_type
        torch.set_default_tensor_type = lambda kind: set_default(self._on_cpu(kind)[0])
        torch.nn.parallel.data_parallel = _without_replicas
        if FunctionMode is object:
            self._patch_methods()
        else:
            show_indexing_to_modes()
            self.__enter__()

    def note_use(self) -> None:
        self.was_used = True

    def is_on_gpu(self, tensor: Any) -> bool:
        return is_tagged(tensor)

    def _cuda_type(self, cpu: Any) -> type:
        mode = self

        class CudaType(type):
            def __call__(cls, *arguments: Any) -> Any:
                return mode._moved(cpu(*arguments), True)

            def __instancecheck__(cls, value: Any) -> bool:
                return isinstance(value, torch.Tensor) and value.dtype == cpu.dtype and mode.is_on_gpu(value)

        return CudaType(cpu.__name__, (), {"is_cuda": True, "dtype": cpu.dtype, "cpu_type": cpu})

    def _patch_methods(self) -> None:
        """For a PyTorch that has no function modes."""

        def mapped(method: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *given, **options: method(*[self._on_cpu(each)[0] for each in given], **options)

        torch.Tensor.cuda = lambda tensor, *_, **__: self._moved(tensor, True)
        torch.Tensor.type, torch.Tensor.to = mapped(torch.Tensor.type), mapped(torch.Tensor.to)
        torch.nn.Module.to = mapped(torch.nn.Module.to)

    def _on_cpu(self, target: Any, *, numbers_too: bool = False) -> tuple[Any, bool | None]:
        """The CPU's counterpart of a device or type, and whether CUDA was meant; None if it names no device."""
        if isinstance(target, type) and hasattr(target, "cpu_type"):
            return target.cpu_type, True
        if isinstance(target, str) and target.startswith("torch."):
            return target.replace(".cuda", ""), ".cuda" in target
        if isinstance(target, (str, torch.device)):
            is_cuda = str(target).startswith("cuda")
            return "cpu" if is_cuda else target, is_cuda
        if numbers_too and type(target) is int:
            self.note_use()
            return "cpu", target >= 0
        return target, False if isinstance(target, type) else None

    def _moved(self, tensor: Any, to_cuda: bool, *, is_new: bool = False) -> Any:
        if to_cuda:
            self.note_use()
        if not self.pretends or is_tagged(tensor) == to_cuda:
            return tensor
        with unwatched():
            moved = tensor if is_new and to_cuda else tensor.clone()
        return tag(moved) if to_cuda else moved

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name in _UNMAPPED:
            return function(*args, **kwargs)
        if name in ("cuda", "cpu", "pin_memory"):
            return self._moved(args[0], name == "cuda")
        if name in ("to", "type", "type_as") and (len(args) > 1 or kwargs):
            return self._converted(function, name, args, kwargs)
        if kwargs.get("device") is not None:
            kwargs["device"], to_cuda = self._on_cpu(kwargs["device"], numbers_too=True)
            is_new = name not in ("as_tensor", "asarray")  # these share their argument's memory, except across devices
            result = function(*args, **kwargs)
            return self._moved(result, bool(to_cuda), is_new=is_new) if isinstance(result, torch.Tensor) else result
        return self._placed(function, name, args, kwargs) if self.pretends else function(*args, **kwargs)

    def _converted(self, function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        given, to_cuda = list(args), is_tagged(args[0])
        for holder, key in ((given, 1), (kwargs, "device")):
            target = kwargs.get("device") if holder is kwargs else given[1] if given[1:] else None
            mapped, is_cuda = self._on_cpu(target, numbers_too=name == "to")
            if isinstance(target, torch.Tensor):
                to_cuda = is_tagged(target)
            elif is_cuda is not None:
                holder[key], to_cuda = mapped, is_cuda  # type: ignore[index]
        result = function(*given, **kwargs)
        return self._moved(result, to_cuda, is_new=result is not args[0])

    def _placed(self, function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        operands = list(tensors_in([args, kwargs]))
        is_from_list = name in ("tensor", "as_tensor") and bool(args) and isinstance(args[0], (list, tuple))
        if is_from_list or not any(map(is_tagged, operands)):
            return function(*args, **kwargs)
        body = _python_body(function)
        if body and not any(each.requires_grad for each in operands):
            with self:  # it may well give a result on another device than its operands'
                return body(*args, **kwargs)
        asked = getattr(getattr(function, "__self__", None), "__name__", "") if name == "__get__" else name
        answers = {"device": torch.device("cuda", 0), "is_cuda": True, "is_cpu": False, "get_device": 0}
        if asked in answers:
            return answers[asked]
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        follows_first = name in _CROSSING or (name in ("__getitem__", "__setitem__") and is_tagged(args[0]))
        with unwatched():
            is_mixed = any(each.dim() > 0 and not is_tagged(each) for each in operands)
        is_slice_copy = name == "__setitem__" and not any(map(is_tagged, tensors_in(args[1])))
        if is_mixed and not follows_first and not is_slice_copy:
            raise Misplaced(Failure(Cause.MISPLACED, name, is_circumstance=False))
        result = function(*args, **kwargs)
        if not follows_first or is_tagged(operands[0]):
            for index, each in enumerate(tensors_in(result)):
                if not (name == "_pack_padded_sequence" and index):  # its batch sizes stay on the CPU
                    tag(each)
        return result


def _python_body(function: Any) -> Callable[..., Any] | None:
    """Of an operator that `torch.library.custom_op` made."""
    if not isinstance(function, torch._ops.OpOverload):
        return None
    known = getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {})
    return getattr(known.get(function.name()), "_init_fn", None)


def _without_replicas(module: Any, inputs: Any, *_: Any, module_kwargs: Any = None, **__: Any) -> Any:
    return module(*(inputs if isinstance(inputs, tuple) else (inputs,)), **(module_kwargs or {}))
