# The rows [1, X - shift, Y - shift] of a least-squares problem, read a tile at a time.
# If there are sparse columns too, each row is less the part that those explain.
#
# A tile is column-major, so that rows lie in lanes whatever the layout of the input.

import numpy as np

cimport numpy as cnp
from libc.string cimport memcpy, memset

from loocore.native.common.arrays cimport address, new_vector, view
from loocore.native.common.matrix cimport Matrix, entry
from loocore.native.common.scores cimport PLAIN, sum_scores
from loocore.native.common.simd cimport (
    LANES, ceil_div, first_lanes, keep, less, load, max_lanes, min_lanes, round_up, splat, store, transpose, vabs, vec,
    vmax, vmin, vsqrt, where,
)
from loocore.native.common.team cimport Call, Team, alone, begin, end, failed, prefetch, release, run
from loocore.native.linear.levels cimport Levels, as_levels, load_row, prefetch_row

cnp.import_array()

cdef extern from * nogil:
    """
    /* Every `step`-th of `step` vectors' numbers, from `first`. The compiler turns this into shuffles. */
    SIMD vec load_strided(const double *rows, int step, int first) {
        vec all[4], v;
        _Pragma("GCC unroll 4") for (int j = 0; j < step; j++) all[j] = load(rows + j * LANES);
        _Pragma("GCC unroll 8") for (int i = 0; i < LANES; i++)
            v[i] = all[(first + i * step) / LANES][(first + i * step) % LANES];
        return v;
    }
    """
    vec load_strided(const double* rows, int step, int first)


cdef Design as_design(source):
    """From a `loocore.linear.design.Design`, which must outlive the result."""
    cdef Design design = new_design(view(source.X), view(source.y), view(source.weights), source.intercept)
    design.shift = <double*>address(source.shift)
    if source.order is not None:
        design.order, design.rows = <Py_ssize_t*>address(source.order), len(source.order)
    if source.offsets is not None:
        design.offsets, design.levels = view(source.offsets), as_levels(source.levels)
    return design


cdef void probe_rows(const Design* design, Py_ssize_t* rows) noexcept nogil:
    """Rows at evenly spaced quantiles of the cumulative weight."""
    cdef const double* w = design.weights.data
    cdef Py_ssize_t k, row = 0, whole = design.rows // LANES * LANES
    cdef double total, target, before = 0, step
    if w == NULL:
        for k in range(PROBES):
            rows[k] = (2 * k + 1) * design.rows // (2 * PROBES)
        return
    total = sum_scores(w, NULL, whole, PLAIN)
    for k in range(whole, design.rows):
        total += w[k]
    for k in range(PROBES):
        target = total * (2 * k + 1) / (2 * PROBES)
        while row + TILE_ROWS < design.rows:
            step = sum_scores(w + row, NULL, TILE_ROWS, PLAIN)
            if before + step > target:
                break
            before, row = before + step, row + TILE_ROWS
        while row + 1 < design.rows and before + w[row] <= target:
            before, row = before + w[row], row + 1
        rows[k] = row


cdef void find_shift(const Design* design, double* shift) noexcept nogil:
    """A data value for each column, so that a constant one becomes exact zeros; a median, so no outlier."""
    cdef Py_ssize_t[PROBES] rows
    cdef double[PROBES] v
    cdef Py_ssize_t j, k, p = design.X.columns
    if not design.intercept:
        memset(shift, 0, design.width * sizeof(double))
        return
    probe_rows(design, rows)
    for j in range(design.width - 1):
        for k in range(PROBES):
            v[k] = entry(&design.X, rows[k], j)[0] if j < p else entry(&design.Y, rows[k], j - p)[0]
        v[0], v[1] = max(min(v[0], v[1]), min(v[2], v[3])), min(max(v[0], v[1]), max(v[2], v[3]))
        shift[j] = max(min(v[0], v[1]), min(max(v[0], v[1]), v[4]))


def design_shift(X, y, weights, bint intercept):
    cdef Design design = new_design(view(X), view(y), view(weights), intercept)
    cdef cnp.ndarray shift = new_vector(design.width - intercept)
    find_shift(&design, <double*>address(shift))
    return shift


cdef Py_ssize_t chunk_rows(const Design* design) noexcept nogil:
    """The rows of one task: enough that the tasks' own matrices stay small beside the data."""
    cdef Py_ssize_t chunks = 1, terms = design.terms, least = 4096 if terms < 32 else 512
    while chunks < MAX_CHUNKS and design.rows >= chunks * max(least, (4 if chunks < 4 else 64) * terms):
        chunks *= 2
    return round_up(max(1, ceil_div(design.rows, chunks)), TILE_ROWS)


