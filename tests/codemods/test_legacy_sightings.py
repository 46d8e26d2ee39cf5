"""What the rules make of a run's sightings, where the source shows too little."""

import json

import pytest
import torch
from torch.nn import functional

from helpers import fixed_after_seeing, load
from torchlift.api import Drift, FixClass, Severity, Sighting


def mended(body, text, drift, **seen):
    """The function `f` after one sighting, which must be all that it takes."""
    result = fixed_after_seeing(body, (text, drift, Sighting(**seen)))
    assert any(each.restores is drift for each in result.applied), result.remaining
    assert [each for each in result.remaining if each.severity is Severity.CRASH] == []
    return load(result.text)["f"]


def only_reported(body, text, drift, **seen):
    result = fixed_after_seeing(body, (text, drift, Sighting(**seen)))
    return not result.is_changed and [each.fix_class for each in result.remaining] == [FixClass.MANUAL]


@pytest.mark.parametrize(
    "item", ["x[0]", "x.data[0]", "x.cpu().data.numpy()[0]", "x.detach()[0]", "x.data.double().numpy()[0]"]
)
def test_a_scalars_item_is_a_number_again(item):
    result = fixed_after_seeing(f"def f(x):\n    return {item}\n", (item, Drift.SCALAR_INDEX, Sighting(shapes=((),))))
    assert result.text.endswith("return x.item()\n")
    assert load(result.text)["f"](torch.tensor(2.5, requires_grad=True)) == 2.5


def test_a_scalars_item_keeps_its_graph():
    f = mended("def f(x):\n    return x[0] * 2\n", "x[0]", Drift.SCALAR_INDEX, has_graph=True)
    assert f(torch.tensor(2.5, requires_grad=True)).requires_grad


def test_an_index_that_also_meets_vectors_takes_both():
    f = mended("def f(x):\n    return x[0]\n", "x[0]", Drift.SCALAR_INDEX, is_mixed=True)
    assert (f(torch.tensor(2)), f(torch.tensor([3, 4]))) == (2, 3)


def test_an_unreached_twin_is_mended_and_a_namesake_is_reported():
    body = "def g(x):\n    return x[0]\ndef f(x, early):\n    if early:\n        return -x[0]\n    return x[0]\n"
    result = fixed_after_seeing(body, ("-x[0]", None, Sighting()), ("x[0]", Drift.SCALAR_INDEX, Sighting()))
    module = load(result.text)
    assert [module["f"](torch.tensor(2), early) for early in (True, False)] == [-2, 2]
    assert module["g"](torch.tensor([3, 4])) == 3


SCALAR, SCORES = torch.tensor(1), torch.tensor([[0.0, -2.0]])


@pytest.mark.parametrize(
    ("call", "operation", "shapes", "given", "expected"),
    [
        ("torch.cat(x)", "cat", ((), ()), ([SCALAR, SCALAR], None), [1, 1]),
        ("torch.cat(x, 0)", "cat", ((), (2,)), ([SCALAR, torch.tensor([2, 3])], None), [1, 2, 3]),
        ("len(x)", "__len__", ((),), (SCALAR, None), 1),
        ("x.size(0)", "size", ((),), (SCALAR, None), 1),
        ("nn.NLLLoss()(x, y)", "nll_loss", ((1, 2), ()), (SCORES, SCALAR), 2.0),
        ("x.gather(0, y)", "gather", ((2,), ()), (SCORES[0], SCALAR), [-2.0]),
    ],
)
def test_a_scalar_serves_as_a_vector_again(call, operation, shapes, given, expected):
    f = mended(f"def f(x, y):\n    return {call}\n", call, Drift.SCALAR_AS_VECTOR, operation=operation, shapes=shapes)
    assert torch.as_tensor(f(*given)).tolist() == expected


@pytest.mark.parametrize("shapes", [((), (1,)), ((1,), ())])
def test_a_gradient_takes_the_shape_of_its_loss(shapes):
    body = "def f(loss, sign):\n    loss.backward(sign)\n"
    f = mended(body, "loss.backward(sign)", Drift.SCALAR_AS_VECTOR, operation="backward", shapes=shapes)
    weight = torch.ones(shapes[0], requires_grad=True)
    f(weight * 3, -torch.ones(shapes[1]))
    assert weight.grad.item() == -3


@pytest.mark.parametrize(
    ("lookup", "expected"), [("d[t]", "one"), ("d.get(t)", "one"), ("t in d", True), ("d[t, 'a']", "pair")]
)
def test_an_element_is_a_key_again(lookup, expected):
    f = mended(f"def f(d, t):\n    return {lookup}\n", lookup, Drift.NUMBER_AS_KEY)
    assert f({1: "one", (1, "a"): "pair"}, SCALAR) == expected


