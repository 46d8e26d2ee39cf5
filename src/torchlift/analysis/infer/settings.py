"""The values of command-line options, and of the entries of configuration objects."""

from __future__ import annotations

import ast

from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.infer.evidence import refine
from torchlift.analysis.project.classes import foreign_stores
from torchlift.analysis.project.options import find_option
from torchlift.analysis.project.setting_words import write_to
from torchlift.analysis.syntax.tree import dotted, keyword, last_name, literal, module_of
from torchlift.analysis.values import BOOL, FLOAT, INT, NONE, STRING, UNKNOWN, Certainty, Kind, Value, join, sequence


def setting_value(evaluator: Evaluator, node: ast.Attribute, base: Value) -> Value:
    """A command-line option, or an entry of a configuration object that the project fills in."""
    parsed_in = module_of(base.source) if _is_parsed_options(base) and base.source else None
    if parsed_in and (option := find_option(parsed_in, node.attr)):
        return _option_value(evaluator, option)
    return evaluator.memoised((module_of(node), node.attr, dotted(node)), lambda: _shared_setting(evaluator, node))


def _shared_setting(evaluator: Evaluator, node: ast.Attribute) -> Value:
    project, here = evaluator.names.project, module_of(node)
    nearby = project.sources.neighbourhood(here.path)
    spellings = (f"--{node.attr}", f"--{node.attr.replace('_', '-')}", write_to(node.attr))
    modules, is_complete = project.search(spellings, here, nearby) if evaluator.looks_around(here) else ([], False)
    modules = modules if is_complete else []
    found = [_option_value(evaluator, option) for module in modules if (option := find_option(module, node.attr))]
    found += [evaluator.stored(each) for module in modules for each in foreign_stores(module, node.attr)]
    value = join(found)
    if value.only(Kind.NUMBER | Kind.STRING):
        return value.at_most(Certainty.LIKELY)
    text = dotted(node)
    same = [each for each in here.attributes[node.attr] if dotted(each) == text] if text else []
    return refine(UNKNOWN, evaluator.names, same, None)


def _is_parsed_options(value: Value) -> bool:
    return isinstance(value.source, ast.Call) and last_name(value.source.func) == "parse_args"


def _option_value(evaluator: Evaluator, option: ast.Call) -> Value:
    if literal(keyword(option, "action")) in ("store_true", "store_false"):
        return BOOL
    converter, default = keyword(option, "type"), keyword(option, "default")
    types = {"builtins.int": INT, "builtins.float": FLOAT, "builtins.bool": BOOL, "builtins.str": STRING}
    value = types.get(evaluator.names.resolve(converter) or "", UNKNOWN) if converter else None
    if value is None:
        value = evaluator.value(default).at_most(Certainty.LIKELY) if default else STRING
    if keyword(option, "nargs") or keyword(option, "action"):
        return sequence(value) if converter else UNKNOWN
    return join([value, NONE]) if default is not None and literal(default) is None else value
