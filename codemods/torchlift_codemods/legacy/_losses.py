"""Recognises a call of one of torch's losses, as a function or as a module."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from torchlift.api import Context, keyword, last_name, literal, vocabulary

#: The function behind each module.
_FUNCTIONS = {
    "BCELoss": "binary_cross_entropy",
    "BCEWithLogitsLoss": "binary_cross_entropy_with_logits",
    "MSELoss": "mse_loss",
    "L1Loss": "l1_loss",
    "SmoothL1Loss": "smooth_l1_loss",
    "NLLLoss": "nll_loss",
    "CrossEntropyLoss": "cross_entropy",
}
_NO_TENSORS = frozenset({ast.Starred, ast.Constant})
BINARY = ("binary_cross_entropy", "binary_cross_entropy_with_logits")
DISTANCES = ("mse_loss", "l1_loss", "smooth_l1_loss")
CLASSIFYING = ("nll_loss", "cross_entropy")


@dataclass(frozen=True)
class Loss:
    name: str
    input: ast.expr
    target: ast.expr
    #: It is known to give a scalar and to have no weights, so that only the pairing of the elements matters.
    is_plain: bool


def loss_operands(call: ast.Call) -> tuple[ast.expr, ast.expr] | None:
    given = call.args[:2]
    if call.keywords:
        given += filter(None, (keyword(call, "input"), keyword(call, "target")))
    is_pair = len(given) == 2 and _NO_TENSORS.isdisjoint(map(type, given))
    return (given[0], given[1]) if is_pair else None


def loss_of(call: ast.Call, context: Context, among: tuple[str, ...]) -> Loss | None:
    short = last_name(call.func)
    if len(call.args) + len(call.keywords) < 2 or short in vocabulary.OPERATIONS or not (pair := loss_operands(call)):
        return None
    if name := context.resolve(call.func):
        package, _, name = name.rpartition(".")
        is_loss = package == "torch.nn.functional" and name in among
        return Loss(name, *pair, _is_plain(call, 2)) if is_loss else None
    modules = [module for module, function in _FUNCTIONS.items() if function in among]
    if len(call.args) + len(call.keywords) != 2 or not context.project_has("|".join(modules)):
        return None
    built = context.value(call.func).source
    if not isinstance(built, ast.Call):
        return None
    package, _, name = (context.resolve(built.func) or "").rpartition(".")
    return Loss(_FUNCTIONS[name], *pair, _is_plain(built, 0)) if package == "torch.nn" and name in modules else None


def _is_plain(call: ast.Call, operands: int) -> bool:
    return len(call.args) <= operands and all(
        each.arg in ("input", "target", "size_average", "beta") or literal(each.value) in ("mean", "sum")
        for each in call.keywords
    )
