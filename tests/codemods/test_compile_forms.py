"""Rewrites that only `--compile` makes: each is run eagerly and as one graph, beside the original."""

import numpy as np
import pytest
import torch

from helpers import IMPORTS, ROOT, load, needs_torch, project_of, source
from torchlift.api import FixClass, Hindrance, Proof
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.registry import select_rules
from torchlift.verify.worker.observe.hooks import can_act

PATH = ROOT / "a.py"
UNSAFE = frozenset({FixClass.SAFE, FixClass.UNSAFE})
SETTLING = """
    def mixed(a, b):
        return (a + b) / 2

    def f(x: torch.Tensor, tolerance: float):
        u, rounds = torch.zeros_like(x), 0
        for _ in range(6):
            before = u
            u = mixed(u, x.sin())
            error = (u - before).abs().sum()
            rounds += 1
            if error.item() < tolerance:
                break
        return u
"""
DROPPING = """
    class Net(nn.Module):
        def __init__(self, rate):
            super().__init__()
            self.rate = rate

        def forward(self, x):
            if self.training and np.random.rand() < self.rate:
                return x, None
            return x.sin(), x
"""
RECURRENT = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.reader = nn.GRU(4, 3)

        def forward(self, x):
            return self.reader(x)[0]
"""


def rewritten(text, *, is_for_compiler=True, proof=Proof.FUNCTION, rules=("graph", "compile"), hindrances=(), main=""):
    project = project_of({"a.py": IMPORTS + source(text), "main.py": main})
    project.sources.observed.is_for_compiler = is_for_compiler
    project.sources.observed.compiler.hindrances = dict(hindrances)
    policy = Policy(UNSAFE, proof, sets_compiler=is_for_compiler)
    result = rewrite(project, [PATH], select_rules(rules), policy)[PATH]
    assert result.errors == []
    return result


def both(text, name):
    assert not rewritten(text, is_for_compiler=False).is_changed
    result = rewritten(text)
    assert result.is_changed
    return load(result.original)[name], load(result.text)[name]


def whole(function):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True)


def behaviour(function, *more):
    x = torch.linspace(-1, 2, 4, requires_grad=True)
    result = function(x, *more)
    return result, torch.autograd.grad(result.square().sum(), x)


@needs_torch(2, 6)
@pytest.mark.parametrize("tolerance", [100, 0.3, 0])
def test_a_loop_gives_the_values_of_the_round_that_ends_it(tolerance):
    old, new = both(SETTLING, "f")
    torch.testing.assert_close(behaviour(new, tolerance), behaviour(old, tolerance), rtol=0, atol=0)
    torch.testing.assert_close(behaviour(whole(new), tolerance), behaviour(old, tolerance))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("return u", "return u * rounds"),
        ("return u", "return u * _"),
        ("u = mixed(u, x.sin())", "u += x.sin()"),
        ("u = mixed(u, x.sin())", "u = mixed(u, torch.rand_like(x))"),
        ("u = mixed(u, x.sin())", "u = u + x / (x - u).sum()"),
        ("return (a + b) / 2", "return a.add_(b) / 2"),
        ("rounds += 1", "print(error)"),
    ],
)
def test_a_loop_whose_later_rounds_would_show_is_left(old, new):
    assert "is_done" not in rewritten(SETTLING.replace(old, new)).text


@needs_torch(2, 4)
def test_a_rate_of_zero_is_one_graph_and_eager_runs_draw_as_before():
    old, new = both(DROPPING, "Net")
    x = torch.ones(2)
    torch.testing.assert_close(whole(new(0))(x), old(0)(x))
    for rate in (0, 0.5):
        runs = []
        for version in (old, new):
            np.random.seed(0)
            runs.append([*(version(rate)(x)[1] is None for _ in range(8)), np.random.rand()])
        assert runs[0] == runs[1]


def test_a_number_that_was_drawn_before_needs_only_the_test_of_its_rate():
    text = DROPPING.replace("if self.training and np.random.rand()", "p = torch.rand([])\n            if p")
    assert "if self.rate > 0 and p < self.rate:" in rewritten(text, rules=["compile"]).text


@needs_torch(2, 4)
def test_a_buffer_of_another_dtype_is_assigned_and_saved():
    old, new = both(
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("low", torch.tensor(0))

            def forward(self, x):
                self.low.data = x.min()
                return x - self.low
        """,
        "Net",
    )
    before, after = old(), new()
    torch.testing.assert_close(behaviour(whole(after)), behaviour(before))
    torch.testing.assert_close(after.state_dict(), before.state_dict())


