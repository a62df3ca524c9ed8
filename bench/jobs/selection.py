"""Searches and K-fold."""

from functools import partial

import numpy as np
import peers
from sklearn.linear_model import Ridge as SklearnRidge
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.neighbors import KernelDensity as SklearnDensity
from statsmodels.nonparametric.api import KDEMultivariate, KernelReg

from jobs import OURS, Job, kernels, linear
from loocore import KernelDensity, KernelRegression, Ridge, kfold, loo, select

ALPHAS = np.geomspace(1e-3, 1e4, 50)


def chosen(model, loss, *data):
    return select(model, *data[:-1], loss=loss).model.bandwidth


def shortfall(model, loss, bandwidth, *data):
    """How far the criterion at a contender's bandwidth is above that at ours."""
    ours = select(model, *data[:-1], loss=loss)
    theirs = np.abs(np.ravel(bandwidth))  # statsmodels can return a negative bandwidth
    return loo(model.with_value(theirs), *data[:-1], loss=loss).risk - ours.risk


def search(name, model, loss, inputs, rivals, floor=None, scored=True):
    contenders = {OURS: partial(chosen, model, loss), **rivals}
    return Job(
        "Searches", name, inputs, contenders, floor, partial(shortfall, model, loss) if scored else None
    )


def ten_times(fit):
    return {"ten FINUFFT fits": lambda *data: [fit(*data) for _ in range(10)]}


def statsmodels_density(X, h):
    return KDEMultivariate(X, "c" * (X.size // len(X)), bw="cv_ml").bw


def statsmodels_regression(kind, X, y, h):
    return KernelReg(y, X, "c" * (X.size // len(X)), reg_type=kind, bw="cv_ls").bw


def sklearn_density(x, h):
    grid = {"bandwidth": np.geomspace(h / 4, h * 4, 20)}
    return GridSearchCV(SklearnDensity(), grid, cv=5).fit(x[:, None]).best_params_["bandwidth"]


def jobs():
    points, pairs = partial(kernels.sample, 10**6), partial(kernels.sample, 10**6, response=True)
    density, regression, line = KernelDensity(), KernelRegression(), KernelRegression(degree=1)
    rivals = {"FINUFFT": lambda x, h: peers.finufft_ise_search(x)}
    yield search('density by "ise", n = 1e6', density, "ise", points, rivals, 2)
    yield search(
        'density by "log", n = 1e6', density, "log", points, ten_times(peers.finufft_density), 1, False
    )
    yield search(
        "regression, n = 1e6", regression, None, pairs, ten_times(peers.finufft_regression), 1, False
    )
    rivals = {"statsmodels": statsmodels_density, "GridSearchCV": sklearn_density}
    yield search('density by "log", n = 2e3', density, "log", partial(kernels.sample, 2000), rivals)
    points, pairs = partial(kernels.sample, 1000, 5), partial(kernels.sample, 1000, 5, response=True)
    yield search(
        "5 density bandwidths, n = 1e3", density, "log", points, {"statsmodels": statsmodels_density}, 100
    )
    rivals = {"statsmodels": partial(statsmodels_regression, "lc")}
    yield search("5 regression bandwidths, n = 1e3", regression, None, pairs, rivals, 100)
    rivals = {"statsmodels": partial(statsmodels_regression, "ll")}  # too slow for 1,000 rows
    pairs = partial(kernels.sample, 200, 5, response=True)
    yield search("5 local linear bandwidths, n = 200", line, None, pairs, rivals)
    contenders = {
        OURS: lambda X, y: select(Ridge(), X, y, grid=ALPHAS).risks,
        "NumPy": partial(peers.numpy_ridge_path, alphas=ALPHAS),
        "RidgeCV": partial(peers.ridge_cv, alphas=ALPHAS),
    }
    inputs, flops = partial(linear.sample, 10**6, 20), 2e6 * (1.5 * 22**2 + 2 * 21 * 50)
    yield Job("Searches", "ridge path, 1e6 x 20, 50 penalties", inputs, contenders, 2, least_flops=flops)

    contenders = {
        OURS: lambda X, y: kfold(Ridge(1), X, y, rng=0).risk,
        "cross_val_predict": lambda X, y: np.mean((y - cross_val_predict(SklearnRidge(1), X, y, cv=10)) ** 2),
    }
    yield Job("10-fold", "ridge, 2e5 x 15", partial(linear.sample, 200_000, 15), contenders, 10)
    for name, model, loss in [("density", KernelDensity, "log"), ("regression", KernelRegression, None)]:

        def validate(verb, *data, model=model, loss=loss):
            return verb(model(data[-1]), *data[:-1], loss=loss).risk

        contenders = {OURS: partial(validate, partial(kfold, rng=0)), "our loo": partial(validate, loo)}
        inputs = partial(kernels.sample, 10**6, response=loss is None)
        yield Job("10-fold", f"{name}, n = 1e6", inputs, contenders, 1 / 4)
