import ast

import pytest

from helpers import IMPORTS, ROOT, rewrite_text
from torchlift.analysis.syntax.tree import Module
from torchlift.rewrite.edits import apply_edits
from torchlift.rewrite.ignore_comments import ignore_comment_edit

COMMENT = "  # torchlift: ignore[legacy-variable]"


def with_comment(text, rule="legacy-variable"):
    """The text with its first finding of the rule ignored, which must silence that one and keep the code."""
    module = Module(ROOT / "a.py", text)
    found = [each for each in rewrite_text(text, ()).remaining if each.rule == rule]
    edit = ignore_comment_edit(module, found[0].key[2], rule)
    if edit is None:
        return None
    after = apply_edits(text, [edit])
    assert ast.dump(ast.parse(after)) == ast.dump(ast.parse(text))
    left = [each.origin for each in rewrite_text(after, ()).remaining if each.rule == rule]
    assert left == [each.origin for each in found[1:]]
    return after


@pytest.mark.parametrize(
    "marked",
    [
        "y = Variable(x)@\nz = Variable(x)\n",
        "y = Variable(x)@",
        "y = Variable(x)  # why@\n",
        "y = Variable(x)  # C:\\@\n",
        "y = '# torchlift: ignore[a]', 'é😀', Variable(x)@\n",
        "y = f(\n    Variable(x),@\n)\n",
        "y = Variable(x) + \\\n    1@\n",
        "y = Variable(x), '''\ntext\n'''@\n",
        "y = f(1,@\n  Variable(x)); z = \\\n  2\n",
        "if Variable(x):@\n    z = Variable(x)\n",
        "if a and \\\n        Variable(x):@\n    pass\n",
        "for a in f(\n    Variable(x),@\n):\n    pass\n",
        "def f(a=Variable(x)):@\n    pass\n",
        "y = Variable(x)  # torchlift: ignore-file[numpy]@\n",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_comment_goes_where_it_covers_the_finding(marked, newline):
    text = (IMPORTS + marked).replace("\n", newline)
    assert with_comment(text.replace("@", "")) == text.replace("@", COMMENT)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y = Variable(x)  \n", f"y = Variable(x){COMMENT}\n"),
        (
            "y = Variable(x)  # torchlift: ignore[numpy]\n",
            "y = Variable(x)  # torchlift: ignore[numpy, legacy-variable]\n",
        ),
        (
            "y = Variable(\n  x)  #torchlift:ignore[ numpy, ] as agreed\n",
            "y = Variable(\n  x)  #torchlift:ignore[ numpy, legacy-variable, ] as agreed\n",
        ),
    ],
)
def test_what_ends_the_line_is_reused(before, after):
    assert with_comment(IMPORTS + before) == IMPORTS + after


def test_finding_on_a_whole_branch_is_ignored_on_its_header():
    branch = "if torch.cuda.is_available():@\n    e = torch.cuda.FloatTensor(s.size()).normal_()\nelse:\n"
    text = f"{IMPORTS}s = torch.ones(3)\n{branch}    e = torch.FloatTensor(s.size()).normal_()\n"
    after = with_comment(text.replace("@", ""), "legacy-device-branch")
    assert after == text.replace("@", "  # torchlift: ignore[legacy-device-branch]")


def test_no_edit_where_no_comment_could_cover_the_finding():
    assert with_comment(IMPORTS + "if Variable(x) and \\\n        b:\n    pass\n") is None
    assert ignore_comment_edit(Module(ROOT / "a.py", "# nothing\n"), 3, "legacy-variable") is None
