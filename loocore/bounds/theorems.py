"""Bounds on H from stability constants: Theorems 1 and 2, Corollary 1, and two sharper forms of ours."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from loocore.bounds.arguments import NoBoundError, reals
from loocore.bounds.result import OURS, PAPER, Bound, smallest
from loocore.bounds.search import Function, minimise
from loocore.bounds.stability import Stability, Terms
from loocore.bounds.tails import SubGamma, Tail
from loocore.core.quiet import quietly
from loocore.core.types import Floats

Form = Literal["uniform", "pointwise"] | None
STABLE = (
    "the law has the given log-Sobolev constant and second moment",
    "the gradient bounds (delta1, delta2, c, d) hold everywhere and the bias is at most delta3",
)


@quietly
def theorem1(stability: Stability, n: int, form: Form = None) -> Bound:
    """The paper's Theorem 1, for bounded gradients: delta2 = d = 0.

    Parameters
    ----------
    stability : Stability
        The constants of the model, the loss and the law.
    n : int
        The number of rows, at least 2.
    form : {"uniform", "pointwise"}, optional
        "uniform" needs a delta1 that is bounded in z, and is then the default. "pointwise" averages over z
        and pays a factor n.

    Returns
    -------
    Bound
        With the method "paper".

    Raises
    ------
    NoBoundError
        If delta2 or d is not 0, or `form` is "uniform" and delta1 is unbounded.

    Examples
    --------
    >>> from loocore import bounds
    >>> absolute_mean = bounds.Stability(
    ...     log_sobolev=1, second_moment=1, delta1=lambda r: r**-0.5, c=1, delta3=lambda n: 1 / (n - 1)
    ... )
    >>> round(bounds.theorem1(absolute_mean, 10_000).radius(0.95), 4)
    0.0816
    """
    terms = stability.terms(n)
    if not _is_lipschitz(terms):
        raise NoBoundError("Theorem 1 needs delta2 = d = 0; use theorem2")
    if _is_uniform(terms, form):
        sd = sum(term.moment(2) for term in terms.at_size(terms.size.maximum))
        return Bound.of("paper", "Theorem 1, uniform form", PAPER, STABLE, SubGamma(sd, bias=terms.bias))
    return Bound.of("paper", "Theorem 1, pointwise form", PAPER, STABLE, _Thirds(terms, False, True))


@quietly
def theorem2(stability: Stability, n: int, form: Form = None) -> Bound:
    """The paper's Theorem 2, for gradients that grow linearly.

    Parameters
    ----------
    stability : Stability
        The constants of the model, the loss and the law.
    n : int
        The number of rows, at least 2.
    form : {"uniform", "pointwise"}, optional
        As for `theorem1`: by default, "uniform" where delta1 is bounded in z.

    Returns
    -------
    Bound
        With the method "paper".

    Raises
    ------
    NoBoundError
        If `form` is "uniform" and delta1 is unbounded.

    Examples
    --------
    >>> from loocore import bounds
    >>> squared_mean = bounds.Stability(
    ...     log_sobolev=1, second_moment=1, delta1=0, delta1_slope=lambda r: 2 / r**0.5,
    ...     delta2=lambda r: 2 / r, c=0, d=2, delta3=lambda n: 1 / (n * (n - 1)), z_sd=1,
    ... )
    >>> round(bounds.theorem2(squared_mean, 490).radius(0.95), 2)
    5.96
    """
    terms = stability.terms(n)
    uniform = _is_uniform(terms, form)
    name = f"Theorem 2, {'uniform' if uniform else 'pointwise'} form"
    return Bound.of("paper", name, PAPER, STABLE, _Thirds(terms, uniform, False))


@quietly
def moment_bound(stability: Stability, n: int, p: ArrayLike = 2) -> Any:
    """The paper's Corollary 1: B_(n,p), a bound on the L^p norm of H - EH.

    Parameters
    ----------
    stability : Stability
        The constants of the model, the loss and the law.
    n : int
        The number of rows, at least 2.
    p : float or array_like, default 2
        The order, at least 2.

    Returns
    -------
    float or ndarray
        Shaped like `p`. Its square at p = 2 bounds Var H.

    Examples
    --------
    >>> from loocore import bounds
    >>> absolute_mean = bounds.Stability(
    ...     log_sobolev=1, second_moment=1, delta1=lambda r: r**-0.5, c=1, delta3=lambda n: 1 / (n - 1)
    ... )
    >>> bounds.moment_bound(absolute_mean, 10_000, p=[2, 4]).round(3).tolist()
    [0.03, 0.052]
    """
    return _Moments(stability.terms(n)).norm(reals("p", p, 2))


@quietly
def corollary1(stability: Stability, n: int) -> Bound:
    """The paper's Corollary 1 with Markov's inequality, at the best p.

    Parameters
    ----------
    stability : Stability
        The constants of the model, the loss and the law.
    n : int
        The number of rows, at least 2.

    Returns
    -------
    Bound
        With the method "moments".

    Examples
    --------
    >>> from loocore import bounds
    >>> absolute_mean = bounds.Stability(
    ...     log_sobolev=1, second_moment=1, delta1=lambda r: r**-0.5, c=1, delta3=lambda n: 1 / (n - 1)
    ... )
    >>> round(bounds.corollary1(absolute_mean, 10_000).radius(0.95), 3)
    0.109
    """
    name = "Corollary 1 with Markov's inequality"
    return Bound.of("moments", name, PAPER, STABLE, _Moments(stability.terms(n)))


@quietly
def holder(stability: Stability, n: int) -> Bound:
    """Ours: the paper's moment generating functions, joined by Holder's inequality and not a union bound.

    Parameters
    ----------
    stability : Stability
        The constants of the model, the loss and the law.
    n : int
        The number of rows, at least 2.

    Returns
    -------
    Bound
        With the method "holder".

    Examples
    --------
    >>> from loocore import bounds
    >>> absolute_mean = bounds.Stability(
    ...     log_sobolev=1, second_moment=1, delta1=lambda r: r**-0.5, c=1, delta3=lambda n: 1 / (n - 1)
    ... )
    >>> round(bounds.holder(absolute_mean, 10_000).radius(0.95), 3)
    0.082
    """
    return Bound.of("holder", "Holder form of Theorem 2", OURS, STABLE, _Holder(stability.terms(n)))


@quietly
def sub_gamma(stability: Stability, n: int) -> Bound:
    """Ours: a closed form under the hypotheses of Theorem 2.

    With delta1_slope = delta2 = d = 0, it equals the uniform form of Theorem 1.

    Parameters
    ----------
    stability : Stability
        The constants of the model, the loss and the law.
    n : int
        The number of rows, at least 2.

    Returns
    -------
    Bound
        With the method "general".

    Examples
    --------
    >>> from loocore import bounds
    >>> absolute_mean = bounds.Stability(
    ...     log_sobolev=1, second_moment=1, delta1=lambda r: r**-0.5, c=1, delta3=lambda n: 1 / (n - 1)
    ... )
    >>> round(bounds.sub_gamma(absolute_mean, 10_000).radius(0.95), 4)
    0.0816
    """
    terms = stability.terms(n)
    parts = terms.at_size(terms.size.rms)
    sd = sum(term.moment(2) for term in parts)
    scale = stability.log_sobolev * (terms.slope + sum(term.b for term in parts))
    return Bound.of("general", "sub-gamma form of Theorem 2", OURS, STABLE, SubGamma(sd, scale, terms.bias))


@quietly
def stability_bound(stability: Stability, n: int) -> Bound:
    """The best, at each level, of the bounds that follow from these constants.

    Parameters
    ----------
    stability : Stability
        The constants of the model, the loss and the law.
    n : int
        The number of rows, at least 2.

    Returns
    -------
    Bound
        The `smallest` of the paper's `theorem1` (or `theorem2`, unless delta2 = d = 0) and `corollary1`, and
        our `sub_gamma` and `holder`.

    Examples
    --------
    >>> from loocore import bounds
    >>> absolute_mean = bounds.Stability(
    ...     log_sobolev=1, second_moment=1, delta1=lambda r: r**-0.5, c=1, delta3=lambda n: 1 / (n - 1)
    ... )
    >>> round(bounds.stability_bound(absolute_mean, 10_000).radius(0.95), 4)
    0.0816
    """
    published = theorem1 if _is_lipschitz(stability.terms(n)) else theorem2
    return smallest(*(theorem(stability, n) for theorem in (published, sub_gamma, corollary1, holder)))


def _is_lipschitz(terms: Terms) -> bool:
    return not (terms.deleted.b or terms.held_out.b or terms.full.b)


def _is_uniform(terms: Terms, form: Form) -> bool:
    if form not in (None, "uniform", "pointwise"):
        raise ValueError(f"form must be 'uniform' or 'pointwise', got {form!r}")
    bounded = terms.slope == 0 or terms.size.maximum < math.inf
    if form == "uniform" and not bounded:
        raise NoBoundError("the uniform form needs a bounded delta1: give z_maximum, or use form='pointwise'")
    return bounded and form != "pointwise"


@dataclass(frozen=True)
class _Thirds(Tail):
    """The paper's union bound, which allows each term a third of the deviation."""

    terms: Terms
    uniform: bool
    lipschitz: bool

    def exponent(self, t: Floats, sides: int) -> Floats:
        terms, lipschitz = self.terms, self.lipschitz
        third = (t - terms.bias) / 3 if lipschitz else t / 3
        last_third = third if lipschitz else third - terms.bias

        def first(size: float | Floats) -> Floats:
            tail = terms.deleted.tail(terms.growth(size), lipschitz=lipschitz)
            return -tail.exponent(third[..., None], 1)

        if self.uniform or not terms.slope:
            log_first = first(terms.size.maximum)[..., 0]
        else:
            log_first = _log_mean_exp(lambda y: first(terms.size.quantile(y)))
        logs = [
            log_first + (0 if self.uniform else math.log(terms.full.r)),
            -terms.held_out.tail(lipschitz=lipschitz).exponent(third, 1),
            -terms.full.tail(lipschitz=lipschitz).exponent(last_third, 1),
        ]
        return np.where(t > 3 * terms.bias, -np.logaddexp.reduce(logs) - math.log(sides), 0.0)


