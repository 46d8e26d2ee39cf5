"""Source files that grow in one direction. Each function takes the number of branches, levels or items."""

from collections.abc import Callable, Sequence
from textwrap import indent

Shape = Callable[[int], str]

HEAD = "import numpy as np\nimport torch\nimport torch.nn as nn\nfrom torch.autograd import Variable\n\n"
HEAD += "cuda = torch.cuda.is_available()\nTensor = torch.cuda.FloatTensor if cuda else torch.FloatTensor\n\n"
#: What a branch does. `{n}` is its number.
BODIES = {
    "plain": "x = x * {n}",
    "fixes": "x = Variable(torch.zeros({n}, 2)) + x.data",
    "names": "y{n} = Variable(torch.FloatTensor({n}, 2).zero_())\nx = x + y{n}.mean()",
    "writes": "x.data.add_({n})\nprint(np.mean(x), x.data[0])",
    "aliases": "x = Variable(Tensor(np.ones({n})), requires_grad=False).cuda()",
    "volatile": "y = Variable(x, volatile=True)\nprint(model(y))",
    "returns": "return Variable(x.data * {n})",
    "Python 2": "print x.data[0], {n}\nfor i in xrange({n}):\n    x = x + len(map(str, range(i))) / 2\n",
}
#: Bodies in which all branches read or write one value, with the line that makes it.
SHARED = {
    "one mask": ("mask = (x > 0).byte()", "x[mask].fill_({n})"),
    "one mask, inverted": ("mask = (x > 0).byte()", "mask = 1 - mask\nx = x.masked_fill(mask, {n})"),
    "one loss": ("loss = model(x)", "loss = loss + criterion(x, {n})\nprint(loss.data[0])"),
    "one number": ("rate = np.sqrt(2)", "rate = rate * np.exp({n})"),
    "one noise": ("noise = x", "noise = noise + Variable(torch.FloatTensor(x.size()).normal_()) * {n}"),
    "one total": ("total = 0", "total += x.sum().data[0] * {n}"),
}
#: Where the branches stand, and how far they are indented there.
PLACES = {
    "function": ("def step(k):\n    x = torch.ones(2)\n{}\n    return x\n", 4),
    "forward": ("class Net(nn.Module):\n    def forward(self, x, k):\n{}\n        return x\n", 8),
    "loop": ("def train(ks):\n    x = torch.ones(2)\n    for k in ks:\n{}\n        x.sum().backward()\n", 8),
    "top level": ("k = int(input())\nx = torch.ones(2)\n{}\nprint(x)\n", 0),
}


def branches(keyword: str, body: str, place: str, test: str = "k == {n}", first: Sequence[str] = ()) -> Shape:
    def text(count: int) -> str:
        branch = f" {test}:\n{indent(body, '    ')}"
        arms = ((keyword if number else "if") + branch.format(n=number + 1) for number in range(count))
        frame, depth = PLACES[place]
        return HEAD + frame.format(indent("\n".join([*first, *arms]), " " * depth))

    return text


def nested(*levels: str) -> Shape:
    """Each level stands around the `{}` of the next, in turn."""

    def text(count: int) -> str:
        expression = "x"
        for number in range(count):
            expression = levels[number % len(levels)].format(expression)
        return f"{HEAD}def step():\n    x = torch.ones(2, 2)\n    return {expression}\n"

    return text


def literal(frame: str, item: str) -> Shape:
    return lambda count: HEAD + frame.format(", ".join(item.format(n=number, d=number % 10) for number in range(count)))


BRANCHES = {
    f"{keyword}, {body}, {place}": branches(keyword, BODIES[body], place)
    for keyword in ("if", "elif")
    for body in BODIES
    for place in PLACES
    if (body, place) != ("returns", "top level")
} | {
    f"{keyword}, {name}, forward": branches(keyword, BODIES["plain"], "forward", test)
    for keyword in ("if", "elif")
    for name, test in {"on a tensor": "x.sum() > {n}", "on a type": "isinstance(x, Kind{n})"}.items()
}
BRANCHES |= {
    f"{keyword}, {name}, {place}": branches(keyword, body, place, first=[first])
    for keyword in ("if", "elif")
    for name, (first, body) in SHARED.items()
    for place in PLACES
}
NESTED = {
    "Variable(...)": nested("Variable({})"),
    "torch.abs(...)": nested("torch.abs({})"),
    "np.abs(...)": nested("np.abs({})"),
    "unknown(...)": nested("unknown({})"),
    "Variable(torch.tanh(...).data)": nested("torch.tanh({}).data", "Variable({})"),
    "nn.functional.sigmoid(...)": nested("nn.functional.sigmoid({})"),
    "....add(1)": nested("{}.add(1)"),
    "....data.t()": nested("{}.data", "{}.t()"),
    "....cuda().float()": nested("{}.cuda()", "{}.float()"),
    "... + Variable(x)": nested("{} + Variable(x)"),
}
LITERALS = {
    "list": literal("x = [{}]\n", "{d}"),
    "list of floats": literal("x = Variable(torch.FloatTensor([{}]))\n", "-0.{n}"),
    "list of lists": literal("x = torch.LongTensor([{}])\n", "[{d}, {d}]"),
    "list of names": literal("a = torch.ones(1)\nx = torch.cat([{}])\n", "a"),
    "dict": literal("x = {{{}}}\n", "{n}: '{d}'"),
    "call": literal("x = max({})\n", "{d}"),
}
