"""Rules on one scenario, from the records of the old and the new version."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchlift.verify.judge.reasons import (
    AlsoRuns,
    BackwardRaises,
    Basis,
    Caveat,
    Difference,
    DrawsDiffer,
    HooksSkipped,
    NewRaises,
    Note,
    Obstacle,
    RaisesInHalf,
    RefusalChanged,
    SameValues,
    Shortfall,
    StandInResult,
    StillRaises,
    ValuesDiffer,
)
from torchlift.verify.judge.terms import (
    Terms,
    intents_reached,
    is_beside_the_point,
    leniency_for,
    may_draw_otherwise,
    shows_gradients,
)
from torchlift.verify.judge.values import Contrast, contrast, is_all_nan, is_tensor, results_of
from torchlift.verify.worker.protocol.failures import Cause, Failure, Place
from torchlift.verify.worker.protocol.inputs import Scenario
from torchlift.verify.worker.protocol.jobs import Device, Intent, Jit
from torchlift.verify.worker.protocol.replies import UNASKED_RULES, Observation, OldRule, Record
from torchlift.verify.worker.protocol.snapshots import Part, Snapshot, StandIn, Where

#: Where the original ran to its end, these are the new version's own doing.
_MISDEEDS = (Cause.PROMPT, Cause.EXITED, Cause.NETWORK, Cause.PROGRAM, Cause.WRITE, Cause.TRAINING_LOOP)
_HANGS = (Cause.CALL_TIME, Cause.JOB_TIME)


@dataclass(frozen=True)
class Runs:
    """Both versions on one scenario."""

    scenario: Scenario
    old: Record
    new: Record
    #: The original in float64, which tells rounding from a real difference. None until that has been tried.
    precise: Sequence[Observation] | None = None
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
class BothRefuse:
    """The new version raises what the original raises of its own accord, at this line of the original."""

    place: Place | None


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


Ruling = Agreed | Unchecked | BothRefuse | Disagreed | Undecided


def rule_on(runs: Runs, terms: Terms) -> Ruling:
    ruling = _rule_on_any_input(runs, terms)
    if isinstance(ruling, Disagreed) and is_beside_the_point(runs.scenario, ruling.old, terms):
        return Undecided()
    return ruling


def _rule_on_any_input(runs: Runs, terms: Terms) -> Ruling:
    scenario, old, new = runs.scenario, runs.old, runs.new
    if isinstance(old, Failure):
        return _rule_on_refusal(old, new, terms) if old.is_deliberate else Undecided()
    intents = intents_reached(old, terms)
    if isinstance(new, Failure):
        if terms.needs_numpy_adapted and scenario.style.dtype == "float16":  # torch has fewer such kernels
            return Undecided(notes=frozenset({RaisesInHalf(new)}))
        if terms.is_fragment and Intent.UNSTATED in intents and new.exception == AttributeError.__name__:
            return Undecided(StillRaises(new))  # a made-up object need only have what the original asks of it
        return _rule_on_failure(scenario, old, new, intents)
    if stand_in := _stand_in_result(new):
        return Undecided(StandInResult(stand_in))
    if new.backward_failure and not old.backward_failure and _is_to_blame(old, new.backward_failure, intents):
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
    plain_terms = replace(terms, repairs={}, is_scripted=True)
    difference = _first_difference(
        _contrast(scenario, first, second, plain_terms), scenario, first, second, plain_terms
    )
    return Disagreed(difference, eager, jit) if difference else Undecided(notes=frozenset({AlsoRuns(jit)}))


def _rule_on_failure(scenario: Scenario, old: Observation, failure: Failure, intents: set[Intent]) -> Ruling:
    if not _is_own_doing(old, failure):
        return Undecided(failure if scenario.is_plain else None)
    # An old rule may have carried the original past something that no fix has touched.
    is_fair = old.old_rules.isdisjoint(UNASKED_RULES) or (bool(intents) and scenario.is_plain)
    if is_fair and (Intent.UNSTATED not in intents or scenario.is_plain):
        return Disagreed(NewRaises(failure), old)
    return Undecided(StillRaises(failure) if scenario.is_plain else None)


def _is_own_doing(old: Observation, failure: Failure) -> bool:
    if failure.cause in _HANGS:
        return not old.was_slow
    return not failure.is_circumstance or failure.cause in _MISDEEDS or failure.exception == SystemExit.__name__


def _is_to_blame(old: Observation, failure: Failure, intents: set[Intent]) -> bool:
    """For a second call or a backward pass. A repair may bring gradients to where there were none."""
    return _is_own_doing(old, failure) and (old.gradients is not None or not (intents or old.old_rules))


def _rule_on_refusal(old: Failure, new: Record, terms: Terms) -> Ruling:
    ran = Observation({}, old.lines)
    if intents_reached(ran, terms) or (isinstance(new, Failure) and new.is_circumstance):
        return Undecided()
    if isinstance(new, Observation):
        return Disagreed(RefusalChanged(old, None), ran)
    # Nobody catches a failed assertion, and `torch._check` raises another class.
    if new.exception == old.exception or old.exception == AssertionError.__name__:
        return BothRefuse(old.place)
    return Disagreed(RefusalChanged(old, new), ran)


def _rule_on_values(runs: Runs, old: Observation, new: Observation, terms: Terms) -> Ruling:
    scenario, repeated = runs.scenario, runs.repeated
    unstable: set[Where] = set()
    if repeated is not None:
        unstable = {each.where for each in _contrast(scenario, old, repeated, terms).differences}
    found = _contrast(scenario, old, new, terms, runs.precise, frozenset(unstable))
    difference = _first_difference(found, scenario, old, new, terms)
    if isinstance(difference, DrawsDiffer) and repeated and _leaves_other_state(scenario, old, repeated, terms):
        difference = None
    if isinstance(difference, ValuesDiffer) and terms.is_rehearsal and not shows_gradients(old, terms):
        return Undecided(Obstacle.TRAINS_OTHERWISE)
    if difference:
        return Disagreed(difference, old)
    # What a script leaves behind is its result.
    if any(
        where.part is Part.RESULT or (terms.is_rehearsal and is_tensor(old.values.get(where))) for where in unstable
    ):
        return Undecided(Obstacle.UNSTABLE_ORIGINAL)
    if is_all_nan(new.values) and not terms.may_be_uninitialised:
        return Undecided(Obstacle.ONLY_NAN)
    if may_draw_otherwise(scenario, old, new, terms):
        return Undecided(Obstacle.OTHER_DRAWS, frozenset(found.caveats))
    return _agreement(old, new, found, terms)


def _agreement(old: Observation, new: Observation, found: Contrast, terms: Terms) -> Agreed:
    intents = intents_reached(old, terms)
    bases: set[Basis] = set(old.old_rules)
    if Intent.SAME_VALUES in intents and OldRule.VOLATILE not in old.old_rules:
        bases.add(SameValues())
    notes: set[Note] = set(found.caveats)
    if terms.device is not Device.SIMULATED and (old.asked_for_cuda or new.asked_for_cuda):
        notes.add(Caveat.CUDA_ON_CPU if terms.device is Device.CPU else Caveat.CUDA_ELSEWHERE)
    return Agreed(old, new, bool(old.old_rules or intents), frozenset(bases), frozenset(notes), found.largest_error)


def _first_difference(
    found: Contrast, scenario: Scenario, old: Observation, new: Observation, terms: Terms
) -> Difference | None:
    if found.differences:
        return found.differences[0]
    skipped = () if terms.is_scripted else sorted((old.layers_called - new.layers_called) & new.values.keys())
    if skipped:
        return HooksSkipped(skipped[0])
    return DrawsDiffer() if _leaves_other_state(scenario, old, new, terms) else None


def _contrast(
    scenario: Scenario,
    old: Observation,
    new: Observation,
    terms: Terms,
    precise: Sequence[Observation] | None = None,
    unstable: frozenset[Where] = frozenset(),
) -> Contrast:
    leniency = replace(leniency_for(scenario, old, new, terms), unstable=unstable)
    before, after = old.values, new.values
    has_gradients = shows_gradients(old, terms)
    if not has_gradients or old.backward_failure or new.backward_failure:
        before, after = _first_call(before), _first_call(after)
    if terms.is_across_versions:
        before, after = _shared_attributes(before, after), _shared_attributes(after, before)
    found = contrast(before, after, leniency, None if precise is None else [each.values for each in precise])
    if has_gradients and old.gradients and new.gradients:
        exact = None if precise is None else [each.gradients or {} for each in precise]
        found += contrast(old.gradients, new.gradients, replace(leniency, may_overflow=True), exact)
    return found


def _first_call(values: Snapshot) -> Snapshot:
    later = Part.SECOND_RESULT, Part.AFTER_SECOND, Part.LATER
    return {where: leaf for where, leaf in values.items() if where.part not in later}


def _shared_attributes(own: Snapshot, other: Snapshot) -> Snapshot:
    """torch's own objects have gained and lost attributes over its versions. A tensor always counts."""
    fixed = {where for where in own if "." not in where.steps and where.part is not Part.SETTING}
    return {where: leaf for where, leaf in own.items() if where in fixed or where in other or is_tensor(leaf)}


def _stand_in_result(seen: Observation) -> StandIn | None:
    return next((leaf for leaf in results_of(seen.values) if isinstance(leaf, StandIn)), None)


def _leaves_other_state(scenario: Scenario, old: Observation, new: Observation, terms: Terms) -> bool:
    is_stream_fixed = not terms.is_across_versions and not may_draw_otherwise(scenario, old, new, terms)
    return is_stream_fixed and old.next_draws != new.next_draws
