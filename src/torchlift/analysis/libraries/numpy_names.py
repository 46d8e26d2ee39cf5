"""What the names in NumPy do."""

from torchlift.analysis.libraries.words import words

ARRAY_METHODS = words(
    "all any argmax argmin argsort astype clip copy cumprod cumsum diagonal dot fill flatten item max mean min "
    "nonzero prod ravel repeat reshape round sort squeeze std sum swapaxes take tolist trace transpose var view"
)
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
