import ast
from typing import NamedTuple

from torchlift.api import (
    Code,
    Context,
    Cost,
    Finding,
    Fix,
    FixClass,
    Kind,
    Reference,
    Severity,
    call_taking,
    code,
    literal,
    parent,
    replace,
    rule,
)
from torchlift_codemods.graph._conditions import same_draw
from torchlift_codemods.graph._numbers import adaptations
from torchlift_codemods.graph._syntax import graph_fix

#: Each sampler's torch function, and its parameters before the size.
_UNIFORM, _NORMAL = ("rand", ("low", "high")), ("randn", ("loc", "scale"))
_SAMPLERS = {
    **dict.fromkeys(["random.random", "numpy.random.random", "numpy.random.random_sample"], ("rand", ())),
    **dict.fromkeys(["random.gauss", "random.normalvariate", "numpy.random.normal"], _NORMAL),
    "numpy.random.uniform": _UNIFORM,
    "numpy.random.standard_normal": ("randn", ()),
    "numpy.random.rand": ("rand", ()),
    "numpy.random.randn": ("randn", ()),
}
_OTHERS = ["random.choice", "random.shuffle", "random.sample"]
_OTHERS += [f"numpy.random.{name}" for name in ("beta", "permutation", "choice", "shuffle")]
_FROM_NUMPY = ("torch.from_numpy", "torch.as_tensor", "torch.tensor")
_MANY = Kind.ARRAY | Kind.SEQUENCE | Kind.TENSOR
_NOTE = "draws from torch's generator: the same distribution, other numbers, and `torch.manual_seed` now seeds it"


@rule(ast.Call, named=[name.rpartition(".")[2] for name in (*_SAMPLERS, *_OTHERS)], if_text="random", cost=Cost.HIGH)
def graph_random(call: ast.Call, context: Context) -> Finding | None:
    """Python's and NumPy's random numbers break the graph, or come from another generator once compiled.

    Without `--repair`, `random.random()` becomes `random.uniform(0, 1)`, which draws the same and can be traced.

    Before:
        def jittered(x: torch.Tensor):
            noise = torch.from_numpy(np.random.normal(0, 0.1, x.shape)).to(x)
            return (x + noise) * np.random.uniform(0.9, 1.1)
    After (repair):
        def jittered(x: torch.Tensor):
            noise = (0.1 * torch.randn(x.shape, dtype=torch.float64)).to(x)
            return (x + noise) * torch.empty(()).uniform_(0.9, 1.1)

    Reports:
        def shuffled(x: torch.Tensor):
            return x[np.random.choice(len(x), 2)].relu()
    """
    name = context.resolve(call.func) or ""
    # `graph-branch` takes a draw that decides a branch.
    is_tested = isinstance(parent(call), ast.Compare) and not call.args
    is_tested &= isinstance(parent(parent(call) or call), ast.If | ast.IfExp | ast.While | ast.BoolOp)
    if name not in (*_SAMPLERS, *_OTHERS) or is_tested or not context.may_be_compiled(call):
        return None
    message = f"`{context.source(call.func)}` breaks the graph, or draws other numbers once compiled"
    manual = Finding(f"{message}; draw from torch, or pass the value in", Severity.GRAPH_BREAK)
    drawn, taker = _in_torch(call, name, context), call_taking(call)
    changes = None
    if drawn and not drawn.has_size and (adapted := adaptations(call, context)) is not None:
        changes = [replace(call, drawn.code), *adapted.changes]
    elif drawn and drawn.has_size and taker and context.resolve(taker[0].func) in _FROM_NUMPY:
        given = taker[0].keywords
        if len(taker[0].args) == 1 and all(each.arg in ("dtype", "device") for each in given):
            changes = [replace(taker[0], "$x.to($given)" if given else "$x", x=drawn.code, given=given)]
    same = same_draw(call, context)
    exact = graph_fix([replace(call, same)], "gives the same numbers") if same else None
    if not changes:
        return Finding(message, Severity.GRAPH_BREAK, exact) if exact else manual
    repair = Fix(changes, FixClass.REPAIR, _NOTE, reference=Reference.TORCH_DRAWS)
    return Finding(message, Severity.GRAPH_BREAK, repair, exact)


class _Draw(NamedTuple):
    code: Code
    has_size: bool = False


def _in_torch(call: ast.Call, name: str, context: Context) -> _Draw | None:
    if name == "numpy.random.beta" and len(call.args) == 2 and not call.keywords:
        parameters = [code("$x" if isinstance(literal(x), float) else "float($x)", x=x) for x in call.args]
        return _Draw(code("torch.distributions.Beta($given).sample()", given=parameters))
    if name not in _SAMPLERS:
        return None
    function, names = _SAMPLERS[name]
    if name.endswith((".rand", ".randn")) and call.args:
        return _Draw(code(f"torch.{function}($sizes, dtype=torch.float64)", sizes=call.args), True)
    given = context.bind(call, *names, "size")
    if given is None or any(context.value(given[each]).may_be(_MANY) for each in names if each in given):
        return None
    first, second = (given.get(each) for each in names or ("", ""))
    shape: list[ast.expr | Code] = [given["size"], code("dtype=torch.float64")] if "size" in given else [code("()")]
    starts_at_zero = first is None or literal(first) == 0
    if starts_at_zero and (second is None or literal(second) == 1):
        drawn = code(f"torch.{function}($shape)", shape=shape)
    elif starts_at_zero and second is not None:
        drawn = code(f"$scale * torch.{function}($shape)", scale=second, shape=shape)
    else:
        fill = "normal_" if function == "randn" else "uniform_"
        drawn = code(f"torch.empty($shape).{fill}($a, $b)", shape=shape, a=first or code("0"), b=second or code("1"))
    return _Draw(drawn, "size" in given)
