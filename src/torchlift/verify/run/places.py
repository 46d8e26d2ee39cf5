"""Changes the places that a worker's reply names, wherever in it they are."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar, cast

from torchlift.source.cells import locate
from torchlift.verify.changes.naming import is_notebook_in_worker
from torchlift.verify.worker.protocol.failures import Failure, Place
from torchlift.verify.worker.protocol.inputs import Spec
from torchlift.verify.worker.protocol.snapshots import Composite, Literal, Numbers

T = TypeVar("T")
Part = TypeVar("Part")


def with_lines_moved(reply: T, moves: Mapping[Place, Place], files: Mapping[str, str]) -> T:
    """A place that is not among the `moves`, such as the mark of an expression, only follows its file."""

    def moved(place: Place) -> Place:
        return moves.get(place) or Place(files.get(place.file, place.file), place.line)

    return cast(T, with_each(reply, Place, moved))


def with_cells_named(reply: T, sources: Mapping[str, str]) -> T:
    """Each failure in a notebook is placed in its cell."""
    notebooks = {file: text for file, text in sources.items() if is_notebook_in_worker(file)}

    def in_cell(failure: Failure) -> Failure:
        if failure.place is None or failure.place.file not in notebooks:
            return failure
        cell, line = locate(notebooks[failure.place.file], failure.place.line)
        return replace(failure, place=Place(failure.place.file.removesuffix(".py"), line), cell=cell)

    return with_each(reply, Failure, in_cell) if notebooks else reply


def with_each(value: Any, kind: type[Part], change: Callable[[Part], Part]) -> Any:
    if isinstance(value, Numbers | Literal | Composite | Spec):  # they name no place, and a network has thousands
        return value
    if is_dataclass(value) and not isinstance(value, type):
        parts = {each.name: with_each(getattr(value, each.name), kind, change) for each in fields(value)}
        value = replace(value, **parts)
    elif type(value) in (list, tuple, set, frozenset):
        value = type(value)(with_each(item, kind, change) for item in value)
    elif isinstance(value, dict):
        value = {key: with_each(item, kind, change) for key, item in value.items()}
    return change(value) if isinstance(value, kind) else value
