"""Turns a fix into text edits, and proves by parsing that they say what the rule meant."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from torchlift.analysis.project.names import Names
from torchlift.analysis.syntax.linking import link
from torchlift.analysis.syntax.tree import Module, contains, frames, parent, same_tree, statement_of
from torchlift.rewrite.changes import CannotFix, Change, Code
from torchlift.rewrite.edits import Edit, apply_edits
from torchlift.rewrite.render import layout
from torchlift.rewrite.render.effects import check_effects, operands
from torchlift.rewrite.render.placeholders import Piece, parenthesisations, placeholder, substitute
from torchlift.rewrite.render.snippets import parse_expression, parse_keyword, parse_statements
from torchlift.rewrite.render.spelling import Speller
from torchlift.rewrite.render.templates import free_names, keyword_argument, lay_out
from torchlift.source.lexing import comments

_TIGHT = (ast.Call, ast.Name, ast.Attribute, ast.Subscript)


def render(
    names: Names, module: Module, changes: Sequence[Change], modules: Sequence[str] = (), is_grouped: bool = False
) -> list[Edit]:
    """Raises CannotFix. `modules` are those that the fix declares; `is_grouped` says that other fixes go with it."""
    # Two parts of a rule may arrive at the same change.
    changes = list({(change.nodes[0], change.inserts, change.code.template): change for change in changes}.values())
    check_effects(names, changes)
    copied = {node for change in changes for node in operands(change.code) if node not in change.nodes}
    renderer = _Renderer(Speller(names, module, changes, modules, is_grouped), module, copied)
    # Inner changes go first, so that an outer one copies their result.
    moved = [node for change in changes if change.moves for node in operands(change.code)]

    def turn(change: Change) -> tuple[bool, bool, tuple[int, bool, bool]]:
        is_within_moved = any(each is not change.nodes[0] and contains(each, change.nodes[0]) for each in moved)
        return not is_within_moved, not change.moves, renderer.length(change)

    for change in sorted(changes, key=turn):
        renderer.add(change)
    return renderer.finish()


class _Renderer:
    def __init__(self, speller: Speller, module: Module, copied: set[ast.AST]) -> None:
        self.speller = speller
        self.copied = copied
        self.module = module
        self.edits: dict[Edit, ast.AST] = {}
        #: Edits inside a later one, which still apply wherever their text is copied to.
        self.absorbed: list[Edit] = []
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
        if change.decorates and isinstance(first, ast.FunctionDef):
            lines = self.module.lines
            start = lines.offset(first.lineno, first.col_offset)
            text = f"@{self._nested(change.code, first).text}{lines.newline(start)}{lines.indentation(start)}"
        elif isinstance(first, ast.stmt):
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
        return [*edits, *dict.fromkeys(self.speller.new_imports)]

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
        piece = self._fill(code, node, self.module.lines.position(start)[1] - 1)
        if self._fits_anywhere(piece, node):
            self.replaced[node] = piece.tree
            return piece.text, start, end
        root = node
        while isinstance(above := parent(root), ast.expr | ast.keyword | ast.comprehension):
            root = above
        root_start, root_end = self.module.span(root)
        texts = [piece.text, f"({piece.text})"]
        if isinstance(piece.tree, ast.Call) and (kept := layout.with_arguments_in_place(self.module, node, piece.text)):
            texts.insert(0, kept)
        is_bracketed = parse_expression(self.module.source(root), False) is None
        options = [(text, start, end) for text in texts]
        source = self.module.text
        is_grouped = (
            root_start < start and source[start - 1] + source[end : end + 1] == "()" and node not in self.copied
        )
        if is_grouped and isinstance(piece.tree, _TIGHT) and not isinstance(node, _TIGHT):
            options.insert(0, (piece.text, start - 1, end + 1))  # the parentheses have done their work
        for text, start, end in options:
            found = parse_expression(source[root_start:start] + text + source[end:root_end], is_bracketed)
            if found is not None and same_tree(found, root, lambda each: piece.tree if each is node else each):
                self.replaced[node] = piece.tree
                is_glued = source[start - 1 : start].isalnum() and start == root_start
                return (f" {text}" if is_glued else text), start, end
        raise CannotFix("the replacement would not mean the same in this place")

    def _fits_anywhere(self, piece: Piece, node: ast.AST) -> bool:
        """A name, call, attribute or subscript can stand for another, so what is around it need not be parsed."""
        if not (isinstance(node, _TIGHT) and isinstance(piece.tree, _TIGHT)) or node.lineno != node.end_lineno:
            return False
        start, end = self.module.span(node)
        neighbours = self.module.text[start - 1 : start] + self.module.text[end : end + 1]
        is_apart = not re.search(r"[\w\"']", neighbours) and not re.search(r"[\r\n#]", piece.text)
        return is_apart and not any(isinstance(above, ast.JoinedStr | ast.match_case) for above in frames(node))

    def _statements(self, change: Change) -> str:
        module, first = self.module, change.nodes[0]
        indent, newline = layout.indentation(module, first), module.lines.newline(module.span(first)[0])
        code = change.code
        if layout.is_elif(module, first):
            if change.inserts:
                raise CannotFix("nothing can be put before an `elif`")
            code = Code("else:\n    " + code.template.replace("\n", "\n    "), code.holes)
            piece = self._fill(Code(f"if 1:\n    pass\n{code.template}", code.holes), first, len(indent))
            piece = Piece(piece.text[piece.text.index("else:") :], piece.tree[0].orelse)
        else:
            piece = self._fill(code, first, len(indent))
        is_simple = len(piece.tree) == 1 and not hasattr(piece.tree[0], "body") and not change.inserts
        has_own_lines = layout.starts_its_line(module, first) and layout.ends_its_line(module, change.nodes[-1])
        if not is_simple and not has_own_lines:
            raise CannotFix("the statement shares its line with another")
        kept = [first] if change.inserts else []
        self.replaced.update({node: [] for node in change.nodes} | {first: [*piece.tree, *kept]})
        return piece.text + newline + indent if change.inserts else piece.text

    def _fill(self, code: Code, place: ast.AST, column: int) -> Piece:
        """The code as text for this place, with as few parentheses around its operands as keep its meaning."""
        is_statement = isinstance(place, ast.stmt)
        skeleton, pieces = self._skeleton(code, place, is_statement)
        indent = layout.indentation(self.module, place) if is_statement else ""
        skeleton = skeleton.replace("\n", self.module.lines.newline(self.module.span(place)[0]) + indent)

        def read(text: str) -> Any:
            if is_statement:
                return parse_statements(text, indent)
            return parse_keyword(text) if isinstance(place, ast.keyword) else parse_expression(text, True)

        intended = read(skeleton)
        for wrapped in parenthesisations(pieces):
            text = substitute(skeleton, pieces, wrapped, column)
            found = read(text)
            if found is not None and same_tree(found, intended, lambda each: self._meaning(each, pieces)):
                return Piece(text, found)
        raise CannotFix("the replacement would not parse as intended")

    def _skeleton(self, code: Code, place: ast.AST, is_statement: bool) -> tuple[str, dict[str, Piece]]:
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
        spelling = tuple((name, self.speller.spell(name, place)) for name in sorted(free_names(code.template)))
        unit = layout.indent_unit(self.module, place) if is_statement else "    "
        skeleton = lay_out(code.template, tuple(counts.items()), spelling, unit)
        return layout.with_quotes_of(self.module, place, skeleton), pieces

    def _nested(self, code: Code, place: ast.AST) -> Piece:
        if argument := keyword_argument(code):
            name, value = argument
            inner = self._nested(value, place)
            return Piece(f"{name}={inner.text}", ast.keyword(name, inner.tree))
        anchor = ast.copy_location(ast.Constant(None), place)
        link(anchor, place if isinstance(place, ast.stmt) else parent(place))
        return self._fill(code, anchor, self.module.lines.position(self.module.span(place)[0])[1] - 1)

    def _copy(self, nodes: Sequence[ast.AST], tree: Any) -> Piece:
        start, end = self.span(nodes)
        inner: list[Edit] = []
        for edit in reversed([*self.absorbed, *self.edits]):  # outer edits were made last
            is_inside = start <= edit.start < end and edit.end <= end
            if is_inside and not any(
                other.start <= edit.start < other.end and edit.start < edit.end for other in inner
            ):
                inner.append(edit)
        text = apply_edits(self.module.text[start:end], inner, start)
        return Piece(text, tree, self.module.lines.position(start)[1] - 1, self.module.lines.indentation(start))

    def _meaning(self, node: Any, pieces: dict[str, Piece]) -> Any:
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

    def _expanded(self, item: Any, pieces: dict[str, Piece]) -> list[Any]:
        if isinstance(item, ast.Expr) and isinstance(item.value, ast.Name) and item.value.id in pieces:
            tree = pieces[item.value.id].tree
            if isinstance(tree, list):
                return [each for statement in tree for each in self._expanded(statement, pieces)]
        return list(self.replaced.get(item, [item])) if isinstance(item, ast.stmt) else [item]
