# Passes over the sparse columns of a design. docs/linear.md has the algebra that they serve.
#
# A cell is a pair of an absorbed level and another sparse column that share a row.

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int32_t
from libc.string cimport memset

from loocore.native.common.arrays cimport address, new_vector, view
from loocore.native.common.matrix cimport Matrix, entry
from loocore.native.common.simd cimport LANES, add_multiple, ceil_div, load, splat, store, transpose, vec
from loocore.native.common.team cimport (
    Call, Team, alone, begin, doubles, end, failed, poll, prefetch, release, run,
)
from loocore.native.linear.design cimport PITCH, TILE_ROWS, Design, Tile, as_design, new_tile, pack, stopped
from loocore.native.linear.levels cimport Levels, Sparse, as_levels, as_sparse, first_entry

cnp.import_array()

cdef enum:
    MAX_COPIES = 16  # of a table of sums, one for each task
    ROWS_PER_TASK = 4096
    CACHED_NUMBERS = 65536  # that stay in the second-level cache
    AHEAD = 16  # rows

cdef struct SumJob:
    const Team* team
    const Design* design
    Levels levels
    double* sums
    Py_ssize_t size, chunk  # of each task's sums, and of its rows

cdef struct GramJob:
    const Team* team
    Sparse matrix
    const double* weights
    Matrix gram
    Py_ssize_t band

cdef struct ProductJob:
    const Team* team
    Sparse matrix
    Matrix square
    double* products
    double* forms

cdef struct LeverageJob:
    Levels levels
    Py_ssize_t rows
    const int32_t* cells
    const double* by_level
    const double* by_cell
    Matrix inverse
    const double* weights
    double* leverage


cdef inline void add_to(double* target, vec v) noexcept nogil:
    store(target, load(target) + v)


cdef void add_tile(const Levels* source, const Tile* tile, Py_ssize_t width, double* sums) noexcept nogil:
    """The last vector of a row of sums adds zeros to the next row."""
    cdef Levels levels = source[0]
    cdef Sparse* others = &levels.others
    cdef Py_ssize_t i, j, k, row, place
    cdef vec[LANES] block
    if levels.codes != NULL:
        for row in range(tile.start, tile.start + tile.count):
            prefetch(sums + levels.codes[row] * width)
            prefetch(sums + levels.codes[row] * width + width - 1)
    for j from 0 <= j < width by LANES:
        for i from 0 <= i < tile.count by LANES:
            for k in range(LANES):
                block[k] = splat(0.0)
                if j + k < width:
                    block[k] = load(tile.values + (j + k) * PITCH + i) * load(tile.weights + i)
            transpose(block)
            for k in range(min(<Py_ssize_t>LANES, tile.count - i)):
                row = tile.start + i + k
                if levels.codes != NULL:
                    add_to(sums + levels.codes[row] * width + j, block[k])
                for place in range(first_entry(others, row), first_entry(others, row + 1)):
                    add_to(sums + (levels.count + others.columns[place]) * width + j, others.values[place] * block[k])


cdef void sum_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef SumJob* job = <SumJob*>context
    cdef Team solo = alone(job.team)
    cdef Tile tile = new_tile(&solo, job.design)
    cdef Py_ssize_t start, stop = min(job.design.rows, (index + 1) * job.chunk)
    cdef double* sums = job.sums + index * job.size
    memset(sums, 0, job.size * sizeof(double))
    for start from index * job.chunk <= start < stop by TILE_ROWS:
        if stopped(&solo, job.design, start):
            break
        pack(job.design, &tile, start, stop)
        add_tile(&job.levels, &tile, job.design.width, sums)
    release(&solo, NULL)


def column_sums(source, int threads):
    cdef Design design = as_design(source)
    cdef Levels levels = as_levels(source.levels)
    cdef Py_ssize_t columns = levels.count + levels.others.width, size = columns * design.width + LANES
    cdef Py_ssize_t index, entries = design.rows + first_entry(&levels.others, design.rows), chunks = 1
    while chunks < MAX_COPIES and entries >= max(columns, <Py_ssize_t>ROWS_PER_TASK) * (4 if chunks == 1 else 64 * chunks):
        chunks *= 2
    sums = new_vector(chunks * size)
    cdef SumJob job = SumJob(NULL, &design, levels, <double*>address(sums), size, ceil_div(design.rows, chunks))
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team = &team
    with nogil:
        run(&team, sum_chunk, &job, chunks, entries * (2 + 0.5 * design.width))
        for index in range(1, chunks):
            add_multiple(job.sums, 1.0, job.sums + index * size, size)
    end(&team)
    return sums[:size - LANES].reshape(columns, design.width)


