# Reflected and periodic images on the line, at a cost that does not depend on the number of rows.
#
# Eight stand-ins at a box's Chebyshev points have the same moments as its sources. So the images of the stand-ins
# are added to the boxes where they fall, and the rest of the route runs as usual.
#
# A place is a whole number of boxes and a fraction, kept apart so that no image is rounded far from 0.

from libc.math cimport INFINITY, ceil, fma, round
from libc.string cimport memcpy

from loocore.native.common.team cimport Team, doubles, failed, zeros
from loocore.native.gauss.exclusion cimport leaves_one_out
from loocore.native.gauss.filters cimport chebyshev_fit, chebyshev_node
from loocore.native.gauss.kernel cimport kernel_at
from loocore.native.gauss.routes.line_sources cimport (
    CELL_DOUBLES, MARGIN, POWERS, Line, cells_of, find_nodes, sheet_of,
)

cdef struct Place:
    double whole, fraction

cdef struct Originals:  # a channel's boxes in one fold, before any image is added
    const double* moments
    const double* masses

cdef double[POWERS] POINTS
cdef double[POWERS][POWERS] LAGRANGE  # the polynomial that is 1 at one point and 0 at the others


cdef void prepare_tables() noexcept:
    cdef double[POWERS] values
    cdef int i, j
    for j in range(POWERS):
        POINTS[j] = chebyshev_node(j, POWERS)
        for i in range(POWERS):
            values[i] = 1 if i == j else 0
        chebyshev_fit(values, POWERS, LAGRANGE[j])


prepare_tables()


cdef inline Place in_boxes(const Line* line, double length) noexcept nogil:
    cdef double whole = round(length * line.inverse_width)
    return Place(whole, fma(whole, -line.width, length) * line.inverse_width)


cdef inline Place moved(Place start, double times, Place step) noexcept nogil:
    """With a fraction of at most a half."""
    cdef double fraction = start.fraction + times * step.fraction
    return Place(start.whole + times * step.whole + round(fraction), fraction - round(fraction))


cdef void add_box(const double* moments, double sign, double fraction, double* image) noexcept nogil:
    """To the box `image` and the two beside it."""
    cdef double weight, place
    cdef int j, k, side
    for j in range(POWERS):
        weight, place = 0, fraction + sign * POINTS[j]
        for k in reversed(range(POWERS)):
            weight += LAGRANGE[j][k] * moments[k]
        side = <int>round(place)
        for k in range(POWERS):
            image[side * POWERS + k] += weight
            weight *= place - side


cdef void add_image(
    const Line* line, const Originals* sources, double sign, Place shift, double* table, double* mass
) noexcept nogil:
    """Box b goes to shift + sign * b."""
    cdef Py_ssize_t box, image, boxes = 3 * line.cells
    cdef Py_ssize_t side = 1 if shift.fraction > 0 else -1
    cdef double share
    for image in range(4, boxes - 4):
        box = <Py_ssize_t>(sign * (image - shift.whole))
        if not 0 <= box < boxes or sources.masses[box // 3] == 0:
            continue
        add_box(sources.moments + box * POWERS, sign, shift.fraction, table + image * POWERS)
        share = sources.masses[box // 3] / 6  # a cell's three boxes, each over two
        mass[image // 3] += share
        mass[(image + side) // 3] += share


cdef void add_own_image(Line* line, double sign, Place shift) noexcept nogil:
    """What a row's image adds at the row itself."""
    cdef double kernel, distance = (shift.whole + shift.fraction) / 8
    cdef Py_ssize_t box, middle = <Py_ssize_t>(shift.whole / 2), reach = 3 * MARGIN // 2
    cdef int j, k
    if sign > 0:
        line.own_total += kernel_at(distance)
        line.own_square += kernel_at(distance) * distance * distance
        return
    for box in range(max(middle - reach, 0), min(middle + reach + 1, 3 * line.cells)):
        for j in range(POWERS):
            kernel = kernel_at(((shift.whole - 2 * box) + (shift.fraction - 2 * POINTS[j])) / 8)
            for k in range(POWERS):
                line.own_mirrors[box * POWERS + k] += kernel * LAGRANGE[j][k]


cdef void add_everywhere(
    Line* line, const double* tables, const double* masses, double sign, Place shift
) noexcept nogil:
    """One image of every fold and channel, from copies of the tables and masses."""
    cdef Py_ssize_t fold, c
    cdef Originals sources
    cdef double* table
    cdef double* mass
    for fold in range(line.folds):
        for c in range(line.p.channels):
            table, mass = sheet_of(line, 0, fold, c), cells_of(line, line.masses, fold, c)
            sources = Originals(tables + (table - line.tables), masses + (mass - line.masses))
            add_image(line, &sources, sign, shift, table, mass)
    if leaves_one_out(&line.p.exclusion):
        add_own_image(line, sign, shift)


cdef inline Place mirror_at(const Line* line, double end) noexcept nogil:
    """The image of box 0. It is infinitely far if the end is off the grid."""
    cdef Place place = in_boxes(line, end)
    if not 0 <= place.whole - line.first < 3 * line.cells:
        return Place(INFINITY, 0)
    return moved(Place(-2 * line.first, 0), 2, place)


cdef void add_images(Team* team, Line* line) noexcept nogil:
    """After `spread_line`, whose masses and nodes become the originals."""
    cdef Py_ssize_t k, turns = 0, arrays = line.folds * line.p.channels * line.step
    cdef Py_ssize_t size = line.folds * line.sheets * line.cells * CELL_DOUBLES
    cdef Place low = mirror_at(line, line.domain.low), high = mirror_at(line, line.domain.high)
    cdef Place mirror = low if low.whole < INFINITY else high, period = Place(INFINITY, 0)
    cdef double* tables = doubles(team, size + 2 * arrays)
    if mirror.whole < INFINITY and leaves_one_out(&line.p.exclusion):
        line.own_mirrors = zeros(team, line.cells * CELL_DOUBLES)
    if failed(team):
        return
    line.original_masses, line.original_nodes = tables + size, tables + size + arrays
    memcpy(tables, line.tables, size * sizeof(double))
    memcpy(tables + size, line.masses, arrays * sizeof(double))
    memcpy(line.original_nodes, line.nodes, arrays * sizeof(double))
    if line.domain.period * line.inverse_width < 3 * line.cells:
        period = in_boxes(line, line.domain.period)
    elif low.whole < INFINITY and high.whole < INFINITY:  # two reflections make a shift
        period = moved(high, -1, low)
    if period.whole < INFINITY:
        turns = <Py_ssize_t>ceil(3 * line.cells / (period.whole + period.fraction))
    if mirror.whole < INFINITY:
        add_everywhere(line, tables, tables + size, -1, mirror)
    for k in range(-turns, turns + 1):
        if k != 0:
            add_everywhere(line, tables, tables + size, 1, moved(Place(0, 0), k, period))
            if mirror.whole < INFINITY:
                add_everywhere(line, tables, tables + size, -1, moved(mirror, k, period))
    find_nodes(team, line)
