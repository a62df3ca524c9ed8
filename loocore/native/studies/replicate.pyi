from enum import IntEnum

import numpy as np

from loocore.core.folds import Folds
from loocore.core.types import Floats

class RiskKind(IntEnum):
    COEFFICIENTS = 0
    AT_NODES = 1
    OVER_SAMPLE = 2
    TEST_SETS = 3

class Replicator:
    def __init__(
        self, recipe: object, form: object, loss: object, scoring: object, rows: int, folds: Folds | None
    ) -> None: ...
    def draw(
        self,
        block: int,
        skipped: int,
        count: int,
        generators: list[np.random.BitGenerator],
        test_generators: list[np.random.BitGenerator],
        threads: int,
    ) -> tuple[Floats, Floats, Floats]: ...
    def measure(self, states: Floats, normal_cdf: object, threads: int) -> tuple[Floats, Floats, Floats]: ...
