"""What makes building a network quick must not change a number."""

import numpy as np
import pytest
import torch

from torchlift.verify.worker.inputs.building import _tile
from torchlift.verify.worker.sandbox.fills import RememberedFills


def build(seed, spread):
    torch.manual_seed(seed)
    layer = torch.nn.Linear(100, 100)
    return [layer.weight, layer.bias, torch.empty(100, 100).normal_(0, spread), torch.rand(3)]


def test_a_remembered_fill_leaves_the_same_numbers_and_generator(monkeypatch):
    tries = [(0, 1), (0, 1), (0, 1), (0, 2), (1, 1)]
    expected, fills = [build(*each) for each in tries], RememberedFills()
    for name in ("uniform_", "normal_"):
        monkeypatch.setattr(torch.Tensor, name, fills._remembering(getattr(torch.Tensor, name)))
    torch.testing.assert_close([build(*each) for each in tries], expected, rtol=0, atol=0)
    assert len(fills._known) == 2


@pytest.mark.parametrize("tensor", [torch.empty(2, 7), torch.empty(2, 5), torch.empty(7, 2).t()])
def test_weights_repeat_their_values_in_order(tensor):
    _tile(tensor, torch.arange(5.0))
    assert tensor.tolist() == np.resize(np.arange(5.0), tensor.shape).tolist()
