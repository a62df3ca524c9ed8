import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

from loocore import OLS, KernelDensity, KernelRegression, Ridge, Truncated, kfold, loo, select
from loocore.core.curve import dips

X6 = np.array([[0, 1], [1, 0], [2, 3], [3, 1], [4, 5], [6, 2]])
Y6 = np.array([1, 0, 4, 2, 7, 5])


def Z(n, k):
    return ndtri(np.arange(1, n + 1) ** 2 * np.sqrt(k) % 1)


def bandwidth(x, **options):
    return select(KernelDensity(), x, **options).model.bandwidth


@pytest.mark.parametrize("scale", [1e-150, 1e-6, 1, 1e6, 1e150])
@pytest.mark.parametrize(("loss", "expected"), [("log", 0.556434), ("ise", 0.594185)])
def test_follows_units(scale, loss, expected):
    assert bandwidth(scale * Z(100, 2), loss=loss) == pytest.approx(expected * scale, rel=5e-6)


@pytest.mark.parametrize(
    ("x", "by_log", "by_ise"),
    [([0, 1, 2, 4, 8], 3.305976, 3.595468), (np.repeat(range(5), [2, 4, 6, 4, 2]), 0.854242, 1.116877)],
)
def test_tiny_samples_and_ties(x, by_log, by_ise):
    assert bandwidth(x, loss="log") == pytest.approx(by_log, rel=2e-6)
    assert bandwidth(x) == pytest.approx(by_ise, rel=2e-6)


def test_reports_every_minimum_best_first():
    selection = select(KernelDensity(), Z(40, 14))
    assert selection.minima == pytest.approx([0.029884, 0.554688], abs=1e-6)
    assert not selection.at_edge
    assert "other minima at 0.5547" in repr(selection)


def test_regression_ignores_row_order_and_shifts(rng):
    x = np.arange(30) / 30
    y = np.sin(12 * x) + 0.3 * Z(30, 3)
    for order, shift in [(np.arange(30), 0), (rng.permutation(30), 1e6)]:
        selection = select(KernelRegression(), x[order] + shift, y[order])
        assert selection.model.bandwidth == pytest.approx(0.028287, abs=1e-6)
        assert selection.risk == pytest.approx(0.0652982, abs=1e-7)


def test_grid_keeps_its_order():
    selection = select(Ridge(), X6, Y6, grid=[1000, 1, 0.01])
    assert selection.risks == pytest.approx([8.092404, 0.181718, 0.225847], abs=1e-6)
    assert selection.model == Ridge(1)
    assert not selection.at_edge
    assert select(Ridge(), X6, Y6, grid=[1000, 100]).at_edge


@pytest.mark.parametrize("loss", [None, "absolute", lambda y, p: np.abs(y - p) ** 1.5])
@pytest.mark.parametrize("folds", [None, 5])
@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        KernelRegression(),
        KernelRegression(stabilizer=0.01),
        KernelRegression(degree=1),
        Truncated(Ridge(), 1.5),
        Truncated(KernelRegression(), 1.5),
    ],
    ids=repr,
)
def test_curve_is_the_exact_criterion_and_no_value_beats_the_choice(model, folds, loss, rng):
    x, weights = rng.normal(size=80), rng.exponential(size=80) * (rng.random(80) > 0.1)
    y = np.sin(2 * x) + rng.normal(size=80) / 2
    selection = select(model, x, y, loss=loss, weights=weights, folds=folds, rng=1)

    def risk(value):
        return kfold(model.with_value(value), x, y, loss=loss, weights=weights, folds=folds or 80, rng=1).risk

    assert selection.risks[::7] == pytest.approx([risk(value) for value in selection.grid[::7]], rel=1e-9)
    assert selection.risk <= min(map(risk, np.geomspace(0.01, 100, 60))) * (1 + 1e-9)
    assert selection.result.risk == pytest.approx(selection.risk)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", ["normal", "standard_cauchy", "lognormal"])
