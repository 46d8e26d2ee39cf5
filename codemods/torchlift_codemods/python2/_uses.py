"""Whether code can tell a list from what Python 3 gives in its place."""

from __future__ import annotations

import ast
from enum import Enum, IntEnum, auto

from torchlift.api import (
    Context,
    ancestors,
    block_of,
    call_taking,
    contains,
    find,
    function_of,
    last_name,
    parent,
    same_tree,
    statement_of,
    vocabulary,
)
from torchlift_codemods._shared import body_around


class Lazy(Enum):
    #: It has no length, and is empty the second time.
    ITERATOR = auto()
    #: Of a dict. It has a length, takes no index, and follows the dict's changes.
    VIEW = auto()
    #: Like a list that cannot be changed or joined to another.
    RANGE = auto()


class Need(IntEnum):
    NONE = 0
    #: It goes where it cannot be followed, or is used in a way that silently gives something else.
    POSSIBLE = 1
    #: Without a list, Python 3 raises.
    CERTAIN = 2


_CONSUMERS = vocabulary.words(
    "list tuple set frozenset dict sorted sum min max any all iter zip map filter reduce izip imap ifilter chain "
    "from_iterable product combinations permutations cycle islice groupby OrderedDict Counter deque join extend "
    "update writelines writerows fromiter fromkeys union intersection difference issubset ModuleList ParameterList"
)
_PASSERS = ("enumerate", "tqdm")
_MUTATORS = vocabulary.words("pop popitem clear update setdefault remove append extend insert sort reverse add discard")
_REPEATS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.Lambda)


def need_of(call: ast.Call, lazy: Lazy, context: Context) -> Need:
    return _Follower(call, lazy, context).need(call, depth=4)


def is_only_iterated(node: ast.expr) -> bool:
    above = parent(node)
    if isinstance(above, ast.For | ast.comprehension):
        return above.iter is node
    taker = call_taking(node)
    if taker is None:
        return isinstance(above, ast.Starred)
    return last_name(taker[0].func) in (*_CONSUMERS, *_PASSERS)


