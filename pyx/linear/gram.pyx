# Least squares by the Gram matrix, and whether to trust it.
#
# A Gram matrix here has a row for each column of the design and a column for each term: X'X in the lower
# triangle, then Y'X. After its padded rows come the responses' sums of squares. With weights, the terms'
# unweighted sums of squares and the total weight follow.

import numpy as np

cimport numpy as cnp
from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from loocore.native.common.arrays cimport address, view
from loocore.native.common.matrix cimport Matrix, dense, entry
from loocore.native.common.scores cimport PLAIN, sum_scores
from loocore.native.common.simd cimport LANES, add_multiple, ceil_div, keep, less, load, splat, sum_lanes, vec
from loocore.native.common.team cimport Call, Team, alone, begin, doubles, end, failed, poll, release, run
from loocore.native.linear.design cimport (
    PITCH, TILE_ROWS, Design, Tile, as_design, chunk_rows, new_tile, pack, stopped, weigh,
)
from loocore.native.linear.products cimport add_cross_products, dot

cnp.import_array()

cdef struct GramJob:
    const Team* team
    const Design* design
    Matrix gram  # of the first chunk; the others follow
    Py_ssize_t chunk


cdef inline double* plain_squares(const Matrix* gram) noexcept nogil:
    return response_squares(gram) + gram.rows - gram.columns


cdef void add_plain_squares(const Tile* tile, Py_ssize_t terms, double* sums) noexcept nogil:
    """Of the rows that have weight."""
    cdef Py_ssize_t i, j
    cdef vec total, v
    for j in range(terms):
        total = splat(0.0)
        for i from 0 <= i < tile.padded by LANES:
            v = keep(less(splat(0.0), load(tile.weights + i)), load(tile.values + j * PITCH + i))
            total += v * v
        sums[j] += sum_lanes(total)
    sums[terms] += sum_scores(tile.weights, NULL, tile.padded, PLAIN)


cdef bint has_remote_rows(const Matrix* gram) noexcept nogil:
    """Whether light rows lie so far out that they would magnify the heavy rows' rounding in the slope."""
    cdef const double* squares = plain_squares(gram)
    cdef Py_ssize_t j
    for j in range(gram.columns):
        if squares[j] * squares[gram.columns] > MAX_REMOTENESS * entry(gram, j, j)[0]:
            return True
    return False


cdef void gram_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef GramJob* job = <GramJob*>context
    cdef const Design* design = job.design
    cdef Team solo = alone(job.team)
    cdef Tile tile = new_tile(&solo, design)
    cdef Matrix gram = job.gram
    cdef Py_ssize_t start, j, size = gram_size(design.terms, design.width)
    cdef Py_ssize_t stop = min(design.rows, (index + 1) * job.chunk)
    cdef const double* y
    gram.data += index * size
    memset(gram.data, 0, size * sizeof(double))
    for start from index * job.chunk <= start < stop by TILE_ROWS:
        if stopped(&solo, design, start):
            break
        pack(design, &tile, start, stop)
        if design.weights.data != NULL:
            add_plain_squares(&tile, design.terms, plain_squares(&gram))
        weigh(design, &tile, tile.values, design.width)
        add_cross_products(&tile, tile.values, gram)
        for j in range(design.Y.columns):
            y = tile.values + (design.terms + j) * PITCH
            response_squares(&gram)[j] += dot(y, y, tile.padded)
    release(&solo, NULL)


cdef Matrix gram_of(Team* team, const Design* design) noexcept nogil:
    cdef Py_ssize_t index, chunk = chunk_rows(design), chunks = ceil_div(design.rows, chunk)
    cdef Py_ssize_t size = gram_size(design.terms, design.width)
    cdef Matrix gram = gram_at(doubles(team, chunks * size), design.terms, design.width)
    cdef GramJob job = GramJob(team, design, gram, chunk)
    run(team, gram_chunk, &job, chunks, pass_work(design))
    if not failed(team):
        for index in range(1, chunks):
            add_multiple(gram.data, 1.0, gram.data + index * size, size)
    return gram


