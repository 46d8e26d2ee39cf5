"""The columns of the table of operators."""

from enum import Enum, auto
from typing import NamedTuple


class Form(Enum):
    """What an operator does with its input. This decides the rank of the result, and whose memory it uses."""

    #: Each element of the result comes from the operands' elements at that place.
    POINTWISE = auto()
    #: Keeps the shape, but an element depends on others or on its place: `softmax`, `tril`.
    MIXING = auto()
    REDUCTION = auto()
    #: A reduction that gives values and indices when given a dimension.
    PICKING = auto()
    PRODUCT = auto()
    #: Makes a new tensor from the input's elements.
    REARRANGING = auto()
    #: A view with the dimensions in another order.
    PERMUTING = auto()
    #: Any other view.
    RESHAPING = auto()
    #: A tuple of views.
    SPLITTING = auto()
    #: Returns the tensor itself where nothing needs converting.
    CONVERTING = auto()
    #: Makes a tensor from sizes or Python data.
    FACTORY = auto()
    #: Makes a tensor with the shape and dtype of another: `zeros_like`.
    LIKE_FACTORY = auto()
    #: Makes a tensor with the dtype and device of its receiver: `new_zeros`.
    NEW_FACTORY = auto()
    #: Makes one tensor from a sequence of them.
    JOINING = auto()
    #: Overwrites the tensor without reading it.
    FILL = auto()
    #: Overwrites a part of the tensor, and has no counterpart that makes a new one.
    PARTIAL_FILL = auto()
    #: Changes the tensor object, not the memory that it shares.
    ALTERING = auto()
    #: Describes the tensor without reading its elements.
    METADATA = auto()
    OTHER = auto()


class Gives(Enum):
    """The dtype of the resulting tensor, or of the first where there are several."""

    #: That of the input.
    SAME = auto()
    #: The one that all operands promote to.
    PROMOTED = auto()
    #: A floating one, whatever the input.
    FLOAT = auto()
    #: As `FLOAT`, but `PROMOTED` when given a `rounding_mode`.
    QUOTIENT = auto()
    #: That of the input, but int64 for all integers and booleans.
    WIDENED = auto()
    FLOAT64 = auto()
    INT64 = auto()
    BOOL = auto()
    PYTHON_INT = auto()
    PYTHON_BOOL = auto()
    #: The arguments or the name decide, or the result is no tensor.
    OTHER = auto()


class Takes(Enum):
    """The arguments after the input."""

    NOTHING = auto()
    #: Exactly one, which is an operand if it is a tensor.
    ONE = auto()
    #: Tensors whose values go into the result, and maybe settings.
    OPERANDS = auto()
    #: Sizes, one by one or as a tuple.
    SIZES = auto()
    #: Dimensions, indices and other settings, if any. No gradient flows to them.
    SETTINGS = auto()


class Spelled(Enum):
    #: `x.name(...)`, and `torch.name(x, ...)` with the same meaning.
    BOTH = auto()
    METHOD = auto()
    #: `torch.name(...)`.
    FUNCTION = auto()
    #: `torch.nn.functional.name(...)`.
    FUNCTIONAL = auto()
    ATTRIBUTE = auto()


class Tells(Enum):
    """How far `x.name` shows that `x` is a tensor. Arrays, modules, data frames and strings share many names."""

    NOTHING = auto()
    #: Modules have it too.
    TENSOR_OR_MODULE = auto()
    #: It is shared only with objects that PyTorch code rarely meets.
    LIKELY = auto()
    PROOF = auto()


class Keeps(Enum):
    """What the result has in common with the input, beyond what the form says."""

    NOTHING = auto()
    RANK = auto()
    SHAPE = auto()


_METHODS = (Spelled.BOTH, Spelled.METHOD)
_OPERANDS = (Takes.ONE, Takes.OPERANDS)
_VIEWS = (Form.PERMUTING, Form.RESHAPING, Form.SPLITTING, Form.CONVERTING)
_DISCRETE = (Gives.BOOL, Gives.INT64, Gives.PYTHON_INT, Gives.PYTHON_BOOL)
_WITHOUT_INPUT = (Form.METADATA, Form.LIKE_FACTORY, Form.NEW_FACTORY)


class OpInfo(NamedTuple):
    #: An operator's in-place form has no row of its own, unless it has no other.
    name: str
    form: Form
    gives: Gives = Gives.SAME
    takes: Takes = Takes.SETTINGS
    tells: Tells = Tells.NOTHING
    spelled: Spelled = Spelled.BOTH
    keeps: Keeps = Keeps.NOTHING
    #: The result may share the input's memory, although the form does not say so.
    shares: bool = False
    #: The result carries no gradient, although the form and the dtype would allow one.
    detaches: bool = False
    #: The backward pass reads the result, so writing to that makes it raise.
    saves_result: bool = False
    random: bool = False
    #: The result's shape, or a Python value, depends on the elements, so the compiler cannot trace it.
    data_dependent: bool = False
    #: It copies the elements that a mask or an index picks.
    selects: bool = False
    #: Where the result or a derivative may not be finite: a value for each operand at which they are.
    #: None stands for an operand that needs no guard.
    harmless: tuple[str | None, ...] = ()
    #: Whether it can run on any values, once guarded by `harmless`. None leaves that to the form.
    total: bool | None = None
    #: The position of a reduction's `dim`, after the input.
    dim_at: int = 0
    #: With this many arguments, `a.name(...)` may as well be a function of a library or of a random generator.
    function_arity: int | None = None

    @property
    def is_method(self) -> bool:
        return self.spelled in _METHODS

    @property
    def has_operands(self) -> bool:
        return self.takes in _OPERANDS

    @property
    def may_alias(self) -> bool:
        return self.shares or self.form in _VIEWS

    @property
    def is_differentiable(self) -> bool:
        return not self.detaches and self.gives not in _DISCRETE and self.form not in _WITHOUT_INPUT
