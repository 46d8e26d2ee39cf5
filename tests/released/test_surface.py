"""What the release offered is still on offer. Additions pass."""

import dataclasses
import enum

import pytest

import surface
from helpers import REPOSITORY
from surface import broken_promises, described, load, shape

PARTS = {
    "commands": lambda _: surface.commands(),
    "rules": surface.rules,
    "api": lambda _: surface.public_api(),
    "editors": lambda _: surface.editors(REPOSITORY),
    "exit_codes": surface.exit_codes,
    "static_reports": surface.static_reports,
    "run_reports": surface.run_reports,
}


@pytest.mark.parametrize("part", PARTS)
def test_no_promise_is_broken(part, tmp_path):
    assert load(part)
    assert broken_promises(load(part), PARTS[part](tmp_path)) == []


@pytest.mark.parametrize(
    ("later", "broken"),
    [
        (lambda a, b=1, c=2, *, d=3: 0, []),
        (lambda a=0, b=1: 0, []),
        (lambda a: 0, ["f has lost: 2 b", "f has lost: b=1"]),
        (lambda z, b=1: 0, ["f has lost: 1 a"]),
        (lambda a, b=2: 0, ["f has lost: b=1"]),
        (lambda a, c=0, b=1: 0, ["f has lost: 2 b"]),
        (lambda a, b=1, *, c: 0, ["f now needs c"]),
    ],
)
def test_a_signature_may_only_grow(later, broken):
    assert broken_promises(described("f", lambda a, b=1: 0), described("f", later)) == broken


def test_a_lost_member_field_or_key_is_noticed():
    enums = (described("E", enum.Enum("E", members)) for members in ("A B", "A C"))
    assert broken_promises(*enums) == ["E.B is gone"]
    classes = (described("C", dataclasses.make_dataclass("C", fields)) for fields in (["a"], ["a", "b"]))
    assert broken_promises(*classes) == ["C now needs 2"]
    reports = shape("r", {"rows": [{"verdict": "equal", "line": 1}]}), shape("r", {"rows": [{"verdict": "same"}]})
    assert broken_promises(*reports) == ['r.rows[].verdict has lost: "equal"', "r.rows[].line is gone"]


def test_a_removed_flag_is_noticed(monkeypatch):
    check = surface.main.get_command(None, "check")
    monkeypatch.setattr(check, "params", [each for each in check.params if "--no-cache" not in each.opts])
    assert broken_promises(load("commands"), surface.commands()) == ["check --no-cache is gone"]