def test_one_pass_ise_equals_loo(shape, weighted, rng):
    x = getattr(rng, shape)(size=6000) + 1e6
    weights = rng.random(6000) if weighted else None
    selection = select(KernelDensity(), x, weights=weights)
    risks = [loo(KernelDensity(h), x, weights=weights).risk for h in selection.grid]
    assert selection.risks == pytest.approx(risks, rel=1e-10, abs=1e-13)
    h = selection.model.bandwidth
    assert selection.risk < min(loo(KernelDensity(h * f), x, weights=weights).risk for f in (0.98, 1.02))


def test_thinned_scan_finds_fine_structure(rng):
    x = rng.random(30_000)
    y = x + 0.3 * np.sin(4000 * x) + rng.normal(size=len(x))
    selection = select(KernelRegression(), x, y)
    assert selection.model.bandwidth < 1e-3 < selection.minima[1]
    assert bandwidth(np.r_[rng.normal(size=29_700), 1e-5 * rng.normal(size=300)]) < 1e-4


def test_rounded_data_get_no_bandwidth_below_half_their_step(rng):
    x = rng.normal(size=50_000)
    for step in (1, 0.1, 0.01):
        assert bandwidth(np.round(x / step) * step) >= 0.4999 * step


def test_far_outlier_barely_moves_ise(rng):
    x = rng.normal(size=300)
    assert bandwidth(np.r_[x, 1e12]) == pytest.approx(bandwidth(x), rel=0.02)


def test_noise_chooses_the_smooth_edge():
    selection = select(KernelRegression(), np.arange(40), np.arange(40) % 2)
    assert selection.at_edge or selection.model.bandwidth > 5
    assert select(KernelRegression(degree=1), np.arange(40), np.arange(40) + (-1) ** np.arange(40)).at_edge


def test_penalty_for_each_response(rng):
    X = rng.normal(size=(60, 8))
    Y = X.sum(axis=1)[:, None] + rng.normal(size=(60, 2)) * [0.5, 6]
    selection = select(Ridge(), X, Y, per_response=True)
    apart = [select(Ridge(), X, y).model.alpha for y in Y.T]
    assert selection.model.alpha == pytest.approx(apart, rel=1e-4)
    assert selection.risk == pytest.approx(loo(selection.model, X, Y).risk)
    assert selection.to_frame().loc[1].risk.min() == selection.risks[1].min()
    assert len(selection.one_standard_error.alpha) == 2


def test_one_standard_error_rule(rng):
    x = rng.normal(size=200)
    y = np.sin(2 * x) + rng.normal(size=200)
    selection = select(KernelRegression(), x, y, grid=np.geomspace(0.05, 5, 40))
    limit = selection.risk + loo(selection.model, x, y).losses.std(ddof=1) / np.sqrt(200)
    assert selection.one_standard_error.bandwidth == selection.grid[selection.risks <= limit].max()
    assert selection.one_standard_error.bandwidth > selection.model.bandwidth


def test_one_standard_error_follows_huge_units():
    huge = select(Ridge(), X6, np.multiply(Y6, 1e100)).one_standard_error
    assert huge.alpha == pytest.approx(select(Ridge(), X6, Y6).one_standard_error.alpha)


def test_changed_data_are_refused(rng):
    x = rng.normal(size=50)
    selection = select(KernelDensity(), x)
    x *= 2
    with pytest.raises(ValueError, match="changed"):
        _ = selection.result


@pytest.mark.parametrize("model", [KernelDensity(), KernelRegression(), KernelRegression(degree=1)], ids=repr)
def test_each_column_gets_its_own_bandwidth_in_its_own_units(model, rng):
    X, units = rng.normal(size=(300, 3)), np.array([1e-4, 1, 1e5])
    y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 + 0.3 * rng.normal(size=300) if model.takes_y else None
    plain, scaled = select(model, X, y), select(model, X * units, y)
    best = np.array(plain.model.bandwidth)
    assert scaled.model.bandwidth[:2] == pytest.approx((best * units)[:2], rel=0.01)
    for column in range(3):
        for factor in (0.95, 1.05):
            moved = np.where(np.arange(3) == column, best * factor, best)
            assert loo(model.with_value(moved), X, y).risk > plain.risk - 1e-8
    if y is not None:
        assert best[2] > 4 * best[:2].max()
    assert list(plain.to_frame())[:2] == ["bandwidth[0]", "bandwidth[1]"]


