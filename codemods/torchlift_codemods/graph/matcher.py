import ast
from dataclasses import replace as changed

from torchlift.api import Context, Cost, Finding, Severity, code, function_of, insert_before, replace, rule
from torchlift_codemods._origins import outermost_statement
from torchlift_codemods.graph._syntax import graph_fix

_OPERATOR = """# The compiler cannot look inside SciPy, so the solver is an operator whose result has a known size.
@torch.library.custom_op("{namespace}::{name}", mutates_args=())
def {name}(cost: torch.Tensor) -> torch.Tensor:
    return torch.stack([torch.from_numpy(each) for each in scipy.optimize.linear_sum_assignment(cost.numpy())])


@{name}.register_fake
def _{name}_fake(cost):
    return cost.new_empty(2, torch.sym_min(*cost.shape), dtype=torch.int64)

"""


@rule(ast.Call, named=["linear_sum_assignment"], cost=Cost.HIGH)
def graph_matcher(call: ast.Call, context: Context) -> Finding | None:
    """SciPy's matcher cannot be traced, so a loss that uses it falls into pieces around it.

    It becomes a custom operator, which the graph calls. What used its result still gets two arrays.

    Before:
        from scipy.optimize import linear_sum_assignment
        def matched(cost: torch.Tensor):
            rows, columns = linear_sum_assignment(cost.detach())
            return cost[rows, columns].sum()
    After (unsafe):
        # The compiler cannot look inside SciPy, so the solver is an operator whose result has a known size.
        @torch.library.custom_op("matched::assignment", mutates_args=())
        def assignment(cost: torch.Tensor) -> torch.Tensor:
            return torch.stack([torch.from_numpy(each) for each in linear_sum_assignment(cost.numpy())])


        @assignment.register_fake
        def _assignment_fake(cost):
            return cost.new_empty(2, torch.sym_min(*cost.shape), dtype=torch.int64)


        def matched(cost: torch.Tensor):
            rows, columns = tuple(each.numpy() for each in assignment(cost.detach()))
            return cost[rows, columns].sum()
    """
    if context.resolve(call.func) != "scipy.optimize.linear_sum_assignment" or not context.may_be_compiled(call):
        return None
    function = function_of(call)
    if function is None or any("custom_op" in ast.unparse(each) for each in function.decorator_list):
        return None
    message = "SciPy's matcher breaks the graph"
    holder = outermost_statement(call)
    if len(call.args) != 1 or call.keywords or not isinstance(holder, ast.FunctionDef | ast.ClassDef):
        return Finding(f"{message}; wrap it in `torch.library.custom_op`", Severity.GRAPH_BREAK)
    name = context.unused_name(["assignment", "solve_assignment"], holder)
    if name != context.unused_name([name], call):
        name = context.unused_name(["solve_assignment"], holder)
    cost = code("$x" if context.value(call.args[0]).is_tensor else "torch.as_tensor($x)", x=call.args[0])
    changes = [
        insert_before(holder, _OPERATOR.format(namespace=holder.name.lower().strip("_"), name=name)),
        replace(call, f"tuple(each.numpy() for each in {name}($cost))", cost=cost),
    ]
    fix = changed(graph_fix(changes, "the matcher still runs on the CPU"), modules=["scipy.optimize"])
    return Finding(message, Severity.GRAPH_BREAK, fix)
