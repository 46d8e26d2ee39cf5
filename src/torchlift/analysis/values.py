"""What is known about the value of an expression."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from enum import IntEnum, IntFlag, auto
from functools import cache, reduce
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

T = TypeVar("T")

FLOATING = frozenset({"floating", "float16", "bfloat16", "float32", "float64"})
INTEGRAL = frozenset({"integer", "uint8", "int8", "int16", "int32", "int64"})
_DISCRETE = INTEGRAL | {"bool"}
_MAX_NESTING = 3


class Kind(IntFlag):
    TENSOR = auto()
    ARRAY = auto()
    SIZE = auto()
    NUMBER = auto()
    #: A list, tuple, range or any other iterable of `element`s.
    SEQUENCE = auto()
    MAPPING = auto()
    STRING = auto()
    NONE = auto()
    SLICE = auto()
    MODULE = auto()
    #: What a data loader yields: a tensor, or a container of batches.
    BATCH = auto()
    #: `torch.FloatTensor` and its like.
    TENSOR_TYPE = auto()
    DEVICE = auto()
    #: Anything else that is known not to be a tensor.
    OBJECT = auto()
    UNKNOWN = auto()

    if not TYPE_CHECKING:  # Flag's own operators are several times slower, and inference uses little else
        __or__, __and__, __invert__ = cache(IntFlag.__or__), cache(IntFlag.__and__), cache(IntFlag.__invert__)
        __bool__, __hash__ = int.__bool__, int.__hash__


_UNKNOWN, _TELLING = Kind.UNKNOWN.value, ~(Kind.UNKNOWN | Kind.NONE).value


class Certainty(IntEnum):
    #: A convention, such as `forward` taking tensors.
    ASSUMED = 0
    #: True of every call in the project, but other callers may exist.
    LIKELY = 1
    PROVEN = 2


_PROVEN = Certainty.PROVEN


class Value(NamedTuple):
    """The other fields hold for whichever of the `kinds` they apply to: `x > 0` is boolean whatever `x` is."""

    kinds: Kind
    #: A torch dtype's name, or the looser "floating" and "integer". Numbers use those two and "bool".
    dtype: str | None = None
    rank: int | None = None
    #: May carry a gradient.
    grad: bool = False
    #: Known to be on the CPU.
    host: bool = False
    #: May have the strides of a transpose.
    permuted: bool = False
    #: Picked by a mask, so it may be empty.
    selected: bool = False
    #: A list or range, not a tuple: as an index it picks, where a tuple goes down the dimensions.
    is_list: bool = False
    #: How sure `kinds` is.
    certainty: Certainty = Certainty.PROVEN
    #: How sure `dtype` and `rank` are.
    detail: Certainty = Certainty.PROVEN
    element: Value | None = None
    #: The elements one by one, where their number is fixed.
    items: tuple[Value, ...] | None = None
    #: A project class that this is an instance of, a project function that it is, or the call that built it.
    source: ast.AST | None = None

    def only(self, kinds: Kind) -> bool:
        """Whether the value is one of these kinds and nothing else."""
        own = self.kinds._value_
        return own != 0 and own & kinds._value_ == own

    def may_be(self, kinds: Kind) -> bool:
        """Whether there is evidence for one of these kinds. Not knowing is no evidence."""
        return self.kinds._value_ & kinds._value_ != 0

    def probably(self, kinds: Kind) -> bool:
        """As `only`, but overlooking None and the paths about which nothing is known."""
        known = self.kinds._value_ & _TELLING
        return known != 0 and known & kinds._value_ == known

    @property
    def is_tensor(self) -> bool:
        return self.kinds is Kind.TENSOR

    @property
    def is_proven(self) -> bool:
        return self.certainty is _PROVEN and not self.kinds._value_ & _UNKNOWN

    @property
    def is_floating(self) -> bool:
        return self.dtype in FLOATING

    @property
    def is_integral(self) -> bool:
        return self.dtype in INTEGRAL

    @property
    def is_discrete(self) -> bool:
        return self.dtype in _DISCRETE

    @property
    def is_int(self) -> bool:
        return self.kinds is Kind.NUMBER and self.is_integral

    def but(self, **changes: Any) -> Value:
        value = tuple.__new__(Value, map(changes.get, self._fields, self))
        return value._replace(grad=False) if value.grad and value.dtype in _DISCRETE else value

    def without_grad(self) -> Value:
        element = self.element and self.element.without_grad()
        return self.but(grad=False, element=element, items=self.items and tuple(map(Value.without_grad, self.items)))

    def at_most(self, certainty: Certainty) -> Value:
        if certainty is _PROVEN or (self.certainty <= certainty >= self.detail and self.element is None):
            return self
        return self.but(
            certainty=min(self.certainty, certainty),
            detail=min(self.detail, certainty),
            element=self.element and self.element.at_most(certainty),
            items=self.items and tuple(item.at_most(certainty) for item in self.items),
        )


#: No value at all: what a cycle is taken to give until it has been followed once.
NOTHING = Value(Kind(0))
UNKNOWN = Value(Kind.UNKNOWN, grad=True)
TENSOR = Value(Kind.TENSOR, grad=True)
FLOAT_TENSOR = Value(Kind.TENSOR, "floating", grad=True)
ARRAY = Value(Kind.ARRAY, host=True)
BATCH = Value(Kind.BATCH, host=True)
NUMBER = Value(Kind.NUMBER, rank=0)
INT = Value(Kind.NUMBER, "integer", 0)
FLOAT = Value(Kind.NUMBER, "floating", 0)
BOOL = Value(Kind.NUMBER, "bool", 0)
SIZE = Value(Kind.SIZE, element=INT)
STRING = Value(Kind.STRING)
NONE = Value(Kind.NONE)
MODULE = Value(Kind.MODULE)
OBJECT = Value(Kind.OBJECT)
DEVICE = Value(Kind.DEVICE)


def sequence(element: Value, items: Iterable[Value] | None = None, kind: Kind = Kind.SEQUENCE) -> Value:
    fixed = None if items is None else tuple(_shallow(item, _MAX_NESTING) for item in items)
    return Value(kind, grad=element.grad, element=_shallow(element, _MAX_NESTING), items=fixed)


def list_of(element: Value) -> Value:
    return sequence(element)._replace(is_list=True)


def tuple_of(*items: Value) -> Value:
    return sequence(join(items), items)


def join(values: Iterable[Value]) -> Value:
    """What holds whichever of the values it is."""
    return reduce(_join, values, NOTHING)


def common_dtype(first: str | None, second: str | None) -> str | None:
    if first == second:
        return first
    if first in FLOATING and second in FLOATING:
        return "floating"
    # A uint8 index is a mask and an int64 index is not, so the two have nothing in common.
    return "integer" if {first, second} <= INTEGRAL - {"uint8"} else None


def _join(first: Value, second: Value) -> Value:
    if not first.kinds or first is second or first == second:
        return second
    if not second.kinds:
        return first
    if Kind.NONE in (first.kinds, second.kinds):
        return (second if first.kinds is Kind.NONE else first)._replace(kinds=first.kinds | second.kinds)
    fixed = first.items is not None and second.items is not None and len(first.items) == len(second.items)
    elements = [value.element or UNKNOWN for value in (first, second) if value.element or value.may_be(Kind.UNKNOWN)]
    return Value(
        first.kinds | second.kinds,
        common_dtype(first.dtype, second.dtype),
        _agreed(first.rank, second.rank),
        first.grad or second.grad,
        first.host and second.host,
        first.permuted or second.permuted,
        first.selected or second.selected,
        first.is_list and second.is_list,
        min(first.certainty, second.certainty),
        min(first.detail, second.detail),
        join(elements) if first.element or second.element else None,
        tuple(map(_join, first.items or (), second.items or ())) if fixed else None,
        _agreed(first.source, second.source),
    )


def _agreed(first: T, second: T) -> T | None:
    return first if first == second else None


def _shallow(value: Value, depth: int) -> Value:
    """Cuts nesting off, so that `xs = [xs]` in a loop settles."""
    if value.element is None:
        return value
    if not depth:
        return value._replace(element=UNKNOWN, items=None)
    items = value.items and tuple(_shallow(item, depth - 1) for item in value.items)
    return value._replace(element=_shallow(value.element, depth - 1), items=items)
