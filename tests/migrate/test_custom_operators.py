"""Fake kernels for custom operators."""

import json
import os
import subprocess
import sys

import pytest

from helpers import needs_torch, run_process, source, write_files

pytestmark = needs_torch(2, 4)
OPERATORS = {
    "plain.py": """
        import torch
        library = torch.library.Library("plain", "DEF")
        library.define("pairs(Tensor x, Tensor y, int k=2) -> (Tensor, Tensor)")
        library.impl("pairs", lambda x, y, k=2: ((x > 0).nonzero().contiguous(), x.new_ones(len(x) + len(y), k)), "CPU")

        def f(x: torch.Tensor, y: torch.Tensor):
            where, ones = torch.ops.plain.pairs(x.detach().flatten(), y.detach(), 3)
            return where.sum() + ones.sum()
    """,
    "composite.py": """
        import torch
        library = torch.library.Library("composite", "DEF")
        library.define("positive(Tensor x) -> Tensor")
        library.impl("positive", lambda x: torch.tensor([v for v in x.tolist() if v > 0]), "CompositeImplicitAutograd")

        def f(x: torch.Tensor, y: torch.Tensor):
            return torch.ops.composite.positive(x.detach().flatten()).sum()
    """,
    "decorated.py": """
        import torch

        @torch.library.custom_op("decorated::twice", mutates_args=())
        def twice(x: torch.Tensor) -> torch.Tensor:
            return torch.cat([x, x])

        def f(x: torch.Tensor, y: torch.Tensor):
            return twice(x.detach()) + 1
    """,
    "edges.py": """
        import torch
        library = torch.library.Library("edges", "DEF")
        library.define("near(Tensor x) -> (Tensor, Tensor)")
        library.impl("near", lambda x: ((x > 0).nonzero().t().contiguous(), (x > 0).nonzero()), "CPU")

        def f(x: torch.Tensor, y: torch.Tensor):
            by_column, by_row = torch.ops.edges.near(x.detach())
            return by_column.sum(1) + by_row.sum(0)
    """,
    "strided.py": """
        import torch
        library = torch.library.Library("strided", "DEF")
        library.define("flip(Tensor x) -> Tensor")
        library.impl("flip", lambda x: x.repeat(1, 2)[:, ::2], "CPU")

        def f(x: torch.Tensor, y: torch.Tensor):
            return torch.ops.strided.flip(x.detach()) + 1
    """,
}
COMPILES = """
import importlib, sys, torch
if torch.__version__ < "2.13":  # in a newer torch, `fullgraph=True` does this
    torch._dynamo.config.capture_dynamic_output_shape_ops = True
for module in map(importlib.import_module, sys.argv[1:]):
    for size in (3, 7):
        x = torch.randn(size, 5)
        compiled = torch.compile(module.f, backend="aot_eager", fullgraph=True)
        torch.testing.assert_close(compiled(x, x[:2]), module.f(x, x[:2]))
"""


def compiles(folder, *names):
    return subprocess.run([sys.executable, "-c", COMPILES, *names], cwd=folder).returncode == 0


@pytest.fixture(scope="module")
def migration(tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("operators"), {name: source(text) for name, text in OPERATORS.items()})
    run_process(folder, "migrate", "--device", "cpu", "--report", "r.json")
    return folder, json.loads((folder / "r.json").read_text())


def test_the_callers_compile_at_other_sizes(migration):
    assert compiles(migration[0], "plain", "composite", "decorated", "edges")


def test_sizes_are_formulas_where_they_can_be_and_dynamic_where_not(migration):
    text = (migration[0] / "plain.py").read_text()
    assert "x.new_empty((result_size, 1), dtype=torch.int64), x.new_empty((x.shape[0] + y.shape[0], k))" in text


def test_a_kernel_that_fails_opcheck_is_not_kept(migration):
    folder, report = migration
    assert (folder / "strided.py").read_text() == source(OPERATORS["strided.py"])
    (finding,) = report["findings"]
    assert (
        finding["line"] == 7 and "strided::flip" in finding["message"] and "opcheck" in finding["held_back"]["reason"]
    )
    reason = finding["held_back"]["reason"]
    assert "stride" in reason.lower().replace("strided", "") and "scroll up" not in reason
    assert "The draft was `return x.new_empty(" in reason


def test_the_librarys_own_kernel_wins(migration, tmp_path):
    own = 'torch.library.register_fake("plain::pairs")(lambda x, y, k=2: 1 / 0)\n# Tells'
    text = (migration[0] / "plain.py").read_text().replace("# Tells", own)
    subprocess.run([sys.executable, "-c", f"{text}\nassert '_pairs_fake' not in globals()"], check=True)


HOST_CODE = """
    import torch
    # A file that mentions torch.ops is also searched for operators without a fake kernel.

    def f(x: torch.Tensor, y: torch.Tensor):
        values = x.detach().cpu().numpy()
        ranks = [[sum(1 for other in row if other < value) for value in row] for row in values]
        return x * torch.tensor(ranks, dtype=torch.float32).to(x.device)
"""


@needs_torch(2, 13)
def test_work_in_python_becomes_an_operator_with_one_fake_kernel(tmp_path):
    write_files(tmp_path, {"ranked.py": source(HOST_CODE)})
    run_process(tmp_path, "migrate", "--compile", "--device", "cpu")
    assert (tmp_path / "ranked.py").read_text().count("register_fake") == 1
    assert compiles(tmp_path, "ranked")


@pytest.mark.extension
@pytest.mark.skipif("TORCHLIFT_BUILD_EXTENSION" not in os.environ, reason="TORCHLIFT_BUILD_EXTENSION is not set")
def test_a_real_cpp_extension(here):
    from torch.utils.cpp_extension import include_paths, library_paths

    kernel = """
        #include <ATen/ATen.h>
        #include <torch/library.h>
        at::Tensor above(const at::Tensor& x, double floor) { return at::nonzero(x.flatten() > floor).flatten(); }
        TORCH_LIBRARY(native, m) { m.def("above(Tensor x, float floor) -> Tensor"); }
        TORCH_LIBRARY_IMPL(native, CPU, m) { m.impl("above", &above); }
    """
    user = f"""
        import torch
        torch.ops.load_library({str(here / "native.so")!r})

        def f(x: torch.Tensor, y: torch.Tensor):
            return x.flatten()[torch.ops.native.above(x.detach(), 0.1)].sum()
    """
    write_files(here, {"native.cpp": source(kernel), "user.py": source(user)})
    paths = [f"-I{each}" for each in include_paths()] + [f"-L{each}" for each in library_paths()]
    build = ["g++", "-std=c++20", "-shared", "-fPIC", "native.cpp", "-o", "native.so", *paths, "-ltorch_cpu", "-lc10"]
    subprocess.run(build, check=True)
    assert not compiles(here, "user")
    assert run_process(here, "migrate", "--device", "cpu").returncode == 0
    assert compiles(here, "user")
