"""Runs a notebook's cells from top to bottom, with no Jupyter. Magics and shell lines are passed over."""

from __future__ import annotations

import ast
import os
import sys

from ..sandbox.magics import WithoutMagics
from .python2 import with_old_meanings


def run(notebook: str, cells: str) -> None:
    """`cells` is a file with the joined text, whose lines are those that the main process knows the notebook by."""
    with open(cells, encoding="utf-8") as file:
        tree = WithoutMagics().visit(with_old_meanings(ast.parse(file.read(), notebook), notebook))
    os.chdir(os.path.dirname(notebook))
    sys.argv[:] = [notebook]
    namespace = vars(sys.modules["__main__"])
    namespace.clear()
    namespace.update(__name__="__main__", display=print)
    exec(compile(tree, notebook, "exec", dont_inherit=True), namespace)
