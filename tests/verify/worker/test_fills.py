"""Large tensors are filled by repeating their start."""

import numpy as np
import pytest
import torch

from torchlift.verify.worker.sandbox.fills import ShortFills, tile


def test_a_short_fill_covers_the_tensor_within_its_bounds():
    fills, tensor = ShortFills(), torch.full((300, 300), np.nan)
    assert fills.shortened(torch.Tensor.uniform_)(tensor, 2, 3) is tensor
    assert tensor.min() >= 2 and tensor.max() <= 3 and len(tensor.unique(dim=0)) == 300
    assert tensor._version and fills.sizes == [90_000]


def test_a_small_fill_is_drawn_whole():
    fills = ShortFills()
    torch.manual_seed(0)
    drawn = fills.shortened(torch.Tensor.normal_)(torch.empty(100, 100))
    torch.manual_seed(0)
    assert torch.equal(drawn, torch.randn(100, 100)) and not fills.sizes


@pytest.mark.parametrize("tensor", [torch.empty(2, 7), torch.empty(2, 5), torch.empty(7, 2).t()])
def test_weights_repeat_their_values_in_order(tensor):
    tile(tensor, torch.arange(5.0))
    assert tensor.tolist() == np.resize(np.arange(5.0), tensor.shape).tolist()
