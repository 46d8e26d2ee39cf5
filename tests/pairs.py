"""Writes small functions in two versions, and verifies each pair when a test first asks for it."""

from contextlib import contextmanager

from helpers import IMPORTS, project_of
from torchlift.verify import Options, Verifier


def function(body, parameters="x: torch.Tensor"):
    return f"def f({parameters}):\n    " + body.replace("\n", "\n    ") + "\n"


def layer(body):
    start = "class f(nn.Module):\n    def __init__(self, width):\n        super().__init__()\n"
    start += "        self.fc = nn.Linear(width, width)\n        self.register_buffer('seen', torch.ones(width))\n"
    return start + "    def forward(self, x):\n        " + body.replace("\n", "\n        ") + "\n"


def pair(old, new, make=function, *more):
    return make(old, *more), make(new, *more)


class Results(dict):
    """By the name of a case, which starts with its two versions. It has one changed function."""

    def __init__(self, verifier, root, cases):
        self.verifier, self.root, self.cases = verifier, root, cases

    def __missing__(self, name):
        old, new = (project_of({f"{name}.py": IMPORTS + text}, self.root) for text in self.cases[name][:2])
        [self[name]] = self.verifier.verify(old, new, [self.root / f"{name}.py"])
        return self[name]


@contextmanager
def verified(cases, root):
    with Verifier(root, Options(device="cpu", jobs=1)) as verifier:
        yield Results(verifier, root, cases)
