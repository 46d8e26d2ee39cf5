"""Finds the functions that differ between two versions of a file, and the statements that differ in each."""

from __future__ import annotations

import ast
import difflib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from torchlift.analysis.project.observations import TOP_LEVEL
from torchlift.analysis.syntax.scopes import bound_name
from torchlift.analysis.syntax.tree import (
    FUNCTIONS,
    Function,
    Module,
    blocks,
    class_of,
    dotted,
    find,
    last_name,
    line_range,
    module_of,
    remembered,
    same_tree,
    walk,
)

_BLOCK_FIELDS = frozenset({"body", "orelse", "finalbody", "handlers", "cases", "type_comment"})


@dataclass(eq=False)
class Hunk:
    """A run of statements and what replaced it. Either side may be empty."""

    old: list[ast.stmt]
    new: list[ast.stmt]
    #: Each side is one compound statement, and only its first line differs here.
    is_header: bool = False

    @property
    def old_lines(self) -> range:
        return line_range(self.old, self.is_header)

    @property
    def new_lines(self) -> range:
        return line_range(self.new, self.is_header)


@dataclass(eq=False)
class Unit:
    """A function, a method, or a file's top-level code. A nested function belongs to the one around it."""

    path: Path
    name: str
    old: Function | ast.Module | None
    new: Function | ast.Module | None
    hunks: list[Hunk] = field(default_factory=list)

    def texts(self) -> tuple[str, str]:
        """The old and the new source: of the function, or of the changed top-level statements."""
        sides = []
        for node, is_old in ((self.old, True), (self.new, False)):
            ranges = [hunk.old_lines if is_old else hunk.new_lines for hunk in self.hunks]
            ranges = [line_range([node], False)] if isinstance(node, FUNCTIONS) else ranges
            lines = module_of(node).lines if node else None
            sides.append("".join(f"{lines.line_text(n)}\n" for each in ranges for n in each) if lines else "")
        return sides[0], sides[1]


def changed_units(old: Module, new: Module) -> list[Unit]:
    before, after = functions(old), functions(new)
    units = [Unit(new.path, TOP_LEVEL, old.tree, new.tree, list(_hunks(old.tree.body, new.tree.body, True)))]
    for name in {**before, **after}:
        first, second = before.get(name), after.get(name)
        hunks = list(_hunks([first], [second], False)) if first and second else []
        units.append(Unit(new.path, name, first, second, hunks))
    return [unit for unit in units if unit.hunks or unit.old is None or unit.new is None]


def is_changed(old: Module, new: Module, name: str) -> bool:
    """Whether both versions have this function, and it differs."""
    return any(unit.name == name and unit.hunks for unit in changed_units(old, new))


def whole_unit(old: Module, new: Module, name: str) -> Unit:
    """A function whose text is as it was, and which must run all the same because something that it calls is not."""
    before, after = functions(old)[name], functions(new)[name]
    return Unit(new.path, name, before, after, [Hunk([before], [after], is_header=True)])


def reads_renamed_state(unit: Unit, hunk: Hunk) -> bool:
    """Whether the hunk uses an attribute that its class sets in one version only."""

    def attributes(nodes: Iterable[ast.AST | None], use: type[ast.expr_context]) -> set[str]:
        found = (each for node in nodes if node for each in find(node, ast.Attribute))
        return {each.attr for each in found if isinstance(each.ctx, use)}

    before, after = (
        attributes([class_of(f)] if isinstance(f, FUNCTIONS) else [], ast.Store) for f in (unit.old, unit.new)
    )
    return bool(attributes(hunk.old, ast.Load) & (before - after) and attributes(hunk.new, ast.Load) & (after - before))


def functions(module: Module) -> dict[str, Function]:
    """By qualified name. A later definition of the same name is told apart as `name#2`."""
    return _functions(module.tree)


@remembered
def _functions(tree: ast.Module) -> dict[str, Function]:
    found: dict[str, Function] = {}
    counts: Counter[str] = Counter()

    def visit(node: ast.AST, prefix: str) -> None:
        for statement in (each for block in blocks(node) for each in block):
            if isinstance(statement, FUNCTIONS):
                name = prefix + statement.name
                counts[name] += 1
                found[f"{name}#{counts[name]}" if counts[name] > 1 else name] = statement
            else:
                visit(statement, f"{prefix}{statement.name}." if isinstance(statement, ast.ClassDef) else prefix)

    visit(tree, "")
    return found


def unit_at(module: Module, line: int) -> str:
    return _owners(module.tree).get(line, TOP_LEVEL)


@remembered
def _owners(tree: ast.Module) -> dict[int, str]:
    return {line: name for name, node in _functions(tree).items() for line in line_range([node], False)}


def header(statement: ast.stmt) -> list[object]:
    return [getattr(statement, name) for name in statement._fields if name not in _BLOCK_FIELDS]


def stored_names(statement: ast.AST) -> set[str]:
    return {node.id for node in walk(statement) if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}


def paired_statements(hunk: Hunk) -> list[tuple[ast.stmt, ast.stmt]] | None:
    """The statements one to one, where they line up."""
    pairs = list(zip(hunk.old, hunk.new, strict=False))
    is_aligned = len(hunk.old) == len(hunk.new) and all(_targets(a) == _targets(b) for a, b in pairs)
    return pairs if is_aligned else None


