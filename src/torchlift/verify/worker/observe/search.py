"""Looks for inputs on which the function runs, and then for inputs that reach more of it."""

from __future__ import annotations

import heapq
import itertools
import re
import time
from collections import Counter
from dataclasses import replace
from typing import Any, Iterator

import torch

from ..inputs.building import Builder
from ..inputs.moves import moves, other_branches
from ..protocol.failures import Cause, Failure
from ..protocol.inputs import LayerSpec, Recipe, Style
from ..protocol.jobs import DeadEnd
from ..protocol.rehearsals import STAGING, Staging
from ..protocol.replies import Observation
from ..rehearse.restaging import restagings
from ..sandbox import accelerator
from ..sandbox.failures import Reported, user_frames
from ..sandbox.guard import Blocked, Stopped
from ..sandbox.tracing import TRACE
from .observing import observation
from .subject import CALL_SEED, Subject, is_generated_context, seed

_MAX_EXTRA_RECIPES = 6
_SAME_FAILURE_LIMIT = 3
#: A search that has got no further in so many attempts, and in this share of its time, very seldom gets anywhere.
_PATIENCE_ATTEMPTS, _PATIENCE_SHARE = 4, 0.09


class Attempt:
    def __init__(self, subject: Subject, recipe: Recipe) -> None:
        builder = subject.builder(recipe, Style())
        self.error: BaseException | None = None
        # A take that only just fits would be too slow to observe in both versions.
        seconds = subject.limits.call_seconds / 2 if subject.stage else subject.limits.call_seconds
        if subject.stage:
            subject.stage.second_turn_by = time.process_time() + seconds / 2
        #: Only of a script.
        self.seen: Observation | None = None
        try:
            if subject.stage and subject.stage.rehearsal.is_script:
                self.seen = observation(subject, builder, seconds)
            else:
                _try_out(subject, builder, seconds)
            if subject.stage and subject.stage.take.has_diverged:
                raise Reported(Failure(Cause.DIVERGED))
        except BaseException as error:
            self.error = error
        self.recipe = builder.recipe
        self.lines = set(TRACE.lines)
        self.progress = len(self.lines), TRACE.layers_entered
        self._frames = user_frames(self.error, subject.project) if self.error else []
        self.failure = subject.failure(self.error) if self.error else None
        if self.failure and self._frames:
            self.failure = replace(self.failure, statement=self._frames[-1].text)
        _let_go_of_frames(self.error)
        self.take = subject.stage.take if subject.stage else None
        if self.take:
            self.recipe[STAGING] = self.take.staging
        if self.take and self.failure:
            self.failure = replace(self.failure, lines=subject.lines_run())

    @property
    def is_final(self) -> bool:
        """No other input would help."""
        if isinstance(self.error, Stopped) and self.take is not None:
            return not self.take.has_turned_again  # or else one turn would be quicker
        return isinstance(self.error, (Blocked, Stopped, SyntaxError, SystemExit)) or type(self.error) is NameError

    def next_recipes(self, subject: Subject) -> Iterator[Recipe]:
        assert self.error is not None
        source = " ".join(frame.text for frame in self._frames[-2:])
        inputs = {slot: spec for slot, spec in self.recipe.items() if slot != STAGING}
        moved = moves(inputs, subject.program.hints, self.error, source)
        if self.take is None:
            return moved
        restaged = ({**inputs, STAGING: each} for each in restagings(self.take, self.error, source))
        if isinstance(self.error, Stopped):
            return restaged
        return itertools.chain(restaged, ({**each, STAGING: self.take.staging} for each in moved))


def _let_go_of_frames(error: BaseException | None) -> None:
    """They hold the attempt's networks, whose memory the next one can use."""
    while error is not None and error.__traceback__ is not None:
        error.__traceback__, error = None, error.__context__


def _try_out(subject: Subject, builder: Builder, seconds: float) -> None:
    with subject.guard.limited(seconds), TRACE.afresh(), torch.enable_grad():
        seed(0, subject.device)
        call = subject.prepare(builder)
        seed(CALL_SEED, subject.device)  # or a branch on a random number could go the other way later
        result = call()
        if hasattr(result, "__next__"):
            next(result, None)
        if is_generated_context(result):
            with result:
                pass


class _Frontier:
    """The failed attempts whose moves are still to be tried, those that got furthest first."""

    def __init__(self, subject: Subject, first: Attempt) -> None:
        self.subject = subject
        #: The attempt that got furthest.
        self.best = first
        self._heap = [((0, 0), 0, first.next_recipes(subject))]
        self._repeats: Counter[Any] = Counter()
        #: The complaints of each attempt that was the best in its time.
        self._passed = {_complaint(first.failure)}
        self._last_advance, self._attempts_since = time.process_time(), 0

    @property
    def is_stuck(self) -> bool:
        is_late = time.process_time() - self._last_advance > self.subject.limits.search_seconds * _PATIENCE_SHARE
        return self.best.is_final or (is_late and self._attempts_since >= _PATIENCE_ATTEMPTS)

    def next_recipe(self) -> Recipe | None:
        while self._heap:
            recipe = next(self._heap[0][2], None)
            if recipe is not None:
                return recipe
            heapq.heappop(self._heap)
        return None

    def add(self, attempt: Attempt, attempts_left: int) -> None:
        """Keeps an attempt that got further, or as far and to another complaint."""
        assert attempt.failure is not None
        failure, best = attempt.failure, self.best
        complaint = attempt.progress, failure.exception, _without_numbers(failure.detail)
        self._repeats[complaint] += 1
        repeats = self._repeats[complaint]
        is_further = attempt.progress > best.progress
        self._attempts_since += 1
        if is_further and _complaint(failure) not in self._passed:  # and not just one more turn of a loop
            self._passed.add(_complaint(failure))
            self._last_advance, self._attempts_since = time.process_time(), 0
        is_news = attempt.progress == best.progress and failure != best.failure and repeats <= _SAME_FAILURE_LIMIT
        if not is_further and (not is_news or isinstance(attempt.error, (TypeError, AttributeError))):
            return
        rank = (-attempt.progress[0], -attempt.progress[1]) if is_further or repeats == 1 else self._heap[0][0]
        order = attempts_left if repeats == 1 else 10**6 - attempts_left
        heapq.heappush(self._heap, (rank, order, attempt.next_recipes(self.subject)))
        if is_further:
            self.best = attempt


