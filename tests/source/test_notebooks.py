import json

import nbformat
import pytest

from helpers import commit_all, git, run, write_files
from torchlift.source.cells import join_cells, split_cells

IMPORTS = "import torch\nfrom torch.autograd import Variable"
OLD, NEW = "y = torch.Tensor(1, 2)", "y = torch.empty(1, 2)"
OUTPUT = {"output_type": "stream", "name": "stdout", "text": ['"source": ["Variable(é)"]\n']}


def notebook(*sources, as_lines=True, **layout):
    """The first cell is Markdown, so the code starts at cell 2."""
    cells = [{"cell_type": "markdown", "metadata": {}, "source": [OLD]}]
    for each in sources:
        code = each.splitlines(True) if as_lines else each
        cells.append({"cell_type": "code", "execution_count": 7, "metadata": {}, "outputs": [OUTPUT], "source": code})
    content = {"cells": cells, "metadata": {"zoom": 1.5}, "nbformat": 4, "nbformat_minor": 2}
    return json.dumps(content, **{"indent": 1, "ensure_ascii": False, **layout}).replace("1.5", "1.50") + "\n"


def cells_after(here, *sources, flags=()):
    write_files(here, {"a.ipynb": notebook(*sources)})
    result = run("fix", *flags)
    assert result.exit_code < 2, result.output
    saved = nbformat.read(here / "a.ipynb", 4)
    nbformat.validate(saved)
    return [cell.source for cell in saved.cells[1:]]


