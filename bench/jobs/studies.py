"""The three experiments of "Concentration inequalities for leave-one-out cross-validation"."""

from functools import partial

import numba_peers

from jobs import OURS, Job, power
from loocore import OLS, KernelDensity, KernelRegression, laws, simulate

SIZE = 490


def ours(model, law, loss, n, replications):
    return simulate(model, law, [n], replications, loss=loss, rng=0).errors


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
