import pickle

import numpy as np
import pytest
from linear_oracle import assert_matches, refits
from linear_samples import SAMPLES, with_row

from loocore import OLS, KernelDensity, Mean, Ridge, Truncated, kfold, loo


@pytest.mark.parametrize("fold_size", [1, 7])
def test_is_fitted_on_clipped_data_and_scored_on_raw(fold_size):
    X, y, weights = SAMPLES["several_responses_and_weights"]()
    labels = np.arange(len(y)) // fold_size
    predictions, _ = refits(X.clip(-1, 1), y.clip(-1, 1), weights, labels, alpha=2)
    result = kfold(Truncated(Ridge(2), 1), X, y, weights=weights, folds=labels)
    assert_matches(result, (predictions, y - predictions))


def test_the_mean_is_scored_against_the_raw_value():
    result = loo(Truncated(Mean(), 2), [0, 1, 10, -1], loss=lambda y, prediction: y - prediction)
    assert result.residuals == pytest.approx([-2 / 3, 2 / 3, 10, -2])
    assert result.losses == pytest.approx(result.residuals)


def test_predicts_at_the_clipped_point():
    fitted = Truncated(OLS(), 2).fit([-1, 0, 1, 50], [-1, 0, 1, 9])
    assert pickle.loads(pickle.dumps(fitted)).predict([0.5, -30]) == pytest.approx([0.5, -2])


def test_a_density_is_evaluated_at_the_clipped_point():
    model, normal = Truncated(KernelDensity(1), 1), np.exp(-np.array([0, 0.5])) / np.sqrt(2 * np.pi)
    expected = [normal[1], normal.mean(), normal.mean()]
    assert loo(model, [0, 5, 9], loss="log").predictions == pytest.approx(expected)
    assert model.fit([0, 5]).predict([30]) == pytest.approx(normal.mean())


def test_a_fitted_density_has_a_log_where_it_underflows():
    fitted = Truncated(Truncated(KernelDensity(0.01), 1), 2).fit([-7, -5])
    assert fitted.log_density([30]) == pytest.approx(-20_000 - np.log(0.01 * np.sqrt(2 * np.pi)), rel=1e-12)
    with pytest.raises(ValueError, match="X has an infinite value in row 1"):
        fitted.log_density([0, np.inf])
    assert not hasattr(Truncated(OLS(), 1).fit([0, 1], [0, 1]), "log_density")


def test_clipping_hides_no_infinity():
    X, y, _ = SAMPLES["ordinary"]()
    model = Truncated(OLS(), 1)
    with pytest.raises(ValueError, match="X has an infinite value in row 4"):
        loo(model, with_row(X, 4, np.inf), y)
    with pytest.raises(ValueError, match="y has an infinite value in row 4"):
        model.fit(X, with_row(y, 4, -np.inf))
    with pytest.raises(ValueError, match="X has an infinite value in row 4"):
        model.fit(X, y).predict(with_row(X, 4, np.inf))


def test_bad_parameters_are_refused():
    with pytest.raises(TypeError, match="instance"):
        Truncated(OLS, 1)
    with pytest.raises(ValueError, match="level"):
        Truncated(OLS(), 0)
