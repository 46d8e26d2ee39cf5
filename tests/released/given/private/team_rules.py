import ast

from torchlift.api import (
    Context,
    Finding,
    Fix,
    FixClass,
    Kind,
    Proof,
    Severity,
    code,
    function_of,
    insert_before,
    literal,
    replace,
    rule,
    statement_of,
    vocabulary,
)


@rule(ast.BinOp, if_text=r"\*\*")
def team_sqrt(power: ast.BinOp, context: Context) -> Finding | None:
    """Take a tensor's square root with `torch.sqrt`.

    Before:
        def root(a: torch.Tensor):
            return a ** 0.5
    After (safe):
        def root(a: torch.Tensor):
            return torch.sqrt(a)

    Leaves alone:
        def scale(width: int):
            return width ** 0.5
    """
    if not isinstance(power.op, ast.Pow) or literal(power.right) != 0.5:
        return None
    base = context.value(power.left)
    if not base.is_tensor or not base.is_proven or Kind.TENSOR not in base.kinds:
        return None
    return Finding("use `torch.sqrt`", Severity.STYLE, Fix([replace(power, "torch.sqrt($x)", x=power.left)]))


@rule(ast.Call, named=vocabulary.FLOAT_ELEMENTWISE | vocabulary.words("sum"), by_default=True)
def team_method(call: ast.Call, context: Context) -> Finding | None:
    """Call a reduction or `exp` as a method.

    Before:
        def total(a: torch.Tensor):
            return torch.sum(a, 0)
    After (unsafe):
        def total(a: torch.Tensor):
            assert a.numel()
            return a.sum(dim=0)
    """
    library, _, name = (context.resolve(call.func) or "").rpartition(".")
    given = context.bind(call, "input", "dim")
    if library != "torch" or not given or not function_of(call) or not context.is_pure(given["input"]):
        return None
    if name == "exp":
        return Finding("use the method", fix=Fix([replace(call, "$x.exp()", x=given["input"])]))
    if name not in vocabulary.REDUCTIONS:
        return None
    changes = [
        insert_before(statement_of(call), f"assert {context.source(given['input'])}.numel()"),
        replace(call, f"$x.{name}($dim)", x=given["input"], dim=code("dim=$axis", axis=given["dim"])),
    ]
    fix = Fix(changes, FixClass.UNSAFE, "an empty tensor now raises", needs=Proof.FUNCTION)
    return Finding("use the method", Severity.STYLE, fix, at=call.func)


@rule(ast.Call, named=["relu"])
def team_mistake(call: ast.Call, context: Context) -> Finding:
    """A wrong fix, for `migrate` to roll back."""
    return Finding("use `abs`", fix=Fix([replace(call, "$x.abs()", x=call.func.value)]))
