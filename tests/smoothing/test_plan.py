"""Each route alone against the oracle, and which routes ordinary data take."""

import numpy as np
import pytest
from differential import Problem

from loocore import KernelDensity, KernelRegression, kfold, loo
from loocore.smoothing.routes import ROUTES, tracing

pytestmark = pytest.mark.vectorised

MODELS = {"density": KernelDensity, "mean": KernelRegression, "line": lambda h: KernelRegression(h, degree=1)}

# A route, then the columns, bandwidth, models and verbs that it must serve.
CASES = [
    ("line", 1, 0.1, "density mean line", "loo kfold predict"),
    ("subtraction", 1, 0.1, "density mean line", "kfold"),
    ("subtraction", 2, 0.5, "density mean", "kfold"),
    ("window", 1, 0.1, "density mean line", "gap"),
    ("window", 2, 0.5, "density mean line", "gap"),
    ("halving", 1, 0.1, "density mean line", "gap"),
    ("halving", 2, 1, "line", "gap"),
    ("halving", 3, 1, "density mean", "gap"),
    ("band", 1, 1e-4, "density mean", "loo"),
    ("stretches", 1, 0.05, "density mean line", "loo predict"),
    ("lattice", 2, 1, "density mean line", "loo predict"),
    ("expansions", 1, 0.3, "density mean line", "loo kfold predict"),
    ("expansions", 2, 3, "density mean line", "loo kfold predict"),
    ("near pairs", 4, 0.5, "density mean", "loo kfold gap"),
    ("tree", 1, 0.01, "density mean line", "loo kfold gap predict"),
    ("tree", 3, 0.5, "density mean line", "loo kfold predict"),
    ("stiff", 1, 0.1, "line", "loo kfold gap predict"),
    ("stiff", 3, 0.5, "line", "loo predict"),
]


def pose(kind, verb, X, h, rng):
    n = len(X)
    y = None if kind == "density" else np.sin(X[:, 0]) + rng.normal(size=n)
    labels = rng.integers(2, size=n) if verb == "kfold" else None
    targets = rng.normal(size=X.shape) if verb == "predict" else None
    return Problem(
        "", MODELS[kind](h), X, y, 0.5 + rng.random(n), labels, targets, 40 if verb == "gap" else 0
    )


def served_alone(route, problem, helpers=()):
    """The share of rows that a route serves with the other fast ones off. Every row is checked."""
    last_resorts = ["stiff"] if route == "stiff" else ["tree", "stiff"]
    with tracing(off={*ROUTES} - {route, *last_resorts, *helpers}, force=[route, *helpers]) as trace:
        problem.check()
    return np.mean(trace.rows == route)


@pytest.mark.parametrize(
    ("route", "d", "h", "kind", "verb"),
    [
        (*case, kind, verb)
        for *case, kinds, verbs in CASES
        for kind in kinds.split()
        for verb in verbs.split()
    ],
)
def test_a_route_alone(route, d, h, kind, verb, rng):
    X = rng.normal(size=({"lattice": 2000, "halving": 1000 * d + 500}.get(route, 1000), d))
    assert served_alone(route, pose(kind, verb, X, h, rng)) > 0.7


@pytest.mark.parametrize("verb", ["loo", "kfold"])
@pytest.mark.parametrize("d", [1, 5])
def test_pairs_alone(d, verb, rng):
    assert served_alone("pairs", pose("mean", verb, rng.normal(size=(150, d)), 0.5, rng)) == 1


def test_the_lattice_in_three_columns_alone(rng):
    assert served_alone("lattice", pose("density", "loo", 5 + rng.normal(size=(5000, 3)), 2, rng)) > 0.9


def test_ties_alone(rng):
    assert served_alone("ties", pose("line", "kfold", rng.normal(size=(500, 1)).round(), 0.1, rng)) > 0.3


