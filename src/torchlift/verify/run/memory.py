"""Remembers what runs gave. An edit moves the lines below it, which is no reason to run those again."""

from __future__ import annotations

import hashlib
import re
import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from torchlift.source.lexing import string_spans
from torchlift.verify.changes.naming import is_notebook_in_worker
from torchlift.verify.run.places import with_lines_moved
from torchlift.verify.worker.protocol.failures import Place
from torchlift.verify.worker.protocol.jobs import Compile, Program, ProgramTask, Task

_COMPILER_SETTING = "torch._dynamo.config."
_LARGE_BYTES, _MOST_BYTES = 16 << 10, 128 << 20
#: A file, and the numbers of its lines that bear on a run.
Lines = tuple[str, tuple[int, ...]]
#: A file, the rank of a line among those, and what a repair means there.
_Meaning = tuple[str, int, str]
#: The ways to learn a file's or a folder's own name.
_MINDS_ITS_PLACE = re.compile(r"__(file|name|package|module|spec)__|from\s+\.|\b(os|sys|inspect|pathlib)\b")


@dataclass(frozen=True)
class Question:
    """All that bears on an answer, told apart from where its lines stand."""

    digest: str
    lines: tuple[Lines, ...] = ()
    #: The code that runs, which may name a variable of the environment, or a file.
    code: str = ""

    @classmethod
    def about(
        cls, programs: Sequence[Program], rest: object, *, compiles: bool = False, surroundings: str | None = None
    ) -> Question:
        """`rest` has a `repr` that tells all about it. A copy in another file asks the same in equal `surroundings`."""
        lines: list[Lines] = []
        described, code = [], []
        is_nameless = surroundings is not None and all(map(_stands_alone, programs))
        for program in programs:
            packed = {file: _packed(file, text, compiles) for file, text in program.sources.items()}
            own = {file: numbers for file, (_, numbers) in packed.items()}
            lines += own.items()
            code += [*program.sources.values(), program.fragment or ""]
            bare = replace(program, sources={file: text for file, (text, _) in packed.items()}, repairs={})
            meanings = _meanings(program, own)
            described.append(_without_names(bare, meanings) if is_nameless else (bare, meanings))
        digest = hashlib.sha256(repr((described, rest, surroundings)).encode(errors="backslashreplace")).hexdigest()
        return cls(digest, tuple(lines), "\n".join(code))

    @classmethod
    def of(cls, task: Task[Any]) -> Question:
        if not isinstance(task, ProgramTask):
            return cls.about([], task)
        rest = [type(task).__name__, *(value for name, value in vars(task).items() if name != "program")]
        return cls.about([task.program], rest, compiles=isinstance(task, Compile))

    def moved_here(self, answer: Any, earlier: tuple[Lines, ...]) -> Any:
        """The answer to the same question on other lines. None where two versions of a file moved differently."""
        if earlier == self.lines:
            return answer
        moves: dict[Place, Place] = {}
        files = {}
        for (old_file, before), (file, after) in zip(earlier, self.lines, strict=True):
            files[old_file] = file
            for old, new in zip(before, after, strict=True):
                if moves.setdefault(Place(old_file, old), Place(file, new)).line != new:
                    return None
        return with_lines_moved(answer, moves, files)


class ReplyMemory:
    """The oldest large replies go when it is full. Any thread may use it."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[tuple[Lines, ...], Any]] = {}
        self._sizes: deque[tuple[str, int]] = deque()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, question: Question) -> Any:
        """None for a question that is new."""
        earlier, reply = self._known.get(question.digest, (question.lines, None))
        return question.moved_here(reply, earlier)

    def add(self, question: Question, reply: Any, size: int = 0) -> None:
        """`size` is that of the reply as it was sent."""
        with self._lock:
            self._known[question.digest] = question.lines, reply
            if size >= _LARGE_BYTES:
                self._sizes.append((question.digest, size))
                self._bytes += size
            while self._bytes > _MOST_BYTES:
                oldest, freed = self._sizes.popleft()
                self._known.pop(oldest, None)
                self._bytes -= freed


@lru_cache(maxsize=256)
def _packed(file: str, text: str, compiles: bool) -> tuple[str, tuple[int, ...]]:
    """A digest of the lines that matter, and their numbers. A notebook's failures count lines by cell, so all do."""
    in_strings = _lines_in_strings(text)
    kept = {
        number: line
        for number, line in enumerate(text.split("\n"), 1)
        if _bears_on_run(line, compiles) or number in in_strings or is_notebook_in_worker(file)
    }
    return hashlib.sha256("\n".join(kept.values()).encode(errors="backslashreplace")).hexdigest(), tuple(kept)


def _bears_on_run(line: str, compiles: bool) -> bool:
    """TorchScript reads the comments that give types."""
    if line.lstrip().startswith("#"):
        return "type:" in line
    return bool(line) and (compiles or not line.startswith(_COMPILER_SETTING))


def _lines_in_strings(text: str) -> set[int]:
    found: set[int] = set()
    line, counted = 1, 0
    for start, end in string_spans(text):
        if breaks := text.count("\n", start, end):
            line, counted = line + text.count("\n", counted, start), start
            found.update(range(line, line + breaks + 1))
    return found


def _stands_alone(program: Program) -> bool:
    """Whether it would do the same under any name. Research code is full of scripts copied from each other."""
    if len(program.sources) != 1 or program.rehearsal or any(map(is_notebook_in_worker, program.sources)):
        return False
    return not any(map(_MINDS_ITS_PLACE.search, (*program.sources.values(), program.fragment or "")))


def _without_names(program: Program, meanings: list[_Meaning]) -> object:
    [(own, text)] = program.sources.items()
    nameless = replace(program, module="", folder="", top_level={}, sources={"": text})
    return nameless, sorted(("" if file == own else file, rank, meant) for file, rank, meant in meanings)


def _meanings(program: Program, lines: dict[str, tuple[int, ...]]) -> list[_Meaning]:
    """What the repairs mean, by their place among the lines that matter. One on a blanked line still has a say."""
    found = set()
    for file, by_line in program.repairs.items():
        ranks = {number: rank for rank, number in enumerate(lines.get(file, by_line))}
        found |= {(file, ranks.get(line, -1), str(each)) for line, meant in by_line.items() for each in meant}
    return sorted(found)
