"""The values of torch's operations, called as methods or as functions."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import TYPE_CHECKING

from torchlift.analysis.infer.arithmetic import elementwise, promoted, stacked
from torchlift.analysis.infer.tensor_types import TensorType, tensor_type
from torchlift.analysis.libraries import vocabulary as words
from torchlift.analysis.syntax.tree import keyword, literal
from torchlift.analysis.values import (
    ARRAY,
    BOOL,
    INT,
    NONE,
    NUMBER,
    SIZE,
    TENSOR,
    UNKNOWN,
    Certainty,
    Kind,
    Value,
    list_of,
    sequence,
    tuple_of,
)

if TYPE_CHECKING:
    from torchlift.analysis.infer.inference import Inference

_NEW = Value(Kind.TENSOR)


class Operation:
    """One call. `arguments` are those after the receiver."""

    def __init__(self, inference: Inference, call: ast.Call, arguments: Sequence[ast.expr]) -> None:
        self.inference = inference
        self.call = call
        self.arguments = arguments

    def given(self, index: int, *names: str) -> ast.expr | None:
        if index < len(self.arguments):
            return self.arguments[index]
        return next((each.value for each in self.call.keywords if each.arg in names), None)

    def operands(self) -> list[Value]:
        nodes = [*self.arguments, *(each.value for each in self.call.keywords if each.arg not in _SETTINGS)]
        return [self.inference.value(node) for node in nodes if literal(node) is not None]

    def method(self, name: str, receiver: Value) -> Value:
        """The result for a receiver that is a tensor."""
        receiver = receiver.but(kinds=Kind.TENSOR, element=None, items=None, source=None)
        if words.is_in_place(name):
            return self._in_place(name, receiver)
        if name in words.CONVERTING:
            return self._converted(name, receiver)
        if name in words.RESHAPING:
            permuted = name in words.PERMUTING or (receiver.permuted and name not in ("view", "flatten"))
            return receiver.but(rank=self._reshaped_rank(name, receiver.rank), permuted=permuted)
        if name in words.REDUCTIONS or name in words.PICKING_REDUCTIONS:
            return self._reduced(name, receiver)
        if name in words.ELEMENTWISE:
            return self._elementwise(name, receiver)
        if name in words.NEW_FACTORIES:
            made = self._made(_NEW.but(dtype=receiver.dtype, detail=receiver.detail, host=receiver.host), name[4:])
            return made.but(grad=made.grad or (name == "new" and self._may_alias()))
        if name in words.REARRANGING or name in words.PRODUCTS:
            grad = receiver.grad or (name not in _BY_INDEX and any(each.grad for each in self.operands()))
            rank = receiver.rank if name in _KEEP_RANK else None
            return receiver.but(rank=rank, grad=grad, selected=name == "masked_select", permuted=False)
        return self._other_method(name, receiver)

    def _other_method(self, name: str, receiver: Value) -> Value:
        indices = receiver.but(dtype="int64", permuted=False, detail=Certainty.PROVEN, rank=None)
        match name:
            case "detach":
                return receiver.but(grad=False)
            case "numpy":
                return ARRAY.but(dtype=receiver.dtype, rank=receiver.rank, detail=receiver.detail)
            case "item":
                return NUMBER.but(dtype=_loose(receiver), detail=receiver.detail)
            case "tolist":
                return list_of(UNKNOWN.but(grad=False)) if receiver.rank != 0 else NUMBER
            case "size":
                return INT if self.arguments or self.call.keywords else SIZE
            case "topk" | "sort" | "kthvalue":
                return tuple_of(receiver, indices)
            case "nonzero" if keyword(self.call, "as_tuple"):
                return sequence(indices.but(rank=1))
            case "nonzero":
                return indices.but(rank=2, selected=True)
            case "argsort" | "multinomial":
                return indices.but(rank=receiver.rank, detail=receiver.detail)
            case "where":
                return elementwise([receiver, *self.operands()[1:]])
            case "backward":
                return NONE
        if name in words.SPLITTING:
            return sequence(receiver.but(rank=None if name == "unbind" else receiver.rank))
        return INT if name in words.INT_METHODS else BOOL if name.startswith("is_") else UNKNOWN

    def function(self, name: str) -> Value:
        """`torch.<name>(...)`, where `arguments` are all of the call's."""
        if name in words.FACTORIES:
            return self._factory(name)
        if name in ("is_tensor", "equal", "allclose"):
            return BOOL
        if name == "Size":
            return SIZE
        first = self.inference.value(self.arguments[0]) if self.arguments else UNKNOWN
        rest = Operation(self.inference, self.call, self.arguments[1:])
        if name in words.LIKE_FACTORIES:
            like = _NEW.but(dtype=first.dtype, rank=first.rank, detail=first.detail, permuted=first.permuted)
            return self._made(_with_dtype(like, "floating") if name in ("rand_like", "randn_like") else like, "")
        if name in ("from_numpy", "as_tensor"):
            data = stacked(first)
            grad = name == "as_tensor" and first.grad and not first.only(Kind.SEQUENCE)
            host = name == "from_numpy" or first.host or first.only(Kind.SEQUENCE)
            return self._made(_NEW.but(dtype=data.dtype, rank=data.rank, detail=data.detail, grad=grad, host=host), "")
        if name in words.JOINING:
            part = first.element or UNKNOWN
            rank = None if part.rank is None or name[0] in "hv" else part.rank + (name == "stack")
            return _NEW.but(dtype=part.dtype, rank=rank, grad=part.grad, host=part.host, detail=part.detail)
        if name == "where":
            if len(self.arguments) < 2:
                return sequence(_NEW.but(dtype="int64", rank=1))
            arms = elementwise(rest.operands())
            is_scalar = arms.rank == first.rank == 0 and first.detail >= arms.detail
            return arms.but(kinds=Kind.TENSOR, rank=0 if is_scalar else None, certainty=Certainty.PROVEN)
        if name == "einsum":
            return TENSOR
        if name in words.TENSOR_METHODS or words.is_tensor_only(name):
            known = first if first.may_be(Kind.TENSOR | Kind.BATCH | Kind.UNKNOWN) else TENSOR
            return rest.method(name, known.but(certainty=Certainty.PROVEN))
        return UNKNOWN

    def constructed(self, made: TensorType) -> Value:
        """The result of calling a legacy tensor type."""
        rank = None
        if len(self.arguments) == 1:
            given = self.inference.value(self.arguments[0])
            rank = 1 if given.is_int else stacked(given).rank if given.only(Kind.SEQUENCE | Kind.ARRAY) else None
        elif not any(isinstance(each, ast.Starred) for each in self.arguments):
            rank = len(self.arguments) or 1
        aliases = self._may_alias()
        dtype = made.dtype or (None if aliases else "floating")
        return _NEW.but(dtype=dtype, rank=rank, host=made.cuda is False, grad=aliases)

    def _may_alias(self) -> bool:
        """Given a tensor, a legacy constructor returns that tensor, gradient and all."""
        if len(self.arguments) != 1 or isinstance(self.arguments[0], ast.Starred):
            return False
        given = self.inference.value(self.arguments[0])
        return given.grad and given.may_be(Kind.TENSOR | Kind.UNKNOWN)

    def _factory(self, name: str) -> Value:
        made = _NEW.but(dtype="floating", host=True)
        if name in ("randint", "randperm"):
            made = made.but(dtype="int64", rank=1 if name == "randperm" else None)
        elif name in ("arange", "linspace", "logspace", "range"):
            made = made.but(rank=1)
            if name == "arange":
                dtype, detail = promoted(self.operands() or [UNKNOWN])
                made = made.but(dtype="int64" if dtype == "integer" else dtype, detail=detail)
        elif name == "tensor" and self.arguments:
            data = stacked(self.inference.value(self.arguments[0]))
            made = made.but(dtype=data.dtype, rank=data.rank, detail=data.detail)
        elif name == "full" and (fill := self.given(1, "fill_value")):
            made = made.but(dtype=self.inference.value(fill).dtype, detail=self.inference.value(fill).detail)
        elif name == "normal":
            made = made.but(grad=any(each.grad for each in self.operands()), host=False)
        return self._made(made.but(rank=2) if name == "eye" else made, name)

    def _made(self, value: Value, factory: str) -> Value:
        """Applies the keywords that all factories share."""
        if factory in ("zeros", "ones", "empty", "rand", "randn", "full"):
            value = value.but(rank=self._rank_of_size(self.arguments[:1] if factory == "full" else self.arguments))
        if given := keyword(self.call, "dtype"):
            value = value.but(dtype=self._dtype(given), detail=Certainty.PROVEN)
        if given := keyword(self.call, "device"):
            value = value.but(host=literal(given) == "cpu")
        wanted = keyword(self.call, "requires_grad")
        return value.but(grad=True) if wanted is not None and literal(wanted) is not False else value

    def _dtype(self, node: ast.expr) -> str | None:
        package, _, name = (self.inference.names.resolve(node) or "").partition(".")
        if package == "torch":
            return words.CASTS.get(name) or (name if name in words.CASTS.values() else None)
        if isinstance(node, ast.Attribute) and node.attr == "dtype":
            like = self.inference.value(node.value)
            return like.dtype if like.detail is Certainty.PROVEN else None
        return None

    def _rank_of_size(self, sizes: Sequence[ast.expr]) -> int | None:
        if len(sizes) == 1 and isinstance(sizes[0], ast.Tuple | ast.List):
            if not sizes[0].elts:
                return 0
            sizes = sizes[0].elts
        elif len(sizes) == 1 and not (isinstance(sizes[0], ast.Starred) or self.inference.value(sizes[0]).is_int):
            return None
        return None if not sizes or any(isinstance(size, ast.Starred) for size in sizes) else len(sizes)

    def _in_place(self, name: str, receiver: Value) -> Value:
        if name == "requires_grad_":
            return receiver.but(grad=literal(self.given(0, "requires_grad")) is not False)
        if name == "detach_":
            return receiver.but(grad=False)
        if name in words.IN_PLACE_METADATA:
            return receiver.but(rank=None, permuted=receiver.permuted or name[:-1] in words.PERMUTING)
        if receiver.dtype is None and (name[:-1] in words.FLOAT_ELEMENTWISE or name in ("normal_", "uniform_")):
            receiver = receiver.but(dtype="floating", detail=Certainty.PROVEN, rank=None)
        reads = name not in words.RANDOM_FILLS
        return receiver.but(grad=receiver.grad or (reads and any(each.grad for each in self.operands())))

    def _converted(self, name: str, receiver: Value) -> Value:
        if name == "type" and not self.arguments:
            return Value(Kind.STRING)
        if name == "contiguous":
            return receiver.but(permuted=False)
        if name in ("cpu", "cuda", "pin_memory"):
            return receiver.but(host=name != "cuda")
        if name in words.CASTS:
            return _with_dtype(receiver, words.CASTS[name])
        result = receiver
        for node in (*self.arguments, *(each.value for each in self.call.keywords if each.arg in ("dtype", "device"))):
            given = self.inference.value(node)
            if dtype := self._dtype(node):
                result = _with_dtype(result, dtype)
            elif name == "type" and (made := tensor_type(self.inference.classes, node)):
                result = _with_dtype(result, made.dtype or "floating").but(host=made.cuda is False)
            elif given.only(Kind.DEVICE | Kind.STRING | Kind.NUMBER) and name == "to":
                result = result.but(host=literal(node) == "cpu")
            elif given.is_tensor:
                result = result.but(dtype=given.dtype, host=given.host, detail=min(given.detail, result.detail))
            elif name == "to" and node is not keyword(self.call, "dtype"):  # most likely a device
                result = result.but(host=False, detail=min(result.detail, Certainty.LIKELY))
            else:
                result = result.but(dtype=None, host=False)
        return result

    def _reshaped_rank(self, name: str, rank: int | None) -> int | None:
        if name in ("view", "reshape", "expand", "permute"):
            return self._rank_of_size(self.arguments)
        if name in ("flatten", "ravel"):
            return None if self.arguments or self.call.keywords else 1
        if name.endswith("_as") and self.arguments:
            like = self.inference.value(self.arguments[0])
            return like.rank if like.detail is Certainty.PROVEN else None
        change = {"unsqueeze": 1, "select": -1, "t": 0, "transpose": 0, "narrow": 0}.get(name)
        return None if rank is None or change is None else rank + change

    def _elementwise(self, name: str, receiver: Value) -> Value:
        operands = [receiver, *(self.operands() if name in _TAKE_TENSORS else ())]
        floating = name in words.FLOAT_ELEMENTWISE or (name[:3] == "div" and not keyword(self.call, "rounding_mode"))
        return elementwise(operands, floating=floating, boolean=name in words.COMPARISONS)

    def _reduced(self, name: str, receiver: Value) -> Value:
        place = 1 if name in ("norm", "quantile", "nanquantile", "dist") else 0
        dim = self.given(place, "dim", "axis")
        if name in ("max", "min") and dim is not None and not self.inference.value(dim).only(Kind.NUMBER):
            if self.inference.value(dim).may_be(Kind.TENSOR):
                return self._elementwise("maximum", receiver)
            if self.arguments:
                return UNKNOWN
        keeps = self.given(place + 1, "keepdim", "keepdims")
        rank: int | None = None
        if keeps is not None and literal(keeps) is not False:
            rank = receiver.rank if literal(keeps) is True else None
        elif dim is None:
            rank = None if "quantile" in name else 0
        elif receiver.rank and self.inference.value(dim).is_int:
            rank = receiver.rank - 1
        result = receiver.but(rank=rank, permuted=False, selected=False)
        if rank == 0 and dim is None and result.detail is not Certainty.PROVEN:
            result = result.but(dtype=None, detail=Certainty.PROVEN)
        if name in words.PICKING_REDUCTIONS and dim is not None:
            return tuple_of(result, _with_dtype(result, "int64"))
        if name in words.FLOAT_REDUCTIONS:
            is_known = result.is_floating and result.detail is Certainty.PROVEN
            return result if is_known else _with_dtype(result, "floating")
        if name in ("any", "all"):
            return _with_dtype(result, "bool")
        counts = name in ("sum", "prod") and (result.is_integral or result.dtype == "bool")
        return _with_dtype(result, "int64") if counts or name in ("argmax", "argmin", "count_nonzero") else result


_SETTINGS = frozenset({"dim", "keepdim", "out", "dtype", "device", "rounding_mode", "non_blocking"})
_TAKE_TENSORS = words.ARITHMETIC | words.COMPARISONS | {"atan2", "lerp", "true_divide"}
_BY_INDEX = words.words("repeat repeat_interleave tile gather index_select masked_select take cumsum cumprod diag")
_KEEP_RANK = words.words("gather index_select masked_fill scatter scatter_add index_fill cumsum cumprod bernoulli")


def _with_dtype(value: Value, dtype: str) -> Value:
    rank = value.rank if value.detail is Certainty.PROVEN else None
    return value.but(dtype=dtype, rank=rank, detail=Certainty.PROVEN)


def _loose(value: Value) -> str | None:
    return "floating" if value.is_floating else "integer" if value.is_integral else value.dtype
