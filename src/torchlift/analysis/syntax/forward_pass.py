"""Works out which bindings reach each statement of a scope."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

from torchlift.analysis.syntax.crowds import MAX_BINDINGS, Crowd, Numbering
from torchlift.analysis.syntax.facts import NO_FACTS, Fact, facts_of, tested_names
from torchlift.analysis.syntax.scopes import binders_in, bound_name, parameters, scope_for, scope_of
from torchlift.analysis.syntax.tree import (
    FUNCTIONS,
    LOOPS,
    contains,
    end_of,
    frames,
    parent,
    part_of,
    position,
    remembered,
    statement_of,
)

#: Each binding with what is known of its value. Of a crowd, nothing is.
Reach = dict[ast.AST, frozenset[Fact]] | Crowd
#: None stands for code that cannot be reached.
_State = dict[str, Reach] | None
_UNREACHED: dict[str, Reach] = {}
_MANY_NAMES = 200
#: In a chain of type tests, each arm knows that all those before it failed. Only so many of them are kept.
_MAX_FACTS = 32


@remembered
def forward_pass(opener: ast.AST) -> ForwardPass:
    return ForwardPass(opener)


def _merge(*states: _State) -> _State:
    live = [state for state in states if state is not None]
    if len(live) < 2:
        return live[0] if live else None
    merged = dict(live[0])
    for state in live[1:]:
        for name, reach in state.items():
            known = merged.setdefault(name, reach)
            if known is not reach:
                merged[name] = joined(known, reach)
    return merged


def joined(first: Reach, second: Reach) -> Reach:
    """What reaches by either way. A fact holds of a binding if it does on each way that the binding takes."""
    if not isinstance(first, dict) or not isinstance(second, dict):
        return Crowd(_numbering(first if isinstance(first, Crowd) else second), first, second)
    both = {**first, **{binding: facts & first.get(binding, facts) for binding, facts in second.items()}}
    return both if len(both) <= MAX_BINDINGS else Crowd(_numbering(both), both)


def _numbering(reach: Reach) -> Numbering:
    if isinstance(reach, Crowd):
        return reach.numbering
    binding = next(iter(reach))
    return _numberings(scope_of(binding).node)[bound_name(binding)]


@remembered
def _numberings(opener: ast.AST) -> dict[str | None, Numbering]:
    return defaultdict(Numbering)


class ForwardPass:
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
        run(opener.body, {node.arg: {node: NO_FACTS} for node in given})  # type: ignore[attr-defined]

    def before(self, statement: ast.stmt, name: str) -> Reach | None:
        """None for a statement that the pass never met."""
        state = self.states.get(statement)
        if state is None:
            return None
        if name in state or name not in self._history or state is _UNREACHED:
            return state.get(name, {})
        changes = self._history[name]
        count = bisect_right(changes, position(statement), key=lambda change: end_of(change[0]))
        return changes[count - 1][1] if count else {}

    def _huge_body(self, body: list[ast.stmt], state: dict[str, Reach]) -> _State:
        """Hands each statement only the names that it may change, since whole states would take quadratic space."""
        for name, reach in state.items():
            self._history[name].append((next(iter(reach)), reach))
        tested = tested_names(part_of(self.scope.node))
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
                    return {**state, target.id: {target: NO_FACTS}} if self.follows(target.id) else state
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
        return self._without_blocks(node, state)

    def _without_blocks(self, node: ast.stmt, state: dict[str, Reach]) -> _State:
        """For a statement that holds no other statement of this scope."""
        if isinstance(node, ast.Break):
            self._breaks.append(state)
        elif isinstance(node, ast.Continue):
            self._continues.append(state)
        if isinstance(node, ast.Return | ast.Raise | ast.Break | ast.Continue):
            return None
        if isinstance(node, ast.Assert):
            return _assume(node.test, True, state)
        if isinstance(node, (ast.ClassDef, *FUNCTIONS)):
            return {**state, node.name: {node: NO_FACTS}} if self.follows(node.name) else state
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
        if sum(isinstance(above, LOOPS) for above in frames(node)) > 4:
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
            caught = {handler.name: {handler: NO_FACTS}} if handler.name else {}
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
                    own: Reach = {binding: NO_FACTS}
                    updates[name] = joined(updates.get(name, state.get(name, {})), own) if adds else own
        return {**state, **updates} if updates else state

    def follows(self, name: str) -> bool:
        """Each statement has a state of its own, so a huge scope follows only the names that are bound again."""
        bindings = self.scope.bindings
        return len(bindings) <= _MANY_NAMES or len(bindings.get(name, ())) != 1


def _assume(test: ast.expr, holds: bool, state: dict[str, Reach]) -> dict[str, Reach]:
    for name, fact in facts_of(test, holds):
        if isinstance(reach := state.get(name), dict):
            known = {b: facts | {fact} if holds or len(facts) < _MAX_FACTS else facts for b, facts in reach.items()}
            state = {**state, name: known}
    return state
