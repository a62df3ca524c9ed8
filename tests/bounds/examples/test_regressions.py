"""Each step of the known-law bounds for the stabilized regressions, against literal fits."""

import math

import numpy as np
import pytest
from bounds_oracle import draw, predict, risk, score

from loocore import KernelRegression, StabilizedOLS, Truncated, laws, simulate
from loocore.bounds import Bound, NoBoundError, bound, quadrature, sharp
from loocore.bounds.examples import kernel_moments, kernel_regression, line_moments, regression
from loocore.bounds.examples.regression import Signal

LINE, SINE = laws.GaussianLinear(2, 1, 0.5), laws.NoisySine(2, 0.5)
LEVELS = np.array([0.5, 0.9, 0.99])


def norm(values, p):
    return np.mean(np.abs(values) ** p, axis=0) ** (1 / p)


def kernel(law, h, delta, n, level=math.inf):
    design = kernel_moments.design_of(Signal.of(law), np.atleast_1d(h), delta, level)
    return design, kernel_moments.transforms(design, delta, n)


def between(low, high, rng):
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def extreme_setting(i, rng):
    noise = between(0.01, 10, rng)
    line = laws.GaussianLinear(between(0.01, 30, rng), rng.normal() * between(0.01, 30, rng), noise)
    law = line if rng.random() < 0.5 else laws.NoisySine(between(0.1, 10, rng), noise)
    delta, clip = between(1e-9, 100, rng), between(0.05, 20, rng)
    smoother = KernelRegression(between(0.02, 5, rng), delta)
    model = [StabilizedOLS(clip, delta), smoother, Truncated(smoother, clip)][i % 3]
    return model, law, ["absolute", "squared"][i % 2]


@pytest.fixture
def constants(monkeypatch):
    """The rho and f0 of each known-law bound that is made."""
    seen, make = [], sharp.known_law
    monkeypatch.setattr(sharp, "known_law", lambda n, *rest: seen.append(rest[:2]) or make(n, *rest))
    return seen


@pytest.mark.parametrize(
    ("law", "h", "delta", "level", "r"),
    [
        (SINE, 0.5, 0.05, math.inf, 3),
        (SINE, 0.3, 1e-4, math.inf, 12),
        (LINE, 2.0, 0.5, math.inf, 12),
        (SINE, 0.5, 0.01, 1.2, 12),
        (laws.GaussianLinear(1, 0.3, 0.05), 0.4, 0.01, 1.0, 12),
    ],
)
def test_kernel_moments_on_a_line(law, h, delta, level, r, rng):
    design, moments = kernel(law, h, delta, r, level)
    chosen = [np.abs(design._x.values - x).argmin() for x in (-0.4, 0.9, 1.5)]
    at, (x, y) = design._x.values[chosen], draw(law, (100_000, r), rng)
    model = Truncated(KernelRegression(h, delta), level) if level < math.inf else KernelRegression(h, delta)
    last, previous = (predict(model, x[:, :k], y[:, :k], at) / law.noise for k in (r, r - 1))
    for p in (2, 4):
        distance = norm(last - moments.limit[chosen], p) / moments.distance(r, p)[chosen]
        step = norm(last - previous, p) / moments.step(r, p)[chosen]
        # The distance is exact unless the noise is clipped. The allowance is for the simulation.
        assert np.all((distance > (0.97 if level == math.inf else 0.6)) & (distance < 1.03))
        assert np.all((step > 0.4) & (step < 1))
    product = (
        norm((last - previous) * (previous - moments.limit[chosen]), 2) / moments.step_by_distance(r)[chosen]
    )
    assert np.all((product > 0.25) & (product < 1))


