"""The graph rules for state, logs and sizes: eager, compiled, and what they must leave."""

import copy

import pytest
import torch

from helpers import IMPORTS, findings, fixed, load, rewrite_text, source

NORM = """
class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.shift, self.scale = nn.Parameter(torch.zeros(3)), nn.Parameter(torch.ones(3))
        self.register_buffer("ready", torch.tensor(0, dtype=torch.uint8))

    def start(self, x):
        with torch.no_grad():
            self.shift.data.copy_(-x.mean(0))
            self.scale.copy_(1 / x.std(0))
            {extra}

    def forward(self, x):
        if self.training and self.ready.item() == 0:
            self.start(x)  # once
            self.ready.fill_(1)
        return self.scale * (x + self.shift)
"""


def both_versions(body, name):
    text = IMPORTS + source(body)
    result = rewrite_text(text)
    assert result.is_changed, result.remaining
    return load(text)[name], load(result.text)[name]


def whole(function):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True)


def test_first_call_initialisation_is_one_graph_and_spares_a_loaded_checkpoint():
    old, new = (kind() for kind in both_versions(NORM.format(extra="pass"), "Norm"))
    batches = torch.randn(3, 5, 3)
    for model in (old, whole(new)):
        sum(model(each).pow(3).sum() for each in batches).backward()
    torch.testing.assert_close((new.state_dict(), new.scale.grad), (old.state_dict(), old.scale.grad))
    loaded = type(new)()
    loaded.load_state_dict(copy.deepcopy(old.state_dict()))
    torch.testing.assert_close(whole(loaded)(batches[2]), old(batches[2]))


@pytest.mark.parametrize(
    "extra",
    [
        "self.shift.normal_()",
        "self.shift.add_(torch.randn(3))",
        "self.seen = True",
        "print(1)",
        "x.mul_(2)",
        "x.inverse()",
    ],
)
def test_an_arm_that_cannot_be_undone_stays(extra):
    assert "is_due" not in fixed(NORM.format(extra=extra))


def test_arms_with_tests_and_loops_of_their_own_become_one_graph():
    body = """
    def f(x: torch.Tensor, mode: str):
        y = x * 2
        if x.sum() > 0:
            if mode == "smooth":
                for _ in range(2):
                    y = y.tanh() @ x.t() @ x
            elif mode != "plain":
                raise ValueError(mode)
        return y + 1
    """
    old, new = both_versions(body, "f")
    for x in (torch.ones(2, 2), -torch.ones(2, 2)):
        for mode in ("smooth", "plain"):
            torch.testing.assert_close([new(x, mode), whole(new)(x, mode)], [old(x, mode)] * 2)


def test_a_fraction_of_a_count_that_steers_keeps_pythons_precision():
    body = """
    def f(x: torch.Tensor):
        weights, low = torch.zeros_like(x), x < 1
        count = low.sum().item()
        if count > 0:
            weights[low] = 1 / count
        return weights
    """
    old, new = both_versions(body, "f")
    for x in (torch.zeros(3, dtype=torch.float64), torch.ones(3)):
        assert torch.equal(new(x), old(x)) and torch.equal(whole(new)(x), old(x))


@pytest.mark.parametrize(
    "then",
    ["size = size * 2", "size += 1", "x = x * log['size']", "log.clear()", "log = {}", "if flag:\n        return x"],
)
def test_a_log_stays_where_it_would_get_another_number_or_be_missed(then):
    body = f"def f(x: torch.Tensor, log, flag):\n    size = x.mean()\n    log['size'] = size.item()\n    {then}\n"
    assert "graph-logged-item" not in dict(findings(f"{body}    return x * 2\n"))
    assert "graph-logged-item" in dict(findings(body.replace(then, "x = x.sin()") + "    return x * 2\n"))


