"""Each rewritten call must give NumPy's answer."""

import re

import numpy as np
import pytest
import torch

from helpers import IMPORTS, findings, fixed, load, rewrite_text
from torchlift.rewrite.rules import Proof

PLAIN = "mean sum prod std var min max amin amax any all ptp count_nonzero median average".split()
WITH_NAN = "nanmean nansum nanmax nanmin nanstd nanvar nanmedian".split()
AXES = ["", ", axis=1", ", 0, keepdims=True", ", axis=(0, 2)", ", axis=(0, 1), keepdims=True"]
CALLS = [f"np.{name}(x{axis})" for name in PLAIN + WITH_NAN for axis in AXES] + [
    "np.mean(x, keepdims=True)",
    "np.std(x, ddof=1)",
    "np.nanvar(x, axis=-1, ddof=1)",
    "np.sum(x, dtype=np.float64)",
    "np.argmax(x)",
    "np.argmin(x, axis=1)",
    "np.argmax(x > 0, axis=1)",
    "np.cumsum(x)",
    "np.cumprod(x, axis=1)",
    "np.percentile(x, 90)",
    "np.percentile(x, [25, 75], axis=1)",
    "np.quantile(x, 0.3, axis=0, method='lower')",
    "np.nanpercentile(x, 10)",
    "np.linalg.norm(x)",
    "np.linalg.norm(x[0], ord=2)",
    "np.linalg.norm(x, np.inf, axis=1, keepdims=True)",
    "np.median(x[x > 0])",
    "np.median(x[x > 99])",
    "np.mean(x > 0)",
    "np.sqrt(np.mean(np.square(x - 1)))",
    "np.sum(np.log(np.clip(np.abs(x), 1, None)))",
    "np.max(np.maximum(x, 0) * np.exp(-np.power(x, 2)))",
]
TENSOR_ONLY = [
    "np.average(x, weights=x * x + 1)",
    "np.average(x, axis=1, weights=torch.arange(4) + 1)",
    "np.mean([x[0], x[1]], axis=0)",
    "np.std([row.sum() for row in x])",
    "np.sum(np.where(x > 0, x, 0))",
]
pytestmark = pytest.mark.filterwarnings("ignore")


def data(call, dtype):
    values = np.random.RandomState(0).randint(-3, 4, (2, 4, 3)).astype(dtype)
    if "nan" in call and dtype != "int64":
        values[0, 1, 1] = np.nan
    return values


def migrated(call, annotation):
    result = rewrite_text(f"{IMPORTS}def f(x: {annotation}) -> {annotation}:\n    return {call}\n")
    assert result.is_changed and result.remaining == []
    return load(result.text)["f"], result.text


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("call", CALLS + TENSOR_ONLY)
def test_tensors_get_numpys_answer(call, dtype):
    x = data(call, dtype)
    f, text = migrated(call, "torch.Tensor")
    tensor = torch.tensor(x, requires_grad=dtype == "float32")
    result, expected = f(tensor), eval(call.replace("torch.", "np."), {"np": np, "x": x})
    assert "np." not in re.sub(r"np\.inf|!= torch\.float16\s+else np\.", "", text)
    assert isinstance(result, torch.Tensor) and tuple(result.shape) == np.shape(expected)
    np.testing.assert_allclose(result.detach().numpy(), expected, rtol=1e-5, atol=1e-6)
    if result.requires_grad and "nan" in call:
        result.sum().backward()
        assert tensor.grad.isnan().sum() <= 1 or "std" in call  # at the NaN itself; a std of 0 has no slope


@pytest.mark.parametrize("call", CALLS)
def test_both_kinds_of_caller_keep_their_type(call):
    x = data(call, "float32")
    f, _ = migrated(call, "torch.Tensor | np.ndarray")
    expected = eval(call, {"np": np, "x": x})
    from_array, from_tensor = f(x), f(torch.tensor(x, requires_grad=True))
    assert not torch.is_tensor(from_array) and torch.is_tensor(from_tensor)
    np.testing.assert_allclose(from_array, expected, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(from_tensor.detach().numpy(), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "statement",
    [
        "np.mean(x.numpy())",
        "np.mean([x.item(), x.item()])",
        "np.mean([x.detach().cpu(), x.detach().cpu()])",
        "np.sum(unknown)",
        "np.sqrt(x.size(0))",
        "x.mean() if torch.is_tensor(unknown) else np.mean(unknown)",
    ],
)
def test_what_is_no_tensor_is_left_alone(statement):
    assert findings(f"def f(x: torch.Tensor, unknown):\n    return {statement}\n") == []


@pytest.mark.parametrize("statement", ["np.median(x, axis=0).astype(int)", "np.sum(x, axis=())", "np.sum(x, out=y)"])
def test_what_torch_cannot_say_is_reported(statement):
    assert findings(f"def f(x: torch.Tensor, y):\n    return {statement}\n") == [("numpy-reduction", "manual")]


def test_an_operand_is_not_hoisted_out_of_a_condition():
    result = fixed("def f(x: torch.Tensor, c):\n    return c and np.mean(x + 1)\n")
    assert result.count("\n") == 2 and "np." not in result


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.float16, torch.float64])
@pytest.mark.parametrize(
    "call",
    ["np.sqrt(x)", "np.log(x + 1)", "np.maximum(x, 1.5)", "np.divide(x, 2)", "np.fabs(x)", "x - np.median(x)"],
)
def test_a_call_that_works_today_keeps_its_dtype(call, dtype):
    x = torch.tensor([1, 4, 9, 200], dtype=dtype)
    torch.testing.assert_close(migrated(call, "torch.Tensor")[0](x), eval(call, {"np": np, "x": x}))


