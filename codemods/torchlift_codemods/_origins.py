"""Where a value was written down, and how a run ended there."""

from __future__ import annotations

import ast

from torchlift.api import Context, ancestors, dotted, find, frames, function_of, literal, parent


def origins(node: ast.expr, context: Context, depth: int = 5) -> list[ast.expr]:
    """The expressions that it may be, through names, attributes of `self` and parameters. None is left out.

    Whatever cannot be followed stands for itself.
    """
    found = [node]
    for _ in range(depth):
        steps = [step for each in found for step in _one_step(each, context) or [each]]
        if steps == found:
            break
        found = [each for each in dict.fromkeys(steps) if literal(each) is not None]
    return found


def _one_step(node: ast.expr, context: Context) -> list[ast.expr]:
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.Name):
        bindings: list[ast.AST] = context.bindings(node)
    else:
        bindings = [*own_stores(node)] if isinstance(node, ast.Attribute) else []
    found = [_bound_to(each, context) for each in bindings]
    return [value for each in found for value in each] if all(found) else []


def _bound_to(binding: ast.AST, context: Context) -> list[ast.expr]:
    if isinstance(binding, ast.arg):
        function = function_of(binding)
        calls = context.callers(function) if function else []
        default = _default(binding)
        passed = [context.passed(call).get(binding, default) for call in calls] or [default]
        return [each for each in passed if each] if all(passed) else []
    match parent(binding):
        case ast.Assign(_, value) | ast.AnnAssign(value=ast.expr() as value):
            return [value]
        case ast.Tuple(targets) as unpacked:
            match parent(unpacked):
                case ast.Assign(_, ast.Tuple(values)) if len(values) == len(targets):
                    return [value for target, value in zip(targets, values, strict=True) if target is binding]
    return []


def _default(parameter: ast.arg) -> ast.expr | None:
    arguments = parent(parameter)
    assert isinstance(arguments, ast.arguments)
    return dict(zip(arguments.args[::-1], arguments.defaults[::-1], strict=False)).get(parameter)


def class_around(node: ast.AST) -> ast.ClassDef | None:
    return next((each for each in frames(node) if isinstance(each, ast.ClassDef)), None)


def outermost_statement(node: ast.expr) -> ast.stmt:
    return [each for each in ancestors(node) if isinstance(each, ast.stmt)][-1]


def lineage(owner: ast.ClassDef, context: Context) -> list[ast.ClassDef]:
    """The class and its bases in the project."""
    found = [owner]
    for each in found:
        found += [base for base in map(context.project_class, each.bases) if base and base not in found]
    return found


def own_stores(attribute: ast.Attribute) -> list[ast.Attribute]:
    """For `self.name`, the places where its class assigns to it."""
    owner = class_around(attribute) if dotted(attribute.value) == "self" else None
    same = (each for each in find(owner, ast.Attribute) if each.attr == attribute.attr) if owner else ()
    return [each for each in same if isinstance(each.ctx, ast.Store) and dotted(each.value) == "self"]


def stopped_with(node: ast.AST, words: str, context: Context) -> bool:
    """Whether a run of the user's program ended at this expression, with these words in its error."""
    sighting = context.seen(node)
    return sighting is not None and words in sighting.error
