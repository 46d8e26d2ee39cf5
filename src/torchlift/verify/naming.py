"""What the worker calls the project's files. It imports only `.py` files, so a notebook goes by such a name there."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from torchlift.source.cells import NOTEBOOK_SUFFIX, is_notebook, locate

_AS_MODULE = f"{NOTEBOOK_SUFFIX}.py"


def name_in_worker(root: Path, path: Path) -> str:
    return path.relative_to(root).as_posix() + ".py" * is_notebook(path)


def path_from_worker(root: Path, name: str) -> Path:
    return root / (name.removesuffix(".py") if name.endswith(_AS_MODULE) else name)


def with_cells_named(reply: Any, sources: Mapping[str, str]) -> Any:
    """The reply, with each place in a notebook that its messages give as a cell and a line in it."""
    notebooks = {PurePosixPath(name).name: text for name, text in sources.items() if name.endswith(_AS_MODULE)}
    if not notebooks:
        return reply
    places = re.compile(rf"({'|'.join(map(re.escape, notebooks))}):(\d+)")

    def in_cell(place: re.Match[str]) -> str:
        cell, line = locate(notebooks[place[1]], int(place[2]))
        return f"{place[1].removesuffix('.py')}:cell {cell}:{line}"

    def translated(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: translated(value) for key, value in part.items()}
        if isinstance(part, list):
            return [translated(each) for each in part]
        return places.sub(in_cell, part) if isinstance(part, str) else part

    return translated(reply)
