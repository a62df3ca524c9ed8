import numpy as np
import pytest
from linear_oracle import assert_matches, exact_fit
from linear_samples import SAMPLES, refitted, with_row

from loocore import StabilizedOLS, kfold, loo


@pytest.mark.parametrize("fold_size", [1, 2, 8])
@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.vectorised
def test_equals_literal_refits(name, fold_size):
    X, y, options, expected = refitted(name, fold_size, clip=1.5, stabilizer=0.1)
    assert_matches(kfold(StabilizedOLS(1.5, 0.1), X, y, **options), expected)


@pytest.mark.parametrize("name", ["ordinary", "several_responses_and_weights", "huge_response", "wide"])
def test_fit_equals_the_definition(name):
    X, y, weights = SAMPLES[name]()
    Y, w = y.reshape(len(y), -1), np.ones(len(y)) if weights is None else weights
    predictions, _, slope = exact_fit(X, Y, w, X + 1, Y, clip=1.5, stabilizer=0.1)
    fitted = StabilizedOLS(1.5, 0.1).fit(X, y, weights=weights)
    assert fitted.slope.ravel() == pytest.approx(slope.ravel(), rel=1e-11)
    assert fitted.predict(X + 1).ravel() == pytest.approx(predictions.ravel(), rel=1e-11)


@pytest.mark.vectorised
def test_unit_weights_change_nothing(rng):
    X, y = rng.normal(size=(5003, 2)), rng.standard_t(3, size=(5003, 2))
    plain = loo(StabilizedOLS(2, 0.3), X, y)
    assert_matches(
        loo(StabilizedOLS(2, 0.3), X, y, weights=np.ones(5003)), (plain.predictions, plain.residuals)
    )


def test_a_small_prediction_keeps_its_digits_beside_a_large_residual(rng):
    x, y, weights = rng.normal(size=20), np.r_[1, 1e-15 * rng.normal(size=19)], rng.uniform(1, 2, 20)
    model = StabilizedOLS(2, 0.1)
    expected = model.fit(x[1:], y[1:], weights=weights[1:]).predict(x[:1])[0]
    assert loo(model, x, y, weights=weights).predictions[0] == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_clipping_hides_no_bad_response(bad):
    X, y, _ = SAMPLES["ordinary"]()
    for call in (StabilizedOLS(1, 1).fit, lambda *data: loo(StabilizedOLS(1, 1), *data)):
        with pytest.raises(ValueError, match=r"y has .* row 4"):
            call(X, with_row(y, 4, bad))


def test_bad_parameters_are_refused():
    with pytest.raises(ValueError, match="clip"):
        StabilizedOLS(0, 1)
    with pytest.raises(ValueError, match="stabilizer"):
        StabilizedOLS(1, -1)
    with pytest.raises(ValueError, match="clip must be finite"):
        StabilizedOLS(10**400, 1)
