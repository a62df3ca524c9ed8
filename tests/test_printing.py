import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso
from sklearn.pipeline import Pipeline

from loocore import OLS, KernelRegression, Refit, Ridge, Truncated, Tuned, compare, loo, select
from loocore.core.printing import brief


@pytest.mark.parametrize(
    ("model", "text"),
    [
        (Ridge(1 / 3), "Ridge(alpha=0.3333, intercept=True)"),
        (Ridge((12345, 1e-9 / 3)), "Ridge(alpha=(12345.0, 3.333e-10), intercept=True)"),
        (
            Ridge(np.arange(2000) / 3),
            "Ridge(alpha=(0.0, 0.3333, 0.6667, 1.0, ... 2,000 in all), intercept=True)",
        ),
        (Truncated(Ridge(2 / 3), np.pi), "Truncated(model=Ridge(alpha=0.6667, intercept=True), level=3.142)"),
        (Tuned(Ridge(), rng=12345678901), "Tuned(Ridge(alpha=None, intercept=True), rng=12345678901)"),
        (
            Refit(Pipeline([("v 0.123456789", Lasso(1 / 3))])),
            "Refit(estimator=Pipeline(steps=[('v 0.123456789', Lasso(alpha=0.3333))]))",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_models_are_shortened(model, text):
    assert brief(model) == text


@pytest.mark.parametrize("form", [np.array, list, np.ndarray.tolist, lambda grid: np.c_[grid, grid]])
def test_grids_of_any_form_are_cut(form):
    text = brief(Tuned(KernelRegression(), grid=form(np.geomspace(0.1, 7, 300))))
    assert "... 300 in all" in text and len(text) < 200 and not re.search(r"\d{7}|\n", text)


def test_prints_are_rounded_and_the_model_is_not(rng):
    x = rng.normal(size=80)
    best = select(KernelRegression(), x, y := np.sin(2 * x) + rng.normal(size=80) / 3)
    assert repr(best.model.bandwidth) in repr(best.model)
    for shown in best, best.result, compare(best, loo(OLS(), x, y)):
        assert f"bandwidth={best.model.bandwidth:.4g}," in repr(shown)


def test_many_responses_print_in_a_few_lines(rng):
    X = rng.normal(size=(30, 2))
    Y = pd.DataFrame(X[:, :1] + rng.normal(size=(30, 200))).add_prefix("gene ")
    best = select(Ridge(), X, Y, grid=[0.1, 10 / 3, 10], per_response=True)
    for shown in best, best.result, compare(best, loo(OLS(), X, Y)):
        lines = repr(shown).splitlines()
        assert len(lines) <= 10 and max(map(len, lines)) < 130
    alphas = np.array(best.model.alpha)
    assert f"from 0.1 to 10 over 200 responses, with median {np.median(alphas):.4g}" in repr(best)
    assert f"and {sum(best.at_edge) - 4} more" in repr(best)
    median = [f"{np.median(values):.6g}" for values in (best.result.risks, best.result.rmse)]
    assert f"median {' '.join(median)}" in " ".join(repr(best.result).split())
    curve = best.to_frame().loc["gene 17"]
    assert curve.risk.tolist() == best.risks[17].tolist()
    assert curve.alpha[curve.minimum].tolist() == sorted(best.minima[17])


def test_a_few_responses_print_their_penalties(rng):
    x = rng.normal(size=30)
    Y = pd.DataFrame({"line": x, "flat": x**2 - np.polyval(np.polyfit(x, x**2, 1), x)})
    assert "alpha  1 for line, 500 for flat" in repr(select(Ridge(), x, Y, grid=[1, 500], per_response=True))
