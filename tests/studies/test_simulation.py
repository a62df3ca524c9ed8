import _thread
import math
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from loocore import OLS, KernelDensity, KernelRegression, Mean, Ridge, laws, loo, simulate
from loocore.cli import EXPERIMENTS
from loocore.studies import experiment

LINE = laws.GaussianLinear(5)
SETUPS = {
    **{name: setup[1:] for name, setup in EXPERIMENTS.items()},
    "absolute": (Mean(), laws.Normal(), "absolute"),
    "squared": (Mean(), laws.Normal(), "squared"),
}

# From 500,000 replications by independent code: the mean and sd of H, P(|H| > 0.02) and the mean risk.
KNOWN = {
    ("density", 50): (-0.00005, 0.043632, 0.63117, 0.531736),
    ("density", 490): (0.00002, 0.010097, 0.04207, 0.531673),
    ("ols", 50): (-0.00043, 0.090247, 0.82363, 0.814266),
    ("ols", 490): (-0.00001, 0.027389, 0.46598, 0.799517),
    ("kernel-regression", 50): (-0.00171, 0.111791, 0.85815, 0.916922),
    ("kernel-regression", 490): (-0.00001, 0.029101, 0.49184, 0.838696),
    ("absolute", 200): (-0.00011, 0.042954, 0.64190, 0.799870),
    ("squared", 200): (0.00016, 0.101050, 0.84405, 1.005000),
}


def assert_same(a, b):
    np.testing.assert_array_equal(a.estimates, b.estimates)
    np.testing.assert_array_equal(a.risks, b.risks)


@pytest.mark.parametrize(("name", "n"), KNOWN)
def test_the_distribution_matches_an_independent_simulation(name, n):
    (model, law, loss), (bias, sd, tail, risk) = SETUPS[name], KNOWN[name, n]
    study, margin = simulate(model, law, n, 20_000, loss=loss, rng=0), 4 / math.sqrt(20_000)
    assert study.bias[0] == pytest.approx(bias, abs=margin * sd)
    assert study.sd[0] == pytest.approx(sd, rel=margin)
    assert study.exceedance(0.02).probability[0] == pytest.approx(
        tail, abs=margin * math.sqrt(tail * (1 - tail))
    )
    assert study.risks.mean() == pytest.approx(risk, abs=margin * study.risks.std())


@pytest.mark.parametrize("risk", experiment.RISKS)
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_bits_ignore_threads_executors_and_batches(name, risk, monkeypatch):
    model, law, loss = SETUPS[name]
    run = partial(simulate, model, law, [5, 33], 1100, loss=loss, risk=risk, rng=1)
    alone = run(n_threads=1)
    assert_same(run(n_threads=3), alone)
    monkeypatch.setattr(experiment.Experiment, "batch_size", lambda *_: 317)
    with ThreadPoolExecutor(2) as pool:
        assert_same(run(executor=pool), alone)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_huge_sample_is_shared_among_threads(name):
    (model, law, loss), n = SETUPS[name], 300_001
    one, two = (simulate(model, law, n, 2, loss=loss, rng=1, n_threads=threads) for threads in (1, 2))
    assert_same(one, two)
    sample = one.sample(n, 1)
    result = loo(model, *(sample if isinstance(sample, tuple) else [sample]), loss=loss)
    assert one.estimates[0, 1] == pytest.approx(result.risk, rel=1e-11)
    assert np.abs(one.errors).max() < 3 / math.sqrt(n)


def test_data_depend_only_on_the_seed_law_size_and_number():
    small = simulate(OLS(), LINE, [20], 5, rng=3)
    assert np.array_equal(simulate(OLS(), LINE, [30, 20], 2000, rng=3).errors[1, :5], small.errors[0])
    np.testing.assert_array_equal(simulate(Ridge(1.0), LINE, 20, 9, rng=3).sample(20, 4), small.sample(20, 4))
    assert not np.isin(simulate(OLS(), LINE, 20, 5, rng=4).errors, small.errors).any()


@pytest.mark.parametrize("rng", [None, np.random.default_rng(1), np.random.SeedSequence(1), np.int64(1)])
def test_the_recorded_seed_repeats_a_study(rng):
    study = simulate(OLS(), LINE, 20, 5, rng=rng)
    assert_same(simulate(OLS(), LINE, 20, 5, rng=study.seed), study)


def skewed_line(n, rng):
    X = rng.exponential(size=(n, 2))
    return X, X.sum(axis=1) + rng.normal(size=n)


def test_a_sampler_of_ones_own():
    study = simulate(OLS(), skewed_line, 30, 50, risk="monte-carlo", rng=0)
    X, y = study.sample(30, 7)
    assert study.estimates[0, 7] == loo(OLS(), X, y).risk
    assert study.risks.mean() == pytest.approx(1 + 3 / 26, abs=0.08)


@pytest.mark.parametrize("loss", ["ise", "log", "density"])
def test_a_sampler_of_ones_own_for_a_density(loss):
    own = simulate(
        KernelDensity(0.5), lambda n, rng: rng.normal(size=n), 100, 40, loss=loss, risk="monte-carlo", rng=0
    )
    exact = simulate(KernelDensity(0.5), laws.Normal(), 100, 400, loss=loss, rng=0)
    assert own.risks.mean() == pytest.approx(exact.risks.mean(), abs=4 * own.risks.std() / math.sqrt(40))


