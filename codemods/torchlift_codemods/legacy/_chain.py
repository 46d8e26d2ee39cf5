"""Reads a legacy constructor call with the methods chained to it: is it given a size, or data?"""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from torchlift.api import (
    Certainty,
    Change,
    Context,
    Kind,
    Role,
    call_taking,
    keyword,
    last_name,
    literal,
    method_call,
    parent,
    remove,
    statement_of,
    vocabulary,
)
from torchlift_codemods._shared import receiver

_STANDARD_DRAWS = {"normal_": ("randn", "mean", "std"), "uniform_": ("rand", "from", "to")}


@dataclass
class Chain:
    #: The outermost call that the replacement stands for.
    outer: ast.Call
    sizes: list[ast.expr] = field(default_factory=list)
    data: ast.expr | None = None
    #: The tensor that the size is taken from.
    like: ast.expr | None = None
    #: `empty`, `zeros`, `ones`, `full`, `randn` or `rand`.
    factory: str = "empty"
    fill_value: ast.expr | None = None
    is_random: bool = False
    #: How sure it is that the argument is a size, or data. ASSUMED is a guess.
    certainty: Certainty = Certainty.PROVEN
    cleanup: list[Change] = field(default_factory=list)

    def next_call(self, *methods: str) -> ast.Call | None:
        called = method_call(self.outer)
        return called[1] if called and called[0] in methods else None


def read_chain(call: ast.Call, context: Context, is_floating: bool) -> Chain | None:
    """None where nothing tells a size from data."""
    chain = Chain(call, list(call.args))
    if size := keyword(call, "size"):
        chain.sizes = [size]
    if any(each.arg != "size" for each in call.keywords):
        return None
    if len(call.args) == 1 and not _classify(chain, call.args[0], context):
        return None
    if chain.data is None:
        _absorb_resize(chain)
        if chain.factory == "empty":
            _absorb_fill(chain, context, is_floating)
        _find_like(chain, context)
    return chain


def _classify(chain: Chain, given: ast.expr, context: Context) -> bool:
    value = context.value(given)
    if isinstance(given, ast.Starred):
        chain.certainty = value.certainty if value.is_int else Certainty.LIKELY
        return not value.may_be(Kind.SEQUENCE | Kind.ARRAY)
    if _is_storage(context.definition(given) or given, context):
        return False
    sizes, data = Kind.SIZE | Kind.NUMBER, Kind.SEQUENCE | Kind.ARRAY | Kind.TENSOR | Kind.BATCH
    if value.only(Kind.ARRAY) and value.rank == 0 and not value.is_floating:
        return False
    if receiver(given, "size") and value.kinds is Kind.UNKNOWN:
        is_size, chain.certainty = True, Certainty.LIKELY
    elif value.only(sizes | Kind.NONE) or value.only(data | Kind.NONE):
        is_size, chain.certainty = value.may_be(sizes), max(value.certainty, Certainty.LIKELY)
        if value.only(Kind.TENSOR) and value.certainty is Certainty.ASSUMED:
            return _classify_by_use(chain, given, context)
    elif value.may_be(sizes) and value.may_be(data & ~Kind.ARRAY):
        return False
    else:
        return _classify_by_use(chain, given, context)
    if not is_size:
        _take_data(chain, given, context)
    return True


def _is_storage(node: ast.expr, context: Context) -> bool:
    """The constructor also wraps a storage, which is neither a size nor data."""
    while isinstance(node, ast.Call | ast.Attribute):
        if receiver(node, "storage", "untyped_storage", "_typed_storage"):
            return True
        name = context.resolve(node) or ""
        if name.startswith("torch.") and name.endswith("Storage"):
            return True
        node = node.func if isinstance(node, ast.Call) else node.value
    return False


def _classify_by_use(chain: Chain, given: ast.expr, context: Context) -> bool:
    """Nobody reads memory that was never written, and nobody converts data only to overwrite it."""
    uses, value = context.uses(chain.outer), context.value(given)
    changed = [use for use in uses if use.role in (Role.WRITE, Role.ALTER)]
    if value.probably(Kind.NUMBER | Kind.SIZE) or any(_overwrites(use.node, context) for use in changed):
        is_evident = value.probably(Kind.NUMBER | Kind.SIZE) and bool(changed)
        chain.certainty = Certainty.LIKELY if is_evident else Certainty.ASSUMED
        return True
    taker = call_taking(chain.outer)
    is_state = taker is not None and last_name(taker[0].func) in ("Parameter", "register_buffer")
    is_filled_in = any(
        isinstance(parent(use.node), ast.Subscript) or not use.sources for use in changed if use.role is Role.WRITE
    )
    if (is_state or is_filled_in) and not value.probably(Kind.SEQUENCE | Kind.ARRAY):
        return False
    is_only_read = bool(uses) and all(use.role in (Role.READ, Role.SHARE) for use in uses)
    is_evident = is_only_read or (value.probably(Kind.SEQUENCE | Kind.ARRAY) and not changed)
    chain.certainty = Certainty.LIKELY if is_evident else Certainty.ASSUMED
    chain.data = given
    return True


