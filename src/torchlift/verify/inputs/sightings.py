"""Turns the places that a run of the program reported into evidence for rules."""

from __future__ import annotations

import ast
from collections.abc import Collection
from dataclasses import asdict, replace

from torchlift.analysis.libraries.drift import Drift
from torchlift.analysis.project.files import Project
from torchlift.analysis.project.sightings import Seen, Sighting, anchor_of
from torchlift.analysis.syntax.tree import Module, last_name, module_of
from torchlift.source.cells import is_notebook
from torchlift.source.tracking import follow_line
from torchlift.verify.worker.protocol.programs import Needed, NotNeeded, Raised, Spot
from torchlift.verify.worker.protocol.replies import OldRule

_EXPRESSIONS = (ast.Call, ast.Subscript, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Attribute)
_KINDS: tuple[type[ast.expr | ast.stmt], ...] = (*_EXPRESSIONS, ast.AugAssign, ast.ImportFrom, ast.Import)
#: Where Python gives only a line, an expression is told by these, or by the name of what it calls.
_KIND_OF_OPERATION = {"__getitem__": ast.Subscript, "array": ast.Subscript, "div": ast.BinOp, "__rsub__": ast.BinOp}


def note_needs(
    project: Project, needed: list[Needed], not_needed: Collection[NotNeeded], fatal: Collection[OldRule]
) -> None:
    """`project` is the version that ran. Without the `fatal` rules, it raises somewhere later."""
    for need in needed:
        if node := node_at(project, need.spot, need.operands.operation):
            is_mixed = NotNeeded(need.rule, need.spot) in not_needed
            sighting = Sighting(need.raises or need.rule in fatal, is_mixed=is_mixed, **asdict(need.operands))
            _note(project, node, Drift[need.rule.name], sighting)
    # That a division saw floats is worth knowing too: it needs no look.
    for spare in (each for each in not_needed if each.rule is OldRule.CLASSIC_DIVISION):
        if node := node_at(project, spare.spot, ""):
            _note(project, node, Drift.CLASSIC_DIVISION, Sighting(raises=False))


def note_error(project: Project, raised: Raised) -> None:
    if raised.spots and (node := node_at(project, raised.spots[0], "")):
        _note(project, node, None, Sighting(error=raised.in_full or raised.error))


def line_of_spot(project: Project, spot: Spot) -> tuple[Module, int] | None:
    """A notebook's cell is found by its text."""
    if spot.file:
        module = project.module(project.sources.root / spot.file)
        return (module, spot.line) if module else None
    wanted = spot.cell_source.splitlines()[spot.line - 1 : spot.line]
    for module in filter(None, map(project.module, sorted(filter(is_notebook, project.sources.paths)))):
        if (start := module.text.find(spot.cell_source.rstrip())) >= 0:
            return module, module.lines.line(start) + spot.line - 1
        for line in follow_line(spot.line, spot.cell_source, module.text):  # its magics are masked in our text
            if [module.lines.line_text(line)] == wanted:
                return module, line
    return None


def node_at(project: Project, spot: Spot, operation: str) -> ast.AST | None:
    place = line_of_spot(project, spot)
    if place is None:
        return None
    module, line = place
    nodes = [node for kind in _KINDS for node in module.nodes(kind) if node.lineno <= line <= (node.end_lineno or 0)]
    if spot.extent is None:
        kind = _KIND_OF_OPERATION.get(operation)
        calls = [each for each in nodes if isinstance(each, ast.Call)]
        named = [each for each in calls if last_name(each.func) == operation]
        candidates = [each for each in nodes if type(each) is kind] or named or calls
        return candidates[0] if len(candidates) == 1 else None
    column, last_line, end = spot.extent
    ending = [each for each in nodes if (each.end_lineno, each.end_col_offset) == (last_line + line - spot.line, end)]
    # Python starts a method call that spans lines at the method's name, within the node.
    around = (each for each in ending if (each.lineno, each.col_offset) <= (line, column))
    return max(around, key=lambda each: (each.lineno, each.col_offset), default=None)


def _note(project: Project, node: ast.AST, drift: Drift | None, sighting: Sighting) -> None:
    module = module_of(node)
    noted = project.sources.observed.sightings.setdefault(module.path, [])
    earlier = next((each for each in noted if each.drift is drift and each.is_at(node)), None)
    if earlier:
        noted.remove(earlier)
        sighting = _merged(earlier.sighting, sighting, drift) if drift else sighting
    noted.append(Seen(drift, sighting, module.text, type(node), anchor_of(node, module)))


def _merged(first: Sighting, second: Sighting, drift: Drift) -> Sighting:
    is_mixed = first.is_mixed or second.is_mixed
    if drift is Drift.IMPLICIT_DIMENSION:
        is_mixed |= len({len(each.shapes[0]) in (0, 1, 3) for each in (first, second)}) > 1
    if drift is Drift.CLASSIC_DIVISION:
        is_mixed |= first.raises != second.raises
    return replace(
        first,
        raises=first.raises or second.raises,
        has_graph=first.has_graph or second.has_graph,
        is_mixed=is_mixed,
        classes=tuple(sorted({*first.classes, *second.classes})) if first.classes and second.classes else (),
        is_trusted=first.is_trusted and second.is_trusted,
    )
