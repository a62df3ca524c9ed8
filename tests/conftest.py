import numpy as np
import pytest
from matplotlib import pyplot

pyplot.switch_backend("agg")


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


@pytest.fixture(autouse=True)
def close_figures():
    """matplotlib warns once twenty are open."""
    yield
    pyplot.close("all")
