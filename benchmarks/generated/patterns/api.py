"""Removed and deprecated calls. What a removed one meant is spelled otherwise than the rule spells it."""

from generated.pattern import Pattern

#: Well conditioned, and not symmetric: a routine that reads one triangle shows which.
_MATRIX = "a = (x.t() @ y).double().tanh().nan_to_num() + 5 * torch.eye(4)\nb = y.double().t().tanh().nan_to_num()"
_CLIP = """
class Clip(torch.autograd.Function):
    def __init__(self, limit=0.6):
        self.limit = limit

    def forward(self, x):
        return x * 2

    def backward(self, grad):
        return grad.clamp(-self.limit, self.limit)
"""
_CLIP_MEANT = """
def Clip(limit=0.6):
    class Bound(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: grad.clamp(-limit, limit))

    return Bound.apply
"""

PATTERNS = [
    Pattern("api-advice", "out = $call", call=["torch.log(1 + x.exp())", "torch.exp(x) - 1", "torch.norm(x) * y"]),
    Pattern(
        "api-amp",
        "with torch.$device.amp.autocast($given):\n    out = x @ y.t()",
        device=["cuda", "cpu"],
        given=["", "False", "enabled=True", "True, torch.bfloat16"],
    ),
    Pattern(
        "api-amp",
        """
        with torch.autocast("cpu", torch.float16), torch.cpu.amp.autocast($given):
            out = x.float() @ y.float().t()
        """,
        given=["", "False", "cache_enabled=False"],
    ),
    Pattern(
        "api-attribute",
        "out = x.clone()\n$statement",
        statement=[
            # It raised on a source of another dtype, where an assignment converts a single element.
            ("out.masked_copy_(y > 0, y.type_as(x))", "out[y > 0] = y.type_as(x).flatten()[: (y > 0).sum()]"),
            "out.require_grad = False",
        ],
    ),
    Pattern(
        "api-changed-default",
        "best = x.flatten().argmax()\n$use",
        use=[
            ("out = y[best / 4]", "out = y[best // 4]"),
            ("best /= 4\nout = y[best]", "out = y[best // 4]"),
            ("row = best / x.size(1)\nout = y[row] * row", "row = best // x.size(1)\nout = y[row] * row"),
            "row = best / 4\nif x.dim() == 3:\n    y = y[row]\nout = y * row",
            "out = F.grid_sample(x[None, None], y.view(1, -1, 2, 2).tanh())",
        ],
    ),
    Pattern(
        "api-explicit-argument",
        "out = $call",
        call=[
            "F.$softmax($ranked)",
            "F.$softmax($ranked)",
            "torch.meshgrid(x[0], x[:, 0])[0] + 1",
            "F.upsample_bilinear(x[None, None], scale_factor=2)",
            "F.upsample_nearest(x[None, None], (3, 5))",
            "torch.utils.checkpoint.checkpoint(torch.sin, x)",
            "torch.utils.checkpoint.checkpoint_sequential([torch.sin, torch.cos], 2, x, False)",
        ],
        softmax=["softmax", "log_softmax", "softmin"],
        ranked=["x", "x.reshape(-1)", "x.reshape(2, -1)", "x.reshape(2, 2, -1)", "x.reshape(1, 2, 2, -1)", "x.sum(0)"],
        above="import torch.utils.checkpoint",
    ),
    Pattern(
        "api-fft",
        "z = x.double().tanh().nan_to_num()\nout = $call",
        call=[
            ("torch.rfft(z, 1)", "pairs(torch.fft.fft(z)[:, :3])"),
            ("torch.rfft(z, 2, onesided=False)", "pairs(torch.fft.fft(torch.fft.fft(z), dim=0))"),
            ("torch.rfft(z, 1, normalized=True)", "pairs(torch.fft.fft(z)[:, :3]) / 2"),
            # Not `z` itself: a transform spreads a NaN in the gradient along its row.
            (
                "torch.irfft(torch.rfft(z, 1), 1, signal_sizes=(4,))",
                "torch.fft.ifft(torch.fft.fft(z)).real.contiguous()",
            ),
            ("torch.ifft(torch.fft(z.reshape(-1, 2), 1), 1)", "z.reshape(-1, 2).clone()"),
        ],
        above="def pairs(z):\n    return torch.stack([z.real, z.imag], -1)",
    ),
    Pattern(
        "api-function-instance",
        "$use",
        above="$definition",
        definition=[(_CLIP.strip(), _CLIP_MEANT.strip())],
        use=[
            "out = Clip(0.7)(x)",
            "out = Clip()(x) + Clip(limit=0.55)(y)",
            "clip = Clip(0.8)\nout = clip(x) * clip(y)",
        ],
    ),
    Pattern(
        "api-import",
        "$imported\nout = x.clamp(max=inf) * isinstance($tested, kinds)",
        imported=[
            (
                "from torch._six import inf, string_classes as kinds",
                "inf, kinds = float('inf'), (str, bytes)",
            ),
            (
                "from collections import Iterable as kinds\nfrom torch._six import inf",
                "from typing import Iterable as kinds\ninf = float('inf')",
            ),
        ],
        tested=["x", "'text'", "b''", "1"],
    ),
    Pattern(
        "api-linalg",
        f"{_MATRIX}\n$call",
        call=[
            ("out, _ = torch.solve(b, a)", "out, _ = torch.linalg.solve_ex(a, b)"),
            ("out = torch.gesv(b, a)[0] + 1", "out = (a.inverse() @ b).mT.contiguous().mT + 1"),
            ("out = torch.lstsq(b, a)[0][:4].sum()", "out = (a.inverse() @ b).sum()"),
            ("out = torch.symeig(a.detach())[0]", "a = a.detach()\nout = torch.linalg.eigh(a.t())[0]"),
            ("out = torch.matrix_rank(a)", "out = (torch.linalg.svdvals(a) > 1e-9).sum()"),
            "u, s, v = torch.svd(a)\nout = u @ v.t() * s",
            "out = torch.svd(b.detach())[1]",
            "_, _, out = torch.svd(a.detach())",
            "out = torch.qr(a)[0]",
            "out = torch.qr(b.detach(), some=False)[0]",
            "out = torch.cholesky(a @ a.t())",
            "out = torch.cholesky(a @ a.t(), upper=True)",
            "out = torch.triangular_solve(b, a, $flag, $flag2)[0]",
            "out = torch.lu_solve(b, *torch.lu(a))",
            "out = torch.chain_matmul(a, a, b)",
            "out = torch.triangular_solve(torch.randn_like(b), a + torch.rand_like(a))[0]",
        ],
        flag=["True", "False"],
        weight=2,
    ),
    Pattern(
        "api-no-equivalent",
        "layer = nn.utils.weight_norm(nn.Linear(4, 4))\nout = layer(x.float()) + layer.weight_g.sum()",
    ),
    Pattern(
        "api-old-function",
        "out = Clip($limit)(x) * y",
        above="$definition",
        definition=[(_CLIP.strip(), _CLIP_MEANT.strip())],
        limit=["", "0.1", "limit=2"],
    ),
    Pattern(
        "api-positional-scalar",
        "out = $call",
        call=[
            "x.add($number, y)",
            "x.clone().sub_($number, y)",
            "torch.add(x, $number, y)",
            "x.addcmul($number, x, y)",
            "x.clone().addcdiv_($number, y, y * y + 1)",
            "(x @ y.t()).addmm($number, x, y.t())",
            "(x @ y.t()).addmm_($number, $number2, x, y.t())",
            "torch.addmm($number, x @ y.t(), $number2, x, y.t())",
            "x.add(y.detach().max(), y)",
            "x.add(torch.rand(()).item(), torch.rand(4))",
        ],
    ),
    Pattern(
        "api-pretrained",
        "out = x * y, torchvision.models.resnet50($given)",
        above="import torchvision",
        given=["pretrained=True", "pretrained=False", "True", "pretrained=len(x) > 1"],
    ),
    Pattern(
        "api-range",
        "out = y.sum() + torch.range($bounds)$cast",
        bounds=[
            "0, 3",
            "1, len(x)",
            "0, x.size(1) - 1",
            "0, 5, 2",
            "0, 2.5",
            "0, len(x) / 2",
            "0, x.sigmoid().max() * 3",
        ],
        cast=["", ".long()"],
    ),
    Pattern(
        "api-reduction",
        "out = $loss",
        loss=["F.$function(x, y, $flags)", "nn.$module($flags)(x, y)"],
        function=["mse_loss", "l1_loss", "smooth_l1_loss"],
        module=["MSELoss", "L1Loss"],
        flags=[
            "size_average=False",
            "reduce=False",
            "False",
            "None, False",
            "size_average=True, reduction='sum'",
            "size_average=len(x) > 1",
            "size_average=False, reduce=len(x) > 1",
        ],
    ),
    Pattern(
        "api-rename",
        "$use",
        use=[
            "out = F.sigmoid(x) * F.tanh(y)",
            "out = F.upsample(x[None], scale_factor=2)",
            "out = nn.init.xavier_uniform(torch.empty(4, 4)).sum(0) + x",
            "out = nn.init.constant(x.detach().clone(), $number)",
            "out = torch.ger(x[0], y[0])",
            ("out = x + torch.tensor(np.ones(4, np.float))", "out = x + torch.ones(4).double()"),
            ("out = x.clamp(max=np.Inf) * isinstance(x, collections.Sized)", "out = x.clamp(max=math.inf) * True"),
        ],
    ),
]
