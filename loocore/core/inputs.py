"""Turn what the caller gives into float64 arrays, or say what is wrong with it.

An input's kind is told from its class. pandas, xarray and record arrays make each label an attribute of the
instance, so a column named "toarray" or "index" would fool a test of the instance.
"""

import math
import numbers
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from loocore.core.gathering import gather, is_dask
from loocore.core.quiet import quietly
from loocore.core.types import Floats

if TYPE_CHECKING:
    from loocore.core.tables import SparseColumns

MAX_ROWS = 2**31 - 2**16  # the kernels number rows with 32 bits
MAX_COUNT = 10**15  # n - 1 and n - 2 are still distinct floats
MAX_WEIGHT_RATIO = 1e100

_FLOAT64 = np.dtype(np.float64)
_SCAN_ROWS = 1 << 16
_NOT_REAL = (str, bytes, complex, np.complexfloating, np.datetime64, np.timedelta64, np.ndarray)
_UNLABELLED = (np.ndarray, type(None))


@dataclass(slots=True)
class Data:
    """Aligned float64 arrays of equal length, often the caller's own: never write to them.

    The weights are checked on arrival. `X` and `y` are not scanned, which would cost a pass over them:
    a kernel that meets NaN or infinity raises FloatingPointError, and `diagnosis` then finds the row.
    """

    X: Floats  # (n, p), any strides
    y: Floats | None = None  # (n,) or (n, m), any strides
    weights: Floats | None = None  # (n,), contiguous
    index: Any = None  # the row labels of a pandas input
    columns: Any = None  # the column names of a data frame X
    responses: list[Any] | None = None  # the column names of a data frame y, or the name of a series
    table: Any = None  # X as it was given, for a model that reads it itself; `X` then only counts the rows
    groups: NDArray[np.int32] | None = None  # rows with one number are never parted
    sparse: "SparseColumns | None" = None  # factors or sparse columns; `X` then holds only the others

    def require_finite(self) -> None:
        names = self.columns
        if self.sparse is not None and names is not None:
            names = [names[place] for place in self.sparse.dense_places.tolist()]
        require_finite(self.X, "X", names)
        if self.y is not None:
            require_finite(self.y, "y")

    def diagnosis(self) -> ValueError:
        """The error to raise once a kernel has met a value that is not finite."""
        try:
            self.require_finite()
        except ValueError as error:
            return error
        return ValueError("the computation overflows float64: rescale X, y or the model's parameters")

    def snapshot(self) -> "Data":
        """A checked copy of X, y and the weights, for a fit to keep."""
        self.require_finite()
        y, weights = (
            None if values is None else np.array(values, order="F") for values in (self.y, self.weights)
        )
        return Data(np.array(self.X, order="F"), y, weights)

    def take(self, rows: NDArray[Any] | slice) -> "Data":
        y, weights = (None if values is None else values[rows] for values in (self.y, self.weights))
        table = None if self.table is None else _take_rows(self.table, np.arange(len(self.X))[rows])
        groups = None if self.groups is None else self.groups[rows]
        sparse = None if self.sparse is None else self.sparse.take(rows)
        return replace(
            self, X=self.X[rows], y=y, weights=weights, index=None, table=table, groups=groups, sparse=sparse
        )


def as_table(X: Any) -> Any:
    """X with rows that can be picked, and its values and names untouched. Only text may stay 1-D."""
    X = collected(X, "X")
    if hasattr(type(X), "tocsr"):
        return X.tocsr()
    if is_frame(X):
        return X
    require_unmasked(X, "X")
    array = np.asarray(X)
    if array.ndim == 0:
        raise ValueError(f"X must have a row for each observation, but it is {X!r}")
    return array[:, None] if array.ndim == 1 and array.dtype.kind not in "OUS" else array


def _take_rows(table: Any, rows: NDArray[np.intp]) -> Any:
    return table.iloc[rows] if hasattr(type(table), "iloc") else table[rows]


def as_data(X: ArrayLike, y: ArrayLike | None, weights: ArrayLike | None, min_rows: int) -> Data:
    matrix = as_matrix(X, "X")
    n = len(matrix)
    if not min_rows <= n <= MAX_ROWS:
        raise wrong_row_count(n, min_rows)
    data = Data(matrix)
    if y is not None:
        data.y = _same_length(as_floats(y, "y"), "y", n)
    if weights is not None:
        data.weights = _check_weights(_same_length(as_floats(weights, "weights"), "weights", n), min_rows)
    if type(X) is not np.ndarray or type(y) not in _UNLABELLED or type(weights) not in _UNLABELLED:
        data.index = common_index(X=row_index(X), y=row_index(y), weights=row_index(weights))
        data.columns, data.responses = column_names(X), response_names(y)
    return data


def wrong_row_count(rows: int, min_rows: int) -> ValueError:
    return ValueError(f"X has {rows} rows; it needs at least {min_rows} and at most {MAX_ROWS}")


