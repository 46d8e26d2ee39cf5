"""Migrates a copy of the demo project, and shows the diff and the summary."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from environment import ROOT, ready_python

if __name__ == "__main__":
    python = ready_python()
    with tempfile.TemporaryDirectory() as folder:
        project = shutil.copytree(ROOT / "corpus" / "vae_demo" / "before", Path(folder, "vae_demo"))
        print("$ torchlift migrate --repair --diff", flush=True)
        done = subprocess.run([python, "-m", "torchlift", "migrate", "--repair", "--diff"], cwd=project)
    sys.exit(0 if done.returncode == 1 else 1)  # 1 says that there is a diff to apply
