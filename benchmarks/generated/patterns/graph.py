"""Graph breaks. All of these run today."""

from generated.pattern import Pattern

_TESTS = [
    "x.sum() > 0",
    "x.sum() > 0",
    "x.max() > 1",
    "x.min() > 0",
    "x.max() < 100",
    "x.max().item() > 0.1",
    "x.max().item() > 300",
    "y.sum() != 0",
    "($mask).any()",
    "($mask).sum() > 0",
    "not x.isnan().any()",
    "not y.detach().any()",
    "x.float().norm() > 2",
    "x.dim() == 2 and x.sum() < 0",
]
_ARMS = [
    "x",
    "x * 2",
    "x + 1",
    "-x",
    "x / 255",
    "x * 0.5",
    "x.log()",
    "x.sqrt()",
    "x.exp()",
    "x.tanh()",
    "x * x * x",
    "x ** 2",
    "x / x.sum()",
    "x / x.max()",
    "x + y",
    "x * y",
    "x / y",
    "x + y.detach()",
    "y",
    "x.float()",
    "x.detach()",
    "x.clamp(min=0)",
    "x.softmax(1)",
    "torch.zeros_like(x)",
    "torch.zeros(x.shape)",
    "x.t().contiguous().t()",
]
_SCALARS = ["x.sum()", "x.mean()", "x.max()", "x.sum() * 0", "y.mean()", "x.std()", "x.abs().sum().sqrt()", "0", "1.0"]
_READS = [
    "x.max().item()",
    "x.sum().item()",
    "x.abs().max().item()",
    "y.float().mean().item()",
    "float(x.sum())",
    "int(x.max())",
    "($mask).sum().item()",
    "len(torch.nonzero($mask))",
    "x[0, 0].item()",
    "math.sqrt(x.abs().sum())",
]
_SELECTED = ["x[m]", "x[m]", "y[m]", "(x - y)[m]", "x[m].abs()", "(x[m] - y[m]).pow(2)", "x[m].log()", "(x[m] / y[m])"]

