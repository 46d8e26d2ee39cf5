"""Whether a file is Python 2, by its own signs and those of the files that run with it."""

from __future__ import annotations

import ast
import re
from functools import cached_property, lru_cache
from pathlib import Path

from torchlift.analysis.project.files import Sources
from torchlift.analysis.project.python2.guards import is_guarded, knows_both
from torchlift.analysis.project.python2.signs import (
    HINT,
    Signs,
    needs_python3,
    signs_in,
    signs_of_python2,
    suggests_python3,
)
from torchlift.analysis.project.sightings import anchor_of
from torchlift.analysis.syntax.scopes import owner_of
from torchlift.analysis.syntax.tree import Module, dotted, last_name, parent, walk
from torchlift.analysis.values import Certainty
from torchlift.source.lexing import code_only
from torchlift.source.parsing import conversion_behind, conversion_of, parse
from torchlift.source.python2.conversion import Conversion, Form, Splice
from torchlift.source.tracking import follow

#: Python 3 parses these, and does something else: `print >>f, x`, `print (a) % b`, `print(a),` and a bare `print`.
#: From 3.14 on, `except E, e` is among them.
_PARSED_OTHERWISE = r"(?m)(?:^|[:;])[ \t]*print\b(?![ \t]*(?:=|\((?:[^()]|\([^()]*\))*\)[ \t\r]*$))|\bexcept\b[^:(]*,"
_NEW_BUILTINS = r"from (?:builtins|future_builtins|six\.moves) import \*"
_NO_MODULE = r"ModuleNotFoundError: No module named '(\w+)"
#: What was lazy in Python 2 already, with the name that it has now.
_LAZY_NAME = re.compile(r"\b(?:x(range)|i(zip|map|filter)|(?:iter|view)(items|keys|values))\b")
_ENDS_IN_LAZY_NAME = re.compile(f"{_LAZY_NAME.pattern}$")
_INDENT = r"(?m)^[ \t]+"
_SCRIPT = r"""__name__\s*==\s*['"]__main__"""


