import ast

from torchlift.api import Change, Context, Finding, ancestors, find, parent, remove, replace, root_of, rule
from torchlift_codemods.python2._findings import renamed
from torchlift_codemods.python2._moves import MEMBERS, MODULES

Import = ast.Import | ast.ImportFrom
_ATTRIBUTES = [name.rpartition(".")[2] for name in MEMBERS]


@rule(ast.Import, ast.ImportFrom, ast.Attribute, named=[*_ATTRIBUTES, "setdefaultencoding"])
def python2_module(node: Import | ast.Attribute, context: Context) -> Finding | None:
    """Modules and their members that Python 3 renamed, such as `cPickle`, `Queue`, `urllib2` and `itertools.izip`.

    Before:
        def save(words, file):
            import cPickle, sys
            from itertools import count, izip
            cPickle.dump(dict(izip(words, count())), file)
            return sys.maxint
    After (safe):
        def save(words, file):
            import pickle, sys
            from itertools import count
            pickle.dump(dict(zip(words, count())), file)
            return sys.maxsize

    The old name stays bound where the new one is taken, or where another file may import it from this one.

    Leaves alone:
        try:
            import cPickle as pickle
        except ImportError:
            import pickle
    """
    if context.python2.at(node) is None:
        return None
    if isinstance(node, ast.Attribute):
        return _member(node, context)
    if getattr(node, "level", 0):
        return None
    moves = {alias: new for alias in node.names if (new := _successor(alias)) and context.is_outside(alias)}
    if not moves:
        return None
    changes = _from_import(node, moves, context) if isinstance(node, ast.ImportFrom) else _import(node, moves, context)
    alias, new = next(iter(moves.items()))
    return renamed(f"`{_full_name(alias)}` is `{new}` in Python 3", *changes)


def _member(attribute: ast.Attribute, context: Context) -> Finding | None:
    name = context.resolve(attribute) or ""
    if name == "sys.setdefaultencoding":
        statement = list(ancestors(attribute))[1]
        changes = [remove(statement)] if isinstance(statement, ast.Expr) else []
        return renamed("Python 3 has no `setdefaultencoding`; its strings are text already", *changes)
    if name not in MEMBERS or name.partition(".")[0] in MODULES:  # that goes with its import
        return None
    return renamed(f"`{name}` is `{MEMBERS[name]}` in Python 3", replace(attribute, MEMBERS[name]))


def _full_name(alias: ast.alias) -> str:
    statement = parent(alias)
    return f"{statement.module}.{alias.name}" if isinstance(statement, ast.ImportFrom) else alias.name


def _successor(alias: ast.alias) -> str | None:
    name = _full_name(alias)
    module, dot, member = name.partition(".")
    return MEMBERS.get(name) or (MODULES[module] + dot + member if module in MODULES else None)


def _import(statement: ast.Import, moves: dict[ast.alias, str], context: Context) -> list[Change]:
    written, changes = [], []
    for alias in statement.names:
        new, local = moves.get(alias), alias.asname or alias.name
        if new is None:
            written.append(ast.unparse(alias))
            continue
        reads = _reads(alias, context)
        is_renamed = not alias.asname and _can_rename(alias, new.partition(".")[0], context)
        written.append(new if is_renamed or local == new else f"{new} as {local}")
        for read in reads:
            above = parent(read)
            if isinstance(above, ast.Attribute) and (member := MEMBERS.get(f"{alias.name}.{above.attr}")):
                changes.append(replace(above, member))
            elif is_renamed:
                changes.append(replace(read, new))
    kept = [each for each in dict.fromkeys(written) if not _is_imported_above(each, statement)]
    return [replace(statement, f"import {', '.join(kept)}") if kept else remove(statement), *changes]


def _is_imported_above(written: str, statement: ast.Import) -> bool:
    earlier = (each for each in getattr(parent(statement), "body", ()) if each.lineno < statement.lineno)
    imports = (each for each in earlier if isinstance(each, ast.Import))
    return any(ast.unparse(alias) == written for each in imports for alias in each.names)


def _from_import(statement: ast.ImportFrom, moves: dict[ast.alias, str], context: Context) -> list[Change]:
    by_module: dict[str, list[str]] = {}
    assignments, changes = [], []
    for alias in statement.names:
        module, _, name = (moves.get(alias) or _full_name(alias)).rpartition(".")
        local = alias.asname or alias.name
        if name != local and not alias.asname and _can_rename(alias, name, context):
            changes += [replace(read, name) for read in _reads(alias, context)]
            local = name
        if module:
            by_module.setdefault(module, []).append(name if name == local else f"{name} as {local}")
        elif name != local:
            assignments.append(f"{local} = {name}")
    lines = [*(f"from {module} import {', '.join(names)}" for module, names in by_module.items()), *assignments]
    return [replace(statement, "\n".join(lines)) if lines else remove(statement), *changes]


def _names(alias: ast.alias, name: str) -> list[ast.Name]:
    return [each for each in find(root_of(alias), ast.Name) if each.id == name]


def _reads(alias: ast.alias, context: Context) -> list[ast.Name]:
    return [each for each in _names(alias, alias.asname or alias.name) if alias in context.bindings(each)]


def _can_rename(alias: ast.alias, new: str, context: Context) -> bool:
    reads = _reads(alias, context)
    others = {each for read in reads for each in context.bindings(read)} - {alias}
    others |= {each for place in (alias, *reads) for each in context.bindings_at(new, place)}
    others |= {each for each in _names(alias, new) if isinstance(each.ctx, ast.Store)}
    is_taken = any(not (isinstance(each, ast.alias) and _is_same_module(each, alias, new)) for each in others)
    return not is_taken and not context.python2.may_be_taken(alias.name)


def _is_same_module(other: ast.alias, alias: ast.alias, new: str) -> bool:
    is_plain = isinstance(parent(other), ast.Import) and not other.asname
    return is_plain and (other.name == alias.name or other.name.partition(".")[0] == new)
