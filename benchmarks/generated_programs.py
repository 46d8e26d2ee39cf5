"""Generates programs around each rule's pattern, and judges torchlift's rewrites of them without its verifier.

It exits with 1 if a safe fix, or one that `migrate` kept, changes what a program does.
"""

import argparse
import difflib
import os
import random
import sys
from itertools import islice
from pathlib import Path

import torch

from generated.patterns import PATTERNS
from generated.trial import Command, Fault, Trial, programs_that_run

BATCH = 1000


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=10_000, metavar="N")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--select", default="", metavar="NAMES", help="only the patterns of these rules or families")
    parser.add_argument("--tree", type=Path, help="judge this other checkout of torchlift")
    parser.add_argument("--migrate-at-most", type=int, metavar="N", help="migrate a sample of the doubtful programs")
    parser.add_argument("--faults", type=Path, metavar="FILE", help="write each changed program here, with its diff")
    return parser.parse_args()


def described(fault: Fault) -> str:
    lines = difflib.ndiff(fault.program.text.splitlines(), fault.rewritten.splitlines())
    diff = "\n".join(line for line in lines if line.strip() and not line.startswith("?"))
    return f"## {fault.program.rule}, {' '.join(fault.command.value)}\n{fault.change}\n{diff}\n\n"


def print_table(trial: Trial) -> None:
    print("| Rule | Programs | Found | `fix` | wrong | `fix --unsafe` | wrong | `migrate` | wrong |")
    print("|---" * 9 + "|")
    rows = {}
    for rule in sorted(trial.programs):
        rows[rule] = [trial.programs[rule], trial.found[rule]]
        for command in Command:
            wrong = sum(each.program.rule == rule for each in trial.faults_of(command))
            rows[rule] += [trial.rewritten[command][rule], wrong]
    rows["All"] = [sum(column) for column in zip(*rows.values(), strict=True)]
    for name, counts in rows.items():
        print(f"| {name} | {' | '.join(map(str, counts))} |")


def main() -> int:
    arguments = parse_arguments()
    torch.set_num_threads(1)
    patterns = [each for each in PATTERNS if each.rule.startswith(tuple(arguments.select.split(",")))]
    programs = islice(programs_that_run(patterns, arguments.seed), arguments.programs)
    trial = Trial(arguments.tree)
    while batch := dict(islice(programs, BATCH)):
        trial.fix(batch)
        print(f"{trial.programs.total()} programs", file=sys.stderr)
    migrated = list(trial.doubtful)
    if arguments.migrate_at_most is not None:
        migrated = random.Random(arguments.seed).sample(migrated, min(arguments.migrate_at_most, len(migrated)))
    trial.migrate(migrated)
    print_table(trial)
    print(f"\n{trial.partial_versions} versions with only some of their fixes were judged too.")
    print(f"{len(trial.doubtful)} programs were doubtful, and `migrate` ran on {len(migrated)} of them.")
    print(f"{sum(os.times()[:4]):.0f} CPU seconds")
    if arguments.faults:
        arguments.faults.write_text("".join(map(described, trial.faults)))
    return int(bool(trial.faults_of(Command.FIX) or trial.faults_of(Command.MIGRATE)))


if __name__ == "__main__":
    sys.exit(main())