def test_a_process_pool_gives_the_same_bits():
    run = partial(simulate, OLS(), skewed_line, [10, 20], 5, risk="monte-carlo", rng=0)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(run(executor=pool), run())


def test_a_dask_cluster_survives_a_killed_worker(tmp_path):
    from distributed import Client, LocalCluster

    flag, parent = tmp_path / "killed", os.getpid()

    def fatal_once(n, rng):
        if n == 30 and os.getpid() != parent and not flag.exists():
            flag.touch()
            os.kill(os.getpid(), 9)
        return rng.normal(size=n)

    own = partial(simulate, Mean(), fatal_once, [10, 20, 30, 40], 120, risk="monte-carlo", rng=0)
    compiled = partial(simulate, KernelRegression(0.1, 0.01), laws.NoisySine(), [10, 200], 2000, rng=0)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "local_directory": str(tmp_path)}
    with LocalCluster(dashboard_address=None, **options) as cluster, Client(cluster) as client:
        assert_same(compiled(executor=client.get_executor()), compiled())
        assert_same(own(executor=client.get_executor(), checkpoint=tmp_path / "study.npz"), own())
    assert flag.exists()


def test_interrupting_a_study_spares_an_equal_one_on_the_same_client():
    from distributed import Client

    run = partial(simulate, Mean(), laws.Normal(), 10, 2, rng=0)
    with Client(
        processes=False, n_workers=0, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as client:
        executor, submitted = client.get_executor(), []

        def interrupted_after_one(*task):
            if submitted:
                raise KeyboardInterrupt
            submitted.append(executor.submit(*task))
            return submitted[0]

        with ThreadPoolExecutor(1) as pool:
            spared = pool.submit(run, executor=executor)
            while len(client.futures) < 2 and not spared.done():  # with no worker, its tasks wait
                time.sleep(0.01)
            with pytest.raises(KeyboardInterrupt):
                run(executor=SimpleNamespace(submit=interrupted_after_one))
            client.cluster.scale(1)
            assert submitted[0].cancelled()
            assert_same(spared.result(), run())


def test_a_result_that_dask_loses_is_computed_again():
    tasks = []

    def submit(function, *arguments):
        tasks.append(Future())
        if len(tasks) == 2:
            tasks[-1].set_exception(ValueError("too many values to unpack (expected 3)"))
        else:
            tasks[-1].set_result(function(*arguments))
        return tasks[-1]

    run = partial(simulate, Mean(), laws.Normal(), 10, 3, rng=0)
    assert_same(run(executor=SimpleNamespace(submit=submit)), run())


def test_ctrl_c_ends_a_wait_for_workers():
    """Like Ctrl-C on Windows, `interrupt_main` does not wake a thread that waits."""
    task = Future()
    rescue = threading.Timer(30, task.set_exception, [TimeoutError()])

    def submit(*_):
        threading.Timer(0.2, _thread.interrupt_main).start()
        rescue.start()
        return task

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    try:
        with pytest.raises(KeyboardInterrupt):
            simulate(Mean(), laws.Normal(), 10, 1, executor=SimpleNamespace(submit=submit))
    finally:
        rescue.cancel()
        signal.signal(signal.SIGINT, before)
    assert task.cancelled()


def test_a_sampler_with_randomness_of_its_own_is_refused():
    other = np.random.default_rng(0)

    def sampler(n, rng):
        return rng.normal(size=n), other.normal(size=n)

    with pytest.raises(ValueError, match="from its argument rng"):
        simulate(OLS(), sampler, 10, 3, risk="monte-carlo")


def test_a_workers_error_reaches_the_caller():
    with ThreadPoolExecutor(1) as pool, pytest.raises(ValueError, match="finite real"):
        simulate(Mean(), lambda n, rng: np.full(n, np.nan), 10, 10**4, risk="monte-carlo", executor=pool)


@pytest.mark.parametrize(("sizes", "replications"), [(10, 10**13), (2 * 10**9, 1)])
def test_a_study_too_big_for_memory_is_refused(sizes, replications, tmp_path):
    with pytest.raises(MemoryError, match="GB"):
        simulate(
            OLS(), laws.GaussianLinear([1] * 2000), sizes, replications, checkpoint=tmp_path / "study.npz"
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": OLS}, "instance"),
        ({"model": Mean()}, "does not fit"),
        ({"model": KernelRegression()}, "bandwidth"),
        ({"law": laws.Normal()}, "does not fit"),
        ({"law": laws.Normal}, "law must be"),
        ({"law": skewed_line}, "monte-carlo"),
        ({"law": laws.GaussianLinear(1, noise=1e200)}, "overflows"),
        ({"sizes": []}, "sizes"),
        ({"sizes": [10, 10]}, "different"),
        ({"sizes": [1]}, "sizes"),
        ({"sizes": [10.5]}, "sizes"),
        ({"sizes": range(2, 10**12)}, "sizes"),
        ({"replications": 0}, "replications"),
        ({"replications": np.nan}, "replications"),
        ({"loss": "log"}, "loss"),
        ({"risk": "true"}, "risk must be"),
        ({"rng": -1}, "rng"),
        ({"executor": 4}, "executor"),
        ({"n_threads": 0}, "n_threads"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        simulate(**{"model": OLS(), "law": LINE, "sizes": [10], "replications": 3, **change})
