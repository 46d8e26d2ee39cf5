import ast
from dataclasses import dataclass

from torchlift.api import (
    Change,
    Context,
    Cost,
    Finding,
    Severity,
    ancestors,
    block_of,
    call_taking,
    function_of,
    insert_before,
    literal,
    parent,
    position,
    replace,
    rule,
    same_tree,
    statement_of,
)
from torchlift_codemods._origins import origins
from torchlift_codemods.graph._selected import selection
from torchlift_codemods.graph._syntax import graph_fix, is_scripted

#: Each is 0 where both operands are.
_FUNCTIONS = [f"torch.nn.functional.{name}_loss" for name in ("l1", "mse", "smooth_l1", "huber")]
_MODULES = [f"torch.nn.{name}Loss" for name in ("L1", "MSE", "SmoothL1", "Huber")]
_NOTE = "takes a prediction and its target to have one shape, and sums in another order"


@rule(ast.Call, named=["masked_select"], cost=Cost.HIGH)
def graph_mask_loss(call: ast.Call, context: Context) -> Finding | None:
    """A loss over two `masked_select`s has sizes that depend on the data, and splits the graph at each.

    Both are zeroed outside the mask instead, which adds nothing to the loss. A mean is then divided by the share that
    the mask selects, in place so that it keeps its dtype.

    Before:
        def frame_error(predicted: torch.Tensor, wanted: torch.Tensor):
            valid = wanted > 0
            predicted = predicted.masked_select(valid)
            wanted = wanted.masked_select(valid)
            return nn.functional.l1_loss(predicted, wanted)
    After (unsafe):
        def frame_error(predicted: torch.Tensor, wanted: torch.Tensor):
            valid = wanted > 0
            predicted = torch.where(valid, predicted, 0)
            wanted = torch.where(valid, wanted, 0)
            return nn.functional.l1_loss(predicted, wanted).div_(valid.double().mean())
    """
    first = _Selection.at(call, context)
    if first is None or not context.may_be_compiled(call) or is_scripted(call):
        return None
    web = _web(first, context)
    if web is None or first != min(web[0], key=lambda each: position(each.call)):
        return None
    selections, losses = web
    changes = [replace(each.call, "torch.where($m, $x, 0)", m=each.mask, x=each.source) for each in selections]
    for loss in losses:
        pairs = _pairs(loss, context)
        if pairs is None:
            return None
        if _reduction(loss, context) == "mean":
            changes += _rescaled(loss, pairs, context)
    message = "a loss over selections by a mask has sizes that depend on the data, which splits the graph"
    return Finding(message, Severity.GRAPH_BREAK, graph_fix(changes, _NOTE))


@dataclass(frozen=True)
class _Selection:
    """`name = source.masked_select(mask)`, outside any loop."""

    call: ast.Call
    source: ast.expr
    mask: ast.expr

    @staticmethod
    def at(node: ast.AST | None, context: Context) -> "_Selection | None":
        if not isinstance(node, ast.Call) or any(isinstance(each, ast.For | ast.While) for each in ancestors(node)):
            return None
        match parent(node), selection(node, context):
            case ast.Assign([ast.Name()]), (source, mask) if context.is_pure(mask):
                return _Selection(node, source, mask)
        return None


def _held_by(operand: ast.expr, context: Context) -> list[_Selection]:
    defined = context.definitions(operand) if isinstance(operand, ast.Name) else []
    return [found for each in defined if (found := _Selection.at(each, context))]


def _web(first: _Selection, context: Context) -> tuple[list[_Selection], list[ast.Call]] | None:
    """The selections that meet this one in losses, and those losses. None if anything else reads one of them."""
    selections, losses = [first], []
    for current in selections:
        for reader in context.readers(current.call) or ():
            taker = call_taking(reader)
            if taker and _reduction(taker[0], context):
                losses += [] if taker[0] in losses else [taker[0]]
                held = (each for operand in taker[0].args for each in _held_by(operand, context))
                selections += [each for each in dict.fromkeys(held) if each not in selections]
            elif not _exclude_each_other(statement_of(current.call), statement_of(reader), context):
                return None
    return (selections, losses) if losses else None


