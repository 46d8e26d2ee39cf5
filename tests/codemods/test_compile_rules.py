"""The rules that answer what the compiler met in a run of the step."""

import pytest
import torch
import torch.fx.experimental._config

from helpers import IMPORTS, ROOT, load, needs_torch, project_of, source
from torchlift.api import FixClass, Hindrance, Proof, StepCall
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.registry import select_rules

PATH = ROOT / "a.py"
ALL = Policy(frozenset(FixClass), Proof.COMPILED_STEP, sets_compiler=True)
FUNCTION = "import torch\n\n\ndef f(x):\n    return x\n"


def rewritten(text, policy=ALL, is_for_compiler=True, **evidence):
    project = project_of({"a.py": source(text)})
    project.sources.observed.is_for_compiler = is_for_compiler
    vars(project.sources.observed.compiler).update(evidence)
    result = rewrite(project, [PATH], select_rules(["compile"]), policy)[PATH]
    assert result.errors == []
    return result


@pytest.mark.parametrize(
    ("hindrance", "line"),
    [
        (Hindrance.VALUE_READ, "torch._dynamo.config.capture_scalar_outputs = True\n\n\ndef"),
        (Hindrance.DYNAMIC_SHAPE, "torch._dynamo.config.capture_dynamic_output_shape_ops = True\n\n\ndef"),
        (Hindrance.CHANGING_SIZE, "torch._dynamo.config.assume_static_by_default = False\n\n\ndef"),
        (Hindrance.CHANGING_ATTRIBUTE, "torch._dynamo.config.allow_unspec_int_on_nn_module = True\n\n\ndef"),
        (Hindrance.UNTRACEABLE, "@torch.compiler.disable\ndef"),
        (Hindrance.GIVEN_UP, "@torch.compiler.disable\ndef"),
    ],
)
def test_each_hindrance_has_its_lever_which_no_ordinary_policy_pulls(hindrance, line):
    hindrances = {(PATH, "f"): {hindrance}}
    assert rewritten(FUNCTION, hindrances=hindrances).text == FUNCTION.replace("def", line)
    assert not rewritten(FUNCTION, Policy(frozenset(FixClass), sets_compiler=True), hindrances=hindrances).is_changed
    assert rewritten(FUNCTION).remaining == []


def test_a_setting_outside_dynamo_brings_its_import():
    text = rewritten(FUNCTION, hindrances={(PATH, "f"): {Hindrance.EQUAL_SIZES}}).text
    assert "import torch.fx.experimental._config\n" in text
    with torch.fx.experimental._config.patch(use_duck_shape=True):
        load(text)
        assert torch.fx.experimental._config.use_duck_shape is False


@pytest.mark.parametrize(
    ("call", "seen", "expected"),
    [
        ("net(x, n, size=m)", {1, "size"}, "net(x, int(n), size=int(m))"),
        ("step(x, n)", {"length"}, "step(x, int(n))"),
        ("net(x, *m)", {2}, "net(x, *[int(each) if isinstance(each, np.integer) else each for each in m])"),
    ],
)
def test_the_loop_passes_pythons_integers(call, seen, expected):
    text = f"import numpy as np\ndef step(x, length): ...\ndef train(net, x, n, m):\n    {call}\n"
    result = rewritten(text, numpy_integers={(PATH, "train", call.partition("(")[0]): frozenset(seen)})
    assert result.text == text.replace(call, expected)


def test_two_selections_by_one_mask_are_said_to_be_equally_long():
    text = source(
        """
        import torch
        def f(x, y, mask, other):
            a, b = x.masked_select(mask), y.masked_select(mask)
            c = y.masked_select(other)
            loss = torch.nn.functional.mse_loss(a, b)
            more = torch.outer(a, c)
            return loss + more.sum()
        """
    )
    result = rewritten(text, hindrances={(PATH, "f"): {Hindrance.BRANCH}}).text
    assert result == text.replace("    loss =", "    torch._check(a.numel() == b.numel())\n    loss =")
    given = torch.rand(4), torch.rand(4), torch.arange(4) > 1, torch.arange(4) > 0
    assert torch.compile(load(result)["f"], backend="eager", fullgraph=True)(*given) == load(text)["f"](*given)


def test_settings_stand_together():
    text = rewritten(FUNCTION, hindrances={(PATH, "f"): {Hindrance.VALUE_READ, Hindrance.DYNAMIC_SHAPE}}).text
    assert "_ops = True\ntorch._dynamo.config.capture_scalar_outputs = True\n\n\ndef" in text