PATTERNS = [
    Pattern("graph-branch", "if $test:\n    out = $arm\nelse:\n    out = $arm2", test=_TESTS, arm=_ARMS, weight=3),
    Pattern("graph-branch", "if $test:\n    x = $arm\nout = x + 1", test=_TESTS, arm=_ARMS, weight=2),
    Pattern("graph-branch", "if $test:\n    x = $arm\nout = x", test=_TESTS, arm=_ARMS),
    Pattern("graph-branch", "if $test:\n    return $arm\nreturn $arm2", test=_TESTS, arm=_ARMS),
    Pattern("graph-branch", "out = $arm if $test else $arm2", test=_TESTS, arm=_ARMS),
    Pattern("graph-branch", "extra = $arm\nout = x * 2\nif $test:\n    out = out + extra", test=_TESTS, arm=_ARMS),
    Pattern(
        "graph-branch",
        "extra = $singular\nlevel = $scalar\nif level > $number:\n    out = extra * y\nelse:\n    out = $arm",
        singular=["x.abs().log()", "y / x", "(x * x).sqrt()"],
        scalar=_SCALARS[:7],
        arm=_ARMS,
    ),
    Pattern(
        "graph-branch",
        "extra = $arm\nif $test:\n    step = extra.cumprod(0)\n    out = step * y\nelse:\n    out = $arm2",
        test=_TESTS,
        arm=_ARMS,
    ),
    Pattern(
        "graph-branch",
        "if $test:\n    term = $scalar\nelse:\n    term = $scalar2\nout = $base + term",
        test=_TESTS,
        scalar=_SCALARS,
        base=["x", "x.sum()", "y.mean()"],
        weight=2,
    ),
    Pattern(
        "graph-branch",
        "out = $start\nif $test:\n    out $sign= $step",
        test=_TESTS,
        start=["x * 2", "x.exp()", "x.sum()", "x.clone()", "x", "x.softmax(1)"],
        step=["$number", "x.sum()", "y.mean()", "x.detach().max()"],
        weight=2,
    ),
    Pattern(
        "graph-branch",
        "out, m = $start, $mask\nif $guard:\n    $write",
        start=["x * 2", "x.exp()", "x.clone()", "x", "x.softmax(1)"],
        guard=["m.any()", "m.sum() > 0"],
        write=[
            "out[m] = $number",
            "out[m] = y[m]",
            "out[m] = out[m] * 3",
            "out.masked_fill_(m, 0)",
            "out = out.masked_fill(m, 0)",
            "out = torch.where(m, y, out)",
            "out = out + x[m].mean()",
            "out = out / m.sum()",
        ],
        weight=2,
    ),
    Pattern(
        "graph-branch",
        "m = $mask\ncount = m.sum()$item\nif count == 0:\n    count = $one\nout = $total / count",
        item=["", ".item()"],
        one=["1", "1.0"],
        total=["x", "x.sum()", "(x * m).sum()"],
    ),
    Pattern(
        "graph-branch",
        "size = $scalar\nif size > $number:\n    x = x / size\nout = x * y",
        scalar=[*_SCALARS[:7], "x.norm()", "x.max().item()", "(x * x).sum().sqrt()"],
    ),
    Pattern(
        "graph-check",
        "$check\nout = x * y",
        check=[
            "assert not ($test)",
            "assert $test, f'bad {x.shape}'",
            "if $test:\n    raise ValueError('bad')",
            "assert x.dim() == 3 or $test, 'bad'",
        ],
        test=_TESTS,
    ),
    Pattern("graph-data-dependent", "out = x.$call.float().sum() + y", call=["nonzero()", "detach().unique()"]),
    # Compiling takes a second, so the call is there to be rewritten, and only what stands beside it is run.
    Pattern(
        "graph-explain",
        "out = x $sign y",
        above="def graphs(x):\n    return torch._dynamo.explain(torch.sin, x).graph_count",
    ),
    Pattern(
        "graph-item",
        "n = $read\nout = $use",
        read=_READS,
        use=[
            "x $sign n",
            "y $sign n",
            "x.sum() $sign n",
            "x / (n + 1)",
            "y * n ** 2",
            "x / max(n, 1)",
            "x * (n / 7)",
            "x.long() * (n + 1)",
            "x * math.log(abs(n) + 1)",
            "x.clamp(max=n)",
            "x.masked_fill(y > 0, n)",
            "(x > n).float()",
            "x * -n",
            "x + 2 ** -n",
            "x.float() * n",
        ],
        weight=5,
    ),
    Pattern("graph-item", "n = $read\nx.mul_(2)\nout = x $sign n", read=_READS),
    Pattern(
        "graph-mask-assignment",
        "out, m = $start, $which\nout[m] $assign $value",
        start=["x * 2", "x.clone()", "x", "x.contiguous() * 2", "x.float() + y"],
        which=["$mask", "$mask", "x[:, 0] > 0"],
        assign=["=", "+=", "*=", "/=", "-="],
        value=["$number", "y[m]", "out[m] * 2", "y[m].log()", "x[m] * y[m]", "y.mean()", "y[m].exp()"],
        weight=4,
    ),
    Pattern(
        "graph-mask-reduction",
        "m = $which\nout = $selected.$reduce()",
        which=["$mask", "$mask", "x[:, 0] > 0"],
        selected=[*_SELECTED, "x.masked_select(m)", "(x[m] * y.mean())", "x[m].float()", "(x * x)[m]"],
        reduce=["mean", "mean", "sum", "max", "min"],
        weight=4,
    ),
    Pattern(
        "graph-mask-reduction",
        "m = $mask\nout = F.$loss(x[m], y[m]$reduction)",
        loss=["mse_loss", "l1_loss", "smooth_l1_loss"],
        reduction=["", ", reduction='sum'"],
    ),
    Pattern(
        "graph-message",
        "out = x * 2\n$message",
        message=[
            "print('shape', out.shape)",
            "print('rows', len(x))",
            "print('sum', (x > 0).sum())",
            "if $test:\n    print('odd')",
            "warnings.warn('old')",
            "logging.getLogger('net').debug('%s rows', len(x))",
        ],
        test=_TESTS,
    ),
    Pattern(
        "graph-numpy-round-trip",
        "values = $tensor.detach().cpu().numpy()\nout = torch.$back($trip)",
        tensor=["x", "x.float()", "x.sigmoid()", "x.long()"],
        back=["from_numpy", "tensor", "as_tensor"],
        trip=[
            "values",
            "np.tanh(values)",
            "values * 2",
            "values / 3",
            "values > 0",
            "values - values.mean()",
            "np.clip(values, 0, 1)",
            "values.astype(np.float32)",
            "values + y.float().detach().numpy()",
            "np.sign(values)",
            "values * (values > 0)",
        ],
        weight=2,
    ),
    Pattern(
        "graph-numpy-scalar",
        "$use",
        use=[
            "out = x.reshape(int(np.prod(x.shape)))",
            "out = x.reshape(-1, np.prod(x.shape[1:]))",
            "out = x[: int(np.ceil(x.size(0) / 2))]",
            "rows = np.floor(x.size(0) / 2)\nout = x * rows if rows > 1 else x",
            "rows = np.sqrt(x.size(0))\nout = x[: int(rows)], rows",
            "out = x * int(np.log2(x.size(0)))",
        ],
    ),
    Pattern(
        "graph-random",
        "out = $use",
        use=[
            "x * random.random()",
            "x + random.gauss(0, 1)",
            "x * np.random.uniform(0.9, 1.1)",
            "x + torch.from_numpy(np.random.randn(4))",
            "x * 2 if random.random() > 0.5 else x + 1",
        ],
    ),
    Pattern(
        "graph-random-size",
        "n = random.randint(1, 2)\nout = $use",
        use=[
            "x[:, n : n + 2]",
            "torch.cat([x.unsqueeze(1).repeat(1, n, 1), y.unsqueeze(1).repeat(1, 3 - n, 1)], 1)",
            "x.unsqueeze(1).repeat(1, n, 1)",
        ],
    ),
    Pattern(
        "graph-loop",
        """
        counts = (y[:, 0] > 0).long() + $least
        pieces = []
        for i, row in enumerate(x):
            pieces.append(row.$repeat)
        out = torch.cat(pieces)
        """,
        least=["0", "1"],
        repeat=["expand(counts[i].item(), -1)", "repeat(max(int(counts[i]), 0), 1)", "repeat(counts[i], 2)"],
    ),
    Pattern(
        "graph-loop",
        """
        out, labels = x.clone(), y.argmax(1$keep)
        for i in range($turns):
            out[i, labels[i]] $write
        """,
        keep=["", ", keepdim=True"],
        turns=["len(labels)", "1"],
        write=["= 1", "+= 2", "*= i", "= out[0, 0].item()"],
    ),
    Pattern(
        "graph-recurrent",
        "out = Reader()(x.float())",
        above="""
        class Reader(nn.Module):
            def __init__(self):
                super().__init__()
                self.cells = nn.$layer(4, 4)

            def forward(self, x):
                return self.cells(x[:1])[0].tanh()
        """,
        layer=["RNN", "GRU"],
    ),
    Pattern(
        "graph-requires-grad",
        "$use",
        use=[
            "start = torch.zeros_like(x.float(), requires_grad=True)\nout = start $sign y",
            "out = torch.ones(4, requires_grad=True) * x",
            "target = y.detach()\ntarget.requires_grad = False\nout = x - target",
            "y.requires_grad = False\nout = x - y",
        ],
    ),
    Pattern(
        "graph-logged-item",
        "log, size = {}, $size\nlog['size'] = size.item()\n$then\nreturn x * size, log",
        size=["x.float().mean()", "y.sum()", "x[0, 0]", "(x > 0).sum()"],
        then=["x = x * y", "size = size * 2", "size += 1", "x.mul_(2)", "x = x * log['size']"],
    ),
    Pattern(
        "graph-sizes",
        "sizes = torch.tensor([x.size(0), y.size(0)])\n$change\nout = torch.cat([x, y])$use",
        change=["", "", "sizes[0] = 1", "sizes -= 1", "x = x * sizes.sum()"],
        use=[".split(sizes.tolist())[0]", "[: sizes.sum().item() - 1]", " * sizes.prod().item()"],
    ),
    Pattern(
        "graph-counter",
        "layer = Ramp()\nout = layer(x) + layer(y)",
        above="""
        class Ramp(nn.Module):
            def __init__(self):
                super().__init__()
                self.calls = 0

            def forward(self, x):
                self.calls += 1
                return $ramp
        """,
        ramp=["x.tanh() * (self.calls / 10)", "x + self.calls", "x * 2 if self.calls > 1 else x"],
    ),
    Pattern(
        "graph-branch",
        "layer = Centre()\nout = layer(x.float()) * layer(y.float())",
        above="""
        class Centre(nn.Module):
            def __init__(self):
                super().__init__()
                self.shift = nn.Parameter(torch.zeros(4))
                self.register_buffer("ready", torch.tensor(0))

            def forward(self, x):
                if $unready:
                    self.shift.data.copy_(x.mean(0))
                    self.ready.fill_(1)
                return x - self.shift
        """,
        unready=["self.ready.item() == 0", "self.training and self.ready.sum() < 1"],
    ),
    Pattern(
        "graph-matcher",
        "rows, columns = linear_sum_assignment(x.detach().float()$array)\nout = y[rows, columns]",
        above="from scipy.optimize import linear_sum_assignment",
        array=["", ".numpy()"],
    ),
    Pattern(
        "graph-branch",
        """
        if $test:
            loss = $scalar
        else:
            loss = $constant
        out = y * loss
        """,
        test=_TESTS,
        scalar=["x.sum()", "(x * y).sum() / y.sum()", "x.float().mean().sqrt()", "(x > 0).sum()", "x.max().log()"],
        constant=["0", "0.0", "1", "0.5", "x.new_zeros(1)", "torch.tensor(0.0)", "torch.ones(1).double()"],
        weight=2,
    ),
    Pattern(
        "graph-selection-size",
        """
        picked = $selection
        $between
        if $filled:
            out = y + picked$reduced
        else:
            out = y * 1
        """,
        selection=["x[$mask]", "x.masked_select($mask)", "x[x.sum(1) > 0]"],
        between=["", "", "z = x * 2", "x = x + 1", "x.detach().mul_(2)"],
        filled=["len(picked)", "picked.numel() > 0", "picked.size(0) != 0"],
        reduced=[".sum()", ".float().mean()", ".max()", ".flatten()[0]"],
    ),
    Pattern(
        "graph-mask-loss",
        """
        kept = $kept
        a = x.masked_select(kept)
        b = y.masked_select(kept)
        out = nn.functional.$loss(a, b$reduction)
        """,
        kept=["$mask", "x[:, :1] > 0", "y[0] > 0"],
        loss=["l1_loss", "mse_loss", "smooth_l1_loss"],
        reduction=["", "", ", reduction='sum'", ", reduction='none'"],
    ),
    Pattern(
        "graph-numpy-constant",
        "out = scaled(x, np.sqrt($number)) + y",
        above="""
        def scaled(x, gain):
            return x * $factor if gain != 1 else x
        """,
        number=["2", "1", "0.5"],
        factor=["gain", "float(gain)", "gain.item()", "torch.tensor(gain)", "torch.tensor(np.ones(1, 'f') * gain)"],
    ),
    Pattern(
        "graph-numpy-sizes",
        "shape = np.array(x.shape)\ncells = $cells\nout = $use",
        cells=["(shape + 1) // 2", "shape * 2 - 1", "shape / 2", "shape + np.array([0, 1])"],
        use=["x[: int(cells[0])]", "x * cells[-1]", "x * cells.sum()", "x * torch.tensor(cells[0] / 3)"],
    ),
    Pattern(
        "graph-shape-tensor",
        """
        sizes = torch.onnx.operators.shape_as_tensor(x)
        shape = torch.cat(($parts))
        out = torch.onnx.operators.reshape_from_tensor_shape(x + y, shape)$more
        """,
        parts=["torch.tensor([-1]), sizes[0].view(1)", "sizes[1:], sizes[:1]", "sizes, torch.tensor([1])"],
        more=["", "", " * sizes[0]"],
    ),
    Pattern(
        "graph-same-input",
        "out = y * projected(x, $value)",
        above="""
        def projected(key, value):
            is_shared = $same
            if is_shared:
                k, v = torch.cat([key * 2, key * 3]).chunk(2)
            else:
                k = key * 2
                v = value * 3
            return k + v
        """,
        value=["x", "y", "x.clone()"],
        same=["torch.equal(key, value)", "key.data_ptr() == value.data_ptr()"],
    ),
    Pattern(
        "graph-idle-hook",
        "out = Hooked()(x) + y",
        above="""
        class Hooked(nn.Identity):
            def __init__(self):
                super().__init__()
                self.register_full_backward_hook(self.hook)

            def hook(self, module, given, received):
                given = given[0]
        """,
    ),
    Pattern(
        "graph-settings-first",
        "out = Switched($flag)(x) + y",
        above="""
        class Switched(nn.Module):
            def __init__(self, flag):
                super().__init__()
                self.flag = flag

            def forward(self, x):
                $branch
                return x
        """,
        flag=["True", "False", "None"],
        setting=["self.flag", "not self.flag", "self.flag is None", "(self.flag or not self.training)"],
        branch=[
            "if x.sum() > 0 and $setting:\n    x = x[:1]",
            "if x.sum() > 0:\n    return x\nif $setting:\n    return x[:1]",
            "if x.sum() > 0 or $setting:\n    x = x[:1]",
            "if x.sum() > 0 or x.min() < -1:\n    x = x[:1]\nelif $setting:\n    x = x * 2\nelse:\n    x = x[:1]",
        ],
    ),
    Pattern(
        "graph-squeezed-indices",
        """
        places = ($vector).nonzero().squeeze()
        if $single:
            places = places.$restored
        out = y + x.flatten()[places].sum(0) * places.dim()
        """,
        vector=["x.flatten() > 0", "x.flatten() == x.max()", "x.flatten() > x.max()", "x[0] > 0"],
        single=["places.dim() == 0", "places.numel() == 1"],
        restored=["unsqueeze(0)", "view(1)", "reshape(-1)"],
    ),
    Pattern(
        "graph-second-selection",
        """
        picked = x.masked_select($mask)
        picked = picked.masked_select(picked < $limit)
        out = y + picked.cumsum(0).sum()
        """,
        limit=["1", "y.max()", "y[:, :1]"],
    ),
    Pattern(
        "graph-tensor-index",
        """
        out = x * 1
        for i in range(x.size(0)):
            k = $label
            $use
        """,
        label=["int(y[i].argmax())", "y[i].argmin().item()", "int(y[i, 0] > 0)"],
        use=[
            "out[i, k] = x[i, k] * 2",
            "out[i, k] += x[0, k].abs()",
            "old = out[i, k]\nout[i, k] = 0\nout[i, 0] = old",
            "out[i, k] = x[i, k].double()",
            "out[:, k] = x[:, 0]",
            "out[i, k].mul_(2)",
            "out = out + x.t()[k].sum(0)",
            "out = out + torch.stack([x[i, k], x[0, 0]]).sum()",
        ],
    ),
    Pattern(
        "graph-random-rounds",
        """
        out = x * 1
        for _ in range(random.randint($least, 3)):
            out = $step
        """,
        above="import random",
        least=["0", "2"],
        step=["out * 2 + y", "out.abs().sqrt()", "out + torch.rand(())"],
    ),
    Pattern(
        "graph-parameter",
        "out = Remade()(x) + y",
        above="""
        class Remade(nn.Module):
            def forward(self, x):
                self.gain = nn.Parameter(torch.ones(()))
                return x * self.gain
        """,
    ),
    Pattern("graph-suppress-errors", "out = x $sign y", above="torch._dynamo.config.suppress_errors = True"),
    Pattern(
        "graph-tensor-of-items",
        "out = torch.tensor([$item.item(), $item2.item()]$dtype).sum(0, keepdim=True) * y",
        item=["x.sum()", "x.mean()", "y.max()", "x.float().std()", "(x > 0).sum()", "x[0, 0]", "(x > 0).any()"],
        dtype=["", "", ", dtype=torch.float64", ", dtype=torch.long"],
    ),
    Pattern(
        "operators-fake-kernel",
        "out = y * torch.ops.generated.pick(x.detach()).sum()",
        above="""
        library = torch.library.Library("generated", "DEF")
        library.define("pick(Tensor x) -> Tensor")
        library.impl("pick", lambda x: $kernel, "CPU")
        """,
        kernel=["x.flip(0)", "(x > 0).nonzero().contiguous()", "x.sum(1)"],
    ),
]
