"""Holds the names that are not torch's operators to their libraries."""

import builtins
import pkgutil

import numpy as np
import pytest
import torch

from helpers import probed
from torchlift.analysis.libraries import dtypes, nn_names, numpy_names, python_names, torch_names

HOMES = {
    "numpy": numpy_names.NUMPY_ELEMENTWISE | numpy_names.NUMPY_REDUCTIONS | numpy_names.NUMPY_BUILDERS,
    "numpy.ndarray": numpy_names.ARRAY_METHODS,
    "numpy.random": set(numpy_names.NUMPY_SAMPLERS),
    "torch": torch_names.STAR_EXPORTS["torch"],
    "torch.nn": nn_names.PAIR_LAYERS | nn_names.SAME_DTYPE_LAYERS | torch_names.STAR_EXPORTS["torch.nn"],
    "torch.nn.Module": nn_names.MODULE_ONLY_METHODS | nn_names.CHAINING_METHODS,
    "torch.nn.functional": nn_names.SAME_DTYPE_FUNCTIONS | nn_names.SHARING_FUNCTIONS,
}


@pytest.mark.parametrize("home", HOMES)
def test_the_names_exist(home):
    for name in HOMES[home]:
        assert callable(pkgutil.resolve_name(f"{home}.{name}"))


def test_the_dotted_names_exist():
    names = torch_names.COMPILERS | torch_names.WRAPPERS | torch_names.SHARING_CALLS | torch_names.PURE_FUNCTIONS
    assert all(callable(pkgutil.resolve_name(name)) for name in names)
    assert all(hasattr(builtins, name) for name in python_names.PURE_BUILTINS | python_names.HOLDING_BUILTINS)


def test_the_dtypes_are_torchs():
    for name, dtype in dtypes.TENSOR_TYPES.items():
        assert getattr(torch, name).dtype is getattr(torch, dtype)
    for method, dtype in dtypes.CASTS.items():
        assert getattr(torch.zeros(1), method)().dtype is getattr(torch, dtype)


@pytest.mark.parametrize("call", ["normal(0, 1, 3)", "randint(0, 5, 3)", "binomial(1, 0.5, 3)", "random(3)"])
def test_a_sample_has_numpys_dtype(call):
    is_floating = eval(f"np.random.{call}", {"np": np}).dtype.kind == "f"
    assert probed(f"probe(np.random.{call})").dtype == ("floating" if is_floating else "integer")
