"""The files, configuration and rules that a command works with."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from torchlift.analysis.project import Project, Sources
from torchlift.config import Config, load_config
from torchlift.errors import FileError
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.results import FileResult
from torchlift.rewrite.rules import Rule, select_rules
from torchlift.source.discovery import discover, find_root

#: Below this much text, starting processes costs more than it saves.
_PARALLEL_FROM_CHARACTERS = 400_000


@dataclass
class Workspace:
    root: Path
    config: Config
    rules: list[Rule]
    targets: list[Path]
    sources: Sources
    errors: list[FileError] = field(default_factory=list)

    def rewrite(self, policy: Policy, jobs: int = 1) -> dict[Path, FileResult]:
        """Files that share no import are independent, and are done apart to keep memory flat."""
        groups = defaultdict(list)
        for path in self.targets:
            groups[self.sources.cluster(path)].append(path)
        tasks = [(paths, policy) for paths in groups.values()]
        is_large = sum(len(self.sources.text(path)) for path in self.targets) > _PARALLEL_FROM_CHARACTERS
        if jobs > 1 and len(tasks) > 1 and is_large:
            names = [rule.name for rule in self.rules]
            with ProcessPoolExecutor(jobs, initializer=_start_process, initargs=(self.sources, names)) as executor:
                parts = list(executor.map(_rewrite_in_process, tasks, chunksize=max(len(tasks) // (jobs * 32), 1)))
        else:
            parts = [rewrite(Project(self.sources), paths, self.rules, policy) for paths, policy in tasks]
        merged = {path: result for part in parts for path, result in part.items()}
        return {path: merged[path] for path in self.targets}


def open_workspace(paths: Sequence[Path], select: Sequence[str] = (), ignore: Sequence[str] = ()) -> Workspace:
    """`select` replaces the configured selection; `ignore` adds to the configured one."""
    paths = paths or [Path()]
    root = find_root(paths)
    config = load_config(root)
    ignored = [name for name in config.ignore if name not in select]
    rules = select_rules(select or config.select, [*ignored, *ignore])
    found = discover(paths, root, config.exclude)
    return Workspace(root, config, rules, found.targets, Sources(root, found.context), found.errors)


def default_jobs() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_process_state: list[tuple[Sources, list[Rule]]] = []


def _start_process(sources: Sources, rule_names: list[str]) -> None:
    _process_state.append((sources, select_rules(rule_names) if rule_names else []))


def _rewrite_in_process(task: tuple[list[Path], Policy]) -> dict[Path, FileResult]:
    sources, rules = _process_state[0]
    return rewrite(Project(sources), task[0], rules, task[1])
