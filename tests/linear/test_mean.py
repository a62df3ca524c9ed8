import numpy as np
import pytest
from linear_oracle import assert_matches
from linear_samples import SAMPLES, refitted

from loocore import Mean, kfold, loo


@pytest.mark.parametrize("fold_size", [1, 2, 7])
@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.vectorised
def test_equals_literal_refits(name, fold_size):
    _, x, options, expected = refitted(name, fold_size, columns=False)
    assert_matches(kfold(Mean(), x, **options), expected, 1e-12)


@pytest.mark.vectorised
def test_one_huge_value_among_many(rng):
    x = rng.normal(size=50_001)
    x[25_000] = 1e200
    result = loo(Mean(), x, loss="absolute")
    assert result.predictions[25_000] == pytest.approx(np.delete(x, 25_000).mean(), rel=1e-11)
    assert result.predictions[0] == pytest.approx(x[1:].mean(), rel=1e-13)


def test_constant_data_have_no_risk():
    assert loo(Mean(), np.full(10, 0.1)).risk == 0


def test_leverage_is_the_share_of_the_weight():
    assert loo(Mean(), [1, 5, 2, 4], weights=[1, 0, 3, 4]).leverage == pytest.approx([1 / 8, 0, 3 / 8, 1 / 2])


def test_fit_predicts_the_mean_at_every_row():
    assert Mean().fit([1, 2, 6], weights=[2, 1, 1]).predict([7, 8]) == pytest.approx([2.5, 2.5])
    assert Mean().fit([[1, 2], [3, 6]]).predict([[0, 0]]) == pytest.approx(np.array([[2, 4]]))
    assert Mean().fit([3]).mean == 3


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="X has an infinite value in row 2"):
        loo(Mean(), [1, 2, np.inf, 4, 5], weights=[1, 1, 0, 1, 1])
    with pytest.raises(ValueError, match="X has NaN"):
        Mean().fit([1, 2]).predict([np.nan])
    with pytest.raises(TypeError, match="takes no y"):
        loo(Mean(), [1, 2], [1, 2])
