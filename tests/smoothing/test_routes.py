"""The fast routes at sizes that use them, against direct sums at the rows where they are weakest."""

import functools

import numpy as np
import pytest
from kernel_oracle import SHAPES, assert_refits, columns, telling_rows

from loocore import KernelDensity, KernelRegression, kfold, loo
from loocore.native.gauss.entry import kernel_density
from loocore.smoothing.routes import tracing

pytestmark = pytest.mark.vectorised

SIZES = {1: (50_000, 0.05), 2: (20_000, 0.2), 3: (20_000, 0.5), 6: (2000, 0.5)}  # rows, and a bandwidth
KINDS = {
    "density": KernelDensity,
    "mean": KernelRegression,
    "stabilized": functools.partial(KernelRegression, stabilizer=0.01),
    "line": functools.partial(KernelRegression, degree=1),
}


def check(kind, h, X, y, rng, *, weights=None, labels=None, targets=None, rows=()):
    model, y = KINDS[kind](h), None if kind == "density" else y

    def compute(threads):
        if targets is not None:
            fitted = model.fit(X, y, weights=weights)
            return (fitted.log_density if y is None else fitted.predict)(targets, n_threads=threads)
        options = {"weights": weights, "n_threads": threads, "loss": "log" if y is None else "absolute"}
        result = (
            loo(model, X, y, **options) if labels is None else kfold(model, X, y, folds=labels, **options)
        )
        return result.log_density if y is None else result.predictions

    values = compute(1)
    assert np.array_equal(compute(5), values)
    with tracing(off=["line", "near pairs"]):
        other = compute(None)
    # Wherever two routes differ most, one of them is least accurate.
    worst = np.argmax(columns(abs(other - values) / (1e-3 + abs(values))).max(axis=1))
    rows = [*rows, worst, *telling_rows(X if targets is None else targets, np.asarray(h), rng, 2)]
    for answer in values, other:
        assert_refits(model, answer, X, y, weights=weights, labels=labels, targets=targets, rows=rows)


def sample(rng, d, shape="normal"):
    n, h = SIZES[d]
    X = SHAPES[shape](rng, n, d)
    return X, np.sin(X[:, 0]) + rng.normal(size=n), h


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", ["density", "mean"])
@pytest.mark.parametrize("d", SIZES)
def test_hard_shapes(d, kind, shape, rng):
    X, y, h = sample(rng, d, shape)
    check(kind, h, X, y, rng)


@pytest.mark.parametrize(
    ("d", "shape"), [*((1, s) for s in SHAPES), (2, "normal"), (2, "clusters"), (3, "offset")]
)
def test_local_linear(d, shape, rng):
    X, y, h = sample(rng, d, shape)
    check("line", h, X, y, rng)


@pytest.mark.parametrize("h", [1e-7, 1e-4, 1e-3, 3, 1e4])
@pytest.mark.parametrize("kind", KINDS)
def test_any_bandwidth_on_the_line(kind, h, rng):
    X, y, _ = sample(rng, 1)
    check(kind, h, X, y, rng)


@pytest.mark.parametrize("h", [(1e-4, 1e-4), (0.01, 0.02), (0.05, 1e3)])
@pytest.mark.parametrize("kind", ["density", "line"])
def test_any_bandwidths_in_the_plane(kind, h, rng):
    X, y, _ = sample(rng, 2)
    check(kind, h, X, y, rng)


@pytest.mark.parametrize("kind", KINDS)
def test_ties_far_apart(kind, rng):
    X, y, _ = sample(rng, 1, "rounded")
    check(kind, 0.004, X, y, rng)


def test_points_along_a_line(rng):
    X, y, h = sample(rng, 3)
    check("mean", h / 10, X[:, :1] * [1, -2, 0.5], y, rng)


@pytest.mark.parametrize("response", ["1e12", "offset", "step", "several"])
@pytest.mark.parametrize(("kind", "d"), [("mean", 1), ("line", 1), ("mean", 2), ("mean", 6)])
def test_hard_responses(kind, d, response, rng):
    X, y, h = sample(rng, d)
    y = {
        "1e12": np.r_[1e12, y[1:]],
        "offset": y + 1e9,
        "step": 1.0 * (X[:, 0] > 0),
        "several": np.c_[y * 1e-40, np.zeros_like(y), np.exp(5 * y)],
    }[response]
    distances = np.linalg.norm(X - X[0], axis=1) / h
    check(kind, h, X, y, rng, rows=[np.argmin(abs(distances - far)) for far in (0, 4, 7, 9, 12)])