def test_a_decorator_goes_inside_the_others_and_brings_its_import():
    text = "class A:\r\n    @staticmethod\r\n    def f(x):\r\n        return x\r\n"
    result = rewritten(text, entries={(PATH, "A.f")}).text
    assert result.startswith("import torch\r\n")
    assert "    @staticmethod\r\n    @torch.compile\r\n    def f(x):\r\n" in result


LOOPS = """
import torch


def train(self, nets, batches):
    for net in nets:
        for x in batches:
            loss = net(x) + self.head(x) + self.head(-x)
"""


def test_a_module_is_compiled_once_before_the_outermost_loop_that_keeps_it():
    calls = {(PATH, "train", name): StepCall.MODULE for name in ("net", "self.head")}
    assert rewritten(LOOPS, calls=calls).text == source(LOOPS).replace(
        "    for net in nets:\n", "    self.head.compile()\n    for net in nets:\n        net.compile()\n"
    )


def test_the_loop_calls_a_compiled_twin_of_one_of_torchs_own_modules():
    text = rewritten(LOOPS, calls={(PATH, "train", "self.head"): StepCall.CONTAINER}).text
    assert "    compiled_head = torch.compile(self.head)\n    for net" in text
    assert "net(x) + compiled_head(x) + compiled_head(-x)" in text


def test_a_range_as_an_index_becomes_a_tensor_only_where_sizes_change():
    text = "import torch\n\n\ndef f(x: torch.Tensor, labels):\n    return x[range(len(x)), labels]\n"
    result = rewritten(text, hindrances={(PATH, "f"): {Hindrance.CHANGING_SIZE}}).text
    assert "x[torch.arange(len(x), device=x.device), labels]" in result
    assert load(result.replace("torch._dynamo.config.", ""))["f"](torch.eye(3), [0, 2, 2]).tolist() == [1, 0, 1]
    assert "range(len(x))," in rewritten(text, hindrances={(PATH, "f"): {Hindrance.VALUE_READ}}).text


def with_body(body):
    return IMPORTS + "def f(x: torch.Tensor):\n    " + body.replace("\n", "\n    ") + "\n"


def graphs_made(function, sizes, **options):
    made = []
    torch.compiler.reset()
    compiled = torch.compile(function, backend=lambda graph, _: made.append(graph) or graph, **options)
    for size in sizes:
        x = torch.rand(size, size)
        torch.testing.assert_close(compiled(x), function(x))
    return len(made)


@needs_torch(2, 13)
def test_sizes_in_a_list_may_vary_afterwards():
    text = with_body("return x.sum() / torch.as_tensor([len(x)], dtype=torch.float32)")
    assert not rewritten(text, is_for_compiler=False).is_changed
    counts = [graphs_made(load(each)["f"], (3, 4, 5), dynamic=True) for each in (text, rewritten(text).text)]
    assert counts == [3, 1]


def test_a_list_of_tensors_keeps_as_tensor():
    assert not rewritten(with_body("return x / torch.as_tensor([x.sum()])")).is_changed


@needs_torch(2, 13)
def test_rows_without_the_diagonal_compile_whole():
    text = with_body("rows = x[~torch.eye(len(x), dtype=torch.bool)].view(len(x), -1)\nreturn rows.logsumexp(1)")
    with pytest.raises(Exception, match="data-dependent"):
        graphs_made(load(text)["f"], [4], fullgraph=True)
    assert graphs_made(load(rewritten(text).text)["f"], [4], fullgraph=True) == 1
    assert not rewritten(rewritten(text).text).is_changed


HOST_CODE = """values = x.detach().numpy()
totals = []
for value in values:
    {}
    totals.append(value if value > 0 else 0.0)
return x * torch.tensor(totals, dtype=torch.float32){}"""


@pytest.mark.parametrize(
    ("step", "later", "is_moved"),
    [
        ("pass", "", True),
        ("value += np.random.rand()", "", False),
        ("print(value)", "", False),
        ("values[0] = 1", "", False),
        ("LOG.append(value)", "", False),
        ("pass", " * len(totals)", False),
    ],
)
def test_only_work_without_effects_becomes_an_operator(step, later, is_moved):
    text = rewritten(with_body(HOST_CODE.format(step, later)) + "LOG = []\n").text
    assert ("custom_op" in text) is is_moved
