"""What a command does to ParityBench's own test cases, judged with no help from torchlift.

usage: unshare --net python benchmarks/paritybench.py CHECKOUT --command 'torchlift migrate' --compile

It takes the half of the files whose name has an even CRC-32, or the cases that `--cases` lists.
"""

import argparse
import ast
import json
import re
import shlex
import shutil
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from paritybench_cases import behaviours, development_half


def case_numbers(path: Path) -> list[int]:
    table = re.search(r"(?ms)^TESTCASES = (\[.*?^\])", path.read_text())
    return list(range(len(ast.parse(table[1]).body[0].value.elts))) if table else []


def judge(copies: Path, compile_too: bool, original: Path, cases: list[int]) -> Counter[str]:
    is_edited = (copies / original.name).read_bytes() != original.read_bytes()
    counts = Counter(files=1, edited=is_edited)
    if not cases or not (is_edited or compile_too):
        return counts
    before = behaviours(original, cases, compile_too)
    after = behaviours(copies / original.name, cases, compile_too) if is_edited else before
    for index in cases:
        old, new = before[index], after[index]
        if old.error:
            counts.update(crashed=1, revived=new.error is None)
        elif old.is_repeatable:
            counts.update(ran=1, changed=not new.matches(old))
            if not new.matches(old):
                print(f"changed: {original.name}[{index}] {new.error or ''}", flush=True)
            elif compile_too and not old.is_one_graph:
                counts.update(broke=1, whole=bool(new.is_one_graph))
            elif compile_too:
                counts.update(worse=not new.is_one_graph)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--command", default="torchlift fix")
    parser.add_argument("--compile", action="store_true", help="also count the cases that become one graph")
    parser.add_argument("--cases", type=Path, help="a JSON file that maps file names to indices into TESTCASES")
    parser.add_argument("--matching", default="", help="take only the files in which this pattern matches")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    listed = json.loads(options.cases.read_text()) if options.cases else None
    files = [path for path in development_half(options.checkout.resolve()) if listed is None or path.name in listed]
    files = [path for path in files if re.search(options.matching, path.read_text())]
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(options.jobs) as executor:
        Path(folder, ".git").mkdir()
        for path in files:
            shutil.copy(path, folder)
        subprocess.run([*shlex.split(options.command), "."], cwd=folder, stdout=subprocess.DEVNULL)
        cases = [listed[path.name] if listed else case_numbers(path) for path in files]
        total = sum(executor.map(partial(judge, Path(folder), options.compile), files, cases), Counter())
    print(
        "{edited} of {files} files edited; {changed} of the {ran} cases that ran give other results".format_map(total)
    )
    print("{revived} of the {crashed} cases that crashed run now".format_map(total))
    if options.compile:
        print("{whole} of the {broke} cases that broke the graph are one graph; {worse} now break".format_map(total))


if __name__ == "__main__":
    main()
