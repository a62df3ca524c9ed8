from enum import IntEnum

import numpy as np

from loocore.core.types import Floats

class RiskKind(IntEnum):
    COEFFICIENTS = 0
    AT_NODES = 1
    OVER_SAMPLE = 2
    TEST_SETS = 3

def replicate(
    recipe: object,
    form: object,
    loss: object,
    scoring: object,
    rows: int,
    block: int,
    skipped: int,
    count: int,
    generators: list[np.random.BitGenerator],
    test_generators: list[np.random.BitGenerator],
    threads: int,
) -> tuple[Floats, Floats, Floats]: ...
