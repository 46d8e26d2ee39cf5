"""The graph rules' output is run: against the original in eager mode, gradients included, and compiled."""

import random

import pytest
import torch

from helpers import EVERYTHING, IMPORTS, findings, fixed, load, rewrite_text, source
from torchlift.rewrite.rules import FixClass

INPUTS = [
    torch.tensor([[0.5, -1.0, 2.0], [3.0, 0.25, -0.5], [1.0, 1.5, 0.75]]),
    -torch.arange(1.0, 10.0).view(3, 3),
    torch.zeros(3, 3),
    torch.arange(1.0, 10.0).view(3, 3),
]
BODIES = {
    "both arms": "d = x.mean()\nif d > 0:\n    y = d.log()\nelse:\n    y = d * 2\nreturn y",
    "one arm": "n = x.norm()\nif n > 2:\n    x = x * 2 / n\nreturn x + 1",
    "elif": "s = x.sum()\nif s > 0:\n    y = x / s\nelif s < 0:\n    y = x * s\nelse:\n    y = x + 1\nreturn y",
    "expression": "s = x.sum()\nreturn x.tanh() + (x / s if s != 0 else x)",
    "hypot at the origin": "if x.sum() > 0:\n    x = torch.hypot(x, x)\nreturn x.sin()",
    "addcdiv by zero": "if x.min() > 0:\n    x = x.addcdiv(x.sin(), x)\nreturn x.sin()",
    "where as a method": "if x.sum() > 0:\n    x = x.where(x > 1, x * 2)\nreturn x.sin()",
    "item in the test": "if x.max().item() > 1:\n    x = x / x.max()\nreturn x.sin()",
    "not and or": "if not (x > 0).any() or x.sum() > 20:\n    return x.neg()\nreturn x.exp()",
    "static first": "if x.dim() == 2 and x.sum() > 0:\n    x = x / x.sum()\nreturn x.sin()",
    "temporaries": "m = x > 0\nn = m.sum()\nif n == 0:\n    return x.new_zeros(())\nt = (x * m).sum()\nreturn t / n",
    "tuple": "if x.sum() > 0:\n    return x.sin(), x * 2\nreturn x.cos(), x * 2",
    "guarded mean": "m = x > 0\nif m.any():\n    return x[m].mean()\nreturn x.sum() * 0",
    "guarded accumulation": (
        "w = torch.zeros_like(x)\nbins = 0\nfor edge in (0, 1, 50):\n    m = (x >= edge) & (x < edge + 1)\n"
        "    n = m.sum().item()\n    if n > 0:\n        w[m] = 9 / n\n        bins += 1\n"
        "if bins > 0:\n    w = w / bins\nreturn (x * w).sum()"
    ),
    "accumulation under a setting": (
        "w, seen, rate = torch.zeros_like(x), torch.ones(2), 0.5\nfor i in range(2):\n    m = x >= i * 2\n"
        "    n = m.sum().item()\n    if n > 0:\n        if rate > 0:\n"
        "            seen[i] = rate * seen[i] + n\n            w[m] = 9 / seen[i]\n"
        "        else:\n            w[m] = 9 / n\nreturn (x * w).sum() + seen.sum()"
    ),
    "steps that read each other": "y = x.sin()\nif x.sum() > 0:\n    x = x * 2\n    y = y + x\nreturn x * y",
    "a write that ends its own test": (
        "y, t = x * 2, x.sum()\nif (y < 0).any():\n    y[y < 0] = 0\n    t += 1\nreturn y * t"
    ),
    "axes from arange": "return x.sum(dim=torch.arange(1, x.dim()).tolist()).sin()",
    "running total": "t = x.mean()\nn = (x > 0).sum()\nif n > 0:\n    t += x.abs().sum() / n\nreturn t",
    "count of nonzero": "n = torch.nonzero(x > 0).size(0)\nif n == 0:\n    n = 1.0\nreturn x.sum() / n",
    "needless guard": "y = x * 2\nm = x > 1\nif m.sum() > 0:\n    y[m] = y[m] * 3\nreturn y",
    "other shapes": "if x.sum() > 0:\n    y = x - x.mean(0)\n    z = y.sin()\nelse:\n    "
    "y = x.cos()\n    z = x * 2\nreturn y + z",
    "item": "return x * x.sum().item()",
    "math": "return x * math.sqrt(x.abs().sum() + 1) + x * math.exp(x.min().item())",
    "float": "return x.sin() + float(x.mean())",
    "arithmetic on an item": "return x.sin() / (x.abs().max().item() + 1e-3) ** 2",
    "items stacked": "return x * torch.tensor([x[0, 0].item(), x[1, 1].item(), x.sum().item()])",
    "legacy list": "return x * torch.Tensor([x.min(), x.max(), x.sum()])",
    "sum of a selection": "return x[x > 0].sum()",
    "row mask": "m = x[:, 0] > 0.75\nreturn x[m].sum() + 1",
    "row mask mean": "m = x.sum(1) > -100\nm = m & (x[:, 0] != 3)\nreturn x[m].mean()",
    "selection in a variable": "m = x != 2\nd = (x - 1)[m]\nreturn d.abs().mean()",
    "singular selection": "m = x > 0\nreturn x[m].log().sum()",
    "masked_select": "return torch.masked_select(x * 2, x != 2).mean()",
    "loss of selections": "m = x != 2\nreturn nn.functional.mse_loss(x[m], x.sin()[m])",
    "copy of a selection": "y = x.sin() * 2\nm = x > 0\ny[m] = x[m]\nreturn y",
    "singular assignment": "y = x * 2\nm = x > 0\ny[m] = x[m].sqrt()\nreturn y",
    "assertions": "assert not x.isnan().any()\nassert x.min() > -50 and x.max().item() < 50, 'range'\nreturn x.sin()",
    "static assertion first": "assert x.dim() == 3 or x.min() > -50, f'{x.shape}'\nreturn x.sin()",
    "raise": "if x.isnan().any():\n    raise ValueError('bad {}'.format(x))\nreturn x.sin()",
    "logger": "y = x.sin()\nlogging.getLogger('a').debug('%s rows', len(x))\nreturn y + 1",
    "round trip": "return x * torch.from_numpy(np.exp(x.sin().detach().numpy()) - 1)",
    "numpy size": "n = np.ceil(x.size(0) / 2)\nif n > 1:\n    x = x.sin()\nreturn x.view(int(np.prod(x.shape)))",
}


