import ast
from collections.abc import Callable

from torchlift.api import (
    Change,
    Code,
    Context,
    Finding,
    Fix,
    FixClass,
    Severity,
    code,
    last_name,
    parent,
    replace,
    rule,
)
from torchlift_codemods.api._calls import all_unused, is_set, only_item, operation, reordering
from torchlift_codemods.api._fallbacks import unless_chosen_by_version

Given = dict[str, ast.expr]
Rewrite = Callable[[ast.Call, Given, Context], Change | None]
_STILL_RUN = ("qr", "cholesky", "svd", "lu", "lu_solve", "triangular_solve", "chain_matmul")


def _solve(call: ast.Call, given: Given, context: Context) -> Change | None:
    return only_item(call, 0, "solution", code("torch.linalg.solve($A, $input)", **given), context)


def _least_squares(call: ast.Call, given: Given, context: Context) -> Change | None:
    return only_item(call, 0, "solution", code("torch.linalg.lstsq($A, $input).solution", **given), context)


def _symmetric_eigen(call: ast.Call, given: Given, context: Context) -> Change | None:
    upper = is_set(given.get("upper"), True)
    side = code('UPLO="U" if $upper else "L"', **given) if upper is None else code('UPLO="U"')
    arguments: list[ast.expr | Code] = [given["input"]] if upper is False else [given["input"], side]
    values = only_item(call, 0, "eigenvalues", code("torch.linalg.eigvalsh($all)", all=arguments), context)
    return values or replace(call, "torch.linalg.eigh($all)", all=arguments)


def _eigen(call: ast.Call, given: Given, context: Context) -> Change | None:
    return only_item(call, 0, "eigenvalues", code("torch.view_as_real(torch.linalg.eigvals($input))", **given), context)


def _qr(call: ast.Call, given: Given, _: Context) -> Change | None:
    mode = {True: "", False: ', mode="complete"', None: ', mode="reduced" if $some else "complete"'}
    return replace(call, f"torch.linalg.qr($input{mode[is_set(given.get('some'), True)]})", **given)


def _cholesky(call: ast.Call, given: Given, _: Context) -> Change | None:
    side = ""
    if "upper" in given:
        side = ", upper=$upper"
    elif last_name(call.func) == "potrf":
        side = ", upper=True"
    return replace(call, f"torch.linalg.cholesky($input{side})", **given)


def _svd(call: ast.Call, given: Given, context: Context) -> Change | None:
    if values := only_item(call, 1, "S", code("torch.linalg.svdvals($input)", **given), context):
        return values
    some = is_set(given.get("some"), True)
    if some is None or is_set(given.get("compute_uv"), True) is not True:
        return None
    whole = code(f"torch.linalg.svd($input, full_matrices={not some})", **given)
    match parent(call):
        case ast.Assign([ast.Tuple([_, _, right]) | ast.List([_, _, right]) as targets]) as statement:
            if all_unused([right], context):
                return replace(call, whole)
            return replace(statement, "$targets = $whole\n$V = $V.mH", targets=targets, whole=whole, V=right)
    return only_item(call, 0, "U", code("$whole.U", whole=whole), context)


def _triangular(call: ast.Call, given: Given, context: Context) -> Change | None:
    upper, transposed = is_set(given.get("upper"), True), is_set(given.get("transpose"), False)
    if upper is None or transposed is None:
        return None
    unit = ", unitriangular=$unitriangular" if "unitriangular" in given else ""
    matrix = "$A.mT" if transposed else "$A"
    template = f"torch.linalg.solve_triangular({matrix}, $input, upper={upper != transposed}{unit})"
    return only_item(call, 0, "solution", code(template, **given), context)


def _rank(call: ast.Call, given: Given, _: Context) -> Change | None:
    options = ", atol=$tol, rtol=0.0" if "tol" in given else ""
    if "symmetric" in given:
        options += ", hermitian=$symmetric"
    return replace(call, f"torch.linalg.matrix_rank($input{options})", **given)


def _spelled(template: str) -> Rewrite:
    return lambda call, given, _: replace(call, template, **given)


