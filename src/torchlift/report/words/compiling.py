"""What the compiler said, in plain words and with what a person can do."""

from __future__ import annotations

from torchlift.report.words.failures import failure_text
from torchlift.report.words.values import values_text
from torchlift.verify.judge.reasons import ValuesDiffer
from torchlift.verify.judge.verdicts import CompileReason, GraphBreak, Graphs, NotCompiled, OnlyThrough, TooSlow
from torchlift.verify.worker.protocol.failures import Failure
from torchlift.verify.worker.protocol.replies import (
    Break,
    BreakKind,
    MachineFault,
    Probed,
    Recompile,
    RecompileKind,
    Unavailable,
)

_CAUSES = {
    BreakKind.BRANCH: "a branch depends on a tensor's value",
    BreakKind.VALUE_READ: "a tensor's value is read into Python",
    BreakKind.DYNAMIC_SHAPE: "the shape of a result depends on a tensor's values",
    BreakKind.RECURRENT_LAYER: "recurrent layers are not compiled by default",
    BreakKind.PACKED_SEQUENCE: "packed sequences have shapes that depend on their lengths",
    BreakKind.PYTHON_RANDOM: "Python's and NumPy's random numbers cannot be traced",
    BreakKind.LOGGING: "printing and logging cannot be traced",
    BreakKind.NUMPY: "this NumPy call has no traced form",
    BreakKind.REQUIRES_GRAD: "a tensor is made to require a gradient inside the graph",
    BreakKind.NEW_PARAMETER: "a parameter is created during the call",
    BreakKind.BACKWARD_HOOKS: "a module has backward hooks",
    BreakKind.NO_FAKE_KERNEL: "the operator {operator} has no fake kernel, so the compiler cannot tell the shape of "
    "its result",
    BreakKind.FOREIGN_CALL: "the compiler cannot look inside a function that is called here",
    BreakKind.DATA_ASSIGNED: "a tensor's `.data` is replaced",
    BreakKind.FENCE: "a function is called that is fenced off from the compiler",
    BreakKind.BACKEND: "the backend could not compile the graph that ends here",
    BreakKind.FOREIGN_ITEMS: "the compiler cannot step through what is looped over here",
    BreakKind.RAISES_IN_TRACING: "this raises on the compiler's stand-ins for the values",
    BreakKind.SPARSE: "sparse tensors cannot be traced",
    BreakKind.OTHER: "{headline}",
}
_REMEDIES = {
    BreakKind.BRANCH: "compute both arms and pick with torch.where, or use torch.cond",
    BreakKind.VALUE_READ: "keep it a tensor, or read it outside the compiled function",
    BreakKind.DYNAMIC_SHAPE: "mask with torch.where in place of selecting, or compile with fullgraph=True",
    BreakKind.RECURRENT_LAYER: "set torch._dynamo.config.allow_rnn, or leave this layer to cuDNN",
    BreakKind.PACKED_SEQUENCE: "run on the padded batch and mask the result, or compile the code around it",
    BreakKind.PYTHON_RANDOM: "draw from torch, or pass the number in",
    BreakKind.LOGGING: "put it under `if not torch.compiler.is_compiling():`",
    BreakKind.NUMPY: "use torch's or math's counterpart",
    BreakKind.REQUIRES_GRAD: "make that tensor outside the compiled function",
    BreakKind.NEW_PARAMETER: "build the layer in __init__",
    BreakKind.BACKWARD_HOOKS: "use tensor hooks, or turn on compiled autograd",
    BreakKind.NO_FAKE_KERNEL: "write one with torch.library.register_fake",
    BreakKind.FOREIGN_CALL: "call it outside the compiled code, or wrap it in torch.library.custom_op",
    BreakKind.DATA_ASSIGNED: "write into it with copy_, under torch.no_grad()",
    BreakKind.FENCE: "",
    BreakKind.BACKEND: "look for a tensor that is used as a size before it",
    BreakKind.FOREIGN_ITEMS: "mend any break before it, or loop over a list",
    BreakKind.RAISES_IN_TRACING: "look for a size or a number that has passed through a tensor or NumPy",
    BreakKind.SPARSE: "use indices and index_add, or mark its function with @torch.compiler.disable",
    BreakKind.OTHER: "move it out of the compiled function, or mark its function with @torch.compiler.disable",
}
_RECOMPILES = {
    RecompileKind.SIZE: "the size of {subject} changes; pad to a fixed size, or use torch._dynamo.mark_dynamic",
    RecompileKind.EQUAL_SIZES: "two sizes were equal at first, so the compiler had assumed {subject}",
    RecompileKind.ATTRIBUTE: "{subject} is a Python number that changes; keep it in a buffer",
    RecompileKind.VALUE: "{subject} is a Python number that changes; pass a tensor",
    RecompileKind.GRADIENT: "{subject} needs a gradient in some calls only",
    RecompileKind.OTHER: "the compiler had assumed {subject}",
}
_CURES = {
    MachineFault.NO_CXX_COMPILER: "no C++ compiler works here; install g++, or set CXX to one",
    MachineFault.NO_C_COMPILER: "Triton needs a C compiler; install gcc, or set CC to one",
    MachineFault.NO_PYTHON_HEADERS: "Python's C headers are missing; install python3-dev",
    MachineFault.TRITON_MISSING: "Triton is not installed, or has no build for this GPU; install it, or use --backend "
    "aot_eager",
    MachineFault.TRITON_BROKEN: "Triton does not work here; install it, or use --backend aot_eager",
    MachineFault.GPU_TOO_OLD: "this GPU is too old for Triton; use --backend aot_eager",
    MachineFault.PYTHON_UNSUPPORTED: "this torch cannot compile on this version of Python",
    MachineFault.TORCH_TOO_OLD: "torch {detail} has no torch.compile",
    MachineFault.SWITCHED_OFF: "compiling is switched off; unset {detail}",
}
_NOT_COMPILED = {
    NotCompiled.NOT_WHOLE: "only a function that ran whole, on tensors, is compiled",
    NotCompiled.NEEDS_GPU: "it needs a GPU",
    NotCompiled.NO_TENSOR_OPERATION: "it holds no tensor operation to compile",
    NotCompiled.UNINITIALISED: "two eager runs differ, as they do with uninitialised memory",
}
_PROBED = {
    Probed.WORKS: "",
    Probed.NOT_COMPILED: "the function ran, but nothing was compiled",
    Probed.WRONG: "the compiled function gives a wrong result",
}


