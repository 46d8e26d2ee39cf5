"""How two values differ, and on which input."""

from __future__ import annotations

from torchlift.verify.judge.reasons import Aspect, Element, ValuesDiffer
from torchlift.verify.worker.protocol.inputs import (
    Constant,
    DtypeSpec,
    GeneratorSpec,
    LayerSpec,
    Layout,
    ListSpec,
    RecordedSpec,
    Scenario,
    SizeSpec,
    Spec,
    TensorSpec,
    Values,
)
from torchlift.verify.worker.protocol.rehearsals import Staging
from torchlift.verify.worker.protocol.snapshots import (
    Composite,
    Dataless,
    Holder,
    Leaf,
    Literal,
    Numbers,
    Opaque,
    Part,
    StandIn,
    Trait,
    UnstatedDimension,
    Where,
)

_PARTS = {
    Part.RESULT: "result",
    Part.SECOND_RESULT: "the result of a second call",
    Part.ARGUMENT: "argument {name}",
    Part.ALL_ARGUMENTS: "arguments",
    Part.SELF: "self",
    Part.AFTER_SECOND: "after a second call, {name}",
    Part.LATER: "after call {call}, {name}",
    Part.IN_BLOCK: "inside its block, the arguments",
    Part.SETTING: "{name} afterwards",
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
    Values.WITH_OWN_NAN: "with a NaN at another place in each",
    Values.ALIKE: "all with the same values",
    Values.TWIN_ROWS: "with two equal rows",
    Values.UNIT: "between 0 and 1",
    Values.WITH_INFINITY: "with an infinity",
    Values.ZERO: "all zero",
    Values.ZERO_ROW: "with a row of zeros",
    Values.LARGE: "with values of about 100",
    Values.LARGE_POSITIVE: "with values of some hundreds",
    Values.TINY: "with values of about 1e-6",
    Values.OFFSET: "with values close to {level:g}",
    Values.PLANTED: "with values at and beside {level:g}",
    Values.PLANTED_IN_INTEGERS: "with {level:g} among the integers",
    Values.AT: "all {level:g}",
    Values.ABOVE: "all just above {level:g}",
    Values.BELOW: "all just below {level:g}",
}
_LAYOUTS = {Layout.TRANSPOSED: "transposed", Layout.CHANNELS_LAST: "channels-last", Layout.SLICED: "as strided slices"}
#: For traits that hold or do not: what to say when one now holds, and when it no longer does.
_SWITCHES = {
    Trait.REQUIRES_GRAD: ("now carries a gradient", "no longer carries a gradient"),
    Trait.IS_INFERENCE: ("is now an inference tensor", "is no longer an inference tensor"),
    Trait.IS_TRAINABLE: ("is now a leaf of the graph", "is no longer a leaf of the graph"),
    Trait.IS_WRITTEN: ("is now written so that a backward pass that saved it would raise", "is no longer written"),
}
_SLOTS_SHOWN = 8


def values_text(difference: ValuesDiffer) -> str:
    return f"{where_text(difference.where)} {_change(difference)}"


def where_text(where: Where) -> str:
    name = where.name
    if where.part in (Part.AFTER_SECOND, Part.LATER) and name.isdigit():
        name = f"argument {name}"
    elif name.endswith("'"):
        name = f"{name[:-1]} in a second call"
    return _PARTS[where.part].format(name=name, call=where.call) + where.steps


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
                return _trait(difference.where, aspect, old.traits[aspect], new.traits[aspect])
            case Element(before, after, index):
                digits = next((n for n in range(6, 17) if f"{before:.{n}g}" != f"{after:.{n}g}"), 17)
                numbers = f"was {before:.{digits}g} and is {after:.{digits}g}"
                return numbers if index is None else f"at {list(index)} {numbers}"
    if isinstance(old, Composite) and isinstance(new, Composite) and old.same_as != new.same_as:
        return _trait(difference.where, Trait.IS_SAME_AS, old.same_as, new.same_as)
    return f"was {_leaf(old)} and is {_leaf(new)}"


