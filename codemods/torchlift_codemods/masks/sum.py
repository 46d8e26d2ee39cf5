import ast

from torchlift.api import (
    Context,
    Cost,
    Finding,
    Fix,
    FixClass,
    Reference,
    Severity,
    call_taking,
    last_name,
    literal,
    method_call,
    parent,
    replace,
    rule,
)
from torchlift_codemods.masks._uses import final_readers, is_built_as_mask
from torchlift_codemods.masks.subtraction import is_boolean_tensor

_METHODS = {"eq": ast.Eq, "ne": ast.NotEq, "gt": ast.Gt, "ge": ast.GtE, "lt": ast.Lt, "le": ast.LtE}
_MIRRORED = {ast.Gt: ast.Lt, ast.Lt: ast.Gt, ast.GtE: ast.LtE, ast.LtE: ast.GtE}
#: With these, 1 and 2 fall on the same side of a threshold of 1.
_BLIND_AT_ONE = (ast.GtE, ast.Lt)


@rule(ast.BinOp, cost=Cost.HIGH)
def masks_sum(node: ast.BinOp, context: Context) -> Finding | None:
    """Adding comparison masks used to count. Now it is a logical or, so `== 2` is never true.

    Before:
        def overlap(x: torch.Tensor, y: torch.Tensor):
            return (((x > 0) + (y > 0)) == 2).sum()
    After (repair):
        def overlap(x: torch.Tensor, y: torch.Tensor):
            return ((x > 0) & (y > 0)).sum()

    Before:
        def majority(x: torch.Tensor):
            votes = (x > 0) + (x.abs() > 1) + (x < 2)
            return votes >= 2
    After (repair):
        def majority(x: torch.Tensor):
            votes = (x > 0).long() + (x.abs() > 1) + (x < 2)
            return votes >= 2

    A total of such a sum may have been meant either way.

    Reports:
        def total(x: torch.Tensor, y: torch.Tensor):
            return ((x > 0) + (y > 0)).sum()

    Leaves alone:
        def either(x: torch.Tensor, y: torch.Tensor):
            return ((x > 0) + (y > 0)).gt(0)
    """
    above = parent(node)
    if not isinstance(node.op, ast.Add) or (
        isinstance(above, ast.BinOp) and isinstance(above.op, ast.Add) and above.left is node
    ):
        return None
    if not is_built_as_mask(node.right, context) and not _threshold_test(node):
        return None
    terms: list[ast.expr] = [node]
    while isinstance(first := terms[0], ast.BinOp) and isinstance(first.op, ast.Add):
        terms[:1] = [first.left, first.right]
    if any(isinstance(term, ast.Constant) for term in terms) or not all(
        is_boolean_tensor(t, node, context) for t in terms
    ):
        return None
    readers = final_readers(node, context) or []
    tests = [found for reader in readers if (found := _threshold_test(reader))]
    if any(limit > 1 or (limit == 1 and operator not in _BLIND_AT_ONE) for _, operator, limit in tests):
        change = replace(terms[0], "$m.long()", m=terms[0])
        test, operator, limit = tests[0]
        needs_all = limit == (len(terms) - 1 if operator is ast.Gt else len(terms)) and operator in (
            ast.Eq,
            ast.GtE,
            ast.Gt,
        )
        if readers == [node] and needs_all:
            change = replace(
                test, " & ".join(f"$m{n}" for n in range(len(terms))), **{f"m{n}": t for n, t in enumerate(terms)}
            )
        fix = Fix([change], FixClass.REPAIR, "the masks are counted again", reference=Reference.BYTE_MASKS)
        return Finding("`+` on boolean masks is a logical or, so this sum never exceeds 1", Severity.WRONG_RESULT, fix)
    if any((method_call(reader) or ("",))[0] in ("sum", "cumsum") for reader in readers):
        return Finding("`+` on boolean masks counted before PyTorch 1.2; write `|` for or, or `.long()` to count")
    return None


def _threshold_test(reader: ast.expr) -> tuple[ast.expr, type[ast.cmpop], float] | None:
    """The comparison of this expression with a constant, read from left to right."""
    above, called, taker = parent(reader), method_call(reader), call_taking(reader)
    test: ast.expr
    operator: type[ast.cmpop]
    if isinstance(above, ast.Compare) and len(above.ops) == 1:
        test, operator, other = above, type(above.ops[0]), above.comparators[0]
        if other is reader:
            operator, other = _MIRRORED.get(operator, operator), above.left
    elif called and called[0] in _METHODS and len(called[1].args) == 1:
        test, operator, other = called[1], _METHODS[called[0]], called[1].args[0]
    elif taker and taker[1] == 0 and last_name(taker[0].func) in _METHODS and len(taker[0].args) == 2:
        test, operator, other = taker[0], _METHODS[last_name(taker[0].func) or ""], taker[0].args[1]
    else:
        return None
    limit = literal(other)
    return (test, operator, limit) if isinstance(limit, int | float) else None
