"""Wrong edits that ordinary inputs, or the values alone, would not show."""

import contextlib
import io
import sys
import types

import pytest

from helpers import IMPORTS
from pairs import function, layer, pair, verified
from torchlift.report.words.verdicts import note_texts, reason_text, reason_with_input
from torchlift.verify import Verdict


def constructor(body):
    return f"class f(nn.Module):\n    def __init__(self):\n        super().__init__()\n        {body}\n"


def counter(test):
    start = "class f:\n    def __init__(self, warm_up=1000):\n        self.calls, self.warm_up = 0, max(warm_up, 4)\n"
    return f"{start}    def step(self, x: torch.Tensor):\n        self.calls += 1\n        return x * ({test})\n"


def context(body):
    return "import contextlib\n@contextlib.contextmanager\n" + function(f"net.eval()\n{body}", "net: nn.Module")


def meter(mean):
    start = "class f:\n    total = rows = means = calls = 0\n    def update(self, x: torch.Tensor):\n"
    start += "        self.total += x.sum().item(); self.rows += x.numel()\n"
    start += "        self.means += x.mean().item(); self.calls += 1\n"
    return f"{start}    def compute(self):\n        return {mean}\n"


def called(body, use):
    return function(body) + f"\n\ndef caller(x: torch.Tensor):\n    return {use}\n"


