# Sums over parts of the sources, to be added or subtracted with their error bounds.
#
# A target's "record" is what `put_bounded_sums` writes: its terms, their exponent and the bounds.

from libc.math cimport fabs

from loocore.native.common.matrix cimport Matrix, by_columns, entry, lanes_from, put
from loocore.native.common.simd cimport (
    LANES, ceil_div, equal, first_lanes, keep, load, splat, store, vec, vexp, vmax, where,
)
from loocore.native.common.team cimport Team, doubles, failed, run, zeros
from loocore.native.gauss.exclusion cimport hide_no_other_rows
from loocore.native.gauss.finishers.sums cimport bound_columns
from loocore.native.gauss.problem cimport BOUNDED_SUMS, SCAN_BLOCK, Problem, first_term


cdef void copy_rows(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef const Copy* copy = <Copy*>context
    cdef const Problem* p = copy.p
    cdef Py_ssize_t i, row, a, c
    cdef double value
    for i in range(block * SCAN_BLOCK, min(p.x.rows, (block + 1) * SCAN_BLOCK)):
        row = i if copy.order == NULL else copy.order[i]
        for a in range(p.d):
            entry(&copy.whole.x, i, a)[0] = entry(&p.x, row, a)[0]
        for c in range(1, p.channels):
            value = entry(&p.y, row, c - 1)[0] * p.unit[c]
            entry(&copy.whole.y, i, copy.size_channel[c] - 1)[0] = fabs(value)
            entry(&copy.whole.y, i, c - 1)[0] = value
        if p.weights.data != NULL:
            copy.whole.weights.data[i] = p.weights.data[row]


cdef Matrix new_matrix(Team* team, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    """With a vector of zeros beyond each end."""
    cdef double* memory = doubles(team, rows * columns + 2 * LANES) if columns else NULL
    if memory == NULL:
        return by_columns(NULL, rows, columns, rows)
    store(memory, splat(0.0))
    store(memory + LANES + rows * columns, splat(0.0))
    return by_columns(memory + LANES, rows, columns, rows)


cdef void copy_problem(Team* team, Copy* copy, const Problem* p, const Py_ssize_t* order) noexcept nogil:
    """Pose the records of leaving out one row at a time."""
    cdef Py_ssize_t c, n = p.x.rows, channels = p.channels
    cdef Problem* whole = &copy.whole
    copy.p, copy.order, copy.size_channel = p, order, <Py_ssize_t*>zeros(team, p.channels)
    whole[0] = p[0]
    if failed(team):
        return
    for c in range(p.channels):
        copy.size_channel[c] = c
        if p.cancels[c]:
            copy.size_channel[c] = channels
            channels += 1
    hide_no_other_rows(&whole.exclusion)
    whole.output, whole.pair_total, whole.given_bandwidth = BOUNDED_SUMS, NULL, p.bandwidth
    whole.channels, whole.terms = channels, first_term(p, channels)
    copy.columns = whole.terms + bound_columns(p)
    whole.x = whole.targets = new_matrix(team, n, p.d)
    whole.y, whole.weights = new_matrix(team, n, channels - 1), new_matrix(team, n, p.weights.data != NULL)
    whole.out = new_matrix(team, n, copy.columns).data
    run(team, copy_rows, copy, ceil_div(n, SCAN_BLOCK), 2.0 * n * (p.d + channels))


cdef inline vec fetch_lanes(const double* values, Py_ssize_t lanes) noexcept nogil:
    return keep(first_lanes(lanes), load(values))


cdef void add_sums(
    const Copy* copy, double* total, Py_ssize_t n, const double* part, Py_ssize_t count, Py_ssize_t lanes
) noexcept nogil:
    """Add a vector of records in a table of `count` rows to one in a table of `n`. Zeros are an empty record."""
    cdef Py_ssize_t k, terms = copy.whole.terms
    cdef const double* records[2]
    cdef Py_ssize_t[2] steps = [n, count]
    cdef vec[2] exponents, factors, weights
    cdef vec value, worst = splat(0.0)
    cdef int side
    records[0], records[1] = total, part
    for side in range(2):
        weights[side] = fetch_lanes(records[side], lanes)
        exponents[side] = fetch_lanes(records[side] + terms * steps[side], lanes)
        exponents[side] = where(equal(weights[side], splat(0.0)), splat(-1e300), exponents[side])
    cdef vec exponent = vmax(exponents[0], exponents[1])
    for side in range(2):
        factors[side] = vexp(exponents[side] - exponent)
        weights[side] = weights[side] * factors[side]
        # An exponent is rounded, and a part that underflows beside the other is below the promised accuracy.
        value = fetch_lanes(records[side] + (terms + 1) * steps[side], lanes) - 1e-15 * exponents[side]
        worst = vmax(worst, keep(~equal(weights[side], splat(0.0)), value))
    for k in range(copy.columns):
        if k == terms + 2:  # reaches are means
            value = weights[0] + weights[1]
            for side in range(2):
                factors[side] = keep(~equal(value, splat(0.0)), weights[side] / value)
        value = factors[0] * fetch_lanes(total + k * n, lanes) + factors[1] * fetch_lanes(part + k * count, lanes)
        put(total + k * n, lanes_from(0, NULL, lanes), exponent if k == terms else worst if k == terms + 1 else value)
