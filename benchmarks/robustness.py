"""Makes every fix in large bodies of code, and looks for damage. Runs none of that code.

usage: robustness.py OUTPUT_FOLDER FOLDER...

Each folder's Python files are copied to OUTPUT_FOLDER, where the result stays to be read.
"""

import re
import shutil
import subprocess
import sys
import warnings
from collections import Counter
from pathlib import Path

from repositories import sources, undefined_names
from torchlift.source.lexing import comments

FIX = [sys.executable, "-m", "torchlift", "fix", "--unsafe", "--repair"]


def lost_comments(old: str, new: str) -> int:
    before, after = (Counter(comment.rstrip() for _, comment in comments(text)) for text in (old, new))
    return (before - after).total()


def measure(folder: Path, copy: Path) -> str:
    before = sources(folder)
    for path in before:
        (copy / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / path, copy / path)
    # Run from above: inside a package, a file such as `types.py` would stand in for the standard library's.
    (copy.parent / ".git").mkdir()
    first = subprocess.run(FIX, cwd=copy.parent, capture_output=True, text=True)
    after = sources(copy)
    subprocess.run(FIX, cwd=copy.parent, capture_output=True)
    changed = [path for path in before if before[path] != after[path]]
    old, new = ({path: texts[path] for path in changed} for texts in (before, after))
    faults = {
        "crash": re.findall(r"Traceback|.*please report this", first.stderr),
        "undefined or unparsable": undefined_names(new) - undefined_names(old),
        "lost comment": [path for path in changed if lost_comments(old[path], new[path])],
        "second run": [path for path, text in sources(copy).items() if text != after[path]],
    }
    for kind, found in faults.items():
        for each in found:
            print(f"{folder.name}: {kind}: {each}", file=sys.stderr)
    summary = ", ".join(f"{kind} {len(found)}" for kind, found in faults.items() if found) or "none"
    lines = sum(text.count("\n") for text in before.values())
    return f"| {folder.name} | {len(before)} | {lines} | {len(changed)} | {summary} |"


def main(output: Path, folders: list[Path]) -> None:
    warnings.simplefilter("ignore")
    print("| Code | Files | Lines | Files changed | Faults |\n|---|---|---|---|---|")
    for folder in folders:
        print(measure(folder, output / folder.name / folder.name), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(each).resolve() for each in sys.argv[2:]]) if sys.argv[2:] else sys.exit(__doc__)
