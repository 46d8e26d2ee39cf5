"""What happens to a tensor after the expression that gives it: who reads it, writes to it or keeps it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from torchlift.analysis.infer.tensor_types import tensor_type
from torchlift.analysis.libraries import vocabulary as words
from torchlift.analysis.project.arguments import bind
from torchlift.analysis.project.classes import self_class
from torchlift.analysis.syntax.flow import assigned_targets, assigned_value, bindings_of, loads_of, may_precede
from torchlift.analysis.syntax.scopes import owner_of, scope_of
from torchlift.analysis.syntax.tree import (
    COMPREHENSIONS,
    call_taking,
    contains,
    function_of,
    last_name,
    method_call,
    parent,
)
from torchlift.analysis.values import Kind

if TYPE_CHECKING:
    from torchlift.analysis.infer.inference import Inference

_MAX_STEPS = 400
_SHAREABLE = Kind.TENSOR | Kind.ARRAY | Kind.BATCH | Kind.UNKNOWN
_SHARING_CALLS = frozenset(
    {"torch.autograd.Variable", "torch.nn.Parameter", "torch.as_tensor", "torch.from_numpy", "numpy.asarray"}
)
_HOLDING_BUILTINS = frozenset("list tuple set dict zip enumerate reversed iter map filter setattr sorted next".split())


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
    def __init__(self, inference: Inference) -> None:
        self.inference = inference
        self.names = inference.names

    def uses(self, *starts: ast.AST) -> list[Use]:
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
                elif (state := (step, detached or cuts)) not in seen:
                    seen.add(state)
                    pending.append(state)
        return found

    def earlier_uses(self, name: ast.Name) -> list[Use]:
        """What may have happened to this name's value before it is read here."""
        earlier = [
            load
            for binding in bindings_of(name)
            for load in loads_of(binding)
            if load is not name and may_precede(load, name, binding)
        ]
        return [use for use in self.uses(*earlier) if use.node is not name]

    def may_add_gradient(self, uses: list[Use]) -> bool:
        """`out[i] = layer(x)` puts a tensor made by `torch.zeros` into the graph."""
        for use in uses:
            if use.detached:
                continue
            if use.role is Role.ESCAPE or (use.role is Role.ALTER and _is_about_gradients(use.node)):
                return True
            if use.role is Role.WRITE and any(self.inference.value(source).grad for source in use.sources):
                return True
        return False

    def is_fresh(self, node: ast.expr) -> bool:
        """Whether the expression makes a tensor that nothing else refers to."""
        while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and not self.names.resolve(node.func):
            if tensor_type(self.inference.classes, node.func):
                break
            method = node.func.attr
            if method not in words.ALIASING and not words.is_in_place(method):
                return method in words.TENSOR_METHODS and (method != "new" or len(node.args) != 1)
            node = node.func.value
        if isinstance(node, ast.Call):
            name = self.names.resolve(node.func) or ""
            short = name.rpartition(".")[2]
            if tensor_type(self.inference.classes, node.func):
                is_copied = len(node.args) != 1 or not self.inference.value(node.args[0]).may_be(_SHAREABLE)
                return is_copied or self.is_fresh(node.args[0])
            if name.startswith("numpy.random.") or name in ("numpy.array", "numpy.zeros", "numpy.ones"):
                return True
            if name in _SHARING_CALLS or short in words.ALIASING or words.is_in_place(short):
                return bool(node.args) and self.is_fresh(node.args[0])
            if name.startswith("torch.nn.functional."):
                return short not in ("dropout", "dropout2d", "pad") and not node.keywords
            makers = words.TENSOR_METHODS | words.FACTORIES | words.LIKE_FACTORIES | words.JOINING | {"where"}
            return name == f"torch.{short}" and short in makers and all(k.arg != "out" for k in node.keywords)
        return isinstance(node, ast.BinOp | ast.Compare) or (
            isinstance(node, ast.UnaryOp) and not isinstance(node.op, ast.UAdd)
        )

    def is_private(self, name: ast.expr) -> bool:
        """Whether this is a local name that alone refers to its tensor, so that rebinding it loses nothing."""
        if not isinstance(name, ast.Name) or not (bindings := bindings_of(name)):
            return False
        for binding in bindings:
            value = assigned_value(binding)
            if scope_of(binding) is not scope_of(name) or value is None or len(assigned_targets(value)) != 1:
                return False
            if not self.is_fresh(value) and not self._is_private_view(value, name):
                return False
        return not any(use.role in (Role.SHARE, Role.ESCAPE) for use in self.earlier_uses(name))

    def _is_private_view(self, value: ast.expr, name: ast.Name) -> bool:
        """`x = x.view(-1)` hands the only reference on."""
        base = value
        while isinstance(base, ast.Call) and isinstance(base.func, ast.Attribute) and base.func.attr in words.ALIASING:
            base = base.func.value
        if not isinstance(base, ast.Name) or base is value or base.id != name.id:
            return False
        return all(binding.lineno < base.lineno for binding in bindings_of(base)) and self.is_private(base)  # type: ignore[attr-defined]

    def _steps(self, node: ast.AST) -> Iterator[Use | ast.AST]:
        """The uses that the parent makes of this node, and the expressions that stand for the same memory."""
        above = parent(node)
        if targets := assigned_targets(node):
            for target in targets:
                yield from self._stored(node, target)
        elif isinstance(above, ast.AugAssign) and above.target is node:
            yield Use(Role.WRITE, node, (above.value,))
            yield from loads_of(node) if isinstance(node, ast.Name) else ()
        elif isinstance(above, ast.Attribute):
            yield from self._attribute(node, above)
        elif isinstance(above, ast.Subscript) and above.value is node:
            if isinstance(above.ctx, ast.Load) or isinstance(parent(above), ast.AugAssign):
                yield above
            else:
                source = assigned_value(above)
                yield Use(Role.WRITE, node, (source,)) if source else Use(Role.ESCAPE, node)
        elif taker := call_taking(node):
            yield from self._passed(node, *taker)
        elif isinstance(above, ast.For | ast.comprehension) and above.iter is node:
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
            yield from loads_of(target)
        elif isinstance(target, ast.Tuple | ast.List):
            for item in target.elts:
                yield from self._stored(node, item)
        elif isinstance(target, ast.Subscript) and self.inference.value(target.value).only(Kind.TENSOR | Kind.ARRAY):
            yield Use(Role.READ, node)
        else:
            yield Use(Role.ESCAPE, node)
            if isinstance(target, ast.Attribute) and (owner := self_class(target.value)):
                mentions = self.inference.classes.mentions(owner, target.attr)
                yield from (each for each in mentions if is_loaded(each))

    def _attribute(self, node: ast.AST, attribute: ast.Attribute) -> Iterator[Use | ast.AST]:
        name, called = attribute.attr, method_call(node)
        if not is_loaded(attribute) or name in words.IN_PLACE_METADATA:
            yield Use(Role.ALTER, node)
        elif called and words.is_in_place(name):
            sources = (*called[1].args, *(given.value for given in called[1].keywords))
            yield Use(Role.WRITE, node, () if name in words.RANDOM_FILLS else sources)
        elif name not in words.ALIASING and name not in ("data", "T", "mT"):
            yield Use(Role.READ, node)
        if called and (name in words.ALIASING or words.is_in_place(name)):
            yield called[1]
        elif name in ("data", "T", "mT") and is_loaded(attribute):
            yield attribute

    def _passed(self, node: ast.AST, call: ast.Call, place: int | str | None) -> Iterator[Use | ast.AST]:
        name = self.names.resolve(call.func) or ""
        short = last_name(call.func) or ""
        if name.startswith(("torch.", "numpy.", "math.", "torchvision.")):
            others = tuple(given for given in call.args if given is not node)
            if place == "out" or (place == 0 and (name.startswith("torch.nn.init.") or words.is_in_place(short))):
                yield Use(Role.WRITE, node, () if name.startswith("torch.nn.init.") else others)
                yield call
            elif place == 0 and (name in _SHARING_CALLS or name.rpartition(".")[2] in words.ALIASING):
                yield call
            else:
                yield Use(Role.READ, node)
        elif name.startswith("builtins."):
            yield Use(Role.ESCAPE if short in _HOLDING_BUILTINS else Role.READ, node)
        elif self.inference.value(call.func).only(Kind.MODULE):
            yield Use(Role.SHARE, node)
        elif callee := self.inference.call_graph.callee(call):
            bound = bind(callee, call) or {}
            parameters = [parameter for parameter, given in bound.items() if given is node]
            yield from loads_of(parameters[0]) if parameters else [Use(Role.ESCAPE, node)]
        elif isinstance(call.func, ast.Attribute) and (
            words.is_tensor_only(short)
            or short == "format"
            or (short in words.TENSOR_METHODS and self.inference.value(call.func.value).may_be(Kind.TENSOR))
        ):
            yield Use(Role.READ, node)
        else:
            yield Use(Role.ESCAPE, node)


def is_loaded(node: ast.Attribute) -> bool:
    return isinstance(node.ctx, ast.Load) or isinstance(parent(node), ast.AugAssign)


def is_local(use: Use, node: ast.AST) -> bool:
    function = function_of(node)
    return contains(function, use.node) if function else function_of(use.node) is None


def _is_about_gradients(node: ast.AST) -> bool:
    return last_name(parent(node) or node) in ("requires_grad", "requires_grad_")


def _is_made_from(node: ast.AST, name: str) -> bool:
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return isinstance(node, ast.Name) and node.id == name