@pytest.fixture(autouse=True)
def settings_restored():
    with torch._dynamo.config.patch(capture_scalar_outputs=False):
        yield


def function_of(body, header="x: torch.Tensor"):
    return f"import logging\nimport math\ndef f({header}):\n" + "".join(f"    {line}\n" for line in body.split("\n"))


def both_versions(body, **options):
    text = IMPORTS + function_of(body, **options)
    result = rewrite_text(text)
    assert result.is_changed and result.remaining == [], (result.text, result.remaining)
    assert not rewrite_text(result.text).is_changed
    return load(text)["f"], load(result.text)["f"]


def behaviour(function, values):
    x = values.clone().requires_grad_()
    result = function(x)
    outputs = result if isinstance(result, tuple) else (result,)
    (sum(each.sum() for each in outputs) + 0 * x.sum()).backward()
    return [each.detach() for each in outputs], x.grad


def graphs_of(function, *arguments):
    graphs = []
    torch.compiler.reset()
    torch.compile(function, backend="eager", fullgraph=True)(*arguments)
    torch.compiler.reset()
    compiled = torch.compile(function, backend=lambda graph, _: graphs.append(graph) or graph.forward)
    compiled(*arguments)
    return len(graphs), compiled


@pytest.mark.parametrize("name", BODIES)
def test_the_rewrite_agrees_and_is_one_graph(name):
    old, new = both_versions(BODIES[name])
    count, compiled = graphs_of(new, INPUTS[0].clone().requires_grad_())
    assert count == 1
    for values in INPUTS:
        expected = behaviour(old, values)
        torch.testing.assert_close(behaviour(new, values), expected, equal_nan=True)
        torch.testing.assert_close(behaviour(compiled, values), expected, equal_nan=True)


