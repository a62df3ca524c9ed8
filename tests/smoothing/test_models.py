"""Definitions and small hard inputs. The routes that large inputs take are in test_kernel_routes.py."""

import pickle

import mpmath
import numpy as np
import pytest
from kernel_oracle import SHAPES, assert_refits

from loocore import KernelDensity, KernelRegression, kfold, loo

pytestmark = pytest.mark.vectorised

X5, Y5 = [0, 1, 2, 3, 100], [11, 12, 14, 13, 15]


def models(h):
    return [KernelDensity(h), KernelRegression(h), KernelRegression(h, 0.01), KernelRegression(h, degree=1)]


def held_out(result):
    return result.predictions if result.model.takes_y else result.log_density


def test_underflow():
    density, regression = loo(KernelDensity(1), X5, loss="log"), loo(KernelRegression(1), X5, Y5)
    assert density.log_density[-1] == pytest.approx(-4706.8052329, abs=1e-7)
    assert density.risk == pytest.approx(943.199155753, abs=1e-9)
    assert regression.predictions[-1] == 13
    assert regression.risk == pytest.approx(1.854209350, abs=1e-9)


def test_degenerate_data():
    on_a_line = [(i, 2 * i) for i in range(4)]
    assert loo(KernelDensity(1), on_a_line, loss="log").risk == pytest.approx(5.089501046, abs=1e-9)
    assert loo(KernelDensity(1), [3] * 5, loss="log").risk == pytest.approx(0.918938533, abs=1e-9)
    assert loo(KernelRegression(1, degree=1), [3] * 3, [1, 2, 6]).predictions == pytest.approx([4, 3.5, 1.5])


def test_against_many_digits(rng):
    x = rng.normal(size=200)
    with mpmath.workdps(40):
        exact = [mpmath.log(sum(mpmath.npdf(a, b, 0.3) for b in x if b != a) / 199) for a in x[:12]]
    assert loo(KernelDensity(0.3), x).log_density[:12] == pytest.approx(np.array(exact, float), abs=2e-14)


@pytest.mark.parametrize(("n", "d"), [(40, 1), (1500, 1), (40, 3), (1500, 2)])
@pytest.mark.parametrize("draw", ["normal", "standard_cauchy"])
def test_density_losses_follow_their_definitions(n, d, draw, rng):
    X, w, h = getattr(rng, draw)(size=(n, d)), rng.exponential(size=n), np.linspace(0.1, 0.3, d)
    squares = (((X[:, None] - X) / h) ** 2).sum(axis=2)
    integral = w @ np.exp(-squares / 4) @ w / w.sum() ** 2 / np.prod(2 * np.sqrt(np.pi) * h)
    np.fill_diagonal(squares, np.inf)
    density = np.exp(-squares / 2) @ w / (w.sum() - w) / np.prod(np.sqrt(2 * np.pi) * h)
    for loss, expected in [(None, integral - 2 * density), ("density", density)]:
        result = loo(KernelDensity(h), X, weights=w, loss=loss)
        assert result.losses == pytest.approx(expected, rel=1e-10, abs=1e-13)
        assert result.risk == pytest.approx(np.average(expected, weights=w), rel=1e-11)
    assert result.predictions == pytest.approx(density, rel=1e-10, abs=1e-300)
    folded = kfold(KernelDensity(h), X, weights=w, rng=0)
    assert folded.losses + 2 * folded.predictions == pytest.approx(integral, rel=1e-11)


@pytest.mark.parametrize("h", [1e-4, 0.3, 50])
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("shape", ["normal", "cauchy", "rounded", "offset"])
def test_every_row_of_small_samples(shape, d, h, rng):
    X, y, w = SHAPES[shape](rng, 11, d), rng.normal(size=(11, 2)), rng.exponential(size=11)
    w[3] = 0
    for model in models(h):
        response = y if model.takes_y else None
        assert_refits(model, held_out(loo(model, X, response, weights=w)), X, response, weights=w)


