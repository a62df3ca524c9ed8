"""Moments of stabilized kernel regression about its limit T*, from Laplace transforms.

At a test point, a row has the weight w, a = w + delta and u = w Y - a T*, whose mean is 0. The fit is then
T* + sum(u) / sum(a). As 1 / N^p is the integral of t^(p-1) exp(-t N) / (p-1)!, its moments are integrals over
t of products over the independent rows.
"""

import math
from dataclasses import dataclass

import numpy as np

from loocore.bounds.examples import regression
from loocore.bounds.examples.kernel_rows import InSpace, OnLine, Rows
from loocore.bounds.examples.regression import Signal
from loocore.bounds.result import Bound
from loocore.core.types import Floats

SMALLEST, LARGEST = 1e-12, 1e100  # of the stabilizer
LOG_STEP = 0.5  # between values of t
POWERS = ((2, 2), (4, 2), (4, 4))


def known_law(signal: Signal, h: Floats, delta: float, level: float, n: int, loss: str) -> Bound | None:
    """None where there is no quadrature, or it would be slow."""
    if not (design := design_of(signal, h, delta, level)):
        return None
    moments = transforms(design, delta, n)
    return regression.known_law(n, loss, signal.noise, *design.errors(moments.limit), moments)


def design_of(signal: Signal, h: Floats, delta: float, level: float) -> OnLine | InSpace | None:
    if not SMALLEST <= delta <= LARGEST or (h.size > 1 and (level < math.inf or h.min() < h.max())):
        return None
    # So many bandwidths away, a weight is below 1e-8 and 1e-8 delta, and is taken for 0.
    span, width = math.sqrt(2 * math.log(1e8 * (1 + 1 / delta))), float(h[0])
    design = OnLine(signal, width, span, level) if h.size == 1 else InSpace(signal, width, span, h.size)
    return design if design.is_feasible else None


@dataclass(frozen=True)
class Transforms:
    """Expectations over one row, for each test point and each t."""

    delta: float
    t: Floats
    limit: Floats  # T*
    log_mass: Floats  # log E exp(-t w)
    tilted: Floats  # E u^k exp(-t w), for k from 1 to 4
    shares: dict[tuple[int, int], Floats]  # for each (p, q) of POWERS, the mean of `_share`
    own_share: Floats  # for (2, 2), with the factor (u / a)^2

    def distance(self, r: int, p: int) -> Floats:
        """The L^p norm of T_r - T*."""
        return self._norm(self._power_of_sum(r, p), r, p)

    def step(self, r: int, p: int) -> Floats:
        """A bound on the L^p norm of T_r - T_(r-1), which is (u - a (T_(r-1) - T*)) / sum(a)."""
        own = self._norm(self.tilted[p - 1] * np.exp((r - 1) * self.log_mass), r, p)
        return own + self._norm(self.shares[p, p] * self._power_of_sum(r - 1, p), r - 1, p)

    def step_by_distance(self, r: int) -> Floats:
        """A bound on the L^2 norm of that step times T_(r-1) - T*."""
        own = self._norm(self.own_share * self._power_of_sum(r - 1, 2), r - 1, 2)
        return own + self._norm(self.shares[4, 2] * self._power_of_sum(r - 1, 4), r - 1, 4) ** 2

    def _power_of_sum(self, r: int, p: int) -> Floats:
        """E sum(u)^p exp(-t sum(w)), by the number of different rows in each product."""
        m1, m2, m3, m4 = self.tilted
        square = m1**2
        products = [m2, square] if p == 2 else [m4, 4 * m3 * m1 + 3 * m2**2, 6 * m2 * square, square**2]
        total = np.zeros_like(m1)
        for rows, product in enumerate(products[:r], 1):
            total += float(math.perm(r, rows)) * product * np.exp((r - rows) * self.log_mass)
        return np.maximum(total, 0)

    def _norm(self, transform: Floats, r: int, p: int) -> Floats:
        weights = LOG_STEP * self.t**p * np.exp(-self.t * r * self.delta) / math.factorial(p - 1)
        return (transform @ weights) ** (1 / p)


def transforms(design: OnLine | InSpace, delta: float, n: int) -> Transforms:
    """Good for n - 2 to n rows, as sum(a) then lies between (n - 2) delta and n (1 + delta)."""
    lowest, highest = 0.01 / (n * (1 + delta)), 60 / ((n - 2) * delta)
    t = np.exp(np.arange(math.log(lowest), math.log(highest) + LOG_STEP, LOG_STEP))
    parts = [_expectations(rows, design.h, delta, t) for rows in design.blocks()]
    limit, sums = (np.concatenate(part) for part in zip(*parts, strict=True))
    tilted, (lost, own_share, *shares) = np.split(sums.transpose(1, 0, 2), [4])
    log_mass = np.log1p(np.maximum(lost, 2.0**-53 - 1))
    return Transforms(delta, t, limit, log_mass, tilted, dict(zip(POWERS, shares, strict=True)), own_share)


def _expectations(rows: Rows, h: float, delta: float, t: Floats) -> tuple[Floats, Floats]:
    """T*, and the expectations behind `Transforms`, at a block of test points."""
    w = np.exp(-((np.minimum(np.abs(rows.gap), 40 * h) / h) ** 2) / 2)
    # One more point holds all the rows of weight 0.
    w, mass, mean, c2, c3, c4 = (np.insert(v, v.shape[-1], 0, axis=-1) for v in (w, *rows[1:]))
    mass[..., -1] = np.maximum(1 - mass.sum(axis=-1), 0)
    a = w + delta
    limit = (mass * w * mean).sum(axis=-1) / (mass * a).sum(axis=-1)
    # u is `centre` plus w times the rest of Y, noise included, whose moments these become.
    centre, w2 = w * mean - a * limit[:, None], w * w
    c2, c3, c4 = w2 * (c2 + 1), w2 * w * c3, w2 * w2 * (c4 + 6 * c2 + 3)
    square = centre**2
    cube, fourth = centre * (square + 3 * c2) + c3, square * (square + 6 * c2) + 4 * centre * c3 + c4
    mass, decay, z = mass[..., None, :], np.expm1(-w[..., None] * t), a[..., None] * t
    powers = np.stack([centre, square + c2, cube, fourth], axis=1) * mass
    shares = [_share(z, p, q) for p, q in POWERS]
    sums = [powers @ (1 + decay), mass @ decay, powers[:, 1:2] / a[..., None, :] ** 2 @ shares[0]]
    sums += [mass @ share for share in shares]
    return limit, np.concatenate([np.broadcast_to(v, (len(limit), *v.shape[-2:])) for v in sums], axis=1)


def _share(z: Floats, p: int, q: int) -> Floats:
    """With z = t a, the factor in the integral for 1 / N^p that bounds (a / (N + a))^q / N^p."""
    return np.minimum((z * z) ** (q // 2) / math.perm(p + q - 1, q), 1)
