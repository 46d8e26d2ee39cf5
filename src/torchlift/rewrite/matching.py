"""Runs the rules over one file."""

from __future__ import annotations

import ast
import traceback
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torchlift import __version__
from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.project.names import Names
from torchlift.analysis.syntax.tree import Module, ancestors, last_name
from torchlift.errors import FileError
from torchlift.rewrite.context import Context
from torchlift.rewrite.ignore_comments import IgnoreComments
from torchlift.rewrite.rules import Finding, Rule
from torchlift.rewrite.targeting import fitted

_HAVE_NAMES = (ast.Call, ast.Attribute, ast.Name, ast.Subscript, ast.keyword, ast.arg)


@dataclass(frozen=True)
class Match:
    rule: Rule
    finding: Finding
    start: int
    end: int
    is_ignored: bool


def find_matches(
    inference: Inference,
    module: Module,
    rules: Sequence[Rule],
    errors: list[FileError],
    skip: Set[str] = frozenset(),
    *,
    with_ignored: bool = False,
) -> list[Match]:
    """Outer nodes first, but none in the top-level definitions that `skip` names.

    A rule that raises costs that one finding, and adds to `errors`.
    """
    context, ignore_comments = Context(inference, module), IgnoreComments(module)
    skipped = {each for each in module.tree.body if getattr(each, "name", None) in skip}
    matches = []
    for rule in sorted(rules, key=lambda rule: rule.cost):
        if rule.if_text and not context.project_has(rule.if_text):
            continue
        for node in _candidates(inference.names, module, rule):
            if skipped and not skipped.isdisjoint([node, *ancestors(node)]):
                continue
            try:
                finding = rule.check(node, context)
            except MemoryError:
                raise
            except Exception as error:
                errors.append(rule_failure(rule, module.path, getattr(node, "lineno", None), error))
                continue
            finding = finding and fitted(finding, rule, inference.project.sources.target_torch)
            if finding is not None:
                matches.append(_match(rule, finding, finding.at or node, module, ignore_comments))
    return outer_first([each for each in matches if with_ignored or not each.is_ignored])


def _match(rule: Rule, finding: Finding, place: ast.AST, module: Module, comments: IgnoreComments) -> Match:
    is_ignored = comments.cover(rule, place)
    if not is_ignored and comments.misspell(rule, place):  # its author wants it left as it is
        if any(fix and fix.group for fix in (finding.fix, finding.fallback)):
            is_ignored = True  # which leaves the rest of its group too
        else:
            finding = replace(finding, fix=None, fallback=None)
    return Match(rule, finding, *module.span(place), is_ignored)


def outer_first(matches: list[Match]) -> list[Match]:
    return sorted(matches, key=lambda match: (match.start, -match.end, match.rule.name))


def rule_failure(rule: Rule, path: Path, line: int | None, error: Exception) -> FileError:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}:{frame.lineno}, torchlift {__version__}"
    return FileError(path, f"the rule {rule.name} failed here with {error!r} ({place}); please report this", line)


def _candidates(names: Names, module: Module, rule: Rule) -> Iterator[ast.AST]:
    named = rule.named.union(*(others for name, others in module.imported_as.items() if name in rule.named))
    for kind in rule.node_types:
        if kind is ast.Module:
            yield module.tree
        elif not named or kind not in _HAVE_NAMES:
            yield from module.nodes(kind)
        elif kind is ast.Call:
            yield from _under(module.calls, names.spellings(module, rule.named))
        elif kind is ast.Attribute or kind is ast.Name:
            yield from _under(module.attributes if kind is ast.Attribute else module.names, named)
        else:
            yield from (node for node in module.nodes(kind) if _known_as(node) in named)


def _under(index: Mapping[Any, Sequence[ast.AST]], names: frozenset[str]) -> Iterator[ast.AST]:
    return (node for name in sorted(names) for node in index.get(name, ()))


def _known_as(node: Any) -> str | None:
    return last_name(node.value) if isinstance(node, ast.Subscript) else node.arg
