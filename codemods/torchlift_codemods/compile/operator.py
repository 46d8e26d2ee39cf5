import ast
import re

from torchlift.api import (
    Code,
    Context,
    Cost,
    Finding,
    Fix,
    FixClass,
    Operator,
    Proof,
    Severity,
    Value,
    ancestors,
    code,
    find,
    function_of,
    keyword,
    last_name,
    method_call,
    move_before,
    remove,
    replace,
    rule,
    vocabulary,
)
from torchlift_codemods._origins import outermost_statement
from torchlift_codemods.compile._host_code import HostCode, host_code
from torchlift_codemods.graph._syntax import is_scripted

_MAKERS = ("from_numpy", "tensor", "as_tensor")
_OPERATOR = """# The compiler cannot trace this, so it is an operator whose result has a known shape.
@torch.library.custom_op("{operator}", mutates_args=())
def {name}({typed}) -> torch.Tensor:
    {body}

"""
_FAKE = """
@{name}.register_fake
def {name}_fake({plain}):
    return torch.empty(({sizes}), dtype=torch.{dtype}{device})

"""
_NOTE = "it still runs in Python, on the CPU"


@rule(ast.Call, named=_MAKERS, if_text=r"\.(numpy|tolist)\(\)", cost=Cost.HIGH, needs_torch=(2, 4))
def compile_operator(made: ast.Call, context: Context) -> Finding | None:
    """A tensor that Python works out from another's values, in loops or with SciPy or OpenCV, splits the graph.

    With `--compile`, those statements become a custom operator, which the graph calls. They must read only tensors and
    numbers, draw nothing and write nothing. Its fake kernel is written from calls at several sizes, and it is kept only
    if `opcheck` passes and the function is then one graph.
    """
    if not context.is_for_compiler or context.resolve(made.func) not in [f"torch.{each}" for each in _MAKERS]:
        return None
    if len(made.args) != 1 or any(each.arg not in ("dtype", "device") for each in made.keywords):
        return None
    function = function_of(made)
    if function is None or function_of(function) or is_scripted(made) or not context.may_be_compiled(made):
        return None
    work = host_code(made, context)
    dtype = keyword(made, "dtype")
    if work is None or (dtype and not context.resolve(dtype)):
        return None
    return _Extraction(made, work, function, context).finding()


class _Extraction:
    def __init__(self, made: ast.Call, work: HostCode, function: ast.AST, context: Context) -> None:
        self.made, self.work, self.context = made, work, context
        self.holder = outermost_statement(made)
        named = [each.name for each in (*reversed([*ancestors(function)]), function) if hasattr(each, "name")]
        words = [_snake_case(each) for each in named if each not in ("forward", "__call__")]
        self.name = context.unused_name([f"_{'_'.join(words)}"], self.holder)
        # A second operator of one name replaces the first without a word, so the file's whole path is in it.
        self.operator = f"{_snake_case(context.module_name)}::{self.name.lstrip('_')}"
        self.parameters = {
            text: context.unused_name([last_name(reads[0]) or ""], made) if "." in text else text
            for text, reads in work.inputs.items()
        }
        #: A cast that follows at once belongs to the operator, as it settles the dtype.
        called = method_call(made)
        is_cast = called is not None and called[0] in vocabulary.CASTS and not called[1].args and not called[1].keywords
        self.result = called[1] if called and is_cast and not keyword(made, "device") else made

    def finding(self) -> Finding | None:
        message = "this tensor is worked out in Python, which splits the graph"
        if len(set(self.parameters.values())) < len(self.parameters):
            return None
        seen = self.context.operator_seen(self.operator)
        if seen is None:  # `migrate` runs this much, to see what it gives
            return Finding(message, Severity.GRAPH_BREAK, self._fix("", Proof.COMPILED_STEP, _NOTE))
        if seen.sizes is None:
            return None
        # Inductor takes the dtype on trust. Unless the source states it, only one that holds the others will do.
        if self.result is not self.made or keyword(self.made, "dtype"):
            fix = self._fix(self._fake(seen, seen.dtypes[0], []), Proof.FUNCTION, _NOTE)
        elif "float64" in seen.dtypes and "dtype" not in self._names():
            note = f"{_NOTE}; once compiled, it is float64 whatever the values are"
            fix = self._fix(self._fake(seen, "float64", ["dtype"]), Proof.FUNCTION, note, widens=True)
        else:
            return None
        return Finding(message, Severity.GRAPH_BREAK, fix)

    def _names(self) -> set[str]:
        used = (each.id for part in (*self.work.statements, self.made) for each in find(part, ast.Name))
        return {*used, *self.parameters.values()}

    def _fake(self, seen: Operator, dtype: str, added: list[str]) -> str:
        sizes = [each or "torch.library.get_ctx().new_dynamic_size()" for each in seen.sizes or ()]
        return _FAKE.format(
            name=self.name,
            plain=", ".join([*self.parameters.values(), *added]),
            sizes=", ".join(sizes) + ("," if len(sizes) == 1 else ""),
            dtype=dtype,
            device=', device="cpu"' if last_name(self.made.func) == "from_numpy" else "",
        )

    def _fix(self, fake: str, needs: Proof, note: str, *, widens: bool = False) -> Fix:
        work, device = self.work, keyword(self.made, "device")
        values = {text: self.context.value(reads[0]) for text, reads in work.inputs.items()}
        typed = [f"{name}: {_annotation(values[text])}" for text, name in self.parameters.items()]
        given = [self._argument(text, values[text]) for text in self.parameters]
        body = "$work\n    return $result" if work.statements else "return $result"
        if widens:
            typed.append("dtype: typing.Optional[torch.dtype]")
            given.append(code("torch.float64 if torch.compiler.is_compiling() else None"))
            body += ".to(dtype=dtype)"
        template = _OPERATOR.format(operator=self.operator, name=self.name, typed=", ".join(typed), body=body) + fake
        call = code(f"{self.name}($given)", given=given)
        result: ast.expr | Code = self.result
        if device:
            rest = [each for each in self.made.keywords if each.arg != "device"]
            result = code("$make($x, $rest)", make=self.made.func, x=self.made.args[0], rest=rest)
            call = code("$call.to($device)", call=call, device=device)
        attributes = [text for text in self.parameters if "." in text]
        changes = [
            *(replace(each, self.parameters[text]) for text in attributes for each in work.inputs[text]),
            move_before(self.holder, template, work=work.statements, result=result),
            replace(self.result, call),
            *map(remove, work.statements),
        ]
        return Fix(changes, FixClass.UNSAFE, note, needs, operator=self.operator, for_graph=True)

    def _argument(self, text: str, value: Value) -> Code:
        """An operator has no derivative, and its result would ask for one if an argument had a gradient."""
        has_none = not value.is_tensor or not value.grad or any(map(_refuses_gradient, self.work.inputs[text]))
        return code(text if has_none else f"{text}.detach()")


def _refuses_gradient(read: ast.expr) -> bool:
    called = method_call(read)
    if called and called[0] == "cpu":
        called = method_call(called[1])
    return called is not None and called[0] == "numpy" and not called[1].keywords


def _annotation(value: Value) -> str:
    if value.is_tensor:
        return "torch.Tensor"
    return "int" if value.is_int else "torch.types.Number"


def _snake_case(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return re.sub(r"^(?=\d)", "n", "_".join(re.findall(r"[a-zA-Z0-9]+", spaced))).lower() or "host"
