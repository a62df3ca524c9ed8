# What the Loess engine is asked. docs/loess.md has the method.

from libc.stdint cimport int32_t

cdef enum:
    LEAF = 64  # rows
    POINTS = 16  # that stand for the rows of a node: as sums of polynomials of degree 15 go, they equal them
    CHANNELS = 3  # the weight; that times y; and its square times the squared residual
    MAX_DEPTH = 32

cdef enum Output:  # as in loocore.loess.sample
    VALUE = 0
    SLOPE = 1
    VARIANCE = 2
    KERNEL = 3  # the radius, and the polynomial that turns a row's tricube weight into its share of the value

cdef struct Node:  # of a binary tree over the sorted rows
    double[CHANNELS][POINTS] values  # at Chebyshev points between its first and last rows
    double[CHANNELS] sizes  # the sums of the rows' magnitudes
    double gap  # the widest between neighbouring rows
    double lightest, heaviest

cdef struct Sample:  # the training rows, sorted
    Py_ssize_t rows
    const double* x
    const double* y
    const double* weights  # may be NULL
    const double* residuals  # may be NULL
    const int32_t* runs  # the number of each row's x among the distinct ones; NULL if there are no ties
    const int32_t* run_starts
    Node* nodes
    Py_ssize_t[MAX_DEPTH] levels  # where each starts among the nodes, from the leaves up
    int depth

cdef struct Problem:
    Sample sample
    double span
    int degree
    Output output
    double typical  # of |y|: smaller errors than a share of this do not count

cdef struct Hidden:  # the rows that a target may not see
    Py_ssize_t first, stop  # a hole in the sorted rows, at the target. It may be empty.
    const int32_t* scattered  # or else these
    Py_ssize_t count

cdef struct Window:  # the rows that have weight at a target, and the hidden ones among them
    Py_ssize_t low, high
    double edge  # the value that sets the radius
    double radius
    Py_ssize_t distinct  # values, at most


cdef inline double weight_at(const Sample* sample, Py_ssize_t row) noexcept nogil:
    return 1.0 if sample.weights == NULL else sample.weights[row]