@pytest.mark.parametrize(("columns", "h"), [(2, 0.7), (3, 1.5), (8, 2.0)])
def test_kernel_moments_in_space(columns, h, rng):
    r, delta, law = 6, 0.01, laws.GaussianLinear([3] + [0] * (columns - 1), 1, 0.5)
    design, moments = kernel(law, np.full(columns, h), delta, r)
    radii, angles = design._radii.values, design._to_slope.values
    X, y = law.sample(100_000 * r, rng)
    for i, j in [(20, 3), (30, 20), (36, 36)]:
        at, index = np.zeros(columns), i * len(angles) + j
        at[:2] = radii[i] * np.cos(angles[j]), radii[i] * np.sin(angles[j])
        w = np.exp(-((X - at) ** 2).sum(axis=1) / (2 * h**2))
        fits = (w * y).reshape(-1, r).cumsum(axis=1) / (w + delta).reshape(-1, r).cumsum(axis=1) / law.noise
        for p in (2, 4):
            distance = norm(fits[:, -1] - moments.limit[index], p)
            assert distance == pytest.approx(moments.distance(r, p)[index], rel=0.015)
            assert 0.4 < norm(fits[:, -1] - fits[:, -2], p) / moments.step(r, p)[index] < 1


@pytest.mark.parametrize("columns", [2, 20])
def test_the_limit_in_space_has_its_closed_form(columns):
    h, delta, law = 1.5, 1e-3, laws.GaussianLinear([2] + [0] * (columns - 1), 1)
    design, moments = kernel(law, np.full(columns, h), delta, 100)
    radii = design._radii.values[:, None]
    m1 = (h**2 / (1 + h**2)) ** (columns / 2) * np.exp(-(radii**2) / (2 * (1 + h**2)))
    limit = m1 / (m1 + delta) * (1 + 2 * radii * np.cos(design._to_slope.values) / (1 + h**2))
    assert moments.limit == pytest.approx(limit.ravel(), abs=1e-6)
    assert design.errors(moments.limit)[0].weights.sum() == pytest.approx(1, abs=1e-8)


@pytest.mark.parametrize("n", [10**9, 10**15])
def test_kernel_moments_keep_their_digits_at_any_size(n):
    h, delta = 0.3, 0.01  # with no signal, the limit is 0 and u = w e
    design, moments = kernel(laws.GaussianLinear(0), h, delta, n)
    m1, m2 = (kernel_regression._mean_weight(design._x.values, width) for width in (h, h / 2**0.5))
    likely, spread = design._x.values < 4, np.sqrt(m2) / (m1 + delta)
    assert (n**0.5 * moments.distance(n, 2) / spread)[likely] == pytest.approx(1, abs=1e-4)
    assert (n**0.5 * moments.distance(n, 4) / spread)[likely] == pytest.approx(3**0.25, abs=1e-3)
    assert (n * moments.step(n, 2) / spread)[likely] == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize("loss", ["absolute", "squared"])
@pytest.mark.parametrize("law", [laws.NoisySine(), laws.NoisySine(2, 0.04)])
def test_the_limit_loss_has_its_closed_form(law, loss, constants):
    bound(KernelRegression(0.07, 0.01), law, 1000, loss=loss)
    (_, f0), closed = constants[0], kernel_regression.limit_loss(0.07, 0.01, law, loss)
    assert f0.sd * law.noise ** quadrature.POWERS[loss] == pytest.approx(closed.sd, rel=1e-6)
    assert f0.third_moment == pytest.approx(closed.third_moment, rel=1e-4)


@pytest.mark.parametrize(
    ("law", "clip", "delta", "r", "least"),
    [
        (LINE, 1.5, 0.01, 300, 0.06),
        (SINE, 5, 1, 300, 0.06),
        (LINE, 9, 30, 3, 0.01),
        (SINE, 0.3, 0.1, 30, 1e-4),
    ],
)
def test_line_moments(law, clip, delta, r, least, rng):
    signal, (x, y) = Signal.of(law), draw(law, (5000, r), rng)
    line = line_moments.Line(signal, clip, delta)
    chosen = [np.abs(line.x.values - x).argmin() for x in (0, 3)]
    at, limit = line.x.values[chosen], (signal.mean(line.x.values) - line.error)[chosen]
    last, previous = (
        predict(StabilizedOLS(clip, delta), x[:, :k], y[:, :k], at) / law.noise for k in (r, r - 1)
    )
    for p in (2, 4):
        ratios = [
            norm(np.diff(last - limit), p) / np.diff(at) / line.slope(r, p),
            norm(np.diff(last - previous), p) / np.diff(at) / line.slope_step(r, p),
            norm(last - limit, p) / line.distance(r, p)[chosen],
            norm(last - previous, p) / line.step(r, p)[chosen],
        ]
        assert least < np.hstack(ratios).min() and np.hstack(ratios).max() < 1


