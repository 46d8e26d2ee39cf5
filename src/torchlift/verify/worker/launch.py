"""Loads this folder as a package of its own, with no need for torchlift. Started by path, it serves jobs."""

import importlib
import importlib.util
import os
import sys
from typing import Any

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def load(module: str) -> Any:
    spec = importlib.util.spec_from_file_location(
        "torchlift_worker", os.path.join(_FOLDER, "__init__.py"), submodule_search_locations=[_FOLDER]
    )
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{spec.name}.{module}")


if __name__ == "__main__":
    sys.path = [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER]
    load("server").serve()
