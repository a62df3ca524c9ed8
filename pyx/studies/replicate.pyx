# The replication loop: draw, cross-validate, take the true risk.

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, NAN

from loocore.native.common.arrays cimport address, new_vector, view
from loocore.native.common.folds cimport bitgen_t
from loocore.native.common.matrix cimport Matrix, dense, entry, row_range
from loocore.native.common.scores cimport PLAIN, Score, average, score_of
from loocore.native.common.simd cimport LANES, ceil_div, keep, less, load, splat, store, sum_lanes, vabs, vec
from loocore.native.common.team cimport Call, Team, alone, begin, doubles, end, poll, release, run, zeros
from loocore.native.studies.learners cimport (
    DENSITY, MEAN, Learner, Outcome, learn, learn_truncated, predict_at, read_learner, response_of, subtract_from,
    truncate_to,
)
from loocore.native.studies.sampling cimport (
    STREAM_ROWS, Recipe, Sample, coordinates, draw, fill_from, padded_rows, read_recipe, sample_in, state_rows,
    stream_addresses,
)
from loocore.native.studies.table cimport Table, look_up, read_table

cnp.import_array()

cpdef enum RiskKind:
    COEFFICIENTS = 0  # hand back the fit's coefficients, for a closed form
    AT_NODES = 1  # the weighted sum over nodes of score(d) + table(|d|), where d is the fit minus the truth
    OVER_SAMPLE = 2  # the sample mean of table(x)
    TEST_SETS = 3  # the mean score of fresh samples

cdef enum:
    TEST_SET_COUNT = 10
    TASKS_PER_THREAD = 4  # for given states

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
    const double* states  # if not NULL, the samples come from these and there are no streams
    Table normal_cdf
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


cdef double test_score(
    Team* team, const Replications* job, const Sample* sample, const Sample* test, const double* fit, double* values
) noexcept nogil:
    """The mean score of fresh samples, as many at a time as `test` has room for."""
    cdef const double* truth = response_of(&job.learner, test)
    cdef Py_ssize_t start, rows = test.x.rows, rounds = TEST_SET_COUNT * job.rows // rows
    cdef Sample part = test[0]
    cdef double total = 0
    for _ in range(rounds):
        for start from 0 <= start < rows by job.rows:
            part.x, part.y = row_range(test.x, start, job.rows), row_range(test.y, start, job.rows)
            draw(team, &part)
        if job.learner.level < INFINITY and job.learner.kind != MEAN:  # whose x is the response
            truncate_to(job.learner.level, test.x, test.x)
        predict_at(team, &job.learner, sample, fit, test.x, values)
        if truth != NULL:
            subtract_from(truth, values, rows)
        total += mean_of(team, values, rows, job.score)
    return total / rounds


cdef double exact_score(Team* team, const Replications* job, const Sample* sample, const Outcome* out) noexcept nogil:
    cdef Py_ssize_t i
    if job.kind != OVER_SAMPLE:
        return sum_over_nodes(job, out.at_nodes)
    for i from 0 <= i < job.rows by LANES:
        store(out.held + i, look_up(&job.table, load(sample.x.data + i)))
    return mean_of(team, out.held, job.rows, PLAIN)


cdef inline Sample new_sample(Team* team, const Recipe* recipe, bitgen_t** streams, Py_ssize_t rows) noexcept nogil:
    return sample_in(doubles(team, padded_rows(rows) * coordinates(recipe)), recipe, streams, rows)


