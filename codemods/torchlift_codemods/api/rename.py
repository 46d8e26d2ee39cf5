import ast

from torchlift.api import Context, Finding, Fix, Severity, frames, replace, rule
from torchlift_codemods.api._fallbacks import unless_chosen_by_version
from torchlift_codemods.api._renames import DEPRECATED, REMOVED

_NAMES = {name.rpartition(".")[2] for name in (*REMOVED, *DEPRECATED)}


@rule(ast.Attribute, ast.Name, named=_NAMES)
@unless_chosen_by_version
def api_rename(node: ast.Attribute | ast.Name, context: Context) -> Finding | None:
    """A name that was removed or deprecated, and lives on under another.

    This covers `nn.init.normal` and its like, `clip_grad_norm`, `F.upsample`, `F.sigmoid`, `functorch`, `np.float`,
    `np.Inf` and `collections.Iterable`.

    Before:
        def reset(layer: nn.Linear):
            nn.init.xavier_uniform(layer.weight)
            return np.zeros(2, dtype=np.float)
    After (safe):
        def reset(layer: nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            return np.zeros(2, dtype=float)
    """
    name = context.resolve(node) if isinstance(node.ctx, ast.Load) else None
    new = REMOVED.get(name or "") or DEPRECATED.get(name or "")
    # `api-import` mends the import of a removed name, after which it works as it stands.
    if name is None or new is None or (name in REMOVED and isinstance(node, ast.Name)):
        return None
    fix = Fix([replace(node, new)])
    if isinstance(node, ast.Attribute) and new == f"{name}_":
        # The user's own way to the package is kept, though another import may give a shorter one.
        fix = Fix([replace(node, f"$package.{node.attr}_", package=node.value)])
    if name not in REMOVED:
        severity = Severity.GRAPH_BREAK if ".init." in name else Severity.STYLE
        return Finding(f"`{context.source(node)}` is deprecated; it is `{new}` now", severity, fix)
    if any(isinstance(above, ast.Try) and _is_fallback(above) for above in frames(node)):
        return None
    return Finding(f"`{context.source(node)}` was removed; it is `{new}` now", Severity.CRASH, fix)


def _is_fallback(attempt: ast.Try) -> bool:
    """`try: ... except AttributeError:` around the name shows that its author knew."""
    return any(
        handler.type is not None and "AttributeError" in ast.unparse(handler.type) for handler in attempt.handlers
    )
