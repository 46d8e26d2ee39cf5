"""What a name refers to, through aliases and across the project's files."""

from __future__ import annotations

import ast
import builtins
from pathlib import Path

from torchlift.analysis.libraries.torch_names import SAME_AS, STAR_EXPORTS
from torchlift.analysis.project.files import Project
from torchlift.analysis.project.spellings import Renames, renames_in, spellings
from torchlift.analysis.syntax.crowds import MAX_BINDINGS
from torchlift.analysis.syntax.flow import assigned_value, bindings_of
from torchlift.analysis.syntax.scopes import Scope, owner_of, scope_for
from torchlift.analysis.syntax.tree import Module, literal, module_of, parent

#: A dotted name from outside the project, a project module or package, or a binding in the project.
Origin = str | Path | ast.AST
_UNRESOLVED = "?"


class Names:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._origins: dict[ast.AST, list[Origin]] = {}
        self._renames: dict[Module, list[Renames]] = {}
        self._spellings: dict[tuple[Module, frozenset[str]], frozenset[str]] = {}
        self._followed: dict[tuple[ast.AST, ...], list[Origin]] = {}
        self._imports: dict[tuple[Scope, str], str | None] = {}
        self._builtins: set[tuple[Module, str]] = set()
        self._members: dict[tuple[Path, str], list[Origin]] = {}

    def resolve(self, node: ast.AST) -> str | None:
        """The one outside name that this expression stands for, such as `torch.nn.Linear` or `builtins.len`."""
        found = self.origins(node)
        only = found[0] if found and found.count(found[0]) == len(found) else None
        return only if isinstance(only, str) and not only.startswith(_UNRESOLVED) else None

    def spellings(self, module: Module, words: frozenset[str]) -> frozenset[str]:
        """The words, and the last names that may stand for one of them in this file."""
        if (module, words) not in self._spellings:
            if module not in self._renames:
                self._renames[module] = [renames_in(module.tree), self.project.sources.imported_renames(module.path)]
            self._spellings[module, words] = spellings(words, self._renames[module])
        return self._spellings[module, words]

    def origins(self, node: ast.AST) -> list[Origin]:
        """Everything a name or attribute chain may be. Empty where that depends on a value."""
        if type(node) is not ast.Name and type(node) is not ast.Attribute:
            return []
        found = self._origins.get(node)
        if found is None:
            self._origins[node] = []  # a cycle of aliases resolves to nothing
            found = self._origins[node] = self._name(node) if isinstance(node, ast.Name) else self._attribute(node)
        return found

    def follow(self, binding: ast.AST) -> list[Origin]:
        """Looks through an import, or an assignment that only renames a module, class or outside name."""
        if isinstance(binding, ast.alias):
            found = self._origins.get(binding) or self._imported(binding)
            if len(found) == 1 and isinstance(found[0], str) and found != [_UNRESOLVED]:  # no cycle can change that
                self._origins[binding] = found
            return found
        value = assigned_value(binding)
        found = self.origins(value) if value is not None else []
        is_rename = found and not any(isinstance(origin, ast.Name | ast.arg) for origin in found)
        return found if is_rename else [binding]

    def imported(self, scope: Scope | None, name: str) -> str | None:
        """The outside name that the scope's variable always stands for, however often it is imported."""
        if scope is None or name not in scope.imports:
            return None
        if (scope, name) not in self._imports:
            self._imports[scope, name] = None
            origins = {origin for binding in scope.all_bindings(name) for origin in self.follow(binding)}
            if len(origins) == 1 and isinstance(only := origins.pop(), str) and only != _UNRESOLVED:
                self._imports[scope, name] = only
        return self._imports[scope, name]

    def member(self, path: Path, name: str) -> list[Origin]:
        """What `name` is in a project module or package."""
        key = path, name
        if key not in self._members:
            self._members[key] = []
            self._members[key] = self._member(path, name)
        return self._members[key]

    def star_sources(self, module: Module) -> list[Path | str]:
        """The modules that this one imports with `*`, the last first."""
        stars = [parent(alias) for alias in scope_for(module.tree).bindings.get("*", ())]
        return [self.imported_from(star) for star in reversed(stars) if isinstance(star, ast.ImportFrom)]

    def imported_from(self, statement: ast.ImportFrom) -> Path | str:
        name = statement.module or ""
        found = self.project.sources.locate(module_of(statement).path, name, statement.level)
        if found is not None:
            return found
        return _UNRESOLVED + name if statement.level else name

    def from_stars(self, module: Module, name: str) -> list[Origin]:
        for source in self.star_sources(module):
            if isinstance(source, str):
                if name in STAR_EXPORTS.get(source, ()):
                    return [_canonical(f"{source}.{name}")]
            elif self._exports(source, name) and (found := self.member(source, name)):
                return found
        return []

    def _name(self, node: ast.Name) -> list[Origin]:
        if outside := self.imported(owner_of(node), node.id):
            return [outside]
        if len(reaching := bindings_of(node)) > MAX_BINDINGS:
            return []
        if bindings := tuple(reaching):
            if bindings not in self._followed:
                self._followed[bindings] = [origin for binding in bindings for origin in self.follow(binding)]
            return self._followed[bindings]
        key = module_of(node), node.id
        found = [] if key in self._builtins else self.from_stars(*key)
        if found or not hasattr(builtins, node.id):
            return found
        self._builtins.add(key)  # or each `len` and `range` would be searched for behind every star import
        return [f"builtins.{node.id}"]

    def _attribute(self, node: ast.Attribute) -> list[Origin]:
        found: list[Origin] = []
        for origin in self.origins(node.value):
            if isinstance(origin, ast.AST):
                return []
            found += self._step(origin, node.attr)
        return found

    def _step(self, origin: str | Path, name: str) -> list[Origin]:
        return [_canonical(f"{origin}.{name}")] if isinstance(origin, str) else self.member(origin, name)

    def _imported(self, alias: ast.alias) -> list[Origin]:
        statement = parent(alias)
        if isinstance(statement, ast.ImportFrom):
            return self._step(self.imported_from(statement), alias.name) or [_UNRESOLVED]
        name = alias.name if alias.asname else alias.name.partition(".")[0]
        return [self.project.sources.locate(module_of(alias).path, name) or _canonical(name)]

    def _member(self, path: Path, name: str) -> list[Origin]:
        found: list[Origin] = []
        if module := self.project.module(path):
            bindings = scope_for(module.tree).all_bindings(name)
            found = [origin for binding in bindings for origin in self.follow(binding)]
            found = found or self.from_stars(module, name)
        folder = path.parent if path.name == "__init__.py" else path
        if found in ([], [_UNRESOLVED]) and (submodule := self.project.sources.submodule(folder, name)):
            return [submodule]
        return found

    def _exports(self, path: Path, name: str) -> bool:
        if not self.project.sources.may_export(path, name):
            return False
        module = self.project.module(path)
        listed = listed_exports(module) if module else None
        return name in listed if listed is not None else not name.startswith("_")


def listed_exports(module: Module) -> list[str] | None:
    """The module's `__all__`, where it is one plain list."""
    bindings = scope_for(module.tree).bindings.get("__all__", [])
    value = assigned_value(bindings[0]) if len(bindings) == 1 else None
    return [literal(item) for item in value.elts] if isinstance(value, ast.List | ast.Tuple) else None


def _canonical(name: str) -> str:
    return SAME_AS.get(name, name)
