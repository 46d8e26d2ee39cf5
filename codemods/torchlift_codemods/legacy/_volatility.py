"""Which expressions `volatile` spread to, and which statements can therefore run without autograd."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlift.api import (
    Context,
    Fate,
    Kind,
    ancestors,
    block_of,
    call_taking,
    contains,
    dotted,
    find,
    function_of,
    last_name,
    method_call,
    parent,
    position,
    same_tree,
    statement_of,
    vocabulary,
)
from torchlift_codemods._shared import body_around, is_backward
from torchlift_codemods.legacy._wrapper import VARIABLE, read_wrapper

_MAX_DEPTH = 4
_MAY_CARRY = Kind.TENSOR | Kind.SEQUENCE | Kind.MAPPING | Kind.BATCH | Kind.UNKNOWN
_LIBRARIES = ("torch.", "torchvision.utils.", "numpy.", "builtins.", "math.", "time.", "os.", "sys.", "random.")
_PLAIN_METHODS = vocabulary.TENSOR_METHODS | vocabulary.words("append extend format join write astype eval train")
_NEEDING_AUTOGRAD = ("torch.autograd.", "torch.enable_grad", "torch.set_grad_enabled", "torch.is_grad_enabled")


def ends_graph(node: ast.AST, context: Context) -> bool:
    """Whether the old graph, and the flag with it, stopped before this expression."""
    if isinstance(node, ast.Attribute) and node.attr == "data":
        return True
    if isinstance(node, ast.Call):
        return context.resolve(node.func) == VARIABLE or last_name(node.func) in ("detach_", "requires_grad_")
    return isinstance(node, ast.Name | ast.Attribute) and _is_reset(node, context)


def _is_reset(read: ast.Name | ast.Attribute, context: Context) -> bool:
    """After `x.volatile = False`, or after `x` was made a leaf."""
    flags = context.attributes(read, "volatile", "requires_grad")
    stored = [each for each in flags if isinstance(each.ctx, ast.Store)]
    resets = [each.value for each in (*stored, *context.attributes(read, "detach_", "requires_grad_"))]
    earlier = {each for each in resets if last_name(each) == last_name(read) and position(each) < position(read)}
    return bool(earlier) and not earlier.isdisjoint(context.mentions(read))


class Volatility:
    """Within one function, or one call of it. A value counts as volatile only if it was so on every path."""

    def __init__(
        self, flag: ast.expr, context: Context, given: frozenset[ast.AST] = frozenset(), depth: int = _MAX_DEPTH
    ) -> None:
        self.flag = flag
        self.context = context
        #: The parameters that are given a volatile value.
        self.given = given
        self.depth = depth
        self._open: set[ast.AST] = set()
        self._known: dict[ast.AST, bool] = {}

    def holds(self, node: ast.AST) -> bool:
        if node in self._known or node in self._open:
            return self._known.get(node, True)  # a loop keeps what its first round had
        self._open.add(node)
        found = self._holds(node)
        self._open.remove(node)
        if not found:
            self._known = {each: False for each, was in self._known.items() if not was}
        self._known[node] = found
        return found

    def _holds(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call) and self.context.resolve(node.func) == VARIABLE:
            wrapper = read_wrapper(node, self.context)
            return wrapper is not None and same_tree(wrapper.volatile, self.flag)
        if ends_graph(node, self.context):
            return False
        match node:
            case ast.Name():
                bindings = self.context.bindings(node)
                return bool(bindings) and all(map(self._is_bound_to_it, bindings))
            case ast.Attribute(base, name):
                store = _last_store(node)
                return self._is_bound_to_it(store) if store else name in ("T", "mT") and self.holds(base)
            case ast.Subscript(base):
                return self._each_item(base)
            case ast.BinOp(left, _, right):
                return self.holds(left) or self.holds(right)
            case ast.UnaryOp(_, inner) | ast.Starred(inner) | ast.ListComp(inner) | ast.GeneratorExp(inner):
                return self.holds(inner)
            case ast.IfExp(_, body, orelse):
                return self.holds(body) and self.holds(orelse)
            case ast.Tuple(items) | ast.List(items):
                return any(map(self.holds, items))
            case ast.Call():
                return self._call_holds(node)
        return False

    def _each_item(self, node: ast.expr) -> bool:
        """An operation on a tuple is volatile if one item is; an item picked from it, only if all are."""
        sources = self.context.definitions(node) if isinstance(node, ast.Name) else [node]
        literals = [each for each in sources if isinstance(each, ast.Tuple | ast.List)]
        return self.holds(node) and all(self.holds(item) for each in literals for item in each.elts)

    def _is_bound_to_it(self, binding: ast.AST) -> bool:
        if isinstance(binding, ast.arg):
            return binding in self.given
        above = parent(binding)
        match above:
            case ast.Assign(_, value) | ast.AnnAssign(_, _, ast.expr() as value) | ast.NamedExpr(_, value):
                return self.holds(value)
            case ast.AugAssign(target, _, value):
                return self.holds(value) or self.holds(target)
            case ast.For(_, iterable) | ast.comprehension(_, iterable):
                return self._each_item(iterable)
            case ast.Tuple(targets) | ast.List(targets):
                match parent(above):
                    case ast.Assign(_, ast.Tuple(values)) if len(values) == len(targets):
                        return self.holds(values[[*map(id, targets)].index(id(binding))])
                    case ast.Assign(_, value):
                        return self._each_item(value)
                return self._is_bound_to_it(above)
        return False

    def _call_holds(self, call: ast.Call) -> bool:
        name, short = self.context.resolve(call.func), last_name(call.func) or ""
        if callee := self.context.callee(call):
            inner = self._within(call)
            results = [each.value for each in find(callee, ast.Return) if function_of(each) is callee]
            return inner is not None and bool(results) and all(each and inner._is_settled(each) for each in results)
        if name is not None and not name.startswith("torch."):
            return False
        if not self.context.value(call.func).may_be(Kind.MODULE) and short in vocabulary.WITHOUT_GRADIENT:
            return False
        return any(map(self.holds, _operands(call)))

    def _is_settled(self, result: ast.expr) -> bool:
        """Whether a function's result is volatile in each part that could carry a gradient."""
        parts = result.elts if isinstance(result, ast.Tuple) else [result]
        return any(map(self.holds, parts)) and all(self.holds(each) or not self._may_carry(each) for each in parts)

    def _within(self, call: ast.Call) -> Volatility | None:
        """None where the call takes nothing volatile, or lies too deep."""
        given = [each for each, value in self.context.passed(call).items() if value and self.holds(value)]
        return Volatility(self.flag, self.context, frozenset(given), self.depth - 1) if given and self.depth else None

    def allows(self, statement: ast.stmt) -> bool:
        """Whether `no_grad` around the statement takes away no gradient that the old code had."""
        if any(True for kind in (ast.Yield, ast.YieldFrom, ast.FunctionDef) for _ in find(statement, kind)):
            return False
        reads = (each for each in find(statement, ast.expr) if _is_operand(each))
        return all(map(self._allows_call, find(statement, ast.Call))) and all(map(self._allows_read, reads))

    def _allows_call(self, call: ast.Call) -> bool:
        name, short = self.context.resolve(call.func), last_name(call.func) or ""
        if name == VARIABLE:
            wrapper = read_wrapper(call, self.context)
            return wrapper is not None and wrapper.requires_grad is None
        if is_backward(call, self.context) or (name or "").startswith(_NEEDING_AUTOGRAD) or short == "requires_grad_":
            return False
        if callee := self.context.callee(call):
            inner = self._within(call) or Volatility(self.flag, self.context, depth=self.depth - 1)
            is_plain = self.depth > 0 and all(map(inner._allows_call, find(callee, ast.Call)))
            return is_plain and (self.holds(call) or self._is_idle(call))
        if name is not None:
            return name.startswith(_LIBRARIES)
        if self.context.value(call.func).may_be(Kind.MODULE):
            return self.holds(call) or self._is_idle(call)
        is_method = isinstance(call.func, ast.Attribute) and (short in _PLAIN_METHODS or vocabulary.is_in_place(short))
        return is_method or self.holds(call)

    def _allows_read(self, read: ast.expr) -> bool:
        """An operand that was not volatile keeps its graph, unless it is a weight or a model's second input."""
        if self.holds(read) or self._is_idle(read):
            return True
        if isinstance(read, ast.Attribute) and not _last_store(read):
            return any(self.holds(above) for above in ancestors(read) if isinstance(above, ast.Call | ast.BinOp))
        taker = call_taking(read)
        if taker is None or not isinstance(read, ast.Name) or not self._is_model_call(taker[0]):
            return False
        bindings = self.context.bindings(read)
        return all(isinstance(each, ast.arg) or self._is_bound_to_it(each) for each in bindings)

    def _is_model_call(self, call: ast.Call) -> bool:
        """As against a loss, whose other operand may be what is being trained."""
        if not call.args or not self.holds(call.args[0]) or self.context.resolve(call.func):
            return False
        layer = self.context.value(call.func).source
        if isinstance(layer, ast.Call):
            return not (last_name(layer.func) or "").endswith("Loss")
        first = call.args[0]
        made = self.context.definitions(first) if isinstance(first, ast.Name) else [first]
        return all(self._is_input(each) for each in made)

    def _is_input(self, node: ast.expr) -> bool:
        """Whether it is the wrapped value itself, perhaps moved or reshaped."""
        while (
            isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and not self.context.resolve(node.func)
        ):
            if node.func.attr not in vocabulary.ALIASING:
                return False
            node = node.func.value
        return isinstance(node, ast.Call) and self.context.resolve(node.func) == VARIABLE

    def _may_carry(self, node: ast.expr) -> bool:
        value = self.context.value(node)
        return value.grad and value.may_be(_MAY_CARRY)

    def _is_idle(self, node: ast.expr) -> bool:
        """Whether no graph behind it can be backpropagated, here or by whoever gets it."""
        if not self._may_carry(node):
            return True
        steps = self.context.influence(node, lambda each: ends_graph(each, self.context))
        return not any(step.fate in (Fate.BACKPROPAGATED, Fate.RETURNED, Fate.KEPT) for step in steps)


