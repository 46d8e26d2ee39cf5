"""Lets a driver import a repository without the packages that its training step does not use."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from unittest.mock import MagicMock


def stand_in(*names: str, **attributes: object) -> None:
    """Each module gets these attributes, and a mock for any other."""

    def anything(name: str) -> MagicMock:
        if name.startswith("__"):
            raise AttributeError(name)
        return MagicMock()

    for name in names:
        sys.modules[name] = module_from_spec(ModuleSpec(name, None))
        vars(sys.modules[name]).update(attributes, __getattr__=anything)
