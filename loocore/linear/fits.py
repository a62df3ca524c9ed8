"""A fitted linear model: its predictions, and its coefficients by name."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from loocore.core.arrays import raise_unless_finite
from loocore.core.gathering import is_dask
from loocore.core.inputs import Data, collected, column_names, is_frame
from loocore.core.lazy import cached_property, scipy
from loocore.core.printing import aligned, label, listed
from loocore.core.quiet import quietly
from loocore.core.tables import Factor, SparseColumns, as_frame, split_columns
from loocore.core.threads import thread_count
from loocore.core.types import Floats
from loocore.fitted import FittedRegression, require_rows_to_hold_out
from loocore.linear.blocks import Rows
from loocore.linear.design import Design
from loocore.linear.sandwich import Sandwich
from loocore.losses import HeldOut
from loocore.native.linear.downdate import linear_predict

Sandwiches = list[tuple[Rows, Sandwich]]  # each with its responses

_MOST_LINES = 30
_MOST_LEVELS = 12  # that are printed one by one
_MOST_RESPONSES = 4
_NOT_LINEAR = "StabilizedOLS has no standard error or band: clipping makes its fit nonlinear in y"


class Effects:
    """A factor's coefficients, with a row for each level and a column for each response."""

    def __init__(self, factor: Factor, values: Floats) -> None:
        self.place, self.levels, self.values = factor.place, factor.levels, values

    def at(self, factor: Factor, name: Any) -> Floats:
        """In each row of a factor that was read anew. A level that the fit has not seen has 0."""
        if factor.levels is self.levels:
            return self.values[factor.codes]
        places = self._places_of(factor, name)
        return np.where(places[:, None] < 0, 0.0, self.values[places])[factor.codes]

    def one_hot(self, factor: Factor, name: Any) -> Any:
        """Such a factor's rows in the fit's levels, as a sparse array."""
        codes = self._places_of(factor, name)[factor.codes]
        rows = np.flatnonzero(codes >= 0)
        return scipy.sparse.csr_array(
            (np.ones(len(rows)), (rows, codes[rows])), (len(codes), len(self.levels))
        )

    def _places_of(self, factor: Factor, name: Any) -> Rows:
        """Of its levels among the fit's, or -1."""
        if np.array_equal(factor.levels, self.levels):
            return np.arange(len(self.levels))
        if len(factor.levels) > 0 and _is_text(factor.levels) != _is_text(self.levels):
            given, known = (levels[:1].tolist()[0] for levels in (factor.levels, self.levels))
            raise TypeError(
                f"X column {name!r} has levels such as {given!r}, but the fit's are such as {known!r}"
            )
        return np.array([self._places.get(level, -1) for level in _keys(factor.levels)], np.intp)

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {level: place for place, level in enumerate(_keys(self.levels))}


def _is_text(levels: NDArray[Any]) -> bool:
    return isinstance(levels[0], str)


def _keys(levels: NDArray[Any]) -> list[Any]:
    """Equal times must have equal keys, whatever their units."""
    return (
        levels.astype(f"{levels.dtype.kind}8[us]").tolist() if levels.dtype.kind in "mM" else levels.tolist()
    )


