"""Cuts a project down to the definitions and globals that one function needs, or to the files that a script imports."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.syntax.scopes import bound_name, owner_of, scope_for, scope_of
from torchlift.analysis.syntax.tree import (
    FUNCTIONS,
    LOOPS,
    Module,
    ancestors,
    blocks,
    find,
    last_name,
    module_of,
    parent,
    remembered,
    walk,
)
from torchlift.rewrite.edits import Edit, apply_edits
from torchlift.source.cells import is_notebook
from torchlift.source.lines import LINE_END
from torchlift.source.parsing import ASYNC_NAME, mask_old_syntax
from torchlift.verify.changes.blanking import blanking_edits, misplaced_futures
from torchlift.verify.changes.units import header

_STARTS_WORK = frozenset("train fit run main start test evaluate serve mainloop launch backward step".split())
_COMPILER_SETTINGS = "torch._dynamo.config"
_REGISTERS_OPERATORS = ("torch.library", "load_library", "custom_op", "cpp_extension")


class Slice:
    """The kept top-level statements of each module."""

    def __init__(self, inference: Inference) -> None:
        self.inference = inference
        self.project = inference.project
        self.kept: dict[Path, set[ast.AST]] = defaultdict(set)
        #: Where each importable top-level name lives, without its suffix.
        self.top_level: dict[str, Path] = {}
        #: The files that are kept as they stand.
        self._whole: set[Path] = set()
        self._needed: set[tuple[Path, str]] = set()
        self._registering: set[Path] = set()
        self._pending: list[tuple[Path, str]] = []

    def include(self, module: Module, names: Iterable[str] = (), nodes: Iterable[ast.AST] = ()) -> None:
        """Adds these globals, and all that these nodes refer to."""
        self.kept.setdefault(module.path, set())
        self._pending += [(module.path, name) for name in (*names, _COMPILER_SETTINGS)]
        for node in nodes:
            self._read(module, node)
        while self._pending:
            wanted = self._pending.pop()
            if wanted not in self._needed:
                self._needed.add(wanted)
                self._define(*wanted)

    def include_whole(self, module: Module) -> None:
        """Adds all of this file, and all of those that importing it runs."""
        pending = [module]
        while pending:
            module = pending.pop()
            if module.path not in self._whole:
                self._whole.add(module.path)
                self.kept.setdefault(module.path, set())
                packages = (folder / "__init__.py" for folder in module.path.parents)
                found = (self._locate(module, name, level) for name, level in _imported_names(module))
                paths = [*found, *takewhile(self.project.sources.paths.__contains__, packages)]
                pending += filter(None, map(self.project.module, paths))

    def text(self, path: Path, extra: Sequence[Edit] = ()) -> str:
        """The module with every other statement blanked, and each line where it was."""
        module = self.project.module(path)
        if module is None:
            return ""
        is_whole = path in self._whole
        blanked = list(misplaced_futures(module) if is_whole else blanking_edits(module, self.kept[path]))
        marks = [edit for edit in extra if not any(each.start <= edit.start < each.end for each in blanked)]
        source = apply_edits(_runnable_text(module.tree), [*blanked, *marks])
        return LINE_END.sub("\n", with_async_renamed(source))

    def unneeded(self, path: Path) -> set[str]:
        """The names of the top-level functions and classes that are left out."""
        definitions = [
            each for each in self.project.load(path).tree.body if isinstance(each, (ast.ClassDef, *FUNCTIONS))
        ]
        return {each.name for each in definitions} - {each.name for each in definitions if each in self.kept[path]}

    def import_name(self, path: Path) -> str:
        """The name under which the file's own imports work."""
        sources, module = self.project.sources, self.project.module(path)
        levels = max((each.level for each in module.nodes(ast.ImportFrom)), default=0) if module else 0
        stem = path.parent if path.name == "__init__.py" else path.with_suffix("")
        is_module = path.suffix == ".py"
        if not is_module:  # it may share its stem with a module, and is in no package
            stem = path if is_notebook(path) else path / f"{path.stem}_script"
        top = stem
        while is_module and (
            top.parent / "__init__.py" in sources.paths
            or len(path.relative_to(top).parts if top != stem else ()) < levels
        ):
            if top == sources.root or not top.parent.is_relative_to(sources.root):
                break
            top = top.parent
        name = next(
            (known for known, place in self.top_level.items() if place == top), f"{top.name}_".replace(".", "_")
        )
        self.top_level.setdefault(name, top)
        return ".".join([name, *stem.relative_to(top).parts])

    def _define(self, path: Path, name: str) -> None:
        module = self.project.module(path)
        self.kept.setdefault(path, set())
        if module is None:
            return
        for statement in _statements_about(self.inference, module).get(name, ()):
            self._keep(module, statement, name)
        if name not in scope_for(module.tree).bindings and name != _COMPILER_SETTINGS:
            for star in scope_for(module.tree).bindings.get("*", ()):
                self._keep(module, parent(star) or star, name)

    def _keep(self, module: Module, statement: ast.AST, name: str) -> None:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            self._follow_import(module, statement, name)
        for node in (statement, *ancestors(statement)):
            if node in self.kept[module.path] or isinstance(node, ast.Module):
                break
            self.kept[module.path].add(node)
            parts = [node] if node is statement else header(node) if isinstance(node, ast.stmt) else []
            for part in (each for item in parts for each in (item if isinstance(item, list) else [item])):
                if isinstance(part, ast.AST):
                    self._read(module, part)

    def _read(self, module: Module, root: ast.AST) -> None:
        for node in walk(root):
            if isinstance(node, ast.Name) and (
                isinstance(node.ctx, ast.Load) or isinstance(parent(node), ast.AugAssign)
            ):
                owner = owner_of(node)
                if owner is None or owner.outer is None or isinstance(owner.node, ast.ClassDef):
                    self._pending.append((module.path, node.id))
            elif isinstance(node, ast.Attribute):
                origins = self.inference.names.origins(node.value)
                self._pending += [(origin, node.attr) for origin in origins if isinstance(origin, Path)]
                if node.attr in ("ops", "library") and origins == ["torch"] and module.path not in self._registering:
                    self._keep_registrations(module)
            elif isinstance(node, ast.Import | ast.ImportFrom) and node is not root:
                for alias in node.names:
                    self._follow_import(module, node, bound_name(alias) or "")

    def _keep_registrations(self, module: Module) -> None:
        """An operator is defined by statements that nothing refers to."""
        self._registering.add(module.path)
        for statement in _top_level(module.tree):
            is_import = isinstance(statement, ast.Import | ast.ImportFrom)
            if is_import or any(sign in module.source(statement) for sign in _REGISTERS_OPERATORS):
                names = [name for name in _bound_by(statement) if name != "*"] or [""]
                self._pending += [(module.path, name) for name in names]
                self._keep(module, statement, names[0])

    def _follow_import(self, module: Module, statement: ast.Import | ast.ImportFrom, name: str) -> None:
        for alias in statement.names:
            if bound_name(alias) not in (name, "*"):
                continue
            if isinstance(statement, ast.Import):
                self._locate(module, alias.name, 0)
                continue
            member = name if alias.name == "*" else alias.name
            if source := self._locate(module, statement.module or "", statement.level):
                self._pending.append((source, member))
                self._locate(module, ".".join(filter(None, [statement.module, member])), statement.level)

    def _locate(self, module: Module, name: str, level: int) -> Path | None:
        found = self.project.sources.locate(module.path, name, level)
        if found is None:
            return None
        is_first_visit = found not in self.kept
        self.kept.setdefault(found, set())
        if not level:
            stem = (
                found.parent
                if found.name == "__init__.py"
                else found.with_suffix("")
                if found.suffix == ".py"
                else found
            )
            self.top_level.setdefault(name.partition(".")[0], [stem, *stem.parents][name.count(".")])
        other = self.project.module(found)
        if other is not None and is_first_visit and any(sign in other.text for sign in _REGISTERS_OPERATORS):
            self._keep_registrations(other)
        return found


