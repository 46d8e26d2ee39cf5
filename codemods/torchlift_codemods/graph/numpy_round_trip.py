import ast

from torchlift.api import (
    Code,
    Context,
    Cost,
    Finding,
    Fix,
    FixClass,
    Kind,
    Proof,
    Severity,
    code,
    find,
    literal,
    replace,
    rule,
    vocabulary,
)
from torchlift_codemods._shared import guess, is_constant, receiver
from torchlift_codemods.graph._dtypes import dtype_of
from torchlift_codemods.graph._shapes import may_mix_layouts
from torchlift_codemods.graph._sharing import may_be_written

_RENAMED = {"absolute": "abs", "fabs": "abs", "power": "pow", "clip": "clamp", "negative": "neg"}
_SAME = vocabulary.NUMPY_ELEMENTWISE - vocabulary.words("maximum minimum add subtract multiply divide")
_WHOLE = {"sum": "sum", "mean": "mean", "max": "max", "min": "min", "amax": "max", "amin": "min", "prod": "prod"}
_OPERATORS: tuple[type, ...] = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.MatMult)
_OPERATORS += (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)


@rule(ast.Call, named=["from_numpy", "as_tensor", "tensor"], if_text=r"\.numpy\(\)", cost=Cost.HIGH)
def graph_numpy_round_trip(call: ast.Call, context: Context) -> Finding | None:
    """A trip through NumPy and back moves the data to the CPU, and `torch.jit.trace` freezes its value.

    The result is detached, as it was. NumPy has its own rules for integers and for mixed dtypes, so a trip that
    computes is rewritten only for floats of one dtype.

    Before:
        def gated(x: torch.Tensor):
            values = x.sigmoid().detach().cpu().numpy()
            return x * torch.from_numpy(np.tanh(values) ** 2).to(x.device)
    After (unsafe):
        def gated(x: torch.Tensor):
            values = x.sigmoid().detach()
            return x * (torch.tanh(values) ** 2).to(x.device)
    """
    name = context.resolve(call.func)
    if name not in ("torch.from_numpy", "torch.as_tensor", "torch.tensor") or len(call.args) != 1:
        return None
    if any(each.arg not in ("dtype", "device") for each in call.keywords):
        return None
    trip = _Trip(context)
    if not trip.follow(call.args[0]) or not trip.departures or not trip.is_closed or not context.may_be_compiled(call):
        return None
    message = "this trip through NumPy can stay in torch"
    are_floats = all(context.value(each).is_floating for each in trip.departures)
    if (trip.computes or trip.casts) and not (
        are_floats and len({dtype_of(each, context).sources for each in trip.departures}) == 1
    ):
        return Finding(f"{message}, if torch's dtypes will do")
    is_shared = name != "torch.tensor" and not trip.computes and not trip.casts
    if is_shared and any(may_be_written(each, context) for each in (call, *trip.departures)):
        return Finding(f"{message}, but it hides a write from autograd, which would then raise")
    template = "$x.to($given)" if call.keywords else "$x"
    if (name == "torch.tensor" or trip.casts) and not trip.computes:  # both copy, where `.float()` need not
        template += ".clone()"
    if may_mix_layouts(trip.departures, context):
        template += ".contiguous()"
    changes = [replace(node, spelled) for node, spelled in trip.spellings.items()]
    changes.append(replace(call, template, x=call.args[0], given=call.keywords))
    if trip.takes_sign:
        return Finding(message, Severity.STYLE, guess(changes, "no value is NaN, whose sign is 0 for torch"))
    # The compiler can often trace the trip, so no break need go for this to be worth having.
    fix = Fix(changes, FixClass.UNSAFE, "the result stays on its input's device", Proof.FUNCTION)
    return Finding(message, Severity.STYLE, fix)


class _Trip:
    """The NumPy expressions between `.numpy()` and the way back, each with its spelling in torch."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.spellings: dict[ast.expr, Code] = {}
        #: The tensors that are handed to NumPy.
        self.departures: list[ast.expr] = []
        self.computes = self.casts = self.takes_sign = False
        self._names: list[ast.Name] = []

    @property
    def is_closed(self) -> bool:
        """Whether nothing else reads the arrays on the way."""
        definitions = (self.context.definition(name) or name for name in self._names)
        readers = (self.context.readers(each) for each in definitions)
        return all(each is not None and set(each) <= set(self._names) for each in readers)

    def follow(self, node: ast.expr) -> bool:
        context = self.context
        if (tensor := receiver(node, "numpy")) is not None:
            while (inner := receiver(tensor, "cpu", "detach") or _data(tensor)) is not None:
                tensor = inner
            self.spellings[node] = code("$x" if is_constant(context.value(tensor)) else "$x.detach()", x=tensor)
            self.departures.append(tensor)
            return True
        if literal(node) is not NotImplemented or self._is_plain_number(node):
            return True
        if isinstance(node, ast.Name):
            self._names.append(node)
            defined = context.definition(node)
            return defined is not None and context.is_local(node) and self.follow(defined)
        if receiver(node, "astype") is None:
            self.computes = True
        else:
            self.casts = True
        return self._follow_operation(node)

    def _follow_operation(self, node: ast.expr) -> bool:
        context = self.context
        match node:
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]) if (
                type(operator) in _OPERATORS
            ):
                return self.follow(left) and self.follow(right)
            case ast.UnaryOp(ast.USub(), operand):
                return self.follow(operand)
            case ast.Call(ast.Attribute(array, "astype"), [dtype]) if cast := _cast(dtype, context):
                self.spellings[node] = code(f"$x.{cast}()", x=array)
                return self.follow(array)
            case ast.Call(function, given, []) if (name := context.resolve(function) or "").startswith("numpy."):
                return self._follow_function(node, name.removeprefix("numpy."), given)
            case ast.Call(ast.Attribute(array, "sum" | "mean" | "max" | "min"), [], []):
                return self.follow(array)
        return False

    def _follow_function(self, call: ast.expr, name: str, given: list[ast.expr]) -> bool:
        if not given or not (name in _SAME or (name in _WHOLE and not given[1:])):
            return False
        self.takes_sign |= name == "sign"
        departed = len(self.departures)
        if not self.follow(given[0]):
            return False
        if len(self.departures) > departed:
            self.spellings[call] = code(f"torch.{_WHOLE.get(name) or _RENAMED.get(name, name)}($x)", x=given)
        return all(map(self.follow, given[1:]))

    def _is_plain_number(self, node: ast.expr) -> bool:
        """A reduction gives a number too, but one that is still on the trip."""
        return self.context.value(node).only(Kind.NUMBER) and not self._comes_from_tensor(node)

    def _comes_from_tensor(self, node: ast.expr, depth: int = 4) -> bool:
        defined = filter(None, map(self.context.definition, find(node, ast.Name)))
        is_departure = any(receiver(each, "numpy") for each in find(node, ast.Call))
        return is_departure or (depth > 0 and any(self._comes_from_tensor(each, depth - 1) for each in defined))


def _data(node: ast.expr) -> ast.expr | None:
    return node.value if isinstance(node, ast.Attribute) and node.attr == "data" else None


def _cast(dtype: ast.expr, context: Context) -> str | None:
    name = str(literal(dtype)) if isinstance(dtype, ast.Constant) else (context.resolve(dtype) or "").rpartition(".")[2]
    return {"float32": "float", "float64": "double", "float": "double", "int64": "long", "int": "long"}.get(name)
