# Direct sums over the rows that stand a few places before and after each of a vector of rows.

from libc.string cimport memset

from loocore.native.common.matrix cimport entry
from loocore.native.common.simd cimport (
    LANES, bits, first_lanes, keep, less, load, splat, store, vabs, vec, vmax, vmin, where,
)
from loocore.native.gauss.kernel cimport kernel_of
from loocore.native.gauss.problem cimport Problem, first_term, order_of, product_term
from loocore.native.gauss.routes.parts cimport Copy, add_sums

cdef extern from *:
    const double NOWHERE "1e300"  # a squared distance; finite, so that a kernel of 0 times it is 0

cdef enum:
    RUN = 64  # diagonals at a time

cdef struct Run:
    Py_ssize_t first  # the source of the first lane on the first diagonal
    int count
    vec[RUN] squares  # NOWHERE if there is no source, or one of no weight
    vec[RUN] kernels  # times the weights
    vec[3][RUN] deltas


cdef inline void measure(const Copy* copy, Py_ssize_t row, Diagonals which, Run* run) noexcept nogil:
    cdef const Problem* whole = &copy.whole
    cdef const double* x
    cdef Py_ssize_t a, source
    cdef vec target, scale, delta
    cdef bits present
    cdef int j, count = run.count
    for a in range(whole.d):
        x, target, scale = entry(&whole.x, run.first, a), load(entry(&whole.x, row, a)), splat(copy.p.scale[a])
        for j in range(count):
            delta = run.deltas[a][j] = (load(x + j) - target) * scale
            run.squares[j] = vmin(delta * delta + run.squares[j] if a else delta * delta, splat(NOWHERE))
    if whole.weights.data != NULL or run.first < which.start or run.first + count + LANES > which.stop:
        for j in range(count):
            source = run.first + j
            present = first_lanes(which.stop - source) & ~first_lanes(which.start - source)
            if whole.weights.data != NULL:
                present = present & less(splat(0.0), load(whole.weights.data + source))
            run.squares[j] = where(present, run.squares[j], splat(NOWHERE))


cdef inline void add_to(double* total, vec value) noexcept nogil:
    store(total, load(total) + value)


cdef inline vec add_channel(const Copy* copy, const Run* run, Py_ssize_t c, double* record) noexcept nogil:
    """Returns a bound on the relative error, as a kernel's rounding grows with its exponent."""
    cdef const Problem* whole = &copy.whole
    cdef double* sums = record + first_term(whole, c) * LANES
    cdef vec[RUN] products
    cdef const vec* terms = &run.kernels[0]
    cdef const double* responses
    cdef vec total = splat(0.0), blur = splat(0.0), value
    cdef Py_ssize_t a, b
    cdef int j
    if c > 0:
        responses, terms = entry(&whole.y, run.first, c - 1), &products[0]
        for j in range(run.count):
            products[j] = run.kernels[j] * load(responses + j)
    for j in range(run.count):
        total, blur = total + terms[j], blur + terms[j] * run.squares[j]
    add_to(sums, total)
    if order_of(whole, c) > 0:
        for a in range(whole.d):
            add_to(sums + (1 + a) * LANES, moment(terms, run.deltas[a], NULL, run.count))
            if order_of(whole, c) == 2:
                for b in range(a + 1):
                    value = moment(terms, run.deltas[a], run.deltas[b], run.count)
                    add_to(sums + product_term(whole.d, a, b) * LANES, value)
    if c < copy.p.channels and copy.p.cancels[c]:  # the channel of its magnitudes speaks for it
        return splat(0.0)
    return keep(less(splat(0.0), vabs(total)), 1e-15 + 3e-16 * blur / total)


cdef inline vec moment(const vec* terms, const vec* first, const vec* second, int count) noexcept nogil:
    cdef vec total = splat(0.0)
    cdef int j
    for j in range(count):
        total = total + (terms[j] * first[j] if second == NULL else terms[j] * first[j] * second[j])
    return total


cdef void record_run(const Copy* copy, Run* run, double* record) noexcept nogil:
    """Kernels are relative to the nearest source's."""
    cdef const Problem* whole = &copy.whole
    cdef double* bounds = record + whole.terms * LANES
    cdef vec least = splat(NOWHERE / 2), worst = splat(0.0), reach, total
    cdef Py_ssize_t a, c
    cdef int j
    memset(record, 0, copy.columns * LANES * sizeof(double))
    for j in range(run.count):
        least = vmin(run.squares[j], least)
    for j in range(run.count):
        run.kernels[j] = kernel_of(run.squares[j] - least)
    if whole.weights.data != NULL:
        for j in range(run.count):
            run.kernels[j] = run.kernels[j] * load(whole.weights.data + run.first + j)
    for c in range(whole.channels):
        worst = vmax(worst, add_channel(copy, run, c, record))
    store(bounds, -0.5 * least)
    store(bounds + LANES, worst)
    if whole.weight_order:
        total = vmax(load(record), splat(1e-300))
        for a in range(whole.d):
            reach = splat(0.0)
            for j in range(run.count):
                reach = reach + run.kernels[j] * vabs(run.deltas[a][j])
            store(bounds + (2 + 2 * a) * LANES, reach / total)
            store(bounds + (3 + 2 * a) * LANES, load(record + product_term(whole.d, a, a) * LANES) / total)


cdef void sum_diagonals(const Copy* copy, Py_ssize_t row, Diagonals which, double* record) noexcept nogil:
    """Write the records of the vector of rows from `row`. There must be room for as much again after them."""
    cdef double* part = record + copy.columns * LANES
    cdef Py_ssize_t[2] firsts = [row - which.furthest, row + which.nearest]
    cdef Py_ssize_t stop
    cdef Run run
    cdef int side
    memset(record, 0, copy.columns * LANES * sizeof(double))
    for side in range(2):
        stop = min(firsts[side] + which.furthest - which.nearest + 1, which.stop)
        run.first = max(firsts[side], which.start - LANES + 1)
        while run.first < stop:
            run.count = min(<Py_ssize_t>RUN, stop - run.first)
            measure(copy, row, which, &run)
            record_run(copy, &run, part)
            add_sums(copy, record, LANES, part, LANES, LANES)
            run.first += RUN
