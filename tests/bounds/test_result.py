import numpy as np
import pytest

from loocore.bounds import NoBoundError, difference, linearised, sample_size, smallest, theorem4

EXPONENTIAL, HEAVY = theorem4(1, 100), linearised(100, 0.001, sd=0.5)


def test_results_take_the_shape_of_the_argument():
    epsilon = np.linspace(0, 1, 150).reshape(3, 50).T
    assert EXPONENTIAL.probability(epsilon) == pytest.approx(np.minimum(2 * np.exp(-50 * epsilon**2), 1))
    assert HEAVY.radius([[0.9], [0.99]]).tolist() == [[HEAVY.radius(0.9)], [HEAVY.radius(0.99)]]
    assert HEAVY.radius([]).shape == (0,)
    assert type(HEAVY.radius()) is type(HEAVY.probability(1)) is float


def test_log_probability_survives_underflow():
    assert EXPONENTIAL.probability(1000) == 0
    assert EXPONENTIAL.log_probability(1000) == pytest.approx(np.log(2) - 50_000)


def test_the_smallest_bound_depends_on_the_level_and_says_what_it_is():
    best = smallest(EXPONENTIAL, HEAVY)
    assert best.radius([0.95, 1 - 1e-9]).tolist() == [HEAVY.radius(), EXPONENTIAL.radius(1 - 1e-9)]
    assert (best.method, best.source, best.tightest(1 - 1e-9).name) == ("class", "loocore", "Theorem 4")
    for text in (best.inequality, *best.assumptions, f"{best.radius():.4g}"):
        assert text in repr(best)


def test_a_difference_gives_each_model_half_of_the_probability():
    both = difference(EXPONENTIAL, HEAVY)
    assert both.radius(0.9) == pytest.approx(EXPONENTIAL.radius(0.95) + HEAVY.radius(0.95))
    assert both.probability(both.radius(0.9)) == pytest.approx(0.1)
    assert set(both.assumptions) == {*EXPONENTIAL.assumptions, *HEAVY.assumptions}


@pytest.mark.parametrize("sides", [1, 2])
def test_sample_size_is_the_least_n(sides):
    radii = np.array([0.5, 1e-2, 1e-5])
    sizes = sample_size(lambda n: theorem4(1, n), radii, 0.99, sides=sides)
    assert sizes.tolist() == np.ceil(2 * np.log(100 * sides) / radii**2).tolist()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: HEAVY.radius(95), ValueError, "between 0 and 1"),
        (lambda: HEAVY.radius([0.5, 0]), ValueError, "level"),
        (lambda: HEAVY.radius(sides=3), ValueError, "sides"),
        (lambda: HEAVY.probability(-1), ValueError, "epsilon"),
        (lambda: HEAVY.probability(np.nan), ValueError, "epsilon"),
        (lambda: sample_size(lambda n: theorem4(1, n), 1e-9), NoBoundError, "needs more than"),
        (smallest, ValueError, "at least one"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_combining_anything_but_bounds_is_refused():
    with pytest.raises(TypeError, match=r"must be a Bound.*not list"):
        smallest([EXPONENTIAL, HEAVY])
    with pytest.raises(TypeError, match=r"must be a Bound.*not float"):
        difference(HEAVY, 0.1)
    with pytest.raises(TypeError, match="function of n"):
        sample_size(HEAVY, 0.1)
