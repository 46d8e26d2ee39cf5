"""Installed outside the checkout, the command does its main job."""

import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from helpers import REPOSITORY, commit_all, write_files

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_migrates(tmp_path, way):
    checkout = tmp_path / "checkout"
    for folder in ("src", "codemods"):
        shutil.copytree(REPOSITORY / folder, checkout / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / file, checkout)
    commit_all(checkout)
    wanted = f"git+{checkout.as_uri()}" if way == "git" else checkout
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, wanted], check=True)
    shutil.rmtree(checkout)

    venv.create(tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    subprocess.run([*PIP, "--python", python, "install", *OFFLINE, *tmp_path.glob("*.whl")], check=True)
    # The dependencies are borrowed from this environment, but not its editable torchlift.
    site = next((tmp_path / "env").glob("lib/python*/site-packages"))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    old = "import torch\ndef f(x: torch.Tensor):\n    return torch.autograd.Variable(x) * x\n"
    project = write_files(tmp_path / "project", {"a.py": old})
    done = subprocess.run([python.with_name("torchlift"), "migrate"], cwd=project, capture_output=True, text=True)
    assert done.returncode == 0 and "equal     1" in done.stdout and "1 one-graph" in done.stdout, done
    assert "x.detach() * x" in (project / "a.py").read_text()
