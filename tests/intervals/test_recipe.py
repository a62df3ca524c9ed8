import interval_oracle as oracle
import numpy as np
import pytest

from loocore import (
    OLS,
    KernelDensity,
    KernelRegression,
    Mean,
    Ridge,
    StabilizedOLS,
    Truncated,
    compare,
    kfold,
    loo,
)

pytestmark = pytest.mark.filterwarnings("ignore::loocore.IntervalWarning")

X6, Y6 = [0, 1, 2, 3, 5, 8], [1, 3, 2, 5, 4, 9]


def sample(rng, n=45, p=3):
    X = rng.normal(size=(n, p))
    return X, np.sin(X[:, 0]) + rng.normal(size=n)


def check(sides, y, weights=None, loss="squared", rel=1e-7):
    """`sides` are one or two of (model, X)."""
    w = np.ones(len(sides[0][1])) if weights is None else weights
    parts = [oracle.effects(model, X, y, w, loss) for model, X in sides]
    results = [oracle.result_of(model, X, y, weights=weights, loss=loss) for model, X in sides]
    if len(sides) == 2:
        expected = oracle.interval(parts[0][0] - parts[1][0], parts[0][1] - parts[1][1], w)
        assert compare(*results).interval() == pytest.approx(expected, rel=rel)
    else:
        low, high = oracle.interval(*parts[0], w)
        expected = low if loss in ("ise", "log") else max(low, 0), high
        assert results[0].interval() == pytest.approx(expected, rel=rel)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: loo(OLS(), X6, Y6), (2.638747, 2.343975, 0.2372069, -3.386632, 12.33816)),
        (
            lambda: compare(loo(OLS(), X6, Y6), loo(Mean(), Y6)),
            (-6.961253, 6.240693, -0.4308275, -40.76985, 9.080958),
        ),
        (lambda: loo(KernelRegression(2), X6, Y6), (6.129252, 3.965034, 0.6623010, -4.063192, 33.67432)),
        (lambda: loo(KernelDensity(2), X6, loss="log"), (2.748748, 0.3278848, 0.5787615, 1.905893, 4.845563)),
        (lambda: loo(KernelDensity(2), X6), (-0.06621227, 0.03309554, 0.3399183, -0.1512871, 0.09319987)),
    ],
)
def test_worked_values(make, expected):
    (estimate,) = make().error_bar.estimates
    assert (*estimate[:3], *estimate.interval(0.95)) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        OLS(),
        OLS(False),
        Ridge(9.0),
        Mean(),
        KernelRegression(0.8),
        KernelRegression((1, 2, 3), 0.05),
        Truncated(OLS(), 1),
        Truncated(KernelRegression(1), 1),
    ],
    ids=repr,
)
def test_regression(rng, model, weighted, loss):
    X, y = sample(rng)
    check([(model, X)], y, rng.uniform(1, 9, len(y)) if weighted else None, loss)


@pytest.mark.vectorised
def test_linear_fits_over_several_tiles(rng):
    X, y = sample(rng, 301, 9)
    check([(OLS(), X)], y, rng.uniform(1, 9, 301))
    check([(OLS(), X[:, :2]), (Ridge(5.0), np.asfortranarray(X))], y)


@pytest.mark.parametrize("p", [1, 3])
def test_local_lines(rng, p):
    X, y = sample(rng, p=p)
    line = KernelRegression(1.2, degree=1), X
    check([line], y, rng.uniform(1, 9, len(y)), rel=1e-4)
    check([line, (KernelRegression(0.9), X)], y, rel=1e-4)
    check([(KernelRegression(2, degree=1), np.c_[rng.normal(size=len(y)), X[:, -1]]), line], y, rel=1e-4)


def test_stabilized_ols(rng):
    X, y = sample(rng)
    check([(StabilizedOLS(0.7, 0.2), X)], y)
    check([(StabilizedOLS(0.7, 0.2), X), (OLS(), X)], y)


@pytest.mark.parametrize("p", [18, 19, 20, 60])
@pytest.mark.parametrize("model", [OLS(), OLS(False), Ridge(1e-7), Ridge(4.0)], ids=repr)
def test_wide_data(rng, model, p):
    X, y = sample(rng, 20, p)
    check([(model, X)], y, rng.uniform(1, 2, 20), rel=1e-5)
    check([(Mean(), X), (model, X)], y, rel=1e-5)


def test_repeated_rows_of_wide_data(rng):
    X, y = sample(rng, 20, 40)
    X[1], X[3] = X[0], X[2]
    check([(OLS(), X)], y)


def test_dependent_columns_and_extreme_leverage(rng):
    X, y = sample(rng)
    check([(OLS(), np.c_[X, X[:, 0] - X[:, 1], np.ones(45)])], y)
    check([(OLS(), np.c_[X, np.arange(45) == 7])], y)
    X[0, 0], X[1, 1] = 300, -4000
    check([(OLS(), X)], y)
    check([(OLS(), X), (Ridge(0.1), X)], y, rel=1e-5)


@pytest.mark.parametrize("responses", [2, 3, 9])
def test_several_responses(rng, responses):
    X, y = sample(rng, 25)
    Y = y[:, None] + rng.normal(size=(25, responses))
    check([(Ridge(tuple(range(responses))), X), (OLS(), X[:, :1])], Y)
    check([(KernelRegression(1.0), X)], Y, loss="absolute")


