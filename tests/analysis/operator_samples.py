"""A call of each operator, as source text, so that torch can run it and torchlift can read it."""

import contextlib
import functools
import warnings

import torch

from torchlift.analysis.libraries.op_info import Form, Spelled, Takes

DTYPES = ("float32", "float64", "int64", "int32", "bool")

#: Arguments after the input. An operator gets the first that torch accepts.
_OPERANDS = ("y", "y, y", "mask, y", "mask, 1", "0, index, y", "0, row, y", "0, row, 1", "(row,), y")
_SETTINGS = ("", "0", "1", "0, 1", "y", "0, index", "0, row", "mask", "index", "0, 0, 2", "0, 2, 1", "(3, 3), 1")
_BY_TAKES = {
    Takes.NOTHING: ("",),
    Takes.ONE: ("y", "(3, 3)"),
    Takes.OPERANDS: (*_OPERANDS, "1"),
    Takes.SIZES: ("3, 3",),
    Takes.SETTINGS: _SETTINGS,
}
#: The calls that none of those fit.
_CALLS = {
    "addmv": "x[0].addmv(y, y[0])",
    "arange": "torch.arange(3)",
    "as_strided": "x.as_strided((2, 2), (1, 1))",
    "as_strided_": "x.as_strided_((2, 2), (1, 1))",
    "backward": "x.backward(y)",
    "baddbmm": "x[None].baddbmm(y[None], y[None])",
    "bernoulli_": "x.bernoulli_(0.5)",
    "bmm": "x[None].bmm(y[None])",
    "chunk": "x.chunk(2)",
    "cross": "x.cross(y, dim=0)",
    "dot": "x[0].dot(y[0])",
    "einsum": "torch.einsum('ij,jk->ik', x, y)",
    "eye": "torch.eye(3)",
    "full": "torch.full((3, 3), 0.5)",
    "geometric_": "x.geometric_(0.5)",
    "ger": "x[0].ger(y[0])",
    "item": "x[0, 0].item()",
    "linspace": "torch.linspace(0, 1, 3)",
    "logspace": "torch.logspace(0, 1, 3)",
    "mv": "x.mv(y[0])",
    "new_tensor": "x.new_tensor([1, 0])",
    "normal": "torch.normal(0, 1, (3, 3))",
    "outer": "x[0].outer(y[0])",
    "polygamma": "x.polygamma(1)",
    "put_": "x.put_(index, y)",
    "randint": "torch.randint(9, (3, 3))",
    "randint_like": "torch.randint_like(x, 2)",
    "randperm": "torch.randperm(9)",
    "range": "torch.range(0, 3)",
    "register_hook": "x.register_hook(print)",
    "renorm": "x.renorm(2, 0, 0.5)",
    "roll": "x.roll(1)",
    "tensor": "torch.tensor([0.5, 1.5])",
    "tensor_split": "x.tensor_split(2)",
    "tile": "x.tile(2)",
    "to": "x.to(torch.float64)",
    "type": "x.type(torch.float64)",
    "unflatten": "x.unflatten(0, (1, 3))",
}


def setup(dtype, grad=False):
    """Source that defines the input `x`, and what the arguments are made of."""
    wanted = ", requires_grad=True" if grad else ""
    values = {
        "x": "[[0.6, 0.2, 0.3], [0.4, 0.9, 0.1], [0.7, 0.5, 0.8]]",
        "y": "[[0.3, 0.8, 0.4], [0.2, 0.6, 0.7], [0.9, 0.1, 0.5]]",
    }
    if not dtype.startswith("float"):
        values = {name: text.replace("0.", "") for name, text in values.items()}
    return (
        f"x = torch.tensor({values['x']}, dtype=torch.{dtype}{wanted}).clone()\n"
        f"y = torch.tensor({values['y']}, dtype=torch.{dtype})\n"
        "index = torch.tensor([[0, 1, 2], [2, 0, 1], [1, 2, 0]])\n"
        "row = torch.tensor([2, 0, 1])\n"
        "mask = index > 0\n"
    )


@functools.cache
def _compiled_setup(dtype, grad):
    return compile(setup(dtype, grad), "<setup>", "exec")


def variables(dtype, grad=False):
    found = {"torch": torch}
    exec(_compiled_setup(dtype, grad), found)
    return found


def run(call, given):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return eval(call, given)


def results(call, dtypes=DTYPES, grad=False):
    """The dtype, variables and result, for each dtype that torch accepts."""
    found = []
    for dtype in dtypes:
        given = variables(dtype, grad)
        with contextlib.suppress(RuntimeError, TypeError, IndexError, ValueError):
            found.append((dtype, given, run(call, given)))
    return found


def spell(op, arguments):
    if op.spelled is Spelled.ATTRIBUTE:
        return f"x.{op.name}"
    if op.is_method:
        return f"x.{op.name}({arguments})"
    package = "torch" if op.spelled is Spelled.FUNCTION else "torch.nn.functional"
    if op.form is Form.FACTORY:
        return f"{package}.{op.name}({arguments})"
    first = "[x, y]" if op.form is Form.JOINING else "x"
    return f"{package}.{op.name}({first}, {arguments})"


@functools.cache
def sample(op):
    calls = [_CALLS[op.name]] if op.name in _CALLS else [spell(op, each) for each in _BY_TAKES[op.takes]]
    for call in calls:
        if results(call, ("float32", "int64")) or results(call, ("float32",), grad=True):
            return call
    raise LookupError(
        f"torch accepts none of {calls}: correct the row's `takes`, or add a call to _CALLS in {__file__}"
    )
