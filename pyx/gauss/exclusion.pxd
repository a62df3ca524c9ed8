# Which sources a target may not see.
#
# Every source and target has an "owner": its fold, or without folds its row. A new point's is NOBODY.
# A target never sees a source of its own owner, or with a gap, one whose owner is that near to its own.
# Routes ask this file, and assume nothing else about owners.

from libc.stdint cimport int32_t

from loocore.native.common.folds cimport count_labels
from loocore.native.common.matrix cimport Lanes, Matrix, fetch, row_of
from loocore.native.common.simd cimport LANES, at_most, bits, gather, less, load_ints, splat, vabs, vec, where
from loocore.native.common.team cimport Team, failed, zeros

cdef enum:
    NOBODY = -1

cdef struct Exclusion:
    bint held_out  # the targets are the sources, each without itself or its fold
    const int32_t* labels  # the fold of each row, or NULL
    Py_ssize_t folds  # 1 without labels
    Py_ssize_t gap  # the rows on each side that are held out with a row; 0 with labels

    # Filled in by `weigh_training_sets`.
    double total_weight
    double rest_weight  # the sum of the others if one weight is most of the total
    double* training_weights  # for each fold, or with a gap for each row

cdef extern from *:
    const double DOMINANT "0.6"  # a share of the total weight, above which subtracting it would cancel


cdef inline bint has_folds(const Exclusion* e) noexcept nogil:
    return e.labels != NULL


cdef inline bint hides_other_rows(const Exclusion* e) noexcept nogil:
    return e.labels != NULL or e.gap > 0


cdef inline void hide_no_other_rows(Exclusion* e) noexcept nogil:
    e.labels, e.folds, e.gap = NULL, 1, 0


cdef inline bint leaves_one_out(const Exclusion* e) noexcept nogil:
    """Then a route may sum over all sources, and subtract the target's own term."""
    return e.held_out and not hides_other_rows(e)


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


cdef inline bits is_hidden(const Exclusion* e, vec target_owner, vec source_owner) noexcept nogil:
    """If it holds for two source owners, it does for all between them."""
    return at_most(vabs(target_owner - source_owner), splat(e.gap))


cdef inline bint see_the_same(const Exclusion* e, const double* weights, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Whether two targets have the same sources."""
    if not e.held_out or owner_of(e, a) == owner_of(e, b):
        return True
    return not hides_other_rows(e) and weights != NULL and weights[a] == weights[b] == 0


cdef inline vec training_weight(const Exclusion* e, const Matrix* weights, Lanes rows) noexcept nogil:
    """The weight of the sources that each target sees."""
    cdef int32_t[LANES] owners
    cdef vec own
    cdef int i
    if hides_other_rows(e):
        for i in range(LANES):
            owners[i] = owner_of(e, row_of(rows, i))
        return gather(e.training_weights, owners)
    if not e.held_out or weights.data == NULL:
        return splat(e.total_weight - e.held_out)
    own = fetch(weights, 0, rows)
    return where(less(splat(DOMINANT * e.total_weight), own), splat(e.rest_weight), e.total_weight - own)


cdef inline void weigh_training_sets(
    Team* team, Exclusion* e, const double* weights, Py_ssize_t rows, double total, double largest
) noexcept nogil:
    """No weight is found by subtracting a part that is nearly the whole."""
    cdef Py_ssize_t i, owners = e.folds if has_folds(e) else rows
    cdef double before = 0, after = 0
    e.total_weight, e.rest_weight = total, 0
    if weights != NULL and largest > DOMINANT * total:
        for i in range(rows):
            if weights[i] != largest:
                e.rest_weight += weights[i]
    if not hides_other_rows(e):
        return
    cdef double* own = zeros(team, owners)
    e.training_weights = zeros(team, owners)
    if failed(team):
        return
    if weights == NULL and has_folds(e):
        count_labels(e.labels, rows, e.folds, own)
    else:
        for i in range(rows):
            own[owner_of(e, i)] += 1 if weights == NULL else weights[i]
    for i in range(e.gap + 1, owners):
        before += own[i - e.gap - 1]
        e.training_weights[i] = before
    for i in reversed(range(owners - e.gap - 1)):
        after += own[i + e.gap + 1]
        e.training_weights[i] += after
