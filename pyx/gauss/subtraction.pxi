# Any number of folds in linear time: a row's sums over all other rows, less those over its own fold.

cdef struct Subtraction:
    const Team* team
    const Problem* p
    Problem whole  # the rows in fold order; each response that can cancel is also there as its magnitude
    Py_ssize_t* size_channel  # for each channel of `p`, the one of `whole` that holds its magnitude
    Py_ssize_t* order
    Py_ssize_t* starts
    Py_ssize_t batch
    uint8_t* pending

cdef enum:
    LARGE_FOLD = 1 << 17  # rows, above which the whole team works on one fold
    WIDEST_GAP = 600  # between the exponents of two sums; beyond it their ratio could overflow


cdef void gather_by_fold(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef const Subtraction* job = <Subtraction*>context
    cdef const Problem* p = job.p
    cdef Py_ssize_t i, a, c
    cdef double value
    for i in range(block * SCAN_BLOCK, min(p.x.rows, (block + 1) * SCAN_BLOCK)):
        for a in range(p.d):
            entry(&job.whole.x, i, a)[0] = entry(&p.x, job.order[i], a)[0]
        for c in range(1, p.channels):
            value = entry(&p.y, job.order[i], c - 1)[0] * p.unit[c]
            entry(&job.whole.y, i, job.size_channel[c] - 1)[0] = fabs(value)
            entry(&job.whole.y, i, c - 1)[0] = value
        if p.weights.data != NULL:
            job.whole.weights.data[i] = p.weights.data[job.order[i]]


cdef Matrix new_matrix(Team* team, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    cdef Matrix m = dense(doubles(team, rows * columns + LANES) if columns else NULL, rows, columns)
    m.row_step, m.column_step = 1, rows
    return m


cdef inline vec subtract_sums(
    const Subtraction* job, Tally* t, const double* whole, Py_ssize_t n, const double* own, Py_ssize_t count
) noexcept nogil:
    """From two outputs of `put_bounded_sums`, of `n` and `count` rows. Returns the exponent."""
    cdef const Problem* p = job.p
    cdef Py_ssize_t k, c, a, terms = job.whole.terms
    cdef vec exponent = load(whole + terms * n), own_exponent = load(own + terms * count)
    cdef vec gap = own_exponent - exponent, slop = -1e-15 * (exponent + own_exponent)  # the gap's rounding
    cdef vec factor = vexp(vmin(gap, splat(WIDEST_GAP))), all_rows, own_rows, all_error, own_error, first, second
    cdef vec factor_error = vexp(vmin(gap + slop, splat(WIDEST_GAP))) * vmin(slop, splat(1.0))
    cdef bits clamped = less(splat(WIDEST_GAP), gap + slop)
    for k in range(p.terms):
        t.sums[k] = load(whole + k * n) - factor * load(own + k * count)
    for c in reversed(range(p.channels)):
        k = first_term(&job.whole, job.size_channel[c])
        all_rows, own_rows = vabs(load(whole + k * n)), vabs(load(own + k * count))
        all_error = all_rows * load(whole + (terms + 1) * n)
        own_error = own_rows * (factor * load(own + (terms + 1) * count) + factor_error)
        t.size[c], t.error[c] = all_rows - factor * own_rows, where(clamped, splat(INFINITY), all_error + own_error)
    for a in range(p.d if p.weight_order else 0):
        k = terms + 2 + 2 * a
        first = all_error * load(whole + k * n) + own_error * load(own + k * count)
        second = all_error * load(whole + (k + 1) * n) + own_error * load(own + (k + 1) * count)
        t.offset[a], t.reach[a] = splat(0.0), first / t.error[0]
        t.span[a] = keep(less(splat(0.0), first), second / first)
    return exponent


cdef void subtract_fold(Team* team, const Subtraction* job, Py_ssize_t fold, int thread) noexcept nogil:
    cdef const Problem* p = job.p
    cdef Py_ssize_t i, start = job.starts[fold], count = job.starts[fold + 1] - start
    cdef void** mark = team.newest
    cdef Problem own = job.whole
    cdef Tally t = tally_of(p, thread)
    cdef int32_t[LANES] rows
    cdef vec exponent
    cdef int redo, j
    own.x = own.targets = row_range(own.x, start, count)
    own.y, own.weights = row_range(own.y, start, count), row_range(own.weights, start, count)
    own.out = zeros(team, count * (job.whole.terms + bound_columns(p)) + LANES)
    if count > 1 and not failed(team):
        solve(team, &own)
    for i from 0 <= i < (0 if failed(team) else count) by LANES:
        exponent = subtract_sums(job, &t, job.whole.out + start + i, p.x.rows, own.out + i, count)
        for j in range(LANES):
            rows[j] = job.order[start + min(i + j, count - 1)]
        redo = finish(p, &t, lanes_from(0, rows, count - i), exponent, True)
        for j in range(LANES if redo else 0):
            job.pending[rows[j]] |= redo >> j & 1
    release(team, mark)


cdef void subtract_small_folds(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Subtraction* job = <Subtraction*>context
    cdef Team solo = alone(job.team)
    cdef Py_ssize_t fold
    for fold in range(index * job.batch, min(job.p.folds, (index + 1) * job.batch)):
        if job.starts[fold + 1] - job.starts[fold] <= LARGE_FOLD and not failed(&solo):
            subtract_fold(&solo, job, fold, thread)


cdef uint8_t* subtract_folds(Team* team, const Problem* p) noexcept nogil:
    """Write every row's output, and return flags for those whose own fold was too much of the whole."""
    cdef Subtraction job
    cdef Py_ssize_t c, fold, n = p.x.rows, channels = p.channels
    job.team, job.p, job.pending, job.batch = team, p, new_flags(team, n + 8), ceil_div(4096 * p.folds, n)
    cdef void** mark = team.newest
    job.order = <Py_ssize_t*>zeros(team, n + p.folds + 2 + p.channels)
    if failed(team):
        return NULL
    job.starts, job.size_channel = job.order + n, job.order + n + p.folds + 2
    order_by_label(p.labels, n, p.folds, job.order, job.starts)
    for c in range(p.channels):
        job.size_channel[c], channels = channels if p.cancels[c] else c, channels + p.cancels[c]
    job.whole = p[0]
    job.whole.labels, job.whole.output, job.whole.pair_total = NULL, BOUNDED_SUMS, NULL
    job.whole.x = job.whole.targets = new_matrix(team, n, p.d)
    job.whole.y, job.whole.weights = new_matrix(team, n, channels - 1), new_matrix(team, n, p.weights.data != NULL)
    job.whole.out = new_matrix(team, n, first_term(p, channels) + bound_columns(p)).data
    run(team, gather_by_fold, &job, ceil_div(n, SCAN_BLOCK), 2.0 * n * (p.d + channels))
    if not failed(team):
        solve(team, &job.whole)
    run(team, subtract_small_folds, &job, ceil_div(p.folds, job.batch), 10.0 * n * p.terms)
    for fold in range(p.folds):
        if job.starts[fold + 1] - job.starts[fold] > LARGE_FOLD and not failed(team):
            subtract_fold(team, &job, fold, 0)
    release(team, mark)
    return job.pending
