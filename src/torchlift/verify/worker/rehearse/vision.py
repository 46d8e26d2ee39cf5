"""What is known of torchvision, which may not be installed: the images that its data sets and transforms give."""

from __future__ import annotations

import re
from typing import Any, Iterator

import torch

from ..protocol.inputs import TensorSpec, Values
from ..sandbox.stubs import Stub

#: Channels and side, by the end of the data set's name.
_IMAGES = {
    "MNIST": (1, 28),
    "USPS": (1, 16),
    "CIFAR10": (3, 32),
    "CIFAR100": (3, 32),
    "SVHN": (3, 32),
    "STL10": (3, 96),
}
_USUAL_IMAGE = 3, 32
_RESIZES = re.compile(r"Resize|Scale|\w*Crop")
_MAX_DEPTH = 5


def image_spec(rows: int, name: str, parts: Any) -> TensorSpec:
    """`name` is the data set's, and `parts` are what it was given or holds."""
    known = next((image for ending, image in _IMAGES.items() if name.endswith(ending)), None)
    channels, side = known or _USUAL_IMAGE
    area, values = (side, side), None
    for kind, setting in _transforms(parts, 0):
        numbers = list(setting) if isinstance(setting, (list, tuple)) else [setting]
        if _RESIZES.fullmatch(kind) and numbers and all(isinstance(each, int) for each in numbers):
            area = int(numbers[0]), int(numbers[-1])
        elif kind == "ToTensor":
            values = Values.UNIT
        elif kind == "Normalize":
            values = None
            channels = channels if known or not numbers else len(numbers)
        elif kind == "Grayscale":
            channels, known = 1, (1, side)
    return TensorSpec((rows, channels, *area), values=values)


def _transforms(value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """The name and first setting of each, in order. Stand-ins and real ones alike."""
    inner: Any = ()
    if isinstance(value, (list, tuple, dict)):
        inner = list(value.values() if isinstance(value, dict) else value)[:20]
    elif isinstance(value, Stub) and value._name.endswith("()"):
        inner = value._arguments[:1]
        yield value._name[: -len("()")].rpartition(".")[2], inner[0] if inner else None
    elif type(value).__module__.startswith("torchvision.transforms"):
        inner = getattr(value, "transforms", ())
        yield type(value).__name__, getattr(value, "size", getattr(value, "mean", None))
    if depth < _MAX_DEPTH:
        for each in inner:
            yield from _transforms(each, depth + 1)


def grid_of(images: Any) -> Any:
    """In place of `make_grid`: every pixel is kept, side by side."""
    is_single = isinstance(images, torch.Tensor) and images.dim() < 4
    return images if is_single else torch.cat(list(images), -1)