cdef inline bint pack_across(
    const Design* design, const Matrix* m, Py_ssize_t start, const double* shift, double* out
) noexcept nogil:
    """Transpose LANES contiguous rows, unless reading them as whole vectors would pass the array's end."""
    cdef const double* last = entry(m, m.rows - 1, m.columns - round_up(m.columns, LANES))
    cdef (const double*)[LANES] rows
    cdef vec[LANES] block
    cdef Py_ssize_t j, k
    for k in range(LANES):
        rows[k] = entry(m, row_at(design, start + k), 0)
        if rows[k] > last:
            return False
    if design.order != NULL and start + 3 * LANES <= design.rows:
        for k in range(2 * LANES, 3 * LANES):
            for j from 0 <= j < m.columns + 7 by 8:
                prefetch(entry(m, design.order[start + k], j))
    for j from 0 <= j < m.columns by LANES:
        for k in range(LANES):
            block[k] = load(rows[k] + j)
        transpose(block)
        for k in range(LANES):
            if j + k < m.columns:
                store(out + (j + k) * PITCH, block[k] - shift[j + k])
    return True


cdef inline Py_ssize_t pack_narrow(
    const double* rows, int columns, Py_ssize_t count, const double* shift, double* out
) noexcept nogil:
    """Short rows that lie end to end; `columns` must be a constant. Returns how many it packed."""
    cdef Py_ssize_t i, whole = count // LANES * LANES
    cdef int j
    for i from 0 <= i < whole by LANES:
        for j in range(columns):
            prefetch(rows + (i + 2 * TILE_ROWS) * columns + j * LANES)
        for j in range(columns):
            store(out + j * PITCH + i, load_strided(rows + i * columns, columns, j) - shift[j])
    return whole


cdef void pack_matrix(
    const Design* source, Matrix m, const Tile* tile, const double* shift, double* out
) noexcept nogil:
    cdef Design design = source[0]
    cdef Py_ssize_t i, j, done = 0, start = tile.start, count = tile.count, padded = tile.padded
    cdef const double* column
    cdef double origin
    if m.row_step == 1 and design.order == NULL:
        done = count // LANES * LANES
        for j in range(m.columns):
            column, origin = entry(&m, start, j), shift[j]
            for i from 0 <= i < done by LANES:
                if m.columns <= 4:  # too little arithmetic follows for `look_ahead` to hide the wait
                    prefetch(column + i + 4 * TILE_ROWS)
                store(out + j * PITCH + i, load(column + i) - origin)
    elif m.column_step == 1 and m.row_step == m.columns == 2 and design.order == NULL:
        done = pack_narrow(entry(&m, start, 0), 2, count, shift, out)
    elif m.column_step == 1 and m.row_step == m.columns == 3 and design.order == NULL:
        done = pack_narrow(entry(&m, start, 0), 3, count, shift, out)
    elif m.column_step == 1 and m.row_step == m.columns == 4 and design.order == NULL:
        done = pack_narrow(entry(&m, start, 0), 4, count, shift, out)
    elif m.column_step == 1 and m.row_step > 0 and m.columns > 1:
        while done + LANES <= count and pack_across(&design, &m, start + done, shift, out + done):
            done += LANES
    if done < count:
        for j in range(m.columns):
            column, origin = entry(&m, 0, j), shift[j]
            store(out + j * PITCH + padded - LANES, splat(0.0))
            for i in range(done, count):
                out[j * PITCH + i] = column[row_at(&design, start + i) * m.row_step] - origin


cdef inline void subtract_rows(
    const Design* design, Py_ssize_t start, int count, double* values, bint has_others
) noexcept nogil:
    """For up to LANES rows. Their offsets are gathered row by row, and then turned to lie in lanes."""
    cdef const Levels* levels = &design.levels
    cdef Py_ssize_t j, place
    cdef vec[LANES] block
    cdef int k
    for j from 0 <= j < design.width by LANES:
        for k in range(LANES):
            block[k] = splat(0.0)
            if k < count and (not has_others or levels.codes != NULL):
                block[k] = load_row(&design.offsets, levels.codes[start + k], j)
            if k < count and has_others:
                for place in range(levels.others.starts[start + k], levels.others.starts[start + k + 1]):
                    block[k] += levels.others.values[place] * load_row(
                        &design.offsets, levels.count + levels.others.columns[place], j
                    )
        transpose(block)
        for k in range(LANES):
            if j + k < design.width:
                store(values + (j + k) * PITCH, load(values + (j + k) * PITCH) - block[k])


cdef void subtract_offsets(const Design* source, const Tile* tile) noexcept nogil:
    cdef Design design = source[0]
    cdef Py_ssize_t i, k, start = tile.start, count = tile.count
    cdef double* values = tile.values
    for i from 0 <= i < count by LANES:
        if design.levels.codes != NULL and start + i + TILE_ROWS + LANES <= design.rows:
            for k in range(LANES):
                prefetch_row(&design.offsets, design.levels.codes[start + i + TILE_ROWS + k])
        if design.levels.others.starts == NULL and i + LANES <= count:
            subtract_rows(&design, start + i, LANES, values + i, False)
        elif design.levels.others.starts == NULL:
            subtract_rows(&design, start + i, count - i, values + i, False)
        else:
            subtract_rows(&design, start + i, min(<Py_ssize_t>LANES, count - i), values + i, True)