def test_json_takes_scalars_that_are_out_of_sight():
    f = mended("import json\ndef f(log):\n    return json.dumps(log)\n", "json.dumps(log)", Drift.NUMBER_IN_JSON)
    assert json.loads(f({"steps": [SCALAR]})) == {"steps": [1]}


def test_round_takes_what_was_seen_to_be_a_tensor():
    error = "TypeError: type Tensor doesn't define __round__ method"
    assert mended("def f(x):\n    return round(x, 1)\n", "round(x, 1)", None, error=error)(torch.tensor(0.26)) == 0.3


@pytest.mark.parametrize("reduction", ["x.sum(1)", "torch.max(x, 1)", "x.norm(2, 1)", "x.std(1, False)"])
def test_a_reduction_keeps_its_dimension(reduction):
    found = mended(f"def f(x):\n    return {reduction}\n", reduction, Drift.KEPT_DIMENSION)(torch.ones(2, 3))
    assert getattr(found, "indices", found).shape == (2, 1) if isinstance(found, tuple) else found.shape == (2, 1)


@pytest.mark.parametrize("call", ["loss(x, y)", "loss(x * 1, y)", "loss(x * 1, y * 1)"])
@pytest.mark.parametrize("size", [1, 3])
def test_a_loss_pairs_its_elements(call, size):
    f = mended(f"def f(loss, x, y):\n    return {call}\n", call, Drift.TARGET_SHAPE, operation="binary_cross_entropy")
    x, y = torch.rand(size, 1), torch.rand(size)
    assert f(torch.nn.BCELoss(), x, y) == functional.binary_cross_entropy(x[:, 0], y)


def test_a_silent_difference_waits_for_the_projects_date():
    body = "def f(loss, x, y):\n    return loss(x, y)\n"
    silent = ("loss(x, y)", Drift.POINTWISE_LOSS, Sighting(raises=False))
    assert fixed_after_seeing(body, silent).remaining == []
    (finding,) = fixed_after_seeing(f"# was Variable(x)\n{body}", silent).remaining
    assert "--from-torch" in finding.message


@pytest.mark.parametrize(
    ("call", "drift"), [("torch.full((2,), n)", Drift.FLOAT_FULL), ("torch.arange(n)", Drift.FLOAT_ARANGE)]
)
def test_a_factory_gives_floats(call, drift):
    assert mended(f"def f(n):\n    return {call}\n", call, drift)(2).dtype is torch.float32


@pytest.mark.parametrize("call", ["x.view(-1)", "x.view_as(torch.ones(4))"])
def test_a_view_takes_any_strides(call):
    f = mended(f"def f(x):\n    return {call}\n", call, Drift.CONTIGUOUS_RESULT)
    assert f(torch.arange(4).view(2, 2).t()).tolist() == [0, 2, 1, 3]


def test_a_view_that_is_written_to_is_only_reported():
    assert only_reported("def f(x):\n    x.view(-1).zero_()\n", "x.view(-1)", Drift.CONTIGUOUS_RESULT)


@pytest.mark.parametrize("division", ["x = x / n", "x /= n", "x = x.div(n)", "x.div_(n)", "x = torch.div(x, n)"])
def test_a_division_truncates(division):
    f = mended(f"def f(x, n):\n    {division}\n    return x\n", division.removeprefix("x = "), Drift.INTEGER_DIVISION)
    assert f(torch.tensor([7, -7]), 2).tolist() == [3, -3]


def test_the_rows_of_a_tensor_that_stopped_cat_are_joined_and_a_list_still_is():
    error = "TypeError: cat(): argument 'tensors' (position 1) must be tuple of Tensors, not Tensor"
    result = fixed_after_seeing(
        "def f(h):\n    return torch.cat(h, 1)\n", ("torch.cat(h, 1)", None, Sighting(error=error))
    )
    hidden, f = torch.rand(2, 3, 4), load(result.text)["f"]
    assert f(hidden).equal(torch.cat([hidden[0], hidden[1]], 1)) and f([*hidden]).equal(f(hidden))
    assert result.remaining == []


def test_a_division_that_also_meets_floats_is_only_reported():
    assert only_reported("def f(x, n):\n    return x / n\n", "x / n", Drift.INTEGER_DIVISION, is_mixed=True)


@pytest.mark.parametrize(
    ("text", "dtypes", "expected"),
    [
        ("1 - m", ("bool",), [0, 1]),
        ("x - m", ("float32", "bool"), [2, 3]),
        ("m - x", ("bool", "float32"), [-2, -3]),
        ("-m", ("bool",), [-1, 0]),
    ],
)
def test_a_mask_is_subtracted(text, dtypes, expected):
    f = mended(f"def f(x, m):\n    return {text}\n", text, Drift.BYTE_MASKS, dtypes=dtypes)
    assert f(torch.full((2,), 3.0), torch.tensor([True, False])).tolist() == expected


