"""A softmax layer that gains a `dim` is judged by the inputs that it gets."""

import pytest

from helpers import IMPORTS, verify_files
from torchlift.verify import Verdict

MODEL = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(4, {width})
        self.softmax = nn.LogSoftmax({dim})

    def forward(self, x):
        scores = self.score(x.reshape(-1, 4))
        return {result}

    def start(self):
        return {start}
"""
USUAL = {"width": 3, "dim": "", "result": "self.softmax(scores)", "start": "torch.zeros(2)"}
#: What both versions have, what only the new one has, and the constructor's verdict.
CASES = {
    "right": ({}, {"dim": "dim=-1", "start": "torch.zeros((2,))"}, Verdict.EQUAL),
    "wrong_but_unseen": ({"result": "self.softmax(scores) * 0"}, {"dim": "dim=0"}, Verdict.DIFFERS),
    "second_use": ({"start": "self.softmax(torch.rand(2, 2, 3))"}, {"dim": "dim=1"}, Verdict.DIFFERS),
    "never_called": ({"result": "scores"}, {"dim": "dim=1"}, Verdict.DIFFERS),
    "with_another_edit": ({"result": "self.softmax(x.reshape(-1, 4))"}, {"dim": "dim=1", "width": 5}, Verdict.DIFFERS),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    old = {f"{name}.py": IMPORTS + MODEL.format_map(USUAL | both) for name, (both, _, _) in CASES.items()}
    new = {f"{name}.py": IMPORTS + MODEL.format_map(USUAL | both | own) for name, (both, own, _) in CASES.items()}
    return verify_files(old, new, tmp_path_factory.mktemp("softmaxes"))


@pytest.mark.parametrize("name", CASES)
def test_the_constructor_is_equal_only_where_the_layers_users_show_it(results, name):
    assert results[name, "Net.__init__"].verdict is CASES[name][2]


def test_a_method_that_does_not_call_the_layer_is_not_blamed(results):
    assert results["right", "Net.start"].verdict is Verdict.EQUAL
