"""Python 2's syntax is converted with every other character kept, and its faults are named."""

import ast
import subprocess
import sys

import pytest

from helpers import ROOT, project_of
from torchlift.errors import FileError
from torchlift.source.parsing import conversion_behind, conversion_of, parse

FORMS = {
    "print": "print()",
    "print a, 'b'  # why": "print(a, 'b')  # why",
    'print"a"': 'print("a")',
    "print 'a',": "print('a', end=' ')",
    "print 'a%d\\n' % b,": "print('a%d\\n' % b, end='')",
    "print >>f": "print(file=f)",
    "print >> f, a, b,": 'print(a, b, end=" ", file=f)',
    "print ('%d') % a": "print(('%d') % a)",
    "print ('{}').format(a)": "print(('{}').format(a))",
    "print(a),": 'print(a, end=" ")',
    "print a % \\\n    b": "print(a %\n    b)",
    "if a: print b; print": "if a: print(b); print()",
    "print 'a', f(b, 'c')\nprint('d:', g(e))\nprint 'f'": "print('a', f(b, 'c'))\nprint('d:', g(e))\nprint('f')",
    "print(a, end='')\nlog.print(`a`)": "print(a, end='')\nlog.print(repr(a))",
    "from __future__ import print_function\nprint(1L),": "from __future__ import print_function\nprint(1),",
    "exec code in a, b": "exec(code, a, b)",
    "exec 'a = %d' % 1L": "exec('a = %d' % 1)",
    "raise E, 'x %s' % a": "raise E('x %s' % a)",
    "raise E, (1, 2)": "raise E(1, 2)",
    "raise E, None": "raise E()",
    "raise E, 'x', trace": "raise E('x').with_traceback(trace)",
    "raise info[0], info[1], info[2]": "raise info[1].with_traceback(info[2])",
    "try: a\nexcept (A, B), e: b": "try: a\nexcept (A, B) as e: b",
    "try: a\nexcept E, (n, m):\n  b": "try: a\nexcept E as error:\n  (n, m) = error.args\n  b",
    "try: a\nexcept KeyError, b.LostError: c": "try: a\nexcept (KeyError, b.LostError): c",
    "a = 10L, 0xffL, 0755, 07, 0, 00, 0.5, 7L.real": "a = 10, 0xff, 0o755, 7, 0, 00, 0.5, (7).real",
    "a = `b` + `c, `d``": "a = repr(b) + repr((c, repr(d)))",
    "a = b <> c": "a = b != c",
    r"a = ur'\d', ur'\u00e9\d\\'": r"a = r'\d', u'\u00e9\\d\\\\'",
    r"a = 'C:\Users\\u'": r"a = 'C:\\Users\\u'",
    "a = [b for b in 1, 2 if b]": "a = [b for b in (1, 2) if b]",
    "def f(a, (b, (c, d))=e):\n    'Doc.'\n    pass": "def f(a, b_c_d=e):\n    'Doc.'\n    b, (c, d) = b_c_d\n    pass",
    "def f((a, b)): return a_b": "def f(a_b_): a, b = a_b_; return a_b",
    "f = lambda(k, v): g(v.k, k=k)": "f = lambda k_v: g(k_v[1].k, k=k_v[0])",
    "f = lambda (a): a": "f = lambda a: a",
    "x.cuda(async=True); print x": "x.cuda(async=True); print(x)",
    "if a:\n    if b:\n\tc = '''\n\t'''\n    d": "if a:\n    if b:\n        c = '''\n\t'''\n    d",
    "if a:\n\tb\n\tc\n        d": "if a:\n\tb\n\tc\n\td",
    "def f((a, b)):\n\tc\n\tc\n        d": "def f(a_b):\n\ta, b = a_b\n\tc\n\tc\n\td",
}


@pytest.mark.parametrize("old", FORMS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_form_is_converted_once(old, line_end):
    before, after = (f"# é\n{text}\n".replace("\n", line_end) for text in (old, FORMS[old]))
    assert conversion_of(before).after == after
    assert conversion_of(after) is None
    # Python 3 parses some of them, as something else.
    if conversion_behind(tree := parse(before)):
        assert ast.dump(tree) == ast.dump(parse(after))


def test_the_tree_has_the_positions_of_the_old_text():
    module = project_of({"a.py": "def f((a, b)):\n\tprint >>log, 'é', 10L, loss.data[0]"}).load(ROOT / "a.py")
    assert [module.source(each) for each in module.nodes(ast.Subscript)] == ["loss.data[0]"]
    assert [(each.lineno, module.source(each)[:11]) for each in module.nodes(ast.Call)] == [(2, "print >>log")]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("print 'a'\nb = 1\nc = = 2\n", 3, "not valid Python 2 or 3: invalid syntax"),
        ("print 'a'\nb = f(1,\nc = 2\n", 2, "not valid Python 2 or 3: '(' was never closed"),
        ("a = 1L\nif a\n  b\n", 2, "not valid Python 2 or 3: unexpected end of line"),
        ("print 'a'\nif a:\n    b\n  c\n", 4, "not valid Python 2 or 3: unindent does not match"),
        ("print 'a'\n\nf() = 1\n", 3, "not valid Python 2 or 3: cannot assign to function call"),
        ("a = 1\nb = = 2\nprint 'a'\n", 2, "invalid syntax"),
        ("match a:\n  case 1: pass\nb = = 2  # `\n", 3, f"not valid Python 3.{sys.version_info[1]}"),
    ],
)
def test_a_file_that_no_python_takes_names_its_real_fault(text, line, cause):
    with pytest.raises(FileError) as raised:
        project_of({"a.py": text}).load(ROOT / "a.py")
    assert raised.value.line == line and cause in raised.value.cause


def test_fissix_is_imported_only_for_python_2_and_without_its_cache():
    script = (
        "import sys\nfrom torchlift.source.parsing import parse\n"
        "parse('print(1)')\nassert 'fissix' not in sys.modules\n"
        "parse('print 1')\nassert 'fissix' in sys.modules and 'fissix.pygram' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
