"""Whether a caller could tell a tensor from its copy, or see that it was written to."""

from __future__ import annotations

import ast

from torchlift.api import Context, Kind, Role, function_of, vocabulary
from torchlift_codemods.graph._syntax import operation
from torchlift_codemods.legacy._versions import bumps_version, may_follow, onward_uses


def viewed(node: ast.expr, context: Context) -> ast.expr:
    """The expression whose memory this one may share."""
    while True:
        found = operation(node, context)
        if found is not None and found.name in vocabulary.ALIASING:
            node = found.first
        elif isinstance(node, ast.Subscript) or (isinstance(node, ast.Attribute) and node.attr in ("data", "T")):
            node = node.value
        else:
            return node


def may_be_argument(node: ast.expr, context: Context, depth: int = 4) -> bool:
    """Whether it may share memory with what the function was given."""
    base = viewed(node, context)
    if not isinstance(base, ast.Name) or context.value(base).only(Kind.NUMBER):
        return False
    if not depth or any(isinstance(each, ast.arg) for each in context.bindings(base)):
        return True
    return any(may_be_argument(each, context, depth - 1) for each in context.definitions(base))


def may_be_written(node: ast.expr, context: Context, *, only_later: bool = False, depth: int = 4) -> bool:
    """Whether the memory behind it is written to, through any name that can be followed, here or in a caller."""
    base = viewed(node, context)
    readers, origins = [base], []
    if isinstance(base, ast.Name):
        readers = [reader for binding in context.bindings(base) for reader in context.readers(binding) or ()]
        origins = _origins(base, context) if depth else []
    writes = (use.node for reader in readers for use in onward_uses(reader, context) if bumps_version(use))
    if any(not only_later or may_follow(each, node) for each in writes):
        return True
    # What happens before a tensor gets here, or gets this name, cannot spoil what is saved here.
    return any(may_be_written(each, context, only_later=True, depth=depth - 1) for each in origins)


def _origins(name: ast.Name, context: Context) -> list[ast.expr]:
    """The variables whose tensor this one was assigned or passed, or is a view of."""
    given = list(context.definitions(name))
    for binding in context.bindings(name):
        if isinstance(binding, ast.arg) and (function := function_of(binding)):
            given += filter(None, (context.passed(call).get(binding) for call in context.callers(function)))
    return [each for each in given if isinstance(viewed(each, context), ast.Name)]


def is_saved_for_backward(node: ast.expr, context: Context) -> bool:
    """Whether it is a variable that holds the result of `exp`, `softmax` or their like, which a write would spoil."""
    base = viewed(node, context)
    made = context.definitions(base) if isinstance(base, ast.Name) else []
    operations = (operation(each, context) for each in made if context.value(each).grad)
    return any(each is not None and each.name in vocabulary.SAVING_RESULT for each in operations)


def is_copy_noticed(node: ast.expr, place: ast.AST, context: Context) -> bool:
    """Whether it matters that a copy of `node` goes to `place`: a return, an expression or an assignment's target."""
    base = viewed(node, context)
    if not isinstance(base, ast.Name | ast.Attribute) or context.value(node).only(Kind.NUMBER):
        return False
    if isinstance(place, ast.Return):
        return not context.is_private(base)
    if context.is_private(base) and isinstance(place, ast.Name) and ast.unparse(base) == place.id:
        return False
    if not isinstance(place, ast.Name | ast.IfExp):
        return True
    readers = context.readers(place) if isinstance(place, ast.Name) else [place]
    roles = {use.role for reader in readers or () for use in context.uses(reader)}
    return bool(roles & {Role.WRITE, Role.ALTER, Role.ESCAPE})
