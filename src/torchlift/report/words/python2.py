"""What a conversion from Python 2 leaves open, in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from torchlift.analysis.libraries.drift import Drift
from torchlift.report.outcome import Outcome
from torchlift.report.text import counted
from torchlift.rewrite.results import Diagnostic


def conversion_remarks(outcome: Outcome, fixes: Sequence[Diagnostic]) -> Iterator[str]:
    """`fixes` are those that took the code from Python 2 to 3."""
    if outcome.functions or outcome.program:
        yield (
            f"  No function's verdict covers the {counted(len(fixes), 'fix')} for Python 2: "
            "the original needs the same in order to run."
        )
    if undecided := sum(each.rule == Drift.CLASSIC_DIVISION.rule for each in outcome.remaining):
        yield (
            f"  {counted(undecided, 'division')} may have rounded down in Python 2. Look now: "
            "in converted code, nothing shows that it was Python 2."
        )
