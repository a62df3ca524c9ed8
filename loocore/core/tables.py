"""Read an X that has factors or is sparse, without expanding it to dense columns."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from loocore.core.inputs import (
    Data,
    as_data,
    as_floats,
    collected,
    column_names,
    common_index,
    frame_columns,
    is_categorical,
    is_frame,
    is_missing,
    row_index,
)
from loocore.core.lazy import load, scipy
from loocore.core.types import Floats

MAX_ENTRIES = 2**31 - 1  # the kernels number them with 32 bits


@dataclass(frozen=True)
class Factor:
    """A column that stands for a one-hot column for each of its levels."""

    place: int  # among the frame's columns
    levels: NDArray[Any]
    codes: NDArray[np.int32]  # each row's place in `levels`


@dataclass(frozen=True)
class SparseColumns:
    """The columns of X that are not held as dense numbers: a frame's factors, or most of a sparse matrix."""

    count: int  # of all columns, as given
    dense_places: NDArray[np.intp]  # where the dense ones stand among those
    factors: tuple[Factor, ...] = ()
    matrix: Any = None  # our own CSR array of all columns, in which the dense ones are empty

    def take(self, rows: NDArray[Any] | slice) -> "SparseColumns":
        factors = tuple(replace(factor, codes=factor.codes[rows]) for factor in self.factors)
        return replace(self, factors=factors, matrix=None if self.matrix is None else self.matrix[rows])


def read_table(X: Any, y: ArrayLike | None, weights: ArrayLike | None, min_rows: int) -> Data:
    """As `as_data`, but X may have factors or be sparse."""
    X = collected(X, "X")
    dense, sparse = split_columns(X)
    if sparse is None:
        return as_data(dense, y, weights, min_rows)
    data = as_data(np.broadcast_to(0.0, len(dense)), y, weights, min_rows)
    data.X, data.sparse, data.columns = dense, sparse, column_names(as_frame(X))
    data.index = common_index(X=row_index(X), y=row_index(y), weights=row_index(weights))
    return data


def split_columns(X: Any, factor_places: Collection[int] | None = None) -> tuple[Any, SparseColumns | None]:
    """The dense numbers and the rest; or else X itself and None. By default, types tell which are factors."""
    X = collected(X, "X")
    if hasattr(type(X), "tocsr"):
        return _split_matrix(X)
    frame = as_frame(X)
    if not is_frame(frame):
        return X, None
    if factor_places is None:
        factor_places = [place for place, dtype in enumerate(frame.dtypes) if _is_factor(frame, place, dtype)]
    if not factor_places:
        return X, None
    names = list(frame.columns)
    places = np.delete(np.arange(len(names)), list(factor_places))
    dense = (
        as_floats(frame_columns(frame, places.tolist()), "X") if len(places) else np.empty((len(frame), 0))
    )
    factors = tuple(_read_factor(frame_columns(frame, place), names[place], place) for place in factor_places)
    return dense, SparseColumns(len(names), places, factors)


def as_frame(X: Any) -> Any:
    """A series is a frame of one column."""
    return X.to_frame() if hasattr(type(X), "to_frame") and hasattr(type(X), "dtype") else X


def _is_factor(frame: Any, place: int, dtype: Any) -> bool:
    if getattr(dtype, "kind", "O") in "fiub":
        return False
    if is_categorical(dtype) or "str" in str(dtype).lower().replace("struct", ""):
        return True
    if not (isinstance(dtype, np.dtype) and dtype.kind == "O"):
        return False
    return isinstance(next((v for v in frame_columns(frame, place) if not is_missing(v)), None), str)


def _read_factor(column: Any, name: Any, place: int) -> Factor:
    read = _pandas_levels if hasattr(type(column), "factorize") else _polars_levels
    try:
        codes, levels = read(column)
    except TypeError:
        raise _unreadable(column, name) from None
    if codes.min(initial=0) < 0:
        raise ValueError(f"X column {name!r} has a missing value in row {np.argmax(codes < 0)}")
    if str(column.dtype) == "object" and len({isinstance(level, str) for level in levels}) > 1:
        raise _unreadable(column, name)
    return Factor(place, levels, codes.astype(np.int32))


def _unreadable(column: Any, name: Any) -> TypeError:
    others = ((row, v) for row, v in enumerate(column) if not (isinstance(v, str) or is_missing(v)))
    row, value = next(others)
    return TypeError(f"X column {name!r} must hold only text or only numbers, but row {row} has {value!r}")


def _pandas_levels(column: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """A missing value has the code -1."""
    if str(column.dtype) == "category":
        return column.array.codes, np.asarray(column.array.categories)
    if is_categorical(column.dtype):  # an Arrow dictionary, which cannot be sorted
        column = column.astype(object)
    codes, levels = column.factorize(sort=True)
    return codes, np.asarray(levels)


def _polars_levels(column: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    if str(column.dtype).startswith("Enum"):
        levels = column.dtype.categories
        codes = column.to_physical()
    elif is_categorical(column.dtype) or str(column.dtype) == "String":
        polars = load("polars")
        column = column.cast(polars.Categorical)  # whose codes may be shared with other columns
        present = column.unique().drop_nulls()
        present = present.gather(present.cast(polars.String).arg_sort())
        codes = column.to_physical().replace_strict(
            present.to_physical(), np.arange(len(present)), default=None
        )
        levels = present.cast(polars.String)
    else:
        levels, codes = column.unique().drop_nulls().sort(), column.rank("dense") - 1
    return codes.cast(int).fill_null(-1).to_numpy(), levels.to_numpy()


def _split_matrix(X: Any) -> tuple[Floats, SparseColumns | None]:
    """Columns that are over half full are cheaper dense, and only then can an offset be taken from them."""
    if X.ndim != 2 or X.shape[1] == 0:
        raise ValueError(f"a sparse X must be 2-D with at least one column; its shape is {X.shape}")
    if X.dtype.kind not in "fiub":
        raise TypeError(f"X must hold real numbers, not {X.dtype}")
    if max(X.nnz, *X.shape) > MAX_ENTRIES:
        raise ValueError(f"a sparse X can have at most {MAX_ENTRIES:,} entries, rows or columns")
    matrix = with_short_indices(scipy.sparse.csr_array(X, dtype=float, copy=True))
    matrix.sum_duplicates()
    if not (is_finite := np.isfinite(matrix.data)).all():
        first = int(np.argmin(is_finite))
        cause = "NaN or a missing value" if np.isnan(matrix.data[first]) else "an infinite value"
        row = np.searchsorted(matrix.indptr, first, "right") - 1
        raise ValueError(f"X has {cause} in row {row}, column {matrix.indices[first]}")
    matrix.eliminate_zeros()
    is_dense = 2 * np.bincount(matrix.indices, minlength=X.shape[1]) > X.shape[0]
    if is_dense.all():
        return matrix.toarray(), None
    places = np.flatnonzero(is_dense)
    dense = np.empty((X.shape[0], 0))
    if len(places) > 0:
        dense = matrix[:, places].toarray()
        matrix.data[is_dense[matrix.indices]] = 0
        matrix.eliminate_zeros()
    return dense, SparseColumns(X.shape[1], places, matrix=matrix)


def with_short_indices(matrix: Any) -> Any:
    """The same CSR array, changed to the 32-bit indices that the kernels read."""
    matrix.indices, matrix.indptr = (
        np.ascontiguousarray(a, np.int32) for a in (matrix.indices, matrix.indptr)
    )
    return matrix
