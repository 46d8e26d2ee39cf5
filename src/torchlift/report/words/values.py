"""How two values differ, and on which input."""

from __future__ import annotations

from torchlift.verify.judge.reasons import Aspect, Element, ValuesDiffer
from torchlift.verify.worker.protocol.inputs import (
    Constant,
    LayerSpec,
    RecordedSpec,
    Scenario,
    SizeSpec,
    Spec,
    TensorSpec,
    Values,
)
from torchlift.verify.worker.protocol.snapshots import (
    Composite,
    Dataless,
    Holder,
    Leaf,
    Literal,
    Numbers,
    Part,
    StandIn,
    Trait,
    Where,
)

_PARTS = {
    Part.RESULT: "result",
    Part.SECOND_RESULT: "the result of a second call",
    Part.ARGUMENT: "argument {name}",
    Part.ALL_ARGUMENTS: "arguments",
    Part.SELF: "self",
    Part.GLOBAL: "the global {name}",
    Part.HANDED_ON: "the arguments of call {call} to {name}",
    Part.GRADIENT: "the gradient of {name}",
    Part.RECORDED_GRADIENT: "the gradient of recorded tensor {name}",
}
_HOLDERS = {Holder.TENSOR: "a tensor", Holder.ARRAY: "a NumPy value", Holder.NUMBER: "a Python number"}
_VALUES = {
    Values.TIES: "with ties and a constant column",
    Values.NEGATIVE: "all negative",
    Values.POSITIVE: "all positive",
    Values.WITH_NAN: "with a NaN",
}
_SLOTS_SHOWN = 8


def values_text(difference: ValuesDiffer) -> str:
    return f"{_where(difference.where)} {_change(difference)}"


def _where(where: Where) -> str:
    return _PARTS[where.part].format(name=where.name, call=where.call) + where.steps


def _change(difference: ValuesDiffer) -> str:
    old, new, aspect = difference.old, difference.new, difference.aspect
    if old is None or new is None:
        return "is new" if old is None else "is gone"
    if isinstance(old, Numbers) and isinstance(new, Numbers):
        match aspect:
            case Aspect.SHAPE:
                return f"had the shape {list(old.shape)} and has {list(new.shape)}"
            case Aspect.DTYPE:
                return f"was {old.dtype} and is {new.dtype}"
            case Trait():
                return _trait(aspect, old.traits[aspect], new.traits[aspect])
            case Element(before, after, index):
                numbers = f"was {before:.6g} and is {after:.6g}"
                return numbers if index is None else f"at {list(index)} {numbers}"
    return f"was {_leaf(old)} and is {_leaf(new)}"


def _trait(trait: Trait, old: object, new: object) -> str:
    if trait is Trait.DEVICE:
        return f"was on {old} and is on {new}"
    if trait is Trait.REQUIRES_GRAD:
        return "now carries a gradient" if new else "no longer carries a gradient"
    return f"had {trait.value} {old} and has {new}"


def _leaf(leaf: Leaf) -> str:
    match leaf:
        case Numbers():
            return _HOLDERS[leaf.holder]
        case Literal(text):
            return text[:60]
        case Composite(type_name, length):
            return f"a {type_name}" if length is None else f"a {type_name} of {length}"
        case Dataless():
            return "a tensor without data"
        case StandIn():
            return "a stand-in"


def scenario_text(scenario: Scenario) -> str:
    """`x=float32[4, 4], n=4, with gradients`"""
    style = scenario.style
    parts = [f"{slot.removeprefix('self:')}={text}" for slot, spec in scenario.recipe.items() if (text := _spec(spec))]
    if len(parts) > _SLOTS_SHOWN:
        parts[_SLOTS_SHOWN:] = ["..."]
    remarks = {
        "with gradients": style.has_grad,
        "in eval mode": style.is_eval,
        "in float64": style.is_double,
        "transposed": style.is_transposed,
        "as integers": style.is_integer,
    }
    parts += [remark for remark, holds in remarks.items() if holds]
    if style.values in _VALUES:
        parts.append(_VALUES[style.values])
    return ", ".join(parts) or "no arguments"


def _spec(spec: Spec) -> str | None:
    """None for what is shown by its parts, or not worth showing."""
    match spec:
        case TensorSpec(is_array=True):
            return f"array {spec.dtype}{list(spec.shape)}"
        case TensorSpec():
            return f"{spec.dtype}{list(spec.shape)}"
        case SizeSpec():
            return f"size {list(spec.shape)}"
        case LayerSpec(name):
            return f"{name}(...)"
        case Constant(value):
            return repr(value)
        case RecordedSpec():
            return spec.shown if spec.is_literal else f"recorded {spec.shown}"
    return None
