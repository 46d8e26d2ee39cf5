"""Runs that could show nothing new are left out, and no verdict suffers."""

from functools import partial
from unittest import mock

import pytest

from helpers import IMPORTS, needs_torch, verified_by, write_files
from pairs import function, pair
from torchlift.verify import Extent, Options, Verdict, Verifier
from torchlift.verify.run.pool import Pool
from torchlift.verify.worker.inputs.moves import moves
from torchlift.verify.worker.protocol.inputs import Constant, Hint
from torchlift.verify.worker.protocol.jobs import Device, Observe, Search

FILLS = {
    "respelled": (
        *pair("return torch.empty(300, 300).normal_()", "return nn.init.normal_(torch.empty(300, 300))"),
        True,
    ),
    "drawn_whole": (*pair("return torch.empty(300, 300).normal_()", "return torch.randn(300, 300)"), True),
    "drawn_in_halves": (
        *pair(
            "return torch.empty(600, 300).uniform_()",
            "return torch.cat([torch.empty(300, 300).uniform_(), torch.empty(300, 300).uniform_()])",
        ),
        True,
    ),
    "other_spread": (
        *pair("return torch.empty(300, 300).normal_()", "return torch.empty(300, 300).normal_(0, 2)"),
        False,
    ),
    "other_law": (*pair("return torch.empty(300, 300).normal_()", "return torch.rand(300, 300)"), False),
}


@pytest.fixture(scope="module")
def verify(tmp_path_factory):
    root = tmp_path_factory.mktemp("economy")
    write_files(root, {"one/scale.txt": "1", "two/scale.txt": "2"})
    with Verifier(root, Options(device="cpu", jobs=1, timeout=30)) as verifier:
        yield partial(verified_by, verifier, root=root)


def verify_pair(verify, old, new):
    return verify({"a.py": IMPORTS + old}, {"a.py": IMPORTS + new})["a", "f"]


@pytest.fixture
def tasks():
    """Each that the workers were asked for, with its reply."""
    asked, run = [], Pool.run

    def noted(pool, job, **options):
        asked.append((job.task, run(pool, job, **options)))
        return asked[-1][1]

    with mock.patch.object(Pool, "run", noted):
        yield asked


def test_copies_of_a_function_are_run_once_and_a_wrong_one_is_still_told_apart(verify, tasks):
    bodies = {"a": "return x + x", "b": "return x + x", "c": "return x + 2"}
    old = {f"{name}.py": "\n" * row + IMPORTS + function("return x * 2") for row, name in enumerate(bodies)}
    new = {f"{name}.py": "\n" * row + IMPORTS + function(body) for row, (name, body) in enumerate(bodies.items())}
    results = verify(old, new)
    assert [results[name, "f"].verdict for name in bodies] == [Verdict.EQUAL, Verdict.EQUAL, Verdict.DIFFERS]
    assert results["b", "f"].extent is Extent.FUNCTION
    assert {task.program.module for task, _ in tasks if isinstance(task, Observe)} == {"a_", "c_"}


def test_a_copy_beside_other_data_gets_its_own_verdict(verify):
    scaled = "import linecache\n" + IMPORTS + function("return x * int(linecache.getline('scale.txt', 1))")
    paths = "one/first.py", "two/second.py"
    results = verify(dict.fromkeys(paths, scaled), dict.fromkeys(paths, scaled.replace("1))", "1)) ** 2")))
    assert (results["first", "f"].verdict, results["second", "f"].verdict) == (Verdict.EQUAL, Verdict.DIFFERS)


def test_a_search_ends_where_the_originals_did_but_not_at_a_mended_line(verify, tasks):
    stuck = "y = x * 2\nreturn [0][y.numel() + y.dim()]"
    old = {"stuck.py": function(stuck), "mended.py": function("return x.absent(1) * 2")}
    new = {"stuck.py": function(stuck.replace("x * 2", "x + x")), "mended.py": function("return x.sum(2) * 2")}
    results = verify(*({name: IMPORTS + text for name, text in each.items()} for each in (old, new)))
    dead_ends = {task.dead_end.statement for task, _ in tasks if isinstance(task, Search) and task.dead_end}
    assert "return [0][y.numel() + y.dim()]" in dead_ends
    assert (results["stuck", "f"].verdict, results["stuck", "f"].extent) == (Verdict.EQUAL, Extent.FRAGMENTS)
    assert (results["mended", "f"].verdict, results["mended", "f"].extent) == (Verdict.REPAIRED, Extent.FUNCTION)


@pytest.mark.parametrize(("line", "tries_other_names"), [("getattr(nn, kind)(4, 4)", True), ("nn.text(4, 4)", False)])
def test_a_name_that_a_module_lacks_is_hopeless_unless_an_input_gave_it(line, tries_other_names):
    recipe, hints = {"kind": Constant("text")}, {"kind": [Hint(Constant("LSTM"))]}
    tried = list(moves(recipe, hints, AttributeError("module 'torch.nn' has no attribute 'text'"), line))
    assert ({"kind": Constant("LSTM")} in tried) is tries_other_names


def test_one_slow_input_does_not_cost_the_later_ones(verify):
    body = "while not x.is_contiguous():\n    pass\nreturn x.nan_to_num() if x.isnan().any() else x"
    old, new = ({"a.py": IMPORTS + function(each)} for each in (body, body.replace("to_num()", "to_num(1.0)")))
    assert verify(old, new)["a", "f"].verdict is Verdict.DIFFERS


def test_a_statement_that_ran_on_the_simulated_gpu_in_its_script_is_not_lifted_there(verify, tasks):
    script = IMPORTS + "x = torch.ones(3)\nif torch.cuda.is_available():\n    x = x.cuda()\ny = {}\nprint(y)\n"
    old, new = ({"a.py": script.format(each)} for each in ("x + x.new_ones(3)", "x.new_ones(3) + x"))
    assert verify(old, new)["a", "<module>"].verdict is Verdict.EQUAL
    ran = {(task.program.fragment is not None, task.place) for task, _ in tasks if isinstance(task, Observe)}
    assert ran == {(False, Device.CPU), (False, Device.SIMULATED), (True, Device.CPU)}
    new = {"a.py": script.format("x + torch.ones(3)")}
    assert verify(old, new)["a", "<module>"].verdict is Verdict.DIFFERS


@pytest.mark.parametrize("name", FILLS)
def test_large_fills_are_equal_where_real_draws_are(verify, name):
    old, new, is_equal = FILLS[name]
    assert verify_pair(verify, old, new).verdict is (Verdict.EQUAL if is_equal else Verdict.DIFFERS)


@needs_torch(2, 13)
def test_marks_do_not_hinder_what_torch_traces_by_itself(verify):
    arms = "def up(x):\n    return x + 1\ndef down(x):\n    return x - 1\n"
    old, new = "return up(x) if x.sum() > 0 else down(x)", "return torch.cond(x.sum() > 0, up, down, (x,))"
    result = verify_pair(verify, *pair(arms + old, arms + new))
    assert (result.verdict, result.extent) == (Verdict.EQUAL, Extent.FUNCTION)
