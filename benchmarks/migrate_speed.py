"""How long `migrate --diff` takes against another checkout of torchlift, and again after one edit.

usage: migrate_speed.py OTHER_TORCHLIFT_CHECKOUT REPOSITORY...

Times are CPU seconds of the whole command with one job. The two checkouts run at the same time, each on a copy, so that
they meet the same load. The edit adds a statement to the middle one of the changed functions. `migrate` runs the
repositories' code, so read them, and cut the network off with `unshare --net`.
"""

import ast
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from repositories import fresh_copy

OURS = Path(__file__).resolve().parent.parent
Verdicts = dict[tuple[str, str], tuple[str, str]]


class Migration:
    def __init__(self, torchlift: Path, project: Path) -> None:
        self.report = project.parent / "report.json"
        command = [sys.executable, "-m", "torchlift", "migrate", "--diff", "--jobs", "1", "--report", self.report]
        variables = {
            "PYTHONPATH": os.pathsep.join(str(torchlift / each) for each in ("src", "codemods")),
            "TORCHLIFT_CACHE_DIR": str(project.parent / "cache"),
        }
        quiet = subprocess.DEVNULL
        self.process = subprocess.Popen(command, cwd=project, env=os.environ | variables, stdout=quiet, stderr=quiet)

    def finish(self) -> tuple[float, Verdicts]:
        usage = os.wait4(self.process.pid, 0)[2]
        functions = json.loads(self.report.read_text())["functions"]
        self.report.unlink()
        verdicts = {(each["path"], each["name"]): (each["verdict"], each["scope"]) for each in functions}
        return usage.ru_utime + usage.ru_stime, verdicts


def edit(project: Path, verdicts: Verdicts) -> None:
    changed = sorted(key for key in verdicts if key[0].endswith(".py"))
    functions = [key for key in changed if key[1] != "<module>"] or changed
    file, name = functions[len(functions) // 2]
    lines = (project / file).read_text().splitlines(keepends=True)
    node = ast.parse("".join(lines))
    for part in name.split(".") if name != "<module>" else ():
        node = next(each for each in ast.walk(node) if getattr(each, "name", None) == part)
    last = node.body[-1]
    lines.insert(last.lineno - 1, f"{lines[last.lineno - 1][: last.col_offset]}edited = 1\n")
    (project / file).write_text("".join(lines))


def main(other: Path, repositories: list[Path]) -> None:
    print("| Repository | Other | This | Ratio | After one edit | Of the first run |\n" + "|---" * 6 + "|")
    rows, differences = [], []
    for repository in repositories:
        with tempfile.TemporaryDirectory() as scratch:
            project = fresh_copy(repository, scratch)
            started = Migration(other, fresh_copy(repository, scratch)), Migration(OURS, project)
            cold, verdicts = started[1].finish()
            edit(project, verdicts)
            warm, _ = Migration(OURS, project).finish()
            before, expected = started[0].finish()
        rows.append((before, cold, warm))
        print(row(repository.resolve().name, before, cold, warm), flush=True)
        unequal = sorted(key for key in expected | verdicts if expected.get(key) != verdicts.get(key))
        differences += [f"{repository.name} {key}: {expected.get(key)} to {verdicts.get(key)}" for key in unequal]
    print(row("All", *map(sum, zip(*rows, strict=True))))
    print(f"{len(differences)} verdicts differ", *differences, sep="\n  ")


def row(name: str, before: float, cold: float, warm: float) -> str:
    return f"| {name} | {before:.0f} | {cold:.0f} | {cold / before:.2f} | {warm:.1f} | {warm / cold:.2f} |"


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), [*map(Path, sys.argv[2:])]) if sys.argv[2:] else sys.exit(__doc__)
