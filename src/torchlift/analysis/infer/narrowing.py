"""Narrows a value by the type tests that hold where it is read."""

from __future__ import annotations

import ast

from torchlift.analysis.infer.annotations import annotated
from torchlift.analysis.project.classes import Classes
from torchlift.analysis.syntax.facts import Fact
from torchlift.analysis.syntax.tree import last_name
from torchlift.analysis.values import NONE, NOTHING, TENSOR, Certainty, Kind, Value, join


def narrow(classes: Classes, value: Value, fact: Fact) -> Value:
    test, holds = fact
    tested: Value
    exhaustive = True
    match test:
        case ast.Compare(left, [operator], [right]):
            holds = holds == isinstance(operator, ast.Is | ast.Eq)
            tested = NONE if isinstance(left, ast.Name) else annotated(classes, right)
            exhaustive = isinstance(left, ast.Name)
        case ast.Call(function, [_]) if last_name(function) == "is_tensor":
            tested = TENSOR
        case ast.Call(function, [_, types]) if last_name(function) == "isinstance":
            options = types.elts if isinstance(types, ast.Tuple) else [types]
            tested = join(annotated(classes, option) for option in options)
            exhaustive = tested.dtype is None and tested.only(Kind.TENSOR | Kind.ARRAY)
        case _:
            return value
    if not value.kinds or tested.may_be(Kind.UNKNOWN):
        return value
    if not holds:
        remaining = value.kinds & ~tested.kinds if exhaustive else value.kinds
        if remaining or value.certainty is Certainty.PROVEN:
            return value.but(kinds=remaining) if remaining else NOTHING
        return value.but(kinds=Kind.UNKNOWN)  # the test shows that the other kinds are expected
    if value.only(tested.kinds) or (value.may_be(tested.kinds) and not value.may_be(Kind.UNKNOWN)):
        return value.but(kinds=value.kinds & tested.kinds, certainty=Certainty.PROVEN)
    return tested
