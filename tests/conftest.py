import numpy as np
import pytest

from loocore import native


@pytest.fixture(params=native.INSTRUCTION_SETS)
def instruction_set(request, monkeypatch):
    """Run a test on every build of the kernels that this CPU supports."""
    monkeypatch.setattr(native, "kernels", native.load(request.param))


@pytest.fixture
def rng():
    return np.random.default_rng(2027)
