import ast
from dataclasses import dataclass

from torchlift.api import (
    Change,
    Code,
    Context,
    Cost,
    Finding,
    Fix,
    FixClass,
    Kind,
    Proof,
    Severity,
    block_of,
    call_taking,
    code,
    contains,
    find,
    literal,
    remove,
    replace,
    rule,
    same_tree,
)
from torchlift_codemods._shared import receiver
from torchlift_codemods.graph._arms import stored_names
from torchlift_codemods.graph._syntax import builtin, is_scripted

_SIGNS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}


@rule(ast.For, cost=Cost.HIGH)
def graph_loop(loop: ast.For, context: Context) -> Finding | None:
    """A loop that reads one number of a tensor in each turn breaks the graph, and is slow even eagerly.

    Two such loops are one operation: repeating each row, and writing to one column of each row.

    Before:
        def stretched(frames: torch.Tensor, durations: torch.Tensor):
            rows = frames.flatten(1)
            pieces = []
            for i, row in enumerate(rows):
                count = max(int(durations[i].item()), 0)
                pieces.append(row.expand(count, -1))
            return torch.cat(pieces, 0)
    After (unsafe):
        def stretched(frames: torch.Tensor, durations: torch.Tensor):
            rows = frames.flatten(1)
            return rows.repeat_interleave(durations[: len(rows)].flatten().long().clamp(min=0), dim=0)

    Before:
        def smoothed(scores: torch.Tensor):
            labels = scores.flatten(1).argmax(1)
            wanted = torch.full_like(scores.flatten(1), 0.1)
            for i in range(len(labels)):
                wanted[i, int(labels[i])] += 0.8
            return wanted
    After (unsafe):
        def smoothed(scores: torch.Tensor):
            labels = scores.flatten(1).argmax(1)
            wanted = torch.full_like(scores.flatten(1), 0.1)
            wanted[torch.arange(len(labels), device=wanted.device), labels.flatten().long()] += 0.8
            return wanted
    """
    *steps, last = loop.body
    is_likely = receiver(getattr(last, "value", last), "append") or _written(last)
    if loop.orelse or not is_likely or not all(map(_sets_a_name, steps)):
        return None
    if not context.may_be_compiled(loop) or is_scripted(loop) or _leaves_variables(loop, context):
        return None
    if not all(context.readers(each) for each in stored_names(steps)):
        return None
    changes = _repeated_rows(loop, context) or _one_column_each(loop, context)
    if changes is None:
        return None
    # It is faster with or without a compiler, so it need not show that a break is gone.
    fix = Fix(changes, FixClass.UNSAFE, "takes one number for each row", Proof.FUNCTION)
    return Finding("a loop reads a tensor's values one by one, which breaks the graph", Severity.GRAPH_BREAK, fix)