class LinearFit(FittedRegression):
    """A fitted linear model: `intercept + X @ slope`, evaluated without cancellation at large offsets."""

    _sandwiches: Sandwiches | None = None

    def __init__(
        self,
        design: Design,
        coefficients: Floats,
        sparse: SparseColumns | None = None,
        undetermined: Sequence[int] = (),
        make_sandwiches: Callable[[Data, int], Sandwiches] | None = None,
    ) -> None:
        """For each response, `coefficients` has those of the terms, and then of the sparse columns."""
        self._make_sandwiches = make_sandwiches
        self.n_columns = design.X.shape[1] if sparse is None else sparse.count
        self._first, self._shape = design.first_slope, np.asarray(design.y).shape[1:]
        self._shift, self._coefficients = design.shift, coefficients
        self._effects: list[Effects] = []
        self._undetermined = [] if sparse is None else sparse.dense_places[list(undetermined)].tolist()
        if sparse is None:
            return
        self._coefficients, rest = coefficients[:, : design.terms].copy(), coefficients[:, design.terms :]
        for factor in sparse.factors:
            self._effects.append(Effects(factor, rest[:, : len(factor.levels)].T.copy()))
            rest = rest[:, len(factor.levels) :]
        if sparse.matrix is not None:
            rest[:, sparse.dense_places] = self._coefficients[:, self._first :]
            self._coefficients = np.hstack([self._coefficients[:, : self._first], rest])
            self._shift = np.r_[np.zeros(sparse.count), design.response_shift]
            self._shift[sparse.dense_places] = design.shift[: design.X.shape[1]]

    @property
    def slope(self) -> Floats:
        """One number for each column of X, or for each level of a factor; a column for each response."""
        return np.vstack([values for _, _, values in self._by_column(whole=False)]).reshape(-1, *self._shape)

    @property
    def names(self) -> list[Any]:
        """Of the entries of `slope`: a column's name or place, or for a factor (name, level)."""
        names: list[Any] = []
        for name, levels, _ in self._by_column():
            names += [name] if levels is None else [(name, level) for level in levels.tolist()]
        return names

    @property
    def intercept(self) -> float | Floats:
        """The fitted value where X and the factors' one-hot columns are 0."""
        at_zero = self.values_at(np.zeros((1, self.n_columns - len(self._effects))), 1)[0]
        return at_zero if self._shape else float(at_zero)

    def _by_column(self, whole: bool = True) -> list[tuple[Any, NDArray[Any] | None, Floats]]:
        """Each column's name, levels and slopes. Unless `whole`, numeric columns may come as one."""
        slopes = self._coefficients[:, self._first :].T
        if not (whole or self._effects):
            return [(None, None, slopes)]
        effects, numeric = {own.place: own for own in self._effects}, iter(slopes[:, None])
        return [
            (name, effects[place].levels, effects[place].values)
            if place in effects
            else (name, None, next(numeric))
            for place, name in enumerate(self.columns or range(self.n_columns))
        ]

    def keep_input(self, X: ArrayLike, data: Data, threads: int) -> None:
        """Copying the data costs less than their standard errors, which few callers want."""
        super().keep_input(X, data, threads)
        if self._make_sandwiches is None:
            return
        y, weights = (None if values is None else values.copy("K") for values in (data.y, data.weights))
        self.data = Data(data.X.copy("K"), y, weights, sparse=data.sparse)

    def predict(self, X: ArrayLike, *, n_threads: int | None = None) -> Floats:
        if type(X) is np.ndarray and not self._effects:
            return self._at(self.values_at, X, n_threads)
        if is_dask(X) and not self._effects:
            return self.without_data()._predict_lazily(X, n_threads)  # noqa: SLF001
        if not (self._effects or hasattr(type(X), "tocsr")):
            return super().predict(X, n_threads=n_threads)
        return self._in_table(self._values_in, X, n_threads)

    def without_data(self) -> "LinearFit":
        """A small copy, which only predicts."""
        light = copy.copy(self)
        for name in "data", "_sandwiches":
            vars(light).pop(name, None)
        return light

    def standard_error(self, X: ArrayLike, *, n_threads: int | None = None) -> Floats:
        if not (self._effects or hasattr(type(X), "tocsr")):
            return super().standard_error(X, n_threads=n_threads)
        return self._in_table(self._errors_in, X, n_threads)

    def plot(self, ax: Any = None) -> Any:
        if self._make_sandwiches is None:
            raise TypeError(_NOT_LINEAR)
        if self.data.sparse is not None:
            raise ValueError("plot draws dense numeric columns, but X has factors or is sparse")
        return super().plot(ax)

    def errors_at(self, X: Floats, threads: int) -> Floats:
        return self._errors_in(Data(X), threads)

    @quietly
    def _errors_in(self, points: Data, threads: int) -> Floats:
        if self._make_sandwiches is None:
            raise TypeError(_NOT_LINEAR)
        raise_unless_finite(points.X)
        if self._sandwiches is None:
            require_rows_to_hold_out(self.data)
            self._sandwiches = self._make_sandwiches(self.data, threads)
        X, columns = self._split_as_fitted(points)
        errors = np.empty((len(X), len(self._coefficients)))
        for responses, sandwich in self._sandwiches:
            errors[:, responses] = sandwich.errors(X, columns, threads)
        return errors.reshape(len(X), *self._shape)

    def _split_as_fitted(self, points: Data) -> tuple[Floats, Any]:
        """The columns that the fit holds as dense; and all its levels or sparse columns, if it has any."""
        own, given = self.data.sparse, points.sparse
        if given is not None and given.factors:
            pairs = zip(self._effects, given.factors, strict=True)
            parts = [effects.one_hot(factor, points.columns[factor.place]) for effects, factor in pairs]
            return points.X, scipy.sparse.hstack(parts, "csr")
        if own is None and given is None:
            return points.X, None
        whole = scipy.sparse.csr_array(points.X)
        if given is not None:
            spread = whole.data, given.dense_places[whole.indices], whole.indptr
            whole = given.matrix + scipy.sparse.csr_array(spread, given.matrix.shape)
        return (whole.toarray(), None) if own is None else (whole[:, own.dense_places].toarray(), whole)

    def _in_table(
        self, evaluate: Callable[[Data, int], Floats], X: ArrayLike, n_threads: int | None
    ) -> Floats:
        table = as_frame(collected(X, "X"))
        if self._effects and not is_frame(table):
            raise TypeError(
                f"the model has factors, so X must be a data frame with the columns {self.columns}"
            )
        columns = column_names(table)
        self._require_columns(table.shape[-1], columns)
        dense, sparse = split_columns(table, [effects.place for effects in self._effects])
        data = Data(dense, columns=columns, sparse=sparse)
        try:
            return evaluate(data, thread_count(n_threads))
        except FloatingPointError:
            raise data.diagnosis() from None

    def test_on(self, data: Data, threads: int) -> HeldOut:
        return HeldOut.of(self._values_in(data, threads), data)

    def values_at(self, X: Floats, threads: int) -> Floats:
        return self._dense_values(X, self._shift, self._coefficients, threads)

    def _dense_values(self, X: Floats, shift: Floats, coefficients: Floats, threads: int) -> Floats:
        predictions = np.empty((len(X), *self._shape), order="F")
        linear_predict(
            Design(X, None, None, self._first == 1, shift), coefficients, predictions, None, threads
        )
        return predictions

    @quietly
    def _values_in(self, data: Data, threads: int) -> Floats:
        sparse = data.sparse
        if sparse is None:
            return self.values_at(data.X, threads)
        if sparse.matrix is None:
            values = self.values_at(data.X, threads)
            for effects, factor in zip(self._effects, sparse.factors, strict=True):
                values += effects.at(factor, data.columns[factor.place]).reshape(values.shape)
        else:
            places, (shift, origins) = sparse.dense_places, np.split(self._shift, [self.n_columns])
            slopes = self._coefficients[:, self._first :]
            origins = origins - np.einsum("rj,j->r", np.delete(slopes, places, 1), np.delete(shift, places))
            dense = np.hstack([self._coefficients[:, : self._first], slopes[:, places]])
            values = self._dense_values(data.X, np.r_[shift[places], origins], dense, threads)
            values += (sparse.matrix @ slopes.T).reshape(values.shape)
        raise_unless_finite(values)
        return values

    def __repr__(self) -> str:
        count = len(self._coefficients)
        shown = slice(_MOST_RESPONSES)
        lines = [("intercept", np.reshape(self.intercept, -1))] if self._first else []
        notes = []
        for place, (name, levels, values) in enumerate(self._by_column()):
            if len(lines) >= _MOST_LINES:
                notes.append(f"and {self.n_columns - place:,} more columns")
                break
            name = f"x{name}" if self.columns is None else label(name)
            if levels is None:
                lines.append((name, values[0]))
            elif len(levels) <= _MOST_LEVELS:
                lines += [
                    (f"{name} = {label(level)}", row) for level, row in zip(levels, values, strict=True)
                ]
            else:
                lines.append((f"{name}: least of {len(levels):,} levels", values.min(axis=0)))
                lines.append((f"{name}: greatest", values.max(axis=0)))
        names = self.responses or [f"y{place}" for place in range(count)]
        table = [[name, *(f"{value:.5g}" for value in values[shown])] for name, values in lines]
        if count > 1:
            table.insert(0, ["", *map(label, names[shown])])
        if count > _MOST_RESPONSES:
            notes.append(f"and {count - _MOST_RESPONSES:,} more responses")
        if self._undetermined:
            open_ones = [
                f"x{place}" if self.columns is None else self.columns[place] for place in self._undetermined
            ]
            notes.append(
                f"the data do not determine the slope of {listed(open_ones)}: these have the least norm"
            )
        title = "Linear fit" if self.responses is None else f"Linear fit of {listed(self.responses)}"
        return "\n  ".join([title, *aligned(table), *notes])
