"""Spells a write so that it reaches the indexed tensor, and is safe for its aliases and for autograd."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from torchlift.api import (
    Change,
    Code,
    Context,
    Kind,
    code,
    insert_before,
    keyword,
    last_name,
    literal,
    parent,
    replace,
    same_tree,
    statement_of,
    vocabulary,
)
from torchlift_codemods._selection import is_full_mask, may_repeat
from torchlift_codemods._shared import all_arguments, is_sure

_OPERATORS = {"add_": "+", "sub_": "-", "mul_": "*", "div_": "/"}
_INIT_FILLS = {"zeros_": "0", "ones_": "1"}


@dataclass(frozen=True)
class LostWrite:
    statement: ast.stmt
    #: The indexing that makes the copy.
    selection: ast.Subscript
    #: The in-place call made directly on the copy, if the write is just that.
    call: ast.Call | None


def write_back(write: LostWrite, context: Context) -> list[Change] | None:
    base = write.selection.value
    tracked = context.value(base).grad and not context.is_without_grad(base)
    is_leaf = tracked and _is_leaf(base, context)
    is_private = context.is_private(base) and not is_leaf
    if is_private and (rebound := _rebound(write, context)):
        return [replace(write.statement, rebound)]
    fill = _fill_value(write, context)
    index: tuple[ast.expr | Code, list[Change]] | None = write.selection.slice, []
    if not fill and not context.is_pure(write.selection.slice):
        index = context.named(write.selection.slice, "index", "picked")
    if index is None or not (fill or context.is_pure(base)):
        return None
    body, changes = _in_place(write, index[0], context)
    if is_leaf:
        body = code("with torch.no_grad():\n    " + body.template.replace("\n", "\n    "), **body.holes)
    elif tracked and (made := _saved_output(base, context)):
        # The operation that made this tensor needs its old values for the backward pass.
        changes.append(replace(made, "$x.clone()", x=made))
    elif tracked and is_private and _was_computed_with(base, context):
        changes.append(insert_before(write.statement, "$x = $x.clone()", x=base))
    return [*index[1], *changes, replace(write.statement, body)]


def _fill_value(write: LostWrite, context: Context) -> ast.expr | Code | None:
    if write.call is None:
        return None
    method = last_name(write.call.func) or ""
    is_function = context.resolve(write.call.func) is not None
    given = write.call.args[1:] if is_function else write.call.args
    if method in ("fill_", "constant_", "constant"):
        return given[0] if given else keyword(write.call, "value") or keyword(write.call, "val")
    return code(_INIT_FILLS.get(method, "0")) if method in ("zero_", *_INIT_FILLS) else None


def _rebound(write: LostWrite, context: Context) -> Code | None:
    """Only this name refers to the tensor, so a new one can take its place."""
    base, mask, call = write.selection.value, write.selection.slice, write.call
    if call is None or not is_full_mask(write.selection, context):
        return None
    value, fill = context.value(base), _fill_value(write, context)
    # `where` promotes: an integer tensor and 0.5 would give floats.
    is_floating = value.is_floating and is_sure(value)
    if fill is not None:
        is_number = isinstance(fill, Code) or context.value(fill).only(Kind.NUMBER)
        template = "$x = torch.where($m, $v, $x)" if is_floating and is_number else "$x = $x.masked_fill($m, $v)"
        return code(template, x=base, m=mask, v=fill)
    operator = _OPERATORS.get(last_name(call.func) or "")
    if (
        operator
        and is_floating
        and len(all_arguments(call)) == 1
        and context.value(all_arguments(call)[0]).only(Kind.NUMBER)
    ):
        return code(f"$x = torch.where($m, $x {operator} $v, $x)", x=base, m=mask, v=call.args[0])
    return None


def _in_place(write: LostWrite, index: ast.expr | Code, context: Context) -> tuple[Code, list[Change]]:
    selection, call, base = write.selection, write.call, write.selection.value
    if (fill := _fill_value(write, context)) is not None:
        template = "$x.masked_fill_($i, $v)" if is_full_mask(selection, context) else "$x[$i] = $v"
        return code(template, x=base, i=index, v=fill), []
    if call is None:
        return _through_variable(write, index, context)
    method, given = last_name(call.func) or "", all_arguments(call)
    if context.resolve(call.func):
        return code("$x[$i] = $init($x[$i], $given)", x=base, i=index, init=call.func, given=given[1:]), []
    if method in _OPERATORS and len(given) == len(call.args) == 1:
        if method in ("add_", "sub_") and may_repeat(selection.slice, context):
            return _accumulated(base, index, call.args[0], "-" if method == "sub_" else "", context), []
        return code(f"$x[$i] {_OPERATORS[method]}= $v", x=base, i=index, v=given[0]), []
    if method in vocabulary.RANDOM_FILLS:
        value = f"torch.empty_like($x[$i]).{method}($given)"
    elif method == "copy_" and len(given) == 1:
        source, target = context.value(call.args[0]), context.value(base)
        value = "$v" if _is_part_of(call.args[0], base) or source.dtype == target.dtype == "int64" else "$v.to($x)"
        return code(f"$x[$i] = {value}", x=base, i=index, v=given[0]), []
    else:
        is_plain = method[:-1] in vocabulary.ELEMENTWISE - vocabulary.COMPARISONS - vocabulary.ARITHMETIC
        value = f"$x[$i].{method[:-1] if is_plain or method.startswith('clamp') else method}($given)"
    return code(f"$x[$i] = {value}", x=base, i=index, given=given), []


def _is_part_of(node: ast.expr, base: ast.expr) -> bool:
    return isinstance(node, ast.Subscript) and same_tree(node.value, base)


def _accumulated(base: ast.expr, index: ast.expr | Code, step: ast.expr, sign: str, context: Context) -> Code:
    """`x[i] += v` adds once for a position that `i` names twice."""
    value = context.value(step)
    amount = f"$x.new_tensor({sign}$v)" if value.only(Kind.NUMBER) else f"{sign}$v.to($x)"
    if not value.only(Kind.NUMBER | Kind.TENSOR):
        amount = f"{sign}torch.as_tensor($v).to($x)"
    return code(f"$x.index_put_(($i,), {amount}, accumulate=True)", x=base, i=index, v=step)


def _through_variable(write: LostWrite, index: ast.expr | Code, context: Context) -> tuple[Code, list[Change]]:
    selection, statement = write.selection, write.statement
    outer = parent(selection)
    if isinstance(outer, ast.Subscript) and isinstance(outer.ctx, ast.Store):
        if (joined := _joined_index(selection, outer, index, context)) is not None:
            return code("$body", body=[statement]), [replace(outer, joined)]
    name = context.unused_name(["selected", "picked"], statement)
    template = f"{name} = $x[$i]\n$body\n$x[$i] = {name}"
    return code(template, x=selection.value, i=index, body=[statement]), [replace(selection, name)]


def _joined_index(
    selection: ast.Subscript, outer: ast.Subscript, index: ast.expr | Code, context: Context
) -> Code | None:
    """`x[m][:, 0]` is `x[m, 0]`, where `m` picks along one dimension."""
    first, *rest = outer.slice.elts if isinstance(outer.slice, ast.Tuple) else [outer.slice]
    is_all = literal(first) is ... and not rest
    is_all |= isinstance(first, ast.Slice) and not (first.lower or first.upper or first.step)
    if not is_all:
        return None
    if not rest:
        return code("$x[$i]", x=selection.value, i=index)
    picked = context.value(selection.slice)
    is_flat = (picked.rank == 1 and is_sure(picked)) or (picked.is_list and picked.element and picked.element.is_int)
    if not is_flat or not all(isinstance(each, ast.Slice) or context.value(each).is_int for each in rest):
        return None
    places = ", ".join(f"$k{number}" for number in range(len(rest)))
    return code(f"$x[$i, {places}]", x=selection.value, i=index, **{f"k{n}": each for n, each in enumerate(rest)})


def _root(node: ast.expr) -> ast.expr:
    while True:
        if isinstance(node, ast.Call) and last_name(node.func) in vocabulary.RESHAPING:
            node = getattr(node.func, "value", node.func)
        elif isinstance(node, ast.Subscript):
            node = node.value
        else:
            return node


def _is_leaf(node: ast.expr, context: Context) -> bool:
    """Whether this is a parameter, or a view of one, on which autograd refuses any write."""
    node = _root(node)
    made = context.value(node).source or context.definition(node)
    if isinstance(made, ast.Call):
        wanted = keyword(made, "requires_grad")
        return last_name(made.func) in ("Parameter", "requires_grad_") or (
            wanted is not None and literal(wanted) is True
        )
    if isinstance(node, ast.Attribute):
        return node.attr in ("weight", "bias") and context.value(node.value).may_be(Kind.MODULE | Kind.UNKNOWN)
    for binding in context.bindings(node) if isinstance(node, ast.Name) else ():
        if isinstance(binding, ast.arg):
            return binding.annotation is not None and last_name(binding.annotation) == "Parameter"
        loop = statement_of(binding)
        if isinstance(loop, ast.For) and isinstance(loop.iter, ast.Call):
            return last_name(loop.iter.func) in ("parameters", "named_parameters")
    return False


def _saved_output(base: ast.expr, context: Context) -> ast.expr | None:
    made = context.definition(_root(base))
    inner = _root(made) if made is not None else None
    is_saved = isinstance(inner, ast.Call) and last_name(inner.func) in vocabulary.SAVING_RESULT
    return made if is_saved and context.value(inner or base).is_tensor else None


def _was_computed_with(base: ast.expr, context: Context) -> bool:
    """Whether an earlier operation may have saved this tensor for its own backward pass."""
    assert isinstance(base, ast.Name)
    bindings = context.bindings(base)
    earlier = (load for each in bindings for load in context.readers(each) or () if load.lineno < base.lineno)
    return len(bindings) > 1 or any(context.value(parent(load) or load).dtype != "bool" for load in earlier)
