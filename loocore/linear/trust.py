"""When a route that squares the data may be believed."""

import numpy as np

from loocore.core.types import Floats
from loocore.linear.blocks import Blocks
from loocore.linear.design import Design

MAX_GAIN = 1e5  # of rounding errors. Its root, which is the gain over a QR factorisation's, is under 1000.
LAST_RESORT_GAIN = 1e10  # where no other route can take over
_DOMINANT = 1e4
_SAMPLED_ROWS = 64
_PLAIN = 1e100


class Untrusted(Exception):
    """The route would lose digits on these data, or they are not finite. A more careful one must be used."""


def require(condition: object) -> None:
    if not condition:
        raise Untrusted


def require_in_range(squares: Floats) -> None:
    """Sums of squares are clear of underflow and overflow, or are 0."""
    require(((squares == 0) | ((squares > 1e-200) & (squares < 1e200))).all())


def require_responses_in_range(design: Design) -> None:
    """As far as a few rows show. Any other row that is far larger than those is a dominant one."""
    typical = _typical_responses(design)
    require((typical < _PLAIN).all())
    faint = np.flatnonzero(typical < 1 / _PLAIN)
    largest = np.abs(design.responses[:, faint] - design.shift[design.X.shape[1] + faint]).max(axis=0)
    require(((largest == 0) | (largest > 1 / _PLAIN)).all())


def _typical_responses(design: Design) -> Floats:
    y = design.responses
    return np.median(np.abs(y[:: len(y) // _SAMPLED_ROWS + 1] - design.response_shift), axis=0)


def dominant_blocks(design: Design, blocks: Blocks) -> list[int]:
    """Those that hold all the large values of a response, whose predictions the residuals would swamp."""
    y, shift = design.responses, design.response_shift
    largest = np.maximum(y.max(axis=0) - shift, shift - y.min(axis=0))
    require((largest < _PLAIN).all())
    found = set()
    for response in np.flatnonzero(largest > _DOMINANT * _typical_responses(design)):
        sizes = np.abs(y[:, response] - shift[response])
        if design.weights is not None:
            sizes[design.weights == 0] = 0
        found.update(blocks.holding(np.flatnonzero(_DOMINANT * sizes > sizes.max())))
    return sorted(found)
