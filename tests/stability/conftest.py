import numpy as np
import pytest


@pytest.fixture
def losses():
    return np.array([[0, 1, 2, 3, 1, 0], [2, 0, 1, 1, 4, 1]], float).T


@pytest.fixture
def design():
    return np.array([[1, 0], [0, 2], [1, 1], [-1, 2]], float), np.array([1, -1, 2, 0], float)


@pytest.fixture
def regression(rng):
    X = rng.normal(size=(60, 4))
    return X, X @ [1.0, -2.0, 0.0, 0.5] + rng.normal(size=60)
