"""Loaded through `sitecustomize`. It imports no library itself, and sets each up when the program imports it."""

from __future__ import annotations

import importlib.util
import random
import sys
from typing import Any, Callable

from ..protocol import wire
from . import errors
from .journal import Journal


def start(settings_file: str) -> None:
    with open(settings_file, "rb") as file:
        journal = Journal(wire.receive(file))
    rules = journal.settings.old_rules
    if rules and rules.python2:
        from .python2 import Python2

        Python2(journal, rules.python2).install()
    watch(journal, lambda: _watch_torch(journal))


def watch(journal: Journal, once_torch_is_imported: Callable[[], None]) -> None:
    errors.install(journal)
    random.seed(0)
    actions = {"numpy.random": _seed_numpy, "torch": lambda _: once_torch_is_imported()}
    sys.meta_path.insert(0, _AfterImport(actions))


def _watch_torch(journal: Journal) -> None:
    from . import layers

    layers.install(journal)


def _seed_numpy(module: Any) -> None:
    module.seed(0)
    unseeded = getattr(module, "default_rng", None)
    if unseeded:
        seeds = random.Random(0)
        module.default_rng = lambda seed=None: unseeded(seeds.getrandbits(32) if seed is None else seed)


class _AfterImport:
    def __init__(self, actions: dict[str, Callable[[Any], None]]) -> None:
        self._actions = actions
        self._is_asking = False

    def find_spec(self, name: str, *_: Any, **__: Any) -> Any:
        if name not in self._actions or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def executed(module: Any) -> None:
                execute(module)
                self._actions.pop(name, lambda _: None)(module)

            spec.loader.exec_module = executed
        return spec
