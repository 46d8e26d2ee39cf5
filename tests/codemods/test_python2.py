"""The family `python2`: what it changes gives what Python 2.7 gave, and Python 3 is left alone."""

import ast
import json

import pytest

from helpers import (
    ROOT,
    SAFE,
    fixed_after_seeing,
    load,
    project_of,
    rewrite_files,
    rewrite_text,
    run,
    source,
    write_files,
)
from torchlift.analysis.project.sightings import Seen
from torchlift.api import Drift, Sighting
from torchlift.lsp.checking import Checker, rewritten
from torchlift.lsp.documents import Document
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.registry import select_rules

RULES = select_rules(["python2", "api-next"])
#: Makes a file Python 2 beyond doubt.
MARK = "_ = 1L\n"

#: Each with the `result` that Python 2.7.18 gives.
PROGRAMS = {
    "result = list(xrange(3)), reduce(max, [1, 2]), long(2.5), unichr(97), cmp(1, 2)": (
        [0, 1, 2],
        2,
        2,
        "a",
        -1,
    ),
    "result = isinstance('a', (str, unicode)), isinstance(1, (int, long, float))": (True, True),
    "d = {1: 2}\nresult = d.has_key(1), not d.has_key(1), d.has_key(2) == False": (True, False, True),
    "d = {1: 2}\nkeys = d.iterkeys()\nresult = next(keys), d.iteritems().next(), sum(d.itervalues())": (1, (1, 2), 2),
    "d = {1: 2}\nresult = d.keys()[0], d.values() + [3], d.items() == [(1, 2)]": (1, [2, 3], True),
    "d = {1: 2, 3: 4}\nfor k in d.keys():\n    del d[k]\nresult = d": {},
    "d = {1: 2}\nkeys = d.keys()\nd[3] = 4\nresult = len(keys)": 1,
    "a = [1, 2, 3]\nfor b in filter(None, a):\n    a.remove(b)\nresult = a": [],
    "pairs = zip('a', 'b')\nresult = list(pairs), list(pairs)": ([("a", "b")], [("a", "b")]),
    "pairs = zip('a', 'b')\nresult = [list(pairs) for _ in 1, 2][1]": [("a", "b")],
    "result = []\nmap(result.append, 'ab')": ["a", "b"],
    "result = 'some' if filter(None, [0]) else 'none'": "none",
    "result = [f() for f in map(lambda a: lambda: a, [1, 2])]": [1, 2],
    "a = [1]\nresult = map(lambda a: a + 1, a), filter(lambda b: b if b else 0, a)": ([2], [1]),
    "a = [0, 1]\nresult = filter(lambda b: a.pop(), [1, 2])[:]": [1],
    "try:\n    result = long(1)\nexcept AttributeError:\n    pass": 1,
    "a = u'x'\nresult = '%s.' % a.encode('utf8'), '{}'.format(a.encode('utf8')), len(a.encode('utf8'))": ("x.", "x", 1),
    "import random\nresult = range(1)\nrandom.shuffle(result)": [0],
    "def mix(a):\n    a.reverse()\n    return a[0]\nresult = mix(range(3))": 2,
    "a = range(4)[1:]\nb = range(1)\nb += [5]\nresult = a + b": [1, 2, 3, 0, 5],
    "a = 'abcde'\nn = len(a)\nn /= 2\nresult = len(a) / 2 / 2, -7 / 2, 7 / 2.0, n": (1, -4, 3.5, 2),
    "import math\nn = round(2.9)\nresult = n / 2, (math.floor(3.5) + 2) / 2, 2 ** -1 / 2": (1.5, 2.5, 0.25),
    "def half(a, n):\n    return a[: n / 2 + 1]\nresult = half(*('abcde', 3))": "ab",
    "import cPickle\nresult = cPickle.loads(cPickle.dumps(1))": 1,
    "import cPickle\npickle = 2\nresult = cPickle.loads(cPickle.dumps(pickle))": 2,
    "from cPickle import dumps as d, loads\nimport Queue as q\nresult = loads(d(q.Queue().qsize()))": 0,
    "import urllib, urllib2, urlparse\nresult = urllib.quote(' '), urllib2.URLError(1).reason": ("%20", 1),
    "import itertools as it\nfrom itertools import izip_longest, imap\n"
    "result = next(it.izip(it.count(), it.count())), list(izip_longest('a', '')), next(imap(abs, it.count()))": (
        (0, 0),
        [("a", None)],
        0,
    ),
    "import sys\nreload(sys)\nsys.setdefaultencoding('utf8')\nresult = sys.maxint > 9": True,
    "result = [1, 2]\nresult.sort(lambda a, b: b - a)": [2, 1],
    "class A(object):\n    def __nonzero__(self):\n        return 0\n    def __div__(self, b):\n        return b\n"
    "result = bool(A()), A() / 3": (False, 3),
    "class A:\n    def __iter__(self):\n        return self\n    def next(self):\n        return 1\n"
    "result = A().next(), next(A())": (1, 1),
}


