"""The api rules' output, against what the removed functions computed."""

import numpy as np
import pytest
import torch

from helpers import IMPORTS, findings, fixed, fixed_function, load, rewrite_files, run, source, write_files

A = torch.tensor([[4.0, 1.0, 0.5], [9.0, 3.0, 0.25], [7.0, 8.0, 5.0]], dtype=torch.float64)
B = torch.tensor([[1.0, 2.0], [0.0, 1.0], [3.0, -1.0]], dtype=torch.float64)
UPPER = np.triu(A) + np.triu(A, 1).T
SPECTRUM = np.fft.rfft(A)
#: An old expression, and its old value. `a` is not symmetric, so that the triangle shows.
OLD_MEANINGS = {
    "torch.solve(b, a)[0]": np.linalg.solve(A, B),
    "torch.gesv(b, a)[0]": np.linalg.solve(A, B),
    "torch.lstsq(b, a).solution": np.linalg.solve(A, B),
    "torch.symeig(a)[0]": np.linalg.eigvalsh(UPPER),
    "torch.symeig(a, eigenvectors=True, upper=False)[0]": np.linalg.eigvalsh(A, "L"),
    "torch.potrf(a @ a.t())": np.linalg.cholesky(A @ A.T).T,
    "torch.svd(b)[1]": np.linalg.svd(B, compute_uv=False),
    "torch.trtrs(b, a)[0]": np.linalg.solve(np.triu(A), B),
    "torch.triangular_solve(b, a, transpose=True)[0]": np.linalg.solve(np.triu(A).T, B),
    "torch.matrix_rank(a)": 3,
    "torch.chain_matmul(a, a, b)": A @ A @ B,
    "torch.range(0, 3)": [0.0, 1.0, 2.0, 3.0],
    "torch.rfft(a, 1)": np.stack([SPECTRUM.real, SPECTRUM.imag], -1),
    "torch.irfft(torch.rfft(a, 1), 1, signal_sizes=(3,))": A,
    "torch.add(a, 2, a.t())": A + 2 * A.T,
    "torch.addmm(2, b, a, b)": 2 * B + A @ B,
    "a.addcmul(0.5, a, a)": A + 0.5 * A * A,
    "nn.functional.l1_loss(a, a.t(), size_average=False)": (A - A.T).abs().sum(),
    "nn.functional.softmax(a[None].expand(2, 3, 3))": np.full((2, 3, 3), 0.5),
    "np.zeros(2, np.float).itemsize": 8,
}


@pytest.mark.parametrize("expression", OLD_MEANINGS)
def test_the_fix_has_the_old_meaning_and_no_warning(expression, recwarn):
    f = fixed_function(f"def f(a: torch.Tensor, b: torch.Tensor):\n    return {expression}\n")
    np.testing.assert_allclose(f(A, B), OLD_MEANINGS[expression], atol=1e-9)
    assert not recwarn.list


def test_a_function_with_state_is_converted_along_with_its_callers_in_other_files():
    files = {
        "flip.py": IMPORTS
        + source("""
            class Flip(torch.autograd.Function):
                def __init__(self, weight):
                    self.weight = weight

                def forward(self, x):
                    return x.view_as(x)

                def backward(self, grad):
                    return grad * -self.weight
        """),
        "net.py": "from flip import Flip as Reverse\ndef f(x):\n    return Reverse(3)(x)\n",
    }
    texts = {name: result.text for name, result in rewrite_files(files).items()}
    f = load(texts["flip.py"] + texts["net.py"].replace("from flip import Flip as Reverse", "Reverse = Flip"))["f"]
    x = torch.ones(2, requires_grad=True)
    f(x).sum().backward()
    assert x.grad.tolist() == [-3, -3]


def test_a_pickled_model_is_never_given_weights_only():
    text = "def f(path):\n    return torch.load(path).eval()\n"
    assert fixed(text) == text and findings(text) == [("api-checkpoint", "manual")]


@pytest.mark.parametrize(("version", "argument"), [("1.1", "align_corners=True"), ("1.5", "align_corners=False")])
def test_the_version_decides_a_default_that_changed(here, version, argument):
    write_files(here, {"a.py": IMPORTS + "y = nn.functional.grid_sample(x, grid)\n"})
    run("fix", "--repair", "--from-torch", version)
    assert (here / "a.py").read_text().endswith(f"grid_sample(x, grid, {argument})\n")