def test_line_moments_tend_to_what_is_known_for_least_squares():
    line, r = line_moments.Line(Signal.of(laws.GaussianLinear(0)), 1e300, 1e-12), 10**15
    # Both are truly 1. Hoelder's inequality puts the L^3 norms of e and of X e in its place.
    assert r**0.5 * line.slope(r, 2) == pytest.approx(3 ** (1 / 6), rel=1e-5)
    assert r * line.slope_step(r, 2) == pytest.approx(9 ** (1 / 6), rel=1e-5)


@pytest.mark.parametrize("loss", ["absolute", "squared"])
@pytest.mark.parametrize(
    ("model", "law", "least"),
    [
        (KernelRegression(0.5, 0.3), SINE, 0.3),
        (KernelRegression(0.3, 1e-3), LINE, 0.2),
        (Truncated(KernelRegression(0.5, 0.05), 1.5), LINE, 0.2),
        (StabilizedOLS(2, 3), LINE, 0.02),
    ],
)
def test_the_losses_distances_and_the_remainder(model, law, least, loss, rng):
    n, form, signal = 20, model.form(), Signal.of(law)
    if form.name == "stabilized":
        moments = line_moments.Line(signal, form.clip, form.stabilizer)
        points, error = moments.x.values, regression.errors(moments.x, moments.error)[0]
    else:
        design, moments = kernel(law, form.bandwidth, form.stabilizer, n, form.level)
        points, error = design._x.values, design.errors(moments.limit)[0]
    limit, unit = (signal.mean(points) - error.values) * law.noise, law.noise ** quadrature.POWERS[loss]
    tau, last, previous = unit * np.array(regression.loss_distances(n, loss, error, moments))

    def f0(x, y):
        return score(
            loss,
            y,
            np.sign(x) * np.interp(abs(x), points, limit) if signal.is_odd else np.interp(x, points, limit),
        )

    (x, y), (at, truth) = draw(law, (20_000, n), rng), draw(law, (20_000, 1), rng)
    losses = [score(loss, truth, predict(model, x[:, :k], y[:, :k], at)) for k in (n, n - 1, n - 2)]
    moves = [losses[1] - f0(at, truth), losses[0] - losses[1], losses[1] - losses[2]]
    ratios = norm(np.hstack(moves), 2) / [tau, last, previous]
    assert least < ratios.min() and ratios.max() < 1

    x, y, others = x[:500], y[:500], np.array([np.delete(np.arange(n), i) for i in range(n)])
    held_out = score(loss, y, predict(model, x[:, others], y[:, others], x[..., None])[..., 0])
    mean_f0 = quadrature.folded_normal(1, quadrature.POWERS[loss], error)
    rest = (
        risk(model, law, loss, x, y)
        - unit * mean_f0.weights @ mean_f0.values
        - (held_out - f0(x, y)).mean(axis=1)
    )
    assert least / 3 < norm(rest, 2) / sharp.remainder(n, beta=last, beta_deleted=previous, tau=tau) < 1


