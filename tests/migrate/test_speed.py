"""`migrate --compile`, with real runs. No test depends on how long anything takes."""

import json
from unittest import mock

import pytest

from helpers import PYTHON, needs_torch, run, source, write_files
from torchlift.verify.run.stepping import SteppedRun
from torchlift.verify.worker.protocol.speed import Lap

pytestmark = needs_torch(2, 6)
MODEL = source(
    """
    import zlib

    import torch
    from torch import nn


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)

        def forward(self, x):
            y = self.first(x).tanh()
            y = y[y.sum(1).nonzero()[:, 0]]
            return self.second(y).tanh() * 2


    def penalty(y):
        size = (y.square() + 1).log().sqrt().mean() * 2
        return (size * zlib.adler32(b"<b>") / 1e7).exp()
    """
)
TRAIN = source(
    """
    import torch
    from torch import nn

    from model import Net, penalty

    net, head = Net(), nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1), nn.Tanh())
    optimiser = torch.optim.SGD([*net.parameters(), *head.parameters()], lr=0.1)
    for step in range(3):
        y = net(torch.randn(5, 4))
        loss = head(y).mean() + penalty(y)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    print(sorted(net.state_dict()))
    """
)


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("step"), {"model.py": MODEL, "train.py": TRAIN})
    real, laps = SteppedRun.lap, []

    def lap(stepped):
        if len(laps) < 2:
            laps.append(real(stepped))
        return Lap(eager=2.0, compiled=1.0)

    arguments = ["--compile", "--run", f"{PYTHON} train.py", "--backend", "aot_eager", "--ignore", "compile-fence"]
    with mock.patch.object(SteppedRun, "lap", lap), pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        result = run("migrate", *arguments, "--report", "report.json", "--report", "report.html")
    return folder, result.stdout, json.loads((folder / "report.json").read_text())["speed"], laps


def test_the_step_is_found_and_each_of_its_calls_is_compiled_in_its_own_way(migrated):
    folder, *_ = migrated
    train = (folder / "train.py").read_text()
    assert "net.compile()\n" in train and "compiled_head = torch.compile(head)\n" in train
    assert "compiled_head(y).mean()" in train and "@torch.compile\ndef penalty" in (folder / "model.py").read_text()


def test_both_versions_repeat_their_last_step(migrated):
    *_, laps = migrated
    assert len(laps) == 2 and all(each.eager > 0 and each.compiled > 0 for each in laps)


def test_a_break_is_listed_at_the_users_line_even_where_no_rule_knows_it(migrated):
    folder, text, speed, _ = migrated
    lines = (folder / "model.py").read_text().split("\n")
    assert {(each["path"], each["line"]) for each in speed["before"]["causes"]} == {("model.py", 14), ("model.py", 20)}
    (left,) = speed["after"]["causes"]
    assert "adler32" in lines[left["line"] - 1] and left["graphs"] == 1
    assert f"model.py:{left['line']}: the compiler cannot look inside a function that is called here" in text
    assert "cannot look inside" in (folder / "report.html").read_text()


def test_the_report_counts_both_sides_and_names_the_setting(migrated):
    _, text, speed, _ = migrated
    counts = [[speed[side][key] for key in ("graphs", "breaks", "recompiles")] for side in ("before", "after")]
    assert counts == [[5, 2, 0], [4, 1, 0]] and (speed["device"], speed["backend"]) == ("cpu", "aot_eager")
    assert [speed["after"][key] for key in ("eager_seconds", "compiled_seconds")] == [2.0, 1.0]
    assert speed["after"]["first_step_seconds"] > 0 and speed["after"]["operators"] > speed["before"]["operators"]
    assert "model.py: `torch._dynamo.config.capture_dynamic_output_shape_ops = True`" in text


MODULES = source(
    """
    import numpy as np
    import torch
    from torch import nn


    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.cells = nn.GRU(4, 3)

        def forward(self, x):
            return self.cells(x)[0].tanh()


    class Halving(nn.Module):
        def forward(self, x):
            while x.abs().max() > 1:
                x = x / 2
            return x


    def doubled(x: torch.Tensor):
        if x.sum() > 0:
            x = x * 2
        return x.sin()


    def errors(estimate: torch.Tensor, truth: torch.Tensor):
        error = (estimate - truth).abs().float()
        near, far = error[truth < 0], error[truth > 0]
        return estimate.float() * np.median(near) + np.median(far) + np.mean(near) + np.mean(far)
    """
)


@needs_torch(2, 13)
def test_without_a_program_the_modules_are_compiled_and_only_compile_adds_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"a.py": MODULES}))
    for command in (["migrate"], ["fix", "--unsafe"]):
        plain = run(*command, "--diff", "--select", "graph-recurrent")
        assert "_dynamo" not in plain.stdout and "`migrate --compile` tries them" in plain.stderr
    assert "+torch._dynamo.config.allow_rnn" in run("fix", "--unsafe", "--compile", "--diff").stdout

    text = run("migrate", "--compile", "--report", "report.json").stdout
    report = json.loads((tmp_path / "report.json").read_text())
    causes = {each["name"]: [cause["cause"] for cause in each["causes"]] for each in report["modules"]}
    assert causes["Reader.forward"] == [] and causes["Halving.forward"][0].startswith("a branch depends on")
    assert {each["name"]: each["compile"] for each in report["functions"]}["errors"] == "one-graph"
    assert ".quantile(0.5)" in (tmp_path / "a.py").read_text()
    assert "Compiled 2 modules on made-up inputs: 1 without a hitch" in text and "allow_rnn = True`" in text
    assert "graph-branch: both arms now run" in text.partition("Made for the compiler")[2]
