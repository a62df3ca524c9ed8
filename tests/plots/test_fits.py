import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from loocore import OLS, KernelDensity, KernelRegression, Loess, Ridge, Truncated, loo, select
from loocore.core.curve import Curve
from loocore.plots.selection import plot_curves

x, z, noise = np.random.default_rng(0).normal(size=(3, 400))
y = np.sin(2 * x) + noise / 3


def band_at(panel, value):
    corners = panel.collections[0].get_paths()[0].vertices
    heights = corners[corners[:, 0] == value, 1]
    return heights.min(), heights.max()


@pytest.mark.parametrize("model", [KernelRegression(0.2), OLS(), Truncated(OLS(), 1)])
def test_the_curve_and_band_are_the_fits(model):
    fit = model.fit(x, y)
    panel = fit.plot().axes[0]
    grid, curve = panel.lines[-1].get_data()
    np.testing.assert_allclose(curve, fit.predict(grid))
    radius = 1.959964 * fit.standard_error(grid)[100]
    assert band_at(panel, grid[100]) == pytest.approx((curve[100] - radius, curve[100] + radius))


def test_names_stay_text_and_a_series_name_binds_nothing():
    fit = KernelRegression(0.2).fit(pd.Series(x, name=r"$\bad$"), pd.Series(y, name="_y"))
    figure = fit.plot()
    figure.canvas.draw()
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == (r"$\bad$", "_y")
    assert fit.predict(pd.DataFrame({"other": [0.0]})).shape == (1,)


def test_outliers_do_not_squash_the_picture_and_are_counted():
    panel = KernelRegression(0.2).fit(np.r_[x, 1e6], np.r_[y, 1e6]).plot().axes[0]
    assert panel.get_xlim()[1] < 5 and panel.get_title("right") == "1 row lies beyond the axes"
    panel = KernelDensity(0.2).fit(np.r_[x, 1e6]).plot().axes[0]
    assert panel.get_xlim()[1] < 5


def test_many_rows_are_sampled():
    panel = OLS().fit(np.tile(x, 100), np.tile(y, 100)).plot().axes[0]
    assert len(panel.lines[0].get_xdata()) == 10_000 and "10,000 of 40,000" in panel.get_title("right")


def test_two_columns_several_responses_and_a_given_panel():
    frame = pd.DataFrame({"a": x, "b": z})
    figure = KernelRegression(0.4).fit(frame, pd.DataFrame({"u": y, "v": -y})).plot()
    assert [panel.get_ylabel() for panel in figure.axes] == ["b", "b", "fitted u", "fitted v"]
    figure, panel = pyplot.subplots()
    assert KernelDensity(0.4).fit(frame).plot(panel) is figure and panel.get_xlabel() == "a"
    with pytest.raises(ValueError, match="leave ax out"):
        OLS().fit(x, np.c_[y, y]).plot(panel)
    with pytest.raises(ValueError, match="one or two columns"):
        KernelDensity(1).fit(np.c_[x, y, z]).plot()


@pytest.mark.parametrize("columns", [1, 2])
def test_constant_data_are_drawn(columns):
    X = np.ones((300, columns))
    for fit in KernelDensity(1).fit(X), KernelRegression(1).fit(X, X[:, 0]):
        low, high = fit.plot().axes[0].get_xlim()
        assert low < 1 < high


def test_the_histogram_of_whole_numbers_has_whole_bins_and_unit_mass():
    heights, edges, _ = KernelDensity(1).fit(np.round(9 * x)).plot().axes[0].patches[0].get_data()
    assert (edges % 1 == 0.5).all() and heights @ np.diff(edges) == pytest.approx(1)


def test_a_selections_band_is_the_error_of_the_difference():
    panel = select(KernelRegression(), x, y, grid=[0.03, 0.1, 0.5]).plot().axes[0]
    wide, best = (loo(KernelRegression(h), x, y) for h in (0.5, 0.1))
    error = (wide.losses - best.losses).std(ddof=1) / np.sqrt(len(x))
    assert band_at(panel, 0.5) == pytest.approx((wide.risk - error, wide.risk + error))
    assert band_at(panel, 0.1) == (best.risk, best.risk)


def test_responses_are_named_until_they_are_many():
    def legend(responses):
        figure = select(Ridge(), np.c_[x, z], responses, per_response=True).plot()
        figure.canvas.draw()
        return [text.get_text().split(":")[0] for text in figure.axes[0].get_legend().get_texts()]

    assert legend(pd.DataFrame({"_a": y, r"$\b$": noise}))[:2] == ["_a", r"$\b$"]
    assert legend(np.outer(y, np.arange(1, 31))) == ["each of 30 responses", "chosen"]


def test_a_span_has_a_linear_axis():
    grid = np.linspace(0.1, 1, 10)
    curve = Curve.through(grid, 1 + (grid - 0.4) ** 2)
    figure = plot_curves([curve], "span", "squared", ["y"], lambda values: np.ones(1) / 100, None)
    assert figure.axes[0].get_xscale() == "linear"


@pytest.mark.parametrize("rows", [100, 5000])
def test_periodic_rows_are_drawn_within_one_period(rows, rng):
    stamps = 1.7e9 + rng.uniform(0, 720, (rows, 2))
    for X in stamps[:, 0], stamps:
        for fit in (
            KernelDensity(1, period=24).fit(X),
            KernelRegression(1, period=24).fit(X, stamps[:, 1] % 24),
        ):
            panel = fit.plot().axes[0]
            assert panel.get_xlim() == pytest.approx((0, 24), abs=0.8) and "beyond" not in panel.get_title(
                "right"
            )


@pytest.mark.parametrize("first", [0, 1])
def test_a_periodic_histogram_wraps(first):
    months = np.tile(np.arange(first, first + 12), 50)
    heights, edges, _ = KernelDensity(0.5, period=12).fit(months).plot().axes[0].patches[0].get_data()
    assert edges[0] <= 0 and edges[-1] >= 12 and heights == pytest.approx(1 / 12)


def test_a_curve_breaks_only_in_a_gap_where_it_swings(rng):
    u = rng.random(300)
    x, y = np.r_[u, u + 9], np.tile(np.sin(6 * u), 2)
    grid, curve = Loess(0.1).fit(x, y).plot().axes[0].lines[-1].get_data()
    assert (
        np.isnan(curve[(grid > 1.1) & (grid < 8.9)]).all()
        and np.isfinite(curve[(grid < 1) | (grid > 9.01)]).all()
    )
    assert np.isfinite(Loess(0.1).fit(x, 2 * x).plot().axes[0].lines[-1].get_ydata()).all()


def test_a_matrix_search_on_ties_shows_no_kernel_that_it_ruled_out(rng):
    X = np.repeat(rng.normal(size=(150, 2)) @ [[1, 1], [0, 0.5]], 3, axis=0)
    best = select(KernelDensity(correlated=True), X)
    assert best.risks.min() == pytest.approx(best.risk)
    assert "ties" in best.plot().axes[0].get_ylabel()