@pytest.mark.parametrize(
    ("model", "law", "loss"),
    [
        *(extreme_setting(i, np.random.default_rng([1, i])) for i in range(9)),
        # The zeros of these sines keep in step with equal panels, so that the errors at them would add up.
        (StabilizedOLS(0.14, 0.6), laws.NoisySine(22.5, 0.006), "absolute"),
        (Truncated(KernelRegression(1.14, 4e-5), 0.8), laws.NoisySine(13.1, 0.0006), "absolute"),
    ],
    ids=repr,
)
def test_the_margins_cover_the_error_of_quadrature(model, law, loss, constants, monkeypatch, rng):
    n, panels = round(between(3, 1e6, rng)), quadrature.panels
    bound(model, law, n, loss=loss)

    def finer(edges, width, kinks=()):  # the unit panels of the noise stay
        return panels(edges, width if (edges, width) == ([0, 1], 1) else width / 2, kinks)

    monkeypatch.setattr(quadrature, "panels", finer)
    monkeypatch.setattr(kernel_moments, "LOG_STEP", 0.3)
    bound(model, law, n, loss=loss)
    (rho, f0), (finer_rho, finer_f0) = constants
    assert finer_f0.sd != f0.sd or finer_rho != rho
    assert rho == pytest.approx(finer_rho, rel=(regression.REMAINDER_MARGIN - 1) / 2)
    assert f0.sd == pytest.approx(finer_f0.sd, rel=(regression.MARGIN - 1) / 2)


@pytest.mark.parametrize("i", range(24))
def test_known_law_radii_cover_in_extreme_settings(i):
    rng = np.random.default_rng([2, i])
    (model, law, loss), n = extreme_setting(i, rng), [3, 10, 100, 2000][i // 6]
    h = simulate(model, law, n, 300, loss=loss, rng=rng, n_threads=1).errors[0]
    for one in bound(model, law, n, loss=loss, method="known-law").inequalities:
        assert np.all(Bound((one,)).radius(LEVELS) > np.quantile(np.abs(h), LEVELS))
        assert np.all(Bound((one,)).radius(LEVELS, sides=1)[:, None] > np.quantile([h, -h], LEVELS, axis=1))


@pytest.mark.parametrize("loss", ["absolute", "squared"])
@pytest.mark.parametrize(
    ("model", "law"),
    [
        (StabilizedOLS(3, 0.1), LINE),
        (StabilizedOLS(10, 0.001), SINE),
        (KernelRegression(0.2, 0.01), LINE),
        (KernelRegression(200**-0.5, 0.01), laws.NoisySine()),
        (Truncated(KernelRegression(0.2, 0.001), 1.5), SINE),
        (KernelRegression(1, 0.01), laws.GaussianLinear([1, -1], 1)),
    ],
    ids=repr,
)
def test_radii_are_within_ten_times_the_truth_at_a_thousand_rows(model, law, loss):
    truth = simulate(model, law, 1000, 100, loss=loss, rng=0, n_threads=1).radius()[0]
    assert 1 < bound(model, law, 1000, loss=loss).radius() / truth < 10


def test_the_radius_follows_the_unit_of_the_response():
    def radius(unit, loss):
        law = laws.GaussianLinear(-2 * unit, unit, 0.5 * unit)
        return bound(StabilizedOLS(3 * unit, 0.1), law, 500, loss=loss, method="known-law").radius()

    assert radius(1e40, "squared") == pytest.approx(1e80 * radius(1, "squared"))
    assert radius(1e-40, "absolute") == pytest.approx(1e-40 * radius(1, "absolute"), rel=1e-9, abs=0)


def test_a_wide_kernel_on_a_fast_sine_keeps_a_known_law_bound():
    found = bound(KernelRegression(1, 0.01), laws.NoisySine(120), 10**6)
    assert found.method == "known-law" and "between -1 and 1" in found.assumptions[1]


@pytest.mark.parametrize(
    ("model", "law"),
    [
        (KernelRegression((0.5, 1), 0.01), laws.GaussianLinear([1, 1])),
        (Truncated(KernelRegression(0.5, 0.01), 2), laws.GaussianLinear([1, 1])),
        (KernelRegression(0.5, 0.01), laws.GaussianLinear([1] * 21)),
        (KernelRegression(0.5, 1e-13), LINE),
        (StabilizedOLS(3, 0.1), laws.NoisySine(201)),
        (StabilizedOLS(3, 0.1), laws.GaussianLinear(1e7)),
    ],
    ids=repr,
)
def test_past_the_quadrature_only_the_absolute_loss_has_a_bound(model, law):
    assert bound(model, law, 100, loss="absolute").method != "known-law"
    with pytest.raises(NoBoundError, match="loss='absolute'"):
        bound(model, law, 100)
