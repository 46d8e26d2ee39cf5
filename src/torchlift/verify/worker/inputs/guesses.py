"""What to try in a slot: its hints, and then whatever is often passed."""

from __future__ import annotations

import re

from ..protocol.inputs import (
    SIDE,
    Constant,
    DictSpec,
    FloatSpec,
    Hint,
    Hints,
    LayerSpec,
    ListSpec,
    ObjectSpec,
    Spec,
    TensorSpec,
)

_ANYTHING: list[Spec] = [
    TensorSpec(),
    Constant(SIDE),
    FloatSpec(),
    ListSpec(),
    Constant([SIDE, SIDE]),
    ObjectSpec(),
    LayerSpec("Linear"),
    Constant(False),
    TensorSpec(is_array=True),
    Constant(None),
    DictSpec(),
]


def candidates(hints: Hints, slot: str) -> list[Hint]:
    """Best first."""
    general = re.sub(r"\[\d+\]", "[]", slot)
    attribute = re.search(r"\.\w+(\[\])*$", general)
    known = hints.get(slot) or hints.get(general) or (hints.get(attribute.group()) if attribute else None) or []
    if any(hint.is_sure for hint in known):
        return known
    # An attribute that nothing is known about is most often a setting.
    # So is an argument of a constructor that the project does not hold.
    guesses = [Constant(SIDE), *_ANYTHING] if (attribute or re.search(r":\w+$", slot)) and not known else _ANYTHING
    return known + [Hint(spec) for spec in guesses if all(spec != hint.spec for hint in known)]
