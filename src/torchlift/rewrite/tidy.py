"""Clears away what fixes leave behind: `x = x`, `pass`, and imports and tensor-type aliases that are now unused."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Mapping

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.infer.tensor_types import tensor_type
from torchlift.analysis.project.files import Project
from torchlift.analysis.syntax.flow import assigned_value, is_read, loads_of
from torchlift.analysis.syntax.scopes import bound_name, scope_of
from torchlift.analysis.syntax.tree import Module, block_of, dotted, parent, same_tree, statement_of
from torchlift.rewrite.changes import CannotFix, replace
from torchlift.rewrite.edits import Edit, EditSet
from torchlift.rewrite.render.fixes import render
from torchlift.rewrite.render.imports import without_aliases
from torchlift.rewrite.render.layout import indentation
from torchlift.rewrite.render.removal import removal_edits

Touched = Callable[[ast.AST], bool]
ByName = Mapping[str, list[ast.Name]]
#: A target, and the value that it is assigned.
_Pair = tuple[ast.expr, ast.expr]


def tidy_edits(
    inference: Inference, start: Project, module: Module, is_touched: Touched, original: ByName
) -> list[Edit]:
    """Only what fixes made needless goes; what the user left, stays.

    `start` is the project before any fix, and `original` holds the names that this file had then.
    """
    dead: set[ast.stmt] = {each for each in module.nodes(ast.Pass) if is_touched(each) and _can_go(each)}
    rewrites: list[list[Edit]] = []
    for assignment, needed in _idle_assignments(module, is_touched):
        if needed:
            rewrites.append(_reduced(inference, module, assignment, needed))
        else:
            dead.add(assignment)
    rewrites += _merged_blocks(module, is_touched)
    unused = list(_unused_bindings(inference, start, module, original))
    for statement in dict.fromkeys(map(statement_of, unused)):
        if isinstance(statement, ast.Import | ast.ImportFrom) and any(each not in unused for each in statement.names):
            rewrites.append([without_aliases(module, statement, unused)])
        else:
            dead.add(statement)
    taken = EditSet()
    for edits in (*([each] for each in removal_edits(inference.names, module, dead)), *rewrites):
        taken.add(edits)
    return taken.edits


def _idle_assignments(module: Module, is_touched: Touched) -> Iterator[tuple[ast.Assign, list[_Pair]]]:
    """Those in which a fix left `x = x`, each with its pairs that still do something."""
    for assignment in filter(_may_be_idle, module.nodes(ast.Assign)):
        pairs = _pairs(assignment)
        needed = [(target, value) for target, value in pairs if not (dotted(value) and same_tree(target, value))]
        if len(needed) < len(pairs) and is_touched(assignment) and not isinstance(parent(assignment), ast.ClassDef):
            yield assignment, needed


def _merged_blocks(module: Module, is_touched: Touched) -> Iterator[list[Edit]]:
    """Two `with torch.no_grad():` blocks in a row become one."""
    for second in module.nodes(ast.With):
        block = block_of(second)
        first = block[block.index(second) - 1] if second is not block[0] else None
        if not isinstance(first, ast.With) or not same_tree(first.items, second.items) or not is_touched(second):
            continue
        start = module.lines.line_start(module.span(second)[0])
        is_plain = module.lines.line_text(second.lineno).endswith(".no_grad():")
        if is_plain and indentation(module, first.body[0]) == indentation(module, second.body[0]):
            yield [Edit(start, module.lines.next_line_start(start), "")]


def _can_go(statement: ast.Pass) -> bool:
    return len(block_of(statement)) > 1 or isinstance(parent(statement), ast.If | ast.With | ast.Module)


def _may_be_idle(assignment: ast.Assign) -> bool:
    kind = type(assignment.value)
    return kind in (ast.Name, ast.Attribute, ast.Tuple) and kind is type(assignment.targets[0])


def _pairs(assignment: ast.Assign) -> list[_Pair]:
    match assignment:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            is_plain = not any(isinstance(each, ast.Starred) for each in (*targets, *values))
            return list(zip(targets, values, strict=True)) if is_plain else []
        case ast.Assign([target], ast.Name() | ast.Attribute() as value):
            return [(target, value)]
    return []


def _reduced(inference: Inference, module: Module, old: ast.Assign, pairs: list[_Pair]) -> list[Edit]:
    sides = [", ".join(f"${side}{index}" for index in range(len(pairs))) for side in "tv"]
    holes = {f"{side}{index}": node for index, pair in enumerate(pairs) for side, node in zip("tv", pair, strict=True)}
    try:
        return render(inference.names, module, [replace(old, " = ".join(sides), **holes)])
    except CannotFix:
        return []


def _unused_bindings(inference: Inference, start: Project, module: Module, original: ByName) -> Iterator[ast.AST]:
    now = module.names
    changed = ((name, nodes) for name, nodes in original.items() if len(now.get(name, ())) != len(nodes))
    fewer = {name for name, nodes in changed if _reads(now.get(name, [])) < _reads(nodes)}
    stores = [node for name in sorted(fewer) for node in module.names.get(name, ()) if _is_type_alias(inference, node)]
    for binding in (*(alias for alias in module.nodes(ast.alias) if bound_name(alias) in fewer), *stores):
        name = bound_name(binding) or ""
        scope = scope_of(binding)
        if loads_of(binding) or isinstance(scope.node, ast.ClassDef) or _is_named_in_text(module, name):
            continue
        if scope.owner(name) is scope and not (scope.outer is None and _is_exported(start, module, name)):
            yield binding


def _reads(names: list[ast.Name]) -> int:
    return sum(is_read(name) or isinstance(name.ctx, ast.Del) for name in names)


def _is_type_alias(inference: Inference, name: ast.Name) -> bool:
    statement, value = parent(name), assigned_value(name)
    if not isinstance(statement, ast.Assign) or statement.targets != [name] or value is None:
        return False
    arms = [value.body, value.orelse] if isinstance(value, ast.IfExp) else [value]
    packages = all(inference.names.resolve(arm) in ("torch", "torch.cuda") for arm in arms)
    return packages or tensor_type(inference.classes, value) is not None


def _is_named_in_text(module: Module, name: str) -> bool:
    """In `__all__`, a quoted annotation, a doctest or a `del`."""
    if any(isinstance(node.ctx, ast.Del) for node in module.names.get(name, ())):
        return True
    use = re.compile(rf"(?:^|\[|>>> .*\b){re.escape(name)}(?:$|[.\](])", re.MULTILINE)
    texts = (node for node in module.nodes(ast.Constant) if isinstance(node.value, str) and name in node.value)
    return any(
        use.search(str(node.value)) and (">>>" in str(node.value) or " " not in str(node.value)) for node in texts
    )


def _is_exported(start: Project, module: Module, name: str) -> bool:
    """Judged on the files as they were: another file's own fix may yet be declined or rolled back."""
    if module.path.name == "__init__.py":
        return True
    if start.sources.mentioning(f"{module.path.stem}.{name}", start.sources.cluster(module.path) - {module.path}):
        return True
    for path in start.sources.mentioning(name, start.sources.sharing_names(module.path)):
        other = start.module(path)
        if other is None or _may_take(start, other, name):
            return True
    return False


def _may_take(start: Project, importer: Module, name: str) -> bool:
    """Whether the file may get this name from another of the project's files."""
    for statement in importer.nodes(ast.ImportFrom):
        if start.sources.locate(importer.path, statement.module or "", statement.level):
            imported = {alias.name for alias in statement.names}
            unbound = (use for use in importer.names.get(name, ()) if scope_of(use).owner(name) is None)
            if name in imported or ("*" in imported and any(unbound)):
                return True
    owners = (dotted(use.value) for use in importer.attributes.get(name, ()))
    return any(owner not in (None, "self", "torch", "torch.cuda") for owner in owners)
