"""What makes building a network quick must not change a verdict."""

import numpy as np
import pytest
import torch

from pairs import pair, verified
from torchlift.verify import Verdict
from torchlift.verify.worker.sandbox.fills import ShortFills, tile

CASES = {
    "respelled": (
        *pair("return torch.empty(300, 300).normal_()", "return nn.init.normal_(torch.empty(300, 300))"),
        True,
    ),
    "drawn_whole": (*pair("return torch.empty(300, 300).normal_()", "return torch.randn(300, 300)"), True),
    "drawn_in_halves": (
        *pair(
            "return torch.empty(600, 300).uniform_()",
            "return torch.cat([torch.empty(300, 300).uniform_(), torch.empty(300, 300).uniform_()])",
        ),
        True,
    ),
    "other_spread": (
        *pair("return torch.empty(300, 300).normal_()", "return torch.empty(300, 300).normal_(0, 2)"),
        False,
    ),
    "other_law": (*pair("return torch.empty(300, 300).normal_()", "return torch.rand(300, 300)"), False),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with verified(CASES, tmp_path_factory.mktemp("fills")) as found:
        yield found


@pytest.mark.parametrize("name", CASES)
def test_large_fills_are_equal_where_real_draws_are(results, name):
    assert results[name].verdict is (Verdict.EQUAL if CASES[name][2] else Verdict.DIFFERS)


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
