import numpy as np
import pytest
import scipy.stats

from loocore import laws
from loocore.studies.streams import STREAM_ROWS, Streams

LAWS = [
    laws.Normal(3, 2),
    laws.Uniform(-1, 4),
    laws.SineOfUniform(),
    laws.GaussianLinear(5),
    laws.GaussianLinear([1, -2], intercept=3, noise=0.5),
    laws.NoisySine(3, 0.2),
]


def draw(law, n, numbers=(0,), threads=1, **options):
    samples = Streams(law, 7, n, **options).samples(numbers, threads)
    return [np.column_stack([part for part in sample if part is not None]) for sample in samples]


def uniforms(count):
    words = np.random.SFC64(np.random.SeedSequence(7, spawn_key=(count, 0, 0, 0))).random_raw(
        count + count % 2
    )
    return ((words >> np.uint64(12)) + 0.5) / 2**52


@pytest.mark.parametrize("n", [2, 9, 24, 511])
@pytest.mark.vectorised
def test_values_are_the_textbook_functions_of_numpys_words(n):
    u = uniforms(n)
    radius, angle = np.sqrt(-2 * np.log(u[: len(u) // 2])), 2 * np.pi * u[len(u) // 2 :]
    normals = np.append(radius * np.cos(angle), radius * np.sin(angle))
    for law, expected in [
        (laws.Uniform(0, 1), u),
        (laws.SineOfUniform(), np.sin(10 * u)),
        (laws.Normal(), normals),
    ]:
        np.testing.assert_allclose(draw(law, n)[0][:, 0], expected[:n], rtol=0, atol=1e-14)


@pytest.mark.parametrize("law", LAWS, ids=repr)
@pytest.mark.vectorised
def test_the_kernels_draw_the_same_law_as_numpy(law):
    ours, theirs = draw(law, 20_001)[0], law.sample(20_001, 0)
    theirs = np.column_stack(theirs if isinstance(theirs, tuple) else [theirs])
    for direction in [*np.eye(ours.shape[1]), np.ones(ours.shape[1])]:
        assert scipy.stats.ks_2samp(ours @ direction, theirs @ direction).pvalue > 1e-3


def test_the_response_is_the_curve_plus_noise():
    x, y = draw(laws.NoisySine(3, 1e-9), 1001)[0].T
    np.testing.assert_allclose(y, np.sin(3 * x), atol=1e-8)


@pytest.mark.parametrize("testing", [False, True])
@pytest.mark.parametrize(
    "law", [*LAWS, pytest.param(laws.Custom(lambda n, rng: rng.gamma(2, size=n)), id="Custom")], ids=repr
)
def test_skipping_replications_does_not_change_the_others(law, testing):
    n, wanted = 50_001 if not testing else 1025, [1, 4, 6]
    every = np.array(draw(law, n, range(7), testing=testing)).reshape(7, -1)
    np.testing.assert_array_equal(np.reshape(draw(law, n, wanted, testing=testing), (3, -1)), every[wanted])
    assert len(np.unique(every[:, 0])) == 7


def test_a_large_sample_has_distinct_parts_and_ignores_threads():
    one, two = (draw(laws.Normal(), 2 * STREAM_ROWS + 3, threads=threads)[0] for threads in (1, 2))
    np.testing.assert_array_equal(one, two)
    assert len(np.unique(one)) == len(one)


def test_test_sets_are_fresh():
    assert not np.isin(draw(laws.Normal(), 50, testing=True), draw(laws.Normal(), 50, range(20))).any()
