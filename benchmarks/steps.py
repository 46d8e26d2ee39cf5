"""Graphs and times of training steps, before and after `torchlift migrate --compile --run`.

usage: unshare --net python benchmarks/steps.py COMMAND PROJECT... [--keep FOLDER] [--backend NAME]
       unshare --net python benchmarks/steps.py --drivers CHECKOUT... [--keep FOLDER] [--backend NAME]

Each project is copied, and COMMAND is run in the copy. With --drivers, a checkout whose folder has its repository's
name gets that repository's driver from benchmarks/drivers. Leave the machine idle meanwhile: the steps are timed.
"""

import argparse
import json
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

DRIVERS = Path(__file__).with_name("drivers")
HEADINGS = [
    "Model",
    "Graphs",
    "Operators in graphs",
    "Step: original eager",
    "original compiled",
    "result compiled",
    "First step: original eager",
    "original compiled",
    "result compiled",
    "Compile line",
]


def driver_of(project: Path) -> Path:
    return DRIVERS / f"{project.name.lower().replace('-', '_')}.py"


def migrated(project: Path, command: str | None, folder: Path, backend: str) -> dict:
    copy = shutil.copytree(project, folder / project.name)
    if command is None:
        shutil.copy(driver_of(project), copy / "driver.py")
        shutil.copy(DRIVERS / "stand_ins.py", copy)
        command = shlex.join([sys.executable, "driver.py"])
    report = folder / f"{project.name}.json"
    arguments = [sys.executable, "-m", "torchlift", "migrate", "--compile", "--run", command, "--report", report, "-v"]
    arguments += ["--backend", backend]
    with open(folder / f"{project.name}.txt", "w") as summary:
        subprocess.run(arguments, cwd=copy, stdout=summary, stderr=subprocess.STDOUT, stdin=subprocess.DEVNULL)
    return json.loads(report.read_text())


def milliseconds(side: dict, key: str) -> str:
    if side["error"] and key == "compiled_seconds":
        return "fails"
    return "-" if side[key] is None else f"{side[key] * 1000:.1f}"


def row(name: str, speed: dict) -> list[str]:
    before, after = speed["before"], speed["after"]
    firsts = before["first_eager_step_seconds"], before["first_step_seconds"], after["first_step_seconds"]
    return [
        name,
        *(f"{before[key]} to {after[key]}" for key in ("graphs", "operators")),
        milliseconds(before, "eager_seconds"),
        *(milliseconds(side, "compiled_seconds") for side in (before, after)),
        *("-" if each is None else f"{each:.2g}" if each < 10 else f"{each:.0f}" for each in firsts),
        "added" if speed["compile_added"] else "no",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("projects", nargs="+")
    parser.add_argument("--drivers", action="store_true")
    parser.add_argument("--backend", default="inductor")
    parser.add_argument("--keep", type=Path, help="an empty folder for the migrated copies and their reports")
    options = parser.parse_args()
    command = None if options.drivers else options.projects.pop(0)
    projects = [Path(each).resolve() for each in options.projects]
    for project in projects:
        if options.drivers and not driver_of(project).exists():
            parser.error(f"there is no driver for a repository called {project.name}")
    print(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
    measured, timed = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for project in projects:
            report = migrated(project, command, (options.keep or Path(scratch)).resolve(), options.backend)
            speed = report["speed"]
            if speed is None or report["program"]["verdict"] != "equal":
                print(f"| {project.name} | not measured, or not equal |", flush=True)
                continue
            print(f"| {' | '.join(row(project.name, speed))} |", flush=True)
            measured.append(speed)
            if all(side["compiled_seconds"] and not side["error"] for side in (speed["before"], speed["after"])):
                timed.append(speed)
    for key in ("graphs", "operators"):
        before, after = (sum(each[side][key] for each in measured) for side in ("before", "after"))
        print(f"All {key}: {before} to {after}, over {len(measured)} models")
    for key in ("compiled_seconds", "eager_seconds") if timed else ():
        mean = statistics.geometric_mean(each["before"][key] / each["after"]["compiled_seconds"] for each in timed)
        print(f"Against the original's {key}, on {timed[0]['device']}: {mean:.2f} times, over {len(timed)} models")


if __name__ == "__main__":
    main()
