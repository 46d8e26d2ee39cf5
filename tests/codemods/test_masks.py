"""Lost writes and old masks, checked against NumPy or by hand."""

import numpy as np
import pytest
import torch

from helpers import findings, fixed, fixed_function

START = np.arange(-4.0, 5.0, dtype=np.float32).reshape(3, 3)
INDICES = {
    "x < 0": START < 0,
    "x.sum(dim=1) < 1": START.sum(axis=1) < 1,
    ":, x[0] < -2": (slice(None), START[0] < -2),
    "[0, 2]": [0, 2],
    "torch.arange(2)": np.arange(2),
    "(x[:, 0] < 0).nonzero().view(-1)": np.flatnonzero(START[:, 0] < 0),
    "torch.where(x > 2)": np.where(START > 2),
}
WRITES = {
    "x[{}].fill_(7)": lambda part: part * 0 + 7,
    "x[{}].zero_()": lambda part: part * 0,
    "x[{}].data.fill_(7)": lambda part: part * 0 + 7,
    "x[{}].add_(2)": lambda part: part + 2,
    "x[{}].mul_(2).add_(1)": lambda part: part * 2 + 1,
    "x[{}].clamp_(min=-1)": lambda part: np.maximum(part, -1),
    "x[{}].neg_()": lambda part: -part,
    "x[{}].add_(1, alpha=3)": lambda part: part + 3,
    "x[{}].copy_(torch.tensor(5))": lambda part: part * 0 + 5,
    "nn.init.constant_(x[{}], 7)": lambda part: part * 0 + 7,
    "x[{}][:] = 7": lambda part: part * 0 + 7,
    "x[{}][0] += 7": lambda part: np.concatenate([part[:1] + 7, part[1:]]),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("index", INDICES)
def test_the_write_lands(index, write):
    expected = START.copy()
    expected[INDICES[index]] = WRITES[write](expected[INDICES[index]])
    statement = write.format(index)

    shared = torch.tensor(START)
    fixed_function(f"def f(x: torch.Tensor):\n    {statement}\n")(shared)
    np.testing.assert_array_equal(shared.numpy(), expected)

    leaf = torch.tensor(START, requires_grad=True)
    body = (
        f"def f(y: torch.Tensor):\n    x = (y + 5).pow(2).sqrt() - 5\n    z = x * x\n    {statement}\n    return x, z\n"
    )
    own, square = fixed_function(body)(leaf)
    np.testing.assert_allclose(own.detach().numpy(), expected)
    (own + square).sum().backward()
    assert leaf.grad.isfinite().all()


def test_an_alias_sees_the_write_and_backward_still_works():
    f = fixed_function(
        "def f(y: torch.Tensor):\n    x = y.exp()\n    view = x[:]\n    x[x > 1].fill_(0)\n    return view\n"
    )
    leaf = torch.tensor([0.0, 1.0], requires_grad=True)
    view = f(leaf)
    view.sum().backward()
    assert view.tolist() == [1, 0] and leaf.grad.tolist() == [1, 0]


def test_a_parameter_stays_a_leaf():
    layer = torch.nn.Linear(2, 2)
    weight = layer.weight
    fixed_function("def f(layer: nn.Linear):\n    layer.weight[layer.weight < 9].fill_(1)\n")(layer)
    assert layer.weight is weight and weight.is_leaf and weight.eq(1).all()


def test_integers_stay_integers():
    f = fixed_function("def f(y: torch.Tensor):\n    x = y + 1\n    x[x > 1].fill_(0.5)\n    return x\n")
    torch.testing.assert_close(f(torch.tensor([0, 1])), torch.tensor([1, 0]))


def test_a_repeated_position_is_added_to_each_time():
    counts = torch.zeros(3)
    fixed_function("def f(x: torch.Tensor, at: torch.Tensor):\n    x[at].add_(1)\n")(counts, torch.tensor([0, 0, 2]))
    assert counts.tolist() == [2, 0, 1]


def test_a_random_mask_is_drawn_once():
    result = fixed("def f(x: torch.Tensor):\n    x[torch.rand(4) < 0.5].normal_()\n")
    assert result.count("torch.rand(") == 1 and "x[index] = torch.empty_like(x[index]).normal_()" in result


@pytest.mark.parametrize(
    "statement",
    [
        "x[0].fill_(1)",
        "x[n, None, ...].zero_()",
        "x[(0, 1)].zero_()",
        "x[mask].zero_()",
        "x[x.argmax()].zero_()",
        "for i in torch.randperm(3): x[i].zero_()",
        "x[0][x[0] > 0] = 1",
        "x[x > 0] += 1",
        "y = x[x > 0].fill_(1)",
        "[x, x][n > 0].zero_()",
        "array[array > 0][0] = 1",
        "y = 1 - (array > 0)",
        "y = 1 - (n > 0)",
        "y = ((array > 0) + (array < 1)) == 2",
        "y = x.masked_fill((x > 0) + (x < -1), 0)",
        "y = 1 - x.byte()",
    ],
)
def test_what_works_is_left_alone(statement):
    assert findings(f"def f(x: torch.Tensor, n: int, array: np.ndarray, mask):\n    {statement}\n") == []


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("m = (x > 0).byte()\n    return x.masked_fill(m, 9)", [-1, 0, 9]),
        ("m = (x > 0).byte()\n    return x.masked_fill(~m, 9)", [9, 9, 2]),
        ("m = (x > 0).byte()\n    return x[~m]", [-1, 0]),
        ("m = (x > 0).byte()\n    return x.masked_fill(1 - m, 9) + (m + m)", [9, 9, 4]),
        ("m = torch.ByteTensor([1, 0, 0])\n    x[m] = 9\n    return x", [9, 0, 2]),
        ("m = torch.zeros(3, dtype=torch.uint8)\n    m[1] = 1\n    return x.masked_select(m)", [0]),
        ("return (1 - (x > 0)).float() * 2", [2, 2, 0]),
        ("return x - (1 - x.gt(0))", [-2, -1, 2]),
        ("return x[(x >= 0) - (x > 0)]", [0]),
        ("return torch.argmin(1 - (x > 0))", 2),
        ("return torch.cat([1 - (x > 0), x > 0]).argmin()", 2),
        ("return ((1 - (x > 0)) * (x >= 0)).topk(1)[1]", [1]),
        ("m = 1 - (x > 0)\n    return x[m] + m.argmin()", [1, 2]),
        ("def pads(t: torch.Tensor):\n        return 1 - (t > 0)\n    return pads(x).argmin()", 2),
        ("return x[(x.long() * 128).byte()]", [-1]),
        ("return x[1 - x.abs().byte()]", [0, 2]),
        ("return ((x >= 0) + (x > 0)).eq(1).long()", [0, 1, 0]),
        ("return (((x >= 0) + (x > 0)) > 1).long()", [0, 0, 1]),
    ],
)
def test_masks_mean_what_they_meant_as_bytes(body, expected):
    assert fixed_function(f"def f(x: torch.Tensor):\n    {body}\n")(torch.tensor([-1.0, 0.0, 2.0])).tolist() == expected


@pytest.mark.parametrize("call", ["exp()", "exp2()", "inverse()", "hypot(x)"])
def test_a_result_that_backward_needs_is_copied_before_the_write(call):
    function = fixed_function(
        f"def f(x: torch.Tensor):\n    y = x.{call}\n    y[[0]].fill_(7)\n    return y.sum(), y[0, 0]"
    )
    total, written = function((torch.eye(2) + 1).requires_grad_())
    total.backward()
    assert written == 7


def test_a_byte_mask_does_not_follow_later_writes_to_its_source():
    function = fixed_function("""
        def f(x: torch.Tensor):
            flags = x > 0
            m = flags.byte()
            flags &= x > 1
            return x.masked_fill(m, 0)
    """)
    assert function(torch.tensor([-1.0, 1.0, 2.0])).tolist() == [-1, 0, 0]
