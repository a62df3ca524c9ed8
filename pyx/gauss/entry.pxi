# The ways into the Gaussian-sum engine, for replication loops and for Python.

cdef struct Smoother:
    Matrix x, y, weights, targets  # no y: a density. No targets: leave one out.
    const double* bandwidth
    double stabilizer
    int degree
    bint rough
    double* out  # log densities, or predictions column by column


cdef Problem pose(const Smoother* job) noexcept nogil:
    cdef Problem p
    memset(&p, 0, sizeof(p))
    p.x, p.y, p.weights, p.held_out = job.x, job.y, job.weights, job.targets.data == NULL
    if job.y.data == NULL:
        p.y.columns = 0
    p.targets, p.bandwidth, p.out = job.x if p.held_out else job.targets, job.bandwidth, job.out
    p.output = LOG_DENSITY if job.y.data == NULL else PREDICTION
    p.weight_order, p.response_order, p.stabilizer, p.rough = 2 * job.degree, job.degree, job.stabilizer, job.rough
    return p


cdef double squared_density_integral(const Problem* solved) noexcept nogil:
    return exp(log(solved.pair_total[0] / solved.total_weight ** 2) + solved.log_norm - solved.d * LN_2 / 2)


cdef Problem pose_arrays(
    cnp.ndarray X, cnp.ndarray y, cnp.ndarray weights, cnp.ndarray targets, cnp.ndarray bandwidth, int degree
):
    cdef Smoother job
    memset(&job, 0, sizeof(job))
    job.x, job.y, job.weights, job.targets = view(X), view(y), view(weights), view(targets)
    job.bandwidth, job.degree = <double*>address(bandwidth), degree
    return pose(&job)


cdef double run_problem(Problem* p, bint integrate, int threads, progress) except? -1:
    cdef Call call
    cdef Team team = begin(&call, threads)
    cdef double integral = 0, pair_total = NAN
    call.progress = NULL if progress is None else <PyObject*>progress
    p.pair_total = &pair_total if integrate else NULL
    with nogil:
        solve(&team, p)
        if integrate and not failed(&team):
            integral = squared_density_integral(p)
    end(&team)
    return integral


def kernel_density(
    X, weights, targets, labels, Py_ssize_t folds, bandwidth, bint integrate, int threads, progress
):
    cdef Problem p = pose_arrays(X, None, weights, targets, bandwidth, 0)
    cdef cnp.ndarray log_density = new_vector(p.targets.rows)
    p.labels, p.folds, p.out = <int32_t*>address(labels), folds, <double*>address(log_density)
    integral = run_problem(&p, integrate, threads, progress)
    return log_density, integral, p.fingerprint


def kernel_regression(
    X, y, weights, targets, labels, Py_ssize_t folds, bandwidth, double stabilizer, int degree, int threads, progress,
    bint rotated=False, wanted=None,
):
    cdef Problem p = pose_arrays(X, y, weights, targets, bandwidth, degree)
    cdef cnp.ndarray predictions = new_like(p.targets.rows, y)
    cdef cnp.ndarray residuals = new_like(p.targets.rows, y) if targets is None else None
    p.labels, p.folds, p.stabilizer = <int32_t*>address(labels), folds, stabilizer
    p.out, p.residuals = <double*>address(predictions), <double*>address(residuals)
    flags = None if wanted is None else np.append(wanted, np.zeros(16, bool))  # they are read by words
    p.rotated, p.wanted = rotated, <uint8_t*>address(flags)
    run_problem(&p, False, threads, progress)
    return predictions, residuals, p.fingerprint


def rotate(cnp.ndarray X, cnp.ndarray origin, cnp.ndarray axes):
    cdef Matrix x = view(X), start = view(origin), directions = view(axes)
    cdef cnp.ndarray result = new_columns(x.rows, directions.rows)
    cdef double* out = <double*>address(result)
    cdef Py_ssize_t i, k, a
    cdef Wide total, offset
    cdef Lanes rows
    with nogil:
        for i from 0 <= i < x.rows by LANES:
            rows = lanes_from(i, NULL, x.rows)
            for k in range(directions.rows):
                total = widen(splat(0.0))
                for a in range(x.columns):
                    offset = exact_sum(fetch(&x, a, rows), splat(-entry(&start, a, 0)[0]))
                    total = wide_sum(total, wide_product(offset, widen(splat(entry(&directions, k, a)[0]))))
                put(out + k * x.rows, rows, total.high)
    return result


def fingerprint(X, y, weights, int threads):
    bandwidth = np.ones(X.shape[1])
    cdef Problem p = pose_arrays(X, y, weights, None, bandwidth, 0)
    cdef Call call
    cdef Team team = begin(&call, threads)
    with nogil:
        survey(&team, &p)
    end(&team)
    return p.fingerprint


def gaussian_sums(X, values, weights, bandwidth, int order, int threads):
    cdef Problem p = pose_arrays(X, values, weights, None, bandwidth, 0)
    cdef Py_ssize_t terms = count_terms(p.x.columns, order), channels = 1 + p.y.columns
    cdef cnp.ndarray sums = new_columns(p.x.rows, channels * terms)
    p.output, p.weight_order, p.response_order, p.out = SUMS, order, order, <double*>address(sums)
    run_problem(&p, False, threads, None)
    return sums.reshape(p.x.rows, terms, channels, order="F").transpose(0, 2, 1)


def line_nodes(X, values, weights, bandwidth, double most_boxes, int threads):
    cdef Problem p = pose_arrays(X, values, weights, None, bandwidth, 0)
    cdef Line line
    cdef Call call
    cdef Team team = begin(&call, threads)
    cdef Py_ssize_t c
    cdef bint fits = False
    cdef cnp.ndarray nodes = None
    try:
        with nogil:
            survey(&team, &p)
            if not failed(&team):
                fits = lay_line(&line, &p, p.low[0], p.high[0], most_boxes)
            if fits:
                spread_line(&team, &line)
        if fits and not failed(&team):
            nodes = new_columns(line.step, p.channels)
            memcpy(address(nodes), line.nodes, line.step * p.channels * sizeof(double))
            for c in range(p.channels):
                nodes[:, c] /= p.unit[c]
    finally:
        end(&team)
    return nodes