@pytest.mark.parametrize(
    "rest",
    [
        "return middle",
        "return round(middle, 2)",
        "return {'middle': middle * 2}",
        "log.append(middle)",
        "print(f'{middle}')",
        "return middle\ndef g(x: torch.Tensor):\n    return isinstance(f(x, []), float)",
    ],
)
def test_a_numpy_value_that_others_get_stays_one(rest):
    text = f"def f(x: torch.Tensor, log):\n    middle = np.median(x)\n    {rest}\n"
    assert findings(text) == [("numpy-reduction", "manual")]


MIXED_CALLERS = "def g(x: torch.Tensor):\n    return f(x), f(np.ones(2))\n"


def test_a_call_that_a_type_flag_keeps_from_tensors_is_left_alone():
    body = "is_torch = isinstance(x, torch.Tensor)\n    return (1 + x).log() if is_torch else np.log(1 + x)"
    assert findings(f"def f(x):\n    {body}\n{MIXED_CALLERS}") == []


def test_a_repeated_operand_gets_parentheses_only_where_it_needs_them():
    result = fixed(f"def f(x, on=True):\n    return on and np.log(1 / x)\n{MIXED_CALLERS}")
    assert "(1 / x).log() if torch.is_tensor(1 / x) else np.log(1 / x)" in result


def test_a_mask_that_callers_get_stays_uint8():
    x = torch.tensor([1.0, torch.nan])
    function = load(rewrite_text(IMPORTS + "def f(x: torch.Tensor):\n    return np.isnan(x)\n").text)["f"]
    torch.testing.assert_close(function(x.clone().requires_grad_()), np.isnan(x))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.int64])
def test_a_statistic_of_integers_is_as_precise_as_the_tensor_that_it_meets(dtype):
    text = IMPORTS + "def f(x: torch.Tensor, y: torch.Tensor):\n    return y * np.nanmean(x)\n"
    result, given = rewrite_text(text), (torch.tensor([1, 1, 2]), torch.ones(2, dtype=dtype))
    assert result.is_changed
    torch.testing.assert_close(load(result.text)["f"](*given), load(text)["f"](*given), rtol=1e-12, atol=0)


@pytest.mark.parametrize(
    "value",
    [
        "np.sign(x)",
        "np.divide(x, y.sum())",
        "y.sum() * np.median(x)",
        "y * np.median(x, axis=0)",
        "x.sum() * np.mean([x.sum(), y.sum()])",
        "x * np.max([x.max(), y.max()])",
        "y * np.where(x > 0, x, 0)",
    ],
)
def test_what_only_some_inputs_keep_the_same_needs_real_ones(value):
    text = f"{IMPORTS}def f(x: torch.Tensor, y: torch.Tensor):\n    return {value}\n"
    assert [each.needs for each in rewrite_text(text).applied] == [Proof.REAL_INPUTS]


@pytest.mark.parametrize("call", ["np.clip(x, 0.5, 1.5)", "np.clip(x, a_min=None, a_max=0.5)", "np.clip(x, 0, 1)"])
def test_clipped_integers_keep_numpys_dtype(call):
    function, x = migrated(call, "torch.Tensor")[0], torch.arange(3)
    torch.testing.assert_close(function(x), eval(call))
    assert function(x.float().requires_grad_()).requires_grad


def test_the_largest_of_integers_stays_an_integer():
    x = torch.arange(3)
    torch.testing.assert_close(migrated("x * np.nanmax(x)", "torch.Tensor")[0](x), x * np.nanmax(x))


