"""Fits a finding to the PyTorch that the code is to run on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchlift.analysis.libraries.arrivals import ARRIVALS
from torchlift.analysis.project.requirements import Version, version_text
from torchlift.rewrite.changes import Code, Hole
from torchlift.rewrite.rules import Finding, Fix, Rule, Severity

_LAST_ARRIVAL = max(each.since for each in ARRIVALS)


def fitted(finding: Finding, rule: Rule, target: Version | None) -> Finding | None:
    """With older spellings, or without the fixes that have none. None where only the newer torch makes it a finding."""
    if target is None or finding.fix is None or target >= max(_LAST_ARRIVAL, rule.needs_torch):
        return finding
    offered = [each for each in (finding.fix, finding.fallback) if each]
    fits = [_respelled(each, target) for each in offered if torch_needed(each, rule) <= target]
    if fits:
        return replace(finding, fix=fits[0], fallback=fits[1] if fits[1:] else None)
    if finding.severity is Severity.STYLE:
        return None
    needed = min(torch_needed(each, rule) for each in offered)
    why = f"its fix needs torch {version_text(needed)}, and the target is {version_text(target)}"
    return replace(finding, message=f"{finding.message}; {why}", fix=None, fallback=None)


def torch_needed(fix: Fix, rule: Rule) -> Version:
    text = "\n".join(template for change in fix.changes for template in _templates(change.code))
    return max([rule.needs_torch, *(each.since for each in ARRIVALS if each.spelling in text and not each.older)])


def _templates(hole: Hole | object) -> Iterator[str]:
    if isinstance(hole, Code):
        yield hole.template
        yield from _templates([*hole.holes.values()])
    elif isinstance(hole, list | tuple):
        for each in hole:
            yield from _templates(each)


def _respelled(fix: Fix, target: Version) -> Fix:
    older = {each.spelling: each.older for each in ARRIVALS if each.older and each.since > target}
    if not older:
        return fix
    return replace(fix, changes=[replace(change, code=_with(change.code, older)) for change in fix.changes])


def _with(code: Code, older: dict[str, str]) -> Code:
    template, holes = code.template, dict(code.holes)
    for spelling, substitute in older.items():
        template = template.replace(spelling, substitute)
    for name, hole in code.holes.items():
        if isinstance(hole, Code):
            holes[name] = _with(hole, older)
        elif isinstance(hole, list | tuple):
            holes[name] = [_with(each, older) if isinstance(each, Code) else each for each in hole]
    return Code(template, holes)
