"""What a `*_like` call may take from its model. The legacy tensor had a fixed dtype and device, and was contiguous."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from torchlift.api import (
    Context,
    Kind,
    block_of,
    call_taking,
    keyword,
    last_name,
    method_call,
    parent,
    same_tree,
    statement_of,
    vocabulary,
)
from torchlift_codemods._shared import MAX_READERS, is_sure, receiver
from torchlift_codemods.legacy._chain import Chain

_LINEAR = vocabulary.words("add sub mul div addcmul neg")
#: Stands for a write to some of its elements, or a value that is thrown away.
_NO_RESULT = "pass"
_MOVES = vocabulary.words("cuda cpu to type type_as")
_SAME_TENSOR = vocabulary.words("detach requires_grad_ Variable")
_NEEDING_STRIDES = vocabulary.words("view view_as resize_ resize_as_ as_strided stride is_contiguous")
#: The layout of their result does not depend on that of their operands.
_FORGETTING_STRIDES = vocabulary.PRODUCTS | vocabulary.METADATA | vocabulary.words("contiguous item tolist")


class _End(Enum):
    #: It is an operand of a pointwise operation on its model.
    COMBINED = auto()
    #: It is the target of a loss on its model.
    COMPARED = auto()
    #: It is the gradient that its model's backward pass starts from.
    GRADIENT = auto()
    OTHER = auto()


@dataclass(frozen=True)
class _Path:
    """One way that the new tensor takes, through variables and pointwise operations."""

    node: ast.AST
    is_moved: bool = False
    #: Only added to and multiplied, which is as good at any precision.
    is_linear: bool = True


class Likeness:
    def __init__(self, chain: Chain, model: ast.expr, context: Context) -> None:
        self.made = chain.outer
        self.model = model
        self.is_random = chain.is_random
        self._is_standard_draw = chain.factory in ("randn", "rand")
        self.context = context
        self._ends = list(self._find_ends())

    @property
    def is_noise(self) -> bool:
        """Random numbers that are only combined with their model, and so may follow it in everything."""
        is_combined = all(end is _End.COMBINED and path.is_linear for end, path in self._ends)
        return self.is_random and bool(self._ends) and is_combined

    @property
    def is_gradient(self) -> bool:
        """Autograd converts it to its model's dtype."""
        return not self.is_random and {end for end, _ in self._ends} == {_End.GRADIENT}

    @property
    def is_beside_model(self) -> bool:
        """Whether it is used on its model's device: torch refuses operands that are on two."""
        met = [path for end, path in self._ends if end is not _End.OTHER]
        if met and len(met) == len(self._ends):
            return self.is_noise or not self.is_random or not any(path.is_moved for path in met)
        block = block_of(statement_of(self.made))
        return any(not path.is_moved and statement_of(path.node) in block for path in met)

    @property
    def must_be_contiguous(self) -> bool:
        """`*_like` copies the strides, which decide the order of the draws and whether `view` works."""
        if _is_contiguous(self.model, self.context):
            return False
        if self.is_random and (not self.is_noise or self.context.value(self.model).permuted):
            return True
        return self._shows_strides(self.made, set())

    def _readers(self, node: ast.AST) -> list[ast.AST] | None:
        """The target of `+=` is a read itself, and the whole statement stands for what it stores."""
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            return [node]
        readers = self.context.readers(node.target if isinstance(node, ast.AugAssign) else node, MAX_READERS)
        return None if readers is None else [*readers]

    def _find_ends(self) -> Iterator[tuple[_End, _Path]]:
        pending = [_Path(self.made)]
        for path in pending:
            readers = self._readers(path.node) if len(pending) <= MAX_READERS else None
            if readers is None:
                yield _End.OTHER, path
            elif readers != [path.node]:
                later = (_Path(each, path.is_moved, path.is_linear) for each in readers)
                pending += [each for each in later if each not in pending]
            elif isinstance(found := self._step(path), _End):
                yield found, path
            elif found is not None and found not in pending:
                pending.append(found)

    def _step(self, path: _Path) -> _End | _Path | None:
        operation = _operation(path.node, self.context)
        if operation is None:
            return _End.OTHER
        name, result, others = operation.name.rstrip("_"), operation.result, operation.others
        meets = any(map(self._holds_model, others))
        if operation.name in _SAME_TENSOR or operation.name in vocabulary.FILLS - {"copy_"}:
            return _Path(result, path.is_moved, path.is_linear)
        if name in vocabulary.METADATA | {_NO_RESULT}:
            return _End.OTHER if name in ("device", "is_cuda", "dtype", "get_device") else None
        if name in _MOVES and operation.is_first:
            return _Path(result, True, path.is_linear) if name != "cpu" else _End.OTHER
        if name in ("grad", "backward") and meets and _is_gradient_argument(path.node):
            return _End.GRADIENT
        if name == "loss" and meets:
            return _End.COMPARED
        if name not in vocabulary.POINTWISE:
            return _End.OTHER
        if meets:
            return _End.COMBINED if name in _LINEAR else _End.COMPARED
        return _Path(result, path.is_moved, path.is_linear and name in _LINEAR)

    def _holds_model(self, node: ast.expr) -> bool:
        """Whether this is the model, or is computed from it pointwise."""
        if same_tree(node, self.model):
            return self.context.is_same_at(self.model, node)
        match node:
            case ast.BinOp(left, _, right):
                return self._holds_model(left) or self._holds_model(right)
            case ast.UnaryOp(_, inner) | ast.Attribute(inner, "data"):
                return self._holds_model(inner)
            case ast.Call(ast.Attribute(inner, name), arguments) if name in vocabulary.ELEMENTWISE | {"detach"}:
                return any(map(self._holds_model, [inner, *arguments[:1]]))
        return False

    def _shows_strides(self, node: ast.AST, seen: set[ast.AST]) -> bool:
        """For standard noise, only a line that would raise counts. For anything else, so does handing it on."""
        shows_outside = not (self.is_noise and self._is_standard_draw)
        if node in seen:
            return False
        seen.add(node)
        readers = self._readers(node)
        if readers is None:
            return shows_outside
        if readers != [node]:
            return any(self._shows_strides(each, seen) for each in readers)
        operation = _operation(node, self.context)
        if operation is None:
            return shows_outside
        name = operation.name
        if name in _NEEDING_STRIDES:
            return operation.is_first
        is_total = name in vocabulary.REDUCTIONS | vocabulary.PICKING_REDUCTIONS and not operation.others
        if is_total or name in _FORGETTING_STRIDES | {"loss", "grad", "backward", _NO_RESULT}:
            return False
        # A result takes its strides from the first operand.
        is_led = not operation.is_first and (vocabulary.is_in_place(name) or self._holds_model(operation.others[0]))
        if is_led and name.rstrip("_") in vocabulary.POINTWISE:
            return False
        return self._shows_strides(operation.result, seen)


