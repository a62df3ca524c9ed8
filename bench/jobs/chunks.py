"""Linear models on Dask arrays, beside the same jobs written with dask.array's own products."""

from functools import partial

import dask
import dask.array as da
import numpy as np

from jobs import OURS, Job, power
from jobs.linear import sample
from loocore import OLS, Ridge, kfold, loo, select

FOLDS = 10
ALPHAS = np.geomspace(1e-2, 1e6, 30)
CHUNK_BYTES = 2**25


def chunked_sample(n, p):
    """In memory, so that no disk hides the arithmetic."""
    rows = CHUNK_BYTES // (8 * p)
    X, y = sample(n, p)
    labels = np.random.default_rng(0).integers(FOLDS, size=n)
    return dask.persist(*(da.from_array(a, (rows, -1)[: a.ndim], name=False) for a in (X, y, labels)))


def centred(X, y):
    """Raw products would lose every digit at an offset."""
    centre, level = dask.compute(X.mean(axis=0), y.mean())
    return X - centre, y - level


def dask_loo(X, y, labels):
    X, y = centred(X, y)
    gram, cross = dask.compute(X.T @ X, y @ X)
    root = np.linalg.inv(np.linalg.cholesky(gram)).T
    Q = X @ root
    residuals = (y - Q @ (cross @ root)) / (1 - 1 / len(y) - da.einsum("ij,ij->i", Q, Q))
    return (residuals**2).mean().compute()


def dask_kfold(X, y, labels):
    """The squared risk needs only each fold's products. Unlike ours, it gives no other loss, and no rows."""
    X, y = centred(X, y)
    table = da.concatenate([da.ones_like(y)[:, None], X, y[:, None]], axis=1).rechunk({1: -1})
    parts = (table[labels == fold] for fold in range(FOLDS))
    grams = np.array(dask.compute(*(part.T @ part for part in parts)))
    total = 0.0
    for own, others in zip(grams, grams.sum(axis=0) - grams, strict=True):
        line = np.r_[np.linalg.solve(others[:-1, :-1], others[-1, :-1]), -1]
        total += line @ own @ line
    return total / len(y)


def dask_select(X, y, labels):
    X, y = centred(X, y)
    gram, cross = dask.compute(X.T @ X, y @ X)
    values, vectors = np.linalg.eigh(gram)
    Z, inverse = X @ vectors, 1 / (values[:, None] + ALPHAS)
    residuals = (y[:, None] - Z @ ((cross @ vectors)[:, None] * inverse)) / (1 - 1 / len(y) - Z**2 @ inverse)
    return (residuals**2).mean(axis=0).compute().min()


def our_loo(X, y, labels):
    return loo(OLS(), X, y).risk


def our_kfold(X, y, labels):
    return kfold(OLS(), X, y, folds=labels).risk


def our_select(X, y, labels):
    return select(Ridge(), X, y, grid=ALPHAS).risk


def off_by(ours, risk, *arrays):
    """Relative to the risk of the same data in memory."""
    return abs(risk / ours(*dask.compute(*arrays)) - 1)


def jobs():
    for name, ours, peer, n, p in [
        ("loo", our_loo, dask_loo, 2 * 10**7, 3),
        ("loo", our_loo, dask_loo, 4 * 10**6, 20),
        ("loo", our_loo, dask_loo, 10**6, 100),
        (f"kfold, {FOLDS} folds", our_kfold, dask_kfold, 4 * 10**6, 20),
        (f"select, {len(ALPHAS)} penalties", our_select, dask_select, 4 * 10**6, 20),
    ]:
        contenders, inputs = {OURS: ours, "dask.array": peer}, partial(chunked_sample, n, p)
        yield Job("Dask arrays", f"{name}, {power(n)} x {p}", inputs, contenders, 3, partial(off_by, ours))
