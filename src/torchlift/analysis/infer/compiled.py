"""Which code `torch.compile` may come to trace."""

from __future__ import annotations

import ast

from torchlift.analysis.infer.call_graph import CallGraph
from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.libraries.torch_names import COMPILER_OPT_OUTS, COMPILERS
from torchlift.analysis.project.classes import decorator_names, receiver_of
from torchlift.analysis.project.observations import function_key
from torchlift.analysis.syntax.scopes import parameters
from torchlift.analysis.syntax.tree import (
    FUNCTIONS,
    Function,
    ancestors,
    find,
    function_of,
    last_name,
    module_of,
    parent,
    part_of,
    remembered,
)
from torchlift.analysis.values import Certainty, Kind, Value

#: A function that calls one of these drives the training, and is not compiled.
_TRAINS = frozenset({"backward", "zero_grad", "load_state_dict", "DataLoader", "savefig"})
_MAX_CALLERS_AWAY = 4


class Compiled:
    def __init__(self, evaluator: Evaluator, call_graph: CallGraph) -> None:
        self.call_graph = call_graph
        self.evaluator = evaluator
        self._known: dict[tuple[Function, int], bool] = {}

    def covers(self, node: ast.AST, reach: int = _MAX_CALLERS_AWAY) -> bool:
        function = function_of(node)
        if function is None or _is_for_eager_only(node):
            return False
        if (function, reach) not in self._known:
            self._known[function, reach] = self._is_compiled(function, reach)
        return self._known[function, reach]

    def _is_compiled(self, function: Function, reach: int) -> bool:
        if decorator_names(function) & COMPILER_OPT_OUTS:
            return False
        traced = self.evaluator.names.project.sources.observed.compiler.traced
        if traced and function_key(function.body[0]) in traced:
            return True
        if function.name == "__init__":
            return False
        if self._is_entry(function):
            return True
        if not reach or any(last_name(call.func) in _TRAINS for call in find(function, ast.Call)):
            return False
        callers = self.call_graph.callers(function)
        if callers.calls:
            return any(self.covers(call, reach - 1) for call in callers.calls)
        if function_of(function):
            makers = (each for each in ancestors(function) if isinstance(each, FUNCTIONS))
            return self.covers(function, reach - 1) or any(map(self._decorates_forward, makers))
        return not callers.applications and self._maps_tensors(function)

    def _decorates_forward(self, function: Function) -> bool:
        """Told from the text, since a package may use one decorator in more files than could be parsed."""
        pattern = rf"{function.name}\b.*\n[ \t]*(?:@.*\n[ \t]*)*def forward\("
        sources, module = self.evaluator.names.project.sources, module_of(function)
        return sources.search(rf"@(?:\w+\.)*{pattern}", sources.dependents(module.path))

    def _is_entry(self, function: Function) -> bool:
        names, owner = self.evaluator.names, parent(function)
        marks = (each.func if isinstance(each, ast.Call) else each for each in function.decorator_list)
        if any(names.resolve(mark) in COMPILERS for mark in marks):
            return True
        if isinstance(owner, ast.ClassDef) and function.name in ("forward", "__call__"):
            classes = self.evaluator.classes
            # A `forward` on a base that cannot be found is a module's all the same.
            is_foreign = function.name == "forward" and bool(classes.outside_bases(owner))
            return is_foreign or classes.is_module(owner)
        calls = (call for name in ("compile", "script", "trace") for call in module_of(function).calls.get(name, ()))
        given = (call.args[0] for call in calls if call.args and names.resolve(call.func) in COMPILERS)
        return any(self.evaluator.value(each).source is function for each in given)

    def _maps_tensors(self, function: Function) -> bool:
        own = (each for each in parameters(function.args) if each is not receiver_of(function))
        returns = any(each.value is not None for each in find(function, ast.Return))
        takes_tensor = returns and any(self.evaluator.binding(each).probably(Kind.TENSOR) for each in own)
        return takes_tensor and _holds_tensor(self.evaluator.returns(function))


def _holds_tensor(result: Value) -> bool:
    parts = result.items or [result]
    return any(each.may_be(Kind.TENSOR) and each.certainty > Certainty.ASSUMED for each in parts)


def _is_for_eager_only(node: ast.AST) -> bool:
    """Whether a test such as `torch.compiler.is_compiling()` decides if this runs."""
    if not _asks_if_compiling(part_of(node)):
        return False
    for above in (node, *ancestors(node)):
        if isinstance(above, FUNCTIONS):
            return False
        if isinstance(above, ast.If | ast.IfExp) and _asks_if_compiling(above.test):
            return True
    return False


@remembered
def _asks_if_compiling(node: ast.AST) -> bool:
    return any((last_name(call.func) or "").endswith("compiling") for call in find(node, ast.Call))