def as_matrix(values: ArrayLike, name: str) -> Floats:
    array = as_floats(values, name)
    return array[:, None] if array.ndim == 1 else array


def as_floats(values: Any, name: str) -> Floats:
    """An aligned float64 array of one or two dimensions, which is `values` itself where possible."""
    if type(values) is not np.ndarray or values.dtype is not _FLOAT64 or not values.flags.aligned:
        values = as_numbers(values, name)
    if values.ndim != 1 and (values.ndim != 2 or values.shape[1] == 0):
        raise ValueError(f"{name} must be 1-D, or 2-D with at least one column; its shape is {values.shape}")
    return values


@quietly
def as_numbers(values: Any, name: str) -> Floats:
    """An aligned float64 array of any shape."""
    return np.require(_convert(values, name), np.float64, ["A", "E"])


def require_finite(values: Floats, name: str, columns: Any = None) -> None:
    for start in range(0, len(values), _SCAN_ROWS):
        finite = np.isfinite(values[start : start + _SCAN_ROWS])
        if not finite.all():
            row, *rest = np.argwhere(~finite)[0]
            cause = (
                "NaN or a missing value" if np.isnan(values[(start + row, *rest)]) else "an infinite value"
            )
            place = ""
            if rest and (columns is not None or values.shape[1] > 1):
                place = f", column {int(rest[0]) if columns is None else list(columns)[rest[0]]!r}"
            raise ValueError(f"{name} has {cause} in row {start + row}{place}")


def check_number(value: Any, name: str, *, zero: bool = False) -> float:
    """A finite parameter that is positive, or also zero."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    try:
        number = float(value)
    except OverflowError:
        raise ValueError(f"{name} must be finite in float64") from None
    if not math.isfinite(number) or number < 0 or (number == 0 and not zero):
        raise ValueError(f"{name} must be finite and {'at least 0' if zero else 'positive'}, not {number}")
    return number


def check_count(value: Any, name: str, least: int = 1, most: int = MAX_COUNT) -> int:
    """A whole number, which may be written as a float such as 1e6."""
    number = value.item() if isinstance(value, np.ndarray | np.generic) and value.ndim == 0 else value
    if isinstance(number, bool) or not isinstance(number, int | float):
        raise TypeError(f"{name} must be one whole number, got {value!r}")
    if not least <= number <= most or number % 1:
        raise ValueError(f"{name} must be a whole number from {least} to {most:.10g}, got {number!r}")
    return int(number)


def check_level(level: Any, name: str = "level") -> float:
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, not {level!r}")
    return float(level)


def is_missing(value: Any) -> bool:
    if value is None or type(value).__name__ == "NAType":
        return True
    unequal = value != value
    return unequal is True or unequal is np.True_  # a nested array gives an array


def require_unmasked(values: Any, name: str) -> None:
    """`np.asarray` drops the mask of an array, and those of the rows in a list."""
    if _is_masked(values):
        raise ValueError(f"{name} has a masked value in row {np.argwhere(np.atleast_1d(values.mask))[0, 0]}")
    if isinstance(values, list | tuple) and any(hasattr(kind, "mask") for kind in set(map(type, values))):
        for row, value in enumerate(values):
            if _is_masked(value):
                raise ValueError(f"{name} has a masked value in row {row}")


def _is_masked(values: Any) -> bool:
    # The first test spares the import of numpy.ma.
    return hasattr(type(values), "mask") and isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values)


def collected(values: Any, name: str) -> Any:
    """In this process's memory. Every input passes here, so no Dask data are loaded unless they fit."""
    if is_dask(values):
        return gather("this call", **{name: values})[0]
    if hasattr(type(values), "collect"):
        raise TypeError(f"{name} is a {type(values).__name__}, a query not yet run; pass {name}.collect()")
    return values


def is_frame(values: Any) -> bool:
    kind = type(values)  # a Dask series has columns and dtypes too
    return hasattr(kind, "columns") and hasattr(kind, "dtypes") and not hasattr(kind, "dtype")


def frame_columns(frame: Any, places: int | list[int]) -> Any:
    """One column of a pandas or polars frame, or a frame of several."""
    return frame.iloc[:, places] if hasattr(type(frame), "iloc") else frame[:, places]


def is_categorical(dtype: Any) -> bool:
    """Of pandas, Arrow or polars."""
    return not isinstance(dtype, np.dtype) and str(dtype).lower().startswith(
        ("categor", "dictionary", "enum")
    )