cdef void pack(const Design* design, Tile* tile, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Fill the tile with rows from `start`, up to `stop` at most."""
    cdef const Matrix* X = &design.X
    cdef Py_ssize_t i, count = min(<Py_ssize_t>TILE_ROWS, stop - start)
    cdef double* ones = tile.values if design.intercept else tile.weights
    cdef double* weights = tile.weights
    cdef double unshifted = 0
    tile.start, tile.count, tile.padded = start, count, round_up(count, LANES)
    for i from 0 <= i < count by LANES:
        store(ones + i, keep(first_lanes(count - i), splat(1.0)))
        store(weights + i, load(ones + i))
    pack_matrix(design, design.weights, tile, &unshifted, weights)
    pack_matrix(design, design.X, tile, design.shift, tile.values + design.intercept * PITCH)
    pack_matrix(design, design.Y, tile, design.shift + X.columns, tile.values + design.terms * PITCH)
    if design.offsets.data != NULL:
        subtract_offsets(design, tile)
    tile.ahead.remaining = 0
    if design.order == NULL and start + TILE_ROWS < stop and (X.row_step == 1 or X.row_step == X.columns):
        tile.ahead = Ahead(
            entry(X, start + TILE_ROWS, 0), X.column_step if X.row_step == 1 else TILE_ROWS, X.columns
        )


cdef void weigh(const Design* design, const Tile* tile, double* values, Py_ssize_t columns) noexcept nogil:
    """Multiply each row by the root of its weight."""
    cdef Py_ssize_t i, j
    cdef vec root
    if design.weights.data != NULL:
        for i from 0 <= i < tile.padded by LANES:
            root = vsqrt(load(tile.weights + i))
            for j in range(columns):
                store(values + j * PITCH + i, root * load(values + j * PITCH + i))


def copy_terms(source, Py_ssize_t first, target):
    """On one thread, since it runs between calls of BLAS."""
    cdef Design design = as_design(source)
    cdef Matrix out = view(target)
    cdef Py_ssize_t start, j
    cdef Call call
    cdef Team team = begin(&call, 1)
    cdef Tile tile = new_tile(&team, &design)
    with nogil:
        for start from first <= start < first + out.rows by TILE_ROWS:
            if failed(&team):
                break
            pack(&design, &tile, start, first + out.rows)
            for j in range(design.terms):
                memcpy(entry(&out, start - first, j), tile.values + j * PITCH, tile.count * sizeof(double))
    end(&team)


cdef struct MagnitudeJob:
    const Team* team
    const Design* design
    double* extremes  # for each chunk and column: the least nonzero magnitude and the greatest
    Py_ssize_t chunk


cdef void magnitude_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef MagnitudeJob* job = <MagnitudeJob*>context
    cdef const Design* design = job.design
    cdef Team solo = alone(job.team)
    cdef Tile tile = new_tile(&solo, design)
    cdef Py_ssize_t start, i, j, stop = min(design.rows, (index + 1) * job.chunk)
    cdef double* extremes = job.extremes + 2 * index * design.width
    cdef vec least, most, size
    for start from index * job.chunk <= start < stop by TILE_ROWS:
        if stopped(&solo, design, start):
            break
        pack(design, &tile, start, stop)
        for j in range(design.width):
            least, most = splat(extremes[2 * j]), splat(extremes[2 * j + 1])
            for i from 0 <= i < tile.padded by LANES:
                size = keep(less(splat(0.0), load(tile.weights + i)), vabs(load(tile.values + j * PITCH + i)))
                least, most = vmin(least, where(less(splat(0.0), size), size, least)), vmax(most, size)
            extremes[2 * j], extremes[2 * j + 1] = min_lanes(least), max_lanes(most)
    release(&solo, NULL)


def column_magnitudes(source, int threads):
    cdef Design design = as_design(source)
    cdef Py_ssize_t chunk = chunk_rows(&design), chunks = ceil_div(design.rows, chunk)
    extremes, no_shift = np.zeros((chunks, design.width, 2)), np.zeros(design.width)
    extremes[:, :, 0] = np.inf
    design.shift = <double*>address(no_shift)
    cdef MagnitudeJob job = MagnitudeJob(NULL, &design, <double*>address(extremes), chunk)
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team = &team
    with nogil:
        run(&team, magnitude_chunk, &job, chunks, 0.5 * design.rows * design.width)
    end(&team)
    columns = extremes[:, design.intercept :]
    return np.array([columns[:, :, 0].min(axis=0), columns[:, :, 1].max(axis=0)])
