"""Runs the tests. Arguments go to pytest."""

import subprocess
import sys

from environment import ROOT, ready_python

if __name__ == "__main__":
    python = ready_python()
    # Where Python is told to write no bytecode, each of the tests' many processes would compile the source anew.
    subprocess.run([python, "-m", "compileall", "-q", "src", "codemods"], cwd=ROOT)
    sys.exit(subprocess.run([python, "-m", "pytest", *sys.argv[1:]], cwd=ROOT).returncode)
