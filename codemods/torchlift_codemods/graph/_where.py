"""A branch as `torch.where`: both arms run, so each must be harmless where it is not chosen."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from torchlift.api import (
    Change,
    Code,
    Context,
    Kind,
    code,
    contains,
    find,
    last_name,
    literal,
    parent,
    same_tree,
    vocabulary,
)
from torchlift_codemods._shared import is_in_forward
from torchlift_codemods.graph._arms import Arms, is_number, is_read_later, stored_names
from torchlift_codemods.graph._conditions import reads_tensor, tensor_behind
from torchlift_codemods.graph._dtypes import Dtype, dtype_of, have_one_dtype, may_be_integers
from torchlift_codemods.graph._empty_masks import emptied_mask, is_idle
from torchlift_codemods.graph._gradients import (
    carries_gradient,
    gradient_sources,
    guarded,
    involves_parameters,
    is_exposed,
    may_overflow_backward,
    saved_variables,
    singular_operands,
    unshared_sources,
    upstream,
)
from torchlift_codemods.graph._numbers import adaptations, fits_float32
from torchlift_codemods.graph._shapes import shape_roots, stride_root
from torchlift_codemods.graph._sharing import is_copy_noticed, is_saved_for_backward, may_be_argument, may_be_written
from torchlift_codemods.graph._syntax import builtin, operation

#: These cannot raise on any values.
_TOTAL = vocabulary.TOTAL | vocabulary.words("normalize l1_loss mse_loss finfo")
_TESTS_FINITENESS = ("isnan", "isinf", "isfinite")
_CLEANS = ("nan_to_num", "where", "masked_fill", "clamp", "zeros_like", "isnan", "isinf", "isfinite", "finfo")
_NEUTRAL: dict[type, tuple[str, str]] = {
    ast.Add: ("+", "0"),
    ast.Sub: ("-", "0"),
    ast.Mult: ("*", "1"),
    ast.Div: ("/", "1"),
}
_SETTING_PARTS = (ast.Name, ast.Attribute, ast.Constant, ast.Compare, ast.BoolOp, ast.UnaryOp)
Operand = ast.expr | Code


class Unfit(Exception):
    """`torch.where` cannot say this."""


class Poisoned(Unfit):
    """The arm that is not chosen would send NaN gradients into earlier code."""


class PoisonedEarlier(Poisoned):
    """That code is in this function, so a test that is made ahead of it can still guard it."""


@dataclass
class Selection:
    """Collects the statements that replace a branch. `$test` stands for its condition."""

    test: ast.expr
    context: Context
    #: The condition, as it is written wherever an operand is guarded.
    guard: Code
    lines: list[str] = field(default_factory=list)
    holes: dict[str, Operand | list[ast.stmt]] = field(default_factory=dict)
    inner: list[Change] = field(default_factory=list)
    is_guarded: bool = False
    #: A statement that is kept may change what the test reads, or decide whether it is made.
    must_test_first: bool = False
    #: A Python number that cannot be followed, or is returned, becomes a tensor.
    exposes_number: bool = False

    def hole(self, value: Operand | list[ast.stmt]) -> str:
        name = f"part{len(self.holes)}"
        self.holes[name] = value
        return f"${name}"

    def add_steps(self, steps: list[ast.stmt], arms: Arms) -> None:
        """With one arm, each statement in turn is made to do nothing where the test fails. Raises Unfit."""
        mask = emptied_mask(self.test, self.context)
        for statement in steps:
            if isinstance(statement, ast.If):
                self._add_setting(statement, arms)
            elif mask is not None and is_idle(statement, mask, self.context):
                self._keep(statement, True, mask)
            elif self._is_temporary(statement, arms):
                self._keep(statement, True)
            elif isinstance(statement, ast.Expr):
                raise Unfit
            else:
                self._add_result(statement, None)

    def _add_setting(self, inner: ast.If, arms: Arms) -> None:
        """A test that Python can decide while tracing stays. It is now made whichever way the outer one goes."""
        parts = list(find(inner.test, ast.expr))
        is_plain = all(isinstance(each, _SETTING_PARTS) for each in parts)
        variables = (each for each in parts if isinstance(each, ast.Name | ast.Attribute))
        if not is_plain or _is_changed_by(inner.test, arms) or reads_tensor(inner.test, self.context):
            raise Unfit
        if any(self.context.value(each).may_be(Kind.TENSOR) for each in variables):
            raise Unfit
        self.must_test_first = True
        for header, block in ((f"if {self.hole(inner.test)}:", inner.body), ("else:", inner.orelse)):
            if block:
                start = len(self.lines)
                self.add_steps(block, arms)
                self.lines[start:] = [header, *(f"    {line}" for line in self.lines[start:])]

    def add_arms(self, arms: Arms) -> None:
        """Raises Unfit."""
        mask = emptied_mask(self.test, self.context)
        results: list[dict[str, ast.stmt]] = [{}, {}]
        for is_chosen, arm, own in ((True, arms.chosen, results[0]), (False, arms.other, results[1])):
            for statement in arm:
                if is_chosen and mask is not None and not own and is_idle(statement, mask, self.context):
                    self._keep(statement, is_chosen, mask)
                elif self._is_temporary(statement, arms):
                    if own:
                        raise Unfit
                    self._keep(statement, is_chosen)
                elif own.setdefault(_key(statement), statement) is not statement:
                    raise Unfit
        written: list[ast.expr] = []
        for key in {**results[0], **results[1]}:
            first, second = results[0].get(key), results[1].get(key)
            reads = [each for s in (first, second) if s for each in find(_value(s), ast.expr)]
            if any(same_tree(each, target) for each in reads for target in written):
                raise Unfit
            written += self._add_result(first, second)

    def always_compute(self, values: list[ast.expr], is_chosen: bool, loop: ast.AST | None) -> None:
        """For an arm whose opposite is a constant. Raises Unfit.

        What is computed before a `loop` is not held against it: the other turns send that gradients of zero too.
        """
        for each in values:
            self._arm(each, is_chosen)
        if tests_finiteness(self.test):
            raise Poisoned
        behind = upstream(gradient_sources(values, self.context), set(), self.context)
        earlier = (each for each in behind if each not in values and (loop is None or contains(loop, each)))
        if any(is_exposed(x, self.context) for each in earlier for x, _ in singular_operands(each, self.context)):
            raise Poisoned
        if guards_callers_work(self.test, values, unshared_sources(values, [], self.context), self.context):
            raise Poisoned

    def select(self, first: ast.expr, second: ast.expr, follows: ast.AST | None) -> str:
        """The text of a `torch.where`. `follows` is where the result goes, unless that is into a tensor."""
        context = self.context
        if isinstance(first, ast.Tuple) and isinstance(second, ast.Tuple) and len(first.elts) == len(second.elts):
            pairs = zip(first.elts, second.elts, strict=True)
            return ", ".join(self.hole(a) if same_tree(a, b) else self.select(a, b, follows) for a, b in pairs)
        values = [context.value(each) for each in (first, second)]
        if any(not each.probably(Kind.TENSOR | Kind.NUMBER) and each.kinds is not Kind.UNKNOWN for each in values):
            raise Unfit
        if any(each.may_be(Kind.NONE) for each in values):
            raise Unfit
        self._check_gradients([first], [second])
        if follows is not None:
            if any(each.only(Kind.NUMBER) and each.dtype == "bool" for each in values):
                raise Unfit  # a flag is there to be tested, so the break would only move
            if all(each.only(Kind.NUMBER) for each in values):
                if not all(fits_float32(each, context) for each in (first, second)):
                    raise Unfit
            if any(is_copy_noticed(each, follows, context) for each in (first, second)):
                raise Unfit
            self._check_alike(first, second)
            if any(each.only(Kind.NUMBER) for each in values):
                self._follow_number(follows)
                if whole := self._as_counts(first, second, follows):
                    return f"torch.where($test, {whole[0]}, {whole[1]})"
                has_float = any(isinstance(literal(each), float) for each in (first, second))
                if has_float and any(each.is_tensor and each.is_discrete for each in values):
                    raise Unfit  # it would make floats of the integers
        return f"torch.where($test, {self._arm(first, True)}, {self._arm(second, False)})"

    def _as_counts(self, first: ast.expr, second: ast.expr, place: ast.AST) -> list[str] | None:
        """The arms, with `1.0` beside a count that only divides written as `1`. A float32 would widen a half."""
        context, arms = self.context, (first, second)
        floats = [each for each in arms if isinstance(literal(each), float)]
        if len(floats) != 1 or not any(context.value(each).is_discrete for each in arms):
            return None
        readers = context.readers(place) or [] if isinstance(place, ast.Name) else [place]
        if not literal(floats[0]).is_integer() or not all(map(_is_divisor, readers)):
            return None
        return [str(int(literal(each))) if each in floats else self._arm(each, each is first) for each in arms]

    def _add_result(self, first: ast.stmt | None, second: ast.stmt | None) -> list[ast.expr]:
        either = first or second
        if isinstance(first, ast.Return) and isinstance(second, ast.Return):
            self.lines.append(f"return {self.select(_value(first), _value(second), first)}")
            return []
        if isinstance(either, ast.AugAssign) and (first is None or second is None or _are_alike(first, second)):
            return [self._add_update(either, first, second)]
        if not isinstance(either, ast.Assign) or any(isinstance(each, ast.AugAssign) for each in (first, second)):
            raise Unfit
        target = either.targets[0]
        is_item = isinstance(target, ast.Subscript) and self.context.value(target.value).probably(Kind.TENSOR)
        self._check_total(target)
        if not (is_item or isinstance(target, ast.Name) or (first and second and isinstance(target, ast.Attribute))):
            raise Unfit
        if is_item and not (first and second):
            self._check_written(target)
        if first is not None and second is not None:
            chosen = self.select(_value(first), _value(second), None if is_item else target)
        else:
            before = self.context.value_before(target) if isinstance(target, ast.Name) else target
            if before is None:
                raise Unfit
            pair = (either.value, before) if first else (before, either.value)
            chosen = self.select(*pair, None if is_item else target)
        self.lines.append(f"{self.hole(target)} = {chosen}")
        return [target]

    def _add_update(self, either: ast.AugAssign, first: ast.stmt | None, second: ast.stmt | None) -> ast.expr:
        """`x += a` becomes `x += torch.where(test, a, 0)`, which is still in place."""
        if type(either.op) not in _NEUTRAL:
            raise Unfit
        sign, neutral = _NEUTRAL[type(either.op)]
        self._check_total(either.target)
        if not self.context.value(either.target).only(Kind.TENSOR):
            self._follow_number(either.target)
        operands = [[_value(each)] if each else [] for each in (first, second)]
        earlier = self.context.value_before(either.target) if isinstance(either.target, ast.Name) else None
        self._check_gradients(*([*each, earlier or either.target] for each in operands))
        if first is None or second is None:
            self._check_written(earlier or either.target)
            self._check_castable(earlier or either.target, either)
        a, b = (
            self._arm(own[0], is_chosen) if own else neutral
            for own, is_chosen in zip(operands, (True, False), strict=True)
        )
        self.lines.append(f"{self.hole(either.target)} {sign}= torch.where($test, {a}, {b})")
        return either.target

    def _check_written(self, target: ast.expr) -> None:
        """A write that changes nothing still raises on a leaf, and spoils a backward pass that needs the tensor."""
        if may_be_argument(target, self.context) or is_saved_for_backward(target, self.context):
            raise Unfit

    def _check_castable(self, target: ast.expr, update: ast.AugAssign) -> None:
        """Updating integers with floats raises, even with a zero. A layer computes with floats."""
        context = self.context
        value = context.value(target)
        if not value.only(Kind.TENSOR) or (is_in_forward(update, context) and not value.is_discrete):
            return
        own, step, tested = (dtype_of(each, context) for each in (target, update.value, self.test))
        step |= Dtype(is_float_made=isinstance(update.op, ast.Div))
        if may_be_integers(own, step, tested) and (step.is_float_made or not step.sources <= own.sources):
            raise Unfit

    def _follow_number(self, place: ast.AST) -> None:
        adapted = None if isinstance(place, ast.Return) else adaptations(place, self.context)
        self.inner += adapted.changes if adapted else []
        self.exposes_number |= adapted is None

    def _is_temporary(self, statement: ast.stmt, arms: Arms) -> bool:
        target = statement.targets[0] if isinstance(statement, ast.Assign) else None
        if not isinstance(target, ast.Name) or is_read_later(target, arms, self.context):
            return False
        # It is now assigned whichever arm is chosen, so no other value of that name may be needed.
        others = [each for each in stored_names([*arms.chosen, *arms.other]) if each.id == target.id]
        if len(others) > 1 or any(each is not target for each in self.context.bindings_at(target.id, statement)):
            raise Unfit
        return True

    def _keep(self, statement: ast.stmt, is_chosen: bool, mask: ast.expr | None = None) -> None:
        self._check_total(statement, mask)
        if mask is not None:
            self.must_test_first = True
            self._check_idle(statement)
        else:
            self._check_saved(_value(statement))
        self._guard(statement, is_chosen, carries_gradient(_value(statement), self.context))
        self.lines.append(self.hole([statement]))

    def _check_idle(self, statement: ast.stmt) -> None:
        """An empty mask changes no value, but the statement still writes, and still joins its operands' graphs."""
        match statement:
            case ast.Assign([ast.Subscript(written)]) | ast.AugAssign(ast.Subscript(written)):
                self._check_written(written)
            case ast.Expr(ast.Call(ast.Attribute(written))):
                self._check_written(written)
            case ast.Assign([ast.Name() as target]) if before := self.context.value_before(target):
                written = before
                if is_copy_noticed(before, target, self.context):
                    raise Unfit
                after, context = _value(statement), self.context
                if not have_one_dtype(dtype_of(before, context), dtype_of(after, context)):
                    raise Unfit
                is_contiguous = getattr(operation(after, context), "name", "") == "masked_fill"
                if not is_contiguous and stride_root(before, context) != stride_root(after, context):
                    raise Unfit
            case _:
                raise Unfit
        if unshared_sources([_value(statement)], [written], self.context):
            raise Unfit

    def _arm(self, node: ast.expr, is_chosen: bool) -> str:
        self._check_total(node)
        if may_overflow_backward(node, self.context):
            raise Unfit
        self._check_saved(node)
        self._guard(node, is_chosen, carries_gradient(node, self.context))
        return self.hole(node)

    def _check_saved(self, node: ast.expr) -> None:
        """The backward pass goes through the arm not chosen too, and raises if what that saved has been written to."""
        if any(may_be_written(each, self.context, only_later=True) for each in saved_variables(node, self.context)):
            raise Unfit

    def _guard(self, root: ast.AST, is_chosen: bool, has_gradient: bool) -> None:
        for operand, harmless in singular_operands(root, self.context):
            # Integers and Python numbers raise where floats give infinity.
            may_raise = isinstance(getattr(parent(operand), "op", None), ast.FloorDiv | ast.Mod)
            if has_gradient or may_raise or self.context.value(operand).may_be(Kind.NUMBER):
                self.inner.append(guarded(operand, harmless, self.guard, is_chosen))
                self.is_guarded = True

    def _check_total(self, root: ast.AST, mask: ast.expr | None = None) -> None:
        context = self.context
        for node in find(root, ast.expr):
            if isinstance(node, ast.Call):
                name = last_name(node.func) or ""
                is_known = operation(node, context) or (context.resolve(node.func) or "").startswith("torch.")
                is_total = is_known and (name.rstrip("_") if mask else name) in _TOTAL
                if not is_total and not (builtin(node, context) in ("len", "float") and self._is_static(node)):
                    raise Unfit
            elif isinstance(node, ast.Subscript) and not (mask is not None and same_tree(node.slice, mask)):
                parts = (each for each in find(node.slice, ast.expr) if not isinstance(each, ast.Slice | ast.Tuple))
                if any(context.value(each).may_be(Kind.TENSOR) and self._is_index(each, node) for each in parts):
                    raise Unfit
            elif isinstance(node, ast.IfExp | ast.BoolOp | ast.NamedExpr | ast.Lambda | ast.ListComp | ast.Yield):
                raise Unfit

    @staticmethod
    def _is_index(part: ast.expr, subscript: ast.Subscript) -> bool:
        """As against the `x` of `x.size(0)` within an index."""
        return part is subscript.slice or not isinstance(parent(part), ast.Attribute)

    def _is_static(self, call: ast.Call) -> bool:
        return builtin(call, self.context) == "len" or tensor_behind(call, self.context) is None

    def _check_alike(self, first: ast.expr, second: ast.expr) -> None:
        """`torch.where` would broadcast the arms, promote their dtypes, and take the strides of the first."""
        test = self.test
        tested = [test.left, *test.comparators] if isinstance(test, ast.Compare) else [test]
        scalars = {ast.unparse(tensor_behind(each, self.context) or each) for each in tested}
        if shape_roots(first, self.context, scalars) != shape_roots(second, self.context, scalars):
            raise Unfit
        if stride_root(first, self.context, scalars) != stride_root(second, self.context, scalars):
            raise Unfit
        if not any(self.context.value(each).only(Kind.NUMBER) for each in (first, second)):
            if not have_one_dtype(*(dtype_of(each, self.context) for each in (first, second, test))):
                raise Unfit

    def _check_gradients(self, first: list[ast.expr], second: list[ast.expr]) -> None:
        context = self.context
        sources = [gradient_sources(each, context) for each in (first, second)]
        if tests_finiteness(self.test) and (
            sources[0].keys() != sources[1].keys() or not all(map(self._is_clean, first + second))
        ):
            raise Poisoned
        unshared = unshared_sources(first, second, context)
        if unshared and guards_callers_work(self.test, first, unshared, context):
            raise Poisoned
        kept = [each for held in self.holes.values() if isinstance(held, list) for each in held]
        has_parameters = False
        for own, other in (sources, sources[::-1]):
            behind = list(upstream(own, set(other), context))
            earlier = [each for each in behind if not any(each is _value(statement) for statement in kept)]
            if any(is_exposed(operand, context) for each in earlier for operand, _ in singular_operands(each, context)):
                raise PoisonedEarlier
            has_parameters |= any(involves_parameters(each, context) for each in behind)
        # What got no gradient would get zeros, and weight decay and momentum would then move it.
        if has_parameters or unshared or unshared_sources(second, first, context):
            raise Unfit

    def _is_clean(self, node: ast.expr) -> bool:
        """Whether its backward pass multiplies by no value that may not be finite."""
        if not carries_gradient(node, self.context):
            return True
        calls = find(node, ast.Call)
        products = (
            each
            for each in find(node, ast.BinOp)
            if isinstance(each.op, ast.Pow) or not (is_number(each.left) or is_number(each.right))
        )
        return all(last_name(each.func) in _CLEANS for each in calls) and not any(products)


