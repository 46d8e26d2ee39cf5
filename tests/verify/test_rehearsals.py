"""Scripts and training loops run whole on made-up data, and a wrong edit in one is caught by that run."""

from unittest import mock

import pytest

from helpers import IMPORTS, project_of, verify_files, write_files
from torchlift.report.words.verdicts import input_text, note_texts, reason_text
from torchlift.verify import Extent, Intent, Options, Verdict, Verifier, one_function
from torchlift.verify.lifting import Lifted

SCRIPT = """\
import argparse, time
try:
    from absent_vision import Digits
except ImportError:
    raise SystemError("install it")
parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=200)
parser.add_argument("--batch", type=int, default=64)
parser.add_argument("--clip", action="store_true")
args = parser.parse_args()
def main():
    loader = torch.utils.data.DataLoader(Digits("data"), batch_size=args.batch, shuffle=True, num_workers=4)
    model = nn.Sequential(nn.Conv2d(1, 2, 8, 8), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01, eps=1e-8)
    for epoch in range(args.epochs):
        for images, labels in loader:
            images = Variable(images)
            optimiser.zero_grad()
            loss = nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            if args.clip:
                model[0].weight.data.clamp_(-0.01, 0.01)
            optimiser.step()
        if epoch == 57:
            print("never in a short run", Variable(loss))
        print("%.1f seconds" % time.time())
    with open("logs/loss.txt", "w") as log:
        log.write("%f" % loss.item())
    torch.save(model.state_dict(), "weights.pt")
main()
"""
LOOP = """\
def fit(model: nn.Module, x: torch.Tensor):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(100000):
        optimiser.zero_grad()
        model(Variable(x)).pow(2).mean().backward()
        optimiser.step()
"""
TOP_LEVEL = """\
import os
assert os.path.exists("corpus/train.txt")
lengths = torch.tensor([float(len(line)) for line in open("corpus/train.txt")])
model = nn.Linear(1, 1)
model.load_state_dict(torch.load("missing.pt"))
optimiser = torch.optim.SGD(model.parameters(), lr=1e-4)
while True:
    optimiser.zero_grad()
    model(Variable(lengths)[:, None]).mean().backward()
    optimiser.step()
"""
OWN_DATA = """\
class Pictures(torch.utils.data.Dataset):
    def __init__(self, folder):
        self.items = np.load(folder + "/pictures.npy")
    def __len__(self):
        return len(self.items)
layer = nn.Conv2d(5, 1, 1)
for batch in torch.utils.data.DataLoader(Pictures("data"), batch_size=2):
    layer(Variable(batch["left"])).mean().backward()
"""
SAMPLES = """\
from absent_vision import Faces
images, labels = next(iter(torch.utils.data.DataLoader(Faces("data"), batch_size=6)))
for row in range(6):
    print(Variable(images[row]).mean())
"""
BROKEN_LATER = """\
def place(word):
    return Variable(torch.tensor(words.index(word)))
def score(word):
    return Variable(torch.ones(2, 2)).dot(torch.ones(words.index(word)))
words = []
for letter in "ab":
    words += [letter * 2]
    place(letter * 2)
score("bb")
"""


def edit(text, old, new):
    assert text.count(old) == 1
    return text, text.replace(old, new)


