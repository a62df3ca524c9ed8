# One target's fit, accurate however its rows are spread.
#
# Each weight comes from the row's distance to the edge, and so is right even where it is tiny. The polynomial is
# written in Newton's basis through the points that count most, in which the normal equations are well conditioned.

from libc.math cimport fabs
from libc.stdint cimport int32_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from loocore.native.common.simd cimport (
    LANES, equal, lane_flags, load, max_lanes, round_up, splat, store, sum_lanes, vabs, vec, vmax, vmin,
)
from loocore.native.common.team cimport Team, allocate, alone, doubles, failed, release
from loocore.native.loess.problem cimport KERNEL, SLOPE, VALUE, Hidden, Problem, Window
from loocore.native.loess.tree cimport MOST_POINTS, NUMBERS_PER_POINT, Edges, Points, add_rows, pad, points_in

cdef enum:
    NUMBERS = NUMBERS_PER_POINT + 3  # with a point's kernel and its two factors

cdef struct Frame:
    double target, radius
    Edges edges, errors  # their sums are exact
    double reach  # about the farthest that a row is from an edge. Kernels are divided by its cube.
    double unit  # of the factors

cdef struct Fit:
    Points points
    double* kernels
    (double*)[2] factors  # the basis is 1, the first of these, and their product
    double[2] at_target  # the same
    int degree
    double total, mean


cdef int compare_rows(const void* a, const void* b) noexcept nogil:
    return (<const int32_t*>a)[0] - (<const int32_t*>b)[0]


cdef Frame frame_of(const Problem* p, double t, const Window* window) noexcept nogil:
    cdef double first = p.sample.x[window.low], last = p.sample.x[window.high - 1], edge = window.edge
    cdef double mirror = (t + t) - edge, part = mirror - (t + t)
    cdef double error = ((t + t) - (mirror - part)) - (edge + part)
    cdef Frame frame
    frame.target, frame.radius, frame.unit = t, window.radius, (last - first) or 1.0
    frame.edges = Edges(min(edge, mirror), max(edge, mirror))
    frame.errors = Edges(0 if edge < t else error, error if edge < t else 0)
    frame.reach = min(window.radius, max(fabs(first - edge), fabs(last - edge)))
    return frame


cdef void gather(
    const Problem* p, const Hidden* hidden, const int32_t* scattered, const Window* window, const Edges* edges, Points* points
) noexcept nogil:
    cdef Py_ssize_t k, first, stop, low, high
    cdef int side
    for side in range(2):  # a node must not straddle the target, where the kernel is no polynomial
        low, high = hidden.stop if side else window.low, window.high if side else hidden.first
        first = low
        for k in range(hidden.count + 1):
            stop = high if k == hidden.count else scattered[k]
            if low <= stop < high or k == hidden.count:
                add_rows(&p.sample, first, stop, edges, points)
                first = stop + 1
    pad(points)


cdef inline vec inside(const Frame* frame, const Points* points, Py_ssize_t i) noexcept nogil:
    """The distance from the nearer edge."""
    cdef vec base = load(points.bases + i), offset = load(points.offsets + i)
    cdef vec above = ((base - frame.edges.low) - frame.errors.low) + offset
    cdef vec below = ((frame.edges.high - base) + frame.errors.high) - offset
    return vmax(vmin(above, below), splat(0.0))


cdef void weigh(const Frame* frame, Fit* fit) noexcept nogil:
    cdef vec distance, s, root, total = splat(0.0), weighted = splat(0.0)
    cdef double over_radius = 1 / frame.radius, over_reach = 1 / frame.reach
    cdef Py_ssize_t i
    for i from 0 <= i < fit.points.count by LANES:
        distance = inside(frame, &fit.points, i)
        s = distance * over_radius
        root = distance * over_reach * (3.0 + s * (s - 3.0))
        store(fit.kernels + i, root * root * root)
        total += root * root * root * load(fit.points.values[0] + i)
        weighted += root * root * root * load(fit.points.values[1] + i)
    fit.total = sum_lanes(total)
    fit.mean = sum_lanes(weighted) / fit.total


