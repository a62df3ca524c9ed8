# What other files may use of line_targets.pyx, which explains it.

from loocore.native.common.team cimport Team
from loocore.native.gauss.routes.line_sources cimport Line

cdef void evaluate_targets(const Team* team, Line* line) noexcept nogil
cdef void evaluate_line(Team* team, Line* line) noexcept nogil


cdef inline bint holds_all_sources(const Line* line) noexcept nogil:
    return not (line.p.heavy_count or line.clipped[0] or line.clipped[1])