def test_a_log_that_moves_leaves_the_other_comments_where_they_are():
    body = """
    def f(x: torch.Tensor, sizes: list):
        size = x.mean()
        sizes.append(size.item())
        # The turn.
        x = x.sin()  # in radians
        return x
    """
    moved = "    sizes.append(size.item())\n"
    assert fixed(body) == source(body).replace(moved, "").replace("    return", f"{moved}    return")


COUNTER = """
class Ramp(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x.tanh() * (self.calls / 10)
"""


@pytest.mark.parametrize(
    "more",
    [
        "    def reset(self):\n        self.calls = 0\n",
        "    def describe(self):\n        return f'{self.calls} calls'\n",
        "def log(model):\n    return {'n': model.calls}\n",
        "class Late(Ramp):\n    def skip(self):\n        self.calls = 9\n",
    ],
)
def test_a_counter_that_others_use_as_a_number_stays_one(more):
    assert "register_buffer" in fixed(COUNTER)
    assert findings(COUNTER + more) == [("graph-counter", "manual")]


@pytest.mark.parametrize(
    "made", ["return torch.tensor(0.0, requires_grad=True)", "self.w = torch.ones(2, requires_grad=True)"]
)
def test_a_leaf_that_stands_alone_or_is_kept_keeps_its_flag(made):
    body = f"class A(nn.Module):\n    def forward(self, x):\n        {made}\n"
    assert findings(body) == [("graph-requires-grad", "manual")]


def test_sizes_that_are_written_to_stay_a_tensor_and_those_that_others_need_get_a_list():
    body = "def f(x: torch.Tensor):\n    n = torch.tensor([x.size(0), 2])\n    {}\n    return x.new_ones(n.tolist())\n"
    assert "n.tolist()" in fixed(body.format("n[0] = 1"))
    old, new = both_versions(body.format("x = x * n.sum()"), "f")
    assert torch.equal(whole(new)(torch.ones(3)), old(torch.ones(3)))


def test_a_debug_flag_is_tested_before_the_tensor():
    body = "DEBUG = False\ndef f(x: torch.Tensor):\n    if x.isnan().any() and DEBUG:\n        print(1)\n    return -x"
    assert "if DEBUG and x.isnan().any():" in fixed(body) and findings(fixed(body)) == []


def test_axes_that_numpy_sorted_stay_pythons():
    body = """
    def f(x: torch.Tensor, axes):
        axes = np.unique(axes).astype(int)
        for axis in sorted(axes, reverse=True):
            x = x.sum(int(axis))
        return x + 1
    """
    old, new = both_versions(body, "f")
    x = torch.randn(2, 3, 4)
    torch.testing.assert_close(whole(new)(x, (2, 0, 2)), old(x, (2, 0, 2)))


def test_the_median_of_a_selection_is_padded_only_where_it_may_be_empty():
    body = "def f(x: torch.Tensor):\n    x = x.float()\n    valid = x > 0\n    {}\n    return x * np.median(x[valid])\n"
    assert "x[valid].quantile(0.5)" in fixed(body.format("assert valid.any()"))
    assert both_versions(body.format("pass"), "f")[1](-torch.ones(2)).isnan().all()


TABLES = """
class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.short, self.long = torch.ones(2), None

    def forward(self, positions):
        length = positions.max() + 1
        if length > 4:
            if self.long is None:
                self.long = torch.full((2,), {value})
            self.register_buffer("table", self.long, persistent=False)
        else:
            self.register_buffer("table", self.short, persistent=False)
        return positions[:, None] * self.table
"""


def test_a_buffer_that_is_one_of_two_tables_is_picked_in_the_graph_unless_a_table_depends_on_the_input():
    old, new = (kind() for kind in both_versions(TABLES.format(value="0.5"), "Rotary"))
    compiled = whole(new)
    for positions in (torch.arange(3), torch.arange(3) * 9, torch.arange(3)):
        torch.testing.assert_close((compiled(positions), new.table), (old(positions), old.table))
    assert "is_compiling" not in fixed(TABLES.format(value="1 / length"))
