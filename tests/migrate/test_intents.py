"""A repair is compared with what it says that it means."""

import pytest

from helpers import IMPORTS, project_of, source
from torchlift.verify import Intent, Options, Verdict, Verifier

FROZEN = """
    def f(x: torch.Tensor):
        features = Variable(x, volatile=True).tanh()
        return x * Variable(features.data)
"""
#: The intent of the function's first line; the original; a right repair; a wrong one.
REPAIRS = {
    "volatile": (
        Intent.SAME_VALUES,
        FROZEN,
        "with torch.no_grad():\n        features = x.tanh()\n    return x * features",
        "with torch.no_grad():\n        features = x.tanh()\n        return x * features",
    ),
    "lost_write": (
        Intent.WRITES_LAND,
        "def f(x: torch.Tensor):\n    x[x < 0].zero_()\n    return x\n",
        "x.masked_fill_(x < 0, 0)\n    return x",
        "x.masked_fill_(x < 0, 0)\n    return x.detach()",
    ),
    "lost_reshape": (
        Intent.WRITES_LAND,
        "def f(x: torch.Tensor):\n    y = x.detach() + 1; y.data.unsqueeze_(0)\n    return y\n",
        "y = x.detach() + 1; y.unsqueeze_(0)\n    return y",
        "y = x.detach() + 1; y.unsqueeze_(1)\n    return y",
    ),
    "lost_reshape_of_a_leaf": (
        Intent.WRITES_LAND,
        "def f(x: torch.Tensor):\n    y = nn.Parameter(torch.ones(2)); y.data.unsqueeze_(0)\n    return y.shape\n",
        "y = nn.Parameter(torch.ones(2)); y.data = y.data.unsqueeze_(0)\n    return y.shape",
        "y = nn.Parameter(torch.ones(2)); y.data = y.data.unsqueeze_(1)\n    return y.shape",
    ),
    "lost_contents_of_a_leaf": (
        Intent.WRITES_LAND,
        "def f(x: torch.Tensor):\n    y = nn.Parameter(torch.ones(2)); y.data.set_(torch.zeros(2))\n    return y\n",
        "y = nn.Parameter(torch.ones(2)); y.data = torch.zeros(2)\n    return y",
        "y = nn.Parameter(torch.ones(2)); y.data = torch.ones(2)\n    return y",
    ),
    "draw": (
        Intent.TORCH_DRAWS,
        "def f(x: torch.Tensor):\n    return x * np.random.uniform(0.9, 1.1)\n",
        "return x * torch.empty(()).uniform_(0.9, 1.1)",
        "return x * torch.empty(()).uniform_(0.9, 2.0)",
    ),
}


@pytest.fixture(scope="module")
def compare(tmp_path_factory):
    root = tmp_path_factory.mktemp("intents")

    def compared(old, body, intent):
        texts = source(old), f"def f(x: torch.Tensor):\n    {body}\n"
        repairs = {root / "a.py": {IMPORTS.count("\n") + 2: frozenset({intent})}}
        comparison = verifier.between(*(project_of({"a.py": IMPORTS + text}, root) for text in texts), repairs)
        return comparison.compare(comparison.changed([root / "a.py"]))[0]

    with Verifier(root, Options(device="cpu", jobs=1)) as verifier:
        yield compared


@pytest.mark.parametrize("name", REPAIRS)
def test_only_the_intended_change_passes(compare, name):
    intent, old, right, wrong = REPAIRS[name]
    result = compare(old, right, intent)
    assert result.verdict is Verdict.REPAIRED and result.bases and not result.is_unchecked, result.reason
    assert compare(old, wrong, intent).verdict is Verdict.DIFFERS


def test_a_repair_with_no_intent_is_unchecked(compare):
    _, old, _, wrong = REPAIRS["draw"]
    assert compare(old, wrong, Intent.UNSTATED).is_unchecked
