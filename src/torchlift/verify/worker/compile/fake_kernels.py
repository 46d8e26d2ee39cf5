"""Writes a fake kernel's body from calls to the real one."""

from __future__ import annotations

import itertools
from typing import Any, Dict, Iterator, Tuple

import torch

#: The arguments by name, and the result.
Sample = Tuple[Dict[str, Any], Any]


def fake_body(samples: list[Sample]) -> list[str]:
    """Empty where the results are not tensors of a fixed number and rank."""
    arguments = [given for given, _ in samples]
    tensors = [name for name in arguments[0] if all(isinstance(each.get(name), torch.Tensor) for each in arguments)]
    first = samples[0][1]
    results = [list(result) if isinstance(result, (list, tuple)) else [result] for _, result in samples]
    if first is None:
        return ["return None"]
    if not tensors or len({len(each) for each in results}) != 1:
        return []
    dynamic: list[list[int]] = []
    made = []
    for outputs in zip(*results):
        if not all(isinstance(each, torch.Tensor) and each.dim() == outputs[0].dim() for each in outputs):
            return []
        sizes = [_size([each.size(dim) for each in outputs], arguments, dynamic) for dim in range(outputs[0].dim())]
        made.append(_new_tensor(outputs, sizes, arguments, tensors))
    lines = [f"{_dynamic_name(index)} = torch.library.get_ctx().new_dynamic_size()" for index in range(len(dynamic))]
    listed = ", ".join(made)
    return [*lines, f"return [{listed}]" if isinstance(first, list) else f"return {listed}"]


def result_sizes(samples: list[Sample]) -> tuple[str | None, ...] | None:
    """None unless each result is one tensor, of one rank. A size that depends on the data has no formula."""
    arguments, results = [given for given, _ in samples], [result for _, result in samples]
    if not all(isinstance(each, torch.Tensor) and each.dim() == results[0].dim() for each in results):
        return None
    return tuple(_formula([each.size(dim) for each in results], arguments) for dim in range(results[0].dim()))


def result_dtypes(samples: list[Sample]) -> tuple[str, ...]:
    return tuple(sorted({str(each.dtype).rpartition(".")[2] for _, each in samples if isinstance(each, torch.Tensor)}))


def _new_tensor(outputs: Any, sizes: list[str], arguments: list[dict[str, Any]], tensors: list[str]) -> str:
    """The compiler lays its code out for the strides that the kernel gives, and `nonzero`'s are a transpose's."""
    largest = max(outputs, key=lambda each: each.numel())
    order = sorted(range(largest.dim()), key=lambda dim: -largest.stride(dim))
    if not largest.is_contiguous() and all(each.permute(order).is_contiguous() for each in outputs):
        dense = _new_tensor(
            [each.permute(order) for each in outputs], [sizes[dim] for dim in order], arguments, tensors
        )
        return f"{dense}.permute({', '.join(str(order.index(dim)) for dim in range(len(order)))})"
    shape = f"({sizes[0]},)" if len(sizes) == 1 else f"({', '.join(sizes)})"
    alike = (name for name in tensors if all(o.dtype == given[name].dtype for o, given in zip(outputs, arguments)))
    model = next(alike, None)
    return f"{model}.new_empty({shape})" if model else f"{tensors[0]}.new_empty({shape}, dtype={outputs[0].dtype})"


def _dynamic_name(index: int) -> str:
    return f"result_size{index + 1}" if index else "result_size"


def _size(seen: list[int], arguments: list[dict[str, Any]], dynamic: list[list[int]]) -> str:
    """A size that no formula gives in every sample depends on the data."""
    formula = _formula(seen, arguments)
    if formula is None and seen not in dynamic:
        dynamic.append(seen)
    return formula or _dynamic_name(dynamic.index(seen))


def _formula(seen: list[int], arguments: list[dict[str, Any]]) -> str | None:
    terms = dict(_terms(arguments))
    varying = {text: values for text, values in terms.items() if len(set(values)) > 1}
    if len(set(seen)) == 1:
        return next((text for text, values in terms.items() if values == seen and text not in varying), str(seen[0]))
    formulas = dict(varying)
    for (first, left), (second, right) in itertools.combinations_with_replacement(varying.items(), 2):
        formulas[f"{first} * {second}"] = [a * b for a, b in zip(left, right)]
        formulas[f"{first} + {second}"] = [a + b for a, b in zip(left, right)]
    for (text, values), number in itertools.product(varying.items(), (1, 2, 3, 4)):
        formulas[f"{text} + {number}"] = [each + number for each in values]
        formulas[f"{text} - {number}"] = [each - number for each in values]
        formulas[f"{text} * {number}"] = [each * number for each in values]
    return next((text for text, values in formulas.items() if values == seen), None)


def _terms(arguments: list[dict[str, Any]]) -> Iterator[tuple[str, list[int]]]:
    for name in arguments[0]:
        values: list[Any] = [each.get(name) for each in arguments]
        if all(type(value) is int for value in values):
            yield name, values
        elif all(isinstance(value, torch.Tensor) for value in values):
            for dim in range(min(value.dim() for value in values)):
                yield f"{name}.shape[{dim}]", [value.size(dim) for value in values]
