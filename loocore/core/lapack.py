"""Routines of SciPy's BLAS and LAPACK that NumPy lacks. SciPy's own wrappers would hold the GIL, and copy.

NumPy may have another copy of BLAS, whose idle threads spin against this one's. So `product` is here too.
Symmetric and triangular matrices are in Fortran order, and only their lower triangles count.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loocore.core.blas import interruptible
from loocore.core.lazy import load
from loocore.core.types import Floats


@functools.cache
def _integer() -> type[np.signedinteger]:
    blas = load("scipy").show_config(mode="dicts")["Build Dependencies"]["blas"]
    return np.int64 if blas.get("cython blas ilp64") else np.intc  # before SciPy 1.18 there was no choice


@functools.cache
def _routine(name: str, arguments: int) -> Callable[..., None]:
    capsules = load("scipy.linalg.cython_blas").__pyx_capi__ | load("scipy.linalg.cython_lapack").__pyx_capi__
    capsule, api = capsules[name], ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(pointer(capsule, name_of(capsule)))


def _call(name: str, *arguments: Any) -> None:
    """Fortran takes everything by address."""
    held = [
        np.array(a, _integer() if isinstance(a, int) else None) if np.isscalar(a) else a for a in arguments
    ]
    _routine(name, len(held))(*(array.ctypes.data for array in held))


def _in_columns(matrix: Floats) -> tuple[bool, Floats, int]:
    """Whether Fortran sees its transpose, the array to pass, and the step between its columns."""
    for is_turned, seen in ((False, matrix), (True, matrix.T)):
        if seen.strides[0] == 8 and seen.strides[1] >= 8 * max(len(seen), 1):
            return is_turned, seen, seen.strides[1] // 8
    return False, np.asfortranarray(matrix), max(len(matrix), 1)


def _flag(is_turned: bool) -> bytes:
    return b"T" if is_turned else b"N"


def product(left: Floats, right: Floats) -> Floats:
    """`left @ right`, in Fortran order."""
    (rows, inner), columns = left.shape, right.shape[1]
    if min(rows, inner, columns) == 0:
        return np.zeros((rows, columns), order="F")
    result = np.empty((rows, columns), order="F")
    (turn_left, seen, step), (turn_right, *second) = _in_columns(left), _in_columns(right)
    first = seen, step
    if columns == 1:  # dgemm would first copy `left`
        _call(
            "dgemv",
            _flag(turn_left),
            *seen.shape,
            1.0,
            *first,
            np.ascontiguousarray(right),
            1,
            0.0,
            result,
            1,
        )
        return result
    arguments = (
        _flag(turn_left),
        _flag(turn_right),
        rows,
        columns,
        inner,
        1.0,
        *first,
        *second,
        0.0,
        result,
        rows,
    )
    interruptible((rows, inner, columns), _call, "dgemm", *arguments)
    return result


def add_gram(gram: Floats, rows: Floats, factor: float = 1.0) -> None:
    """Add `factor * rows.T @ rows`."""
    if rows.size > 0:
        is_turned, *matrix = _in_columns(rows)
        size, count = len(gram), len(rows)
        arguments = b"L", _flag(not is_turned), size, count, factor, *matrix, 1.0, gram, size
        interruptible((size, size, count), _call, "dsyrk", *arguments)


def symmetric_times(matrix: Floats, vector: Floats) -> Floats:
    result = np.empty(len(vector))
    _call("dsymv", b"L", len(matrix), 1.0, matrix, len(matrix), vector, 1, 0.0, result, 1)
    return result


def subtract_pair(matrix: Floats, a: Floats, b: Floats) -> None:
    """Subtract a b' + b a'. Both are contiguous."""
    _call("dsyr2", b"L", len(matrix), -1.0, a, 1, b, 1, matrix, len(matrix))


def invert_factor(matrix: Floats) -> bool:
    """Replace it by 1 / L, where it equals L L', with zeros above. Return whether it is positive definite."""
    size, info = len(matrix), np.zeros((), _integer())
    if size == 0:
        return True
    interruptible(matrix.shape, _call, "dpotrf", b"L", size, matrix, size, info)
    if info == 0:
        interruptible(matrix.shape, _call, "dtrtri", b"L", b"N", size, matrix, size, info)
    _call("dlaset", b"U", size - 1, size - 1, 0.0, 0.0, matrix[:, min(1, size - 1) :], size)
    return bool(info == 0)


