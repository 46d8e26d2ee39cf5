"""Makes the fixes that share a `Fix.group` all together, or none of them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.project.files import Project
from torchlift.rewrite.engine import Accept, rewrite
from torchlift.rewrite.matching import find_matches
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.registry import select_rules
from torchlift.rewrite.results import Diagnostic, FileResult
from torchlift.rewrite.rules import FixClass, Rule
from torchlift.source.cells import named_line

Files = dict[Path, FileResult]


def risk(fix_class: FixClass) -> int:
    """For ordering: a group is as risky as its riskiest member."""
    return list(FixClass).index(fix_class)


def explain_left_out(files: Files, notes: dict[str, str], policy: Policy) -> None:
    """The fixes of these groups that the policy asked for become manual, with their group's note."""

    def explained(finding: Diagnostic) -> Diagnostic:
        if finding.group in notes and policy(finding):
            return replace(finding, fix_class=FixClass.MANUAL, note=notes[finding.group])
        return finding

    for file in files.values():
        file.remaining = [explained(each) for each in file.remaining]


class IncompleteGroup(Exception):
    """One member cannot be made. The text names it and the cause, as a note for the others."""


@dataclass(frozen=True)
class _Member:
    group: str
    path: Path
    rule: str
    offset: int
    line: int
    is_ignored: bool


class Groups:
    """The groups in one version of a project, for a run with these rules."""

    def __init__(self, project: Project, rules: Sequence[Rule]) -> None:
        self._project, self._rules = project, rules
        self._members: dict[Path, list[_Member]] = {}

    def make(self, group: str, near: Iterable[Path], may_change: Callable[[Path], bool], accept: Accept) -> Files:
        """The files that change by this group alone, which has members in `near`. Raises IncompleteGroup."""
        near = set(near)
        members = self._find(group, near)
        paths = sorted(filter(may_change, near | {each.path for each in members}))
        files = rewrite(self._project, paths, self._rules, lambda fix: fix.group == group and accept(fix))
        self._require_whole(group, members, files)
        return {path: file for path, file in files.items() if file.is_changed}

    def keep_whole(self, rewrite_with: Callable[[Policy], Files], policy: Policy) -> Files:
        """Rewrites without the groups that would be left half made. Their fixes become manual, with the reason."""
        notes: dict[str, str] = {}
        while True:
            files = rewrite_with(replace(policy, denied_groups=frozenset(notes)))
            if not (incomplete := self.incomplete(files)):
                break
            notes |= incomplete
        explain_left_out(files, notes, policy)
        return files

    def incomplete(self, files: Files) -> dict[str, str]:
        """A note for each group of which only a part was made."""
        begun: dict[str, set[Path]] = {}
        for fix in (each for file in files.values() for each in file.applied if each.group):
            begun.setdefault(fix.group, set()).add(fix.path)
        notes = {}
        for group, paths in begun.items():
            try:
                self._require_whole(group, self._find(group, paths), files)
            except IncompleteGroup as refusal:
                notes[group] = str(refusal)
        return notes

    def _require_whole(self, group: str, members: Sequence[_Member], files: Files) -> None:
        selected = {rule.name for rule in self._rules}
        for member in members:
            if member.is_ignored:
                raise self._refusal(member.path, member.line, "an ignore comment covers")
            if member.rule not in selected:
                raise self._refusal(member.path, member.line, f"needs the rule {member.rule}")
            if member.path not in files:
                raise self._refusal(member.path, member.line, "is outside the files to change")
        # Where only a finding's fallback is in the group, it is known by its place.
        places = {(each.path, each.rule, each.offset) for each in members}
        for left in (each for file in files.values() for each in file.remaining):
            if left.group == group or left.key[:3] in places:
                cause = f"has the class {left.fix_class.value} and was not chosen"
                if left.fix_class is FixClass.MANUAL:
                    cause = f"is {left.note or 'manual'}"
                raise self._refusal(left.path, left.origin[0], cause)

    def _refusal(self, path: Path, line: int, cause: str) -> IncompleteGroup:
        root = self._project.sources.root
        name = path.relative_to(root) if path.is_relative_to(root) else path
        place = f"{named_line(self._project.text(path), line)} of {name.as_posix()}"
        return IncompleteGroup(f"not rewritten, because it only works with the fix at {place}, which {cause}")

    def _find(self, group: str, near: Collection[Path]) -> list[_Member]:
        """In these files, and in all that can run with a file that has a member."""
        neighbourhood = self._project.sources.neighbourhood
        found: list[_Member] = []
        searched: set[Path] = set()
        pending = {other for path in near for other in neighbourhood(path)}
        while pending:
            path = pending.pop()
            searched.add(path)
            if members := [each for each in self._members_in(path) if each.group == group]:
                found += members
                pending |= neighbourhood(path) - searched
        return sorted(found, key=lambda each: (each.path, each.offset))

    def _members_in(self, path: Path) -> list[_Member]:
        """Those too that the run does not see, since their rule is left out or a comment silences them."""
        if path not in self._members:
            self._members[path] = []
            if module := self._project.module(path):
                rules = {rule.name: rule for rule in (*select_rules(), *self._rules)}
                inference = Inference(self._project, path)
                self._members[path] = [
                    _Member(fix.group, path, each.rule.name, each.start, module.lines.line(each.start), each.is_ignored)
                    for each in find_matches(inference, module, list(rules.values()), [], with_ignored=True)
                    for fix in (each.finding.fix, each.finding.fallback)
                    if fix and fix.group
                ]
        return self._members[path]
