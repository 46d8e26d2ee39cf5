import ast

from torchlift.api import (
    Change,
    Context,
    Cost,
    Finding,
    Severity,
    block_of,
    code,
    dotted,
    last_name,
    parent,
    replace,
    rule,
    same_tree,
    statement_of,
)
from torchlift_codemods._origins import own_stores
from torchlift_codemods.graph._conditions import may_read_tensor, reads_tensor
from torchlift_codemods.graph._syntax import graph_fix

_MESSAGE = "a tensor's value is tested even where a setting decides the branch, which breaks the graph"
_NOTE = "the tensor is read only where the setting leaves the outcome open"


@rule(ast.If, cost=Cost.HIGH)
def graph_settings_first(branch: ast.If, context: Context) -> Finding | None:
    """A test of a tensor breaks the graph even where a setting that comes after it would have decided the branch.

    The setting is tested first, so that a module which has it off is one graph.

    Before:
        class Clipped(nn.Module):
            def __init__(self, clips=False):
                super().__init__()
                self.clips = clips

            def forward(self, x):
                if x.abs().max() > 1 and self.clips:
                    self.peak = x.max()
                return x.relu()
    After (unsafe):
        class Clipped(nn.Module):
            def __init__(self, clips=False):
                super().__init__()
                self.clips = clips

            def forward(self, x):
                if self.clips and x.abs().max() > 1:
                    self.peak = x.max()
                return x.relu()
    """
    test = branch.test
    if not may_read_tensor(test, context) or not context.may_be_compiled(branch) or not context.is_pure(test):
        return None
    if (joined := _with_arms_joined(branch, context)) and reads_tensor(test, context):
        return Finding(_MESSAGE, Severity.GRAPH_BREAK, graph_fix(joined, _NOTE))
    parts = test.values if isinstance(test, ast.BoolOp) else []
    settings = [each for each in parts if _is_setting(each, context)]
    ordered = [*settings, *(each for each in parts if each not in settings)]
    if ordered == parts or not isinstance(test, ast.BoolOp):
        return None
    if not any(reads_tensor(each, context) for each in parts[: parts.index(settings[-1])]):
        return None
    holes = {f"part{index}": part for index, part in enumerate(ordered)}
    chain = code((" and " if isinstance(test.op, ast.And) else " or ").join(f"${each}" for each in holes), **holes)
    return Finding(_MESSAGE, Severity.GRAPH_BREAK, graph_fix([replace(test, chain)], _NOTE))


def _with_arms_joined(branch: ast.If, context: Context) -> list[Change] | None:
    """Where the setting only chooses between another arm and the tensor's own, whether by `elif` or by returning."""
    match branch.orelse:
        case [ast.If(setting, other, same)] if same_tree(branch.body, same) and _is_setting(setting, context):
            template = "if $setting and not $test:\n    $other\nelse:\n    $body"
            return [replace(branch, template, setting=setting, test=branch.test, other=other, body=branch.body)]
    if branch.orelse or not isinstance(branch.body[-1], ast.Return):
        return None
    block = block_of(branch)
    match block[block.index(branch) + 1 :]:
        case [ast.If(setting, [*_, ast.Return()], []) as second, *same] if same_tree(branch.body, same):
            if _is_setting(setting, context):
                template = "if $setting and not $test:\n    $other"
                return [replace([branch, second], template, setting=setting, test=branch.test, other=second.body)]
    return None


def _is_setting(test: ast.expr, context: Context) -> bool:
    """Made of flags that the constructor always sets, so that no earlier test can be what keeps it from raising."""
    match test:
        case ast.BoolOp(_, parts):
            return all(_is_setting(each, context) for each in parts)
        case ast.UnaryOp(ast.Not(), operand) | ast.Compare(operand, [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
            return _is_setting(operand, context)
        case ast.Compare(operand, [ast.Eq() | ast.NotEq()], [ast.Constant()]):
            return _is_setting(operand, context)
    if not isinstance(test, ast.Attribute) or dotted(test) != f"self.{last_name(test)}":
        return False
    holders = (parent(statement_of(each)) for each in own_stores(test))
    is_always_set = any(isinstance(each, ast.FunctionDef) and each.name == "__init__" for each in holders)
    return test.attr == "training" or (is_always_set and not reads_tensor(test, context))
