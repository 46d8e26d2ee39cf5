"""`volatile` ends where the old graph ended: what trained then must train after the repair."""

import pytest
import torch
from torch import nn

from helpers import IMPORTS, fixed, fixed_function, run, source, write_files


def trained(body):
    """Which of two layers get a gradient from the repaired `f(frozen, head, x)`."""
    frozen, head = nn.Linear(2, 2), nn.Linear(2, 2)
    signature = "def f(frozen: nn.Module, head: nn.Module, x: torch.Tensor):\n"
    result = fixed_function(signature + "".join(f"    {line}\n" for line in body))(frozen, head, torch.ones(3, 2))
    if result is not None and result.requires_grad:
        result.sum().backward()
    return {name for name, layer in (("frozen", frozen), ("head", head)) if layer.weight.grad is not None}


FEATURES = "h = frozen(Variable(x, volatile=True))"


@pytest.mark.parametrize(
    "body",
    [
        [FEATURES, "return head(Variable(h.data))"],
        [FEATURES, "return head(h.detach())"],
        [FEATURES, "h.volatile = False", "return head(h)"],
        [FEATURES, "if x.dim():", "    h = Variable(h.data)", "return head(h)"],
        [FEATURES, "def cut(t):", "    return Variable(t.data)", "return head(cut(h))"],
        [FEATURES, "return nn.functional.mse_loss(head(x), x + h)"],
        ["q = head(x)", FEATURES, "return (q - Variable(h.data)).pow(2)"],
        ["z = Variable(x, volatile=True)", "fake = Variable(frozen(z).data)", "head(fake).sum().backward()"],
        [
            "z = Variable(x, volatile=True)",
            "q = head(x)",
            "values = Variable(torch.zeros(3, 2))",
            "values[1:] = frozen(z)[1:]",
            "values.volatile = False",
            "(q - values).sum().backward()",
        ],
    ],
)
def test_only_what_follows_the_end_of_the_flag_trains(body):
    assert trained(body) == {"head"}


def test_a_statement_that_holds_both_sides_keeps_training():
    assert trained(["return head(Variable(frozen(Variable(x, volatile=True)).data))"]) == {"head"}


def test_the_flag_goes_on_through_later_layers():
    assert trained([FEATURES, "h = h.relu()", "return head(h)"]) == set()


def test_the_flag_goes_through_integers():
    body = (
        "def f(table: nn.Module):\n    ids = Variable(torch.arange(2), volatile=True)\n    return table(ids.long())\n"
    )
    assert not fixed_function(body)(nn.Embedding(2, 2)).requires_grad


def test_a_model_that_ends_the_flag_itself_keeps_training():
    f = fixed_function("""
        class Net(nn.Linear):
            def forward(self, x):
                return super().forward(Variable(x.data))

        def f(x: torch.Tensor):
            net = Net(2, 2)
            return net(Variable(x, volatile=True))
    """)
    assert f(torch.ones(2)).requires_grad


def test_nothing_is_detached_on_its_way_into_the_block():
    before = """
        def f(net: nn.Module, x: torch.Tensor):
            return net(Variable(x, volatile=True).float())
    """
    after = """
        def f(net: nn.Module, x: torch.Tensor):
            with torch.no_grad():
                return net(x.float())
    """
    assert fixed(before) == source(after)


def test_an_input_that_also_leaves_the_block_stays_detached():
    body = "def f(net: nn.Module, x: torch.Tensor):\n    v = Variable(x, volatile=True)\n    return net(v), v\n"
    results = fixed_function(body)(nn.Linear(2, 2), torch.ones(2, requires_grad=True))
    assert [each.requires_grad for each in results] == [False, False]


def test_the_summary_says_where_the_flag_went_with_nothing_in_its_place(tmp_path, monkeypatch):
    text = IMPORTS + "def batch(rows: torch.Tensor, testing):\n    return Variable(rows[1:], volatile=testing)\n"
    monkeypatch.chdir(write_files(tmp_path, {"a.py": text, "pyproject.toml": ""}))
    output = run("fix", "--unsafe").output
    assert "for you to finish; lines as they were (1)\n  a.py:7 legacy-volatile: drops `volatile`: put" in output
