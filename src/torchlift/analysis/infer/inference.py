"""Works out what kind of value an expression has, on demand."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path

from torchlift.analysis.infer import arithmetic, evidence
from torchlift.analysis.infer import library_calls as libraries
from torchlift.analysis.infer.arithmetic import NUMERIC, element_of, elementwise
from torchlift.analysis.infer.attributes import attribute_value
from torchlift.analysis.infer.call_graph import Callers, CallGraph
from torchlift.analysis.infer.compiled import Compiled
from torchlift.analysis.infer.narrowing import narrow
from torchlift.analysis.infer.parameters import annotated, instance_of, parameter_value
from torchlift.analysis.infer.tensor_types import named_type, tensor_type
from torchlift.analysis.infer.torch_calls import Operation
from torchlift.analysis.infer.usage import Role, Usage
from torchlift.analysis.libraries import vocabulary as words
from torchlift.analysis.project.classes import Classes
from torchlift.analysis.project.files import Project
from torchlift.analysis.project.names import Names, Origin
from torchlift.analysis.syntax.flow import assigned_value, bindings_of, loads_of, reaching
from torchlift.analysis.syntax.scopes import exits_of, owner_of
from torchlift.analysis.syntax.tree import (
    FUNCTIONS,
    LOOPS,
    Function,
    Module,
    literal,
    method_call,
    module_of,
    parent,
    statement_of,
)
from torchlift.analysis.values import (
    BOOL,
    FLOAT,
    INT,
    MODULE,
    NONE,
    NOTHING,
    OBJECT,
    STRING,
    TENSOR,
    UNKNOWN,
    Certainty,
    Kind,
    Value,
    join,
    sequence,
    tuple_of,
)

#: With `MAX_NESTING`, this decides the recursion limit that the fronts set.
_MAX_DEPTH = 120
_MAX_ROUNDS = 6
#: A name that may hold more values than this tells nothing, and following each for each use takes quadratic time.
_MAX_BINDINGS = 64
_CONSTANTS = {bool: BOOL, int: INT, float: FLOAT, str: STRING, type(None): NONE, type(...): Value(Kind.SLICE)}


class Inference:
    """Answers for one version of a project.

    Values depend on each other in cycles (loops, recursion). A value met again while it is being worked out counts
    as what the previous round found for it, starting from nothing, and a query is repeated until that holds still.
    """

    def __init__(self, project: Project, home: Path | None = None) -> None:
        self.project = project
        #: The file that the questions are about.
        self.home = home
        self.names = Names(project)
        self.classes = Classes(self.names)
        self.call_graph = CallGraph(self)
        self.usage = Usage(self)
        self.compiled = Compiled(self)
        self._settled: dict[Hashable, Value] = {}
        self._round: dict[Hashable, Value] = {}
        self._assumed: dict[Hashable, Value] = {}
        self._active: dict[Hashable, bool] = {}
        self._callers: dict[Function, Callers] = {}
        self._unsettled: list[Hashable] = []
        #: How often a value was used that a later round may change.
        self._provisional_uses = 0

    def value(self, node: ast.AST) -> Value:
        known = self._settled.get(node)
        return known if known is not None and known.kinds else self.memoised(node, lambda: self._expression(node))

    def binding(self, node: ast.AST) -> Value:
        return self.memoised((node, "bound"), lambda: self._binding(node))

    def returns(self, function: Function) -> Value:
        return self.memoised((function, "returns"), lambda: self._returns(function))

    def callers(self, function: Function) -> Callers:
        if not self.looks_around(module_of(function)):
            return Callers(incomplete=True)
        if function not in self._callers:
            self._callers[function] = Callers(incomplete=True)
            self._callers[function] = self.call_graph.callers(function)
        return self._callers[function]

    def looks_around(self, module: Module) -> bool:
        """Whether to search for the users of this file's code. In a large package, that would lead everywhere."""
        return self.home is None or module.path == self.home or not self.project.sources.is_in_large_package(self.home)

    def memoised(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        known = self._settled.get(key)
        if known is None and (known := self._round.get(key)) is not None:
            self._provisional_uses += 1
        if known is None:
            known = self._within_query(key, compute) if self._active else self._query(key, compute)
        return known if known.kinds or self._active else UNKNOWN

    def _query(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        try:
            for _ in range(_MAX_ROUNDS):
                self._round, self._unsettled = {}, []
                value = self._within_query(key, compute)
                if not self._unsettled:
                    self._settled.update({k: v for k, v in self._round.items() if v.kinds or k is key})
                    return value
            # Giving up on the cycles too spares every later query that leads into them the same rounds.
            self._settled.update(dict.fromkeys([key, *self._unsettled], UNKNOWN))
            return UNKNOWN
        finally:
            self._round, self._assumed, self._active = {}, {}, {}

    def _within_query(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key in self._active:
            self._active[key] = True
            self._provisional_uses += 1
            return self._assumed.get(key, NOTHING)
        if len(self._active) > _MAX_DEPTH:
            return UNKNOWN
        self._active[key], uses_before = False, self._provisional_uses
        value = compute()
        if self._active.pop(key):
            before = self._assumed.get(key, NOTHING)
            self._assumed[key] = value = join([before, value])
            self._unsettled += [key] * (value != before)
        (self._settled if value.kinds and self._provisional_uses == uses_before else self._round)[key] = value
        return value

    def _expression(self, node: ast.AST) -> Value:
        value = self._by_form(node)
        if (
            value.kinds
            and (not value.is_proven or value.may_be(Kind.BATCH))
            and (use := evidence.hint(self.names, node))
        ):
            return evidence.narrowed(value, use)
        return value

    def _by_form(self, node: ast.AST) -> Value:
        match node:
            case ast.Constant(constant):
                return _CONSTANTS.get(type(constant), OBJECT)
            case ast.Name():
                return self._name(node)
            case ast.Attribute():
                origins = self.names.origins(node)
                return self._origins(origins) if origins else attribute_value(self, node)
            # A size is a number whatever it is the size of, which spares following that through the project.
            case ast.Call(ast.Attribute(_, "size"), [_]) | ast.Call(ast.Attribute(_, "numel" | "nelement"), []):
                return INT
            case ast.Subscript(ast.Attribute(_, "shape"), index) if isinstance(literal(index), int):
                return INT
            case ast.Call():
                return self._call(node)
            case ast.Subscript(base, index):
                found, indices = self.value(base), index.elts if isinstance(index, ast.Tuple) else [index]
                parts = [self.value(each) for each in indices] if found.may_be(NUMERIC) else []
                return arithmetic.subscript(found, index, parts) if found.kinds else NOTHING
            case ast.BinOp():
                return self._binary(node)
            case ast.UnaryOp(operator, operand):
                return BOOL if isinstance(operator, ast.Not) else self.value(operand).but(source=None)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [right]):
                sides = [self.value(left), self.value(right)]
                if any(side.kinds and not side.may_be(NUMERIC | Kind.NUMBER | Kind.UNKNOWN) for side in sides):
                    return BOOL
                return elementwise(sides, boolean=True) if all(side.kinds for side in sides) else NOTHING
            case ast.Compare():
                return BOOL
            case ast.BoolOp(operator, [*firsts, last]):
                earlier = join(map(self.value, firsts))
                if isinstance(operator, ast.Or):
                    earlier = earlier.but(kinds=earlier.kinds & ~Kind.NONE)
                return join([earlier, self.value(last)])
            case ast.IfExp(_, body, orelse):
                return join([self.value(body), self.value(orelse)])
            case ast.NamedExpr(_, inner):
                return self.value(inner)
            case ast.JoinedStr():
                return STRING
            case ast.Slice():
                return Value(Kind.SLICE)
        return self._container(node)

    def _container(self, node: ast.AST) -> Value:
        match node:
            case ast.Tuple(items) | ast.List(items):
                if len(items) <= 16 and not any(isinstance(item, ast.Starred) for item in items):
                    return tuple_of(*map(self.value, items)).but(is_list=isinstance(node, ast.List))
                return sequence(join(map(self.value, items))).but(is_list=isinstance(node, ast.List))
            case ast.Starred(inner):
                return element_of(self.value(inner))
            case ast.ListComp(item) | ast.GeneratorExp(item):
                return sequence(self.value(item)).but(is_list=isinstance(node, ast.ListComp))
            case ast.Dict(keys, values):
                return sequence(UNKNOWN if None in keys else join(map(self.value, values)), kind=Kind.MAPPING)
            case ast.DictComp(_, item):
                return sequence(self.value(item), kind=Kind.MAPPING)
        return OBJECT if isinstance(node, ast.Lambda | ast.Set | ast.SetComp) else UNKNOWN

    def _binary(self, node: ast.BinOp) -> Value:
        chain = [node]  # a sum of hundreds of terms leans left, and must not recurse
        while isinstance(left := chain[-1].left, ast.BinOp) and left not in self._settled:
            chain.append(left)
        value = self.value(chain[-1].left)
        for step in reversed(chain):
            value = self._combined(step.op, value, self.value(step.right))
        return value

    @staticmethod
    def _combined(operator: ast.operator, left: Value, right: Value) -> Value:
        return arithmetic.binary(operator, left, right) if left.kinds and right.kinds else NOTHING

    def _name(self, node: ast.Name) -> Value:
        reach = {} if self.names.imported(owner_of(node), node.id) else reaching(node)
        if not reach:
            origins = self.names.origins(node)
            return self._origins(origins) if origins else UNKNOWN
        if len(reach) > _MAX_BINDINGS:
            return UNKNOWN
        found = []
        for binding, facts in reach.items():
            value = self.binding(binding)
            for fact in sorted(facts, key=lambda each: each[0].lineno):
                value = narrow(self, value, fact)
            found.append(value)
        value = join(found)
        could_change = value.rank is not None or (not value.grad and value.but(grad=True).grad)
        if value.may_be(Kind.TENSOR | Kind.BATCH) and could_change:
            uses = self.usage.earlier_uses(node)
            if value.may_be(Kind.BATCH):  # a batch is handed all over a script, and nothing writes a graph into it
                uses = [use for use in uses if use.role is not Role.ESCAPE]
            rank = None if any(use.role is Role.ALTER for use in uses) else value.rank
            return value.but(grad=value.grad or self.usage.may_add_gradient(uses), rank=rank)
        return value

    def _origins(self, origins: list[Origin]) -> Value:
        return join(self.binding(each) if isinstance(each, ast.AST) else _outside(each) for each in origins)

    def _binding(self, node: ast.AST) -> Value:
        if isinstance(node, ast.alias):
            return self._origins(self.names.follow(node))
        if isinstance(node, FUNCTIONS):
            return OBJECT.but(source=node)
        if not isinstance(node, ast.arg | ast.Name):
            return OBJECT if isinstance(node, ast.ClassDef | ast.ExceptHandler) else UNKNOWN
        value = parameter_value(self, node) if isinstance(node, ast.arg) else self.stored(node)
        if value.kinds and not value.is_proven and (seen := self.project.sources.observed.of(node)):
            known = value.but(kinds=value.kinds & ~Kind.UNKNOWN) if value.certainty > Certainty.ASSUMED else NOTHING
            value = join([known, seen.but(grad=seen.grad and value.grad)]).at_most(Certainty.LIKELY)
        if value.kinds and (not value.is_proven or value.may_be(Kind.BATCH)):
            statement = statement_of(node)
            home = statement if isinstance(statement, (*FUNCTIONS, *LOOPS)) else parent(statement)
            alone = [load for load in loads_of(node) if len(bindings_of(load)) == 1]
            value = evidence.refine(value, self.names, alone or loads_of(node), home if alone else None)
        if value.may_be(Kind.SEQUENCE | Kind.MAPPING):
            value = self.with_additions(value, loads_of(node))
        could_be_loss = (
            value.rank is None and value.grad and value.probably(Kind.TENSOR) | (value.kinds is Kind.UNKNOWN)
        )
        if (
            could_be_loss
            and "backward" in module_of(node).attributes
            and any(map(evidence.is_backpropagated, loads_of(node)))
        ):
            value = value.but(rank=0, dtype="floating", detail=Certainty.LIKELY)
        return value

    def stored(self, target: ast.AST) -> Value:
        """What an assignment or loop puts into this target."""
        above = parent(target)
        if isinstance(above, ast.AnnAssign):
            declared = annotated(self, above.annotation)
            if above.value is None or (declared.kinds is not Kind.UNKNOWN and not self.value(above.value).is_proven):
                return declared
        if (assigned := assigned_value(target)) is not None:
            return self.value(assigned)
        match above:
            case ast.AugAssign(_, operator, operand):
                before = self.value(target)
                result = self._combined(operator, before, self.value(operand))
                return before.but(grad=result.grad) if before.is_tensor else result
            case ast.For(_, iterable) | ast.comprehension(_, iterable):
                return element_of(self.value(iterable))
            case ast.Starred():
                return sequence(self.stored(above))
            case ast.Tuple([first, _]) if first is target and self._is_enumerated(above):
                return INT
            case ast.Tuple(targets) | ast.List(targets):
                whole = self.stored(above)
                if (
                    whole.items is not None
                    and len(whole.items) == len(targets)
                    and whole.only(Kind.SEQUENCE | Kind.NONE)
                ):
                    return whole.items[next(i for i, t in enumerate(targets) if t is target)].at_most(whole.certainty)
                return element_of(whole)
        return UNKNOWN

    def _is_enumerated(self, targets: ast.AST) -> bool:
        loop = parent(targets)
        iterable = loop.iter if isinstance(loop, ast.For | ast.comprehension) else None
        return isinstance(iterable, ast.Call) and self.names.resolve(iterable.func) == "builtins.enumerate"

    def with_additions(self, container: Value, loads: Iterable[ast.AST]) -> Value:
        """A list or dict with everything that is ever put into it."""
        added = []
        for load in loads:
            above, called = parent(load), method_call(load)
            if called and called[1].args and called[0] in ("append", "insert", "add", "setdefault"):
                added.append(self.value(called[1].args[-1]))
            elif called and called[0] in ("extend", "update"):
                added.append(element_of(self.value(called[1].args[0])) if called[1].args else UNKNOWN)
            elif isinstance(above, ast.Subscript) and above.value is load and isinstance(above.ctx, ast.Store):
                added.append(self.stored(above))
        if not added:
            return container
        element = join([container.element or NOTHING, *added])
        return container.but(element=sequence(element).element, items=None, grad=container.grad or element.grad)

    def _returns(self, function: Function) -> Value:
        own = exits_of(function)
        yields = [node for node in own if isinstance(node, ast.Yield | ast.YieldFrom)]
        if yields:
            given = (node.value if isinstance(node, ast.Yield) else None for node in yields)
            return sequence(join(self.value(each) if each else UNKNOWN for each in given))
        results = [self.value(node.value) if node.value else NONE for node in own if isinstance(node, ast.Return)]
        found = join(results) if results else UNKNOWN
        declared = annotated(self, function.returns)
        return declared if found.kinds and not found.is_proven and declared.kinds is not Kind.UNKNOWN else found

    def _call(self, call: ast.Call) -> Value:
        function = call.func
        if not isinstance(function, ast.Constant) and (made := tensor_type(self.classes, function)):
            return Operation(self, call, call.args).constructed(made)
        if name := self.names.resolve(function):
            return libraries.library_call(self, name, call)
        origins = self.names.origins(function)
        if origins and all(isinstance(origin, ast.ClassDef) for origin in origins):
            return join(instance_of(self, origin) for origin in origins if isinstance(origin, ast.ClassDef))
        if callee := self.call_graph.callee(call):
            return self.returns(callee)
        target = self.value(function)
        if not target.kinds:
            return NOTHING
        if target.probably(Kind.MODULE):
            return libraries.module_output(self, target, call)
        if isinstance(function, ast.Attribute) and not origins:
            return self._method(call, function.attr, self.value(function.value))
        return UNKNOWN

    def _method(self, call: ast.Call, name: str, receiver: Value) -> Value:
        operation = Operation(self, call, call.args)
        if receiver.probably(Kind.MODULE):
            return _module_method(name, receiver)
        if receiver.probably(Kind.MAPPING) and name in ("get", "pop", "values", "items", "copy"):
            item = receiver.element or UNKNOWN
            fallback = self.value(call.args[1]) if len(call.args) > 1 else NONE if name == "get" else NOTHING
            results = {"values": sequence(item), "items": sequence(tuple_of(UNKNOWN, item)), "copy": receiver}
            return results.get(name, join([item, fallback]))
        found = []
        if receiver.may_be(Kind.TENSOR | Kind.BATCH):
            found.append(operation.method(name, receiver))
        if receiver.may_be(Kind.ARRAY):
            found.append(libraries.array_method(operation, name, receiver))
        if receiver.may_be(Kind.UNKNOWN) or not found:
            found.append(self._unknown_method(operation, name, receiver))
        return join(found)

    @staticmethod
    def _unknown_method(operation: Operation, name: str, receiver: Value) -> Value:
        if name == "parse_args":
            return OBJECT.but(source=operation.call)
        if name in ("index", "count", "item") and not receiver.may_be(Kind.OBJECT):
            return INT.but(dtype=None if name == "item" else "integer", certainty=Certainty.LIKELY)
        if name == "get" and len(operation.arguments) == 1 and isinstance(literal(operation.arguments[0]), str):
            return join([UNKNOWN, NONE])
        if receiver.may_be(Kind.UNKNOWN) and (name in words.TENSOR_METHODS or name == "type"):
            # Not known to be a tensor; but if it is one, this much holds.
            result = operation.method(name, receiver)
            if result.is_tensor:
                return result.but(kinds=Kind.UNKNOWN)
        return UNKNOWN


def _outside(origin: str | Path) -> Value:
    if origin in ("math.pi", "math.e", "math.inf", "numpy.pi", "numpy.inf", "numpy.nan", "numpy.e", "torch.pi"):
        return FLOAT
    if origin == "numpy.newaxis":
        return NONE
    if isinstance(origin, str) and named_type(origin):
        return Value(Kind.TENSOR_TYPE)
    return OBJECT if isinstance(origin, Path) or origin.startswith(("torch", "numpy", "builtins")) else UNKNOWN


def _module_method(name: str, module: Value) -> Value:
    tensor = TENSOR.but(dtype="floating" if "parameters" in name else None)
    if name in words.CONVERTING or name in ("eval", "train", "apply", "requires_grad_"):
        return module
    results = {
        "parameters": sequence(tensor),
        "buffers": sequence(tensor),
        "named_parameters": sequence(tuple_of(STRING, tensor)),
        "named_buffers": sequence(tuple_of(STRING, tensor)),
        "modules": sequence(MODULE),
        "children": sequence(MODULE),
        "named_modules": sequence(tuple_of(STRING, MODULE)),
        "named_children": sequence(tuple_of(STRING, MODULE)),
        "state_dict": sequence(tensor.but(grad=False), kind=Kind.MAPPING),
    }
    return results.get(name, UNKNOWN).at_most(module.certainty)