def test_many_copies_of_a_response_change_nothing(rng):
    X, y = sample(rng)
    assert loo(OLS(), X, np.tile(y, (31, 1)).T).interval() == pytest.approx(loo(OLS(), X, y).interval())


@pytest.mark.parametrize("loss", ["ise", "log", "density"])
@pytest.mark.parametrize(("p", "bandwidth"), [(1, 0.4), (1, 0.002), (2, 0.6), (2, 0.05)])
def test_densities(rng, p, bandwidth, loss):
    X = rng.standard_t(2, (60, p))
    check([(KernelDensity(bandwidth), X)], None, loss=loss)
    check([(KernelDensity(bandwidth), X), (KernelDensity(1.1 * bandwidth), X)], None, loss=loss)


@pytest.mark.parametrize("loss", ["ise", "log"])
def test_weighted_densities_are_centred_approximately(rng, loss):
    check([(KernelDensity(0.3), rng.normal(size=(200, 1)))], None, rng.uniform(1, 5, 200), loss, rel=1e-3)


@pytest.mark.parametrize("bandwidth", [1e-3, 0.01, 0.3])
def test_isolated_rows_and_pairs(rng, bandwidth):
    X, y = sample(rng, p=1)
    X[:4, 0] = 1e3, 1e3 + 50, -40, 7
    check([(KernelRegression(bandwidth), X)], y)
    # The distant pair's log kernel is up to 1e9, so it carries a rounding error of 1e-7.
    check([(KernelRegression(bandwidth), X), (KernelRegression(2 * bandwidth), X)], y, rel=1e-6)


def test_kernel_models_on_different_columns(rng):
    X, y = sample(rng)
    check([(KernelRegression(0.7), X[:, :2]), (KernelRegression((1, 2)), X[:, 1:])], y)


@pytest.mark.parametrize("model", [OLS(), KernelRegression(0.5), KernelRegression(1, degree=1)], ids=repr)
@pytest.mark.parametrize("scale", [1e-80, 1e120])
def test_units_and_rows_of_no_weight(rng, model, scale):
    X, y = sample(rng, p=1)
    w = rng.uniform(1, 2, 45)
    expected = loo(model, X[5:], y[5:], weights=w[5:]).interval()
    w[:5], y[0] = 0, 1e9
    assert np.divide(loo(model, X + 1e6, y * scale, weights=w * 1e-60).interval(), scale**2) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("model", [OLS(), KernelRegression(0.8)], ids=repr)
@pytest.mark.parametrize("function", [lambda y, p: (y - p) ** 2, lambda y, p: ((y - p) ** 2).mean(axis=1)])
def test_a_users_loss_is_differentiated(rng, model, function):
    X, y = sample(rng)
    Y = np.c_[y, y + rng.normal(size=45)]
    assert loo(model, X, Y, loss=function).interval() == pytest.approx(loo(model, X, Y).interval())


@pytest.mark.parametrize("model", [OLS(), KernelRegression(0.1)], ids=repr)
def test_threads_do_not_change_the_bits(rng, model):
    X, y = sample(rng, 100_003, 1)
    one, two = (loo(model, X, y, n_threads=threads) for threads in (1, 2))
    assert one.interval() == two.interval()
    assert np.ptp(one.interval()) == pytest.approx(2 * 1.96 * one.losses.std() / len(y) ** 0.5, rel=0.02)


@pytest.mark.parametrize("model", [OLS(), KernelRegression(1.0), KernelRegression(1.0, degree=1)], ids=repr)
def test_the_smallest_and_most_even_samples(model):
    assert loo(model, [0, 1, 2], [0, 0, 0]).interval() == (0, 0)
    low, high = loo(model, [0, 1], [1, 3]).interval()
    assert low < 4 < high < np.inf


@pytest.mark.parametrize(
    ("n", "other"), [(10_001, KernelRegression(1.0)), (50, KernelRegression(3.0, degree=1)), (50, OLS())]
)
def test_cross_terms_out_of_reach_are_left_out(rng, n, other):
    half = 2 if n > 50 else 5
    X, y = sample(rng, n, 2 * half)
    a, b = loo(KernelRegression(1.0), X[:, :half], y), loo(other, X[:, half:], y)

    def shared(outcome, losses):
        return outcome.error_bar.estimates[0].error ** 2 - losses.var(ddof=1) / n

    separate = shared(a, a.losses) + shared(b, b.losses)
    assert shared(compare(a, b), a.losses - b.losses) == pytest.approx(separate)


@pytest.mark.parametrize("folds", [2, 40])
def test_coverage_with_half_as_many_columns_as_rows(rng, folds):
    covered = []
    for _ in range(400):
        X, y = rng.normal(size=(40, 20)), rng.normal(size=40)
        fit, (low, high) = OLS().fit(X, y), kfold(OLS(), X, y, folds=folds, rng=rng).interval()
        covered.append(low <= 1 + fit.intercept**2 + fit.slope @ fit.slope <= high)
    assert np.mean(covered) >= 0.92
