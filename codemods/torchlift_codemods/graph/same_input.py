import ast

from torchlift.api import Context, Cost, Finding, Severity, find, function_of, last_name, parent, replace, rule
from torchlift_codemods._shared import receiver
from torchlift_codemods.graph._syntax import graph_fix, is_scripted

_NOTE = "eager runs are as before; once compiled, equal tensors that are not one object are projected separately"


@rule(ast.Assign, if_text=r"torch\.equal\(|data_ptr\(\)", cost=Cost.HIGH)
def graph_same_input(statement: ast.Assign, context: Context) -> Finding | None:
    """Older attention layers compare their inputs' values or addresses, only to project them in one product.

    Neither can be traced. Compiled code asks whether they are one object, as PyTorch's own layer does today.

    Before:
        def projected(key: torch.Tensor, value: torch.Tensor):
            weight = torch.ones(4, key.size(-1))
            is_shared = torch.equal(key, value)
            if is_shared:
                k, v = nn.functional.linear(key, weight).chunk(2, dim=-1)
            else:
                k = nn.functional.linear(key, weight[:2])
                v = nn.functional.linear(value, weight[2:])
            return k * v
    After (unsafe):
        def projected(key: torch.Tensor, value: torch.Tensor):
            weight = torch.ones(4, key.size(-1))
            is_shared = key is value if torch.compiler.is_compiling() else torch.equal(key, value)
            if is_shared:
                k, v = nn.functional.linear(key, weight).chunk(2, dim=-1)
            else:
                k = nn.functional.linear(key, weight[:2])
                v = nn.functional.linear(value, weight[2:])
            return k * v
    """
    test = statement.value
    parts = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]
    groups = [_compared(each, context) for each in parts]
    if not all(groups) or not context.may_be_compiled(statement) or is_scripted(statement):
        return None
    inputs = {name for group in groups for name in group}
    readers = context.readers(test) or []
    if not readers or not all(_picks_one_projection(each, inputs) for each in readers):
        return None
    same = " and ".join(" is ".join(group) for group in groups)
    fix = graph_fix([replace(test, f"{same} if torch.compiler.is_compiling() else $test", test=test)], _NOTE)
    return Finding("comparing two inputs breaks the graph", Severity.GRAPH_BREAK, fix)


def _compared(test: ast.expr, context: Context) -> list[str]:
    """The parameters that it finds equal."""
    operands: list[ast.expr | None] = []
    if isinstance(test, ast.Call) and last_name(test.func) == "equal" and context.resolve(test.func) == "torch.equal":
        operands = [*test.args]
    elif isinstance(test, ast.Compare) and all(isinstance(each, ast.Eq) for each in test.ops):
        operands = [receiver(each, "data_ptr") for each in (test.left, *test.comparators)]
    names = [each for each in operands if isinstance(each, ast.Name)]
    are_given = all(isinstance(binding, ast.arg) for each in names for binding in context.bindings(each))
    return [each.id for each in names] if are_given and len(names) == len(operands) > 1 else []


def _picks_one_projection(flag: ast.expr, inputs: set[str]) -> bool:
    """Whether it only chooses between several results cut from one product, and the same results from each input."""
    branch = parent(flag)
    if not isinstance(branch, ast.If) or function_of(branch) is None:
        return False
    general = branch.orelse
    while len(general) == 1 and isinstance(general[0], ast.If) and general[0].orelse:
        general = general[0].orelse
    calls = (each for step in branch.body for each in find(step, ast.Assign) if isinstance(each.value, ast.Call))
    fused = [each.targets[0] for each in calls if isinstance(each.targets[0], ast.Tuple)]
    results = {name.id for each in fused for name in find(each, ast.Name)}
    names = [each for step in general for each in find(step, ast.Name)]
    is_set_apart = results <= {each.id for each in names if isinstance(each.ctx, ast.Store)}
    return len(results) == len(inputs) and is_set_apart and inputs <= {each.id for each in names}