def converted(text, rules=RULES):
    return rewrite_text(MARK + source(text) + "\n", SAFE, rules)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_gives_what_python_2_gave(program):
    text = converted(program).text
    assert load(text)["result"] == PROGRAMS[program], text
    assert not rewrite_text(text, rules=RULES).is_changed


@pytest.mark.parametrize(
    "text",
    [
        "for i, (a, b) in enumerate(zip(c, d.values())):\n    e[range(i), a] = sorted(map(f, b))",
        "for k in d.keys():\n    d[k] = len(d.items())",
        "import torch\nwanted = filter(f, a)\ntorch.optim.SGD(wanted, lr=1)",
        "def f(a, b):\n    return a / 2.0, float(a) / b, 1.0 * a / b / 2",
        "from __future__ import division\na = 1 / 2",
        "from six.moves import zip\na = zip(b, c)",
        "def f(long, reduce, file):\n    return reduce(long, file())",
        "import sys\nif sys.version_info[0] == 2:\n    import cPickle\n    a = xrange",
        "def f(a):\n    if PY3:\n        return a\n    return unicode(a)",
        "hashlib.md5(a.encode('utf8'))\nopen(b, 'wb').write(a.encode('utf8'))",
        "import six\na = six.iteritems(b)",
    ],
)
def test_what_needs_nothing_gets_nothing(text):
    result = rewrite_text(f"{text}\n{MARK}", rules=RULES)
    assert (result.text, result.remaining) == (f"{text}\n_ = 1\n", [])


def test_two_tests_for_text_become_one():
    assert converted("a = isinstance(b, str) or isinstance(b, unicode)").text.endswith("a = isinstance(b, str)\n")


def test_a_range_that_a_fix_wrote_is_not_made_a_list():
    assert converted("def f(a):\n    return xrange(a), range(a)").text.endswith("return range(a), list(range(a))\n")


MEANINGS = "def f(a, b):\n    return a / b, len(a) / 2, map(a, b), a.keys()\n"


@pytest.mark.parametrize(
    "files",
    [
        {"a.py": MEANINGS},
        {"a.py": f"try:\n    xrange\nexcept NameError:\n    xrange = range\n{MEANINGS}"},
        {"a.py": f"try:\n    import cPickle as pickle\nexcept:\n    import pickle\n{MEANINGS}"},
        {"a.py": f"PY2 = sys.version_info < (3,)\nif not hasattr(b, 'c'):\n    d = basestring\n{MEANINGS}"},
        {"a.py": f"import pandas\nb = c.iteritems()\n{MEANINGS}"},
        {"a.py": f"from b import *\nc = xrange(1)\n{MEANINGS}", "b.py": "xrange = range\n"},
        {"a.py": f"'''\nprint 'a'\n'''  # xrange\nprint(1),\n{MEANINGS}"},
        {"a.py": MEANINGS, "unrelated.py": "print 'a'\n"},
        {"a.py": MEANINGS, "old.py": "import a\nprint 'a'\n", "new.py": "import a\nprint(f'{a}')\n"},
        {"a.py": MEANINGS, "old.py": "import a\nprint 'a'\n", "new.py": "import a\nprint('a', a)\n"},
    ],
)
def test_python_3_gets_no_finding(files):
    result = rewrite_files(files, rules=RULES)["a.py"]
    assert (result.applied, result.remaining) == ([], [])


