"""Loops over a tensor's values, and random sizes: each rewrite is run eagerly and as one graph."""

import random

import pytest
import torch

from helpers import IMPORTS, findings, load, rewrite_text

ROWS = "pieces = []\nfor i, row in enumerate(x):\n    {}\nreturn torch.cat(pieces{})"
COLUMNS = "y = x * 2\nfor i in range({}):\n    {}\nreturn y"
REWRITTEN = {
    "expand": ROWS.format("k = n[i].item()\n    pieces.append(row.expand(max(int(k), 0), -1))", ", 0"),
    "repeat": ROWS.format("pieces.append(row.repeat(n[i], 1))", ", dim=0"),
    "assignment": COLUMNS.format("len(x)", "y[i, n[i]] = 1"),
    "update of some rows": COLUMNS.format("2", "j = int(n[i])\n    y[i, j] *= 0.5"),
    "random slice": "start = random.randint(0, 2)\nreturn x[:, start : start + 2].sin()",
    "random mixture": (
        "k = random.randint(1, 3)\na = x.unsqueeze(1).repeat(1, k, 1)\nb = x.sin().unsqueeze(1).repeat(1, 4 - k, 1)\n"
        "return torch.cat([a, b], 1)"
    ),
}
LEFT = {
    "another axis": ROWS.format("pieces.append(row.repeat(n[i], 1))", ", 1"),
    "wider rows": ROWS.format("pieces.append(row.repeat(n[i], 2))", ""),
    "a second use of the list": ROWS.format("pieces.append(row.repeat(n[i], 1))", "") + " * len(pieces)",
    "a step with an effect": COLUMNS.format("3", "j = torch.rand(1)\n    y[i, n[i]] = 1"),
    "a value that changes": COLUMNS.format("3", "y[i, n[i]] = i"),
    "a value from what is written": COLUMNS.format("3", "y[i, n[i]] += y.sum().item()"),
    "a counter that is read later": COLUMNS.format("3", "y[i, n[i]] = 1") + " * i",
}


def function_of(body):
    return "import random\ndef f(x: torch.Tensor, n: torch.Tensor):\n    " + body.replace("\n", "\n    ") + "\n"


def behaviour(function, numbers):
    random.seed(len(numbers))
    x = torch.arange(12.0).view(3, 4).requires_grad_()
    result = function(x, numbers)
    return result, torch.autograd.grad(result.square().sum(), x)


@pytest.mark.parametrize("name", REWRITTEN)
def test_the_rewrite_agrees_and_compiles_whole(name):
    text = IMPORTS + function_of(REWRITTEN[name])
    old, new = load(text)["f"], load(rewrite_text(text).text)["f"]
    torch.compiler.reset()
    compiled = torch.compile(new, backend="aot_eager", fullgraph=True)
    for numbers in (torch.tensor([2, 0, 3]), torch.tensor([[1], [1], [2], [3]])):
        for each in (new, compiled):
            torch.testing.assert_close(behaviour(each, numbers), behaviour(old, numbers))


@pytest.mark.parametrize("name", LEFT)
def test_a_loop_that_does_more_is_left(name):
    assert "graph-loop" not in dict(findings(function_of(LEFT[name])))


def test_a_recurrent_layer_with_dropout_is_not_unrolled():
    layer = "class A(nn.Module):\n  def __init__(self):\n    super().__init__()\n"
    layer += "    self.cells = nn.GRU(4, 3, 2, dropout={})\n"
    layer += "  def forward(self, x):\n    return self.cells(x)[0]\n"
    assert [findings(layer.format(rate)) for rate in (0.5, 0)] == [
        [("graph-recurrent", "manual")],
        [("graph-recurrent", "unsafe")],
    ]


def test_a_row_may_name_several_columns():
    text = IMPORTS + function_of(REWRITTEN["assignment"])
    numbers = torch.tensor([[0, 1], [2, 3], [1, 1]])
    torch.testing.assert_close(*(behaviour(load(each)["f"], numbers) for each in (text, rewrite_text(text).text)))
