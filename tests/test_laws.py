import dataclasses
import pickle

import mpmath
import numpy as np
import pytest

from loocore import laws

LAWS = [
    laws.Normal(3, 2),
    laws.Uniform(-1, 4),
    laws.SineOfUniform(),
    laws.SineOfUniform(2),
    laws.GaussianLinear(5),
    laws.GaussianLinear([1, -2], intercept=3, noise=0.5),
    laws.NoisySine(),
    laws.NoisySine(0.7, 0.2),
]


def coordinates(sample):
    return np.column_stack(sample) if isinstance(sample, tuple) else sample


@pytest.mark.parametrize("law", LAWS, ids=repr)
def test_moments_match_a_sample(law):
    z = coordinates(law.sample(100_000, rng=0))
    assert np.all(np.abs(z.mean(axis=0) - law.mean) < 4 * np.sqrt(law.variance / len(z)))
    np.testing.assert_allclose(z.var(axis=0), law.variance, rtol=0.02)
    assert law.log_sobolev >= np.max(law.variance)


@pytest.mark.parametrize("law", LAWS, ids=repr)
def test_laws_are_frozen_values_that_pickle_and_repeat(law):
    copy = pickle.loads(pickle.dumps(law))
    assert {copy} == {law}
    np.testing.assert_array_equal(coordinates(copy.sample(5, 1)), coordinates(law.sample(5, 1)))
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(law, dataclasses.fields(law)[0].name, 1.0)


@pytest.mark.parametrize(("slope", "shape"), [(5, (7,)), ([5], (7, 1)), (np.ones(3), (7, 3))])
def test_the_slope_sets_the_shape_of_X(slope, shape):
    X, y = laws.GaussianLinear(slope).sample(7)
    assert (X.shape, y.shape) == (shape, (7,))


def test_constants_of_the_three_experiments():
    sine = laws.SineOfUniform()
    assert sine.log_sobolev == pytest.approx(1.7833567646059536)
    assert (sine.mean, sine.variance + sine.mean**2) == pytest.approx((0.183907, 0.477176), abs=1e-6)
    assert laws.GaussianLinear(5).log_sobolev == pytest.approx(26.96291201783626)
    assert laws.GaussianLinear(5).variance.sum() == 27
    assert laws.NoisySine().log_sobolev == pytest.approx(101.99019513592785)
    assert laws.NoisySine().variance.sum() == 2.5


def test_gaussian_constant_is_the_largest_eigenvalue():
    root = np.array([[1, 0, 0], [0, 1, 0], [1, -2, 0.5]])
    assert laws.GaussianLinear([1, -2], noise=0.5).log_sobolev == pytest.approx(np.linalg.norm(root, 2) ** 2)


@pytest.mark.parametrize("frequency", [0.5, 2, 3, 4, 5.5, 2 * np.pi, 7, 8.5, 10, 11.5, 13, 30])
def test_sine_constant_comes_from_the_steepest_slope_of_the_quantile_function(frequency):
    quantiles = np.sort(np.sin(frequency * np.linspace(0, 1, 1_000_001)))[::1000]
    steepest = np.diff(quantiles).max() * 1000
    assert laws.SineOfUniform(frequency).log_sobolev == pytest.approx((steepest / np.pi) ** 2, rel=0.03)


@pytest.mark.parametrize("frequency", [1e-8, 0.009, 0.011, 3])
def test_sine_variance_keeps_its_digits(frequency):
    with mpmath.workdps(60):
        w = mpmath.mpf(frequency)
        exact = 0.5 - mpmath.sin(2 * w) / (4 * w) - ((1 - mpmath.cos(w)) / w) ** 2
    assert laws.SineOfUniform(frequency).variance == pytest.approx(float(exact), rel=1e-10, abs=0)


def test_a_custom_law_passes_on_the_generator_and_returns_floats():
    law = laws.Custom(lambda n, rng: (rng.integers(9, size=(n, 2)), [1] * n), variance=[1, 1, 2])
    X, y = law.sample(4, rng=3)
    np.testing.assert_array_equal(X, np.random.default_rng(3).integers(9, size=(4, 2)))
    assert X.dtype == y.dtype == np.float64
    assert (law.variance, law.log_sobolev) == ((1, 1, 2), None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: laws.Normal(sd=0), "sd must be finite and positive"),
        (lambda: laws.Normal(np.nan), "mean must be finite"),
        (lambda: laws.Normal("1"), "mean must be a real number"),
        (lambda: laws.Normal([0, 1]), "mean must be a real number"),
        (lambda: laws.Uniform(1, 1), "high - low"),
        (lambda: laws.SineOfUniform(-1), "frequency"),
        (lambda: laws.GaussianLinear([]), "slope"),
        (lambda: laws.GaussianLinear([[1]]), "slope"),
        (lambda: laws.NoisySine(noise=-1), "noise"),
        (lambda: laws.Normal().sample(2.5), "n must be"),
        (lambda: laws.Custom(3), "sampler must be a function"),
        (lambda: laws.Custom(print, log_sobolev=1, variance=2), "below a variance"),
        (lambda: laws.Custom(print, mean=0, variance=[1, 2]), "one entry"),
        (lambda: laws.Custom(lambda n, rng: np.ones(n + 1)).sample(3), "with 3 rows"),
        (lambda: laws.Custom(lambda n, rng: np.full(n, np.nan)).sample(3), "finite real"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
