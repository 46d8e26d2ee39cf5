"""The safe fixes under LibCST's own tool, in its tests, and among other codemods."""

import codecs
import os
import re
import shutil
import subprocess
import sys

import libcst
import pytest
from libcst.codemod import CodemodContext, CodemodTest

from helpers import REPOSITORY, load, run_process, source, write_files
from torchlift.errors import FileError
from torchlift.libcst_command import FixCommand

OLD = "import torch\nfrom torch.autograd import Variable\ny = Variable(torch.ones(2))\n"
NEW = "import torch\ny = torch.ones(2)\n"
LATIN = "# coding: latin-1\n# é\n"
PROJECT = {
    "plain.py": OLD,
    "windows.py": OLD.replace("\n", "\r\n"),
    "mixed.py": OLD.replace("\n", "\r\n", 1),
    "marked.py": codecs.BOM_UTF8 + OLD.encode(),
    "latin.py": (LATIN + OLD).encode("latin-1"),
    "unended.py": OLD.rstrip(),
    "ignored.py": OLD.replace("(2))", "(2))  # torchlift: ignore"),
    "empty.py": "",
    "lib/common.py": OLD,
    "train.py": "from lib.common import *\nz = Variable(torch.zeros(1))\n",
    "vendor/theirs.py": OLD,
    "build/made.py": OLD,
    "env/pyvenv.cfg": "",
    "env/lib/package/setup.py": OLD,
    ".gitignore": "build/\n",
    "pyproject.toml": '[tool.torchlift]\nexclude = ["vendor"]\n',
}


def codemod(folder, *arguments, **options):
    command = [sys.executable, "-m", "libcst.tool", "codemod", "-x", "torchlift.libcst_command.FixCommand", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)


def contents(folder):
    paths = (path for path in folder.rglob("*.py") if ".torchlift" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def transformed(text, path, **options):
    return FixCommand(CodemodContext(filename=str(path)), **options).transform_module(libcst.parse_module(text)).code


@pytest.mark.parametrize(("jobs", "settings"), [("1", {}), ("3", {".libcst.codemod.yaml": "repo_root: .\n"})])
def test_the_tool_gives_what_fix_gives(tmp_path, jobs, settings):
    ours, theirs = write_files(tmp_path / "fix", PROJECT), write_files(tmp_path / "libcst", PROJECT | settings)
    run_process(ours, "fix")
    done = codemod(theirs, ".", "--jobs", jobs)
    found = contents(theirs)
    assert done.returncode == 0 and found == contents(ours), done.stderr
    assert found["windows.py"] == NEW.replace("\n", "\r\n").encode()
    assert found["marked.py"] == codecs.BOM_UTF8 + NEW.encode()
    assert found["latin.py"] == (LATIN + NEW).encode("latin-1")
    assert b"Variable" not in found["train.py"] and b"import Variable" in found["lib/common.py"]
    assert found["vendor/theirs.py"] == found["build/made.py"] == found["env/lib/package/setup.py"] == OLD.encode()


@pytest.mark.parametrize("name", ["gan_script", "packaged_rnn", "vae_demo"])
def test_the_corpus_comes_out_as_from_fix(tmp_path, name):
    original = REPOSITORY / "corpus" / name / "before"
    ours, theirs = (shutil.copytree(original, tmp_path / each) for each in ("fix", "libcst"))
    run_process(ours, "fix")
    assert codemod(tmp_path, "libcst").returncode == 0
    assert contents(theirs) == contents(ours) != contents(original)


def test_a_folder_without_a_marker_is_one_project(tmp_path):
    write_files(tmp_path, {name: PROJECT[name] for name in ("lib/common.py", "train.py")})
    codemod(tmp_path, ".")
    assert "import Variable" in (tmp_path / "lib/common.py").read_text()


def test_options_and_standard_input(tmp_path):
    assert codemod(tmp_path, "-", input=OLD).stdout == NEW + "\n"
    assert codemod(tmp_path, "-", "--ignore", "api,legacy", input=OLD).stdout == OLD + "\n"


def test_a_wrong_setting_is_named(tmp_path):
    write_files(tmp_path, {"a.py": OLD, "pyproject.toml": '[tool.torchlift]\nselect = ["legasy"]\n'})
    done = codemod(tmp_path, "a.py")
    assert done.returncode == 1 and "did you mean 'legacy'" in done.stderr


@pytest.mark.skipif(os.name == "nt", reason="needs tr")
def test_the_formatter_runs_only_on_request(tmp_path):
    write_files(tmp_path, {"a.py": OLD, "b.py": OLD, ".libcst.codemod.yaml": "formatter: [tr, y, z]\n"})
    codemod(tmp_path, "a.py")
    codemod(tmp_path, "b.py", "--format")
    assert contents(tmp_path) == {"a.py": NEW.encode(), "b.py": NEW.replace("y", "z").encode()}


def test_deep_code_is_fixed(tmp_path):
    terms = " + 1" * 400
    write_files(tmp_path, {"a.py": OLD.replace("(2))", f"(2){terms})")})
    assert codemod(tmp_path, "a.py").returncode == 0
    assert (tmp_path / "a.py").read_text() == NEW.replace("(2)", f"(2){terms}")


def test_a_group_across_files_is_left_whole(tmp_path):
    function = """
        import torch
        class Twice(torch.autograd.Function):
            def forward(self, x):
                return x * 2
            def backward(self, grad):
                return grad * 2
    """
    files = {"twice.py": source(function), "use.py": "import torch\nfrom twice import Twice\nTwice()(torch.ones(1))\n"}
    before = contents(write_files(tmp_path, files))
    done = codemod(tmp_path, ".")
    assert contents(tmp_path) == before and "only works with the fix at line 3 of use.py" in done.stderr


def test_the_tree_counts_and_not_the_file(tmp_path):
    path = write_files(tmp_path, {"a.py": "x = 1\n"}) / "a.py"
    assert transformed(OLD, path) == transformed(OLD, tmp_path / "not/yet/there.py") == NEW
    assert path.read_text() == "x = 1\n"


def test_a_later_run_sees_the_project_anew(tmp_path):
    path = write_files(tmp_path, {"a.py": OLD}) / "a.py"
    assert transformed(OLD, path) == NEW
    assert transformed(OLD, write_files(tmp_path, {"b.py": OLD}) / "b.py") == NEW
    write_files(tmp_path, {"pyproject.toml": '[tool.torchlift]\nignore = ["legacy"]\n'})
    assert transformed(OLD, path) == OLD


def test_code_that_only_libcst_parses_is_an_error(tmp_path):
    with pytest.raises(FileError, match="not valid Python"):
        transformed("x = " + "(" * 250 + "1" + ")" * 250 + "\n", tmp_path / "a.py")


def test_the_manuals_codemod_composes():
    [example] = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/libcst.md").read_text("utf-8"), re.DOTALL)
    command = load(example)["Modernise"](CodemodContext())
    assert command.transform_module(libcst.parse_module("import os\n" + OLD)).code == NEW


class TestUnderCodemodTest(CodemodTest):
    TRANSFORM = FixCommand

    def test_a_safe_fix_is_made(self):
        self.assertCodemod(OLD, NEW, expected_warnings=[])

    def test_rules_can_be_selected(self):
        self.assertCodemod(OLD, OLD, select=["masks"])

    def test_a_repair_is_not_made(self):
        lost_write = "import torch\nx = torch.rand(3)\nx[x < 0.5].fill_(1.0)\n"
        self.assertCodemod(lost_write, lost_write)
