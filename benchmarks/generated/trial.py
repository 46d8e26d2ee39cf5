"""Generates programs, has torchlift rewrite them, and collects what the oracle finds."""

from __future__ import annotations

import difflib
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
from generated.rewriting import Versions, after_command, versions_of

#: Only `migrate` writes this rule's fixes, since they rest on a run.
_NEEDS_RUN = "operators-fake-kernel"
_ATTEMPTS = 20


class Command(Enum):
    FIX = ("fix",)
    UNSAFE = ("fix", "--unsafe")
    #: What `review` writes if only some of the fixes are accepted.
    PARTIAL = ("review",)
    MIGRATE = ("migrate", "--device", "cpu")


@dataclass(frozen=True)
class Fault:
    command: Command
    program: Program
    rewritten: str
    change: Change

    def __str__(self) -> str:
        lines = difflib.ndiff(self.program.text.splitlines(), self.rewritten.splitlines())
        diff = "\n".join(line for line in lines if line.strip() and not line.startswith("?"))
        return f"## {self.program.rule}, {' '.join(self.command.value)}\n{self.change}\n{diff}\n\n"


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
        self._run(Command.FIX, oracles)
        if self.tree is not None:
            self._run(Command.UNSAFE, oracles)
            changed = {each.program for each in self.faults_of(Command.UNSAFE)}
            self.doubtful |= {program: oracle for program, oracle in oracles.items() if program in changed}
            return
        for program, oracle in oracles.items():
            versions = versions_of(program.text)
            self._judge(Command.UNSAFE, program, oracle, versions.unsafe)
            self.found[program.rule] += program.rule in versions.rules
            self.partial_versions += len(versions.kept - {versions.unsafe, program.text})
            wrong = [text for text in sorted(versions.kept) if _is_wrong(text, versions, oracle)]
            if wrong or program.rule == _NEEDS_RUN:
                self.doubtful[program] = oracle
            if wrong and not oracle.change_in(versions.unsafe):
                self._judge(Command.PARTIAL, program, oracle, wrong[0])

    def migrate(self) -> None:
        """On the doubtful programs. Of any other, every version that it could keep has been judged."""
        if self.doubtful:
            self._run(Command.MIGRATE, self.doubtful)

    def faults_of(self, command: Command) -> list[Fault]:
        return [each for each in self.faults if each.command is command]

    def _run(self, command: Command, oracles: dict[Program, Oracle]) -> None:
        texts = after_command(command.value, [each.text for each in oracles], self.tree)
        for (program, oracle), text in zip(oracles.items(), texts, strict=True):
            self._judge(command, program, oracle, text)

    def _judge(self, command: Command, program: Program, oracle: Oracle, text: str) -> None:
        self.rewritten[command][program.rule] += text != program.text
        if change := oracle.change_in(text):
            self.faults.append(Fault(command, program, text, change))


def _is_wrong(text: str, versions: Versions, oracle: Oracle) -> bool:
    """With only some of its crashes mended, a program may stop at the next."""
    change = oracle.change_in(text)
    return change is not None and (text == versions.unsafe or not change.still_raises)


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