def find_cells(source):
    cdef Levels levels = as_levels(source)
    cdef Sparse* others = &levels.others
    cdef Py_ssize_t entries = first_entry(others, others.rows), row, level, place, at, done = 0, count = 0
    ends_array, latest_array = np.zeros(levels.count + 1, np.int32), np.full(others.width, -1, np.int32)
    cells_array, columns_array = np.empty(entries, np.int32), np.empty(entries, np.int32)
    starts_array, places_array = np.zeros(levels.count + 1, np.int32), np.empty((entries, 2), np.int32)
    cdef int32_t* ends = <int32_t*>address(ends_array)
    cdef int32_t* latest = <int32_t*>address(latest_array)  # each column's latest cell
    cdef int32_t* cells = <int32_t*>address(cells_array)
    cdef int32_t* columns = <int32_t*>address(columns_array)
    cdef int32_t* starts = <int32_t*>address(starts_array)
    cdef int32_t* places = <int32_t*>address(places_array)  # the entries by level, each with its column
    cdef int32_t column
    cdef bint is_new
    with nogil:
        for row in range(others.rows):
            ends[levels.codes[row] + 1] += others.starts[row + 1] - others.starts[row]
        for level in range(levels.count):
            ends[level + 1] += ends[level]
        for row in range(others.rows):
            if row + AHEAD < others.rows:
                prefetch(places + 2 * <Py_ssize_t>ends[levels.codes[row + AHEAD]])
            level = levels.codes[row]
            for place in range(others.starts[row], others.starts[row + 1]):
                at = ends[level]
                places[2 * at], places[2 * at + 1], ends[level] = place, others.columns[place], at + 1
        for level in range(levels.count):
            for at in range(done, ends[level]):
                column = places[2 * at + 1]
                is_new = latest[column] < starts[level]  # a branch here would often be guessed wrong
                columns[count] = column
                latest[column] = count if is_new else latest[column]
                cells[places[2 * at]] = latest[column]
                count += is_new
            done, starts[level + 1] = ends[level], count
    return cells_array, columns_array[:count], starts_array


cdef void gram_band(void* context, Py_ssize_t index, int thread) noexcept nogil:
    """A pair of entries goes to one side of the diagonal or the other, by their order in the row."""
    cdef GramJob* job = <GramJob*>context
    cdef Sparse matrix = job.matrix
    cdef Py_ssize_t row, a, b, first = index * job.band, band = job.band
    cdef double* sums
    cdef double factor
    for row in range(matrix.rows):
        if row & 1023 == 1023 and poll(job.team):
            return
        for a in range(matrix.starts[row], matrix.starts[row + 1]):
            if <size_t>(matrix.columns[a] - first) < <size_t>band:
                sums = entry(&job.gram, matrix.columns[a], 0)
                factor = matrix.values[a] * (1.0 if job.weights == NULL else job.weights[row])
                for b in range(matrix.starts[row], a + 1):
                    sums[matrix.columns[b]] += factor * matrix.values[b]


cdef void fold_band(void* context, Py_ssize_t index, int thread) noexcept nogil:
    """Add the two sides of the diagonal, for LANES rows of the lower one."""
    cdef Matrix gram = (<GramJob*>context).gram
    cdef Py_ssize_t i, j
    for j in range(min(gram.rows, (index + 1) * LANES)):
        for i in range(max(j + 1, index * LANES), min(gram.rows, (index + 1) * LANES)):
            gram.data[i * gram.rows + j] += gram.data[j * gram.rows + i]
            gram.data[j * gram.rows + i] = gram.data[i * gram.rows + j]


cdef double count_pairs(const Sparse* matrix) noexcept nogil:
    cdef Py_ssize_t row, size, pairs = 0
    for row in range(matrix.rows):
        size = matrix.starts[row + 1] - matrix.starts[row]
        pairs += size * size
    return pairs / 2.0


