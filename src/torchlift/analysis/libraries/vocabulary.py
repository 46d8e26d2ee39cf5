"""What the names in PyTorch and NumPy do, as data."""

from __future__ import annotations


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


TENSOR_TYPES = {
    "FloatTensor": "float32",
    "DoubleTensor": "float64",
    "HalfTensor": "float16",
    "BFloat16Tensor": "bfloat16",
    "LongTensor": "int64",
    "IntTensor": "int32",
    "ShortTensor": "int16",
    "CharTensor": "int8",
    "ByteTensor": "uint8",
    "BoolTensor": "bool",
}
#: The methods that convert, which are also torch's short names for the dtypes.
CASTS = {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "bfloat16": "bfloat16",
    "long": "int64",
    "int": "int32",
    "short": "int16",
    "char": "int8",
    "byte": "uint8",
    "bool": "bool",
}

SAME_AS = {
    "torch.autograd.variable.Variable": "torch.autograd.Variable",
    "torch.autograd.function.Function": "torch.autograd.Function",
    "torch.autograd.no_grad": "torch.no_grad",
    "torch.autograd.set_grad_enabled": "torch.set_grad_enabled",
    "torch.nn.parameter.Parameter": "torch.nn.Parameter",
    "torch.nn.modules.Module": "torch.nn.Module",
    "torch.nn.modules.module.Module": "torch.nn.Module",
    "torch.nn.functional.Variable": "torch.autograd.Variable",
    "torch.functional.F": "torch.nn.functional",
    "torch.tensor.Tensor": "torch.Tensor",
    "torch.torch": "torch",
    "torch.utils.data.dataloader.DataLoader": "torch.utils.data.DataLoader",
}

# Operations go by the name they have as a method, without the underscore of the in-place form.
FLOAT_ELEMENTWISE = words(
    "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh "
    "arcsin arccos arctan sigmoid reciprocal erf erfc erfinv lgamma digamma logit softmax log_softmax softplus "
    "logsigmoid gelu silu elu selu leaky_relu true_divide atan2 lerp hypot"
)
PLAIN_ELEMENTWISE = words(
    "abs absolute neg negative sign square floor ceil round trunc frac relu tril triu flip roll clone nan_to_num"
)
ARITHMETIC = words(
    "add sub subtract mul multiply div divide pow fmod remainder clamp clip clamp_min clamp_max maximum minimum "
    "addcmul addcdiv"
)
COMPARISONS = words(
    "eq ne lt le gt ge greater less isnan isinf isfinite isclose isneginf isposinf signbit "
    "logical_and logical_or logical_not logical_xor"
)
ELEMENTWISE = FLOAT_ELEMENTWISE | PLAIN_ELEMENTWISE | ARITHMETIC | COMPARISONS
FLOAT_REDUCTIONS = words("mean std var norm logsumexp nanmean quantile nanquantile dist")
REDUCTIONS = FLOAT_REDUCTIONS | words("sum prod nansum amax amin argmax argmin any all count_nonzero")
#: Reductions that give values and indices when given a dimension.
PICKING_REDUCTIONS = words("max min median mode nanmedian")
PRODUCTS = words("mm bmm mv matmul dot addmm addmv baddbmm outer ger cross einsum cdist inverse trace det kron")
#: Keep the dtype, and make a new tensor.
REARRANGING = words(
    "repeat repeat_interleave tile gather index_select masked_select take masked_fill masked_scatter scatter "
    "scatter_add index_fill index_add index_copy index_put diag diag_embed cumsum cumprod rot90 renorm bernoulli "
    "unique"
)
PERMUTING = words("t transpose permute movedim swapaxes")
RESHAPING = PERMUTING | words(
    "view view_as reshape reshape_as flatten ravel squeeze unsqueeze expand expand_as narrow select unfold diagonal "
    "unflatten broadcast_to as_strided"
)
SPLITTING = words("split chunk unbind tensor_split")
#: Return the tensor itself where nothing needs converting.
CONVERTING = frozenset(CASTS) | words("to type type_as cuda cpu contiguous pin_memory")
#: The result may share memory with the receiver.
ALIASING = RESHAPING | SPLITTING | CONVERTING | words("detach numpy")
#: In-place methods that change the tensor object, not the memory that it shares.
IN_PLACE_METADATA = words(
    "requires_grad_ detach_ resize_ resize_as_ squeeze_ unsqueeze_ t_ transpose_ set_ as_strided_ register_hook"
)
RANDOM_FILLS = words("normal_ uniform_ bernoulli_ random_ exponential_ cauchy_ geometric_ log_normal_")
#: In-place methods that do not read what they overwrite.
FILLS = RANDOM_FILLS | words("zero_ fill_ copy_")
INT_METHODS = words("dim ndimension numel nelement get_device element_size")
METADATA = INT_METHODS | words("size shape dtype device is_cuda ndim layout stride is_floating_point is_contiguous")

FACTORIES = words("zeros ones empty full rand randn randint randperm arange linspace logspace eye tensor normal range")
LIKE_FACTORIES = words("zeros_like ones_like empty_like full_like rand_like randn_like randint_like")
NEW_FACTORIES = words("new new_zeros new_ones new_empty new_full new_tensor")
RANDOM = words("rand randn randint randperm normal rand_like randn_like randint_like bernoulli multinomial poisson")
JOINING = words("cat concat concatenate stack hstack vstack")

