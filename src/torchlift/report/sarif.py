"""SARIF 2.1.0, for code scanning."""

from __future__ import annotations

import json
import os
import textwrap
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from torchlift import __version__
from torchlift.report.annotations import Annotation, annotate, repository_top
from torchlift.report.outcome import Outcome
from torchlift.rewrite.examples import SECTION
from torchlift.rewrite.rules import Rule

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_BASE = "SRCROOT"
#: GitHub takes 1,024, and escaping adds some.
_DESCRIPTION_CHARACTERS = 960


def sarif_report(outcome: Outcome, rules: Sequence[Rule]) -> str:
    top, indices = repository_top(outcome), {rule.name: index for index, rule in enumerate(rules)}
    results, failures = [], []
    for each in annotate(outcome, top):
        entry = {"level": each.level, "message": _plain(each.message), "locations": [_location(each)]}
        if found := each.finding:
            facts = {"severity": found.severity.label, "fix": found.fix_class.value}
            results.append({"ruleId": found.rule, "ruleIndex": indices[found.rule], **entry, "properties": facts})
        else:
            failures.append(entry)
    run = {
        "tool": {"driver": {"name": "torchlift", "version": __version__, "rules": [*map(_rule, rules)]}},
        "originalUriBaseIds": {_BASE: {"uri": top.as_uri().removesuffix("/") + "/"}},
        # GitHub drops every alert of a run that did not succeed, so one bad file must not fail it.
        "invocations": [
            {"executionSuccessful": bool(outcome.files) or not outcome.errors, "toolExecutionNotifications": failures}
        ],
        "columnKind": "unicodeCodePoints",
        "results": results,
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(rule: Rule) -> dict[str, Any]:
    return {
        "id": rule.name,
        "shortDescription": _plain(rule.summary or rule.name),
        "fullDescription": _plain(_description(rule)),
        "help": _plain(rule.doc or rule.name),
        "properties": {"tags": [rule.family]},
    }


def _description(rule: Rule) -> str:
    """The rule's text up to its first example, as one paragraph."""
    prose = " ".join(SECTION.split(f"{rule.doc}\n")[0].split()) or rule.name
    return textwrap.shorten(prose, _DESCRIPTION_CHARACTERS, placeholder=" ...")


def _plain(text: str) -> dict[str, str]:
    """SARIF reads `{0}` as a placeholder, and `[a](b)` as a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}


def _location(annotation: Annotation) -> dict[str, Any]:
    path = annotation.path
    relative = {"uri": quote(os.fsencode(path.as_posix())), "uriBaseId": _BASE}
    location: dict[str, Any] = {"artifactLocation": {"uri": path.as_uri()} if path.is_absolute() else relative}
    if annotation.line:
        extent = zip(("startColumn", "endLine", "endColumn"), annotation.extent or (), strict=False)
        location["region"] = {"startLine": annotation.line, **dict(extent)}
    return {"physicalLocation": location}
