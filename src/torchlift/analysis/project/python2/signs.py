"""What one file's text shows of the Python that it was written for."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from torchlift.analysis.project.python2.guards import is_guarded, knows_both
from torchlift.analysis.syntax.scopes import owner_of
from torchlift.analysis.syntax.tree import Module, dotted, parent
from torchlift.source.lexing import code_only
from torchlift.source.parsing import conversion_behind

#: A text without this shows no sign of Python 2. Each part starts with fixed text, which keeps the search fast.
HINT = (
    r"""print \w|print "|print '|print"|print'|print >>|print>>|except \w+, ?\w|xrange|basestring|raw_input|unichr"""
    r"|unicode\(| reduce\(| long\(|\.iteritems|\.iterkeys|\.itervalues|\.has_key|cPickle|StringIO|urllib2|izip"
    r"|import ConfigParser|import Queue|from Queue|setdefaultencoding"
)
_BUILTINS = ("xrange", "basestring", "raw_input", "unichr", "unicode", "reduce", "long")
_METHODS = {"iteritems": 0, "iterkeys": 0, "itervalues": 0, "has_key": 1}
_IMPORTED = frozenset("cPickle cStringIO StringIO urllib2 ConfigParser Queue itertools.izip".split())
_WORTH_PARSING = (
    r"""(?m)(?:^|[:;])[ \t]*print(?:[ \t]+\w|[ \t]*(?:"|>>))|\bexcept \w+,|(?<![\w.])(?:reduce|long|unicode)\("""
    r"|\b(?:xrange|basestring|raw_input|unichr|iter(?:items|keys|values)|has_key|cPickle|cStringIO|urllib2|izip)\b"
    r"|^[ \t]*(?:import|from) (?:StringIO|ConfigParser|Queue)\b|setdefaultencoding"
)
_ONLY_PYTHON3 = (
    r"""(?m)\b(?:[fF][rR]?|[rR][fF])"|\bsuper\(\)|\)\s*->|\bnonlocal \w|\byield from\b|\basync def\b|:="""
    r"|\bdef \w+\((?:[^():=]*,)?\s*(?:\w+\s*:|\*\s*,)|[\w)\]] @ [\w(]"
    r"|^(?:import|from) (?:urllib\.request|dataclasses)\b"
)
_PRINT_OPTION = r"\bprint\s*\(.*,\s*(?:end|file|sep|flush)="
_PRINT_OF_SEVERAL = r"""\bprint\("+,"""


@dataclass(frozen=True)
class Signs:
    has_old_syntax: bool = False
    #: Builtins, methods and modules that only Python 2 had, and that it uses with no fallback.
    old_names: frozenset[str] = frozenset()


@lru_cache(maxsize=256)
def signs_of_python2(text: str) -> Signs:
    try:
        return signs_in(Module(Path(), text)) if _is_worth_parsing(text) else Signs()
    except SyntaxError:
        return Signs()


def signs_in(module: Module) -> Signs:
    """As `signs_of_python2`, for a file that is already parsed. Its index is quicker to ask than its text."""
    conversion, names = conversion_behind(module.tree), _old_names(module)
    has_old_syntax = conversion is not None and conversion.proves_python2
    if not (has_old_syntax or names) or not _is_worth_parsing(module.text):
        return Signs()
    if has_old_syntax:
        return Signs(has_old_syntax=True)
    if knows_both(module.text):
        return Signs()
    return Signs(old_names=frozenset(name for name, node in names if not is_guarded(node)))


def _is_worth_parsing(text: str) -> bool:
    return bool(re.search(_WORTH_PARSING, text) and re.search(_WORTH_PARSING, code_only(text)))


def _old_names(module: Module) -> list[tuple[str, ast.AST]]:
    found: list[tuple[str, ast.AST]] = []
    for name in _BUILTINS:
        found += [(name, each) for each in module.names.get(name, ()) if owner_of(each) is None]
    for name, count in _METHODS.items():
        called = (each.func for each in module.calls.get(name, ()) if len(each.args) == count)
        found += [(name, each) for each in called if isinstance(each, ast.Attribute)]
    for alias in module.nodes(ast.alias):
        statement = parent(alias)
        names = {alias.name}
        if isinstance(statement, ast.ImportFrom):
            names = set() if statement.level else {str(statement.module), f"{statement.module}.{alias.name}"}
        found += [(f"import {name}", alias) for name in names & _IMPORTED]
    found += [("setdefaultencoding", each) for each in module.calls.get("setdefaultencoding", ())]
    shifts = (each for each in module.nodes(ast.BinOp) if isinstance(each.op, ast.RShift))
    return [*found, *(("print >>", each) for each in shifts if dotted(each.left) == "print")]


@lru_cache(maxsize=1024)
def needs_python3(text: str) -> bool:
    """Whether Python 2 could not have run it."""
    code = code_only(text)
    return bool(re.search(_ONLY_PYTHON3, code) or ("print_function" not in code and re.search(_PRINT_OPTION, code)))


@lru_cache(maxsize=1024)
def suggests_python3(text: str) -> bool:
    """Python 2 would have printed a tuple, which some did not mind."""
    return "print_function" not in text and re.search(_PRINT_OF_SEVERAL, code_only(text)) is not None