cdef void replicate_block(Team* team, const Replications* job, Py_ssize_t block) noexcept nogil:
    cdef void** mark = team.newest
    cdef Py_ssize_t number, n = job.rows, first = block * job.block - job.skipped
    cdef Py_ssize_t stream = block * ceil_div(n, STREAM_ROWS)
    cdef Sample sample = new_sample(team, &job.recipe, job.streams + stream if job.states == NULL else NULL, n)
    cdef Sample training = sample, test = sample
    cdef bint trusted, truncates = job.learner.level < INFINITY
    cdef double score
    if truncates:
        training = new_sample(team, &job.recipe, NULL, n)
    if job.kind == TEST_SETS:
        number = TEST_SET_COUNT if TEST_SET_COUNT * n * job.recipe.columns <= STREAM_ROWS else 1
        test = new_sample(team, &job.recipe, job.test_streams + stream, number * n)
    cdef Outcome out = Outcome(
        zeros(team, padded_rows(n) + padded_rows(test.x.rows)), NULL, 0.0,
        job.nodes.points, zeros(team, padded_rows(job.nodes.points.rows)),
    )
    for number in range(max(first, 0), min(first + job.block, job.count)):
        if poll(team):
            break
        if job.states == NULL:
            draw(team, &sample)
        else:
            fill_from(&sample, job.states + number * coordinates(&job.recipe) * state_rows(n), &job.normal_cdf)
        out.fit = entry(&job.coefficients, number, 0)
        if truncates:
            trusted = learn_truncated(team, &job.learner, &sample, &training, &out)
        else:
            trusted = learn(team, &job.learner, &sample, &out)
        job.estimates[number] = out.offset + job.factor * mean_of(team, out.held, n, job.score) if trusted else NAN
        if job.kind == TEST_SETS:
            score = test_score(team, job, &training, &test, out.fit, out.held)
        else:
            score = exact_score(team, job, &training, &out)
        job.risks[number] = out.offset + job.factor * score
    release(team, mark)


cdef void replicate_alone(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef const Replications* job = <Replications*>context
    cdef Team solo = alone(job.team)
    replicate_block(&solo, job, block)


cdef inline double work_of_one(const Replications* job) noexcept nogil:
    """In nanoseconds, roughly."""
    return (300.0 if job.learner.kind < DENSITY else 3000.0) + 5.0 * (job.rows + job.nodes.points.rows)


cdef cnp.ndarray zero_padded(values):
    if values is None:
        return None
    padded = np.zeros((len(values) + LANES, *values.shape[1:]), order="F")[:len(values)]
    padded[:] = values
    return padded


cdef class Replicator:
    """Replications of one size. Each method returns their estimates, risks and coefficients."""

    cdef Replications job
    cdef tuple kept  # what `job` points into

    def __init__(self, recipe, form, loss, scoring, Py_ssize_t rows, folds):
        cdef cnp.ndarray points = zero_padded(scoring.points), weights = zero_padded(scoring.weights)
        cdef cnp.ndarray truth = zero_padded(scoring.truth)
        cdef cnp.ndarray bandwidth = np.full(recipe.columns, form.bandwidth, np.float64)
        cdef Replications* job = &self.job
        self.kept = recipe, scoring, folds, points, weights, truth, bandwidth
        job.recipe, job.learner = read_recipe(recipe), read_learner(form, bandwidth, loss.name == "ise", folds)
        job.score, job.factor, job.kind, job.table = loss.score, loss.factor, scoring.kind, read_table(scoring.table)
        job.nodes = Quadrature(view(points), <double*>address(weights), <double*>address(truth))
        job.rows = rows

    def draw(
        self, Py_ssize_t block, Py_ssize_t skipped, Py_ssize_t count, list generators, list test_generators, int threads
    ):
        cdef cnp.ndarray streams = stream_addresses(generators), test_streams = stream_addresses(test_generators)
        cdef Replications job = self.job
        job.count, job.block, job.skipped = count, block, skipped
        job.streams, job.test_streams = <bitgen_t**>address(streams), <bitgen_t**>address(test_streams)
        return replicate(&job, threads)

    def measure(self, cnp.ndarray states, normal_cdf, int threads):
        cdef Replications job = self.job
        job.states, job.normal_cdf, job.count = <double*>address(states), read_table(normal_cdf), len(states)
        job.block = ceil_div(job.count, TASKS_PER_THREAD * threads)
        return replicate(&job, threads)


cdef tuple replicate(Replications* job, int threads):
    cdef cnp.ndarray estimates = new_vector(job.count), risks = new_vector(job.count)
    cdef cnp.ndarray coefficients = np.zeros((job.count, job.recipe.columns + 1))
    cdef Py_ssize_t index, blocks = ceil_div(job.skipped + job.count, job.block)
    job.estimates, job.risks = <double*>address(estimates), <double*>address(risks)
    job.coefficients = view(coefficients)
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team = &team
    with nogil:
        # Huge or few samples take turns, and the threads share each one.
        if job.rows > STREAM_ROWS or blocks == 1 or (job.block < 8 and blocks < threads):
            for index in range(blocks):
                replicate_block(&team, job, index)
        else:
            run(&team, replicate_alone, job, blocks, job.count * work_of_one(job))
    end(&team)
    return estimates, risks, coefficients
