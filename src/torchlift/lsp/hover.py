"""Explains the findings under the cursor."""

from __future__ import annotations

import re

from lsprotocol import types

from torchlift.lsp.checking import Checked
from torchlift.lsp.diagnostics import underlined
from torchlift.rewrite.examples import SECTION, examples
from torchlift.rewrite.registry import installed_rules
from torchlift.rewrite.results import Diagnostic
from torchlift.rewrite.rules import FixClass

_CLASSES = {
    FixClass.SAFE: "The fix is safe",
    FixClass.UNSAFE: "The fix is unsafe, as the source alone cannot prove it",
    FixClass.REPAIR: "The fix is a repair, which changes results on purpose",
    FixClass.MANUAL: "There is no automatic fix",
}
_CODE_OR_MARKUP = re.compile(r"(?<!`)(`[^`]+`)(?!`)|[\\`*_\[\]<>&#|~$]")


def hover(checked: Checked, position: types.Position, *, as_markdown: bool) -> types.Hover | None:
    ranges = [(underlined(checked.document, each), each) for each in checked.findings]
    innermost_first = [(extent, each) for extent, each in reversed(ranges) if extent.start <= position < extent.end]
    if not innermost_first:
        return None
    by_rule = {finding.rule: finding for _, finding in innermost_first}
    parts = [_explanation(finding, as_markdown) for finding in by_rule.values()]
    kind = types.MarkupKind.Markdown if as_markdown else types.MarkupKind.PlainText
    _, extent = checked.document.buffer_range(innermost_first[0][0])
    return types.Hover(types.MarkupContent(kind, "\n\n---\n\n".join(parts)), extent)


def escaped(text: str) -> str:
    """A message quotes the user's code. Its code spans stay; nothing else in it may become markup."""
    return _CODE_OR_MARKUP.sub(lambda match: match[1] or f"\\{match[0]}", " ".join(text.split()))


def _explanation(finding: Diagnostic, as_markdown: bool) -> str:
    rule = next(each for each in installed_rules() if each.name == finding.rule)
    fix = _CLASSES[finding.fix_class]
    if finding.note:
        fix += f": {finding.note}"
    about = f"({finding.severity.label}): {finding.message}. {fix}."
    heading = f"**{rule.name}** {escaped(about)}" if as_markdown else f"{rule.name} {about}"
    parts = [heading, SECTION.split(f"{rule.doc}\n")[0].strip()]
    example = next((each for each in examples(rule) if each.fix_class is finding.fix_class), None)
    if as_markdown and example is not None and example.before != example.after:
        parts.append(f"```python\n# before\n{example.before}\n# after\n{example.after}```")
    return "\n\n".join(filter(None, parts))