def _log_mean_exp(f: Function) -> Floats:
    """log E exp(f(Y)) for a standard exponential Y and an increasing f <= 0, however far out the mass is."""
    edges = np.append(0.0, np.geomspace(1, 1e10, 96))  # of sqrt(Y), in which the integrand is smooth
    at_edges = f(edges**2)
    # As f increases, its values at the edges show which cells can matter.
    ceilings = at_edges[..., 1:] - edges[:-1] ** 2
    matters = ceilings >= np.max(at_edges - edges**2, axis=-1, keepdims=True) - 25
    low = edges[matters.argmax(axis=-1)][..., None]
    high = edges[::-1][matters[..., ::-1].argmax(axis=-1)][..., None]
    step = (high - low) / 256
    roots = low + step * np.arange(0.5, 256)
    logs = f(roots**2) - roots**2 + np.log(2 * roots * step)
    peak = logs.max(axis=-1, keepdims=True)
    inside = peak[..., 0] + np.log(np.exp(logs - peak).sum(axis=-1))
    return np.fmax(inside, -(edges[-1] ** 2))  # the mass beyond the last edge


@dataclass(frozen=True)
class _Moments(Tail):
    terms: Terms

    def norm(self, p: Floats) -> Floats:
        terms = self.terms
        from_z = np.sqrt(terms.full.log_sobolev * (p - 1)) * terms.slope * terms.size.norm(p)
        return from_z + sum(term.moment(p) for term in (terms.deleted, terms.held_out, terms.full))

    def radius(self, y: Floats, sides: int) -> Floats:
        return self.terms.bias + self._at_best_p(lambda p: np.exp(y[..., None] / p) * self.norm(p))

    def exponent(self, t: Floats, sides: int) -> Floats:
        gap = t[..., None] - self.terms.bias
        return -self._at_best_p(lambda p: p * np.log(self.norm(p) / gap))

    @staticmethod
    def _at_best_p(f: Function) -> Floats:
        return minimise(lambda u: f(2 * np.exp(u)), 0, 48)[0]


