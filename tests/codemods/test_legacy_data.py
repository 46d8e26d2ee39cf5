"""`.data` goes only where no pending backward pass can tell, and `.detach()` comes only where it does something."""

import numpy as np
import pytest
import torch
from torch import nn

from helpers import EVERYTHING, IMPORTS, SAFE, findings, fixed, fixed_function, load, rewrite_files, source


def step(*lines):
    return "def f(net: nn.Linear, x: torch.Tensor):\n" + "".join(f"    {line}\n" for line in lines)


RESET = "def reset(layer: nn.Linear):\n    layer.weight.data.fill_(2)\n"


@pytest.mark.parametrize(
    "body",
    [
        step("y = net(x)", "net.weight.data.mul_(2)", "return y"),
        step("y = net(x)", "w = net.weight.data", "w[0] = 0", "return y"),
        step("y = net(x).exp()", "v = Variable(y.data)", "v.zero_()", "return y"),
        step("y = x * net.bias.data", "nn.init.ones_(net.bias)", "return y"),
        step("y = x * Variable(net.bias.data)", "nn.init.ones_(net.bias)", "return y"),
        step("ys = []", "for _ in range(2):", "    net.weight.data.mul_(2)", "    ys.append(net(x))", "return sum(ys)"),
        RESET + step("y = net(x)", "reset(net)", "return y"),
        RESET + step("y = net(x)", "net.apply(reset)", "return y"),
    ],
)
def test_a_pending_backward_pass_still_runs(body):
    gradients = []
    for text in (body, fixed(body, EVERYTHING)):
        torch.manual_seed(0)
        x = torch.ones(3, 2, requires_grad=True)
        load(IMPORTS + text)["f"](nn.Linear(2, 2), x).sum().backward()
        gradients.append(x.grad)
    torch.testing.assert_close(*gradients)


def test_a_write_whose_callers_are_unknown_is_only_reported():
    assert findings(step("net.weight.data[0].fill_(0)")) == [("legacy-data-write", "manual")]


def test_a_write_is_fixed_where_its_callers_have_finished_the_step():
    body = RESET + step("for _ in range(2):", "    net(x).sum().backward()", "    reset(net)")
    assert "nn.init.constant_(layer.weight, 2)" in fixed(body)
    assert fixed(body, SAFE) == body


@pytest.mark.parametrize("annotation", [": np.ndarray", ""])
@pytest.mark.parametrize("expression", ["(x.data * a).sum().item()", "int((x.data == a).sum())"])
def test_what_meets_an_array_stays_detached(annotation, expression):
    f = fixed_function(f"def f(x: torch.Tensor, a{annotation}):\n    return {expression}\n")
    assert f(torch.ones(2, requires_grad=True), np.ones(2)) == 2


@pytest.mark.parametrize(
    "body",
    [
        step("return x.exp().data.max(1)[0].sum().item()"),
        step("with torch.no_grad():", "    y = net(x)", "return Variable(y)"),
        step("t = torch.zeros(2)", "t = Variable(t)", "return net(t)"),
        step("t = torch.zeros(2)", "with torch.no_grad():", "    t[0] = net(x)[0]", "return Variable(t)"),
        """
        def f(net, dataset, cuda):
            for x, y in torch.utils.data.DataLoader(dataset):
                if cuda:
                    x, y = x.cuda(), y.cuda()
                x, y = Variable(x), Variable(y)
                net(x, y).backward()
        """,
    ],
)
def test_no_detach_where_it_would_do_nothing(body):
    result = fixed(body)
    assert result != source(body)
    assert [word for word in ("detach", "Variable", ".data.max", "t = t\n") if word in result] == []


def test_a_global_that_another_file_reads_stays_detached():
    files = {
        "a.py": f"{IMPORTS}y = nn.Linear(2, 2)(torch.ones(2)).data\nn = y.sum().item()\n",
        "b.py": "from a import y\nprint(y.numpy())\n",
    }
    assert ".detach()" in rewrite_files(files)["a.py"].text
