"""Calls that raise today, each beside what it meant."""

from generated.pattern import Pattern

_WAVE = "wave = x.float().flatten().nan_to_num().repeat(8)"
_PAIRS = "torch.stft(wave, 8, return_complex=False)"
_SHIFT = """
class Shift(nn.Module):
    def __init__(self):
        super().__init__()
        $registration
"""

PATTERNS = [
    Pattern(
        "api-betas",
        "out = x * torch.optim.Adam([nn.Parameter(torch.ones(1))], betas=$betas).defaults['betas'][1]",
        betas=[("(0, 0.9)", "(0.0, 0.9)")],
    ),
    Pattern(
        "api-checkpoint",
        "file = io.BytesIO()\ntorch.save([argparse.Namespace(rate=2)], file)\nfile.seek(0)\nsaved = $load\n"
        "out = x * saved[0].rate",
        above="import argparse\nimport io",
        load=[("torch.load(file)", "torch.load(file, weights_only=False)")],
    ),
    Pattern(
        "api-local-rank",
        "parser = argparse.ArgumentParser()\nparser.add_argument('--local_rank', type=int)\n"
        "out = x * parser.parse_args(['--local_rank=2']).local_rank",
        above="import argparse",
    ),
    Pattern(
        "api-missing-argument",
        "out = y.flatten()[torch.ones(4).multinomial($count)]",
        count=[("", "1")],
    ),
    Pattern(
        "legacy-cat-rank",
        "flat = x.reshape(1, -1)\nout = torch.cat([flat.reshape(1, -1, 1), $short])",
        short=[("flat", "flat.unsqueeze(-1)")],
    ),
    Pattern(
        "legacy-joined-rows", "both = torch.stack([x, x])\nout = torch.cat($rows, -1)", rows=[("both", "list(both)")]
    ),
    Pattern("api-next", "rows = iter([x, y])\nout = $first", first=[("rows.next()", "rows.__next__()")]),
    Pattern(
        "api-packed-lengths",
        "out = nn.utils.rnn.pack_padded_sequence(x, x.new_ones(len(x)).long(), batch_first=True).data",
    ),
    Pattern(
        "api-ragged-array",
        "out = x * len($array[0])",
        array=[("np.array([[1, 2], [3]])", "[[1, 2], [3]]")],
    ),
    Pattern(
        "api-register-buffer",
        "out = x + Shift().offset",
        above=_SHIFT,
        registration=[
            ("self.offset = torch.ones(1)\nself.register_buffer('offset', self.offset)", "self.offset = torch.ones(1)")
        ],
    ),
    Pattern(
        "api-sample",
        "out = x * sum(random.sample($population, 3))",
        above="import random",
        population=[("{1, 2, 3}", "(1, 2, 3)")],
    ),
    Pattern("api-stft", f"{_WAVE}\nout = $spectrum.pow(2).sum(-1)", spectrum=[("torch.stft(wave, 8)", _PAIRS)]),
    Pattern(
        "api-validate-args",
        "out = $mean * 2",
        mean=[("torch.distributions.Normal(x.float(), 0.0).mean", "x.float()")],
    ),
    Pattern(
        "api-removed-name",
        "out = x * $factorial(3)",
        above="import math",
        factorial=[("np.math.factorial", "math.factorial")],
    ),
    Pattern("api-removed-keyword", "out = $rows", rows=[("x.narrow(0, start_index=1, length=1)", "x.narrow(0, 1, 1)")]),
    Pattern(
        "api-scheduler-verbose",
        "optimizer = torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=0.5)\n"
        "out = x * torch.optim.lr_scheduler.StepLR(optimizer, 2$flag).get_last_lr()[0]",
        flag=[(", verbose=False", "")],
    ),
    Pattern("api-loss-flag", "loss = nn.L1Loss()\nloss.size_average = False\nout = loss(x.float(), y.float())"),
    Pattern("api-stub", "out = x * $make([2.0])", make=[("torch.autograd.variable", "torch.tensor")]),
    Pattern(
        "api-dataset-fields",
        "out = x * 2",
        above="def labels():\n    import torchvision\n    return torchvision.datasets.CIFAR10('data').train_labels",
    ),
    Pattern(
        "legacy-number",
        "total = x.detach().float().nan_to_num().max()\nout = x * $rounded",
        rounded=[("round(total, 2)", "round(total.item(), 2)"), "len(str(total))"],
    ),
    Pattern(
        "legacy-scalar-index",
        "total = x.detach().float().sum($where)\nout = y * total[0]",
        where=["0", "1", "0, keepdim=True"],
    ),
    Pattern(
        "legacy-scalar-index",
        "total = x.detach().float().sum()\nout = y * $value",
        value=[("total[0]", "total.item()")],
    ),
    Pattern(
        "legacy-scalar-shape",
        "parts = [x.sum($where), x.sum($where) * 2]\nout = torch.cat(parts)",
        where=["0", "1"],
    ),
    Pattern(
        "legacy-scalar-shape",
        "parts = [row.sum() for row in x]\nout = torch.$join(parts)",
        join=[("cat", "stack")],
    ),
    Pattern(
        "legacy-target-shape",
        "chance = x.float().nan_to_num().reshape(-1, 1).sigmoid()\n"
        "out = F.binary_cross_entropy(chance, (x > 0).float().reshape($shape))",
        shape=[("-1", "-1, 1"), "-1, 1"],
    ),
    Pattern("legacy-view", "right = x.t().gt(0)\nout = right[:2].$flat(-1).sum()", flat=[("view", "reshape")]),
    Pattern(
        "masks-byte-store",
        "flags = torch.ones(4).byte()\nflags[$places] = $mask\nout = x * flags",
        places=["[0, 1]", ":2"],
        mask=[("x.flatten()[:2] != 0", "(x.flatten()[:2] != 0).byte()")],
    ),
    Pattern(
        "api-array-call",
        "out = x * $rows.sum()",
        rows=[
            ("np.array([1, 2], np.float32, copy=False)", "np.float32([1, 2])"),
            ("np.vstack(np.ones(2) * k for k in (1, 2))", "np.array([6.0])"),
            ("np.linspace(0, 1, 7 / 2)", "np.linspace(0, 1, 3)"),
            "np.array(np.ones(2), copy=False)",
        ],
    ),
    Pattern("api-array-use", "out = x * np.eye(2)[$index].sum()", index=[("[slice(1), slice(2)]", ":1"), "[0, 1]"]),
    Pattern(
        "api-normalize",
        "out = x * 2",
        above="def digits():\n    from torchvision import datasets, transforms\n"
        "    return datasets.MNIST('data', transform=transforms.Normalize([1, 1, 1], [2, 2, 2]))",
    ),
    Pattern(
        "api-loss-weight",
        "out = F.binary_cross_entropy_with_logits(x.float(), (y > 0).float(), pos_weight=$factor)",
        factor=[("2.0", "torch.tensor([2.0])")],
    ),
    Pattern("masks-byte-operand", "out = $mask.argmax(1)", mask=[("(x > 0)", "(x > 0).byte()")]),
    Pattern("legacy-dot", "row = x.float().reshape($shape)\nout = row.dot(row)", shape=[("1, -1", "-1"), "-1"]),
    # These rules only repair. Their patterns work today, and must stay as they are.
    Pattern(
        "api-module-name",
        "layers = nn.Sequential()\nlayers.add_module('stage.1'.replace('.', '-'), nn.Tanh())\nout = layers(x.float())",
    ),
    Pattern(
        "legacy-early-step",
        "weight = nn.Parameter(torch.ones(4))\nstepper = torch.optim.SGD([weight], lr=0.5)\n"
        "total = (weight + x.detach()).sum()\ntotal.backward(retain_graph=True)\nstepper.step()\n"
        "total.backward()\nout = weight.grad * weight.detach()",
    ),
    Pattern("legacy-factory-dtype", "out = x + torch.full(x.shape, $value)", value=["1", "0.5", "True"]),
    Pattern("legacy-keepdim", "out = x - x.sum($where).expand_as(x)", where=["0", "1, keepdim=True"]),
    Pattern(
        "legacy-zero-grad",
        "layer = nn.Linear(4, 1)\nlayer(x.detach().float()).sum().backward()\nlayer.zero_grad()\n"
        "out = x * (layer.bias.grad is None)",
    ),
    Pattern("legacy-overwritten", "out = torch.relu(x.detach())\nseen = out\nout += 1\nout = out * seen"),
    Pattern("legacy-overlap", "out = x.detach().clone()\nout[:, :2] = out[:, 2:]"),
    Pattern(
        "legacy-dropout-alias",
        "holder = nn.Module()\nsetattr(holder, 'kept', F.dropout(x.float(), 0.5, False))\nout = holder.kept",
    ),
    Pattern("api-empty-split", "out = x * len(re.split(' *', 'to be'))", above="import re"),
    Pattern("masks-dropped-result", "out = x * 2\nout.masked_fill(x > 0, 0)"),
]
