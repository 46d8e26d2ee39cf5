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


@pytest.mark.parametrize(
    "expression",
    [
        "nn.functional.binary_cross_entropy(y, y, weight=x.data)",
        "torch.add(y, y, alpha=x.data.sum())",
        "y.add(y, alpha=x.data.sum())",
        "y.new_full((2,), x.data.sum())",
    ],
)
def test_a_weight_or_a_setting_stays_detached(expression):
    body = f"def f(x: torch.Tensor, y: torch.Tensor):\n    return {expression}.tolist()\n"
    given = torch.ones(2, requires_grad=True), torch.full((2,), 0.5)
    assert fixed_function(body)(*given) == load(IMPORTS + body)["f"](*given)


@pytest.mark.parametrize("call", ["torch.atleast_1d(x)", "nn.functional.relu(x, True)", "x.float()"])
def test_an_operand_that_no_grad_hands_back_keeps_its_graph(call):
    f = fixed_function(step("with torch.no_grad():", f"    y = {call}", "return Variable(y)"))
    assert not f(None, torch.ones(2, requires_grad=True)).requires_grad


def test_a_method_that_only_this_project_calls_from_the_constructor_is_not_safe():
    body = """
        class Net(nn.Linear):
            def __init__(self):
                super().__init__(2, 2)
                self.flatten()

            def flatten(self):
                self.weight.data.fill_(1)
    """
    assert findings(body) == [("legacy-data-write", "unsafe")]


def test_a_gradient_is_written_to_without_no_grad():
    before = step("for p in net.parameters():", "    p.grad.data.clamp_(-1, 1)").replace("Linear", "Module")
    assert fixed(before) == before.replace(".data", "")


def test_a_leaf_is_not_assigned_to_itself():
    before = step("t = torch.zeros(2)", "t = Variable(t, requires_grad=True)", "return t")
    assert fixed(before) == step("t = torch.zeros(2)", "t.requires_grad_()", "return t")


def test_a_batch_is_on_the_cpu_only_if_its_tensors_are():
    body = step(
        "for (y,) in torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x)):",
        "    yield y.type(torch.LongTensor)",
    )
    assert 'y.to("cpu", torch.long)' in fixed(body)
