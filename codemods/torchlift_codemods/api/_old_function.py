"""Recognises an `autograd.Function` of the old style, and the places that make an instance of one."""

from __future__ import annotations

import ast

from torchlift.api import Context, find, last_name, method_call, parent


def method(owner: ast.ClassDef, name: str) -> ast.FunctionDef | None:
    return next((each for each in owner.body if isinstance(each, ast.FunctionDef) and each.name == name), None)


def is_function(owner: ast.ClassDef, context: Context) -> bool:
    return any(context.resolve(base) == "torch.autograd.Function" for base in owner.bases) and bool(
        method(owner, "forward")
    )


def is_static(function: ast.FunctionDef) -> bool:
    return any(last_name(each) in ("staticmethod", "classmethod") for each in function.decorator_list)


def is_super_call(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and last_name(getattr(statement.value, "func", statement)) == "__init__"


def obstacle(owner: ast.ClassDef, context: Context) -> str | None:
    """Why the class cannot be rewritten: a context is not an instance of it."""
    forward, start = method(owner, "forward"), method(owner, "__init__")
    assert forward is not None
    own = {each.name for each in owner.body if isinstance(each, ast.FunctionDef)} - {"__init__"}
    own |= {
        name.id
        for each in owner.body
        if isinstance(each, ast.Assign)
        for name in each.targets
        if isinstance(name, ast.Name)
    }
    rewritten = [each for each in (start, forward, method(owner, "backward")) if each is not None]
    if any(not each.args.args for each in rewritten):
        return "a method has no named first parameter"
    if any(
        node.attr in own and last_name(node.value) == f.args.args[0].arg
        for f in rewritten
        for node in find(f, ast.Attribute)
    ):
        return "it uses other members of the class through `self`"
    if any(last_name(call.func) == "forward" for call in context.callers(forward)):
        return "its `forward` is called directly"
    if start is None or (
        not start.args.args[1:] + start.args.kwonlyargs and not start.args.vararg and not start.args.kwarg
    ):
        return None
    if any(f.args.vararg or f.args.kwarg or f.args.kwonlyargs for f in (start, forward)) or forward.args.defaults:
        return "its state cannot simply be appended to the parameters of `forward`"
    taken = {name.id for name in find(forward, ast.Name) if context.is_local(name)} | {
        each.arg for each in forward.args.args[1:]
    }
    if taken & {each.arg for each in start.args.args[1:]}:
        return "`__init__` and `forward` use the same name for two things"
    return None


def group(owner: ast.ClassDef) -> str:
    """The class and its calls only work if all are rewritten."""
    return f"autograd.Function {owner.name}"


def direct_call(node: ast.AST) -> ast.Call | None:
    """The call that has this expression as its function."""
    above = parent(node)
    return above if isinstance(above, ast.Call) and above.func is node and not method_call(node) else None
