"""Runs one target in both versions: finds inputs, observes each version on them, and has the records judged."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from typing import TypeVar

from torchlift.verify.inputs.scenarios import brief_scenarios, scenarios, widened, with_flags_on, with_one_turn
from torchlift.verify.inputs.targets import Target
from torchlift.verify.judge.evidence import Evidence
from torchlift.verify.judge.reasons import Element, OldTorch, OriginalRaises, ValuesDiffer
from torchlift.verify.judge.rulings import (
    Disagreed,
    Ruling,
    Runs,
    Unchecked,
    rule_on,
    rule_on_new_alone,
    rule_on_scripted,
)
from torchlift.verify.judge.terms import Terms, needs_numpy_adapted, sometimes_shared, sometimes_written
from torchlift.verify.run.memory import Question
from torchlift.verify.run.session import Session
from torchlift.verify.worker.protocol.failures import Cause, Failure
from torchlift.verify.worker.protocol.inputs import Scenario
from torchlift.verify.worker.protocol.jobs import (
    Conditions,
    DeadEnd,
    Device,
    Jit,
    Observe,
    Program,
    ProgramTask,
    Search,
    SearchScript,
)
from torchlift.verify.worker.protocol.replies import Observation, Record

T = TypeVar("T")
ATTEMPTS = 160
_FRAGMENT_ATTEMPTS = 80
_SCENARIOS_ELSEWHERE = 6
_DRAWS_LIKE = re.compile(r"\b(randn?|randint|empty)_like\(")
#: Not of a tensor that was made on the spot.
_RANDOM_FILL = re.compile(r"init\.\w+\(|(?<!\))\.(normal|uniform)_\(")


def run_side_by_side(session: Session, target: Target, given: list[Scenario]) -> Evidence:
    """Against the old PyTorch where there is one and it shows something; otherwise against today's.

    `given` are inputs from the user, which are tried before any guess.
    """
    if not session.options.old_python:
        run = partial(_SideBySide(session, target, is_across_versions=False).run, given)
        # A recording is made anew in each run.
        return run() if given else session.weighed(_question(session, target), run)
    across = _SideBySide(session, target, is_across_versions=True).run(given)
    today = _SideBySide(session, target, is_across_versions=False).run(given)
    if across.agreed_new and across.counterexample is None:
        across.bases.add(OldTorch(session.old_machine.torch))
        if today.counterexample is None:  # today's runs may have reached other lines, and the GPU
            if today.agreed_new - across.agreed_new:
                across.bases |= today.bases
            across.agreed_new |= today.agreed_new
            across.agreed_old |= today.agreed_old
            across.devices |= today.devices
        return across
    if across.counterexample is None or today.counterexample is not None:
        return today
    original = replace(target.old, repairs={})
    unchanged = replace(target, new=original, unmarked=original)
    across.is_inherited = _SideBySide(session, unchanged, is_across_versions=True).run(given).counterexample is not None
    across.counterexample = replace(across.counterexample, old_torch=session.old_machine.torch)
    return across


def run_only(session: Session, target: Target, cases: list[Scenario]) -> Evidence:
    """On the CPU and today's PyTorch, up to the first that differs."""

    def run() -> Evidence:
        side_by_side = _SideBySide(session, target, is_across_versions=False)
        side_by_side.compare(cases, Device.CPU)
        return side_by_side.evidence

    return session.weighed(_question(session, target, cases), run)


def _question(session: Session, target: Target, cases: list[Scenario] | None = None) -> Question:
    programs = [target.old, target.new]
    if target.jit:
        programs += [target.unmarked_old or target.old, target.unmarked]
    excuses = target.may_be_uninitialised, target.callers_agree, sorted(target.stated_in), sorted(target.own_state)
    rest = target.jit, target.focus, excuses
    return Question.about(programs, (rest, cases), surroundings=session.surroundings(target.old))


