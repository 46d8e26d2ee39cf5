"""The examples in a rule's docstring, which are also its tests."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass

from torchlift.rewrite.rules import FixClass, Rule

SECTION = re.compile(r"^(Before|After|Leaves alone|Reports)(?: \((\w+)\))?:\n((?:(?:    .*)?\n)+)", re.MULTILINE)


@dataclass(frozen=True)
class Example:
    before: str
    #: The same as `before` where the rule makes no change.
    after: str
    #: None where the rule reports nothing.
    fix_class: FixClass | None


def examples(rule: Rule) -> list[Example]:
    """Reads indented blocks under `Before:` with `After (class):`, `Reports:` and `Leaves alone:`."""
    found, before = [], ""
    for title, fix_class, block in SECTION.findall(f"{rule.doc}\n"):
        text = textwrap.dedent(block).strip("\n") + "\n"
        if title == "Before":
            before = text
        elif title == "After":
            found.append(Example(before, text, FixClass(fix_class or "safe")))
        else:
            found.append(Example(text, text, FixClass.MANUAL if title == "Reports" else None))
    return found
