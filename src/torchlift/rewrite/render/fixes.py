"""Turns a fix into text edits, and proves by parsing that they say what the rule meant."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Any

from torchlift.analysis.project.names import Names
from torchlift.analysis.syntax.tree import Module, ancestors, parent, same_tree, statement_of
from torchlift.rewrite.changes import CannotFix, Change, Code
from torchlift.rewrite.edits import Edit, apply_edits
from torchlift.rewrite.render import layout
from torchlift.rewrite.render.effects import check_effects, operands
from torchlift.rewrite.render.imports import spell
from torchlift.rewrite.render.templates import PLACEHOLDER, free_names, lay_out, placeholder
from torchlift.source.lexing import comments
from torchlift.source.parsing import parse

_MAX_OPERANDS_TRIED = 6
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp)
_TIGHT = (ast.Call, ast.Name, ast.Attribute, ast.Subscript)


def render(names: Names, module: Module, changes: Sequence[Change]) -> list[Edit]:
    """Raises CannotFix."""
    # Two parts of a rule may arrive at the same change.
    changes = list({(change.nodes[0], change.inserts, change.code.template): change for change in changes}.values())
    check_effects(names, changes)
    copied = {node for change in changes for node in operands(change.code) if node not in change.nodes}
    renderer = _Renderer(names, module, copied)
    # Inner changes go first, so that an outer one copies their result.
    for change in sorted(changes, key=renderer.length):
        renderer.add(change)
    return renderer.finish()


@dataclass(frozen=True)
class _Piece:
    text: str
    #: What the text must parse to: a node, or a list of statements.
    tree: Any
    #: For copied source, the column and indentation that it had.
    column: int | None = None
    indent: str = ""


class _Renderer:
    def __init__(self, names: Names, module: Module, copied: set[ast.AST]) -> None:
        self.names = names
        self.copied = copied
        self.module = module
        self.edits: dict[Edit, ast.AST] = {}
        #: Edits inside a later one, which still apply wherever their text is copied to.
        self.absorbed: list[Edit] = []
        self.imports: list[Edit] = []
        #: What each replaced node has become.
        self.replaced: dict[ast.AST, Any] = {}

    def span(self, nodes: Sequence[ast.AST]) -> tuple[int, int]:
        return self.module.span(nodes[0])[0], self.module.span(nodes[-1])[1]

    def length(self, change: Change) -> tuple[int, bool, bool]:
        start, end = self.span(change.nodes)
        return end - start, isinstance(change.nodes[0], ast.stmt), change.inserts

    def add(self, change: Change) -> None:
        first = change.nodes[0]
        start, end = self.span(change.nodes)
        if isinstance(first, ast.stmt):
            text = self._statements(change)
        else:
            text, start, end = self._expression(first, change.code)
        if change.inserts and change.code.template.endswith("\n"):  # a definition goes above the statement's comments
            start = layout.start_of_comments(self.module, start)
        if not change.inserts:
            self.absorbed += [edit for edit in self.edits if start <= edit.start < end]
            self.edits = {edit: node for edit, node in self.edits.items() if edit not in self.absorbed}
        self.edits[Edit(start, start if change.inserts else end, text)] = first

    def finish(self) -> list[Edit]:
        before = {edit: Counter(c for _, c in comments(self.module.text[edit.start : edit.end])) for edit in self.edits}
        after = Counter(comment for edit in self.edits for _, comment in comments(edit.text))
        old = sum(before.values(), Counter[str]())
        if (after - old).keys() & old.keys():
            raise CannotFix("it would repeat a comment")
        edits = []
        for edit, node in self.edits.items():
            lost = before[edit] - after
            after -= before[edit]
            edits += self._with_comments(edit, node, list(lost.elements()))
        if any(first.clashes(second) for first, second in combinations(edits, 2)):
            raise CannotFix("its changes overlap")
        return [*edits, *dict.fromkeys(self.imports)]

    def _with_comments(self, edit: Edit, node: ast.AST, lost: list[str]) -> list[Edit]:
        """Comments that stood in the replaced text go above its statement."""
        if not lost:
            return [edit]
        statement = statement_of(node)
        start = self.module.span(statement)[0]
        if not layout.starts_its_line(self.module, statement):
            raise CannotFix("a comment would have no place to go")
        if edit.text.startswith("else:") and start == edit.start:  # they belong to this arm, not to the one above
            rest = edit.text.removeprefix("else:")
            line_break = rest[: len(rest) - len(rest.lstrip())]
            return [Edit(start, edit.end, "else:" + "".join(line_break + comment for comment in lost) + rest)]
        line_break = self.module.lines.newline(start) + self.module.lines.indentation(start)
        text = "".join(comment + line_break for comment in lost)
        return [Edit(start, edit.end, text + edit.text)] if start == edit.start else [Edit(start, start, text), edit]

    def _expression(self, node: ast.AST, code: Code) -> tuple[str, int, int]:
        """The text, and the span that it replaces."""
        start, end = self.module.span(node)
        chain = [node]
        while isinstance(above := parent(chain[-1]), ast.expr | ast.keyword | ast.comprehension):
            chain.append(above)
        root = chain[-1]
        root_start, root_end = self.module.span(root)
        piece = self._fill(code, node, self.module.lines.position(start)[1] - 1)
        texts = [piece.text, f"({piece.text})"]
        if isinstance(piece.tree, ast.Call) and (kept := layout.with_arguments_in_place(self.module, node, piece.text)):
            texts.insert(0, kept)
        if any(isinstance(above, ast.JoinedStr) for above in ancestors(node)):
            texts += [text.replace('"', "'") for text in texts]
        is_bracketed = _parse_expression(self.module.source(root), False) is None
        options = [(text, start, end) for text in texts]
        source = self.module.text
        is_grouped = (
            root_start < start and source[start - 1] + source[end : end + 1] == "()" and node not in self.copied
        )
        if is_grouped and isinstance(piece.tree, _TIGHT) and not isinstance(node, _TIGHT):
            options.insert(0, (piece.text, start - 1, end + 1))  # the parentheses have done their work
        for text, start, end in options:
            found = _parse_expression(source[root_start:start] + text + source[end:root_end], is_bracketed)
            if found is not None and same_tree(found, root, lambda each: piece.tree if each is node else each):
                self.replaced[node] = piece.tree
                is_glued = source[start - 1 : start].isalnum() and start == root_start
                return " " * is_glued + text, start, end
        raise CannotFix("the replacement would not mean the same in this place")

    def _statements(self, change: Change) -> str:
        module, first = self.module, change.nodes[0]
        indent, newline = layout.indentation(module, first), module.lines.newline(module.span(first)[0])
        code = change.code
        if layout.is_elif(module, first):
            if change.inserts:
                raise CannotFix("nothing can be put before an `elif`")
            code = Code("else:\n    " + code.template.replace("\n", "\n    "), code.holes)
            piece = self._fill(Code(f"if 1:\n    pass\n{code.template}", code.holes), first, len(indent))
            piece = _Piece(piece.text[piece.text.index("else:") :], piece.tree[0].orelse)
        else:
            piece = self._fill(code, first, len(indent))
        is_simple = len(piece.tree) == 1 and not hasattr(piece.tree[0], "body") and not change.inserts
        has_own_lines = layout.starts_its_line(module, first) and layout.ends_its_line(module, change.nodes[-1])
        if not is_simple and not has_own_lines:
            raise CannotFix("the statement shares its line with another")
        kept = [first] if change.inserts else []
        self.replaced.update({node: [] for node in change.nodes} | {first: [*piece.tree, *kept]})
        return piece.text + (newline + indent) * change.inserts

    def _fill(self, code: Code, place: ast.AST, column: int) -> _Piece:
        """The code as text for this place, with as few parentheses around its operands as keep its meaning."""
        is_statement = isinstance(place, ast.stmt)
        skeleton, pieces = self._skeleton(code, place, is_statement)
        indent = layout.indentation(self.module, place) if is_statement else ""
        skeleton = skeleton.replace("\n", self.module.lines.newline(self.module.span(place)[0]) + indent)

        def read(text: str) -> Any:
            if is_statement:
                return _parse_statements(text, indent)
            return _parse_keyword(text) if isinstance(place, ast.keyword) else _parse_expression(text, True)

        intended = read(skeleton)
        optional = [name for name, piece in pieces.items() if isinstance(piece.tree, ast.expr) and not _is_atom(piece)]
        for wrapped in _subsets(optional):
            text = _substitute(skeleton, pieces, wrapped, column)
            found = read(text)
            if found is not None and same_tree(found, intended, lambda each: self._meaning(each, pieces)):
                return _Piece(text, found)
        raise CannotFix("the replacement would not parse as intended")

    def _skeleton(self, code: Code, place: ast.AST, is_statement: bool) -> tuple[str, dict[str, _Piece]]:
        pieces, counts = {}, {}
        for name, hole in code.holes.items():
            if f"${name}" not in code.template:
                continue
            items: Sequence[Any] = [hole] if isinstance(hole, ast.AST | Code) else hole
            if items and isinstance(items[0], ast.stmt):
                pieces[placeholder(name, 0)] = self._copy(items, list(items))
                continue
            if items is hole:
                counts[name] = len(items)
            for index, item in enumerate(items):
                piece = self._nested(item, place) if isinstance(item, Code) else self._copy([item], item)
                pieces[placeholder(name, index)] = piece
        spelling = {}
        for name in sorted(free_names(code.template)):
            spelling[name], needed = spell(self.names, name, place)
            self.imports += [needed] if needed else []
        unit = layout.indent_unit(self.module, place) if is_statement else "    "
        return lay_out(code.template, tuple(counts.items()), tuple(spelling.items()), unit), pieces

    def _nested(self, code: Code, place: ast.AST) -> _Piece:
        name, equals, value = code.template.partition("=")
        if equals and name.isidentifier() and not value.startswith("="):
            inner = self._nested(Code(value, code.holes), place)
            return _Piece(f"{name}={inner.text}", ast.keyword(name, inner.tree))
        anchor = ast.copy_location(ast.Constant(None), place)
        anchor.__dict__["_parent"] = parent(place) if not isinstance(place, ast.stmt) else place
        return self._fill(code, anchor, self.module.lines.position(self.module.span(place)[0])[1] - 1)

    def _copy(self, nodes: Sequence[ast.AST], tree: Any) -> _Piece:
        start, end = self.span(nodes)
        inner: list[Edit] = []
        for edit in reversed([*self.absorbed, *self.edits]):  # outer edits were made last
            is_inside = start <= edit.start < end and edit.end <= end
            if is_inside and not any(
                other.start <= edit.start < other.end and edit.start < edit.end for other in inner
            ):
                inner.append(edit)
        text = apply_edits(self.module.text[start:end], inner, start)
        return _Piece(text, tree, self.module.lines.position(start)[1] - 1, self.module.lines.indentation(start))

    def _meaning(self, node: Any, pieces: dict[str, _Piece]) -> Any:
        """Swaps a placeholder for its operand, and a replaced node for its replacement."""
        if isinstance(node, list):
            return [each for item in node for each in self._expanded(item, pieces)]
        if isinstance(node, ast.Call):  # a list hole may hold keyword arguments
            given = [self._meaning(each, pieces) for each in node.args]
            named = [each for each in given if isinstance(each, ast.keyword)]
            if named:
                return ast.Call(node.func, [each for each in given if each not in named], [*named, *node.keywords])
        if isinstance(node, ast.Name) and node.id in pieces:
            node = pieces[node.id].tree
        return self.replaced.get(node, node) if isinstance(node, ast.expr | ast.keyword) else node

    def _expanded(self, item: Any, pieces: dict[str, _Piece]) -> list[Any]:
        if isinstance(item, ast.Expr) and isinstance(item.value, ast.Name) and item.value.id in pieces:
            tree = pieces[item.value.id].tree
            if isinstance(tree, list):
                return [each for statement in tree for each in self._expanded(statement, pieces)]
        return list(self.replaced.get(item, [item])) if isinstance(item, ast.stmt) else [item]


def _substitute(skeleton: str, pieces: dict[str, _Piece], wrapped: Sequence[str], column: int) -> str:
    text, done = "", 0
    for match in PLACEHOLDER.finditer(skeleton):
        text += skeleton[done : match.start()]
        done, piece = match.end(), pieces[match.group()]
        line_start = max(text.rfind("\n"), text.rfind("\r")) + 1
        here = len(text) - line_start + (0 if line_start else column)
        if isinstance(piece.tree, list):
            indent = text[line_start:] if line_start else piece.indent[:column]
            text += layout.reindent(piece.text, piece.indent, indent)
        else:
            is_wrapped = match.group() in wrapped and not _is_whole_argument(skeleton, *match.span(), piece)
            moved = piece.text if piece.column is None else layout.realign(piece.text, piece.column, here + is_wrapped)
            text += f"({moved})" if is_wrapped else moved
    return text + skeleton[done:]


def _is_whole_argument(skeleton: str, start: int, end: int, piece: _Piece) -> bool:
    """An operand that needs parentheses in one place of a template needs none in such a place."""
    around = skeleton[:start].rstrip()[-1:] + skeleton[end : end + 1]
    return around in ("()", "(,", ",)") and isinstance(piece.tree, _OPERATIONS)


def _subsets(names: list[str]) -> list[Sequence[str]]:
    if len(names) > _MAX_OPERANDS_TRIED:
        return [(), *([name] for name in names), names]
    return [subset for size in range(len(names) + 1) for subset in combinations(names, size)]


def _is_atom(piece: _Piece) -> bool:
    is_tight = isinstance(piece.tree, ast.Name | ast.Starred | ast.Slice | ast.List)
    return is_tight and (piece.text.isidentifier() or not isinstance(piece.tree, ast.Name))


@lru_cache(maxsize=256)  # a rule's skeletons come again and again; nothing changes the trees
def _parse_statements(text: str, indent: str) -> list[ast.stmt] | None:
    try:
        body = parse(f"if 1:\n{indent}{text}" if indent else text).body
    except SyntaxError:
        return None
    return body if not indent else body[0].body if len(body) == 1 else None  # type: ignore[attr-defined]


def _parse_expression(text: str, is_bracketed: bool) -> ast.expr | None:
    match _parse_statements(f"({text})" if is_bracketed else f"_ = {text}", ""):
        case [ast.Expr(value) | ast.Assign([_], value)]:
            return value
    return None


def _parse_keyword(text: str) -> ast.keyword | None:
    call = _parse_expression(f"f({text})", False)
    return call.keywords[0] if isinstance(call, ast.Call) and len(call.keywords) == 1 and not call.args else None