def compile_text(reason: CompileReason | None) -> str:
    match reason:
        case NotCompiled():
            return _NOT_COMPILED[reason]
        case OnlyThrough(caller):
            return f"it ran only through {caller}, which is not one graph"
        case TooSlow(failure):
            return f"compiling took too long: {failure_text(failure)}"
        case Graphs(count):
            return f"it is {count} graphs"
        case Break():
            return _CAUSES[reason.kind].format(operator=reason.operator, headline=reason.headline)
        case ValuesDiffer():
            return f"once compiled, {values_text(reason)}"
        case Unavailable(fault, detail):
            return _CURES[fault].format(detail=detail)
        case Failure():
            return failure_text(reason)
        case None:
            return ""


def remedy_text(found: GraphBreak) -> str:
    return _REMEDIES[found.cause.kind] if isinstance(found.cause, Break) else ""


def break_text(found: GraphBreak) -> str:
    return cause_text(found.cause) if isinstance(found.cause, Break) else compile_text(found.cause)


def cause_text(cause: Break | Recompile) -> str:
    """With what a person can do about it."""
    if isinstance(cause, Recompile):
        return _RECOMPILES[cause.kind].format(subject=f"`{cause.subject}`" if cause.subject else "an earlier result")
    return "; ".join(filter(None, [compile_text(cause), _REMEDIES[cause.kind]]))


def probe_text(reply: Probed | Unavailable | Failure) -> str:
    """Why compiling fails on this machine, or "" where it works."""
    return _PROBED[reply] if isinstance(reply, Probed) else compile_text(reply)