def _sets_a_name(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and [type(each) for each in statement.targets] == [ast.Name]


def _written(statement: ast.stmt) -> ast.Subscript | None:
    """The `x[i, j]` that this assigns to."""
    match statement:
        case ast.Assign([ast.Subscript(_, ast.Tuple([_, _])) as target]):
            return target
        case ast.AugAssign(ast.Subscript(_, ast.Tuple([_, _])) as target, operator) if type(operator) in _SIGNS:
            return target
    return None


def _leaves_variables(loop: ast.For, context: Context) -> bool:
    stored = stored_names([loop])
    readers = (reader for each in stored for reader in context.readers(each) or ())
    return not all(map(context.is_local, stored)) or not all(contains(loop, each) for each in readers)


@dataclass(frozen=True)
class _Numbers:
    """The tensor of which each turn reads one number, and what is done to that number."""

    tensor: ast.expr
    conversions: str = ""
    #: It is read into Python, so that it cannot be several.
    is_single: bool = False


def _numbers(node: ast.expr, counter: ast.Name, loop: ast.For, context: Context) -> _Numbers | None:
    match node:
        case ast.Name() if (defined := context.definition(node)) and contains(loop, defined):
            return _numbers(defined, counter, loop, context)
        case ast.Subscript(tensor, ast.Name(name)) if name == counter.id:
            return _Numbers(tensor) if _is_fixed(tensor, loop, context) and _may_be_tensor(tensor, context) else None
        case ast.Call(ast.Attribute(inner, "item"), []):
            conversion = ""
        case ast.Call(_, [inner], []) if builtin(node, context) == "int":
            conversion = ".long()"
        case ast.Call(_, [inner, ast.Constant(0)] | [ast.Constant(0), inner], []) if builtin(node, context) == "max":
            conversion = ".clamp(min=0)"
        case _:
            return None
    found = _numbers(inner, counter, loop, context)
    return found and _Numbers(found.tensor, found.conversions + conversion, is_single=True)


def _is_fixed(node: ast.expr, loop: ast.For, context: Context) -> bool:
    changing = {each.id for each in stored_names([loop])}
    return context.is_pure(node) and not any(each.id in changing for each in find(node, ast.Name))


def _first(numbers: _Numbers, count: ast.expr | Code, shaping: str, context: Context) -> Code:
    """As many as the loop has turns. `shaping` is for a tensor that may have more than one dimension."""
    is_all = (
        isinstance(count, ast.Call) and builtin(count, context) == "len" and same_tree(count.args, [numbers.tensor])
    )
    flat = "" if context.value(numbers.tensor).rank == 1 else shaping
    return code(f"$x{'' if is_all else '[: $count]'}{flat}{numbers.conversions}", x=numbers.tensor, count=count)


def _repeated_rows(loop: ast.For, context: Context) -> list[Change] | None:
    match loop.target, loop.iter, loop.body[-1]:
        case (
            ast.Tuple([ast.Name() as counter, ast.Name(row)]),
            ast.Call(_, [source], []),
            ast.Expr(ast.Call(ast.Attribute(ast.Name() as pieces, "append"), [ast.Call(method, [count, width], [])])),
        ) if builtin(loop.iter, context) == "enumerate" and isinstance(method, ast.Attribute):
            pass
        case _:
            return None
    keeps_width = (method.attr, literal(width)) in (("expand", -1), ("repeat", 1))
    numbers, joined = _numbers(count, counter, loop, context), _joined(pieces, loop, context)
    if not keeps_width or getattr(method.value, "id", "") != row or numbers is None or joined is None:
        return None
    if not _may_be_tensor(source, context):
        return None
    start, call = joined
    counts = _first(numbers, code("len($x)", x=source), ".flatten()", context)
    return [remove(start), remove(loop), replace(call, "$x.repeat_interleave($counts, dim=0)", x=source, counts=counts)]


def _may_be_tensor(node: ast.expr, context: Context) -> bool:
    """Of a variable or an attribute. Where nothing is known of it, the verifier's run decides."""
    value = context.value(node)
    is_likely = value.may_be(Kind.TENSOR | Kind.BATCH | Kind.UNKNOWN) and not value.may_be(Kind.ARRAY | Kind.SEQUENCE)
    return isinstance(node, ast.Name | ast.Attribute) and is_likely


def _joined(pieces: ast.Name, loop: ast.For, context: Context) -> tuple[ast.stmt, ast.Call] | None:
    """Where the list is made, just before the loop, and the `torch.cat` that is its only use, just after it."""
    block = block_of(loop)
    index = block.index(loop)
    match block[max(index - 1, 0) : index + 2]:
        case [ast.Assign([ast.Name(pieces.id) as made], empty) as start, _, ast.Assign() | ast.Return() as after]:
            others = [each for each in context.readers(made) or () if each is not pieces]
        case _:
            return None
    taker = call_taking(others[0]) if len(others) == 1 and ast.unparse(empty) in ("[]", "list()") else None
    if taker is None or taker[0] is not after.value or context.resolve(taker[0].func) != "torch.cat":
        return None
    given = context.bind(taker[0], "tensors", "dim")
    return (start, taker[0]) if given is not None and ("dim" not in given or literal(given["dim"]) == 0) else None


def _one_column_each(loop: ast.For, context: Context) -> list[Change] | None:
    last, target = loop.body[-1], _written(loop.body[-1])
    match loop.target, loop.iter, getattr(target, "slice", None), last:
        case (
            ast.Name() as counter,
            ast.Call(_, [count], []),
            ast.Tuple([ast.Name(row), column]),
            ast.Assign(_, value) | ast.AugAssign(_, _, value),
        ) if row == counter.id and builtin(loop.iter, context) == "range":
            pass
        case _:
            return None
    assert target is not None
    tensor, numbers = target.value, _numbers(column, counter, loop, context)
    if numbers is None or not isinstance(tensor, ast.Name) or not context.value(tensor).probably(Kind.TENSOR):
        return None
    if not all(_is_fixed(each, loop, context) for each in (tensor, count, value)):
        return None
    # A tensor could share memory with what is written, and would have to have its dtype.
    if context.value(value).may_be(Kind.TENSOR) or same_tree(numbers.tensor, tensor):
        return None
    if any(same_tree(each, tensor) for each in find(value, ast.Name)):
        return None
    sign = _SIGNS[type(last.op)] if isinstance(last, ast.AugAssign) else ""
    rows, shaping = "torch.arange($count, device=$x.device)", ".flatten()"
    if not numbers.is_single and context.value(numbers.tensor).rank != 1:  # a row may name several columns
        rows, shaping = f"{rows}[:, None]", "[..., None].flatten(1)"
    columns = _first(numbers, count, shaping, context)
    return [replace(loop, f"$x[{rows}, $columns] {sign}= $value", x=tensor, count=count, columns=columns, value=value)]
