import ast

from torchlift.api import (
    Change,
    Context,
    Cost,
    Finding,
    Fix,
    Severity,
    block_of,
    call_taking,
    code,
    contains,
    last_name,
    method_call,
    move_before,
    parent,
    remove,
    replace,
    rule,
    vocabulary,
)
from torchlift_codemods.graph._selected import selection
from torchlift_codemods.graph._syntax import builtin, graph_fix, guard_fix, is_scripted
from torchlift_codemods.graph.check import ASSERTED, fixed_text, is_caught, raises_only


@rule(ast.If, if_text=r"len\(|numel\(|nelement\(|size\(|shape\[", cost=Cost.HIGH)
def graph_selection_size(branch: ast.If, context: Context) -> Finding | None:
    """Whether a selection by a mask is empty depends on the data, so the compiler cannot follow a test of its size.

    The mask is tested instead, and the selection moves to the arm that uses it. Other rules can then take both.

    Before:
        def excess(errors: torch.Tensor):
            large = errors[errors > 0.5]
            if len(large) == 0:
                return errors.new_zeros(())
            return large.mean()
    After (unsafe):
        def excess(errors: torch.Tensor):
            large_mask = errors > 0.5
            if not large_mask.any():
                return errors.new_zeros(())
            return errors[large_mask].mean()
    """
    counted, holds_when_empty = _emptiness(branch.test)
    name = _measured(counted, context)
    defined = context.definition(name) if name else None
    selected = selection(defined, context) if defined else None
    if name is None or defined is None or selected is None:
        return None
    if not context.may_be_compiled(branch) or is_scripted(branch):
        return None
    message = "a test of how many elements a mask selects breaks the graph"
    statement, arm = parent(defined), _arm_with_elements(branch, holds_when_empty)
    readers = [each for each in context.readers(defined) or () if each is not name]
    is_used_in_arm = bool(readers) and all(any(contains(step, each) for step in arm) for each in readers)
    if not isinstance(statement, ast.Assign) or not is_used_in_arm or not _can_wait(statement, branch, context):
        return Finding(f"{message}; test the mask, and use `torch.where`", Severity.GRAPH_BREAK)
    tensor, mask = selected
    if raises_only(branch, context) and not holds_when_empty:
        return Finding(message, Severity.GRAPH_BREAK, _as_check(statement, branch, mask))
    changes: list[Change] = [remove(statement)]
    if isinstance(mask, ast.Name):
        mask_name = mask.id
    else:
        # Not a plain `mask`, which another fix of this round may set between the selection and the test.
        mask_name = context.unused_name([f"{name.id}_mask"], statement)
        changes = [replace(statement, f"{mask_name} = $mask", mask=mask)]
    changes.append(replace(branch.test, f"{'not ' if holds_when_empty else ''}{mask_name}.any()"))
    picking = f"[{mask_name}]" if isinstance(defined, ast.Subscript) else f".masked_select({mask_name})"
    if isinstance(tensor, ast.Name) and _is_used_once_and_first(readers, arm[0]):
        changes.append(replace(readers[0], f"{tensor.id}{picking}"))
    else:
        changes.append(move_before(arm[0], f"{name.id} = $x{picking}", x=tensor))
    return Finding(message, Severity.GRAPH_BREAK, graph_fix(changes, "takes the tensor itself not to be empty"))


def _as_check(statement: ast.Assign, branch: ast.If, mask: ast.expr) -> Fix | None:
    """Where only the error's text shows the selection, compiled code need not make it."""
    block = block_of(branch)
    if is_caught(branch) or block.index(branch) != block.index(statement) + 1:
        return None
    check = "torch._assert_async($mask.any().logical_not(), $text)"  # `~` would do nothing for a uint8 mask
    template = f"if torch.compiler.is_compiling():\n    {check}\nelse:\n    $both"
    both: list[ast.stmt] = [statement, branch]
    return guard_fix([replace(both, template, mask=mask, text=code(fixed_text(branch.body[-1])), both=both)], ASSERTED)


def _is_used_once_and_first(readers: list[ast.expr], first: ast.stmt) -> bool:
    """By a reduction, which leaves no name for the selection to be written through."""
    called = method_call(readers[0])
    taker = call_taking(readers[0])
    reduction = called[1] if called else taker[0] if taker else None
    if len(readers) > 1 or reduction is None or last_name(reduction.func) not in vocabulary.REDUCTIONS:
        return False
    return isinstance(first, ast.Assign | ast.Return) and first.value is reduction


def _emptiness(test: ast.expr) -> tuple[ast.expr, bool]:
    """The count that is tested, and whether the test holds where that is 0."""
    match test:
        case ast.Compare(count, [ast.Gt() | ast.NotEq()], [ast.Constant(0)]):
            return count, False
        case ast.Compare(count, [ast.GtE()], [ast.Constant(1)]):
            return count, False
        case ast.Compare(count, [ast.Eq()], [ast.Constant(0)]) | ast.Compare(count, [ast.Lt()], [ast.Constant(1)]):
            return count, True
        case ast.UnaryOp(ast.Not(), count):
            return count, True
    return test, False


def _measured(count: ast.expr, context: Context) -> ast.Name | None:
    match count:
        case ast.Call(_, [ast.Name() as name]) if builtin(count, context) == "len" or last_name(count.func) == "numel":
            return name
        case (
            ast.Call(ast.Attribute(ast.Name() as name, "numel" | "nelement"), [])
            | ast.Call(ast.Attribute(ast.Name() as name, "size"), [ast.Constant(0)])
            | ast.Subscript(ast.Attribute(ast.Name() as name, "shape"), ast.Constant(0))
            | ast.Subscript(ast.Call(ast.Attribute(ast.Name() as name, "size"), []), ast.Constant(0))
        ):
            return name
    return None


def _arm_with_elements(branch: ast.If, holds_when_empty: bool) -> list[ast.stmt]:
    if not holds_when_empty:
        return branch.body
    if branch.orelse or not isinstance(branch.body[-1], ast.Return | ast.Continue | ast.Raise):
        return branch.orelse
    block = block_of(branch)
    return block[block.index(branch) + 1 :]


def _can_wait(statement: ast.Assign, branch: ast.If, context: Context) -> bool:
    """Whether the selection would be the same after the test: nothing on the way may write to a tensor."""
    block = block_of(branch)
    if statement not in block or [type(each) for each in statement.targets] != [ast.Name]:
        return False
    between = block[block.index(statement) + 1 : block.index(branch)]
    sets_names = all(isinstance(each, ast.Assign) and all(map(context.is_local, each.targets)) for each in between)
    if not sets_names or not all(context.is_pure(each) for each in (statement.value, *between)):
        return False
    read = {each.id for each in ast.walk(statement.value) if isinstance(each, ast.Name)}
    return not any(getattr(target, "id", "") in read for each in between for target in getattr(each, "targets", ()))
