# The replication loop: draw, leave one out, take the true risk.

cdef enum RiskKind:  # loocore.studies.risks has the same numbers
    COEFFICIENTS = 0  # hand back the fit's coefficients, for a closed form
    AT_NODES = 1  # the weighted sum over nodes of score(d) + table(|d|), where d is the fit minus the truth
    OVER_SAMPLE = 2  # the sample mean of table(x)
    TEST_SETS = 3  # the mean score of fresh samples

cdef enum:
    TEST_SET_COUNT = 10

cdef struct Quadrature:
    Matrix points  # like the others, padded with zeros
    const double* weights
    const double* truth

cdef struct Replications:
    const Team* team
    Recipe recipe
    Learner learner
    Score score
    double factor
    RiskKind kind
    Quadrature nodes
    Table table
    Py_ssize_t rows, count
    Py_ssize_t block, skipped  # replications that share a stream, and those of the first block that are not wanted
    bitgen_t** streams  # block by block, one for each STREAM_ROWS rows
    bitgen_t** test_streams
    double* estimates  # NaN where the kernel does not trust its result
    double* risks
    Matrix coefficients


cdef double sum_over_nodes(const Replications* job, const double* values) noexcept nogil:
    cdef vec total = splat(0.0), d, term, w
    cdef Py_ssize_t i
    for i from 0 <= i < job.nodes.points.rows by LANES:
        d, w = load(values + i) - load(job.nodes.truth + i), load(job.nodes.weights + i)
        term = score_of(d, job.score)
        if job.table.coefficients != NULL:
            term = term + look_up(&job.table, vabs(d))
        total = total + keep(less(splat(0.0), w), w * term)
    return sum_lanes(total)


cdef inline double mean_of(Team* team, const double* values, Py_ssize_t count, Score score) noexcept nogil:
    return average(team, dense(values, count, 1), dense(NULL, 0, 0), score)


cdef double true_score(
    Team* team, const Replications* job, const Sample* sample, Sample* test, const double* fit, double* values
) noexcept nogil:
    """The mean score of the full fit under the law. `values` is scratch."""
    cdef const double* truth = response_of(&job.learner, test)
    cdef double total = 0
    cdef Py_ssize_t i
    if job.kind == AT_NODES:
        predict_at(team, &job.learner, sample, fit, job.nodes.points, values)
        return sum_over_nodes(job, values)
    if job.kind == OVER_SAMPLE:
        for i from 0 <= i < job.rows by LANES:
            store(values + i, look_up(&job.table, load(sample.x.data + i)))
        return mean_of(team, values, job.rows, PLAIN)
    for _ in range(TEST_SET_COUNT if job.kind == TEST_SETS else 0):
        draw(team, test)
        if job.learner.level < INFINITY and job.learner.kind != MEAN:  # whose x is the response
            truncate_to(job.learner.level, test.x, test.x)
        predict_at(team, &job.learner, sample, fit, test.x, values)
        if truth != NULL:
            subtract_from(truth, values, job.rows)
        total += mean_of(team, values, job.rows, job.score)
    return total / <double>TEST_SET_COUNT


cdef void replicate_block(Team* team, const Replications* job, Py_ssize_t block) noexcept nogil:
    cdef void** mark = team.newest
    cdef Py_ssize_t number, first = block * job.block - job.skipped
    cdef Py_ssize_t size = padded_rows(job.rows) * coordinates(&job.recipe)
    cdef Py_ssize_t stream = block * ceil_div(job.rows, STREAM_ROWS)
    cdef Sample sample = sample_in(doubles(team, size), &job.recipe, job.streams + stream, job.rows)
    cdef Sample training = sample, test = sample
    cdef bint trusted, truncates = job.learner.level < INFINITY
    cdef double* values = zeros(team, max(2 * padded_rows(job.rows), padded_rows(job.nodes.points.rows)))
    cdef double* fit
    cdef double offset
    if truncates:
        training = sample_in(doubles(team, size), &job.recipe, NULL, job.rows)
    if job.kind == TEST_SETS:
        test = sample_in(doubles(team, size), &job.recipe, job.test_streams + stream, job.rows)
    for number in range(max(first, 0), min(first + job.block, job.count)):
        if poll(team):
            break
        draw(team, &sample)
        fit = entry(&job.coefficients, number, 0)
        if truncates:
            trusted = truncated_leave_one_out(team, &job.learner, &sample, &training, values, fit)
        else:
            trusted = leave_one_out(team, &job.learner, &sample, values, fit)
        offset = fit[0] if job.learner.integrates else 0
        job.estimates[number] = offset + job.factor * mean_of(team, values, job.rows, job.score) if trusted else NAN
        job.risks[number] = offset + job.factor * true_score(team, job, &training, &test, fit, values)
    release(team, mark)


cdef void replicate_alone(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef const Replications* job = <Replications*>context
    cdef Team solo = alone(job.team)
    replicate_block(&solo, job, block)


cdef cnp.ndarray zero_padded(values):
    if values is None:
        return None
    padded = np.zeros((len(values) + LANES, *values.shape[1:]), order="F")[:len(values)]
    padded[:] = values
    return padded


def replicate(
    recipe, form, loss, scoring, Py_ssize_t rows, Py_ssize_t block, Py_ssize_t skipped, Py_ssize_t count,
    list generators, list test_generators, int threads,
):
    cdef cnp.ndarray streams = stream_addresses(generators), test_streams = stream_addresses(test_generators)
    cdef cnp.ndarray points = zero_padded(scoring.points), weights = zero_padded(scoring.weights)
    cdef cnp.ndarray truth = zero_padded(scoring.truth)
    cdef cnp.ndarray bandwidth = np.full(recipe.columns, form.bandwidth, np.float64)
    cdef cnp.ndarray estimates = new_vector(count), risks = new_vector(count)
    cdef cnp.ndarray coefficients = np.zeros((count, recipe.columns + 1))
    cdef Py_ssize_t index, blocks = ceil_div(skipped + count, block)
    cdef Replications job
    job.recipe, job.learner = read_recipe(recipe), read_learner(form, bandwidth, loss.name == "ise")
    job.score, job.factor, job.kind, job.table = loss.score, loss.factor, scoring.kind, read_table(scoring.table)
    job.nodes = Quadrature(view(points), <double*>address(weights), <double*>address(truth))
    job.rows, job.count, job.block, job.skipped = rows, count, block, skipped
    job.streams, job.test_streams = <bitgen_t**>address(streams), <bitgen_t**>address(test_streams)
    job.estimates, job.risks = <double*>address(estimates), <double*>address(risks)
    job.coefficients = view(coefficients)
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team = &team
    with nogil:
        # Huge or few samples take turns, and the threads share each one.
        if rows > STREAM_ROWS or blocks == 1 or (block < 8 and blocks < threads):
            for index in range(blocks):
                replicate_block(&team, &job, index)
        else:
            run(&team, replicate_alone, &job, blocks, count * (300.0 + 5.0 * (rows + job.nodes.points.rows)))
    end(&team)
    return estimates, risks, coefficients