LAYOUTS = {
    "jupyter": notebook,
    "one line": lambda *cells: notebook(*cells, indent=None),
    "escaped": lambda *cells: notebook(*cells, indent=4, ensure_ascii=True),
    "strings": lambda *cells: notebook(*cells, as_lines=False),
    "crlf and bom": lambda *cells: "\ufeff" + notebook(*cells).replace("\n", "\r\n"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_changed_source_is_written_and_git_applies_the_diff(here, layout):
    before = LAYOUTS[layout](IMPORTS, "", f"{OLD}  # é😀\nz = Variable(y)\n")
    after = LAYOUTS[layout]("import torch", "", f"{NEW}  # é😀\nz = y\n").encode()
    commit_all(write_files(here, {"a.ipynb": before}))
    git(here, "apply", "--whitespace=nowarn", input=run("fix", "--diff").stdout_bytes)
    assert (here / "a.ipynb").read_bytes() == after
    git(here, "restore", ".")
    assert run("fix").exit_code == 0 and (here / "a.ipynb").read_bytes() == after


def test_findings_name_the_cell_and_names_flow_across_cells(here):
    content = notebook("import torch as T", "x = T.ones(3)", "%%time\n!ls\nx[x < 0].zero_()")
    write_files(here, {"a.ipynb": content})
    assert run("check").stdout.startswith("a.ipynb:cell 4:3:1: masks-lost-write")
    (found,) = json.loads(run("check", "--format", "json").stdout)["findings"]
    assert (found["cell"], found["line"], found["column"]) == (4, 3, 1)
    (result,) = json.loads(run("check", "--format", "sarif").stdout)["runs"][0]["results"]
    line = result["locations"][0]["physicalLocation"]["region"]["startLine"]
    assert "zero_()" in content.splitlines()[line - 1] and result["message"]["text"].startswith("cell 4, line 3: ")


@pytest.mark.parametrize(
    "magic",
    [
        "%matplotlib inline",
        "!echo don't (",
        "!wget a \\\n  --quiet 'b",
        "files = !ls",
        "%%time",
        "%time ",
        "a, b = %timeit -o f(1)",
        "torch.ones?",
        "??torch",
        "pip install -q torch",
        "for n in range(2):\n    !echo {n} $n",
        "s = '''\n%not_a_magic\n'''",
        "r = (7\n%len('ab'))",
    ],
)
def test_magics_are_kept_and_the_code_around_them_is_fixed(here, magic):
    assert cells_after(here, "import torch", f"{OLD}\n{magic}\n{OLD}") == ["import torch", f"{NEW}\n{magic}\n{NEW}"]


def test_timed_and_indented_code_is_fixed_and_other_languages_are_not(here):
    foreign = [f"%%bash\n{OLD} '", f"%%writefile b.py\n{OLD}"]
    cells = cells_after(here, foreign[0], "import torch", f"%time {OLD}", f"%%time\n{OLD}", f"  {OLD}", foreign[1])
    assert cells == [foreign[0], "import torch", f"%time {NEW}", f"%%time\n{NEW}", f"  {NEW}", foreign[1]]


@pytest.mark.parametrize("user", ["%timeit Variable(y)", "%%timeit\nVariable(y)"])
def test_an_import_that_a_magic_needs_stays(here, user):
    assert cells_after(here, IMPORTS, "y = Variable(torch.ones(1))", user) == [IMPORTS, "y = torch.ones(1)", user]


def test_a_new_import_goes_below_a_cell_magic(here):
    cells = cells_after(here, "%%time\nn = 1", "from torch import Tensor as T", "y = T(1, 2)")
    assert "import torch" in "\n".join(cells) and cells[0].startswith("%%time\n") and cells[2] == NEW


def test_no_block_reaches_into_the_next_cell(here):
    first, second = "x = Variable(torch.ones(2), volatile=True)\ny = net(x)", "z = net(y)\nprint(z)"
    cells = cells_after(here, f"{IMPORTS}\nnet = torch.nn.Linear(2, 2)", first, second, flags=["--repair"])
    assert len(cells) == 3 and "z = net(y)" in cells[2]
    for each in cells:
        compile(each, "cell", "exec")


def test_joining_can_be_undone():
    sources = {1: "a\r\n%ls\r\n", 3: "\n\n%%bash\n\n x\\\n", 4: "%time x;\n\x0c\n", 9: "if a:\n\t!b \\\nc"}
    assert split_cells(join_cells(sources)) == sources


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{\n<<<<<<< HEAD", "its JSON fails at line 2"),
        ("[]", "it needs a list of `cells`"),
        ('{"cells": [{"cell_type": "code", "source": 3}]}', "it needs a list of `cells`"),
        ('{"nbformat": 3, "worksheets": []}', "a notebook of format 3"),
        (b"\xff", "not valid UTF-8"),
    ],
    ids=range(5),
)
def test_a_bad_notebook_is_named_and_the_rest_go_on(here, content, message):
    write_files(here, {"bad.ipynb": content, "good.py": f"import torch\n{OLD}"})
    result = run("fix")
    assert result.exit_code == 2 and message in result.stderr and NEW in (here / "good.py").read_text()
    assert run("check", "--format", "github").stdout.startswith("::error title=torchlift,file=bad.ipynb")


@pytest.mark.parametrize(
    ("bad", "line"),
    [
        ("x = 1\ndef f(:", 2),
        ("if x:", 1),
        ("s = '''", 1),
        ("f(1,\n", 1),
        ("Now train it.", 1),
        ("x = 1 \\", 1),
        ("\0", 1),
    ],
)
def test_a_bad_cell_costs_only_that_cell(here, bad, line):
    write_files(here, {"a.ipynb": notebook(bad, "from torch import Tensor as T", bad, "y = T(1, 2)")})
    for _ in range(2):  # the second comes from the cache
        report = json.loads(run("check", "--format", "json").stdout)
        assert [(each["cell"], each["line"]) for each in report["errors"]] == [(2, line), (4, line)]
        assert [each["cell"] for each in report["findings"]] == [5]
    assert f"cell 2, line {line}: not valid Python" in run("check", "--format", "github").stdout
    result = run("fix")
    assert result.exit_code == 2 and f"a.ipynb:cell 4:{line}: not valid Python" in result.stderr
    assert (here / "a.ipynb").read_text() == notebook(bad, "import torch", bad, NEW)


def test_a_bad_cell_keeps_its_code_and_the_imports_that_it_names(here):
    bad = f"{OLD}\nz = Variable(y"
    write_files(here, {"a.ipynb": notebook(IMPORTS, bad, "y = Variable(torch.ones(1))")})
    assert run("review", input="y\n").exit_code == 2
    assert (here / "a.ipynb").read_text() == notebook(IMPORTS, bad, "y = torch.ones(1)")


def test_a_notebook_in_another_language_is_passed_over(here):
    write_files(here, {"r.ipynb": notebook("x <- c(1,").replace('"zoom"', '"kernelspec": {"language": "R"}, "zoom"')})
    assert run("check").exit_code == 0


def test_review_shows_and_edits_cells(here, monkeypatch):
    write_files(here, {"a.ipynb": notebook("import torch", f"%ls\n{OLD}", OLD, OLD)})
    monkeypatch.setenv("VISUAL", "sed -i -e s/%ls/%pwd/ -e s/empty/zeros/")
    shown = run("review", input="e\ni\ny\n").stdout
    assert "1 of 3  a.ipynb:cell 3:2" in shown and "1   %ls\n" in shown and "__magic__" not in shown
    ignored = f"{OLD}  # torchlift: ignore[legacy-constructor]"
    assert (here / "a.ipynb").read_text() == notebook("import torch", "%pwd\ny = torch.zeros(1, 2)", ignored, NEW)


def test_migrate_gives_verdicts_by_cell(here):
    function = "def f(x: torch.Tensor):\n    y = Variable(x) * twice(x)\n    return y * y.sum().item()"
    stuck = "def g(x: torch.Tensor):\n    return Variable(x) + open('missing').read()[x]"
    cells = [f"%matplotlib inline\n{IMPORTS}", "from __future__ import division\nfrom a import twice", function, stuck]
    cells.append("print(Variable(torch.ones(2)))")
    write_files(here, {"a.ipynb": notebook(*cells), "a.py": "def twice(x):\n    return 2 * x\n"})
    script = (
        f"#!/usr/bin/env python\n{IMPORTS}\nfrom a import twice\n\n"
        + "def {}(x):\n    return twice(Variable(x.exp()))\n"
    )
    scripts = {"a": "bare", "a.pyw": "windowed", "B.PY": "capital"}
    write_files(here, {name: script.format(function) for name, function in scripts.items()})
    run("migrate", "--select", "legacy", "--device", "cpu", "--report", "report.json")
    functions = {each["name"]: each for each in json.loads((here / "report.json").read_text())["functions"]}
    for name, function in scripts.items():
        assert [functions[function][key] for key in ("path", "verdict", "scope")] == [name, "equal", "function"]
    f, g = functions["f"], functions["g"]
    assert (functions["<module>"]["verdict"], functions["<module>"]["scope"]) == ("equal", "function")
    assert (f["path"], f["cell"], f["line"], f["verdict"], f["scope"]) == ("a.ipynb", 4, 1, "equal", "function")
    assert ("a.ipynb", 4, 3) in [(each["path"], each["cell"], each["line"]) for each in f["breaks"]]
    assert "(a.ipynb:cell 5:2)" in g["reason"]
    assert "x.detach() * twice(x)" in (here / "a.ipynb").read_text()