@dataclass(frozen=True)
class _Operation:
    #: The operator's, with the underscore if it works in place; `loss` for any loss function.
    name: str
    #: What stands for the result from then on.
    result: ast.AST
    others: list[ast.expr]
    is_first: bool = True


_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow", ast.MatMult: "matmul"}


def _operation(node: ast.AST, context: Context) -> _Operation | None:
    """What torch does with this expression. None where it goes to other code."""
    above, called, taker = parent(node), method_call(node), call_taking(node)
    match above:
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _Operation(_OPERATORS[type(operator)], above, [right if left is node else left], left is node)
        case ast.AugAssign(target, operator, value) if type(operator) in _OPERATORS:
            name, is_first = f"{_OPERATORS[type(operator)]}_", target is node
            return _Operation(name, above, [value if is_first else target], is_first)
        case ast.Compare(left, [_], [right]):
            return _Operation("lt", above, [right if left is node else left], left is node)
        case ast.UnaryOp(ast.USub()):
            return _Operation("neg", above, [])
        case ast.Subscript(_, _, ast.Store()) | ast.Expr():
            return _Operation(_NO_RESULT, above, [])
        case ast.Attribute(_, name) if not called:
            is_known = name == "data" or name in vocabulary.METADATA
            return _Operation("detach" if name == "data" else name, above, []) if is_known else None
    if called:
        return _Operation(called[0], called[1], _arguments(called[1]))
    return _call_operation(node, taker[0], context) if taker else None


def _call_operation(node: ast.AST, call: ast.Call, context: Context) -> _Operation | None:
    name, short = context.resolve(call.func) or "", last_name(call.func) or ""
    operands = _arguments(call)
    layer = context.value(call.func).source
    is_loss_layer = isinstance(layer, ast.Call) and (last_name(layer.func) or "").endswith("Loss")
    if is_loss_layer or (name.startswith("torch.nn.functional.") and ("_loss" in short or "cross_entropy" in short)):
        short = "loss"
    elif not name and isinstance(call.func, ast.Attribute) and short.rstrip("_") in vocabulary.TENSOR_METHODS:
        operands = [call.func.value, *operands]
    elif not name.startswith("torch.") or not (short.islower() or short == "Variable"):
        return None
    return _Operation(short, call, [each for each in operands if each is not node], operands[0] is node)


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(each.value for each in call.keywords)]


def _is_gradient_argument(node: ast.AST) -> bool:
    taker = call_taking(node)
    if taker is None:
        return False
    return taker[1] in (("grad_outputs", 2) if last_name(taker[0].func) == "grad" else ("gradient", 0))


def _is_contiguous(model: ast.expr, context: Context) -> bool:
    value = context.value(model)
    if value.only(Kind.BATCH) or (is_sure(value) and value.rank in (0, 1)):
        return True
    made = context.definition(model) or model
    if not isinstance(made, ast.Call) or keyword(made, "memory_format"):
        return False
    layer = context.value(made.func).source
    is_linear = isinstance(layer, ast.Call) and context.resolve(layer.func) == "torch.nn.Linear"
    package, _, name = (context.resolve(made.func) or "").rpartition(".")
    is_new = package == "torch" and name in vocabulary.FACTORIES - {"tensor", "normal"}
    return not value.permuted and (is_linear or is_new or receiver(made, "contiguous") is not None)