def _convert(values: Any, name: str) -> NDArray[Any]:
    if type(values) is not np.ndarray:
        values = collected(values, name)
        if hasattr(type(values), "toarray"):
            raise TypeError(
                f"{name} is a sparse matrix, which only OLS and Ridge take, as X; pass {name}.toarray()"
            )
        if name.startswith("X") and hasattr(type(values), "dtype") and is_categorical(values.dtype):
            raise TypeError(
                f"{name} must hold real numbers, but it is a factor, which only OLS and Ridge take"
            )
        if is_frame(values):
            return _convert_frame(values, name)
        require_unmasked(values, name)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: its rows differ in length") from error
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind == "c":
        rows = np.argwhere(np.atleast_1d(array).imag != 0)
        raise ValueError(f"{name} has a complex value in row {rows[0, 0] if len(rows) else 0}")
    if array.dtype.kind in "US":  # one string turns a whole list into strings
        array = np.asarray(values, dtype=object)
    if array.dtype.kind != "O" or array.ndim == 0:
        raise TypeError(f"{name} must hold real numbers, not {array.dtype if array.ndim else repr(values)}")
    for place, value in np.ndenumerate(array):
        if is_missing(value):
            raise ValueError(f"{name} has NaN or a missing value in row {place[0]}")
        if isinstance(value, _NOT_REAL) or not hasattr(value, "__float__"):
            raise TypeError(f"{name} must hold real numbers, but row {place[0]} has {value!r}")
        if isinstance(value, int) and abs(value) > sys.float_info.max:
            raise ValueError(f"{name} has a value too large for float64 in row {place[0]}")
    return array


def _convert_frame(frame: Any, name: str) -> NDArray[Any]:
    """A pandas or polars frame. Column by column, unless all are floats, so that errors name the column."""
    if all(str(dtype).lower() == "float64" for dtype in frame.dtypes):
        array = np.asarray(frame)
        if array.dtype == _FLOAT64 and name == "X":
            return array
    array = np.empty(frame.shape, order="F")
    columns = frame.items() if hasattr(type(frame), "items") else zip(frame.columns, frame, strict=True)
    for place, (label, column) in enumerate(columns):
        values = _convert(column, f"{name} column {label!r}")
        if values.ndim != 1:
            raise TypeError(f"{name} column {label!r} must hold real numbers, not {column.dtype}")
        array[:, place] = values
    if name != "X":
        require_finite(array, name, frame.columns)
    return array


def _same_length(values: Floats, name: str, rows: int) -> Floats:
    if len(values) != rows:
        raise ValueError(f"X has {rows} rows but {name} has {len(values)}")
    return values


def _check_weights(weights: Floats, min_rows: int) -> Floats:
    if weights.ndim != 1:
        raise wrong_shape_of_weights(weights.shape)
    weights = np.ascontiguousarray(weights)
    least, most = float(weights.min(initial=math.inf)), float(weights.max(initial=0))
    if not (least >= 0 and most < math.inf):
        require_finite(weights, "weights")
        raise ValueError(f"weights has a negative value in row {np.argmax(weights < 0)}")
    if least == 0:
        require_weighty_rows(int(np.count_nonzero(weights)), min_rows)
        least = float(np.where(weights > 0, weights, math.inf).min())
    require_like_weights(least, most, lambda value: int(np.argmax(weights == value)))
    return weights


def wrong_shape_of_weights(shape: tuple[int, ...]) -> ValueError:
    return ValueError(f"weights must be 1-D, one number a row; its shape is {shape}")


def require_weighty_rows(count: int, min_rows: int) -> None:
    if count < min_rows:
        raise ValueError(f"weights is positive in {count} rows; it needs at least {min_rows}")


def require_like_weights(least: float, most: float, row_of: Callable[[float], int]) -> None:
    """From the extremes of the positive ones."""
    if most > MAX_WEIGHT_RATIO or least < max(most, 1) / MAX_WEIGHT_RATIO:
        value = most if most > MAX_WEIGHT_RATIO else least
        raise ValueError(
            f"weights has {value:g} in row {row_of(value)}; positive weights must lie within a factor "
            f"{MAX_WEIGHT_RATIO:g} of 1 and of each other. Rescale them, or set the least to 0"
        )


def column_names(values: Any) -> Any:
    """Those of a data frame or an Arrow table, or else None."""
    if type(values) is np.ndarray:
        return None
    if hasattr(type(values), "column_names"):
        return values.column_names
    return values.columns if is_frame(values) else None


def response_names(y: Any) -> list[Any] | None:
    if (names := column_names(y)) is not None:
        return list(names)
    name = y.name if hasattr(type(y), "name") else None
    return None if name is None or name == "" else [name]  # polars calls an unnamed series ""


def row_index(values: Any) -> Any:
    """The index of a pandas input, or else None."""
    if type(values) in _UNLABELLED or not hasattr(type(values), "index"):
        return None
    return values.index if hasattr(values.index, "equals") else None  # a list's index is a method


def common_index(**indexes: Any) -> Any:
    """The index that the inputs share, if any. Each is a `row_index`."""
    named = [(name, index) for name, index in indexes.items() if index is not None]
    for name, index in named[1:]:
        if not index.equals(named[0][1]):
            raise ValueError(
                f"the indexes of {named[0][0]} and {name} disagree; align them, or pass NumPy arrays "
                "to pair rows by position"
            )
    return named[0][1] if named else None
