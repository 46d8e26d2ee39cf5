"""Applies the accepted fixes, outer ones first, until nothing more changes."""

from __future__ import annotations

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.libraries.drift import Drift
from torchlift.analysis.project.files import Project
from torchlift.analysis.project.python2.dialect import Python2
from torchlift.analysis.project.reads import Reads
from torchlift.analysis.syntax.tree import Module
from torchlift.errors import FileError
from torchlift.rewrite.changes import CannotFix
from torchlift.rewrite.edits import Edit, EditSet, Revision
from torchlift.rewrite.history import History
from torchlift.rewrite.matching import Match, find_matches, outer_first, rule_failure
from torchlift.rewrite.new_names import Claims, uses_of
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.render.fixes import render
from torchlift.rewrite.reparsing import Reparse
from torchlift.rewrite.results import Diagnostic, FileResult, Key
from torchlift.rewrite.rules import Cost, Fix, FixClass, Rule
from torchlift.rewrite.tidy import ByName, tidy_edits
from torchlift.rewrite.wrapping import wrapping_edits
from torchlift.source.parsing import conversion_behind
from torchlift.source.style import line_length

MAX_PASSES = 60
_INDENTED_BLANK = re.compile(r"(?<=\n)[ \t]+(?=[\r\n])")
Accept = Callable[[Diagnostic], bool]


def rewrite(
    start: Project,
    paths: Iterable[Path],
    rules: Sequence[Rule],
    accept: Accept,
    others: Mapping[Path, str] = {},
    skip: Set[str] = frozenset(),
    *,
    owns_start: bool = False,
) -> dict[Path, FileResult]:
    """Writes nothing. The files move in step, since a fix in one can bring evidence for another.

    `others` are the new texts of files that were rewritten apart from these. `skip` names top-level definitions to
    leave as they are. With `owns_start`, nobody else holds the trees of `start`, so they may be taken apart.
    """
    results: dict[Path, FileResult] = {}
    files = []
    for path in paths:
        try:
            files.append(_File(start.load(path), skip, owns_start))
            results[path] = files[-1].result
        except FileError as error:
            results[path] = FileResult(path, errors=[error])
    project, active = start, files
    if others:
        elsewhere = Project(start.sources, {path: text for path, text in others.items() if path not in results})
        project = elsewhere.with_modules(file.module for file in files)
    for _ in range(MAX_PASSES):
        changed = [file for file in active if file.advance(project, start, rules, accept)]
        if not changed:  # only now, so that a file at rest is not analysed again in each round of the others
            changed = [file for file in files if file.is_outdated and file.advance(project, start, rules, accept)]
        start.sources.reads = Reads()
        if not changed:
            return results
        project = project.with_modules([file.finish_round() for file in changed])
        if owns_start:
            start.unload(file.result.path for file in changed)
        moved = {file.result.path for file in changed if not file.was_only_wrapped}  # that gives no evidence
        for file in files:
            file.is_outdated |= not moved.isdisjoint(file.result.reads.files)
        active = changed
    for file in changed:
        names = ", ".join(sorted({each.rule for each in file.result.applied[-2:]}))
        fault = FileError(file.result.path, f"the fixes of {names} never settle, so none was made; please report this")
        results[fault.path] = FileResult(fault.path, file.result.original, file.result.original, errors=[fault])
    return results


def _stages(rules: Sequence[Rule], accept: Accept, unfinished: Set[str]) -> list[Sequence[Rule]]:
    """The costly rules ask what expressions hold, which the others' fixes change. So they wait for those.

    While the `unfinished` rules still make fixes, whatever the others found would be thrown away.
    """
    if accept == Policy():
        return [rules]
    cheap, costly = ([each for each in rules if each.cost is cost] for cost in Cost)
    first = [each for each in cheap if each.name in unfinished]
    return [stage for stage in (first, [each for each in cheap if each.name not in unfinished], costly) if stage]


class _Turn(Enum):
    """A round makes the fixes of one turn only, since the later ones are worked out anew after those."""

    SYNTAX = auto()
    PYTHON = auto()
    #: It changes what the code computes.
    REPAIR = auto()
    OTHER = auto()


