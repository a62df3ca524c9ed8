"""The literal fits that the bounds are tested against, vectorised over data sets.

Training arrays have rows along the last axis, and so do the test points `at`.
"""

import numpy as np
from scipy import special

from loocore import laws
from loocore.linear.mean import Mean
from loocore.linear.ridge import OLS, Ridge
from loocore.linear.stabilized import StabilizedOLS
from loocore.smoothing.models import KernelDensity, KernelRegression
from loocore.wrappers.truncated import Truncated


def average(values):
    return values.mean(axis=-1, keepdims=True)


def predict(model, x, y, at):
    """One covariate. For the mean and the density, y is x."""
    r = x.shape[-1]
    match model:
        case Truncated():
            return predict(model.model, *(np.clip(v, -model.level, model.level) for v in (x, y, at)))
        case Mean():
            return average(x) + 0 * at
        case KernelDensity() | KernelRegression():
            weights = np.exp(-(((at[..., None] - x[..., None, :]) / model.bandwidth) ** 2) / 2)
            if isinstance(model, KernelDensity):
                return weights.mean(axis=-1) / (model.bandwidth * np.sqrt(2 * np.pi))
            return (weights * y[..., None, :]).sum(axis=-1) / (weights.sum(axis=-1) + r * model.stabilizer)
        case StabilizedOLS():
            centre, response, penalty = average, np.clip(y, -model.clip, model.clip), model.stabilizer
        case OLS() | Ridge():
            centre, response = average if model.intercept else lambda v: 0, y
            penalty = getattr(model, "alpha", 0) / r
    u = x - centre(x)
    return centre(y) + average(u * response) / (average(u**2) + penalty) * (at - centre(x))


def score(loss, y, prediction):
    return prediction if loss == "density" else np.abs(y - prediction) ** (2 if loss == "squared" else 1)


def draw(law, shape, rng):
    sample = law.sample(int(np.prod(shape)), rng)
    return [v.reshape(shape) for v in (sample if isinstance(sample, tuple) else (sample, sample))]


def risk(model, law, loss, x, y):
    """The conditional risk, by a fine rule over the test point and exactly over the noise."""
    if isinstance(law, laws.Uniform | laws.SineOfUniform):
        u = np.arange(0.5, 200) / 200
        at = (
            law.low + u * (law.high - law.low) if isinstance(law, laws.Uniform) else np.sin(law.frequency * u)
        )
        return score(loss, at, predict(model, x, y, at)).mean(axis=-1)
    at = np.linspace(-5, 5, 151)
    weights = np.exp(-(at**2) / 2) / np.exp(-(at**2) / 2).sum()
    if isinstance(law, laws.Normal):
        at = law.mean + law.sd * at
        return score(loss, at, predict(model, x, y, at)) @ weights
    truth = np.sin(law.frequency * at) if isinstance(law, laws.NoisySine) else law.intercept + law.slope * at
    t = (predict(model, x, y, at) - truth) / law.noise
    if loss == "squared":
        return law.noise**2 * (1 + t**2) @ weights
    return law.noise * (t * special.erf(t / 2**0.5) + np.sqrt(2 / np.pi) * np.exp(-(t**2) / 2)) @ weights


def errors(model, law, loss, n, replications, rng):
    """H for each of many data sets."""
    x, y = draw(law, (replications, n), rng)
    others = np.array([np.delete(np.arange(n), i) for i in range(n)])
    held_out = predict(model, x[:, others], y[:, others], x[..., None])[..., 0]
    return risk(model, law, loss, x, y) - score(loss, y, held_out).mean(axis=-1)
