import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from scipy import integrate, stats

from loocore import (
    OLS,
    KernelDensity,
    KernelRegression,
    Loess,
    Mean,
    Ridge,
    StabilizedOLS,
    Truncated,
    laws,
    simulate,
    simulate_tails,
)
from loocore.core.progress import Progress
from loocore.native.studies.moves import Mover
from loocore.native.studies.sampling import sample_of_state
from loocore.studies import splitting, tail_simulation
from loocore.studies.experiment import Experiment
from loocore.studies.streams import Streams
from loocore.studies.tails import Tail


def exact_tail(n, epsilon, sign):
    """For the mean of normals, the risk is 1 + mean^2 and the estimate an independent scaled chi-square."""
    spread = stats.chi2(n - 1, scale=n / (n - 1) ** 2)
    beyond = spread.cdf if sign > 0 else spread.sf
    u = np.linspace(0, 14, 4001)
    return integrate.simpson(2 * stats.norm.pdf(u) * beyond(1 + u**2 / n - sign * epsilon), x=u)


def within_four_errors(found, exact):
    error = np.log(found.high / found.probability) / stats.t.ppf(0.975, 19)
    return (found.low > 0).all() and (np.abs(np.log(found.probability / exact)) < 4 * error).all()


@pytest.fixture(scope="module")
def mean_tails():
    return simulate_tails(Mean(), laws.Normal(), 100, rng=1)


def test_the_mean_matches_its_exact_tails(mean_tails):
    upper, lower = [0, 0.39, 0.56, 0.69, 0.82], [0, 0.5, 0.84, 1.12, 1.37]
    assert exact_tail(100, 0.82, 1) == pytest.approx(8.60545e-13, rel=1e-4)
    assert within_four_errors(mean_tails.upper(upper), [exact_tail(100, e, 1) for e in upper])
    assert within_four_errors(mean_tails.lower(lower), [exact_tail(100, e, -1) for e in lower])
    both = [exact_tail(100, e, 1) + exact_tail(100, e, -1) for e in lower]
    assert within_four_errors(mean_tails.exceedance(lower[1:]), both[1:])
    assert mean_tails.radius(1 - 1e-12) == pytest.approx(1.363, abs=0.02)
    assert mean_tails.depth < 1e-12
    assert mean_tails.shortfall == ""


def test_beyond_the_measured_part_only_an_upper_limit_is_given(mean_tails):
    probability, low, high = mean_tails.upper(5.0)
    assert probability == low == 0
    assert 0 < high < 1e-12
    with pytest.raises(ValueError, match="measured from 1 down to"):
        mean_tails.threshold(1e-20)


def test_the_radius_inverts_the_exceedance(mean_tails):
    probabilities = np.array([[0.5, 1e-3], [1e-7, 1e-11]])
    found = mean_tails.exceedance(mean_tails.threshold(probabilities)).probability
    np.testing.assert_allclose(found, probabilities, rtol=0.01)
    assert isinstance(mean_tails.radius(), float)


def test_the_print_and_the_plot_show_the_bounds(mean_tails):
    lines = repr(mean_tails).splitlines()
    assert "n = 100" in lines[0]
    assert lines[2].endswith("best radius  paper radius")
    assert lines[-1].startswith("1e-12")
    measured, best, paper = mean_tails.plot().axes[1].get_lines()
    assert measured.get_xdata()[-1] < best.get_xdata()[-1] < paper.get_xdata()[-1]


CASES = [
    (Mean(), laws.Uniform(0, 1), 2, None),
    (Truncated(Mean(), 0.5), laws.SineOfUniform(), 9, "absolute"),
    (OLS(), laws.GaussianLinear([1, 2], 3, 0.5), 7, None),
    (Ridge(1.0), laws.NoisySine(2), 12, "absolute"),
    (StabilizedOLS(2, 0.1), laws.GaussianLinear(1), 11, "absolute"),
    (KernelDensity(0.3), laws.Normal(1, 2), 10, "ise"),
    (KernelRegression(0.5, 0.05), laws.NoisySine(1), 10, None),
]


