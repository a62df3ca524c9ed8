# The ways into the engine from Python, which has checked the arguments.

import contextvars

import numpy as np

cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.math cimport NAN, fabs, fma, remainder, rint
from libc.stdint cimport int32_t, int8_t, uint8_t
from libc.string cimport memcpy

from loocore.native.common.arrays cimport address, new_columns, new_like, new_vector, view
from loocore.native.common.matrix cimport Lanes, Matrix, entry, fetch, lanes_from, put
from loocore.native.common.simd cimport LANES, splat
from loocore.native.common.team cimport Call, Team, begin, end, failed
from loocore.native.common.wide cimport Wide, exact_sum, wide_product, wide_sum, widen
from loocore.native.gauss.kernel cimport log_peak
from loocore.native.gauss.plan cimport Log, solve
from loocore.native.gauss.problem cimport SUMS, Domain, Problem, count_terms
from loocore.native.gauss.routes.line cimport lay_line
from loocore.native.gauss.routes.line_sources cimport Line, spread_line
from loocore.native.gauss.smoother cimport Smoother, pose, squared_density_integral
from loocore.native.gauss.survey cimport survey

cnp.import_array()

TRACE = contextvars.ContextVar("loocore routes", default=None)  # see loocore.smoothing.routes


cdef Problem pose_arrays(X, y, weights, targets, labels, Py_ssize_t folds, Py_ssize_t gap, bandwidth, int degree):
    cdef Smoother model = Smoother(view(X), view(y), view(weights), <double*>address(bandwidth), 0.0, degree, False)
    cdef Problem p = pose(&model, view(targets), NULL)
    p.exclusion.gap = gap
    if labels is not None:
        p.exclusion.labels, p.exclusion.folds = <int32_t*>address(labels), folds
    return p


cdef void run_problem(Problem* p, int threads, progress, wanted=None, domain=None) except *:
    flags = None if wanted is None else np.append(wanted, np.zeros(16, bool))  # they are read by words
    cdef uint8_t* chosen = <uint8_t*>address(flags)
    cdef Domain ends
    cdef Log log
    cdef Log* kept = NULL
    cdef Call call
    if domain is not None:
        ends = Domain(domain[0], domain[1], domain[2], <uint8_t*>address(domain[3]))
        p.domain = &ends
    trace = TRACE.get()
    if trace is not None:
        route_of_row = np.full(p.targets.rows, -1, np.int8)
        log.count, log.route_of_row, kept = 0, <int8_t*>address(route_of_row), &log
        p.settings = <uint8_t*>address(trace.settings)
    cdef Team team = begin(&call, threads)
    call.progress = NULL if progress is None else <PyObject*>progress
    with nogil:
        solve(&team, p, chosen, kept)
    end(&team)
    if trace is not None:
        trace.add([log.steps[k] for k in range(log.count)], route_of_row, chosen != NULL)


def kernel_density(
    X, weights, targets, labels, folds, gap, bandwidth, bint integrate, int threads, progress, wanted=None, domain=None
):
    cdef Problem p = pose_arrays(X, None, weights, targets, labels, folds, gap, bandwidth, 0)
    cdef cnp.ndarray log_density = new_vector(p.targets.rows)
    cdef double pair_total = NAN
    p.out, p.pair_total = <double*>address(log_density), &pair_total if integrate else NULL
    run_problem(&p, threads, progress, wanted, domain)
    return log_density, squared_density_integral(&p) if integrate else 0.0, p.fingerprint


def kernel_regression(
    X, y, weights, targets, labels, folds, gap, bandwidth, double stabilizer, int degree, int threads, progress,
    bint rotated=False, wanted=None, domain=None,
):
    cdef Problem p = pose_arrays(X, y, weights, targets, labels, folds, gap, bandwidth, degree)
    cdef cnp.ndarray predictions = new_like(p.targets.rows, y)
    cdef cnp.ndarray residuals = new_like(p.targets.rows, y) if targets is None else None
    p.out, p.residuals = <double*>address(predictions), <double*>address(residuals)
    p.stabilizer, p.rotated = stabilizer, rotated
    run_problem(&p, threads, progress, wanted, domain)
    return predictions, residuals, p.fingerprint


def kernel_log_peak(bandwidth):
    return log_peak(<double*>address(bandwidth), len(bandwidth))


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


def wrap(cnp.ndarray x, double period):
    cdef Matrix values = view(x)
    cdef cnp.ndarray result = new_vector(values.rows)
    cdef double* out = <double*>address(result)
    cdef double value
    cdef Py_ssize_t i
    with nogil:
        for i in range(values.rows):
            value = entry(&values, i, 0)[0]
            out[i] = fma(rint(value * (1 / period)), -period, value)
            if not (fabs(value) < 1e15 * period and fabs(out[i]) <= period / 2):  # the count of turns was rounded
                out[i] = remainder(value, period)
    return result


def fingerprint(X, y, weights, int threads):
    bandwidth = np.ones(X.shape[1])
    cdef Problem p = pose_arrays(X, y, weights, None, None, 1, 0, bandwidth, 0)
    cdef Call call
    cdef Team team = begin(&call, threads)
    with nogil:
        survey(&team, &p)
    end(&team)
    return p.fingerprint


def gaussian_sums(X, values, weights, bandwidth, int order, int threads):
    cdef Problem p = pose_arrays(X, values, weights, None, None, 1, 0, bandwidth, 0)
    cdef Py_ssize_t terms = count_terms(p.x.columns, order), channels = 1 + p.y.columns
    cdef cnp.ndarray sums = new_columns(p.x.rows, channels * terms)
    p.output, p.weight_order, p.response_order, p.out = SUMS, order, order, <double*>address(sums)
    run_problem(&p, threads, None)
    return sums.reshape(p.x.rows, terms, channels, order="F").transpose(0, 2, 1)


def line_nodes(X, values, weights, bandwidth, double most_boxes, int threads):
    cdef Problem p = pose_arrays(X, values, weights, None, None, 1, 0, bandwidth, 0)
    cdef Line line
    cdef Call call
    cdef Team team = begin(&call, threads)
    cdef Py_ssize_t c
    cdef bint fits = False
    cdef cnp.ndarray nodes = None
    try:
        with nogil:
            survey(&team, &p)
            p.heavy_count = 0  # the nodes must hold every row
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
