"""Keeps `check`'s findings between runs. It holds data only, so a cache that came with a download runs nothing."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sqlite3
import sys
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import fields
from enum import Enum
from pathlib import Path
from typing import Any

import torchlift
from torchlift.analysis.libraries.drift import Drift
from torchlift.analysis.project.reads import Edited, Reads
from torchlift.errors import FileError
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.results import Diagnostic, FileResult
from torchlift.rewrite.rules import FixClass, Proof, Reference, Severity
from torchlift.source.writing import state_folder
from torchlift.workspace import Workspace

CACHE_FORMAT = 3
_TABLES = """
CREATE TABLE IF NOT EXISTS state (fingerprint TEXT);
CREATE TABLE IF NOT EXISTS files (number INTEGER PRIMARY KEY, digest TEXT, imports BLOB, text BLOB);
CREATE TABLE IF NOT EXISTS results (number INTEGER PRIMARY KEY, reads BLOB, findings BLOB);
"""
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
    """Files go by their number in the sorted project, since a change to that list outdates everything anyway."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.sources = workspace, workspace.sources
        self.path = workspace.root / ".torchlift" / "cache.sqlite"
        self.paths = sorted(self.sources.paths, key=str)
        self.numbers = {path: number for number, path in enumerate(self.paths)}
        self.fingerprint = _fingerprint(workspace, self.paths)
        self.digests = [self._digest(path) for path in self.paths]

    def load(self) -> dict[Path, FileResult]:
        """Brings the stored files up to date, drops the results that this outdates, and gives the others."""
        with self._transaction() as database:
            if not self._is_ours(database):
                for table in ("state", "files", "results"):
                    database.execute(f"DELETE FROM {table}")
                database.execute("INSERT INTO state VALUES (?)", [self.fingerprint])
            self._update_files(database)
            targets = set(self.workspace.targets)
            rows = database.execute("SELECT number, findings FROM results")
            return {self.paths[n]: self._result(self.paths[n], data) for n, data in rows if self.paths[n] in targets}

    def save(self, results: Iterable[FileResult]) -> None:
        # A file that cannot be read or parsed is cheap to try again, and its cause may lie outside its text.
        rows = [
            (self.numbers[each.path], self._packed_reads(each.reads), _pack([*map(_row, each.remaining)]))
            for each in results
            if not each.errors
        ]
        if rows:
            with self._transaction() as database:
                digests = [row[0] for row in database.execute("SELECT digest FROM files ORDER BY number")]
                if digests == self.digests and self._is_ours(database):  # no other run has moved on meanwhile
                    database.executemany("REPLACE INTO results VALUES (?, ?, ?)", rows)

    def _is_ours(self, database: sqlite3.Connection) -> bool:
        return database.execute("SELECT fingerprint FROM state").fetchall() == [(self.fingerprint,)]

    def _update_files(self, database: sqlite3.Connection) -> None:
        old_digests, old_imports = {}, {}
        for number, digest, imported in database.execute("SELECT number, digest, imports FROM files"):
            old_digests[number] = digest
            old_imports[self.paths[number]] = {self.paths[each] for each in _unpack(imported)}
        changed = [number for number, digest in enumerate(self.digests) if old_digests.get(number) != digest]
        edited = {self.paths[number] for number in changed}
        imports = self.sources.imports_given({path: each for path, each in old_imports.items() if path not in edited})
        for number in changed:
            path = self.paths[number]
            if old_digests:
                self._drop_outdated(database, path, old_imports[path])
            row = _pack(sorted(self.numbers[each] for each in imports[path])), _pack(self.sources.text(path))
            database.execute("REPLACE INTO files VALUES (?, ?, ?, ?)", [number, self.digests[number], *row])

    def _drop_outdated(self, database: sqlite3.Connection, path: Path, old_imports: set[Path]) -> None:
        (old,) = database.execute("SELECT text FROM files WHERE number = ?", [self.numbers[path]]).fetchone()
        edit = Edited(path, _unpack(old), self.sources.text(path))
        is_relinked = old_imports != self.sources.imports[path]
        # Evidence travels only along imports, those of before the edit or those of now.
        for other in {each for start in (path, *old_imports) for each in self.sources.cluster(start)}:
            key = [self.numbers[other]]
            row = database.execute("SELECT reads FROM results WHERE number = ?", key).fetchone()
            if row and (is_relinked or other == path or edit.outdates(self._reads(row[0], path))):
                database.execute("DELETE FROM results WHERE number = ?", key)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        folder = state_folder(self.workspace.root)
        if folder.is_symlink() or self.path.is_symlink():
            raise OSError("a link could lead the cache into another file")
        with contextlib.closing(sqlite3.connect(self.path, _WAIT_SECONDS, isolation_level=None)) as database:
            database.executescript(f"PRAGMA synchronous = OFF; BEGIN IMMEDIATE; {_TABLES}")
            yield database
            database.execute("COMMIT")

    def _digest(self, path: Path) -> str:
        try:
            return hashlib.sha1(self.sources.file(path).data, usedforsecurity=False).hexdigest()
        except FileError as error:
            return error.cause

    def _packed_reads(self, reads: Reads) -> bytes:
        numbered = [sorted(self.numbers[p] for p in each if p in self.numbers) for each in (reads.files, reads.renames)]
        return _pack([*numbered, sorted(reads.words), sorted(reads.patterns)])

    def _reads(self, data: bytes, about: Path) -> Reads:
        """As far as they concern one file."""
        files, renames, words, patterns = _unpack(data)
        own = [{about} if self.numbers[about] in each else set() for each in (files, renames)]
        return Reads(own[0], own[1], set(words), set(patterns))

    def _result(self, path: Path, data: bytes) -> FileResult:
        text = self.sources.text(path)
        return FileResult(path, text, text, remaining=[_diagnostic(path, row) for row in _unpack(data)])


def _fingerprint(workspace: Workspace, paths: list[Path]) -> str:
    """All that findings depend on besides the files' texts. The code's own files count, so that no version need."""
    modules = {sys.modules.get(rule.check.__module__.partition(".")[0]) for rule in workspace.rules} | {torchlift}
    starts = sorted(str(getattr(each, "__file__", "")) for each in modules)
    folders = (os.path.dirname(start) for start in starts if start.endswith("__init__.py"))
    code = [os.path.join(f, name) for top in folders for f, _, names in os.walk(top) for name in names]
    stamps = [(name, *_stamp(name)) for name in sorted({*starts, *code}) if name.endswith(".py")]
    sources = workspace.sources
    versions = sources.from_torch, sources.required_torch, sources.target_torch, sys.version
    settings = [rule.name for rule in workspace.rules], versions
    return hashlib.sha256(
        repr((CACHE_FORMAT, stamps, settings, [*map(str, paths)])).encode(errors="replace")
    ).hexdigest()


def _stamp(name: str) -> tuple[int, int]:
    try:
        status = os.stat(name)
    except OSError:
        return 0, 0
    return status.st_mtime_ns, status.st_size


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