@pytest.mark.parametrize(
    "value",
    ["np.logical_and(x, y)", "np.maximum(x, y)", "torch.from_numpy(x.float().numpy() + y.float().numpy())"],
)
def test_operands_of_two_layouts_give_what_can_be_viewed(value):
    text = f"{IMPORTS}def f(x: torch.Tensor, y: torch.Tensor):\n    return {value}.view(-1)\n"
    result, given = rewrite_text(text), (torch.arange(6.0).view(2, 3).t(), torch.ones(3, 2))
    assert result.is_changed
    torch.testing.assert_close(load(result.text)["f"](*given), load(text)["f"](*given))


@pytest.mark.parametrize("call", ["np.clip(x, None, 300)", "np.clip(x, -1, 1)", "np.ptp(x > 0, axis=1)"])
def test_bytes_and_masks_give_what_they_gave(call):
    x = torch.tensor([[0, 2], [255, 1]], dtype=torch.uint8)
    torch.testing.assert_close(migrated(call, "torch.Tensor")[0](x), eval(call))


def both_versions(value):
    text = f"{IMPORTS}def f(x: torch.Tensor, y: torch.Tensor):\n    return {value}\n"
    result = rewrite_text(text)
    assert [each.needs < Proof.REAL_INPUTS for each in result.applied] == [True] and result.remaining == []
    return load(text)["f"], load(result.text)["f"]


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
@pytest.mark.parametrize("call", ["np.median(x / 2)", "np.linalg.norm(x.sigmoid())", "np.nansum(x / 2)"])
def test_a_statistic_makes_integers_float32_whatever_its_own_width(call, dtype):
    old, new = both_versions(f"y * {call}")
    given = torch.tensor([1, 2, 4], dtype=dtype), torch.arange(3)
    torch.testing.assert_close(new(*given), old(*given))


@pytest.mark.parametrize("value", ["y[0] * np.median(x / 2)", "y * np.nansum(x)"])
def test_a_statistic_that_cannot_take_the_dtype_of_integers_needs_real_inputs(value):
    text = f"{IMPORTS}def f(x: torch.Tensor, y: torch.Tensor):\n    return {value}\n"
    assert [each.needs for each in rewrite_text(text).applied] == [Proof.REAL_INPUTS]


@pytest.mark.parametrize("name", ["linalg.norm", "nanmean", "nanstd", "nanvar"])
def test_halves_overflow_as_they_did(name):
    old, new = both_versions(f"x / np.{name}(x)")
    x = torch.linspace(5000, 7000, 16)
    torch.testing.assert_close(new(x.half(), x), old(x.half(), x), equal_nan=True)
    torch.testing.assert_close(new(x.clone().requires_grad_(), x), old(x, x))


@pytest.mark.parametrize(("operand", "fix_class"), [("x", "unsafe"), ("x.float()", "safe")])
def test_a_running_total_is_safe_only_where_it_cannot_be_of_bytes(operand, fix_class):
    assert findings(f"def f(x: torch.Tensor):\n    return np.cumsum({operand})") == [("numpy-reduction", fix_class)]


def test_a_statistic_of_arrays_or_tensors_that_goes_back_to_them_needs_no_real_inputs():
    body = "def f(x, y):\n    x, y = x[y > 0], y[y > 0]\n    scale = np.median(x / y)\n    return x / scale - y\n"
    calls = "def g(a: torch.Tensor, b: np.ndarray):\n    return f(a, a), f(b, b)\n"
    found = rewrite_text(IMPORTS + body + calls, ()).remaining
    (finding,) = (each for each in found if each.rule == "numpy-reduction")
    assert finding.fix_class.value == "unsafe" and "assumes" not in finding.note


@pytest.mark.parametrize(("operand", "is_rewritten"), [("x", False), ("self.layer(x)", True)])
def test_a_model_returns_a_tensor_only_where_numpy_would_raise_in_training(operand, is_rewritten):
    text = (
        "class Net(nn.Module):\n    def __init__(self):\n        self.layer = nn.Linear(1, 1)\n"
        f"    def forward(self, x):\n        y = {operand}\n        return np.where(y > 0, y, -y)\n"
    )
    assert ("torch.where" in fixed(text)) == is_rewritten


def test_a_mask_among_other_tests_needs_no_cast():
    body = "def f(x: torch.Tensor, late: bool):\n    if np.isnan(x.norm()) or late:\n        return 1\n"
    assert "if x.norm().isnan() or late:" in fixed(body)


def test_the_first_item_of_a_scalar_stays_with_numpy_as_a_number():
    body = """
        def f(xs: list[torch.Tensor]):
            total = 0
            for x in xs:
                total += x.sum().data
            return np.isnan(total[0])
        """
    assert "    return np.isnan(total.item())\n" in fixed(body)