@pytest.mark.parametrize(("model", "law", "n", "loss"), CASES)
def test_splitting_agrees_with_plain_replications(model, law, n, loss):
    tails = simulate_tails(model, law, n, loss=loss, down_to=0.01, rng=0)
    errors = simulate(model, law, n, 40_000, loss=loss, rng=0).errors[0]
    for sign, side in [(1, tails.upper), (-1, tails.lower)]:
        assert side(np.quantile(sign * errors, 0.99)).probability == pytest.approx(0.01, rel=0.25)


@pytest.mark.vectorised
@pytest.mark.parametrize(("model", "law", "n", "loss"), CASES)
def test_a_states_compiled_score_is_that_of_the_verbs(model, law, n, loss):
    experiment, streams = Experiment(model, law, loss, "exact", 0), Streams(law, 0, n)
    states = 2 * Mover([np.random.SFC64(k) for k in range(30)], n, streams.recipe.coordinates, 2).fresh()
    cdf = splitting._normal_cdf()
    found = experiment.completed(lambda: experiment.replicator(n).measure(states, cdf, 2), pytest.fail)
    samples = [streams.as_pair(sample_of_state(streams.recipe, n, state, cdf)) for state in states]
    expected = [experiment.measure(sample, 0, 1) for sample in samples]
    np.testing.assert_allclose(np.transpose(found), expected, rtol=1e-8, atol=1e-9)


@pytest.mark.vectorised
def test_a_state_stands_for_the_laws_sample():
    state = Mover([np.random.SFC64(0)], 700, 3, 1).fresh()[0]
    z = state[:, :700].T

    def sample(law):
        return sample_of_state(Streams(law, 0, 700).recipe, 700, state, splitting._normal_cdf())

    np.testing.assert_allclose(sample(laws.Uniform(1, 3))[:, 0], 1 + 2 * stats.norm.cdf(z[:, 0]), atol=1e-11)
    line = sample(laws.GaussianLinear([1, 2], 3, 0.5))
    np.testing.assert_allclose(line, np.column_stack([z[:, :2], 3 + z @ [1, 2, 0.5]]), atol=1e-14)


