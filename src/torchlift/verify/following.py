"""Keeps a function's result pointing at its lines, when lines that need no verdict are added around them."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from torchlift.analysis.project.files import Project
from torchlift.source.tracking import nearest_line
from torchlift.verify.changes.naming import path_from_worker
from torchlift.verify.judge.reasons import NotRun
from torchlift.verify.judge.verdicts import FunctionResult
from torchlift.verify.run.places import with_each
from torchlift.verify.worker.protocol.failures import Place


def follow_into(result: FunctionResult, verified: Project, final: Project) -> None:
    def moved(path: Path, line: int) -> int:
        return nearest_line(line, verified.text(path), final.text(path)) if path in final.rewritten else line

    def moved_place(place: Place) -> Place:
        return Place(place.file, moved(path_from_worker(final.sources.root, place.file), place.line))

    result.line = moved(result.path, result.line)
    compilation = result.compilation = with_each(result.compilation, Place, moved_place)
    compilation.breaks = [replace(each, line=moved(each.path, each.line)) for each in compilation.breaks]
    if isinstance(result.reason, NotRun) and result.reason.line.cell is None:
        line = replace(result.reason.line, line=moved(result.path, result.reason.line.line))
        result.reason = replace(result.reason, line=line)
