"""Lays a template out with LibCST: the file's names for modules, its indentation, and a place for each operand."""

from __future__ import annotations

import ast
import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from torchlift.analysis.syntax.tree import dotted, walk

if TYPE_CHECKING:
    import libcst

MODULES = frozenset({"torch", "numpy", "math", "collections", "time"})
PLACEHOLDER = re.compile(r"_hole_(\w+?)_(\d+)_")
_HOLE = re.compile(r"\$(\w+)")


def placeholder(name: str, index: int) -> str:
    return f"_hole_{name}_{index}_"


@lru_cache(maxsize=1024)
def free_names(template: str) -> frozenset[str]:
    """The dotted names that the template itself reads, each at full length."""
    names, inner = set(), set()
    for node in walk(ast.parse(_with_placeholders(template))):
        name = dotted(node)
        if name and node not in inner and not PLACEHOLDER.match(name):
            names.add(name)
        if name and isinstance(node, ast.Attribute):
            inner.add(node.value)
    return frozenset(names)


@lru_cache(maxsize=1024)
def lay_out(
    template: str, counts: tuple[tuple[str, int], ...], spelling: tuple[tuple[str, str], ...], unit: str
) -> str:
    """`counts` gives the length of each list hole, and `unit` one level of indentation."""
    if "\n" not in template and not counts and all(name == spelled for name, spelled in spelling):
        return _with_placeholders(template)  # there is nothing to lay out, and LibCST is slow to import
    import libcst

    module = libcst.parse_module(_with_placeholders(template))
    laid_out = module.visit(_layout(dict(counts), dict(spelling)))
    return laid_out.with_changes(default_indent=unit).code


def _with_placeholders(template: str) -> str:
    return _HOLE.sub(lambda match: placeholder(match[1], 0), template)


def _layout(counts: dict[str, int], spelling: dict[str, str]) -> libcst.CSTTransformer:
    import libcst
    from libcst.helpers import get_full_name_for_node

    def spread(items: Any) -> list[Any]:
        result, has_list = [], False
        for item in items:
            match = PLACEHOLDER.fullmatch(item.value.value) if isinstance(item.value, libcst.Name) else None
            if match and match[1] in counts:
                has_list = True
                names = (libcst.Name(placeholder(match[1], index)) for index in range(counts[match[1]]))
                result += [item.with_changes(value=name) for name in names]
            else:
                result.append(item)
        return [item.with_changes(comma=libcst.MaybeSentinel.DEFAULT) for item in result] if has_list else result

    class Layout(libcst.CSTTransformer):
        def on_visit(self, node: libcst.CSTNode) -> bool:
            return not (isinstance(node, libcst.Attribute) and self._spelled(node))

        def on_leave(self, original_node: Any, updated_node: Any) -> Any:
            if isinstance(original_node, libcst.Attribute) and (spelled := self._spelled(original_node)):
                return libcst.parse_expression(spelled)
            if isinstance(updated_node, libcst.Call):
                return updated_node.with_changes(args=spread(updated_node.args))
            if isinstance(updated_node, libcst.Tuple | libcst.List):
                return updated_node.with_changes(elements=spread(updated_node.elements))
            return updated_node

        @staticmethod
        def _spelled(node: libcst.Attribute) -> str | None:
            root: libcst.BaseExpression = node
            while isinstance(root, libcst.Attribute):
                root = root.value
            return spelling.get(get_full_name_for_node(node) or "") if isinstance(root, libcst.Name) else None

    return Layout()
