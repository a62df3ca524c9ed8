# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
# cython: auto_pickle=False
"""Every compiled loop, as one module that is built once for each instruction set.

The files share one C unit so that replication loops inline the very kernels that `loo` calls.
They hold loops only: Python validates, and `loocore/native/kernels.pyi` describes what it may call.
"""

import math

import numpy as np

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from cpython.ref cimport Py_XDECREF, PyObject
from cython.parallel cimport parallel, threadid
from libc.math cimport INFINITY, NAN, exp, fabs, floor, isfinite, log, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

cnp.import_array()

include "simd.pxi"
include "wide.pxi"
include "memory.pxi"
include "team.pxi"
include "matrix.pxi"
include "risk.pxi"
include "folds.pxi"
include "clip.pxi"

# Least squares
include "linear/design.pxi"
include "linear/products.pxi"
include "linear/gram.pxi"
include "linear/householder.pxi"
include "linear/leverage.pxi"
include "linear/stabilized.pxi"
include "linear/downdate.pxi"
include "linear/path.pxi"

# Intervals
include "intervals.pxi"

# Gaussian sums
include "gauss/problem.pxi"
include "gauss/survey.pxi"
include "gauss/finish.pxi"
include "gauss/heavy.pxi"
include "gauss/convolve.pxi"
include "gauss/line.pxi"
include "gauss/line_targets.pxi"
include "gauss/window.pxi"
include "gauss/cloud.pxi"
include "gauss/tree.pxi"
include "gauss/stiff.pxi"
include "gauss/patches.pxi"
include "gauss/expansions.pxi"
include "gauss/pairs.pxi"
include "gauss/stretches.pxi"
include "gauss/band.pxi"
include "gauss/stamps.pxi"
include "gauss/blocks.pxi"
include "gauss/lattice.pxi"
include "gauss/subtraction.pxi"
include "gauss/routes.pxi"
include "gauss/entry.pxi"

# Replications
include "studies/sampling.pxi"
include "studies/table.pxi"
include "studies/learners.pxi"
include "studies/replicate.pxi"
