"""Score a chunk's held-out values, but for its suspect rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from loocore.chunk_protocol import Tally
from loocore.core.chunks import numbered_as
from loocore.core.inputs import Data
from loocore.losses import HeldOut, Loss


def tally_without(suspects: Any, data: Data, held: HeldOut, loss: Loss, threads: int) -> Tally | None:
    """Their values may be NaN, which a user's loss must not see."""
    if len(suspects) == 0:
        return Tally.of(data, held, loss, threads)
    kept = np.delete(np.arange(len(data.X)), suspects)
    with numbered_as(kept):
        return Tally.of(replace(data, X=data.X[:, :0]).take(kept), held.take(kept), loss, threads)
