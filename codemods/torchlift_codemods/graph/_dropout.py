"""Whether a program may build a recurrent layer with dropout, which compiled code skips under `allow_rnn`.

The setting reaches the whole process, so this reads other files too, and errs towards yes.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlift.api import Context, dotted, find, function_of, is_unpacking, keyword, last_name, literal, parent
from torchlift_codemods._origins import class_around

KINDS = ("LSTM", "GRU", "RNN")
#: Among the positional arguments. `RNN` takes its nonlinearity before the rate.
_LAYERS_AT, _RATE_AT = 2, 5
_LOOKED_UP = r"getattr\(\s*[\w.]*nn\s*,|\bnn\.__dict__|eval\(.*nn\."


def may_lose_dropout(context: Context) -> bool:
    trees = context.files_with(*KINDS)
    if trees is None:
        return True
    names = _names_of_layers(trees)
    mentions = [each for tree in trees for each in _mentions(tree, names, context)]
    if any(map(_is_given_dropout, mentions)) or any(_changes_a_rate(tree, context) for tree in trees):
        return True
    if not any(map(_is_passed_on, mentions)) and not context.project_has(_LOOKED_UP):
        return False
    trees = context.files_with(*KINDS, "dropout", "getattr")
    return trees is None or any(map(_has_dropout, (call for tree in trees for call in _calls_of_values(tree))))


def _names_of_layers(trees: list[ast.Module]) -> set[str]:
    """With their aliases and subclasses."""
    names = {*KINDS, "RNNBase"}
    aliases = (each for tree in trees for each in find(tree, ast.alias))
    names |= {each.asname for each in aliases if each.asname and each.name in names}
    for each in (each for tree in trees for each in find(tree, ast.ClassDef)):
        if any(last_name(base) in names for base in each.bases):
            names.add(each.name)
    return names


def _mentions(tree: ast.Module, names: set[str], context: Context) -> Iterator[ast.expr]:
    """A file's own module may be called `LSTM` too. The layers that it builds are found for themselves."""
    classes = find(tree, ast.ClassDef)
    own = {each.name for each in classes if not any(last_name(base) in names for base in each.bases)}
    yield from context.attributes(tree, *names)
    yield from (each for each in find(tree, ast.Name) if each.id in names and each.id not in own)


def _is_given_dropout(layer: ast.expr) -> bool:
    user = parent(layer)
    if isinstance(user, ast.ClassDef):
        starts = (each for each in find(user, ast.Call) if last_name(each.func) == "__init__")
        return any(map(_has_dropout, starts))
    if not isinstance(user, ast.Call):
        return False
    if user.func is layer:
        return _has_dropout(user)
    # The other of the two options may come later.
    return last_name(user.func) == "partial" and (_has_rate(user) or keyword(user, "num_layers") is not None)


def _is_passed_on(layer: ast.expr) -> bool:
    user = parent(layer)
    if isinstance(user, ast.Tuple):
        user = parent(user)
    if isinstance(user, ast.Call):
        return user.func is not layer and last_name(user.func) not in ("isinstance", "issubclass", "super")
    return not isinstance(user, ast.ClassDef | ast.Attribute | ast.Compare | ast.arg)


def _changes_a_rate(tree: ast.Module, context: Context) -> bool:
    """As in `self.reader.dropout = 0.5`."""
    calls = (each for each in find(tree, ast.Call) if last_name(each.func) in KINDS)
    layers = {last_name(target) for call in calls for target in getattr(parent(call), "targets", ())} - {None}
    written = (each for each in context.attributes(tree, "dropout") if isinstance(each.ctx, ast.Store))
    return any(last_name(each.value) in layers for each in written)


def _calls_of_values(tree: ast.Module) -> Iterator[ast.Call]:
    """The calls that may build a layer whose class is held in a variable, or looked up."""
    stored: list[ast.Name | ast.Attribute] = [*find(tree, ast.Name), *find(tree, ast.Attribute)]
    variables = {last_name(each) for each in stored if isinstance(each.ctx, ast.Store)}
    variables |= {each.arg for each in find(tree, ast.arg)}
    for call in find(tree, ast.Call):
        name = last_name(call.func)
        if name is not None and (name not in variables or (dotted(call.func) or "").startswith(("torch.", "F."))):
            continue
        # Other methods call modules, and often with `**`.
        is_building = class_around(call) is None or getattr(function_of(call), "name", None) == "__init__"
        if is_building or name is None or keyword(call, "dropout") is not None:
            yield call


def _has_dropout(call: ast.Call) -> bool:
    """It comes between layers, so a single one has none."""
    layers = keyword(call, "num_layers") or next(iter(call.args[_LAYERS_AT:]), None)
    if layers is None:
        return is_unpacking(call) and _has_rate(call)
    is_method = last_name(call.func) == "__init__" and keyword(call, "num_layers") is None  # `self` may come first
    return (literal(layers) != 1 or is_method) and _has_rate(call)


def _has_rate(call: ast.Call) -> bool:
    if (rate := keyword(call, "dropout")) is not None:
        return bool(literal(rate) != 0)
    return is_unpacking(call) or any(not _is_zero_or_flag(each) for each in call.args[_RATE_AT:])


def _is_zero_or_flag(argument: ast.expr) -> bool:
    return isinstance(literal(argument), bool) or literal(argument) == 0
