"""Adding a line of `torch._dynamo.config` to a file."""

from __future__ import annotations

import ast

from torchlift.api import Context, Finding, Fix, Severity, ancestors, insert_before
from torchlift_codemods.graph._syntax import graph_fix


def captured_scalar(message: str, place: ast.AST, context: Context) -> Finding | None:
    """Has the compiler keep a number in the graph, for where no tensor would compute the same."""
    if context.project_has("capture_scalar_outputs"):
        return None
    note = "applies to the whole process; the number keeps Python's precision, and reading it still waits for the GPU"
    fix = setting_fix("torch._dynamo.config.capture_scalar_outputs = True", place, note)
    return Finding(message, Severity.GRAPH_BREAK, fix)


def setting_fix(statement: str, place: ast.AST, note: str) -> Fix:
    """Always before the file's first definition, so that every finding that wants it makes the same change."""
    *_, holder, tree = ancestors(place)
    definitions = (each for each in getattr(tree, "body", ()) if isinstance(each, ast.FunctionDef | ast.ClassDef))
    imports = [each.lineno for each in getattr(tree, "body", ()) if isinstance(each, ast.Import | ast.ImportFrom)]
    last_import = max((line for line in imports if line < getattr(holder, "lineno", 0)), default=0)
    anchor = next((each for each in definitions if each.lineno > last_import), holder)
    assert isinstance(anchor, ast.stmt)
    body = getattr(tree, "body", [])
    earlier = body[body.index(anchor) - 1] if anchor is not body[0] else None
    if earlier is not None and "_dynamo.config." in ast.unparse(earlier) and not hasattr(earlier, "body"):
        return graph_fix([insert_before(earlier, statement)], note, setting=statement)
    return graph_fix([insert_before(anchor, f"{statement}\n\n")], note, setting=statement)