ARRAY_METHODS = words(
    "all any argmax argmin argsort astype clip copy cumprod cumsum diagonal dot fill flatten item max mean min "
    "nonzero prod ravel repeat reshape round sort squeeze std sum swapaxes take tolist trace transpose var view"
)
TENSOR_METHODS = (
    (ELEMENTWISE | REDUCTIONS | PICKING_REDUCTIONS | PRODUCTS | REARRANGING | ALIASING | NEW_FACTORIES | INT_METHODS)
    | words("size backward topk sort argsort nonzero multinomial kthvalue item tolist")
    | words("is_floating_point is_contiguous stride")
)
#: Of the types that PyTorch code meets, only tensors have these. Modules, pandas and strings share others.
TENSOR_ONLY = (TENSOR_METHODS - ARRAY_METHODS) - words(
    "to type cuda cpu float double half bfloat16 add sub subtract multiply div divide pow abs eq ne lt le gt ge log "
    "split select median mode quantile unique new size scatter dist inverse expand numpy backward norm int bool "
    "diag cross roll flip exp sqrt floor ceil square sign relu softmax sigmoid tanh log_softmax gelu silu elu selu "
    "leaky_relu softplus logsigmoid stride dim gather tile clone maximum minimum pin_memory count_nonzero "
    "get_device"
)
#: Methods that take no operand beside their receiver, and those that take one. `xp.sin(x)` is no call of a method.
UNARY = (
    FLOAT_ELEMENTWISE | PLAIN_ELEMENTWISE | words("isnan isinf isfinite isneginf isposinf signbit logical_not")
) - (words("softmax log_softmax logit true_divide atan2 lerp hypot round tril triu flip roll nan_to_num")) | words(
    "det inverse detach numel"
)
BINARY = words(
    "mul multiply pow fmod remainder maximum minimum true_divide atan2 hypot greater less logical_and logical_or "
    "logical_xor mm bmm mv matmul outer kron broadcast_to"
)
#: With this many arguments, these may as well be functions of a library or a random generator.
FUNCTION_ARITY = {
    **dict.fromkeys(REDUCTIONS | PICKING_REDUCTIONS | words("softmax log_softmax logit tril triu nan_to_num"), 1),
    **dict.fromkeys(words("bernoulli rot90 diag_embed unbind einsum"), 1),
    **dict.fromkeys(words("isclose multinomial cdist unsqueeze"), 2),
}
#: Shared with modules, which are not computed with, or with objects that PyTorch code rarely meets.
TENSOR_LIKELY = words("size dim cuda cpu float double half numpy backward clone exp sqrt pow abs softmax sigmoid")
TENSOR_ATTRIBUTES = words("is_cuda requires_grad grad_fn")

NUMPY_ELEMENTWISE = words(
    "abs absolute fabs sqrt square exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos "
    "arctan sign floor ceil clip maximum minimum power isnan isinf isfinite add subtract multiply divide "
    "logical_and logical_or logical_not negative"
)
NUMPY_REDUCTIONS = words(
    "mean sum prod std var min max amin amax any all argmin argmax ptp average count_nonzero linalg.norm median "
    "percentile quantile nanmean nansum nanmax nanmin nanstd nanvar nanmedian nanpercentile nanquantile"
)
#: Always give an array, whatever they are given.
NUMPY_BUILDERS = words(
    "array asarray ascontiguousarray asfortranarray zeros ones empty full zeros_like ones_like empty_like full_like "
    "arange linspace logspace eye identity concatenate stack vstack hstack dstack tile repeat reshape transpose "
    "expand_dims squeeze pad flip fliplr flipud rot90 roll copy triu tril diag outer argsort sort fromfile frombuffer "
    "fromstring loadtxt genfromtxt append delete insert cumsum flatnonzero argwhere ndarray random.permutation"
)
#: Give an array when asked for a size, by the position that the size has.
NUMPY_SAMPLERS = {
    "normal": 2,
    "uniform": 2,
    "randint": 2,
    "random_integers": 2,
    "beta": 2,
    "binomial": 2,
    "choice": 1,
    "random": 0,
    "random_sample": 0,
    "standard_normal": 0,
    "rand": 0,
    "randn": 0,
}

#: What `from module import *` is known to bring.
STAR_EXPORTS = {
    "torch.autograd": words("Variable Function grad"),
    "torch": frozenset(TENSOR_TYPES) | FACTORIES - {"range"} | LIKE_FACTORIES | words("Tensor from_numpy cat stack"),
    "numpy": (NUMPY_BUILDERS | NUMPY_REDUCTIONS) - words("min max"),
    "torch.nn": words("Module Parameter Linear Sequential Conv1d Conv2d Conv3d Embedding"),
}


def is_in_place(method: str) -> bool:
    return method.endswith("_") and not method.endswith("__")


def is_tensor_only(method: str) -> bool:
    return method in TENSOR_ONLY or (is_in_place(method) and (method[:-1] in TENSOR_METHODS or method in _IN_PLACE))


_IN_PLACE = FILLS | IN_PLACE_METADATA | words("fill_diagonal_ put_")
