"""Installed outside the checkout, the command does its main job."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

import second_device
from helpers import REPOSITORY, commit_all, write_files

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


SLOW = pytest.mark.skipif(not os.environ.get("TORCHLIFT_SELF_TESTS"), reason="set TORCHLIFT_SELF_TESTS=1")
SECOND = pytest.mark.skipif(not second_device.can_build(), reason="needs Linux, torch 2.13 or newer, and no GPU")


def installed(folder, way):
    """The command, and the folder that holds the package."""
    checkout = folder / "checkout"
    for name in ("src", "codemods"):
        shutil.copytree(REPOSITORY / name, checkout / name, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / file, checkout)
    commit_all(checkout)
    wanted = f"git+{checkout.as_uri()}" if way == "git" else checkout
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, wanted], check=True)
    shutil.rmtree(checkout)

    venv.create(folder / "env")
    python = folder / "env" / "bin" / "python"
    subprocess.run([*PIP, "--python", python, "install", *OFFLINE, *folder.glob("*.whl")], check=True)
    # The dependencies are borrowed from this environment, but not its editable torchlift.
    site = next((folder / "env").glob("lib/python*/site-packages"))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return python.with_name("torchlift"), site


def self_test(command, folder, device):
    variables = {**os.environ, **(second_device.variables() if device == "second" else {})}
    arguments = [command, "doctor", "--self-test", "--device", device]
    return subprocess.run(arguments, cwd=folder, env=variables, capture_output=True, text=True)


def test_a_copy_from_git_migrates(tmp_path):
    command, _ = installed(tmp_path, "git")
    old = "import torch\ndef f(x: torch.Tensor):\n    return torch.autograd.Variable(x) * x\n"
    project = write_files(tmp_path / "project", {"a.py": old})
    done = subprocess.run([command, "migrate"], cwd=project, capture_output=True, text=True)
    assert done.returncode == 0 and "equal     1" in done.stdout and "1 one-graph" in done.stdout, done
    assert "x.detach() * x" in (project / "a.py").read_text()


@pytest.mark.parametrize(
    ("way", "device"),
    [
        pytest.param("wheel", "second", marks=[SECOND, SLOW]),
        pytest.param("git", "second", marks=[SECOND, SLOW]),
        pytest.param("wheel", "cpu", marks=SLOW),
        pytest.param("git", "cpu", marks=SLOW),
    ],
)
def test_an_installed_copy_passes_its_self_test(tmp_path, way, device):
    done = self_test(installed(tmp_path, way)[0], tmp_path, device)
    assert done.returncode == 0 and done.stdout.endswith(": 10 passed.\n"), done.stdout + done.stderr
    assert f" on {device}; one-graph" in done.stdout


@SLOW
@pytest.mark.parametrize("device", ["cpu", pytest.param("second", marks=SECOND)])
def test_the_self_test_fails_where_inputs_never_leave_the_cpu(tmp_path, device):
    command, site = installed(tmp_path, "wheel")
    building = site / "torchlift" / "verify" / "worker" / "inputs" / "building.py"
    heading = "    def place(self, tensor: Any) -> Any:\n"
    building.write_text(building.read_text().replace(heading, f"{heading}        return tensor\n"))
    done = self_test(command, tmp_path, device)
    assert done.returncode == 1 and "| Refuses a tensor left on the CPU | FAILED |" in done.stdout, done.stdout
