"""Runs the verifier's tests and every rule's examples on the oldest PyTorch, the newest, and two between.

usage: python3 scripts/test_versions.py FOLDER [TORCH...] [-- PYTEST_ARGUMENTS]

The environments are made in FOLDER and kept, some 12 GB in all. It needs micromamba, mamba or conda, since
conda-forge has small CPU builds and every Python.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from environment import ROOT


class Setting(NamedTuple):
    python: str
    #: What this torch needs of other packages.
    limits: tuple[str, ...] = ()
    #: As pip gives it to users: the CUDA build, of some 6 GB, with torchvision.
    is_from_pip: bool = False


#: Each version that `arrivals.py` names must be here, and a test sees to that.
VERSIONS = {
    "2.1": Setting("3.10", ("numpy<2", "setuptools<70")),
    "2.4": Setting("3.11"),
    "2.6": Setting("3.12"),
    "2.14": Setting("3.14", is_from_pip=True),
}
TESTS = ["tests/verify", "tests/codemods/test_rule_examples.py", "tests/migrate/test_custom_operators.py"]
TESTS += ["tests/migrate/test_program.py", "tests/migrate/test_speed.py"]


def ready_python(folder: Path, torch: str) -> Path:
    python, setting = folder / "bin" / "python", VERSIONS[torch]
    if not (folder / "installed").exists():
        maker = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
        if maker is None:
            sys.exit("this needs micromamba, mamba or conda on the PATH")
        wanted = [f"python={setting.python}", "pip", *setting.limits]
        wanted += [] if setting.is_from_pip else [f"pytorch-cpu={torch}", "numpy", "scipy"]
        subprocess.run([maker, "create", "-qy", "-p", folder, "-c", "conda-forge", *wanted], check=True)
        tools = ["pytest", "pytest-xdist", "pytest-asyncio", "nbformat", "scipy"]
        tools += [f"torch=={torch}.*", "torchvision"] if setting.is_from_pip else []
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--editable", ROOT, *tools], check=True)
        (folder / "installed").touch()
    return python


def main(folder: str, *rest: str) -> int:
    cut = rest.index("--") if "--" in rest else len(rest)
    statuses = {}
    for torch in rest[:cut] or VERSIONS:
        python = ready_python(Path(folder, f"torch-{torch}").resolve(), torch)
        command = [python, "-m", "pytest", "-q", *(rest[cut + 1 :] or TESTS)]
        variables = {**os.environ, "CONDA_PREFIX": str(python.parent.parent)}  # Inductor finds its headers by this
        statuses[torch] = subprocess.run(command, cwd=ROOT, env=variables).returncode
    for torch, status in statuses.items():
        print(f"torch {torch}, Python {VERSIONS[torch].python}: {'FAILED' if status else 'passed'}")
    return any(statuses.values())


if __name__ == "__main__":
    if not sys.argv[1:] or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    sys.exit(main(*sys.argv[1:]))
