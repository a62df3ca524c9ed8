# Passes over the sparse columns of a design. docs/linear.md has the algebra that they serve.
#
# A cell is a pair of an absorbed level and another sparse column that share a row.

import numpy as np

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from loocore.native.common.arrays cimport address, new_vector, view
from loocore.native.common.matrix cimport Matrix, entry
from loocore.native.common.simd cimport LANES, add_multiple, ceil_div, load, round_up, splat, store, transpose, vec
from loocore.native.common.team cimport (
    Call, Team, alone, begin, doubles, end, failed, poll, prefetch, release, run,
)
from loocore.native.linear.design cimport (
    PITCH, TILE_ROWS, Ahead, Design, Tile, as_design, new_tile, pack, stopped, tile_columns, weigh,
)
from loocore.native.linear.gram cimport copy_lower, gram_at, gram_size, pass_work
from loocore.native.linear.levels cimport Levels, Sparse, as_levels, as_sparse, first_entry, prefetch_row
from loocore.native.linear.products cimport add_cross_products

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
    Matrix sums, gram  # of the first chunk
    Py_ssize_t size  # from one chunk's numbers to the next's
    Py_ssize_t chunk, chunks

cdef struct GramJob:
    const Team* team
    Sparse matrix
    const double* weights
    Matrix gram
    Py_ssize_t band

cdef struct Entry:  # of the other columns. Beside an absorbed factor, their entries are all 1.
    int32_t row, column

cdef struct LevelJob:
    const Team* team
    Sparse means
    Matrix square
    const int32_t* entry_starts
    const Entry* entries
    double* forms
    double* by_row  # may be NULL

cdef struct LeverageJob:
    Levels levels
    Py_ssize_t rows, chunk
    const double* by_level
    const double* kept
    Matrix inverse
    const double* weights
    double* leverage


cdef inline void add_to(double* target, vec v) noexcept nogil:
    store(target, load(target) + v)


cdef inline void add_rows(
    const Levels* levels, const Tile* tile, Py_ssize_t i, int count, const Matrix* sums, bint has_others
) noexcept nogil:
    """Up to LANES rows. The last vector of a row of sums adds zeros to what follows it."""
    cdef Py_ssize_t j, place, row = tile.start + i
    cdef vec[LANES] block
    cdef int k
    for j from 0 <= j < sums.columns by LANES:
        for k in range(LANES):
            block[k] = splat(0.0)
            if j + k < sums.columns:
                block[k] = load(tile.values + (j + k) * PITCH + i) * load(tile.weights + i)
        transpose(block)
        for k in range(LANES):
            if k < count and (not has_others or levels.codes != NULL):
                add_to(sums.data + levels.codes[row + k] * sums.row_step + j, block[k])
            if k < count and has_others:
                for place in range(levels.others.starts[row + k], levels.others.starts[row + k + 1]):
                    add_to(
                        sums.data + (levels.count + levels.others.columns[place]) * sums.row_step + j,
                        levels.others.values[place] * block[k],
                    )


cdef void add_tile(const SumJob* job, const Tile* source, Matrix sums) noexcept nogil:
    cdef Levels levels = job.levels
    cdef Tile tile = source[0]
    cdef Py_ssize_t i, k, rows = job.design.rows
    for i from 0 <= i < tile.count by LANES:
        if levels.codes != NULL and tile.start + i + TILE_ROWS + LANES <= rows:
            for k in range(LANES):
                prefetch_row(&sums, levels.codes[tile.start + i + TILE_ROWS + k])
        if levels.others.starts == NULL and i + LANES <= tile.count:
            add_rows(&levels, &tile, i, LANES, &sums, False)
        elif levels.others.starts == NULL:
            add_rows(&levels, &tile, i, tile.count - i, &sums, False)
        else:
            add_rows(&levels, &tile, i, min(<Py_ssize_t>LANES, tile.count - i), &sums, True)


