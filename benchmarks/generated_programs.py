"""Generates programs around each rule's pattern, and judges torchlift's rewrites of them without its verifier.

It exits with 1 if a safe fix, or one that `migrate` kept, changes what a program does.
"""

import argparse
import gc
import os
import sys
from itertools import islice
from pathlib import Path

import torch

from generated.patterns import PATTERNS
from generated.trial import Command, Trial, programs_that_run

BATCH = 1000


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=10_000, metavar="N")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--select", default="", metavar="NAMES", help="only the patterns of these rules or families")
    parser.add_argument("--tree", type=Path, help="judge this other checkout of torchlift")
    parser.add_argument("--no-migrate", action="store_true", help="stop before `migrate`, which is the slow part")
    parser.add_argument("--faults", type=Path, metavar="FILE", help="write each changed program here, with its diff")
    return parser.parse_args()


def print_table(trial: Trial) -> None:
    print("| Rule | Programs | Found | `fix` | wrong | `fix --unsafe` | wrong | `migrate` | wrong |")
    print("|---" * 9 + "|")
    rows = {}
    for rule in sorted(trial.programs):
        rows[rule] = [trial.programs[rule], trial.found[rule]]
        for command in (Command.FIX, Command.UNSAFE, Command.MIGRATE):
            wrong = sum(each.program.rule == rule for each in trial.faults_of(command))
            rows[rule] += [trial.rewritten[command][rule], wrong]
    rows["All"] = [sum(column) for column in zip(*rows.values(), strict=True)]
    for name, counts in rows.items():
        print(f"| {name} | {' | '.join(map(str, counts))} |")


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def main() -> int:
    arguments = parse_arguments()
    torch.set_num_threads(1)
    gc.set_threshold(100_000)  # each full collection walks torch, and all that was observed
    patterns = [each for each in PATTERNS if each.rule.startswith(tuple(arguments.select.split(",")))]
    programs = islice(programs_that_run(patterns, arguments.seed), arguments.programs)
    trial = Trial(arguments.tree)
    while batch := dict(islice(programs, BATCH)):
        trial.fix(batch)
        print(f"{trial.programs.total()} programs", file=sys.stderr)
    before_migrate = cpu_seconds()
    if not arguments.no_migrate:
        trial.migrate()
    print_table(trial)
    print(f"\n{trial.partial_versions} versions with only some of their fixes were judged too.")
    print(f"{len(trial.doubtful)} programs were doubtful{'' if arguments.no_migrate else ', and were migrated'}.")
    print(f"{cpu_seconds():.0f} CPU seconds, {cpu_seconds() - before_migrate:.0f} of them in `migrate`")
    if arguments.faults:
        arguments.faults.write_text("".join(map(str, trial.faults)))
    return int(bool(trial.faults_of(Command.FIX) or trial.faults_of(Command.MIGRATE)))


if __name__ == "__main__":
    sys.exit(main())
