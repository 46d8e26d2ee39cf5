"""Marked code does what it did, and reports the lines that Python's own tracer would."""

import ast
import sys

import pytest

from helpers import source
from torchlift.verify.worker.observe.hooks import can_act
from torchlift.verify.worker.sandbox import marking

PROGRAMS = {
    "branches": """
        def f(x):
            "A text."
            if x > 1:
                y = 1
            elif x:
                y = 2
            else:
                y = 3
            while y:
                y -= 1
                if y > 5:
                    break
            return y, f.__doc__
        result = f(1)
    """,
    "arms_on_lines_of_their_own": """
        a, b = 1, 0
        result = (a + 1
            if b
            else b + 2), (b
            and a + 3), [a
            for _ in range(b)
            if a + 4]
    """,
    "chains_and_unpacking": """
        text, more = "a b", [" "]
        result = (text
            .upper()
            .split(
                *more))
        table = {}
        table[
            text], (first,
            *rest) = result[
            b"".count(b""):], result
        result = table, first, f'''{
            first}'''
    """,
    "failures": """
        def f():
            try:
                return [1 // len(""),
                    len("never")]
            except ZeroDivisionError:
                return "caught"
            finally:
                len("always")
            return "never"
        result = f()
    """,
    "classes": """
        from __future__ import annotations
        import dataclasses, enum, typing
        class Colour(enum.Enum):
            RED = 1
        @dataclasses.dataclass
        class Base:
            shared: (
                typing.ClassVar[int]) = 1
            own: int = 2
            def forward(self):
                "A text."
                return self.own
        class Heir(Base):
            def forward(self):
                return (1 +
                    super().forward())
        result = list(Colour.__members__), repr(Base()), Heir().forward(), Base.forward.__doc__, Base.__annotations__
    """,
    "patterns": """
        import math
        match [math.pi, 2]:
            case [1,
                    math.e]:
                result = "no"
            case [math.pi, other]: result = other
    """,
    "long_sum": "x = 1\nresult = (x" + "\n + x" * 600 + ")\n",
}


def run(text, *, marks, watched=()):
    """The result, the lines that ran, and what watched functions gave."""
    lines, given, tree = set(), [], ast.parse(text)
    names = {
        "__name__": __name__,
        marking.RAN: lambda place: lines.add(place[1]),
        marking.ENTERED_LAYER: lambda: None,
        marking.GAVE: lambda _, value: given.append(value) or value,
        marking.GAVE_EACH: lambda _, values: (given.append(each) or each for each in values),
    }

    def trace(frame, event, _):
        if event == "line" and frame.f_code.co_filename == "given.py":
            lines.add(frame.f_lineno)
        return trace

    if marks:
        marking.mark(tree, "given.py", watched)
    code, before = compile(tree, "given.py", "exec", dont_inherit=True), sys.gettrace()
    sys.settrace(None if marks else trace)
    try:
        exec(code, names)
    finally:
        sys.settrace(before)
    return names["result"], lines, given


@pytest.mark.parametrize("name", PROGRAMS)
def test_marks_change_no_result_and_claim_no_line_that_did_not_run(name):
    text = source(PROGRAMS[name])
    (expected, traced, _), (result, marked, _) = run(text, marks=False), run(text, marks=True)
    assert result == expected
    assert marked <= traced


@pytest.mark.parametrize("name", ["branches", "arms_on_lines_of_their_own", "failures", "long_sum"])
def test_marks_miss_no_line(name):
    text = source(PROGRAMS[name])
    assert run(text, marks=True)[1] == run(text, marks=False)[1]


@pytest.mark.parametrize(
    ("body", "given"),
    [
        ("return (1,\n        len('ab'))", [(1, 2)]),
        ("def inner(): return 5\n    inner()", [None]),
        ("yield 1\n    yield from [2, 3]\n    return 4", [1, 2, 3]),
    ],
)
def test_a_watched_function_reports_what_it_gives(body, given):
    text = f"def f():\n    {body}\nresult = list(f() or ())\n"
    result, _, found = run(text, marks=True, watched=["f"])
    assert (result, found) == (run(text, marks=False)[0], given)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import numba\n@numba.njit", ""),
        ("try:\n    from numba import jit as fast\nexcept ImportError:\n    pass\n@fast(nopython=True)", ""),
        ("from numba import *\n@vectorize", ""),
        ("import numba as nb\nfast = nb.njit(cache=True)\n@fast", ""),
        ("from numba import njit", "quick = njit(cache=True)(f)"),
    ],
)
def test_only_what_numba_compiles_is_left_as_it_is(before, after):
    tree = ast.parse(f"{before}\ndef f(x):\n    return x\n@torch.no_grad()\ndef g(x):\n    return x\n{after}")
    marking.mark(tree, "given.py")
    marked = {each.name: marking.RAN in ast.unparse(each) for each in tree.body if isinstance(each, ast.FunctionDef)}
    assert marked == {"f": False, "g": True}


@pytest.mark.parametrize(("body", "acts"), [("given = (each * 2 for each in given)", False), ("given[0] = 1", True)])
def test_marks_make_no_hook_seem_to_act(body, acts):
    tree, names = ast.parse(f"def hook(module, given):\n    {body}\n"), {marking.RAN: id}
    marking.mark(tree, "given.py")
    exec(compile(tree, "given.py", "exec"), names)
    assert can_act(names["hook"]) is acts
