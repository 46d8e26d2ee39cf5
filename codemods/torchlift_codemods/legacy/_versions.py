"""Whether `.data` can go. It has a version counter of its own, so autograd sees no write on its other side.

Without it, a backward pass raises if a tensor that it saved has been written to since.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from torchlift.api import (
    Certainty,
    Change,
    Context,
    Fix,
    FixClass,
    Kind,
    Role,
    Timing,
    Use,
    ancestors,
    call_taking,
    contains,
    find,
    frames,
    function_of,
    keyword,
    last_name,
    method_call,
    parent,
    position,
    statement_of,
    viewed,
    vocabulary,
)
from torchlift_codemods._shared import body_around, is_constant

#: Their backward pass needs no operand.
_SAVING_NOTHING = vocabulary.JOINING | vocabulary.WITHOUT_GRADIENT | vocabulary.words("add sub copy type_as expand_as")
_KEEPING_VERSION = vocabulary.words("requires_grad_ detach_ register_hook retain_grad share_memory_")
_NOTICED = "autograd now notices this write, and raises if a backward pass needs the old values"
_MAX_DEPTH = 3


def write_fix(changes: Sequence[Change], tensor: ast.expr, writes: list[ast.AST], context: Context) -> Fix | None:
    """For writes to the tensor that autograd will now notice. None where a backward pass may be pending."""
    if _is_new(tensor, context) and all(contains(statement_of(tensor), each) for each in writes):
        return Fix(changes)
    timing = min(context.timing(each) for each in writes)
    function = function_of(tensor)
    is_fill = function is not None and all(_is_filled(each, context) for each in writes)
    redraws = is_fill and _redraws_weights(body_around(tensor), context)
    is_initialiser = is_fill and function is not None and context.is_applied_to_modules(function)
    if timing is Timing.SETTING_UP and (redraws or is_initialiser or _is_built_here(tensor, is_fill)):
        return Fix(changes)
    if timing is Timing.UNKNOWN and is_initialiser:
        return Fix(changes)
    is_likely = timing >= Timing.BETWEEN_STEPS or (timing is Timing.UNKNOWN and redraws)
    return Fix(changes, FixClass.UNSAFE, _NOTICED) if is_likely or is_plain_gradient(tensor, context) else None


def is_plain_gradient(tensor: ast.expr, context: Context) -> bool:
    """A `.grad` is part of no graph, unless a backward pass was asked to build one."""
    return last_name(viewed(tensor)) == "grad" and not context.project_has(r"backward\(.*create_graph")


def _is_new(tensor: ast.expr, context: Context) -> bool:
    """Whether no graph can hold it yet."""
    base = viewed(tensor)
    if not isinstance(base, ast.Name):
        return context.is_fresh(tensor) and is_constant(context.value(tensor))
    is_unused = all(use.role is Role.WRITE or _is_measured(use.node) for use in context.earlier_uses(base))
    is_leaf = is_constant(context.value(base)) or all(_makes_leaf(each) for each in context.definitions(base))
    return context.is_private(base) and is_unused and is_leaf


def _is_measured(node: ast.AST) -> bool:
    above = parent(node)
    return isinstance(above, ast.Attribute) and above.attr in vocabulary.METADATA


def _makes_leaf(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and (last_name(node.func) == "Parameter" or bool(keyword(node, "requires_grad")))


def _is_built_here(tensor: ast.expr, is_fill: bool) -> bool:
    """In a script, or in the constructor of the object that owns or initialises it."""
    function = function_of(tensor)
    if function is None:
        return True
    given = {each.arg for each in function.args.args[1:]}
    return function.name == "__init__" and (is_fill or not any(name.id in given for name in find(tensor, ast.Name)))


def _fill_of(node: ast.AST, context: Context) -> str | None:
    """The method or `nn.init` function that overwrites all of this tensor."""
    called, taker = method_call(node), call_taking(node)
    if isinstance(node, ast.Subscript):
        return None
    if called and called[0] in vocabulary.FILLS - {"copy_"}:
        return called[0]
    is_init = taker is not None and (context.resolve(taker[0].func) or "").startswith("torch.nn.init.")
    return last_name(taker[0].func) if taker and is_init else None


def _is_filled(node: ast.AST, context: Context) -> bool:
    """`w.normal_().mul_(0.1)` is a fill too."""
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and _fill_of(node, context) is None:
        node = node.func.value
    return _fill_of(node, context) is not None


def _redraws_weights(function: ast.AST, context: Context) -> bool:
    """A graph is of no use once a layer's weights have been drawn anew."""
    for weight in (each for each in find(function, ast.Attribute) if each.attr == "weight"):
        above = parent(weight)
        fill = _fill_of(above if isinstance(above, ast.Attribute) and above.attr == "data" else weight, context)
        if fill and any(word in fill for word in ("normal", "uniform", "orthogonal")):
            return True
    return False


def onward_uses(node: ast.expr, context: Context, depth: int = _MAX_DEPTH) -> list[Use]:
    """With those in the project's callers, where it is returned. Autograd notices nothing that is done to an array."""
    uses = [use for use in context.uses(node) if not _is_array(use.node, context)]
    returning = {function_of(use.node) for use in uses if is_returned(use)}
    calls = [call for function in returning if function and depth for call in context.callers(function)]
    return [*uses, *(use for call in calls for use in onward_uses(call, context, depth - 1))]


def bumps_version(use: Use) -> bool:
    """Autograd counts `unsqueeze_` and its like as writes, though they change no value."""
    called = method_call(use.node) if use.role is Role.ALTER else None
    return use.role is Role.WRITE or (called is not None and called[0] not in _KEEPING_VERSION)


