import ast

from torchlift.api import Code, Context, Cost, Finding, Severity, code, find, frames, replace, rule
from torchlift_codemods.graph._conditions import as_tensor, is_tensor, reads_tensor
from torchlift_codemods.graph._messages import is_message
from torchlift_codemods.graph._syntax import guard_fix, is_scripted

ASSERTED = "once compiled, a failure is a RuntimeError with a fixed message, and on a GPU it ends the process"


@rule(ast.Assert, ast.If, cost=Cost.HIGH)
def graph_check(node: ast.Assert | ast.If, context: Context) -> Finding | None:
    """A check on a tensor's values breaks the graph, unless it is `assert tensor, "fixed text"`.

    The check stays. Eager runs raise what they raised before, with the same message.

    Before:
        def logs(p: torch.Tensor):
            assert not p.isnan().any(), "NaN"
            if p.abs().max() > 100:
                raise ValueError(f"too large: {p.abs().max()}")
            return p.abs().log1p()
    After (unsafe):
        def logs(p: torch.Tensor):
            assert ~p.isnan().any(), "NaN"
            if torch.compiler.is_compiling():
                torch._assert_async(~(p.abs().max() > 100), "too large: ...")
            elif p.abs().max() > 100:
                raise ValueError(f"too large: {p.abs().max()}")
            return p.abs().log1p()

    Leaves alone:
        def logs(p: torch.Tensor):
            assert (p > 0).all(), "not positive"
            assert p.dim() == 2, f"{p.dim()} dimensions"
            return p.log()
    """
    if isinstance(node, ast.If) and not raises_only(node, context):
        return None
    if not reads_tensor(node.test, context) or is_scripted(node) or not context.may_be_compiled(node):
        return None
    has_fixed_text = isinstance(node, ast.Assert) and isinstance(node.msg, ast.Constant | None)
    if has_fixed_text and not isinstance(node.test, ast.BoolOp) and is_tensor(node.test, context):
        return None
    message = "a check on a tensor's values breaks the graph"
    rewritten = None if is_caught(node) or not context.is_pure(node.test) else _rewritten(node, has_fixed_text, context)
    if rewritten is None:
        advice = "put it under `if not torch.compiler.is_compiling():`, or use `torch._assert_async`"
        return Finding(f"{message}; {advice}", Severity.GRAPH_BREAK)
    return Finding(message, Severity.GRAPH_BREAK, guard_fix([replace(node, rewritten)], ASSERTED))


def raises_only(branch: ast.If, context: Context) -> bool:
    ends_so = isinstance(branch.body[-1], ast.Raise) and not branch.orelse
    return ends_so and all(is_message(each, context) for each in branch.body[:-1])


def _rewritten(node: ast.Assert | ast.If, has_fixed_text: bool, context: Context) -> Code | None:
    """None where no tensor says the same."""
    is_assertion = isinstance(node, ast.Assert)
    parts = node.test.values if isinstance(node.test, ast.BoolOp) else [node.test]
    count = next(index for index, part in enumerate(parts) if reads_tensor(part, context))
    if count:  # what Python can decide while tracing stays with Python
        return _nested(node, parts, count) if isinstance(node.test, ast.BoolOp) else None
    holds = as_tensor(node.test, context, negated=not is_assertion)
    if holds is None:
        return None
    if isinstance(node, ast.Assert) and has_fixed_text:
        return (
            code("assert $holds, $text", holds=holds, text=node.msg) if node.msg else code("assert $holds", holds=holds)
        )
    text = code(fixed_text(node.msg if isinstance(node, ast.Assert) else node.body[-1]))
    compiled = "if torch.compiler.is_compiling():\n    torch._assert_async($holds, $text)\n"
    if isinstance(node, ast.Assert):
        return code(f"{compiled}else:\n    $check", holds=holds, text=text, check=[node])
    return code(f"{compiled}elif $test:\n    $body", holds=holds, text=text, test=node.test, body=node.body)


def _nested(node: ast.Assert | ast.If, parts: list[ast.expr], count: int) -> Code | None:
    """Splits the test. The part on tensors is rewritten in the next round."""
    is_and = isinstance(getattr(node.test, "op", None), ast.And)
    holes = {f"part{index}": part for index, part in enumerate(parts)}
    names = [f"${name}" for name in holes]
    static, dynamic = ((" and " if is_and else " or ").join(each) for each in (names[:count], names[count:]))
    if isinstance(node, ast.If):
        return code(f"if {static}:\n    if {dynamic}:\n        $body", body=node.body, **holes) if is_and else None
    text, holes = (", $text", {**holes, "text": node.msg}) if node.msg else ("", holes)
    first = f"assert {static}{text}\n" if is_and else f"if not {f'({static})' if count > 1 else static}:\n    "
    return code(f"{first}assert {dynamic}{text}", **holes)


def fixed_text(node: ast.AST | None) -> str:
    """The message's own words, as a literal that is also safe in a template."""
    parts = [each for each in find(node, ast.expr) if isinstance(each, ast.JoinedStr | ast.Constant)] if node else []
    first = next((each for each in parts if not isinstance(each, ast.Constant) or isinstance(each.value, str)), None)
    pieces: list[ast.expr] = []
    if first is not None:
        pieces = first.values if isinstance(first, ast.JoinedStr) else [first]
    text = "".join(str(each.value) if isinstance(each, ast.Constant) else "..." for each in pieces)
    # Inductor pastes the text into generated source, unescaped.
    plain = "".join(
        each if each.isalnum() or each in " .,:;!?()[]<>=+-*/_`" else " " for each in text.replace("{}", "...")
    )
    return f'"{" ".join(plain.split()) or "a check failed"}"'


def is_caught(check: ast.stmt) -> bool:
    """A handler may wait for the check's own error, which a compiled check does not raise."""
    return any(isinstance(above, ast.Try) and above.handlers for above in frames(check))
