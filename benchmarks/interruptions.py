"""Kills `migrate` at random moments, and runs two at once. No file may tear, and no save stay half made.

usage: interruptions.py CHECKOUT [KILLS]

The checkout is copied for each run. Files are saved in the last moment of a run, so every other kill comes just after
the first of them has changed. After each kill, `check` has to finish the save, and `undo` to take it back.
"""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from repositories import fresh_copy, sources


def start(folder: Path, command: str = "migrate") -> subprocess.Popen[bytes]:
    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    return subprocess.Popen([sys.executable, "-m", "torchlift", command], cwd=folder, **quiet)


def states(folder: Path, old: dict[Path, str], new: dict[Path, str]) -> Counter[str]:
    found = sources(folder)
    return Counter({new[path]: "new", old[path]: "old"}.get(found.get(path), "torn") for path in old)


def main(checkout: Path, kills: int) -> None:
    generator, old = random.Random(0), sources(checkout)
    with tempfile.TemporaryDirectory() as scratch:
        began = time.monotonic()
        start(folder := fresh_copy(checkout, scratch)).wait()
        duration, new = time.monotonic() - began, sources(folder)
        old = {path: text for path, text in old.items() if text != new[path]}
        if not old:
            sys.exit(f"`migrate` changes nothing in {checkout}")
        outcomes: Counter[str] = Counter()
        for number in range(kills):
            process = start(folder := fresh_copy(checkout, scratch))
            if number % 2:
                while process.poll() is None and all((folder / path).read_text() == old[path] for path in old):
                    time.sleep(0.0005)
            else:
                time.sleep(generator.uniform(0, duration))
            process.kill()
            process.wait()
            stages = [states(folder, old, new)]
            for command in ("check", "undo"):
                start(folder, command).wait()
                stages.append(states(folder, old, new))
            outcomes[" -> ".join(" and ".join(sorted(each)) for each in stages)] += 1
        print(f"{kills} kills, by the files after the kill -> after `check` -> after `undo`: {dict(outcomes)}")
        folder = fresh_copy(checkout, scratch)
        for process in [start(folder), start(folder)]:
            process.wait()
        print(f"two at once: {dict(states(folder, old, new))}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int((sys.argv[2:] or [20])[0])) if sys.argv[1:] else sys.exit(__doc__)
