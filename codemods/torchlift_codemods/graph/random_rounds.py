import ast

from torchlift.api import Context, Finding, Severity, literal, replace, rule
from torchlift_codemods.graph._syntax import builtin, graph_fix

#: Each round is traced, whether or not it is drawn.
_MOST_ROUNDS = 8
_TEMPLATE = """{rounds} = torch.tensor($draw)
for {index} in range({most}):
    if {rounds} > {index}:
        $body"""


@rule(ast.For, if_text=r"range\(\w*\.?randint\(")
def graph_random_rounds(loop: ast.For, context: Context) -> Finding | None:
    """A loop of a random length, as for a shared layer or for recycling, breaks the graph.

    It becomes one of the greatest length, with a branch in each round that `graph-branch` can take. The number is
    drawn as before.

    Before:
        def deepened(x: torch.Tensor):
            import random

            for _ in range(random.randint(0, 3)):
                x = x.sin() + x
            return x
    After (unsafe):
        def deepened(x: torch.Tensor):
            import random

            rounds = torch.tensor(random.randint(0, 3))
            for index in range(3):
                if rounds > index:
                    x = x.sin() + x
            return x
    """
    match loop.iter:
        case ast.Call(_, [ast.Call(function, [_, most], []) as draw]) if builtin(loop.iter, context) == "range":
            if context.resolve(function) != "random.randint" or not context.may_be_compiled(loop):
                return None
        case _:
            return None
    message = "a loop of a random length breaks the graph"
    is_plain = all(isinstance(each, ast.Assign) for each in loop.body) and not loop.orelse
    if not is_plain or context.readers(loop.target) != [] or literal(most) not in range(1, _MOST_ROUNDS + 1):
        return Finding(f"{message}; draw it outside the compiled code, and pass it in", Severity.GRAPH_BREAK)
    rounds, index = (context.unused_name([each], loop) for each in ("rounds", "index"))
    change = replace(loop, _TEMPLATE.format(rounds=rounds, index=index, most=literal(most)), draw=draw, body=loop.body)
    return Finding(message, Severity.GRAPH_BREAK, graph_fix([change], "the same number of rounds is drawn"))
