"""The code that the self-test works on."""

from __future__ import annotations

from typing import NamedTuple

_IMPORTS = "import numpy as np\nimport torch\nfrom torch import nn\nfrom torch.autograd import Variable\n"


class Sample(NamedTuple):
    title: str
    text: str
    #: What must be in the text once it is migrated.
    wanted: str


MIGRATED = {
    "legacy_noise.py": Sample(
        "`Variable` and `FloatTensor`",
        _IMPORTS
        + """
def sample(mean: torch.Tensor, log_variance: torch.Tensor):
    spread = (0.5 * log_variance).exp()
    if spread.is_cuda:
        noise = torch.cuda.FloatTensor(spread.size()).normal_()
    else:
        noise = torch.FloatTensor(spread.size()).normal_()
    return mean + Variable(noise) * spread
""",
        "torch.randn_like(spread)",
    ),
    "lost_write.py": Sample(
        "a write that is lost on a mask's copy",
        _IMPORTS
        + """
def scaled(table: torch.Tensor):
    spread = table.std(dim=0)
    spread[spread < 0.5].fill_(1.0)
    return table / spread
""",
        "torch.where(",
    ),
    "numpy_mean.py": Sample(
        "NumPy on tensors",
        _IMPORTS
        + """
def error(x: torch.Tensor, y: torch.Tensor):
    return np.mean(np.abs(x.sigmoid() - y))
""",
        ".mean()",
    ),
    "mixed_precision.py": Sample(
        "a function under autocast",
        _IMPORTS
        + """
def energy(x: torch.Tensor):
    weights = Variable(x.new_ones(x.size(-1), 8)) / 3
    with torch.autocast(x.device.type, torch.bfloat16):
        hidden = (x @ weights).tanh() * 1.7 + 0.3
    return hidden.float().square().sum()
""",
        "weights = x.new_ones(",
    ),
}
OPERATOR = Sample(
    "a custom operator's fake kernel",
    _IMPORTS
    + """
@torch.library.custom_op("selftest::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return torch.cat([x, x])


def doubled(x: torch.Tensor):
    return twice(x.detach()) + 1
""",
    "register_fake",
)


class Planted(NamedTuple):
    title: str
    right: str
    wrong: str

    def text(self, *, is_wrong: bool) -> str:
        return f"{_IMPORTS}\ndef f(x: torch.Tensor):\n    return {self.wrong if is_wrong else self.right}\n"


PLANTED = {
    "value.py": Planted("another value", "x.float().std()", "x.float().std(correction=0)"),
    "gradient.py": Planted("another gradient", "x * x.detach()", "x * x"),
    "write.py": Planted("a write to an argument", "x.add(1)", "x.add_(1)"),
    # On the CPU alone, these two are the same.
    "placement.py": Planted(
        "a tensor left on the CPU",
        "x + torch.ones(x.shape, dtype=x.dtype, device=x.device)",
        "x + torch.ones(x.shape, dtype=x.dtype)",
    ),
}

#: Its argument is the device.
TRAINING = """\
import sys

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(64, 256), nn.Linear(256, 8)

    def forward(self, x):
        hidden = self.first(x)
        return self.second(hidden * hidden.sigmoid() + 0.1 * hidden.tanh())


device = sys.argv[1]
net = Net().to(device)
optimiser = torch.optim.SGD(net.parameters(), lr=0.05)
for step in range(4):
    x = torch.randn(128, 64).to(device)
    with torch.autocast(device, torch.bfloat16):
        y = net(x)
    loss = (y.float() - x[:, :8]).square().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
"""
