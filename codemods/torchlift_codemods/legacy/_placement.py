"""How to write the device and dtype that a legacy tensor type stood for."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from torchlift.api import (
    Certainty,
    Change,
    Choice,
    Code,
    Context,
    Kind,
    TensorType,
    block_of,
    code,
    contains,
    function_of,
    insert_before,
    parent,
    position,
    root_of,
    same_tree,
    statement_of,
)

_DTYPE_NAMES = {"int64": "long"}


@dataclass(frozen=True)
class Device:
    #: None where the default device is the right one.
    code: Code | None = None
    #: What must be added elsewhere for `code` to work.
    setup: list[Change] = field(default_factory=list)
    #: The tensor whose device this is.
    follows: ast.expr | None = None


def dtype_code(made: TensorType, context: Context) -> Code:
    if made.dtype is None and context.project_has(r"set_default_dtype|set_default_tensor_type\(.*(Double|Half)"):
        return code("torch.get_default_dtype()")
    name = made.dtype or "float32"
    return code(f"torch.{_DTYPE_NAMES.get(name, name)}")


def is_default_dtype(made: TensorType, place: ast.AST, context: Context) -> bool:
    """A function's caller may have set another default. At a file's top level, only the project can."""
    if made.dtype is None:
        return True
    return made.dtype == "float32" and function_of(place) is None and not context.project_has("set_default_")


def sets_default_device(context: Context) -> bool:
    return context.project_has(r"set_default_(tensor_type\(.*cuda|device)|with torch\.device")


def default_device(context: Context) -> Code:
    return code("torch.get_default_device()" if sets_default_device(context) else '"cpu"')


def device_of(made: TensorType, type_node: ast.expr, context: Context) -> Device | None:
    """None where the device cannot be named here."""
    if made.cuda is not None:
        # The typed CPU constructors ignore the default device; the factories obey it.
        is_moved = not made.includes_default and sets_default_device(context)
        return Device(code('"cuda"' if made.cuda else '"cpu"')) if made.cuda or is_moved else Device()
    if made.choice is not None and (found := chosen_device(made.choice, type_node, context)):
        return found
    if made.includes_default or not context.is_pure(type_node):
        return None
    return Device(code('"cuda" if $type.is_cuda else "cpu"', type=type_node))


def tested_tensor(test: ast.expr, context: Context) -> ast.expr | None:
    """The `x` of `x.is_cuda`. Options and models have a flag of that name too, and another `device` or none."""
    if isinstance(test, ast.Attribute) and test.attr == "is_cuda":
        return test.value if context.value(test.value).probably(Kind.TENSOR | Kind.BATCH) else None
    return None


def chosen_device(choice: Choice, place: ast.AST, context: Context) -> Device | None:
    condition, chooser = choice.condition, statement_of(choice.condition)
    is_here = root_of(place) is root_of(condition)
    is_same = contains(chooser, place) or context.is_same_at(condition, place)
    tensor = tested_tensor(condition, context) if is_same and is_here and not choice.negated else None
    if tensor is not None and context.value(tensor).certainty > Certainty.ASSUMED:
        return Device(code("$x.device", x=tensor), follows=tensor)
    test = condition if is_here else code(ast.unparse(condition))
    inline = code('"cpu" if $test else "cuda"' if choice.negated else '"cuda" if $test else "cpu"', test=test)
    if is_here and (name := _existing_name(choice, place, context)):
        return Device(code(name))
    scope = parent(chooser)
    is_visible = isinstance(scope, ast.Module | ast.FunctionDef | ast.If) and contains(scope, place)
    if is_here and is_visible and not contains(chooser, place) and context.is_pure(condition):
        anchor = _first_with_same_choice(choice, chooser, context)
        name = context.unused_name(["device", "tensor_device"], anchor)
        if not context.bindings_at(name, place):
            return Device(code(name), [insert_before(anchor, f"{name} = torch.device($device)", device=inline)])
    return Device(inline) if is_same and context.is_pure(condition) else None


def _existing_name(choice: Choice, place: ast.AST, context: Context) -> str | None:
    """A variable that already holds `torch.device("cuda" if condition else "cpu")`."""
    arms = ["cpu", "cuda"] if choice.negated else ["cuda", "cpu"]
    made = (statement_of(call) for call in context.calls("device") if root_of(call) is root_of(place))
    visible = sorted((each for each in made if _shares_block(each, place)), key=position)
    for statement in sorted(visible, key=lambda each: position(block_of(each)[0]), reverse=True):  # nearest first
        match statement:
            case ast.Assign(
                [ast.Name(name) as target], ast.Call(function, [ast.IfExp(test, ast.Constant(a), ast.Constant(b))])
            ):
                is_same = same_tree(test, choice.condition) and context.is_same_at(test, choice.condition)
                is_device = [a, b] == arms and context.resolve(function) == "torch.device"
                if is_same and is_device and context.bindings_at(name, place) == [target]:
                    return name
    return None


def _shares_block(statement: ast.stmt, place: ast.AST) -> bool:
    """Whether the place is in the statement's block, however deep."""
    block, there = block_of(statement), position(statement_of(place))
    return position(block[0]) <= there and (there <= position(block[-1]) or contains(block[-1], place))


def _first_with_same_choice(choice: Choice, chooser: ast.stmt, context: Context) -> ast.stmt:
    """`FloatTensor` and `LongTensor` are usually chosen one after the other, and share one device."""
    for statement in block_of(chooser):
        made = context.tensor_type(statement.value) if isinstance(statement, ast.Assign) else None
        other = made.choice if made and made.choice and contains(statement, made.choice.condition) else None
        is_alike = other and other.negated == choice.negated and same_tree(other.condition, choice.condition)
        if statement is chooser or (is_alike and context.is_same_at(choice.condition, statement)):
            return statement
    return chooser
