"""`Variable`, typed constructors, `.data` and devices. What needs a GPU runs its CPU arm."""

from generated.pattern import Pattern

_TYPES = ["FloatTensor", "FloatTensor", "Tensor", "LongTensor", "DoubleTensor"]
_SIZES = ["x.size()", "x.shape", "*x.size()", "x.size(0), 4", "len(x), x.size(1)"]
_FILLS = ["zero_()", "fill_(1)", "fill_(0.5)", "fill_(3)", "copy_(y)"]
_DRAWS = ["normal_()", "uniform_()", "normal_(0, 0.1)", "uniform_(-1, 1)", "bernoulli_(0.5)"]
_USES = ["out = made", "out = made + x", "out = made * y", "made[0] = y[0]\nout = made", "made += y\nout = made"]
_WRITES = ["mul_(0.5)", "clamp_(-0.1, 0.1)", "zero_()", "fill_(1)", "add_(1)", "normal_(0, 0.1)", "copy_(y[0])"]

PATTERNS = [
    Pattern(
        "legacy-async",
        "out = $call",
        call=[
            ("x.clone().copy_(y, async=True)", "x.clone().copy_(y, non_blocking=True)"),
            ("x.type(torch.float64, async=True)", "x.type(torch.float64, non_blocking=True)"),
        ],
    ),
    Pattern(
        "legacy-constructor",
        "made = torch.$type($size).$fill\n$use",
        type=_TYPES,
        size=_SIZES,
        fill=_FILLS,
        use=_USES,
        weight=2,
    ),
    Pattern(
        "legacy-constructor",
        "made = torch.$type($size).$draw\n$use",
        type=_TYPES,
        size=_SIZES[3:],
        draw=_DRAWS,
        use=_USES,
    ),
    # Noise follows its model's dtype and layout on purpose, so it is the same only for contiguous float32.
    Pattern(
        "legacy-constructor",
        """
        spread = x.float().contiguous().mul(0.5).sigmoid()
        noise = Variable(torch.FloatTensor(spread.size()).$draw)
        out = noise * spread + y
        """,
        draw=_DRAWS,
    ),
    Pattern(
        "legacy-constructor",
        "made = torch.$type($data)\n$use",
        type=_TYPES,
        data=["[1, 2, 3, 4]", "x.tolist()", "x.detach().numpy()", "np.ones((1, 4))", "x", "range(4)", "(1, 2, 3, 4)"],
        use=_USES,
    ),
    Pattern(
        "legacy-data-read",
        "out = $read",
        read=[
            "x.data",
            "x.data * y",
            "x - x.data.max()",
            "x.data.clone()",
            "y * x.data.size(0)",
            "x.eq(y.data)",
            "x.data[:1] + y",
            "x.data.t()",
            "(x * y).data",
            "torch.from_numpy(x.data.numpy())",
            "x.data.float()",
            "torch.max(x.data, 1)[1]",
        ],
        weight=2,
    ),
    Pattern(
        "legacy-data-read",
        """
        state = x * 1
        old = state.data
        out = old * y
        $write
        """,
        write=["state.add_(1)", "state[0] = 0", "old.mul_(2)", "state += y", "state.data.zero_()", "state = state + 1"],
    ),
    Pattern(
        "legacy-data-scalar",
        "loss = (x - y).$reduce\nout = $use",
        reduce=["sum()", "pow(2).mean()", "max()"],
        use=["$item", "x * $item", "y / ($item + 300)"],
        item=[("loss.data[0]", "loss.item()"), ("loss.data.cpu().numpy()[0]", "loss.item()")],
    ),
    Pattern("legacy-data-write", "$target.data.$write\nout = x * y", target=["x", "y", "x[0]"], write=_WRITES),
    Pattern("legacy-data-write", "out = x * y\n$target.data.$write", target=["x", "out"], write=_WRITES),
    Pattern(
        "legacy-data-write",
        """
        layer = nn.Linear(4, 4)
        optimiser = torch.optim.SGD(layer.parameters(), lr=0.01, momentum=0.9, weight_decay=0.1)
        for _ in range(2):
            optimiser.zero_grad()
            loss = layer(layer(x.detach().float().tanh())).pow(2).mean()
            $steps
        out = layer.weight.detach().sum(0)
        """,
        steps=["$write\nloss.backward()\noptimiser.step()", "loss.backward()\noptimiser.step()\n$write"],
        write=[
            "layer.weight.data.clamp_(-0.1, 0.1)",
            "layer.weight.data[0] = 0",
            "layer.weight.data[0].zero_()",
            "layer.weight.data *= 0.5",
            "reset(layer)",
            "for parameter in layer.parameters():\n    parameter.data.mul_(0.9)",
        ],
        above="def reset(layer: nn.Linear):\n    layer.weight.data.fill_(0.1)",
    ),
    Pattern(
        "legacy-device-branch",
        """
        if $test:
            made = torch.cuda.$type($size).$fill
        else:
            made = torch.$type($size).$fill
        $use
        """,
        test=["x.is_cuda", "y.is_cuda"],
        type=["FloatTensor", "LongTensor"],
        size=_SIZES,
        fill=_FILLS,
        use=_USES,
    ),
    Pattern(
        "legacy-device-branch",
        "$placed\n$use",
        placed=[
            "made = torch.ones(1, 4).cuda() if x.is_cuda else torch.ones(1, 4)",
            "made = torch.zeros(x.size())\nif x.is_cuda:\n    made = made.cuda()",
            "made = x.type(torch.cuda.FloatTensor) if x.is_cuda else x.type(torch.FloatTensor)",
        ],
        use=_USES,
    ),
    Pattern(
        "legacy-get-device",
        "out = y + $made",
        made=[
            ("torch.ones(4, device=x.get_device())", "torch.ones(4)"),
            ("torch.arange(4).to(x.get_device())", "torch.arange(4)"),
            ("x.cuda(y.get_device())", "x"),
        ],
    ),
    Pattern(
        "legacy-new",
        "made = $model.new($size).$fill\n$use",
        model=["x", "x.data", "y"],
        size=_SIZES,
        fill=[*_FILLS, *_DRAWS[2:]],
        use=_USES,
        weight=2,
    ),
    Pattern(
        "legacy-new", "made = x.new($data)\n$use", data=["[1, 2, 3, 4]", "y.tolist()", "y", "[0.5] * 4"], use=_USES
    ),
    Pattern(
        "legacy-type-cast",
        "made = $tensor.type(torch.$type)\n$use",
        tensor=["x", "(x > 0)", "(x * y)", "torch.arange(4)", "x.t().contiguous().t()"],
        type=[*_TYPES, "ByteTensor"],
        use=_USES,
    ),
    Pattern(
        "legacy-variable",
        "made = Variable($data$flag)\n$use",
        data=["x", "x.data", "x * 2", "x.detach()", "torch.ones(1, 4)", "x.clone()", "x > 0", "torch.zeros_like(x)"],
        flag=["", "", ", requires_grad=True", ", requires_grad=False"],
        use=[*_USES, "made.unsqueeze_(0)\nout = made + x", "out = made, x.requires_grad"],
        weight=3,
    ),
    Pattern(
        "legacy-variable-type",
        "out = x * 2 if $test else y",
        test=[
            "isinstance(x, Variable)",
            "isinstance(1, Variable)",
            "isinstance(x, (list, Variable))",
            "type(x) == Variable",
        ],
    ),
    Pattern(
        "legacy-volatile",
        "$wrapped",
        wrapped=[
            "out = Variable(x, volatile=True) * y",
            "target = Variable(y, volatile=True)\nout = (x - target).pow(2)",
            "with torch.no_grad():\n    out = Variable(x, volatile=True) * y",
            "out = Variable(x.data, volatile=y.requires_grad)",
        ],
    ),
]
