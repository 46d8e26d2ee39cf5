"""The numbers in the source at which a function's behaviour may turn."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from torchlift.analysis.syntax.scopes import default_of, parameters
from torchlift.analysis.syntax.tree import FUNCTIONS, Function, class_of, find, last_name, parent, same_tree

_MAX_CONSTANTS = 3
_BOUNDS = frozenset("min max clip clamp clamp_ clamp_min clamp_min_ clamp_max clamp_max_ eq ne lt le gt ge".split())
_DIMENSIONS = frozenset("dim axis size transpose permute squeeze unsqueeze view".split())
_NUMBERED = _DIMENSIONS - {"view"}
_TAKES_LABELS = frozenset("cross_entropy nll_loss CrossEntropyLoss NLLLoss".split())
_WRITER = re.compile(r"append|extend|pop(left)?|[a-z]\w*[a-z]_")
#: Above this, a number is no threshold that data would reach, and overflows what it is planted in.
_LARGEST = 1e9


@dataclass(frozen=True)
class Landmarks:
    #: The most telling first.
    constants: tuple[float, ...] = ()
    #: By slot.
    defaults: dict[str, float] = field(default_factory=dict)
    #: It takes a class for each row, so one tensor may have a dimension fewer than another.
    has_labels: bool = False
    #: It sets attributes, items or globals, so that a later call may take another way.
    keeps_state: bool = False
    #: The slots that are used as the number of a dimension.
    dimensions: frozenset[str] = frozenset()
    #: False for lifted-out statements, whose variables can hold only what the code around them gives.
    has_callers: bool = False
    #: A version switches autocast, so its callers may use that.
    minds_autocast: bool = False


def landmarks(old: Sequence[ast.AST], new: Sequence[ast.AST], entry: Function | None) -> Landmarks:
    """Numbers that only one version has, then those that something is compared with, then defaults that are."""
    before, after = (dict(_numbers(side)) for side in (old, new))
    both = {**before, **after}
    one_sided = {*before.values()} ^ {*after.values()}
    changed = [number for node, number in both.items() if number in one_sided and not _is_dimension(node)]
    compared = [number for node, number in both.items() if _is_compared(node)]
    defaults = dict(_defaults(entry)) if entry else {}
    names = (each for node in old for kind in (ast.Name, ast.Attribute) for each in find(node, kind))
    limits = {last_name(each) for each in names if _is_compared(each)}
    limiting = [number for slot, number in defaults.items() if slot.rpartition(":")[2] in limits]
    constants = [each for each in dict.fromkeys([*changed, *compared, *limiting]) if 0 < abs(each) < _LARGEST]
    around = [*old, *filter(None, [entry and class_of(entry)])]
    has_labels = any(last_name(call.func) in _TAKES_LABELS for node in around for call in find(node, ast.Call))
    has_labels = has_labels or any(_goes_through_classes(loop) for node in old for loop in find(node, ast.For))
    found = Landmarks(tuple(constants[:_MAX_CONSTANTS]), defaults, has_labels)
    if entry is None:
        return found
    dimensions = frozenset(each.id for each in find(entry, ast.Name) if _taker(each) & _NUMBERED)
    autocast = any(last_name(call.func) == "autocast" for node in (*old, *new) for call in find(node, ast.Call))
    keeps_state = _keeps_state(entry)
    return replace(found, keeps_state=keeps_state, dimensions=dimensions, has_callers=True, minds_autocast=autocast)


def _goes_through_classes(loop: ast.For) -> bool:
    """As in `for i in range(n): mask = target == i`."""
    if not isinstance(loop.iter, ast.Call) or last_name(loop.iter.func) != "range":
        return False
    tests = (each for each in find(loop, ast.Compare) if isinstance(each.ops[0], ast.Eq))
    return any(same_tree(each.comparators[0], loop.target) for each in tests)


def _keeps_state(function: Function) -> bool:
    if function.name == "__init__":
        return False
    attributes = list(find(function, ast.Attribute))
    places: list[ast.Attribute | ast.Subscript] = [*attributes, *find(function, ast.Subscript)]
    is_set = any(isinstance(each.ctx, ast.Store) for each in places)
    is_written = any(_WRITER.fullmatch(each.attr) and isinstance(each.value, ast.Attribute) for each in attributes)
    return any(find(function, ast.Global)) or (bool(class_of(function)) and (is_set or is_written))


def _numbers(nodes: Iterable[ast.AST]) -> Iterator[tuple[ast.AST, float]]:
    for constant in (each for node in nodes for each in find(node, ast.Constant)):
        above = parent(constant)
        signed = above if isinstance(above, ast.UnaryOp) and isinstance(above.op, ast.USub) else constant
        if (number := _number(signed)) is not None:
            yield signed, number


def _number(node: ast.AST | None) -> float | None:
    match node:
        case ast.Constant(bool()):
            return None
        case ast.Constant(int() | float() as number):
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
    return None


def _defaults(function: Function) -> Iterator[tuple[str, float]]:
    owner = class_of(function)
    methods = [each for each in owner.body if isinstance(each, FUNCTIONS)] if owner else []
    constructors = [each for each in methods if each.name == "__init__" and each is not function]
    for prefix, each in [("", function), *(("self:", constructor) for constructor in constructors)]:
        for parameter in parameters(each.args):
            if (number := _number(default_of(parameter))) is not None:
                yield prefix + parameter.arg, number


def _taker(node: ast.AST) -> set[str | None]:
    """The keyword that it is passed by, and the name of what it is passed to."""
    above = parent(node)
    keyword = above.arg if isinstance(above, ast.keyword) else None
    call = parent(above) if isinstance(above, ast.keyword) else above
    return {keyword, last_name(call.func) if isinstance(call, ast.Call) and call.func is not node else None}


def _is_compared(node: ast.AST) -> bool:
    is_bound = bool(_taker(node) & _BOUNDS) and not _is_dimension(node)
    return is_bound or isinstance(parent(node), ast.Compare)


def _is_dimension(node: ast.AST) -> bool:
    return bool(_taker(node) & _DIMENSIONS) or isinstance(parent(node), ast.Subscript)
