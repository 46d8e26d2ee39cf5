"""A branch whose arms set one buffer from two stored tensors: compiled, both are made ready, and one is picked."""

from __future__ import annotations

import ast

from torchlift.api import Code, Context, Kind, code, dotted, find, literal, same_tree
from torchlift_codemods._shared import all_arguments, receiver


def picked_buffer(branch: ast.If, test: Code, context: Context) -> Code | None:
    if not branch.orelse or not context.is_pure(branch.test):
        return None
    first, second = (_registration(arm[-1]) for arm in (branch.body, branch.orelse))
    if first is None or second is None:
        return None
    if not same_tree(*([each.func, each.args[0], *each.args[2:], *each.keywords] for each in (first, second))):
        return None
    preparations = [*branch.body[:-1], *branch.orelse[:-1]]
    if not all(_is_move(each) or _fills_cache(each, context) for each in preparations):
        return None
    steps = {f"step{index}": [each] for index, each in enumerate(preparations)}
    template = (
        "if torch.compiler.is_compiling():\n"
        + "".join(f"    ${name}\n" for name in steps)
        + "    $register($name, torch.where($picks, $first, $second), $options)\n"
        + "elif $test:\n    $body\nelse:\n    $otherwise"
    )
    return code(
        template,
        register=first.func,
        name=first.args[0],
        picks=test,
        first=first.args[1],
        second=second.args[1],
        options=all_arguments(first)[2:],
        test=branch.test,
        body=branch.body,
        otherwise=branch.orelse,
        **steps,
    )


def _registration(statement: ast.stmt) -> ast.Call | None:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(_, "register_buffer"), [_, ast.Attribute() as stored, *_]) as call):
            return call if dotted(stored) else None
    return None


def _is_move(statement: ast.stmt) -> bool:
    """`self.table = self.table.to(device)`."""
    match statement:
        case ast.Assign([ast.Attribute() as target], ast.Call(_, [ast.Name()], []) as call):
            return dotted(receiver(call, "to") or call) == dotted(target)
    return False


def _fills_cache(statement: ast.stmt, context: Context) -> bool:
    """Whether it sets an attribute once, from no tensor, so that setting it sooner gives the same value."""
    match statement:
        case ast.If(ast.UnaryOp(ast.Not(), ast.Call(ast.Name("hasattr"), [owner, name])), [ast.Assign() as fill], []):
            cache: str | None = f"{dotted(owner)}.{literal(name)}"
        case ast.If(ast.Compare(left, [ast.Is()], [ast.Constant(None)]), [ast.Assign() as fill], []):
            cache = dotted(left)
        case _:
            return False
    targets = {dotted(each) for target in fill.targets for each in getattr(target, "elts", [target])}
    reads_tensor = any(context.value(each).may_be(Kind.TENSOR) for each in find(fill.value, ast.Name))
    return targets - {"_"} == {cache} and not reads_tensor
