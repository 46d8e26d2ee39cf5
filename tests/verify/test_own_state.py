"""A number that a class keeps for itself may become a tensor, but only where nothing can tell."""

import pytest

from helpers import IMPORTS, project_of, source
from torchlift.report.words.verdicts import note_texts
from torchlift.verify import Options, Verdict, Verifier

METER = source(
    """
    import json

    class Meter(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.last = nn.Linear(3, 3), {}
            self.turns = 0

        def forward(self, x):
            self.turns += 1
            y = self.layer(x)
            self.last["mean"] = y.mean().item()
            return y + self.turns

        def line(self):
            return json.dumps(self.last)
    """
)
BUFFER = ("self.turns = 0", 'self.register_buffer("turns", torch.tensor(0), persistent=False)')
KEPT = ("y.mean().item()", "y.mean().detach()")
READ_LATE = ("dumps(self.last)", "dumps({name: each.item() for name, each in self.last.items()})")


@pytest.fixture(scope="module")
def verify(tmp_path_factory):
    root = tmp_path_factory.mktemp("state")
    with Verifier(root, Options(device="cpu", jobs=1)) as verifier:

        def results(*edits, outside=""):
            old = new = IMPORTS + METER + outside
            for edit in edits:
                new = new.replace(*edit)
            return verifier.verify(project_of({"a.py": old}, root), project_of({"a.py": new}, root), [root / "a.py"])

        yield results


@pytest.mark.parametrize("edits", [[BUFFER], [KEPT, READ_LATE]])
def test_it_is_equal_once_every_method_that_touches_it_has_run(verify, edits):
    results = verify(*edits)
    assert {each.verdict for each in results} == {Verdict.EQUAL}
    assert "Meter.forward" in {each.name for each in results}
    assert any("only its own class reads it" in text for each in results for text in note_texts(each))


@pytest.mark.parametrize(
    ("edits", "outside"),
    [
        ([KEPT], ""),
        ([(KEPT[0], "y.mean()"), READ_LATE], ""),
        ([(BUFFER[0], BUFFER[1].replace(", persistent=False", ""))], ""),
        ([BUFFER], "def saved(meter):\n    return json.dumps(meter.turns)\n"),
    ],
    ids=["a reader was forgotten", "it keeps a graph", "it gets into checkpoints", "other code reads it"],
)
def test_it_differs_where_something_can_tell(verify, edits, outside):
    assert Verdict.DIFFERS in {each.verdict for each in verify(*edits, outside=outside)}
