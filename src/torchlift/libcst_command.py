"""The safe fixes as a LibCST codemod: `python -m libcst.tool codemod -x torchlift.libcst_command.FixCommand PATH`."""

from __future__ import annotations

import argparse
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import libcst
from libcst.codemod import CodemodCommand, CodemodContext

from torchlift import interpreter
from torchlift.analysis.project.files import Sources
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.results import FileResult
from torchlift.rewrite.rules import FixClass
from torchlift.source.listing import Listing, is_foreign
from torchlift.source.roots import find_root, is_marked, real
from torchlift.workspace import Workspace, empty_workspace, open_workspace

_SAFE = Policy(frozenset({FixClass.SAFE}))


class FixCommand(CodemodCommand):
    """Fixes the tree that it is given. The context's file name leads to the configuration and the other files."""

    DESCRIPTION = "Makes torchlift's safe fixes to old PyTorch code. Runs none of your code."

    @staticmethod
    def add_args(arg_parser: argparse.ArgumentParser) -> None:
        add = arg_parser.add_argument
        add("--select", type=_names, action="extend", default=[], metavar="NAMES", help="Use only these rules.")
        add("--ignore", type=_names, action="extend", default=[], metavar="NAMES", help="Leave these rules out.")
        add("--from-torch", metavar="VERSION", help="The PyTorch that the code was written for.")
        add("--format", dest="no_format", action="store_false", help="Run the configured formatter on changed files.")
        # LibCST would run Black, which changes lines that no fix touched, and fails each file where it is missing.
        arg_parser.set_defaults(no_format=True)

    def __init__(
        self,
        context: CodemodContext,
        select: Sequence[str] = (),
        ignore: Sequence[str] = (),
        from_torch: str | None = None,
    ) -> None:
        super().__init__(context)
        self._selection = _Selection(tuple(select), tuple(ignore), from_torch)
        interpreter.allow_deep_code()

    def transform_module_impl(self, tree: libcst.Module) -> libcst.Module:
        result = self._fixed(tree.code)
        if result is None:
            return tree
        for error in result.errors:
            if not result.original:  # it could not be analysed at all
                raise error
            self.warn(str(error))
        for finding in result.remaining:
            # LibCST does not say which other files it will save, so a group that reaches into one is left.
            if finding.group and finding.fix_class is FixClass.MANUAL:
                self.warn(f"line {finding.start[0]}: {finding.rule}: {finding.note}")
        return libcst.parse_module(result.text, tree.config_for_parsing) if result.is_changed else tree

    def _fixed(self, text: str) -> FileResult | None:
        """None for a file that `torchlift fix` would not take from its folder."""
        chosen = self._selection
        if self.context.filename is None:
            workspace = empty_workspace(find_root([]), chosen.select, chosen.ignore, chosen.from_torch)
            return _rewrite(workspace, workspace.root / "-", text)
        path = real(Path(self.context.filename))
        top = self._repository(path)
        if top and any(is_foreign(folder) for folder in path.parents if top in folder.parents):
            return None
        root = find_root([next(each for each in (path, *path.parents) if each.exists())], top)
        if top and not is_marked(root) and root.is_relative_to(top):
            root = top
        workspace = _snapshots.for_file(path, root, chosen)
        if path.exists() and path not in workspace.targets:
            return None
        return _rewrite(workspace, path, text)

    def _repository(self, path: Path) -> Path | None:
        """LibCST's `repo_root`, by default the working folder, if it holds the file and can be one project."""
        manager = self.context.metadata_manager
        if manager is None:
            return None
        top = Path(manager.root_path).resolve()
        return top if path.is_relative_to(top) and not Path.home().is_relative_to(top) else None


@dataclass(frozen=True)
class _Selection:
    select: tuple[str, ...]
    ignore: tuple[str, ...]
    from_torch: str | None


class _Snapshots(threading.local):
    """Each project as a run first found it.

    LibCST makes a new command for each file, and saves the file at once. Reading the project again each time would
    take quadratic time, and the evidence would depend on the order of the files. A run takes each file once, so a
    file that comes again starts a new one.
    """

    def __init__(self) -> None:
        self._workspaces: dict[tuple[Path, _Selection], Workspace] = {}
        self._served: set[tuple[Path, _Selection]] = set()

    def for_file(self, path: Path, root: Path, chosen: _Selection) -> Workspace:
        if (path, chosen) in self._served:
            self._workspaces.clear()
            self._served.clear()
        self._served.add((path, chosen))
        workspace = self._workspaces.get((root, chosen))
        if workspace is None or _is_new(path, workspace):
            workspace = open_workspace([root], chosen.select, chosen.ignore, chosen.from_torch)
            self._workspaces[root, chosen] = workspace
        return workspace


_snapshots = _Snapshots()


def _is_new(path: Path, workspace: Workspace) -> bool:
    """Whether the file was made after the project was read."""
    if path in workspace.sources.paths or not path.exists():
        return False
    return path in Listing(workspace.root).sources(workspace.root, [])


def _rewrite(workspace: Workspace, path: Path, text: str) -> FileResult:
    known = workspace.sources
    if path in known.paths:
        sources = known.revised({path: text}, [path])
    else:
        sources = Sources(known.root, known.paths, {path: text})
        sources.take_versions(known)
    return replace(workspace, targets=[path], sources=sources).rewrite_whole_groups(_SAFE)[path]


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()
