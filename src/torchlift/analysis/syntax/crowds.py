"""Holds the many bindings that can reach one place, as after a thousand `if`s that each assign to the name."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import Any

#: A name that may hold more values than this tells nothing, and following each for each use takes quadratic time.
MAX_BINDINGS = 64


class Numbering:
    """Gives each binding of one variable a bit."""

    def __init__(self) -> None:
        self.bindings: list[ast.AST] = []
        self.numbers: dict[object, int] = {}

    def bits(self, bindings: Iterable[ast.AST]) -> int:
        if isinstance(bindings, Crowd):
            return bindings.bits
        bits = 0
        for binding in bindings:
            if binding not in self.numbers:
                self.numbers[binding] = len(self.bindings)
                self.bindings.append(binding)
            bits |= 1 << self.numbers[binding]
        return bits


class Crowd(Sequence[ast.AST]):
    """More than `MAX_BINDINGS` bindings, exactly. Joining, counting and looking one up do not go through them."""

    def __init__(self, numbering: Numbering, *groups: Iterable[ast.AST]) -> None:
        self.numbering = numbering
        self.bits = 0
        for group in groups:
            self.bits |= numbering.bits(group)

    def __len__(self) -> int:
        return self.bits.bit_count()

    def __contains__(self, binding: object) -> bool:
        number = self.numbering.numbers.get(binding)
        return number is not None and bool(self.bits >> number & 1)

    def __iter__(self) -> Iterator[ast.AST]:
        return compress(self.numbering.bindings, map("1".__eq__, reversed(f"{self.bits:b}")))

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]
