"""The values of torch's operations, called as methods or as functions."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from torchlift.analysis.infer.arithmetic import elementwise, promoted, stacked
from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.infer.tensor_types import TensorType, tensor_type
from torchlift.analysis.libraries import vocabulary
from torchlift.analysis.libraries.op_info import Form, Gives, Keeps, OpInfo
from torchlift.analysis.libraries.operators import OPERATORS
from torchlift.analysis.syntax.tree import is_unpacking, keyword, literal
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

_NEW = Value(Kind.TENSOR)
#: The functions whose result says nothing of their arguments.
_RESULTS = {"is_tensor": BOOL, "Size": SIZE, "einsum": TENSOR}
#: Keywords that are no operands.
_SETTINGS = frozenset({"dim", "keepdim", "out", "dtype", "device", "rounding_mode", "non_blocking"})


class TorchCall:
    """One call. `arguments` are those after the receiver."""

    def __init__(self, evaluator: Evaluator, node: ast.Call, arguments: Sequence[ast.expr]) -> None:
        self.evaluator = evaluator
        self.node = node
        self.arguments = arguments

    def given(self, index: int, *names: str) -> ast.expr | None:
        if index < len(self.arguments):
            return self.arguments[index]
        return next((each.value for each in self.node.keywords if each.arg in names), None)

    def operands(self) -> list[Value]:
        nodes = [*self.arguments, *(each.value for each in self.node.keywords if each.arg not in _SETTINGS)]
        return [self.evaluator.value(node) for node in nodes if literal(node) is not None]

    def method(self, name: str, receiver: Value) -> Value:
        """The result for a receiver that is a tensor."""
        receiver = receiver.but(kinds=Kind.TENSOR, element=None, items=None, source=None)
        if vocabulary.is_in_place(name):
            return self._in_place(name, receiver)
        op = OPERATORS.get(name)
        if op is None:
            return BOOL if name.startswith("is_") else UNKNOWN
        match op.form:
            case Form.POINTWISE | Form.MIXING:
                return self._elementwise(op, receiver)
            case Form.CONVERTING:
                return self._converted(name, receiver)
            case Form.PERMUTING | Form.RESHAPING:
                permuted = op.form is Form.PERMUTING or (receiver.permuted and name not in ("view", "flatten"))
                return receiver.but(rank=self._reshaped_rank(name, receiver.rank), permuted=permuted)
            case Form.SPLITTING:
                return sequence(receiver.but(rank=None if name == "unbind" else receiver.rank))
            case Form.REDUCTION | Form.PICKING:
                return self._reduced(op, receiver)
            case Form.NEW_FACTORY:
                made = self._made(_NEW.but(dtype=receiver.dtype, detail=receiver.detail, host=receiver.host), name[4:])
                return made.but(grad=made.grad or (name == "new" and self._may_alias()))
            case Form.REARRANGING | Form.PRODUCT:
                return self._computed(op, receiver)
        return self._other_method(op, receiver)

    def _computed(self, op: OpInfo, receiver: Value) -> Value:
        grad = receiver.grad or (op.has_operands and any(each.grad for each in self.operands()))
        rank = None if op.keeps is Keeps.NOTHING else receiver.rank
        result = receiver.but(rank=rank, selected=op.selects and op.data_dependent, permuted=False)
        if op.gives is Gives.PROMOTED:
            dtype, detail = promoted([receiver, *self.operands()])
            result = result.but(dtype=dtype, detail=detail)
        elif op.gives is Gives.WIDENED and result.is_discrete:
            result = result.but(dtype="int64")
        return result.but(grad=grad)

    def _other_method(self, op: OpInfo, receiver: Value) -> Value:
        if op.gives in (Gives.PYTHON_INT, Gives.PYTHON_BOOL):
            return INT if op.gives is Gives.PYTHON_INT else BOOL
        indices = receiver.but(dtype="int64", permuted=False, detail=Certainty.PROVEN, rank=None)
        match op.name:
            case "detach":
                return receiver.but(grad=False)
            case "topk" | "sort" | "kthvalue":
                rank = None if op.name == "kthvalue" else receiver.rank
                return tuple_of(receiver.but(rank=rank), indices)
            case "nonzero" if keyword(self.node, "as_tuple"):
                return sequence(indices.but(rank=1))
            case "nonzero":
                return indices.but(rank=2, selected=True)
            case "where":
                # The mask broadcasts too, but has no say in the dtype.
                return elementwise([receiver, *self.operands()[1:]]).but(rank=None)
        if op.gives is Gives.INT64 and op.keeps is not Keeps.NOTHING:
            return indices.but(rank=receiver.rank, detail=receiver.detail)
        return self._read_out(op.name, receiver)

    def _read_out(self, name: str, receiver: Value) -> Value:
        """For the methods that give no tensor."""
        match name:
            case "numpy":
                return ARRAY.but(dtype=receiver.dtype, rank=receiver.rank, detail=receiver.detail)
            case "item":
                return NUMBER.but(dtype=_loose(receiver), detail=receiver.detail)
            case "tolist":
                return list_of(UNKNOWN.but(grad=False)) if receiver.rank != 0 else NUMBER
            case "size":
                return INT if self.arguments or self.node.keywords else SIZE
            case "backward":
                return NONE
        return UNKNOWN

    def function(self, name: str) -> Value:
        """`torch.<name>(...)`, where `arguments` are all of the call's."""
        if name in vocabulary.FACTORIES:
            return self._factory(OPERATORS[name])
        if name in _RESULTS:
            return _RESULTS[name]
        first = self.evaluator.value(self.arguments[0]) if self.arguments else UNKNOWN
        rest = TorchCall(self.evaluator, self.node, self.arguments[1:])
        if name in vocabulary.LIKE_FACTORIES:
            like = _NEW.but(dtype=first.dtype, rank=first.rank, detail=first.detail, permuted=first.permuted)
            return self._made(_with_dtype(like, "floating") if OPERATORS[name].gives is Gives.FLOAT else like, "")
        if name in ("from_numpy", "as_tensor"):
            data = stacked(first)
            grad = name == "as_tensor" and first.grad and not first.only(Kind.SEQUENCE)
            host = name == "from_numpy" or first.host or first.only(Kind.SEQUENCE)
            return self._made(_NEW.but(dtype=data.dtype, rank=data.rank, detail=data.detail, grad=grad, host=host), "")
        if name in vocabulary.JOINING:
            return _joined(name, first.element or UNKNOWN)
        if name == "where":
            return _where(first, rest.operands()) if rest.arguments else sequence(_NEW.but(dtype="int64", rank=1))
        if name in vocabulary.OPERATIONS or vocabulary.is_tensor_only(name):
            known = first if first.may_be(Kind.TENSOR | Kind.BATCH | Kind.UNKNOWN) else TENSOR
            return rest.method(name, known.but(certainty=Certainty.PROVEN))
        return UNKNOWN

    def constructed(self, made: TensorType) -> Value:
        """The result of calling a legacy tensor type."""
        rank = None
        if len(self.arguments) == 1:
            given = self.evaluator.value(self.arguments[0])
            if given.is_int:
                rank = 1
            elif given.only(Kind.SEQUENCE | Kind.ARRAY):
                rank = stacked(given).rank
        elif not any(isinstance(each, ast.Starred) for each in self.arguments):
            rank = len(self.arguments) or 1
        aliases = self._may_alias()
        dtype = made.dtype or (None if aliases else "floating")
        return _NEW.but(dtype=dtype, rank=rank, host=made.cuda is False, grad=aliases)

    def _may_alias(self) -> bool:
        """Given a tensor, a legacy constructor returns that tensor, gradient and all."""
        if len(self.arguments) != 1 or isinstance(self.arguments[0], ast.Starred):
            return False
        given = self.evaluator.value(self.arguments[0])
        return given.grad and given.may_be(Kind.TENSOR | Kind.UNKNOWN)

    def _factory(self, op: OpInfo) -> Value:
        name, made = op.name, _NEW.but(dtype="floating", host=True)
        if op.gives is Gives.INT64:
            made = made.but(dtype="int64", rank=1 if name == "randperm" else None)
        elif name in ("arange", "linspace", "logspace", "range"):
            made = made.but(rank=1)
            if name == "arange":
                dtype, detail = promoted(self.operands() or [UNKNOWN])
                made = made.but(dtype="int64" if dtype == "integer" else dtype, detail=detail)
        elif name == "tensor" and self.arguments:
            data = stacked(self.evaluator.value(self.arguments[0]))
            made = made.but(dtype=data.dtype, rank=data.rank, detail=data.detail)
        elif name == "full" and (fill := self.given(1, "fill_value")):
            made = made.but(dtype=self.evaluator.value(fill).dtype, detail=self.evaluator.value(fill).detail)
        elif name == "normal":
            made = made.but(grad=any(each.grad for each in self.operands()), host=False)
        return self._made(made.but(rank=2) if name == "eye" else made, name)

    def _made(self, value: Value, factory: str) -> Value:
        """Applies the keywords that all factories share."""
        if factory in ("zeros", "ones", "empty", "rand", "randn", "full"):
            value = value.but(rank=self._rank_of_size(self.arguments[:1] if factory == "full" else self.arguments))
        if given := keyword(self.node, "dtype"):
            value = value.but(dtype=self._dtype(given), detail=Certainty.PROVEN)
        if given := keyword(self.node, "device"):
            value = value.but(host=literal(given) == "cpu")
        wanted = keyword(self.node, "requires_grad")
        return value.but(grad=True) if wanted is not None and literal(wanted) is not False else value

    def _dtype(self, node: ast.expr) -> str | None:
        package, _, name = (self.evaluator.names.resolve(node) or "").partition(".")
        if package == "torch":
            return vocabulary.CASTS.get(name) or (name if name in vocabulary.CASTS.values() else None)
        if isinstance(node, ast.Attribute) and node.attr == "dtype":
            like = self.evaluator.value(node.value)
            return like.dtype if like.detail is Certainty.PROVEN else None
        return None

    def _rank_of_size(self, sizes: Sequence[ast.expr]) -> int | None:
        if len(sizes) == 1 and isinstance(sizes[0], ast.Tuple | ast.List):
            if not sizes[0].elts:
                return 0
            sizes = sizes[0].elts
        elif len(sizes) == 1 and not (isinstance(sizes[0], ast.Starred) or self.evaluator.value(sizes[0]).is_int):
            return None
        return None if not sizes or any(isinstance(size, ast.Starred) for size in sizes) else len(sizes)

    def _in_place(self, name: str, receiver: Value) -> Value:
        if name == "requires_grad_":
            return receiver.but(grad=literal(self.given(0, "requires_grad")) is not False)
        if name == "detach_":
            return receiver.but(grad=False)
        if name in vocabulary.IN_PLACE_METADATA:
            return receiver.but(rank=None, permuted=receiver.permuted or name[:-1] in vocabulary.PERMUTING)
        needs_floats = name[:-1] in vocabulary.FLOAT_ELEMENTWISE or (
            name in vocabulary.FILLS and OPERATORS[name].gives is Gives.FLOAT
        )
        if receiver.dtype is None and needs_floats:
            receiver = receiver.but(dtype="floating", detail=Certainty.PROVEN, rank=None)
        reads = name not in vocabulary.RANDOM_FILLS
        return receiver.but(grad=receiver.grad or (reads and any(each.grad for each in self.operands())))

    def _converted(self, name: str, receiver: Value) -> Value:
        if name == "type" and not self.arguments:
            return Value(Kind.STRING)
        if name == "contiguous":
            return receiver.but(permuted=False)
        if name in ("cpu", "cuda", "pin_memory"):
            return receiver.but(host=name != "cuda")
        if name in vocabulary.CASTS:
            return _with_dtype(receiver, vocabulary.CASTS[name])
        result = receiver
        for node in (*self.arguments, *(each.value for each in self.node.keywords if each.arg in ("dtype", "device"))):
            given = self.evaluator.value(node)
            if dtype := self._dtype(node):
                result = _with_dtype(result, dtype)
            elif name == "type" and (made := tensor_type(self.evaluator.classes, node)):
                result = _with_dtype(result, made.dtype or "floating").but(host=made.cuda is False)
            elif given.only(Kind.DEVICE | Kind.STRING | Kind.NUMBER) and name == "to":
                result = result.but(host=literal(node) == "cpu")
            elif given.is_tensor:
                result = result.but(dtype=given.dtype, host=given.host, detail=min(given.detail, result.detail))
            elif name == "to" and node is not keyword(self.node, "dtype"):  # most likely a device
                result = result.but(host=False, detail=min(result.detail, Certainty.LIKELY))
            else:
                result = result.but(dtype=None, host=False)
        return result

    def _reshaped_rank(self, name: str, rank: int | None) -> int | None:
        if name in ("view", "reshape", "expand", "permute"):
            return self._rank_of_size(self.arguments)
        if name in ("flatten", "ravel"):
            return None if self.arguments or self.node.keywords else 1
        if name.endswith("_as") and self.arguments:
            like = self.evaluator.value(self.arguments[0])
            return like.rank if like.detail is Certainty.PROVEN else None
        change = {"unsqueeze": 1, "select": -1, "t": 0, "transpose": 0, "narrow": 0}.get(name)
        return None if rank is None or change is None else rank + change

    def _elementwise(self, op: OpInfo, receiver: Value) -> Value:
        operands = [receiver, *self.operands()] if op.has_operands else [receiver]
        floating = op.gives is Gives.FLOAT or (op.gives is Gives.QUOTIENT and not keyword(self.node, "rounding_mode"))
        result = elementwise(operands, floating=floating, boolean=op.gives is Gives.BOOL)
        if op.name == "square" and result.dtype == "bool":
            return result.but(dtype="int64")
        return _with_dtype(result, "float64") if op.gives is Gives.FLOAT64 else result

    def _reduced(self, op: OpInfo, receiver: Value) -> Value:
        name = op.name
        dim = self.given(op.dim_at, "dim", "axis")
        if name in ("max", "min") and dim is not None and not self.evaluator.value(dim).only(Kind.NUMBER):
            if self.evaluator.value(dim).may_be(Kind.TENSOR):
                return self._elementwise(OPERATORS["maximum"], receiver)
            if self.arguments:
                return UNKNOWN
        if dim is None and is_unpacking(self.node):  # a dimension may be among what is unpacked
            anyway = _as_reduced(receiver.but(rank=None, permuted=False, selected=False), op.gives)
            return UNKNOWN if op.form is Form.PICKING else anyway
        if name == "mode" and dim is None:  # it then works along the last dimension
            values = receiver.but(rank=None, permuted=False, selected=False)
            return tuple_of(values, _with_dtype(values, "int64"))
        keeps = self.given(op.dim_at + 1, "keepdim", "keepdims")
        rank: int | None = None
        if keeps is not None and literal(keeps) is not False:
            rank = receiver.rank if literal(keeps) is True else None
        elif dim is None:
            rank = None if "quantile" in name else 0
        elif receiver.rank and self.evaluator.value(dim).is_int:
            rank = receiver.rank - 1
        result = receiver.but(rank=rank, permuted=False, selected=False)
        if rank == 0 and dim is None and result.detail is not Certainty.PROVEN:
            result = result.but(dtype=None, detail=Certainty.PROVEN)
        if op.form is Form.PICKING and dim is not None:
            return tuple_of(result, _with_dtype(result, "int64"))
        return _as_reduced(result, op.gives)


