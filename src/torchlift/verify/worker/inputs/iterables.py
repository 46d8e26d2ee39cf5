"""What callers pass in the place of a list."""

from __future__ import annotations

import itertools
from typing import Any, Iterator


class OneShot:
    """An iterator that keeps its items, so that what was done to them can be compared."""

    def __init__(self, items: list[Any]) -> None:
        self.items = items
        self._rest = iter(items)

    def __iter__(self) -> OneShot:
        return self

    def __next__(self) -> Any:
        return next(self._rest)


class Reshuffling:
    """Each pass starts one item later."""

    def __init__(self, items: list[Any]) -> None:
        self.items = items
        self._passes = itertools.cycle(range(len(items)))

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        start = next(self._passes)
        return iter(self.items[start:] + self.items[:start])
