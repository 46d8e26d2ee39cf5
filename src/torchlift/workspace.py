"""The files, configuration and rules that a command works with."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path

from torchlift import interpreter
from torchlift.analysis.libraries.arrivals import OLDEST_TORCH
from torchlift.analysis.project.files import Project, Sources
from torchlift.analysis.project.requirements import Version, parse_version, version_text
from torchlift.config import Config, excludes_of, load_config
from torchlift.errors import FileError, UsageError
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.groups import Groups
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.registry import select_rules
from torchlift.rewrite.results import FileResult
from torchlift.rewrite.rules import Rule
from torchlift.source.discovery import Discovery, discover
from torchlift.source.roots import find_root, folders_of, project_at, real

#: Below this much text, starting processes costs more than it saves.
_PARALLEL_FROM_CHARACTERS = 400_000
_BATCH_CHARACTERS = 600_000
#: Python refuses a larger pool there.
_MOST_ON_WINDOWS = 61


@dataclass(frozen=True)
class _Task:
    paths: list[Path]
    policy: Policy
    #: The new texts of nearby files that other tasks rewrote.
    others: dict[Path, str] = field(default_factory=dict)


@dataclass
class Workspace:
    root: Path
    config: Config
    rules: list[Rule]
    targets: list[Path]
    sources: Sources
    errors: list[FileError] = field(default_factory=list)
    #: As the user gave them.
    paths: Sequence[Path] = ()
    #: What searching them showed. None where the files were not searched for.
    found: Discovery | None = None

    def aim_at(self, asked: str | None, installed: str | None) -> None:
        """Sets the target: the one asked for, else the torch that is there, else the project's pin."""
        sources = self.sources
        if asked := asked or self.config.target_torch:
            sources.target_torch = _version(asked, "2.4 or 2.13.0")
            if sources.target_torch < OLDEST_TORCH:
                raise UsageError(f"the target must be torch {version_text(OLDEST_TORCH)} or newer, not {asked}")
        elif version := parse_version(installed or ""):
            sources.target_torch = max(version, OLDEST_TORCH)
        else:  # an older pin says what the project was written for, not where it is going
            pinned = sources.required_torch
            sources.target_torch = pinned if pinned and pinned >= OLDEST_TORCH else None

    def rewrite(self, policy: Policy, jobs: int = 1, only: list[Path] | None = None) -> dict[Path, FileResult]:
        """In batches, to keep memory flat and use every core. The batches do not depend on `jobs`."""
        targets = self.targets if only is None else only
        batches = self._batches(targets)
        results = self._run([_Task(batch, policy) for batch in batches], jobs)
        changed = {path: result.text for path, result in results.items() if result.is_changed}
        again = []
        for batch in batches:
            if stale := _outdated(batch, results, changed.keys() - batch):
                nearby = {other for path in stale for other in self.sources.neighbourhood(path)}
                nearby.update(*(results[path].reads.files for path in stale))
                others = {path: changed[path] for path in nearby.difference(stale) & changed.keys()}
                again.append(_Task(stale, policy, others))
        results.update(self._run(again, jobs))
        return {path: results[path] for path in targets}

    def rewrite_whole_groups(self, policy: Policy, jobs: int = 1) -> dict[Path, FileResult]:
        """As `rewrite`, but of the fixes that only work together, none is made unless all are."""
        groups = Groups(Project(self.sources), self.rules)
        return groups.keep_whole(lambda allowed: self.rewrite(allowed, jobs), policy)

    def _batches(self, targets: list[Path]) -> list[list[Path]]:
        """Files that import each other go together, as far as their size allows."""
        groups = defaultdict(list)
        for path in targets:
            groups[self.sources.cluster(path)].append(path)
        batches: list[list[Path]] = []
        for paths in groups.values():
            size = _BATCH_CHARACTERS
            for path in paths:
                if size >= _BATCH_CHARACTERS:
                    batches.append([])
                    size = 0
                batches[-1].append(path)
                size += len(self.sources.text(path))
        return batches

    def _run(self, tasks: list[_Task], jobs: int) -> dict[Path, FileResult]:
        size = sum(len(self.sources.text(path)) for task in tasks for path in task.paths)
        if jobs > 1 and len(tasks) > 1 and size > _PARALLEL_FROM_CHARACTERS:
            from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

            names = [rule.name for rule in self.rules]
            jobs = min(jobs, _MOST_ON_WINDOWS) if sys.platform == "win32" else jobs
            with ProcessPoolExecutor(jobs, initializer=_start_process, initargs=(self.sources, names)) as executor:
                try:
                    parts = list(executor.map(_rewrite_in_process, tasks, chunksize=max(len(tasks) // (jobs * 32), 1)))
                except BrokenExecutor:
                    raise UsageError("a job was killed, most likely for want of memory; try fewer --jobs") from None
        else:
            parts = [_rewrite(self.sources, self.rules, task) for task in tasks]
        return {path: result for part in parts for path, result in part.items()}


def _outdated(batch: list[Path], results: dict[Path, FileResult], changed: set[Path]) -> list[Path]:
    """The files that drew on a changed one, and in turn those that drew on them."""
    found: set[Path] = set()
    while changed := {path for path in batch if path not in found and changed & results[path].reads.files}:
        found |= changed
    return [path for path in batch if path in found]


def open_workspace(
    paths: Sequence[Path],
    select: Sequence[str] = (),
    ignore: Sequence[str] = (),
    from_torch: str | None = None,
    target_torch: str | None = None,
    here: Path | None = None,
) -> Workspace:
    """`here` is where the user stands, by default the working folder."""
    paths, here = paths or [Path()], here or real(Path())
    workspace = empty_workspace(find_root(paths, here), select, ignore, from_torch, target_torch)
    projects = projects_of(paths, here)
    found = discover(paths, workspace.root, excludes_of([workspace.root, *projects]), projects)
    sources = Sources(workspace.root, found.context)
    sources.take_versions(workspace.sources)
    return replace(workspace, targets=found.targets, sources=sources, errors=found.errors, paths=paths, found=found)


def projects_of(paths: Sequence[Path], here: Path) -> list[Path]:
    """The root that each path would have in a run of its own."""
    return sorted({root for folder in folders_of(paths) if (root := project_at(folder, here))})


def empty_workspace(
    root: Path, select: Sequence[str], ignore: Sequence[str], from_torch: str | None, target_torch: str | None = None
) -> Workspace:
    """The project's settings, with no file. `select` replaces the configured selection; `ignore` adds to it."""
    config = load_config(root)
    ignored = [name for name in config.ignore if name not in select]
    rules = select_rules(select or config.select, [*ignored, *ignore])
    sources = Sources(root, [])
    if version := from_torch or config.from_torch:
        sources.from_torch = _version(version, "0.4 or 1.1.0")
    workspace = Workspace(root, config, rules, [], sources)
    workspace.aim_at(target_torch, _installed_torch())
    return workspace


def _version(text: str, examples: str) -> Version:
    version = parse_version(text)
    if version is None:
        raise UsageError(f"{text!r} is no PyTorch version; give one such as {examples}")
    return version


def _installed_torch() -> str | None:
    try:
        return metadata.version("torch")
    except metadata.PackageNotFoundError:
        return None


def default_jobs() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_process_state: list[tuple[Sources, list[Rule]]] = []


def _start_process(sources: Sources, rule_names: list[str]) -> None:
    interpreter.prepare_for_batches()
    _process_state.append((sources, select_rules(rule_names) if rule_names else []))


def _rewrite_in_process(task: _Task) -> dict[Path, FileResult]:
    return _rewrite(*_process_state[0], task)


def _rewrite(sources: Sources, rules: list[Rule], task: _Task) -> dict[Path, FileResult]:
    interpreter.collect_between_batches()
    return rewrite(Project(sources), task.paths, rules, task.policy, task.others, owns_start=True)
