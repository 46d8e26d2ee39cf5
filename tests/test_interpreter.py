"""Each front that is not a command allows deep code by itself. Only a fresh process can show it."""

import subprocess
import sys

from helpers import source

DEEP = "import torch\nfrom torch.autograd import Variable\ny = Variable(torch.ones(1)" + " + 1" * 900 + ")\n"


def printed(script):
    done = subprocess.run([sys.executable, "-c", source(script)], input=DEEP, text=True, capture_output=True)
    assert done.stderr == ""
    return done.stdout


def test_apply_rule_takes_deep_code():
    script = """
        import sys
        from torchlift.api import apply_rule
        from torchlift_codemods.legacy.variable import legacy_variable
        print(apply_rule(legacy_variable, sys.stdin.read()), end="")
    """
    assert printed(script) == "import torch\ny = torch.ones(1)" + " + 1" * 900 + "\n"


def test_the_engine_leaves_the_settings_alone():
    script = """
        import gc, sys
        from pathlib import Path
        from torchlift.rewrite.policy import Policy
        from torchlift.workspace import open_workspace
        import torchlift_codemods.legacy.variable as some_file
        before = sys.getrecursionlimit(), gc.get_threshold(), gc.isenabled()
        open_workspace([Path(some_file.__file__)]).rewrite(Policy())
        print(before == (sys.getrecursionlimit(), gc.get_threshold(), gc.isenabled()))
    """
    assert printed(script) == "True\n"
