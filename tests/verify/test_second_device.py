"""The accelerator's path, on a real torch device that the CPU backs."""

import json
import os
import threading
import time
from unittest import mock

import pytest

import second_device
from helpers import IMPORTS, PYTHON, project_of, run, source, write_files
from pairs import Results, function, layer, pair
from torchlift.report.words.verdicts import input_text, note_texts, reason_text
from torchlift.verify import Compiled, Device, Extent, Options, Verdict, Verifier
from torchlift.verify.run.session import Session
from torchlift.verify.worker.protocol.jobs import Probe
from torchlift.verify.worker.protocol.replies import Accelerator, Machine

pytestmark = pytest.mark.skipif(not second_device.can_build(), reason="needs Linux, torch 2.13 or newer, and no GPU")

HOOK = """def hook(gradient):
    if not gradient.is_cpu:
        return {}
y = x * 1
if y.requires_grad:
    y.register_hook(hook)
return y"""
ELSEWHERE = "if x.device.type != 'cpu':\n    {}\nreturn {}"
CASES = {
    "same": pair("return self.fc(x) * 2", "return 2 * self.fc(x)", layer),
    "misplaced": pair("return x + torch.ones(x.shape).to(x)", "return x + torch.ones(x.shape, dtype=x.dtype)"),
    "own_generator": pair(
        "torch.rand(1, device=x.device)\nreturn x * 1",
        "torch.rand(1, device=x.device)\nx.is_cpu or x.clone().normal_()\nreturn x * 1",
    ),
    "for_cuda": pair(
        "return x + torch.cuda.FloatTensor(1).zero_()", "return x + torch.zeros(1, dtype=torch.float32).cuda()"
    ),
    "only_cpu": pair(
        "return torch.as_tensor(x.detach().numpy()) * 2", "return torch.as_tensor(x.detach().numpy()) + x.detach()"
    ),
    "lacking": pair(
        "assert x.device.type != 'second'\nreturn x + torch.ones(x.shape, dtype=x.dtype, device=x.device)",
        "assert x.device.type != 'second'\nreturn x + torch.ones(x.shape, dtype=x.dtype)",
    ),
    "only_there": pair("assert not x.is_cpu\nreturn x * 2", "assert not x.is_cpu\nreturn x + x"),
    "out_of_memory": pair("return x * 2", "x.new_empty(10**9 * (not x.is_cpu))\nreturn x + x"),
    # Both versions assert on some inputs, and only the inputs after those show the difference.
    "asserts": pair(
        ELSEWHERE.format("x.new_zeros(9)[x.new_full((1,), 99 * x.requires_grad).long()]", "x * 2"),
        ELSEWHERE.format(
            "x.new_zeros(9)[x.new_full((1,), 99 * x.requires_grad).long()]",
            "x * 2 + (x.dim() > 0 and not x.is_cpu and not x.is_contiguous())",
        ),
    ),
    "backward_thread": pair(HOOK.format("gradient * 2"), HOOK.format("gradient + gradient")),
    "untouched": pair(
        "return x * 2",
        "return x * 2 + (x.is_cpu and (torch.accelerator.is_available() or torch.second.is_initialized()))",
    ),
}


@pytest.fixture(scope="module", autouse=True)
def with_the_device():
    with mock.patch.dict(os.environ, second_device.variables()):
        yield


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    root = tmp_path_factory.mktemp("second")
    with Verifier(root, Options(device="second", jobs=1)) as verifier:
        yield Results(verifier, root, CASES)


def test_a_layer_runs_and_compiles_there_with_gradients(results):
    """A warm-up in the worker would start autograd's threads, after which no fork could run a backward pass."""
    for result in (results["only_cpu"], results["same"]):
        assert (result.verdict, result.compilation.status) == (Verdict.EQUAL, Compiled.ONE_GRAPH), result
    assert (results["only_cpu"].device, results["same"].device) == (Device.CPU, Device.OTHER)


def test_torch_itself_refuses_a_tensor_that_was_left_on_the_cpu(results):
    assert "same device" in reason_text(results["misplaced"])
    assert input_text(results["misplaced"]).endswith("on the accelerator")


def test_what_it_cannot_run_is_still_checked_on_the_simulated_gpu(results):
    assert input_text(results["lacking"]).endswith("on a simulated GPU")


def test_the_devices_own_generator_is_seeded_and_watched(results):
    assert results["same"].verdict is Verdict.EQUAL
    assert results["own_generator"].verdict is Verdict.DIFFERS


def test_code_for_cuda_runs_on_it(results):
    result = results["for_cuda"]
    assert (result.verdict, result.device) == (Verdict.EQUAL, Device.OTHER)
    assert "CUDA calls were mapped to this machine's accelerator" in note_texts(result)