@pytest.mark.parametrize("slip", ["print(1)\nprint 2", "a = 'C:\\Users'", "a = 07", "if a:\n\tb\n        c"])
def test_a_slip_of_syntax_does_not_give_a_file_the_old_meanings(slip):
    result = rewrite_text(f"{slip}\n{MEANINGS}", rules=RULES)
    assert [each.rule for each in result.applied + result.remaining] == ["python2-syntax"]
    assert result.is_changed


@pytest.mark.parametrize("mark", ["", MARK])
def test_tabs_that_can_be_read_in_two_ways_are_converted_only_in_python_2(mark):
    result = rewrite_text(f"{mark}if a:\n    if b:\n        c\n\td\n", rules=RULES)
    assert result.text.endswith("        c\n        d\n" if mark else "\td\n") and bool(result.remaining) != bool(mark)


def test_review_and_the_editor_make_one_fix_at_a_time(tmp_path, monkeypatch):
    old = "import torch\nprint torch.ones(2).sum().data[0]\nprint sum(xrange(2))\n"
    path = write_files(tmp_path.resolve(), {"a.py": old, "pyproject.toml": ""}) / "a.py"
    document = Document(path.as_uri(), path, 1, old, "utf-16")
    checked = Checker().check(document, {}, [])
    alone = [rewritten(document, checked.snapshot, Policy(granted={each.key})).text for each in checked.findings]
    converted = "import torch\nprint(torch.ones(2).sum().data[0])\nprint(sum(xrange(2)))\n"
    assert alone == [converted, old.replace("data[0]", "item()"), old.replace("xrange", "range")]
    monkeypatch.chdir(tmp_path)
    run("review", input="y\n" * 3)
    assert path.read_text() == converted.replace("data[0]", "item()").replace("xrange", "range")


def test_a_file_that_parses_as_python_3_is_python_2_among_such_files():
    result = rewrite_files({"a.py": f"print >>f, 1\n{MEANINGS}", "b.py": "import a\nprint a\n"}, rules=RULES)["a.py"]
    listed = MEANINGS.replace("map(a, b), a.keys()", "list(map(a, b)), list(a.keys())")
    assert result.text == f"print(1, file=f)\n{listed}"
    assert [(each.rule, each.fix_class.value) for each in result.remaining] == [("python2-division", "manual")] * 2


@pytest.mark.parametrize(
    ("sighting", "line", "is_left"),
    [
        (Sighting(), "a // b", False),
        (Sighting(raises=False), "a / b", False),
        (Sighting(is_mixed=True), "a / b", True),
    ],
)
def test_a_run_decides_a_division(sighting, line, is_left):
    result = fixed_after_seeing("def f(a, b):\n    print a / b\n", ("a / b", Drift.CLASSIC_DIVISION, sighting))
    assert result.text.endswith(f"print({line})\n") and bool(result.remaining) == is_left


@pytest.mark.parametrize(
    ("stop", "error", "changed"),
    [
        ("x.view(half, -1)", "TypeError: view(): argument 'size' must be tuple of ints, not float", "n // 2"),
        ("rows[0]", "TypeError: 'map' object is not subscriptable", "list(map(abs, x))"),
    ],
)
def test_with_no_sign_of_python_2_only_what_stopped_the_run_changes(stop, error, changed):
    body = "def f(x, n):\n    half, rows = n / 2, map(abs, x)\n    return x.view(half, -1), rows[0], n / 3\n"
    text = fixed_after_seeing(body, (stop, None, Sighting(error=error))).text
    assert changed in text and text.count("//") + text.count("list(") == 1


def test_imports_beside_a_file_get_a_dot_only_in_a_package():
    files = {
        "main.py": "import util\nfrom nets.big import f\nprint f\n",
        "util.py": "",
        "__init__.py": "",
        "nets/__init__.py": "",
        "nets/big.py": "import os, util\nfrom small import f as g\nimport small as s\n",
        "nets/small.py": "from __future__ import absolute_import\nimport util\n",
        "nets/util.py": "",
        "nets/script.py": "import util\nif __name__ == '__main__':\n    print util\n",
    }
    results = rewrite_files(files, rules=RULES)
    relative = "import os\nfrom . import util\nfrom .small import f as g\nfrom . import small as s\n"
    assert {name: each.text for name, each in results.items() if "from ." in each.text} == {"nets/big.py": relative}


