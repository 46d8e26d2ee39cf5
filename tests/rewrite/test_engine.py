"""What the engine guarantees, whatever the rule."""

import ast

import pytest

from helpers import EVERYTHING, IMPORTS, ROOT, SAFE, fixed, load, project_of, rewrite_files, rewrite_text, source
from torchlift.api import (
    Cost,
    Finding,
    Fix,
    Severity,
    apply_rule,
    function_of,
    insert_before,
    replace,
    rule,
    statement_of,
)
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.registry import select_rules


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y = Variable(a + b) * c\n", "y = (a + b).detach() * c\n"),
        ("y = Variable(torch.ones(2) + 1) * c\n", "y = (torch.ones(2) + 1) * c\n"),
        ("y = Variable(torch.ones(2)\n             - 1)\n", "y = (torch.ones(2)\n    - 1)\n"),
        ("y = -Variable(a if b else c) ** 2\n", "y = -(a if b else c).detach() ** 2\n"),
        ("y = Variable(Variable(a) * Variable(b))\n", "y = a.detach() * b.detach()\n"),
        ("é = 'ü'; y = Variable(a)\n", "é = 'ü'; y = a.detach()\n"),
        ("y = Variable(  # why\n    a)\n", "# why\ny = a.detach()\n"),
        (
            "y = Variable(f(a,  # inside\n               b))  # after\n",
            "y = f(a,  # inside\n      b).detach()  # after\n",
        ),
        ("y = 1 + \\\n    Variable(a)\n", "y = 1 + \\\n    a.detach()\n"),
        ("y = f'{Variable(a)}'\n", "y = f'{a.detach()}'\n"),
        ("y = f'{Variable(a)=}'\n", "y = f'{Variable(a)=}'\n"),
        (
            'y = f"{torch.cuda.FloatTensor([1])}"\n',
            "y = f\"{torch.tensor([1], dtype=torch.float32, device='cuda')}\"\n",
        ),
        ("def f(x: torch.Tensor):\n    return(-x).data\n", "def f(x: torch.Tensor):\n    return (-x).detach()\n"),
        ("a = 1\n\x0c\ny = Variable(b)", "a = 1\n\x0c\ny = b.detach()"),
    ],
)
def test_the_result_means_what_the_rule_meant(before, after):
    result = rewrite_text(IMPORTS + before)
    assert result.text.endswith("\n" + after)


def test_a_sum_of_many_terms():
    terms = " + ".join(["a"] * 600)
    assert fixed(f"y = Variable({terms})\n") == f"y = ({terms}).detach()\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("indent", ["\t", "  ", "    "])
def test_new_lines_follow_the_file(newline, indent):
    before = "import torch\ndef f(p: torch.Tensor):\n>p.data.mul_(2)  # twice\n>p.data.add_(p.grad)\n"
    after = "import torch\ndef f(p: torch.Tensor):\n>with torch.no_grad():\n>>p.mul_(2)  # twice\n>>p.add_(p.grad)\n"
    before, after = (text.replace("\n", newline).replace(">", indent) for text in (before, after))
    assert rewrite_text(before).text == after


def test_a_block_is_not_put_on_a_shared_line():
    result = rewrite_text(IMPORTS + "def f(p: torch.Tensor, c):\n    if c: p.data.sub_(p.grad)\n")
    assert not result.is_changed
    assert "shares its line" in result.remaining[0].note


def test_indenting_leaves_strings_alone():
    body = 'def f(m: nn.Module, x):\n    return m(Variable(x, volatile=True), """a\n    b""")\n'
    assert fixed(body).endswith('    with torch.no_grad():\n        return m(x, """a\n    b""")\n')


def test_an_elif_becomes_an_else():
    before = """
        def f(a, c, n: int):
            if a:
                y = 0
            elif c:
                y = torch.cuda.LongTensor([n])  # there
            else:
                y = torch.LongTensor([n])
            return y
    """
    after = """
        def f(a, c, n: int):
            if a:
                y = 0
            else:
                # there
                y = torch.tensor([n], dtype=torch.long, device="cuda" if c else "cpu")
            return y
    """
    assert fixed(before).rstrip() == source(after).rstrip()


def swapping(template):
    @rule(ast.Call, named=["pair"])
    def test_swap(call, context):
        return Finding("swap", fix=Fix([replace(call, template, a=call.args[0], b=call.args[1])]))

    return [test_swap]


@pytest.mark.parametrize(("template", "reason"), [("$a + $a + $b", "twice"), ("$b + $a", "reorder"), ("$b", "drop")])
def test_side_effects_are_not_repeated_reordered_or_dropped(template, reason):
    assert rewrite_text("y = pair(a, b)\n", rules=swapping(template)).is_changed
    result = rewrite_text("y = pair(draw(), b)\n", rules=swapping(template))
    assert not result.is_changed and reason in result.remaining[0].note


