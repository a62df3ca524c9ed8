# Stabilized OLS without weights: ridge regression on clipped responses, plus the mean of the excess.

cimport numpy as cnp

from loocore.native.common.arrays cimport new_like, view
from loocore.native.common.matrix cimport Matrix, column_run, dense, entry
from loocore.native.common.simd cimport LANES, load, max_lanes, splat, sum_lanes, vabs, vec, vmax, vmin
from loocore.native.common.team cimport Call, Team, begin, doubles, end, failed, release
from loocore.native.linear.design cimport TILE_ROWS
from loocore.native.linear.gram cimport MAX_INFLATION
from loocore.native.linear.householder cimport ridge_fit
from loocore.native.linear.leverage cimport Held, held_in, ridge_loo, store_first

cnp.import_array()


cdef bint stabilized_loo(
    Team* team, Matrix X, Matrix Y, double clip, double stabilizer, Held held, double* coefficients
) noexcept nogil:
    """As `ridge_loo`. With no `held.residuals`, it only fits."""
    cdef void** mark = team.newest
    cdef Py_ssize_t i, j, n = Y.rows, terms = X.columns + 1
    cdef Matrix clipped = Matrix(doubles(team, (n + 1) * Y.columns), n, Y.columns, 1, n)
    cdef Matrix unit = dense(NULL, 0, 0)
    cdef double* excess = clipped.data + n * Y.columns
    cdef double[TILE_ROWS] buffer
    cdef const double* run
    cdef double* column
    cdef double part, each = 1.0 / (n - 1)
    cdef vec y, kept, total, largest = splat(0.0)
    cdef Py_ssize_t start, count
    cdef bint trusted = not failed(team)
    if not trusted:
        return False
    for j in range(Y.columns):
        excess[j] = 0
        for start from 0 <= start < n by TILE_ROWS:
            count, total = min(<Py_ssize_t>TILE_ROWS, n - start), splat(0.0)
            run = column_run(&Y, j, start, count, buffer, 0.0)
            for i from 0 <= i < count by LANES:
                y = load(run + i)
                kept = vmin(splat(clip), vmax(splat(-clip), y))
                store_first(entry(&clipped, start + i, j), kept, count - i)
                total, largest = total + (y - kept), vmax(largest, vabs(y))
            excess[j] += sum_lanes(total)
    # Beyond this, taking one row's excess from the total cancels.
    trusted = trusted and max_lanes(largest) < MAX_INFLATION * clip
    if trusted and held.residuals != NULL:
        trusted = ridge_loo(team, X, clipped, unit, True, (n - 1) * stabilizer, held, NULL)
        for j in range(Y.columns):
            run, column = entry(&Y, 0, j), entry(&clipped, 0, j)
            for i in range(n):
                part = run[i * Y.row_step] - column[i]
                held.predictions[j * n + i] += (excess[j] - part) * each
                held.residuals[j * n + i] += part - (excess[j] - part) * each
    if trusted and coefficients != NULL:
        trusted = ridge_fit(team, X, clipped, True, n * stabilizer, coefficients)
        for j in range(Y.columns):
            coefficients[j * terms] += excess[j] / n
    release(team, mark)
    return trusted


def stabilized_gram_loo(cnp.ndarray X, cnp.ndarray y, double clip, double stabilizer, int threads):
    cdef Matrix columns = view(X), responses = view(y)
    predictions, residuals = new_like(columns.rows, y), new_like(columns.rows, y)
    cdef Held held = held_in(predictions, residuals, None)
    cdef bint trusted
    cdef Call call
    cdef Team team = begin(&call, threads)
    with nogil:
        trusted = stabilized_loo(&team, columns, responses, clip, stabilizer, held, NULL)
    end(&team)
    return (predictions, residuals) if trusted else None
