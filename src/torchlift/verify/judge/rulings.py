"""Rules on one scenario, from the records of the old and the new version."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from torchlift.verify.judge.reasons import (
    AlsoRuns,
    BackwardRaises,
    Basis,
    Caveat,
    Difference,
    DrawsDiffer,
    NewRaises,
    Note,
    Obstacle,
    SameValues,
    Shortfall,
    StandInResult,
    StillRaises,
)
from torchlift.verify.judge.values import Contrast, Leniency, contrast, is_all_nan, is_all_zero, is_tensor, results_of
from torchlift.verify.worker.protocol.failures import Failure
from torchlift.verify.worker.protocol.inputs import Scenario, Values
from torchlift.verify.worker.protocol.jobs import Device, Intent, Jit
from torchlift.verify.worker.protocol.replies import Generator, Observation, OldRule, Record
from torchlift.verify.worker.protocol.snapshots import Part, Snapshot, StandIn, Trait, Where


@dataclass(frozen=True)
class Terms:
    """What holds for all the scenarios of one comparison."""

    device: Device = Device.CPU
    #: By file and line of the old version.
    repairs: Mapping[str, Mapping[int, Intent]] = field(default_factory=dict)
    is_fragment: bool = False
    #: It allocates without filling, so a result of NaNs is what it is meant to give.
    may_be_uninitialised: bool = False
    #: The original ran in another version of torch, whose random streams and dtypes may differ.
    is_across_versions: bool = False


@dataclass(frozen=True)
class Runs:
    """Both versions on one scenario."""

    scenario: Scenario
    old: Record
    new: Record
    #: The original in float64, which tells rounding from a real difference.
    precise: Observation | None = None
    #: The original once more. Clocks and unseeded generators make a version differ from itself.
    repeated: Observation | None = None


@dataclass(frozen=True)
class Agreed:
    old: Observation
    new: Observation
    #: The original ran only under the old rules, or a repair changed the result by design.
    is_repaired: bool
    bases: frozenset[Basis]
    notes: frozenset[Note]
    largest_error: float


@dataclass(frozen=True)
class Unchecked:
    """The new version runs, and there is nothing to compare it with."""

    old: Record
    new: Observation


@dataclass(frozen=True)
class Disagreed:
    difference: Difference
    old: Observation
    jit: Jit | None = None


@dataclass(frozen=True)
class Undecided:
    """The scenario shows nothing either way."""

    shortfall: Shortfall | None = None
    notes: frozenset[Note] = frozenset()


Ruling = Agreed | Unchecked | Disagreed | Undecided


def rule_on(runs: Runs, terms: Terms) -> Ruling:
    scenario, old, new = runs.scenario, runs.old, runs.new
    if isinstance(old, Failure):
        return Undecided()
    intents = _intents_reached(old, terms)
    if isinstance(new, Failure):
        return _rule_on_failure(scenario, old, new, intents)
    if stand_in := _stand_in_result(new):
        return Undecided(StandInResult(stand_in))
    if new.backward_failure and old.gradients is not None:
        return Disagreed(BackwardRaises(new.backward_failure), old)
    if Intent.UNSTATED in intents:
        return Unchecked(old, new)
    return _rule_on_values(runs, old, new, terms)


def rule_on_new_alone(old: Failure, new: Record) -> Ruling:
    """Where no input gets through the original. That is its own doing, or nothing was repaired."""
    if isinstance(new, Failure) or old.is_circumstance or _stand_in_result(new):
        return Undecided()
    return Unchecked(old, new)


def rule_on_scripted(scenario: Scenario, jit: Jit, old: Record, new: Record, eager: Record, terms: Terms) -> Ruling:
    """TorchScript must take the new version if it took the old, and give what the new one's eager run gives."""
    if isinstance(new, Failure):
        ran = eager if isinstance(eager, Observation) else Observation({})
        return Undecided() if isinstance(old, Failure) else Disagreed(NewRaises(new), ran, jit)
    if isinstance(eager, Failure):
        return Undecided()
    first, second = (replace(each, values=_first_call(each.values), gradients=None) for each in (eager, new))
    plain_terms = replace(terms, repairs={})
    difference = _first_difference(
        _contrast(scenario, first, second, plain_terms), scenario, first, second, plain_terms
    )
    return Disagreed(difference, eager, jit) if difference else Undecided(notes=frozenset({AlsoRuns(jit)}))


def _rule_on_failure(scenario: Scenario, old: Observation, failure: Failure, intents: set[Intent]) -> Ruling:
    # An old rule may have carried the original past something that no fix has touched.
    is_fair = not old.old_rules or (bool(intents) and scenario.is_plain)
    if is_fair and not failure.is_circumstance and (Intent.UNSTATED not in intents or scenario.is_plain):
        return Disagreed(NewRaises(failure), old)
    return Undecided(StillRaises(failure) if scenario.is_plain else None)


