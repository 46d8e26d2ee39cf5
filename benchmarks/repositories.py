"""Measures torchlift on public repositories: how much goes, what is verified, and that nothing breaks.

usage: repositories.py CHECKOUT...

Each checkout is copied first. `migrate` runs the repositories' code, so read them, and cut the network off:
    unshare --net python benchmarks/repositories.py ~/src/StackGAN-Pytorch ...
"""

import ast
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from pyflakes import checker, messages

from torchlift.source.lexing import comments, string_spans

LEGACY = re.compile(r"(?<!tf\.)\bVariable\(|\b(Float|Double|Half|Long|Int|Short|Char|Byte|Bool)?Tensor\(")


def sources(folder: Path) -> dict[Path, str]:
    paths = (path for path in folder.rglob("*.py") if ".torchlift" not in path.parts)
    return {path.relative_to(folder): path.read_text(errors="replace") for path in paths}


def legacy_lines(texts: dict[Path, str]) -> int:
    """Lines of code, not of comments or strings, with `Variable(` or a typed constructor."""
    total = 0
    for text in texts.values():
        prose = string_spans(text) + [(start, start + len(comment)) for start, comment in comments(text)]
        found = (m.start() for m in LEGACY.finditer(text) if not any(a <= m.start() < b for a, b in prose))
        total += len({text.count("\n", 0, offset) for offset in found})
    return total


def undefined_names(texts: dict[Path, str]) -> set[tuple[Path, str]]:
    found = set()
    for path, text in texts.items():
        try:
            reported = checker.Checker(ast.parse(text)).messages
        except SyntaxError:
            found.add((path, "a syntax error"))
            continue
        kinds = (messages.UndefinedName, messages.ImportStarUsage)
        found |= {(path, each.message_args[0]) for each in reported if isinstance(each, kinds)}
    return found


def fresh_copy(checkout: Path, scratch: Path | str) -> Path:
    copy = shutil.copytree(checkout, Path(tempfile.mkdtemp(dir=scratch), "copy"), ignore=shutil.ignore_patterns(".git"))
    (copy / ".git").mkdir()
    return copy


def measure(checkout: Path, scratch: Path, *command: str) -> Counter[str]:
    copy = fresh_copy(checkout, scratch)
    files, before = set(copy.rglob("*")), sources(copy)
    report = scratch / "report.json"
    line = [sys.executable, "-m", "torchlift", *command, *(["--report", report] if command[0] == "migrate" else [])]
    first = subprocess.run(line, cwd=copy, capture_output=True)
    after = sources(copy)
    functions = json.loads(report.read_text())["functions"] if command[0] == "migrate" else []
    subprocess.run(line, cwd=copy, capture_output=True)
    return Counter(
        {
            "lines": legacy_lines(before),
            "left": legacy_lines(after),
            "functions": len(functions),
            "whole": sum(each["scope"] == "function" for each in functions),
            "fragments": sum(each["scope"] == "fragments" for each in functions),
            "differs": sum(each["verdict"] == "differs" for each in functions),
            "failed": first.returncode not in (0, 1),
            "undefined": len(undefined_names(after) - undefined_names(before)),
            "second run": sum(text != after[path] for path, text in sources(copy).items()),
            "stray": sum(".torchlift" not in path.parts for path in set(copy.rglob("*")) - files),
        }
    )


def row(name: str, fixing: Counter[str], migrating: Counter[str]) -> str:
    def removed(counts: Counter[str]) -> str:
        gone = counts["lines"] - counts["left"]
        return f"{gone} ({gone / counts['lines']:.0%})" if counts["lines"] else "-"

    faults = {key: fixing[key] + migrating[key] for key in ("failed", "differs", "undefined", "second run", "stray")}
    cells = [name, fixing["lines"], removed(fixing), removed(migrating)]
    cells += [migrating[key] for key in ("functions", "whole", "fragments")]
    return "| " + " | ".join(map(str, [*cells, ", ".join(f"{k} {n}" for k, n in faults.items() if n) or "none"])) + " |"


def main(checkouts: list[Path]) -> None:
    print("| Repository | Legacy lines | Gone after `fix --unsafe` | Gone after `migrate` ", end="")
    print("| Changed functions | Ran whole | Ran as fragments | Faults |\n" + "|---" * 8 + "|")
    totals: tuple[Counter[str], Counter[str]] = Counter(), Counter()
    for checkout in checkouts:
        with tempfile.TemporaryDirectory() as scratch:
            counts = [measure(checkout, Path(scratch), *command) for command in (["fix", "--unsafe"], ["migrate"])]
        print(row(checkout.resolve().name, *counts), flush=True)
        for total, count in zip(totals, counts, strict=True):
            total.update(count)
    print(row("All", *totals))


if __name__ == "__main__":
    main([Path(each) for each in sys.argv[1:]]) if sys.argv[1:] else sys.exit(__doc__)
