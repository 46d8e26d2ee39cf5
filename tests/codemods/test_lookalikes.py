"""Options, models and layers have attributes that are called like a tensor's."""

from types import SimpleNamespace

import pytest
import torch

from helpers import IMPORTS, SAFE, fixed, load, rewrite_text, source

ON_A_FLAG = {
    "one arm": "h = torch.zeros(2)\nif flags.is_cuda:\n    h = h.cuda()\nreturn h",
    "two arms": "if flags.is_cuda:\n    h = torch.zeros(2).cuda()\nelse:\n    h = torch.zeros(2)\nreturn h",
    "constructors": "return torch.cuda.FloatTensor(2).zero_() if flags.is_cuda else torch.FloatTensor(2).zero_()",
    "alias": "Tensor = torch.cuda.FloatTensor if flags.is_cuda else torch.FloatTensor\nreturn Tensor(2).zero_()",
    "data": "on_gpu = flags.is_cuda\nreturn torch.zeros(len(flags.data))",
}
HOLDERS = {
    "options": "def f(flags):\n    BODY",
    "a model": "class M(nn.Module):\n  def f(flags):\n    BODY\nf = M.f",
    "an argument of forward": "class M(nn.Module):\n  def forward(self, flags):\n    BODY\nf = M().forward",
}


def function(body, classes=None):
    text = IMPORTS + source(body)
    return load((rewrite_text(text, classes) if classes else rewrite_text(text)).text)["f"]


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("use", ON_A_FLAG)
def test_a_flag_called_is_cuda_makes_nothing_a_tensor(use, holder):
    body = HOLDERS[holder].replace("BODY", ON_A_FLAG[use].replace("\n", "\n    "))
    f = function(body, SAFE if holder == "an argument of forward" else None)
    made = f(SimpleNamespace(is_cuda=False, device="meta", data="ab"))
    assert (made.device.type, made.tolist()) == ("cpu", [0, 0])


def test_a_layer_that_is_given_requires_grad_is_not_asked_for_it():
    layer = torch.nn.Linear(1, 1)
    function("def f(layer):\n    layer.requires_grad = False\n")(layer)
    assert layer.requires_grad is False


def test_the_flag_of_what_is_used_as_a_tensor_gives_its_device():
    body = "def f(x):\n    h = torch.rand(x.size(0))\n    if x.is_cuda:\n        h = h.cuda()\n    return h\n"
    assert fixed(body, SAFE) == "def f(x):\n    h = torch.rand(x.size(0))\n    h = h.to(x.device)\n    return h\n"


@pytest.mark.parametrize(
    "made",
    ["torch.rand(2)", "torch.zeros(2, requires_grad=True)", "torch.zeros(2, pin_memory=True)", "g = torch.zeros(2)"],
)
def test_what_would_differ_if_it_were_made_on_the_device_is_still_moved(made):
    body = f"def f(x: torch.Tensor):\n    h = {made}\n    if x.is_cuda:\n        h = h.cuda()\n    return h\n"
    assert f"    h = {made}\n    h = h.to(x.device)\n" in fixed(body, SAFE)


@pytest.mark.parametrize(
    ("lines", "given", "expected"),
    [
        ("return x / np.sqrt(other)", 4, 0.5),
        ("return x * np.exp(-other / 100)", 0, 1),
        ("share = other / 2\n    return x * np.floor(share)", 5, 2),
        ("return x * np.sum(other)", [1, 2], 3),
        ("return x * np.max(other)", [1, 2], 2),
        ("return x * np.max(other)", torch.tensor([1, 2]), 2),
    ],
)
def test_what_follows_the_input_of_forward_may_be_a_number_or_a_list(lines, given, expected):
    f = function(f"class M(nn.Module):\n  def forward(self, x, other):\n    {lines}\nf = M()")
    assert f(torch.ones(()), given) == expected


@pytest.mark.parametrize(("library", "method"), [("pandas", "mul(100)"), ("scipy.sparse", "log1p()")])
def test_a_method_that_another_library_in_the_project_has_too_shows_no_tensor(library, method):
    body = f"def f(table):\n    scaled = table.{method}\n    return np.mean(table), np.max(scaled)\n"
    assert fixed(f"import {library}\n{body}") == body
    assert "np." not in fixed(body)


def test_what_forward_passes_on_to_a_helper_for_numpy_may_be_an_array():
    body = """
        def sizes(boxes):
            width = boxes[:, 1] - boxes[:, 0]
            return np.log(width), np.prod(boxes, axis=1)
        class M(nn.Module):
            def forward(self, images, boxes):
                return sizes(boxes[0])
        f = M()
        """
    logarithm, product = function(body)(None, [torch.tensor([[2.0, 3.0]]).numpy()])
    assert (logarithm.tolist(), product.tolist()) == ([0], [6])
