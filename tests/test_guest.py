"""No call changes a setting of the process or depends on one, blocks another call, or upsets a fork."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from test_runtime import linux_only, output
from threadpoolctl import threadpool_info, threadpool_limits

from loocore import OLS, KernelRegression, Ridge, StabilizedOLS, Truncated, kfold, loo
from loocore.linear import spectrum

pytestmark = pytest.mark.filterwarnings("ignore::loocore.IntervalWarning")

PATIENCE = 60  # seconds, after which a wait counts as a hang


@pytest.fixture
def wide(rng):
    return rng.normal(size=(150, 300)) * np.logspace(0, 4, 300), rng.normal(size=150)


def blas_threads():
    return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}


def during_factorisations(monkeypatch, action):
    factor = spectrum.jacobi_svd
    monkeypatch.setattr(spectrum, "jacobi_svd", lambda square: (action(square), factor(square))[1])


def test_blas_keeps_its_threads_during_calls_and_after(wide, monkeypatch):
    before, seen = blas_threads(), []
    if before <= {1}:
        pytest.skip("BLAS has one thread already")
    during_factorisations(monkeypatch, lambda _: seen.append(blas_threads()))
    X, y = wide[0] * np.logspace(0, 8, 300), wide[1]  # so graded that it takes the careful route
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda alpha: loo(Ridge(alpha), X, y), [1, 2, 3, 4]))
    assert [*seen, blas_threads()] == [before] * 5


@pytest.mark.parametrize(
    "model", [OLS(), Ridge([2.0]), StabilizedOLS(1, 0.1), Truncated(OLS(), 1000)], ids=repr
)
@pytest.mark.parametrize("loss", ["squared", lambda y, prediction: abs(y - prediction)])
def test_another_number_of_blas_threads_is_no_change_in_the_data(wide, model, loss):
    with threadpool_limits(1, "blas"):
        expected = loo(model, *wide, loss=loss).interval()
        result = loo(model, *wide, loss=loss)
    with threadpool_limits(2, "blas"):
        assert result.interval() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("verb", [loo, kfold])
@pytest.mark.parametrize("model", [OLS(), KernelRegression(1e3, degree=1)], ids=repr)
@pytest.mark.parametrize("loss", ["squared", lambda y, prediction: abs(y - prediction)])
@pytest.mark.parametrize("name", ["X", "y", "weights", "residuals"])
def test_a_change_is_still_seen_where_blas_was_used(rng, verb, model, loss, name):
    arrays = {"X": rng.normal(size=(12, 12)), "y": rng.normal(size=12), "weights": np.ones(12)}
    result = verb(model, **arrays, loss=loss)
    (result.residuals if name == "residuals" else arrays[name])[7] += 1e-9
    with pytest.raises(ValueError, match="have changed"):
        result.interval()


@linux_only
def test_blas_threads_sleep_through_calls_that_need_none():
    script = """
        import time, warnings, scipy.linalg, scipy.optimize, scipy.special
        warnings.simplefilter("ignore", loocore.IntervalWarning)
        others = set(os.listdir("/proc/self/task")) - {str(os.getpid())}

        def ticks():
            stats = [open(f"/proc/self/task/{task}/stat").read().rsplit(")")[1].split() for task in others]
            if any(fields[0] == "R" for fields in stats):  # spinning, so wait for the total
                time.sleep(0.05)
                return ticks()
            return sum(int(fields[11]) + int(fields[12]) for fields in stats)

        X = np.random.default_rng(0).normal(size=(30_000, 120))
        x, y, weights = X[:, 0], X[:, 1], X[:, 2] ** 2
        calls = {
            "linear": lambda: loo(OLS(), X[:3000, 2:], y[:3000]).interval(),
            "dependent": lambda: loo(OLS(), np.c_[x, x], y).interval(),
            "density": lambda: loo(KernelDensity(0.1), x).interval(),
            "weighted density": lambda: loo(KernelDensity(0.1), x, weights=weights).interval(),
            "log density": lambda: loo(KernelDensity(0.1), x, loss="log").interval(),
            "line": lambda: loo(KernelRegression(0.5, degree=1), X[:, 3:5], y).interval(),
            "search": lambda: select(KernelRegression(), X[:200, :3], np.sin(x[:200]) + y[:200] / 9),
        }
        for name, call in calls.items():
            before = ticks()
            call()
            if ticks() > before:
                print(name)
    """
    assert output(script, OPENBLAS_NUM_THREADS="2") == ""


def test_a_small_call_does_not_wait_for_a_large_one(rng, monkeypatch):
    X, y = rng.normal(size=(40, 80)) * np.logspace(0, 8, 80), rng.normal(size=40)
    started, finish = threading.Event(), threading.Event()

    def stall(square):
        if len(square) > 30:
            started.set()
            finish.wait()

    during_factorisations(monkeypatch, stall)
    with ThreadPoolExecutor(2) as pool:
        try:
            pool.submit(loo, OLS(), X, y)
            assert started.wait(PATIENCE)
            small = pool.submit(lambda: loo(OLS(), X[:9], y[:9]).interval()).result(PATIENCE)
        finally:
            finish.set()
    assert small == loo(OLS(), X[:9], y[:9]).interval()


def test_printing_leaves_the_warning_filters_alone(rng):
    x, y = rng.normal(size=(2, 30))
    expected, seen = repr(loo(OLS(), x, y)), []  # SciPy adds filters when it loads

    def loss(y, prediction):
        seen.append(list(warnings.filters))
        return (y - prediction) ** 2

    assert repr(loo(OLS(), x, y, loss=loss)).splitlines()[2:] == expected.splitlines()[2:]
    assert len(seen) > 1 and all(filters == warnings.filters for filters in seen)


def test_a_progress_bar_leaves_nothing_behind():
    script = """
        import io, multiprocessing, threading
        from loocore.core import progress
        progress.DELAY, sys.stderr = 0, io.StringIO()
        sys.stderr.isatty = lambda: True
        with progress.Progress("Counting") as report:
            report(0.5)
        print("Counting" in sys.stderr.getvalue(), threading.active_count())
        multiprocessing.set_start_method("spawn")
        from tqdm import tqdm
        print(type(tqdm.get_lock()).__name__, tqdm.monitor_interval > 0)
    """
    assert output(script).split() == ["True", "1", "TqdmDefaultWriteLock", "True"]


FORKING = f"""
        import signal, threading, time, warnings
        warnings.simplefilter("ignore")
        signal.alarm({PATIENCE})
        x, y = np.random.default_rng(0).normal(size=(2, 200))

        def status_of_child(call):
            if os.fork() == 0:
                signal.alarm({PATIENCE // 2})
                call()
                os._exit(0)
            return os.wait()[1]
"""


@linux_only
def test_a_fork_while_another_thread_is_in_an_interval():
    script = """
        armed, inside, finish = threading.Event(), threading.Event(), threading.Event()

        def loss(y, prediction):
            if armed.is_set():
                inside.set()
                finish.wait()
            return abs(y - prediction)

        result = loo(OLS(), x, y, loss=loss)
        armed.set()
        threading.Thread(target=result.interval).start()
        inside.wait()
        print(status_of_child(loo(OLS(), x, y).interval))
        finish.set()
    """
    assert output(FORKING + script) == "0"


@linux_only
@pytest.mark.parametrize(
    ("module", "call"),
    [
        ("scipy.special", "loo(OLS(), x, y).interval()"),
        ("scipy.linalg", "loo(OLS(), np.c_[x, x], y)"),
        ("scipy.optimize", "select(Ridge(), x, x + y)"),
        ("loocore.studies", "loocore.simulate"),
    ],
)
def test_a_fork_while_another_thread_is_in_a_first_import(module, call):
    script = f"""
        inside = threading.Event()

        class Watch:
            def find_spec(self, name, path, target=None):
                if name.startswith("{module}."):
                    inside.set()

        sys.meta_path.insert(0, Watch())
        sys.unraisablehook = print
        threading.Thread(target=lambda: {call}).start()
        inside.wait()
        print(status_of_child(lambda: {call}))
    """
    assert output(FORKING + script) == "0"


def test_every_late_import_makes_forks_wait():
    script = """
        import warnings
        from loocore.core import forks
        warnings.simplefilter("ignore")

        class Watch:
            def find_spec(self, name, path, target=None):
                if not forks._admitted.get():
                    print(name)

        sys.meta_path.insert(0, Watch())
        x = np.sin(np.arange(400.0) ** 2)
        kfold(OLS(), np.c_[x, x], x**2, rng=0).interval()
        select(KernelDensity(), x).result.interval()
        loo(KernelRegression(1e-4), x, x**2).interval()
        select(KernelRegression(degree=1), x.reshape(-1, 2), x[::2] ** 2)
        law = loocore.laws.Normal()
        repr(loocore.bound(KernelDensity(0.3), law, 100))
        repr(loocore.simulate(KernelDensity(0.3), law, [20, 40], 10, rng=0))
        repr(loocore.choose_folds(OLS(), x, x**2, rng=0))
    """
    assert output(script) == ""


@linux_only
def test_a_fork_while_another_thread_is_in_blas():
    """OpenBLAS ends its threads at a fork, and a call that was using them never returns."""
    script = """
        X = np.random.default_rng(0).normal(size=(450, 600))
        risks, done = [loo(OLS(), X, X[:, 0] ** 2).risk], threading.Event()

        def work():
            while not done.is_set():
                risks.append(loo(OLS(), X, X[:, 0] ** 2).risk)

        worker = threading.Thread(target=work)
        worker.start()
        for _ in range(5):
            time.sleep(0.02)
            assert status_of_child(lambda: loo(OLS(), X[:9], y[:9])) == 0
        done.set()
        worker.join()
        print(len(set(risks)))
    """
    assert output(FORKING + script, OPENBLAS_NUM_THREADS="2") == "1"
