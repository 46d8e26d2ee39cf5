"""Runs the tests. Arguments go to pytest."""

import subprocess
import sys

from environment import ROOT, ready_python

if __name__ == "__main__":
    sys.exit(subprocess.run([ready_python(), "-m", "pytest", *sys.argv[1:]], cwd=ROOT).returncode)
