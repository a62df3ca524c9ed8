"""The three experiments as threaded Numba loops: draw, leave one out, and find the exact risk."""

import math

import numba
import numpy as np

jit = numba.njit(parallel=True, fastmath=True)
draw = np.random  # Numba compiles these into a stream for each thread


@numba.njit(fastmath=True)
def mean_absolute(t):
    """E|t + e| for standard normal e."""
    return t * math.erf(t / math.sqrt(2)) + math.sqrt(2 / math.pi) * math.exp(-t * t / 2)


@jit
def ols(n, replications):
    errors = np.empty(replications)
    for r in numba.prange(replications):
        x, y = np.empty(n), np.empty(n)
        for i in range(n):
            x[i] = draw.standard_normal()
            y[i] = 5 * x[i] + draw.standard_normal()
        mean_x, mean_y, xx, xy, total = x.sum() / n, y.sum() / n, 0.0, 0.0, 0.0
        for i in range(n):
            xx += (x[i] - mean_x) ** 2
            xy += (x[i] - mean_x) * (y[i] - mean_y)
        slope = xy / xx
        for i in range(n):
            total += abs(y[i] - mean_y - slope * (x[i] - mean_x)) / (1 - 1 / n - (x[i] - mean_x) ** 2 / xx)
        sd = math.sqrt(1 + (slope - 5) ** 2)
        errors[r] = sd * mean_absolute((mean_y - slope * mean_x) / sd) - total / n
    return errors


@jit
def density(n, replications, h=0.1):
    grid, law = np.linspace(-1, 1, 1025), np.sin(10 * (np.arange(400) + 0.5) / 400)
    smoothed = np.exp(-0.5 * ((grid.reshape(-1, 1) - law) / h) ** 2).sum(axis=1) / 400
    errors = np.empty(replications)
    for r in numba.prange(replications):
        x, pairs, risk = np.sort(np.sin(10 * draw.random(n))), 0.0, 0.0
        for i in range(n):
            place = min((x[i] + 1) * 512, 1023.999)
            risk += smoothed[int(place)] + place % 1 * (smoothed[int(place) + 1] - smoothed[int(place)])
            for j in range(i + 1, np.searchsorted(x, x[i] + 7.2 * h)):
                pairs += math.exp(-0.5 * ((x[i] - x[j]) / h) ** 2)
        errors[r] = (risk - 2 * pairs / (n - 1)) / (n * h * math.sqrt(2 * math.pi))
    return errors


@jit
def kernel_regression(n, replications, h=200**-0.5, stabilizer=0.01):
    errors = np.empty(replications)
    for r in numba.prange(replications):
        x = np.sort(draw.standard_normal(n))
        y, weights, sums, risk = np.sin(10 * x) + draw.standard_normal(n), np.zeros(n), np.zeros(n), 0.0
        for i in range(n):
            for j in range(i + 1, np.searchsorted(x, x[i] + 7.2 * h)):
                k = math.exp(-0.5 * ((x[i] - x[j]) / h) ** 2)
                weights[i], weights[j] = weights[i] + k, weights[j] + k
                sums[i], sums[j] = sums[i] + k * y[j], sums[j] + k * y[i]
        for node in np.arange(-6.5, 6.51, 0.025):
            weight, total = n * stabilizer, 0.0
            for j in range(np.searchsorted(x, node - 7.2 * h), np.searchsorted(x, node + 7.2 * h)):
                k = math.exp(-0.5 * ((node - x[j]) / h) ** 2)
                weight, total = weight + k, total + k * y[j]
            risk += mean_absolute(total / weight - math.sin(10 * node)) * math.exp(-node * node / 2)
        estimate = np.abs(y - sums / (weights + (n - 1) * stabilizer)).mean()
        errors[r] = risk * 0.025 / math.sqrt(2 * math.pi) - estimate
    return errors
