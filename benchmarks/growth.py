"""What ten times the input costs `check` and `fix`, for each shape in `shapes.py`.

By default the engine is timed in this process, so start-up hides nothing; the least of three CPU times counts.
`--calls` counts Python's function calls instead, which a busy machine does not change. `--commands` times whole
commands, and gives their peak memory.
"""

import argparse
import cProfile
import gc
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import speed
from shapes import BRANCHES, LITERALS, NESTED
from torchlift import interpreter
from torchlift.analysis.project.files import Project, Sources
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.registry import select_rules
from torchlift.rewrite.results import FileResult
from torchlift.rewrite.rules import FixClass

POLICIES = {"check": Policy(), "fix": Policy(frozenset({FixClass.SAFE}))}
COMMANDS = {"check": speed.COLD, "fix": [*speed.TORCHLIFT, "fix", "--jobs", "1"]}
#: Each shape with its smaller size. An `elif` is a level of nesting, of which there may be 1,000 in all, and Python
#: takes 200 open brackets.
SIZES = {
    **{name: (shape, 98 if name.startswith("elif") else 100) for name, shape in BRANCHES.items()},
    **{name: (shape, 18) for name, shape in NESTED.items()},
    **{name: (shape, 8000) for name, shape in LITERALS.items()},
}
REPEATS = 3


def rewritten(text: str, command: str) -> FileResult:
    path = Path("/project/shape.py").resolve()
    project = Project(Sources(path.parent, [], {path: text}))
    result = rewrite(project, [path], select_rules(), POLICIES[command], owns_start=True)[path]
    if result.errors:
        raise result.errors[0]
    return result


def calls(text: str, command: str) -> float:
    with cProfile.Profile() as profile:
        rewritten(text, command)
    return sum(each.callcount for each in profile.getstats())


def seconds(text: str, command: str) -> float:
    times = []
    for _ in range(REPEATS):
        gc.collect()
        start = time.thread_time()
        rewritten(text, command)
        times.append(time.thread_time() - start)
    return min(times)


def in_process(measure: Callable[[str, str], float], small: str, large: str, command: str) -> str:
    first, second = measure(small, command), measure(large, command)
    return f"{first:.3g} to {second:.3g}, {second / first:.1f} times"


def as_command(scratch: str, small: str, large: str, command: str) -> str:
    first, second = (speed.run(speed.project(scratch, {"shape.py": t}), *COMMANDS[command]) for t in (small, large))
    return f"{first.cpu:.2f} to {second.cpu:.2f} s, {second.cpu / first.cpu:.1f} times, {second.megabytes} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    ways = parser.add_mutually_exclusive_group()
    ways.add_argument("--calls", action="store_true")
    ways.add_argument("--commands", action="store_true")
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names of the shapes")
    options = parser.parse_args()
    interpreter.prepare_for_batches()
    with tempfile.TemporaryDirectory() as scratch:
        speed.keep_bytecode(scratch, *COMMANDS.values())
        for name, (shape, size) in SIZES.items():
            if not re.search(options.pattern, name):
                continue
            texts = shape(size), shape(10 * size)
            if options.commands:
                figures = [as_command(scratch, *texts, command) for command in COMMANDS]
            else:
                rewritten(shape(3), "fix")  # it imports what the fixes need
                figures = [in_process(calls if options.calls else seconds, *texts, command) for command in COMMANDS]
            print(f"{name:32} check {figures[0]:40} fix {figures[1]}", flush=True)


if __name__ == "__main__":
    main()
