"""Lifted-out statements that `break` or `continue`. They get a loop of one round, and say how they left it."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from torchlift.analysis.syntax.flow import is_read
from torchlift.analysis.syntax.tree import LOOPS, ancestors, contains, find, function_of, position

Nodes = Sequence[ast.stmt | ast.expr]
_GOES_ON, _IS_UNBROKEN = "__goes_on = True", "__is_unbroken = True"
#: They run only on some ways out.
MARKERS = (_GOES_ON, _IS_UNBROKEN)


@dataclass(frozen=True)
class Round:
    #: The outputs that nothing reads once the round is over.
    passing: frozenset[str]
    #: Nothing follows in the loop, so `continue` is no different from going on.
    is_at_end: bool

    def around(self, body: str) -> str:
        return f"for __once__ in (0,):\n{textwrap.indent(body, '    ')}\n    {_GOES_ON}\nelse:\n    {_IS_UNBROKEN}"

    def names(self, outputs: list[str]) -> str:
        """The source of the list of those that count, where `__all` holds the variables."""
        lasting = [each for each in outputs if each not in self.passing]
        return repr(lasting) if self.is_at_end else f"({outputs!r} if '__goes_on' in __all else {lasting!r})"

    def way_out(self) -> str:
        skipped = "goes on" if self.is_at_end else "starts its next round"
        return f"'goes on' if '__goes_on' in __all else {skipped!r} if '__is_unbroken' in __all else 'ends'"


def count_jumps(nodes: Nodes) -> int:
    """Those of a loop around the nodes."""
    jumps = (each for node in nodes for each in find(node, ast.stmt) if isinstance(each, ast.Break | ast.Continue))
    loops = (_loop_around(each) for each in jumps)
    return sum(loop is not None and not any(contains(node, loop) for node in nodes) for loop in loops)


def round_of(sides: list[Nodes], outputs: list[str]) -> Round | None:
    """None where neither version jumps."""
    if not any(map(count_jumps, sides)):
        return None
    loops = [(nodes, _loop_around(nodes[-1])) for nodes in sides if nodes]
    passing = [name for name in outputs if all(loop and _is_set_anew(name, nodes[0], loop) for nodes, loop in loops)]
    return Round(frozenset(passing), all(loop and loop.body[-1] is nodes[-1] for nodes, loop in loops))


def _loop_around(node: ast.AST) -> ast.For | ast.AsyncFor | ast.While | None:
    loops = (each for each in ancestors(node) if isinstance(each, LOOPS))
    return next((loop for loop in loops if any(contains(each, node) for each in loop.body)), None)


def _is_set_anew(name: str, place: ast.stmt | ast.expr, loop: ast.For | ast.AsyncFor | ast.While) -> bool:
    """Whether each round assigns it before that place, and only the rest of that round reads it."""
    function = function_of(loop)
    earlier = [each for each in loop.body if position(each) < position(place) and isinstance(each, ast.Assign)]
    start = next((each for each in earlier if name in [getattr(target, "id", None) for target in each.targets]), None)
    if function is None or start is None:
        return False
    rest = loop.body[loop.body.index(start) + 1 :]
    reads = (each for each in find(function, ast.Name) if each.id == name and is_read(each))
    return all(any(contains(statement, each) for statement in rest) for each in reads)
