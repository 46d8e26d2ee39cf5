"""Traps of the legacy family, checked by running old against new."""

import numpy as np
import pytest
import torch

from helpers import IMPORTS, SAFE, findings, fixed, fixed_function, load, rewrite_files, source


@pytest.mark.parametrize(
    "expression",
    [
        "torch.FloatTensor((2, 3))",
        "torch.FloatTensor(tuple(x.shape))",
        "torch.FloatTensor(array.shape)",
        "torch.FloatTensor(*array.shape).zero_()",
        "torch.FloatTensor(x.shape[:1] + (4,)).fill_(2)",
        "torch.FloatTensor()",
        "torch.Tensor(n).fill_(3)",
        "torch.LongTensor(array)",
        "torch.LongTensor(range(n))",
        "torch.LongTensor(n).random_(5)",
        "torch.LongTensor(x.size()).fill_(7)",
        "torch.FloatTensor(labels.size()).fill_(0.9)",
        "torch.FloatTensor(labels.size()).normal_()",
        "torch.FloatTensor(x.size()).normal_(1, 2)",
        "torch.FloatTensor(x.size()).uniform_(-1, 1)",
        "torch.FloatTensor(x.size()).bernoulli_(0.3)",
        "torch.FloatTensor(x.t().size()).normal_()",
        "torch.FloatTensor(x.t().size()).zero_().view(-1)",
        "torch.FloatTensor().resize_(n, 2).fill_(1)",
        "torch.FloatTensor().resize_as_(x).fill_(2)",
        "torch.FloatTensor(n).fill_(x[0, 0])",
        "torch.DoubleTensor(np.ones((n, 2)))",
        "torch.Tensor(labels)",
        "labels.new(n).fill_(2.5)",
        "labels.new(x.size()).zero_()",
        "x.new(labels.size()).normal_()",
        "x.new().resize_as_(x).fill_(2)",
        "x.new(x)",
        "x.new(array)",
        "labels.type('torch.DoubleTensor')",
        "Variable()",
        "Variable(labels, requires_grad=False)",
    ],
)
def test_the_same_tensor_and_the_same_draws(expression):
    body = f"def f(x: torch.Tensor, labels: torch.Tensor, array: np.ndarray, n: int):\n    return {expression}\n"
    results = []
    for function in (load(IMPORTS + body)["f"], fixed_function(body, SAFE)):
        torch.manual_seed(0)
        made = function(torch.randn(5, 8), torch.arange(40).view(8, 5), np.arange(6.0).reshape(2, 3), 3)
        results.append((made, torch.rand(1)))
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_an_array_stays_shared():
    array = np.zeros(2, dtype=np.float32)
    fixed_function("def f(a: np.ndarray):\n    torch.FloatTensor(a).add_(1)\n")(array)
    assert array.tolist() == [1, 1]


def test_a_wrapper_that_is_reshaped_stays_another_object():
    body = "def f():\n    x = torch.ones(2)\n    v = Variable(x)\n    v.unsqueeze_(0)\n    return x.dim(), v.dim()\n"
    assert fixed_function(body)() == (1, 2)


def test_a_global_parameter_is_updated_without_being_assigned():
    body = "w = nn.Parameter(torch.ones(2))\ndef f():\n    w.sum().backward()\n    w.data -= w.grad / 4\n"
    result = fixed(body)
    namespace = load(IMPORTS + result)
    namespace["f"]()
    assert ".data" not in result and namespace["w"].tolist() == [0.75, 0.75]


@pytest.mark.parametrize(
    "alias",
    [
        "T = torch.cuda.FloatTensor if on else torch.FloatTensor",
        "T = torch.FloatTensor if not on else torch.cuda.FloatTensor",
        "T = torch.FloatTensor\nif on:\n    T = torch.cuda.FloatTensor",
        "if on:\n    T = torch.cuda.FloatTensor\nelse:\n    T = torch.Tensor",
        "package = torch.cuda if on else torch\nT = package.FloatTensor",
    ],
)
def test_every_way_to_choose_a_type_gives_one_device(alias):
    result = fixed(f"on = decide()\n{alias}\ndef f():\n    return T(2, 2).zero_()\n", SAFE)
    assert result.count("cuda") == 1 and "Tensor" not in result
    for on, device in ((False, "cpu"), (True, "cuda")):
        assert load(f"import torch\ndecide = lambda: {on}\n{result}")["device"].type == device
    assert result.endswith("torch.zeros(2, 2, dtype=torch.float32, device=device)\n")


