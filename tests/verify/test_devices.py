"""The three headline families under Inductor. The GPU tests are the CPU's, with another device."""

import json
import os
from unittest import mock

import pytest
import torch

from helpers import IMPORTS, run, run_process, source, write_files
from torchlift.verify.run.session import Session
from torchlift.verify.worker.protocol.replies import Machine

FAMILIES = {
    "legacy": """
        def f(mean: torch.Tensor, log_variance: torch.Tensor):
            spread = (0.5 * log_variance).exp()
            if spread.is_cuda:
                noise = torch.cuda.FloatTensor(spread.size()).normal_()
            else:
                noise = torch.FloatTensor(spread.size()).normal_()
            return mean + Variable(noise) * spread
    """,
    "masks": """
        def f(table: torch.Tensor):
            spread = table.std(dim=0)
            spread[spread < 0.5].fill_(1.0)
            return table / spread
    """,
    "numpy": """
        def f(x: torch.Tensor, y: torch.Tensor):
            return np.mean(np.abs(x.sigmoid() - y))
    """,
}


def on_gpu(kind, is_there):
    return pytest.param(kind, marks=[pytest.mark.gpu, pytest.mark.skipif(not is_there, reason=f"no {kind} device")])


GPUS = [
    on_gpu("cuda", torch.cuda.is_available()),
    on_gpu("mps", torch.backends.mps.is_available()),
    on_gpu("xpu", hasattr(torch, "xpu") and torch.xpu.is_available()),
]


@pytest.fixture(scope="module", params=["cpu", *GPUS])
def migration(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    write_files(folder, {f"{name}_family.py": IMPORTS + source(text) for name, text in FAMILIES.items()})
    backend = ["--backend", "inductor"] if request.param == "cpu" else []  # it is the GPU's default
    result = run_process(folder, "migrate", "--repair", "--device", request.param, *backend, "--report", "r.json")
    assert result.returncode == 0, result.stdout + result.stderr
    return request.param, json.loads((folder / "r.json").read_text())["functions"]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_matches_and_is_one_inductor_graph(migration, family):
    device, functions = migration
    (result,) = (each for each in functions if each["path"] == f"{family}_family.py")
    assert (result["device"], result["backend"], result["compile"]) == (device, "inductor", "one-graph")
    assert result["verdict"] in ("equal", "repaired") and result["largest_error"] is not None


def test_asking_for_a_missing_gpu_fails_with_the_reason(here):
    result = run_process(here, "migrate", "--device", "cuda", env={**os.environ, "CUDA_VISIBLE_DEVICES": ""})
    assert result.returncode == 2 and "--device cuda needs a GPU, but" in result.stderr


@pytest.fixture
def without_compiler(tmp_path):
    return {**os.environ, "CXX": "/nonexistent", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}


def test_a_missing_compiler_is_the_machines_fault(here, without_compiler):
    write_files(here, {"a.py": IMPORTS + "def f(x: torch.Tensor):\n    return Variable(x).sin()\n"})
    flags = ["--device", "cpu", "--backend", "inductor", "--report", "r.json"]
    result = run_process(here, "migrate", *flags, env=without_compiler)
    (function,) = json.loads((here / "r.json").read_text())["functions"]
    assert (function["verdict"], function["compile"]) == ("equal", "unavailable")
    assert result.returncode == 0 and "install g++" in result.stdout


def test_doctor_compiles_and_explains(here, without_compiler):
    result = run_process(here, "doctor", env=without_compiler)
    assert result.returncode == 1
    assert "cpu  aot_eager  compiles" in result.stdout and "cpu  inductor   fails: no C++ compiler" in result.stdout


def test_a_torch_that_cannot_verify_is_refused_in_one_line_and_fix_still_works(here):
    write_files(here, {"a.py": IMPORTS + "def f(x: torch.Tensor):\n    return Variable(x).sin()\n"})
    with mock.patch.object(Session, "machine", Machine("3.10", "1.13.1+cu117", (), None, None)):
        refused, fixed = run("migrate"), run("fix")
    assert refused.exit_code == 2 and refused.stderr.count("\n") == 1 and "1.13.1+cu117 cannot verify" in refused.stderr
    assert "Changed 1 file" in fixed.stdout
