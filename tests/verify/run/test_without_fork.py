"""Windows has no fork and no timer, and Metal works in no fork. Here the worker's Python loses both."""

import os
from unittest import mock

import pytest

from helpers import write_files
from pairs import Results, pair
from torchlift.verify import Compiled, Device, Options, Verdict, Verifier
from torchlift.verify.run.session import Session
from torchlift.verify.worker.protocol.failures import Cause
from torchlift.verify.worker.protocol.jobs import Describe, Import, Probe

CASES = {"same": pair("return Variable(x) * x", "return x.detach() * x")}


@pytest.fixture(scope="module")
def without_fork(tmp_path_factory):
    site = write_files(
        tmp_path_factory.mktemp("site"), {"sitecustomize.py": "import os, signal\ndel os.fork, signal.setitimer"}
    )
    with mock.patch.dict(os.environ, PYTHONPATH=str(site)):
        yield


def test_a_function_is_compared_and_compiled(without_fork, tmp_path):
    with Verifier(tmp_path, Options(device="cpu")) as verifier:
        result = Results(verifier, tmp_path, CASES)["same"]
    assert (result.verdict, result.compilation.status) == (Verdict.EQUAL, Compiled.ONE_GRAPH)


def test_a_job_that_crashes_or_hangs_costs_that_job_alone(without_fork, tmp_path):
    session = Session(tmp_path, Options(timeout=1))
    try:
        assert session.run(Import("import os; os._exit(3)")).cause is Cause.WORKER_LOST
        assert session.run(Import("while True: pass")).cause is Cause.WORKER_LOST
        session.options = Options()
        assert session.run(Import("import os; assert not hasattr(os, 'fork')")) is True
    finally:
        session.close()


def test_on_a_mac_only_what_touches_metal_runs_unforked(tmp_path):
    session = Session(tmp_path, Options())
    session.__dict__["_turns_on_accelerator"] = mock.MagicMock()
    with (
        mock.patch.object(session.new_pool, "run", lambda job, again: job.may_fork),
        mock.patch("sys.platform", "darwin"),
    ):
        forks = [session.run(task) for task in (Describe(), Probe(Device.MPS, "eager"), Probe(Device.CPU, "eager"))]
    session.close()
    assert forks == [False, False, True]
