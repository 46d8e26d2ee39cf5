"""The command-line options that a file defines with argparse."""

from __future__ import annotations

import ast

from torchlift.analysis.syntax.tree import Module, keyword, line_of, literal, module_of, parent, remembered


def find_option(module: Module, name: str) -> ast.Call | None:
    """The `add_argument` call that defines this attribute of the parsed options."""
    return _options(module.tree).get(name)


@remembered
def _options(tree: ast.Module) -> dict[object, ast.Call]:
    found: dict[object, ast.Call] = {}
    for attribute in sorted(module_of(tree).attributes.get("add_argument", ()), key=line_of):
        call = parent(attribute)
        if isinstance(call, ast.Call):
            flags = [flag for flag in map(literal, call.args) if isinstance(flag, str)]
            flag = next((each for each in flags if each.startswith("--")), flags[0] if flags else "")
            given = keyword(call, "dest")
            found.setdefault(literal(given) if given else flag.lstrip("-").replace("-", "_"), call)
    return found