def test_inputs_are_searched_there_for_code_that_takes_none_of_the_cpus(results):
    result = results["only_there"]
    assert (result.verdict, result.device, result.compilation.status) == (
        Verdict.EQUAL,
        Device.OTHER,
        Compiled.ONE_GRAPH,
    )


def test_running_out_of_its_memory_is_not_the_fixs_fault(results):
    assert (results["out_of_memory"].verdict, results["out_of_memory"].device) == (Verdict.EQUAL, Device.CPU)


def test_an_assert_on_the_device_spoils_no_later_scenario(results):
    assert results["asserts"].verdict is Verdict.DIFFERS and results["asserts"].device is Device.OTHER


def test_lines_are_traced_in_its_backward_pass(results):
    result = results["backward_thread"]
    assert (result.verdict, result.extent, result.device) == (Verdict.EQUAL, Extent.FUNCTION, Device.OTHER)


def test_a_job_on_the_cpu_neither_sees_nor_starts_it(results):
    assert results["untouched"].verdict is Verdict.EQUAL


def test_its_start_is_not_charged_to_the_scenarios(tmp_path, monkeypatch):
    monkeypatch.setenv("SECOND_DEVICE_START_SECONDS", "1.1")
    old, new = (
        project_of({"a.py": IMPORTS + function(f"return {each}")}, tmp_path)
        for each in ("x * 2", "x * 2 + (not x.is_cpu and x.dtype == torch.float64)")
    )
    with Verifier(tmp_path, Options(device="second", jobs=1, timeout=20)) as verifier:
        (result,) = verifier.between(old, new).compare(verifier.between(old, new).changed([tmp_path / "a.py"]))
    assert result.verdict is Verdict.DIFFERS


OPERATOR = """
    import torch
    library = torch.library.Library("there", "DEF")
    library.define("stacked(Tensor x) -> Tensor")
    library.impl("stacked", lambda x: torch.cat([x, x]), "PrivateUse1")

    def f(x: torch.Tensor):
        assert not x.is_cpu
        return torch.ops.there.stacked(x.detach()) + 1
"""


def test_an_operator_with_a_kernel_for_it_alone_gets_a_fake_one_and_no_report_says_gpu(here):
    write_files(here, {"a.py": source(OPERATOR)})
    said = run("migrate", "--report", "r.json", "--report", "r.html").stdout
    report = json.loads((here / "r.json").read_text())
    assert "x.shape[0] + x.shape[0]" in (here / "a.py").read_text()
    assert {each["device"] for each in report["functions"] if each["scope"]} == {"second"}
    assert (report["machine"]["gpu"], report["machine"]["device"]) == (None, "second")
    assert "on a second device" in said and "GPU" not in said + (here / "r.html").read_text()


def test_a_program_that_ends_with_its_backward_pass_leaves_no_thread_to_abort_it(here):
    program = """
        import threading, torch
        x, threads = torch.ones(2, device="second", requires_grad=True), []
        x.register_hook(lambda _: threads.append(threading.current_thread()))
        x.sum().backward()
        assert threads == [threading.main_thread()]
    """
    with Verifier(write_files(here, {"a.py": source(program)}), Options(commands=(f"{PYTHON} a.py",))) as verifier:
        ran = verifier.trial().run_plainly(project_of({"a.py": source(program)}, here))
    assert (ran.has_finished, ran.steps) == (True, 1), ran.raised


def test_another_device_than_the_machines_is_refused_with_the_reason(here):
    result = run("migrate", "--device", "mps")
    assert (
        result.exit_code == 2 and "--device mps needs a GPU, but this machine's accelerator is second" in result.stderr
    )


@pytest.mark.parametrize(("free_bytes", "most"), [(None, 1), (9 * 2**30, 2), (80 * 2**30, 4)])
def test_its_memory_decides_how_many_jobs_run_on_it_at_once(tmp_path, free_bytes, most):
    session, running, counts = Session(tmp_path, Options()), [], []
    session.machine = session.old_machine = Machine("3", "2.13", (), "cuda", Accelerator("cuda", "a card", free_bytes))
    full = threading.Event()

    def work(job, again):
        running.append(job)
        counts.append(len(running))
        if len(running) >= most:
            full.set()
        full.wait()
        time.sleep(0.01)
        running.pop()

    session.start()
    with mock.patch.object(session.new_pool, "run", work):
        threads = [threading.Thread(target=session.run, args=[Probe(Device.CUDA, "eager")]) for _ in range(8)]
        for each in threads:
            each.start()
        for each in threads:
            each.join()
    session.close()
    assert max(counts) == most
