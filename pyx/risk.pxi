# Weighted mean losses, summed in blocks so that rounding does not grow with n.

cdef enum Score:  # what is averaged; loocore.losses has the same numbers
    PLAIN = 0
    SQUARE = 1
    MAGNITUDE = 2
    EXPONENTIAL = 3

cdef enum:
    SCORE_TILE = 512
    SCORE_BLOCK = 32768

cdef struct Average:
    Matrix values, weights
    Score score
    double* partial  # for each block: the weighted sum, then the weight


cdef inline vec score_of(vec v, Score score) noexcept nogil:
    if score == SQUARE:
        return v * v
    if score == MAGNITUDE:
        return vabs(v)
    if score == EXPONENTIAL:
        return where(less(v, splat(709.0)), vexp(v), splat(INFINITY))
    return v


cdef inline double sum_scores(
    const double* values, const double* weights, Py_ssize_t count, Score score
) noexcept nogil:
    cdef vec total = splat(0.0), other = splat(0.0), w
    cdef Py_ssize_t i
    for i from 0 <= i < count by LANES:
        w = keep(first_lanes(count - i), splat(1.0)) if weights == NULL else load(weights + i)
        total, other = other, total + keep(less(splat(0.0), w), w * score_of(load(values + i), score))
    return sum_lanes(total + other)


cdef void average_block(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef Average* job = <Average*>context
    cdef double[SCORE_TILE] value_buffer, weight_buffer
    cdef const double* weights = NULL
    cdef const double* values
    cdef Py_ssize_t start, count, column, stop = min(job.values.rows, (block + 1) * SCORE_BLOCK)
    cdef double total = 0, weight = 0
    for start from block * SCORE_BLOCK <= start < stop by SCORE_TILE:
        count = min(<Py_ssize_t>SCORE_TILE, stop - start)
        if job.weights.data != NULL:
            weights = column_run(&job.weights, 0, start, count, weight_buffer, 0.0)
        weight += count if weights == NULL else sum_scores(weights, NULL, count, PLAIN)
        for column in range(job.values.columns):
            values = column_run(&job.values, column, start, count, value_buffer, 0.0)
            total += sum_scores(values, weights, count, job.score)
    job.partial[2 * block], job.partial[2 * block + 1] = total, weight


cdef double average(Team* team, Matrix values, Matrix weights, Score score) noexcept nogil:
    """The mean score over all columns. Rows of zero weight count for nothing, whatever they hold."""
    cdef Py_ssize_t block, blocks = ceil_div(values.rows, SCORE_BLOCK)
    cdef void** mark = team.newest
    cdef Average job
    cdef double total = 0, weight = 0
    job.values, job.weights, job.score, job.partial = values, weights, score, doubles(team, 2 * blocks)
    run(team, average_block, &job, blocks, 0.3 * values.rows * values.columns)
    if not failed(team):
        for block in range(blocks):
            total += job.partial[2 * block]
            weight += job.partial[2 * block + 1]
    release(team, mark)
    return total / (weight * values.columns)


def mean_score(cnp.ndarray values, cnp.ndarray weights, Score score, int threads):
    cdef Matrix v = view(values), w = view(weights)
    cdef Call call
    cdef Team team = begin(&call, threads)
    cdef double result
    with nogil:
        result = average(&team, v, w, score)
    end(&team)
    return result
