"""Makes the records that a worker would send, for tests that need no worker."""

import numpy as np

from torchlift.verify.worker.protocol.failures import Cause, Failure, Place
from torchlift.verify.worker.protocol.replies import Observation
from torchlift.verify.worker.protocol.snapshots import Holder, Numbers, Part, Trait, Where

RESULT = Where(Part.RESULT)
LINE = Place("a.py", 3)


def numbers(values, dtype="float32", holder=Holder.TENSOR, device="cpu", requires_grad=False):
    array = np.array(values, dtype=dtype)
    traits = {Trait.DEVICE: device, Trait.REQUIRES_GRAD: requires_grad} if holder is Holder.TENSOR else {}
    return Numbers(holder, dtype, array.shape, array.tobytes(), array.dtype.str, traits)


def returning(leaf, **fields):
    return Observation({RESULT: leaf}, frozenset({LINE}), **fields)


def raised(message="no", exception="TypeError"):
    return Failure(Cause.RAISED, message, exception, LINE, is_circumstance=False)
