"""Tests for emptiness, constants in their place, and sizes in arrays: each rewrite is run eagerly and as one graph."""

import pytest
import torch

from helpers import EVERYTHING, IMPORTS, findings, load, needs_torch, rewrite_text
from torchlift.rewrite.rules import FixClass

PICKED = "picked = x[limit > 0.5]\n"
REWRITTEN = {
    "early return": PICKED + "if len(picked) == 0:\n    return 0\nreturn picked.mean()",
    "message in the other arm": (
        PICKED
        + "if picked.numel() > 0:\n    loss = picked.mean()\nelse:\n    print('none')\n    loss = 0.0\nreturn loss"
    ),
    "constant set before": "loss = 0\n" + PICKED + "if picked.shape[0]:\n    loss = torch.sum(picked)\nreturn loss",
    "constant of another rank": (
        "w = (limit > 0.5).float()\nif w.sum() == 0:\n    ratio = torch.tensor([1.0])\nelse:\n"
        "    total = (x * w).sum()\n    ratio = total / w.sum()\nreturn ratio"
    ),
    "root of nothing": (
        "w = (limit > 0.5).float()\nif w.sum() > 0:\n    return (x * x * w).sum().sqrt()\nreturn x.new_zeros(1)"
    ),
    "sizes in an array": (
        "shape = np.array(x.shape)\nlevels = [(shape + n - 1) // n for n in (1, 2)]\n"
        "return x[: levels[1][0], : levels[0][1]].sum()"
    ),
}
#: Each with the rule that must not rewrite it.
LEFT = {
    "a write before the test": (
        "graph-selection-size",
        "x = x * 1\n" + PICKED + "x.add_(1)\nif len(picked):\n    return picked.sum()\nreturn x.sum()",
    ),
    "a new value before the test": (
        "graph-selection-size",
        PICKED + "x = x * 2\nif len(picked):\n    return picked.sum()\nreturn x.sum()",
    ),
    "a selection that is read later": (
        "graph-selection-size",
        PICKED + "if len(picked):\n    x = x * picked.sum()\nreturn x.sum() + picked.sum()",
    ),
    "an arm with dimensions": ("graph-branch", "if limit.sum() > 0:\n    return x * 2\nreturn 0"),
    "an arm that may raise": ("graph-branch", "if limit.sum() > 0:\n    return x.inverse().sum()\nreturn 0"),
    "an earlier root": ("graph-branch", "n = (x * x).sum().sqrt()\nif n > 0:\n    return 1 / n\nreturn 0"),
    "a test for NaN": ("graph-branch", "y = (x * limit).sum()\nif y.isnan():\n    return 0\nreturn y * y"),
    "an array that is used whole": (
        "graph-numpy-sizes",
        "shape = np.array(x.shape)\nreturn x.sum() / (shape // 2).prod()",
    ),
    "a factor for each size": (
        "graph-numpy-sizes",
        "shape = np.array(x.shape)\ncells = shape * (1, 2)\nreturn x.sum() / cells[1]",
    ),
    "a constant beside an array": (
        "graph-numpy-constant",
        "gain = np.sqrt(2)\nscale = np.ones(3, 'float32') * gain\nreturn x * torch.tensor(scale) if gain != 1 else x",
    ),
    "a constant that sets a dtype": (
        "graph-numpy-constant",
        "gain = np.sqrt(2)\nreturn x * torch.tensor([gain]) if gain != 1 else x",
    ),
    "a fraction beside a count": ("graph-branch", "n = (x > 0).sum() if limit.sum() > 0 else 0.5\nreturn limit * n"),
    "a shape that is returned": ("graph-shape-tensor", "return x.relu(), torch.onnx.operators.shape_as_tensor(x)"),
    "equal values that mean something else": (
        "graph-same-input",
        "same = torch.equal(x, limit)\nif same:\n    y = x * 0\nelse:\n    y = x - limit\nreturn y",
    ),
}


def function_of(body):
    return "def f(x: torch.Tensor, limit: torch.Tensor):\n    " + body.replace("\n", "\n    ") + "\n"


def both_versions(body):
    text = IMPORTS + function_of(body)
    return load(text)["f"], load(rewrite_text(text, EVERYTHING - {FixClass.REPAIR}).text)["f"]


def behaviour(function, limit):
    """The result, and the gradient or None."""
    x = torch.arange(6.0).view(2, 3).requires_grad_()
    result = function(x, limit)
    if torch.is_tensor(result) and result.requires_grad:
        result.sum().backward()
    return result, x.grad


@needs_torch(2, 6)
@pytest.mark.parametrize("name", REWRITTEN)
def test_eager_runs_are_as_before_and_one_graph_gives_the_same_values(name):
    old, new = both_versions(REWRITTEN[name])
    torch.compiler.reset()
    compiled = torch.compile(new, backend="aot_eager", fullgraph=True)
    for limit in (torch.eye(2, 3), torch.zeros(2, 3)):
        result, gradient = behaviour(old, limit)
        if name != "constant set before":  # there `torch.where` runs eagerly too, as the sum of nothing is that 0
            assert type(behaviour(new, limit)[0]) is type(result)
            torch.testing.assert_close(behaviour(new, limit), (result, gradient))
        value, its_gradient = behaviour(compiled, limit)
        assert value.item() == pytest.approx(float(torch.as_tensor(result).detach()))
        torch.testing.assert_close(its_gradient, torch.zeros(2, 3) if gradient is None else gradient)


