"""What stays the same from one turn of a loop to the next."""

from __future__ import annotations

import ast

from torchlift.analysis.syntax.tree import FUNCTIONS, dotted, find, frames


def invariant_loop(node: ast.expr) -> ast.For | ast.While | None:
    """The outermost loop around a name, or an attribute of one, that does not assign to it."""
    name, found = dotted(node), None
    for above in frames(node) if name else ():
        if isinstance(above, (*FUNCTIONS, ast.Lambda)):
            break
        if isinstance(above, ast.For | ast.While):
            stores = (each for each in find(above, ast.expr) if isinstance(getattr(each, "ctx", None), ast.Store))
            if any(f"{name}.".startswith(f"{dotted(each)}.") for each in stores):
                break
            found = above
    return found