@dataclass(frozen=True)
class _Holder(Tail):
    terms: Terms

    def radius(self, y: Floats, sides: int) -> Floats:
        terms, x = self.terms, y[..., None, None] + math.log(sides)
        sigma2, parts = terms.full.log_sobolev, terms.at_size(terms.size.rms)
        # A row for each term
        a, b, b_data = np.transpose([[(part.a, part.b, part.b * part.data_norm(2)) for part in parts]])
        a_pole, b_pole = 2 * sigma2 * np.array([[terms.slope], [0], [0]]), 2 * sigma2 * b
        factor = sigma2 * np.where(b > 0, 2, 0.5)
        spread = np.sqrt(factor) * np.hypot(a, b_data)

        def radius_at(u: Floats) -> Floats:
            # The best 1 / l exceeds the poles by at most its value in the Gaussian case.
            inverse = np.maximum(a_pole, b_pole) + spread / np.sqrt(x) * np.exp(u)
            from_a = (a / inverse) ** 2 / (1 - (a_pole / inverse) ** 2)
            from_b = (b_data / inverse) ** 2 / (1 - (b_pole / inverse) ** 2)
            return np.where(spread > 0, inverse * (x + factor * (from_a + from_b)), 0.0)

        return terms.bias + minimise(radius_at, -16, 0)[0].sum(axis=-1)
