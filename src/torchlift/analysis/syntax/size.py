"""Refuses a file that would take too much memory to parse."""

from __future__ import annotations

import re
from itertools import islice

from torchlift.source.lexing import code_only
from torchlift.source.parsing import TooDeep

#: Python's parser alone takes half a kilobyte for each, in a table of numbers as in any other code.
MAX_TOKENS = 500_000
#: In code whose strings are runs of quotes. It need not be exact, so `**` counts as two.
_TOKEN = re.compile(r'\d[\w.]*|\w+|"+|\S')


class TooLarge(TooDeep):
    pass


def require_small(text: str) -> None:
    """Raises TooLarge."""
    if len(text) > MAX_TOKENS and any(islice(_TOKEN.finditer(code_only(text)), MAX_TOKENS, None)):
        raise TooLarge(f"longer than the limit of {MAX_TOKENS:,} tokens; split it, or add it to `exclude`")
