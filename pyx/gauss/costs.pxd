# Everything that the choice of a route rests on. A wrong figure here costs time, and never accuracy.
#
# Times are nanoseconds on one core with AVX-512. Only their ratios matter.

from loocore.native.gauss.exclusion cimport has_folds
from loocore.native.gauss.problem cimport Problem

cdef enum:
    COPY_COST = 2  # a number, into a cloud
    SEARCH_COST = 100  # a target's walk through the tree
    LINE_SETUP_COST = 2500
    LINE_ROW_COST = 1  # for each term of a source or target
    LINE_BOX_COST = 13  # for each term
    BAND_ROW_COST = 15
    STRETCH_ROW_COST = 10  # for each term
    SUBTRACTION_ROW_COST = 100  # for each term, and two more for the copies
    HALVING_ROW_COST = 8  # at each level in one column, for each term and two more
    LATTICE_NODE_COST = 5  # for each field

    FEW_TARGETS = 32  # so few that scanning all sources costs less than sorting them
    FEW_ON_LINE = 176  # rows, up to which all pairs cost less than a sort in one column
    FEW_IN_SPACE = 768  # and in several
    ROWS_FOR_HEAVY = 4096  # up to this, the rows that a heavy one spoils are cheap to redo
    MOST_CROWDED = 512  # targets in crowds that the tree may try without all sources
    MANY_APART = 256  # targets that repay a second tree
    TARGETS_A_FOLD = 256  # with fewer, a fold has no crowds
    LEFT_FOR_NEIGHBOURS = 16  # if the line leaves under one point in so many, only their neighbours are sorted
    LEFT_FOR_SUBTRACTION = 64  # with folds that takes this many, and if more are left the folds are subtracted


cdef inline double pair_cost(const Problem* p) noexcept nogil:
    """One kernel value in a direct sum."""
    return 0.2 + 0.02 * p.d + 0.04 * p.terms


cdef inline double walk_cost(const Problem* p, double near_sources) noexcept nogil:
    """A target in the tree, with so many sources in the leaves within ten bandwidths."""
    return (300 + 1.8 * near_sources) * pair_cost(p)


cdef inline double most_line_boxes(const Problem* p) noexcept nogil:
    """Beyond this a grid is slower than a sort: it is mostly empty, or leaves the cache."""
    cdef double n = p.x.rows, spare = n if has_folds(&p.exclusion) else n / 5
    return min(3000 + 3 * n, 1e5 / max(p.terms, 2) + spare)


cdef inline double stamp_cost(const Problem* p) noexcept nogil:
    """Spreading or interpolating one point in one field of the lattice."""
    return 200 if p.d == 3 else 15


cdef inline double block_cost(const Problem* p) noexcept nogil:
    """Filtering one field of a block of the lattice."""
    return 1e6 if p.d == 3 else 8e3


cdef inline double block_direct_cost(const Problem* p, double own, double around) noexcept nogil:
    """A direct sum for a target in a block with `own` sources, and `around` in it and the blocks that touch it."""
    cdef double within_reach = (around + 3 * own) * (0.2 if p.d == 3 else 0.3)
    return 1.5 * within_reach * pair_cost(p)


cdef inline double expansion_cost(const Problem* p) noexcept nogil:
    """One target of a crowd."""
    return (20.0 if p.d == 1 else 1000.0) * p.terms


cdef inline Py_ssize_t least_crowd(const Problem* p) noexcept nogil:
    """The targets that repay expanding their sources."""
    if p.d == 1:
        return 32
    return 96 if p.terms < 4 else 192
