"""Seeded random programs: a fix keeps the meaning, the comments and the names, and is made once."""

import random
from collections import Counter

import pytest
import torch
from pyflakes import api, messages, reporter

from helpers import IMPORTS, SAFE, load, rewrite_text
from torchlift.source.lexing import comments

ATOMS = ["a", "b", "torch.ones(2, 2)", "effect(a)", "torch.FloatTensor(2, 2).fill_(0.5)", "a.new(a.size()).zero_()"]
FORMS = [
    "Variable({0})",
    "Variable({gap}{0}{gap})",
    "Variable(({0}).data)",
    "({0}) * ({1})",
    "({0}{gap} - {1})",
    "-({0})",
    "({0}).data",
    "({0} if flag else {1})",
    "({0}).type(torch.FloatTensor)",
    "torch.FloatTensor(({0}).size()).normal_()",
    "torch.add({0},{gap}{1})",
    "[Variable(each) for each in [{0}]][0]",
]
STATEMENTS = [
    "c = {0}",
    "c = c + {0}  # é {number}",
    "é = 'ü'; c = {0}",
    "c = Variable(c)",
    "c, d = Variable(c), {0}",
    "if flag:\n\tc = Variable(c)  # only {number}\nelse:\n\tc = {0}",
    "c = torch.zeros(2, 2)\nc[0] = ({0})[0]\nc = Variable(c) * b",
    "for _ in range(2): c = c * {0}",
]


def program(seed):
    generator = random.Random(seed)
    numbers = iter(range(10**6))

    def expression(depth):
        if not depth:
            return generator.choice(ATOMS)
        gap = generator.choice(["", " ", "\n", f"  # note {next(numbers)}\n"])
        return generator.choice(FORMS).format(expression(depth - 1), expression(depth - 1), gap=gap)

    forms = generator.choices(STATEMENTS, k=4)
    lines = [form.format(expression(generator.randint(1, 3)), number=next(numbers)) for form in forms]
    unit = generator.choice(["  ", "    "])
    body = "\n".join(["c = a * 2", *lines, "return c"]).replace("\t", unit).replace("\n", "\n" + unit)
    text = f"{IMPORTS}def f(a: torch.Tensor, b: torch.Tensor, flag, effect):\n{unit}{body}\n"
    return text.replace("\n", generator.choice(["\n", "\r\n"]))


def behaviour(text, flag):
    calls = []
    torch.manual_seed(0)
    a, b = (torch.randn(2, 2, requires_grad=True) for _ in range(2))
    result = load(text)["f"](a, b, flag, lambda x: calls.append(torch.rand(()).item()) or x + len(calls))
    if result.requires_grad:
        result.sum().backward()
    return result.detach(), result.requires_grad, a.grad, b.grad, calls, torch.rand(())


def undefined_names(text):
    found = []

    class Collector(reporter.Reporter):
        def flake(self, message):
            found.append(message)

    api.check(text, "a.py", Collector(None, None))
    return [each for each in found if isinstance(each, messages.UndefinedName)]


@pytest.mark.parametrize("seed", range(200))
def test_safe_fixes_keep_everything_that_matters(seed):
    before = program(seed)
    after = rewrite_text(before, SAFE).text
    for flag in (False, True):
        torch.testing.assert_close(behaviour(after, flag), behaviour(before, flag))
    assert Counter(text for _, text in comments(after)) == Counter(text for _, text in comments(before))
    assert undefined_names(after) == []
    assert after.count("\r\n") in (0, after.count("\n"))
    assert rewrite_text(after, SAFE).text == after


def test_the_programs_give_the_fixes_work():
    assert sum("Variable(" not in rewrite_text(program(seed), SAFE).text for seed in range(20)) >= 18
