import ast

from torchlift.api import Context, Finding, Fix, Severity, parent, replace, rule
from torchlift_codemods.api._renames import REMOVED, SIX_BINDINGS


@rule(ast.ImportFrom, ast.Import)
def api_import(statement: ast.ImportFrom | ast.Import, context: Context) -> Finding | None:
    """An import that raises today: `torch._six`, or an abstract class from `collections`.

    Every name keeps its meaning, so that other files which import it from this one still work.

    Before:
        def first(x: torch.Tensor):
            from collections import Iterable, OrderedDict
            from torch._six import inf, string_classes
            return isinstance(x, (Iterable, OrderedDict, string_classes)), x.clamp(max=inf)
    After (safe):
        def first(x: torch.Tensor):
            from collections import OrderedDict
            from collections.abc import Iterable
            from math import inf
            string_classes = (str, bytes)
            return isinstance(x, (Iterable, OrderedDict, string_classes)), x.clamp(max=inf)
    """
    lines: list[str] | None
    if isinstance(statement, ast.Import):
        is_six = [(alias.name, alias.asname) for alias in statement.names] == [("torch._six", None)]
        lines = ["import torch"] if is_six else []
    elif statement.level or statement.module not in ("collections", "torch._six", "fractions"):
        return None
    else:
        lines = _six(statement) if statement.module == "torch._six" else _moved(statement)
    if lines == [] or isinstance(parent(statement), ast.Try | ast.ExceptHandler | ast.If):
        return None  # one that is tried, or chosen by version, has its fallback
    message = f"`{context.source(statement)}` raises, since that was removed"
    return Finding(message, Severity.CRASH, Fix([replace(statement, "\n".join(lines))]) if lines else None)


def _six(statement: ast.ImportFrom) -> list[str] | None:
    if any(alias.name not in SIX_BINDINGS for alias in statement.names):
        return None
    lines = [SIX_BINDINGS[alias.name].format(alias.asname or alias.name) for alias in statement.names]
    plain = (
        line.removesuffix(f" as {words[-1]}") if (words := line.split())[-3:-1] == [words[-1], "as"] else line
        for line in lines
    )
    return sorted(plain, key=lambda line: " = " in line)


def _moved(statement: ast.ImportFrom) -> list[str]:
    by_module: dict[str, list[str]] = {str(statement.module): []}
    for alias in statement.names:
        module = REMOVED.get(f"{statement.module}.{alias.name}", f"{statement.module}.").rpartition(".")[0]
        by_module.setdefault(module, []).append(ast.unparse(alias))
    lines = [f"from {module} import {', '.join(names)}" for module, names in by_module.items() if names]
    return lines if len(by_module) > 1 else []
