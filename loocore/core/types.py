"""Names for the array types that the package passes around."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]

if TYPE_CHECKING:
    Seed: TypeAlias = int | np.random.SeedSequence | np.random.BitGenerator | np.random.Generator | None
else:
    Seed = object  # naming numpy.random would import it
