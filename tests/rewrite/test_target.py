"""The PyTorch that the rewritten code is to run on."""

import ast
from unittest import mock

import pytest

from helpers import IMPORTS, ROOT, project_of, run, write_files
from test_versions import VERSIONS
from torchlift import workspace
from torchlift.analysis.libraries.arrivals import ARRIVALS, OLDEST_TORCH
from torchlift.analysis.project.requirements import version_text
from torchlift.api import Finding, Fix, FixClass, Severity, replace, rule
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.registry import installed_rules

SCALER = "import torch\nscaler = torch.cuda.amp.GradScaler()\n"
CHECK = "def f(x: torch.Tensor):\n    if x.min() < 0:\n        raise ValueError('low')\n    return x.log()\n"
BRANCH = "def f(x: torch.Tensor, layer: nn.Linear):\n    if x.mean() > 0:\n        x = layer(x)\n    return x.relu()\n"


def diff(folder, text, *flags):
    write_files(folder, {"a.py": text})
    result = run("fix", "--unsafe", "--diff", *flags)
    return result.stdout + result.stderr


def test_a_deprecation_is_no_finding_before_its_successor_exists(here):
    assert "torch.amp.GradScaler" in diff(here, SCALER, "--target-torch", "2.4")
    assert diff(here, SCALER, "--target-torch", "2.1.2") == "Nothing to change in 1 file.\n"


@pytest.mark.parametrize(
    ("text", "new", "older"),
    [
        (CHECK, "torch.compiler.is_compiling()", "torch._dynamo.is_compiling()"),
        ("torch.utils._pytree._register_pytree_node(A, f, g)\n", ".register_pytree_node", "Nothing to change"),
        (BRANCH, "torch.cond(", "its fix needs torch 2.6, and the target is 2.1"),
    ],
)
def test_a_fix_takes_an_older_spelling_or_holds_back(here, text, new, older):
    for target, written, absent in (("2.6", new, older), ("2.1", older, new)):
        said = diff(here, IMPORTS + text, "--target-torch", target)
        assert written in said and absent not in said


def test_a_rule_can_declare_what_its_output_needs():
    @rule(ast.Constant, needs_torch=(2, 9))
    def team_new(node, context):
        return Finding("old", Severity.CRASH, Fix([replace(node, "2")])) if node.value == 1 else None

    def text_for(target):
        project = project_of({"a.py": "a = 1\n"})
        project.sources.target_torch = target
        return rewrite(project, [ROOT / "a.py"], [team_new], Policy(frozenset(FixClass)))[ROOT / "a.py"].text

    assert [text_for(each) for each in ((2, 8), (2, 9), None)] == ["a = 1\n", "a = 2\n", "a = 2\n"]


@pytest.mark.parametrize(
    ("asked", "configured", "installed", "pinned", "target"),
    [
        ("2.2", "2.3", "2.4.1+cu121", "2.5", (2, 2)),
        (None, "2.10", "2.4.1+cu121", "2.5", (2, 10)),
        (None, None, "2.4.1+cu121", "2.5", (2, 4)),
        (None, None, "1.13.1", "2.5", (2, 1)),
        (None, None, None, "2.5", (2, 5)),
        (None, None, None, "0.4.1", None),
    ],
)
def test_the_target_is_the_first_of_flag_setting_environment_and_pin(
    tmp_path, asked, configured, installed, pinned, target
):
    setting = f'[tool.torchlift]\ntarget-torch = "{configured}"\n' if configured else ""
    write_files(tmp_path, {"pyproject.toml": setting, "requirements.txt": f"torch=={pinned}\n"})
    with mock.patch.object(workspace, "_installed_torch", return_value=installed):
        assert workspace.open_workspace([tmp_path], target_torch=asked).sources.target_torch == target


def test_a_target_that_cannot_be_meant_is_refused(here):
    assert "must be torch 2.1 or newer, not 1.8" in run("check", "--target-torch", "1.8").stderr
    assert "'latest' is no PyTorch version" in run("check", "--target-torch", "latest").stderr
    write_files(here, {"pyproject.toml": "[tool.torchlift]\ntarget-torch = 2.10\n"})
    assert "put target-torch in quotes" in run("check").stderr


def test_the_cache_knows_the_target(here):
    write_files(here, {"a.py": SCALER})
    assert [run("check", "--target-torch", each).exit_code for each in ("2.6", "2.1", "2.6")] == [1, 0, 1]


def test_every_version_that_is_claimed_is_one_that_is_tested():
    claimed = {OLDEST_TORCH, *(each.since for each in ARRIVALS), *(each.needs_torch for each in installed_rules())}
    assert set(map(version_text, claimed)) <= {*VERSIONS, "2.13"}  # the whole suite runs on that one
