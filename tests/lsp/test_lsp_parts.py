"""The parts of the language server that need no process."""

import random

import pytest
from lsprotocol import types

from helpers import REPOSITORY, ROOT, write_files
from lsp_editor import CODECS, edited
from torchlift.lsp.checking import Checker
from torchlift.lsp.diagnostics import diagnostics
from torchlift.lsp.differences import edits_between
from torchlift.lsp.documents import Document
from torchlift.lsp.hover import escaped, hover
from torchlift.rewrite.policy import Policy
from torchlift.workspace import open_workspace

PIECES = ["a", "b", " ", "é", "\U0001f600", "\U0001f601", "\f", "\u2028", "\n", "\r\n", "\r"]


def document(path, text, encoding="utf-16"):
    return Document(path.as_uri(), path, 1, text, encoding)


@pytest.mark.parametrize("encoding", CODECS)
def test_edits_turn_any_text_into_any_other(encoding):
    draw = random.Random(0)
    for _ in range(500):
        before, after = ("".join(draw.choices(PIECES, k=draw.randrange(12))) for _ in range(2))
        edits = document(ROOT / "a.py", before, encoding).text_edits(edits_between(before, after))
        assert edited(before, edits, encoding) == after


@pytest.mark.parametrize(("position", "place"), [((0, 2), (1, 2)), ((0, 99), (1, 3)), ((9, 0), (2, 2))])
def test_a_position_past_an_end_is_at_that_end(position, place):
    assert document(ROOT / "a.py", "\U0001f600a\r\nb").place(types.Position(*position)) == place


@pytest.mark.parametrize(
    ("text", "markdown"),
    [
        ("`x[x < 0]` is *lost*", r"`x[x < 0]` is \*lost\*"),
        ("`d['`<b>[a](b)']` is\n\n# lost", r"`d['`\<b\>\[a\](b)'\]\` is \# lost"),
        ("``a` \\`<b>`", r"\`\`a` \`\<b\>\`"),
    ],
)
def test_quoted_code_cannot_become_markup(text, markdown):
    assert escaped(text) == markdown


def test_every_stage_of_typing_a_file_is_survived(tmp_path):
    text, checker = (REPOSITORY / "corpus/vae_demo/before/model.py").read_text(), Checker()
    for length in range(len(text) + 1):
        checked = checker.check(document(tmp_path / "a.py", text[:length]), {}, [])
        assert not checked.errors
        assert all(
            hover(checked, each.range.start, as_markdown=True) for each in diagnostics(checked)[checked.document.uri]
        )
    assert len(checked.findings) > 3


def test_an_edit_reuses_other_trees_and_finds_what_a_fresh_check_does(tmp_path):
    helper = "import torch\ndef make():\n    return torch.ones(3)\n"
    root = write_files(tmp_path.resolve(), {"pyproject.toml": "", "helper.py": helper, "a.py": ""})
    checker, path, trees = Checker(), root / "a.py", set()
    for imported in ("", "from helper import make\n", "\nfrom helper import make\n", ""):
        text = f"import numpy as np\n{imported}np.mean(make())\n"
        checked = checker.check(document(path, text), {}, [])
        trees.add(checked.snapshot.project.load(root / "helper.py"))
        path.write_text(text)
        assert checked.findings == open_workspace([path]).rewrite(Policy())[path].remaining
        assert len(checked.findings) == bool(imported)
    assert len(trees) == 1