class Python2:
    """What is known of one file. It goes by the texts as they were, so converting a file does not change it."""

    def __init__(self, sources: Sources, module: Module) -> None:
        self._sources, self._module, self._path = sources, module, module.path

    @cached_property
    def certainty(self) -> Certainty | None:
        """None for Python 3, and for code that runs on both.

        Proven by syntax that Python 3 refuses; likely if the files around it are Python 2; assumed where some of
        those look like Python 3 all the same.
        """
        sources = self._sources
        if self._path in sources.with_old_syntax or self._signs(self._path).has_old_syntax:
            return None if needs_python3(sources.text(self._path)) else Certainty.PROVEN
        around = sources.neighbourhood(self._path)
        if not sources.search(HINT, around) and not self._has_missed_sibling:
            return None
        signs = {path: self._signs(path) for path in sorted(around)}
        with_old_syntax = {path for path, each in signs.items() if each.has_old_syntax}
        old_names = (name for each in signs.values() for name in each.old_names if not self.provides(name))
        if not (with_old_syntax or any(old_names) or self._has_missed_sibling):
            return None
        if any(needs_python3(sources.text(path)) for path in around):
            return None
        if knows_both(sources.text(self._path)):
            return Certainty.ASSUMED
        if not with_old_syntax.isdisjoint(sources.imported(self._path)):
            return Certainty.LIKELY
        is_doubtful = any(suggests_python3(sources.text(path)) for path in around - with_old_syntax)
        return Certainty.ASSUMED if is_doubtful else Certainty.LIKELY

    def _signs(self, path: Path) -> Signs:
        sources = self._sources
        if not sources.search(HINT, frozenset({path})):
            return Signs()
        text = sources.text(path)
        return signs_in(self._module) if text is self._module.text else signs_of_python2(text)

    def at(self, node: ast.AST) -> Certainty | None:
        """As `certainty`, but None under a test of the version, and for code that a fix wrote."""
        if self.certainty is None or is_guarded(node):
            return None
        # These look the same in both Pythons.
        if isinstance(node, ast.Call | ast.BinOp | ast.AugAssign) and not self._is_as_written(node):
            return None
        return self.certainty

    def _is_as_written(self, node: ast.AST) -> bool:
        written, now = self._sources.text(self._path), self._module.text
        offset = follow(anchor_of(node, self._module), _with_new_names(now), _with_new_names(written))
        return offset is not None and not _ENDS_IN_LAZY_NAME.search(written, max(offset - 12, 0), offset + 1)

    def is_builtin(self, name: ast.expr) -> bool:
        return isinstance(name, ast.Name) and isinstance(name.ctx, ast.Load) and owner_of(name) is None

    def rounded_down(self, node: ast.BinOp | ast.AugAssign) -> bool:
        """Whether this is a `/` that gave an integer for integers."""
        if not isinstance(node.op, ast.Div) or self.certainty is None or "division" in self._futures:
            return False
        return self.at(node) is not None

    def gave_list(self, call: ast.Call) -> bool:
        """Whether this call gave a list in Python 2, and gives something lazy now."""
        called = call.func
        if isinstance(called, ast.Attribute):
            is_lazy = called.attr in ("keys", "values", "items") and not call.args and not call.keywords
        else:
            is_lazy = last_name(called) in ("map", "filter", "zip", "range") and self.is_builtin(called)
            is_lazy = is_lazy and not re.search(_NEW_BUILTINS, self._module.text)
        return is_lazy and self.at(call) is not None

    def gave_float(self, call: ast.Call) -> bool:
        """Whether this call gave a whole float in Python 2, and gives an integer now."""
        if last_name(call.func) == "round":
            return self.is_builtin(call.func)
        return dotted(call.func) in ("math.floor", "math.ceil", "floor", "ceil")

    @cached_property
    def _futures(self) -> set[str]:
        statements = (each for each in self._module.nodes(ast.ImportFrom) if each.module == "__future__")
        return {alias.name for each in statements for alias in each.names}

    def may_be_taken(self, name: str) -> bool:
        """Whether another file may get this top-level name from this one."""
        sources, stem = self._sources, re.escape(self._path.stem)
        if self._path.name == "__init__.py":
            stem = re.escape(self._path.parent.name)
        taking = re.compile(rf"\b{stem}\.{name}\b|\b{stem} import [\w\s,(]*\b{name}\b")
        own = re.compile(rf"(?m)^\s*(?:import .*\b{name}\b|from itertools import .*\b{name}\b)")
        for path in sources.mentioning(name, sources.sharing_names(self._path)):
            text = sources.text(path)
            if taking.search(text) or ("import *" in text and not own.search(text)):
                return True
        return False

    def provides(self, name: str) -> bool:
        """Whether the project, or a library that it uses, may have its own builtin, method or `import NAME`."""
        sources = self._sources
        if name.startswith("import "):
            return sources.locate(self._path, name.removeprefix("import ")) is not None
        if name.startswith(("iter", "view", "has_key")):
            pattern = rf"def {name}\b|\b{name} *=" + (r"|pandas" if name == "iteritems" else "")
        else:  # only a star import or a change to `builtins` can bring a name that the file does not bind
            pattern = rf"builtins?_*\.{name} *=|builtins?_*, *['\"]{name}\b"
            if sources.search(r"import \*", sources.neighbourhood(self._path)):
                pattern += rf"|(?m:^[ \t]*(?:def {name}\b|{name} *=|from .* import .*\b{name}\b))"
                pattern += r"|from (?:past\.builtins|six\.moves) import \*"
        return sources.search(pattern, sources.neighbourhood(self._path))

    @cached_property
    def conversion(self) -> Conversion | None:
        """Of the syntax in the present text, if any of it is Python 2's."""
        if found := conversion_behind(self._module.tree):
            return found
        if self.certainty in (None, Certainty.PROVEN) or not re.search(_PARSED_OTHERWISE, code_only(self._module.text)):
            return None
        found = conversion_of(self._module.text)
        # In a file that may well be Python 3, `print(a),` is a slip that does no harm.
        is_harmless = self.certainty is Certainty.ASSUMED and not re.search(r"print *>>", self._module.text)
        return None if is_harmless else found

    @property
    def has_doubtful_tabs(self) -> bool:
        """Whether a tab of four columns gives another program, and nothing shows that Python 2 ever chose."""
        if self.certainty is not None or not any(each.form is Form.TABS for each in self._splices):
            return False
        try:
            narrow = parse(re.sub(_INDENT, lambda indent: indent[0].expandtabs(4), self._module.text))
        except SyntaxError:
            return False
        return _outline(narrow) != _outline(self._module.tree)

    @property
    def _splices(self) -> list[Splice]:
        return self.conversion.splices if self.conversion else []

    @property
    def first_old_syntax(self) -> ast.AST | None:
        """The innermost node at the first place that `conversion` changes."""
        if self.conversion is None:
            return None
        module, first = self._module, self.conversion.splices[0]
        offset = first.end if first.form is Form.TABS else first.start
        line = module.lines.line(offset)
        nodes = (each for each in walk(module.tree) if getattr(each, "end_lineno", 0) >= line)
        spans = {each: module.span(each) for each in nodes}
        holding = [each for each, (start, end) in spans.items() if start <= offset < end]
        return holding[-1] if holding else next(iter(spans), module.tree.body[-1])

    @cached_property
    def stops(self) -> list[tuple[ast.AST, str]]:
        """Where in this file a run of the program raised, and what."""
        noted = (each for each in self._sources.observed.sightings.get(self._path, ()) if each.drift is None)
        found = ((node, seen) for seen in noted for node in self._module.nodes(seen.kind))
        return [(node, seen.sighting.error) for node, seen in found if seen.is_at(node)]

    @cached_property
    def _has_missed_sibling(self) -> bool:
        """Whether a run stopped, in any file, for want of a module that lies beside that file."""
        for path, noted in self._sources.observed.sightings.items():
            missing = (re.match(_NO_MODULE, each.sighting.error) for each in noted)
            if any(self._sources.locate(path, found[1], 1) for found in missing if found):
                return True
        return False

    def is_implicitly_relative(self, alias: ast.alias) -> bool:
        """Whether Python 2 took this import from the file's own package, where Python 3 does not look."""
        statement, name = parent(alias), alias.name
        if isinstance(statement, ast.ImportFrom):
            name = "" if statement.level else statement.module or ""
        if not name or "absolute_import" in self._futures:
            return False
        package, sibling = (self._sources.locate(self._path, each, 1) for each in ("", name.partition(".")[0]))
        has_init = package is not None and package.name == "__init__.py"
        is_beside = sibling is not None and sibling != self._path and self._sources.is_file(sibling)
        return has_init and is_beside and self._is_in_package

    @cached_property
    def _is_in_package(self) -> bool:
        """As against being run, or found on the path, which works as it did."""
        sources, folder = self._sources, self._path.parent
        name = re.escape(folder.name)
        by_package = rf"(?m)^[ \t]*(?:from[ \t]+[\w.]*\b{name}\b|(?:from .* )?import .*\b{name}\b)|['\"]{name}\."
        if not sources.occurs_outside(by_package, folder):
            return False
        users = sources.dependents(self._path)
        if any(path.parent != folder or path.name == "__init__.py" for path in users):
            return True
        return not any(re.search(_SCRIPT, sources.text(path)) for path in users)


@lru_cache(maxsize=16)
def _with_new_names(text: str) -> str:
    """At its own length. Two texts then line up, however many of these names a fix has changed."""
    return _LAZY_NAME.sub(lambda old: old[old.lastindex or 0].rjust(len(old[0])), text)


def _outline(tree: ast.Module) -> list[tuple[int, int | None]]:
    return sorted((each.lineno, each.end_lineno) for each in ast.walk(tree) if isinstance(each, ast.stmt))