def test_local_line_far_from_ties():
    """The slope rests on a weight of exp(-4e5) beside the ties'."""
    x, y = [0, 0, 0, 1, 4], [1, 2, 6, 5, 100]
    predictions = loo(KernelRegression(0.003, degree=1), x, y).predictions
    assert predictions == pytest.approx([4, 3.5, 1.5, 3 + 97 / 4, 3 + 2 * 4], rel=1e-13)


def test_local_line_under_any_bandwidth():
    assert loo(KernelRegression(1e200, degree=1), range(4), range(4)).predictions == pytest.approx(range(4))


def test_local_plane_passes_through_its_only_three_points():
    X, y = [[-0.27, -0.41], [-0.4, -0.64], [0.4, -0.31]], [7.8e21, 3.6e17, 1.7e30]
    fitted = KernelRegression(0.1, degree=1).fit(X, y, weights=[1e12, 1e12, 0.19])
    assert fitted.predict(X[:1]) == pytest.approx(7.8e21, rel=1e-12)


@pytest.mark.parametrize("distance", [30, 700, 1e5, 1e9])
@pytest.mark.parametrize("copies", [1, 4000])
def test_two_far_neighbours_that_are_almost_equally_far(distance, copies, rng):
    h = np.array([0.3, 0.7])
    X = np.repeat(np.array([[0.6, 0.8], [-0.8, 0.6]]) * distance * h, copies, axis=0)
    y, targets = np.repeat([0.0, 1.0], copies), rng.normal(size=(200, 2)) * h / distance
    for model in KernelRegression(h), KernelRegression(h, degree=1):
        assert_refits(
            model,
            model.fit(X, y).predict(targets),
            X,
            y,
            targets=targets,
            rows=range(0, 200, copies // 200 + 1),
        )


@pytest.mark.parametrize("thickness", [1e-3, 1e-6, 1e-9])
def test_a_plane_through_nearly_collinear_rows(thickness, rng):
    x = rng.normal(size=60)
    X, y = np.c_[x, 3 * x + thickness * rng.normal(size=60)], np.exp(10 * x)
    for h in 0.01, 0.3:
        model = KernelRegression(h, degree=1)
        assert_refits(model, loo(model, X, y).predictions, X, y)


def test_rows_that_are_collinear_but_for_their_last_bits_count_as_collinear(rng):
    """Fahrenheit beside Celsius, and one row far off the line, which has no weight to speak of."""
    celsius, y = rng.normal(size=80).round(1) * 5, rng.normal(size=81)
    X = np.vstack([np.c_[celsius, 1.8 * celsius + 32], [0, 1000]])
    expected = loo(KernelRegression(2 / np.hypot(1, 1.8), degree=1), celsius, y[:80]).predictions
    assert loo(KernelRegression(2, degree=1), X, y).predictions[:80] == pytest.approx(expected, abs=1e-10)


def test_the_least_slope_is_per_bandwidth_however_wide():
    fitted = KernelRegression((1e100, 1e70), degree=1).fit([[0, 0], [1, 1], [2, 2]], [0, 1, 2])
    assert fitted.predict([[1, 0], [0, 1]]) == pytest.approx([0, 1], abs=1e-12)


def test_own_huge_response_beside_a_dominant_weight(rng):
    x, y, w = rng.normal(size=430), rng.normal(size=430), np.ones(430)
    y[0], w[0], w[1] = 1e13, 1e6, 1e16
    for h in (0.3, 1, 3):
        model = KernelRegression(h, degree=1)
        assert_refits(model, loo(model, x, y, weights=w).predictions, x, y, weights=w, rows=[0, 1, 2])


def test_stabilizer_times_weights_may_underflow():
    plain, tiny = (KernelRegression(1, 1e-300).fit([0, 1, 2], [1, 1, 2], weights=[w] * 3) for w in (1, 1e-90))
    assert tiny.predict([38, 39, 60]) == pytest.approx(plain.predict([38, 39, 60]), rel=1e-12)
    assert tiny.predict([38]) == pytest.approx(2)


@pytest.mark.parametrize("noise", [0, 1e-4])
def test_local_line_on_collinear_columns(noise, rng):
    x = rng.normal(size=300).round(3) * 1024 // 1
    X = np.c_[x, 2 * x + noise * 1024 * rng.normal(size=300), np.full(300, 7)]
    y, model = np.sin(x / 1000) + rng.normal(size=300), KernelRegression(900, degree=1)
    expected = loo(KernelRegression(900 / 5**0.5, degree=1), x, y).predictions
    if noise:
        assert_refits(model, loo(model, X, y).predictions, X[:, :2], y, rows=range(3))
    else:
        assert loo(model, X, y).predictions == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize("n", [50, 3000])
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("model", models(0.25), ids=repr)
def test_invariances(model, d, n, rng):
    X, y = rng.normal(size=(n, d)).round(6), rng.normal(size=n) if model.takes_y else None
    expected, order = held_out(loo(model, X, y)), rng.permutation(n)
    close = {"rel": 1e-9, "abs": 1e-10}
    assert held_out(loo(model, X[order], y if y is None else y[order])) == pytest.approx(
        expected[order], **close
    )
    assert held_out(loo(model, X, y, weights=np.full(n, 1e-30))) == pytest.approx(expected, **close)
    assert np.array_equal(held_out(kfold(model, X, y, folds=n)), expected)
    for scale in (2.0**-900, 2.0**900):
        scaled = type(model)(**{**vars(model), "bandwidth": 0.25 * scale})
        if y is None:
            assert held_out(loo(scaled, X * scale, loss="log")) == pytest.approx(expected - d * np.log(scale))
        else:
            result = loo(scaled, X * scale, y * scale, loss="absolute")
            assert result.predictions / scale == pytest.approx(expected, **close)


@pytest.mark.parametrize("model", models(0.3), ids=repr)
def test_fit_keeps_its_own_data_and_pickles(model, rng):
    x, y, new = (
        rng.normal(size=30),
        rng.normal(size=30) if model.takes_y else None,
        np.array([-0.5, 0.2, 40]),
    )
    given = x.copy()
    fitted = model.fit(given, y)
    given[:] = 0
    fitted = pickle.loads(pickle.dumps(fitted))
    assert_refits(model, fitted.log_density(new) if y is None else fitted.predict(new), x, y, targets=new)
    assert fitted.predict(np.empty(0)).shape == (0,)
    with pytest.raises(ValueError, match=r"NaN.*row 1"):
        fitted.predict([0, np.nan])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KernelDensity(0), "bandwidth must be finite and positive"),
        (lambda: KernelDensity([1, -1]), "bandwidth must be finite and positive"),
        (lambda: KernelDensity(1e-310), "bandwidth must lie within"),
        (lambda: KernelRegression(1, degree=2), "degree must be 0"),
        (lambda: KernelRegression(1, degree=1).fit([0, 1], [0, 1e300]).predict([1e10]), "overflows"),
        (lambda: KernelRegression(1, 0.1, degree=1), "no stabilizer"),
        (lambda: loo(KernelDensity(), X5), "no bandwidth"),
        (lambda: loo(KernelDensity([1, 2]), X5), "2 values but X has 1 columns"),
        (lambda: loo(KernelDensity(1), [0, 1, 1e200], loss="log"), "overflows"),
        (lambda: loo(KernelDensity(1), [-1e308, 0, 1e308]), "overflows"),
        (lambda: loo(KernelRegression(1), X5, [0, 1, 2, 3, 1e200]), "overflows"),
        (lambda: loo(KernelRegression(1, degree=1), np.eye(101), np.ones(101)), "at most 100 columns"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_many_collinear_rows_fit_in_memory(rng):
    x, y = rng.normal(size=(2, 300_000))
    plane = loo(KernelRegression(0.2 * 2**0.5, degree=1), np.column_stack([x, -x]), y)
    line = loo(KernelRegression(0.2, degree=1), x, y)
    np.testing.assert_allclose(plane.predictions, line.predictions, rtol=1e-9, atol=1e-9)
