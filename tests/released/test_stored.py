"""The files that users wrote for the release, and those that it wrote for them, still work."""

import json
import shutil
import subprocess
import sys

import pytest

from given_runs import GIVEN, STORED, given_project, private_diff, run_command, with_private_rules

REPORT = json.loads((STORED / "report.json").read_text())
#: A message may be reworded.
KEPT = ("path", "cell", "line", "column", "rule", "severity", "fix", "held_back")


@pytest.fixture
def project(tmp_path):
    """With the `.torchlift/` that the release left in it."""
    folder = given_project(tmp_path)
    shutil.copytree(STORED / "state", folder / ".torchlift")
    return folder


def essentials(report):
    findings = [[each[key] for key in KEPT] for each in report["findings"]]
    return report["version"], findings, [(each["path"], each["line"]) for each in report["errors"]]


def checked(project, *flags):
    return essentials(json.loads(run_command(project, "check", "--format", "json", *flags).stdout))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_configuration_and_the_ignore_comments_give_the_released_report(project):
    assert checked(project, "--no-cache") == essentials(REPORT)


def test_the_released_cache_gives_the_right_findings(project):
    assert (project / ".torchlift/cache.sqlite").is_file()
    assert checked(project) == checked(project) == essentials(REPORT)


def test_a_released_backup_outlasts_a_later_run_and_restores_the_project(project):
    (backup,) = (project / ".torchlift/backups").iterdir()
    kept = contents(backup)
    run_command(project, "fix")
    assert "Clip.apply(x)" in (project / "clip.py").read_text()
    assert contents(backup) == kept
    (later,) = set(backup.parent.iterdir()) - {backup}
    assert contents(later) == kept
    subprocess.run(["cp", "-R", f"{backup}/files/.", "."], cwd=project, check=True)
    shutil.rmtree(project / ".torchlift")
    assert contents(project) == contents(GIVEN / "project")


def test_private_rules_make_the_released_diff(tmp_path):
    assert private_diff(tmp_path) == (STORED / "private.diff").read_text() != ""


def test_private_rules_pass_their_own_examples(tmp_path):
    script = "import team_rules as t, torchlift.api as a\nfor r in t.team_sqrt, t.team_method: a.check_examples(r)"
    result = subprocess.run([sys.executable, "-c", script], env=with_private_rules(tmp_path), capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