@pytest.mark.parametrize(("mask", "expected"), [("m", [0, 3]), ("~m", [3, 0]), ("1 - m", [3, 0])])
def test_bytes_serve_as_a_mask(mask, expected):
    call = f"x.masked_fill({mask}, 0)"
    f = mended(f"def f(x, m):\n    return {call}\n", call, Drift.BYTE_MASKS)
    assert f(torch.full((2,), 3.0), torch.tensor([1, 0], dtype=torch.uint8)).tolist() == expected


def test_gradients_are_zeroed():
    layer = torch.nn.Linear(1, 1)
    layer(torch.ones(1)).backward()
    mended("def f(model):\n    model.zero_grad()\n", "model.zero_grad()", Drift.ZEROED_GRADIENTS)(layer)
    assert layer.bias.grad == 0


@pytest.mark.parametrize(
    ("seen", "call"), [("nn.functional.softmax(x)",) * 2, ("nn.Softmax()", "nn.Sequential(nn.Softmax())(x)")]
)
@pytest.mark.parametrize(("shape", "dim"), [((2, 3), 1), ((2, 3, 4), 0)])
def test_a_softmax_states_the_dimension_that_it_took(seen, call, shape, dim):
    sighting = Sighting(raises=False, shapes=(shape,))
    result = fixed_after_seeing(f"def f(x):\n    return {call}\n", (seen, Drift.IMPLICIT_DIMENSION, sighting))
    x = torch.randn(shape)
    assert f"dim={dim}" in result.text and torch.equal(load(result.text)["f"](x), x.softmax(dim))


def test_a_test_for_variables_that_stopped_the_run_is_a_crash():
    body = "def f(x):\n    return x if type(x) == Variable else x.missing\n"
    (fix,) = fixed_after_seeing(body, ("type(x) == Variable", Drift.VARIABLE_TYPE, Sighting())).applied
    assert (fix.severity, fix.restores) == (Severity.CRASH, Drift.VARIABLE_TYPE)


@pytest.mark.parametrize("operator", ["is", "is not"])
def test_no_old_rule_is_claimed_for_a_type_that_is_tested_by_identity(operator):
    """The original would run today's branch, and the right repair be rolled back for differing from that."""
    (fix,) = fixed_after_seeing(f"def f(x):\n    return x if type(x) {operator} Variable else -x\n").applied
    assert (fix.fix_class, fix.restores) == (FixClass.REPAIR, None)


def test_a_step_waits_for_the_backward_pass_that_it_stopped():
    body = """
        def f(first, second, one, other):
            first.backward(retain_graph=True)
            one.step()
            other.zero_grad()
            second.backward()
            other.step()
    """
    f = mended(body, "second.backward()", None, error="RuntimeError: ... modified by an inplace operation: ...")
    a, b = (torch.tensor(each, requires_grad=True) for each in (2.0, 3.0))
    product = a * b
    f(product, -product, torch.optim.SGD([a], lr=1), torch.optim.SGD([b], lr=1))
    assert (a.item(), b.item()) == (2 - 3, 3 + 2)


def test_two_steps_of_one_optimiser_each_use_the_weights_of_their_forward_pass():
    body = """
        def f(x):
            layer = nn.Linear(1, 1, bias=False)
            nn.init.ones_(layer.weight)
            optimiser = torch.optim.SGD(layer.parameters(), lr=0.25)
            first = layer(x).sum()
            second = layer(layer(x)).sum()
            first.backward()
            optimiser.step()
            optimiser.zero_grad()
            second.backward()
            optimiser.step()
            return layer.weight.item()
        """
    assert load(fixed_after_seeing(body).text)["f"](torch.ones(1, 1)) == 1 - 0.25 * 1 - 0.25 * 2


@pytest.mark.parametrize(
    ("call", "shapes"),
    [
        ("torch.cat([a, b])", [(1, 2, 1), (1, 2)]),
        ("torch.cat(parts)", [(1, 2), (1, 2, 1)]),
        ("torch.cat(parts)", [(2,), (1, 1)]),
    ],
)
def test_cat_pads_the_ranks_that_a_run_saw(call, shapes):
    seen = call, Drift.PADDED_CAT, Sighting(operation="cat", shapes=tuple(shapes))
    text = fixed_after_seeing(f"def f(parts):\n    a, b = parts\n    return {call}\n", seen).text
    joined = load(text)["f"]([torch.ones(shape) for shape in shapes])
    assert joined.shape == (sum(shape[0] for shape in shapes), *max(shapes, key=len)[1:])
