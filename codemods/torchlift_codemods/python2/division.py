import ast

from torchlift.api import (
    Certainty,
    Change,
    Context,
    Drift,
    Finding,
    Fix,
    FixClass,
    Severity,
    call_taking,
    last_name,
    parent,
    replace,
    rule,
    vocabulary,
)
from torchlift_codemods.python2._findings import has_old_meanings
from torchlift_codemods.python2._operands import is_float, is_integer, was_rounded

Division = ast.BinOp | ast.AugAssign
_ROUNDED = "in Python 2, `/` on integers rounded down"
_TAKE_INTEGERS = vocabulary.words(
    "range xrange view reshape expand narrow zeros ones randn Linear Conv1d Conv2d Conv3d ConvTranspose2d "
    "BatchNorm1d BatchNorm2d LSTM GRU RNN LSTMCell GRUCell Embedding"
)
_SIZES = vocabulary.words(
    "input_size hidden_size in_features out_features in_channels out_channels kernel_size stride padding embedding_dim"
)


@rule(ast.BinOp, ast.AugAssign)
def python2_division(node: Division, context: Context) -> Finding | None:
    """In Python 2, `/` on two integers rounded down, unless the file imported `division` from `__future__`.

    It becomes `//` where the source proves both to be integers, or where `migrate --run` saw only integers.

    Before:
        def halves(items):
            middle = len(items) / 2
            return [items[i] for i in xrange(middle)], items[middle:]
    After (safe):
        def halves(items):
            middle = len(items) // 2
            return [items[i] for i in xrange(middle)], items[middle:]

    With a float or a tensor on either side there is nothing to do. Any other is left to you.

    Reports:
        def shares(total, parts):
            return [total / parts for _ in xrange(parts)]
    """
    if not isinstance(node.op, ast.Div) or not context.python2.rounded_down(node):
        return None
    left, right = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
    if was_rounded(left, context) or was_rounded(right, context):
        return None
    change = _floored(node, left, right)
    if sighting := context.seen(node, Drift.CLASSIC_DIVISION):
        if sighting.is_mixed:
            return Finding(f"{_ROUNDED}, and the run divided both integers and floats here", Severity.WRONG_RESULT)
        if not sighting.raises:
            return None
        fix = Fix([change], FixClass.REPAIR, "the run divided only integers here", restores=Drift.CLASSIC_DIVISION)
        # Where the code may have been moved to Python 3 in part, its owner has to ask for this.
        is_doubtful = context.python2.certainty is Certainty.ASSUMED
        return Finding(_ROUNDED, Severity.WRONG_RESULT if is_doubtful else Severity.CRASH, fix)
    if isinstance(left, ast.Name) and isinstance(node, ast.AugAssign):
        left = context.value_before(left) or left
    if is_float(left, context) or is_float(right, context):
        return None
    are_integers = is_integer(left, context) and is_integer(right, context)
    raises = isinstance(node, ast.BinOp) and any(map(_must_be_whole, context.readers(node) or ()))
    if are_integers and (raises or context.python2.certainty is Certainty.PROVEN):
        fix = Fix([change], restores=Drift.CLASSIC_DIVISION)
        return Finding(_ROUNDED, Severity.CRASH if raises else Severity.WRONG_RESULT, fix)
    if not raises and not has_old_meanings(context):
        return None
    if raises and _is_whole_or_raises(node):
        fix = Fix([change], restores=Drift.CLASSIC_DIVISION)
        return Finding(f"{_ROUNDED}, and only an integer will do here", Severity.CRASH, fix)
    has_run = context.was_seen(Drift.CLASSIC_DIVISION)
    advice = "the run did not get here" if has_run else "`migrate --run` sees what they are"
    return Finding(f"{_ROUNDED}; write `//` if these are integers ({advice})", Severity.WRONG_RESULT)


def _floored(node: Division, left: ast.expr, right: ast.expr) -> Change:
    return replace(node, "$a // $b" if isinstance(node, ast.BinOp) else "$a //= $b", a=left, b=right)


def _is_whole_or_raises(quotient: Division) -> bool:
    """A quotient that is at once a size or a slice's end was an integer, or Python 2 raised too."""
    return isinstance(quotient, ast.BinOp) and _must_be_whole(quotient)


def _must_be_whole(node: ast.expr) -> bool:
    while isinstance(above := parent(node), ast.BinOp) and isinstance(above.op, ast.Add | ast.Sub | ast.Mult):
        node = above
    if isinstance(above, ast.Slice):
        return True
    taker = call_taking(node)
    if taker is None or last_name(taker[0].func) not in _TAKE_INTEGERS:
        return False
    return isinstance(taker[1], int) or taker[1] in _SIZES