@needs_torch(2, 6)
def test_a_check_on_a_selection_still_raises_eagerly_and_compiled():
    old, new = both_versions(PICKED + "if len(picked):\n    raise ValueError(f'too large: {picked}')\nreturn x.sum()")
    torch.compiler.reset()
    compiled = torch.compile(new, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(behaviour(compiled, torch.zeros(2, 3)), behaviour(old, torch.zeros(2, 3)))
    with pytest.raises(ValueError, match=r"too large: tensor\(\[0., 4.\]"):
        behaviour(new, torch.eye(2, 3))
    with pytest.raises(RuntimeError, match="too large"):
        behaviour(compiled, torch.eye(2, 3))


def test_a_mask_that_another_fix_names_does_not_replace_the_tested_one():
    old, new = both_versions(
        PICKED + "rest = x[limit < 0.5].mean()\nif len(picked):\n    return picked.max()\nreturn rest"
    )
    for limit in (torch.eye(2, 3), torch.zeros(2, 3)):
        torch.testing.assert_close(behaviour(new, limit), behaviour(old, limit))


@pytest.mark.parametrize("name", LEFT)
def test_what_would_change_is_not_rewritten(name):
    rule, body = LEFT[name]
    assert dict(findings(function_of(body))).get(rule, "manual") in ("manual", "repair")


@pytest.mark.parametrize(
    "work", ["return tuple(each * 2 for each in given)", "module.seen = given", "given[0].mul_(2)"]
)
def test_a_hook_that_does_something_is_not_called_idle(work):
    layer = "class A(nn.Module):\n  def __init__(self):\n    super().__init__()\n"
    layer += "    self.register_full_backward_hook(self.hook)\n  def hook(self, module, given, _):\n    {}\n"
    assert "graph-idle-hook" in dict(findings(layer.format("given = given[0] * 2")))
    assert "graph-idle-hook" not in dict(findings(layer.format(work)))


def test_a_message_is_put_off_once_where_the_file_imports_it_in_two_ways():
    text = "import warnings\nfrom warnings import warn\n" + function_of("warnings.warn('old')\nreturn x.relu()")
    assert rewrite_text(IMPORTS + text).text.count("reorderable_logging_functions") == 1


MASKED_LOSS = """
class Loss(nn.Module):
    def __init__(self, level):
        super().__init__()
        self.level = level
        self.error = nn.MSELoss({options})

    def forward(self, x, y, rows, cells):
        if self.level == "rows":
            x = x.masked_select(rows)
            y = y.masked_select(rows)
        if self.level == "cells":
            x = x.masked_select(cells)
            y = y.masked_select({mask})
        {between}
        return self.error(x, y)
"""


def masked_loss(options="", mask="cells", between="pass"):
    return IMPORTS + MASKED_LOSS.format(options=options, mask=mask, between=between)


@pytest.mark.parametrize("options", ["", "reduction='sum'"])
@pytest.mark.parametrize("level", ["rows", "cells", "neither"])
def test_a_loss_over_selections_keeps_its_value_whatever_is_masked_out(options, level):
    text = masked_loss(options)
    new_text = rewrite_text(text).text
    assert "masked_select" not in new_text
    rows, cells = torch.tensor([[True], [False]]), torch.tensor([[True, False, True], [False, True, False]])
    y = torch.tensor([[1.0, 2.0, 3.0], [4.0 if level == "neither" else torch.nan, 5.0, 6.0]])
    old, new = (load(each)["Loss"](level) for each in (text, new_text))
    torch.testing.assert_close(*(behaviour(lambda x, y, f=f: f(x, y, rows, cells), y) for f in (old, new)))


def test_a_target_may_come_from_a_batch_that_also_holds_lists():
    body = "y = (['name'], limit)[len(x) // 2]\nm = x > 1\nx = x.masked_select(m)\ny = y.masked_select(m)\n"
    assert ("graph-mask-loss", "unsafe") in findings(function_of(body + "return nn.functional.l1_loss(x, y)"))


@pytest.mark.parametrize(
    "change",
    [
        {"options": "reduction='none'"},
        {"options": "reduction=level"},
        {"mask": "cells.flip(0)"},
        {"between": "x = x + 1"},
        {"between": "self.count = len(x)"},
        {"between": "if self.training:\n            x, y = rows * 1.0, rows * 2.0"},
    ],
    ids=str,
)
def test_a_loss_that_would_change_keeps_its_selections(change):
    assert "graph-mask-loss" not in {each.rule for each in rewrite_text(masked_loss(**change)).applied}