def _exclude_each_other(first: ast.stmt, second: ast.stmt, context: Context) -> bool:
    """As under `if level == "a":` and a later `if level == "b":`."""
    match parent(first), parent(second):
        case (
            ast.If(ast.Compare(subject, [ast.Eq()], [ast.Constant(one)]), body),
            ast.If(ast.Compare(same, [ast.Eq()], [ast.Constant(other)]), later_body),
        ) if first in body and second in later_body:
            return one != other and same_tree(subject, same) and context.is_same_at(subject, same)
    return False


def _reduction(call: ast.Call, context: Context) -> str | None:
    """None unless it is one of the losses, on two operands."""
    if len(call.args) != 2:
        return None
    makers = [call] if context.resolve(call.func) in _FUNCTIONS else origins(call.func, context)
    found = set()
    for maker in makers:
        is_module = isinstance(maker, ast.Call) and context.resolve(maker.func) in _MODULES and not maker.args
        if not isinstance(maker, ast.Call) or not (is_module or maker is call):
            return None
        options = {each.arg: literal(each.value) for each in maker.keywords}
        found.add(options.get("reduction", "mean") if options.keys() <= {"reduction", "beta", "delta"} else None)
    return next((each for each in ("mean", "sum") if found == {each}), None)


def _pairs(loss: ast.Call, context: Context) -> list[_Selection] | None:
    """The first operand's selections, if each has a twin for the second operand: in its block, and by its mask."""
    own, others = (_held_by(each, context) for each in loss.args)
    blocks = [id(block_of(statement_of(each.call))) for each in own]
    if not own or len(own) != len(others) or len(set(blocks)) < len(own):
        return None
    for each in own:
        twins = (other for other in others if statement_of(other.call) in block_of(statement_of(each.call)))
        if not any(same_tree(each.mask, twin.mask) and context.is_same_at(each.mask, twin.call) for twin in twins):
            return None
    unselected = [len(context.bindings(each)) - len(own) for each in loss.args if isinstance(each, ast.Name)]
    stores = (binding for each in loss.args if isinstance(each, ast.Name) for binding in context.bindings(each))
    start = min(position(each.call) for each in (*own, *others))
    # A later value of either operand would be scaled by a share that is not its own.
    is_set_later = any(position(each) > start and not _is_selected(each, context) for each in stores)
    return None if is_set_later or bool(unselected[0]) != bool(unselected[1]) else own


def _is_selected(binding: ast.AST, context: Context) -> bool:
    return _Selection.at(getattr(parent(binding), "value", None), context) is not None


def _rescaled(loss: ast.Call, pairs: list[_Selection], context: Context) -> list[Change]:
    # Apple's GPUs have no float64.
    share = "$m.float().mean()" if context.project_has(r"\bmps\b") else "$m.double().mean()"
    operand = loss.args[0]
    assert isinstance(operand, ast.Name)
    is_always_selected = len(context.bindings(operand)) == len(pairs)
    if len(pairs) == 1 and is_always_selected and context.is_same_at(pairs[0].mask, loss):
        return [replace(loss, f"$loss.div_({share})", loss=loss, m=pairs[0].mask)]
    name = context.unused_name([f"{operand.id}_share"], loss)
    statements = sorted((statement_of(each.call) for each in pairs), key=position)
    changes = [insert_before(statement_of(each.call), f"{name} = {share}", m=each.mask) for each in pairs]
    if not is_always_selected:
        function = function_of(loss)
        outermost = next(each for each in (statements[0], *ancestors(statements[0])) if parent(each) is function)
        assert isinstance(outermost, ast.stmt)
        changes.append(insert_before(outermost, f"{name} = 1"))
    return [*changes, replace(loss, f"$loss.div_({name})", loss=loss)]