def _imported_names(module: Module) -> Iterator[tuple[str, int]]:
    """Each module that an import statement may mean, with its level."""
    for plain in module.nodes(ast.Import):
        yield from ((alias.name, 0) for alias in plain.names)
    for taken in module.nodes(ast.ImportFrom):
        yield taken.module or "", taken.level
        yield from ((".".join(filter(None, [taken.module, alias.name])), taken.level) for alias in taken.names)


@remembered
def _runnable_text(tree: ast.Module) -> str:
    module = module_of(tree)
    return mask_old_syntax(module.text) if _needs_mask(module) else module.text


def with_async_renamed(source: str) -> str:
    """The keyword that only an old Python could read, under its present name."""
    return source.replace(ASYNC_NAME, "non_blocking")


def _needs_mask(module: Module) -> bool:
    """Whether the file parsed only with `async` masked."""
    named: list[ast.keyword | ast.arg] = [*module.nodes(ast.keyword), *module.nodes(ast.arg)]
    return any(each.arg == ASYNC_NAME for each in named)


def _top_level(node: ast.AST) -> Iterator[ast.stmt]:
    """The statements that can be kept one by one. A loop is kept whole or not at all."""
    for statement in (each for block in blocks(node) for each in block):
        if blocks(statement) and not isinstance(statement, (ast.ClassDef, *FUNCTIONS, *LOOPS)):
            yield from _top_level(statement)
        else:
            yield statement


