"""Literal kernel refits, one target at a time, and hard data to try them on.

It shares no code with the engine. Floats serve where a bound on their error allows, and integers elsewhere.
"""

import math
from fractions import Fraction
from functools import cached_property
from itertools import product

import numpy as np
from scipy.spatial import KDTree

UNDERFLOW = 1e-200  # of the largest |y|: the promise's absolute tolerance
_REACH = 2400  # squared bandwidths beyond the nearest row; no weight or response makes up for more


def columns(values):
    values = np.asarray(values, dtype=float)
    return values[:, None] if values.ndim == 1 else values


def as_integers(values):
    """Python integers, and the power of two that divides them to give the values exactly."""
    fractions, exponents = np.frexp(values)
    least = min(exponents[fractions != 0].min(initial=0), 0)
    shifts = np.where(fractions != 0, exponents - least, 0)
    return np.ldexp(fractions, 53).astype(np.int64).astype(object) << shifts.astype(object), 53 - int(least)


class Refits:
    """Of each target without its fold, or of each new point if there are `targets`."""

    is_rounded = False  # whether X only approximates `_exact_X`

    def __init__(self, X, y, bandwidth, weights=None, labels=None, targets=None, gap=0):
        self.X, self.y = np.asfortranarray(columns(X)), None if y is None else columns(y)
        self.targets = self.X if targets is None else columns(targets)
        self.bandwidth = np.broadcast_to(np.asarray(bandwidth, float), self.X.shape[1])
        self.weights = np.ones(len(self.X)) if weights is None else np.asarray(weights, float)
        self.gap = gap
        self.labels = np.arange(len(self.X)) if labels is None and targets is None else labels
        self.integer_terms = 0  # a measure of the slow work done so far

    def log_density(self, row):
        _, kernels, log_scale, total = self._kernels(row)
        return (
            np.log(kernels.sum() / total) + log_scale - np.log(self.bandwidth * math.sqrt(2 * math.pi)).sum()
        )

    def regression(self, row, stabilizer=0.0, degree=0):
        """The prediction, and the kernel-weighted mean of |y| that its error is measured against."""
        near, kernels, log_scale, total = self._kernels(row)
        shares, y = kernels / kernels.sum(), self.y[near]
        size = shares @ abs(y)
        if degree:
            return self._line(row, near, shares, size), size
        if not stabilizer:
            return shares @ y, size
        log_ratio = math.log(stabilizer) + math.log(total) - math.log(kernels.sum()) - log_scale
        damping = math.exp(-np.logaddexp(0, log_ratio))
        return shares @ y * damping, size * damping

    def _training(self, row):
        present = self.weights > 0
        return (
            present if self.labels is None else present & (np.abs(self.labels - self.labels[row]) > self.gap)
        )

    def _squares(self, row):
        return (((self.X - self.targets[row]) / self.bandwidth) ** 2).sum(axis=1)

    def _kernels(self, row):
        """The rows that matter, their weighted kernels over a scale, its log, and the training weight."""
        training, point = self._training(row), self.targets[row]
        squares = np.where(training, self._squares(row), np.inf)
        least = squares.min()
        near = np.flatnonzero(squares < least * (1 + 1e-14) + _REACH)
        if least < 1e3:
            excess = squares[near] - least
        elif least < 1e6 and not self.is_rounded and np.finfo(np.longdouble).eps < 1e-18:
            squares = (((self.X[near].astype(np.longdouble) - point) / self.bandwidth) ** 2).sum(axis=1)
            excess = (squares - squares.min()).astype(float)
        else:
            squares, unit = self._exact_squares(row, near)
            excess = ((squares - squares.min()) / unit).astype(float)
        logs = self._log_weights[near] - excess / 2
        top = logs.max()
        near, logs = near[logs > top - 700], logs[logs > top - 700]
        return near, np.exp(logs - top), top - least / 2, self.weights[training].sum()

    def _line(self, row, near, shares, size):
        if self.is_rounded:
            return self._exact_line(row, size)
        X, y, heaviest = self.X[near], self.y[near], shares.argmax()
        offsets, rises = (X - X[heaviest]) / self.bandwidth, y - y[heaviest]
        centred, target = offsets - shares @ offsets, (self.targets[row] - X[heaviest]) / self.bandwidth
        covariance = centred.T @ (shares[:, None] * centred)
        spread = np.sqrt(covariance.diagonal())
        if (
            spread.min() > 1e-50
            and (condition := np.linalg.cond(covariance / spread / spread[:, None])) < 1e4
        ):
            lever = np.linalg.solve(
                covariance / spread / spread[:, None], (target - shares @ offsets) / spread
            )
            value = y[heaviest] + (shares * (1 + centred @ (lever / spread))) @ rises
            gains = shares * (1 + (abs(offsets) + shares @ abs(offsets)) @ abs(lever / spread))
            rounding = 1e-16 * (condition + 8 + (target**2).sum() - np.log(shares))
            if ((gains * rounding) @ abs(rises) <= 5e-12 * np.maximum(size, abs(value))).all():
                return value
        return self._exact_line(row, size)

    def _exact_line(self, row, size):
        """The normal equations in integers. Only the kernels are rounded, each in its last bits."""
        # Beyond `enough`, one term in the exponent is nothing beside another.
        rows, largest = np.flatnonzero(self._training(row)), abs(self.y).max(axis=0)
        depth = np.log(np.maximum(size[largest > 0] / largest[largest > 0], UNDERFLOW))
        enough = 160 + np.ptp(self._log_weights[rows]) - depth.min(initial=0)
        squares = self._squares(row)[rows]
        order = np.argsort(squares)
        rows = rows[squares < squares[order[self._spanning(rows[order])]] * (1 + 1e-14) + 2 * enough]
        squares, unit = self._exact_squares(row, rows)
        order = np.argsort(squares, kind="stable")
        rows, squares = rows[order], squares[order]
        self.integer_terms += len(rows) * (1 + len(self.bandwidth)) ** 2
        gaps = np.minimum(np.diff(squares, prepend=squares[0]), int(2 * enough) * unit) / (2 * unit)
        drops = np.cumsum(gaps.astype(np.longdouble))
        kept = drops < drops[self._spanning(rows)] + enough
        rows, bits = rows[kept], -drops[kept] / np.log(np.longdouble(2))
        fractions, exponents = np.frexp(self.weights[rows] * np.exp2(bits % 1).astype(float))
        exponents = exponents + (bits // 1).astype(int)
        kernels = np.ldexp(fractions, 53).astype(np.int64).astype(object)
        kernels <<= (exponents - exponents.min()).astype(object)

        X, targets, widths = self._exact_X
        y, y_shift = self._exact_y
        design = np.c_[X[rows] - targets[row], np.ones(len(rows), object)]
        system = (design.T * kernels) @ np.c_[design, y[rows]]
        if self._rank(rows) < design.shape[1]:  # a vanishing ridge picks the least slope per bandwidth
            system <<= 1000 + 2 * max(widths).bit_length()
            system[np.diag_indices(len(widths))] += widths**2
        before = 1
        for k in range(len(widths)):  # Bareiss's elimination, which leaves the intercept
            system[k + 1 :] = (
                system[k + 1 :] * system[k, k] - np.outer(system[k + 1 :, k], system[k])
            ) // before
            before = system[k, k]
        return (system[-1, len(widths) + 1 :] / (system[-1, len(widths)] << y_shift)).astype(float)

    def _exact_squares(self, row, rows):
        """Squared distances in bandwidths, as integers over a common denominator."""
        X, targets, widths = self._exact_X
        unit = math.lcm(*widths**2)
        return (X[rows] - targets[row]) ** 2 @ (unit // widths**2), unit

    def _directions(self, rows):
        """The places in `rows` of those that lie outside the flat through all before them."""
        X, basis, seen = self._exact_X[0], [], set()
        for place, row in enumerate(rows):
            self.integer_terms += 2
            if (key := tuple(X[row])) in seen:
                continue
            seen.add(key)
            self.integer_terms += 30
            vector = np.append(X[row], 1)
            for lead, other in basis:
                vector = vector * other[lead] - other * vector[lead]
            if vector.any():
                basis.append((np.flatnonzero(vector)[0], vector // math.gcd(*vector)))
                yield place
                if len(basis) > X.shape[1]:
                    return

    def _rank(self, rows):
        return sum(1 for _ in zip(range(self._full_rank), self._directions(rows), strict=False))

    def _spanning(self, rows):
        """The place of the last row that adds a direction."""
        return max(place for _, place in zip(range(self._full_rank), self._directions(rows), strict=False))

    @cached_property
    def _full_rank(self):
        return len(list(self._directions(np.flatnonzero(self.weights))))

    @cached_property
    def _log_weights(self):
        return np.log(np.where(self.weights > 0, self.weights, 1))

    @cached_property
    def _exact_X(self):
        every = as_integers(np.vstack([self.X, self.targets, self.bandwidth]))[0]
        return every[: len(self.X)], every[len(self.X) : -1], every[-1]

    @cached_property
    def _exact_y(self):
        return as_integers(self.y)


class ImageRefits(Refits):
    """With a support or a period: each target gets a plain refit on the images of its training rows.

    Images are found in integers, as offsets from the target.
    """

    def __init__(self, model, X, y, *setting):
        bandwidth = np.abs(np.diag(model.bandwidth)) if np.ndim(model.bandwidth) == 2 else model.bandwidth
        super().__init__(X, y, bandwidth, *setting)
        count, support = self.X.shape[1], getattr(model, "support", None)
        if support is None or not any(isinstance(ends, tuple) for ends in support):
            support = [support] * count
        self.ends = [ends or (None, None) for ends in support]
        self.periods = model.period if isinstance(model.period, tuple) else [model.period] * count

    def log_density(self, row):
        for point, (low, high) in zip(self.targets[row], self.ends, strict=True):
            if (low is not None and point < low) or (high is not None and point > high):
                return -math.inf
        training = self._training(row)
        logs = self._log_weights[training] - np.log(self.weights[training].sum())
        for axis, bandwidth in enumerate(self.bandwidth):
            offsets = (self._offsets(row, axis, training) / self._integers[1]).astype(float) / bandwidth
            logs = (
                logs + np.logaddexp.reduce(-(offsets**2) / 2) - math.log(bandwidth * math.sqrt(2 * math.pi))
            )
        return np.logaddexp.reduce(logs)

    def regression(self, row, stabilizer=0.0, degree=0):
        training = self._training(row)
        images = list(product(*(self._offsets(row, axis, training) for axis in range(len(self.bandwidth)))))
        X = np.vstack([np.column_stack(image) for image in images])
        y, weights = np.tile(self.y[training], (len(images), 1)), np.tile(self.weights[training], len(images))
        origin, (every, unit) = np.zeros((1, X.shape[1]), int), self._integers
        plain = Refits((X / unit).astype(float), y, self.bandwidth, weights, None, origin)
        plain.is_rounded, plain._exact_X = True, (X, origin.astype(object), every[-1])
        result = plain.regression(0, stabilizer / len(images), degree)
        self.integer_terms += plain.integer_terms
        return result

    @cached_property
    def _integers(self):
        """Rows of X, the targets, the low and high ends, the periods and the bandwidths; and their unit."""
        marks = [[mark or 0 for mark in marks] for marks in (*zip(*self.ends, strict=True), self.periods)]
        every, shift = as_integers(np.vstack([self.X, self.targets, marks, self.bandwidth]))
        return every, 1 << shift

    def _offsets(self, row, axis, training):
        """[image, training row]"""
        (low, high), column = self.ends[axis], self._integers[0][:, axis]
        x, point, (a, b, cycle, bandwidth) = (
            column[: len(self.X)][training],
            column[len(self.X) + row],
            column[-4:],
        )
        images = [x - point]
        if low is not None or high is not None:
            images.append(2 * (b if low is None else a) - x - point)
        if low is not None and high is not None:
            cycle = 2 * (b - a)
        if cycle:
            most = 2 + math.ceil(9 * bandwidth / cycle)
            images = [image % cycle + turns * cycle for image in images for turns in range(-most, most)]
        return np.array(images)


class MatrixRefits(Refits):
    """With a bandwidth matrix, whose inverse is applied to each offset in integers."""

    def __init__(self, model, X, y, *setting):
        super().__init__(X, y, 1.0, *setting)
        matrix = np.array([list(map(Fraction, row)) for row in model.bandwidth])
        count, volume = len(matrix), _determinant(matrix)
        minors = [[np.delete(np.delete(matrix, j, 0), i, 1) for j in range(count)] for i in range(count)]
        inverse = [
            [(-1) ** (i + j) * _determinant(minors[i][j]) / volume for j in range(count)]
            for i in range(count)
        ]
        unit = math.lcm(*(value.denominator for row in inverse for value in row))
        every, shift = as_integers(np.vstack([self.X, self.targets]))
        self._whitened = every @ np.array([[int(value * unit) for value in row] for row in inverse], object).T
        self._unit = unit << shift
        self._log_volume = math.log(abs(volume.numerator)) - math.log(volume.denominator)

    def log_density(self, row):
        training = self._training(row)
        offsets = self._whitened[: len(self.X)][training] - self._whitened[len(self.X) + row]
        logs = self._log_weights[training] - ((offsets / self._unit).astype(float) ** 2).sum(axis=1) / 2
        constant = self._log_volume + self.X.shape[1] * math.log(2 * math.pi) / 2
        return np.logaddexp.reduce(logs) - math.log(self.weights[training].sum()) - constant


def _determinant(matrix):
    if len(matrix) == 0:
        return Fraction(1)
    return sum(
        (-1) ** j * value * _determinant(np.delete(matrix[1:], j, 1)) for j, value in enumerate(matrix[0])
    )


def refits_of(model, X, y=None, weights=None, labels=None, targets=None, gap=0):
    setting = weights, labels, targets, gap
    if model.period is not None or getattr(model, "support", None) is not None:
        return ImageRefits(model, X, y, *setting)
    if np.ndim(model.bandwidth) == 2:
        return MatrixRefits(model, X, y, *setting)
    return Refits(X, y, model.bandwidth, *setting)


def assert_refits(model, got, X, y=None, *, weights=None, labels=None, targets=None, gap=0, rows=None):
    """Hold the promise at `rows`, by default all."""
    refits, got = refits_of(model, X, y, weights, labels, targets, gap), columns(got)
    floor = 0 if y is None else UNDERFLOW * abs(refits.y).max(axis=0)
    for row in range(len(got)) if rows is None else rows:
        if y is None:
            expected = refits.log_density(row)
            allowed = 1e-10 * (1 + abs(expected))
            if expected == -math.inf:
                assert got[row] == expected, f"row {row} is outside the support, but is {got[row]}"
                continue
        else:
            expected, size = refits.regression(row, model.stabilizer, model.degree)
            allowed = 1e-10 * np.maximum(size, abs(expected)) + floor
        errors = abs(got[row] - expected)
        assert (errors <= allowed).all(), (
            f"row {row} at {refits.targets[row]} is {got[row]}, not {expected}: "
            f"{np.nanmax(errors / (allowed + 1e-320)):.2g} times the tolerance"
        )


def telling_rows(X, bandwidth, rng, count=6):
    """The most isolated rows, the extremes, and a few at random."""
    X = columns(X)
    scaled = (X - np.median(X, axis=0)) / bandwidth
    distinct, first, ties = np.unique(scaled, axis=0, return_index=True, return_counts=True)
    gaps = np.where(ties > 1, 0, KDTree(distinct).query(distinct, k=2)[0][:, 1])
    by_gap = first[np.argsort(-gaps)]
    awkward = first[np.argsort(abs(gaps - 3.7))]  # where a grid only just vouches for a row
    return [
        *by_gap[:count],
        *awkward[:count],
        X[:, 0].argmin(),
        X[:, 0].argmax(),
        *rng.integers(len(X), size=count),
    ]


def _outlier(rng, n, d):
    X = rng.normal(size=(n, d))
    X[0], X[1] = 1e9, 9.0
    return X


SHAPES = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "cauchy": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "lognormal": lambda rng, n, d: rng.lognormal(0, 2, (n, d)),
    "rounded": lambda rng, n, d: rng.normal(size=(n, d)).round(1),
    "sorted": lambda rng, n, d: np.sort(rng.normal(size=(n, d)), axis=0),
    "clusters": lambda rng, n, d: (
        rng.normal(size=(n, d)) * 0.2 + rng.normal(size=(7, d))[rng.integers(7, size=n)] * 1e5
    ),
    "offset": lambda rng, n, d: rng.normal(size=(n, d)) + 1e9,
    "outlier": _outlier,
}
