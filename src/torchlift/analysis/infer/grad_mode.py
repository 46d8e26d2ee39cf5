"""Where autograd is switched off, and which results therefore carry no gradient."""

from __future__ import annotations

import ast

from torchlift.analysis.infer.call_graph import CallGraph
from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.libraries import nn_names, vocabulary
from torchlift.analysis.libraries.torch_names import SHARING_CALLS
from torchlift.analysis.project.names import Names
from torchlift.analysis.syntax.flow import assigned_value, bindings_of
from torchlift.analysis.syntax.scopes import exits_of
from torchlift.analysis.syntax.tree import FUNCTIONS, frames, keyword, last_name, literal
from torchlift.analysis.values import Kind

_SWITCHES = ("torch.no_grad", "torch.inference_mode", "torch.enable_grad", "torch.set_grad_enabled")
_MAX_DEPTH = 4


def is_without_grad(names: Names, node: ast.AST) -> bool:
    """Whether the node stands under `torch.no_grad()` or its like in its own function."""
    for above in frames(node):
        if isinstance(above, ast.With):
            managers = [item.context_expr for item in above.items]
        elif isinstance(above, FUNCTIONS):
            managers = above.decorator_list
        elif isinstance(above, ast.Lambda):
            return False
        else:
            continue
        for manager in reversed(managers):
            name = names.resolve(manager.func if isinstance(manager, ast.Call) else manager)
            if name in _SWITCHES:
                return _switches_off(name, manager)
        if isinstance(above, FUNCTIONS):
            return False
    return False


def _switches_off(name: str, manager: ast.expr) -> bool:
    given = [*manager.args, *(each.value for each in manager.keywords)] if isinstance(manager, ast.Call) else []
    mode = literal(given[0]) if given else True
    if name == "torch.set_grad_enabled":
        return mode is False
    return name != "torch.enable_grad" and mode is True


def is_computed(evaluator: Evaluator, call_graph: CallGraph, node: ast.AST, depth: int = _MAX_DEPTH) -> bool:
    """Whether the result is worked out anew. An operand that is handed back keeps its gradient, even under `no_grad`.

    A model whose code is not in the project is taken to compute its output.
    """
    if not isinstance(node, ast.Call):
        return isinstance(node, ast.BinOp) and evaluator.value(node.left).may_be(Kind.TENSOR)
    name, short = evaluator.names.resolve(node.func), last_name(node.func) or ""
    if name:
        is_function = name.startswith("torch.nn.functional.")
        is_operation = is_function or (name == f"torch.{short}" and short in vocabulary.OPERATIONS)
        may_share = name in SHARING_CALLS or short in nn_names.SHARING_FUNCTIONS or _may_return_its_input(short)
        has_setting = any(keyword(node, each) for each in ("requires_grad", "inplace", "out"))
        may_be_in_place = is_function and any(literal(each) is True for each in node.args)
        return is_operation and short.islower() and not (may_share or has_setting or may_be_in_place)
    if callee := call_graph.callee(node):
        results = [each.value if isinstance(each, ast.Return) else None for each in exits_of(callee)]
        return bool(results) and all(_is_own_result(evaluator, call_graph, each, depth - 1) for each in results)
    target = evaluator.value(node.func)
    if isinstance(target.source, ast.Call) and target.may_be(Kind.MODULE):
        layer = last_name(target.source.func) or ""
        return not layer.startswith(nn_names.SHARING_LAYERS)
    if isinstance(node.func, ast.Attribute) and not target.may_be(Kind.MODULE):
        return short in vocabulary.TENSOR_METHODS and not _may_return_its_input(short)
    return target.only(Kind.MODULE) or (isinstance(node.func, ast.Name) and _is_parameter(node.func))


def _is_parameter(name: ast.Name) -> bool:
    return any(isinstance(binding, ast.arg) for binding in bindings_of(name))


def _may_return_its_input(operator: str) -> bool:
    return operator in vocabulary.ALIASING or vocabulary.is_in_place(operator) or operator == "new"


def _is_own_result(evaluator: Evaluator, call_graph: CallGraph, node: ast.expr | None, depth: int) -> bool:
    if node is None or depth < 0:
        return False
    if isinstance(node, ast.Tuple):
        return all(_is_own_result(evaluator, call_graph, each, depth) for each in node.elts)
    if isinstance(node, ast.Name):
        values = [assigned_value(binding) for binding in bindings_of(node)]
        return bool(values) and all(_is_own_result(evaluator, call_graph, each, depth - 1) for each in values)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in vocabulary.ALIASING:
        return _is_own_result(evaluator, call_graph, node.func.value, depth)
    return is_computed(evaluator, call_graph, node, depth)