def tests_finiteness(test: ast.expr) -> bool:
    return any(last_name(each.func) in _TESTS_FINITENESS for each in find(test, ast.Call))


def guards_callers_work(test: ast.expr, arm: list[ast.expr], unshared: list[ast.expr], context: Context) -> bool:
    """A test for an empty mask that the arm does not use: the caller has used it, and may have divided by 0."""
    mask = emptied_mask(test, context)
    if mask is None or not any(may_be_argument(each, context) for each in unshared):
        return False
    pending = list(arm)
    for node in pending:
        if any(same_tree(each, mask) for each in find(node, ast.expr)):
            return False
        defined = (each for name in find(node, ast.Name) for each in context.definitions(name))
        pending += [each for each in defined if each not in pending]
    return True


def _is_divisor(node: ast.AST) -> bool:
    above = parent(node)
    return isinstance(above, ast.BinOp) and isinstance(above.op, ast.Div) and above.right is node


def _is_changed_by(node: ast.expr, arms: Arms) -> bool:
    """Whether the arm assigns to a variable or attribute that this reads, or to an item of one."""
    read = [each for each in find(node, ast.expr) if isinstance(each, ast.Name | ast.Attribute)]
    for statement in arms.chosen:
        for target in (each for each in find(statement, ast.expr) if isinstance(getattr(each, "ctx", None), ast.Store)):
            while isinstance(target, ast.Subscript):
                target = target.value
            if any(same_tree(each, target) for each in read):
                return True
    return False


def _key(statement: ast.stmt) -> str:
    if isinstance(statement, ast.Expr):
        raise Unfit
    target = statement.targets[0] if isinstance(statement, ast.Assign) else getattr(statement, "target", None)
    return ast.unparse(target) if target else "return"


def _value(statement: ast.stmt) -> ast.expr:
    value: ast.expr = statement.value  # type: ignore[attr-defined]
    return value


def _are_alike(first: ast.stmt, second: ast.stmt) -> bool:
    return type(getattr(first, "op", None)) is type(getattr(second, "op", None))


def rewritten(selection: Selection, condition: Code, name: str) -> Code:
    """The statements, with the condition given a name where it is needed more than once."""
    text = "\n".join(selection.lines)
    is_late = any("$test" in line for line in selection.lines[1:]) and selection.must_test_first
    if text.count("$test") <= 1 and not selection.is_guarded and not is_late:
        return code(text, test=condition, **selection.holes)
    return code(f"{name} = $test\n{text.replace('$test', name)}", test=condition, **selection.holes)