def test_an_alias_from_another_file():
    shared = "import torch\non = torch.cuda.is_available()\nT = torch.cuda.LongTensor if on else torch.LongTensor\n"
    results = rewrite_files({"shared.py": shared, "a.py": "from shared import *\ny = T([1])\n"})
    assert results["a.py"].text.endswith('torch.tensor([1], device="cuda" if on else "cpu")\n')
    assert not results["shared.py"].is_changed


def test_a_batch_on_the_cpu_does_not_lend_its_device():
    body = "for x in torch.utils.data.DataLoader(d):\n    y = torch.cuda.FloatTensor(x.size()).zero_()\n"
    assert 'torch.zeros_like(x, dtype=torch.float32, device="cuda")' in fixed(body)


def test_a_cpu_type_stays_on_the_cpu_under_a_cuda_default():
    body = "torch.set_default_tensor_type('torch.cuda.FloatTensor')\na, b = torch.LongTensor([1]), torch.Tensor(1, 2)\n"
    assert fixed(body).endswith("torch.tensor([1], device='cpu'), torch.empty(1, 2)\n")


def test_a_draw_on_the_cpu_is_not_moved_to_the_gpus_generator():
    assert fixed("y = torch.Tensor(2, 2).normal_().cuda()\n") == "y = torch.randn(2, 2).cuda()\n"


@pytest.mark.parametrize(
    "body",
    [
        "def f(v):\n    return torch.FloatTensor(v)\n",
        "def f(v):\n    return torch.FloatTensor(v).zero_()\n",
        "def f(x):\n    return torch.FloatTensor(x.shape)\n",
        "def f(d):\n    return Variable(d.get('mask'))\n",
        "def f(dataset):\n    return dataset.data.cpu()\n",
    ],
)
def test_unknown_means_no_safe_fix(body):
    assert findings(body) and fixed(body, SAFE) == body


@pytest.mark.parametrize(
    "body",
    [
        "class A:\n    def __init__(self):\n        self.data = torch.ones(1)\n        self.data[0]\n",
        "def f(dataset):\n    return dataset.data.float().mean(), dataset.data[0]\n",
        "class A(nn.Module):\n    def forward(self, x):\n        return x.data * 2, x.batch_sizes\n",
        "import tensorflow as tf\nw = tf.Variable(1.0)\n",
        "def f(Variable):\n    return Variable(1)\n",
        "def f(x: torch.FloatTensor) -> torch.Tensor:\n    return isinstance(x, torch.FloatTensor)\n",
    ],
)
def test_what_only_looks_old_is_left_alone(body):
    assert findings(body) == []


def test_a_write_to_a_parameter_in_forward_is_only_reported():
    body = """
        class A(nn.Linear):
            def forward(self, x):
                self.weight.data.clamp_(-1, 1)
                return super().forward(x)
    """
    assert findings(body) == [("legacy-data-write", "manual")]


def test_volatile_wraps_only_the_evaluation_in_a_training_loop():
    before = """
        def f(net: nn.Module, x):
            fixed = Variable(torch.ones(2), volatile=True)
            for step in range(3):
                net(x).backward()
                if step:
                    show(net(fixed))
    """
    after = """
        def f(net: nn.Module, x):
            fixed = torch.ones(2)
            for step in range(3):
                net(x).backward()
                if step:
                    with torch.no_grad():
                        show(net(fixed))
    """
    assert fixed(before) == source(after)


@pytest.mark.parametrize("training", [False, True])
def test_a_volatile_flag_decides_whether_a_graph_is_recorded(training):
    f = fixed_function("def f(net: nn.Module, x, training):\n    return net(Variable(x, volatile=not training))\n")
    assert f(torch.nn.Linear(1, 1), torch.ones(1), training).requires_grad is training
    with torch.no_grad():
        assert not f(torch.nn.Linear(1, 1), torch.ones(1), training).requires_grad


def test_a_type_that_the_caller_chooses_is_given_its_size_so_that_it_compiles():
    f = fixed_function("""
        def f(x: torch.Tensor, kind=torch.FloatTensor):
            return x + kind(x.size()).fill_(2)
    """)
    compiled = torch.compile(f, backend="eager", fullgraph=True)
    assert compiled(torch.zeros(2, 2, 3)).tolist() == [[[2] * 3] * 2] * 2
    assert f(torch.zeros(2), torch.DoubleTensor).dtype == torch.float64


