import ast

from torchlift.api import (
    Code,
    Context,
    Finding,
    Fix,
    FixClass,
    Severity,
    call_taking,
    code,
    literal,
    parent,
    replace,
    rule,
)
from torchlift_codemods.graph._numbers import adaptations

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
_NOTE = "draws from torch's generator: the same distribution, other numbers, and `torch.manual_seed` now seeds it"


@rule(ast.Call, named=[name.rpartition(".")[2] for name in (*_SAMPLERS, *_OTHERS)], if_text="random")
def graph_random(call: ast.Call, context: Context) -> Finding | None:
    """Python's and NumPy's random numbers break the graph, or come from another generator once compiled.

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
    if name not in (*_SAMPLERS, *_OTHERS) or is_tested or not context.may_be_compiled(call):
        return None
    message = f"`{context.source(call.func)}` breaks the graph, or draws other numbers once compiled"
    manual = Finding(f"{message}; draw from torch, or pass the value in", Severity.GRAPH_BREAK)
    if name == "numpy.random.beta" and len(call.args) == 2 and not call.keywords:
        parameters = [code("$x" if isinstance(literal(x), float) else "float($x)", x=x) for x in call.args]
        drawn, size = code("torch.distributions.Beta($given).sample()", given=parameters), None
    elif name in _SAMPLERS and (found := _draw(call, name, context)):
        drawn, size = found
    else:
        return manual
    taker = call_taking(call)
    if size is None:
        adapted = adaptations(call, context)
        changes = None if adapted is None else [replace(call, drawn), *adapted]
    elif taker and context.resolve(taker[0].func) in ("torch.from_numpy", "torch.as_tensor", "torch.tensor"):
        given = taker[0].keywords
        is_plain = len(taker[0].args) == 1 and all(each.arg in ("dtype", "device") for each in given)
        changes = [replace(taker[0], "$x.to($given)" if given else "$x", x=drawn, given=given)] if is_plain else None
    else:
        changes = None
    return Finding(message, Severity.GRAPH_BREAK, Fix(changes, FixClass.REPAIR, _NOTE)) if changes else manual


def _draw(call: ast.Call, name: str, context: Context) -> tuple[Code, Code | None] | None:
    """The draw in torch, and its size unless it is one number."""
    function, parameters = _SAMPLERS[name]
    if name.endswith((".rand", ".randn")):
        size, given = code("$sizes", sizes=call.args[0]) if call.args else None, {}
        if call.args:
            return code(f"torch.{function}($sizes, dtype=torch.float64)", sizes=call.args), size
    elif (bound := context.bind(call, *parameters, "size")) is None:
        return None
    else:
        size, given = code("$size", size=bound["size"]) if "size" in bound else None, bound
    if any(
        context.value(given[each]).rank != 0 and context.value(given[each]).is_proven
        for each in parameters
        if each in given
    ):
        return None
    first, second = (given.get(each) for each in parameters or ("", ""))
    is_standard = (first is None or literal(first) == 0) and (second is None or literal(second) == 1)
    shape = [size, code("dtype=torch.float64")] if size else [code("()")]
    if is_standard:
        return code(f"torch.{function}($shape)", shape=shape), size
    if function == "randn" and second is not None and (first is None or literal(first) == 0):
        return code("$scale * torch.randn($shape)", scale=second, shape=shape), size
    fill = "normal_" if function == "randn" else "uniform_"
    return code(f"torch.empty($shape).{fill}($a, $b)", shape=shape, a=first or code("0"), b=second or code("1")), size