RIGHT = {
    "script": edit(SCRIPT, "Variable(images)", "images.detach()"),
    "behind_a_flag": edit(SCRIPT, ".data.clamp_(-0.01, 0.01)", ".detach().clamp_(-0.01, 0.01)"),
    "loop": edit(LOOP, "Variable(x)", "x.detach()"),
    "own_data": edit(OWN_DATA, 'Variable(batch["left"])', 'batch["left"]'),
    "each_row_of_a_batch": edit(SAMPLES, "Variable(images[row])", "images[row]"),
    "before_an_error": edit(BROKEN_LATER, "Variable(torch.tensor(", "(torch.tensor("),
    "top_level": edit(TOP_LEVEL, "Variable(lengths)", "lengths"),
}
#: The versions, and a word of the reason.
WRONG = {
    "batch": (*edit(SCRIPT, "Variable(images)", "images.abs()"), "backward"),
    "no_zeroing": (*edit(SCRIPT, "            optimiser.zero_grad()\n", ""), ""),
    "turns": (*edit(SCRIPT, "range(args.epochs)", "range(args.epochs - 1)"), "len"),
    "default": (*edit(SCRIPT, "default=64", "default=32"), "parse_args"),
    "shuffle": (*edit(SCRIPT, "shuffle=True, ", ""), "shuffle"),
    "eps": (*edit(SCRIPT, "eps=1e-8", "eps=1e-4"), "eps"),
    "flag": (*edit(SCRIPT, "-0.01, 0.01", "-0.02, 0.01"), ""),
    "log": (*edit(SCRIPT, "% loss.item()", "% -loss.item()"), "loss.txt"),
    "checkpoint": (*edit(SCRIPT, "model.state_dict()", "model[0].state_dict()"), "torch.save"),
    "early_result": (*edit(BROKEN_LATER, "tensor(words.index(word))", "tensor(-words.index(word))"), "place"),
    "step": (*edit(LOOP, "lr=0.1", "lr=0.2"), ""),
    "text": (*edit(TOP_LEVEL, "len(line)", "len(line.strip())"), ""),
}
UNSEEDED = TOP_LEVEL.replace("model = ", "lengths += np.random.default_rng().normal(0, 1000)\nmodel = ")
DIVERGING = TOP_LEVEL.replace(".mean()", ".mean().mul(float('nan'))")
NOT_SHOWN = {
    "unreached": edit(SCRIPT, "Variable(loss)", "-loss"),
    "at_the_error": edit(BROKEN_LATER, "Variable(torch.ones(2, 2))", "torch.zeros(2, 2)"),
    "unseeded": edit(UNSEEDED, "Variable(lengths)", "lengths"),
    "diverging": edit(DIVERGING, "Variable(lengths)", "(-lengths)"),
}
BYSTANDER = [f"def unused():\n    return input() * {number}\nprint({number})\n" for number in (1, 2)]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("rehearsals"), {"logs/loss.txt": "kept"})


@pytest.fixture(scope="module")
def results(root):
    cases = RIGHT | WRONG | NOT_SHOWN | {"bystander": BYSTANDER}
    old, new = ({f"{name}.py": IMPORTS + case[side] for name, case in cases.items()} for side in (0, 1))
    # Without fragments, so that each verdict is the rehearsal's own.
    with mock.patch.object(one_function, "run_lifted", return_value=Lifted()):
        return {stem: result for (stem, _), result in verify_files(old, new, root, jobs=1).items()}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_edit_runs_whole(results, name):
    result = results[name]
    assert (result.verdict, result.extent) == (Verdict.EQUAL, Extent.FUNCTION), reason_text(result)
    assert all(each.is_confirmed and each.in_function for each in result.confirmations)


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_edit_is_caught_by_the_whole_run(results, name):
    result = results[name]
    assert (result.verdict, result.extent) == (Verdict.DIFFERS, Extent.FUNCTION), reason_text(result)
    assert WRONG[name][2] in reason_text(result)


@pytest.mark.parametrize("name", NOT_SHOWN)
def test_a_run_that_could_not_show_a_wrong_edit_does_not_count(results, name):
    assert results[name].verdict is Verdict.NOT_RUN


def test_a_script_that_differs_accuses_no_function_that_it_only_defines(results):
    assert results["bystander"].verdict is Verdict.NOT_RUN


def test_a_verdict_names_what_was_made_up(results):
    script, top_level = (" ".join(note_texts(results[name])) for name in ("script", "top_level"))
    assert "made-up batches" in script and "loops were cut" in script and "text file" not in script
    assert "text file is missing" in top_level and "checkpoint is missing" in top_level


def test_a_difference_names_the_option_that_was_switched(results):
    assert "clip turned over" in input_text(results["flag"])


def test_what_a_script_writes_stays_out_of_the_project(results, root):
    assert {path.name: path.read_text() for path in root.rglob("*") if path.is_file()} == {"loss.txt": "kept"}


def test_a_repair_in_another_file_does_not_keep_a_script_from_being_compared(tmp_path):
    def version(rate, batch):
        script = f"from rates import rate\nlayer = nn.Linear(2, 1)\nx = torch.ones(2) * rate()\nprint(layer({batch}))\n"
        return project_of({"a.py": IMPORTS + script, "rates.py": f"def rate():\n    return {rate}\n"}, tmp_path)

    repairs = {tmp_path / "rates.py": {2: frozenset({Intent.UNSTATED})}}
    with Verifier(tmp_path, Options(device="cpu", jobs=1)) as verifier:
        comparison = verifier.between(version(1, "Variable(x)"), version(2, "x"), repairs)
        (result,) = comparison.compare(comparison.changed([tmp_path / "a.py"]))
    assert (result.verdict, result.extent) == (Verdict.EQUAL, Extent.FUNCTION)