def sparse_gram(source, weights, int threads):
    cdef Sparse matrix = as_sparse(source)
    gram = np.zeros((matrix.width, matrix.width))
    if matrix.width == 0:
        return gram
    # One task adds up each sum, in the order of the rows, so the number of bands changes no bit.
    cdef double pairs = count_pairs(&matrix), bands_worth_a_scan = pairs / (4 * matrix.starts[matrix.rows] + 1)
    cdef Py_ssize_t bands = max(2 * threads, ceil_div(matrix.width * matrix.width, CACHED_NUMBERS))
    bands = max(1, min(bands, <Py_ssize_t>bands_worth_a_scan))
    cdef GramJob job = GramJob(NULL, matrix, <double*>address(weights), view(gram), ceil_div(matrix.width, bands))
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team = &team
    with nogil:
        run(&team, gram_band, &job, bands, pairs)
        run(&team, fold_band, &job, ceil_div(matrix.width, LANES), <double>matrix.width * matrix.width)
    end(&team)
    return gram


cdef inline double gathered_dot(const double* dense, const Sparse* matrix, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """With the entries from a to b."""
    cdef double even = 0, odd = 0
    cdef Py_ssize_t place
    for place in range(a, b):
        even, odd = odd, even + dense[matrix.columns[place]] * matrix.values[place]
    return even + odd


cdef inline double quadratic_form(const Matrix* square, const Sparse* matrix, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t a, first = matrix.starts[row]
    cdef const double* line
    cdef double total = 0
    for a in range(first, matrix.starts[row + 1]):
        line = entry(square, matrix.columns[a], 0)
        total += matrix.values[a] * (2 * gathered_dot(line, matrix, first, a) + line[matrix.columns[a]] * matrix.values[a])
    return total


cdef void product_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef ProductJob* job = <ProductJob*>context
    cdef Sparse matrix = job.matrix
    cdef Team solo = alone(job.team)
    cdef double* whole = doubles(&solo, matrix.width)
    cdef Py_ssize_t row, a, first, stop
    cdef bint is_dense
    cdef double product, form
    for row in range(index * TILE_ROWS, min(matrix.rows, (index + 1) * TILE_ROWS)):
        first, stop, form = matrix.starts[row], matrix.starts[row + 1], 0
        is_dense = (stop - first) * LANES > matrix.width
        if failed(&solo) or (is_dense and matrix.width > 1000 and poll(&solo)):
            break
        if is_dense:
            memset(whole, 0, matrix.width * sizeof(double))
            for a in range(first, stop):
                add_multiple(whole, matrix.values[a], entry(&job.square, matrix.columns[a], 0), matrix.width)
        for a in range(first, stop):
            if is_dense:
                product = whole[matrix.columns[a]]
            else:
                product = gathered_dot(entry(&job.square, matrix.columns[a], 0), &matrix, first, stop)
            job.products[a] = product
            form += product * matrix.values[a]
        job.forms[row] = form
    release(&solo, NULL)


def own_products(source, square, int threads):
    cdef Sparse matrix = as_sparse(source)
    products, forms = new_vector(matrix.starts[matrix.rows]), new_vector(matrix.rows)
    cdef ProductJob job = ProductJob(NULL, matrix, view(square), <double*>address(products), <double*>address(forms))
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team = &team
    with nogil:
        run(&team, product_chunk, &job, ceil_div(matrix.rows, TILE_ROWS), count_pairs(&matrix))
    end(&team)
    return products, forms


cdef void leverage_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef LeverageJob job = (<LeverageJob*>context)[0]
    cdef Sparse* others = &job.levels.others
    cdef Py_ssize_t row, place
    cdef double form
    for row in range(index * ROWS_PER_TASK, min(job.rows, (index + 1) * ROWS_PER_TASK)):
        form = 0 if others.starts == NULL else quadratic_form(&job.inverse, others, row)
        if job.levels.codes != NULL:
            form += job.by_level[job.levels.codes[row]]
            for place in range(first_entry(others, row), first_entry(others, row + 1)):
                form -= 2 * others.values[place] * job.by_cell[job.cells[place]]
        job.leverage[row] = form if job.weights == NULL else form * job.weights[row]


def sparse_leverage(source, Py_ssize_t rows, cells, by_level, by_cell, inverse, weights, int threads):
    leverage = new_vector(rows)
    cdef LeverageJob job = LeverageJob(
        as_levels(source), rows, <int32_t*>address(cells), <double*>address(by_level), <double*>address(by_cell),
        view(inverse), <double*>address(weights), <double*>address(leverage),
    )
    cdef Call call
    cdef Team team = begin(&call, threads)
    with nogil:
        run(&team, leverage_chunk, &job, ceil_div(rows, ROWS_PER_TASK), rows + 2 * count_pairs(&job.levels.others))
    end(&team)
    return leverage
