"""Splits one line of code at its brackets, commas and operators, as Black does. It changes no other spacing."""

from __future__ import annotations

import keyword
import re
from dataclasses import dataclass

from torchlift.source.lexing import code_only

#: The operators that a line may be broken before, the loosest first.
_OPERATORS = (r" for ", r" (?:if|else) ", r" or ", r" and ", r" (?:[<>=!]=|[<>]) ", r" [-+] ", r" (?:[*/%@]|//) ")
#: What stands before an expression that may be put in parentheses.
_LEAD = re.compile(r"(?:return|if|elif|while) |[^=]* (?:[-+*/%@&|^]|//|\*\*)?= ")


@dataclass(frozen=True)
class Splitter:
    width: int
    #: One level of indentation.
    unit: str

    def fits(self, line: str) -> bool:
        return len(line.expandtabs(4)) <= self.width

    def statement(self, indent: str, code: str) -> list[str]:
        """For a simple statement, or the header of a compound one. The lines may still be too long."""
        lead = _LEAD.match(_outline(code))
        if lead is None:
            return self._at_brackets(indent, code)
        head, colon = code[: lead.end()], ":" if code.endswith(":") else ""
        value = code[lead.end() :].removesuffix(":")
        plain = self._at_brackets(indent, code, start=lead.end())
        enclosed = [f"{indent}{head}(", *self._inside(indent + self.unit, value), f"{indent}){colon}"]
        is_compound = len(_at_commas(value)) > 1 or len(_at_operators(value)) > 2 or " if " in _outline(value)
        options = [enclosed, plain] if is_compound or plain[-1].strip().endswith("()") else [plain, enclosed]
        return next((lines for lines in options if all(map(self.fits, lines))), plain)

    def _inside(self, indent: str, code: str, takes_comma: bool = False) -> list[str]:
        """For all that stands between a pair of brackets."""
        if self.fits(indent + code):
            return [indent + code]
        items = _at_commas(code)
        if len(items) == 1:
            return self._item(indent, code)
        if takes_comma and not items[-1].endswith(","):
            items[-1] += ","
        return [line for item in items for line in self._item(indent, item)]

    def _item(self, indent: str, code: str) -> list[str]:
        if self.fits(indent + code):
            return [indent + code]
        return [line for part in _at_operators(code) for line in self._at_brackets(indent, part)]

    def _at_brackets(self, indent: str, code: str, start: int = 0) -> list[str]:
        """Opens the last pair of brackets that leaves a first line which fits."""
        if self.fits(indent + code):
            return [indent + code]
        pairs = [match.span() for match in re.finditer(r"[(\[{]_+[)\]}]", _outline(code)) if match.start() >= start]
        usable = [(opening, end) for opening, end in pairs if self.fits(indent + code[: opening + 1])]
        if not usable:
            return [indent + code]
        # `.view(-1)` or `[0]` stays whole where an earlier, longer pair will do.
        roomy = [(opening, end) for opening, end in usable if self.fits(indent + code[end - 1 :])]
        opening, end = max(roomy, key=lambda pair: pair[1] - pair[0]) if roomy else usable[-1]
        is_subscript = code[opening] == "[" and _ends_in_operand(code[:opening])
        body = self._inside(indent + self.unit, code[opening + 1 : end - 1].strip(), takes_comma=not is_subscript)
        return [indent + code[: opening + 1], *body, *self._at_brackets(indent, code[end - 1 :], start=1)]


def _outline(code: str) -> str:
    """The code at its own length, with all that is in strings or brackets masked."""
    depth, masked = 0, []
    for character in code_only(code):
        if character in ")]}":
            depth = max(depth - 1, 0)
        masked.append("_" if depth else character)
        if character in "([{":
            depth += 1
    return "".join(masked)


def _at_commas(code: str) -> list[str]:
    outline = _outline(code)
    if re.search(r"\b(?:for|lambda)\b", outline):  # their own commas are no separators
        return [code]
    return _cut(code, [match.end() for match in re.finditer(",", outline)])


def _at_operators(code: str) -> list[str]:
    outline = _outline(code)
    for pattern in _OPERATORS:
        if places := [match.start() for match in re.finditer(pattern, outline)]:
            return _cut(code, places)
    return [code]


def _cut(code: str, places: list[int]) -> list[str]:
    parts = (code[start:end].strip() for start, end in zip([0, *places], [*places, len(code)], strict=True))
    return [part for part in parts if part]


def _ends_in_operand(code: str) -> bool:
    last = re.search(r"(\w+|[)\]'\"]) *$", code)
    return last is not None and not keyword.iskeyword(last[1])
