"""Shrinks a counterexample, and writes it as a few lines that were seen to show the difference."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from pathlib import PurePosixPath

from torchlift.verify.inputs.scenarios import PLAIN, resized, with_side
from torchlift.verify.inputs.targets import Target
from torchlift.verify.judge.reasons import (
    Aspect,
    BackwardRaises,
    Counterexample,
    Difference,
    DrawsDiffer,
    Element,
    Example,
    NewRaises,
    ValuesDiffer,
)
from torchlift.verify.run.session import Session
from torchlift.verify.side_by_side import run_only
from torchlift.verify.worker.protocol.failures import Cause, Failure
from torchlift.verify.worker.protocol.inputs import Scenario, Shaped
from torchlift.verify.worker.protocol.jobs import Conditions, Device, Paste, Program, Spell
from torchlift.verify.worker.protocol.replies import Spelled
from torchlift.verify.worker.protocol.snapshots import Holder, Numbers, Part, Trait, Where

_SHOWN_BY = {
    Aspect.SHAPE: "{}.shape",
    Aspect.DTYPE: "{}.dtype",
    Trait.REQUIRES_GRAD: "{}.requires_grad",
    Trait.PYTHON_TYPE: "type({})",
    Trait.LAYOUT: "{}.layout",
    Trait.STRIDES: "{}.stride()",
    Trait.IS_INFERENCE: "{}.is_inference()",
    Trait.IS_TRAINABLE: "{}.is_leaf",
    Trait.IS_WRITTEN: "{}._version",
}
_IDENTITIES = {Trait.SHARES: "{}.untyped_storage().data_ptr()", Trait.IS_SAME_AS: "id({})"}


def illustrated(session: Session, target: Target, found: Counterexample) -> Counterexample:
    """As it was, where no plain script on the CPU could show it."""
    is_stopped = isinstance(found.difference, NewRaises) and found.difference.failure.cause is not Cause.RAISED
    if found.scenario.is_real or found.device is not Device.CPU or found.jit or found.old_torch or is_stopped:
        return found
    smaller = run_only(session, target, _simpler(found.scenario)).counterexample
    if smaller is not None and _kind(smaller.difference) == _kind(found.difference):
        found = smaller
    return replace(found, example=_example(session, target, found))


def _simpler(scenario: Scenario) -> list[Scenario]:
    """The smallest first."""
    recipe, style = scenario.recipe, scenario.style
    narrow = with_side(recipe, 2)
    one_row = [resized(each, lambda shape: (1, *shape[1:]) if shape[1:] else shape) for each in (narrow, recipe)]
    recipes = [each for each in (one_row[0], narrow, one_row[1], recipe) if _size(Scenario(each)) <= _size(scenario)]
    styles = dict.fromkeys([PLAIN, replace(style, has_grad=False, calls_twice=False, later_calls=0), style])
    return sorted((Scenario(each, how, is_plain=scenario.is_plain) for each in recipes for how in styles), key=_size)


def _size(scenario: Scenario) -> int:
    return sum(math.prod(spec.shape) for spec in scenario.recipe.values() if isinstance(spec, Shaped))


def _kind(difference: Difference) -> object:
    if isinstance(difference, ValuesDiffer):
        return difference.where.part, Element if isinstance(difference.aspect, Element) else difference.aspect
    return type(difference)


def _example(session: Session, target: Target, found: Counterexample) -> Example | None:
    old, new = target.unmarked_old or target.old, target.unmarked
    conditions = Conditions(maps_cuda=old.mentions_cuda)
    spellings = session.run(Spell(old, conditions, found.scenario))
    if isinstance(spellings, Failure):
        return None
    scripts = ["\n".join([*each.set_up, *_showing(each, found.difference, old.module)]) for each in spellings]
    before, after = (session.run(Paste(program, conditions, scripts)) for program in (old, new))
    if isinstance(before, Failure) or isinstance(after, Failure):
        return None
    for texts in zip(scripts, before, after, strict=True):
        example = Example(*(_under_own_name(text, old) for text in texts))
        if example.old_output != example.new_output:
            return example
    return None


def _under_own_name(text: str, program: Program) -> str:
    """The worker may know the file under another name, which no installed package has."""
    in_worker = program.module.partition(".")[0]
    own = PurePosixPath(program.top_level.get(in_worker, in_worker)).name
    return re.sub(rf"\b{re.escape(in_worker)}\b", own, text) if own.isidentifier() else text


def _showing(spelled: Spelled, difference: Difference, module: str) -> list[str]:
    call = f"result = {spelled.call}"
    # The sine, since a plain sum has no gradient through a softmax or a normalisation.
    loss = " + ".join(f"result{steps}.sin().sum()" for steps in spelled.tracked_steps)
    backward = [f"({loss}).backward()" if len(spelled.tracked_steps) > 1 else f"{loss}.backward()"] if loss else []
    match difference:
        case BackwardRaises():
            return [call, spelled.call, *backward]
        case DrawsDiffer():
            return [call, "print(torch.rand(1))"]
        case ValuesDiffer(Where(Part.HANDED_ON | Part.IN_BLOCK)):
            return [call]
        case ValuesDiffer(where):
            lines = [f"import {module}"] if where.part is Part.GLOBAL else []
            lines += [spelled.call] if where.part in (Part.SECOND_RESULT, Part.AFTER_SECOND) else []
            lines += [f"for _ in range({where.call - 1}): {spelled.call}"] if where.part is Part.LATER else []
            earlier, shown = _observation(spelled, difference, module)
            return [*lines, *earlier, call, *(backward if where.part is Part.GRADIENT else []), f"print({shown})"]
    return [spelled.call]


def _observation(spelled: Spelled, difference: ValuesDiffer, module: str) -> tuple[list[str], str]:
    """What to note before the call, and what to print after it."""
    old, new, aspect = difference.old, difference.new, difference.aspect
    value = _expression(spelled, difference.where, module)
    if not isinstance(old, Numbers) or not isinstance(new, Numbers):
        return [], value
    if isinstance(aspect, Element):
        return [], value if old.holder is Holder.NUMBER else f"{value}.tolist()"
    if isinstance(aspect, Trait) and aspect in _IDENTITIES:
        other = old.traits[aspect] or new.traits[aspect]
        assert isinstance(other, Where)
        own, others = (_IDENTITIES[aspect].format(each) for each in (value, _expression(spelled, other, module)))
        if other == difference.where:
            return [f"kept = {value}", f"before = {own}"], f"{own} == before"
        return [], f"{own} == {others}"
    return [], _SHOWN_BY.get(aspect, "type({})").format(value)


def _expression(spelled: Spelled, where: Where, module: str) -> str:
    if where.part is Part.SETTING:
        return where.name
    if where.part is Part.GRADIENT:
        slot, dot, rest = where.name.rstrip("'").partition(".")
        holder = spelled.owner if slot == "self" else slot
        return f"{holder}.get_parameter({rest!r}).grad" if dot else f"{holder}.grad"
    if where.part is Part.GLOBAL:
        return f"{module}.{where.name}{where.steps}"
    if where.part in (Part.RESULT, Part.SECOND_RESULT) or (where.part, where.name) == (Part.LATER, "result"):
        return f"result{where.steps}"
    is_argument = where.name.isdigit() and int(where.name) <= len(spelled.arguments)
    steps = re.sub(r"\.(\d+)\b", r"[\1]", where.steps)  # the layers of a `Sequential`
    return (spelled.arguments[int(where.name) - 1] if is_argument else spelled.owner) + steps
