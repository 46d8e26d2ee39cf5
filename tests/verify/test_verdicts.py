"""The verifier on pairs of versions."""

import pytest

from helpers import TORCH, needs_torch
from pairs import function, layer, pair, verified
from torchlift.report.words.verdicts import basis_texts, input_text, note_texts, reason_text
from torchlift.verify import Compiled, Device, Verdict
from torchlift.verify.worker.protocol.replies import Mode

IS_COMPILING = "torch.compiler.is_compiling" if TORCH >= (2, 4) else "torch._dynamo.is_compiling"
#: Its arm runs only if `y` holds labels, with one dimension fewer than `x`.
BY_CLASS = """total = x.sum() * 0
for i in range(1, 3):
    scores, is_own = x[:, i, :, :], y == i
    if is_own.sum() > 0:
        total = total + scores[is_own].{}
return total"""


def optional_layer(body):
    start = "class f(nn.Module):\n    def __init__(self, inner, rate=0):\n        super().__init__()\n"
    start += "        self.inner = inner\n        self.rate = rate if rate > 0 else None\n"
    return f"{start}    def forward(self, x):\n        {body}\n"


#: The versions, and a word of the reason.
DIFFERING = {
    "value": (*pair("return x * 2", "return x * 2.001"), "was"),
    "shape": (*pair("return x.sum(0)", "return x.sum(0, keepdim=True)"), "shape"),
    "dtype": (*pair("return x > 0", "return (x > 0).byte()"), "uint8"),
    "type": (*pair("return x.sum().item()", "return x.sum()"), "Python number"),
    "gradient": (*pair("return x * x.detach()", "return x * x"), "gradient of x"),
    "detached": (*pair("return x.detach()", "return x"), "carries a gradient"),
    "argument": (*pair("return x.add_(1)", "return x.add(1)"), "argument 1"),
    "stream": (*pair("torch.rand(1)\nreturn x", "return x"), "next random"),
    "ties": (*pair("return x.amax(0)", "return x.max(0).values"), "gradient"),
    "square": (*pair("return x.new_ones(x.size(0))", "return x.new_ones(x.size(1))"), "shape"),
    "integers": (
        *pair("return torch.zeros_like(x.contiguous()) + 0.9", "return torch.full_like(x.contiguous(), 0.9)"),
        "int64",
    ),
    "empty_mask": (*pair("return x[x > 0].sum()", "return x[x > 0].sum() + 0 * x[x > 0].max()"), "raises"),
    "state": (*pair("self.seen += 1\nreturn x * 1", "self.seen += 2\nreturn x * 1", layer), "self.seen"),
    "eval_mode": (
        *pair("return nn.functional.dropout(x, 0.5, self.training)", "return nn.functional.dropout(x)", layer),
        "",
    ),
    "two_calls": (
        *pair("self.seen.data.add_(1)\nreturn x * self.seen", "self.seen.add_(1)\nreturn x * self.seen", layer),
        "backward pass",
    ),
    "numpy_reference": (*pair("return np.std(x)", "return x.std()"), "was"),
    "mask_reference": (*pair("return x.masked_fill(1 - (x > 0), 0)", "return x.masked_fill(x > 0, 0)"), "was"),
    "flag": (*pair("return x + 1 if on else x", "return x + 2 if on else x", function, "x, on=False"), "was"),
    "switched_off": (
        *pair("return x + self.rate if self.rate else x", "return x - self.rate if self.rate else x", optional_layer),
        "was",
    ),
    "private": (*(f"class f:\n    def __half(self, x):\n        return x / {n}\n" for n in (2, 3)), "was"),
    "stored_layer": (*pair("return self.inner(x) + x", "return self.inner(x) - x", optional_layer), "was"),
    "passed_on": (*pair("import absent\nabsent.show(x)", "import absent\nabsent.show(-x)"), "absent.show"),
    "printed": (*pair("print(x.sum())", "print(x.mean())"), "print"),
    "in_a_script": ("for x in load():\n    y = x.abs() + 1\n", "for x in load():\n    y = x.abs() - 1\n", "line 7"),
    "misplaced": (
        *pair("return x + torch.ones(4).cuda()", "return x + torch.ones(4)"),
        "both the GPU and the CPU",
    ),
    "script": (
        "@torch.jit.script\n" + function("return x.sum()"),
        "@torch.jit.script\n" + function("return (lambda: x.sum())()"),
        "scripted",
    ),
}
#: The versions, the verdict and whether it compiles.
OTHERS = {
    "same": (*pair("return Variable(x) * x", "return x.detach() * x"), Verdict.EQUAL, Compiled.ONE_GRAPH),
    "rounding": (*pair("return (x / 3).sum()", "return (x * (1 / 3)).sum()"), Verdict.EQUAL, Compiled.ONE_GRAPH),
    "saved_tensors": (
        *pair("return ctx.saved_variables[0] * x", "return ctx.saved_tensors[0] * x", function, "ctx, x"),
        Verdict.EQUAL,
        Compiled.ONE_GRAPH,
    ),
    "moved_into_a_function_that_never_runs": (
        *pair(
            "if x.dim() > 50:\n    x = x + 1\n    return x\nreturn x * 2",
            "def rare():\n    x = x + 1\n    return x\nreturn rare() if x.dim() > 50 else x * 2",
        ),
        Verdict.NOT_RUN,
        Compiled.NOT_RUN,
    ),
    "behind_a_random_test": (
        *pair(
            "import random\nif random.random() > 0.5 + 0 * x.sum():\n    return x\nreturn x + x.mean((2, 3), True) * 2",
            "import random\nif random.random() > 0.5 + 0 * x.sum():\n    return x\nreturn x + 2 * x.mean((2, 3), True)",
        ),
        Verdict.EQUAL,
        Compiled.BREAKS,
    ),
    "renamed": (function("return x + 1"), function("return 1 + y", "y"), Verdict.EQUAL, Compiled.ONE_GRAPH),
    "cuda_only": (
        *pair("return torch.cuda.FloatTensor(2).zero_()", "return torch.zeros(2).cuda()"),
        Verdict.EQUAL,
        Compiled.NOT_RUN,
    ),
    "numpy": (*pair("return np.std(x)", "return x.std(correction=0)"), Verdict.REPAIRED, Compiled.ONE_GRAPH),
    "removed": (*pair("return torch.gone(x)", "return x + 1"), Verdict.REPAIRED, Compiled.ONE_GRAPH),
    "branch": (
        *pair("return x if x.sum() > 0 else -x", "return x if 0 < x.sum() else -x"),
        Verdict.EQUAL,
        Compiled.BREAKS,
    ),
    "item": (*pair("return (x * 2).sum().item()", "return (2 * x).sum().item()"), Verdict.EQUAL, Compiled.BREAKS),
    "miscompiled": (
        *pair("return x * 1", f"return x * (1 + {IS_COMPILING}())"),
        Verdict.EQUAL,
        Compiled.WRONG,
    ),
    "uninitialised": (
        *pair(
            *(f"y = x.new_empty(999)\ny[0] = {one}\nreturn y + {IS_COMPILING}() * y.isfinite()" for one in ("1", "1.0"))
        ),
        Verdict.EQUAL,
        Compiled.NOT_RUN,
    ),
    "clock": (
        *pair("import time\nprint(time.time())\nreturn x + 1", "import time\nprint(time.time())\nreturn 1 + x"),
        Verdict.EQUAL,
        Compiled.BREAKS,
    ),
    "only_nan": (
        *pair("return x.detach() * torch.nan", "return x.detach() + torch.nan"),
        Verdict.NOT_RUN,
        Compiled.NOT_RUN,
    ),
    "compiled_arm_without_gradient": (
        *pair("return x.sin() + x", f"return (x.sin().detach() if {IS_COMPILING}() else x.sin()) + x"),
        Verdict.EQUAL,
        Compiled.WRONG,
    ),
    "test_within_compiled_arm": (
        *pair("return x.sin()", f"return (x.dim() >= 0 and x).sin() if {IS_COMPILING}() else x.sin()"),
        Verdict.EQUAL,
        Compiled.ONE_GRAPH,
    ),
    "classes_one_by_one": (
        *pair(
            *(BY_CLASS.format(each) for each in ("sum()", "flatten().sum()")),
            function,
            "x: torch.Tensor, y: torch.Tensor",
        ),
        Verdict.EQUAL,
        Compiled.BREAKS,
    ),
    "longer_list_than_callers_pass": (
        *(
            function(f"if len(xs) < 2:\n    return xs[0].sin()\nreturn {each}", "xs")
            + "def g(x: torch.Tensor):\n    return f([x])\n"
            for each in ("xs[0] + xs[1]", "xs[1] + xs[0]")
        ),
        Verdict.EQUAL,
        Compiled.ONE_GRAPH,
    ),
    "tensor_where_callers_seem_to_pass_a_dict": (
        *(
            function(f"return {each}", "x") + "def g():\n    return f({})\n"
            for each in ("x.sin() * x.size(0)", "x.size(0) * x.sin()")
        ),
        Verdict.EQUAL,
        Compiled.ONE_GRAPH,
    ),
    "arms_joined": (
        *pair(
            "if x.sum() > 0:\n    y = x + 1\nelif flag:\n    y = x * 2\nelse:\n    y = x + 1\nreturn y",
            "if flag and not x.sum() > 0:\n    y = x * 2\nelse:\n    y = x + 1\nreturn y",
            function,
            "x: torch.Tensor, flag: bool = True",
        ),
        Verdict.EQUAL,
        Compiled.BREAKS,
    ),
    "never_true": (*pair("return x.no() if 0 else x", "return x.nor() if 0 else x"), Verdict.NOT_RUN, Compiled.NOT_RUN),
    "stub_result": (
        *pair("import absent\nreturn absent.a", "import absent\nreturn absent.b"),
        Verdict.NOT_RUN,
        Compiled.NOT_RUN,
    ),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with verified(DIFFERING | OTHERS, tmp_path_factory.mktemp("verdicts")) as found:
        yield found


@pytest.mark.parametrize("name", DIFFERING)
def test_a_difference_is_found_and_named(results, name):
    result = results[name]
    assert result.verdict is Verdict.DIFFERS and DIFFERING[name][2] in reason_text(result) and input_text(result), (
        result
    )


@pytest.mark.parametrize("name", OTHERS)
def test_a_verdict_claims_what_was_run(results, name):
    assert (results[name].verdict, results[name].compilation.status) == OTHERS[name][2:], results[name]


def test_a_repair_says_what_it_was_compared_with(results):
    assert "NumPy" in basis_texts(results["numpy"])[0]
    assert not results["removed"].bases and not results["removed"].confirmations[0].is_confirmed


@needs_torch(2, 13)
def test_the_two_compile_modes_are_told_apart(results):
    assert results["item"].compilation.modes == {Mode.FULLGRAPH: Compiled.ONE_GRAPH, Mode.DEFAULT: Compiled.BREAKS}
    assert {each.line for each in results["branch"].compilation.breaks} == {7}


def test_a_simulated_gpu_is_reported_as_the_cpu(results):
    assert results["cuda_only"].device is Device.CPU
    assert any("simulated" in note for note in note_texts(results["cuda_only"]))
