"""What happens to a tensor after the expression that gives it: who reads it, writes to it or keeps it."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from torchlift.analysis.infer.call_graph import CallGraph
from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.infer.grad_mode import is_without_grad
from torchlift.analysis.libraries import vocabulary
from torchlift.analysis.libraries.python_names import HOLDING_BUILTINS
from torchlift.analysis.libraries.torch_names import SHARING_CALLS
from torchlift.analysis.project.arguments import bind
from torchlift.analysis.project.classes import self_class
from torchlift.analysis.syntax.crowds import MAX_BINDINGS
from torchlift.analysis.syntax.flow import assigned_targets, assigned_value, bindings_of, few_loads_of, may_precede
from torchlift.analysis.syntax.scopes import owner_of, scope_of
from torchlift.analysis.syntax.tree import COMPREHENSIONS, call_taking, keyword, last_name, literal, method_call, parent
from torchlift.analysis.values import Kind

_MAX_STEPS = 400


class Role(Enum):
    #: Used to compute something else.
    READ = auto()
    #: Its memory is written to.
    WRITE = auto()
    #: The tensor object is changed: its shape, its `requires_grad`, its `.data`.
    ALTER = auto()
    #: Another name, or a module's output, may now share its memory.
    SHARE = auto()
    #: It goes where it cannot be followed.
    ESCAPE = auto()


@dataclass(frozen=True)
class Use:
    role: Role
    #: The expression that stands for the tensor there.
    node: ast.AST
    #: What a write takes its values from.
    sources: tuple[ast.expr, ...] = ()
    #: Reached through `.data` or `.detach()`, which autograd does not see through.
    detached: bool = False


class Usage:
    def __init__(self, evaluator: Evaluator, call_graph: CallGraph) -> None:
        self.call_graph = call_graph
        self.evaluator = evaluator
        self.names = evaluator.names

    def uses(self, *starts: ast.AST, until: ast.AST | None = None) -> list[Use]:
        """Follows the value through names, views, attributes of `self` and the project's functions."""
        found: list[Use] = []
        pending = [(start, False) for start in starts]
        seen = set(pending)
        for node, detached in pending:
            if len(seen) > _MAX_STEPS:
                return [*found, Use(Role.ESCAPE, node)]
            above = parent(node)
            cuts = isinstance(above, ast.Attribute) and above.attr in ("data", "detach")
            for step in self._steps(node):
                if isinstance(step, Use):
                    found.append(Use(step.role, step.node, step.sources, detached))
                elif step is not until and (state := (step, detached or cuts)) not in seen:
                    seen.add(state)
                    pending.append(state)
        return found

    def earlier_uses(self, name: ast.Name) -> list[Use]:
        """What may have happened to this name's value before it is read here.

        Where there is too much to follow, the name itself is said to escape and to be altered.
        """
        anything = [Use(Role.ESCAPE, name), Use(Role.ALTER, name)]
        if len(bindings_of(name)) > MAX_BINDINGS:
            return anything
        bindings: dict[ast.Name, list[ast.AST]] = defaultdict(list)
        for binding in bindings_of(name):
            if (loads := few_loads_of(binding)) is None:
                return anything
            for load in loads:
                bindings[load].append(binding)
        earlier = (load for load, shared in bindings.items() if load is not name and may_precede(load, name, shared))
        return self.uses(*earlier, until=name)

    def may_add_gradient(self, uses: list[Use]) -> bool:
        """`out[i] = layer(x)` puts a tensor made by `torch.zeros` into the graph."""
        for use in uses:
            if use.detached:
                continue
            if use.role is Role.ESCAPE or (use.role is Role.ALTER and _is_about_gradients(use.node)):
                return True
            is_recorded = use.role is Role.WRITE and not is_without_grad(self.names, use.node)
            if is_recorded and any(self.evaluator.value(source).grad for source in use.sources):
                return True
        return False

    def _steps(self, node: ast.AST) -> Iterator[Use | ast.AST]:
        """The uses that the parent makes of this node, and the expressions that stand for the same memory."""
        above = parent(node)
        if targets := assigned_targets(node):
            for target in targets:
                yield from self._stored(node, target)
        elif isinstance(above, ast.AugAssign) and above.target is node:
            yield Use(Role.WRITE, node, (above.value,))
            if isinstance(node, ast.Name):
                yield from _reads(node, node)
        elif isinstance(above, ast.Attribute):
            yield from self._attribute(node, above)
        elif isinstance(above, ast.Subscript) and above.value is node:
            yield _subscripted(node, above)
        elif taker := call_taking(node):
            yield from self._passed(node, *taker)
        else:
            yield from self._handed_on(node, above)

    def _handed_on(self, node: ast.AST, above: ast.AST | None) -> Iterator[Use | ast.AST]:
        if isinstance(above, ast.For | ast.comprehension) and above.iter is node:
            yield from self._stored(node, above.target)
        elif isinstance(above, ast.BoolOp) or (isinstance(above, ast.IfExp) and above.test is not node):
            yield above
        elif isinstance(above, (ast.List, ast.Tuple, *COMPREHENSIONS)):
            yield from self._collected(node, above)
        elif isinstance(above, ast.Return | ast.Yield | ast.Dict | ast.Set | ast.Lambda | ast.Starred | ast.arguments):
            yield Use(Role.ESCAPE, node)
        elif not isinstance(above, ast.Expr):
            yield Use(Role.READ, node)

    def _collected(self, node: ast.AST, container: ast.AST) -> Iterator[Use | ast.AST]:
        """A list stands for its items: what may happen to it may happen to them."""
        above, taker = parent(container), call_taking(container)
        name = self.names.resolve(taker[0].func) or "" if taker else ""
        is_joined = isinstance(above, ast.BinOp | ast.AugAssign) and not isinstance(above.op, ast.Mod)
        yield Use(Role.ESCAPE, node) if is_joined or name.startswith(("torch.optim", "torch.nn.Par")) else container

    def _stored(self, node: ast.AST, target: ast.expr) -> Iterator[Use | ast.AST]:
        if isinstance(target, ast.Name):
            if not _is_made_from(node, target.id):
                yield Use(Role.SHARE, node)
            if owner_of(target) is not scope_of(target):
                yield Use(Role.ESCAPE, node)
            yield from _reads(node, target)
        elif isinstance(target, ast.Tuple | ast.List):
            for item in target.elts:
                yield from self._stored(node, item)
        elif isinstance(target, ast.Subscript) and self.evaluator.value(target.value).only(Kind.TENSOR | Kind.ARRAY):
            yield Use(Role.READ, node)
        else:
            yield Use(Role.ESCAPE, node)
            if isinstance(target, ast.Attribute) and (owner := self_class(target.value)):
                mentions = self.evaluator.classes.mentions(owner, target.attr)
                yield from (each for each in mentions if is_loaded(each))

    def _attribute(self, node: ast.AST, attribute: ast.Attribute) -> Iterator[Use | ast.AST]:
        name, called = attribute.attr, method_call(node)
        if not is_loaded(attribute) or name in vocabulary.IN_PLACE_METADATA:
            yield Use(Role.ALTER, node)
        elif called and vocabulary.is_in_place(name):
            sources = (*called[1].args, *(given.value for given in called[1].keywords))
            yield Use(Role.WRITE, node, () if name in vocabulary.RANDOM_FILLS else sources)
        elif name not in vocabulary.ALIASING and name not in ("data", "T", "mT"):
            yield Use(Role.READ, node)
        if called and (name in vocabulary.ALIASING or vocabulary.is_in_place(name)):
            yield called[1]
        elif name in ("data", "T", "mT") and is_loaded(attribute):
            yield attribute

    def _passed(self, node: ast.AST, call: ast.Call, place: int | str | None) -> Iterator[Use | ast.AST]:
        name = self.names.resolve(call.func) or ""
        short = last_name(call.func) or ""
        if name.startswith(("torch.", "numpy.", "math.", "torchvision.")):
            others = tuple(given for given in call.args if given is not node)
            is_in_place = vocabulary.is_in_place(short) or literal(keyword(call, "inplace")) is True
            if place == "out" or (place == 0 and (name.startswith("torch.nn.init.") or is_in_place)):
                yield Use(Role.WRITE, node, () if name.startswith("torch.nn.init.") else others)
                yield call
            elif place == 0 and (name in SHARING_CALLS or name.rpartition(".")[2] in vocabulary.ALIASING):
                yield call
            else:
                yield Use(Role.READ, node)
        elif name.startswith("builtins."):
            yield Use(Role.ESCAPE if short in HOLDING_BUILTINS else Role.READ, node)
        elif self.evaluator.value(call.func).only(Kind.MODULE):
            yield Use(Role.SHARE, node)
        elif callee := self.call_graph.callee(call):
            bound = bind(callee, call) or {}
            parameters = [parameter for parameter, given in bound.items() if given is node]
            yield from _reads(node, parameters[0]) if parameters else [Use(Role.ESCAPE, node)]
        elif isinstance(call.func, ast.Attribute) and (
            vocabulary.is_tensor_only(short)
            or short == "format"
            or (short in vocabulary.TENSOR_METHODS and self.evaluator.value(call.func.value).may_be(Kind.TENSOR))
        ):
            yield Use(Role.READ, node)
        else:
            yield Use(Role.ESCAPE, node)


def _reads(node: ast.AST, binding: ast.AST) -> Sequence[Use | ast.AST]:
    """Of the variable that takes the node's value."""
    loads = few_loads_of(binding, _MAX_STEPS)
    return [Use(Role.ESCAPE, node)] if loads is None else loads


def _subscripted(node: ast.AST, subscript: ast.Subscript) -> Use | ast.AST:
    if is_loaded(subscript):
        return subscript
    source = assigned_value(subscript)
    return Use(Role.WRITE, node, (source,)) if source else Use(Role.ESCAPE, node)


def is_loaded(node: ast.Attribute | ast.Subscript) -> bool:
    return isinstance(node.ctx, ast.Load) or isinstance(parent(node), ast.AugAssign)


def _is_about_gradients(node: ast.AST) -> bool:
    return last_name(parent(node) or node) in ("requires_grad", "requires_grad_")


def _is_made_from(node: ast.AST, name: str) -> bool:
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return isinstance(node, ast.Name) and node.id == name