@needs_torch(2, 4)
def test_a_hook_that_does_nothing_is_not_registered():
    old, new = both(
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.act = nn.Tanh()
                self.act.register_full_backward_hook(self.slow)

            def slow(self, module, grad_input, grad_output):
                grad_input = (each * 0.1 for each in grad_input)

            def forward(self, x):
                return self.act(x)
        """,
        "Net",
    )
    torch.testing.assert_close(behaviour(whole(new())), behaviour(old()))
    assert not can_act(old().slow)


@pytest.mark.parametrize(
    "body", ["return g", "g[0] *= 2", "g *= 2", "g.zero_()", "print(g)", "return g or None", "m.kept = g", "raise g"]
)
def test_the_verifier_still_counts_a_hook_that_can_act(body):
    assert can_act(load(f"def hook(m, g, _):\n    {body}")["hook"])


@pytest.mark.parametrize(
    ("other", "is_kept"),
    [
        ("nn.LSTM(max(4, n), 4, 2, dropout=p)", False),
        ("getattr(nn, kind)(4, 4, num_layers=n, dropout=0.5)", False),
        ("nn.LSTM(4, 4, 2, True, False, p)", False),
        ("nn.RNN(4, 4, 2, 'relu', True, False, 0.1)", False),
        ("nn.GRU(4, 4, **n)", False),
        ("getattr(nn, kind)(**n)", False),
        ("kind(4, 4, num_layers=n, dropout=p) if kind else nn.LSTM", False),
        ("{'a': nn.GRU}[kind](4, 4, n, dropout=p)", False),
        ("partial(nn.GRU, dropout=p)(4, 4, n)", False),
        ("kind(4, 4, num_layers=n, dropout=p)", True),
        ("kind(4, 4, num_layers=1, dropout=p) if kind else nn.LSTM", True),
        ("nn.Transformer(4, 4, 2, dropout=p) if kind else nn.LSTM", True),
        ("nn.LSTM(4, 4, 2, True, False, 0, True)", True),
        ("nn.LSTM(4, 4, dropout=p)", True),
        ("nn.LSTM(4, 4, 2, dropout=0.0)", True),
        ("nn.LSTM(4, 4, dropout=p, num_layers=1)", True),
    ],
)
def test_recurrent_layers_are_not_unrolled_unchecked_where_another_would_lose_its_dropout(other, is_kept):
    text = f"{RECURRENT}\n    def other(n, p, kind):\n        return {other}\n"
    assert ("allow_rnn" in rewritten(text).text) is is_kept
    assert "allow_rnn" in rewritten(text, proof=Proof.REAL_INPUTS).text
    seen = {(PATH, "Net.forward"): {Hindrance.RECURRENT_LAYER}}
    lever = rewritten(text, proof=Proof.COMPILED_STEP, rules=["compile"], hindrances=seen)
    assert ("allow_rnn" in lever.text) is is_kept


@pytest.mark.parametrize(
    ("other", "is_kept"),
    [
        ("from torch.nn import LSTM as Memory\nlayer = Memory(4, 4, 2, dropout=0.5)", False),
        ("class Deep(nn.GRU):\n  def __init__(self):\n    super().__init__(4, 4, 2, dropout=0.5)", False),
        ("class Deep(nn.GRU):\n  pass\nlayer = Deep(4, 4, 2, dropout=0.5)", False),
        ("layer = nn.GRU(4, 4, 2)\nlayer.dropout = 0.5", False),
        ("class LSTM(nn.Module):\n  pass\nlayer = LSTM(4, 4, 2, dropout=0.5)", True),
        ("layer = nn.GRU(4, 4, 2)", True),
    ],
)
def test_dropout_is_seen_in_another_file_of_the_program(other, is_kept):
    assert ("allow_rnn" in rewritten(RECURRENT, main=f"import a\n{IMPORTS}{other}\n").text) is is_kept


@needs_torch(2, 6)
def test_a_variable_that_only_a_loop_assigns_is_copied_for_cond():
    result = rewritten(
        """
        def f(x: torch.Tensor, factors: list):
            y = x * 2
            if x.sum() > 5:
                return x.cos()
            for factor in factors:
                y = y * factor
            return y
        """
    )
    old, new = load(result.original)["f"], load(result.text)["f"]
    torch.testing.assert_close(behaviour(whole(new), []), behaviour(old, []))


def test_a_label_kept_as_a_tensor_still_casts_what_is_written():
    result = rewritten(
        """
        def f(x: torch.Tensor):
            out = torch.zeros(2, 4)
            place = int(x.argmax())
            out[0, place] = x[place].double() * 2
            return out
        """
    )
    assert "int(" not in result.text
    torch.testing.assert_close(behaviour(load(result.text)["f"]), behaviour(load(result.original)["f"]))


def test_a_label_that_may_index_a_list_stays_a_number():
    text = """
        class Net(nn.Module):
            def forward(self, levels, scores):
                best = int(scores.argmax())
                return levels[best] * 2
    """
    assert "view(1)" not in rewritten(text).text
