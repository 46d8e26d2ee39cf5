"""What the `torch.save` calls of a file put into the checkpoint that a `torch.load` reads."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from torchlift.api import (
    Context,
    Kind,
    dotted,
    find,
    keyword,
    last_name,
    literal,
    parent,
    position,
    same_tree,
)
from torchlift_codemods._origins import class_around, lineage, origins

_PLAIN = Kind.TENSOR | Kind.NUMBER | Kind.STRING | Kind.NONE | Kind.SIZE | Kind.DEVICE
#: These hold nothing but their attributes, so allowing them runs no code.
_RECORDS = ("argparse.Namespace", "types.SimpleNamespace")


@dataclass
class Contents:
    #: Classes that `safe_globals` can allow.
    classes: set[str] = field(default_factory=set)
    #: It holds something that is refused, and made of classes that the source does not show.
    has_opaque: bool = False
    has_unknown: bool = False


def saves_for(load: ast.Call, context: Context) -> tuple[list[ast.Call], bool]:
    """The calls that may have written the file, and whether they write to the very same path."""
    calls = sorted((each for each in context.calls("save") if last_name(each.func) == "save"), key=position)
    saves = [each for each in calls if context.resolve(each.func) == "torch.save" and each.args]
    read = _path(load, 0, context)
    written = {each: path for each in saves if read and (path := _path(each, 1, context))}
    alike = [each for each, path in written.items() if same_tree(path, read)]
    if same := [each for each in alike if read and _means_the_same(written[each], read, context)]:
        return same, True
    subscripts = (parent(each) for each in context.readers(load) or ())
    keys = {literal(each.slice) for each in subscripts if isinstance(each, ast.Subscript)} - {NotImplemented}
    return [each for each in saves if keys and keys <= _keys(each.args[0], context)] or alike, False


def contents_of(saves: list[ast.Call], context: Context) -> Contents:
    contents = Contents()
    pending, met = [each.args[0] for each in saves], set[ast.expr]()
    while pending:
        node = pending.pop()
        for each in set(origins(node, context)) - met:
            met.add(each)
            if (parts := _parts(each, context)) is None:
                _note(each, contents, context)
            else:
                pending += parts
                # A container with a name may have been added to since.
                contents.has_unknown |= each is not node
    return contents


def _parts(node: ast.expr, context: Context) -> list[ast.expr] | None:
    if isinstance(node, ast.Call) and context.resolve(node.func) == "builtins.dict":
        return [*node.args, *(each.value for each in node.keywords)]
    return node.values if isinstance(node, ast.Dict) else getattr(node, "elts", None)


def _note(node: ast.expr, contents: Contents, context: Context) -> None:
    value = context.value(node)
    called = node.func if isinstance(node, ast.Call) else None
    maker = value.source.func if isinstance(value.source, ast.Call) else called
    if (called and last_name(called) == "state_dict") or value.only(_PLAIN):
        return
    if maker and (name := context.resolve(maker)) in _RECORDS:
        contents.classes.add(str(name))
    elif maker and last_name(maker) == "parse_args" and context.project_has("argparse"):
        contents.classes.add("argparse.Namespace")
    elif value.may_be(Kind.MODULE | Kind.ARRAY):
        contents.has_opaque = True
    elif isinstance(value.source, ast.ClassDef) and context.base_classes(value.source) <= {"builtins.object"}:
        is_made_here = called is not None and context.project_class(called) is value.source
        contents.classes.add((dotted(called) if called and is_made_here else None) or value.source.name)
        contents.has_opaque |= _holds_objects(value.source, context)
    else:
        contents.has_unknown = True


def _holds_objects(owner: ast.ClassDef, context: Context) -> bool:
    """Whether it makes attributes that may be of further classes, as a corpus makes its vocabulary."""
    assigned = (each for part in lineage(owner, context) for each in find(part, ast.Assign))
    made = (each.value for each in assigned if isinstance(each.targets[0], ast.Attribute))
    return any(isinstance(each, ast.Call) and not context.value(each).only(_PLAIN | Kind.SEQUENCE) for each in made)


def _keys(saved: ast.expr, context: Context) -> set[object]:
    made = origins(saved, context)
    named = {given.arg for each in made if isinstance(each, ast.Call) for given in each.keywords}
    return named | {literal(key) for each in made if isinstance(each, ast.Dict) for key in each.keys}


def _path(call: ast.Call, index: int, context: Context) -> ast.expr | None:
    """The path that is given, or that the given file was opened with."""
    given = call.args[index] if len(call.args) > index else keyword(call, "f")
    if isinstance(given, ast.Name) and len(bindings := context.bindings(given)) == 1:
        item = parent(bindings[0])
        given = item.context_expr if isinstance(item, ast.withitem) else context.definition(given) or given
    if isinstance(given, ast.Call) and context.resolve(given.func) == "builtins.open" and given.args:
        return (context.definition(given.args[0]) if isinstance(given.args[0], ast.Name) else None) or given.args[0]
    return given


def _means_the_same(first: ast.expr, second: ast.expr, context: Context) -> bool:
    """For two expressions that read alike. Two functions' parameters called `path` are not the same."""
    return all(
        class_around(a) is class_around(b) if a.id == "self" else {*context.bindings(a)} == {*context.bindings(b)}
        for a, b in zip(find(first, ast.Name), find(second, ast.Name), strict=True)
    )