cdef inline vec importance(const Fit* fit, int order, Py_ssize_t i) noexcept nogil:
    """A point's part in the sum of squares of that basis function."""
    cdef vec basis = splat(1.0)
    cdef int k
    for k in range(order):
        basis *= load(fit.factors[k] + i)
    return vabs(load(fit.kernels + i) * load(fit.points.values[0] + i)) * basis * basis


cdef inline Py_ssize_t weightiest(const Fit* fit, int order) noexcept nogil:
    """The point that counts most for that basis function, or -1 if it is 0 at all of them."""
    cdef vec most = splat(0.0)
    cdef Py_ssize_t i
    cdef int flags, k
    for i from 0 <= i < fit.points.count by LANES:
        most = vmax(most, importance(fit, order, i))
    most = splat(max_lanes(most))
    if not max_lanes(most) > 0:
        return -1
    for i from 0 <= i < fit.points.count by LANES:
        flags = lane_flags(equal(importance(fit, order, i), most))
        for k in range(LANES if flags else 0):
            if flags >> k & 1:
                return i + k
    return -1


cdef void choose_basis(const Frame* frame, int degree, Fit* fit) noexcept nogil:
    """The degree drops if the points have too few distinct places."""
    cdef Py_ssize_t i, pivot = weightiest(fit, 0)
    cdef double base, offset, scale = 1 / frame.unit
    fit.degree, fit.at_target[0], fit.at_target[1] = 0, 0, 0
    while fit.degree < degree and pivot >= 0:
        base, offset = fit.points.bases[pivot], fit.points.offsets[pivot]
        for i from 0 <= i < fit.points.count by LANES:
            store(
                fit.factors[fit.degree] + i,
                ((load(fit.points.bases + i) - base) + (load(fit.points.offsets + i) - offset)) * scale,
            )
        fit.at_target[fit.degree] = ((frame.target - base) - offset) * scale
        pivot = weightiest(fit, 1) if fit.degree == 0 else weightiest(fit, 2)
        fit.degree += pivot >= 0


cdef inline void basis_at(const Fit* fit, Py_ssize_t i, vec* basis) noexcept nogil:
    basis[0] = splat(1.0)
    basis[1] = load(fit.factors[0] + i) if fit.degree > 0 else splat(0.0)
    basis[2] = basis[1] * load(fit.factors[1] + i) if fit.degree > 1 else splat(0.0)


cdef double solve(const Fit* fit, double* shares) noexcept nogil:
    """Turn a functional on the basis into the polynomial of the rows' shares, and apply it to y less its mean."""
    cdef vec[3][4] sums
    cdef double[3][4] system
    cdef vec[4] basis
    cdef vec weight
    cdef Py_ssize_t i
    cdef int a, b, c
    cdef double factor, value = 0
    for a in range(3):
        for b in range(4):
            sums[a][b] = splat(0.0)
    for i from 0 <= i < fit.points.count by LANES:
        basis_at(fit, i, basis)
        weight = load(fit.points.values[0] + i)
        basis[3] = load(fit.points.values[1] + i) - fit.mean * weight
        for a in range(3):
            for b in range(a, 3):
                sums[a][b] += load(fit.kernels + i) * basis[a] * weight * basis[b]
            sums[a][3] += load(fit.kernels + i) * basis[a] * basis[3]
    for a in range(3):
        for b in range(a, 4):
            system[a][b] = sum_lanes(sums[a][b])
        if a > fit.degree:
            system[a][a], shares[a] = 1, 0
    for a in range(3):
        for b in range(a + 1, 3):
            factor = system[a][b] / system[a][a]
            shares[b] -= factor * shares[a]
            for c in range(b, 4):
                system[b][c] -= factor * system[a][c]
        value += shares[a] * (system[a][3] / system[a][a])
    for a in range(2, -1, -1):
        for b in range(a + 1, 3):
            shares[a] -= system[a][b] * shares[b]
        shares[a] /= system[a][a]
    return value