def is_returned(use: Use) -> bool:
    return use.role is Role.ESCAPE and isinstance(statement_of(use.node), ast.Return) and not call_taking(use.node)


def _is_array(node: ast.AST, context: Context) -> bool:
    return context.value(node).only(Kind.ARRAY) or (isinstance(node, ast.Call) and last_name(node.func) == "numpy")


def unwritten(data: ast.Attribute, uses: list[Use], context: Context) -> Certainty | None:
    """How sure it is that nothing writes to the tensor while a graph holds what `.data` gave. None if something may."""
    if not any(use.role in (Role.ESCAPE, Role.ALTER) or is_saved(use, context) for use in uses):
        return Certainty.PROVEN
    source = _Source()
    _find_source(data.value, source, context, _MAX_DEPTH)
    reads = dict.fromkeys(read for holder in source.holders for read in context.mentions(holder))
    writes = {use.node for read in reads for use in context.uses(read) if bumps_version(use)}
    timings = {context.timing(each) for each in writes if may_follow(each, data)} - {Timing.SETTING_UP}
    if timings - {Timing.BETWEEN_STEPS}:
        return None
    return min(source.certainty, Certainty.LIKELY) if timings else source.certainty


def is_saved(use: Use, context: Context) -> bool:
    """Whether a backward pass may need the tensor because of this use."""
    if use.role not in (Role.READ, Role.SHARE) or context.is_without_grad(use.node):
        return False
    taker = call_taking(use.node)
    if use.role is Role.SHARE:
        return taker is not None
    return any(context.value(each).grad for each in _saving_partners(use.node, context))


def _saving_partners(node: ast.AST, context: Context) -> Iterator[ast.expr]:
    """The other operands, whose gradient depends on this one."""
    above, called = parent(node), method_call(node) or call_taking(node)
    operands: list[ast.expr] = []
    if isinstance(above, ast.BinOp) and not isinstance(above.op, ast.Add | ast.Sub | ast.Mod):
        operands = [above.left, above.right]
    elif isinstance(above, ast.AugAssign) and not isinstance(above.op, ast.Add | ast.Sub):
        operands = [above.target]
    elif isinstance(above, ast.Subscript):
        operands = [above.value]
    elif called:
        call = next(each for each in called if isinstance(each, ast.Call))
        name, short = context.resolve(call.func), (last_name(call.func) or "").rstrip("_")
        if short not in _SAVING_NOTHING and (name is None or name.startswith("torch.")):
            operands = [*call.args, *(each.value for each in call.keywords)]
            operands += [call.func.value] if name is None and isinstance(call.func, ast.Attribute) else []
    yield from (each for each in operands if each is not node)


@dataclass
class _Source:
    """Where a tensor comes from."""

    #: The variables and attributes that refer to it.
    holders: list[ast.expr] = field(default_factory=list)
    #: How sure it is that no others do.
    certainty: Certainty = Certainty.PROVEN

    def doubt(self, certainty: Certainty) -> None:
        self.certainty = min(self.certainty, certainty)


def _find_source(node: ast.AST, source: _Source, context: Context, depth: int) -> None:
    base = viewed(node)
    if isinstance(base, ast.Attribute):
        source.holders.append(base)
        source.doubt(Certainty.ASSUMED)
    elif isinstance(base, ast.Name) and base not in source.holders:
        source.holders.append(base)
        if not context.is_local(base):
            source.doubt(Certainty.ASSUMED)
        for binding in context.bindings(base):
            _find_bound(binding, source, context, depth)
    elif isinstance(base, ast.Call) and (_makes_leaf(base) or last_name(base.func) in ("next", "parameters")):
        source.doubt(Certainty.PROVEN if context.value(base).may_be(Kind.BATCH) else Certainty.ASSUMED)
    elif isinstance(base, ast.Call) and last_name(base.func) in ("Variable", "as_tensor") and base.args:
        _find_source(base.args[0], source, context, depth)
    elif isinstance(base, ast.Call) and last_name(base.func) in ("zip", "enumerate", "list", "tuple"):
        for each in base.args:
            _find_source(each, source, context, depth)
    elif isinstance(base, ast.Tuple | ast.List):
        for each in base.elts:
            _find_source(each, source, context, depth)


def _find_bound(binding: ast.AST, source: _Source, context: Context, depth: int) -> None:
    if isinstance(binding, ast.arg):
        function = function_of(binding)
        given = [context.passed(call).get(binding) for call in context.callers(function)] if function else []
        source.doubt(Certainty.LIKELY if given and all(given) and depth else Certainty.ASSUMED)
        for each in filter(None, given if depth else ()):
            _find_source(each, source, context, depth - 1)
        return
    for above in ancestors(binding):
        if isinstance(above, ast.For | ast.comprehension):
            if not (context.value(above.iter).element or context.value(above.iter)).may_be(Kind.BATCH):
                _find_source(above.iter, source, context, depth)
        elif isinstance(above, ast.Assign | ast.AnnAssign | ast.NamedExpr) and above.value is not None:
            _find_source(above.value, source, context, depth)
        elif not isinstance(above, ast.stmt):
            continue
        return


def may_follow(write: ast.AST, read: ast.AST) -> bool:
    if function_of(write) is not function_of(read) or position(write) > position(read):
        return True
    is_kept = isinstance(viewed(write), ast.Attribute)  # the function may be called again
    return is_kept or any(isinstance(above, ast.For | ast.While) and contains(above, read) for above in frames(write))