def _rule_on_values(runs: Runs, old: Observation, new: Observation, terms: Terms) -> Ruling:
    scenario, repeated = runs.scenario, runs.repeated
    unstable: set[Where] = set()
    if repeated is not None:
        unstable = {each.where for each in _contrast(scenario, old, repeated, terms).differences}
    found = _contrast(scenario, old, new, terms, runs.precise, frozenset(unstable))
    difference = _first_difference(found, scenario, old, new, terms)
    if isinstance(difference, DrawsDiffer) and repeated and _leaves_other_state(scenario, old, repeated, terms):
        difference = None
    if difference:
        return Disagreed(difference, old)
    if any(where.part is Part.RESULT for where in unstable):
        return Undecided(Obstacle.UNSTABLE_ORIGINAL)
    if is_all_nan(new.values) and not terms.may_be_uninitialised:
        return Undecided(Obstacle.ONLY_NAN)
    if _may_draw_otherwise(scenario, old, new, terms):
        return Undecided(Obstacle.OTHER_DRAWS, frozenset(found.caveats))
    return _agreement(old, new, found, terms)


def _agreement(old: Observation, new: Observation, found: Contrast, terms: Terms) -> Agreed:
    intents = _intents_reached(old, terms)
    bases: set[Basis] = set(old.old_rules)
    if Intent.SAME_VALUES in intents:
        bases.add(SameValues())
    notes: set[Note] = set(found.caveats)
    if terms.device is Device.CPU and (old.asked_for_cuda or new.asked_for_cuda):
        notes.add(Caveat.CUDA_ON_CPU)
    return Agreed(old, new, bool(old.old_rules or intents), frozenset(bases), frozenset(notes), found.largest_error)


def _first_difference(
    found: Contrast, scenario: Scenario, old: Observation, new: Observation, terms: Terms
) -> Difference | None:
    if found.differences:
        return found.differences[0]
    return DrawsDiffer() if _leaves_other_state(scenario, old, new, terms) else None


def _contrast(
    scenario: Scenario,
    old: Observation,
    new: Observation,
    terms: Terms,
    precise: Observation | None = None,
    unstable: frozenset[Where] = frozenset(),
) -> Contrast:
    intents = _intents_reached(old, terms)
    is_repaired = bool(intents - {Intent.NUMBER_AS_TENSOR})
    is_adapted = bool(old.old_rules) or is_repaired
    # `torch.where` ties its result to the arm that was not taken, and sends that arm zeros.
    is_tied = not old.gradients and not old.backward_failure and is_all_zero(new.gradients)
    keeps_graph = not (is_tied or is_repaired or OldRule.NUMPY in old.old_rules)
    leniency = Leniency(
        dtypes=bool(old.old_rules) or terms.is_across_versions,
        follows_input=terms.device is not Device.CPU or scenario.style.is_unusual,
        values=_may_draw_otherwise(scenario, old, new, terms),
        byte_masks=terms.is_fragment,
        numbers=Intent.NUMBER_AS_TENSOR in intents,
        traits=[Trait.REQUIRES_GRAD] if is_adapted or is_tied else [],
        unstable=unstable,
    )
    before, after = old.values, new.values
    if not keeps_graph or old.backward_failure:
        before, after = _first_call(before), _first_call(after)
    if terms.is_across_versions:
        before, after = _shared_attributes(before, after), _shared_attributes(after, before)
    found = contrast(before, after, leniency, precise.values if precise else None)
    if keeps_graph and old.gradients and new.gradients and scenario.style.values is not Values.WITH_NAN:
        found += contrast(old.gradients, new.gradients, leniency, precise.gradients if precise else None)
    if is_tied and not is_adapted:
        found.caveats.add(Caveat.ZERO_GRADIENT)
    return found


def _first_call(values: Snapshot) -> Snapshot:
    return {where: leaf for where, leaf in values.items() if where.part is not Part.SECOND_RESULT}


def _shared_attributes(own: Snapshot, other: Snapshot) -> Snapshot:
    """torch's own objects have gained and lost attributes over its versions. A tensor always counts."""
    return {where: leaf for where, leaf in own.items() if "." not in where.steps or where in other or is_tensor(leaf)}


def _stand_in_result(seen: Observation) -> StandIn | None:
    return next((leaf for leaf in results_of(seen.values) if isinstance(leaf, StandIn)), None)


def _intents_reached(old: Observation, terms: Terms) -> set[Intent]:
    intents = {terms.repairs[file][line] for file, line in old.lines if line in terms.repairs.get(file, ())}
    # The old PyTorch lost such writes too, and today's cannot show an old meaning.
    unshown = Intent.WRITES_LAND if terms.is_across_versions else Intent.OLD_PYTORCH
    return {Intent.UNSTATED if each is unshown else each for each in intents}


def _leaves_other_state(scenario: Scenario, old: Observation, new: Observation, terms: Terms) -> bool:
    is_stream_fixed = not terms.is_across_versions and not _may_draw_otherwise(scenario, old, new, terms)
    return is_stream_fixed and old.next_draws != new.next_draws


def _may_draw_otherwise(scenario: Scenario, old: Observation, new: Observation, terms: Terms) -> bool:
    """Whether other draws are expected: `*_like` follows the input's dtype, layout and device."""
    if not old.drew or not new.drew:
        return False
    if scenario.style.is_unusual:
        return True
    if terms.is_across_versions:  # most draws come from NumPy's generator there, which all versions share
        return Generator.TORCH_CPU in old.drew | new.drew or Generator.CUDA in new.drew
    return terms.device is Device.CUDA and (old.drew != new.drew or old.next_draws != new.next_draws)
