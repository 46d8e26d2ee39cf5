"""Which bindings can reach a use of a name, and which type tests hold on the way."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from torchlift.analysis.syntax.crowds import MAX_BINDINGS, Crowd
from torchlift.analysis.syntax.facts import NO_FACTS, enclosing_facts, tested_names
from torchlift.analysis.syntax.forward_pass import Reach, forward_pass
from torchlift.analysis.syntax.scopes import Scope, bound_name, owner_of, scope_of
from torchlift.analysis.syntax.tree import (
    COMPREHENSIONS,
    FUNCTIONS,
    LOOPS,
    ancestors,
    block_of,
    contains,
    end_of,
    frames,
    module_of,
    names_in,
    parent,
    part_of,
    position,
    remembered,
    statement_of,
)

#: Following a value from each of its reads to all the others takes quadratic time.
_MAX_LOADS = 100


@remembered
def reaching(name: ast.Name) -> Reach:
    """The bindings whose value this name can have here. Empty for builtins and star-imported names."""
    owner = owner_of(name)
    if owner is None:
        return {}
    is_tested = name.id in tested_names(part_of(name))
    if not is_tested and len(every := owner.all_bindings(name.id)) == 1:
        return {every[0]: NO_FACTS}
    found = (forward_pass(owner.node).before(statement_of(name), name.id) if _runs_in(owner, name) else None) or {}
    bindings = owner.outside_bindings(name.id) if found else owner.all_bindings(name.id)
    if not isinstance(found, dict):
        return Crowd(found.numbering, found, bindings)
    local = frozenset(enclosing_facts(name, statements_too=not found) if is_tested else ())
    found = {**found, **dict.fromkeys(bindings, NO_FACTS)} if bindings else found
    return {binding: facts | local for binding, facts in found.items()} if local else found


@remembered
def bindings_of(name: ast.Name) -> Sequence[ast.AST]:
    """As `reaching`, without the facts, and without the cost where a name is bound once."""
    owner = owner_of(name)
    every = owner.all_bindings(name.id) if owner else []
    if not owner or len(every) < 2 or not _runs_in(owner, name):
        return every
    reach = reaching(name)
    return list(reach) if isinstance(reach, dict) else reach


@remembered
def loads_of(binding: ast.AST) -> list[ast.Name]:
    """The names that can read this binding's value, the targets of augmented assignments included."""
    readers = _readers_of(binding)
    crowded = (load for load in readers.crowded if binding in bindings_of(load))
    return sorted([*readers.by_binding.get(binding, ()), *crowded], key=position)


def few_loads_of(binding: ast.AST, limit: int = _MAX_LOADS) -> list[ast.Name] | None:
    """As `loads_of`, but None where they are more than the limit. It tells so without going through them all."""
    readers = _readers_of(binding)
    room = limit - len(readers.by_binding.get(binding, ()))
    return None if room < 0 or (readers.crowded and readers.has_more_crowded(binding, room)) else loads_of(binding)


def loads_beside(name: ast.Name) -> list[ast.Name]:
    """The reads that one of this name's bindings reaches."""
    bindings = bindings_of(name)
    if len(bindings) <= MAX_BINDINGS:
        return list(dict.fromkeys(load for each in bindings for load in loads_of(each)))
    readers = _readers_of(bindings[0])
    listed = {load for each in bindings for load in readers.by_binding.get(each, ())}
    crowded = (load for load in readers.crowded if any(each in bindings for each in bindings_of(load)))
    return sorted([*listed, *crowded], key=position)


def sole_loads_of(binding: ast.AST) -> list[ast.Name]:
    """Those that no other binding can reach."""
    return [load for load in _readers_of(binding).by_binding.get(binding, ()) if len(bindings_of(load)) == 1]


class _Readers:
    """The reads of one variable, sorted out once for all its bindings."""

    def __init__(self, owner: Scope | None, name: str) -> None:
        self.by_binding: dict[ast.AST, list[ast.Name]] = defaultdict(list)
        #: The reads that too many bindings reach to be listed under each.
        self.crowded: list[ast.Name] = []
        self._has_more: dict[tuple[ast.AST, int], bool] = {}
        if owner is None:
            return
        part = part_of(owner.node)
        nearby = (names_in(part) if isinstance(part, FUNCTIONS) else owner.module.names).get(name, ())
        for load in nearby:
            if is_read(load) and owner_of(load) is owner:
                bindings = bindings_of(load)
                if len(bindings) > MAX_BINDINGS:
                    self.crowded.append(load)
                else:
                    for binding in bindings:
                        self.by_binding[binding].append(load)

    def has_more_crowded(self, binding: ast.AST, count: int) -> bool:
        if (binding, count) not in self._has_more:
            reached = (load for load in reversed(self.crowded) if binding in bindings_of(load))
            self._has_more[binding, count] = any(islice(reached, count, None))
        return self._has_more[binding, count]


def _readers_of(binding: ast.AST) -> _Readers:
    name = bound_name(binding) or ""
    owner = scope_of(binding).owner(name)
    known = _readers_in(owner.node) if owner else {}
    if name not in known:
        known[name] = _Readers(owner, name)
    return known[name]


@remembered
def _readers_in(opener: ast.AST) -> dict[str, _Readers]:
    return {}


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


def bindings_at(name: str, place: ast.AST) -> Sequence[ast.AST]:
    """The bindings that the name would have if it were read in this node's place."""
    owner = scope_of(place).owner(name)
    if owner is None:
        return []
    every = owner.all_bindings(name)
    if not _runs_in(owner, place):
        return every
    if not forward_pass(owner.node).follows(name):
        return [each for each in every if position(each) < position(statement_of(place))]
    reach = forward_pass(owner.node).before(statement_of(place), name)
    if reach is not None and not isinstance(reach, dict):
        return Crowd(reach.numbering, reach, owner.outside_bindings(name))
    return [*reach, *owner.outside_bindings(name)] if reach is not None else every


def dominates(first: ast.AST, second: ast.AST) -> bool:
    """Whether the first node's statement has always run by the time the second is reached."""
    statement = statement_of(first)
    if isinstance(first, ast.arg) or (isinstance(statement, LOOPS) and contains(statement, second)):
        return contains(statement, second)
    if isinstance(second, ast.Module) or not end_of(statement) <= position(later := statement_of(second)):
        return False
    return end_of(later) <= end_of(block_of(statement)[-1]) and module_of(statement) is module_of(later)


def may_precede(use: ast.AST, later: ast.AST, bindings: Sequence[ast.AST]) -> bool:
    """Whether `use` can act on the value of one of these bindings before `later` sees that same value."""
    if _running_scope(use) is not _running_scope(later):
        return True
    if position(use) < position(later) and not _are_in_opposite_arms(use, later):
        return True
    loops = [above for above in frames(later) if isinstance(above, LOOPS) and contains(above, use)]
    return any(not (contains(loop, each) and dominates(each, later)) for loop in loops for each in bindings)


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
    return next((above for above in frames(node) if isinstance(above, (ast.Lambda, *FUNCTIONS))), None)
