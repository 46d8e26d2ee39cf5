"""Masks. Before PyTorch 1.2 a comparison gave bytes, which is what the old spellings meant."""

from generated.pattern import Pattern

PATTERNS = [
    Pattern(
        "masks-byte",
        "m = $made\n$use",
        made=[
            "($mask).byte()",
            "torch.ones(x.size()).tril().byte()",
            "torch.ones(x.size(), dtype=torch.uint8).triu(1)",
            "x.byte()",
            "(x.long() * 128).byte()",
            "($mask).to(torch.uint8)",
            "torch.zeros(x.size(), dtype=torch.uint8)\nm[0] = 1",
            "($mask).byte() + (y > 1).byte()",
            "1 - ($mask).byte()",
        ],
        use=[
            "out = x[m].sum()",
            "out = x[1 - m].sum()",
            "out = x[m].sum() + m.sum()",
            "out = torch.where(m, x, y)",
            "out = torch.where(m, x, y) * m",
            "out = x[m].sum(), m",
            "x[m] += 1\nout = x",
            ("out = x.masked_fill(m, 0)", "out = x.masked_fill(m != 0, 0)"),
            ("out = x.masked_fill(1 - m, 2) + m", "out = x.masked_fill(1 - m != 0, 2) + m"),
            ("out = x.clone()\nout[m] = 0", "out = x.clone()\nout[m != 0] = 0"),
        ],
        weight=3,
    ),
    Pattern(
        "masks-byte",
        """
        flags = $mask
        m = flags.byte()
        $write
        out = torch.where(m, x, y), flags
        """,
        write=["flags[0] = True", "m[0] = 1", "flags &= y > 0"],
    ),
    Pattern(
        "masks-lost-write",
        "x[$index].$write\nout = x * y",
        index=["$mask", "[0]", "0", ":, 1"],
        write=["fill_(1)", "zero_()", "mul_(2)", "add_(1)"],
    ),
    Pattern(
        "masks-subtraction",
        "m = $mask\nrest = $inverse\n$use",
        inverse=[("1 - m", "1 - m.byte()")],
        use=[
            "out = rest.float()",
            "out = rest.sum()",
            "out = rest.argmax(1)",
            "out = torch.argmax(rest, dim=1)",
            "out = x.float() * rest",
            "out = x.float() - rest",
            "out = (rest + rest).float()",
            "out = (rest * 3).float()",
            "out = rest.cumsum(1)",
            "out = (rest + m).float()",
            "out = rest.t().sort(0, stable=True)[1]",
            "out = (rest * m + rest).float()",
            "out = torch.cat([rest, rest]).sum(0)",
            "out = rest.max(1)[0].float()",
            "out = x.float() + rest.sum() / 2",
            ("out = x.masked_fill(rest, 0)", "out = x.masked_fill(rest != 0, 0)"),
            ("out = x[rest].sum() + rest.argmax()", "out = x[rest != 0].sum() + rest.argmax()"),
        ],
        weight=3,
    ),
    Pattern(
        "masks-subtraction",
        "rest = $difference\n$use",
        difference=[("(x > 0) - (y > 1)", "(x > 0).byte() - (y > 1).byte()")],
        use=["out = rest.float()", "out = x[rest].sum()", "out = rest.sum()"],
    ),
    Pattern("masks-sum", "out = (((x > 0) + (y > 0)) $test).float() * x", test=["== 2", "> 1", ">= 1", "== 1"]),
]
