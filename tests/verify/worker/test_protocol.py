"""What the two sides share."""

import ast
import io
import subprocess
import sys
from pathlib import Path

import pytest

from records import numbers, returning
from torchlift.api import Reference
from torchlift.verify import worker
from torchlift.verify.run.pool import LAUNCHER
from torchlift.verify.worker.protocol import wire
from torchlift.verify.worker.protocol.jobs import Intent

FOLDER = Path(worker.__file__).parent


@pytest.mark.parametrize("path", sorted(FOLDER.rglob("*.py")), ids=lambda path: str(path.relative_to(FOLDER)))
def test_the_worker_is_written_in_python_3_7(path):
    assert ast.parse(path.read_text(), feature_version=(3, 7)).body


def test_a_message_crosses_to_an_interpreter_without_any_package_and_back():
    echo = f"""
import runpy, sys
wire = runpy.run_path({str(LAUNCHER)!r})["load"]("protocol.wire")
wire.send(sys.stdout.buffer, wire.receive(sys.stdin.buffer))
"""
    message = returning(numbers([1, 2]))
    answer = subprocess.run(
        [sys.executable, "-I", "-S", "-B", "-c", echo], input=wire.pack(message), capture_output=True
    )
    assert wire.receive(io.BytesIO(answer.stdout)) == message, answer.stderr


def test_half_a_message_is_none():
    assert wire.receive(io.BytesIO(wire.pack("text")[:-1])) is None


def test_every_reference_of_a_rule_has_an_intent():
    assert set(Reference.__members__) < set(Intent.__members__)
