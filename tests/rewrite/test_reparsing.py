"""A tree with functions moved over from the last one is the tree that a whole parse gives, and knows nothing stale."""

import ast
import gc
import random
import types

import pytest

from helpers import REPOSITORY, ROOT, project_of, rewrite_files, source
from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.project.classes import self_class
from torchlift.analysis.syntax.flow import loads_of, reaching
from torchlift.analysis.syntax.scopes import owner_of, scope_of
from torchlift.analysis.syntax.tree import Module, parent
from torchlift.rewrite.edits import Edit, Revision
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.matching import find_matches
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.registry import select_rules
from torchlift.rewrite.reparsing import Reparse
from torchlift.rewrite.rules import FixClass

PATH = ROOT / "a.py"
VARIED = source('''
    import torch
    scale = 2
    class Net(torch.nn.Module):
        width = 3
        @torch.no_grad()
        # between
        def forward(self, x: torch.Tensor, n=width, f=lambda y: y * scale, w=[k for k in range(width)]):
            """Two
    lines, é."""
            if x is None:
                return [scale * v for v in self.parts if isinstance(v, int)]
            class Inner:
                def go(self): return x, self.n
            return Inner, x.data  # why

        async def last(self): return (z := scale); pass;
    def count():
        global scale
        scale += 1
    try:
        import fast
    except ImportError:
        def fast(x):
            return x \\
                + scale
    if scale:
    \tdef tabbed(x):
    \t\treturn fast(x)
    def end(): return count''')
TEXTS = {
    "varied": VARIED,
    "crlf": VARIED.replace("\n", "\r\n"),
    "cr": VARIED.replace("\n", "\r"),
    **{path.name: path.read_text() for path in sorted((REPOSITORY / "corpus" / "vae_demo").rglob("*.py"))},
}
INSERTIONS = [
    "\n",
    "\n\n",
    "# note\n",
    "scale = 1\n",
    "    pass\n",
    "        pass\n",
    "@property\n",
    '"""',
    "x",
    "\\",
    "",
]


def analysed(module):
    """All that is worked out about each node, by position. Asking also fills every cache."""
    inference = Inference(project_of({"a.py": module.text}).with_modules([module]), PATH)
    numbers = {node: number for number, node in enumerate(ast.walk(module.tree))}
    facts = [[numbers[node] for node in module.nodes(kind)] for kind in (ast.FunctionDef, ast.Name, ast.Call)]
    for node in numbers:
        if isinstance(node, ast.expr | ast.stmt | ast.arg):
            facts += [numbers[parent(node)], numbers[scope_of(node).node]]
        if isinstance(node, ast.Name):
            owner = owner_of(node)
            facts += [owner and numbers[owner.node], self_class(node) and numbers[self_class(node)]]
            facts.append({numbers[binding]: len(tests) for binding, tests in reaching(node).items()})
        if isinstance(node, ast.arg) or isinstance(getattr(node, "ctx", None), ast.Store):
            facts.append([numbers[load] for load in loads_of(node)])
    errors = []
    facts += [(each.rule.name, each.start) for each in find_matches(inference, module, select_rules(), errors)]
    return ast.dump(module.tree, include_attributes=True), facts, errors


def reachable(start):
    seen, pending = {id(start)}, [start]
    for each in pending:
        for other in gc.get_referents(each):
            if id(other) not in seen and not isinstance(other, type | types.FunctionType):
                seen.add(id(other))
                pending.append(other)
    return seen


def random_revision(text, chance):
    starts = Module(PATH, text).lines.starts
    first = chance.randrange(len(starts))
    start = starts[first] if chance.random() < 0.7 else chance.randrange(len(text) + 1)
    end = start if chance.random() < 0.7 else max(start, starts[min(first + 1, len(starts) - 1)])
    edits = [Edit(start, end, chance.choice(INSERTIONS))]
    return Revision(text, edits + [Edit(0, 0, "import os\n")] * (start > 0 and chance.random() < 0.5))


@pytest.mark.parametrize("name", TEXTS)
def test_after_random_edits_it_is_as_if_parsed_afresh(name):
    chance, module, moved = random.Random(name), Module(PATH, TEXTS[name]), 0
    analysed(module)
    for _ in range(40):
        revision = random_revision(module.text, chance)
        try:
            expected = analysed(Module(PATH, revision.after))
        except SyntaxError:
            with pytest.raises(SyntaxError):
                Reparse(module, revision)
            continue
        old, module = module, Reparse(module, revision).finish()
        moved += len(old.parts.keys() & module.parts.keys())
        assert reachable(module).isdisjoint([id(old), id(old.tree)])
        assert analysed(module) == expected
    assert moved or "def " not in TEXTS[name]


def test_the_old_tree_stays_whole_until_the_new_one_is_finished():
    module = Module(PATH, VARIED)
    before = analysed(module)
    Reparse(module, Revision(VARIED, [Edit(0, 0, "\n")]))
    assert analysed(module) == before


def test_a_project_that_the_caller_keeps_is_not_taken_apart():
    text = "import torch\nfrom torch.autograd import Variable\ny = Variable(torch.ones(1))\ndef f(x):\n    return x\n"
    project = project_of({"a.py": text})
    module = project.load(PATH)
    before = analysed(module)
    assert "Variable" not in rewrite(project, [PATH], select_rules(), Policy(frozenset(FixClass)))[PATH].text
    assert project.load(PATH) is module and analysed(module) == before


def test_taking_the_first_trees_apart_changes_no_result():
    files = {
        "a.py": "import torch\nfrom torch.autograd import Variable\ny = Variable(torch.ones(1))\n"
        "def make():\n    return torch.ones(2)\n",
        "b.py": "from a import *\nz = torch.Tensor(1, 2)\ndef f(t):\n    return Variable(make()), Variable(*t)\n",
    }
    paths, policy = [ROOT / name for name in files], Policy(frozenset({FixClass.SAFE}))
    taken = rewrite(project_of(files), paths, select_rules(), policy, owns_start=True)
    kept = rewrite_files(files, policy.classes)
    assert [taken[path].text for path in paths] == [kept[name].text for name in files]
    assert "import Variable" in kept["a.py"].text and all(each.is_changed for each in kept.values())