@pytest.mark.vectorised
@pytest.mark.parametrize("n", [5, 1100])
def test_moves_keep_the_normal_law(n):
    mover = Mover([np.random.SFC64(k) for k in range(60_000 // n)], n, 2, 2)
    states = mover.fresh()
    shaken, redrawn = mover.shaken(states, 0.6), mover.redrawn(states, 3 * n // 5)
    before, after, other = (values[:, :, :n] for values in (states, shaken, redrawn))
    assert np.corrcoef(before.ravel(), after.ravel())[0, 1] == pytest.approx(0.8, abs=0.005)
    changed = other != before
    assert (changed[:, 0] == changed[:, 1]).all()
    assert (changed.sum(axis=2) == 3 * n // 5).all()
    assert changed[:, :, : n // 2].mean() == pytest.approx(0.6, abs=0.015)
    assert min(stats.kstest(values.ravel(), "norm").pvalue for values in (before, after, other)) > 1e-3


def test_threads_executors_and_grouping_change_no_bit(monkeypatch):
    def scores(**options):
        tails = simulate_tails(
            OLS(), laws.GaussianLinear(5), 60, down_to=0.01, loss="absolute", rng=3, **options
        )
        return np.concatenate([tails._upper._scores.ravel(), tails._lower._scores.ravel()])

    expected = scores(n_threads=1)
    np.testing.assert_array_equal(scores(n_threads=3), expected)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        np.testing.assert_array_equal(scores(executor=pool), expected)
    monkeypatch.setattr(tail_simulation, "_TASK_BYTES", 1)
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(scores(executor=pool), expected)


def test_a_loss_function_takes_the_same_walk_in_python():
    def side(loss):
        return splitting.Side(Experiment(Mean(), laws.Normal(), loss, "exact", 0), 10, -1, 1)

    stages = side("squared").pilot(0.3)
    own = side(lambda y, prediction: (y - prediction) ** 2).run(stages, [0])
    np.testing.assert_allclose(own, side("squared").run(stages, [0]), atol=1e-7)


def test_it_says_how_far_it_got(monkeypatch):
    monkeypatch.setattr("loocore.studies.tails.MOST_ERROR", 0.03)
    with pytest.warns(
        UserWarning, match="measured only the upper tail to .* and the lower tail to"
    ) as caught:
        tails = simulate_tails(Mean(), laws.Normal(), 10, down_to=1e-6, rng=0)
    assert caught[0].filename == __file__
    assert 1e-6 < tails.depth < 0.5
    assert repr(tails).endswith(tails.shortfall)


def test_it_stops_when_the_error_is_the_same_in_every_sample():
    with pytest.warns(UserWarning, match="upper tail to 1 and the lower tail to 1,"):
        tails = simulate_tails(Truncated(KernelDensity(0.1), 0.5), laws.Uniform(1, 2), 4, rng=0)
    assert tails.exceedance(1e-6).probability == 0
    assert repr(tails).endswith(tails.shortfall)
    assert len(tails.plot().axes) == 2


def test_a_run_that_dies_counts_as_zero():
    scores = np.array([[[0, 2], [2, 4]]] * 19 + [[[0, 0.5], [3, 3]]], float)
    probability, _ = Tail([1.0], scores).estimate(np.array([0.25, 2.5]))
    np.testing.assert_allclose(probability, [0.5, 0.25 * 19 / 20])


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((Mean(), lambda n, rng: rng.random(n), 10), {}, ValueError, "exact risk"),
        ((Mean(), laws.Normal(), 1), {}, ValueError, "n must be"),
        ((Mean(), laws.Normal(), 10), {"down_to": 1e-40}, ValueError, "at least 1e-30"),
        ((Mean(), laws.Normal(), 10), {"down_to": 1}, ValueError, "down_to"),
        ((Mean(), laws.Normal(), 10), {"runs": 3}, ValueError, "runs"),
        ((Mean(), laws.Normal(), 10), {"executor": 2}, TypeError, "executor"),
        ((Mean(), laws.Normal(), 10**9), {}, MemoryError, "smaller n"),
        ((Loess(0.5), laws.Normal(), 10), {}, ValueError, "does not fit"),
        ((Mean, laws.Normal(), 10), {}, TypeError, "instance"),
    ],
)
def test_bad_arguments_are_named(arguments, options, error, message):
    with pytest.raises(error, match=message):
        simulate_tails(*arguments, **options)


@pytest.mark.parametrize(
    ("model", "law", "loss"),
    [
        (Mean(), laws.Uniform(0, 1), "squared"),
        (OLS(), laws.GaussianLinear(5), "absolute"),
        (StabilizedOLS(2, 0.1), laws.GaussianLinear(1), "squared"),
        (KernelDensity(0.3), laws.Normal(), "density"),
    ],
)
def test_the_best_bound_lies_above_the_tails(model, law, loss):
    tails = simulate_tails(model, law, 30, loss=loss, down_to=1e-5, rng=0)
    probabilities = np.geomspace(0.5, 1e-5, 12)
    assert (tails.bound().radius(1 - probabilities) > tails.threshold(probabilities)).all()


def test_only_a_side_that_falls_short_gets_more_runs(monkeypatch):
    def tails(**options):
        return simulate_tails(Mean(), laws.Normal(), 10, down_to=1e-3, rng=0, **options)

    assert "runs: 20 above and 20 below" in repr(tails())
    monkeypatch.setattr("loocore.studies.tails.MOST_ERROR", 0.03)
    assert tails().exceedance(2.0) == tails(runs=100).exceedance(2.0)


def test_progress_rises_to_the_end_here_and_at_an_executor(monkeypatch):
    shares = []
    monkeypatch.setattr(Progress, "__call__", lambda self, share: shares.append((self._description, share)))
    with ThreadPoolExecutor(2) as pool:
        for executor in (None, pool):
            shares.clear()
            simulate_tails(Mean(), laws.Normal(), 10, down_to=0.01, rng=0, executor=executor)
            splitting_shares = [share for name, share in shares if name == "Splitting Mean"]
            assert splitting_shares == sorted(splitting_shares)
            assert splitting_shares[0] < splitting_shares[-1] == 1
