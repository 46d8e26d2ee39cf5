"""A project whose fixes form a group across files, and a private rule that makes groups of any class."""

import ast

from torchlift.api import Finding, Fix, FixClass, replace, rule

DEFINITION = """\
import torch


class Scale(torch.autograd.Function):
    def __init__(self, factor):
        self.factor = factor

    def forward(self, x):
        return x * self.factor

    def backward(self, grad):
        return grad * self.factor
"""
CALLER = """\
import torch
from scale import Scale


def doubled(x: torch.Tensor):
    return Scale(2)(x)
"""
OLD_FUNCTION = {"pyproject.toml": "", "scale.py": DEFINITION, "net.py": CALLER, "other.py": CALLER.replace("2", "3")}
IGNORED_CALLER = CALLER.replace("(x)\n", "(x)  # torchlift: ignore\n")


def rewritten_names(folder):
    """The files of the old function that have the new form."""
    texts = {path.name: path.read_text() for path in folder.glob("*.py")}
    return {name for name, text in texts.items() if "Scale.apply(x, " in text or "@staticmethod" in text}


@rule(ast.Constant)
def private_grouped(node, context):
    """Capitalises the name of a fix class, by a fix of that class. `'impossible'` fails; `'alone'` has no group."""
    if node.value == "alone":
        return Finding("no part", fix=Fix([replace(node, "'ALONE'")]))
    if node.value == "impossible":
        return Finding("a part", fix=Fix([replace(node, "(")], group="words"))
    if node.value in ("safe", "unsafe", "repair"):
        return Finding(
            "a part", fix=Fix([replace(node, repr(node.value.upper()))], FixClass(node.value), group="words")
        )
    return None