@pytest.mark.parametrize("heavy", [1, 1e18])
@pytest.mark.parametrize(("kind", "d"), [("density", 1), ("stabilized", 1), ("density", 3), ("mean", 6)])
def test_zero_and_dominant_weights(kind, d, heavy, rng):
    X, y, h = sample(rng, d)
    weights = rng.exponential(size=len(y)) * (X[:, 0] < 1) * (rng.random(len(y)) > 0.2)
    weights[0] = heavy
    check(kind, h, X, y, rng, weights=weights, rows=[0])


@pytest.mark.parametrize("folds", ["ten", "many", "blocks", "clusters"])
@pytest.mark.parametrize(
    ("kind", "d"), [("density", 1), ("stabilized", 1), ("line", 1), ("mean", 2), ("density", 6)]
)
def test_folds(kind, d, folds, rng):
    X, y, h = sample(rng, d, "clusters" if folds == "clusters" else "normal")
    labels = {
        "ten": rng.integers(10, size=len(y)),
        "many": rng.integers(len(y) // 3, size=len(y)),
        "blocks": np.digitize(X[:, 0], [-1, 0.1, 0.5]),
        "clusters": (X[:, 0] / 100).round(),
    }[folds]
    check(kind, h / d, X, y, rng, labels=labels, weights=rng.random(len(y)) if folds == "ten" else None)


@pytest.mark.parametrize("count", [5, 4000])
@pytest.mark.parametrize(
    ("kind", "d"), [*((kind, 1) for kind in KINDS), ("line", 2), ("density", 3), ("mean", 6)]
)
def test_new_points_near_and_far(kind, d, count, rng):
    X, y, h = sample(rng, d)
    check(kind, h, X, y, rng, targets=rng.normal(size=(count, d)) * rng.choice([1, 1, 5], size=(count, 1)))


@pytest.mark.parametrize(("d", "copies"), [(1, 200), (2, 1500), (3, 4000)])
def test_grids_keep_within_their_error_bounds(d, copies, rng):
    """With all sources at one point no error averages out, and any that is not flagged shows."""
    for source in rng.normal(size=(4, d)):
        directions = rng.normal(size=(4000, d))
        distances = rng.uniform(0, 12, size=4000)
        targets = source + distances[:, None] * directions / np.linalg.norm(directions, axis=1, keepdims=True)
        got = KernelDensity(1).fit(np.tile(source, (copies, 1))).log_density(targets)
        assert abs(got + distances**2 / 2 + d / 2 * np.log(2 * np.pi)).max() < 3e-11


@pytest.mark.parametrize("d", [1, 2])
def test_a_million_rows(d, rng):
    X = rng.normal(size=(1_000_000, d))
    farthest = np.argpartition(-(X**2).sum(axis=1), 3)[:3]
    model = KernelDensity(0.05 * d)
    assert_refits(model, loo(model, X).log_density, X, rows=[*farthest, 0])


def test_direct_sums_report_progress_and_stop_if_that_raises(rng):
    def progress(fraction):
        raise InterruptedError(fraction)

    X = rng.normal(size=(300_000, 6))  # a minute of work, were it not stopped
    with pytest.raises(InterruptedError) as stopped:
        kernel_density(X, None, None, None, 0, 0, np.ones(6), False, 2, progress)
    assert 0 <= stopped.value.args[0] < 1


@pytest.mark.parametrize("d", [2, 3])
def test_a_lone_neighbour_in_the_same_fold_is_held_out(d, rng):
    X, y, labels = rng.normal(size=(3000, d)), np.zeros(3000), np.arange(3000) % 5
    X[[0, 5]], X[[0, 5], 0], y[[0, 5]] = 0, [100, 135.5], 1
    assert not kfold(KernelRegression(1), X, y, folds=labels).predictions[[0, 5]].any()
    density = kfold(KernelDensity(1), X, folds=labels).log_density
    assert_refits(KernelDensity(1), density, X, labels=labels, rows=[0, 5])