def test_what_is_masked_out_may_be_nan():
    _, new = both_versions("m = x == x\nreturn (x[m] ** 2).mean()")
    value, gradient = behaviour(new, torch.tensor([3.0, float("nan")]))
    assert (value[0].item(), gradient.tolist()) == (9, [6, 0])


HALVES, BYTES = torch.full((300, 300), 300.0).half(), torch.tensor([0, 1, 255], dtype=torch.uint8)
DTYPES = {
    "a mean of halves": ("return x[x > 0].mean()", HALVES),
    "a loss of halves": ("m = x > 0\nreturn nn.functional.l1_loss(x[m], (x * 2)[m])", HALVES),
    "a power of an item": ("return x / x.max().item() ** 2", HALVES),
    "math on an item": ("return x / math.sqrt(x.max().item() ** 2)", HALVES),
    "an item that would wrap": ("return x.long() * (x.max().item() + 1)", BYTES),
    "an item against a large constant": ("if x.max().item() > 300:\n    x = x * 2\nreturn x + 1", BYTES),
    "items of halves": ("return x * torch.tensor([x.mean().item(), x.std().item()]).sum(0, True)", HALVES),
    "an arm that makes floats": ("if x.min() > 1:\n    x = x / 255\nreturn x + 1", BYTES),
    "an arm that widens": ("if x.min() > 1:\n    return x.sum()\nreturn x.max()", BYTES),
    "the largest integer": ("return x[x < 9].max()", BYTES),
    "an update by a wider factor": ("y, m = x * 2, x > 0\ny[m] *= x.double()[m] / 300\nreturn y", HALVES),
}


@pytest.mark.parametrize("name", DTYPES)
def test_the_rewrite_keeps_dtype_and_range(name):
    body, x = DTYPES[name]
    old, new = both_versions(body)
    torch.testing.assert_close(new(x), old(x))


@pytest.mark.parametrize(
    "body",
    [
        "loss = x.mean()\nif loss > 0:\n    loss = loss + y.mean()\nreturn loss",
        "extra = y.mean()\nif x.mean() < 0:\n    return x.mean()\nreturn x.mean() * extra",
        "return x.mean() + (y.mean() if x.mean() > 0 else x.mean())",
    ],
)
def test_an_argument_that_only_the_other_arm_reads_gets_no_gradient(body):
    _, new = both_versions(body, header="x: torch.Tensor, y: torch.Tensor")
    x, y = (INPUTS[1].clone().requires_grad_() for _ in range(2))
    new(x, y).backward()
    assert x.grad is not None and y.grad is None


@pytest.mark.parametrize(
    "body",
    [
        "loss = x.mean()\nif (x > 0).any():\n    loss = loss + y.mean()\nreturn loss",
        "z, m = x * 2, x > 0\nif m.any():\n    z[m] = y[m]\nreturn z",
        "m = x > 0\nif m.any():\n    x[m] = 0\nreturn x.sin()",
    ],
    ids=["the caller may have divided by the count", "an empty write joins graphs", "an empty write raises on a leaf"],
)
def test_a_guard_against_an_empty_mask_stays_where_it_does_something(body):
    assert ("graph-branch", "manual") in findings(function_of(body, "x: torch.Tensor, y: torch.Tensor"))


def test_an_argument_that_is_handed_back_is_still_the_argument():
    _, new = both_versions("if x.max() > 1:\n    x = x * 2\nreturn x")
    assert new(INPUTS[1]) is INPUTS[1]
    assert graphs_of(new, INPUTS[1])[0] == 1


def test_a_masked_out_divisor_may_be_zero():
    _, new = both_versions("y, d = x * 2, x.detach()\nm = d > 0\ny[m] /= d[m]\nreturn y")
    assert behaviour(new, torch.tensor([0.0, 4.0]))[1].tolist() == [2, 0.5]