class _Follower:
    def __init__(self, call: ast.Call, lazy: Lazy, context: Context) -> None:
        self.lazy, self.context = lazy, context
        #: What it goes on reading from, where a list had a copy.
        self.sources: list[ast.expr] = [] if lazy is Lazy.RANGE else list(call.args)
        if lazy is Lazy.VIEW and isinstance(call.func, ast.Attribute):
            self.sources = [call.func.value]

    def need(self, node: ast.expr, depth: int) -> Need:
        above = parent(node)
        if depth == 0:
            return Need.POSSIBLE
        if taker := call_taking(node):
            return self._as_argument(node, *taker, depth)
        match above:
            case ast.For(iter=iterated) if iterated is node:
                return self._while_changed(above)
            case ast.comprehension(iter=iterated) if iterated is node:
                return self._while_changed(parent(above) or above)
            case ast.Starred() | ast.Assign([ast.Tuple() | ast.List()]):
                return Need.NONE
            case ast.Assign():
                return self._as_variable(node, depth)
            case ast.Subscript(value) if value is node:
                return self._as_indexed(above, depth)
            case ast.Compare(_, [ast.In() | ast.NotIn()], [container]) if container is node:
                return Need.NONE
            case ast.BinOp(_, ast.Add() | ast.Mult()) | ast.AugAssign(_, ast.Add() | ast.Mult()):
                return Need.NONE if isinstance(above, ast.AugAssign) and above.value is node else Need.CERTAIN
            case ast.BinOp(_, ast.BitAnd() | ast.BitOr() | ast.BitXor() | ast.Sub()) if self.lazy is Lazy.VIEW:
                return Need.NONE
            case ast.Attribute(_, name):
                if self.lazy is Lazy.RANGE and name in ("index", "count"):
                    return Need.NONE
                return Need.CERTAIN if hasattr([], name) else Need.NONE
            case ast.If() | ast.While() | ast.UnaryOp(ast.Not()) | ast.Expr():
                return Need.POSSIBLE if self.lazy is Lazy.ITERATOR else Need.NONE
            case ast.IfExp():
                return self.need(above, depth)
        is_index = isinstance(parent(above) if isinstance(above, ast.Tuple) else above, ast.Subscript)
        return Need.NONE if is_index and self.lazy is Lazy.RANGE else Need.POSSIBLE

    def _as_indexed(self, item: ast.Subscript, depth: int) -> Need:
        if self.lazy is not Lazy.RANGE or not isinstance(item.ctx, ast.Load):
            return Need.CERTAIN
        return self.need(item, depth) if isinstance(item.slice, ast.Slice) else Need.NONE

    def _as_argument(self, node: ast.expr, call: ast.Call, place: int | str | None, depth: int) -> Need:
        name = last_name(call.func)
        if self.context.callee(call):
            parameters = (parameter for parameter, given in self.context.passed(call).items() if given is node)
            reads = [read for parameter in parameters for read in self.context.readers(parameter) or ()]
            worst = max((self.need(each, depth - 1) for each in reads), default=Need.POSSIBLE)
            return worst if self.lazy is Lazy.RANGE else max(worst, Need.POSSIBLE)
        if name in _PASSERS and place == 0:
            return self._while_changed(loop) if isinstance(loop := parent(call), ast.For) else Need.NONE
        if name in _CONSUMERS:
            return Need.NONE
        if name == "shuffle":
            return Need.CERTAIN
        if name in ("len", "reversed"):
            return Need.CERTAIN if self.lazy is Lazy.ITERATOR else Need.NONE
        library = (self.context.resolve(call.func) or "").partition(".")[0]
        if (self.context.resolve(call.func) or "").startswith("torch.optim."):
            return Need.NONE
        if self.lazy is Lazy.RANGE:  # libraries take any sequence, unless they save or show it
            return Need.POSSIBLE if library in ("", "builtins", "json", "pickle", "copy") else Need.NONE
        return Need.CERTAIN if library in ("torch", "random") else Need.POSSIBLE

    def _as_variable(self, node: ast.expr, depth: int) -> Need:
        reads = self.context.readers(node)
        if not reads:
            return Need.POSSIBLE
        worst = max(self.need(each, depth - 1) for each in reads)
        if self.lazy is Lazy.ITERATOR:
            is_plain = len(reads) == 1 and _comes_next(reads[0], node)
        else:
            is_plain = self._while_changed(body_around(node)) is Need.NONE
        return worst if is_plain else max(worst, Need.POSSIBLE)

    def _while_changed(self, loop: ast.AST) -> Need:
        """Assigning to the loop's own key leaves a dict's size as it is."""
        own = loop.target if isinstance(loop, ast.For) else None
        own = own.elts[0] if isinstance(own, ast.Tuple) else own
        changed = [each.value for each in find(loop, ast.Attribute) if each.attr in _MUTATORS]
        for item in find(loop, ast.Subscript):
            is_own_key = isinstance(item.ctx, ast.Store) and self.lazy is Lazy.VIEW and same_tree(item.slice, own)
            if not isinstance(item.ctx, ast.Load) and not is_own_key:
                changed.append(item.value)
        is_changed = any(same_tree(each, source) for each in changed for source in self.sources)
        return Need.POSSIBLE if is_changed else Need.NONE


def _comes_next(read: ast.expr, value: ast.expr) -> bool:
    """Whether it is read once, by the very next statement."""
    assignment, reader = statement_of(value), statement_of(read)
    block = block_of(assignment)
    if block[block.index(assignment) + 1 :][:1] != [reader] or function_of(read) is not function_of(value):
        return False
    for loop in (each for each in ancestors(read) if isinstance(each, _REPEATS) and contains(reader, each)):
        first = loop.generators[0] if hasattr(loop, "generators") else loop
        if not contains(getattr(first, "iter", None) or first, read) or not hasattr(first, "iter"):
            return False
    return True