class _SideBySide:
    def __init__(self, session: Session, target: Target, *, is_across_versions: bool) -> None:
        self.session, self.target = session, target
        old_text, new_text = (
            "".join([*each.sources.values(), each.fragment or ""]) for each in (target.old, target.new)
        )
        self.terms = Terms(
            repairs=target.old.repairs,
            is_fragment=target.is_fragment,
            is_rehearsal=target.old.rehearsal is not None,
            may_be_uninitialised=target.may_be_uninitialised,
            is_across_versions=is_across_versions,
            mentions_cuda=target.old.mentions_cuda,
            draws_like=len(_DRAWS_LIKE.findall(new_text)) > len(_DRAWS_LIKE.findall(old_text)),
            is_between_steps=target.focus.is_between_steps,
            has_random_fill=bool(_RANDOM_FILL.search(new_text)),
            callers_agree=target.callers_agree,
            stated_in=target.stated_in,
            own_state=target.own_state,
        )
        self.evidence = Evidence()
        self.has_whole_fills = False

    def run(self, given: list[Scenario]) -> Evidence:
        rehearsal = self.target.old.rehearsal
        if rehearsal and rehearsal.is_script:
            self._run_script()
            return self.evidence
        guessed = self._guess(self.target.old)
        if not isinstance(guessed, Failure):
            self._compare_everywhere([*given, *guessed])
            return self.evidence
        if given:
            self._compare_everywhere(given)
        if self.target.old.rehearsal:  # it counts only where both versions ran
            self.evidence.fall_short(guessed)
        elif not (self.evidence.working or self.evidence.counterexample or self.terms.is_across_versions):
            self._run_new_alone(given, DeadEnd.of(guessed))
            self.evidence.fall_short(guessed)
        return self.evidence

    def _run_script(self) -> None:
        old = self.target.old
        takes = self._search(SearchScript(old, self._conditions(old, Device.CPU), ATTEMPTS))
        if isinstance(takes, Failure):
            self.evidence.fall_short(takes)
            return
        cases = [Scenario(recipe, is_plain=True) for recipe, _ in takes]
        seen: list[Record] = [each for _, each in takes]
        self.compare(cases, Device.CPU, seen)
        # An earlier take may have left its mark on those.
        is_in_doubt = self.evidence.counterexample or self.evidence.shortfall
        if is_in_doubt and self._observe(old, cases, Device.CPU, may_skip=False, again=True) != seen:
            self.evidence = Evidence()
            self.compare(cases, Device.CPU)
        self._compare_elsewhere(cases)

    def _conditions(self, program: Program, device: Device, jit: Jit | None = None) -> Conditions:
        return replace(
            self.session.conditions(program, device),
            has_old_rules=program is self.target.old and jit is None and not self.terms.is_across_versions,
            has_portable_draws=self.terms.is_across_versions,
            jit=jit,
            has_whole_fills=self.has_whole_fills,
        )

    def _is_on_old_torch(self, program: Program) -> bool:
        return program is self.target.old and self.terms.is_across_versions

    def _guess(self, program: Program, dead_end: DeadEnd | None = None) -> list[Scenario] | Failure:
        attempts = _FRAGMENT_ATTEMPTS if self.target.is_fragment else ATTEMPTS
        recipes = self._search(Search(program, self._conditions(program, Device.CPU), attempts, dead_end))
        if isinstance(recipes, Failure):
            return recipes
        if program.rehearsal:  # each takes as long as all of a function's
            return [Scenario(recipe, is_plain=True) for recipe in recipes]
        focus = self.target.focus
        if focus.is_brief:
            return brief_scenarios(recipes, focus.landmarks)
        return scenarios(recipes, program.hints, focus.landmarks)

    def _search(self, search: ProgramTask[T]) -> T | Failure:
        found = self.session.run(search, on_old_torch=self._is_on_old_torch(search.program))
        device = Device.CPU if self.terms.is_across_versions else self.session.device
        if device.is_accelerator and isinstance(found, Failure) and found.cause is Cause.RAISED:
            # A Triton kernel or an extension takes no tensor of the CPU's.
            there = self.session.run(replace(search, conditions=self._conditions(search.program, device)))
            found = found if isinstance(there, Failure) else there
        return found

    def _observe(
        self,
        program: Program,
        cases: list[Scenario],
        device: Device,
        jit: Jit | None = None,
        *,
        may_skip: bool = True,
        again: bool = False,
    ) -> list[Record]:
        task = Observe(program, self._conditions(program, device, jit), cases, may_skip)
        records = self.session.run(task, on_old_torch=self._is_on_old_torch(program), again=again)
        if not isinstance(records, Failure):
            rest = cases[len(records) :]  # these need a new process
            more = self._observe(program, rest, device, jit, may_skip=may_skip, again=again) if rest else []
            return [*records, *more]
        # An original that crashes was not shown to be at fault, so a new version that runs has repaired nothing.
        return [replace(records, is_circumstance=True) if program is self.target.old else records] * len(cases)

    def _compare_everywhere(self, cases: list[Scenario]) -> None:
        self.compare(cases, Device.CPU)
        self._compare_elsewhere(cases)

    def _compare_elsewhere(self, cases: list[Scenario]) -> None:
        if self.terms.is_across_versions or self.evidence.counterexample:
            return
        plain = [each for each in cases if each.is_plain][:_SCENARIOS_ELSEWHERE]
        device = self.session.device
        if device.is_accelerator:
            self.compare(cases, device)
        # Another kind than CUDA may lack an operator or a dtype, and has then shown nothing about placement.
        is_placed = device is Device.CUDA or (device.is_accelerator and device in self.evidence.devices)
        if not is_placed and not self.target.focus.is_placed and not self.evidence.counterexample:
            self._compare_simulated(plain)
        if self.target.jit and not self.evidence.counterexample:
            self._compare_scripted(plain, self.target.jit)

    def _compare_simulated(self, plain: list[Scenario]) -> None:
        if self.terms.is_rehearsal and self.terms.mentions_cuda:
            self.compare([*map(with_one_turn, plain)], Device.SIMULATED)
        elif self.target.old.mentions_cuda or self.target.focus.places_tensors:
            flagged = [each for each in map(with_flags_on, plain[:1]) if each not in plain]
            self.compare([*plain, *flagged], Device.SIMULATED)

    def compare(self, cases: list[Scenario], device: Device, seen: list[Record] | None = None) -> None:
        """`seen` is what the original did in these cases, if that is known."""
        olds = seen or self._observe(self.target.old, cases, device)
        if isinstance(olds[0], Failure) and all(isinstance(each, Failure) for each in olds):
            self.evidence.fall_short(olds[0])
            return
        cases, olds = _without_skipped(cases, olds)
        news = self._observe(self.target.new, cases, device, may_skip=False)
        if device is Device.CPU and needs_numpy_adapted(olds):
            self.terms = replace(self.terms, needs_numpy_adapted=True)
        terms = replace(self.terms, device=device, sometimes_shared=sometimes_shared(cases, olds))
        terms = replace(terms, sometimes_written=sometimes_written(olds))
        all_runs = [Runs(*each) for each in zip(cases, olds, news, strict=True)]
        rulings = [rule_on(runs, terms) for runs in all_runs]
        precise: dict[int, list[Observation]] = {}
        repeats: list[Record] = []
        for index, (runs, ruling) in enumerate(zip(all_runs, rulings, strict=True)):
            if isinstance(ruling, Disagreed) and _fills_otherwise(runs):
                self.has_whole_fills = True
                self.compare(cases[index:], device)
                return
            if _may_be_rounding(ruling):
                if index not in precise:  # the first is most often a real difference, so it is asked for alone
                    doubted = [n for n, each in enumerate(rulings) if n >= index and _may_be_rounding(each)]
                    precise |= self._in_float64(cases, doubted if precise else doubted[:1], device)
                runs = replace(runs, precise=precise[index])
                ruling = rule_on(runs, terms)
            if isinstance(ruling, Disagreed) and isinstance(runs.new, Observation):
                repeats = repeats or self._observe(self.target.old, cases, device, may_skip=False, again=True)
                if isinstance(repeated := repeats[index], Observation):
                    ruling = rule_on(replace(runs, repeated=repeated), terms)
            self.evidence.add(ruling, runs.scenario, device)
            if self.evidence.counterexample:
                return

    def _in_float64(self, cases: list[Scenario], wanted: list[int], device: Device) -> dict[int, list[Observation]]:
        """One that draws is no reference, since float64 draws are other numbers."""
        asked = [(index, case) for index in wanted for case in widened(cases[index])]
        records = self._observe(self.target.old, [case for _, case in asked], device, may_skip=False)
        found: dict[int, list[Observation]] = {index: [] for index in wanted}
        for (index, _), record in zip(asked, records, strict=True):
            if isinstance(record, Observation) and not record.drew:
                found[index].append(record)
        return found

    def _compare_scripted(self, cases: list[Scenario], jit: Jit) -> None:
        olds = self._observe(self.target.unmarked_old or self.target.old, cases, Device.CPU, jit)
        news = self._observe(self.target.unmarked, cases, Device.CPU, jit)
        eagers = self._observe(self.target.new, cases, Device.CPU)
        for case, old, new, eager in zip(cases, olds, news, eagers, strict=True):
            self.evidence.add(rule_on_scripted(case, jit, old, new, eager, self.terms), case, Device.CPU)

    def _run_new_alone(self, given: list[Scenario], dead_end: DeadEnd | None) -> None:
        """No input gets through the original. If one gets through the new version, that much can be said."""
        guessed = self._guess(self.target.new, dead_end)
        if isinstance(guessed, Failure) and not given:
            self.evidence.fall_short(guessed)
            return
        cases = given if isinstance(guessed, Failure) else [*given, *guessed]
        olds = self._observe(self.target.old, cases, Device.CPU)
        if any(isinstance(old, Observation) for old in olds):
            self._compare_everywhere(cases)
            return
        cases, olds = _without_skipped(cases, olds)
        failures = [old for old in olds if isinstance(old, Failure)]
        for case, old, new in zip(cases, failures, self._observe(self.target.new, cases, Device.CPU), strict=True):
            ruling = rule_on_new_alone(old, new)
            self.evidence.add(ruling, case, Device.CPU)
            if isinstance(ruling, Unchecked):
                self.evidence.notes.add(OriginalRaises(failures[0]))


def _fills_otherwise(runs: Runs) -> bool:
    """Then the worker's short cut gave the two other numbers, even where real draws would be the same."""
    old, new = runs.old, runs.new
    return isinstance(old, Observation) and isinstance(new, Observation) and old.short_fills != new.short_fills


def _without_skipped(cases: list[Scenario], records: list[Record]) -> tuple[list[Scenario], list[Record]]:
    kept = [index for index, record in enumerate(records) if record != Failure(Cause.SKIPPED)]
    return [cases[index] for index in kept], [records[index] for index in kept]


def _may_be_rounding(ruling: Ruling) -> bool:
    difference = ruling.difference if isinstance(ruling, Disagreed) else None
    return isinstance(difference, ValuesDiffer) and isinstance(difference.aspect, Element)