def square_factor(factor: Floats) -> Floats:
    """`factor.T @ factor`, whole and in its place."""
    size = len(factor)
    if size > 0:
        interruptible(factor.shape, _call, "dlauum", b"L", size, factor, size, 0)
    return mirrored(factor)


def mirrored(matrix: Floats) -> Floats:
    """With its lower triangle copied to the upper, in place. Narrow strips keep that in the cache."""
    for start in range(0, len(matrix), 64):
        strip = slice(start, start + 64)
        matrix[strip, strip.stop :] = matrix[strip.stop :, strip].T
        matrix[strip, strip] = np.tril(matrix[strip, strip]) + np.tril(matrix[strip, strip], -1).T
    return matrix


def map_rows(rows: Floats, factor: Floats) -> None:
    """Replace contiguous rows by `rows @ factor.T`."""
    is_turned, seen, step = _in_columns(rows)
    side = (b"L", b"L", b"N") if is_turned else (b"R", b"L", b"T")
    arguments = *side, b"N", *seen.shape, 1.0, factor, len(factor), seen, step
    interruptible((*rows.shape, len(factor)), _call, "dtrmm", *arguments)


def pivoted_factor(matrix: Floats, least_pivot: float) -> tuple[Floats, NDArray[np.intp]]:
    """The columns of L before a small pivot, where `matrix[order][:, order]` is L L'; and the order."""
    size, order, rank = len(matrix), np.zeros(len(matrix), _integer()), np.zeros((), _integer())
    if matrix.diagonal().max() <= least_pivot:  # LAPACK always takes the first pivot
        return matrix[:, :0], np.arange(size)
    arguments = b"L", size, matrix, size, order, rank, float(least_pivot), np.empty(2 * size), 0
    interruptible(matrix.shape, _call, "dpstrf", *arguments)
    return matrix[:, : int(rank)], order.astype(np.intp) - 1


def divide_rows(rows: Floats, factor: Floats) -> Floats:
    """`rows @ inverse(factor)`, for a triangular factor whose columns are contiguous."""
    result = np.array(rows, order="F")
    if result.size > 0:
        step = factor.strides[1] // 8
        arguments = (
            b"R",
            b"L",
            b"N",
            b"N",
            *result.shape,
            1.0,
            factor,
            max(step, len(factor)),
            result,
            len(result),
        )
        interruptible((*result.shape, len(factor)), _call, "dtrsm", *arguments)
    return result


def jacobi_svd(square: Floats) -> tuple[Floats, Floats, Floats]:
    """Left vectors, values and right vectors."""
    n = len(square)
    # LAPACK would sort the rows itself, but OpenBLAS wakes its threads to swap rows at any size.
    order = np.argsort(-np.abs(square).max(axis=1), kind="stable")
    matrix = np.asfortranarray(square[order])
    left, right = np.empty((n, n), order="F"), np.empty((n, n), order="F")
    values, work, integers = np.empty(n), np.empty(2 * n * n + 6 * n + 7), np.empty(4 * n + 3, _integer())
    info = np.zeros((), _integer())
    options = b"C", b"U", b"V", b"N", b"N", b"N"
    _call("dgejsv", *options, n, n, matrix, n, values, left, n, right, n, work, len(work), integers, info)
    if info != 0:
        raise FloatingPointError
    return left[np.argsort(order)], values * (work[0] / work[1]), right


def eigen(matrix: Floats) -> tuple[Floats, Floats] | None:
    """The ascending eigenvalues and their vectors, or None if they do not converge."""
    n, vectors, info = len(matrix), np.array(matrix, order="F"), np.zeros((), _integer())
    values, work, integers = (
        np.empty(n),
        np.empty(2 * n * n + 134 * n + 4161),
        np.empty(5 * n + 3, _integer()),
    )
    arguments = b"V", b"L", n, vectors, n, values, work, len(work), integers, len(integers), info
    interruptible((n, n, 8 * n), _call, "dsyevd", *arguments)
    return (values, vectors) if info == 0 else None