@pytest.mark.parametrize(
    ("read", "given"),
    [
        ("d['k']['z']", "{'k': {'z': t}}"),
        ("d[0][0]", "[[t]]"),
        ("d", "t if flag else 2"),
        ("d[0]['z']", "({'z': t}, 1)"),
    ],
)
def test_what_this_project_passes_does_not_rule_out_a_gradient(read, given):
    text = f"def f(d):\n    return Variable({read}) * 2\nt = torch.ones(2)\nf({given})\n"
    assert f"{read}.detach() * 2" in fixed(text)


@pytest.mark.parametrize(
    "text",
    [
        "def f(node):\n    return torch.ones(node.get_size(), device=node.get_device())\n",
        "def f(callback):\n    Variable._execution_engine.queue_callback(callback)\n",
        "class Note(Generic[T]):\n    pass\ndef f(t: Note[int]):\n    return t.is_cuda, copy(t.data)\n",
    ],
    ids=["another object's get_device", "the autograd engine", "a generic class"],
)
def test_what_only_looks_like_legacy_code_is_left_alone(text):
    assert findings(text) == []


def test_get_device_of_something_unknown_is_an_unsafe_fix():
    assert findings("def f(x):\n    return torch.ones(3).cuda(x.get_device())\n") == [("legacy-get-device", "unsafe")]


@pytest.mark.parametrize(
    "lines",
    [
        ["made = torch.FloatTensor(p.size()).zero_()", "return made"],
        ["made = torch.FloatTensor(p.size()).zero_()", "made += p", "return made"],
        ["made = torch.FloatTensor(p.size()).fill_(0.1)", "return made + p"],
        ["made = torch.FloatTensor(p.size()).normal_()", "return made"],
        ["made = p.new(p.size()).normal_(0, 0.1)", "return made + p"],
        ["made = p.new(p.size()).zero_()", "return made.view(-1)"],
        ["made = p.new(p.size()).fill_(2)", "return (made * p).view(-1)"],
    ],
)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_a_like_call_lends_nothing_that_a_caller_could_notice(lines, dtype):
    body = "def f(x: torch.Tensor):\n    p = x.sigmoid()\n" + "".join(f"    {line}\n" for line in lines)
    results = []
    for function in (load(IMPORTS + body)["f"], fixed_function(body, SAFE)):
        torch.manual_seed(0)
        results.append(function(torch.randn(5, 8, dtype=dtype).t()))
    assert "_like(p" in fixed(body, SAFE)
    torch.testing.assert_close(*results, rtol=0, atol=0, check_stride=True)


def test_a_tensor_that_never_meets_its_model_stays_on_the_cpu():
    f = fixed_function("def f(x: torch.Tensor):\n    return torch.FloatTensor(x.size()).zero_().numpy()\n")
    assert f(torch.ones(2, device="meta")).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x.float().type(torch.FloatTensor)", "x.float().cpu()"),
        ("x.cpu().type(torch.LongTensor)", "x.cpu().long()"),
        ("(x > 0).type(torch.FloatTensor).cuda()", "(x > 0).float().cuda()"),
    ],
)
def test_a_cast_names_only_what_may_change(before, after):
    assert fixed(f"def f(x: torch.Tensor):\n    return {before}\n").endswith(f"return {after}\n")


@pytest.mark.parametrize(
    "lines",
    [
        ["storage = x.storage()._new_shared(4)", "return x.new(storage).resize_(2, 2)"],
        ["return torch.ByteTensor(torch.ByteStorage.from_buffer(b'ab')).to(x.device)"],
    ],
)
def test_a_storage_is_neither_a_size_nor_data(lines):
    body = "def f(x: torch.Tensor):\n" + "".join(f"    {line}\n" for line in lines)
    assert [fix_class for _, fix_class in findings(body)] == ["manual"]


@pytest.mark.parametrize(
    "lines",
    [
        ["p = x.sigmoid()", "made = Variable(p.data)", "made.unsqueeze_(0)", "return made + p"],
        ["p = x * 2", "out = Variable(p.data) * x", "p.unsqueeze_(0)", "return out"],
    ],
)
def test_reshaping_in_place_stays_hidden_from_autograd(lines):
    body = "def f(x: torch.Tensor):\n" + "".join(f"    {line}\n" for line in lines)
    gradients = []
    for function in (load(IMPORTS + body)["f"], fixed_function(body)):
        x = torch.ones(3, requires_grad=True)
        gradients.append(torch.autograd.grad(function(x).sum(), x))
    torch.testing.assert_close(*gradients)
