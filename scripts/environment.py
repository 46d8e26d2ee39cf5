"""Sets up the checkout's own virtual environment, for the other scripts."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / ".venv"
_PACKAGE_TESTS = r"site-packages.*[\\/]tests[\\/]"


def ready_python() -> Path:
    """The environment's interpreter. Installs on first use, and again when `pyproject.toml` has changed."""
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("torchlift needs Python 3.10 or newer")
    python = FOLDER / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp = FOLDER / "installed"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing torchlift and PyTorch into {FOLDER} ...", file=sys.stderr)
        if not (python.exists() and stamp.exists()):  # a working one may be in use, and cannot be written over
            venv.create(FOLDER, with_pip=True, symlinks=os.name != "nt")  # as `python -m venv` does
        install = [python, "-m", "pip", "install", "--quiet", "--no-compile", "--editable", f"{ROOT}[dev]"]
        if subprocess.run(install).returncode:
            sys.exit("pip could not install the dependencies; its message is above")
        # pip would compile on one core, and the packages' own tests too.
        subprocess.run([python, "-m", "compileall", "-qq", "-j", "0", "-x", _PACKAGE_TESTS, FOLDER])
        stamp.write_text(wanted)
    return python
