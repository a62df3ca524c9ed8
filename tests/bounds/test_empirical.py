import numpy as np
import pytest

from loocore.bounds import density_radius

PEAK = 1 / (0.1 * np.sqrt(2 * np.pi))


def test_worked_value():
    assert density_radius(10_000, 0.2, PEAK) == pytest.approx(0.019873055458964478)


@pytest.mark.parametrize(("n", "radius"), [(490, 0.309), (10**4, 0.0203), (10**6, 0.000800)])
def test_the_density_experiment_at_its_typical_sd(n, radius):
    zeta1, zeta2 = 0.0450712002, 1.224997225
    variance = zeta1 + (zeta1 + zeta2) / (n - 1) - (zeta2 + (3 * n - 4) * zeta1) / (n - 1) ** 2
    assert float(f"{density_radius(n, variance**0.5, PEAK):.3g}") == radius


def test_it_covers_under_a_law_with_no_log_sobolev_constant(rng):
    # On two far atoms, every held-out density and the risk follow from the count at the first.
    n, p, levels = 10**6, 0.2, np.array([0.5, 0.95])
    counts = rng.binomial(n, p, 300)[:, None] * [1, -1] + [0, n]
    held_out = PEAK * (counts - 1) / (n - 1)
    errors = PEAK * counts @ [p, 1 - p] / n - (counts * held_out).sum(axis=1) / n
    sds = np.ptp(held_out, axis=1) * np.sqrt(counts.prod(axis=1) / (n * (n - 1)))
    radii = np.array([density_radius(n, sd, PEAK, levels) for sd in sds])
    assert np.all(np.mean(np.abs(errors)[:, None] <= radii, axis=0) >= levels)
    assert radii[:, 1].mean() < 2 * np.quantile(np.abs(errors), 0.95)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [((1, 1, 1), "n"), ((9, -1, 1), "held_out_sd"), ((9, 1, 0), "kernel_maximum"), ((9, 1, 1, 1), "level")],
)
def test_bad_input_is_named(arguments, name):
    with pytest.raises(ValueError, match=f"^{name} must"):
        density_radius(*arguments)
