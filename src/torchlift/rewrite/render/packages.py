"""Tells which part of a dotted name is a module. Nothing outside the standard library is imported to find out."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import warnings
from collections.abc import Collection
from importlib.machinery import PathFinder
from pathlib import Path

from torchlift.analysis.project.files import Sources

#: In a template these are always modules, installed or not. Each loads its usual submodules itself.
USUAL_MODULES = frozenset({"torch", "numpy", "math", "collections", "collections.abc", "time"})
#: Importing these prints a poem, or opens a browser.
_JOKES = frozenset({"this", "antigravity"})


def prefixes(name: str) -> list[str]:
    """`a`, `a.b` and `a.b.c` for `a.b.c`."""
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]


def module_among(name: str, modules: Collection[str]) -> str | None:
    """The longest start of the name that is one of the modules, or a package above one."""
    known = {prefix for module in modules for prefix in prefixes(module)}
    return next((prefix for prefix in reversed(prefixes(name)) if prefix in known), None)


def project_module(name: str, sources: Sources, importer: Path) -> str | None:
    return next((prefix for prefix in reversed(prefixes(name)) if sources.locate(importer, prefix)), None)


def installed_module(name: str) -> str | None:
    """`scipy.special` for `scipy.special.expit`, and `os` for `os.path.join`, since `os` is no package."""
    root, *rest = name.split(".")
    try:
        spec = importlib.util.find_spec(root)
    except ValueError:  # it is loaded, but came from no file
        return None
    if spec is None:
        return root if root in sys.stdlib_module_names else None  # it may be for another platform
    found = root
    for part in rest:
        folders = spec.submodule_search_locations
        spec = PathFinder.find_spec(part, list(folders)) if folders else None
        if spec is None:
            break
        found += f".{part}"
    return found


def is_standard_member(name: str) -> bool:
    """True for `signal.alarm`, and false for `signal.sum`."""
    root, *rest = name.split(".")
    if not rest or root not in sys.stdlib_module_names or root in _JOKES:
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        try:
            return hasattr(importlib.import_module(root), rest[0])
        except ImportError:
            return False