def test_a_masked_write_still_reaches_the_callers_tensor():
    _, new = both_versions("x[x > 0] *= 2\nreturn x.sum()")
    x = torch.tensor([1.0, -1.0])
    new(x)
    assert x.tolist() == [2, -1]


def test_a_layer_in_the_arm_not_taken_still_gets_no_gradient():
    _, new = both_versions(
        "if x.sum() > 0:\n    x = layer(x)\nreturn x.sin()", header="x: torch.Tensor, layer: nn.Linear"
    )
    layer = torch.nn.Linear(3, 3)
    new(INPUTS[1].clone().requires_grad_(), layer).sum().backward()
    assert layer.weight.grad is None
    assert graphs_of(new, INPUTS[0], layer)[0] == 1


def test_a_check_still_raises():
    _, new = both_versions("if (x < 0).any():\n    raise ValueError(f'\"negative\": {x.min()}')\nreturn x.sqrt()")
    with pytest.raises(ValueError, match='"negative": -9'):
        new(INPUTS[1])
    with pytest.raises(RuntimeError, match="negative"):
        graphs_of(new, INPUTS[3])[1](INPUTS[1])


@pytest.mark.parametrize(
    "body",
    [
        "n = (x**2).sum().sqrt()\nif n > 0:\n    x = x / n\nreturn x.sin()",
        "loss = x.log().sum()\nif loss.isnan():\n    loss = torch.zeros(())\nreturn loss",
        "if x.sum() > 0:\n    x.add_(1)\nreturn x.sin()",
        "if x.sum() > 0:\n    return None\nreturn x.sin()",
        "try:\n    assert not x.isnan().any()\nexcept AssertionError:\n    x = x * 0\nreturn x.sin()",
        "return x.sin(), x.sum().item()",
    ],
)
def test_what_has_no_sound_rewrite_is_only_reported(body):
    assert [kind for _, kind in findings(function_of(body))] == ["manual"]


@pytest.mark.parametrize(
    "body",
    [
        "if x.sum() > 0:\n    return (x > 0).sum()\nreturn 0",
        "if random.random() > 0.5:\n    return x.neg()\nreturn x.exp()",
        "return x * random.gauss(1, 2)",
    ],
)
def test_another_type_or_random_stream_is_a_repair(body):
    text = "import random\n" + function_of(body)
    assert [kind for _, kind in findings(text)] == ["repair"]
    assert graphs_of(load(rewrite_text(IMPORTS + text, EVERYTHING).text)["f"], INPUTS[0])[0] == 1


@pytest.mark.parametrize(
    "body", ["if random.random() > 0.5:\n    return x\nreturn x.flip(0).sum(0) + x", "return x * random.random()"]
)
def test_without_repairs_a_python_draw_keeps_its_numbers_once_compiled(body):
    text = IMPORTS + "import random\n" + function_of(body)
    result = rewrite_text(text, EVERYTHING - {FixClass.REPAIR})
    count, compiled = graphs_of(load(result.text)["f"], INPUTS[0])
    runs = []
    for function in (load(text)["f"], load(result.text)["f"], compiled):
        random.seed(0)
        runs.append([function(INPUTS[0]) for _ in range(6)])
    assert count == 1 and len({each.sum().item() for each in runs[0]}) > 1
    torch.testing.assert_close(runs[1:], [runs[0]] * 2)


def test_only_code_that_may_be_compiled_is_looked_at():
    text = source("""
        def scale(x):
            return x / x.max().item()

        def show(x):
            print(x.max().item())

        class Net(nn.Module):
            def forward(self, x, flag):
                if flag:
                    return scale(x.relu())
                return x

        def train(net, x: torch.Tensor):
            loss = net(x, True).sum()
            if loss > 1:
                print(loss.item())
            loss.backward()
            show(loss)
            return loss
    """)
    assert fixed(text) == text.replace("x / x.max().item()", "x / x.max().detach()")