def _overwrites(node: ast.AST, context: Context) -> bool:
    called, taker = method_call(node), call_taking(node)
    if called and not isinstance(node, ast.Subscript):
        return called[0] in vocabulary.FILLS | {"resize_", "resize_as_"}
    return taker is not None and (context.resolve(taker[0].func) or "").startswith("torch.nn.init.")


def _take_data(chain: Chain, given: ast.expr, context: Context) -> None:
    name = context.resolve(given.func) if isinstance(given, ast.Call) else None
    if name in ("numpy.zeros", "numpy.ones") and isinstance(given, ast.Call):
        bound = context.bind(given, "shape", "dtype")
        if bound and "shape" in bound and not context.value(bound["shape"]).may_be(Kind.ARRAY):
            chain.sizes, chain.factory = [bound["shape"]], name.removeprefix("numpy.")
            return
    chain.data = given


def _absorb_resize(chain: Chain) -> None:
    resize = chain.next_call("resize_", "resize_as_")
    if resize is None or not resize.args or resize.keywords or chain.factory != "empty":
        return
    if all(literal(size) is not NotImplemented for size in chain.sizes):
        chain.outer, chain.sizes = resize, list(resize.args)
        if last_name(resize.func) == "resize_as_":
            chain.like, chain.sizes = resize.args[0], []


def _absorb_fill(chain: Chain, context: Context, is_floating: bool) -> None:
    fill = chain.next_call(*vocabulary.FILLS)
    method = last_name(fill.func) if fill else None
    if fill is None or method is None:
        return
    chain.is_random = method in vocabulary.RANDOM_FILLS
    if method == "zero_":
        chain.outer, chain.factory = fill, "zeros"
    elif method in _STANDARD_DRAWS and is_floating:
        # Other parameters stay on the in-place call: `randn * s + m` does not give the same bits.
        factory, low, high = _STANDARD_DRAWS[method]
        given = context.bind(fill, low, high)
        if given is not None and all(literal(node) == (name == high) for name, node in given.items()):
            chain.outer, chain.factory = fill, factory
    elif method == "fill_" and len(fill.args) == 1:
        constant = literal(fill.args[0])
        if constant in (0, 1):
            chain.outer, chain.factory = fill, "ones" if constant else "zeros"
        elif context.value(fill.args[0]).only(Kind.NUMBER) and _is_one_size(chain, context):
            chain.outer, chain.factory, chain.fill_value = fill, "full", fill.args[0]


def _is_one_size(chain: Chain, context: Context) -> bool:
    """`full` takes a tuple, so a lone size must be known to be a number or a shape."""
    if len(chain.sizes) != 1 or isinstance(chain.sizes[0], ast.Starred):
        return bool(chain.sizes or chain.like)
    value = context.value(chain.sizes[0])
    return value.only(Kind.NUMBER) or value.only(Kind.SIZE | Kind.SEQUENCE)


def _find_like(chain: Chain, context: Context) -> None:
    if len(chain.sizes) != 1:
        return
    given = chain.sizes[0].value if isinstance(chain.sizes[0], ast.Starred) else chain.sizes[0]
    size = context.definition(given) or given
    source = size.value if isinstance(size, ast.Attribute) and size.attr == "shape" else receiver(size, "size")
    if source is None or (isinstance(size, ast.Call) and (size.args or size.keywords)):
        return
    value = context.value(source)
    if not value.only(Kind.TENSOR | Kind.BATCH):
        return
    if size is not given:
        statement = statement_of(size)
        is_alone = isinstance(statement, ast.Assign) and statement.value is size and context.readers(size) == [given]
        is_reshaped = any(use.role is Role.ALTER for each in _readers(source, context) for use in context.uses(each))
        if is_reshaped or not context.is_same_at(source, given):
            return
        chain.cleanup = [remove(statement)] if is_alone else []
    chain.like, chain.certainty = source, min(chain.certainty, max(value.certainty, Certainty.LIKELY))


def _readers(node: ast.expr, context: Context) -> list[ast.expr]:
    bindings = context.bindings(node) if isinstance(node, ast.Name) else []
    return [load for binding in bindings for load in context.readers(binding) or ()]
