"""Keeps `check`'s findings between runs. It holds data only, so a cache that came with a download runs nothing."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sqlite3
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import fields
from enum import Enum
from pathlib import Path
from typing import Any

import torchlift
from torchlift.analysis.libraries.drift import Drift
from torchlift.analysis.project.answers import Answers
from torchlift.analysis.project.reads import Edited, Question, Reads, Topic
from torchlift.errors import FileError
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.results import Diagnostic, FileResult
from torchlift.rewrite.rules import FixClass, Proof, Reference, Severity
from torchlift.source.stamps import stamp_of
from torchlift.source.writing import STATE_FOLDER, state_folder
from torchlift.workspace import Workspace

CACHE_FORMAT = 4
_TABLES = {
    "state": "fingerprint TEXT",
    "files": "name BLOB PRIMARY KEY, digest TEXT, imports BLOB, text BLOB",
    "results": "name BLOB PRIMARY KEY, reads BLOB, answers TEXT, findings BLOB",
}
_DAMAGE = (sqlite3.DatabaseError, zlib.error, ValueError, TypeError, LookupError)
_WAIT_SECONDS = 5


def cached_findings(workspace: Workspace, jobs: int) -> dict[Path, FileResult]:
    """As a run without the cache gives them. A cache that cannot be used is rebuilt, or else done without."""
    cache, known = _Cache(workspace), {}
    for _ in range(2):
        try:
            known = cache.load()
            break
        except (OSError, sqlite3.OperationalError) as error:
            if "no such" not in str(error):  # read-only, full or busy, rather than damaged
                return workspace.rewrite(Policy(), jobs)
        except _DAMAGE:
            pass
        with contextlib.suppress(OSError):
            cache.path.unlink()
    fresh = workspace.rewrite(Policy(), jobs, only=[path for path in workspace.targets if path not in known])
    with contextlib.suppress(OSError, sqlite3.Error):
        cache.save(fresh.values())
    return {path: known.get(path) or fresh[path] for path in workspace.targets}


class _Cache:
    """Files go by their path as bytes, since SQLite refuses text that is not Unicode."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.sources = workspace, workspace.sources
        self.path = workspace.root / STATE_FOLDER / "cache.sqlite"
        self.fingerprint = _fingerprint(workspace)
        self.digests = {os.fsencode(path): self._digest(path) for path in self.sources.paths}
        self.answers = Answers(self.sources)
        #: Making and hashing a path is slow, and the results name the same ones again and again.
        self.paths = {str(path): path for path in self.sources.paths}

    def load(self) -> dict[Path, FileResult]:
        """Brings the stored files up to date, drops the results that this outdates, and gives the others."""
        with self._transaction() as database:
            if not self._is_ours(database):
                for table, columns in _TABLES.items():
                    database.execute(f"DROP TABLE IF EXISTS {table}")
                    database.execute(f"CREATE TABLE {table} ({columns})")
                database.execute("INSERT INTO state VALUES (?)", [self.fingerprint])
            self._update_files(database)
            stored = {self._path(name): data for name, data in database.execute("SELECT name, findings FROM results")}
            return {path: self._result(path, stored[path]) for path in self.workspace.targets if path in stored}

    def save(self, results: Iterable[FileResult]) -> None:
        # A file that cannot be read or parsed is cheap to try again, and its cause may lie outside its text.
        rows = [
            (
                os.fsencode(each.path),
                _packed_reads(each.reads),
                self.answers.digest(each.reads.questions),
                _pack([*map(_row, each.remaining)]),
            )
            for each in results
            if not each.errors
        ]
        if rows:
            with self._transaction() as database:
                if self._is_ours(database) and _stored_digests(database) == self.digests:  # no other run has moved on
                    database.executemany("REPLACE INTO results VALUES (?, ?, ?, ?)", rows)

    def _is_ours(self, database: sqlite3.Connection) -> bool:
        return database.execute("SELECT fingerprint FROM state").fetchall() == [(self.fingerprint,)]

    def _update_files(self, database: sqlite3.Connection) -> None:
        old_digests = _stored_digests(database)
        changed = {name for name, _ in old_digests.items() ^ self.digests.items()}
        old_imports = {
            self._path(name): set(map(self._path, _unpack(data)))
            for name, data in database.execute("SELECT name, imports FROM files")
        }
        # One file more or less can change what the imports of any other mean.
        kept = old_digests.keys() - changed if old_digests.keys() == self.digests.keys() else set()
        imports = self.sources.imports_given({path: old_imports[path] for path in map(self._path, kept)})
        if changed:
            edits = [self._edit(database, name) for name in changed & old_digests.keys()]
            self._drop_outdated(database, edits, is_relinked=imports != old_imports)
        for name in changed:
            database.execute("DELETE FROM files WHERE name = ?", [name])
            if name in self.digests:
                text = _pack(self.sources.text(self._path(name)))
                database.execute("INSERT INTO files VALUES (?, ?, NULL, ?)", [name, self.digests[name], text])
        for name in self.digests.keys() - kept:
            row = _pack(sorted(map(str, imports[self._path(name)]))), name
            database.execute("UPDATE files SET imports = ? WHERE name = ?", row)

    def _edit(self, database: sqlite3.Connection, name: bytes) -> Edited:
        (old,) = database.execute("SELECT text FROM files WHERE name = ?", [name]).fetchone()
        path = self._path(name)
        return Edited(path, _unpack(old), self.sources.text(path) if name in self.digests else "")

    def _drop_outdated(self, database: sqlite3.Connection, edits: list[Edited], is_relinked: bool) -> None:
        """A new file needs no edit of its own: where it matters, it is in the answer to a question."""
        edited = {each.path for each in edits}
        by_cluster = defaultdict(list)
        for edit in edits:
            by_cluster[self.sources.cluster(edit.path)].append(edit)

        def is_outdated(path: Path, reads: Reads, answers: str) -> bool:
            if path in edited or not edited.isdisjoint(reads.files):
                return True
            may_differ = is_relinked or any(each.topic is Topic.OCCURS_OUTSIDE for each in reads.questions)
            if may_differ and self.answers.digest(reads.questions) != answers:
                return True
            # The files that were searched are those in the answers, and so linked to a file that was asked about.
            clusters = {self.sources.cluster(each) for each in {question.path for question in reads.questions}}
            return any(edit.outdates(reads) for cluster in clusters for edit in by_cluster.get(cluster, ()))

        for name, reads, answers in database.execute("SELECT name, reads, answers FROM results").fetchall():
            if is_outdated(self._path(name), self._reads(reads), answers):
                database.execute("DELETE FROM results WHERE name = ?", [name])

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        folder = state_folder(self.workspace.root)
        if folder.is_symlink() or self.path.is_symlink():
            raise OSError("a link could lead the cache into another file")
        with contextlib.closing(sqlite3.connect(self.path, _WAIT_SECONDS, isolation_level=None)) as database:
            database.executescript("PRAGMA synchronous = OFF; BEGIN IMMEDIATE")
            database.execute(f"CREATE TABLE IF NOT EXISTS state ({_TABLES['state']})")
            yield database
            database.execute("COMMIT")

    def _digest(self, path: Path) -> str:
        try:
            return hashlib.sha1(self.sources.file(path).data, usedforsecurity=False).hexdigest()
        except FileError as error:
            return error.cause

    def _path(self, name: str | bytes) -> Path:
        text = os.fsdecode(name)
        return self.paths.get(text) or Path(text)

    def _reads(self, data: bytes) -> Reads:
        files, renames, words, patterns, asked = _unpack(data)
        questions = {Question(Topic(topic), self._path(path), name, level) for topic, path, name, level in asked}
        return Reads(set(map(self._path, files)), set(map(self._path, renames)), set(words), set(patterns), questions)

    def _result(self, path: Path, data: bytes) -> FileResult:
        text = self.sources.text(path)
        return FileResult(path, text, text, remaining=[_diagnostic(path, row) for row in _unpack(data)])


