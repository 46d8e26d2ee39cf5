"""A seeded slice of `benchmarks/generated_programs.py`, and wrong rewrites that its oracle must see."""

from itertools import islice
from unittest import mock

import pytest
import torch

from generated.compiled import change_once_compiled
from generated.inputs import Argument, Call
from generated.oracle import Oracle
from generated.patterns import PATTERNS
from generated.programs import Program
from generated.trial import Command, Trial, programs_that_run
from helpers import needs_torch
from torchlift.rewrite.registry import select_rules

FUNCTION = "import numpy as np\nimport torch\n\ndef run(x, y):\n    {}\n"
MODULE = """import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 4)

    def forward(self, x, y):
        {}
"""
#: Where it stands, a body, a wrong rewrite of it, and what the oracle says.
PLANTED = {
    "value": (FUNCTION, "return x.float().std()", "return x.float().std(correction=0)", "result: ["),
    "dtype": (FUNCTION, "return x + torch.zeros(4).double()", "return x + torch.zeros(4)", "dtype"),
    "type": (FUNCTION, "return x.sum().item()", "return x.sum().detach()", "became"),
    "alias": (FUNCTION, "return x.clone()", "return x", "shared memory"),
    "strides": (FUNCTION, "return x.t().contiguous()", "return x.t().clone()", "no longer contiguous"),
    "write to an argument": (FUNCTION, "x.mul_(2); return y + 1", "x = x * 2; return y + 1", "x: ["),
    "gradient": (FUNCTION, "return x * y.detach()", "return x * y", "gradient of y"),
    "NaN gradient": (
        FUNCTION,
        "return x.sqrt() if x.min() > 0 else x * 1.0",
        "return torch.where(x.min() > 0, x.sqrt(), x * 1.0)",
        "nan",
    ),
    "zero gradient": (MODULE, "return x * 2", "return x * 2 + 0 * self.layer(x)", "gradient of layer.weight: None"),
    "later steps": (
        MODULE,
        "return self.layer(x)",
        "self.seen = getattr(self, 'seen', 0) + 1; return self.layer(x) * self.seen",
        "after training",
    ),
    "generator": (FUNCTION, "torch.rand(2); return x + y", "np.random.rand(2); return x + y", "next random numbers"),
    "grad mode": (FUNCTION, "return x.detach() + 1", "torch.set_grad_enabled(False); return x + 1", "autograd is on"),
    "output": (FUNCTION, "print(len(x)); return x + y", "return x + y", "printed"),
    "crash": (FUNCTION, "return x + y", "return x.nope(y)", "raises AttributeError"),
}


def oracle_of(text):
    return Oracle(Program("planted", text, text))


@pytest.mark.parametrize("name", PLANTED)
def test_the_oracle_sees_a_wrong_rewrite(name):
    host, old, new, said = PLANTED[name]
    assert said in oracle_of(host.format(old)).change_in(host.format(new)).what


@needs_torch(2, 6)
def test_a_gradient_that_is_nan_only_once_compiled_is_seen():
    old = "z = x.abs().log(); return z if x.abs().min() > 0 else x * 2"
    cond = "return torch.cond(ok if torch.compiler.is_compiling() else bool(ok), lambda: z.clone(), lambda: x * 2, ())"
    new = "ok = x.abs().min() > 0; z = {}.log(); " + cond
    wrong, right = (FUNCTION.format(new.format(each)) for each in ("x.abs()", "torch.where(ok, x.abs(), 1)"))
    assert "nan" in change_once_compiled(FUNCTION.format(old), wrong).what
    assert change_once_compiled(FUNCTION.format(old), right) is None


def test_the_oracle_passes_a_right_rewrite():
    oracle = oracle_of(MODULE.format("return torch.sigmoid(self.layer(x)) * y"))
    assert oracle.runs and oracle.change_in(MODULE.format("return y * self.layer(x).sigmoid()")) is None


def test_every_rule_has_a_pattern():
    # The family `compile` finds nothing until a program's step has run, and the oracle cannot run Python 2.
    rules = select_rules(ignore=["compile", "python2"])
    assert {each.name for each in rules} - {each.rule for each in PATTERNS} == set()


def test_no_safe_fix_changes_a_program_of_the_first_round():
    trial, one_round = Trial(), sum(each.weight for each in PATTERNS)
    trial.fix(dict(islice(programs_that_run(PATTERNS, seed=0), one_round)))
    assert [f"{each.change}\n{each.rewritten}" for each in trial.faults_of(Command.FIX)] == []
    assert trial.rewritten[Command.FIX].total() > one_round / 4


def test_float32_rounding_passes_only_where_the_program_computes_in_float32():
    def change(operand):
        old = FUNCTION.format(f"return y.double() * ({operand}).sin()")
        doubles = Argument(torch.float64)
        with mock.patch("generated.oracle.calls_for", return_value=[Call(doubles, doubles)]):
            return oracle_of(old).change_in(old.replace(".sin()", ".sin() * (1 + 1e-7)"))

    assert change("(x * 9).long() / 2") is None
    assert "became" in change("(x * 9).long().double() / 2").what