def _turn_of(fix: Fix) -> _Turn:
    if fix.restores is Drift.PYTHON2_SYNTAX:
        return _Turn.SYNTAX
    if fix.restores and fix.restores.is_of_python:
        return _Turn.PYTHON
    return _Turn.REPAIR if fix.kind is FixClass.REPAIR else _Turn.OTHER


def _conversion_edits(file: Python2) -> list[Edit] | None:
    if file.conversion is None:
        return None
    texts: dict[tuple[int, int], str] = defaultdict(str)
    for splice in file.conversion.splices:  # insertions at one place keep their order
        texts[splice.start, splice.end] += splice.text
    return [Edit(*span, text) for span, text in texts.items()]


def _without_indented_blanks(edit: Edit, text: str) -> Edit:
    """A template's blank line comes out indented. Where the user has such lines, a string may hold one."""
    if _INDENTED_BLANK.search(edit.text) is None or _INDENTED_BLANK.search(text, edit.start, edit.end):
        return edit
    return replace(edit, text=_INDENTED_BLANK.sub("", edit.text))


class _File:
    """One file on its way through the rounds."""

    def __init__(self, module: Module, skip: Set[str], is_own: bool) -> None:
        self.module = module
        self.history = History(module.lines)
        self.is_own = is_own
        self.next: Reparse | None = None
        self.original_names: ByName = {}
        self.skip = skip
        self.result = FileResult(module.path, module.text, module.text)
        self.is_tidy = True
        self.is_wrapped = True
        self.was_only_wrapped = False
        #: A file that its findings drew on has changed since.
        self.is_outdated = False
        self.refused: dict[Key, str] = {}
        #: The rules with a fix that had to wait for an outer one.
        self.unfinished: set[str] = set()

    def advance(self, project: Project, start: Project, rules: Sequence[Rule], accept: Accept) -> bool:
        """One round of fixes, or of tidying after them. False if the text stays as it is."""
        start.sources.reads = self.result.reads
        path = self.module.path
        if self.was_only_wrapped and not self.is_outdated:  # the tree is the same, but what remains has moved
            remaining = {each.rule for each in self.result.remaining}
            rules, self.result.remaining = [each for each in rules if each.name in remaining], []
        self.was_only_wrapped = self.is_outdated = False
        if not self.is_tidy:
            edits = tidy_edits(Inference(project, path), start, self.module, self._is_touched, self.original_names)
            if edits and self._revise(edits):
                return True
            self.is_tidy = True
        # With an inference of its own, a round's findings depend neither on other files nor on earlier rounds.
        return self._fix(Inference(project, path), rules, accept) or self._wrap(start.sources.root)

    def _wrap(self, root: Path) -> bool:
        """Last of all, since a later fix may shorten a line again."""
        if self.is_wrapped:
            return False
        self.is_wrapped = True
        width = line_length(self.module.path, root, self.result.original)
        edits = wrapping_edits(self.module, self.history, width) if width else []
        self.was_only_wrapped = bool(edits) and self._revise(edits)
        return self.was_only_wrapped

    def finish_round(self) -> Module:
        """Only now, since the other files read the old tree until their round is over too."""
        if self.next is not None:
            self.module, self.next, self.is_own = self.next.finish(), None, True
        return self.module

    def _fix(self, inference: Inference, rules: Sequence[Rule], accept: Accept) -> bool:
        errors: list[FileError] = []
        matches: list[Match] = []
        for stage in _stages(rules, accept, self.unfinished):
            matches = outer_first([*matches, *find_matches(inference, self.module, stage, errors, self.skip)])
            if self._take(inference, matches, accept, errors):
                return True
        return False

    def _take(self, inference: Inference, matches: list[Match], accept: Accept, errors: list[FileError]) -> bool:
        keyed = list(zip(matches, self._keys(matches), strict=True))
        accepted = [(match, key, fix) for match, key in keyed if (fix := self._accepted(match, key, accept))]
        taken, claims, chosen = EditSet(), Claims(), []
        for turn in _Turn:
            for match, key, fix in (each for each in accepted if _turn_of(each[2]) is turn):
                if any(taken.covers(*self.module.span(each.nodes[0])) for each in fix.changes if not each.inserts):
                    continue
                edits = self._edits(inference, match, key, fix, errors)
                uses = uses_of(match.new_names, fix.changes, edits or ())
                if edits is not None and claims.allow(uses) and taken.add(edits):
                    claims.add(uses)
                    chosen.append((self._describe(match, key, fix), edits))
            if chosen:
                break
        made = {diagnostic.key for diagnostic, _ in chosen}
        self.unfinished = {match.rule.name for match, key, _ in accepted if key not in made and turn is _Turn.OTHER}
        self.result.remaining = [self._describe(each, key, each.finding.fix) for each, key in keyed if key not in made]
        self.result.errors = list(dict.fromkeys([*self.result.errors, *errors]))
        return bool(chosen) and self._apply(chosen, taken.edits)

    def _accepted(self, match: Match, key: Key, accept: Accept) -> Fix | None:
        options = [fix for fix in (match.finding.fix, match.finding.fallback) if fix and key not in self.refused]
        return next((each for each in options if accept(self._describe(match, key, each))), None)

    def _edits(
        self, inference: Inference, match: Match, key: Key, fix: Fix, errors: list[FileError]
    ) -> list[Edit] | None:
        if fix.restores is Drift.PYTHON2_SYNTAX:  # no template can say this, as both sides have one tree
            return _conversion_edits(Python2(inference.project.sources, self.module))
        try:
            edits = render(inference.names, self.module, fix.changes, fix.modules, is_grouped=bool(fix.group))
            return [_without_indented_blanks(each, self.module.text) for each in edits]
        except CannotFix as refusal:
            self.refused[key] = str(refusal)
        except Exception as error:
            self.refused[key] = "the rule failed"
            errors.append(rule_failure(match.rule, self.module.path, self.module.lines.line(match.start), error))
        return None

    def _apply(self, chosen: list[tuple[Diagnostic, list[Edit]]], edits: list[Edit]) -> bool:
        if not self._revise(edits):
            if len(chosen) > 1:  # each was checked alone; take them more slowly to find the pair that disagrees
                half = chosen[: len(chosen) // 2]
                return self._apply(half, [edit for _, own in half for edit in own])
            self.refused[chosen[0][0].key] = "the file would no longer parse"
            return True
        self.result.applied += [diagnostic for diagnostic, _ in chosen]
        self.is_tidy = self.is_wrapped = False
        return True

    def _revise(self, edits: list[Edit]) -> bool:
        revision = Revision(self.module.text, edits)
        if revision.after == revision.before:
            return False
        try:
            # Python 2's syntax is converted as a whole, so none of such a tree can be kept.
            self.next = Reparse(self.module, revision, self.is_own and not conversion_behind(self.module.tree))
        except SyntaxError:
            return False
        if not self.history.revisions:
            self.original_names = self.module.names
        self.history.revisions.append(revision)
        self.result.text = revision.after
        return True

    def _is_touched(self, node: ast.AST) -> bool:
        return self.history.is_rewritten(self.module.text, *self.module.span(node))

    def _keys(self, matches: list[Match]) -> list[Key]:
        seen = Counter(each.key[:3] for each in self.result.applied)
        keys = []
        for match in matches:
            offset = self.history.origin(self.module.text, match.start, match.end)
            place = self.module.path, match.rule.name, offset
            keys.append((*place, seen[place]))
            seen[place] += 1
        return keys

    def _describe(self, match: Match, key: Key, fix: Fix | None) -> Diagnostic:
        lines, finding = self.module.lines, match.finding
        origin = self.history.original.position(key[2])
        extent = lines.position(match.start), lines.position(match.end)
        manual = Diagnostic(key, finding.message, finding.severity, FixClass.MANUAL, origin, *extent)
        if key in self.refused:
            return replace(manual, note=f"not rewritten, because {self.refused[key]}", group=fix.group if fix else "")
        if fix is None:
            return manual
        shared = ("note", "needs", "reference", "operator", "for_graph", "setting", "group", "restores", "is_partial")
        return replace(manual, fix_class=fix.kind, **{name: getattr(fix, name) for name in shared})
