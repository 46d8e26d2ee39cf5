"""What a rule may ask about the code that it is looking at."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, takewhile

from torchlift.analysis.infer.custom_operators import operator_key
from torchlift.analysis.infer.grad_mode import is_computed, is_without_grad
from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.infer.influence import Step
from torchlift.analysis.infer.purity import is_pure, is_pure_call
from torchlift.analysis.infer.schedule import Timing
from torchlift.analysis.infer.tensor_types import TensorType, default_type, tensor_type
from torchlift.analysis.infer.usage import Use, is_loaded
from torchlift.analysis.libraries.drift import Drift
from torchlift.analysis.project.arguments import bind
from torchlift.analysis.project.classes import self_class
from torchlift.analysis.project.hindrances import CompilerEvidence, Hindrance, StepCall
from torchlift.analysis.project.observations import Operator, call_key, function_key
from torchlift.analysis.project.python2.dialect import Python2
from torchlift.analysis.project.sightings import Sighting
from torchlift.analysis.syntax import flow
from torchlift.analysis.syntax.crowds import Crowd
from torchlift.analysis.syntax.linking import link
from torchlift.analysis.syntax.scopes import owner_of, scope_of
from torchlift.analysis.syntax.tree import (
    COMPREHENSIONS,
    Function,
    Module,
    ancestors,
    class_of,
    contains,
    find,
    function_of,
    module_of,
    parent,
    position,
    statement_of,
    walk,
    within_statement,
)
from torchlift.analysis.values import Value
from torchlift.rewrite.changes import Change, Code, code, insert_before
from torchlift.rewrite.new_names import NewName
from torchlift.rewrite.render import layout
from torchlift.source.lexing import occurs

_TestFilter = Callable[[ast.expr, "Context"], bool]


class Context:
    """One file, within its project. Answers are worked out on demand, so ask the cheap questions first."""

    def __init__(self, inference: Inference, module: Module, new_names: list[NewName] | None = None) -> None:
        self._inference = inference
        #: Where each name that `unused_name` gives is noted.
        self._new_names = [] if new_names is None else new_names
        self._module = module
        self._found: dict[str, bool] = {}
        self._uses: dict[ast.expr, list[Use]] = {}
        sightings = inference.project.sources.observed.sightings
        self._sightings = sightings.get(module.path, ())
        self._drifts_seen = {each.drift for in_file in sightings.values() for each in in_file}
        self._branches: dict[_TestFilter, dict[ast.AST | None, tuple[ast.If | ast.IfExp, ...]]] = {}
        #: Whether the file was written for Python 2, and what follows from that.
        self.python2 = Python2(inference.project.sources, module)

    @property
    def from_torch(self) -> tuple[int, int] | None:
        """The PyTorch version that `--from-torch` names, or that `migrate --run` dated the project to."""
        return self._inference.project.sources.from_torch

    @property
    def required_torch(self) -> tuple[int, int] | None:
        """The PyTorch version that the project's requirements or README name."""
        return self._inference.project.sources.required_torch

    def targets(self, major: int, minor: int) -> bool:
        """Whether the rewritten code is to run on this PyTorch or a newer one."""
        target = self._inference.project.sources.target_torch
        return target is None or target >= (major, minor)

    def predates(self, drift: Drift) -> bool:
        """Whether the project is known to be written for a PyTorch that still had this old behaviour."""
        return self.from_torch is not None and self.from_torch < drift.since

    def seen(self, node: ast.AST, drift: Drift | None = None) -> Sighting | None:
        """What the user's program did at this expression that needed the old rule.

        With no `drift`: the error that stopped it here.
        """
        for each in self._sightings:
            if each.drift is drift and each.is_at(node):
                return each.sighting
        return None

    def was_seen(self, drift: Drift) -> bool:
        """Whether the program needed this old rule anywhere, which makes it likely at places that it did not reach."""
        return drift in self._drifts_seen

    def resolve(self, node: ast.AST) -> str | None:
        """The outside name behind any imports and aliases, such as `torch.nn.Linear` or `builtins.len`."""
        return self._inference.names.resolve(node)

    def calls(self, *names: str) -> list[ast.Call]:
        """This file's calls that are known by one of these last names, as for a rule's `named`."""
        spellings = self._inference.names.spellings(self._module, frozenset(names))
        return [call for name in sorted(spellings) for call in self._module.calls.get(name, ())]

    def attributes(self, place: ast.AST, *names: str) -> list[ast.Attribute]:
        """The attributes of these names, on any object, in the file of that place."""
        return [node for name in names for node in module_of(place).attributes.get(name, ())]

    def is_outside(self, alias: ast.alias) -> bool:
        """Whether this import is of a library, and not of a module of the project that has its name."""
        return all(isinstance(origin, str) and origin[:1] != "?" for origin in self._inference.names.follow(alias))

    def value(self, node: ast.AST) -> Value:
        return self._inference.value(node)

    def tensor_type(self, node: ast.expr) -> TensorType | None:
        """The legacy tensor type that this expression stands for."""
        return tensor_type(self._inference.classes, node)

    def default_type(self, node: ast.expr) -> TensorType | None:
        """The legacy tensor type that this expression is unless a caller chooses another."""
        return default_type(self._inference.classes, node)

    def bind(self, call: ast.Call, *parameters: str) -> dict[str, ast.expr] | None:
        """The call's arguments by parameter name. None if it has `*`, `**` or any other argument."""
        if len(call.args) > len(parameters) or any(isinstance(given, ast.Starred) for given in call.args):
            return None
        if any(given.arg not in parameters[len(call.args) :] for given in call.keywords):
            return None
        return dict(zip(parameters, call.args, strict=False)) | {str(each.arg): each.value for each in call.keywords}

    def source(self, node: ast.AST) -> str:
        """The node's text on one line, shortened for a message."""
        text = " ".join(module_of(node).source(node).split())
        return text if len(text) <= 48 else f"{text[:45]}..."

    def definition(self, node: ast.expr) -> ast.expr | None:
        """The expression that a name was assigned, where only one can reach it."""
        return flow.definition(node)

    def definitions(self, name: ast.Name) -> list[ast.expr]:
        """The expressions in all the assignments that can reach this name, augmented ones included."""
        statements = [(binding, parent(binding)) for binding in flow.bindings_of(name)]
        found = (s.value if isinstance(s, ast.AugAssign) else flow.assigned_value(b) for b, s in statements)
        return [each for each in found if each is not None]

    def value_before(self, target: ast.Name) -> ast.Name | None:
        """A read of the name as it is just before it is assigned here. None unless it is sure to have a value."""
        if not any(flow.dominates(each, target) for each in flow.bindings_at(target.id, target)):
            return None
        read = ast.copy_location(ast.Name(target.id, ast.Load()), target)
        link(read, parent(target))
        return read

    def bindings(self, name: ast.Name) -> list[ast.AST]:
        """The stored names, parameters and imports whose value this name can have."""
        return list(flow.bindings_of(name))

    def bindings_at(self, name: str, place: ast.AST) -> list[ast.AST]:
        """The bindings that a name would have if it were read in this node's place."""
        return list(flow.bindings_at(name, place))

    def readers(self, node: ast.AST, limit: int | None = None) -> list[ast.expr] | None:
        """Where the value is read: the node itself, or the reads of the names it is assigned to.

        For a binding, its reads. None if the value is assigned to anything but a name, or to one with more than `limit`
        reads, which is told without going through them all.
        """
        targets: list[ast.AST] = [node]
        if isinstance(node, ast.expr) and not isinstance(getattr(node, "ctx", None), ast.Store):
            targets = [*flow.assigned_targets(node)]
            if not targets:
                return [node]
        if not all(isinstance(target, ast.Name | ast.arg) for target in targets):
            return None
        if limit is not None and any(flow.few_loads_of(target, limit) is None for target in targets):
            return None
        return [load for target in targets for load in flow.loads_of(target)]

    def uses(self, node: ast.expr) -> list[Use]:
        """What happens to this tensor from here on, through names, views and the project's functions."""
        if node not in self._uses:
            self._uses[node] = self._inference.usage.uses(node)
        return list(self._uses[node])

    def earlier_uses(self, name: ast.Name) -> list[Use]:
        """What may have happened to this name's tensor before it is read here."""
        return self._inference.usage.earlier_uses(name)

    def mentions(self, node: ast.expr) -> list[ast.expr]:
        """All the reads of the same variable, or of the same attribute in its class or file."""
        if isinstance(node, ast.Name):
            return [*flow.loads_beside(node)]
        if not isinstance(node, ast.Attribute):
            return []
        owner = self_class(node.value)
        inherited = self._inference.classes.mentions(owner, node.attr) if owner else []
        # Another class's `self` is another object, and anything else may be this one.
        others = [each for each in module_of(node).attributes[node.attr] if not (owner and self_class(each.value))]
        return [each for each in (*inherited, *others) if is_loaded(each)]

    def influence(
        self, node: ast.AST, is_cut: Callable[[ast.AST], bool] | None = None, *, through_integers: bool = False
    ) -> Iterator[Step]:
        """Where a graph behind this value would go. It ends at `.detach()` and where `is_cut` says, not at `.data`."""
        return self._inference.influence.trace(node, is_cut, through_integers=through_integers)

    def branches_around(self, node: ast.AST, has_test: _TestFilter) -> Sequence[ast.If | ast.IfExp]:
        """The `if`s and conditional expressions above the node whose test is of interest, innermost first.

        Answers are kept for each filter, so the arms of a long `elif` chain do not each read all the tests.
        """
        known = self._branches.setdefault(has_test, {})
        unknown = list(takewhile(lambda above: above not in known, ancestors(node)))
        found = known.get(parent(unknown[-1] if unknown else node), ())
        for above in reversed(unknown):
            if isinstance(above, ast.If | ast.IfExp) and has_test(above.test, self):
                found = (above, *found)
            known[above] = found
        return found

    def is_without_grad(self, node: ast.AST) -> bool:
        """Whether the node stands under `torch.no_grad()` or its like in its own function."""
        return is_without_grad(self._inference.names, node)

    def is_computed(self, node: ast.AST) -> bool:
        """Whether the result is worked out anew, so that under `no_grad` it has no gradient, whatever its operands."""
        return is_computed(self._inference, self._inference.call_graph, node)

    def timing(self, node: ast.AST) -> Timing:
        """When the node runs, with respect to the project's forward and backward passes."""
        return self._inference.schedule.timing(node)

    def is_fresh(self, node: ast.expr) -> bool:
        """Whether the expression makes a tensor that nothing else refers to."""
        return self._inference.ownership.is_fresh(node)

    def is_private(self, node: ast.expr) -> bool:
        """Whether this is a local name that alone refers to its tensor."""
        return self._inference.ownership.is_private(node)

    def is_local(self, node: ast.expr) -> bool:
        """Whether this is a name that can be assigned to here without hiding an outer one."""
        return isinstance(node, ast.Name) and owner_of(node) is scope_of(node)

    def is_pure(self, node: ast.AST) -> bool:
        """Whether it can be evaluated once more, once less or later."""
        return is_pure(self._inference.names, node)

    def is_same_at(self, node: ast.expr, place: ast.AST) -> bool:
        """Whether a copy of this expression would, at that place, read the same variables."""
        if not self.is_pure(node):
            return False
        for name in find(node, ast.Name):
            if owner := self_class(name):
                there = flow.bindings_at(name.id, place)
                family = self._inference.classes.family(owner)
                if len(there) != 1 or not isinstance(there[0], ast.arg) or class_of(there[0]) not in family:
                    return False
            elif self._origins_at(name.id, place) != self._origins_at(name.id, name):
                return False
        return True

    def _origins_at(self, name: str, place: ast.AST) -> set[object]:
        names = self._inference.names
        bindings = flow.bindings_at(name, place)
        if isinstance(bindings, Crowd):  # it is enough that they are the same ones
            return {(bindings.numbering, bindings.bits)}
        found = {origin for binding in bindings for origin in names.follow(binding)}
        return {*found} if found else {*names.from_stars(module_of(place), name)}

    def project_class(self, node: ast.expr) -> ast.ClassDef | None:
        """The project's class that this name stands for."""
        origins = self._inference.names.origins(node)
        return origins[0] if len(origins) == 1 and isinstance(origins[0], ast.ClassDef) else None

    def base_classes(self, node: ast.ClassDef) -> set[str]:
        """The bases from outside the project, direct or not."""
        return self._inference.classes.outside_bases(node)

    def callers(self, function: Function) -> list[ast.Call]:
        """The calls of this function that were found in the project."""
        return self._inference.callers(function).calls

    def is_applied_to_modules(self, function: Function) -> bool:
        """Whether the function is given to `Module.apply`."""
        return bool(self._inference.callers(function).applications)

    def may_be_compiled(self, node: ast.AST) -> bool:
        """Whether the node is in a `forward`, a compiled or tensor-to-tensor function, or in what those call."""
        return self._inference.compiled.covers(node)

    def hindrances(self, function: Function) -> set[Hindrance]:
        """What split this function's graph or recompiled it, when `migrate --compile` ran the program's step."""
        return self._compiler.hindrances.get(function_key(function.body[0]), set())

    def step_call(self, node: ast.Call | Function) -> StepCall | None:
        """What the program's step runs through this call or definition, if that is the place to compile it."""
        if isinstance(node, ast.Call):
            calls = self._compiler.calls
            return calls.get(call_key(node)) if calls else None
        entries = self._compiler.entries
        return StepCall.FUNCTION if entries and function_key(node.body[0]) in entries else None

    def numpy_integers(self, call: ast.Call) -> frozenset[int | str]:
        """The positions and names at which this call of the step was seen to pass NumPy's integers."""
        seen = self._compiler.numpy_integers
        return seen.get(call_key(call), frozenset()) if seen else frozenset()

    @property
    def _compiler(self) -> CompilerEvidence:
        return self._inference.project.sources.observed.compiler

    def callee(self, call: ast.Call) -> Function | None:
        """The project function that a call runs."""
        callee = self._inference.call_graph.callee(call)
        return callee if callee is None or bind(callee, call) is not None else None

    def passed(self, call: ast.Call) -> dict[ast.arg, ast.expr | None]:
        """The argument for each parameter of the project function that a call runs; None where a `*` may fill it."""
        callee = self.callee(call)
        return (bind(callee, call) or {}) if callee else {}

    def operator_name(self, call: ast.Call) -> str | None:
        """`namespace::name` for a call to a custom operator, or the dotted name of a `torch_*` package's function."""
        return operator_key(self._inference, call)

    def operators_behind(self, call: ast.Call) -> list[Operator]:
        """The operators without a fake kernel that `migrate` saw this call reach."""
        return self._inference.project.sources.observed.operators.get(self.operator_name(call) or "", [])

    def operator_seen(self, name: str) -> Operator | None:
        """What `migrate --compile` saw of the operator that a fix with `needs=Proof.COMPILED_STEP` defines."""
        return next(iter(self._inference.project.sources.observed.operators.get(name, ())), None)

    @property
    def is_for_compiler(self) -> bool:
        """Whether this is a `migrate --compile`."""
        return self._inference.project.sources.observed.is_for_compiler

    @property
    def module_name(self) -> str:
        """The file's path from the project's root, with dots and without its suffix."""
        path, root = self._module.path.with_suffix(""), self._inference.project.sources.root
        return ".".join(path.relative_to(root).parts if path.is_relative_to(root) else path.parts[1:])

    def project_has(self, pattern: str) -> bool:
        """Whether the regular expression matches in this file or in one that may run with it."""
        if pattern not in self._found:
            sources = self._inference.project.sources
            path, text = self._module.path, self._module.text
            is_saved = sources.search(pattern, sources.neighbourhood(path))
            # A fix may have put it there.
            self._found[pattern] = is_saved or (text is not sources.text(path) and occurs(pattern, text))
        return self._found[pattern]

    def files_with(self, *words: str) -> list[ast.Module] | None:
        """This file, and those that may run with it and mention a word. None where they are too many to read."""
        project = self._inference.project
        modules, is_all = project.search(words, self._module, project.sources.neighbourhood(self._module.path))
        return [each.tree for each in modules] if is_all else None

    def unused_name(self, preferred: Iterable[str], place: ast.AST) -> str:
        """A name that can be assigned at this place without disturbing any other."""
        function = function_of(place)
        taken = {each.id for each in find(function, ast.Name)} if function else set(self._module.names)
        options = list(preferred)
        numbered = (f"{options[0]}{number}" for number in count(2))
        free = (name for names in (options, numbered) for name in names if name not in taken)
        name = next(each for each in free if scope_of(place).owner(each) is None and not self._is_starred(each, place))
        self._new_names.append(NewName(name, function))
        return name

    def _is_starred(self, name: str, place: ast.AST) -> bool:
        """Whether a new global of this name would hide, or be hidden by, one from a star import."""
        if function_of(place):
            return False
        project = self._inference.project
        others = project.sources.sharing_names(self._module.path)
        word = re.compile(rf"\b{name}\b")
        exposed = any("import *" in text and word.search(text) for text in map(project.sources.text, others))
        return exposed or bool(self._inference.names.from_stars(self._module, name))

    def named(
        self, node: ast.expr, *preferred: str, always: bool = False
    ) -> tuple[ast.expr | Code, list[Change]] | None:
        """An operand that may be repeated: a plain name as it is, or a new variable set just before the statement.

        None where moving the expression there could change what it gives.
        """
        if not always and all(isinstance(each, ast.Name | ast.Attribute | ast.Constant) for each in walk(node)):
            return node, []
        statement = statement_of(node)
        conditional = (ast.IfExp, ast.BoolOp, ast.Lambda, *COMPREHENSIONS)
        if any(isinstance(above, conditional) for above in within_statement(node)):
            return None
        is_simple = isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return | ast.Expr | ast.If)
        if not is_simple or isinstance(parent(statement), ast.ClassDef) or layout.is_elif(self._module, statement):
            return None
        calls = (call for call in find(statement, ast.Call) if position(call) < position(node))
        if any(not contains(call, node) and not is_pure_call(self._inference.names, call) for call in calls):
            return None
        if not layout.starts_its_line(self._module, statement) or not layout.ends_its_line(self._module, statement):
            return None
        name = self.unused_name(preferred, statement)
        return code(name), [insert_before(statement, f"{name} = $value", value=node)]
