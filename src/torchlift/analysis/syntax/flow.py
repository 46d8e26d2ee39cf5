"""Which bindings can reach a use of a name, and which type tests hold on the way."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from torchlift.analysis.syntax.scopes import Scope, binders_in, bound_name, owner_of, parameters, scope_for, scope_of
from torchlift.analysis.syntax.tree import (
    COMPREHENSIONS,
    FUNCTIONS,
    LOOPS,
    ancestors,
    block_of,
    contains,
    last_name,
    module_of,
    names_in,
    parent,
    part_of,
    position,
    remembered,
    statement_of,
)

#: A test of one name's type, and how it came out.
Fact = tuple[ast.expr, bool]
Reach = dict[ast.AST, frozenset[Fact]]
#: None stands for code that cannot be reached.
_State = dict[str, Reach] | None
_NO_FACTS: frozenset[Fact] = frozenset()
_UNREACHED: dict[str, Reach] = {}
_MANY_NAMES = 200
_TYPE_TESTS = frozenset({"isinstance", "is_tensor", "hasattr"})
_UNCONDITIONAL = frozenset({ast.Call, ast.Attribute, ast.BinOp, ast.Subscript, ast.Tuple, ast.keyword})


@remembered
def reaching(name: ast.Name) -> Reach:
    """The bindings whose value this name can have here. Empty for builtins and star-imported names."""
    owner = owner_of(name)
    if owner is None:
        return {}
    is_tested = name.id in _tested_names(part_of(name))
    if not is_tested and len(every := owner.all_bindings(name.id)) == 1:
        return {every[0]: _NO_FACTS}
    found = (_flow(owner.node).before(statement_of(name), name.id) if _runs_in(owner, name) else None) or {}
    bindings = owner.outside_bindings(name.id) if found else owner.all_bindings(name.id)
    local = frozenset(_enclosing_facts(name, statements_too=not found) if is_tested else ())
    found = {**found, **dict.fromkeys(bindings, _NO_FACTS)} if bindings else found
    return {binding: facts | local for binding, facts in found.items()} if local else found


@remembered
def bindings_of(name: ast.Name) -> list[ast.AST]:
    """As `reaching`, without the facts, and without the cost where a name is bound once."""
    owner = owner_of(name)
    every = owner.all_bindings(name.id) if owner else []
    return list(reaching(name)) if owner and len(every) > 1 and _runs_in(owner, name) else every


@remembered
def loads_of(binding: ast.AST) -> list[ast.Name]:
    """The names that can read this binding's value, the targets of augmented assignments included."""
    name = bound_name(binding) or ""
    owner = scope_of(binding).owner(name)
    part = part_of(owner.node) if owner else None
    nearby = (names_in(part) if isinstance(part, FUNCTIONS) else module_of(binding).names).get(name, [])
    return sorted((node for node in nearby if is_read(node) and binding in bindings_of(node)), key=position)


def is_read(name: ast.Name) -> bool:
    return isinstance(name.ctx, ast.Load) or isinstance(parent(name), ast.AugAssign)


def assigned_value(binding: ast.AST) -> ast.expr | None:
    """The expression in `name = expression`, or in the name's place in `a, b = x, y`."""
    above = parent(binding)
    if isinstance(above, ast.Assign | ast.AnnAssign | ast.NamedExpr):
        return above.value
    if isinstance(above, ast.Tuple | ast.List):
        whole = assigned_value(above)
        if isinstance(whole, ast.Tuple | ast.List) and len(whole.elts) == len(above.elts):
            plain = not any(isinstance(item, ast.Starred) for item in (*whole.elts, *above.elts))
            return next(v for t, v in zip(above.elts, whole.elts, strict=True) if t is binding) if plain else None
    return None


def assigned_targets(value: ast.AST) -> list[ast.expr]:
    """The reverse of `assigned_value`."""
    above = parent(value)
    if isinstance(above, ast.Assign):
        return above.targets if above.value is value else []
    if isinstance(above, ast.AnnAssign | ast.NamedExpr):
        return [above.target] if above.value is value else []
    if isinstance(above, ast.Tuple | ast.List):
        wholes = [whole for whole in assigned_targets(above) if isinstance(whole, ast.Tuple | ast.List)]
        return [target for whole in wholes for target in whole.elts if assigned_value(target) is value]
    return []


