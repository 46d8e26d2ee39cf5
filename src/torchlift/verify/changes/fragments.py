"""Lifts changed statements out of a script or a long function, as a function of their free variables."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.syntax.flow import bindings_of, is_read, loads_of
from torchlift.analysis.syntax.scopes import owner_of, scope_of
from torchlift.analysis.syntax.tree import (
    COMPREHENSIONS,
    FUNCTIONS,
    LOOPS,
    ancestors,
    block_of,
    blocks,
    contains,
    find,
    last_name,
    method_call,
    parent,
    position,
    remembered,
    statement_of,
)
from torchlift.analysis.values import Kind
from torchlift.verify.changes.coverage import Requirement, conditional_changes, is_for_gpu
from torchlift.verify.changes.jumps import MARKERS, Round, round_of
from torchlift.verify.changes.slicing import is_training_loop, with_async_renamed
from torchlift.verify.changes.units import Hunk, Unit, differing_expressions, header, paired_statements, stored_names

NAME = "__fragment__"
_SETTINGS = Kind.TENSOR_TYPE | Kind.DEVICE


@dataclass
class Side:
    """One version's part in a fragment."""

    inference: Inference
    nodes: list[ast.stmt | ast.expr]

    def reads(self) -> dict[str, list[ast.Name]]:
        """The names that get their value from outside these nodes."""
        found: dict[str, list[ast.Name]] = {}
        for name in (each for node in self.nodes for each in find(node, ast.Name) if is_read(each)):
            bindings = bindings_of(name)
            inside = [b for b in bindings if any(contains(node, b) for node in self.nodes)]
            is_set_first = any(position(statement_of(b)) < position(statement_of(name)) or _is_inner(b) for b in inside)
            if not is_set_first:
                found.setdefault(name.id, []).append(name)
        return found


@dataclass
class Fragment:
    old_source: str
    new_source: str
    #: The variables to make up, each with its reads and the inference that knows them.
    inputs: dict[str, tuple[Inference, list[ast.Name]]]
    old: Side
    new: Side


def statement_fragment(
    unit: Unit, hunks: Sequence[Hunk], old: Inference, new: Inference, *, has_private_globals: bool = False
) -> Fragment | None:
    """These hunks, one after the other. `has_private_globals` says that no other file reads the file's variables."""
    if any(hunk.is_header or conditional_changes(hunk) for hunk in hunks):
        return None
    sides = [Side(old, [s for hunk in hunks for s in hunk.old]), Side(new, [s for hunk in hunks for s in hunk.new])]
    for side, rest in zip(sides, _ways_out(hunks[-1]), strict=True):
        side.nodes += rest
    nodes = [node for side in sides for node in side.nodes]
    if any(is_training_loop(node) or any(find(node, ast.Yield)) or any(find(node, ast.Global)) for node in nodes):
        return None
    assigned = [
        {name for node in side.nodes for name in _outputs(node, side.nodes, has_private_globals)} for side in sides
    ]
    # A name that only one version has is a detail of that version.
    shared = [name for name in sorted(assigned[0] | assigned[1]) if _exists_in_both(name, unit)]
    return _fragment(sides, shared)


def _ways_out(hunk: Hunk) -> list[list[ast.stmt]]:
    """Where one version returns less often, it may go on to a `return` that gives the same. The rest of each block."""
    sides = hunk.old, hunk.new
    counts = {sum(1 for statement in side for _ in find(statement, ast.Return)) for side in sides}
    if len(counts) == 1 or not all(sides):
        return [[], []]
    rests = [block_of(side[-1])[block_of(side[-1]).index(side[-1]) + 1 :] for side in sides]
    return rests if all(rest and isinstance(rest[-1], ast.Return) for rest in rests) else [[], []]


