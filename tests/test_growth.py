"""Long functions and deep expressions: the work grows with the input, and what is given up on is left alone."""

import ast
import cProfile

import pytest

from helpers import IMPORTS, ROOT, SAFE, probed, project_of, rewrite_text
from shapes import BRANCHES, NESTED
from torchlift.analysis.syntax import size
from torchlift.analysis.syntax.crowds import MAX_BINDINGS
from torchlift.analysis.syntax.flow import bindings_of, few_loads_of, loads_beside, loads_of
from torchlift.analysis.syntax.tree import ancestors, contains, walk
from torchlift.errors import FileError
from torchlift.rewrite.nesting import MAX_NESTED_FINDINGS

MANY = MAX_BINDINGS + 6


def calls(text):
    with cProfile.Profile() as profile:
        rewrite_text(text, SAFE)
    return sum(each.callcount for each in profile.getstats())


@pytest.mark.parametrize(
    ("shape", "count"),
    [
        ("if, plain, loop", MANY),
        ("if, fixes, loop", MANY),
        ("if, writes, function", 15),
        ("elif, returns, forward", 25),
        ("elif, aliases, top level", 25),
        ("if, one mask, forward", 110),
        ("if, one mask, inverted, loop", 110),
        ("if, one loss, loop", 110),
        ("if, one number, loop", 110),
        ("if, one noise, loop", 110),
        ("elif, Python 2, function", 80),
        ("Variable(...)", 45),
    ],
)
def test_four_times_the_input_takes_about_four_times_the_calls(shape, count):
    text = (BRANCHES | NESTED)[shape]
    calls(text(2))  # it imports what the fixes need
    assert calls(text(4 * count)) < 4.4 * calls(text(count))


def test_a_mask_with_too_many_readers_is_converted_where_it_is_used():
    few, many = (rewrite_text(BRANCHES["if, one mask, function"](count), SAFE).text for count in (3, 110))
    assert "mask = x > 0\n" in few.replace("(x > 0)", "x > 0") and ".bool()" not in few
    assert "mask = (x > 0).byte()\n" in many and many.count("mask.bool()") == 110


def test_a_crowd_holds_just_the_bindings_that_reach():
    lines = ["x = 'replaced'", "x = 0", *(f"if k == {n}:\n    x = {n}" for n in range(MANY)), "x", "x = 'later'", "x"]
    module = project_of({"a.py": "\n".join(lines)}).load(ROOT / "a.py")
    replaced, *stores, read, later, last = sorted(module.names["x"], key=lambda name: name.lineno)
    assert set(bindings_of(read)) == set(stores) and len(bindings_of(read)) == MANY + 1
    assert [loads_of(each) for each in (replaced, stores[0], stores[-1], later)] == [[], [read], [read], [last]]
    assert few_loads_of(stores[0], 1) == [read] and few_loads_of(stores[0], 0) is None
    assert loads_beside(read) == [read] and loads_beside(last) == [last]


@pytest.mark.parametrize(("reads", "rank", "grad"), [(3, 2, False), (200, None, True)])
def test_a_tensor_with_too_many_reads_to_follow_may_have_been_changed(reads, rank, grad):
    value = probed("x = torch.zeros(2, 3)\n" + "print(x)\n" * reads + "probe(x)\n")
    assert (value.rank, value.grad) == (rank, grad)


def test_contains_agrees_with_the_parents():
    text = "@d(1)\ndef f(a=lambda: [b for b in c]):\n    if a: x; y\n    elif f'{b}':\n        try: z\n"
    text += "        except E: w\n    else: v\n    u\nif p:\n    @q\n    class C(B): r\n"
    project = project_of({"a.py": text, "b.py": text})
    nodes = [node for name in ("a.py", "b.py") for node in walk(project.load(ROOT / name).tree)]
    for inner in nodes:
        assert {outer for outer in nodes if contains(outer, inner)} == {inner, *ancestors(inner)}


def test_a_statement_whose_findings_nest_too_deeply_is_only_reported():
    shallow, deep = ("Variable(" * n + "torch.ones(2)" + ")" * n for n in (3, 70))
    result = rewrite_text(f"{IMPORTS}a = {shallow}\nb = {deep}\n", SAFE)
    assert result.text.endswith(f"a = torch.ones(2)\nb = {deep}\n")
    assert len(result.remaining) == MAX_NESTED_FINDINGS and "split the statement" in result.remaining[0].message


@pytest.mark.parametrize("large", ["[" + "1, " * 60 + "]", "{" + "1: 'a', " * 30 + "}", "f(" + "a," * 60 + ")"])
def test_a_file_is_refused_by_its_tokens_before_it_is_parsed(large, monkeypatch):
    monkeypatch.setattr(size, "MAX_TOKENS", 100)
    project = project_of({"large.py": f"x = {large}", "long.py": f"x = {large!r}  # {large}"})
    assert project.load(ROOT / "long.py").nodes(ast.Constant)
    with monkeypatch.context() as unparsed, pytest.raises(FileError, match="limit of 100 tokens"):
        unparsed.setattr(ast, "parse", None)
        project.load(ROOT / "large.py")