def definition(name: ast.expr) -> ast.expr | None:
    """The one expression that this name was assigned, if there is just one."""
    bindings = bindings_of(name) if isinstance(name, ast.Name) else []
    return assigned_value(bindings[0]) if len(bindings) == 1 else None


def bindings_at(name: str, place: ast.AST) -> list[ast.AST]:
    """The bindings that the name would have if it were read in this node's place."""
    owner = scope_of(place).owner(name)
    if owner is None:
        return []
    every = owner.all_bindings(name)
    if not _runs_in(owner, place):
        return every
    if not _flow(owner.node).follows(name):
        return [each for each in every if position(each) < position(statement_of(place))]
    reach = _flow(owner.node).before(statement_of(place), name)
    return [*reach, *owner.outside_bindings(name)] if reach is not None else every


def dominates(first: ast.AST, second: ast.AST) -> bool:
    """Whether the first node's statement has always run by the time the second is reached."""
    statement = statement_of(first)
    if isinstance(first, ast.arg) or (isinstance(statement, LOOPS) and contains(statement, second)):
        return contains(statement, second)
    block = block_of(statement)
    holder = next((above for above in (second, *ancestors(second)) if above in block), None)
    return holder is not None and position(statement) < position(holder)


def may_precede(use: ast.AST, later: ast.AST, binding: ast.AST) -> bool:
    """Whether `use` can act on the binding's value before `later` sees that same value."""
    if _running_scope(use) is not _running_scope(later):
        return True
    if position(use) < position(later) and not _are_in_opposite_arms(use, later):
        return True
    loops = [above for above in ancestors(later) if isinstance(above, LOOPS) and contains(above, use)]
    return any(not (contains(loop, binding) and dominates(binding, later)) for loop in loops)


def tested_name(test: ast.AST) -> str | None:
    """The name whose type this expression tests."""
    match test:
        case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() | ast.Eq() | ast.NotEq()], [ast.Constant(None)]):
            return name
        case ast.Compare(ast.Call(ast.Name("type"), [ast.Name(name)]), [_], [_]):
            return name
        case ast.Call(function, [ast.Name(name), *_]) if last_name(function) in _TYPE_TESTS:
            return name
    return None


@remembered
def _tested_names(part: ast.AST) -> set[str | None]:
    nodes = module_of(part).parts[part]
    calls = (call for call in nodes.get(ast.Call, ()) if last_name(call.func) in _TYPE_TESTS)
    return set(map(tested_name, (*nodes.get(ast.Compare, ()), *calls)))


def _runs_in(owner: Scope, node: ast.AST) -> bool:
    """Whether the node runs in the order of that scope's statements, as against whenever something calls it."""
    scope = scope_of(node)
    while scope is not owner and isinstance(scope.node, COMPREHENSIONS) and scope.outer is not None:
        scope = scope.outer
    return scope is owner and isinstance(owner.node, (ast.Module, ast.ClassDef, *FUNCTIONS))


def _are_in_opposite_arms(first: ast.AST, second: ast.AST) -> bool:
    branch = next((above for above in ancestors(first) if contains(above, second)), None)
    if not isinstance(branch, ast.If):
        return False
    return any(contains(each, first) for each in branch.body) and any(contains(each, second) for each in branch.orelse)


def _running_scope(node: ast.AST) -> ast.AST | None:
    return next((above for above in ancestors(node) if isinstance(above, (ast.Lambda, *FUNCTIONS))), None)


def _facts(test: ast.expr, holds: bool) -> Iterator[tuple[str, Fact]]:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _facts(test.operand, not holds)
    elif isinstance(test, ast.BoolOp):
        if isinstance(test.op, ast.And) == holds:
            for part in test.values:
                yield from _facts(part, holds)
    elif name := tested_name(test):
        yield name, (test, holds)


