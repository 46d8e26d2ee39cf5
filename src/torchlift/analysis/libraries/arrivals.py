"""The spellings that fixes write and that not every supported PyTorch has."""

from __future__ import annotations

from dataclasses import dataclass

#: Every rule's output runs on this one, but for what is listed here.
OLDEST_TORCH = (2, 1)


@dataclass(frozen=True)
class Arrival:
    spelling: str
    #: The oldest version on which it is tested, which may be later than the one that brought it.
    since: tuple[int, int]
    #: What does the same before that.
    older: str = ""


ARRIVALS = (
    Arrival("torch.compiler.is_compiling()", (2, 4), "torch._dynamo.is_compiling()"),
    Arrival("torch.get_default_device()", (2, 4), "torch.empty(0).device"),
    Arrival("torch.amp.GradScaler", (2, 4)),
    Arrival("torch.amp.custom_fwd", (2, 4)),
    Arrival("torch.amp.custom_bwd", (2, 4)),
    Arrival("torch.utils._pytree.register_pytree_node", (2, 4)),
    Arrival("torch.library.custom_op", (2, 4)),
    Arrival("register_fake", (2, 4)),
    Arrival("reorderable_logging_functions", (2, 4)),
    Arrival("torch.cond(", (2, 6)),
    Arrival("torch.serialization.safe_globals", (2, 6)),
    Arrival("allow_unspec_int_on_nn_module", (2, 6)),
    Arrival("graph_break_on_nn_param_ctor", (2, 13)),
)