def differing_expressions(old: object, new: object) -> list[tuple[ast.expr, ast.expr]] | None:
    """The smallest expressions in which two trees differ. None if they differ in something larger."""
    if isinstance(old, list) and isinstance(new, list):
        parts = [differing_expressions(a, b) for a, b in zip(old, new, strict=False)]
        return None if len(old) != len(new) or None in parts else [pair for part in parts for pair in part or ()]
    if not isinstance(old, ast.AST) or not isinstance(new, ast.AST):
        return [] if old == new and type(old) is type(new) else None
    if same_tree(old, new):
        return []
    inner = None
    is_same_call = not isinstance(old, ast.Call) or last_name(old.func) == last_name(getattr(new, "func", new))
    if type(old) is type(new) and is_same_call:
        names = [name for name in old._fields if name != "ctx"]
        inner = differing_expressions([getattr(old, n, None) for n in names], [getattr(new, n, None) for n in names])
    is_value = all(isinstance(each, ast.expr) and not isinstance(each, ast.Starred | ast.Slice) for each in (old, new))
    if inner is None and is_value and isinstance(old, ast.expr) and isinstance(new, ast.expr):
        return [(old, new)]
    return inner


def _targets(statement: ast.stmt) -> tuple[bool, set[str]]:
    return bool(blocks(statement)), stored_names(statement)


def _is_inert(statement: ast.stmt, at_top_level: bool) -> bool:
    if at_top_level and isinstance(statement, (ast.Import, ast.ImportFrom, *FUNCTIONS)):
        return True
    if (
        at_top_level
        and isinstance(statement, ast.If)
        and all(isinstance(s, FUNCTIONS) for b in blocks(statement) for s in b)
    ):
        return True
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Pass)


@remembered
def _key(statement: ast.stmt) -> str:
    """Compound statements match on their kind and name alone, and are then compared inside."""
    if isinstance(statement, (ast.ClassDef, *FUNCTIONS)):
        return f"def {statement.name}"
    if not blocks(statement):
        return ast.dump(statement)
    parts = [each for part in header(statement) for each in (part if isinstance(part, list) else [part])]
    return f"{type(statement).__name__} {[ast.dump(part) for part in parts if isinstance(part, ast.AST)]}"


def _hunks(old: list[ast.stmt], new: list[ast.stmt], at_top_level: bool) -> Iterator[Hunk]:
    old, new = ([each for each in block if not _is_inert(each, at_top_level)] for block in (old, new))
    matcher = difflib.SequenceMatcher(None, [*map(_key, old)], [*map(_key, new)], autojunk=False)
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        run = Hunk(old[old_start:old_end], new[new_start:new_end])
        pairs = list(zip(run.old, run.new, strict=False))
        is_aligned = len(run.old) == len(run.new) and all(_are_counterparts(a, b) for a, b in pairs)
        if not is_aligned:
            yield from _split(run)
            continue
        for first, second in pairs:
            yield from _within(first, second, at_top_level)


def _are_counterparts(old: ast.stmt, new: ast.stmt) -> bool:
    return type(old) is type(new) if blocks(old) or blocks(new) else stored_names(old) == stored_names(new)


def _within(old: ast.stmt, new: ast.stmt, at_top_level: bool) -> Iterator[Hunk]:
    if same_tree(old, new):
        return
    if not blocks(old) or len(blocks(old)) != len(blocks(new)) or _is_chained_otherwise(old, new):
        yield Hunk([old], [new])
        return
    if not same_tree(header(old), header(new)):
        yield Hunk([old], [new], is_header=True)
    for first, second in zip(blocks(old), blocks(new), strict=True):
        yield from _hunks(first, second, at_top_level)


def _is_chained_otherwise(old: ast.stmt, new: ast.stmt) -> bool:
    """A test changed, and an `elif` came or went. Neither version's test or arms then mean anything alone."""
    if not isinstance(old, ast.If) or not isinstance(new, ast.If) or same_tree(old.test, new.test):
        return False
    had, has = ([type(step) for step in each.orelse] == [ast.If] for each in (old, new))
    return had != has


def _split(run: Hunk) -> Iterator[Hunk]:
    """Cuts pairs off both ends of a run, as long as the rest assigns none of their names."""
    old, new, tail = list(run.old), list(run.new), []
    for end in (0, -1):
        while old and new and not blocks(old[end]) and _are_counterparts(old[end], new[end]):
            names = stored_names(old[end])
            others = [each for each in (*old, *new) if each is not old[end] and each is not new[end]]
            if not names or any(names & stored_names(each) for each in others):
                break
            pair = Hunk([old.pop(end)], [new.pop(end)])
            if end:
                tail.append(pair)
            else:
                yield pair
    if old or new:
        yield Hunk(old, new)
    yield from reversed(tail)


def import_changes(old: Module, new: Module) -> dict[str, bool]:
    """The names that the new version reads but imports from elsewhere (True), or no longer binds at all (False)."""

    def imported(module: Module) -> dict[str | None, str]:
        """Where each name comes from."""
        found: dict[str | None, str] = {}
        for plain in module.nodes(ast.Import):
            found |= {
                bound_name(each): each.name if each.asname else each.name.partition(".")[0] for each in plain.names
            }
        for taken in module.nodes(ast.ImportFrom):
            found |= {bound_name(each): ".".join(filter(None, [taken.module, each.name])) for each in taken.names}
        return found

    before, after = imported(old), imported(new)
    bound = {bound_name(node) for node in walk(new.tree)} if before.keys() - after.keys() else set(after)
    read = {
        name for name in before if any(dotted(n) and isinstance(n.ctx, ast.Load) for n in new.names.get(name or "", ()))
    }
    changed = (name for name in read if before[name] != after.get(name) and (name in after or not {name, "*"} & bound))
    return {name: name in after for name in changed if name}
