"""Work before a branch that only one arm uses: compiled, the other arm must not send NaN gradients through it."""

import pytest
import torch

from helpers import EVERYTHING, IMPORTS, findings, load, needs_torch, rewrite_text

LONG_ARM = "if limit.sum() > 0:\n    t = y.cumprod(0)\n    z = t * 2\nelse:\n    z = x * 3\nreturn z.sum()"
REWRITTEN = {
    "focal loss": (
        "hits = (limit > 0).float()\npositive = x.log() * hits\nnegative = (2 - x).log() * (1 - hits)\n"
        "count = hits.sum()  # may be none\npositive = positive.sum()\n"
        "if count == 0:\n    loss = -negative.sum()\nelse:\n    loss = -(positive + negative.sum()) / count\n"
        "return loss"
    ),
    "arm of several steps": "y = x.log()\n" + LONG_ARM,
    "quotient within a root": "y = (1 / x).sqrt()\n" + LONG_ARM,
    "early return": "y = x.sqrt()\nif limit.sum() == 0:\n    return x.sum()\nreturn y.sum()",
}
LEFT = {
    "the test reads the result": "y = x.log()\n" + LONG_ARM.replace("limit.sum()", "y.sum()"),
    "the result is shown": "y = x.log()\nprint(y)\n" + LONG_ARM,
    "the tested tensor is written to": "y = x.log()\nlimit.neg_()\n" + LONG_ARM,
    "its earlier value is needed": "y = x.log()\nx = x + limit\nlimit = limit - 1\n" + LONG_ARM,
    "the work is in another block": "y = x\nif x.dim():\n    y = x.log()\n" + LONG_ARM,
    "a test for NaN": "y = x.cumsum(0)\n" + LONG_ARM.replace("limit.sum() > 0", "y.isfinite().all()"),
}


def function_of(body):
    return "def f(x: torch.Tensor, limit: torch.Tensor):\n    " + body.replace("\n", "\n    ") + "\n"


def behaviour(function, values, limit):
    x = torch.tensor(values, requires_grad=True)
    result = function(x, torch.tensor(limit))
    return result, torch.autograd.grad(result, x)


@needs_torch(2, 6)
@pytest.mark.parametrize("name", REWRITTEN)
def test_gradients_stay_finite_where_the_work_is_dropped(name):
    text = IMPORTS + function_of(REWRITTEN[name])
    rewritten = rewrite_text(text, EVERYTHING).text
    assert rewritten.count("#") == text.count("#")
    old, new = load(text)["f"], load(rewritten)["f"]
    torch.compiler.reset()
    for version in (new, torch.compile(new, backend="aot_eager", fullgraph=True)):
        for inputs in (([0.0, 0.5], [0.0, 0.0]), ([0.2, 0.5], [1.0, 0.0])):
            torch.testing.assert_close(behaviour(version, *inputs), behaviour(old, *inputs))


@pytest.mark.parametrize("name", LEFT)
def test_the_branch_stays_where_the_work_cannot_be_guarded(name):
    assert ("graph-branch", "manual") in findings(function_of(LEFT[name]))


def test_work_that_is_used_anyway_needs_no_guard():
    body = "y = x.log()\n" + LONG_ARM.replace("z.sum()", "z + y")
    text = rewrite_text(IMPORTS + function_of(body), EVERYTHING).text
    assert "y = x.log()" in text and "torch.cond" in text
