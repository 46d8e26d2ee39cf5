"""Writes docs/rules.md from the rules' docstrings."""

import re
import subprocess
import sys
import textwrap
from itertools import groupby

from environment import ROOT, ready_python

PAGE = ROOT / "docs" / "rules.md"
INTRODUCTION = """\
# Rules

Generated from the rules' docstrings by `python3 scripts/rule_docs.py`; `torchlift rules NAME` prints the same text.
The examples assume `import numpy as np`, `import torch`, `from torch import nn` and `Variable`.
"""


def page() -> str:
    from torchlift.rewrite.examples import SECTION
    from torchlift.rewrite.registry import installed_rules

    def fenced(section: re.Match[str]) -> str:
        title = section.group().partition("\n")[0]
        return f"{title}\n\n```python\n{textwrap.dedent(section[3]).strip()}\n```\n\n"

    built_in = [rule for rule in installed_rules() if rule.check.__module__.startswith("torchlift_codemods.")]
    parts = [INTRODUCTION, "| Rule | Why |\n|---|---|"]
    parts += [f"| [{rule.name}](#{rule.name}) | {rule.summary.replace('|', '&#124;')} |" for rule in built_in]
    for family, rules in groupby(built_in, lambda rule: rule.family):
        parts.append(f"\n## {family}")
        parts += [f"\n### {rule.name}\n\n" + SECTION.sub(fenced, rule.doc + "\n").strip() for rule in rules]
    return "\n".join(parts) + "\n"


if __name__ == "__main__":
    if "--here" in sys.argv:
        PAGE.write_text(page(), "utf-8")
    else:
        sys.exit(subprocess.run([ready_python(), __file__, "--here"]).returncode)
