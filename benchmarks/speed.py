"""torchlift against TorchFix, Ruff and `ast.parse`, on the same files in one run.

Times are CPU seconds of whole commands, start-up included, except for `--jobs`, which is judged by the clock. TorchFix
is slow, so the comparison takes four samples, each of every 40th file of the half whose name has an even CRC-32, and
then each repository. Commands that take only seconds are run several times, before and after TorchFix, and the median
counts. `--only-compare` stops there, before the runs on ten times the input and on the whole half.

Both tools start from compiled bytecode, as they do once installed, whatever the environment says about writing it.
"""

import argparse
import ast
import contextlib
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from torchlift.analysis.syntax.size import require_small

TORCHLIFT = [sys.executable, "-m", "torchlift"]
COLD = [*TORCHLIFT, "check", "--no-cache", "--jobs", "1"]
MAX_REPEATS, ENOUGH_SECONDS = 5, 10
Files = dict[str, str]


@dataclass
class Run:
    cpu: float
    clock: float
    megabytes: int
    output: bytes


def run(folder: Path, *command: str) -> Run:
    start = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([*command, "."], cwd=folder, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(status) not in (0, 1, 2):
            sys.exit(f"{command} failed with status {status}")
        output.seek(0)
        return Run(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss >> 10, output.read())


def numbered(texts: list[str]) -> Files:
    return {f"file{number}.py": text for number, text in enumerate(texts)}


def project(scratch: str, files: Files) -> Path:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    (folder / ".git").mkdir()
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def cpu_times(scratch: str, files: Files, command: list[str]) -> list[float]:
    times: list[float] = []
    while len(times) < MAX_REPEATS and sum(times) < ENOUGH_SECONDS:
        times.append(run(project(scratch, files), *command).cpu)
    return times


def parse_seconds(texts: list[str]) -> float:
    start = time.process_time()
    for text in texts:
        with warnings.catch_warnings(), contextlib.suppress(SyntaxError):
            warnings.simplefilter("ignore")
            ast.parse(text)
    return time.process_time() - start


def compare(scratch: str, title: str, files: Files, torchfix: str) -> None:
    check, fix = ("torchlift check", COLD), ("torchlift fix", [*TORCHLIFT, "fix", "--jobs", "1"])
    theirs = [torchfix, "--select", "ALL", "-j", "1"]
    ruff = "ruff check", [shutil.which("ruff") or "ruff", "check", "--no-cache", "--isolated"]
    times = defaultdict(list)
    for name, command in (ruff, check, ("torchfix", theirs), check, fix, ("torchfix --fix", [*theirs, "--fix"]), fix):
        times[name] += cpu_times(scratch, files, command)
    seconds = {name: statistics.median(each) for name, each in times.items()}
    parsing, lines = parse_seconds(list(files.values())), sum(text.count("\n") for text in files.values())
    print(f"{title}: {len(files)} files, {lines} lines; ast.parse takes {parsing:.2f} s")
    for name, cpu in seconds.items():
        print(f"  {name}: {cpu:.2f} s, {cpu / parsing:.1f} times ast.parse")
    print(f"check is {seconds['torchfix'] / seconds['torchlift check']:.0f} times as fast as TorchFix, ", end="")
    print(f"fix {seconds['torchfix --fix'] / seconds['torchlift fix']:.0f} times", flush=True)


def whole_half(scratch: str, texts: list[str]) -> None:
    folder = project(scratch, numbered(texts))
    alone, together = run(folder, *COLD), run(folder, *TORCHLIFT, "check", "--jobs", "2")
    lines = sum(text.count("\n") for text in texts)
    print(f"all {len(texts)} files, {lines} lines: {alone.cpu:.0f} s, {alone.megabytes} MB")
    print(f"--jobs 2: {alone.clock / together.clock:.2f} times as fast; same output: {alone.output == together.output}")
    edited = folder / "file0.py"
    edited.write_text(texts[0] + "\ny = torch.FloatTensor(2, 3)\n")
    repeat = run(folder, *TORCHLIFT, "check", "--jobs", "1")
    is_new = len(repeat.output.splitlines()) > len(alone.output.splitlines())
    print(
        f"after one edit: {repeat.cpu / alone.cpu:.3f} of the cold time; the new finding is there: {is_new}", flush=True
    )


def growth(scratch: str, texts: list[str]) -> None:
    """The long file's copies get classes of their own, as ten times the code would have."""
    classes = set(re.findall(r"(?m)^(?:class|def) (\w+)", "\n".join(texts)))

    def copy(number: int) -> str:
        return re.sub(r"(?<![.\w])\w+", lambda m: m[0] + f"_{number}" * (m[0] in classes), "\n".join(texts))

    require_small("\n".join(map(copy, range(10))))  # a file that is refused would cost nothing
    layouts = {"many files": lambda n: texts * n, "one file": lambda n: ["\n".join(map(copy, range(n)))]}
    for name, layout in layouts.items():
        small, large = (statistics.median(cpu_times(scratch, numbered(layout(n)), COLD)) for n in (1, 10))
        print(f"ten times the input, as {name}: {large / small:.1f} times the time", flush=True)


def keep_bytecode(scratch: str, *commands: list[str]) -> None:
    """From here on, commands keep their bytecode in the scratch folder. These run once, to write it."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = os.path.join(scratch, "bytecode")
    for command in commands:
        run(project(scratch, {"first.py": "import torch\nx = torch.FloatTensor(2, 3).zero_()\n"}), *command)


def main(checkout: Path, torchfix: str, repositories: list[Path], only_compare: bool) -> None:
    paths = sorted((checkout / "generated").glob("test_*.py"))
    texts = [path.read_text() for path in paths if zlib.crc32(path.name.encode()) % 2 == 0]
    with tempfile.TemporaryDirectory() as scratch:
        keep_bytecode(scratch, COLD, [*TORCHLIFT, "fix"], [torchfix, "--select", "ALL", "-j", "1", "--fix"])
        for first in range(0, 40, 10):
            compare(scratch, f"ParityBench from file {first}", numbered(texts[first::40]), torchfix)
        for folder in repositories:
            files = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.py")}
            compare(scratch, folder.name, files, torchfix)
        if not only_compare:
            growth(scratch, [text for text in texts[::40] if len(text) < 20_000])
            whole_half(scratch, texts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only-compare", action="store_true")
    parser.add_argument("checkout", type=Path, help="of ParityBench")
    parser.add_argument("torchfix", help="its executable")
    parser.add_argument("repositories", type=Path, nargs="*")
    main(**vars(parser.parse_args()))