@pytest.mark.parametrize(("decorated", "expected"), [("forward", ["graph-branch"]), ("describe", [])])
def test_a_decorators_wrapper_is_compiled_with_what_it_wraps(decorated, expected):
    text = source(f"""
        def growing(method):
            def wrapper(self, positions):
                if torch.max(positions) > self.length:
                    self.grow()
                return method(self, positions)

            return wrapper

        class Net(nn.Module):
            @growing
            def {decorated}(self, positions):
                self.seen = positions
    """)
    assert [name for name, _ in findings(text)] == expected


def test_an_inner_test_that_the_arm_changes_is_not_made_up_front():
    body = "on = False\nif x.sum() > 0:\n    on = True\n    if on:\n        x = x * 2\nreturn x.sin()"
    old, new = both_versions(body)
    for x in (torch.ones(2), -torch.ones(2)):
        assert torch.equal(new(x), old(x)) and torch.equal(graphs_of(new, x)[1](x), old(x))


@pytest.mark.parametrize(("options", "count"), [("4, 4, batch_first=True", 1), ("4, 4", 0)])
def test_a_layer_chosen_by_name_is_recurrent_if_its_options_say_so(options, count):
    text = f"""
        class Net(nn.Module):
            def __init__(self, kind):
                super().__init__()
                self.layer = getattr(nn, kind)({options})

            def forward(self, x):
                return self.layer(x)
    """
    assert findings(text) == [("graph-recurrent", "unsafe")] * count


def test_a_call_of_one_of_two_recurrent_layers_is_reported_once():
    text = """
        class Net(nn.Module):
            def __init__(self, gated):
                super().__init__()
                if gated:
                    self.layer = nn.GRU(4, 4)
                else:
                    self.layer = nn.RNN(4, 4)

            def forward(self, x):
                return self.layer(x)
    """
    assert findings(text) == [("graph-recurrent", "unsafe")]


@pytest.mark.parametrize(
    "body",
    [
        "skips = False\nif x.sum() > 0:\n    skips = True\nreturn x.sin(), skips",
        "a = np.arange(3)\nif x.sum() > 0:\n    a = a[::-1]\n    a = np.insert(a, 0, 0)\nreturn x[a].sin()",
        "if x.sum() > 0:\n    z = x.sin()\n    y = z.sum()\nelse:\n    y = x.new_zeros(2)\nreturn y + 1",
        "if x.dim() == 2 and x.sum() > 0:\n    x.add_(1)\nreturn x.sin()",
    ],
    ids=["a flag", "an array", "two ranks", "a split that leads nowhere"],
)
def test_a_branch_that_no_rewrite_would_help_is_only_reported(body):
    assert findings(function_of(body)) == [("graph-branch", "manual")]


def test_the_largest_of_selected_integers_is_not_made_a_float():
    body = "sizes = torch.arange(1, n)\nreturn x * sizes[12 % sizes == 0].max()"
    _, new = both_versions(body, header="x: torch.Tensor, n")
    torch.testing.assert_close(new(torch.tensor([1]), 6), torch.tensor([4]))


def test_a_transform_still_takes_what_is_no_tensor():
    text = """
        class Flip(nn.Module):
            def forward(self, image):
                if torch.rand(1) > 2:
                    return self.flipped(image)
                return image
    """
    result, image = rewrite_text(IMPORTS + source(text)), object()
    assert "torch.cond" in result.text and load(result.text)["Flip"]()(image) is image
    assert graphs_of(load(result.text.replace("self.flipped", "torch.sin"))["Flip"](), INPUTS[0])[0] == 1


TRANSPOSED = INPUTS[0].t()
#: A body, and an input on which its plainest rewrite would differ.
TRAPS = {
    "a cube overflows": ("if x.max() < 100:\n    x = x * x * x\nreturn x + 1", (INPUTS[3] * 300).half()),
    "a negative power": ("return x + 2 ** -(x > 0).sum().item()", INPUTS[0]),
    "a count widens": ("n = (x > 0).sum().item()\nif n == 0:\n    n = 1.0\nreturn x.sum() / n", INPUTS[0].half()),
    "strides of the mask": ("y, m = x.contiguous() * 2, x > 0\ny[m] = y[m] * 3\nreturn y", TRANSPOSED),
    "strides of the other arm": ("return x * 2 if x.sum() < 0 else x.softmax(1)", TRANSPOSED),
    "astype copies": ("return torch.from_numpy(x.float().detach().numpy().astype(np.float32))", INPUTS[0]),
}