def _enclosing_facts(name: ast.Name, statements_too: bool) -> Iterator[Fact]:
    child: ast.AST = name
    for above in ancestors(name):
        tests: list[Fact] = []
        if type(above) in _UNCONDITIONAL:
            pass
        elif isinstance(above, ast.IfExp) and child is not above.test:
            tests = [(above.test, child is above.body)]
        elif isinstance(above, ast.BoolOp):
            before = above.values[: next(i for i, part in enumerate(above.values) if part is child)]
            tests = [(part, isinstance(above.op, ast.And)) for part in before]
        elif isinstance(above, COMPREHENSIONS) and not isinstance(child, ast.comprehension):
            tests = [(test, True) for generator in above.generators for test in generator.ifs]
        elif isinstance(above, ast.If) and statements_too and child is not above.test:
            tests = [(above.test, child in above.body)]
        elif isinstance(above, FUNCTIONS) or (isinstance(above, ast.stmt) and not statements_too):
            return
        for test, holds in tests:
            yield from (fact for tested, fact in _facts(test, holds) if tested == name.id)
        child = above


@remembered
def _flow(opener: ast.AST) -> _Flow:
    return _Flow(opener)


def _merge(*states: _State) -> _State:
    live = [state for state in states if state is not None]
    if len(live) < 2:
        return live[0] if live else None
    merged = dict(live[0])
    for state in live[1:]:
        for name, reach in state.items():
            known = merged.setdefault(name, reach)
            if known is not reach:
                merged[name] = {**known, **{b: facts & known.get(b, facts) for b, facts in reach.items()}}
    return merged


