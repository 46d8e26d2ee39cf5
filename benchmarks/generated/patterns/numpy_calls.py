"""NumPy's functions on tensors. A call that raises on every tensor meant its answer for the same array."""

from generated.pattern import Pattern

_OPERANDS = ["x", "x", "x.abs()", "x.float()", "x.long()", "x / 2", "x * y", "x.sigmoid()"]


def _on_array(name: str, arguments: str = "") -> tuple[str, str]:
    return f"np.{name}(values{arguments})", f"torch.as_tensor(np.{name}(values.numpy(){arguments}))"


PATTERNS = [
    Pattern(
        "numpy-elementwise",
        "out = np.$function($operand)",
        function="sqrt exp log abs tanh square sign floor ceil negative fabs log1p isnan reciprocal sin".split(),
        operand=_OPERANDS,
        weight=3,
    ),
    Pattern(
        "numpy-elementwise",
        "out = np.$function($operand, $other)",
        function="maximum minimum power add subtract multiply divide logical_and".split(),
        operand=_OPERANDS,
        other=["$number", "$number", "y", "x", "y.sum()"],
        weight=2,
    ),
    Pattern(
        "numpy-elementwise",
        "out = $call",
        call=[
            "np.clip($operand, 0, 1)",
            "np.clip($operand, 0.5, 1.5)",
            "np.clip($operand, None, $number)",
            "1 / np.sqrt(np.abs($operand) + 1)",
            "y * np.exp(-np.square($operand))",
            "np.maximum($number, $operand)",
            "y * np.where(x > 0, x, $number)",
            "np.where(x > 0, x, y)",
        ],
        operand=_OPERANDS,
    ),
    Pattern(
        "numpy-reduction",
        "values = ($operand).detach()\nout = $call.double()",
        operand=["x.float()", "x.double()", "x.long()", "x.float() * y", "x > 0"],
        call=[
            *(_on_array(name) for name in "mean sum std var min max any all".split()),
            *(_on_array(name, ", axis=1") for name in "mean sum std var min max any".split()),
            _on_array("mean", ", axis=0, keepdims=True"),
            _on_array("std", ", ddof=1"),
            _on_array("sum", ", axis=(0, 1)"),
        ],
        weight=2,
    ),
    Pattern(
        "numpy-reduction",
        "found = np.$call\n$use",
        call=[
            "median($operand)",
            "median($operand, axis=0)",
            "percentile($operand, 75)",
            "quantile($operand, 0.25, axis=1, keepdims=True)",
            "linalg.norm($operand)",
            "nanmean($operand)",
            "nanmax($operand)",
            "nanstd($operand)",
            "nansum($operand)",
            "average($operand)",
            "count_nonzero($operand)",
            "mean([x.sum(), y.sum()])",
            "sum([x.float().mean(), y.float().mean()])",
            "max([x.max(), y.max()])",
        ],
        operand=_OPERANDS,
        use=[
            "out = x - found",
            "out = x / (found + 1)",
            "out = y * found",
            "out = x.sum() * found",
            "out = x * float(found)",
            "out = x > found",
            "out = x * round(found, 1)",
            "out = {'found': found}",
            "out = x if found > 0 else y",
            "print(f'{found:.2f}')\nout = x",
        ],
        weight=3,
    ),
    Pattern(
        "numpy-reduction",
        "out = np.$function($operand$axis)",
        function=["argmax", "argmin", "cumsum", "cumprod", "ptp"],
        operand=[*_OPERANDS, "x > 0"],
        axis=["", ", axis=1"],
    ),
    Pattern(
        "numpy-elementwise",
        "out = spread(x), spread(y.detach().numpy())",
        above="def spread(values):\n    return np.$call",
        call=[
            "sqrt(values)",
            "abs(values)",
            "exp(values)",
            "square(values)",
            "maximum(values, $number)",
            "argmax(values)",
        ],
    ),
]