cdef bint solve_gram(
    const Team* team, Matrix gram, const double* sizes, Py_ssize_t first, double* solution
) noexcept nogil:
    """Overwrite `gram` with its Cholesky factor L. `solution` gets the rows of 1 / L, then the coefficients.

    `sizes` are the magnitudes at which the diagonal was rounded. The result is trusted if no term from
    `first` on inflates that error much.
    """
    cdef Py_ssize_t i, j, terms = gram.columns
    cdef double* row
    cdef double* solved
    cdef double pivot, inflation
    memset(solution, 0, gram.rows * terms * sizeof(double))
    for j in range(gram.rows):
        if j & 63 == 63 and poll(team):
            return False
        row, solved = entry(&gram, j, 0), solution + j * terms
        for i in range(min(j, terms)):
            row[i] = (row[i] - dot(row, entry(&gram, i, 0), i)) * solution[i * terms + i]
        for i in range(min(j, terms)):
            add_multiple(solved, row[i], solution + i * terms, i + 1)
        if j < terms:
            pivot = row[j] - dot(row, row, j)
            if not (in_range(sizes[j]) and pivot * MAX_INFLATION > sizes[j]):
                return False
            row[j] = sqrt(pivot)
            solved[j] = pivot = 1 / row[j]
            for i in range(j):
                solved[i] *= -pivot
    for i in range(first, terms):
        inflation = 0
        for j in range(i, terms):
            inflation += solution[j * terms + i] * solution[j * terms + i]
        if not inflation * sizes[i] < MAX_INFLATION:
            return False
    return True


cdef bint find_spread(const Matrix* gram, bint intercept, Spread* spread) noexcept nogil:
    """Return whether the Gram matrix holds the responses accurately."""
    cdef Py_ssize_t j
    cdef double squares, centred, total
    spread.share = 1 / gram.data[0] if intercept else 0
    for j in range(gram.rows - gram.columns):
        squares, total = response_squares(gram)[j], entry(gram, gram.columns + j, 0)[0]
        spread.centre[j] = total * spread.share
        centred = squares - total * spread.centre[j]
        if not (in_range(squares) and centred * MAX_INFLATION > squares):
            return False
        spread.scale[j] = 1 / sqrt(centred)
    return True


cdef bint fit_gram(Team* team, const Design* design, double alpha, Fit* fit) noexcept nogil:
    """Fit ridge regression in the team's scratch memory, and return whether to trust the result."""
    cdef Py_ssize_t j, terms = design.terms, responses = design.Y.columns
    cdef Matrix gram = gram_of(team, design)
    cdef double* sizes = doubles(team, terms + 2 * responses + design.width * terms)
    fit.spread = Spread(sizes + terms, sizes + terms + responses, 0)
    fit.factor, fit.triangular = gram, True
    fit.solution = dense(sizes + terms + 2 * responses, design.width, terms)
    if failed(team) or has_remote_rows(&gram) or not find_spread(&gram, design.intercept, &fit.spread):
        return False
    for j in range(terms):
        if j >= design.intercept:
            entry(&gram, j, j)[0] += alpha
        sizes[j] = entry(&gram, j, j)[0]
    return solve_gram(team, gram, sizes, design.intercept, fit.solution.data)


cdef void copy_lower(Matrix source, Matrix target) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(source.rows):
        for i in range(min(j + 1, source.columns)):
            entry(&target, j, i)[0] = entry(&source, j, i)[0]


def gram_matrix(source, int threads):
    cdef Design design = as_design(source)
    lower = np.zeros((design.width, design.terms))
    centre, scale = np.zeros((2, design.Y.columns))
    cdef Matrix gram, target = view(lower)
    cdef Spread spread = Spread(<double*>address(centre), <double*>address(scale), 0)
    cdef bint trusted = False
    cdef Call call
    cdef Team team = begin(&call, threads)
    with nogil:
        gram = gram_of(&team, &design)
        if not failed(&team):
            copy_lower(gram, target)
            trusted = not has_remote_rows(&gram) and find_spread(&gram, design.intercept, &spread)
    end(&team)
    return lower, (centre, scale, spread.share) if trusted else None


def gram_solution(source, double alpha, int threads):
    """The rows of 1 / L, then each response's coefficients."""
    cdef Design design = as_design(source)
    solution = np.empty((design.width, design.terms))
    cdef Matrix out = view(solution)
    cdef Fit fit
    cdef bint trusted
    cdef Call call
    cdef Team team = begin(&call, threads)
    with nogil:
        trusted = fit_gram(&team, &design, alpha, &fit)
        if trusted:
            memcpy(out.data, fit.solution.data, out.rows * out.columns * sizeof(double))
    end(&team)
    return solution if trusted else None