cdef void sum_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef SumJob* job = <SumJob*>context
    cdef const Design* design = job.design
    cdef Team solo = alone(job.team)
    cdef Tile tile = new_tile(&solo, design)
    cdef Py_ssize_t start, stop = min(design.rows, (index + 1) * job.chunk)
    cdef Matrix sums = job.sums, gram = job.gram
    sums.data += index * job.size
    gram.data += index * job.size
    memset(sums.data, 0, job.size * sizeof(double))
    for start from index * job.chunk <= start < stop by TILE_ROWS:
        if stopped(&solo, design, start):
            break
        pack(design, &tile, start, stop)
        add_tile(job, &tile, sums)
        weigh(design, &tile, tile.values, design.width)
        add_cross_products(&tile, tile.values, gram)
    release(&solo, NULL)


cdef void merge_chunks(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef SumJob* job = <SumJob*>context
    cdef Py_ssize_t chunk, count = min(<Py_ssize_t>CACHED_NUMBERS, job.size - index * CACHED_NUMBERS)
    cdef double* first = job.sums.data + index * CACHED_NUMBERS
    for chunk in range(1, job.chunks):
        add_multiple(first, 1.0, first + chunk * job.size, count)


def column_sums(source, int threads):
    cdef Design design = as_design(source)
    cdef Levels levels = as_levels(source.levels)
    cdef Py_ssize_t columns = levels.count + levels.others.width, chunks = 1
    cdef Py_ssize_t entries = design.rows + first_entry(&levels.others, design.rows)
    while chunks < MAX_COPIES and entries >= max(columns, <Py_ssize_t>ROWS_PER_TASK) * (4 if chunks == 1 else 64 * chunks):
        chunks *= 2
    # A row of sums that shared a vector with the next would have to wait for its store.
    cdef Py_ssize_t step = round_up(design.width, LANES) if columns * design.width < CACHED_NUMBERS else design.width
    cdef Py_ssize_t table = round_up(columns * step + LANES, 8), size = table + gram_size(design.terms, design.width)
    room = new_vector(chunks * size + 8)
    room = room[(-<Py_ssize_t>address(room) & 63) // 8:]
    cdef double* first = <double*>address(room)
    cdef SumJob job = SumJob(
        NULL, &design, levels, Matrix(first, columns, design.width, step, 1),
        gram_at(first + table, design.terms, design.width), size, ceil_div(design.rows, chunks), chunks,
    )
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team = &team
    with nogil:
        run(&team, sum_chunk, &job, chunks, pass_work(&design) + entries * (2 + 0.5 * design.width))
        run(&team, merge_chunks, &job, ceil_div(size, CACHED_NUMBERS), 0.5 * (chunks - 1) * size)
    end(&team)
    lower = np.zeros((design.width, design.terms))
    copy_lower(job.gram, view(lower))
    return room[:columns * step].reshape(columns, step)[:, :design.width], lower


cdef void sort_entries(const Levels* levels, int32_t* ends, Entry* entries) noexcept nogil:
    """By level, and then by row. `ends` must hold zeros, and gets where each level's entries end."""
    cdef Sparse others = levels.others
    cdef const int32_t* codes = levels.codes
    cdef Py_ssize_t row, level, place
    for row in range(others.rows):
        ends[codes[row] + 1] += others.starts[row + 1] - others.starts[row]
    for level in range(levels.count):
        ends[level + 1] += ends[level]
    for row in range(others.rows):
        if row + AHEAD < others.rows:
            prefetch(entries + ends[codes[row + AHEAD]])
        for place in range(others.starts[row], others.starts[row + 1]):
            entries[ends[codes[row]]] = Entry(row, others.columns[place])
            ends[codes[row]] += 1


def entries_by_level(source):
    cdef Levels levels = as_levels(source)
    ends, entries = np.zeros(levels.count + 1, np.int32), np.empty((source.others.nnz, 2), np.int32)
    cdef int32_t* first_end = <int32_t*>address(ends)
    cdef Entry* first = <Entry*>address(entries)
    with nogil:
        sort_entries(&levels, first_end, first)
    return np.r_[np.int32(0), ends[:levels.count]], entries


def level_means(source, weight_array, total_array):
    entry_starts, entry_array = source.by_level
    cdef Py_ssize_t level, at, cell, count = 0, levels = source.count
    means_array, columns_array = np.empty(len(entry_array)), np.empty(len(entry_array), np.int32)
    starts_array, latest_array = np.zeros(levels + 1, np.int32), np.full(source.others.shape[1], -1, np.int32)
    cdef const int32_t* firsts = <int32_t*>address(entry_starts)
    cdef const Entry* entries = <Entry*>address(entry_array)
    cdef const double* weights = <double*>address(weight_array)
    cdef const double* totals = <double*>address(total_array)
    cdef double* means = <double*>address(means_array)
    cdef int32_t* columns = <int32_t*>address(columns_array)
    cdef int32_t* starts = <int32_t*>address(starts_array)
    cdef int32_t* latest = <int32_t*>address(latest_array)  # each column's latest cell
    cdef Py_ssize_t is_new
    with nogil:
        for level in range(levels):
            for at in range(firsts[level], firsts[level + 1]):
                cell, means[count] = latest[entries[at].column], 0
                is_new = cell < starts[level]  # a branch on this would often be guessed wrong
                cell += (count - cell) & -is_new
                count += is_new
                latest[entries[at].column], columns[cell] = cell, entries[at].column
                means[cell] += 1.0 if weights == NULL else weights[entries[at].row]
            starts[level + 1] = count
            if totals[level] > 0:
                for cell in range(starts[level], count):
                    means[cell] /= totals[level]
    return means_array[:count], columns_array[:count], starts_array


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


cdef void gram_of_tiles(void* context, Py_ssize_t index, int thread) noexcept nogil:
    """For rows so full that it pays to make them dense. Each task has `band` rows, and a matrix of its own."""
    cdef GramJob* job = <GramJob*>context
    cdef Sparse matrix = job.matrix
    cdef Team solo = alone(job.team)
    cdef Tile tile = Tile(tile_columns(&solo, matrix.width), NULL, 0, 0, TILE_ROWS, Ahead(NULL, 0, 0))
    cdef Matrix gram = job.gram
    cdef Py_ssize_t start, row, place, stop = min(matrix.rows, (index + 1) * job.band)
    cdef double root
    gram.data += index * gram.row_step * gram.row_step
    for start from index * job.band <= start < stop by TILE_ROWS:
        if failed(&solo) or poll(&solo):
            break
        memset(tile.values, 0, matrix.width * PITCH * sizeof(double))
        for row in range(start, min(stop, start + TILE_ROWS)):
            root = 1.0 if job.weights == NULL else sqrt(job.weights[row])
            for place in range(matrix.starts[row], matrix.starts[row + 1]):
                tile.values[matrix.columns[place] * PITCH + row - start] = root * matrix.values[place]
        add_cross_products(&tile, tile.values, gram)
    release(&solo, NULL)


cdef dense_gram(Sparse matrix, const double* weights, int threads):
    cdef Py_ssize_t side = round_up(matrix.width, 4), chunks = 2 if side > 500 else 8
    grams = np.full((chunks, side, side), 0.0)
    cdef Matrix gram = gram_at(<double*>address(grams), matrix.width, matrix.width)
    cdef GramJob job = GramJob(NULL, matrix, weights, gram, round_up(ceil_div(matrix.rows, chunks), TILE_ROWS))
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team = &team
    with nogil:
        run(&team, gram_of_tiles, &job, chunks, 0.01 * matrix.rows * side * side)
    end(&team)
    lower = np.tril(grams.sum(axis=0)[:matrix.width, :matrix.width])
    return lower + np.tril(lower, -1).T


cdef double count_pairs(const Sparse* matrix) noexcept nogil:
    cdef Py_ssize_t row, size, pairs = 0
    for row in range(matrix.rows):
        size = matrix.starts[row + 1] - matrix.starts[row]
        pairs += size * size
    return pairs / 2.0


def sparse_gram(source, weights, int threads):
    cdef Sparse matrix = as_sparse(source)
    cdef double pairs = count_pairs(&matrix), bands_worth_a_scan = pairs / (4 * matrix.starts[matrix.rows] + 1)
    if pairs > (matrix.rows + 1000.0) * matrix.width * (matrix.width + 64.0) / (8 * LANES):
        return dense_gram(matrix, <double*>address(weights), threads)
    gram = np.full((matrix.width, matrix.width), 0.0)  # pages from np.zeros would fault when read and when written
    # One task adds up each sum, in the order of the rows, so the number of bands changes no bit.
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


cdef inline void add_rows_of(
    const Matrix* square, const Sparse* matrix, Py_ssize_t first, Py_ssize_t stop, double* product
) noexcept nogil:
    """The entries from `first` to `stop` times the square, a few vectors at a time."""
    cdef Py_ssize_t j, a, step = 4 * LANES
    cdef const double* line
    cdef vec[4] sums
    cdef int k
    if matrix.width < step:
        memset(product, 0, matrix.width * sizeof(double))
        for a in range(first, stop):
            add_multiple(product, matrix.values[a], entry(square, matrix.columns[a], 0), matrix.width)
        return
    for j from 0 <= j < matrix.width by step:
        j = min(j, matrix.width - step)
        for k in range(4):
            sums[k] = splat(0.0)
        for a in range(first, stop):
            line = square.data + matrix.columns[a] * square.row_step + j
            for k in range(4):
                sums[k] += matrix.values[a] * load(line + k * LANES)
        for k in range(4):
            store(product + j + k * LANES, sums[k])


cdef void level_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef LevelJob job = (<LevelJob*>context)[0]
    cdef Sparse means = job.means
    cdef Team solo = alone(job.team)
    cdef double* product = doubles(&solo, means.width)  # on the level's own columns
    cdef Py_ssize_t level, a, first, stop
    for level in range(index * TILE_ROWS, min(means.rows, (index + 1) * TILE_ROWS)):
        first, stop = means.starts[level], means.starts[level + 1]
        if poll(&solo) if stop - first > 256 else failed(&solo):
            break
        if (stop - first) * 2 * LANES > means.width:
            add_rows_of(&job.square, &means, first, stop, product)
        else:
            for a in range(first, stop):
                product[means.columns[a]] = gathered_dot(entry(&job.square, means.columns[a], 0), &means, first, stop)
        job.forms[level] = gathered_dot(product, &means, first, stop)
        if job.by_row != NULL:
            for a in range(job.entry_starts[level], job.entry_starts[level + 1]):
                if a + AHEAD < job.entry_starts[means.rows]:
                    prefetch(job.by_row + job.entries[a + AHEAD].row)
                job.by_row[job.entries[a].row] += product[job.entries[a].column]
    release(&solo, NULL)


def level_forms(source, means, square, by_row, int threads):
    entry_starts, entries = source.by_level
    forms = new_vector(source.count)
    cdef LevelJob job = LevelJob(
        NULL, as_sparse(means), view(square), <int32_t*>address(entry_starts), <Entry*>address(entries),
        <double*>address(forms), <double*>address(by_row),
    )
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team = &team
    with nogil:
        run(&team, level_chunk, &job, ceil_div(job.means.rows, TILE_ROWS), count_pairs(&job.means))
    end(&team)
    return forms


cdef void leverage_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef LeverageJob job = (<LeverageJob*>context)[0]
    cdef Sparse* others = &job.levels.others
    cdef Py_ssize_t row
    cdef double form
    for row in range(index * job.chunk, min(job.rows, (index + 1) * job.chunk)):
        form = 0 if others.starts == NULL else quadratic_form(&job.inverse, others, row)
        if job.levels.codes != NULL:
            form += job.by_level[job.levels.codes[row]]
            if others.starts != NULL:
                form -= 2 * job.kept[job.levels.codes[row]] * job.leverage[row]
        job.leverage[row] = form if job.weights == NULL else form * job.weights[row]


def sparse_leverage(source, by_level, kept, inverse, weights, leverage, int threads):
    cdef Py_ssize_t rows = len(leverage), chunk = max(ceil_div(rows, 256), 64)
    cdef LeverageJob job = LeverageJob(
        as_levels(source), rows, chunk, <double*>address(by_level), <double*>address(kept), view(inverse),
        <double*>address(weights), <double*>address(leverage),
    )
    cdef Call call
    cdef Team team = begin(&call, threads)
    with nogil:
        run(&team, leverage_chunk, &job, ceil_div(rows, chunk), rows + 2 * count_pairs(&job.levels.others))
    end(&team)
