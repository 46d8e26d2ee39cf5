"""The differences that do not count, in one scenario. Each is one that no caller can rely on, or is noted."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass

from torchlift.verify.judge.reasons import Caveat
from torchlift.verify.worker.protocol.snapshots import Numbers, Part, Trait, Where

#: How a value is held, as against what it is worth and whether it trains.
FORM = frozenset(Trait) - {Trait.DEVICE, Trait.REQUIRES_GRAD, Trait.LAYOUT}
#: Nobody gets hold of these values themselves, or their form was compared after the first call.
_FORMLESS_PARTS = (Part.HANDED_ON, Part.GRADIENT, Part.RECORDED_GRADIENT, Part.AFTER_SECOND, Part.LATER)
#: Functions of torchvision and TensorBoard that take a tensor with or without its graph.
_DETACHING = ("save_image", "add_scalar", "add_image", "add_images", "add_histogram")


@dataclass(frozen=True)
class Leniency:
    #: The original ran through a stand-in, which gets values right but not every dtype.
    dtypes: bool = False
    #: A value may follow its input's dtype, device and strides, with this caveat.
    follows_input: Caveat | None = None
    #: A value may leave the CPU, since code that places its tensors may never be given what was made up here.
    may_move: bool = False
    #: The versions draw other random numbers here, so only shapes are compared.
    values: bool = False
    byte_masks: bool = False
    #: A Python number may become a tensor.
    numbers: bool = False
    #: Or only one in these attributes.
    own_state: Collection[str] = ()
    #: A NumPy value may, or become Python's float.
    arrays: bool = False
    #: What NumPy made of integers may be float64 where it was float32.
    may_widen: bool = False
    traits: Collection[Trait] = ()
    #: Where the original does not even agree with itself.
    unstable: Collection[Where] = ()
    #: Where the original shares memory on some ordinary inputs only.
    sometimes_shared: Collection[Where] = ()
    #: The module's own tensors that the original writes to on some inputs, so that nobody can count on the rest.
    sometimes_written: Collection[Where] = ()
    #: The input is not contiguous, so only a caller that made it so could expect the same of the result.
    has_odd_strides: bool = False
    #: No backward pass can be waiting for what is written.
    may_write: bool = False
    #: The callers were run, and none sees how the result is held.
    result_form: bool = False
    #: The softmax layers in these attributes may state their `dim`.
    stated_in: Collection[str] = ()
    #: The half-precision dtype that values have passed through, whatever they are now.
    half: str | None = None
    #: Rounding errors are large here.
    is_rough: bool = False
    #: Nothing is owed where the original gives NaN or overflows.
    may_overflow: bool = False

    def ignores(self, where: Where, trait: Trait) -> bool:
        if trait is Trait.REQUIRES_GRAD and where.part is Part.HANDED_ON and where.name.endswith(_DETACHING):
            return True
        return trait in self.traits or (trait in FORM and where.part in _FORMLESS_PARTS)

    def is_own_state(self, where: Where) -> bool:
        return _is_within(where, self.own_state)

    def may_state_dimension(self, where: Where) -> bool:
        return _is_within(where, self.stated_in)

    def frees_form(self, where: Where) -> bool:
        return self.result_form and where.part in (Part.RESULT, Part.SECOND_RESULT, Part.LATER)

    def excuse(self, where: Where, trait: Trait, old: Numbers, new: Numbers) -> Caveat | None:
        """What to note in place of a difference in this trait."""
        if self.frees_form(where) and trait in (Trait.STRIDES, Trait.SHARES, Trait.PYTHON_TYPE):
            return Caveat.CALLERS_AGREE
        match trait:
            case Trait.DEVICE if new.traits[trait] != "cpu":
                return self.follows_input or (Caveat.FOLLOWS_INPUT if self.may_move else None)
            case Trait.STRIDES:
                return Caveat.OTHER_STRIDES if self.has_odd_strides and not _is_contiguous(old) else self.follows_input
            case Trait.SHARES if new.traits[trait] is None and where in self.sometimes_shared:
                return Caveat.NO_LONGER_SHARED
            case Trait.SHARES if self.may_write and (old.traits[trait], new.traits[trait]) == (None, where):
                return Caveat.WRITE_COUNTS  # written into, where it was given new memory
            case Trait.IS_WRITTEN if self.may_write or where in self.sometimes_written:
                return Caveat.WRITE_COUNTS
        return None


def _is_within(where: Where, attributes: Collection[str]) -> bool:
    return any(re.match(rf"\.{name}\b", where.steps) for name in attributes)


def _is_contiguous(leaf: Numbers) -> bool:
    step, expected = 1, []
    for size in reversed(leaf.shape):
        expected.append(step if size > 1 else 0)
        step *= size
    return leaf.traits[Trait.STRIDES] == tuple(reversed(expected))
