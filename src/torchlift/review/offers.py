"""What the user is asked about: one fix, or a group of fixes that only work together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchlift.rewrite.results import Diagnostic


@dataclass(frozen=True)
class Offer:
    #: Their keys and origins refer to `before`. None is of a riskier class than the first.
    fixes: Sequence[Diagnostic]
    #: The new text of each file that they change, and its present text.
    texts: Mapping[Path, str]
    before: Mapping[Path, str]
    #: It is the rule's milder fix for a finding whose first was declined.
    is_second_choice: bool = False

    @property
    def fix(self) -> Diagnostic:
        """The one that gives the offer its rule and its class."""
        return self.fixes[0]
