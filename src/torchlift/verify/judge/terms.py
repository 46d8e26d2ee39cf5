"""The terms of one comparison, and which differences they allow in each scenario."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from torchlift.verify.judge.leniency import FORM, Leniency
from torchlift.verify.judge.reasons import Caveat
from torchlift.verify.worker.protocol.inputs import Layout, Scenario
from torchlift.verify.worker.protocol.jobs import Device, Intent, Meanings
from torchlift.verify.worker.protocol.replies import Generator, Observation, OldRule, Record
from torchlift.verify.worker.protocol.snapshots import Literal, Numbers, Part, Trait, Where


@dataclass(frozen=True)
class Terms:
    """What holds for all the scenarios of one comparison."""

    device: Device = Device.CPU
    #: By file and line of the old version.
    repairs: Meanings = field(default_factory=dict)
    is_fragment: bool = False
    is_rehearsal: bool = False
    #: It allocates without filling, so a result of NaNs is what it is meant to give.
    may_be_uninitialised: bool = False
    #: The original ran in another version of torch, whose random streams and dtypes may differ.
    is_across_versions: bool = False
    #: TorchScript's run is compared with the eager one.
    is_scripted: bool = False
    mentions_cuda: bool = False
    #: The change shapes noise like another tensor.
    draws_like: bool = False
    #: It runs while a model is set up, or once its gradients are there.
    is_between_steps: bool = False
    #: It fills tensors with random numbers in place.
    has_random_fill: bool = False
    #: The callers were run, and none sees how the result is held.
    callers_agree: bool = False
    stated_in: frozenset[str] = frozenset()
    own_state: frozenset[str] = frozenset()
    sometimes_shared: frozenset[Where] = frozenset()
    sometimes_written: frozenset[Where] = frozenset()
    #: On the CPU, NumPy refuses some of the tensors that the original hands it.
    needs_numpy_adapted: bool = False


def leniency_for(scenario: Scenario, old: Observation, new: Observation, terms: Terms) -> Leniency:
    style, intents = scenario.style, intents_reached(old, terms)
    is_initialiser = terms.has_random_fill and bool(new.drew) and new.values.get(Where(Part.RESULT)) == Literal("None")
    return Leniency(
        dtypes=bool(old.old_rules & {OldRule.NUMPY, OldRule.BYTE_MASKS}) or terms.is_across_versions,
        follows_input=_may_follow_input(scenario, new, terms),
        may_move=terms.mentions_cuda,
        values=may_draw_otherwise(scenario, old, new, terms),
        byte_masks=terms.is_fragment,
        numbers=bool(intents & {Intent.NUMBER_AS_TENSOR, Intent.TORCH_DRAWS}),
        own_state=terms.own_state,
        arrays=terms.is_fragment or terms.needs_numpy_adapted or OldRule.NUMPY in old.old_rules,
        may_widen=terms.needs_numpy_adapted and "int" in (style.dtype or ""),
        traits=_unshown_traits(old, new, terms),
        sometimes_shared=terms.sometimes_shared,
        sometimes_written=terms.sometimes_written,
        has_odd_strides=style.layout is not Layout.CONTIGUOUS,
        may_write=terms.is_fragment or terms.is_between_steps or is_initialiser,
        result_form=terms.callers_agree,
        stated_in=terms.stated_in,
        is_rough=style.is_rough,
        may_overflow=style.is_rough,
    )


def _may_follow_input(scenario: Scenario, new: Observation, terms: Terms) -> Caveat | None:
    if terms.device is Device.CPU and not scenario.style.is_unusual:
        return None
    if terms.draws_like and new.drew:
        return Caveat.FOLLOWS_INPUT
    return Caveat.OTHER_FORM if terms.is_fragment else None


def _unshown_traits(old: Observation, new: Observation, terms: Terms) -> set[Trait]:
    """Those that the way of running a version changes."""
    traits: set[Trait] = set()
    if terms.is_across_versions or terms.is_scripted or OldRule.NUMPY in old.old_rules:
        traits |= FORM
    if not shows_gradients(old, terms):
        traits |= {Trait.REQUIRES_GRAD, Trait.IS_TRAINABLE, Trait.IS_SAME_AS}
    if OldRule.WRITES_LAND in old.old_rules:
        traits.add(Trait.IS_WRITTEN)
    if terms.device is Device.CPU and (old.asked_for_cuda or new.asked_for_cuda):
        traits.add(Trait.SHARES)  # a move that would copy does nothing here
    return traits


def shows_gradients(old: Observation, terms: Terms) -> bool:
    """False where the original ran through NumPy, or a repair is about gradients and could not be acted out."""
    is_unshown = Intent.SAME_VALUES in intents_reached(old, terms) and OldRule.VOLATILE not in old.old_rules
    return not is_unshown and OldRule.NUMPY not in old.old_rules


def meanings_reached(old: Observation, terms: Terms) -> set[Intent | OldRule]:
    return {meaning for file, line in old.lines for meaning in terms.repairs.get(file, {}).get(line, ())}


def is_beside_the_point(scenario: Scenario, old: Observation, terms: Terms) -> bool:
    """Whether a made-up input reached a repaired line without needing its old rule, which the real ones need."""
    meanings = meanings_reached(old, terms)
    has_unused_rule = any(isinstance(each, OldRule) and each not in old.old_rules for each in meanings)
    return Intent.OLD_RULE in meanings and has_unused_rule and not (scenario.is_real or terms.is_across_versions)


def intents_reached(old: Observation, terms: Terms) -> set[Intent]:
    """But for `OLD_RULE`, which asks for no more than the rules that the original is seen to use."""
    intents = {each for each in meanings_reached(old, terms) if isinstance(each, Intent)} - {Intent.OLD_RULE}
    # The old PyTorch runs the original as it stands, and today's cannot show an old meaning.
    unshown = (Intent.WRITES_LAND, Intent.TORCH_DRAWS) if terms.is_across_versions else (Intent.OLD_PYTORCH,)
    return {Intent.UNSTATED if each in unshown else each for each in intents}


def may_draw_otherwise(scenario: Scenario, old: Observation, new: Observation, terms: Terms) -> bool:
    """Whether other draws are expected: they follow the dtype, layout and device of what they fill."""
    if not old.drew or not new.drew:
        return False
    if scenario.style.is_unusual:
        return True
    if terms.is_across_versions:  # most draws come from NumPy's generator there, which all versions share
        return Generator.TORCH_CPU in old.drew | new.drew or Generator.ACCELERATOR in new.drew
    return terms.device.is_accelerator and (old.drew != new.drew or old.next_draws != new.next_draws)


def sometimes_shared(cases: Sequence[Scenario], olds: Sequence[Record]) -> frozenset[Where]:
    """The results to which the original gives memory of their own, on some values of the same arguments."""
    ordinary = (
        old
        for case, old in zip(cases, olds, strict=True)
        if isinstance(old, Observation) and case.recipe == cases[0].recipe and not case.style.is_unusual
    )
    return frozenset(
        where
        for old in ordinary
        for where, leaf in old.values.items()
        if where.part in (Part.RESULT, Part.SECOND_RESULT)
        and isinstance(leaf, Numbers)
        and leaf.traits.get(Trait.SHARES) is None
    )


def sometimes_written(olds: Sequence[Record]) -> frozenset[Where]:
    """Those that need no gradient, such as running statistics."""
    return frozenset(
        where
        for old in olds
        if isinstance(old, Observation)
        for where, leaf in old.values.items()
        if where.part is Part.SELF and isinstance(leaf, Numbers)
        if leaf.traits.get(Trait.IS_WRITTEN) and not leaf.traits.get(Trait.REQUIRES_GRAD)
    )


def needs_numpy_adapted(olds: Sequence[Record]) -> bool:
    return any(isinstance(old, Observation) and OldRule.NUMPY in old.old_rules for old in olds)
