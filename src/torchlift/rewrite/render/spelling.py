"""Decides what each name in a template means, and how the file can write it."""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from torchlift.analysis.project.names import Names
from torchlift.analysis.syntax.flow import bindings_of, dominates
from torchlift.analysis.syntax.scopes import Scope, scope_of
from torchlift.analysis.syntax.tree import (
    Module,
    block_of,
    find,
    function_of,
    parent,
    position,
    statement_of,
)
from torchlift.rewrite.changes import CannotFix, Change
from torchlift.rewrite.edits import Edit
from torchlift.rewrite.render import imports, packages
from torchlift.rewrite.render.templates import bound_names

_USUAL_ALIASES = {"numpy": "np"}


class Speller:
    """Spells the names in the templates of one fix."""

    def __init__(
        self, names: Names, module: Module, changes: Sequence[Change], declared: Sequence[str], is_grouped: bool
    ) -> None:
        self._names = names
        self._module = module
        self._changes = changes
        self._certain_modules = [*packages.USUAL_MODULES, *declared]
        self._is_grouped = is_grouped
        #: The imports that the spellings so far rely on.
        self.new_imports: list[Edit] = []

    def spell(self, name: str, place: ast.AST) -> str:
        """How to write a dotted name at this place. Raises CannotFix where it would be undefined or something else."""
        root = name.partition(".")[0]
        if known := packages.module_among(name, self._certain_modules):
            return self._through_module(name, known, place)
        if hasattr(builtins, root):
            if scope_of(place).owner(root) is not None:
                raise CannotFix(f"the builtin `{root}` is shadowed here")
            return name
        if root.startswith("__") or root in self._bound_by_fix:
            return name
        is_taken = self._is_taken(root, place)
        in_project = packages.project_module(name, self._names.project.sources, self._module.path)
        found = in_project or packages.installed_module(name)
        if found is None:
            return name if is_taken else self._without_module(name, place)
        if is_taken and self._means_variable(name, found, place, is_standard=not in_project and _is_standard(root)):
            return name
        return self._through_module(name, found, place)

    @cached_property
    def _bound_by_fix(self) -> set[str]:
        return {name for change in self._changes for name in bound_names(change)}

    def _is_taken(self, root: str, place: ast.AST) -> bool:
        """Whether the place has a variable of this name that is not the module of this name."""
        owner = scope_of(place).owner(root)
        if owner is not None:
            return self._imported_as(owner, root) != root
        if origins := self._names.from_stars(self._module, root):
            return root not in origins and self._locate(root) not in origins
        # After `from pylab import *`, a `random` that the file reads may be anything.
        has_outside_star = any(isinstance(source, str) for source in self._names.star_sources(self._module))
        return has_outside_star and root not in packages.USUAL_MODULES and self._is_read_unbound(root)

    def _is_read_unbound(self, root: str) -> bool:
        return any(scope_of(each).owner(root) is None for each in self._module.names.get(root, ()))

    def _means_variable(self, name: str, module: str, place: ast.AST, is_standard: bool) -> bool:
        """A rule may write a variable's name into its template, and tensors are called `signal` or `chunk`."""
        if "." not in name:
            return True
        if is_standard:
            return "." not in module and not packages.is_standard_member(name)
        replaced = (node for change in self._changes for node in change.nodes)
        return "." not in module and any(each.id == module for node in replaced for each in find(node, ast.Name))

    def _without_module(self, name: str, place: ast.AST) -> str:
        if spelled := self._through_import(name, "", place):
            return spelled
        root = name.partition(".")[0]
        # Another fix of the group may define it, or the file already counts on getting it from somewhere.
        if self._is_grouped or self._is_read_unbound(root):
            return name
        raise CannotFix(
            f"`{root}` is not defined here, and is no installed module; a rule names such a module in `Fix.modules`"
        )

    def _through_module(self, name: str, module: str, place: ast.AST) -> str:
        if spelled := self._through_import(name, module, place):
            return spelled
        root = name.partition(".")[0]
        alias = _USUAL_ALIASES.get(root, root) if module == root else root
        self._require_importable(module, alias, place)
        statement = f"import {module}" if alias == root else f"import {module} as {alias}"
        self.new_imports.append(imports.added(self._module, statement, root, place))
        return alias + name[len(root) :]

    def _require_importable(self, module: str, alias: str, place: ast.AST) -> None:
        root = module.partition(".")[0]
        owner = scope_of(place).owner(alias)
        if owner is None:
            is_free = alias != root or not self._is_taken(alias, place)
        else:
            is_free = owner.outer is None and self._imported_as(owner, alias) == root
        if not is_free:
            raise CannotFix(f"the name `{alias}` means something else here")
        if self._locate(module) == self._module.path:
            raise CannotFix(f"`{module}` would have to import itself")
        if not _is_standard(root) and imports.is_optional(self._module, root):
            raise CannotFix(f"this file imports `{root}` only in places, so a new import could stop it from loading")

    def _through_import(self, name: str, module: str, place: ast.AST) -> str | None:
        """By the import that leads furthest. `import scipy` alone does not lead to `scipy.special`."""
        visible = self._visible_imports(name, place)
        if not visible:
            return None
        longest = max(visible, key=len)
        if len(longest) < len(module) and not self._is_loaded(module, place):
            return None
        return visible[longest] + name[len(longest) :]

    def _visible_imports(self, name: str, place: ast.AST) -> dict[str, str]:
        """What this place calls the dotted name, or each package that leads to it."""
        found: dict[str, str] = {}
        scope, wanted = scope_of(place), packages.prefixes(name)
        current: Scope | None = scope
        while current is not None:
            for local, bindings in current.imports.items():
                meaning = self._imported_as(current, local)
                if meaning in wanted and scope.owner(local) is current:
                    if any(_has_run(each, place) for each in bindings):
                        found.setdefault(meaning, local)
            current = current.outer
        return found

    def _is_loaded(self, module: str, place: ast.AST) -> bool:
        loading = (alias for alias in self._module.nodes(ast.alias) if module in packages.prefixes(_full_name(alias)))
        return any(_has_run(alias, place) for alias in loading)

    def _imported_as(self, scope: Scope, local: str) -> str | None:
        """The dotted name that the scope's variable always stands for, in the project or outside it."""
        if outside := self._names.imported(scope, local):
            return outside
        written = {_bound_to(each) for each in scope.all_bindings(local)}
        only = written.pop() if len(written) == 1 else None
        # A file of the project that is called `math.py` is not what a template means by `math`.
        return None if only and packages.module_among(only, packages.USUAL_MODULES) else only

    def _locate(self, module: str) -> Path | None:
        return self._names.project.sources.locate(self._module.path, module)


