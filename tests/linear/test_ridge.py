import _thread
import ctypes
import signal
import subprocess
import sys
import threading
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import scipy
from linear_differential import fault
from linear_oracle import assert_matches, exact_fit, qr_fit, refits
from linear_samples import SAMPLES, blocks, indicators, refitted, with_row
from scipy.special import ndtri
from threadpoolctl import threadpool_info

from loocore import OLS, Ridge, kfold, loo, select
from loocore.core import lapack
from loocore.core.schemes import as_folds
from loocore.linear.design import Design
from loocore.linear.path import RidgePath
from loocore.losses import RESPONSE_LOSSES, as_loss

X6 = np.array([(0, 1), (1, 0), (2, 3), (3, 1), (4, 5), (6, 2)])
y6, w6 = np.array([1, 0, 4, 2, 7, 5]), np.array([1, 2, 3, 1, 2, 3])


def Z(n, k):
    return ndtri(np.arange(1, n + 1) ** 2 * np.sqrt(k) % 1)


def test_known_weighted_residuals():
    ridge = loo(Ridge(1), X6, y6, weights=w6)
    expected = [0.3417721519, -0.4838278535, 0.1890893284, -0.3580246914, -0.1003167899, 0.7216761511]
    assert ridge.residuals == pytest.approx(expected, abs=1e-10)
    assert ridge.risk == pytest.approx(0.200251, abs=1e-6)
    expected = [0.4074407711, -0.3158123371, 0.1469038979, -0.3088942308, -0.3961038961, 0.9236842105]
    assert loo(OLS(), X6, y6, weights=w6).residuals == pytest.approx(expected, abs=1e-10)
    idle = loo(Ridge(1), X6, y6, weights=[1, 1, 0, 1, 1, 1])
    assert idle.predictions[2] == pytest.approx(3.8128571429, abs=1e-10)


WIDE = [(1, 0, 2, 0, 1, 3), (0, 1, 1, 2, 0, 1), (2, 1, 0, 1, 3, 0), (1, 3, 1, 0, 2, 2)], [1, 2, 0, 4]
GRADED = np.c_[1e9 * Z(50, 2), Z(50, 3), 1e8 * Z(50, 5)], Z(50, 2) + Z(50, 3) + 0.1 * Z(50, 7)


@pytest.mark.parametrize(
    ("model", "X", "y", "risk"),
    [
        (Ridge(0), X6, y6, 0.227746818217),
        (Ridge(1), X6, y6, 0.181718266877),
        (Ridge(1), (X6 + 1e4).astype(np.float32), y6, 0.181718266877),
        (Ridge(1e-12), *WIDE, 7.055941969),
        (Ridge(1e-15), *WIDE, 7.055941969),
        (Ridge(1), *GRADED, 0.007823811279),
        (OLS(), np.c_[X6[:, 0], np.arange(6) == 5], y6, 7.697925170),
    ],
)
def test_known_risks(model, X, y, risk):
    assert loo(model, X, y).risk == pytest.approx(risk, rel=1e-10)


def test_known_residuals_at_leverage_one():
    assert loo(OLS(), np.c_[X6[:, 0], np.arange(6) == 5], y6).residuals[-1] == pytest.approx(-3.4, rel=1e-13)
    assert loo(OLS(), [0, 1, 2, 3, 4, 1e9], y6).residuals[-1] == pytest.approx(-1.399999995e9, rel=1e-13)


@pytest.mark.parametrize("fold_size", [1, 2, 7])
@pytest.mark.parametrize(("alpha", "intercept"), [(0, True), (1e-9, True), (2, True), (0, False)])
@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.vectorised
def test_equals_literal_refits(name, alpha, intercept, fold_size):
    X, y, options, expected = refitted(name, fold_size, alpha=alpha, intercept=intercept)
    assert_matches(kfold(Ridge(alpha, intercept), X, y, **options), expected)


@pytest.mark.parametrize("alpha", [0, 2])
@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.vectorised
def test_fit_equals_the_definition(name, alpha):
    X, y, weights = SAMPLES[name]()
    Y, new_X = y.reshape(len(y), -1), X + (np.roll(X, 1, axis=0) - X) * np.linspace(0, 1, X.shape[1])
    fitted = Ridge(alpha).fit(X, y, weights=weights)
    predictions, _, slope = exact_fit(X, Y, np.ones(len(y)) if weights is None else weights, new_X, Y, alpha)
    assert fitted.slope.shape == (X.shape[1], *y.shape[1:])
    assert fitted.slope.ravel() == pytest.approx(slope.ravel(), rel=1e-8, abs=1e-100)
    assert fitted.predict(new_X) == pytest.approx(predictions.reshape(y.shape), rel=1e-8)