TWO = function, "x: torch.Tensor, y: torch.Tensor"
#: The versions, and words of the reason or of the input.
DIFFERING = {
    "aliased": (*pair("return x.clone()", "return x"), "the memory of argument 1"),
    "results_aliased": (*pair("return x + 1, x + 1", "y = x + 1\nreturn y, y"), "the memory of result[0]"),
    "new_parameter": (
        *pair("self.fc.bias.data.zero_()", "self.fc.bias = nn.Parameter(self.fc.bias.detach().zero_())", layer),
        "a new object",
    ),
    "unsaved": (
        *pair("self.register_buffer('a', torch.ones(2))", "self.a = torch.ones(2)", constructor),
        "state_dict",
    ),
    "strides": (*pair("return (x.t() * 2).contiguous()", "return x.t() * 2"), "strides"),
    "version": (*pair("x.data.mul_(2)", "x.detach().mul_(2)"), "backward pass that saved it"),
    "zero_gradient": (*pair("return x * 2", "return x * 2 + 0 * y.sum()", *TWO), "was None and is a tensor"),
    "nan_in_one": (
        *pair(
            "return (x * x if len(x) < 0 else -x) * y.sum()",
            "return torch.where(torch.tensor(len(x) < 0), x * x, -x) * y.sum()",
            *TWO,
        ),
        "x with a NaN",
    ),
    "grad_mode": (*pair("pass", "torch.set_grad_enabled(False)"), "is_grad_enabled"),
    "inference": (
        *pair("with torch.no_grad():\n    return x * 2", "with torch.inference_mode():\n    return x * 2"),
        "inference tensor",
    ),
    "in_a_set": (*pair("return {1, len(x)}", "return {2, len(x)}"), "result[0]"),
    "sparse": (*pair("return x.detach().to_sparse()", "return x.detach().clone()"), "layout"),
    "device": (*pair("return x.new_zeros(2)", "return torch.zeros(2, dtype=x.dtype)"), "simulated GPU"),
    "constant": (*pair("return x.detach().clamp(max=5000)", "return x.detach() * 1"), "5000"),
    "default": (*pair("return x * scale", "return x * 1.0", function, "x: torch.Tensor, scale=1.0"), "scale="),
    "large": (*pair("return x.log_softmax(-1)", "return x.softmax(-1).log()"), "about 100"),
    "zero_row": (*pair("return nn.functional.normalize(x)", "return x / x.norm(dim=1, keepdim=True)"), "zeros"),
    "one_row_for_a_table": (
        *pair(
            *(
                f"return nn.functional.binary_cross_entropy(x.sigmoid().mean(1, True).{each}, y.sigmoid().view(-1))"
                for each in ("squeeze(1)", "squeeze()")
            ),
            *TWO,
        ),
        "[1",
    ),
    "batch_of_one": (*pair("return x.sum(1, True).squeeze(1)", "return x.sum(1, True).squeeze()"), "[1, "),
    "half": (*pair("return x.float().square().sum()", "return x.square().sum().float()"), "float16"),
    "later_call": (*pair("self.calls >= self.warm_up", "self.calls > self.warm_up", counter), "after call 4"),
    "other_length": (
        *pair("return (x @ y.t()).tril(len(y) - len(x))", "return (x @ y.t()).tril()", *TWO),
        "x=float32[",
    ),
    "iterator": (
        *pair("return [p.sum() for p in xs]", "[p.sum() for p in xs]\nreturn [p.sum() for p in xs]", function, "xs"),
        "an iterator",
    ),
    "generator": (
        *pair("return torch.rand(2, generator=source)", "return torch.rand(2)", function, "source=None"),
        "source=a generator",
    ),
    "statistics": (
        *pair("return len(net.state_dict())", "return len(list(net.parameters()))", function, "net: nn.Module"),
        "was",
    ),
    "far_from_zero": (*pair("return x.diff().float()", "return x.float().diff()"), "was"),
    "tidies_up": (
        *pair("try:\n    yield\nfinally:\n    net.train()", "yield\nnet.train()", context),
        "training",
    ),
    "hooks": (
        *pair("return self.fc(x)", "return nn.functional.linear(x, self.fc.weight, self.fc.bias)", layer),
        "self.fc is no longer called",
    ),
    "same_list": (*pair("return list(xs)", "return xs", function, "xs: list[int]"), "the same object as argument 1"),
    "after_updates": (*pair("self.total / max(self.rows, 1)", "self.means / max(self.calls, 1)", meter), "earlier:"),
    "strings": (*pair("return list(dict.fromkeys(xs))", "return sorted(set(xs))", function, "xs: list[str]"), "a.text"),
    "one_is_zero": (
        *pair("return 1 * (x.any() & y.any())", "return 1 * y.any()", *TWO),
        "x all zero",
    ),
    "swapped": (function("return x - y", "x, y"), function("return x - y", "y, x"), "was"),
    "autocast": (*pair("with torch.autocast('cpu', enabled=False):\n    return x @ x", "return x @ x"), "autocast"),
    "groups": (
        *(
            function(f"return x.unflatten(1, {sizes}).transpose(1, 2).flatten(1)", "x: torch.Tensor, n: int")
            for sizes in ("(n, -1)", "(-1, n)")
        ),
        "n=2",
    ),
    "integer_zeros": (*pair("return x + (1.0 if x.any() else 0)", "return x + (1.0 if x.any() else 0.0)"), "int64"),
    "exits": (*pair("return x + 1", "raise SystemExit(0)"), "SystemExit"),
    "prompts": (*pair("return x + 1", "input()\nreturn x + 1"), "does not return"),
    "accepts": (
        *pair("if x.dim() != 2:\n    raise ValueError\nreturn x + 1", "return x + 1"),
        "the new version does not",
    ),
    "bad_import": (function("return x + 1"), function("from torch import nope\nreturn x + 1"), "nope"),
    "absent_import": (function("return x + 1"), function("import absent\nreturn x + 1"), "absent"),
    "caller_rounds": (
        *pair(
            "return np.mean([x.sum(), x.max()])",
            "return torch.stack([x.sum(), x.max()]).mean()",
            called,
            "round(f(x), 2)",
        ),
        "round",
    ),
    "caller_views": (*pair("return (x.t() * 2).contiguous()", "return x.t() * 2", called, "f(x).view(-1)"), "strides"),
}
#: The versions, the verdict, and words of a note or of the reason.
OTHERS = {
    "caller_agrees": (
        *pair("return (x.t() * 2).contiguous()", "return x.t() * 2", called, "f(x).sum()"),
        Verdict.EQUAL,
        "none of its callers",
    ),
    "limit_moved": (
        *(
            "class f:\n    calls = 0\n    def step(self, x: torch.Tensor):\n"
            f"        if self.calls > {limit}:\n            x = -x\n        return x\n"
            for limit in (1000, 2000)
        ),
        Verdict.NOT_RUN,
        "differs on its own",
    ),
    "removed_unrun": (
        *pair("if x.dim() == 9:\n    x = -x\nreturn x + 1", "return x + 1"),
        Verdict.NOT_RUN,
        "reaches",
    ),
    "gpu_arm": (
        *(
            "class options:\n    gpu = False\n" + function(body)
            for body in (
                "if options.gpu:\n    y = torch.cuda.FloatTensor(1).zero_()\nelse:\n    y = torch.zeros(1)\nreturn y",
                "return torch.zeros(1)",
            )
        ),
        Verdict.EQUAL,
        "for the GPU did not run",
    ),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with verified(DIFFERING | OTHERS, tmp_path_factory.mktemp("counterexamples")) as found:
        yield found


@pytest.mark.parametrize("name", DIFFERING)
def test_a_difference_is_found_and_named(results, name):
    assert DIFFERING[name][2] in reason_with_input(results[name])
    assert results[name].verdict is Verdict.DIFFERS


@pytest.mark.parametrize("name", OTHERS)
def test_a_verdict_says_what_limits_it(results, name):
    assert OTHERS[name][3] in " ".join([reason_text(results[name]), *note_texts(results[name])])
    assert results[name].verdict is OTHERS[name][2]


@pytest.mark.parametrize("name", ["aliased", "zero_gradient", "constant", "large", "zero_row", "batch_of_one"])
def test_a_pasted_example_prints_what_was_promised(results, name, monkeypatch):
    example, printed = results[name].counterexample.example, []
    for text in DIFFERING[name][:2]:
        module = types.ModuleType(name)
        exec(IMPORTS + text, vars(module))
        monkeypatch.setitem(sys.modules, name, module)
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(example.code, {})
        printed.append(output.getvalue().strip())
    assert printed == [example.old_output, example.new_output] and printed[0] != printed[1]
    assert len(example.code.splitlines()) <= 8


def test_a_counterexample_is_shrunk(results):
    assert "x=float32[1, 2]" in reason_with_input(results["aliased"])
