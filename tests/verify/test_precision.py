"""Half precision and TF32, whose rounding must be taken neither for a fault nor for a licence."""

import pytest
import torch

from helpers import IMPORTS, verify_files
from pairs import function, pair, verified
from torchlift.verify import Agreement, Compiled, Departure, Verdict
from torchlift.verify.judge.compiling import judge_compilation
from torchlift.verify.judge.training import compare_training
from torchlift.verify.judge.verdicts import NotCompiled
from torchlift.verify.worker.protocol.failures import Cause, Failure
from torchlift.verify.worker.protocol.programs import Backward

READ = "return x * (torch.get_float32_matmul_precision() == 'highest' and not torch.backends.cudnn.allow_tf32)"
SETTINGS = {
    "old_setter": "torch.set_float32_matmul_precision('high')",
    "old_flag": "torch.backends.cuda.matmul.allow_tf32 = True",
    "new_setter": "torch.backends.fp32_precision = 'tf32'",
    "new_for_one_operation": "torch.backends.cudnn.conv.fp32_precision = 'tf32'",
}
CASES = {
    name: tuple(f"{setting}\n{function(body)}" for body in ("return x * torch.backends.cudnn.enabled", READ))
    for name, setting in SETTINGS.items()
}
CASES["reserves"] = pair(
    "return x * 2", "import mmap\nmmap.mmap(-1, 2**36, mmap.MAP_PRIVATE, mmap.PROT_READ)\nreturn x + x"
)
CASES["takes"] = pair("return x * 2", "x.new_empty(2**33)\nreturn x + x")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with verified(CASES, tmp_path_factory.mktemp("precision")) as found:
        yield found


@pytest.mark.parametrize("name", SETTINGS)
def test_the_users_tf32_setting_neither_wins_nor_clashes(results, name):
    if name.startswith("new") and torch.__version__ < "2.9":
        pytest.skip("this torch has only the old setters")
    assert results[name].verdict is Verdict.EQUAL, results[name].reason


def test_memory_is_limited_but_not_the_addresses_that_a_driver_reserves(results):
    assert (results["reserves"].verdict, results["takes"].verdict) == (Verdict.EQUAL, Verdict.DIFFERS)


def test_a_float32_loss_from_autocast_is_not_wrong_under_inductor(tmp_path):
    body = "with torch.autocast('cpu'):\n    y = (x @ x.new_ones(x.size(-1), 8) / 3).tanh() * 1.7 + 0.3\nreturn {}"
    old, new = (
        {"a.py": IMPORTS + each}
        for each in pair(*map(body.format, ["(y.float() ** 2).sum()", "y.float().square().sum()"]))
    )
    result = verify_files(old, new, tmp_path, backend="inductor")["a", "f"]
    assert (result.verdict, result.compilation.status) == (Verdict.EQUAL, Compiled.ONE_GRAPH), result.compilation


def test_steps_may_differ_by_the_rounding_of_their_half_precision_and_no_more():
    def compared(factor, rounding):
        traces = ([Backward(step, scale / (step + 1), None) for step in range(4)] for scale in (1, factor))
        return type(compare_training(*traces, rounding))

    assert [compared(1.005, 0), compared(1.005, 0.02), compared(1.05, 0.02)] == [Departure, Agreement, Departure]


@pytest.mark.parametrize(
    ("message", "needs_one"),
    [
        ("Torch not compiled with CUDA enabled", True),
        ("Found no NVIDIA driver on your system.", True),
        ("No CUDA GPUs are available", True),
        ("CUDA error: an illegal memory access was encountered", False),
        ("'Config' object has no attribute 'CUDA'", False),
    ],
)
def test_only_the_lack_of_a_gpu_is_put_down_to_that(message, needs_one):
    found = judge_compilation(Failure(Cause.RAISED, message, "RuntimeError"), "inductor", None)
    assert (found.reason is NotCompiled.NEEDS_GPU) == needs_one
