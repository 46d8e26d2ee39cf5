import ast

from torchlift.api import (
    Change,
    Context,
    Cost,
    Finding,
    Kind,
    Role,
    Severity,
    code,
    find,
    function_of,
    insert_before,
    last_name,
    literal,
    method_call,
    parent,
    replace,
    rule,
)
from torchlift_codemods.graph._syntax import graph_fix, is_scripted

_MAKERS = ("torch.tensor", "torch.as_tensor", "torch.LongTensor")
_REDUCERS = {"sum": "sum", "prod": "math.prod"}


@rule(ast.Assign, if_text=r"\.tolist\(\)|\.item\(\)", cost=Cost.HIGH)
def graph_sizes(statement: ast.Assign, context: Context) -> Finding | None:
    """Sizes that are put into a tensor and read back are data to the compiler, which knew them before.

    They stay in a list. The tensor is still made where something else needs it.

    Before:
        def pieces(x: torch.Tensor, y: torch.Tensor):
            rows = torch.tensor([x.size(0), y.size(0)])
            return torch.cat([x, y]).softmax(0).split(rows.tolist())
    After (unsafe):
        def pieces(x: torch.Tensor, y: torch.Tensor):
            rows = [x.size(0), y.size(0)]
            return torch.cat([x, y]).softmax(0).split(list(rows))

    Leaves alone:
        def averaged(x: torch.Tensor, y: torch.Tensor):
            rows = torch.tensor([x.size(0), y.size(0)])
            return torch.stack([x.sum(), y.sum()]) / rows
    """
    match statement:
        case ast.Assign([ast.Name() as target], ast.Call(maker, [given]) as made) if context.resolve(maker) in _MAKERS:
            pass
        case _:
            return None
    depth = _depth(given, context)
    if depth is None or not all(map(_keeps_integers, made.keywords)) or is_scripted(statement):
        return None
    readers = context.readers(target) or []
    reads = [found for each in readers if (found := _read_back(each, depth))]
    if not reads or any(context.bindings(each) != [target] for each in readers if isinstance(each, ast.Name)):
        return None
    others = (each for each in readers if not _read_back(each, depth))
    if any(use.role in (Role.WRITE, Role.ALTER) for each in others for use in context.uses(each)):
        return None
    # A function of lists of tensors does not look compiled, but one that measures them is seldom anything else.
    is_measured = function_of(statement) and any(
        last_name(each) in ("size", "shape") for each in find(given, ast.Attribute)
    )
    if not is_measured and not context.may_be_compiled(statement):
        return None
    listed = given if isinstance(given, ast.List | ast.ListComp) else code("list($given)", given=given)
    changes: list[Change]
    if len(reads) == len(readers):
        name, changes = target.id, [replace(made, "$sizes", sizes=listed)]
    else:
        name = context.unused_name([f"{target.id}_list"], statement)
        changes = [
            insert_before(statement, f"{name} = $sizes", sizes=listed),
            replace(made, f"$maker({name}, $options)", maker=maker, options=made.keywords),
        ]
    changes += [replace(node, template, sizes=code(name)) for node, template in reads]
    fix = graph_fix(changes, "the sizes stay Python's integers")
    return Finding("sizes that pass through a tensor depend on data for the compiler", Severity.GRAPH_BREAK, fix)


def _keeps_integers(option: ast.keyword) -> bool:
    return option.arg == "device" or (option.arg == "dtype" and last_name(option.value) in ("long", "int64"))


def _depth(given: ast.expr, context: Context) -> int | None:
    """1 for a sequence of Python's integers, and 2 for a sequence of those."""
    value, depth = context.value(given), 0
    while value.only(Kind.SEQUENCE | Kind.SIZE) and value.element is not None:
        value, depth = value.element, depth + 1
    return depth if value.is_int and depth in (1, 2) else None


def _read_back(sizes: ast.expr, depth: int) -> tuple[ast.Call, str] | None:
    """The call that reads numbers from it, and the same for a list."""
    first = method_call(sizes)
    if first is None:
        return None
    method, call = first
    if method == "tolist":
        copy = "list($sizes)" if depth == 1 else "[list(row) for row in $sizes]"
        return call, "$sizes" if _is_only_unpacked(call, depth) else copy
    second = method_call(call)
    if second is None or method not in _REDUCERS or any(each.arg != "dim" for each in call.keywords):
        return None
    dimensions = [literal(each) for each in (*call.args, *(each.value for each in call.keywords))]
    if second[0] == "item" and depth == 1 and not dimensions:
        return second[1], f"{_REDUCERS[method]}($sizes)"
    if second[0] == "tolist" and depth == 2 and dimensions in ([1], [-1]):
        return second[1], f"[{_REDUCERS[method]}(row) for row in $sizes]"
    return None


def _is_only_unpacked(listed: ast.Call, depth: int) -> bool:
    """Whether a loop takes it apart, so that nothing can tell a copy from the list itself."""
    above = parent(listed)
    if isinstance(above, ast.Call) and last_name(above.func) == "zip" and listed in above.args:
        target = getattr(parent(above), "target", None)
        parts = target.elts if isinstance(target, ast.Tuple) and len(target.elts) == len(above.args) else None
        return parts is not None and (depth == 1 or isinstance(parts[above.args.index(listed)], ast.Tuple))
    return isinstance(above, ast.For | ast.comprehension) and (depth == 1 or isinstance(above.target, ast.Tuple))
