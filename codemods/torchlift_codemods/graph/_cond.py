"""A branch as `torch.cond`. Eager runs give it a Python bool, so they take one arm exactly as before."""

from __future__ import annotations

import ast

from torchlift.api import Code, Context, Kind, Value, code, find, last_name, parent, vocabulary
from torchlift_codemods._shared import is_sure
from torchlift_codemods.graph._arms import Arms, is_number, is_read_later, simple_steps, stored_names
from torchlift_codemods.graph._conditions import is_backed, reads_tensor
from torchlift_codemods.graph._sharing import is_copy_noticed, viewed

_CALL = """torch.cond(
    {0} if torch.compiler.is_compiling() else bool({0}),
    $chosen,
    $other,
    {1},
)"""
_UNTRACEABLE = vocabulary.DATA_DEPENDENT | {"print", "append", "super"}


def cond_expression(name: str, first: ast.expr, second: ast.expr, place: ast.AST, context: Context) -> Code | None:
    """`place` is where the result goes."""
    results = [_result(first, second, place, context), _result(second, first, place, context)]
    if results[0] is None or results[1] is None or not all(_is_functional(each, context) for each in (first, second)):
        return None
    chosen, other = (code("lambda: $value", value=each) for each in (results[0], results[1]))
    return code(_CALL.format(name, "()"), chosen=chosen, other=other)


def cond_statements(name: str, arms: Arms, context: Context) -> Code | None:
    """What follows the line that sets `name`."""
    both = [*arms.chosen, *arms.other]
    steps = [each for each in simple_steps(both) if not isinstance(each, ast.Return)]
    if not all(isinstance(each, ast.Assign) and _is_local(each.targets[0], context) for each in steps):
        return None
    if not all(_is_functional(each, context) for each in both):
        return None
    nested = [each for statement in both for each in find(statement, ast.stmt) if isinstance(each, ast.If | ast.For)]
    if any(reads_tensor(each.test if isinstance(each, ast.If) else each.iter, context) for each in nested):
        return None
    stored = stored_names(both)
    outputs = [] if arms.returns else list({n.id: n for n in stored if is_read_later(n, arms, context)}.values())
    if not outputs and not arms.returns:
        return None
    lead = "return " if arms.returns else f"{', '.join(each.id for each in outputs)} = "
    is_short = len(arms.chosen) == 1 and len(arms.other) <= 1 and len(steps) + arms.returns * 2 == len(both)
    if is_short and not nested and len({each.id for each in stored}) == len(outputs) <= 1:
        values = [getattr(each, "value", None) for each in both] + [context.value_before(each) for each in outputs]
        place = outputs[0] if outputs else arms.chosen[-1]
        call = cond_expression(name, values[0], values[1], place, context) if values[0] and values[1] else None
        return call and code(lead + call.template, **call.holes)
    return _with_functions(name, arms, outputs, lead, context)


def _with_functions(name: str, arms: Arms, outputs: list[ast.Name], lead: str, context: Context) -> Code | None:
    """A variable that an arm assigns is local to the arm's function, so its earlier value is passed in."""
    assigned = [{each.id for each in stored_names(arm)} for arm in (arms.chosen, arms.other)]
    always = [stored_names([each for each in arm if isinstance(each, ast.Assign)]) for arm in (arms.chosen, arms.other)]
    passed = {each.id for each in outputs if not all(each.id in {name.id for name in own} for own in always)}
    for arm, own in zip((arms.chosen, arms.other), assigned, strict=True):
        reads = (each for statement in arm for each in find(statement, ast.Name) if isinstance(each.ctx, ast.Load))
        passed |= {n.id for n in reads if n.id in own and not set(context.bindings(n)) <= {*stored_names(arm)}}
    if not all(context.bindings_at(each, arms.whole[0]) for each in passed):
        return None
    if not _are_alike_tensors(outputs, arms, context):
        return None
    operands = sorted(passed)
    names = [context.unused_name([each], arms.whole[0]) for each in (f"if_{name}", "otherwise")]
    text = ""
    holes: dict[str, Code | list[ast.stmt]] = {}
    for index, arm in enumerate((arms.chosen, arms.other)):
        body = arm[:-1] if arms.returns else arm
        text += f"def {names[index]}({', '.join(operands)}):\n"
        if body:
            text += f"    $body{index}\n"
        value, opposite = (
            getattr(each[-1], "value", None) if each else None for each in (arm, (arms.other, arms.chosen)[index])
        )
        kept = ", ".join(_handed_back(each, arm, context) for each in outputs)
        result = None
        if arms.returns and value and opposite:
            # What only a loop or a test assigns may still be the operand.
            result = _result(value, opposite, arm[-1], context, {each.id for each in always[index]})
        if arms.returns and result is None:
            return None
        text += f"    return $result{index}\n"
        holes |= {f"body{index}": body, f"result{index}": result or code(kept)}
    as_tuple = f"({operands[0]},)" if len(operands) == 1 else f"({', '.join(operands)})"
    call = _CALL.format(name, as_tuple)
    return code(text + lead + call, chosen=code(names[0]), other=code(names[1]), **holes)