def test_a_run_that_misses_a_module_beside_its_importer_shows_python_2():
    files = {"main.py": "import nets.a\n", "nets/__init__.py": "", "nets/a.py": "import b\n", "nets/b.py": "import a\n"}
    project, paths = project_of(files), [ROOT / "nets/a.py", ROOT / "nets/b.py"]
    assert not any(each.applied for each in rewrite(project, paths, RULES, Policy(SAFE)).values())
    error = Sighting(error="ModuleNotFoundError: No module named 'b'")
    project.sources.observed.sightings[paths[0]] = [Seen(None, error, files["nets/a.py"], ast.Import, 0)]
    texts = [each.text for each in rewrite(project, paths, RULES, Policy(SAFE)).values()]
    assert texts == ["from . import b\n", "from . import a\n"]


def test_a_module_keeps_its_old_name_for_the_files_that_take_it():
    files = {"a.py": "import cPickle\n", "b.py": "from a import *\nprint cPickle\n"}
    assert rewrite_files(files, rules=RULES)["a.py"].text == "import pickle as cPickle\n"


OLD = "# coding: latin-1\r\nimport torch\r\nloss = torch.ones(2).sum()\r\n"
OLD += "print 'é', loss.data[0], sum(xrange(2))  # ü\r\n"


@pytest.mark.parametrize(
    ("flags", "comment", "line"),
    [
        ([], "", "print('é', loss.item(), sum(range(2)))"),
        (["--select", "python2"], "", "print('é', loss.data[0], sum(range(2)))"),
        (["--ignore", "python2"], "", "print 'é', loss.item(), sum(xrange(2))"),
        ([], "# torchlift: ignore[python2-builtin]", "print('é', loss.item(), sum(xrange(2)))"),
        ([], "# torchlift: ignore[python2-syntax]", "print 'é', loss.item(), sum(range(2))"),
        ([], "# torchlift: ignore-file[python2]", "print 'é', loss.item(), sum(xrange(2))"),
    ],
)
def test_fix_keeps_to_its_selection_and_to_the_files_form(tmp_path, monkeypatch, flags, comment, line):
    old = OLD.replace("# ü", f"# ü {comment}")
    monkeypatch.chdir(write_files(tmp_path, {"a.py": old.encode("latin-1"), "pyproject.toml": ""}))
    run("fix", *flags)
    new = old.replace("print 'é', loss.data[0], sum(xrange(2))", line).encode("latin-1")
    assert (tmp_path / "a.py").read_bytes() == new
    assert "Nothing to change" in run("fix", *flags).output


def test_check_points_into_the_old_text_and_a_notebook_is_converted(tmp_path, monkeypatch):
    cells = [{"cell_type": "code", "source": each} for each in ("%time print 1\nb = 2L", "print xrange(b)")]
    notebook = json.dumps({"nbformat": 4, "metadata": {}, "cells": cells})
    files = {"a.py": "def f((a, b)):\n    print 10L, xrange(2)\n", "b.ipynb": notebook, "pyproject.toml": ""}
    monkeypatch.chdir(write_files(tmp_path, files))
    output = run("check", "a.py", "--format", "concise").output
    assert "a.py:1:7" in output and "a.py:2:16" in output
    run("fix")
    saved = json.loads((tmp_path / "b.ipynb").read_text())["cells"]
    assert [each["source"] for each in saved] == ["%time print(1)\nb = 2", "print(range(b))"]


@pytest.mark.parametrize(
    ("text", "opening"),
    [
        ("f = open(p)\na = f.readline().decode('utf8'), f.read().decode('UTF-8')", "open(p, encoding='utf8')\n"),
        ("a = open(p, 'r').read().decode('utf8')", "open(p, 'r', encoding='utf8').read()\n"),
        ("with open(p, 'w') as f:\n    f.write('%s.' % a.encode('utf8'))", "open(p, 'w', encoding='utf8') as"),
        ("a = open(p).readline().decode('ascii')", "open(p).readline()\n"),
    ],
)
def test_the_file_is_opened_in_the_encoding_of_the_call_that_goes(text, opening):
    result = converted(text).text
    assert opening in result.replace('"', "'")
    assert "code(" not in result