def expression_fragments(hunk: Hunk, old: Inference, new: Inference) -> list[Fragment] | None:
    """The changed expressions alone, for a statement that cannot be run. None where the statements do not line up."""
    pairs = paired_statements(hunk) if not hunk.is_header else [(hunk.old[0], hunk.new[0])]
    if pairs is None:
        return None
    sides = [[header(each) if hunk.is_header else each for each in side] for side in zip(*pairs, strict=True)]
    differing = differing_expressions(*sides)
    if not differing or any(isinstance(getattr(each, "ctx", None), ast.Store) for pair in differing for each in pair):
        return None
    widened = dict.fromkeys(_with_chained_methods(*pair) for pair in differing)
    return [_fragment([Side(old, [a]), Side(new, [b])], []) for a, b in widened]


def linked_hunks(unit: Unit, hunk: Hunk) -> list[Hunk]:
    """The hunk with those that feed it or that it feeds, in order: one may make up for another."""
    group, pending = {hunk}, [hunk]
    while pending:
        current = pending.pop()
        fresh = [
            other for other in unit.hunks if other not in group and (_feeds(current, other) or _feeds(other, current))
        ]
        group.update(fresh)
        pending += fresh
    return [each for each in unit.hunks if each in group]


def _feeds(first: Hunk, second: Hunk) -> bool:
    for source, target in ((first.old, second.old), (first.new, second.new)):
        stores = (
            [n for node in source for n in find(node, ast.Name) if isinstance(n.ctx, ast.Store)]
            if not first.is_header
            else []
        )
        if any(
            contains(node, load) and position(load) > position(store)
            for store in stores
            for load in loads_of(store)
            for node in target
        ):
            return True
    return False


def _outputs(node: ast.AST, own: Sequence[ast.AST], has_private_globals: bool) -> Iterator[str]:
    for name in find(node, ast.Name):
        if isinstance(name.ctx, ast.Store) and not _is_inner(name):
            loads = loads_of(name)
            scope = scope_of(name)
            is_public = (scope.outer is None and not has_private_globals) or isinstance(scope.node, ast.ClassDef)
            is_read_later = not all(any(contains(each, load) for each in own) for load in loads)
            if is_public or is_read_later or not (loads or _is_unpacked_in_passing(name)):
                yield name.id


def _is_unpacked_in_passing(name: ast.Name) -> bool:
    """As `best` in `best, index = x.max(0)`, where it is `index` that is wanted."""
    targets = parent(name)
    return isinstance(targets, ast.Tuple) and any(
        isinstance(each, ast.Name) and loads_of(each) for each in targets.elts
    )


def _exists_in_both(name: str, unit: Unit) -> bool:
    trees = [tree for tree in (unit.old, unit.new) if tree is not None]
    return all(name in _variables(tree) for tree in trees)


@remembered
def _variables(tree: ast.AST) -> set[str]:
    return stored_names(tree) | {each.arg for each in find(tree, ast.arg)}


def _is_inner(binding: ast.AST) -> bool:
    """Bound by a comprehension or a lambda."""
    return isinstance(scope_of(binding).node, (ast.Lambda, *COMPREHENSIONS))


def _with_chained_methods(old: ast.expr, new: ast.expr) -> tuple[ast.expr, ast.expr]:
    """`x.data.size()` and `x.size()` agree, though `x.data` and `x` do not."""
    while True:
        first, second = method_call(old), method_call(new)
        above = parent(old), parent(new)
        if first and second and first[0] == second[0] and (_is_imported(old) or not _reads_names(first[1])):
            old, new = first[1], second[1]
        elif isinstance(above[0], ast.Attribute) and isinstance(above[1], ast.Attribute) and not first:
            return above[0], above[1]
        else:
            return old, new


def _reads_names(call: ast.Call) -> bool:
    return any(any(find(each, ast.Name)) for each in call.args)