cdef double variance(const Fit* fit, const double* shares) noexcept nogil:
    cdef vec[3] basis
    cdef vec share, total = splat(0.0)
    cdef Py_ssize_t i
    for i from 0 <= i < fit.points.count by LANES:
        basis_at(fit, i, basis)
        share = load(fit.kernels + i) * (shares[0] + shares[1] * basis[1] + shares[2] * basis[2])
        total += share * load(fit.points.values[2] + i) * share
    return max(sum_lanes(total), 0.0)


cdef double slope_of_mean(const Frame* frame, double edge, const Fit* fit) noexcept nogil:
    """As the target moves, the edge that a row sets stays, and its mirror image moves twice as fast."""
    cdef double over_radius = 1 / frame.radius, over_reach = 1 / frame.reach
    cdef double growth = 1.0 if edge < frame.target else -1.0  # of the radius
    cdef vec u, distance, s, root, total = splat(0.0)
    cdef Py_ssize_t i
    for i from 0 <= i < fit.points.count by LANES:
        distance = inside(frame, &fit.points, i)
        s = distance * over_radius
        root = distance * over_reach * (3.0 + s * (s - 3.0))
        u = ((load(fit.points.bases + i) - frame.target) + load(fit.points.offsets + i)) * over_radius
        total += (
            root * root * u * vabs(u) * ((load(fit.points.bases + i) - edge) + load(fit.points.offsets + i))
            * (load(fit.points.values[1] + i) - fit.mean * load(fit.points.values[0] + i))
        )
    return 9 * growth * sum_lanes(total) * over_reach * over_radius / fit.total


cdef void write_kernel(const Frame* frame, const Fit* fit, const double* shares, double* out) noexcept nogil:
    """In powers of the distance over the radius."""
    cdef double step = frame.radius / frame.unit, scale = (frame.radius / frame.reach) ** 3
    cdef double first = fit.at_target[0], second = fit.at_target[1]
    out[0] = frame.radius
    out[1] = scale * (shares[0] + first * (shares[1] + second * shares[2]))
    out[2] = scale * step * (shares[1] + (first + second) * shares[2])
    out[3] = scale * step * step * shares[2]


cdef void answer(const Problem* p, const Frame* frame, double edge, Fit* fit, double* out) noexcept nogil:
    weigh(frame, fit)
    if p.output == SLOPE and p.degree == 0:
        out[0] = slope_of_mean(frame, edge, fit)
        return
    choose_basis(frame, p.degree, fit)
    cdef double first = fit.at_target[0], second = fit.at_target[1]
    cdef double[3] shares = [1, first, first * second]
    if p.output == SLOPE:
        shares = [0, 1, first + second]
        out[0] = solve(fit, shares) / frame.unit
        return
    out[0] = fit.mean + solve(fit, shares)
    if p.output == KERNEL:
        write_kernel(frame, fit, shares, out)
    elif p.output != VALUE:
        out[0] = variance(fit, shares)


cdef void fit_carefully(
    const Team* team, const Problem* p, double t, const Hidden* hidden, const Window* window, double* out
) noexcept nogil:
    cdef Team solo = alone(team)
    cdef Frame frame = frame_of(p, t, window)
    cdef int32_t* scattered = NULL
    cdef Py_ssize_t room = min(round_up(window.high - window.low, LANES), <Py_ssize_t>MOST_POINTS) + LANES
    cdef double* memory
    cdef Fit fit
    if hidden.count > 0:
        scattered = <int32_t*>allocate(&solo, hidden.count * sizeof(int32_t))
        if not failed(&solo):
            memcpy(scattered, hidden.scattered, hidden.count * sizeof(int32_t))
            qsort(scattered, hidden.count, sizeof(int32_t), compare_rows)
    while True:  # twice at most
        memory = doubles(&solo, NUMBERS * room)
        if failed(&solo):
            break
        fit.points = points_in(memory, room)
        gather(p, hidden, scattered, window, &frame.edges, &fit.points)
        if fit.points.count <= room:
            fit.kernels = memory + NUMBERS_PER_POINT * room
            fit.factors[0], fit.factors[1] = fit.kernels + room, fit.kernels + 2 * room
            answer(p, &frame, window.edge, &fit, out)
            break
        room = round_up(fit.points.count, LANES)
    release(&solo, NULL)
