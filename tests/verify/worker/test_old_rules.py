"""Each row of the table of old rules gives what the old PyTorch gave, and reports the expression that needed it."""

import ast
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import needs_torch, project_of
from torchlift.analysis.project.observations import qualified_name
from torchlift.analysis.syntax.tree import function_of
from torchlift.api import Drift
from torchlift.rewrite.registry import installed_rules
from torchlift.verify import OldRule, Options, Verifier, Version

SCRIPT = Path(__file__).with_name("old_behaviour.py")
#: What the old PyTorch gave, and the expressions that are reported.
ROWS = {
    "kept_dimension": ([[[-1, 1]] * 3, [[-1, 1]] * 2], ["TABLE.mean(1)", "square.mean(1)"]),
    "flat_dot": (26, ["TABLE[:1].dot(TABLE[1:2])"]),
    "implicit_dimension": ([0.5, 0.5], ["torch.nn.Softmax()"]),
    "scalar_index": ([18, 18], ["TABLE.sum().data[0]", "TABLE.sum().numpy()[0]"]),
    "scalar_as_vector": ([18, 7], ["torch.cat([TABLE.sum(), TABLE.max()])"]),
    "padded_cat": ([2, 2, 1], ["torch.cat([TABLE[:1, :, None], TABLE[1:2]])"]),
    "number_as_key": ("b", ['{0: "a", 1: "b"}.get(TABLE[0].argmax())']),
    "number_as_text": ("1", ["str(TABLE[0].argmax())"]),
    "number_in_json": ("[18.0]", ["json.dumps([TABLE.sum()])"]),
    "variable_type": (True, ["type(Variable(TABLE)) == Variable"]),
    "pointwise_loss": (2, ["F.l1_loss(TABLE[:, :1], TABLE[:, 1])"]),
    "upsampling_corners": ([0, 1, 2, 3], ['F.interpolate(torch.tensor([[[0.0, 3.0]]]), size=4, mode="linear")']),
    "float_arange": (1.5, ["torch.arange(4)"]),
    "idle_dropout": (True, ["F.dropout(torch.ones(50), 0.9)"]),
    "byte_masks": ([9, 3], ["1 - (TABLE[0] > 2)"]),
    "sampling_corners": (2, ["F.grid_sample(TABLE[None, None], torch.ones(1, 1, 1, 2))"]),
    "contiguous_result": ([0, 1, 0, 1, 1, 0], ["(TABLE.t() > 2).view(-1)"]),
    "integer_division": ([[3, -3], [2, -2]], ["count / 2", "count /= 3"]),
    "recomputed_scale": ([0, 1, 3], ["F.interpolate(torch.arange(5.0)[None, None], scale_factor=0.7)"]),
    "target_shape": (0.347, ["F.binary_cross_entropy(torch.tensor([[0.5], [1.0]]), torch.tensor([0.0, 1.0]))"]),
    "float_full": (0.5, ["torch.full((1,), 1)"]),
    "unchecked_distribution": (-0.693, ["torch.distributions.Bernoulli(0.5)"]),
    "relu_input": ([0, 1], ["out += 3"]),
    "zeroed_gradients": (-1.5, ["optimiser.zero_grad()"]),
    "pickled_checkpoint": ([3, 2], ['torch.load("options.pt")', 'torch.load("model.pt")']),
}


def test_every_row_is_acted_out_rewritten_and_tested():
    assert set(Drift.__members__) < set(OldRule.__members__)
    assert {each.name.lower() for each in Drift if not each.is_of_python} == set(ROWS)
    assert {each.rule for each in Drift} <= {each.name for each in installed_rules()}


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python 3.10 places no expression")
@needs_torch(2, 6)  # which is the last to have changed a rule
def test_each_row_gives_the_old_result_and_its_place(tmp_path):
    root, results = tmp_path / "project", tmp_path / "results.json"
    root.mkdir()
    project = project_of({"a.py": SCRIPT.read_text()}, root)
    module = project.load(root / "a.py")
    by_line = [each for each in Drift if each.rule == "api-changed-default"]
    starts = {each.name.upper(): each.lineno for each in module.nodes(ast.FunctionDef)}
    repairs = {module.path: {starts[each.name] + 1: frozenset({OldRule[each.name]}) for each in by_line}}
    command = f"{shlex.join([sys.executable, 'a.py', *ROWS])} > {shlex.quote(str(results))}"
    with Verifier(root, Options(commands=(command,))) as verifier:
        verifier.trial().assume(list(Drift))
        run = verifier.trial().explore(Version(project, repairs))
    assert run.has_run, run.raised
    assert json.loads(results.read_text()) == {name: value for name, (value, _) in ROWS.items()}

    reported = {}
    for seen in project.sources.observed.sightings[module.path]:
        node = next(each for each in module.nodes(seen.kind) if seen.is_at(each))
        assert qualified_name(function_of(node)) == seen.drift.name.lower()
        reported.setdefault(seen.drift.name.lower(), {})[module.source(node)] = seen.sighting
    assert {name: list(found) for name, found in reported.items()} == {name: row[1] for name, row in ROWS.items()}
    options, model = reported["pickled_checkpoint"].values()
    assert (options.classes, model.classes, model.is_trusted) == (("argparse.Namespace",), (), True)


@pytest.mark.old_torch
@pytest.mark.skipif("TORCHLIFT_OLD_PYTHON" not in os.environ, reason="TORCHLIFT_OLD_PYTHON is not set")
def test_a_real_old_pytorch_gives_the_same(tmp_path):
    names = [each.name.lower() for each in Drift if each.since > (1, 1)]
    printed = subprocess.check_output([os.environ["TORCHLIFT_OLD_PYTHON"], SCRIPT, *names], cwd=tmp_path)
    assert json.loads(printed) == {name: ROWS[name][0] for name in names}


@pytest.mark.parametrize(
    ("first", "last", "is_own"),
    [
        ("np.save('own', rows)", "np.load('own.npy')", True),
        ("np.savez('own', rows=rows)", "np.load('own.npz')['rows']", True),
        ("open('other.npy', 'wb').write(pickle.dumps(rows))", "np.load('other.npy')", False),
    ],
)
def test_pickled_arrays_are_loaded_only_from_the_programs_own_files(tmp_path, first, last, is_own):
    text = f"import pickle, numpy as np, torch\nrows = np.array([{{}}])\n{first}\n{last}\n"
    project = project_of({"a.py": text}, tmp_path)
    with Verifier(tmp_path, Options(commands=(shlex.join([sys.executable, "a.py"]),))) as verifier:
        run = verifier.trial().explore(Version(project, {}))
    assert run.has_run == is_own
    assert [each.operands.is_trusted for each in run.needed] == [is_own]
