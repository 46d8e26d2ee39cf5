import pytest

from helpers import ROOT, probed, project_of
from torchlift.analysis.infer.inference import Inference
from torchlift.api import Certainty, Kind


@pytest.mark.parametrize(
    ("body", "kinds"),
    [
        ("x = torch.ones(2)\nprobe(x.numpy() + 1)", Kind.ARRAY),
        ("x = torch.ones(2)\nif c:\n    x = x.numpy()\nprobe(x)", Kind.TENSOR | Kind.ARRAY),
        ("x = 1\nfor _ in c:\n    probe(x)\n    x = torch.ones(1)", Kind.NUMBER | Kind.TENSOR),
        (
            "x = 1\ntry:\n    x = [1]\n    x = torch.ones(1)\nexcept E:\n    probe(x)",
            Kind.NUMBER | Kind.SEQUENCE | Kind.TENSOR,
        ),
        ("def f(mask):\n    probe(mask)", Kind.UNKNOWN),
        ("def f(x):\n    probe(x)\n    x.unsqueeze(0)", Kind.TENSOR),
        ("def f(x):\n    if torch.is_tensor(x):\n        x = x.numpy()\n        return\n    probe(x)", Kind.UNKNOWN),
        ("def f(x: torch.Tensor | None):\n    if x is None:\n        return\n    probe(x)", Kind.TENSOR),
        ("def f(x: torch.Tensor = None):\n    probe(x)", Kind.TENSOR | Kind.NONE),
        ("def f(x):\n    probe(x)\nf(np.ones(1))\ntorch.compile(f)(torch.ones(1))", Kind.TENSOR | Kind.ARRAY),
        ("def f(x: torch.Tensor):\n    probe(x.shape[:1] + (4,))", Kind.SIZE),
        ("def f(x: torch.Tensor):\n    probe(tuple(x.shape))", Kind.SEQUENCE),
        ("def f(x: np.ndarray):\n    probe(x.shape)", Kind.SEQUENCE),
        ("def f(x: np.ndarray):\n    probe(x[0])", Kind.ARRAY | Kind.NUMBER),
        ("xs = []\nxs.append(torch.ones(1))\nprobe(xs[0])", Kind.TENSOR),
        ("def g(n):\n    return g(n - 1) if n else torch.ones(1)\nprobe(g(3))", Kind.TENSOR),
        ("for x, y in torch.utils.data.DataLoader(d):\n    probe(x * 2)", Kind.TENSOR),
        ("class L(torch.utils.data.DataLoader):\n    pass\nfor x in L(d):\n    probe(x)", Kind.BATCH),
        ("class L(torch.utils.data.DataLoader):\n    __iter__ = g\nfor x in L(d):\n    probe(x)", Kind.UNKNOWN),
        ("p.add_argument('--n-runs', type=int)\nargs = p.parse_args()\nprobe(args.n_runs)", Kind.NUMBER),
        ("x = 1\ndef g():\n    global x\n    x = [1]\nprobe(x)", Kind.NUMBER | Kind.SEQUENCE),
        ("x = [1]\n[probe(x) for x in range(2)]", Kind.NUMBER),
        ("def f(x):\n    probe(x.sin())", Kind.TENSOR),
        ("def f(x, y):\n    probe(x.matmul(y))", Kind.TENSOR),
        ("def f(x):\n    probe(x.logsumexp(-1))", Kind.TENSOR),
        ("def f(xp, x):\n    probe(xp.sin(x))", Kind.UNKNOWN),
        ("def f(xp, x):\n    probe(xp.matmul(x, x))", Kind.UNKNOWN),
        ("def f(xp, x):\n    probe(xp.nanmean(x))", Kind.UNKNOWN),
        ("def f(xp, x):\n    probe(xp)\n    xp.permute(xp.asarray(x), (1, 0))", Kind.UNKNOWN),
        ("def f(rng, n, p):\n    probe(rng.multinomial(n, p))", Kind.UNKNOWN),
        ("def f(p):\n    probe(np.random.default_rng().multinomial(3, p))", Kind.UNKNOWN),
    ],
)
def test_kinds(body, kinds):
    assert probed(body).kinds == kinds


def test_evidence_crosses_files_and_is_only_likely():
    caller = "import torch as t\nfrom a import Net\nnet = Net(3).cuda()\nnet(t.ones(2, 3).long())"
    body = """
        class Net(nn.Module):
            def __init__(self, n):
                self.n = n
            def forward(self, x):
                probe(x[: self.n])
    """
    value = probed(body, main=caller)
    assert (value.kinds, value.dtype, value.rank, value.certainty) == (Kind.TENSOR, "int64", 2, Certainty.LIKELY)


@pytest.mark.parametrize(
    ("steps", "grad"),
    [
        ("pass", False),
        ("x += 1", False),
        ("x.data.copy_(w)", False),
        ("x += w", True),
        ("x[0] = w", True),
        ("row = x[0]; row.copy_(w)", True),
        ("x.requires_grad = True", True),
        ("unknown(x)", True),
        ("pair = (x, 1); pair[0].add_(w)", True),
        ("fill(x, w)", True),
        ("read(x)", False),
        ("torch.add(w, w, out=x)", True),
    ],
)
def test_a_constant_can_be_written_into_a_graph(steps, grad):
    helpers = "def fill(a, b):\n    a[0] = b\ndef read(a):\n    return a.sum()\n"
    assert probed(f"{helpers}def f(w: torch.Tensor):\n    x = torch.zeros(2)\n    {steps}\n    probe(x)").grad is grad


