"""An attribute that other code gives a graph keeps its `.detach()`."""

import pytest

from helpers import IMPORTS, rewrite_files
from torchlift.analysis.project.reads import Edited, Reads
from torchlift.analysis.project.setting_words import write_to

BANK = """\
class Bank:
    def __init__(self):
        self.rows = torch.zeros(2, 2)
    def picture(self):
        return self.rows.data.numpy()
class Wide(Bank):
    pass
class Other:
    pass
"""


def picture(user, **others):
    files = {"bank.py": BANK, "user.py": "from bank import Bank, Other, Wide\n" + user}
    files |= {f"{name}.py": text for name, text in others.items()}
    text = rewrite_files({name: IMPORTS + each for name, each in files.items()})["bank.py"].text
    return next(line.strip() for line in text.splitlines() if "numpy()" in line)


def step(made, write):
    return f"def step(net: nn.Linear, x: torch.Tensor, flag):\n    bank = {made}\n    {write}\n    return bank\n"


@pytest.mark.parametrize("made", ["Bank()", "Wide()", "Bank() if flag else Wide()", "flag or None"])
@pytest.mark.parametrize(
    "write",
    [
        "bank.rows = net(x)",
        "bank.rows   =net(x)",
        "bank.rows, y = net(x), x",
        "bank.rows += net(x)",
        "bank.rows[0] = net(x)",
        "bank.rows.add_(net(x))",
    ],
)
def test_a_graph_that_another_file_writes_is_detached(made, write):
    assert picture(step(made, write)) == "return self.rows.detach().numpy()"


def test_so_is_one_from_a_file_that_is_only_handed_the_object():
    helper = "def fill(bank, net: nn.Linear, x):\n    bank.rows = net(x)\n"
    user = "from helper import fill\n" + step("Bank()", "fill(bank, net, x)")
    assert picture(user, helper=helper) == "return self.rows.detach().numpy()"


@pytest.mark.parametrize(
    ("made", "write"),
    [("Other()", "bank.rows = net(x)"), ("Wide()", "bank.rows = torch.ones(2, 2)"), ("Wide()", "net(bank.rows)")],
)
def test_without_such_a_write_no_detach_is_added(made, write):
    assert picture(step(made, write)) == "return self.rows.numpy()"


@pytest.mark.parametrize(
    ("line", "outdates"), [("a.rows  += 1", True), ("a.rows[0] = 1", True), ("a.rows == 1", False)]
)
def test_a_new_write_outdates_kept_findings(line, outdates, tmp_path):
    assert Edited(tmp_path / "user.py", "", line).outdates(Reads(words={write_to("rows")})) is outdates
