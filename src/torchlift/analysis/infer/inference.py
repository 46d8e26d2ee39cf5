"""Works out what kind of value an expression has, on demand."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from pathlib import Path

from torchlift.analysis.infer import arithmetic, evidence
from torchlift.analysis.infer.annotations import annotated
from torchlift.analysis.infer.arithmetic import NUMERIC, element_of
from torchlift.analysis.infer.attributes import attribute_value
from torchlift.analysis.infer.call_graph import Callers, CallGraph
from torchlift.analysis.infer.calls import call_value
from torchlift.analysis.infer.compiled import Compiled
from torchlift.analysis.infer.containers import container_value, with_additions
from torchlift.analysis.infer.fixed_point import FixedPoint
from torchlift.analysis.infer.grad_mode import is_computed, is_without_grad
from torchlift.analysis.infer.influence import Influence
from torchlift.analysis.infer.narrowing import narrow
from torchlift.analysis.infer.ownership import Ownership
from torchlift.analysis.infer.parameters import parameter_value
from torchlift.analysis.infer.schedule import Schedule
from torchlift.analysis.infer.tensor_types import named_type
from torchlift.analysis.infer.usage import Role, Usage
from torchlift.analysis.project.classes import Classes
from torchlift.analysis.project.files import Project
from torchlift.analysis.project.names import Names, Origin
from torchlift.analysis.syntax.crowds import MAX_BINDINGS
from torchlift.analysis.syntax.flow import assigned_value, few_loads_of, loads_of, reaching, sole_loads_of
from torchlift.analysis.syntax.scopes import exits_of, owner_of
from torchlift.analysis.syntax.tree import FUNCTIONS, LOOPS, Function, Module, literal, module_of, parent, statement_of
from torchlift.analysis.values import (
    BOOL,
    FLOAT,
    INT,
    NONE,
    NOTHING,
    NUMBER,
    OBJECT,
    STRING,
    UNKNOWN,
    Certainty,
    Kind,
    Value,
    join,
    sequence,
)

_CONSTANTS = {bool: BOOL, int: INT, float: FLOAT, str: STRING, type(None): NONE, type(...): Value(Kind.SLICE)}


class Inference:
    """Answers for one version of a project. It is the `Evaluator` that the other parts of this package ask."""

    def __init__(self, project: Project, home: Path | None = None) -> None:
        self.project = project
        #: The file that the questions are about.
        self.home = home
        self.names = Names(project)
        self.classes = Classes(self.names)
        self.call_graph = CallGraph(self)
        self.usage = Usage(self, self.call_graph)
        self.ownership = Ownership(self, self.usage)
        self.influence = Influence(self, self.call_graph)
        self.schedule = Schedule(self, self.call_graph, self.influence)
        self.compiled = Compiled(self, self.call_graph)
        self._values = FixedPoint()

    def value(self, node: ast.AST) -> Value:
        known = self._values.settled.get(node)
        if known is not None and known.kinds:
            return known
        return self._values.get(node, lambda: self._expression(node))

    def binding(self, node: ast.AST) -> Value:
        return self._values.get((node, "bound"), lambda: self._binding(node))

    def returns(self, function: Function) -> Value:
        return self._values.get((function, "returns"), lambda: self._returns(function))

    def callers(self, function: Function) -> Callers:
        return self.call_graph.callers(function)

    def looks_around(self, module: Module) -> bool:
        return self.home is None or module.path == self.home or not self.project.sources.is_in_large_package(self.home)

    def memoised(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        return self._values.get(key, compute)

    def _expression(self, node: ast.AST) -> Value:
        value = self._by_form(node)
        if value.grad and isinstance(node, ast.Call | ast.BinOp) and is_without_grad(self.names, node):
            if is_computed(self, self.call_graph, node):
                value = value.without_grad()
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
                return self._origins(origins) if origins else attribute_value(self, self.usage, node)
            # A size is a number whatever it is the size of, which spares following that through the project.
            case ast.Call(ast.Attribute(_, "size"), [_]) | ast.Call(ast.Attribute(_, "numel" | "nelement"), []):
                return INT
            case ast.Subscript(ast.Attribute(_, "shape"), index) if isinstance(literal(index), int):
                return INT
            case ast.Call():
                return call_value(self, self.call_graph, node)
            case ast.Subscript(base, index):
                return self._subscript(base, index)
            case ast.BinOp():
                return self._binary(node)
        return self._compound(node)

    def _compound(self, node: ast.AST) -> Value:
        match node:
            case ast.UnaryOp(operator, operand):
                return BOOL if isinstance(operator, ast.Not) else self.value(operand).but(source=None)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [right]):
                return arithmetic.compared(self.value(left), self.value(right))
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
        return container_value(self, node)

    def _subscript(self, base: ast.expr, index: ast.expr) -> Value:
        found = self.value(base)
        if not found.kinds:
            return NOTHING
        if isinstance(base, ast.Attribute) and base.attr == "data" and found.is_tensor and found.rank == 0:
            return NUMBER.but(certainty=found.certainty)  # `loss.data[0]` was a number, and is one again once fixed
        indices = index.elts if isinstance(index, ast.Tuple) else [index]
        parts = [self.value(each) for each in indices] if found.may_be(NUMERIC) else []
        return arithmetic.subscript(found, index, parts)

    def _binary(self, node: ast.BinOp) -> Value:
        chain = [node]  # a sum of hundreds of terms leans left, and must not recurse
        while isinstance(left := chain[-1].left, ast.BinOp) and not self._values.has_met(left):
            chain.append(left)
        for step in reversed(chain[1:]):
            self.value(step)
        return arithmetic.binary(node.op, self.value(node.left), self.value(node.right))

    def _name(self, node: ast.Name) -> Value:
        reach = {} if self.names.imported(owner_of(node), node.id) else reaching(node)
        if not reach:
            origins = self.names.origins(node)
            return self._origins(origins) if origins else UNKNOWN
        if not isinstance(reach, dict) or len(reach) > MAX_BINDINGS:
            return UNKNOWN
        found = []
        for binding, facts in reach.items():
            value = self.binding(binding)
            for fact in sorted(facts, key=lambda each: each[0].lineno):
                value = narrow(self.classes, value, fact)
            found.append(value)
        value = join(found)
        could_change = value.rank is not None or (not value.grad and value.but(grad=True).grad)
        if value.may_be(Kind.TENSOR | Kind.BATCH) and could_change:
            uses = self.usage.earlier_uses(node)
            if value.may_be(Kind.BATCH):  # a batch is handed all over a script, and nothing writes a graph into it
                uses = [use for use in uses if use.role is not Role.ESCAPE or use.node is node]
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
        value = parameter_value(self, self.call_graph, node) if isinstance(node, ast.arg) else self.stored(node)
        if value.kinds and not value.is_proven and (seen := self.project.sources.observed.of(node)):
            known = value.but(kinds=value.kinds & ~Kind.UNKNOWN) if value.certainty > Certainty.ASSUMED else NOTHING
            # A run calls all that it cannot name an object, which says less than the source does.
            if not (seen.kinds is Kind.OBJECT and known.may_be(Kind.SEQUENCE | Kind.MAPPING)):
                value = join([known, seen.but(grad=seen.grad and value.grad)]).at_most(Certainty.LIKELY)
        if value.kinds and (not value.is_proven or value.may_be(Kind.BATCH)):
            statement = statement_of(node)
            home = statement if isinstance(statement, (*FUNCTIONS, *LOOPS)) else parent(statement)
            alone = sole_loads_of(node)
            value = evidence.refine(value, self.names, alone or few_loads_of(node) or (), home if alone else None)
        if value.may_be(Kind.SEQUENCE | Kind.MAPPING):
            value = with_additions(self, value, loads_of(node))
        if _is_loss(value, node):
            value = value.but(rank=0, dtype="floating", detail=Certainty.LIKELY)
        return value

    def stored(self, target: ast.AST) -> Value:
        above = parent(target)
        if isinstance(above, ast.AnnAssign):
            declared = annotated(self.classes, above.annotation)
            if above.value is None or (declared.kinds is not Kind.UNKNOWN and not self.value(above.value).is_proven):
                return declared
        if (assigned := assigned_value(target)) is not None:
            return self.value(assigned)
        match above:
            case ast.AugAssign(_, operator, operand):
                before = self.value(target)
                result = arithmetic.binary(operator, before, self.value(operand))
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

    def _returns(self, function: Function) -> Value:
        own = exits_of(function)
        yields = [node for node in own if isinstance(node, ast.Yield | ast.YieldFrom)]
        if yields:
            given = (node.value if isinstance(node, ast.Yield) else None for node in yields)
            return sequence(join(self.value(each) if each else UNKNOWN for each in given))
        results = [self.value(node.value) if node.value else NONE for node in own if isinstance(node, ast.Return)]
        found = join(results) if results else UNKNOWN
        declared = annotated(self.classes, function.returns)
        return declared if found.kinds and not found.is_proven and declared.kinds is not Kind.UNKNOWN else found


def _outside(origin: str | Path) -> Value:
    if origin in ("math.pi", "math.e", "math.inf", "numpy.pi", "numpy.inf", "numpy.nan", "numpy.e", "torch.pi"):
        return FLOAT
    if origin == "numpy.newaxis":
        return NONE
    if isinstance(origin, str) and named_type(origin):
        return Value(Kind.TENSOR_TYPE)
    return OBJECT if isinstance(origin, Path) or origin.startswith(("torch", "numpy", "builtins")) else UNKNOWN


def _is_loss(value: Value, binding: ast.AST) -> bool:
    """Whether only a later `backward()` shows that this is a scalar."""
    if value.rank is not None or not value.grad or not (value.probably(Kind.TENSOR) or value.kinds is Kind.UNKNOWN):
        return False
    return "backward" in module_of(binding).attributes and evidence.is_backpropagated(few_loads_of(binding) or ())