def _stored_digests(database: sqlite3.Connection) -> dict[bytes, str]:
    return dict(database.execute("SELECT name, digest FROM files"))


def _packed_reads(reads: Reads) -> bytes:
    paths = [sorted(map(str, each)) for each in (reads.files, reads.renames)]
    questions = sorted((each.topic.value, str(each.path), each.name, each.level) for each in reads.questions)
    return _pack([*paths, sorted(reads.words), sorted(reads.patterns), questions])


def _fingerprint(workspace: Workspace) -> str:
    """All that findings depend on besides the project's files. The code's own files count, so that no version need."""
    modules = {sys.modules.get(rule.check.__module__.partition(".")[0]) for rule in workspace.rules} | {torchlift}
    starts = sorted(str(getattr(each, "__file__", "")) for each in modules)
    folders = (os.path.dirname(start) for start in starts if start.endswith("__init__.py"))
    code = [os.path.join(f, name) for top in folders for f, _, names in os.walk(top) for name in names]
    stamps = [(name, *stamp_of(name)) for name in sorted({*starts, *code}) if name.endswith(".py")]
    sources = workspace.sources
    versions = sources.from_torch, sources.required_torch, sources.target_torch, sys.version
    settings = [rule.name for rule in workspace.rules], versions
    return hashlib.sha256(ascii((CACHE_FORMAT, stamps, settings, str(workspace.root))).encode()).hexdigest()


def _row(finding: Diagnostic) -> dict[str, Any]:
    """Every field, so that a new one cannot be forgotten. JSON has no paths, and the table tells the file."""
    row = {field.name: getattr(finding, field.name) for field in fields(finding)}
    row["key"] = finding.key[1:]
    row["restores"] = finding.restores and finding.restores.name
    return {name: value.value if isinstance(value, Enum) else value for name, value in row.items()}


def _diagnostic(path: Path, row: dict[str, Any]) -> Diagnostic:
    typed: dict[str, Any] = {
        "key": (path, *row["key"]),
        "severity": Severity(row["severity"]),
        "fix_class": FixClass(row["fix_class"]),
        "origin": tuple(row["origin"]),
        "start": tuple(row["start"]),
        "end": tuple(row["end"]),
        "needs": Proof(row["needs"]),
        "reference": Reference(row["reference"]) if row["reference"] else None,
        "restores": Drift[row["restores"]] if row["restores"] else None,
    }
    return Diagnostic(**(row | typed))


def _pack(value: object) -> bytes:
    """zlib's checksum also shows damage."""
    return zlib.compress(json.dumps(value).encode(), 1)


def _unpack(data: bytes) -> Any:
    return json.loads(zlib.decompress(data))
