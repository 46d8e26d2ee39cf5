"""Generates programs, has torchlift rewrite them, and collects what the oracle finds."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import cycle
from pathlib import Path

from generated.oracle import Change, Oracle
from generated.pattern import Pattern
from generated.programs import Program, program_around
from generated.rewriting import after_command, subsets_of_fixes

#: Only `migrate` writes this rule's fixes, since they rest on a run.
_NEEDS_RUN = "operators-fake-kernel"
_ATTEMPTS = 20


class Command(Enum):
    FIX = ("fix",)
    UNSAFE = ("fix", "--unsafe")
    MIGRATE = ("migrate", "--device", "cpu")


@dataclass(frozen=True)
class Fault:
    command: Command
    program: Program
    rewritten: str
    change: Change


@dataclass
class Trial:
    #: Another checkout of torchlift to judge.
    tree: Path | None = None
    #: These count programs by the rule that they were made for.
    programs: Counter[str] = field(default_factory=Counter)
    found: Counter[str] = field(default_factory=Counter)
    rewritten: dict[Command, Counter[str]] = field(default_factory=lambda: {each: Counter() for each in Command})
    faults: list[Fault] = field(default_factory=list)
    #: How many versions with only some of their fixes were judged.
    partial_versions: int = 0
    #: The programs of which `migrate` could keep a version that is wrong, or one that was not judged.
    doubtful: dict[Program, Oracle] = field(default_factory=dict)

    def fix(self, oracles: dict[Program, Oracle]) -> None:
        self.programs.update(each.rule for each in oracles)
        self._judge(Command.FIX, oracles)
        for (program, oracle), whole in zip(oracles.items(), self._judge(Command.UNSAFE, oracles), strict=True):
            versions = {whole}
            if self.tree is None:
                subsets = subsets_of_fixes(program.text)
                self.found[program.rule] += program.rule in subsets.rules
                self.partial_versions += len(subsets.texts - {whole, program.text})
                versions |= subsets.texts
            if program.rule == _NEEDS_RUN or any(oracle.change_in(each) for each in versions):
                self.doubtful[program] = oracle

    def migrate(self, programs: Sequence[Program]) -> None:
        if programs:
            self._judge(Command.MIGRATE, {each: self.doubtful[each] for each in programs})

    def faults_of(self, command: Command) -> list[Fault]:
        return [each for each in self.faults if each.command is command]

    def _judge(self, command: Command, oracles: dict[Program, Oracle]) -> list[str]:
        texts = after_command(command.value, [each.text for each in oracles], self.tree)
        for (program, oracle), text in zip(oracles.items(), texts, strict=True):
            self.rewritten[command][program.rule] += text != program.text
            if change := oracle.change_in(text):
                self.faults.append(Fault(command, program, text, change))
        return texts


def programs_that_run(patterns: Sequence[Pattern], seed: int) -> Iterator[tuple[Program, Oracle]]:
    """Distinct programs, from each pattern in turn, until no pattern gives a new one."""
    chance, texts, misses = random.Random(seed), set[str](), 0
    one_round = [pattern for pattern in patterns for _ in range(pattern.weight)]
    for number, pattern in enumerate(cycle(one_round)):
        if misses > len(one_round):
            return
        misses += 1
        # Each of these costs a second or two in `migrate`.
        if pattern.rule == _NEEDS_RUN and number >= 8 * len(one_round):
            continue
        for program in (program_around(pattern, chance) for _ in range(_ATTEMPTS)):
            if program.text not in texts and (oracle := Oracle(program)).runs:
                texts.add(program.text)
                misses = 0
                yield program, oracle
                break
