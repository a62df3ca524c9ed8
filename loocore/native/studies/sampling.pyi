from enum import IntEnum

import numpy as np

from loocore.core.types import Floats

class Family(IntEnum):
    NORMAL = 0
    UNIFORM = 1
    SINE_OF_UNIFORM = 2
    GAUSSIAN_LINEAR = 3
    NOISY_SINE = 4

def draw_sample(
    recipe: object, rows: int, generators: list[np.random.BitGenerator], threads: int
) -> Floats: ...
def sample_of_state(recipe: object, rows: int, state: Floats, normal_cdf: object) -> Floats: ...