def _handed_back(output: ast.Name, arm: list[ast.stmt], context: Context) -> str:
    value = _last_value(output, [each for each in arm if isinstance(each, ast.Assign)], context)
    if value is None or not isinstance(viewed(value, context), ast.Name | ast.Attribute):
        return output.id
    return _copy(output.id, value, output, context)


def _are_alike_tensors(outputs: list[ast.Name], arms: Arms, context: Context) -> bool:
    """Whether each variable that the arms hand back can be a tensor, of one rank, whichever arm ran."""
    for output in outputs:
        given = [_last_value(output, arm, context) for arm in (arms.chosen, arms.other)]
        values = [context.value(each) for each in given if each is not None]
        if not all(map(_may_be_tensor, values)) or _are_unlike(values):
            return False
    return True


def _are_unlike(values: list[Value]) -> bool:
    """The compiler refuses arms of two ranks or dtypes."""
    are_floating = {each.is_floating for each in values if each.dtype and is_sure(each)}
    return len({each.rank for each in values} - {None}) > 1 or len(are_floating) > 1


def _last_value(output: ast.Name, arm: list[ast.stmt], context: Context) -> ast.expr | None:
    stores = [each for each in stored_names(arm) if each.id == output.id]
    if not stores:
        return context.value_before(output)
    assignment = parent(stores[-1])
    return assignment.value if isinstance(assignment, ast.Assign) else None


def _may_be_tensor(value: Value) -> bool:
    return value.probably(Kind.TENSOR) or value.kinds is Kind.UNKNOWN


def _result(
    node: ast.expr, opposite: ast.expr, place: ast.AST, context: Context, own: set[str] | None = None
) -> Code | None:
    """An arm must give tensors, and none that shares memory with what it was given."""
    if isinstance(node, ast.Tuple) and isinstance(opposite, ast.Tuple) and len(node.elts) == len(opposite.elts):
        items = [_result(a, b, place, context, own) for a, b in zip(node.elts, opposite.elts, strict=True)]
        return None if None in items else code("($items,)", items=[each for each in items if each])
    value = context.value(node)
    if is_number(node) or not _may_be_tensor(value) or _are_unlike([value, context.value(opposite)]):
        return None
    base = viewed(node, context)
    is_shared = isinstance(base, ast.Attribute) or (isinstance(base, ast.Name) and base.id not in (own or ()))
    return code(_copy("$x", node, place, context) if is_shared else "$x", x=node)


def _copy(text: str, node: ast.expr, place: ast.AST, context: Context) -> str:
    """Eager runs keep the tensor itself where a copy would show, or where it is a tensor only by custom."""
    if is_backed(context.value(node)) and not is_copy_noticed(node, place, context):
        return f"{text}.clone()"
    return f"{text}.clone() if torch.compiler.is_compiling() else {text}"


def _is_local(target: ast.expr, context: Context) -> bool:
    return all(map(context.is_local, target.elts if isinstance(target, ast.Tuple) else [target]))


def _is_functional(root: ast.AST, context: Context) -> bool:
    """`torch.cond` raises, where the branch only split the graph, if an arm writes or breaks the graph itself."""
    for node in find(root, ast.expr):
        name = last_name(node.func) or "" if isinstance(node, ast.Call) else ""
        if (
            isinstance(node, ast.NamedExpr | ast.Yield | ast.Await)
            or vocabulary.is_in_place(name)
            or name in _UNTRACEABLE
        ):
            return False
        if isinstance(node, ast.Call) and (context.resolve(node.func) or "").startswith(("random.", "numpy.random.")):
            return False
        if isinstance(node, ast.Subscript) and context.value(node.slice).dtype == "bool":
            return False
    return True
