"""Python's parser raises MemoryError both for deep code and when memory runs out."""

import subprocess
import sys

import pytest

from helpers import run, write_files

WITH_LITTLE_MEMORY = """
import resource
from torchlift.cli import check, main
from torchlift.rewrite.registry import installed_rules

installed_rules()
limit = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 60 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
main(["check", "--no-cache"])
"""


def test_code_that_fills_the_parsers_stack_is_nested_too_deeply(here):
    write_files(here, {"a.py": "import torch\ny = " + "-" * 7000 + "1\n"})
    assert "a.py: nested too deeply" in run("check").stderr


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_no_memory_is_named_as_that(here):
    write_files(here, {"a.py": "import torch\n" + "y = f(x)\n" * 60_000})
    done = subprocess.run([sys.executable, "-c", WITH_LITTLE_MEMORY], capture_output=True, text=True)
    assert done.returncode == 2 and "out of memory" in done.stderr and done.stderr.count("\n") == 1