def _is_standard(root: str) -> bool:
    return root in sys.stdlib_module_names


def _full_name(alias: ast.alias) -> str:
    statement = parent(alias)
    if isinstance(statement, ast.ImportFrom):
        return "." * statement.level + f"{statement.module or ''}.{alias.name}"
    return alias.name


def _bound_to(binding: ast.AST) -> str | None:
    if not isinstance(binding, ast.alias):
        return None
    if isinstance(parent(binding), ast.Import) and not binding.asname:
        return binding.name.partition(".")[0]
    return _full_name(binding)


def _has_run(alias: ast.AST, place: ast.AST) -> bool:
    statement = parent(alias)
    assert statement is not None
    if dominates(statement, place):
        return True
    holder = parent(statement)
    is_plain = isinstance(holder, ast.Module | ast.Try)
    if isinstance(holder, ast.If) and isinstance(parent(holder), ast.Module):
        return _is_relied_on(block_of(statement_of(alias)), place)
    return is_plain and (position(statement) < position(place) or scope_of(place).outer is not None)


def _is_relied_on(block: list[ast.stmt], place: ast.AST) -> bool:
    """Whether the place's function already needs a name that this block alone binds, as under `if has_torch():`."""
    function = function_of(place)
    names = (name for statement in function.body for name in find(statement, ast.Name)) if function else ()
    # An annotation may name what only a type checker imports.
    run = (name for name in names if not isinstance(statement_of(name), ast.AnnAssign))
    return any((bound := bindings_of(name)) and all(parent(each) in block for each in bound) for name in run)
