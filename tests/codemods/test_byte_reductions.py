"""`any` and `all` give bytes for a uint8 mask, and `~` makes those 254 and 255."""

import pytest
import torch

from helpers import EVERYTHING, IMPORTS, load, rewrite_text

pytestmark = pytest.mark.filterwarnings("ignore:.*uint8")

BODIES = {
    "branch": "if not mask.any():\n    x = x * 2\nreturn x.relu()",
    "named": "is_full = mask.all()\nif not is_full:\n    x = x * 2\nreturn x.relu()",
    "joined": "if not (mask[0].any() and mask[1].any()):\n    x = x * 2\nreturn x.relu()",
    "builtin": "if not any(mask[0]):\n    x = x * 2\nreturn x.relu()",
    "assertion": "assert not mask.all()\nreturn x.relu()",
    "subtraction": "return x[1 - mask.any(1)]",
}


def outcome(function, mask):
    try:
        return function(torch.tensor([1.0, 2.0]), torch.tensor(mask, dtype=torch.uint8)).tolist()
    except AssertionError:
        return "raises"


@pytest.mark.parametrize("annotation", ["torch.Tensor", "torch.ByteTensor"])
@pytest.mark.parametrize("name", BODIES)
def test_a_negated_reduction_of_bytes_keeps_its_meaning(name, annotation):
    text = f"{IMPORTS}def f(x: torch.Tensor, mask: {annotation}):\n    " + BODIES[name].replace("\n", "\n    ") + "\n"
    rewritten = rewrite_text(text, EVERYTHING).text
    assert rewritten != text
    for mask in ([[0, 0], [0, 0]], [[1, 0], [0, 0]], [[1, 1], [1, 1]]):
        assert outcome(load(rewritten)["f"], mask) == outcome(load(text)["f"], mask)
