"""How the rules of this family report."""

from __future__ import annotations

from torchlift.api import Certainty, Change, Context, Drift, Finding, Fix, Severity


def renamed(message: str, *changes: Change, severity: Severity = Severity.CRASH) -> Finding:
    """For what Python 3 spells otherwise. With no changes it is manual."""
    return Finding(message, severity, Fix(changes, restores=Drift.PYTHON2_NAME) if changes else None)


def has_old_meanings(context: Context) -> bool:
    """Whether code that runs on both Pythons is to do what Python 2 did. A few old names alone do not show that."""
    if context.python2.certainty in (Certainty.PROVEN, Certainty.LIKELY):
        return True
    return context.was_seen(Drift.CLASSIC_DIVISION) or context.was_seen(Drift.EAGER_LIST)
