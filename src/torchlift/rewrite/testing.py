"""Tests for a rule, for whoever writes one."""

from __future__ import annotations

from pathlib import Path

from torchlift import interpreter
from torchlift.analysis.project.files import Project, Sources
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.examples import examples
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.results import FileResult
from torchlift.rewrite.rules import FixClass, Rule
from torchlift.source.lines import split_lines

USUAL_IMPORTS = "import numpy as np\nimport torch\nfrom torch import nn\nfrom torch.autograd import Variable\n"


def apply_rule(rule: Rule, source: str) -> str:
    """The source with all of the rule's fixes, of any class. Raises AssertionError if the rule or the source fails."""
    return _rewritten(rule, source).text


def check_examples(rule: Rule, imports: str = USUAL_IMPORTS) -> None:
    """Raises AssertionError unless the docstring has examples, and each gives its text and class, once.

    `imports` go above each example. Import lines at the top level are left out of the comparison.
    """
    found = examples(rule)
    if not any(each.fix_class for each in found):
        raise AssertionError(f"the docstring of {rule.name} has no example under `Before:` and `After:`, or `Reports:`")
    for number, example in enumerate(found, 1):
        name, result = f"example {number} of {rule.name}", _rewritten(rule, f"{imports}\n{example.before}")
        findings = [*result.applied, *result.remaining]
        if _body(result.text) != _body(example.after):
            notes = "".join(f"\n{each.note}" for each in result.remaining if each.note)
            raise AssertionError(f"{name} gives\n{_body(result.text)}and should give\n{_body(example.after)}{notes}")
        classes = " and ".join(sorted({each.fix_class.value for each in findings})) or "left alone"
        if classes != (expected := example.fix_class.value if example.fix_class else "left alone"):
            raise AssertionError(f"{name} is {classes}, and should be {expected}")
        if _rewritten(rule, result.text).is_changed:
            raise AssertionError(f"{name} changes again on a second run")


def _rewritten(rule: Rule, source: str) -> FileResult:
    interpreter.allow_deep_code()
    path = Path("/example/example.py").resolve()
    project = Project(Sources(path.parent, [], {path: source}))
    result = rewrite(project, [path], [rule], Policy(frozenset(FixClass), sets_compiler=True))[path]
    if result.errors:
        raise AssertionError("\n".join(f"line {error.line}: {error.cause}" for error in result.errors))
    return result


def _body(text: str) -> str:
    return "".join(line for line in split_lines(text) if not line.startswith(("import ", "from "))).lstrip("\n")