def test_a_comment_is_not_repeated():
    result = rewrite_text("y = pair([a,  # once\n  c], b)\n", rules=swapping("$a + $a + $b"))
    assert not result.is_changed


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import torch as t\ny = t.LongTensor(2, 3)\n", "import torch as t\ny = t.empty(2, 3, dtype=t.long)\n"),
        ("from torch import LongTensor as L\ny = L([1])\n", "import torch\ny = torch.tensor([1])\n"),
        (
            "from torch import (\n    nn,  # layers\n    Tensor,\n)\ny = nn, Tensor(2, 3)\n",
            "import torch\nfrom torch import (\n    nn,  # layers\n)\ny = nn, torch.empty(2, 3)\n",
        ),
        (
            "from torch.autograd import Variable, grad\ny = grad(Variable(a))\n",
            "from torch.autograd import grad\ny = grad(a.detach())\n",
        ),
        ("import os; from torch.autograd import Variable\ny = Variable(a)\n", "import os\ny = a.detach()\n"),
        ("from torch.autograd import Variable  # old\ny = Variable(a)\n", "# old\ny = a.detach()\n"),
        (
            "try:\n    from torch.autograd import Variable\nexcept ImportError:\n    raise\ny = Variable(a)\n",
            "try:\n    pass\nexcept ImportError:\n    raise\ny = a.detach()\n",
        ),
        ("from torch.autograd import *\ny = Variable(a)\n", "from torch.autograd import *\ny = a.detach()\n"),
        ("import numpy\nimport torch\ny = torch.Tensor(1, 2)\n", "import numpy\nimport torch\ny = torch.empty(1, 2)\n"),
    ],
)
def test_imports_follow_the_file(before, after):
    assert rewrite_text(before).text == after


def test_a_shadowed_module_is_not_used():
    result = rewrite_text("from torch import Tensor\ndef f(torch):\n    return Tensor(2, 3)\n")
    assert not result.is_changed and "`torch` means something else" in result.remaining[0].note


@pytest.mark.parametrize(
    "user", ["from common import *\nVariable\n", "from common import Variable\n", "import common\ncommon.Variable\n"]
)
def test_an_import_that_another_file_relies_on_stays(user):
    common = "from torch.autograd import Variable\ny = Variable(a)\n"
    results = rewrite_files({"common.py": common, "user.py": user})
    assert results["common.py"].text == "from torch.autograd import Variable\ny = a.detach()\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a = torch.ones(1)\na = Variable(a)\nprint(a)\n", "a = torch.ones(1)\nprint(a)\n"),
        ("a = torch.ones(1)\na, b = Variable(a), Variable(b)\n", "a = torch.ones(1)\nb = b.detach()\n"),
        ("a = torch.ones(1)\nif c:\n    f()\nelse:\n    a = Variable(a)\n", "a = torch.ones(1)\nif c:\n    f()\n"),
        ("a = torch.ones(1)\nif f():\n    a = Variable(a)\n", "a = torch.ones(1)\nif f():\n    pass\n"),
        ("a = a\nb = Variable(c)\n", "a = a\nb = c.detach()\n"),
    ],
)
def test_only_what_a_fix_made_needless_is_cleared_away(before, after):
    assert fixed(before) == after


@pytest.mark.parametrize(
    ("comment", "is_fixed"),
    [
        ("# torchlift: ignore", False),
        ("# torchlift: ignore[legacy-variable]", False),
        ("# note  # torchlift: ignore[masks, legacy]", False),
        ("# torchlift: ignore[masks-byte]", True),
        ("; '# torchlift: ignore'", True),
        ("\n# torchlift: ignore", True),
        ("\n# torchlift: ignore-file[legacy]", False),
    ],
)
def test_ignore_comments(comment, is_fixed):
    assert rewrite_text(f"{IMPORTS}y = Variable(\n    a)  {comment}\n").is_changed == is_fixed


def test_a_rule_that_raises_costs_one_finding():
    @rule(ast.Call)
    def test_fragile(call, context):
        return Finding("m", fix=Fix([replace(call, "$x", x=call.args[0])]))

    path = ROOT / "a.py"
    result = rewrite(project_of({"a.py": "f()\ng(a)\n"}), [path], [test_fragile], Policy(EVERYTHING))[path]
    assert result.text == "f()\na\n"
    assert [(error.line, "test-fragile" in error.cause) for error in result.errors] == [(1, True)]


def test_fixes_that_never_settle_are_all_dropped():
    @rule(ast.Call, named=["f"])
    def test_endless(call, context):
        return Finding("m", fix=Fix([replace(call, "f($x + 1)", x=call.args[0])]))

    path = ROOT / "a.py"
    result = rewrite(project_of({"a.py": "f(a)\n"}), [path], [test_endless], Policy(EVERYTHING))[path]
    assert not result.is_changed and "never settle" in result.errors[0].cause


def test_a_nested_finding_has_one_key_whether_or_not_the_outer_fix_is_made():
    text = IMPORTS + "y = Variable(torch.Tensor(2, 3)), Variable(torch.Tensor(2, 3))\n"
    untouched = {each.key for each in rewrite_text(text, ()).remaining}
    assert {each.key for each in rewrite_text(text).applied} == untouched and len(untouched) == 4


def test_python_2_prints_do_not_block_fixes():
    assert fixed('print "a", b\ny = Variable(a)\nif y: print y\n') == 'print("a", b)\ny = a.detach()\nif y: print(y)\n'


def test_an_optional_import_is_used_and_not_made_a_required_one():
    start = "if has_torch():\n    import torch\n    from torch import nn\ndef f():\n"
    result = rewrite_text(start + "    return nn.Parameter(torch.Tensor(2, 3))\n")
    assert result.text == start + "    return nn.Parameter(torch.empty(2, 3))\n"


def test_no_import_is_added_to_a_file_that_loads_without_the_package():
    result = rewrite_text("def f():\n    from torch import FloatTensor\n    return FloatTensor(2, 3)\n")
    assert not result.is_changed and "only in places" in result.remaining[0].note


def test_skipped_definitions_are_left_as_they_are():
    path, body = ROOT / "a.py", "(x):\n    return Variable(torch.ones(1))\n"
    project = project_of({"a.py": f"{IMPORTS}def f{body}def g{body}"})
    result = rewrite(project, [path], select_rules(), Policy(EVERYTHING), skip={"f"})[path]
    assert result.text.endswith(f"def f{body}def g(x):\n    return torch.ones(1)\n")


def test_a_costly_rule_waits_for_the_last_round_of_safe_fixes():
    seen = []

    @rule(ast.BinOp, cost=Cost.HIGH)
    def test_costly(node, context):
        seen.append(context.source(node))
        return Finding("m", fix=Fix([replace(node, "$x", x=node.left)]))

    text = IMPORTS + "y = Variable(torch.ones(1)) + 0\n"
    result = rewrite_text(text, SAFE, [*select_rules(["legacy"]), test_costly])
    assert (seen, result.text.splitlines()[-1]) == (["torch.ones(1) + 0"], "y = torch.ones(1)")


def test_a_fix_does_not_rest_on_a_type_that_another_fix_changes():
    step = "def step(x: torch.Tensor):\n    loss = x.pow(2).mean()\n    return loss.data[0]\n"
    report = "def report(xs):\n    losses = [step(x) for x in xs]\n    return np.mean(losses)\n"
    together = rewrite_text(IMPORTS + step + report).text
    apart = rewrite_files({"steps.py": IMPORTS + step, "a.py": f"{IMPORTS}from steps import step\n{report}"})
    assert "loss.item()" in together and "np.mean(losses)" in together
    assert "loss.item()" in apart["steps.py"].text and not apart["a.py"].is_changed


def hoisting(anchor_of):
    @rule(ast.Call, named=["early"])
    def own_hoist(call, context):
        """Computes the argument before the anchor."""
        anchor = anchor_of(call)
        name = context.unused_name(["value"], anchor)
        changes = [insert_before(anchor, f"{name} = $given", given=call.args[0]), replace(call, name)]
        return Finding("hoist", Severity.STYLE, Fix(changes))

    return own_hoist


def two_lines_up(call):
    body = function_of(call).body
    return body[body.index(statement_of(call)) - 2]


def test_two_fixes_of_a_round_do_not_share_a_global():
    text = apply_rule(hoisting(function_of), "def f():\n    return early(1)\ndef g():\n    return early(2)\n")
    module = load(text)
    assert (module["f"](), module["g"]()) == (1, 2)


def test_two_fixes_of_a_round_do_not_share_a_local_that_both_still_need():
    text = "def f():\n    a = 0\n    b = 0\n    a = early(1)\n    b = early(2)\n    return a, b\n"
    assert load(apply_rule(hoisting(two_lines_up), text))["f"]() == (1, 2)


def test_fixes_share_a_name_where_neither_disturbs_the_other():
    in_turn = apply_rule(hoisting(statement_of), "def f():\n    a = early(1)\n    return a, early(2)\n")
    alike = apply_rule(hoisting(function_of), "def f():\n    return early(1), early(1)\n")
    assert in_turn == "def f():\n    value = 1\n    a = value\n    value = 2\n    return a, value\n"
    assert "value2" not in apply_rule(hoisting(statement_of), "a = early(1)\nb = early(2)\n")
    assert alike == "value = 1\ndef f():\n    return value, value\n"


@pytest.mark.parametrize("above", ["", "    print(a)\n\n"])
def test_lines_that_go_together_leave_no_wider_gap(above):
    start = f"a, b = torch.ones(1), torch.ones(1)\nfor _ in range(2):\n{above}"
    assert fixed(f"{start}    a = Variable(a)\n    b = Variable(b)\n\n    print(b)\n") == f"{start}    print(b)\n"


@pytest.mark.parametrize(("manager", "left"), [("torch.no_grad()", ""), ("open('a')", "with open('a'):\n    pass\n")])
def test_an_emptied_block_goes_if_it_only_switched_autograd_off(manager, left):
    body = f"a = torch.ones(1)\nwith {manager}:\n    a = Variable(a)\nprint(a)\n"
    assert fixed(body) == f"a = torch.ones(1)\n{left}print(a)\n"
