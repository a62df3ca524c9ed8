import numpy as np
import pytest
from scipy.optimize import minimize

from loocore.stability import Bounded, KernelBall, L1Ball, L2Ball, final_fit_bound, rounds

WIDE = Bounded(1e6)


def constrained_error(features, y, slack, bounds=None):
    """The least mean squared error where `slack` is non-negative, from a general solver."""
    found = minimize(
        lambda b: np.mean((y - features @ b) ** 2),
        np.zeros(features.shape[1]),
        method="SLSQP",
        bounds=bounds,
        constraints={"type": "ineq", "fun": slack},
        options={"ftol": 1e-11, "maxiter": 1000},
    )
    return found.fun


@pytest.mark.parametrize("radius", [0.3, 2.0, 50.0])
@pytest.mark.parametrize("rows", [3, 60])
def test_linear_fits_are_least_squares_in_the_ball(regression, radius, rows):
    X, y = (values[:rows] for values in regression)
    X = np.column_stack([X, X[:, 0]])
    l2 = constrained_error(X, y, lambda b: radius**2 - b @ b)
    l1 = constrained_error(np.hstack([X, -X]), y, lambda b: radius - b.sum(), [(0, None)] * 10)
    assert final_fit_bound(L2Ball(X, y, radius), WIDE).base == pytest.approx(l2, abs=1e-6)
    assert final_fit_bound(L1Ball(X, y, radius), WIDE).base == pytest.approx(l1, abs=1e-6)


def test_kernel_rounds_equal_linear_rounds_on_the_kernels_features(regression):
    X, y = regression
    features = np.linalg.cholesky(np.exp(-((X[:, None] - X) ** 2).sum(axis=2) / (2 * 1.5**2)))
    kernel, linear = (
        rounds(ball, folds=3, rng=0) for ball in (KernelBall(X, y, 4, bandwidth=1.5), L2Ball(features, y, 4))
    )
    assert kernel.training == pytest.approx(linear.training) and kernel.test == pytest.approx(linear.test)
    assert not kernel.supremum and "realised gap" in repr(kernel)


@pytest.mark.parametrize("kind", [L2Ball, L1Ball])
def test_degenerate_balls_predict_zero(design, kind):
    X, y = design
    for ball in (kind(X, y, 0, loss="absolute"), kind(0 * X, y, 1, loss="absolute")):
        assert final_fit_bound(ball, WIDE).base == 1
    assert final_fit_bound(kind(X, 0 * y, 1), WIDE).base == pytest.approx(0, abs=1e-25)


def test_a_kernel_ball_without_bandwidth_has_beta_but_no_fits():
    x = np.arange(5000.0)
    bound = final_fit_bound(KernelBall(x, np.sin(x), 1), Bounded(4))
    assert bound.upper is None and 0 < bound.beta < 1
    with pytest.raises(ValueError, match="needs a bandwidth"):
        rounds(KernelBall(x, x, 1))
    with pytest.raises(ValueError, match="at most 2000 rows"):
        KernelBall(x, x, 1, bandwidth=1)


def test_bad_input(design):
    X, y = design
    with pytest.raises(ValueError, match="'squared' or 'absolute'"):
        L2Ball(X, y, 1, loss="log")
    with pytest.raises(ValueError, match="y must be 1-D"):
        L1Ball(X, X, 1)
    with pytest.raises(ValueError, match="y has NaN"):
        L2Ball(X, y * np.nan, 1)
    with pytest.raises(OverflowError, match="rescale"):
        L2Ball(X, y, 1e200)
