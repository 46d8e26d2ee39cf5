"""What the text of a change says about how to test it."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.infer.schedule import Timing
from torchlift.analysis.syntax.tree import FUNCTIONS, Function, find
from torchlift.verify.changes.units import Unit
from torchlift.verify.inputs.landmarks import Landmarks, landmarks

_PLACES_TENSORS = re.compile(
    r"device|\bnp\.|numpy|\.cpu\(|\.new|_like\(|type_as\(|\.to\(|\.type\(|Tensor\(|register_buffer"
    r"|torch\.(zeros|ones|empty|full|rand|arange|eye|linspace|tensor|as_tensor)"
)


@dataclass(frozen=True)
class Focus:
    landmarks: Landmarks = field(default_factory=Landmarks)
    #: It makes or moves tensors, so a second device may show a difference.
    places_tensors: bool = False
    #: It runs while a model is set up, or once its gradients are there.
    is_between_steps: bool = False
    #: It has agreed on its program's own values, so the rarer kinds of input are left out.
    is_brief: bool = False
    #: It did so on a second device too, so the simulated GPU has nothing to add.
    is_placed: bool = False


def focus_on_function(inference: Inference, unit: Unit, entry: Function) -> Focus:
    """`entry` is called, and is the unit or leads to it."""
    old, new = ([each] if isinstance(each, FUNCTIONS) else [] for each in (unit.old, unit.new))
    changed = [statement for hunk in unit.hunks for statement in (*hunk.old, *hunk.new)]
    return Focus(landmarks(old, new, entry), _places_tensors(changed), _is_between_steps(inference, entry))


def focus_on_statements(old: Sequence[ast.AST], new: Sequence[ast.AST]) -> Focus:
    return Focus(landmarks(old, new, None), _places_tensors([*old, *new]))


def _places_tensors(nodes: Sequence[ast.AST]) -> bool:
    return any(_PLACES_TENSORS.search(ast.unparse(node)) for node in nodes)


def _is_between_steps(inference: Inference, function: Function) -> bool:
    """One that makes its own backward pass shows by running whether a write harms it."""
    if any(each.attr in ("grad", "backward") for each in find(function, ast.Attribute)):
        return True
    callers = inference.callers(function)
    if callers.applications and not callers.calls:
        return True
    return inference.schedule.timing(function.body[-1]) >= Timing.BETWEEN_STEPS