def test_intercept_and_slope_describe_the_fit(rng):
    X = rng.normal(size=(30, 2))
    fitted = OLS().fit(X, 3 + X @ [1, -2])
    assert (fitted.intercept, *fitted.slope) == pytest.approx((3, 1, -2))
    assert OLS(intercept=False).fit(X, 3 + X[:, 0]).intercept == 0
    assert OLS().fit([[1, 2]], [5]).predict([[7, 8]]) == 5
    assert fitted.predict(np.zeros((0, 2))).shape == (0,)


@pytest.mark.parametrize("name", ["several_responses_and_weights", "singleton_categories", "wide"])
@pytest.mark.parametrize("alpha", [0, 2])
def test_leverage_is_each_rows_pull_on_its_own_fit(name, alpha):
    X, y, weights = SAMPLES[name]()
    unit = np.eye(len(y))
    hat = exact_fit(X, unit, np.ones(len(y)) if weights is None else weights, X, unit, alpha)[0]
    assert loo(Ridge(alpha), X, y, weights=weights).leverage == pytest.approx(hat.diagonal(), abs=1e-12)


@pytest.mark.parametrize("scales", [(1e200, 1e200, 1e200), (1e-200, 1e-200, 1e-200), (1e-140, 1, 1e140)])
@pytest.mark.parametrize("folds", [3, 21])
@pytest.mark.vectorised
def test_least_squares_ignores_extreme_units(scales, folds):
    X, y, _ = SAMPLES["far_row"]()
    plain = kfold(OLS(), X, y, folds=folds, rng=0)
    assert_matches(kfold(OLS(), X * scales, y, folds=folds, rng=0), (plain.predictions, plain.residuals))


def test_columns_and_responses_of_zeros():
    y = np.arange(9.0)
    for folds in (3, 9):
        assert np.array_equal(kfold(OLS(intercept=False), 0 * y, y, folds=folds).residuals, y)
        assert np.array_equal(kfold(OLS(), y, np.full(9, 0.1), folds=folds).predictions, np.full(9, 0.1))