def _as_reduced(result: Value, gives: Gives) -> Value:
    """Gives a reduction's result its dtype."""
    if gives is Gives.FLOAT and not (result.is_floating and result.detail is Certainty.PROVEN):
        return _with_dtype(result, "floating")
    if gives is Gives.BOOL:
        return _as_truth(result)
    if gives is Gives.INT64 or (gives is Gives.WIDENED and result.is_discrete):
        return _with_dtype(result, "int64")
    return result


def _as_truth(reduced: Value) -> Value:
    """`any` and `all` give bytes for bytes, on which `~` is never zero."""
    if reduced.dtype == "uint8":
        return reduced
    may_be_bytes = reduced.dtype in (None, "integer") or reduced.detail is not Certainty.PROVEN
    return _with_dtype(reduced, "bool").but(detail=Certainty.LIKELY if may_be_bytes else Certainty.PROVEN)


def _joined(name: str, part: Value) -> Value:
    rank = part.rank
    if name in ("hstack", "vstack"):
        rank = None
    elif name == "stack" and rank is not None:
        rank += 1
    return _NEW.but(dtype=part.dtype, rank=rank, grad=part.grad, host=part.host, detail=part.detail)


def _where(condition: Value, arms: list[Value]) -> Value:
    result = elementwise(arms)
    is_scalar = result.rank == condition.rank == 0 and condition.detail >= result.detail
    return result.but(kinds=Kind.TENSOR, rank=0 if is_scalar else None, certainty=Certainty.PROVEN)


def _with_dtype(value: Value, dtype: str) -> Value:
    rank = value.rank if value.detail is Certainty.PROVEN else None
    return value.but(dtype=dtype, rank=rank, detail=Certainty.PROVEN)


def _loose(value: Value) -> str | None:
    if value.is_floating:
        return "floating"
    return "integer" if value.is_integral else value.dtype