def _trait(where: Where, trait: Trait, old: object, new: object) -> str:
    if trait in _SWITCHES:
        return _SWITCHES[trait][0 if new else 1]
    if trait is Trait.DEVICE:
        return f"was on {old} and is on {new}"
    if trait is Trait.PYTHON_TYPE:
        return f"was of type {old} and is of type {new}"
    if trait is Trait.SHARES:
        return f"had {_memory(where, old)} and has {_memory(where, new)}"
    if trait is Trait.IS_SAME_AS:
        return f"was {_identity(where, old)} and is {_identity(where, new)}"
    return f"had {trait.value} {old} and has {new}"


def _memory(where: Where, first: object) -> str:
    if not isinstance(first, Where):
        return "new memory"
    return "its earlier memory" if first == where else f"the memory of {where_text(first)}"


def _identity(where: Where, first: object) -> str:
    if not isinstance(first, Where):
        return "a new object"
    return "the object that it was before" if first == where else f"the same object as {where_text(first)}"


def _leaf(leaf: Leaf) -> str:
    match leaf:
        case Numbers():
            return _HOLDERS[leaf.holder]
        case Literal(text):
            return text[:60]
        case Composite(type_name, length):
            return f"a {type_name}" if length is None else f"a {type_name} of {length}"
        case Opaque(type_name):
            return f"a {type_name}"
        case Dataless():
            return "a tensor without data"
        case UnstatedDimension():
            return "None"
        case StandIn():
            return "a stand-in"


def scenario_text(scenario: Scenario) -> str:
    """`x=float32[4, 4], n=4, with gradients`"""
    style = scenario.style
    parts = [f"{slot.removeprefix('self:')}={text}" for slot, spec in scenario.recipe.items() if (text := _spec(spec))]
    parts[:0] = [_staging(spec) for spec in scenario.recipe.values() if isinstance(spec, Staging)]
    if len(parts) > _SLOTS_SHOWN:
        parts[_SLOTS_SHOWN:] = ["..."]
    remarks = {
        "with gradients": style.has_grad,
        "in eval mode": style.is_eval,
        "with lengths that change from call to call": style.moving_dimension is not None,
        "under autocast": style.in_autocast,
        "under no_grad": not style.tracks_grad,
        f"the first in {style.dtype}" if style.is_mixed else f"in {style.dtype}": style.dtype is not None,
    }
    parts += [remark for remark, holds in remarks.items() if holds]
    if style.layout in _LAYOUTS:
        parts.append(_LAYOUTS[style.layout])
    if style.values in _VALUES:
        text = _VALUES[style.values].format(level=style.level)
        parts.append(f"{style.only} {text}" if style.only else text)
    return ", ".join(parts) or "no arguments"


def _staging(staging: Staging) -> str:
    switched = [
        f"{each.name} turned over" if each.value is None else f"{each.name}={each.value!r}" for each in staging.switches
    ]
    return " with ".join(["a short run", *switched])


def _spec(spec: Spec) -> str | None:
    """None for what is shown by its parts, or not worth showing."""
    match spec:
        case TensorSpec(is_array=True):
            return f"array {spec.dtype}{list(spec.shape)}"
        case TensorSpec():
            return f"{spec.dtype}{list(spec.shape)}"
        case SizeSpec():
            return f"size {list(spec.shape)}"
        case ListSpec(is_iterator=True):
            return "an iterator"
        case ListSpec(reshuffles=True):
            return "a loader that shuffles"
        case GeneratorSpec():
            return "a generator"
        case DtypeSpec():
            return "torch.float64"
        case LayerSpec(name):
            return f"{name}(...)"
        case Constant(value):
            return repr(value)
        case RecordedSpec():
            return spec.shown if spec.is_literal else f"recorded {spec.shown}"
    return None