@pytest.mark.parametrize("name", TRAPS)
def test_the_rewrite_keeps_dtype_strides_and_copies(name):
    body, x = TRAPS[name]
    old, new = both_versions(body)
    torch.testing.assert_close(new(x), old(x), check_stride=True)
    torch.testing.assert_close(behaviour(new, x), behaviour(old, x))
    assert new(x).data_ptr() != x.data_ptr()


@pytest.mark.parametrize(
    "body",
    [
        "y = x.softmax(1)\nif x.max() > 100:\n    y *= 2\nreturn y",
        "y = x.clone()\nif x.max() > 100:\n    y /= 2\nreturn y",
        "n = np.sqrt(x.size(0))\nreturn x[: int(n)].sin(), n",
        "y = x.tanh()\nz = torch.from_numpy(y.detach().numpy())\nz += 1\nreturn y",
        "if not x.isnan().any():\n    x = x ** 2\nreturn x + 1",
    ],
    ids=[
        "backward needs it",
        "it may hold integers",
        "a caller gets NumPy's number",
        "a hidden write",
        "a NaN squared",
    ],
)
def test_what_would_stop_working_is_only_reported(body):
    assert [kind for _, kind in findings(function_of(body))] == ["manual"]


@pytest.mark.parametrize(
    "body",
    [
        "return torch.FloatTensor(x.detach().numpy()) * x.exp()",
        "if x.sum() < 0:\n    t = x.mean()\nelse:\n    t = x.abs().sum()\nreturn x.sum() + t",
    ],
    ids=["a trip through NumPy", "the arm not taken"],
)
def test_a_caller_may_still_write_to_its_tensor_before_the_backward_pass(body):
    caller = "def g(x: torch.Tensor):\n    x = x * 2\n    out = f(x)\n    x.detach().add_(1)\n    return out\n"
    text = IMPORTS + function_of(body) + caller
    result = rewrite_text(text)
    assert result.is_changed
    torch.testing.assert_close(*(behaviour(load(each)["g"], INPUTS[1]) for each in (result.text, text)))


def test_a_write_before_the_branch_does_not_rule_out_where():
    body = "y = x * 2\ny[0] = 1\nif y.sum() > 0:\n    y = y.abs()\nreturn y + 1"
    assert "torch.where" in fixed(function_of(body))


@pytest.mark.parametrize("dtype", [torch.float16, torch.int64])
def test_one_element_of_another_dtype_is_converted(dtype):
    old, new = both_versions("z, m = x * 2, x > 0\nz[m] = y[m]\nreturn z", header="x: torch.Tensor, y: torch.Tensor")
    given = torch.tensor([1, -1], dtype=dtype), torch.tensor([2.5, 3.5])
    torch.testing.assert_close(new(*given), old(*given))


@pytest.mark.parametrize("update", ["y[m] /= 0", "y[m] = y[m] / 0", "y[m] /= m.sum()", "y[m] *= 1 / m.sum()"])
def test_a_divisor_of_zero_leaves_the_gradient_of_what_is_masked_out(update):
    _, new = both_versions(f"y, m = x * 2, x > 0\n{update}\nreturn y")
    assert behaviour(new, torch.tensor([-1.0, -2.0]))[1].tolist() == [2, 2]


def test_a_selection_in_a_variable_is_masked_once_for_its_sum():
    body = "def f(x: torch.Tensor):\n    m = x > 0\n    kept = x[m]\n    return -torch.sum(kept)\n"
    assert fixed(body) == body.replace("x[m]", "torch.where(m, x, 0)")
