"""Cuts long loops to a few turns. What a loop does decides, so one that only builds a table runs in full."""

from __future__ import annotations

import ast
import itertools
import time
from dataclasses import replace
from typing import Any, Iterable, Iterator, Sized

from ..protocol.rehearsals import Liberty
from ..sandbox import stubs
from ..sandbox.tracing import TRACE
from .take import Current

#: For a loop that only calls a model, as over the steps of a sequence.
_INFERENCE_TURNS = 24


class Loops:
    def __init__(self, current: Current) -> None:
        self.current = current

    def turns(self, site: str, items: Iterable[Any] | None = None) -> Iterator[Any]:
        """What a `for` iterates over in place of `items`. A `while` has none, and asks before each turn."""
        take = self.current.take
        passes, layers = take.backward_passes, TRACE.layers_entered
        is_entered_again = site in take.training_loops
        for done, item in enumerate(itertools.repeat(True) if items is None else items):
            if done and take.backward_passes > passes and not is_entered_again:
                self._decide_on_second_turn()
            allowed = 1 if is_entered_again else take.staging.turns
            has_trained = take.backward_passes > passes and done >= allowed
            has_inferred = TRACE.layers_entered > layers and done >= _INFERENCE_TURNS
            if has_trained or has_inferred:
                self._note_cut(items)
                return
            is_last = take.backward_passes > passes and done == allowed - 1
            if is_last and isinstance(items, range) and take.staging.visits_last_turn and item != items[-1]:
                item = items[-1]
            yield item
            if take.backward_passes > passes:
                take.training_loops.add(site)

    def _decide_on_second_turn(self) -> None:
        """Up to here, a take of one turn is the same as one of two."""
        take = self.current.take
        if not take.has_turned_again and time.process_time() > take.second_turn_by:
            take.staging = replace(take.staging, turns=1)
        take.has_turned_again = take.staging.turns > 1

    def _note_cut(self, items: Iterable[Any] | None) -> None:
        self.current.take.liberties.add(Liberty.LOOPS_CUT)
        if isinstance(items, Sized):  # or an edit to the number of turns would go unseen
            stubs.announce("len", (len(items),), {})


class LoopCutter(ast.NodeTransformer):
    """Has each loop ask `__turns__`, and leaves each line where it was."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._sites = itertools.count()

    def visit_For(self, node: ast.For) -> ast.For:
        self.generic_visit(node)
        call = _parsed(self._turns(next(self._sites)), node.iter).value
        call.args.append(node.iter)
        node.iter = call
        return node

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        self.generic_visit(node)
        site = next(self._sites)
        start = _parsed(f"__turns{site}__ = {self._turns(site)}", node)
        has_turn = _parsed(f"__next_turn__(__turns{site}__, False)", node.test).value
        node.test = ast.copy_location(ast.BoolOp(ast.And(), [node.test, has_turn]), node.test)
        return [start, node]

    def _turns(self, site: int) -> str:
        return "__turns__({!r})".format(f"{self._path}:{site}")


def _parsed(source: str, place: Any) -> Any:
    statement = ast.parse(source).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement
