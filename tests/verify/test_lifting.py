"""A lifted-out statement that changes a value's type counts only together with all the uses of that value."""

import pytest

from helpers import IMPORTS, verify_files
from torchlift.report.words.verdicts import reason_text
from torchlift.verify import Extent, Verdict


def uncallable(body):
    return "def f(x: torch.Tensor):\n    input()\n    " + body.replace("\n", "\n    ") + "\n"


def pair(old, new, uses):
    return uncallable(f"{old}\n{uses}"), uncallable(f"{new}\n{uses}")


MASK = "mask = (x > 0).byte()", "mask = x > 0"
ARRAY = "y = x.detach().numpy()", "y = x.detach()"
EARLY = "if x.sum() > 0:\n    return x * 2\nif x.flatten()[0] > 0:\n    return x * 3"
LATER = "if x.flatten()[0] > 0 and not x.sum() > 0:\n    return x * 3"
CASES = {
    "unseen_by_its_uses": (*pair(*MASK, "print(1)\nreturn mask.float() * x"), Verdict.EQUAL),
    "seen_by_a_use": (*pair(*MASK, "return (mask + mask).float()"), Verdict.DIFFERS),
    "breaks_a_use": (*pair(*ARRAY, "return y.astype(int)"), Verdict.DIFFERS),
    "never_read": (*pair("best, at = x.data.max(0)", "best, at = x.max(0)", "return at"), Verdict.EQUAL),
    "graph_unseen": (*pair("y = x.data * 2", "y = x * 2", "return y.argmax()"), Verdict.EQUAL),
    "graph_handed_on": (*pair("y = x.data * 2", "y = x * 2", "z = y + 1\nreturn z.argmax()"), Verdict.EQUAL),
    "graph_seen": (*pair("y = x.data * 2", "y = x * 2", "return y * x"), Verdict.DIFFERS),
    "returned": (*pair(*ARRAY, "return y"), Verdict.NOT_RUN),
    "used_in_another_block": (*pair(*(f"if x.dim():\n    {each}" for each in ARRAY), "y.astype(int)"), Verdict.NOT_RUN),
    "follows_its_input": (*pair("y = x.float() * 2", "y = x * 2.0", "return y"), Verdict.NOT_RUN),
    "moved_function": (*pair(*(f"y = [input(), {m}.tanh(x)]" for m in ("nn.functional", "torch")), ""), Verdict.EQUAL),
    "other_function": (*pair(*(f"y = [input(), {m}.log2(x)]" for m in ("np", "torch")), ""), Verdict.NOT_RUN),
    "old_keyword": (
        *pair("y = x.cpu().to(x.device, async=True)", "y = x.cpu().to(x.device)", "return y"),
        Verdict.EQUAL,
    ),
    "falls_to_the_same_return": (*pair(EARLY, LATER, "return x * 2"), Verdict.EQUAL),
    "falls_to_another_return": (*pair(EARLY, LATER, "return x * 4"), Verdict.DIFFERS),
}
SCRIPT = """\
layer = nn.Linear(2, 2)
for step in range(3):
    y = layer(torch.ones(2))
    shown = y{}
    y.sum().backward()
if step {}:
    print(shown.tolist())
"""
CASES["all_uses_rehearsed"] = SCRIPT.format(".data", "> 0"), SCRIPT.format("", "> 0"), Verdict.EQUAL
CASES["a_use_not_rehearsed"] = SCRIPT.format(".data", "< 0"), SCRIPT.format("", "< 0"), Verdict.DIFFERS


def rounds(old, new, *, after="print(y.sum())", result="x"):
    loops = (
        "\n".join(["for row in range(2):", "y = x * row", each, after]).replace("\n", "\n    ") for each in (old, new)
    )
    return pair(*loops, f"return {result}")


SKIP = "if y.sum() > 0:\n    continue"
SELECTS = "y = y[x > 0]\nif len(y) == 0:\n    print(1)\n    continue"
SELECTS_LATER = "if not (x > 0).any():\n    print(2 - 1)\n    continue\nz = x > 0\ny = y[z]"
JUMPS = {
    "added": (*rounds("", SKIP), Verdict.DIFFERS),
    "of_another_kind": (*rounds(SKIP, SKIP.replace("continue", "break")), Verdict.DIFFERS),
    "at_the_end": (*rounds(f"{SKIP}\nprint(row)", "if not y.sum() > 0:\n    print(row)", after=""), Verdict.EQUAL),
    "moved": (*rounds(f"y = y * 1\nx = x * 1\n{SKIP}", f"{SKIP}\ny = y * 1\nx = x * 1"), Verdict.NOT_RUN),
    "drops_a_variable": (*rounds(SELECTS, SELECTS_LATER), Verdict.EQUAL),
    "keeps_a_variable": (*rounds(SELECTS, SELECTS_LATER, result="y"), Verdict.DIFFERS),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    old, new = ({f"{name}.py": IMPORTS + case[side] for name, case in (CASES | JUMPS).items()} for side in (0, 1))
    found = verify_files(old, new, tmp_path_factory.mktemp("lifting"), jobs=1)
    return {stem: result for (stem, _), result in found.items()}


@pytest.mark.parametrize("name", CASES)
def test_another_type_is_judged_by_its_uses(results, name):
    result = results[name]
    assert result.verdict is CASES[name][2], reason_text(result)
    if result.verdict is not Verdict.DIFFERS:
        assert result.confirmations[0].is_confirmed is (result.verdict is Verdict.EQUAL)
    if result.verdict is Verdict.NOT_RUN:
        assert "not all the code that uses it was run" in reason_text(result)
    else:
        assert result.extent is (Extent.FUNCTION if name == "all_uses_rehearsed" else Extent.FRAGMENTS)


@pytest.mark.parametrize("name", JUMPS)
def test_a_lifted_statement_shows_how_it_leaves_its_loop(results, name):
    assert results[name].verdict is JUMPS[name][2], reason_text(results[name])
