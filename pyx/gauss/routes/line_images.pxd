# What other files may use of line_images.pyx, which explains it.

from loocore.native.common.team cimport Team
from loocore.native.gauss.routes.line_sources cimport Line

cdef extern from *:
    const double IMAGE_ERROR "4.0"  # the factor on the line's error: an image is interpolated twice
    const double OWN_IMAGE_ERROR "2e-12"  # of a row's weight: its mirror image moves twice as fast as it does

cdef void add_images(Team* team, Line* line) noexcept nogil