class _Flow:
    """One forward pass over a scope. States are never changed in place, so they can be shared."""

    def __init__(self, opener: ast.AST) -> None:
        self.scope = scope_for(opener)
        self.states: dict[ast.AST, dict[str, Reach]] = {}
        self._has_walrus = bool(self.scope.module.nodes(ast.NamedExpr))
        self._breaks: list[_State] = []
        self._continues: list[_State] = []
        self._trails: list[list[_State]] = []
        #: In a huge scope: what reaches each name after each of the outermost statements that change it.
        self._history: dict[str, list[tuple[ast.AST, Reach]]] = defaultdict(list)
        given = parameters(opener.args) if isinstance(opener, FUNCTIONS) else []
        run = self._block if len(self.scope.bindings) <= _MANY_NAMES else self._huge_body
        run(opener.body, {node.arg: {node: _NO_FACTS} for node in given})  # type: ignore[attr-defined]

    def before(self, statement: ast.stmt, name: str) -> Reach | None:
        """None for a statement that the pass never met."""
        state = self.states.get(statement)
        if state is None:
            return None
        if name in state or name not in self._history or state is _UNREACHED:
            return state.get(name, {})
        changes = self._history[name]
        count = bisect_right(changes, position(statement), key=lambda change: _end_of(change[0]))
        return changes[count - 1][1] if count else {}

    def _huge_body(self, body: list[ast.stmt], state: dict[str, Reach]) -> _State:
        """Hands each statement only the names that it may change, since whole states would take quadratic space."""
        for name, reach in state.items():
            self._history[name].append((next(iter(reach)), reach))
        tested = _tested_names(part_of(self.scope.node))
        for index, statement in enumerate(body):
            names = tested.union(map(bound_name, binders_in(statement)))
            after = self._block([statement], {name: state[name] for name in names if name and name in state})
            if after is None:
                return self._block(body[index + 1 :], None)
            for name, reach in after.items():
                if reach is not state.get(name):
                    state[name] = reach
                    self._history[name].append((statement, reach))
        return state

    def _block(self, block: list[ast.stmt], state: _State) -> _State:
        for statement in block:
            if state is None:
                self.states.setdefault(statement, _UNREACHED)
                continue
            self.states[statement] = state
            state = self._statement(statement, state)
            for trail in self._trails:
                trail.append(state)
        return state

    def _statement(self, node: ast.stmt, state: dict[str, Reach]) -> _State:
        if not self._has_walrus:  # most statements are of these two kinds, and then need no search for their bindings
            if type(node) is ast.Expr:
                return state
            if type(node) is ast.Assign and len(node.targets) == 1:
                target = node.targets[0]
                if type(target) is ast.Name:
                    return {**state, target.id: {target: _NO_FACTS}} if self.follows(target.id) else state
                if type(target) is ast.Attribute:
                    return state
        if isinstance(node, ast.If):
            return self._if(node, state)
        if isinstance(node, LOOPS):
            return self._loop(node, state)
        if isinstance(node, ast.With | ast.AsyncWith):
            return self._block(node.body, self._bind(node.items, state))
        if hasattr(node, "handlers"):
            return self._try(node, state)  # type: ignore[arg-type]
        if isinstance(node, ast.Match):
            return _merge(state, *(self._block(case.body, self._bind([case.pattern], state)) for case in node.cases))
        if isinstance(node, ast.Break | ast.Continue):
            (self._breaks if isinstance(node, ast.Break) else self._continues).append(state)
        if isinstance(node, ast.Return | ast.Raise | ast.Break | ast.Continue):
            return None
        if isinstance(node, ast.Assert):
            return _assume(node.test, True, state)
        if isinstance(node, (ast.ClassDef, *FUNCTIONS)):
            return {**state, node.name: {node: _NO_FACTS}} if self.follows(node.name) else state
        if isinstance(node, ast.AnnAssign) and node.value is None:
            return state
        return self._bind([node], state)

    def _if(self, node: ast.If, state: dict[str, Reach]) -> _State:
        ends = []
        while True:  # a long `elif` chain must not recurse
            self.states[node] = state = self._bind([node.test], state) if self._has_walrus else state
            ends.append(self._block(node.body, _assume(node.test, True, state)))
            state = _assume(node.test, False, state)
            if len(node.orelse) != 1 or not isinstance(node.orelse[0], ast.If):
                return _merge(*ends, self._block(node.orelse, state))
            node = node.orelse[0]

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While, state: dict[str, Reach]) -> _State:
        outer = self._breaks, self._continues
        head = state
        # Bindings do not depend on each other, so the second round has seen them all. Deep nests take a shortcut.
        rounds = 2
        if sum(isinstance(above, LOOPS) for above in ancestors(node)) > 4:
            head, rounds = _merge(state, self._bind([node], state, every=True)) or state, 1
        for _ in range(rounds):
            self._breaks, self._continues = [], []
            if isinstance(node, ast.While):
                self.states[node] = head = self._bind([node.test], head)
                entry = _assume(node.test, True, head)
            else:
                entry = self._bind([node.target], head)
            head = _merge(state, self._block(node.body, entry), *self._continues) or state
        breaks = self._breaks
        self._breaks, self._continues = outer
        return _merge(self._block(node.orelse, head), *breaks)

    def _try(self, node: ast.Try, state: dict[str, Reach]) -> _State:
        trail: list[_State] = [state]
        self._trails.append(trail)
        finished = self._block(node.body, state)
        interrupted = _merge(*trail) or state
        ends = [self._block(node.orelse, finished)]
        for handler in node.handlers:
            caught = {handler.name: {handler: _NO_FACTS}} if handler.name else {}
            ends.append(self._block(handler.body, {**interrupted, **caught}))  # type: ignore[dict-item]
        self._trails.pop()
        if not node.finalbody:
            return _merge(*ends)
        after = self._block(node.finalbody, _merge(*trail))
        return after if _merge(*ends) is not None else None

    def _bind(self, nodes: Sequence[ast.AST], state: dict[str, Reach], every: bool = False) -> dict[str, Reach]:
        """The state after these nodes' bindings. A walrus may be skipped, so it adds to what is there."""
        updates: dict[str, Reach] = {}
        for node in nodes:
            for binding in binders_in(node if hasattr(node, "lineno") else statement_of(node)):
                name = bound_name(binding)
                if name and scope_of(binding) is self.scope and contains(node, binding) and self.follows(name):
                    adds = every or isinstance(parent(binding), ast.NamedExpr)
                    updates[name] = {**(updates.get(name, state.get(name, {})) if adds else {}), binding: _NO_FACTS}
        return {**state, **updates} if updates else state

    def follows(self, name: str) -> bool:
        """Each statement has a state of its own, so a huge scope follows only the names that are bound again."""
        bindings = self.scope.bindings
        return len(bindings) <= _MANY_NAMES or len(bindings.get(name, ())) != 1


def _end_of(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)


def _assume(test: ast.expr, holds: bool, state: dict[str, Reach]) -> dict[str, Reach]:
    for name, fact in _facts(test, holds):
        if name in state:
            state = {**state, name: {binding: facts | {fact} for binding, facts in state[name].items()}}
    return state
