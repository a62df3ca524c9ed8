# What other files may use of gram.pyx, which explains it.

from loocore.native.common.matrix cimport Matrix, entry
from loocore.native.common.simd cimport round_up
from loocore.native.common.team cimport Team
from loocore.native.linear.design cimport Design

cdef extern from *:
    const double MAX_INFLATION "1e3"  # of a term's variance; rounding errors grow by about as much
    const double MAX_REMOTENESS "1e12"  # of the rows: their summed squared distances in standard deviations

cdef struct Spread:  # of the responses, to tell when a few rows hold nearly all of it
    double* centre  # the mean, less the shift
    double* scale  # 1 / the norm about the mean, or 0
    double share  # 1 / the total weight; like `centre`, 0 without an intercept

cdef struct Fit:
    Matrix factor  # the Gram route's L
    Matrix solution  # maps a row's terms to coordinates whose squares sum to its leverage, then to its fit
    bint triangular
    Spread spread

cdef bint solve_gram(
    const Team* team, Matrix gram, const double* sizes, Py_ssize_t first, double* solution
) noexcept nogil
cdef bint fit_gram(Team* team, const Design* design, double alpha, Fit* fit) noexcept nogil
cdef void copy_lower(Matrix source, Matrix target) noexcept nogil


cdef inline Py_ssize_t gram_size(Py_ssize_t terms, Py_ssize_t width) noexcept nogil:
    return round_up(round_up(width, 4) * round_up(terms, 4) + width + 1, 8)


cdef inline Matrix gram_at(double* data, Py_ssize_t terms, Py_ssize_t width) noexcept nogil:
    return Matrix(data, width, terms, round_up(terms, 4), 1)


cdef inline double* response_squares(const Matrix* gram) noexcept nogil:
    return entry(gram, round_up(gram.rows, 4), 0)


cdef inline double pass_work(const Design* design) noexcept nogil:
    return <double>design.rows * design.width * (0.3 + 0.015 * design.terms)


cdef inline bint in_range(double squares) noexcept nogil:
    """Whether a sum of squares is clear of underflow and overflow, and not NaN."""
    return 1e-200 < squares < 1e200
