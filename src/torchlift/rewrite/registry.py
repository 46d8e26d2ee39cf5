"""Finds the installed rules, and selects among them."""

from __future__ import annotations

import difflib
import importlib
import pkgutil
from collections.abc import Iterable, Sequence
from functools import cache
from types import ModuleType

from torchlift.errors import UsageError
from torchlift.rewrite.rules import Rule

ENTRY_POINT_GROUP = "torchlift.rules"


@cache
def installed_rules() -> tuple[Rule, ...]:
    """The rules of every module or package that an installed distribution lists under the entry point."""
    from importlib.metadata import entry_points

    found: dict[str, Rule] = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            modules = list(_with_submodules(entry.load()))
        except Exception as error:
            raise UsageError(f"the rule package {entry.value!r} cannot be loaded: {error!r}") from error
        for each in (member for module in modules for member in vars(module).values() if isinstance(member, Rule)):
            if found.setdefault(each.name, each) is not each:
                raise UsageError(f"two installed rules are called {each.name!r}")
    return tuple(found[name] for name in sorted(found))


def select_rules(select: Sequence[str] = (), ignore: Sequence[str] = ()) -> list[Rule]:
    """By rule or family name; no `select` means all."""
    rules = installed_rules()
    known = sorted({name for each in rules for name in (each.name, each.family)})
    for name in (*select, *ignore):
        if name not in known:
            raise UsageError(f"no rule or family is called {name!r}{suggestion(name, known)}")
    chosen = [
        each for each in rules if each.name in select or (each.by_default and (not select or each.family in select))
    ]
    # As in Ruff, the more specific name wins.
    return [each for each in chosen if each.name not in ignore and (each.family not in ignore or each.name in select)]


def suggestion(name: str, known: Sequence[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return f"; did you mean {close[0]!r}?" if close else f"; choose from {', '.join(known)}"


def _with_submodules(module: ModuleType) -> Iterable[ModuleType]:
    yield module
    for info in pkgutil.walk_packages(getattr(module, "__path__", ()), f"{module.__name__}."):
        yield importlib.import_module(info.name)
