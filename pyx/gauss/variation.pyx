# The ways from Python to a kernel regression's slopes and standard errors. See finishers/variation.pyx.
#
# Each runs either the routes that sum, which leave NaN in doubtful rows, or the stiff route alone.

import numpy as np

from loocore.native.gauss.plan import Setting, route_names

cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.stdint cimport uint8_t

from loocore.native.common.arrays cimport address, new_columns, view
from loocore.native.common.team cimport Call, Team, begin, end
from loocore.native.gauss.plan cimport solve
from loocore.native.gauss.problem cimport ERRORS, GRADIENTS, SHARES, SLOPES, Problem
from loocore.native.gauss.smoother cimport Smoother, pose

cnp.import_array()

IS_STIFF = np.array(route_names()) == "stiff"
SUMS_ONLY = np.where(IS_STIFF, Setting.OFF, Setting.AS_PLANNED).astype(np.uint8)
STIFF_ONLY = np.where(IS_STIFF, Setting.FORCED, Setting.OFF).astype(np.uint8)


cdef Problem pose_at(X, y, weights, targets, bandwidth, int degree):
    cdef Smoother model = Smoother(view(X), view(y), view(weights), <double*>address(bandwidth), 0.0, degree, False)
    return pose(&model, view(targets), NULL)


cdef cnp.ndarray answer(Problem* p, Py_ssize_t columns, settings, int threads, progress):
    cdef cnp.ndarray out = new_columns(p.targets.rows, columns)
    cdef Call call
    p.out, p.settings = <double*>address(out), <uint8_t*>address(settings)
    cdef Team team = begin(&call, threads)
    call.progress = NULL if progress is None else <PyObject*>progress
    with nogil:
        solve(&team, p, NULL, NULL)
    end(&team)
    return out


def slopes(X, y, weights, targets, bandwidth, double stabilizer, int degree, bint stiff, int threads, progress):
    cdef Problem p = pose_at(X, y, weights, targets, bandwidth, 1)
    p.output, p.stabilizer = SLOPES if degree else GRADIENTS, stabilizer
    return answer(&p, p.x.columns * p.y.columns, STIFF_ONLY if stiff else SUMS_ONLY, threads, progress)


def shares(X, weights, targets, bandwidth, int degree, int threads, progress):
    cdef Problem p = pose_at(X, None, weights, targets, bandwidth, degree)
    p.output = SHARES
    return answer(&p, 2 + 2 * p.x.columns if degree else 1, SUMS_ONLY, threads, progress)


def errors(X, squares, double log_factor, targets, shares, bandwidth, int degree, int threads, progress):
    narrower = bandwidth * np.sqrt(0.5)
    cdef Problem p = pose_at(X, None, squares, targets, narrower, degree)
    p.output, p.shares, p.log_factor = ERRORS, <double*>address(shares), log_factor
    return answer(&p, 1, SUMS_ONLY, threads, progress)[:, 0]


def stiff_errors(X, residuals, weights, targets, bandwidth, int degree, int threads, progress):
    cdef Problem p = pose_at(X, residuals, weights, targets, bandwidth, degree)
    p.output = ERRORS
    return answer(&p, 1, STIFF_ONLY, threads, progress)[:, 0]