class InputSearch:
    def __init__(self, subject: Subject, attempts: int, dead_end: DeadEnd | None = None) -> None:
        self.subject, self.dead_end = subject, dead_end
        self.tried: set[str] = set()
        self.attempts_left = attempts
        self._is_device_usable = True
        is_script = subject.stage is not None and subject.stage.rehearsal.is_script  # one run serves many functions
        self.deadline = time.process_time() + subject.limits.search_seconds * (2 if is_script else 1)

    def recipes(self) -> list[Recipe] | Failure:
        found = self._run()
        return found if isinstance(found, Failure) else [each.recipe for each in found]

    def takes(self) -> list[tuple[Recipe, Observation]] | Failure:
        found = self._run()
        return found if isinstance(found, Failure) else [(each.recipe, each.seen) for each in found if each.seen]

    def _run(self) -> list[Attempt] | Failure:
        first = self._until_it_runs({})
        assert first is not None  # nothing was tried before it
        if first.failure is not None:
            return first.failure
        found, reached = [first], set(first.lines)
        self.attempts_left = min(self.attempts_left, 40) + 20
        # A flag can also choose within one line, where no new line shows it.
        same_lines: list[Attempt] = []
        for base in found:
            for recipe in self._alternatives(base.recipe):
                # Another branch may need other shapes; it gets a few tries if it is new ground.
                other = self._until_it_runs(recipe, beyond=reached)
                if other is None or other.failure is not None:
                    continue
                if other.lines - reached and len(found) <= _MAX_EXTRA_RECIPES:
                    found.append(other)
                    reached |= other.lines
                elif base is first and not self.subject.stage and not _has_other_layer(recipe, first.recipe):
                    same_lines.append(other)
        same_lines.sort(key=lambda each: _is_built_otherwise(each.recipe, first.recipe))
        return found + same_lines[: _MAX_EXTRA_RECIPES // 2]

    def _until_it_runs(self, start: Recipe, beyond: set[Any] | None = None) -> Attempt | None:
        """The attempt that ran, or else the one that got furthest."""
        first = self._attempt(start)
        if first is None or first.failure is None or (beyond is not None and not first.lines - beyond):
            return first
        frontier = _Frontier(self.subject, first)
        limit = self.attempts_left - 12 if beyond is not None else 0
        while self._has_budget() and self.attempts_left > limit and not frontier.is_stuck:
            recipe = frontier.next_recipe()
            if recipe is None or (beyond is None and self._is_dead_end(frontier.best)):
                break
            attempt = self._attempt(recipe)
            if attempt is None:
                continue
            if attempt.failure is None:
                return attempt
            frontier.add(attempt, self.attempts_left)
        return frontier.best

    def _is_dead_end(self, attempt: Attempt) -> bool:
        assert attempt.failure is not None
        return self.dead_end is not None and DeadEnd.of(attempt.failure) == self.dead_end

    def _has_budget(self) -> bool:
        return self._is_device_usable and self.attempts_left > 0 and time.process_time() < self.deadline

    def _attempt(self, recipe: Recipe) -> Attempt | None:
        key = repr(sorted(recipe.items()))
        if key in self.tried or (self.tried and not self._has_budget()):
            return None
        self.tried.add(key)
        self.attempts_left -= 1
        attempt = Attempt(self.subject, recipe)
        if attempt.failure and self.subject.device.is_accelerator:
            self._is_device_usable = accelerator.is_usable()
        self.tried.add(repr(sorted(attempt.recipe.items())))
        return attempt

    def _alternatives(self, recipe: Recipe) -> Iterator[Recipe]:
        for slot, current in recipe.items():
            if isinstance(current, Staging):
                yield from ({**recipe, slot: each} for each in self._switched(current))
            else:
                yield from other_branches(recipe, self.subject.program.hints, [slot])

    def _switched(self, staging: Staging) -> Iterator[Staging]:
        assert self.subject.stage is not None
        given = self.subject.stage.take.options
        for switch in self.subject.stage.rehearsal.switches:
            kind = bool if switch.value is None else str
            is_fresh = not staging.switches and given.get(switch.name) != switch.value
            if is_fresh and isinstance(given.get(switch.name), kind):
                yield replace(staging, switches=(switch,))


def _complaint(failure: Failure | None) -> object:
    return failure and (failure.place, failure.exception, _without_numbers(failure.detail))


def _without_numbers(message: str) -> str:
    return re.sub(r"\d+", "", message)


def _has_other_layer(recipe: Recipe, base: Recipe) -> bool:
    return any(isinstance(spec, LayerSpec) and spec not in base.values() for spec in recipe.values())


def _is_built_otherwise(recipe: Recipe, base: Recipe) -> bool:
    """Whether some constructor is given other arguments."""
    return any(":" in slot for slot, spec in recipe.items() if spec != base.get(slot))
