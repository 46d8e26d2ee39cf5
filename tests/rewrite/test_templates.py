"""What the names in a template come to mean."""

import ast
import sys

import pytest

from helpers import load, rewrite_files, write_files
from torchlift.api import Finding, Fix, code, insert_before, replace, rule, statement_of


def rewritten(template, text, others=None, before=None, **options):
    """`old(x)` becomes the template."""

    @rule(ast.Call, named=["old"])
    def own_rule(call, context):
        changes = [replace(call, template, x=call.args[0])]
        if before:
            changes.append(insert_before(statement_of(call), before))
        return Finding("old", fix=Fix(changes, **options))

    return rewrite_files({"a.py": text, **(others or {})}, rules=[own_rule])["a.py"]


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A package that would fail if it were imported."""
    files = {"lab/__init__.py": "raise SystemExit", "lab/special/__init__.py": "", "lab/loose/deep.py": ""}
    monkeypatch.syspath_prepend(write_files(tmp_path, files))


@pytest.mark.parametrize(
    ("template", "imports", "argument", "value"),
    [
        ("functools.reduce(operator.mul, $x)", "import functools\nimport operator\n", "[2, 3]", 6),
        ("os.path.basename($x)", "import os\n", "'a/b'", "b"),
        ("datetime.date.fromordinal($x).year", "import datetime\n", "1", 1),
        ("xml.etree.ElementTree.fromstring($x).tag", "import xml.etree.ElementTree\n", "'<a/>'", "a"),
        ("isinstance($x, collections.abc.Sized)", "import collections.abc\n", "[]", True),
        ("getattr(string, $x)", "import string\n", "'digits'", "0123456789"),
    ],
)
def test_a_module_is_imported(template, imports, argument, value):
    text = rewritten(template, f"y = old({argument})\n").text
    assert text == f"{imports}y = {template.replace('$x', argument)}\n"
    assert load(text)["y"] == value


@pytest.mark.parametrize(
    ("template", "imports", "added", "call"),
    [
        ("functools.reduce($x)", "import functools as ft\n", "", "ft.reduce(a)"),
        ("functools.reduce($x)", "from functools import reduce as fold\n", "", "fold(a)"),
        ("os.path.join($x)", "import os.path as osp\n", "", "osp.join(a)"),
        ("os.path.join($x)", "from os import path\n", "", "path.join(a)"),
        ("datetime.datetime.now($x)", "from datetime import datetime\n", "", "datetime.now(a)"),
        ("f(numpy, $x.numpy(), numpy=1)", "import numpy as np\nf = 1\n", "", "f(np, a.numpy(), numpy=1)"),
        ("lab.special.expit($x)", "", "import lab.special\n", "lab.special.expit(a)"),
        ("lab.special.expit($x)", "import lab\n", "import lab.special\n", "lab.special.expit(a)"),
        ("lab.special.expit($x)", "import lab.special\n", "", "lab.special.expit(a)"),
        ("lab.special.expit($x)", "from lab import special\n", "", "special.expit(a)"),
        ("lab.loose.deep.f($x)", "", "import lab.loose.deep\n", "lab.loose.deep.f(a)"),
        ("absent.special.expit($x)", "from absent import special\n", "", "special.expit(a)"),
        ("absent.f($x)", "import absent\n", "", "absent.f(a)"),
    ],
)
def test_the_files_own_imports_are_used(installed, template, imports, added, call):
    assert rewritten(template, f"{imports}y = old(a)\n").text == f"{added}{imports}y = {call}\n"
    assert "lab" not in sys.modules


@pytest.mark.parametrize("module", ["absent.special", "torch.utils.tensorboard"])
def test_a_fix_can_name_its_modules(module):
    result = rewritten(f"{module}.f($x)", "y = old(a)\n", modules=[module])
    assert result.text == f"import {module}\ny = {module}.f(a)\n"


def test_a_module_of_the_project_is_imported_or_used():
    others = {"house/__init__.py": "", "house/compat.py": "def new(x): ...\n"}
    template = "house.compat.new($x)"
    assert rewritten(template, "y = old(1)\n", others).text == "import house.compat\ny = house.compat.new(1)\n"
    imports = "from house import compat as c\n"
    assert rewritten(template, f"{imports}y = old(1)\n", others).text == f"{imports}y = c.new(1)\n"


def test_a_shadowed_module_is_reached_by_its_alias():
    text = "import functools as ft\ndef f(functools):\n    return old(functools)\n"
    assert rewritten("functools.reduce($x)", text).text == text.replace("old", "ft.reduce")


@pytest.mark.parametrize(
    ("template", "text", "reason"),
    [
        ("operator.neg($x)", "def f(operator):\n    return old(operator)\n", "`operator` means something else"),
        ("copy.deepcopy($x)", "from copy import copy\nold(1)\n", "`copy` means something else"),
        ("copy.deepcopy($x)", "from common import *\nold(1)\n", "`copy` means something else"),
        ("random.choice($x)", "from pylab import *\nold(random())\n", "`random` means something else"),
        ("lab.special.expit($x)", "def f(lab):\n    return old(lab)\n", "`lab` means something else"),
        ("lab.f($x)", "def f(lab):\n    return old(1)\n", "`lab` means something else"),
        ("lab.f($x)", "def f():\n    import lab\nold(1)\n", "imports `lab` only in places"),
        ("a.f($x)", "old(1)\n", "`a` would have to import itself"),
        ("absent.special.expit($x)", "old(1)\n", "`absent` is not defined here, and is no installed module"),
        ("F.relu($x)", "old(1)\n", "`F` is not defined here"),
        ("helper($x)", "def f(helper): ...\nold(1)\n", "`helper` is not defined here"),
    ],
)
def test_a_name_that_cannot_be_reached_makes_the_fix_manual(installed, template, text, reason):
    result = rewritten(template, text, {"common.py": "from copy import copy\n"})
    [finding] = result.remaining
    assert not result.is_changed and finding.fix_class.value == "manual" and reason in finding.note


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("F.relu($x)", "import torch.nn.functional as F\nold(1)\n"),
        ("self.scale * $x", "def f(self):\n    return old(1)\n"),
        ("signal.sum($x)", "def f(signal):\n    return old(1)\n"),
        ("signal + $x", "def f(signal):\n    return old(1)\n"),
        ("lab.sum($x)", "def f(lab):\n    return old(lab)\n"),
        ("helper($x)", "from common import *\nold(1)\n"),
        ("plot($x)", "from pylab import *\nplot()\nold(1)\n"),
        ("[code.strip() for code in $x]", "old(a)\n"),
        ("lambda random: random.random($x)", "old(1)\n"),
    ],
)
def test_a_variable_stays_as_it_is_written(installed, template, text):
    argument = text.partition("old(")[2].partition(")")[0]
    result = rewritten(template, text, {"common.py": "def helper(x): ...\n"})
    assert result.text == text.replace(f"old({argument})", template.replace("$x", argument))


@pytest.mark.parametrize("before", ["import functools", "from cytoolz import functoolz as functools", "functools = 1"])
def test_a_name_that_the_fix_binds_is_left_to_it(before):
    assert rewritten("functools.f($x)", "old(1)\n", before=before).text == f"{before}\nfunctools.f(1)\n"


def test_another_fix_of_the_group_may_define_a_name():
    assert rewritten("helper($x)", "old(1)\n", group="helper").text == "helper(1)\n"


def test_a_keyword_argument_binds_nothing():
    @rule(ast.Call, named=["old"])
    def own_rule(call, context):
        return Finding("old", fix=Fix([replace(call, "dict($item)", item=code("copy=copy.copy"))]))

    assert rewrite_files({"a.py": "old()\n"}, rules=[own_rule])["a.py"].text == "import copy\ndict(copy=copy.copy)\n"
