"""Puts a pattern into a program: what comes before it, who calls it, and what is done with its result."""

from __future__ import annotations

import random
import re
from dataclasses import dataclass

from generated.pattern import Filling, Pattern
from generated.patterns import COMMON_GAPS

_IMPORTS = {
    "collections.": "import collections",
    "logging.": "import logging",
    "math.": "import math",
    "random.": "import random",
    "warnings.": "import warnings",
    "np.": "import numpy as np",
    "torch.": "import torch",
    "F.": "import torch.nn.functional as F",
    "nn.": "from torch import nn",
    "Variable": "from torch.autograd import Variable",
}
_BEFORE = [
    *[""] * 5,
    "x = x * 2",
    "x = x + y",
    "x = x.clone()",
    "x = x.sigmoid()",
    "x = x.tanh()",
    "x = x.float()",
    "x = x.double()",
    "x = x.nan_to_num().long()",
    "x = x.detach()",
    "x = x.contiguous()",
    "x = x.t().contiguous().t()",
    "x = x[:]",
    "y = y.detach()",
    "y = y.double()",
    "x, y = x.float(), y.float()",
    "x = x * 2\ny = x * y",
]
_ALIASES = [*[""] * 6, "kept = x", "kept = x[0]"]
_AFTER = [
    *["return out"] * 6,
    "return out, x",
    "return out * y",
    "return out + x.sum()",
    "return out * y.sum()",
    "return out.sum()",
    "return out.view(-1)",
    "return out.exp() + 1",
    "return out.float().mean().item()",
    "return {'result': out}",
    "return torch.stack([out, out])",
    "return [out]",
    "out += 1\nreturn out, x",
    "out.mul_(2)\nreturn out, y",
    "total = out * y\nx.detach().add_(1)\nreturn total, out",
]
_FUNCTION = """
def run(x: torch.Tensor, y: torch.Tensor):
    $before
    $pattern
    $after
"""
_WITH_CALLER = """
def compute($parameters):
    $pattern
    $handed_back


def run(x: torch.Tensor, y: torch.Tensor):
    $before
    out = compute(x, y)
    $after
"""
_NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(4, 4)
        self.second = nn.Linear(4, 4)
"""
_MODULE = f"""{_NET}
    def forward(self, x, y):
        $layers
        $before
        $pattern
        $after
"""
_MODULE_WITH_HELPER = f"""{_NET}
    def compute(self, $parameters):
        $pattern
        $handed_back

    def forward(self, x, y):
        $layers
        $before
        out = self.compute(x, y)
        $after
"""
_HOSTS = [_FUNCTION, _FUNCTION, _WITH_CALLER, _MODULE, _MODULE_WITH_HELPER]
_HOST_GAPS = {
    "parameters": ["x, y", "x: torch.Tensor, y: torch.Tensor"],
    "layers": ["x, y = self.first(x), self.second(y)", "x = self.first(x)", "y = self.second(y)"],
}


@dataclass(frozen=True)
class Program:
    """A file with a function `run(x, y)`, or a module `Net` that takes the same."""

    rule: str
    text: str
    #: What the text is compared with: itself, or where it raises today, its meaning in today's spelling.
    meant: str


def program_around(pattern: Pattern, chance: random.Random) -> Program:
    host, before, alias = chance.choice(_HOSTS), chance.choice(_BEFORE), chance.choice(_ALIASES)
    after = chance.choice(_AFTER)
    if alias:
        before, after = f"{before}\n{alias}", f"{after}, kept"
    returns = pattern.body.rpartition("\n")[2].startswith("return")
    surroundings = {
        "pattern": [pattern.body],
        "before": [before],
        "after": ["" if returns and host in (_FUNCTION, _MODULE) else after],
        "handed_back": ["" if returns else "return out"],
    }
    filling = Filling({**COMMON_GAPS, **_HOST_GAPS, **surroundings, **pattern.gaps}, chance)
    whole = f"{pattern.above}\n\n{host}"
    return Program(pattern.rule, _as_file(filling.old(whole)), _as_file(filling.meant(whole)))


def _as_file(text: str) -> str:
    imports = [line for name, line in _IMPORTS.items() if re.search(rf"(?<![\w.]){re.escape(name)}", text)]
    # An empty filling leaves its line's indentation behind.
    body = re.sub(r"^ +\n", "", text, flags=re.MULTILINE).strip("\n")
    return "\n".join(imports) + "\n\n\n" + body + "\n"