@pytest.mark.parametrize(
    ("expression", "dtype", "rank"),
    [
        ("x > 0", "bool", None),
        ("(x > 0).sum()", "int64", 0),
        ("(x > 0).sum(**options)", "int64", None),
        ("np.random.rand(*x.shape)", None, None),
        ("np.mean(np.zeros(3), **options)", None, None),
        ("np.zeros(3).sum(**options)", None, None),
        ("x * 0.5", "floating", None),
        ("x * 2", None, None),
        ("x.view(2, -1).long()[0]", "int64", 1),
        ("x.nonzero().flatten()", "int64", 1),
        ("nn.MSELoss()(x, x)", "floating", 0),
        ("nn.MSELoss(reduce=False)(x, x)", "floating", None),
    ],
)
def test_dtype_and_rank(expression, dtype, rank):
    value = probed(f"def f(x: torch.Tensor):\n    probe({expression})")
    assert (value.dtype, value.rank) == (dtype, rank)


@pytest.mark.parametrize(
    ("library", "kinds"),
    [
        ("table = torch.ones(1)", Kind.TENSOR),
        ("table = torch.ones(1)\n__all__ = ['table']", Kind.TENSOR),
        ("table = torch.ones(1)\n__all__ = ['other']", Kind.UNKNOWN),
        ("table = torch.ones(1)\n__all__ = ['other']\n__all__ += ['table']", Kind.TENSOR),
        ("from deeper import*", Kind.NUMBER),
    ],
)
def test_names_come_through_star_imports(library, kinds):
    files = {"library": f"import torch\n{library}\n", "deeper": "table = 1\n"}
    assert probed("from library import *\nprobe(table)", **files).kinds == kinds


def test_a_cycle_that_does_not_settle_is_given_up_once(monkeypatch):
    """Each round carries the tensor one name further, and there are more names than rounds."""
    steps = [f"    v{n} = v{n + 1} if c else v{n - 1}" for n in range(1, 12)]
    lines = ["import torch", "v0 = torch.ones(1)", "v12 = 1", "for _ in c:", *steps, *["    f(v1)"] * 3]
    project = project_of({"a.py": "\n".join(lines)})
    first, second, third = (call.args[0] for call in project.load(ROOT / "a.py").calls["f"])
    inference, visited = Inference(project), []
    assert inference.value(first).kinds is Kind.UNKNOWN
    assert inference.value(second).may_be(Kind.UNKNOWN)
    by_form = inference._by_form
    monkeypatch.setattr(inference, "_by_form", lambda node: visited.append(node) or by_form(node))
    assert inference.value(third).may_be(Kind.UNKNOWN)
    assert visited == [third]


def test_a_name_that_is_imported_many_times_is_followed_once():
    project = project_of({"a.py": "import torch\n" * 3 + "f(torch.ones)"})
    argument = project.load(ROOT / "a.py").calls["f"][0].args[0]
    assert Inference(project).names.origins(argument) == ["torch.ones"]


@pytest.mark.parametrize(
    ("use", "kinds"),
    [
        ("y = g(torch.ones(1))\nother(y)", Kind.TENSOR),
        ("h = torch.compile(g)\nh(torch.ones(1))", Kind.TENSOR),
        ("g(torch.ones(1))\nother(g)", Kind.TENSOR | Kind.UNKNOWN),
        ("g(torch.ones(1))\nh = g\nother(h)", Kind.TENSOR | Kind.UNKNOWN),
    ],
)
def test_a_function_is_followed_through_its_holders_but_not_its_results(use, kinds):
    assert probed(f"def g(x):\n    probe(x)\n{use}").kinds == kinds


@pytest.mark.parametrize(("bindings", "kinds"), [(64, Kind.NUMBER), (65, Kind.UNKNOWN)])
def test_a_name_with_very_many_values_is_not_followed(bindings, kinds):
    assert probed("size = 1\n" * bindings + "def f():\n    probe(size)").kinds == kinds


@pytest.mark.parametrize(
    ("body", "kinds"),
    [
        ("x = 1\nx = [1]\nprobe(x)\nx = 'a'", Kind.SEQUENCE),
        ("x = 1; probe(x); x = 'a'", Kind.NUMBER),
        ("x = 1\nif c:\n    x = [1]\nif d:\n    probe(x)\nx = 'a'", Kind.NUMBER | Kind.SEQUENCE),
        ("x = 1\nfor _ in c:\n    probe(x)\n    x = [1]\nx = 'a'", Kind.NUMBER | Kind.SEQUENCE),
        ("x = 1\nif c:\n    x = None\nassert x is not None\nprobe(x)", Kind.NUMBER),
    ],
)
def test_a_scope_of_very_many_names_is_followed_like_any_other(body, kinds):
    others = "".join(f"other{number} = 0\n" for number in range(300))
    assert probed(others + body).kinds == probed(body).kinds == kinds


@pytest.mark.parametrize(
    "text",
    [
        "class A:\n  def expand(self, a, b): ...\n  def f(self, x, y):\n    self.expand(x, y)\n    probe(y)",
        "def zeros(a, b): ...\ndef f(x, y):\n    zeros(x, y)\n    probe(y)",
        "def view(shape): ...\ndef f(x, y):\n    view((x, y))\n    probe(y)",
    ],
)
def test_a_projects_own_function_need_not_take_sizes_whatever_its_name(text):
    assert not probed(text).probably(Kind.NUMBER)
