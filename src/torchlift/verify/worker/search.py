"""Looks for inputs on which the function runs, and then for inputs that reach more of it."""

from __future__ import annotations

import heapq
import re
import time
from typing import Any, Iterator

import torch

from .failures import user_frames
from .guard import Blocked, Stopped
from .inputs import Recipe, candidates
from .moves import changed, moves
from .observing import CALL_SECONDS
from .subject import Subject, seed

_MAX_EXTRA_RECIPES = 6
_SAME_FAILURE_LIMIT = 3


class Attempt:
    def __init__(self, subject: Subject, recipe: Recipe) -> None:
        builder = subject.builder(recipe, {})
        self.error: BaseException | None = None
        try:
            with subject.guard.limited(CALL_SECONDS), subject.traced(), torch.enable_grad():
                seed(0)
                result = subject.prepare(builder)()
                if hasattr(result, "__next__"):
                    next(result, None)
        except BaseException as error:
            self.error = error
        self.recipe = builder.recipe
        self.lines = set(subject.executed)
        self.progress = len(self.lines), subject.layers_entered
        self.reason = subject.explain(self.error) if self.error else ""

    def next_recipes(self, subject: Subject) -> Iterator[Recipe]:
        assert self.error is not None
        source = " ".join(frame.line or "" for frame in user_frames(self.error, subject.project)[-2:])
        return moves(self.recipe, subject.job["hints"], type(self.error).__name__, str(self.error)[:400], source)


class Search:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.tried: set[str] = set()
        self.attempts_left: int = subject.job["attempts"]
        self.deadline = time.process_time() + subject.job["search_seconds"]

    def run(self) -> dict[str, Any]:
        first = self.until_it_runs(self.subject.job.get("start", {}))
        if first is None or first.error is not None:
            return {"recipes": [], "failure": first.reason if first else "no input was tried"}
        found, reached = [first], set(first.lines)
        self.attempts_left = min(self.attempts_left, 40) + 20
        # A flag can also choose within one line, where no new line shows it.
        same_lines: list[Attempt] = []
        for base in found:
            for recipe in self._alternatives(base.recipe):
                # Another branch may need other shapes; it gets a few tries if it is new ground.
                other = self.until_it_runs(recipe, beyond=reached)
                if other is None or other.error is not None:
                    continue
                if other.lines - reached and len(found) <= _MAX_EXTRA_RECIPES:
                    found.append(other)
                    reached |= other.lines
                elif base is first and all(
                    spec["kind"] != "module" for spec in recipe.values() if spec not in base.recipe.values()
                ):
                    same_lines.append(other)
        same_lines.sort(
            key=lambda each: any(":" in slot for slot, spec in each.recipe.items() if spec != first.recipe.get(slot))
        )
        return {"recipes": [each.recipe for each in found + same_lines[: _MAX_EXTRA_RECIPES // 2]]}

    def until_it_runs(self, start: Recipe, beyond: set[Any] | None = None) -> Attempt | None:
        """Best first, by how far a call gets. Gives the attempt that ran, or else the one that got furthest."""
        best = self._attempt(start)
        if best is None or best.error is None or (beyond is not None and not best.lines - beyond):
            return best
        frontier = [((0, 0), 0, best.next_recipes(self.subject))]
        failures: dict[Any, int] = {}
        limit = self.attempts_left - 12 if beyond is not None else 0
        while frontier and self._has_budget() and self.attempts_left > limit and not _is_final(best.error):
            recipe = next(frontier[0][2], None)
            if recipe is None:
                heapq.heappop(frontier)
                continue
            attempt = self._attempt(recipe)
            if attempt is None:
                continue
            if attempt.error is None:
                return attempt
            signature = attempt.progress, re.sub(r"\d+", "", attempt.reason)
            failures[signature] = failures.get(signature, 0) + 1
            is_new = attempt.reason != best.reason and failures[signature] <= _SAME_FAILURE_LIMIT
            is_blunder = isinstance(attempt.error, (TypeError, AttributeError)) and attempt.progress == best.progress
            if attempt.progress > best.progress or (attempt.progress == best.progress and is_new and not is_blunder):
                order = self.attempts_left if failures[signature] == 1 else 10**6 - self.attempts_left
                rank = (-attempt.progress[0], -attempt.progress[1])
                if attempt.progress == best.progress and failures[signature] > 1:
                    rank = frontier[0][0]
                heapq.heappush(frontier, (rank, order, attempt.next_recipes(self.subject)))
            if attempt.progress > best.progress:
                best = attempt
        return best

    def _has_budget(self) -> bool:
        return self.attempts_left > 0 and time.process_time() < self.deadline

    def _attempt(self, recipe: Recipe) -> Attempt | None:
        key = repr(sorted(recipe.items()))
        if key in self.tried or (self.tried and not self._has_budget()):
            return None
        self.tried.add(key)
        self.attempts_left -= 1
        attempt = Attempt(self.subject, recipe)
        self.tried.add(repr(sorted(attempt.recipe.items())))
        return attempt

    def _alternatives(self, recipe: Recipe) -> Iterator[Recipe]:
        """Other flags, modes, optional arguments and layers: what the source itself suggests for each slot."""
        hints = self.subject.job["hints"]
        for slot, current in recipe.items():
            options = [each for each in candidates(hints, slot) if each.get("branches")]
            if isinstance(current.get("value"), bool):
                options.insert(0, dict(current, value=not current["value"]))
            yield from (changed(recipe, slot, spec) for spec in options if spec != current)


def _is_final(error: BaseException | None) -> bool:
    """No other input would help."""
    return isinstance(error, (Blocked, Stopped, SyntaxError, SystemExit)) or type(error) is NameError