def _operands(call: ast.Call) -> list[ast.expr]:
    receiver = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    return [*receiver, *call.args, *(each.value for each in call.keywords)]


def _is_operand(node: ast.expr) -> bool:
    """A variable or an attribute whose value is computed with: not one that is called, or that only holds another."""
    above = parent(node)
    if not isinstance(node, ast.Name | ast.Attribute) or not dotted(node):
        return False
    if isinstance(node.ctx, ast.Store):
        return isinstance(above, ast.AugAssign)
    if isinstance(above, ast.Attribute):
        called = method_call(node)
        return called is not None and called[0].rstrip("_") in vocabulary.TENSOR_METHODS
    return not (isinstance(above, ast.Call) and above.func is node)


def _last_store(read: ast.Attribute) -> ast.Attribute | None:
    """The assignment to this attribute, in the same function, that is sure to be the latest."""
    name = dotted(read)
    stores = [each for each in _stores(read) if dotted(each) == name and position(each) < position(statement_of(read))]
    if not name or not stores:
        return None
    last = max(stores, key=position)
    return last if any(contains(each, read) for each in block_of(statement_of(last))) else None


def _stores(read: ast.AST) -> Iterator[ast.Attribute]:
    function = function_of(read)
    every = find(body_around(read), ast.Attribute)
    return (each for each in every if isinstance(each.ctx, ast.Store) and function_of(each) is function)