#: The parameters, how many of them are needed, the rewrite, and what to use where it does not apply.
_FUNCTIONS: dict[str, tuple[str, int, Rewrite, str]] = {
    **dict.fromkeys(["solve", "gesv"], ("input A", 2, _solve, "`linalg.solve(A, B)`, which gives no LU")),
    **dict.fromkeys(["lstsq", "gels"], ("input A", 2, _least_squares, "`linalg.lstsq(A, B).solution`")),
    **dict.fromkeys(["cholesky", "potrf"], ("input upper", 1, _cholesky, "`linalg.cholesky`")),
    **dict.fromkeys(
        ["triangular_solve", "trtrs"],
        ("input A upper transpose unitriangular", 2, _triangular, "`linalg.solve_triangular(A, B)`"),
    ),
    "symeig": ("input eigenvectors upper", 1, _symmetric_eigen, "`linalg.eigh`"),
    "eig": ("input eigenvectors", 1, _eigen, "`linalg.eig`, whose results are complex"),
    "qr": ("input some", 1, _qr, "`linalg.qr`"),
    "svd": ("input some compute_uv", 1, _svd, "`linalg.svd`, whose third result is `V.mH`"),
    "lu": ("input", 1, _spelled("torch.linalg.lu_factor($input)"), "`linalg.lu_factor`"),
    "lu_solve": ("input LU pivots", 3, _spelled("torch.linalg.lu_solve($LU, $pivots, $input)"), "`linalg.lu_solve`"),
    "potrs": ("input factor", 2, _spelled("torch.cholesky_solve($input, $factor, upper=True)"), "`cholesky_solve`"),
    "matrix_rank": ("input tol symmetric", 1, _rank, "`linalg.matrix_rank`"),
}


@rule(ast.Call, named=[*_FUNCTIONS, "chain_matmul"])
@unless_chosen_by_version
def api_linalg(call: ast.Call, context: Context) -> Finding | None:
    """Linear algebra moved to `torch.linalg`, with swapped arguments, flipped defaults and other results.

    Before:
        def solved(a: torch.Tensor, b: torch.Tensor):
            x, _ = torch.solve(b, a)
            return x, torch.symeig(a)[0]
    After (safe):
        def solved(a: torch.Tensor, b: torch.Tensor):
            x = torch.linalg.solve(a, b)
            return x, torch.linalg.eigvalsh(a, UPLO="U")

    Before:
        def polar(a: torch.Tensor):
            u, s, v = torch.svd(a)
            return u @ v.t()
    After (safe):
        def polar(a: torch.Tensor):
            u, s, v = torch.linalg.svd(a, full_matrices=False)
            v = v.mH
            return u @ v.t()

    Reports:
        def factors(a: torch.Tensor, b: torch.Tensor):
            return torch.solve(b, a)
    """
    name = last_name(call.func) or ""
    if name == "chain_matmul":
        return _chain(call, context)
    if name not in _FUNCTIONS:
        return None
    parameters, needed, rewrite, advice = _FUNCTIONS[name]
    given = operation(call, context, *parameters.split())
    if given is None and context.resolve(call.func) != f"torch.{name}":
        return None
    change = rewrite(call, given, context) if given and given.keys() >= set(parameters.split()[:needed]) else None
    state, severity = ("is deprecated", Severity.STYLE) if name in _STILL_RUN else ("was removed", Severity.CRASH)
    fix = Fix([change]) if change else None
    if fix and given and name in _STILL_RUN and needed > 1:
        fix = reordering(fix.changes, [*given.values()], context)
    if fix and rewrite is _least_squares and not _is_cut_to_solution(call):
        fix = Fix(fix.changes, FixClass.UNSAFE, "the old result also had the residuals, as rows below the solution")
    return Finding(f"`{name}` {state}; use {advice}", severity, fix)


def _is_cut_to_solution(call: ast.Call) -> bool:
    cut = parent(parent(call) or call)
    return isinstance(cut, ast.Subscript) and isinstance(cut.slice, ast.Slice) and cut.slice.lower is None


def _chain(call: ast.Call, context: Context) -> Finding | None:
    if context.resolve(call.func) != "torch.chain_matmul":
        return None
    new = code("torch.linalg.multi_dot([$given])", given=call.args)
    fix = Fix([replace(call, new)]) if len(call.args) > 1 and not call.keywords else None
    return Finding("`chain_matmul` is deprecated; use `linalg.multi_dot`, which needs two matrices or more", fix=fix)
