"""The three experiments of "Concentration inequalities for leave-one-out cross-validation"."""

from functools import partial

import numba_peers

from jobs import OURS, Job, power
from loocore import OLS, KernelDensity, KernelRegression, Mean, laws, simulate, simulate_tails

SIZE = 490
TAILS_SIZE, TAILS_SAMPLES = 100, 1_300_000  # splitting scores so many samples to reach 1e-12


def ours(model, law, loss, n, replications, folds=None):
    return simulate(model, law, [n], replications, folds=folds, loss=loss, rng=0).errors


def tails(model, law, loss, n, _):
    return simulate_tails(model, law, n, loss=loss, rng=0).radius(1 - 1e-12)


def jobs():
    stabilized = KernelRegression(200**-0.5, 0.01)
    for name, setting, peer, replications, floor in [
        ("OLS", (OLS(), laws.GaussianLinear(5), "absolute"), numba_peers.ols, 50_000, 3),
        ("density", (KernelDensity(0.1), laws.SineOfUniform(), "density"), numba_peers.density, 5000, 10),
        (
            "kernel regression",
            (stabilized, laws.NoisySine(), "absolute"),
            numba_peers.kernel_regression,
            5000,
            5,
        ),
    ]:
        contenders = {OURS: partial(ours, *setting), "Numba": peer}
        title = f"{name}, {power(replications)} replications"
        yield Job(f"Studies at n = {SIZE}", title, partial(tuple, (SIZE, replications)), contenders, floor)
        contenders = {OURS: partial(ours, *setting, folds=10), "our study of loo": partial(ours, *setting)}
        yield Job(
            f"Studies at n = {SIZE}", f"{title}, 10-fold", partial(tuple, (SIZE, replications)), contenders
        )
    for name, setting in [
        ("mean", (Mean(), laws.Normal(), "squared")),
        ("OLS", (OLS(), laws.GaussianLinear(5), "absolute")),
        ("density", (KernelDensity(0.1), laws.SineOfUniform(), "density")),
    ]:
        contenders = {OURS: partial(tails, *setting), "our study of as many samples": partial(ours, *setting)}
        sizes = partial(tuple, (TAILS_SIZE, TAILS_SAMPLES))
        yield Job(f"Both tails down to 1e-12 at n = {TAILS_SIZE}", name, sizes, contenders)
