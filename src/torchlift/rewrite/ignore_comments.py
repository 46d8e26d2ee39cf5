"""`# torchlift: ignore[rule]` comments."""

from __future__ import annotations

import ast
import re

from torchlift.analysis.syntax.tree import Module, statement_of
from torchlift.rewrite.rules import Rule
from torchlift.source.lexing import comments

_DIRECTIVE = re.compile(r"#\s*torchlift:\s*ignore(?P<file>-file)?(?:\s*\[(?P<names>[^\]]*)\])?")
_WHOLE_FILE = 0


class Suppressions:
    def __init__(self, module: Module) -> None:
        #: Rule and family names by line; an empty set stands for all of them.
        self._ignored: list[tuple[int, set[str]]] = []
        if "torchlift:" in module.text:
            for offset, comment in comments(module.text):
                for match in _DIRECTIVE.finditer(comment):
                    line = _WHOLE_FILE if match["file"] else module.lines.line(offset)
                    self._ignored.append((line, set((match["names"] or "").replace(",", " ").split())))

    def covers(self, rule: Rule, node: ast.AST) -> bool:
        """A comment covers the statement on whose lines it stands."""
        if not self._ignored:
            return False
        statement = statement_of(node)
        is_compound = hasattr(statement, "body")
        extent = node if is_compound else statement
        lines = range(getattr(extent, "lineno", statement.lineno), getattr(extent, "end_lineno", 0) + 1)
        # Rewriting a whole branch would rewrite an ignored line inside it, whatever rule that line names.
        takes_block = node is statement and is_compound
        return any(
            (line == _WHOLE_FILE or line in lines)
            and (not names or rule.name in names or rule.family in names or (takes_block and line in lines))
            for line, names in self._ignored
        )
