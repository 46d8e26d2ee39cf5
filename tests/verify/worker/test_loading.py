"""Code that cannot simply be imported, and code that misbehaves."""

import pytest

from helpers import source, verify_files
from torchlift.report.words.verdicts import reason_text
from torchlift.verify import Extent, Verdict

MESSY = {
    "settings.py": """
        from absent_dict import EasyDict
        cfg = EasyDict()
        cfg.NET = EasyDict()
        cfg.NET.WIDTH = 6
    """,
    "code/script.py": """
        import argparse, os, urllib.request
        import torch, absent_plots
        from settings import cfg
        parser = argparse.ArgumentParser()
        parser.add_argument("data")
        parser.add_argument("--depth", type=int, default=3)
        options = parser.parse_args()
        open({marker!r}, "w").close()
        weights = urllib.request.urlopen("http://localhost:9/weights")
        name = input()

        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.conv = torch.nn.Conv2d(options.depth, cfg.NET.WIDTH, 5)
                self.head = torch.nn.Linear(cfg.NET.WIDTH * 12 * 12, 2)
                self.embedding = torch.nn.Embedding(3, 2)

            def forward(self, image, label):
                return self.head(self.conv(image).flatten(1)) + self.embedding(label) * CHANGE

        def _scaled(record):
            return record.match("a").end() * CHANGE

        def through(x):
            import re
            return x * _scaled(re.compile("a"))

        while True:
            pass
    """,
    "unruly.py": """
        import ctypes, os, socket, sys, torch

        def hangs(x):
            while x is not None:
                pass
            return lambda: CHANGE

        def exits(x):
            sys.exit(CHANGE)

        def crashes(x):
            return ctypes.string_at(0 * CHANGE)

        def devours(x):
            return len(bytearray(CHANGE * 2**36))

        def writes(x):
            open({marker!r}, "w").write(str(CHANGE))

        def connects(x):
            socket.create_connection(("localhost", 8 + CHANGE))

        def trains(model, loader, optimiser):
            for x in loader:
                loss = model(x).sum()
                loss = loss * CHANGE
                loss.backward()

        def behaves(x):
            return x * CHANGE
    """,
}


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    root = tmp_path_factory.mktemp("messy")
    marker = root / "marker"
    texts = {name: source(text).replace("{marker!r}", repr(str(marker))) for name, text in MESSY.items()}
    old, new = ({name: text.replace("CHANGE", one) for name, text in texts.items()} for one in ("1", "(3 - 2)"))
    found = verify_files(old, new, root, timeout=12)
    return {name: result for (_, name), result in found.items()}, root


def test_a_model_in_a_script_runs_with_found_sizes_and_labels(outcome):
    result = outcome[0]["Net.forward"]
    assert (result.verdict, result.extent) == (Verdict.EQUAL, Extent.FUNCTION)


def test_a_training_loop_is_rehearsed(outcome):
    result = outcome[0]["trains"]
    assert (result.verdict, result.extent) == (Verdict.EQUAL, Extent.FUNCTION)


def test_a_helper_is_reached_through_its_caller(outcome):
    result = outcome[0]["_scaled"]
    assert (result.verdict, result.through) == (Verdict.EQUAL, "through")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("hangs", "2 seconds"),
        ("exits", "SystemExit"),
        ("crashes", "SIGSEGV"),
        ("devours", "MemoryError"),
        ("writes", "it writes to"),
        ("connects", "network"),
    ],
)
def test_misbehaviour_costs_only_that_function(outcome, name, cause):
    result = outcome[0][name]
    assert result.extent is not Extent.FUNCTION and cause in reason_text(result), result
    assert result.verdict is Verdict.EQUAL or result.advice
    assert outcome[0]["behaves"].verdict is Verdict.EQUAL


def test_nothing_is_left_in_the_project(outcome):
    assert list(outcome[1].iterdir()) == []
