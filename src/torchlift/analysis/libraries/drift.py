"""What PyTorch and Python changed in meaning. The worker knows each row under the same name, as an `OldRule`."""

from __future__ import annotations

from enum import Enum

_PYTHON = (0, 0)


class Drift(Enum):
    """`since` is the first version without the old behaviour, and `rule` the one that rewrites code which needs it."""

    KEPT_DIMENSION = (0, 2), "legacy-keepdim", "a reduction kept its dimension"
    FLAT_DOT = (0, 2), "legacy-dot", "`dot` flattened its operands"
    IMPLICIT_DIMENSION = (0, 3), "api-explicit-argument", "a softmax chose its dimension by its input's rank"
    SCALAR_INDEX = (0, 4), "legacy-scalar-index", "a scalar had one dimension, so `[0]` gave its value"
    SCALAR_AS_VECTOR = (0, 4), "legacy-scalar-shape", "a scalar had the shape `(1,)`"
    PADDED_CAT = (0, 4), "legacy-cat-rank", "`cat` gave a tensor of lower rank trailing dimensions of size 1"
    NUMBER_AS_KEY = (0, 4), "legacy-number", "an element or a sum was a Python number, which a dict could look up"
    NUMBER_AS_TEXT = (0, 4), "legacy-number", "an element or a sum was a Python number, of which `str` gave the digits"
    NUMBER_IN_JSON = (0, 4), "legacy-number", "an element or a sum was a Python number, which JSON could hold"
    VARIABLE_TYPE = (0, 4), "legacy-variable-type", "a tensor with a graph had the type `Variable`"
    POINTWISE_LOSS = (0, 4), "legacy-target-shape", "a loss paired equally many elements, where it now broadcasts"
    UPSAMPLING_CORNERS = (0, 4), "api-changed-default", "linear upsampling aligned corners"
    FLOAT_ARANGE = (1, 0), "legacy-factory-dtype", "`torch.arange` gave floats"
    IDLE_DROPOUT = (1, 0), "api-changed-default", "`F.dropout` dropped nothing unless told to"
    BYTE_MASKS = (1, 2), "masks-subtraction", "comparisons gave bytes, and bytes served as masks"
    SAMPLING_CORNERS = (1, 3), "api-changed-default", "`grid_sample` and `affine_grid` aligned corners"
    CONTIGUOUS_RESULT = (1, 5), "legacy-view", "an operation's result was contiguous, so `view` took it"
    INTEGER_DIVISION = (1, 6), "api-changed-default", "`/` on integer tensors truncated"
    RECOMPUTED_SCALE = (1, 6), "api-changed-default", "a fractional `scale_factor` was recomputed"
    TARGET_SHAPE = (1, 6), "legacy-target-shape", "a binary cross entropy took a target of another shape"
    FLOAT_FULL = (1, 6), "legacy-factory-dtype", "`torch.full` gave floats for an integer"
    UNCHECKED_DISTRIBUTION = (1, 8), "api-validate-args", "a distribution did not check its arguments"
    RELU_INPUT = (1, 10), "legacy-overwritten", "a ReLU kept its input for the backward pass, and not its result"
    ZEROED_GRADIENTS = (2, 0), "legacy-zero-grad", "`zero_grad` left zeros, where it now leaves None"
    PICKLED_CHECKPOINT = (2, 6), "api-checkpoint", "`torch.load` read any class, as `np.load` once did"

    # Python's own changes, which go by the file's Python and by no version of PyTorch.
    PYTHON2_SYNTAX = _PYTHON, "python2-syntax", "the syntax was another"
    PYTHON2_NAME = _PYTHON, "python2-builtin", "builtins, methods and modules had other names"
    CLASSIC_DIVISION = _PYTHON, "python2-division", "`/` on integers rounded down"
    EAGER_LIST = _PYTHON, "python2-list", "`map`, `filter`, `zip`, `range` and a dict's views were lists"

    def __init__(self, since: tuple[int, int], rule: str, meaning: str) -> None:
        self.since, self.rule, self.meaning = since, rule, meaning

    @property
    def is_of_python(self) -> bool:
        return self.since == _PYTHON

    def __str__(self) -> str:
        if self.is_of_python:
            return f"in Python 2, {self.meaning}"
        return f"before PyTorch {self.since[0]}.{self.since[1]}, {self.meaning}"
