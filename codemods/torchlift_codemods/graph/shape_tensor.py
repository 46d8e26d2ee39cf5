import ast

from torchlift.api import Change, Code, Context, Finding, Severity, code, function_of, literal, replace, rule
from torchlift_codemods._shared import receiver
from torchlift_codemods.graph._syntax import graph_fix, is_scripted

_MEASURE = ("torch.onnx.operators.shape_as_tensor", "torch._shape_as_tensor")
_RESHAPE = ("torch.onnx.operators.reshape_from_tensor_shape", "torch._reshape_from_tensor")


@rule(ast.Call, named=[name.rpartition(".")[2] for name in _MEASURE])
def graph_shape_tensor(call: ast.Call, context: Context) -> Finding | None:
    """Early ONNX export needed shapes as tensors. The compiler takes those for data, and export no longer needs them.

    Before:
        def rows(x: torch.Tensor):
            sizes = torch.onnx.operators.shape_as_tensor(x)
            flat = torch.cat((torch.tensor([-1]), sizes[-1].view(1)))
            return x + torch.onnx.operators.reshape_from_tensor_shape(x.tanh(), flat).sum(0)
    After (unsafe):
        def rows(x: torch.Tensor):
            sizes = x.shape
            flat = (-1, sizes[-1])
            return x + x.tanh().reshape(flat).sum(0)
    """
    function = function_of(call)
    if function is None or context.resolve(call.func) not in _MEASURE or len(call.args) != 1:
        return None
    if not context.may_be_compiled(call) or is_scripted(call):
        return None
    shapes = _Shapes(call, context)
    for reshape in (each for each in ast.walk(function) if isinstance(each, ast.Call) and len(each.args) == 2):
        if context.resolve(reshape.func) in _RESHAPE:
            shapes.add(reshape)
    message = "a shape that is held in a tensor depends on data for the compiler"
    if not shapes.is_closed:
        return Finding(f"{message}; use `.shape` and `.reshape`", Severity.GRAPH_BREAK)
    return Finding(message, Severity.GRAPH_BREAK, graph_fix(shapes.changes, "the sizes stay Python's integers"))


class _Shapes:
    """The shapes that are put together from one measured tensor and from literals, each as a tuple."""

    def __init__(self, measure: ast.Call, context: Context) -> None:
        self.measure, self.context = measure, context
        self._spelled: dict[ast.expr, Code] = {}
        self._names: list[ast.Name] = []

    @property
    def changes(self) -> list[Change]:
        return [replace(node, spelled) for node, spelled in self._spelled.items()]

    @property
    def is_closed(self) -> bool:
        """Whether nothing else reads the variables on the way."""
        readers = (self.context.readers(self.context.definition(name) or name) for name in self._names)
        is_private = all(each is not None and set(each) <= set(self._names) for each in readers)
        return is_private and self.measure in self._spelled

    def add(self, reshape: ast.Call) -> None:
        own = _Shapes(self.measure, self.context)
        if own._follow(reshape.args[1]) and self.measure in own._spelled:
            self._names += own._names
            self._spelled |= own._spelled
            self._spelled[reshape] = code("$x.reshape($shape)", x=reshape.args[0], shape=reshape.args[1])

    def _follow(self, node: ast.expr) -> bool:
        context = self.context
        match node:
            case ast.Call(_, [measured]) if node is self.measure:
                self._spelled[node] = code("$x.shape", x=measured)
                return True
            case ast.Name() if context.is_local(node) and (defined := context.definition(node)):
                self._names.append(node)
                return self._follow(defined)
            case ast.Subscript(whole, ast.Slice()):
                return self._follow(whole)
            case ast.Call(join, [ast.Tuple(parts) | ast.List(parts)], []) if context.resolve(join) == "torch.cat":
                items = [self._items(each) for each in parts]
                holes = {
                    f"part{index}": each or part for index, (each, part) in enumerate(zip(items, parts, strict=True))
                }
                text = ", ".join(f"${name}" if each else f"*${name}" for name, each in zip(holes, items, strict=True))
                self._spelled[node] = code(f"({text},)" if len(parts) == 1 else f"({text})", **holes)
                return all(each or self._follow(part) for each, part in zip(items, parts, strict=True))
        return False

    def _items(self, part: ast.expr) -> list[ast.expr]:
        """The sizes in a part that lists them one by one. Empty for any other."""
        match part, receiver(part, "view", "reshape"):
            case ast.Call(make, [ast.List(sizes)], []), _ if self.context.resolve(make) == "torch.tensor":
                return [*sizes] if all(type(literal(each)) is int for each in sizes) else []
            case ast.Call(_, [ast.Constant(1)]), ast.Subscript(whole, index) as size if type(literal(index)) is int:
                return [size] if self._follow(whole) else []
        return []
