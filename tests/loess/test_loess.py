import pickle

import numpy as np
import pandas as pd
import pytest
from loess_differential import SHAPES, fault
from loess_oracle import held_out, shares, worst_error
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.nonparametric.smoothers_lowess import lowess

from loocore import OLS, Loess, Tuned, compare, kfold, loo, select
from loocore.intervals.terms import Scored, Term
from loocore.losses import SQUARE
from loocore.sklearn import LoessCV

pytestmark = pytest.mark.filterwarnings("ignore::loocore.IntervalWarning")

each_shape = pytest.mark.parametrize("shape", SHAPES)


def sample(n, shape="normal", seed=0):
    rng = np.random.default_rng(seed)
    x = SHAPES[shape](rng, n)
    return x, np.sin(2 * x) + 0.3 * rng.normal(size=n)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.vectorised
def test_random_problems_equal_their_refits(seed):
    assert fault(seed) is None


@pytest.mark.parametrize("shape", ["normal", "grid"])
@pytest.mark.parametrize("span", [0.07, 0.3, 1])
def test_untied_data_equal_refits_by_statsmodels(shape, span):
    x, y = sample(101, shape)
    expected = [
        lowess(np.delete(y, i), np.delete(x, i), span, 0, xvals=x[i : i + 1])[0] for i in range(len(x))
    ]
    assert loo(Loess(span), x, y).predictions == pytest.approx(expected, abs=1e-10)


@each_shape
@pytest.mark.parametrize(("span", "degree"), [(0.001, 1), (0.3, 2), (0.9, 0)])
@pytest.mark.vectorised
def test_many_rows_at_any_thread_count(shape, span, degree):
    x, y = sample(9000, shape)
    one, three = (loo(Loess(span, degree), x, y, n_threads=count).predictions for count in (1, 3))
    assert np.array_equal(one, three)
    rows = np.argsort(x)[np.r_[:3, 4096, 7000, -3:0]]
    expected = held_out(x, y, np.ones(len(x)), np.arange(len(x)), 0, span, degree, only=rows)
    assert worst_error(one[rows], expected, y) < 1e-10


@each_shape
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("n", [40, 700])
@pytest.mark.vectorised
def test_standard_errors_and_slopes_follow_their_definitions(shape, degree, n, rng):
    x, y = sample(n, shape)
    w, model = rng.uniform(0.5, 2, n), Loess(0.4, degree)
    fit, residuals = model.fit(x, y, weights=w), loo(model, x, y, weights=w).residuals
    points = np.r_[x[:2], np.quantile(x, [0.02, 0.55]) + 0.0123]
    for t, error, slope in zip(points, fit.standard_error(points), fit.derivative(points), strict=True):
        inside, value, slopes, _ = shares(x, w, t, 0.4, degree)
        assert error == pytest.approx(np.linalg.norm(value.astype(float) * residuals[inside]), rel=1e-6)
        if degree > 0:
            size = np.abs(slopes.astype(float) * y[inside]).sum()
            assert slope == pytest.approx(slopes.astype(float) @ y[inside], abs=1e-8 * size)


def test_the_derivative_of_a_local_mean_is_that_of_its_curve():
    x, y = sample(300)
    points, fit = np.array([-4, -1.013, 0.207, 1.51, 5]), Loess(0.3, 0).fit(x, y)
    differences = (fit.predict(points + 1e-7) - fit.predict(points - 1e-7)) / 2e-7
    assert fit.derivative(points) == pytest.approx(differences, rel=1e-5)
    assert fit.derivative(points[:, None]).shape == (5, 1)


def test_several_responses_are_fitted_apart():
    x, y = sample(90)
    Y = np.c_[y, 1e9 + y**2]
    result, fit = kfold(Loess(0.4), x, Y, folds=3, rng=0), pickle.loads(pickle.dumps(Loess(0.4).fit(x, Y)))
    for k in range(2):
        assert np.array_equal(result.residuals[:, k], kfold(Loess(0.4), x, Y[:, k], folds=3, rng=0).residuals)
        alone = Loess(0.4).fit(x, Y[:, k])
        for member in "predict", "standard_error", "derivative":
            assert np.array_equal(getattr(fit, member)(x)[:, k], getattr(alone, member)(x))
    assert fit.predict(x[:0]).shape == (0, 2)


