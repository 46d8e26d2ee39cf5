"""The LibCST pass over a template. Importing LibCST is slow, so this module is imported only when it is needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

import libcst
from libcst.helpers import get_full_name_for_node

from torchlift.rewrite.render.placeholders import PLACEHOLDER, placeholder

Item = TypeVar("Item", libcst.Arg, libcst.BaseElement)


def transformed(text: str, counts: Mapping[str, int], spelling: Mapping[str, str], unit: str) -> str:
    module = libcst.parse_module(text).visit(_Transformer(counts, spelling))
    return module.with_changes(default_indent=unit).code


class _Transformer(libcst.CSTTransformer):
    """Respells dotted names, and gives each item of a list hole a place."""

    def __init__(self, counts: Mapping[str, int], spelling: Mapping[str, str]) -> None:
        self._counts = counts
        self._spelling = spelling

    def visit_Import(self, node: libcst.Import) -> bool:
        return False

    def visit_ImportFrom(self, node: libcst.ImportFrom) -> bool:
        return False

    def visit_Attribute(self, node: libcst.Attribute) -> bool:
        return self._spelled(node) is None

    def leave_Attribute(self, original_node: libcst.Attribute, updated_node: libcst.Attribute) -> libcst.BaseExpression:
        # The `numpy` of `$x.numpy()` is no module.
        return self._spelled(original_node) or updated_node.with_changes(attr=original_node.attr)

    def leave_Name(self, original_node: libcst.Name, updated_node: libcst.Name) -> libcst.BaseExpression:
        return self._spelled(original_node) or updated_node

    def leave_Arg(self, original_node: libcst.Arg, updated_node: libcst.Arg) -> libcst.Arg:
        return updated_node.with_changes(keyword=original_node.keyword)

    def leave_Call(self, original_node: libcst.Call, updated_node: libcst.Call) -> libcst.Call:
        return updated_node.with_changes(args=self._spread(updated_node.args))

    def leave_Tuple(self, original_node: libcst.Tuple, updated_node: libcst.Tuple) -> libcst.Tuple:
        return updated_node.with_changes(elements=self._spread(updated_node.elements))

    def leave_List(self, original_node: libcst.List, updated_node: libcst.List) -> libcst.List:
        return updated_node.with_changes(elements=self._spread(updated_node.elements))

    def _spelled(self, node: libcst.Name | libcst.Attribute) -> libcst.BaseExpression | None:
        root: libcst.BaseExpression = node
        while isinstance(root, libcst.Attribute):
            root = root.value
        spelled = self._spelling.get(get_full_name_for_node(node) or "")
        if spelled is None or not isinstance(root, libcst.Name):
            return None
        return libcst.parse_expression(spelled).with_changes(lpar=node.lpar, rpar=node.rpar)

    def _spread(self, items: Sequence[Item]) -> list[Item]:
        result: list[Item] = []
        has_list = False
        for item in items:
            match = PLACEHOLDER.fullmatch(item.value.value) if isinstance(item.value, libcst.Name) else None
            if match and match[1] in self._counts:
                has_list = True
                names = (libcst.Name(placeholder(match[1], index)) for index in range(self._counts[match[1]]))
                result += [item.with_changes(value=name) for name in names]
            else:
                result.append(item)
        return [item.with_changes(comma=libcst.MaybeSentinel.DEFAULT) for item in result] if has_list else result