def _bound_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, (ast.ClassDef, *FUNCTIONS)):
        return [statement.name]
    return [name for node in walk(statement) if (name := bound_name(node)) and scope_of(node).outer is None]


def _root_name(node: ast.AST) -> str | None:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def _statements_about(inference: Inference, module: Module) -> dict[str, list[ast.stmt]]:
    """The statements that bind each global, or configure the object that it holds."""
    found: dict[str, list[ast.stmt]] | None = module.tree.__dict__.get("_statements_about")
    if found is None:
        found = module.tree.__dict__["_statements_about"] = defaultdict(list)
        for statement in _top_level(module.tree):
            if not _starts_work(inference, statement):
                for name in {*_bound_by(statement), *_configured_by(inference, statement)}:
                    found[name].append(statement)
    return found


def _configured_by(inference: Inference, statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, (ast.ClassDef, *FUNCTIONS)):
        targets: list[ast.expr] = statement.decorator_list  # `@registry.register`
    else:
        targets = [each for each in find(statement, ast.expr) if isinstance(getattr(each, "ctx", None), ast.Store)]
        targets += [each.value for each in find(statement, ast.Expr) if isinstance(each.value, ast.Call)]
        targets += [
            each
            for each in find(statement, ast.Call)
            if last_name(each.func) in ("add_argument_group", "add_mutually_exclusive_group")
        ]
    for target in targets:
        called = target.func if isinstance(target, ast.Call) else target
        is_ours = not isinstance(called, ast.Name) and not inference.names.resolve(getattr(called, "value", called))
        if (inference.names.resolve(called) or "").startswith(_COMPILER_SETTINGS):
            yield _COMPILER_SETTINGS
        if is_ours and (name := _root_name(target)):
            yield name
        if isinstance(called, ast.Attribute) and called.attr == "add_argument":  # through a group, perhaps
            parsers = (_root_name(each) for each in module_of(statement).attributes.get("parse_args", ()))
            yield from filter(None, parsers)


def _starts_work(inference: Inference, statement: ast.stmt) -> bool:
    if isinstance(statement, (ast.ClassDef, *FUNCTIONS)):
        return False
    calls = list(find(statement, ast.Call))
    if isinstance(statement, LOOPS):  # only a loop that fills a table
        is_plain = (inference.names.resolve(c.func) or last_name(c.func) in ("append", "items", "add") for c in calls)
        return isinstance(statement, ast.While) or not all(is_plain)
    callees = (inference.call_graph.callee(call) for call in calls)
    is_named_so = any(last_name(call.func) in _STARTS_WORK for call in calls)
    return is_named_so or any(is_training_loop(callee) for callee in callees if callee)


def is_training_loop(node: ast.AST) -> bool:
    loops = (each for each in walk(node) if isinstance(each, LOOPS))
    return any(last_name(call.func) in ("backward", "step") for loop in loops for call in find(loop, ast.Call))
