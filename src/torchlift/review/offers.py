"""What the user is asked about: one fix, or a group of fixes that only work together.

Each offer is the engine's rewrite of the files as they now stand, with only its own findings granted. So an accepted
fix is exactly the diff that was shown, with its imports, and fixes and the user's own edits can follow in any order.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchlift.analysis.project.files import Project
from torchlift.analysis.syntax.tree import Module
from torchlift.errors import FileError
from torchlift.review.alignment import Alignment
from torchlift.rewrite.edits import apply_edits
from torchlift.rewrite.engine import Accept, rewrite
from torchlift.rewrite.groups import Groups, IncompleteGroup, risk
from torchlift.rewrite.ignore_comments import ignore_comment_edit
from torchlift.rewrite.results import Diagnostic, FileResult
from torchlift.rewrite.rules import FixClass
from torchlift.workspace import Workspace


@dataclass(frozen=True)
class Offer:
    #: Their keys and origins refer to `before`. None is of a riskier class than the first.
    fixes: Sequence[Diagnostic]
    #: The new text of each file that they change, and its present text.
    texts: Mapping[Path, str]
    before: Mapping[Path, str]
    #: It is the rule's milder fix for a finding whose first was declined.
    is_second_choice: bool = False

    @property
    def fix(self) -> Diagnostic:
        """The one that gives the offer its rule and its class."""
        return self.fixes[0]


class NoOffer(Exception):
    """Says why a finding's fix cannot be made."""


def offer_for(
    workspace: Workspace, project: Project, finding: Diagnostic, others: Iterable[Diagnostic], is_allowed: Accept
) -> Offer:
    """The finding's first allowed fix, with the rest of its group. Raises NoOffer."""
    path, key = finding.path, finding.key
    alone = rewrite(project, [path], workspace.rules, lambda fix: fix.key == key and is_allowed(fix))[path]
    if not alone.applied or not alone.is_changed:
        refused = (each.note for each in alone.remaining if each.key == key and each.fix_class is FixClass.MANUAL)
        raise NoOffer(next(refused, "not rewritten, because its fix changes nothing"))
    files = {path: alone}
    if group := alone.applied[0].group:
        near = {path, *(each.path for each in others if each.group == group)}
        try:
            files = Groups(project, workspace.rules).make(group, near, set(workspace.targets).__contains__, is_allowed)
        except IncompleteGroup as refusal:
            raise NoOffer(str(refusal)) from None
    return offer_of(workspace, files.values())


def offer_of(workspace: Workspace, changed: Iterable[FileResult]) -> Offer:
    """Raises NoOffer if one of the files could not be saved with its new text."""
    files = list(changed)
    try:
        for file in files:
            workspace.sources.file(file.path).encode(file.text)
    except FileError as error:
        raise NoOffer(error.cause) from None
    fixes = sorted((fix for file in files for fix in file.applied), key=lambda fix: -risk(fix.fix_class))
    return Offer(fixes, {file.path: file.text for file in files}, {file.path: file.original for file in files})


def with_ignore_comments(offer: Offer) -> dict[Path, str] | None:
    """The present texts with each of the offer's findings silenced. None where no line can take the comment."""
    texts = dict(offer.before)
    # One comment serves every finding of a rule on its line.
    for fix in {(each.path, each.rule, each.origin[0]): each for each in offer.fixes}.values():
        text = texts[fix.path]
        offset = Alignment(offer.before[fix.path], text).nearest(fix.key[2])
        edit = ignore_comment_edit(Module(fix.path, text), offset, fix.rule)
        if edit is None:
            return None
        texts[fix.path] = apply_edits(text, [edit])
    return texts
