"""The tests of a name's type, and what is known where they came out one way."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlift.analysis.syntax.tree import COMPREHENSIONS, FUNCTIONS, ancestors, last_name, module_of, remembered

#: A test of one name's type, and how it came out.
Fact = tuple[ast.expr, bool]
NO_FACTS: frozenset[Fact] = frozenset()
_TYPE_TESTS = frozenset({"isinstance", "is_tensor", "hasattr"})
_UNCONDITIONAL = frozenset({ast.Call, ast.Attribute, ast.BinOp, ast.Subscript, ast.Tuple, ast.keyword})


def tested_name(test: ast.AST) -> str | None:
    """The name whose type this expression tests."""
    match test:
        case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() | ast.Eq() | ast.NotEq()], [ast.Constant(None)]):
            return name
        case ast.Compare(ast.Call(ast.Name("type"), [ast.Name(name)]), [_], [_]):
            return name
        case ast.Call(function, [ast.Name(name), *_]) if last_name(function) in _TYPE_TESTS:
            return name
    return None


@remembered
def tested_names(part: ast.AST) -> set[str | None]:
    nodes = module_of(part).parts[part]
    calls = (call for call in nodes.get(ast.Call, ()) if last_name(call.func) in _TYPE_TESTS)
    return set(map(tested_name, (*nodes.get(ast.Compare, ()), *calls)))


def facts_of(test: ast.expr, holds: bool) -> Iterator[tuple[str, Fact]]:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from facts_of(test.operand, not holds)
    elif isinstance(test, ast.BoolOp):
        if isinstance(test.op, ast.And) == holds:
            for part in test.values:
                yield from facts_of(part, holds)
    elif name := tested_name(test):
        yield name, (test, holds)


def enclosing_facts(name: ast.Name, statements_too: bool) -> Iterator[Fact]:
    child: ast.AST = name
    for above in ancestors(name):
        tests: list[Fact] = []
        if type(above) in _UNCONDITIONAL:
            pass
        elif isinstance(above, ast.IfExp) and child is not above.test:
            tests = [(above.test, child is above.body)]
        elif isinstance(above, ast.BoolOp):
            before = above.values[: next(i for i, part in enumerate(above.values) if part is child)]
            tests = [(part, isinstance(above.op, ast.And)) for part in before]
        elif isinstance(above, COMPREHENSIONS) and not isinstance(child, ast.comprehension):
            tests = [(test, True) for generator in above.generators for test in generator.ifs]
        elif isinstance(above, ast.If) and statements_too and child is not above.test:
            tests = [(above.test, child in above.body)]
        elif isinstance(above, FUNCTIONS) or (isinstance(above, ast.stmt) and not statements_too):
            return
        for test, holds in tests:
            yield from (fact for tested, fact in facts_of(test, holds) if tested == name.id)
        child = above
