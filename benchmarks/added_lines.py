"""Draws a seeded sample of the lines that torchlift added, for a reader to judge whether each does something.

Give it two folders with the same layout: the originals, and a copy after `migrate`. Blank lines are not counted.
"""

import argparse
import difflib
import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class AddedLine:
    path: Path
    #: In a notebook, counted through all its code cells.
    number: int
    text: str


def code_lines(path: Path) -> list[str]:
    text = path.read_text(errors="replace")
    if path.suffix == ".ipynb":
        cells = json.loads(text).get("cells", [])
        text = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    return text.split("\n")


def added_lines(before: Path, after: Path) -> Iterator[AddedLine]:
    for original in sorted(path for path in before.rglob("*") if path.suffix in (".py", ".ipynb")):
        path = original.relative_to(before)
        new = code_lines(after / path)
        matcher = difflib.SequenceMatcher(None, code_lines(original), new, autojunk=False)
        for tag, _, _, start, end in matcher.get_opcodes():
            if tag != "equal":
                yield from (AddedLine(path, at + 1, new[at].strip()) for at in range(start, end) if new[at].strip())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before", type=Path)
    parser.add_argument("after", type=Path)
    parser.add_argument("--lines", type=int, default=100, metavar="N")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    every = list(added_lines(arguments.before, arguments.after))
    sample = random.Random(arguments.seed).sample(every, min(arguments.lines, len(every)))
    for line in sorted(sample, key=lambda each: (each.path, each.number)):
        print(f"{line.path}:{line.number}: {line.text}")
    detaching = sum(".detach()" in line.text for line in every)
    print(f"\n{len(sample)} of {len(every)} added lines. {detaching} of the {len(every)} hold `.detach()`.")


if __name__ == "__main__":
    main()
