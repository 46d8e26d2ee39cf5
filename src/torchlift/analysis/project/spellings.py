"""The other names that a name may go by. Read from the surface of the code, so it may say too much, but is cheap."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from torchlift.analysis.syntax.tree import last_name, module_of, remembered

#: For each name, those that were made from it: by `import ... as`, by assignment or default, or as a subclass.
Renames = dict[str, list[str]]

_DEFINITION = re.compile(
    r"\n[ \t]*(?:class +(\w+) *\(([^)]*)|(?:self\.)?(\w+) *=[\s(]*([\w.]+(?:[\s\\]+if\b.*(?:\s*else.*)?|(?=[\s)#;]))))"
)
_IMPORTED_AS = re.compile(r"(?m)^(?:.*import |[ \t]+)(.* as .*)")


def spellings(words: frozenset[str], tables: list[Renames]) -> frozenset[str]:
    found, fresh = words, words
    while fresh := frozenset(new for table in tables for old in among(table, fresh) for new in table[old]) - found:
        found |= fresh
    return found


def among(table: Collection[Any], words: frozenset[str]) -> Collection[str]:
    """The words that the table has. Either may be a hundred times the other's size."""
    return words.intersection(table) if len(table) < len(words) else [word for word in words if word in table]


def renames_in_text(text: str) -> Renames:
    """For a file that may never need parsing."""
    found: Renames = defaultdict(list)
    for heir, bases, target, value in _DEFINITION.findall(f"\n{text}\n"):
        for word in re.findall(r"\w+(?![\w.])", bases or value):
            found[word].append(heir or target)
    for line in _IMPORTED_AS.findall(text):
        for old, new in re.findall(r"(\w+) +as +(\w+)", line):
            found[old].append(new)
    return dict(found)


@remembered
def renames_in(tree: ast.Module) -> Renames:
    module = module_of(tree)
    found: Renames = defaultdict(list, {name: list(others) for name, others in module.imported_as.items()})
    for part in module.parts:
        for old, new in _renamed_in(part):
            found[old].append(new)
    return dict(found)


@remembered
def _renamed_in(part: ast.AST) -> list[tuple[str, str]]:
    nodes = module_of(part).parts[part]
    pairs = [(base, node.name) for node in nodes.get(ast.ClassDef, ()) for base in node.bases]
    for assignment in nodes.get(ast.Assign, ()):
        if type(assignment.value) in _MAY_RENAME:
            pairs += [pair for target in assignment.targets for pair in _assigned(target, assignment.value)]
    for typed in (*nodes.get(ast.AnnAssign, ()), *nodes.get(ast.NamedExpr, ())):
        if typed.value:
            pairs += _assigned(typed.target, typed.value)
    for given in nodes.get(ast.arguments, ()):
        if given.defaults:
            pairs += [(value, each.arg) for value, each in zip(given.defaults[::-1], given.args[::-1], strict=False)]
    return [(old, name) for value, name in pairs if (old := last_name(value) or _named_type(value)) and old != name]


_MAY_RENAME = frozenset({ast.Name, ast.Attribute, ast.IfExp, ast.Tuple, ast.List, ast.Constant})


def _named_type(value: ast.expr) -> str | None:
    """A tensor type can also be given as text."""
    text = getattr(value, "value", None)
    return text.rpartition(".")[2] if isinstance(text, str) and text.startswith("torch.") else None


def _assigned(target: ast.expr, value: ast.expr) -> Iterator[tuple[ast.expr, str]]:
    if isinstance(value, ast.IfExp):
        yield from _assigned(target, value.body)
        yield from _assigned(target, value.orelse)
    elif isinstance(target, ast.Tuple | ast.List) and isinstance(value, ast.Tuple | ast.List):
        for pair in zip(target.elts, value.elts, strict=False):
            yield from _assigned(*pair)
    elif name := last_name(target):
        yield value, name
