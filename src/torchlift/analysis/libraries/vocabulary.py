"""What the names in PyTorch and NumPy do, as sets for rules to test against.

The sets of operators are drawn from the table in `operators`. They hold `add`, and not `add_` as well.
"""

from __future__ import annotations

from torchlift.analysis.libraries.dtypes import CASTS as CASTS
from torchlift.analysis.libraries.dtypes import TENSOR_TYPES as TENSOR_TYPES
from torchlift.analysis.libraries.numpy_names import ARRAY_METHODS as ARRAY_METHODS
from torchlift.analysis.libraries.numpy_names import NUMPY_BUILDERS as NUMPY_BUILDERS
from torchlift.analysis.libraries.numpy_names import NUMPY_ELEMENTWISE as NUMPY_ELEMENTWISE
from torchlift.analysis.libraries.numpy_names import NUMPY_REDUCTIONS as NUMPY_REDUCTIONS
from torchlift.analysis.libraries.numpy_names import NUMPY_SAMPLERS as NUMPY_SAMPLERS
from torchlift.analysis.libraries.op_info import Form, Gives, Keeps, Spelled, Takes, Tells
from torchlift.analysis.libraries.operators import OPERATORS, ROWS, names_of
from torchlift.analysis.libraries.torch_names import SAME_AS as SAME_AS
from torchlift.analysis.libraries.torch_names import STAR_EXPORTS as STAR_EXPORTS
from torchlift.analysis.libraries.words import words as words


def _giving(names: frozenset[str], *results: Gives) -> frozenset[str]:
    return frozenset(name for name in names if OPERATORS[name].gives in results)


POINTWISE = names_of(Form.POINTWISE)
#: Those, and the likes of `softmax` and `tril`, which keep the shape.
ELEMENTWISE = POINTWISE | names_of(Form.MIXING)
FLOAT_ELEMENTWISE = _giving(ELEMENTWISE, Gives.FLOAT, Gives.FLOAT64)
PLAIN_ELEMENTWISE = _giving(ELEMENTWISE, Gives.SAME)
ARITHMETIC = _giving(ELEMENTWISE, Gives.PROMOTED, Gives.QUOTIENT)
COMPARISONS = _giving(ELEMENTWISE, Gives.BOOL)
REDUCTIONS = names_of(Form.REDUCTION)
FLOAT_REDUCTIONS = _giving(REDUCTIONS, Gives.FLOAT)
#: Reductions that give values and indices when given a dimension.
PICKING_REDUCTIONS = names_of(Form.PICKING)
PRODUCTS = names_of(Form.PRODUCT)
#: Make a new tensor from the input's elements.
REARRANGING = names_of(Form.REARRANGING)
PERMUTING = names_of(Form.PERMUTING)
RESHAPING = names_of(Form.PERMUTING, Form.RESHAPING)
SPLITTING = names_of(Form.SPLITTING)
#: Return the tensor itself where nothing needs converting.
CONVERTING = names_of(Form.CONVERTING)
FACTORIES = names_of(Form.FACTORY)
LIKE_FACTORIES = names_of(Form.LIKE_FACTORY)
NEW_FACTORIES = names_of(Form.NEW_FACTORY)
JOINING = names_of(Form.JOINING)
METADATA = names_of(Form.METADATA)

#: In-place methods that change the tensor object, not the memory that it shares.
IN_PLACE_METADATA = names_of(Form.ALTERING)
#: In-place methods that do not read what they overwrite.
FILLS = names_of(Form.FILL)
RANDOM_FILLS = frozenset(name for name in FILLS if OPERATORS[name].random)
RANDOM = frozenset(op.name for op in ROWS if op.random) - RANDOM_FILLS
_IN_PLACE = names_of(Form.FILL, Form.PARTIAL_FILL, Form.ALTERING)

#: Methods and functions, but for those that work only in place.
OPERATIONS = frozenset(op.name for op in ROWS if op.spelled is not Spelled.ATTRIBUTE) - _IN_PLACE
TENSOR_METHODS = frozenset(op.name for op in ROWS if op.is_method) - _IN_PLACE
INT_METHODS = _giving(TENSOR_METHODS, Gives.PYTHON_INT)
_PROOFS = frozenset(op.name for op in ROWS if op.tells is Tells.PROOF)
#: Of the types that PyTorch code meets, only tensors have these.
TENSOR_ONLY = _PROOFS & TENSOR_METHODS
TENSOR_ATTRIBUTES = _PROOFS - TENSOR_METHODS
#: Shared with modules, which are not computed with, or with objects that PyTorch code rarely meets.
TENSOR_LIKELY = frozenset(op.name for op in ROWS if op.tells in (Tells.LIKELY, Tells.TENSOR_OR_MODULE))
#: Methods that take no operand beside their receiver, and those that take one. `xp.sin(x)` is no call of a method.
UNARY = frozenset(op.name for op in ROWS if op.takes is Takes.NOTHING)
BINARY = frozenset(op.name for op in ROWS if op.takes is Takes.ONE)
#: With this many arguments, these may as well be functions of a library or a random generator.
FUNCTION_ARITY = {
    **dict.fromkeys(REDUCTIONS | PICKING_REDUCTIONS, 1),
    **{op.name: op.function_arity for op in ROWS if op.function_arity is not None},
}

#: The result may share memory with the receiver.
ALIASING = frozenset(op.name for op in ROWS if op.may_alias)
#: The result has the shape of the first operand, whatever the others are.
SHAPE_KEEPING = (
    CONVERTING
    | LIKE_FACTORIES
    | frozenset(op.name for op in ROWS if op.keeps is Keeps.SHAPE or (op.name in ELEMENTWISE and not op.has_operands))
)
#: Copy the elements that a mask or an index picks.
SELECTING = frozenset(op.name for op in ROWS if op.selects)
#: The result carries no gradient, whatever the input does.
WITHOUT_GRADIENT = (OPERATIONS | METADATA) & frozenset(op.name for op in ROWS if not op.is_differentiable)
#: The backward pass reads the result, so that must not be written to.
SAVING_RESULT = frozenset(op.name for op in ROWS if op.saves_result)
#: The result's shape, or a Python value, depends on the elements.
DATA_DEPENDENT = frozenset(op.name for op in ROWS if op.data_dependent)
#: For operators that are not finite everywhere: a value for each operand at which they are, or None where any will do.
HARMLESS_OPERANDS = {op.name: op.harmless for op in ROWS if op.harmless}
_TOTAL_BY_FORM = (ELEMENTWISE | REDUCTIONS | PICKING_REDUCTIONS | RESHAPING | CONVERTING | METADATA | JOINING) | (
    (FACTORIES | LIKE_FACTORIES | NEW_FACTORIES) - RANDOM
)
#: These do not raise on any values.
TOTAL = frozenset(op.name for op in ROWS if op.total or (op.total is None and op.name in _TOTAL_BY_FORM))


def is_in_place(method: str) -> bool:
    return method.endswith("_") and not method.endswith("__")


def is_tensor_only(method: str) -> bool:
    return method in TENSOR_ONLY or (is_in_place(method) and (method[:-1] in TENSOR_METHODS or method in _IN_PLACE))
