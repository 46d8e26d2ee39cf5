"""Whether the users of a tensor of zeros and ones need numbers, booleans, or take either."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from torchlift.api import Context, Kind, call_taking, function_of, last_name, method_call, parent, vocabulary
from torchlift_codemods.masks._uses import final_readers, mask_taker

#: These give the same for booleans as for zeros and ones.
_TAKE_EITHER = vocabulary.COMPARISONS | vocabulary.METADATA | vocabulary.CONVERTING | vocabulary.NEW_FACTORIES
_TAKE_EITHER |= vocabulary.words("sum cumsum prod cumprod any all nonzero count_nonzero where div")
#: These give booleans for booleans, so what is done with their result decides.
_PASS_ON = vocabulary.RESHAPING | vocabulary.JOINING | vocabulary.REARRANGING | vocabulary.words("mul clone triu tril")
_BITWISE = ast.BitAnd | ast.BitOr | ast.BitXor | ast.Invert


@dataclass
class Users:
    #: Where booleans would raise, or give another result.
    counting: list[ast.expr] = field(default_factory=list)
    #: Where only booleans will do.
    masking: list[ast.expr] = field(default_factory=list)


def users_of(node: ast.expr, context: Context) -> Users:
    """Follows the tensor through names, views, products, and the functions of its file."""
    users, pending = Users(), [node]
    for current in pending:
        for reader in final_readers(current, context) or ():
            if mask_taker(reader, context) or isinstance(getattr(parent(reader), "op", None), _BITWISE):
                users.masking.append(reader)
            elif (onward := _onward(reader, context)) is not None:
                pending += [each for each in onward if each not in pending and _file_of(each) is _file_of(node)]
            elif isinstance(getattr(reader, "ctx", ast.Load()), ast.Load):
                users.counting.append(reader)
    return users


def _onward(reader: ast.expr, context: Context) -> list[ast.expr] | None:
    """The expressions that are boolean if this one is. None if it must not be."""
    above = parent(reader)
    match above:
        case ast.BinOp(left, ast.Mult(), right):
            other = context.value(left if right is reader else right)
            return [above] if other.dtype in ("bool", None) else []
        case ast.BinOp(left, ast.Add(), right):
            return [] if context.value(left if right is reader else right).is_floating else None
        case ast.BinOp(op=operator) | ast.AugAssign(op=operator) | ast.UnaryOp(operator):
            return [] if isinstance(operator, ast.Mult | ast.Div | ast.Not) else None
        case ast.Return() if function := function_of(above):
            return [*context.callers(function)]
        case ast.List() | ast.Tuple() if taker := call_taking(above):
            return [taker[0]] if last_name(taker[0].func) in vocabulary.JOINING else []
    if called := method_call(reader):
        return _through_operator(called[0], called[1])
    taker = call_taking(reader)
    if taker is None:
        return []
    call, place = taker
    if callee := context.callee(call):
        names = [each for each in callee.args.args if each.arg not in ("self", "cls")]
        given = (each for index, each in enumerate(names) if place in (index, each.arg))
        return [read for each in given for read in context.readers(each) or ()]
    is_method = isinstance(call.func, ast.Attribute) and context.value(call.func.value).may_be(Kind.TENSOR)
    is_ours = is_method or (context.resolve(call.func) or "").startswith("torch.")
    return _through_operator(last_name(call.func) or "", call) if is_ours and "mask" not in str(place) else []


def _through_operator(name: str, call: ast.Call) -> list[ast.expr] | None:
    name = name.rstrip("_")
    if name in _PASS_ON:
        return [call]
    return [] if name in _TAKE_EITHER or name not in vocabulary.OPERATIONS else None


def _file_of(node: ast.AST) -> ast.AST:
    while (above := parent(node)) is not None:
        node = above
    return node
