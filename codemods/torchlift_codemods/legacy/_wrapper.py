"""What a `Variable(...)` call is without the wrapper."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from torchlift.api import (
    Certainty,
    Change,
    Code,
    Context,
    Kind,
    Role,
    Use,
    block_of,
    code,
    dotted,
    function_of,
    keyword,
    literal,
    parent,
    position,
    replace,
    same_tree,
    statement_of,
    vocabulary,
)
from torchlift_codemods._shared import MAX_READERS, all_arguments, is_constant
from torchlift_codemods.legacy._data import is_graph_harmless
from torchlift_codemods.legacy._versions import bumps_version, is_returned, onward_uses, unwritten

VARIABLE = "torch.autograd.Variable"


@dataclass(frozen=True)
class Wrapper:
    call: ast.Call
    data: ast.expr | None
    requires_grad: ast.expr | None
    volatile: ast.expr | None


@dataclass(frozen=True)
class Unwrapped:
    code: Code
    proven: bool = True
    #: The argument needs nothing added.
    is_bare: bool = False
    #: The argument itself is given `requires_grad`.
    is_flagged_in_place: bool = False


def read_wrapper(call: ast.Call, context: Context) -> Wrapper | None:
    """Arguments that are absent, False or None come back as None."""
    given = context.bind(call, "data", "requires_grad", "volatile")
    if given is None:
        return None
    stated = {name: node for name, node in given.items() if literal(node) is not False and literal(node) is not None}
    return Wrapper(call, stated.get("data"), stated.get("requires_grad"), stated.get("volatile"))


def obstacle(wrapper: Wrapper, context: Context) -> str | None:
    """Why the wrapper cannot simply go."""
    if wrapper.data is None:
        return None
    value, text = context.value(wrapper.data), context.source(wrapper.data)
    if value.only(Kind.ARRAY | Kind.SEQUENCE | Kind.NUMBER):
        return f"`Variable` raises on anything but a tensor; convert `{text}` with `torch.as_tensor`"
    if value.may_be(Kind.NONE):
        return f"`{text}` may be None, which `Variable` turns into an empty tensor; test for None, then `.detach()`"
    return None


def unwrap(wrapper: Wrapper, context: Context, unrecorded: Sequence[ast.stmt] = ()) -> Unwrapped:
    """`unrecorded` are the statements that the same fix puts under `no_grad`."""
    data, flag = wrapper.data, wrapper.requires_grad
    if data is None:
        return Unwrapped(code("torch.empty(0, requires_grad=$flag)", flag=flag) if flag else code("torch.empty(0)"))
    if flag is not None and isinstance(data, ast.Call) and _takes_requires_grad(data, context):
        template = "$factory($given, requires_grad=$flag)"
        return Unwrapped(code(template, factory=data.func, given=all_arguments(data), flag=flag))
    value, proven = context.value(data), True
    is_detached = is_constant(value)
    is_own = context.is_fresh(data) or (context.is_private(data) and _is_last_use(wrapper.call, data, context))
    if isinstance(data, ast.Attribute) and data.attr == "data":
        is_detached = is_own = True  # `.data` gives a new object, without a graph
        if _holds_tensor(data.value, context) and _can_share_version(wrapper, data, context):
            data = data.value
            proven = context.value(data).is_proven
            is_detached, is_own = is_constant(context.value(data)) and flag is None, False
    is_bare = is_detached and (is_own or (flag is None and _stays_as_it_is(wrapper.call, data, context)))
    if not is_bare and flag is None and is_graph_harmless(wrapper.call, context, unrecorded):
        is_bare = _stays_as_it_is(wrapper.call, data, context)
    template = "$x" if is_bare else "$x.detach()"
    if flag is None:
        return Unwrapped(code(template, x=data), proven, is_bare)
    template += ".requires_grad_()" if literal(flag) is True else ".requires_grad_($flag)"
    return Unwrapped(code(template, x=data, flag=flag), proven, is_flagged_in_place=is_bare)


def unwrapping(call: ast.Call, result: Unwrapped) -> Change:
    match parent(call):
        case ast.ListComp(_, [ast.comprehension(item, items, [])]) as copy:
            if result.is_bare and same_tree(item, result.code.holes["x"]):
                return replace(copy, "list($items)", items=items)
        case ast.Assign([target]) as assignment:
            if result.is_flagged_in_place and isinstance(target, ast.Name) and _is_name(result.code.holes["x"], target):
                return replace(assignment, result.code)
    return replace(call, result.code)


def _is_name(node: object, name: ast.Name) -> bool:
    return isinstance(node, ast.Name) and node.id == name.id


def is_undisturbed(uses: list[Use], context: Context) -> bool:
    """Whether two names for the tensor could be one object: none is reshaped, flagged or written into a graph."""
    writes = (source for use in uses if use.role is Role.WRITE and not use.detached for source in use.sources)
    joins_graph = any(context.value(each).grad for each in writes) and not context.value(uses[0].node).is_discrete
    return not joins_graph and not any(use.role is Role.ALTER for use in uses)


def _stays_as_it_is(call: ast.Call, data: ast.expr, context: Context) -> bool:
    reads = context.mentions(data)
    if len(reads) > MAX_READERS:
        return False
    others = [use for read in reads for use in context.uses(read)]
    return is_undisturbed([*onward_uses(call, context), *others], context)


def _is_last_use(call: ast.Call, data: ast.expr, context: Context) -> bool:
    """Whether the variable's tensor is not read again, now or in a later round of a loop."""
    above = parent(call)
    if isinstance(above, ast.Assign) and [dotted(target) for target in above.targets] == [dotted(data)]:
        return True
    if not isinstance(data, ast.Name) or function_of(data) is None:
        return False
    block = block_of(statement_of(data))
    is_made_here = all(statement_of(each) in block for each in context.bindings(data))
    is_last = all(position(each) <= position(data) and context.is_local(each) for each in context.mentions(data))
    return is_made_here and is_last and context.is_local(data)


def _can_share_version(wrapper: Wrapper, data: ast.Attribute, context: Context) -> bool:
    """Whether `.data` can become `.detach()`, through which autograd notices writes."""
    uses = onward_uses(wrapper.call, context)
    if any(map(bumps_version, uses)):
        return False
    if wrapper.requires_grad is not None:
        uses = [*uses, Use(Role.ALTER, wrapper.call)]
    certainty = unwritten(data, uses, context)
    # A function that hands its argument back detached is taken at its word, unless the project shows a write.
    is_handed_back = isinstance(data.value, ast.Name) and all(map(is_returned, context.uses(wrapper.call)))
    return certainty is Certainty.PROVEN or (certainty is not None and is_handed_back)


def _holds_tensor(node: ast.expr, context: Context) -> bool:
    """`Variable(h.data)` is the old spelling of `h.detach()`, unless `h` may be a packed sequence."""
    value = context.value(node)
    if value.kinds is Kind.UNKNOWN:
        return not context.project_has(r"PackedSequence|pack_\w*sequence")
    return value.probably(Kind.TENSOR | Kind.BATCH)


def _takes_requires_grad(call: ast.Call, context: Context) -> bool:
    package, _, name = (context.resolve(call.func) or "").rpartition(".")
    is_factory = package == "torch" and name in (vocabulary.FACTORIES | vocabulary.LIKE_FACTORIES) - {"normal", "range"}
    is_open = all(each.arg for each in call.keywords) and not any(keyword(call, k) for k in ("requires_grad", "out"))
    return is_factory and is_open
