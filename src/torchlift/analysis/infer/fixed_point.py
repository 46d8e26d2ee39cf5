"""Remembers values that may depend on themselves, through loops and recursion."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from torchlift.analysis.values import NOTHING, UNKNOWN, Value, join

#: With `MAX_NESTING`, this decides the recursion limit that the fronts set.
_MAX_DEPTH = 120
_MAX_ROUNDS = 6


class FixedPoint:
    """A value met again while it is being worked out counts as what the previous round found for it.

    The first round starts from nothing, and a query is repeated until its values hold still.
    """

    def __init__(self) -> None:
        #: What no later round can change.
        self.settled: dict[Hashable, Value] = {}
        self._round: dict[Hashable, Value] = {}
        self._assumed: dict[Hashable, Value] = {}
        #: What is being worked out, and whether it was met again meanwhile.
        self._active: dict[Hashable, bool] = {}
        self._unsettled: list[Hashable] = []
        #: How often a value was used that a later round may change.
        self._provisional_uses = 0

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        known = self.settled.get(key)
        if known is None and (known := self._round.get(key)) is not None:
            self._provisional_uses += 1
        if known is None:
            known = self._within_query(key, compute) if self._active else self._query(key, compute)
        return known if known.kinds or self._active else UNKNOWN

    def has_met(self, key: Hashable) -> bool:
        """Then `get` answers without working anything out."""
        return key in self.settled or key in self._round or key in self._active

    def _query(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        try:
            for _ in range(_MAX_ROUNDS):
                self._round, self._unsettled = {}, []
                value = self._within_query(key, compute)
                if not self._unsettled:
                    self.settled.update({k: v for k, v in self._round.items() if v.kinds or k is key})
                    return value
            # Giving up on the cycles too spares every later query that leads into them the same rounds.
            self.settled.update(dict.fromkeys([key, *self._unsettled], UNKNOWN))
            return UNKNOWN
        finally:
            self._round, self._assumed, self._active = {}, {}, {}

    def _within_query(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key in self._active:
            self._active[key] = True
            self._provisional_uses += 1
            return self._assumed.get(key, NOTHING)
        if len(self._active) > _MAX_DEPTH:
            return UNKNOWN
        self._active[key], uses_before = False, self._provisional_uses
        value = compute()
        if self._active.pop(key):
            before = self._assumed.get(key, NOTHING)
            self._assumed[key] = value = join([before, value])
            if value != before:
                self._unsettled.append(key)
        if value.kinds and self._provisional_uses == uses_before:
            self.settled[key] = value
        else:
            self._round[key] = value
        return value