def large_sample(kind, rng, n=9001):
    X = rng.normal(size=(n, 5))
    y, weights = X.sum(axis=1) + rng.normal(size=n), None
    if kind == "offset":
        X += 1e9
    elif kind == "huge response":
        y[0] = 1e12
    elif kind == "leverage one":
        X = np.c_[X, np.eye(n, 6)]
    elif kind == "dummy trap":
        X = np.c_[X, indicators(np.arange(n) % 4)]
    elif kind == "weights":
        weights = with_row(rng.exponential(size=n), [0, 1], [0, 1e7])
    elif kind == "categories in blocks":
        X = np.c_[X, indicators(np.arange(n) * 5 // n)]
    return X, y, weights


LARGE = [
    "ordinary",
    "offset",
    "huge response",
    "leverage one",
    "dummy trap",
    "weights",
    "categories in blocks",
]


@pytest.mark.parametrize("count", [5, 300, 4500, 9001])
@pytest.mark.parametrize("kind", LARGE)
@pytest.mark.vectorised
def test_large_samples_at_any_thread_count(rng, kind, count):
    X, y, weights = large_sample(kind, rng)
    labels = np.arange(len(y)) * count // len(y)
    one, *others = (kfold(OLS(), X, y, weights=weights, folds=labels, n_threads=k) for k in (1, 2, 5))
    assert_matches(one, refits(X, y, weights, labels, only=[0, 1, count // 2, count - 1], fit=qr_fit))
    for other in others:
        assert np.array_equal(one.residuals, other.residuals) and one.risk == other.risk


@pytest.mark.vectorised
def test_many_heavy_rows_beside_a_light_category(rng):
    light = np.arange(600) % 3 == 0
    x, y = rng.normal(size=(2, 600))
    result = loo(OLS(), np.c_[x, light, light * x], y, weights=np.where(light, 1e-40, 1))
    for rows in (light, ~light):  # each category has a line of its own
        assert result.residuals[rows] == pytest.approx(loo(OLS(), x[rows], y[rows]).residuals, abs=1e-11)


@pytest.mark.vectorised
def test_a_fold_that_holds_a_distant_majority():
    X, y, _ = SAMPLES["ordinary"]()
    labels = np.maximum(np.arange(len(y)) // 3, 4)
    X[labels == 4, 0] += 1e9
    y[labels == 4] += 1e12
    result = kfold(OLS(), X, y, folds=labels)
    assert_matches(result, refits(X, y, None, labels, only=[4]))


@pytest.mark.parametrize("p", [1, 2, 3, 7, 8, 9, 17, 270])
@pytest.mark.vectorised
def test_layouts_give_the_same_bits(rng, p):
    X, y = rng.normal(size=(2 * p + 301, p)), rng.normal(size=(2 * p + 301, 2))
    labels = np.arange(len(y)) % 3
    expected, folded = loo(Ridge(1), X, y), kfold(Ridge(1), X, y, folds=labels)
    assert_matches(expected, refits(X, y, only=[0, len(y) - 1], fit=qr_fit, alpha=1))
    assert_matches(folded, refits(X, y, None, labels, only=[1], fit=qr_fit, alpha=1))
    for arrange in (
        np.asfortranarray,
        lambda a: a[::-1].copy()[::-1],
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        lambda a: np.c_[a, np.full_like(a, np.nan)][:, : a.shape[1]],
    ):
        assert np.array_equal(loo(Ridge(1), arrange(X), arrange(y)).residuals, expected.residuals)
        assert np.array_equal(
            kfold(Ridge(1), arrange(X), arrange(y), folds=labels).residuals, folded.residuals
        )


@pytest.mark.parametrize("scale", [1, 1e-6])
def test_many_singleton_categories_need_no_refit_each(rng, monkeypatch, scale):
    X, y = np.c_[rng.normal(size=(400, 2)) * [scale, 1], np.eye(400, 80)], rng.normal(size=400)
    refitted = []
    monkeypatch.setattr("loocore.linear.deletions.linear_predict", lambda *arguments: refitted.append(1))
    result = loo(OLS(), X, y)
    assert not refitted
    assert_matches(result, refits(X / np.r_[scale, np.ones(81)], y, only=[0, 79, 80], fit=qr_fit))


HARD_SEEDS = [
    *(358, 2062, 5693, 6451, 34119),  # far rows, mostly beside heavy ones
    *(410, 497, 5334, 24590, 68311),  # a penalty on collinear columns
    *(2683, 4530, 5030, 6229, 6415),  # heavy twins
    *(284, 587),  # small units on wide data
    *(36160, 41342),  # huge responses in light rows
]


@pytest.mark.parametrize("seed", [*range(100), *HARD_SEEDS])
def test_random_hard_problems(seed):
    assert fault(seed) is None


@pytest.mark.parametrize(
    ("x_unit", "y_unit", "weight", "cause"),
    [
        (1e200, 1e-120, 1, "the slope"),
        (1, 1e-315, 1, "y, or y times its weight,"),
        (1, 1e-280, 1e-90, "y, or y times its weight,"),
        (1e-305, 1e-20, 1, "column 0 of X"),
        (1e-280, 1, 1e-90, "column 0 of X"),
    ],
)
@pytest.mark.parametrize("name", ["ordinary", "wide"])
@pytest.mark.vectorised
def test_underflow_is_refused(name, x_unit, y_unit, weight, cause):
    X, y, _ = SAMPLES[name]()
    data = {"X": (X - X[0]) * x_unit, "y": y * y_unit, "weights": np.full(len(y), weight)}
    for call in (
        OLS().fit,
        partial(loo, OLS()),
        partial(kfold, OLS(), folds=3),
        partial(select, Ridge(), grid=[0, 1]),
    ):
        with pytest.raises(ValueError, match=f"{cause} underflows float64"):
            call(**data)


@pytest.mark.vectorised
def test_tiny_entries_are_refused_only_where_they_matter():
    X, y, _ = SAMPLES["dummy_trap"]()
    tails = np.full(len(y), 1e-310) * np.arange(len(y))
    y = with_row(y, 4, 1e-320)
    for model, rows in [(Ridge(0), [1, 2]), (Ridge(2), [1]), (Ridge(2), [])]:
        wider = np.c_[X, with_row(tails, rows, 1)]
        assert_matches(loo(model, wider, y), refits(wider, y, alpha=model.alpha))
    with pytest.raises(ValueError, match="column 3 of X underflows"):  # once row 1 is left out
        loo(OLS(), np.c_[X[:, :3], with_row(tails, 1, 1)], y)


def test_small_weights_do_not_make_the_risk_underflow():
    X, y, _ = SAMPLES["ordinary"]()
    data = {"X": X, "y": y * 1e-120, "weights": np.full(len(y), 1e-99)}
    assert loo(OLS(), **data).risk / 1e-240 == pytest.approx(loo(OLS(), X, y).risk, rel=1e-12)
    with pytest.raises(ValueError, match="squared errors underflow"):
        select(Ridge(), **data)


@pytest.mark.parametrize(
    ("routine", "shape", "fold_size"), [("svd", (72, 66), 1), ("eigh", (12, 20), 1), ("eigh", (12, 20), 2)]
)
def test_a_factorisation_that_fails_gets_a_second_try(rng, monkeypatch, routine, shape, fold_size):
    X, y, labels = rng.normal(size=shape), rng.normal(size=shape[0]), blocks(shape[0], fold_size)
    X[:, 0] = X[:, 1] if routine == "svd" else X[:, 0]
    expected = refits(X, y, labels=labels, fit=qr_fit)
    failing = Mock(side_effect=np.linalg.LinAlgError("did not converge"))
    monkeypatch.setattr(np.linalg, routine, failing)
    assert_matches(kfold(OLS(), X, y, folds=labels), expected)
    assert failing.called


def test_a_lapack_with_64_bit_integers(rng, monkeypatch):
    """NumPy's wheels have one, which stands in for SciPy's."""
    libraries = [ctypes.CDLL(found["filepath"]) for found in threadpool_info()]
    routines = [library.scipy_dgejsv_64_ for library in libraries if hasattr(library, "scipy_dgejsv_64_")]
    if not routines:
        pytest.skip("no such LAPACK is loaded")
    routines[0].argtypes = [ctypes.c_void_p] * 19
    config = {"Build Dependencies": {"blas": {"cython blas ilp64": True}}}
    monkeypatch.setattr(scipy, "show_config", lambda mode: config)
    monkeypatch.setattr(lapack, "_integer", lapack._integer.__wrapped__)
    monkeypatch.setattr(lapack, "_routine", lambda name, arguments: routines[0])
    square = rng.normal(size=(40, 40))
    left, values, right = lapack.jacobi_svd(square)
    assert left * values @ right.T == pytest.approx(square, abs=1e-13)


@pytest.fixture
def ctrl_c():
    """A shell's background jobs start with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_a_long_call(ctrl_c, rng):
    X = np.broadcast_to(rng.normal(size=2000), (10**7, 2000))  # many minutes of work
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        OLS().fit(X, X[:, 0], n_threads=2)


INTERRUPTED_SCRIPT = """
import _thread, threading
import numpy as np
from loocore import OLS
from loocore.linear import spectrum

def announced(square, factor=spectrum.jacobi_svd):
    threading.Timer(0.01, _thread.interrupt_main).start()
    result = factor(square)
    print("factored", flush=True)
    return result

spectrum.jacobi_svd = announced
X = np.random.default_rng(0).normal(size=(700, 700)) * np.logspace(-4, 4, 700)
try:
    OLS().fit(X, X[:, 0])
except KeyboardInterrupt:
    print("stopped", flush=True)
"""


def test_ctrl_c_does_not_wait_for_lapack_and_python_exits_cleanly(ctrl_c):
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTED_SCRIPT], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["stopped", "factored"]


def test_a_penalty_for_each_response():
    X, y, weights = SAMPLES["several_responses_and_weights"]()
    model = Ridge([3, 0, 3])
    result, fitted = loo(model, X, y, weights=weights), model.fit(X, y, weights=weights)
    for j, alpha in enumerate(model.alpha):
        alone = loo(Ridge(alpha), X, y[:, j], weights=weights)
        assert result.residuals[:, j] == pytest.approx(alone.residuals)
        assert result.leverage[:, j] == pytest.approx(alone.leverage)
        assert fitted.predict(X)[:, j] == pytest.approx(
            Ridge(alpha).fit(X, y[:, j], weights=weights).predict(X)
        )


def ridge_path(X, y, weights, labels, loss):
    data = Ridge().read(X, y, weights)
    return RidgePath(
        Design.of(data.X, data.y, data.weights, True),
        as_folds(labels, data, None),
        as_loss(loss, RESPONSE_LOSSES),
        1,
    )


@pytest.mark.parametrize(
    ("fold_size", "loss"),
    [(1, "squared"), (1, "absolute"), (7, "absolute"), (1, lambda y, prediction: abs(y - prediction) ** 1.5)],
)
@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.vectorised
def test_path_equals_one_call_for_each_penalty(name, fold_size, loss):
    X, y, weights = SAMPLES[name]()
    X, y = (
        (X - 1e9, y + 1e9) if name == "offsets" and callable(loss) else (X, y)
    )  # y - prediction would round
    labels, alphas = blocks(len(y), fold_size), [0, 1e-7, 3, 1e5]
    results = (kfold(Ridge(alpha), X, y, weights=weights, folds=labels, loss=loss) for alpha in alphas)
    expected = [np.average(result.losses.reshape(len(y), -1), 0, weights) for result in results]
    assert ridge_path(X, y, weights, labels, loss).risks(alphas) == pytest.approx(
        np.array(expected), rel=1e-9
    )


@pytest.mark.parametrize("count", [5, 300, 9001])
@pytest.mark.vectorised
def test_long_path_on_a_large_sample(rng, count):
    X, y, _ = large_sample("leverage one", rng)
    labels, alphas = np.arange(len(y)) % count, np.logspace(-3, 6, 70)
    risks = ridge_path(X, y, None, labels, "squared").risks(alphas)
    for k in (0, 40, 69):
        assert risks[k, 0] == pytest.approx(kfold(Ridge(alphas[k]), X, y, folds=labels).risk, rel=1e-12)


@pytest.mark.vectorised
def test_path_with_many_columns(rng):
    X = np.c_[rng.normal(size=(150, 40)) + 1e6, np.eye(150, 5)]
    y, weights = rng.normal(size=(150, 2)) + 1e3, with_row(rng.uniform(1, 2, 150), 9, 0)
    risks = ridge_path(X, y, weights, np.arange(150), "squared").risks([0, 3])
    for alpha, risk in zip([0, 3], risks, strict=True):
        residuals = refits(X, y, weights, fit=qr_fit, alpha=alpha)[1]
        assert risk == pytest.approx(np.average(residuals**2, 0, weights), rel=1e-10)


@pytest.mark.parametrize("fold_size", [1, 3])
@pytest.mark.parametrize("name", ["ordinary", "graded_columns", "far_row", "dummy_trap", "wide"])
def test_path_is_flat_beyond_its_span(name, fold_size):
    X, y, weights = SAMPLES[name]()
    path = ridge_path(X, y, weights, np.arange(len(y)) // fold_size, "squared")
    low, high = path.span()
    assert path.risks([low, high]) == pytest.approx(path.risks([0, high * 1e30]), rel=1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("shape", [(300, 2), (8, 20)])
@pytest.mark.vectorised
def test_values_that_are_not_finite_are_named_even_at_zero_weight(rng, bad, shape):
    X, y, weights = rng.normal(size=shape), rng.normal(size=shape[0]), with_row(np.ones(shape[0]), 5, 0)
    for call in (
        OLS().fit,
        lambda *a, **k: loo(OLS(), *a, **k),
        lambda *a, **k: kfold(OLS(), *a, folds=3, **k),
    ):
        with pytest.raises(ValueError, match=r"X has .* row 5, column 1"):
            call(with_row(X, (5, 1), bad), y, weights=weights)
        with pytest.raises(ValueError, match=r"y has .* row 5"):
            call(X, with_row(y, 5, bad), weights=weights)
    with pytest.raises(FloatingPointError):
        ridge_path(with_row(X, 5, bad), y, weights, np.minimum(np.arange(len(y)), 6), "squared")
    with pytest.raises(ValueError, match=r"X has .* row 5"):
        OLS().fit(X, y).predict(with_row(X, 5, bad))


def test_bad_parameters_and_sizes_are_refused():
    with pytest.raises(ValueError, match="select"):
        loo(Ridge(), X6, y6)
    with pytest.raises(ValueError, match="select"):
        Ridge().fit(X6, y6)
    with pytest.raises(ValueError, match="alpha must be finite"):
        Ridge((1, -1))
    with pytest.raises(ValueError, match="2 values but y has 1"):
        loo(Ridge((1, 2)), X6, y6)
    with pytest.raises(TypeError, match="intercept"):
        OLS("no")
    with pytest.raises(ValueError, match="rescale X"):
        loo(OLS(), X6 * [1e-200, 1e200], y6)
    with pytest.raises(ValueError, match="at most 5000"):
        loo(OLS(), np.broadcast_to(1.0, (6000, 5001)), np.zeros(6000))
