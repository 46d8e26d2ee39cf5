"""Varies the inputs that were found, towards the kinds that expose wrong rewrites."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from torchlift.verify.hints import SIDE, Spec

Recipe = dict[str, Spec]
Scenario = dict[str, Any]

#: Styles under which a result may follow its input's dtype or layout, where the original's was fixed.
UNUSUAL = ("double", "transposed", "integers")
_STYLES: list[dict[str, Any]] = [
    {"grad": True, "seed": 1, "values": "ties"},
    {"grad": True, "seed": 2, "eval": True},
    {"seed": 3, "values": "negative"},
    {"grad": True, "seed": 4, "values": "positive"},
    {"double": True},
    {"seed": 5, "transposed": True},
    {"seed": 6, "integers": True},
    {"seed": 7, "values": "nan"},
]
_DESCRIPTIONS = {
    "grad": "with gradients",
    "eval": "in eval mode",
    "double": "in float64",
    "transposed": "transposed",
    "integers": "as integers",
}
_VALUE_DESCRIPTIONS = {
    "ties": "with ties and a constant column",
    "negative": "all negative",
    "positive": "all positive",
    "nan": "with a NaN",
}


def scenarios(recipes: list[Recipe], hints: dict[str, list[Spec]]) -> list[Scenario]:
    """The first two are the plain ones. Those on which the original fails are simply not counted."""
    first, *others = recipes
    found = [{"recipe": first, "style": style, "required": True} for style in ({}, {"grad": True})]
    found += [{"recipe": each, "style": style, "required": not style} for each in others for style in ({}, _STYLES[0])]
    has_floats = any(
        spec.get("dtype") == "float32" or spec["kind"] in ("module", "instance") for spec in first.values()
    )
    found += [{"recipe": first, "style": style} for style in (_STYLES if has_floats else _STYLES[:3])]
    variants = [recipe for recipe in _variants(first, hints) if recipe != first]
    return found + [
        {"recipe": each, "style": {"grad": True, "seed": 8 + number}} for number, each in enumerate(variants)
    ]


def _variants(recipe: Recipe, hints: dict[str, list[Spec]]) -> Iterator[Recipe]:
    def resized(change: Callable[[list[int]], list[int]], number: int = SIDE) -> Recipe:
        shaped = {s: {**spec, "shape": change(spec["shape"])} for s, spec in recipe.items() if spec.get("shape")}
        counted = {s: {**spec, "value": number} for s, spec in recipe.items() if spec.get("value") == SIDE}
        return {**recipe, **shaped, **counted}

    yield resized(lambda shape: [3, *shape[1:]])
    yield resized(lambda shape: [*shape[:-1], 6] if shape[-1] == SIDE and shape[1:] else shape)
    yield resized(lambda shape: [5 if size == SIDE else size for size in shape], 5)
    yield resized(lambda shape: [1, *shape[1:]])
    whole = [slot for slot, spec in recipe.items() if spec.get("value") == SIDE and not slot.startswith("self:")]
    yield {**recipe, **{slot: {**recipe[slot], "value": 2 + index % 2} for index, slot in enumerate(whole)}}
    arrays = {slot: spec for slot in recipe for spec in hints.get(slot, ()) if spec.get("also")}
    yield {**recipe, **{slot: {**recipe[slot], "kind": "array"} for slot in arrays if "shape" in recipe[slot]}}


def describe(scenario: Scenario) -> str:
    """For a person: `x=float32[4, 4], n=4, with gradients`."""
    style = scenario["style"]
    given = [
        f"{slot.removeprefix('self:')}={text}" for slot, spec in scenario["recipe"].items() if (text := _text(spec))
    ]
    remarks = [text for key, text in _DESCRIPTIONS.items() if style.get(key)]
    remarks += [_VALUE_DESCRIPTIONS[style["values"]]] if "values" in style else []
    return ", ".join([*given[:8], *["..."] * (len(given) > 8), *remarks]) or "no arguments"


def _text(spec: Spec) -> str | None:
    if "shape" in spec:
        return f"{'' if spec['kind'] == 'tensor' else spec['kind'] + ' '}{spec.get('dtype', '')}{spec['shape']}"
    if spec["kind"] == "module":
        return f"{spec['name']}(...)"
    return repr(spec["value"]) if spec["kind"] == "constant" else spec.get("shown")
