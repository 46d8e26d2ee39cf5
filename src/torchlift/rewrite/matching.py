"""Runs the rules over one file."""

from __future__ import annotations

import ast
import traceback
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from torchlift import __version__
from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.project.names import Names
from torchlift.analysis.project.spellings import among
from torchlift.analysis.syntax.tree import Module, last_name, line_range, module_of
from torchlift.errors import FileError
from torchlift.rewrite.context import Context
from torchlift.rewrite.ignore_comments import IgnoreComments
from torchlift.rewrite.nesting import MAX_NESTED_FINDINGS, Nests
from torchlift.rewrite.new_names import NewName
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
    new_names: tuple[NewName, ...]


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
    asked: list[NewName] = []
    context, ignore_comments = Context(inference, module, asked), IgnoreComments(module)
    definitions = (each for each in module.tree.body if getattr(each, "name", None) in skip)
    skipped = {line for each in definitions for line in line_range([each], False)}
    has_run = inference.project.sources.observed.has_run
    matches = []
    for rule in sorted(rules, key=lambda rule: rule.cost):
        seen_types = rule.after_run if has_run else ()
        is_due = not rule.if_text or context.project_has(rule.if_text)
        own_types = [kind for kind in rule.node_types if kind not in seen_types] if is_due else []
        nodes = [*_candidates(inference.names, module, rule, own_types), *chain(*map(module.nodes, seen_types))]
        if skipped:
            nodes = [node for node in nodes if getattr(node, "lineno", 0) not in skipped]
        for node, finding, new_names in _findings(rule, nodes, context, asked, errors) if nodes else ():
            if fitting := fitted(finding, rule, inference.project.sources.target_torch):
                matches.append(_match(rule, fitting, fitting.at or node, module, ignore_comments, new_names))
    return outer_first([each for each in matches if with_ignored or not each.is_ignored])


def _findings(
    rule: Rule, nodes: list[ast.AST], context: Context, asked: list[NewName], errors: list[FileError]
) -> list[tuple[ast.AST, Finding, tuple[NewName, ...]]]:
    """Each with the new names that the rule asked for meanwhile, which the context notes in `asked`."""
    nests, new_names = Nests(), {}
    check, may_be_full = rule.check, False  # this loop turns for each rule on each call of a file
    for node in nodes:
        if may_be_full and not nests.has_room_for(node):
            continue
        if asked:
            asked.clear()
        try:
            if finding := check(node, context):
                nests.found[node], new_names[node] = finding, tuple(asked)
                may_be_full = len(nests.found) >= MAX_NESTED_FINDINGS
        except MemoryError:
            raise
        except Exception as error:
            errors.append(rule_failure(rule, module_of(node).path, getattr(node, "lineno", None), error))
    # Several nodes may lead to one place, as two kinds of layer do to the call of either.
    found = {_identity(node, each): (node, each, new_names[node]) for node, each in nests.findings().items()}
    return list(found.values())


def _identity(node: ast.AST, finding: Finding) -> Hashable:
    """Equal for findings that say the same at one place, and have no fix or the same setting."""
    fix = finding.fix
    if fix and not fix.setting:
        return node
    return finding.at or node, finding.message, fix and (fix.setting, fix.needs)


def _match(
    rule: Rule,
    finding: Finding,
    place: ast.AST,
    module: Module,
    comments: IgnoreComments,
    new_names: tuple[NewName, ...],
) -> Match:
    is_ignored = comments.cover(rule, place)
    if not is_ignored and comments.misspell(rule, place):  # its author wants it left as it is
        if any(fix and fix.group for fix in (finding.fix, finding.fallback)):
            is_ignored = True  # which leaves the rest of its group too
        else:
            finding = replace(finding, fix=None, fallback=None)
    return Match(rule, finding, *module.span(place), is_ignored, new_names)


def outer_first(matches: list[Match]) -> list[Match]:
    return sorted(matches, key=lambda match: (match.start, -match.end, match.rule.name))


def rule_failure(rule: Rule, path: Path, line: int | None, error: Exception) -> FileError:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}:{frame.lineno}, torchlift {__version__}"
    return FileError(path, f"the rule {rule.name} failed here with {error!r} ({place}); please report this", line)


def _candidates(names: Names, module: Module, rule: Rule, kinds: Sequence[type[ast.AST]]) -> list[ast.AST]:
    found: list[ast.AST] = []
    for kind in kinds:
        if kind is ast.Module:
            found.append(module.tree)
        elif not rule.named or kind not in _HAVE_NAMES:
            found += module.nodes(kind)
        elif kind is ast.Call:
            found += _under(module.calls, names.spellings(module, rule.named))
        elif kind is ast.Attribute or kind is ast.Name:
            found += _under(module.attributes if kind is ast.Attribute else module.names, _as_imported(module, rule))
        else:
            named = _as_imported(module, rule)
            found += [node for node in module.nodes(kind) if _known_as(node) in named]
    return found


def _as_imported(module: Module, rule: Rule) -> frozenset[str]:
    aliases = [others for name, others in module.imported_as.items() if name in rule.named]
    return rule.named.union(*aliases) if aliases else rule.named


def _under(index: Mapping[Any, Sequence[ast.AST]], names: frozenset[str]) -> list[ast.AST]:
    return [node for name in sorted(among(index, names)) for node in index[name]]


def _known_as(node: Any) -> str | None:
    return last_name(node.value) if isinstance(node, ast.Subscript) else node.arg