def test_the_version_is_suggested_from_the_requirements_and_not_assumed(here):
    text = IMPORTS + "y = nn.functional.grid_sample(x, grid)\n"
    write_files(here, {"a.py": text, "requirements.txt": "torch==1.1.0\n"})
    assert "--from-torch 1.1" in run("fix", "--repair").stdout
    assert (here / "a.py").read_text() == text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Fn(2)(\n    x,  # first\n    y  # second\n)", "Fn.apply(\n    x,  # first\n    y, 2  # second\n)"),
        ("Fn(2)(x,  # first\n          y)", "Fn.apply(x,  # first\n             y, 2)"),
    ],
)
def test_a_call_of_several_lines_keeps_its_lines_and_comments(before, after):
    start = "class Fn(torch.autograd.Function):\n    @staticmethod\n    def forward(ctx, x, y, n): ...\nz = "
    assert fixed(f"{start}{before}\n") == f"{start}{after}\n"


@pytest.mark.parametrize(
    ("test", "count"),
    [("torch.__version__ < '0.4'", 0), ("not hasattr(nn.init, 'normal_')", 0), ("IS_OLD", 0), ("version == 1", 1)],
)
def test_a_call_that_is_chosen_by_the_librarys_version_stays(test, count):
    text = f"IS_OLD = torch.__version__[0] == '0'\ndef f(w, version):\n    if {test}:\n        nn.init.normal(w)\n"
    assert findings(text) == [("api-rename", "safe")] * count


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("custom_fwd(cast_inputs=torch.half)", 'custom_fwd(cast_inputs=torch.half, device_type="cuda")'),
        ("custom_fwd()", 'custom_fwd(device_type="cuda")'),
        ("custom_bwd", 'custom_bwd(device_type="cuda")'),
    ],
)
def test_an_amp_decorator_is_told_its_device(old, new):
    function = "def f(ctx):\n    return ctx\n"
    assert fixed(f"@torch.cuda.amp.{old}\n{function}") == f"@torch.amp.{new}\n{function}"


def test_a_quotient_that_is_an_index_only_in_a_branch_is_a_repair():
    text = """
        def f(x: torch.Tensor, pick):
            row = x.argmax() / 4
            if pick:
                return x[row]
            return x * row
    """
    assert findings(text) == [("api-changed-default", "repair")]


def test_autocast_does_not_inherit_another_dtype():
    function = fixed_function("""
        def f(x: torch.Tensor):
            with torch.autocast("cpu", torch.float16), torch.cpu.amp.autocast():
                return x @ x
    """)
    assert function(torch.eye(2)).dtype == torch.bfloat16


def test_a_spectrum_can_still_be_viewed():
    function = fixed_function("def f(x: torch.Tensor):\n    return torch.rfft(x.t(), 2, onesided=False).view(-1)\n")
    spectrum = np.fft.fft2(A.T)
    np.testing.assert_allclose(function(A), np.stack([spectrum.real, spectrum.imag], -1).flatten(), atol=1e-9)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("x.add(torch.rand(()).item(), torch.rand(3))", ["unsafe"]),
        ("torch.triangular_solve(torch.randn_like(x), torch.rand_like(x))[0]", ["unsafe"]),
        ("x.add(0.5, torch.rand(3))", ["safe"]),
        ("torch.utils.checkpoint.checkpoint_sequential(layers, 2, x, False)", []),
        ("models.detection.backbone_utils.resnet_fpn_backbone(backbone_name='resnet50', pretrained=True)", ["manual"]),
        ("layers.add_('loss', x)\nclass Meter:\n    def add_(self, name, value): ...", []),
    ],
)
def test_a_call_is_safe_to_respell_only_if_it_keeps_its_meaning(call, expected):
    text = f"from torchvision import models\ndef f(x: torch.Tensor, layers):\n    y = {call}\n"
    assert [kind for name, kind in findings(text) if name.startswith("api")] == expected


def test_a_rename_keeps_the_way_that_the_user_reached_the_package():
    body = "def f(m):\n    torch.nn.utils.clip_grad_norm(m.parameters(), 1)\n"
    assert fixed(body) == body.replace("norm", "norm_")