def test_responses_alone(rng):
    problem = pose("mean", "loo", rng.normal(size=(4000, 2)), 0.2, rng)
    problem.y[problem.X[:, 0] < 1.5] = 0
    assert served_alone("responses", problem, ["lattice"]) > 0.3


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    ("n", "d", "folds", "route"),
    [
        (2000, 1, None, "line"),
        (100_000, 1, None, "line"),
        (100_000, 1, 10, "line"),
        (30_000, 1, 5000, "subtraction"),
        (50_000, 2, None, "lattice"),
        (50_000, 2, 10, "subtraction"),
    ],
)
def test_ordinary_data_take_the_fast_route(n, d, folds, route, kind, rng):
    X, model = rng.normal(size=(n, d)), MODELS[kind](n ** (-1 / (4 + d)))
    y = None if kind == "density" else np.sin(X[:, 0]) + rng.normal(size=n)
    with tracing() as trace:
        kfold(model, X, y, folds=folds or n, rng=0)
    assert trace.served[route] > 0.95 * n


@pytest.mark.parametrize(
    ("n", "d", "h", "route"),
    [
        (100, 1, 0.3, "pairs"),
        (5000, 6, 0.5, "near pairs"),
        (100_000, 3, 0.3, "lattice"),
        (50_000, 1, 1e-6, "band"),
    ],
)
def test_other_densities_take_their_route(n, d, h, route, rng):
    with tracing() as trace:
        loo(KernelDensity(h), rng.normal(size=(n, d)))
    assert trace.served[route] > 0.95 * n


@pytest.mark.parametrize(
    ("is_time", "h", "gap", "route"),
    [
        (False, 0.1, 30, "window"),
        (False, 0.1, 20_000, "halving"),
        (True, 100, 30, "window"),
        (True, 2, 30, "tree"),
        (True, 3000, 20_000, "halving"),
    ],
)
def test_a_gap_takes_its_route(is_time, h, gap, route, rng):
    x, y = np.arange(70_000.0) if is_time else rng.normal(size=70_000), rng.normal(size=70_000)
    with tracing() as trace:
        result = loo(KernelRegression(h), x, y, gap=gap, n_threads=1)
    assert np.mean(trace.rows == route) > 0.99
    assert np.array_equal(
        result.predictions, loo(KernelRegression(h), x, y, gap=gap, n_threads=3).predictions
    )


def test_halving_over_several_tasks(rng):
    problem = pose("mean", "gap", np.sort(rng.normal(size=(17_000, 1)), axis=0), 0.05, rng)
    problem.gap = 3000
    assert served_alone("halving", problem) > 0.9


def test_the_trace_says_why(rng):
    x = np.r_[50, rng.normal(size=9999)]
    with tracing(off=["ties"]) as trace:
        loo(KernelDensity(0.3), x)
    assert trace.rows[:2].tolist() == ["tree", "line"]
    lines = dict(line.split(maxsplit=1) for line in repr(trace).splitlines())
    assert lines["line"] == f"served {trace.served['line']:,} of 10,000"
    assert (lines["lattice"], lines["ties"]) == ("does not apply", "is switched off")
    with pytest.raises(ValueError, match="the routes are"), tracing(off=["lane"]):
        pass


@pytest.mark.vectorised
@pytest.mark.parametrize("columns", [2, 3])
def test_the_lattice_loses_no_digits_to_thousands_of_ties(rng, columns):
    X = rng.lognormal(size=(20_000, columns)) * (rng.random((20_000, columns)) < 0.3)
    y = 1 + 3 * X[:, 0] + rng.normal(size=len(X)) / 10
    fit, origin = KernelRegression(0.58, degree=1).fit(X, y), np.zeros((1, columns))
    with tracing() as trace:
        crowded = fit.predict(np.vstack([origin, X]))[0]
    assert trace.rows[0] == "lattice"
    points, places = np.unique(X, axis=0, return_inverse=True)
    counts = np.bincount(places.ravel())
    means = np.bincount(places.ravel(), y) / counts
    roots = np.sqrt(counts * np.exp(-((points / 0.58) ** 2).sum(axis=1) / 2))
    plane = np.linalg.lstsq(np.c_[np.ones(len(points)), points] * roots[:, None], roots * means, rcond=None)[
        0
    ]
    assert crowded == pytest.approx(plane[0], rel=1e-12, abs=0)
