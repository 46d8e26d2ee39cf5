import ast

from torchlift.api import (
    Change,
    Context,
    Cost,
    Finding,
    Fix,
    FixClass,
    Reference,
    Severity,
    find,
    function_of,
    literal,
    parent,
    replace,
    root_of,
    rule,
)
from torchlift_codemods._origins import class_around, own_stores
from torchlift_codemods._shared import function_name
from torchlift_codemods.graph._numbers import adaptations
from torchlift_codemods.graph._syntax import is_scripted

_NOTE = "the counter is now a 0-dim tensor, in a buffer that checkpoints leave out"


@rule(ast.Assign, ast.AugAssign, if_text=r"self\.\w+ *\+=", cost=Cost.HIGH)
def graph_counter(node: ast.Assign | ast.AugAssign, context: Context) -> Finding | None:
    """A module's integer is a constant to the compiler, so one that counts calls has it compile again in each.

    Where the count only goes into arithmetic with tensors, it becomes a buffer. Checkpoints keep their keys.

    Before:
        class Warm(nn.Module):
            def __init__(self):
                super().__init__()
                self.seen = 0

            def forward(self, x):
                self.seen += 1
                return x.tanh() * (self.seen / (self.seen + 100))
    After (repair):
        class Warm(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("seen", torch.tensor(0), persistent=False)

            def forward(self, x):
                self.seen += 1
                return x.tanh() * (self.seen.double() / (self.seen.double() + 100))

    Reports:
        class Alternating(nn.Module):
            def __init__(self):
                super().__init__()
                self.seen = 0

            def forward(self, x):
                self.seen += 1
                return x.tanh() if self.seen % 2 else x
    """
    found = _counter(node, context)
    if found is None:
        return None
    start, step, counter = found
    message = f"`{context.source(counter)}` changes in each call, and each value is compiled anew"
    changes = _as_tensor(step, counter, context)
    if not changes:
        advice = "count outside the compiled code, or keep it in a buffer"
        return Finding(f"{message}; {advice}", Severity.GRAPH_BREAK) if node is step else None
    if node is start:
        made = f'self.register_buffer("{counter.attr}", torch.tensor($start), persistent=False)'
        changes = [replace(start, made, start=start.value)]
    group = f"the counter {getattr(class_around(step), 'name', '')}.{counter.attr}"
    fix = Fix(
        changes, FixClass.REPAIR, _NOTE, reference=Reference.NUMBER_AS_TENSOR, for_graph=node is step, group=group
    )
    return Finding(message, Severity.GRAPH_BREAK, fix)


def _counter(
    node: ast.Assign | ast.AugAssign, context: Context
) -> tuple[ast.Assign, ast.AugAssign, ast.Attribute] | None:
    """Where a module's counter starts, and where compiled code counts, if the node is one of those."""
    target = node.target if isinstance(node, ast.AugAssign) else node.targets[0]
    if not isinstance(target, ast.Attribute) or (isinstance(node, ast.Assign) and type(literal(node.value)) is not int):
        return None
    if not context.project_has(rf"self\.{target.attr} *\+="):
        return None
    owner = class_around(node)
    stores = [parent(each) for each in own_stores(target)]
    start = next((each for each in stores if isinstance(each, ast.Assign) and function_name(each) == "__init__"), None)
    steps = (each for each in stores if isinstance(each, ast.AugAssign) and isinstance(each.op, ast.Add))
    step = next((each for each in steps if context.may_be_compiled(each) and not is_scripted(each)), None)
    if start is None or step is None or node not in (start, step) or not isinstance(step.target, ast.Attribute):
        return None
    if type(literal(start.value)) is not int or len(start.targets) > 1 or not context.value(step.value).is_int:
        return None
    is_module = owner is not None and "torch.nn.Module" in context.base_classes(owner)
    return (start, step, step.target) if is_module and not context.project_has("allow_unspec_int") else None


def _as_tensor(step: ast.AugAssign, counter: ast.Attribute, context: Context) -> list[Change] | None:
    """None unless every use is in the module's own arithmetic."""
    name = counter.attr
    # Any other mention may be a reset, which a buffer refuses, or a log that wants a number.
    tree = root_of(step)
    stores = [each for each in find(tree, ast.Attribute) if each.attr == name and isinstance(each.ctx, ast.Store)]
    if len(stores) != 2 or context.project_has(rf"""(?<!\bself)\.{name}\b|["']{name}["']"""):
        return None
    changes = []
    for read in (each for each in context.mentions(counter) if each is not counter):
        adapted = adaptations(read, context) if function_of(read) is function_of(step) else None
        if adapted is None or adapted.steers or isinstance(parent(read), ast.Assign):
            return None
        if any(each.rank == 0 or not each.is_floating for each in map(context.value, adapted.partners.values())):
            return None  # a float64 would widen it
        # Python divides in doubles.
        changes += [replace(read, "$count.double()", count=read), *adapted.changes]
    return None if changes and context.project_has(r"\bmps\b") else changes