@pytest.mark.parametrize(
    ("seed", "degree", "signal", "good"),
    [
        (0, 1, lambda X: np.sin(3 * X[:, 0]) * np.sin(3 * X[:, 1]), (0.2, 0.2, 1.2)),
        (4, 0, lambda X: np.sin(15 * X[:, 0]), (0.03, 4, 1e4)),
    ],
)
def test_structure_that_a_common_bandwidth_hides_is_found(seed, degree, signal, good):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 3))
    y = signal(X) + 0.2 * rng.normal(size=300)
    assert (
        select(KernelRegression(degree=degree), X, y).risk < loo(KernelRegression(good, 0, degree), X, y).risk
    )


@pytest.mark.parametrize(("seed", "theirs"), [(0, (0.1012, 1.762, 1.733)), (1, (0.3322, 0.6366, 16032))])
def test_rough_local_linear_criterion_is_as_low_as_at_the_choice_of_statsmodels(seed, theirs):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 3))
    y = np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=300)
    assert select(KernelRegression(degree=1), X, y).risk <= loo(KernelRegression(theirs, 0, 1), X, y).risk


def test_close_minima_are_told_apart_at_a_few_thousand_rows():
    rng = np.random.default_rng(3000)
    x = rng.integers(0, 300, 3000) + 0.05 * rng.normal(size=3000)
    y = np.sin(3 * np.minimum(x, 50)) + 0.3 * rng.normal(size=3000)
    dense = select(KernelRegression(), x, y, grid=np.geomspace(0.03, 3, 60))
    assert select(KernelRegression(), x, y).risk <= dense.risk


def test_plot_marks_the_choice():
    import matplotlib

    matplotlib.use("Agg")
    panel = select(KernelDensity(), Z(40, 14)).plot().axes[0]
    assert panel.get_legend().get_texts()[0].get_text() == "chosen: 0.02988"
    assert select(Ridge(), X6, Y6, grid=[0, 1, 10]).plot().axes[0].get_xlim()[0] <= 0


def test_dips_ignore_rounding():
    assert dips(np.array([3, 2, 2 + 1e-14, 2 - 1e-14, 1, 2, np.inf, 0.5, 0.7, 0.1])) == [4, 7]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((KernelDensity(), [3] * 5), {}, "X is constant"),
        ((KernelDensity(), [[3, 1], [3, 2], [3, 4]]), {}, "constant in column 0"),
        ((KernelDensity(), pd.DataFrame({"a": [1, 2, 4], "b": 3})), {}, "constant in column 'b'"),
        ((Ridge(), X6, np.multiply(Y6, 1e-200)), {}, "underflow"),
        ((KernelRegression(), [1, 2, 3], [1, 1, 1]), {}, "y is constant"),
        ((Ridge(), [2, 2, 2], [1, 2, 3]), {}, "X is constant"),
        ((KernelDensity(), [1, np.nan, 3]), {}, "NaN.*row 1"),
        ((KernelDensity(), [[1, 1], [2, np.inf], [3, 2]]), {}, "infinite.*row 1"),
        ((Ridge(), X6, [1, 2, np.inf, 4, 5, 6]), {}, "y has an infinite value in row 2"),
        ((KernelDensity(1), [1, 2, 3]), {}, "left as None"),
        ((OLS(), X6, Y6), {}, "no parameter"),
        ((KernelDensity(), [1, 2, 3]), {"grid": [1, 0]}, "bandwidth must be finite and positive"),
        ((Ridge(), X6, Y6), {"grid": [1, -1]}, "negative value in row 1"),
        ((Ridge(), X6, Y6), {"grid": []}, "grid has 0 values"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        select(*arguments, **options)
