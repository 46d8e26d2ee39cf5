"""The manual's set-up, in a real Neovim."""

import json
import os
import re
import shutil
import subprocess
import sysconfig

import pytest

from helpers import REPOSITORY, write_files

pytestmark = pytest.mark.neovim

BEFORE = """\
import torch
from torch.autograd import Variable
\f
def f():
    return "\U0001f600é", Variable(torch.ones(3))
"""
AFTER = """\
import torch
\f
def f():
    return "\U0001f600é", torch.ones(3)
a = torch.tensor([1], dtype=torch.float32)
b = torch.LongTensor([2])  # torchlift: ignore[legacy-constructor]
"""


def has_neovim():
    probe = ["nvim", "--clean", "--headless", "-c", "execute has('nvim-0.11') ? 'quit' : 'cquit'"]
    return shutil.which("nvim") and subprocess.run(probe, stdin=subprocess.DEVNULL).returncode == 0


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_fixing_a_file_in_neovim(tmp_path, newline):
    if not has_neovim():
        pytest.skip("needs Neovim 0.11 or newer on PATH")
    [set_up] = re.findall(r"```lua\n(.*?)```", (REPOSITORY / "docs/editors.md").read_text("utf-8"), re.DOTALL)
    write_files(tmp_path, {"init.lua": set_up, "pyproject.toml": "", "a.py": BEFORE.replace("\n", newline)})
    environment = {
        **os.environ,
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        **{f"XDG_{kind}_HOME": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "STATE", "CACHE")},
    }
    command = ["nvim", "--headless", "-u", "init.lua", "a.py", "-l", REPOSITORY / "tests/lsp/lsp_neovim.lua"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    seen = json.loads((tmp_path / "seen.json").read_text("utf-8"))
    assert seen["underlined"] == "Variable(torch.ones(3))"
    assert seen["hover"].startswith("**legacy-variable**")
    assert (tmp_path / "a.py").read_bytes().decode() == AFTER.replace("\n", newline)