def _is_imported(node: ast.expr) -> bool:
    """Then it only holds the function, as in `F.tanh(x)`."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name) and any(isinstance(each, ast.alias) for each in bindings_of(node))


def _fragment(sides: list[Side], outputs: list[str]) -> Fragment:
    place = next(node for side in sides for node in side.nodes)
    has_no_grad = any(_switches_grad_off(above) for above in ancestors(place))
    round_ = round_of([side.nodes for side in sides], outputs)
    reads = [side.reads() for side in sides]
    for side, own, other in zip(sides, reads, reversed(reads), strict=True):
        side.nodes[:0] = _prelude(side, own, other)
    inputs: dict[str, tuple[Inference, list[ast.Name]]] = {}
    for side in sides:
        for name, uses in side.reads().items():
            if not _is_loaded(side.inference, uses[0]) or name in outputs:
                inputs.setdefault(name, (side.inference, uses))
    sources = [with_async_renamed(_source(side, list(inputs), outputs, round_, has_no_grad)) for side in sides]
    return Fragment(sources[0], sources[1], inputs, sides[0], sides[1])


def _prelude(side: Side, own: dict[str, list[ast.Name]], other: dict[str, list[ast.Name]]) -> list[ast.stmt]:
    """The local statements that choose a tensor type or a device, which the two versions spell differently."""
    found: list[ast.stmt] = []
    for name, uses in own.items():
        bindings = bindings_of(uses[0])
        is_setting = side.inference.value(uses[0]).only(_SETTINGS) and name not in other
        is_import = any(isinstance(binding, ast.alias) for binding in bindings)
        if not (is_setting or is_import) or _is_loaded(side.inference, uses[0]):
            continue
        for binding in bindings:
            statement = statement_of(binding)
            while isinstance(above := parent(statement), ast.If) and not contains(above, uses[0]):
                statement = above
            if not isinstance(statement, (*FUNCTIONS, *LOOPS)) and statement not in found:
                found.append(statement)
    return sorted(found, key=position)


def _is_loaded(inference: Inference, name: ast.Name) -> bool:
    """Whether the name comes with the module: imports, definitions, settings. Data is made up instead."""
    owner = owner_of(name)
    if owner is None:
        return True
    if owner.outer is not None:
        return False
    bindings = bindings_of(name)
    if all(isinstance(each, (ast.alias, ast.ClassDef, *FUNCTIONS)) for each in bindings):
        return True
    is_in_loop = any(isinstance(above, LOOPS) for each in bindings for above in ancestors(each))
    return not is_in_loop and inference.value(name).only(_SETTINGS)


def _switches_grad_off(node: ast.AST) -> bool:
    managers = [item.context_expr for item in node.items] if isinstance(node, ast.With) else []
    calls = (*managers, *getattr(node, "decorator_list", ()))
    return any(last_name(getattr(each, "func", each)) in ("no_grad", "inference_mode") for each in calls)


def _source(side: Side, inputs: list[str], outputs: list[str], round_: Round | None, has_no_grad: bool) -> str:
    lines = [
        ast.unparse(node) if isinstance(node, ast.stmt) else f"return ({ast.unparse(node)})" for node in side.nodes
    ]
    body = "\n".join(lines) or "pass"
    if round_:
        body = round_.around(body)
    if has_no_grad:
        body = "with __import__('torch').no_grad():\n" + textwrap.indent(body, "    ")
    result = f"{{name: __all[name] for name in {round_.names(outputs) if round_ else outputs} if name in __all}}"
    if round_:
        result = f"{{'the loop': {round_.way_out()}, **{result}}}"
    body += f"\n__all = locals()\nreturn {result}"
    return f"def {NAME}({', '.join(inputs)}):\n{textwrap.indent(body, '    ')}\n"


def fragment_requirements(source: str, *, with_raises: bool = False) -> list[Requirement]:
    """Every simple statement of the fragment itself must run."""
    function = ast.parse(source).body[0]
    own = [each for statement in blocks(function)[0][:-2] for each in find(statement, ast.stmt)]
    exempt = ast.Pass if with_raises else ast.Pass | ast.Raise
    simple = [each for each in own if not blocks(each) and not isinstance(each, exempt)]
    due = [each for each in simple if ast.unparse(each) not in MARKERS]
    return [Requirement([each.lineno], each.lineno, is_for_gpu(each)) for each in due]
