"""A second run takes over what still holds, and nothing else."""

import os
from dataclasses import replace

import pytest

from helpers import project_of, write_files
from torchlift.verify import Options, Verdict, Verifier
from torchlift.verify.run import pool
from torchlift.verify.run.keeping import Keeper
from torchlift.verify.run.memory import Question
from torchlift.verify.run.session import Session
from torchlift.verify.worker.protocol.failures import Cause, Failure
from torchlift.verify.worker.protocol.inputs import Scenario
from torchlift.verify.worker.protocol.jobs import Compile, Conditions, Import, Program
from torchlift.verify.worker.protocol.replies import Machine

OLD = """\
import json
import slow_library


def plain(x):
    return x.exp() * 2


def edited(x):
    return x.exp() * 2


def configured(x):
    return x.exp() * 2


def with_library(x):
    return x.exp() * 2
"""
NEW = (
    OLD.replace("* 2", "* 2.0", 2)
    .replace("* 2\n", "* json.load(open('scale.json'))\n", 1)
    .replace("* 2\n", "* slow_library.SCALE\n")
)
#: It counts its imports in the only folder that a worker may write to.
LIBRARY = "import os\nSCALE = 2\nopen(os.environ['TMPDIR'] + '/imports', 'a').write('.')\n"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The verdicts of each run, and the functions for which it gave a worker a job."""
    root, site = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("site")
    write_files(root, {"scale.json": "2"})
    write_files(site, {"slow_library.py": LIBRARY})
    found, asked, run_job = {}, [], pool._Worker.run

    def verify(name, old, new):
        asked.clear()
        with Verifier(root, Options(device="cpu", caches=True)) as verifier:
            comparison = verifier.between(project_of({"a.py": old}, root), project_of({"a.py": new}, root))
            results = comparison.compare(comparison.changed([root / "a.py"]))
            imports = verifier._session.scratch / "imports"
            found[name, "imports"] = imports.read_text() if imports.exists() else ""
        found[name] = {each.name: each.verdict for each in results}, list(asked)

    def counted(worker, job):
        asked.append(job.task.program.name if hasattr(job.task, "program") else "torch")
        return run_job(worker, job)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pool._Worker, "run", counted)
        patch.setenv("PYTHONPATH", os.pathsep.join([str(site), *filter(None, [os.environ.get("PYTHONPATH")])]))
        patch.setenv("PYTHONDONTWRITEBYTECODE", "1")
        verify("cold", OLD, NEW)
        verify("moved", "\n\n" + OLD, "\n\n" + NEW)
        verify("edited", OLD, NEW.replace("2.0\n\n\ndef configured", "2.5\n\n\ndef configured"))
        write_files(root, {"scale.json": "30"})
        write_files(site, {"slow_library.py": LIBRARY.replace("2", "30")})
        verify("other files", OLD, NEW)
        asked.clear()
        with Verifier(tmp_path_factory.mktemp("other"), Options(device="cpu", caches=True)) as verifier:
            verifier._session.start()
            found["other project"] = list(asked), str(site) in verifier._session.new_pool.files_read
    return found


def test_moved_lines_start_no_worker(runs):
    assert list(runs["cold"][0].values()) == [Verdict.EQUAL] * 4
    assert runs["moved"] == (runs["cold"][0], [])


def test_another_project_knows_the_machine_and_rests_on_the_same_packages(runs):
    assert runs["other project"] == ([], True)


def test_an_edit_runs_that_function_alone(runs):
    verdicts, asked = runs["edited"]
    assert verdicts == runs["cold"][0] | {"edited": Verdict.DIFFERS}
    assert set(asked) == {"edited"}


def test_a_file_or_a_library_that_the_code_read_counts(runs):
    verdicts, _ = runs["other files"]
    assert verdicts == runs["cold"][0] | dict.fromkeys(["configured", "with_library"], Verdict.DIFFERS)


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="packages are imported ahead only on Linux")
def test_a_package_is_imported_once_for_all_jobs(runs):
    assert runs["cold", "imports"] == "."


QUESTION = Question("digest", code="os.environ['DATA_HOME'], 'labels.txt'")


def keeper(root, settings="usual", data_files=()):
    return Keeper(root, settings, data_files)


def test_settings_and_what_the_code_names_count(tmp_path, monkeypatch):
    keeper(tmp_path).add(QUESTION, "cpu", "answer", frozenset())
    monkeypatch.setenv("UNRELATED", "1")
    assert keeper(tmp_path, data_files=["report.json"]).get(QUESTION, "cpu") == "answer"
    assert keeper(tmp_path).get(QUESTION, "gpu") is None
    assert keeper(tmp_path, "longer timeout").get(QUESTION, "cpu") is None
    assert keeper(tmp_path, data_files=["labels.txt"]).get(QUESTION, "cpu") is None
    for name in ("DATA_HOME", "TORCHDYNAMO_DISABLE"):
        with monkeypatch.context() as patch:
            patch.setenv(name, "1")
            assert keeper(tmp_path).get(QUESTION, "cpu") is None


def test_an_entry_that_a_kill_cut_short_is_a_miss(tmp_path):
    kept = keeper(tmp_path)
    kept.add(QUESTION, None, "answer", frozenset())
    path = kept._path(QUESTION, None)
    path.write_bytes(path.read_bytes()[:-3])
    assert kept.get(QUESTION, None) is None


def test_what_has_lain_unused_goes(tmp_path):
    kept, other = keeper(tmp_path), replace(QUESTION, digest="other")
    for question in (QUESTION, other):
        kept.add(question, None, "answer", frozenset())
    os.utime(kept._path(other, None), (0, 0))
    kept.forget_unused()
    assert (kept.get(QUESTION, None), kept.get(other, None)) == ("answer", None)


def compiling(is_real):
    return Compile(Program("a", "f", ".", {}, {}), Conditions(), [Scenario({}, is_real=is_real)], "eager")


@pytest.mark.parametrize(
    ("task", "cause", "jobs"),
    [
        (Import("import a"), Cause.RAISED, 1),
        (Import("import a"), Cause.WORKER_LOST, 2),
        (Import("import a"), Cause.JOB_TIME, 2),
        (Import("import a"), Cause.DEVICE_MEMORY, 2),
        (compiling(is_real=False), Cause.RAISED, 1),
        (compiling(is_real=True), Cause.RAISED, 2),
    ],
)
def test_neither_a_mishap_nor_the_users_data_is_kept(tmp_path, monkeypatch, task, cause, jobs):
    asked = []
    monkeypatch.setattr(pool.Pool, "run", lambda _, job, again: asked.append(job) or Failure(cause))
    monkeypatch.setattr(Session, "machine", Machine("3.11", "2.13", (), None, None, ""))
    for _ in range(2):
        session = Session(tmp_path, Options(caches=True))
        session.run(task)
        session.close()
    assert len(asked) == jobs