def test_large_and_small_groups_together_equal_refits():
    x, y = sample(3000)
    groups = np.r_[np.zeros(1200), np.arange(1800) // 3 + 1]
    expected = held_out(x, y, np.ones(3000), groups, 0, 0.05, 1, np.longdouble)
    assert worst_error(loo(Loess(0.05), x, y, groups=groups).predictions, expected, y) < 1e-10


def test_hidden_rows_beyond_a_widened_window_are_not_taken_out():
    x, y = np.repeat(np.arange(48.0), 4), np.sin(np.arange(192))
    groups = (x + 2) // 5
    expected = held_out(x, y, np.ones(192), groups, 0, 0.02, 0, np.longdouble)
    assert worst_error(loo(Loess(0.02, 0), x, y, groups=groups).predictions, expected, y) < 1e-10


def test_few_distinct_values_are_joined_by_lines():
    x, y = np.repeat([1.0, 2, 4, 8], 50), np.repeat([0.0, 3, 1, 9], 50)
    assert Loess(0.05).fit(x, y).predict([1, 1.5, 2, 7, 8]) == pytest.approx([0, 1.5, 3, 7, 9])
    assert Loess(0.5, 2).fit(np.ones(20), np.arange(20)).predict([1, 5]) == pytest.approx([9.5, 9.5])


def test_close_values_are_not_extrapolated_across_a_gap(rng):
    routes = np.r_[np.arange(100, 2000, 30), 2000, 2001, 4000]
    x = np.repeat(routes, 40)
    y = x / 8 + np.repeat(rng.normal(0, 10, len(routes)), 40) + rng.normal(size=len(x))
    grid = np.linspace(100, 4000, 500)
    assert np.abs(select(Loess(), x, y).model.fit(x, y).predict(grid) - grid / 8).max() < 150


@pytest.mark.parametrize("shape", ["normal", "lognormal", "rounded", "zeros"])
@pytest.mark.parametrize(
    ("spans", "tolerance"), [((0.05, 0.05), 1e-9), ((0.5, 0.5), 0.03), ((0.6, 0.2), 0.03)]
)
def test_the_cross_term_is_close_to_its_definition(shape, spans, tolerance, rng):
    (x, y), w = sample(400, shape), rng.uniform(0.5, 2, 400)
    terms, matrices = [], []
    for span in spans:
        result = loo(Loess(span), x, y, weights=w)
        (effect,) = result.model.effects(result.data, result.held, result.scoring, 1)
        terms.append(Term(effect.smoother, result.residuals, Scored(result.residuals, SQUARE, 1.0)))
        matrices.append(np.zeros((400, 400)))
        for i, others in enumerate(~np.eye(400, dtype=bool)):
            inside, value, *_ = shares(x[others], w[others], x[i], span, 1, np.longdouble)
            matrices[-1][i, np.flatnonzero(others)[inside]] = value

    def exact(i, j):
        return terms[i].against(terms[j], w) @ (matrices[i] * matrices[j].T) @ terms[j].against(terms[i], w)

    scale = np.sqrt(exact(0, 0) * exact(1, 1))  # a comparison adds all three
    for i, j in (0, 1), (1, 0):
        assert terms[i].smoother.cross(terms[i], terms[j]) == pytest.approx(
            exact(i, j), abs=tolerance * scale
        )


def test_intervals_cover_the_true_risk():
    new_x, new_y = sample(20_000, "uniform", 10**6)
    covered = 0
    for seed in range(150):
        x, y = sample(150, "uniform", seed)
        low, high = loo(Loess(0.25), x, y).interval(0.9)
        covered += low <= np.mean((new_y - Loess(0.25).fit(x, y).predict(new_x)) ** 2) <= high
    assert 0.83 <= covered / 150 <= 0.98


@pytest.mark.parametrize("options", [{}, {"folds": 5, "rng": 0}, {"gap": 2}, {"folds": TimeSeriesSplit(3)}])
def test_select_comes_close_to_the_best_span(options):
    x, y = sample(400)
    best, on_grid = (
        select(Loess(), x, y, **options),
        select(Loess(), x, y, grid=np.geomspace(0.125, 1, 60), **options),
    )
    assert best.risk <= on_grid.risk * 1.01
    assert best.result.risk == pytest.approx(best.risk, rel=1e-12)
    assert best.one_standard_error.span >= best.model.span


def test_it_works_with_the_other_verbs():
    x, y = sample(200)
    x, y = pd.Series(x), pd.Series(y)
    assert compare({"line": loo(OLS(), x, y), "loess": select(Loess(), x, y)}).best == "loess"
    assert kfold(Tuned(Loess()), x, y, folds=3, rng=0).risk < 0.15


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: loo(Loess(0.05), x, y), "takes 2 of 49 training rows, but degree 1 needs at least 3"),
        (lambda x, y: kfold(Loess(0.1, 2), x, y, folds=2), "takes 2 of 25 training rows"),
        (lambda x, y: Loess(0.01).fit(x, y), "takes 0 of 50"),
        (lambda x, y: select(Loess(), x[:3], y[:3]), "needs at least 3"),
        (lambda x, y: select(Loess(), x, y, grid=[0.5, 2]), "at most 1, not 2"),
        (lambda x, y: loo(Loess(0.5), np.c_[x, x], y), "one column, but X has 2"),
        (lambda x, y: loo(Loess(), x, y), "has no span"),
        (lambda x, y: Loess(0.5, 3), "degree must be 0, 1 or 2"),
        (lambda x, y: loo(Loess(0.5), np.r_[x[:-1], np.nan], y), "X has NaN or a missing value in row 49"),
        (lambda x, y: loo(Loess(0.5), x, np.r_[np.inf, y[1:]]), "y has an infinite value in row 0"),
        (lambda x, y: Loess(0.5).fit(x, y).predict([0, np.nan]), "X has NaN or a missing value in row 1"),
        (lambda x, y: loo(Loess(0.5), np.sign(x) * 1e308, y), "overflows"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(*sample(50))


def test_copied_rows_do_not_decide_the_span():
    x, y = sample(150, "uniform")
    twice = select(Loess(), np.repeat(x, 2), np.repeat(y, 2))
    assert twice.model.span == pytest.approx(select(Loess(), x, y).model.span)
    assert "150 that repeat another" in repr(twice)


def test_the_estimator_is_the_same_search():
    x, y = sample(120)
    search = GridSearchCV(make_pipeline(StandardScaler(), LoessCV()), {"loesscv__degree": [1, 2]}, cv=3)
    estimator = search.fit(x[:, None], y).best_estimator_
    best = select(Loess(degree=estimator[-1].degree), x, y)
    assert (estimator[-1].span_, estimator[-1].best_score_) == pytest.approx((best.model.span, -best.risk))
    assert estimator.predict(x[:, None]) == pytest.approx(best.model.fit(x, y).predict(x))
    with pytest.raises(ValueError, match="one column"):
        LoessCV().fit(np.c_[x, x], y)
