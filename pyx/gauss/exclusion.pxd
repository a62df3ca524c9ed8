# Which sources a target may not see.
#
# Every source and target has an "owner": its fold, or without folds its row. A new point's is NOBODY.
# A target never sees a source of its own owner. Routes ask this file, and assume nothing else about owners.

from libc.stdint cimport int32_t

from loocore.native.common.folds cimport count_labels
from loocore.native.common.matrix cimport Lanes, Matrix, fetch, row_of
from loocore.native.common.simd cimport LANES, bits, equal, gather, less, load_ints, splat, vec, where
from loocore.native.common.team cimport Team, doubles, failed, zeros

cdef enum:
    NOBODY = -1
    SEVERAL = -2  # of a set of sources with different owners

cdef struct Exclusion:
    bint held_out  # the targets are the sources, each without itself or its fold
    const int32_t* labels  # the fold of each row, or NULL
    Py_ssize_t folds  # 1 without labels

    # Filled in by `weigh_training_sets`.
    double total_weight
    double rest_weight  # the sum of the others if one weight is most of the total
    double* training_weights  # for each fold

cdef extern from *:
    const double DOMINANT "0.6"  # a share of the total weight, above which subtracting it would cancel


cdef inline bint has_folds(const Exclusion* e) noexcept nogil:
    return e.labels != NULL


cdef inline bint leaves_one_out(const Exclusion* e) noexcept nogil:
    """Then a route may sum over all sources, and subtract the target's own term."""
    return e.held_out and e.labels == NULL


cdef inline int32_t owner_of(const Exclusion* e, Py_ssize_t row) noexcept nogil:
    return <int32_t>row if e.labels == NULL else e.labels[row]


cdef inline vec target_owners(const Exclusion* e, Lanes rows) noexcept nogil:
    cdef int32_t[LANES] owners
    cdef int i
    if not e.held_out:
        return splat(NOBODY)
    for i in range(LANES):
        owners[i] = owner_of(e, row_of(rows, i))
    return load_ints(owners)


cdef inline int32_t fold_of(const Exclusion* e, Py_ssize_t row) noexcept nogil:
    """The owner that a target can share with others."""
    return NOBODY if e.labels == NULL else e.labels[row]


cdef inline bits is_hidden(vec target_owner, vec source_owner) noexcept nogil:
    return equal(target_owner, source_owner)


cdef inline int32_t joint_owner(int32_t a, int32_t b) noexcept nogil:
    """Of two sets of sources. An empty set's is NOBODY."""
    if a == NOBODY or b == NOBODY:
        return b if a == NOBODY else a
    return a if a == b else SEVERAL


cdef inline bint see_the_same(const Exclusion* e, const double* weights, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Whether two targets have the same sources."""
    if not e.held_out or owner_of(e, a) == owner_of(e, b):
        return True
    return e.labels == NULL and weights != NULL and weights[a] == weights[b] == 0


cdef inline vec training_weight(const Exclusion* e, const Matrix* weights, Lanes rows) noexcept nogil:
    """The weight of the sources that each target sees."""
    cdef int32_t[LANES] labels
    cdef vec own
    cdef int i
    if e.labels != NULL:
        for i in range(LANES):
            labels[i] = e.labels[row_of(rows, i)]
        return gather(e.training_weights, labels)
    if not e.held_out or weights.data == NULL:
        return splat(e.total_weight - e.held_out)
    own = fetch(weights, 0, rows)
    return where(less(splat(DOMINANT * e.total_weight), own), splat(e.rest_weight), e.total_weight - own)


cdef inline void weigh_training_sets(
    Team* team, Exclusion* e, const double* weights, Py_ssize_t rows, double total, double largest
) noexcept nogil:
    """No weight is found by subtracting a part that is nearly the whole."""
    cdef Py_ssize_t i
    cdef double before = 0, after = 0
    e.total_weight, e.rest_weight = total, 0
    if weights != NULL and largest > DOMINANT * total:
        for i in range(rows):
            if weights[i] != largest:
                e.rest_weight += weights[i]
    if e.labels == NULL:
        return
    cdef double* own = zeros(team, e.folds)
    e.training_weights = doubles(team, e.folds)
    if failed(team):
        return
    if weights == NULL:
        count_labels(e.labels, rows, e.folds, own)
    else:
        for i in range(rows):
            own[e.labels[i]] += weights[i]
    for i in range(e.folds):
        e.training_weights[i] = before
        before += own[i]
    for i in reversed(range(e.folds)):
        e.training_weights[i] += after
        after += own[i]
