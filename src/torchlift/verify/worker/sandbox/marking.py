"""Has the project's code report the lines that it runs. Under `sys.settrace`, all of torch would run at half speed."""

from __future__ import annotations

import ast
from typing import Any, Collection, Iterator

from .numba_code import compiled_by_numba

#: The builtins that marked code calls. `Trace` defines them.
RAN, ENTERED_LAYER, GAVE, GAVE_EACH = "__ran__", "__entered_layer__", "__gave__", "__gave_each__"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
#: Python reads these as they are written, and need not evaluate them.
_AS_WRITTEN = frozenset({"annotation", "returns", "pattern", "type_params"})
_FORMATS = ("JoinedStr", "TemplateStr")
_NOT_VALUES = (ast.Starred, ast.Slice, ast.Constant)


def mark(tree: ast.Module, path: str, watched: Collection[str] = ()) -> None:
    """Leaves each line where it was. The `watched` functions also report what they return or yield."""
    compiled = compiled_by_numba(tree)
    # Without recursion, since a long sum is a deep tree. Each node comes with the line that is known to have run.
    pending: list[tuple[ast.AST, int]] = [(tree, 0)]
    for node, line in pending:
        if isinstance(node, _FUNCTIONS):
            if node in compiled:  # it reads bytecode, and knows no builtin of ours
                continue
            if node.name in watched:
                _report_results(node)
        pending += _mark_children(node, line, path)
        if isinstance(node, ast.FunctionDef) and node.name == "forward":
            node.body.insert(int(_must_stay_first(node.body[0])), _statement(_call(ENTERED_LAYER, node)))


def _mark_children(node: ast.AST, line: int, path: str) -> list[tuple[ast.AST, int]]:
    """Gives those that may hold further lines."""
    deeper: list[tuple[ast.AST, int]] = []

    def marked(child: Any) -> Iterator[Any]:
        if isinstance(child, ast.stmt):
            if not _must_stay_first(child):
                yield _statement(_call(RAN, child, (path, child.lineno)))
                deeper.append((child, child.lineno))
        elif isinstance(child, ast.expr):
            # Python counts a chain of methods on the line of each name.
            own = getattr(child, "end_lineno", child.lineno) if isinstance(child, ast.Attribute) else child.lineno
            is_new = own != line and _is_value(child)
            known = own if is_new else line
            is_on_one_line = child.lineno == getattr(child, "end_lineno", None) == known
            if not is_on_one_line and type(child).__name__ not in _FORMATS:
                deeper.append((child, known))
            if is_new:
                child = ast.copy_location(ast.BoolOp(ast.Or(), [_call(RAN, child, (path, own)), child]), child)
        elif isinstance(child, ast.AST):
            deeper.append((child, line))
        yield child

    for field, value in ast.iter_fields(node):
        if field in _AS_WRITTEN:
            continue
        if isinstance(value, list):
            value[:] = [each for item in value for each in marked(item)]
        elif isinstance(value, ast.AST):
            setattr(node, field, next(marked(value)))
    return deeper


def _report_results(function: Any) -> None:
    function.body.append(_located(ast.Return(None), function.body[-1]))
    pending = list(function.body)
    for node in pending:
        if not isinstance(node, (*_FUNCTIONS, ast.Lambda, ast.ClassDef)):
            pending += ast.iter_child_nodes(node)
    exits = [each for each in pending if isinstance(each, (ast.Return, ast.Yield, ast.YieldFrom))]
    yields = [each for each in exits if not isinstance(each, ast.Return)]
    for each in yields or exits:
        call = _call(GAVE_EACH if isinstance(each, ast.YieldFrom) else GAVE, each, function.name)
        call.args.append(each.value or _located(ast.Constant(None), each))
        each.value = ast.copy_location(call, each)


def _is_value(node: ast.expr) -> bool:
    return not isinstance(node, _NOT_VALUES) and not isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del))


def _must_stay_first(statement: ast.stmt) -> bool:
    is_text = isinstance(statement, ast.Expr) and type(statement.value).__name__ in ("Constant", "Str")
    return is_text or getattr(statement, "module", None) == "__future__"


def _call(name: str, place: ast.AST, *constants: Any) -> ast.Call:
    arguments = [_located(ast.Constant(each), place) for each in constants]
    call: ast.Call = _located(ast.Call(_located(ast.Name(name, ast.Load()), place), arguments, []), place)
    return call


def _statement(call: ast.Call) -> ast.stmt:
    return ast.copy_location(ast.Expr(call), call)


def _located(node: Any, place: Any) -> Any:
    """On the first line of that place."""
    node.lineno = node.end_lineno = place.lineno
    node.col_offset = node.end_col_offset = place.col_offset
    return node
