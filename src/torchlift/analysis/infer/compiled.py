"""Which code `torch.compile` may come to trace."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from torchlift.analysis.project.classes import decorator_names, receiver_of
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
)
from torchlift.analysis.values import Certainty, Kind, Value

if TYPE_CHECKING:
    from torchlift.analysis.infer.inference import Inference

_COMPILERS = frozenset({"torch.compile", "torch.jit.script", "torch.jit.script_method", "torch.jit.trace"})
_OPTED_OUT = frozenset({"disable", "ignore", "unused", "custom_op"})
_TRAINS = frozenset({"backward", "zero_grad", "load_state_dict", "DataLoader", "savefig"})
_MAX_CALLERS_AWAY = 4


class Compiled:
    def __init__(self, inference: Inference) -> None:
        self.inference = inference
        self._known: dict[tuple[Function, int], bool] = {}

    def covers(self, node: ast.AST, reach: int = _MAX_CALLERS_AWAY) -> bool:
        function = function_of(node)
        if function is None or _is_for_eager_only(node):
            return False
        if (function, reach) not in self._known:
            self._known[function, reach] = self._is_compiled(function, reach)
        return self._known[function, reach]

    def _is_compiled(self, function: Function, reach: int) -> bool:
        if decorator_names(function) & _OPTED_OUT or function.name == "__init__":
            return False
        if self._is_entry(function):
            return True
        if not reach or any(last_name(call.func) in _TRAINS for call in find(function, ast.Call)):
            return False
        callers = self.inference.callers(function)
        if callers.calls:
            return any(self.covers(call, reach - 1) for call in callers.calls)
        if function_of(function):
            makers = (each for each in ancestors(function) if isinstance(each, FUNCTIONS))
            return self.covers(function, reach - 1) or any(map(self._decorates_forward, makers))
        return not callers.applied_to_modules and self._maps_tensors(function)

    def _decorates_forward(self, function: Function) -> bool:
        """Told from the text, since a package may use one decorator in more files than could be parsed."""
        pattern = rf"{function.name}\b.*\n[ \t]*(?:@.*\n[ \t]*)*def forward\("
        sources, module = self.inference.project.sources, module_of(function)
        return sources.search(rf"@(?:\w+\.)*{pattern}", sources.dependents(module.path))

    def _is_entry(self, function: Function) -> bool:
        names, owner = self.inference.names, parent(function)
        marks = (each.func if isinstance(each, ast.Call) else each for each in function.decorator_list)
        if any(names.resolve(mark) in _COMPILERS for mark in marks):
            return True
        if isinstance(owner, ast.ClassDef) and function.name in ("forward", "__call__"):
            classes = self.inference.classes
            # A `forward` on a base that cannot be found is a module's all the same.
            is_foreign = function.name == "forward" and bool(classes.outside_bases(owner))
            return is_foreign or classes.is_module(owner)
        calls = (call for name in ("compile", "script", "trace") for call in module_of(function).calls.get(name, ()))
        given = (call.args[0] for call in calls if call.args and names.resolve(call.func) in _COMPILERS)
        return any(self.inference.value(each).source is function for each in given)

    def _maps_tensors(self, function: Function) -> bool:
        own = (each for each in parameters(function.args) if each is not receiver_of(function))
        returns = any(each.value is not None for each in find(function, ast.Return))
        takes_tensor = returns and any(self.inference.binding(each).probably(Kind.TENSOR) for each in own)
        return takes_tensor and _holds_tensor(self.inference.returns(function))


def _holds_tensor(result: Value) -> bool:
    parts = result.items or [result]
    return any(each.may_be(Kind.TENSOR) and each.certainty > Certainty.ASSUMED for each in parts)


def _is_for_eager_only(node: ast.AST) -> bool:
    """Whether a test such as `torch.compiler.is_compiling()` decides if this runs."""
    for above in (node, *ancestors(node)):
        if isinstance(above, FUNCTIONS):
            return False
        if isinstance(above, ast.If | ast.IfExp):
            if any((last_name(call.func) or "").endswith("compiling") for call in find(above.test, ast.Call)):
                return True
    return False
