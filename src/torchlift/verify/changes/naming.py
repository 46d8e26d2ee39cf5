"""What the worker calls the project's files. It imports only `.py` files, so a notebook goes by such a name there."""

from __future__ import annotations

from pathlib import Path

from torchlift.source.cells import NOTEBOOK_SUFFIX, is_notebook

_AS_MODULE = f"{NOTEBOOK_SUFFIX}.py"


def name_in_worker(root: Path, path: Path) -> str:
    name = path.relative_to(root).as_posix()
    return f"{name}.py" if is_notebook(path) else name


def is_notebook_in_worker(name: str) -> bool:
    return name.lower().endswith(_AS_MODULE)


def path_from_worker(root: Path, name: str) -> Path:
    return root / (name.removesuffix(".py") if is_notebook_in_worker(name) else name)
