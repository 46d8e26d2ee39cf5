import ast

from torchlift.api import (
    Certainty,
    Context,
    Cost,
    Finding,
    Kind,
    Severity,
    find,
    keyword,
    last_name,
    literal,
    parent,
    replace,
    rule,
    statement_of,
    vocabulary,
)
from torchlift_codemods._origins import origins
from torchlift_codemods._shared import all_arguments, body_around, is_backward, is_in_forward
from torchlift_codemods.graph._gradients import carries_gradient, gradient_sources
from torchlift_codemods.graph._syntax import graph_fix, guard_fix, is_scripted, operation

_FACTORIES = vocabulary.FACTORIES | vocabulary.LIKE_FACTORIES | vocabulary.NEW_FACTORIES


@rule(ast.Call, ast.Assign, named=_FACTORIES, if_text="requires_grad", cost=Cost.HIGH)
def graph_requires_grad(node: ast.Call | ast.Assign, context: Context) -> Finding | None:
    """Making a tensor that needs a gradient breaks the graph, and so does setting the flag.

    Nobody can read the gradient of a temporary. Where it is only combined with a layer's output, the flag goes.

    Before:
        class Router(nn.Module):
            def __init__(self):
                super().__init__()
                self.gate = nn.Linear(4, 3)

            def forward(self, x):
                scores = self.gate(x)
                best, chosen = scores.topk(2)
                zeros = torch.zeros_like(scores, requires_grad=True)
                return zeros.scatter(-1, chosen, best)
    After (unsafe):
        class Router(nn.Module):
            def __init__(self):
                super().__init__()
                self.gate = nn.Linear(4, 3)

            def forward(self, x):
                scores = self.gate(x)
                best, chosen = scores.topk(2)
                zeros = torch.zeros_like(scores)
                return zeros.scatter(-1, chosen, best)

    Beside any other tensor, the flag may be what lets `backward` run, so eager runs keep it.

    Before:
        def error(x: torch.Tensor, target: torch.Tensor):
            total = torch.zeros(1, requires_grad=True)
            return total + (x - target).abs().mean()
    After (unsafe):
        def error(x: torch.Tensor, target: torch.Tensor):
            total = torch.zeros(1, requires_grad=not torch.compiler.is_compiling())
            return total + (x - target).abs().mean()

    The compiler can test the flag, so switching it off needs no break where it is off already.

    Before:
        def error(x: torch.Tensor, counts: torch.Tensor):
            target = counts.detach().log1p()
            target.requires_grad = False
            return (x - target).abs().mean()
    After (unsafe):
        def error(x: torch.Tensor, counts: torch.Tensor):
            target = counts.detach().log1p()
            if target.requires_grad:
                target.requires_grad = False
            return (x - target).abs().mean()

    Reports:
        def slope(x: torch.Tensor):
            scale = torch.ones(1, requires_grad=True)
            return torch.autograd.grad((x * scale).sum(), scale)[0] * x
    """
    if isinstance(node, ast.Assign):
        return _switched_off(node, context)
    flag = keyword(node, "requires_grad")
    if flag is None or literal(flag) is not True or not context.value(node).is_tensor or is_scripted(node):
        return None
    if not context.may_be_compiled(node):
        return None
    message = "making a tensor that needs a gradient breaks the graph"
    partners = _partners(node, context)
    if not partners or any(is_backward(each, context) for each in find(body_around(node), ast.Call)):
        return Finding(f"{message}; make it outside the compiled code", Severity.GRAPH_BREAK)
    if all(_comes_from_a_layer(each, context) for each in partners):
        given = [each for each in all_arguments(node) if getattr(each, "arg", None) != "requires_grad"]
        change = replace(node, "$function($given)", function=node.func, given=given)
        return Finding(
            message, Severity.GRAPH_BREAK, graph_fix([change], "with every weight frozen, the result needs no gradient")
        )
    note = "once compiled, the result needs a gradient only if another operand does"
    return Finding(message, Severity.GRAPH_BREAK, guard_fix([replace(flag, "not torch.compiler.is_compiling()")], note))


def _switched_off(statement: ast.Assign, context: Context) -> Finding | None:
    match statement:
        case ast.Assign([ast.Attribute(ast.Name() as tensor, "requires_grad")], ast.Constant(False)):
            is_tested = last_name(getattr(parent(statement), "test", statement)) == "requires_grad"
            value = context.value(tensor)
            if is_tested or not value.may_be(Kind.TENSOR) or not context.may_be_compiled(statement):
                return None
            if value.certainty is Certainty.ASSUMED and not is_in_forward(statement, context):
                return None  # people also set it on layers, which have no such flag to test
            change = replace(statement, "if $x.requires_grad:\n    $body", x=tensor, body=[statement])
            fix = guard_fix([change], "a tensor that has the flag still breaks the graph")
            return Finding("setting `requires_grad` breaks the graph", Severity.GRAPH_BREAK, fix)
    return None


def _partners(made: ast.Call, context: Context) -> list[list[ast.expr]]:
    """For each use, the operands with a gradient that it is combined with. Empty if any use is of another kind."""
    found = []
    for reader in context.readers(made) or ():
        above = parent(reader)
        call = parent(above) if isinstance(above, ast.Attribute | ast.keyword) else above
        called = operation(call, context)
        if isinstance(above, ast.BinOp):
            others = [above.left, above.right]
        elif called and not vocabulary.is_in_place(called.name):
            others = called.operands
        else:
            return []
        found.append([each for each in others if each is not reader and carries_gradient(each, context)])
    return found if all(found) else []


def _comes_from_a_layer(operands: list[ast.expr], context: Context) -> bool:
    behind = list(operands)
    for node in behind:
        # What `topk` or `max` gives is a pair, which carries no gradient as a whole.
        called = operation(node, context)
        sources = list(gradient_sources(called.operands if called else [node], context).values())
        layers = (each for each in find(node, ast.Call) if context.value(each.func).only(Kind.MODULE))
        stored = (made for each in sources if isinstance(each, ast.Attribute) for made in origins(each, context))
        if any(layers) or any(last_name(getattr(each, "func", each)) == "Parameter" for each in stored):
            return True
        bindings = (each for source in sources if isinstance(source, ast.Name) for each in context.bindings(source))
        assigned = (statement_of(each) for each in bindings if isinstance(each, ast.Name))
        behind += [each.value for each in assigned if isinstance(each, ast.Assign) and each.value not in behind]
    return False
