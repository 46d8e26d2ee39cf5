"""A few lines of old code with gaps in them, and the filling of the gaps."""

from __future__ import annotations

import random
import re
import textwrap
from collections.abc import Mapping, Sequence

#: What may fill a gap. A pair gives the old spelling, and then what that meant in today's PyTorch.
Options = Sequence[str | tuple[str, str]]

_GAP = re.compile(r"\$([a-z_]+)(\d?)")


class Pattern:
    """Statements that read the matrices `x` and `y`, and either set `out` or return.

    `$name` is a gap. It has one filling throughout, and `$name2` has another from the same options.
    """

    def __init__(self, rule: str, body: str, *, above: str = "", weight: int = 1, **gaps: Options) -> None:
        self.rule = rule
        self.body = _dedented(body)
        #: Definitions that go before the function.
        self.above = _dedented(above)
        #: How many programs it gives in each round.
        self.weight = weight
        self.gaps = gaps


class Filling:
    """One choice for each gap, made when the gap is first met."""

    def __init__(self, gaps: Mapping[str, Options], chance: random.Random) -> None:
        self._gaps = gaps
        self._chance = chance
        self._chosen: dict[str, tuple[str, str]] = {}

    def old(self, text: str) -> str:
        return self._filled(text, 0)

    def meant(self, text: str) -> str:
        return self._filled(text, 1)

    def _filled(self, text: str, side: int) -> str:
        while gap := _GAP.search(text):
            line = text[: gap.start()].rpartition("\n")[2]
            indent = line[: len(line) - len(line.lstrip())]
            filling = self._choice(gap)[side].replace("\n", f"\n{indent}")
            text = text[: gap.start()] + filling + text[gap.end() :]
        return text

    def _choice(self, gap: re.Match[str]) -> tuple[str, str]:
        if gap[0] not in self._chosen:
            option = self._chance.choice(self._gaps[gap[1]])
            self._chosen[gap[0]] = (option, option) if isinstance(option, str) else option
        return self._chosen[gap[0]]


def _dedented(text: str) -> str:
    return textwrap.dedent(text).strip("\n")
