# Fits at many sorted targets, from sums of powers that a group of neighbouring targets shares.
#
# On each side of a target the kernel is a polynomial, so sums of powers of x give the normal equations. A side's
# rows are a core, which the whole group sees and the tree supplies, and a few more at each end, from running sums.
# No row is taken out of a running sum. Each target's rounding error is bounded, and `careful` redoes the doubtful.

cimport numpy as cnp
from libc.math cimport fabs, isfinite
from libc.stdint cimport int32_t

from loocore.native.common.arrays cimport address, view
from loocore.native.common.matrix cimport Matrix, entry
from loocore.native.common.simd cimport (
    LANE_NUMBERS, LANES, at_most, bits, ceil_div, equal, first_lanes, keep, lane_flags, less, load, splat, store,
    sum_each, sum_lanes, transpose, vabs, vec, vmax, vround, where,
)
from loocore.native.common.team cimport (
    NOT_FINITE, Call, Team, alone, begin, doubles, end, fail, failed, poll, prefetch, release, run,
)
from loocore.native.loess.careful cimport fit_carefully
from loocore.native.loess.problem cimport KERNEL, SLOPE, VARIANCE, Hidden, Output, Problem, Sample, Window, weight_at
from loocore.native.loess.tree cimport MOST_POINTS, NUMBERS_PER_POINT, Points, add_rows, as_sample, pad, points_in
from loocore.native.loess.windows cimport find_window, first_at_least

cnp.import_array()

cdef enum:
    POWERS = 16
    SUMS = 2 * POWERS  # of the weights, and then of those times y
    KERNEL_TERMS = 10
    GROUP = 256  # targets
    STEPS = 320  # rows in a running sum
    TASK = 4096  # targets

cdef extern from *:
    const double MAX_GAIN "2e4"  # of rounding errors
    const double LEAST_PIVOT "1e-9"  # of the sums' magnitude

cdef struct Targets:  # in ascending order
    Py_ssize_t count
    const double* places
    const int32_t* firsts  # each hides from `firsts` to `stops`, of the members. If NULL, see `are_own`.
    const int32_t* stops
    const int32_t* members  # rows of the sample. If NULL, the range is one of the rows themselves.
    bint are_own  # target i is row i, and hides that
    const int32_t* rows  # of the output, or NULL for the same order

cdef struct Job:
    const Team* team
    Problem problem
    Targets targets
    Matrix out

cdef struct Target:
    double place
    Hidden hidden
    Window window

cdef struct Side:  # the rows of a group's windows on one side of their targets
    Py_ssize_t[2] least, most  # over the targets, of where those rows start and stop
    double anchor, scale  # the powers are of (x - anchor) * scale
    double* before  # the sums from each start to the end of the core
    double* after  # and from there to each stop
    double[2][POWERS] sizes  # of the terms of all those sums

cdef struct Equations:  # in powers of u, the distance over the radius
    vec[5] weights
    vec[3] responses
    vec[2] sizes  # of the terms behind each of those two


cdef inline Target target_at(
    const Job* job, Py_ssize_t i, const Target* last, Py_ssize_t* middle, Py_ssize_t* guess
) noexcept nogil:
    """`last` is the target before, or NULL."""
    cdef const Targets* targets = &job.targets
    cdef Target target
    target.place = targets.places[i]
    if targets.are_own:
        target.hidden = Hidden(i, i + 1, NULL, 0)
    elif targets.firsts != NULL and targets.members == NULL:
        target.hidden = Hidden(targets.firsts[i], targets.stops[i], NULL, 0)
    else:
        middle[0] = first_at_least(&job.problem.sample, target.place, middle[0])
        target.hidden = Hidden(middle[0], middle[0], NULL, 0)
        if targets.members != NULL:
            target.hidden.scattered = targets.members + targets.firsts[i]
            target.hidden.count = targets.stops[i] - targets.firsts[i]
    if last != NULL and last.place == target.place and targets.firsts == NULL:  # ties have one window
        target.window = last.window
    else:
        target.window = find_window(&job.problem, target.place, &target.hidden, guess)
    return target


cdef inline Py_ssize_t start_on(const Target* target, int side) noexcept nogil:
    return target.hidden.stop if side else target.window.low


cdef inline Py_ssize_t stop_on(const Target* target, int side) noexcept nogil:
    return target.window.high if side else target.hidden.first


cdef inline bint join(Side* sides, const Target* target, bint is_first) noexcept nogil:
    """Widen the sides to hold the target's rows, unless they would then have no core or too many steps."""
    cdef Py_ssize_t[2][2] least, most
    cdef Py_ssize_t row
    cdef int side, end
    cdef bint fits = True
    for side in range(2):
        for end in range(2):
            row = stop_on(target, side) if end else start_on(target, side)
            least[side][end] = row if is_first else min(row, sides[side].least[end])
            most[side][end] = row if is_first else max(row, sides[side].most[end])
            fits &= most[side][end] - least[side][end] < STEPS
        fits &= most[side][0] <= least[side][1]
    if fits:
        for side in range(2):
            for end in range(2):
                sides[side].least[end], sides[side].most[end] = least[side][end], most[side][end]
    return fits


cdef inline bits lanes_with_bit(int bit) noexcept nogil:
    cdef vec half = load(LANE_NUMBERS) / splat(2 * bit) + 0.01
    return less(half, vround(half))


cdef inline void run_sums(
    const Sample* sample, Side* side, Py_ssize_t row, Py_ssize_t count, Py_ssize_t step, double* table
) noexcept nogil:
    """From the sums that `table` points at, add a row at each step, and write the sums beside the last."""
    cdef vec[2][POWERS] sums, sizes  # with room for any width of vector
    cdef vec powers
    cdef double v, weight, weighted, anchor = side.anchor, scale = side.scale
    cdef Py_ssize_t i
    cdef int c, k, bit
    for c in range(2):
        for k in range(POWERS // LANES):
            sums[c][k], sizes[c][k] = load(table + c * POWERS + k * LANES), load(&side.sizes[c][k * LANES])
    for i in range(count):
        v, weight = (sample.x[row + i * step] - anchor) * scale, weight_at(sample, row + i * step)
        weighted, powers, bit = weight * sample.y[row + i * step], splat(1.0), 1
        while bit < LANES:
            powers, v, bit = powers * where(lanes_with_bit(bit), splat(v), splat(1.0)), v * v, 2 * bit
        table += step * SUMS
        for k in range(POWERS // LANES):
            sums[0][k] += weight * powers
            sums[1][k] += weighted * powers
            if k * LANES < KERNEL_TERMS:
                sizes[0][k] += weight * vabs(powers)
                sizes[1][k] += fabs(weighted) * vabs(powers)
            store(table + k * LANES, sums[0][k])
            store(table + POWERS + k * LANES, sums[1][k])
            powers *= v
    for c in range(2):
        for k in range(POWERS // LANES):
            store(&side.sizes[c][k * LANES], sizes[c][k])


cdef inline void sum_powers(const Points* points, const double* values, const Side* side, bint is_size, double* out) noexcept nogil:
    cdef vec[POWERS] sums
    cdef vec v, term
    cdef Py_ssize_t i
    cdef int j
    for j in range(POWERS):
        sums[j] = splat(0.0)
    for i from 0 <= i < points.count by LANES:
        v = ((load(points.bases + i) - side.anchor) + load(points.offsets + i)) * side.scale
        v, term = vabs(v) if is_size else v, load(values + i)
        for j in range(KERNEL_TERMS if is_size else KERNEL_TERMS + 4):
            sums[j] += term
            term *= v
    for j from 0 <= j < POWERS by LANES:
        store(out + j, sum_each(sums + j))


cdef void tabulate(const Sample* source, Side* side, double radius, double* memory) noexcept nogil:
    """The anchor is the middle row, so that the powers are small where the rows are many."""
    cdef Sample sample = source[0]
    cdef Points points = points_in(memory, MOST_POINTS)
    cdef Py_ssize_t first = side.most[0], stop = side.least[1], steps = first - side.least[0]
    cdef int c, j
    side.anchor, side.scale = sample.x[min((side.least[0] + side.most[1]) // 2, sample.rows - 1)], 1 / radius
    add_rows(&sample, first, stop, NULL, &points)
    pad(&points)
    for c in range(2):
        sum_powers(&points, points.values[c], side, False, side.before + steps * SUMS + c * POWERS)
        sum_powers(&points, points.sizes[c], side, True, side.sizes[c])
    for j in range(SUMS):
        side.after[j] = 0
    run_sums(&sample, side, first - 1, steps, -1, side.before + steps * SUMS)
    run_sums(&sample, side, stop, side.most[1] - stop, 1, side.after)


cdef inline void look_up(const Side* side, int which, const Target* targets, int count, vec* sums) noexcept nogil:
    """The sums of a vector of targets. Spare lanes repeat the last."""
    cdef const double* before
    cdef const double* after
    cdef int j, k
    for k in range(LANES):
        before = side.before + (start_on(&targets[min(k, count - 1)], which) - side.least[0]) * SUMS
        after = side.after + (stop_on(&targets[min(k, count - 1)], which) - side.least[1]) * SUMS
        for j from 0 <= j < SUMS by LANES:
            sums[j + k] = load(before + j) + load(after + j)
    for j from 0 <= j < SUMS by LANES:
        transpose(sums + j)


cdef inline void cube(const vec* root, vec* out) noexcept nogil:
    """Of a cubic."""
    cdef vec[7] square
    cdef int a, b
    for a in range(KERNEL_TERMS):
        out[a] = splat(0.0)
    for a in range(7):
        square[a] = splat(0.0)
    for a in range(4):
        for b in range(a + 1):
            square[a + b] += root[a] * root[b] * (1.0 if a == b else 2.0)
    for a in range(7):
        for b in range(4):
            out[a + b] += square[a] * root[b]


cdef inline void add_moments(const vec* kernel, const vec* sums, int count, vec step, vec start, vec* out) noexcept nogil:
    """With u = start + step v, from the sums of powers of v."""
    cdef vec[5] moments
    cdef int j, r
    for r in range(count):
        moments[r] = splat(0.0)
        for j in range(KERNEL_TERMS):
            moments[r] += kernel[j] * sums[j + r]
    for r in range(count):
        out[r] += moments[0]
        for j in range(count - 1 - r):
            moments[j] = start * moments[j] + step * moments[j + 1]


cdef inline void add_side(
    const Side* side, int which, const vec* sums, vec place, vec edge, vec over_radius, int degree, Equations* equations
) noexcept nogil:
    cdef double sign = 1.0 if which else -1.0
    cdef vec step = over_radius / splat(side.scale), start = (side.anchor - place) * over_radius, u = sign * start
    cdef vec s = where(less(splat(0.0), sign * (edge - place)), sign * (edge - side.anchor) * over_radius, 1.0 - u)
    cdef vec[4] root = [s * (3.0 + s * (s - 3.0)), -3.0 * sign * step * u * u, -3.0 * step * step * u, -sign * step * step * step]
    cdef vec[KERNEL_TERMS] kernel
    cdef vec reach = vmax(splat(1.0), vabs(start))
    cdef vec[2] sizes = [splat(0.0), splat(0.0)]
    cdef int j, c
    cube(root, kernel)
    add_moments(kernel, sums, 2 * degree + 1, step, start, equations.weights)
    add_moments(kernel, sums + POWERS, degree + 1, step, start, equations.responses)
    for c in range(2):
        for j in range(KERNEL_TERMS):
            sizes[c] += vabs(kernel[j]) * side.sizes[c][j]
        for j in range(2 * degree):
            sizes[c] *= reach
        equations.sizes[c] += sizes[c]


cdef inline void hidden_sums(const Sample* sample, const Target* target, int degree, double* out) noexcept nogil:
    """Five of weights and three of responses, a vector apart."""
    cdef double[3][LANES] lanes
    cdef vec[8] sums
    cdef vec u, root, term
    cdef Py_ssize_t i, row
    cdef int k, r
    for r in range(8):
        sums[r] = splat(0.0)
    for i from 0 <= i < target.hidden.count by LANES:
        for k in range(LANES):
            row = target.hidden.scattered[min(i + k, target.hidden.count - 1)]
            lanes[0][k], lanes[1][k], lanes[2][k] = sample.x[row], sample.y[row], weight_at(sample, row)
            if not target.window.low <= row < target.window.high:
                lanes[2][k] = 0
        u = (load(lanes[0]) - target.place) * (1 / target.window.radius)
        root = keep(first_lanes(target.hidden.count - i), vmax(1.0 - u * u * vabs(u), splat(0.0)))
        term, u = root * root * root * load(lanes[2]), keep(less(splat(0.0), root), u)
        for r in range(2 * degree + 1):
            sums[r] += term
            if r <= degree:
                sums[5 + r] += term * load(lanes[1])
            term *= u
    for r in range(8):
        out[r * LANES] = sum_lanes(sums[r])


cdef inline void subtract_hidden(const Sample* sample, const Target* targets, int count, int degree, Equations* equations) noexcept nogil:
    cdef double[8 * LANES] sums
    cdef int k
    for k in range(LANES):
        hidden_sums(sample, &targets[min(k, count - 1)], degree, sums + k)
    for k in range(5):
        equations.weights[k] -= load(sums + k * LANES)
    for k in range(3):
        equations.responses[k] -= load(sums + (5 + k) * LANES)
    equations.sizes[0] += load(sums)
    equations.sizes[1] += vabs(load(sums + 5 * LANES))


cdef inline bits solve(const Problem* p, const Equations* equations, vec distinct, int degree, vec* out) noexcept nogil:
    """Gives the value or the slope in u, then the polynomial of the rows' shares. Returns the lanes to trust."""
    cdef vec[3][3] upper
    cdef vec[3] inverses, shares, coefficients
    cdef vec factor, gain = splat(0.0), size = splat(0.0)
    cdef bits trusted = equal(gain, gain), is_used
    cdef int a, b, c, wanted = 1 if p.output == SLOPE else 0
    for a in range(degree + 1):
        shares[a], coefficients[a] = splat(1.0 if a == wanted else 0.0), equations.responses[a]
        for b in range(a, degree + 1):
            upper[a][b] = equations.weights[a + b]
    for a in range(degree + 1):
        is_used = less(splat(a), distinct)
        trusted = trusted & (less(LEAST_PIVOT * equations.sizes[0], upper[a][a]) | ~is_used)
        inverses[a] = keep(is_used, splat(1.0) / upper[a][a])
        for b in range(a + 1, degree + 1):
            factor = upper[a][b] * inverses[a]
            shares[b] -= factor * shares[a]
            coefficients[b] -= factor * coefficients[a]
            for c in range(b, degree + 1):
                upper[b][c] -= factor * upper[a][c]
    for a in range(degree, -1, -1):
        for b in range(a + 1, degree + 1):
            shares[a] -= upper[a][b] * shares[b]
            coefficients[a] -= upper[a][b] * coefficients[b]
        shares[a] *= inverses[a]
        coefficients[a] *= inverses[a]
        gain += vabs(shares[a])
        size += vabs(coefficients[a])
    out[0] = coefficients[1] if wanted and degree else coefficients[0]
    for a in range(3):
        out[1 + a] = shares[a] if a <= degree else splat(0.0)
    factor = vmax(vmax(vabs(out[0]), vabs(equations.responses[0]) * inverses[0]), splat(p.typical))
    return trusted & at_most(gain * (equations.sizes[1] + equations.sizes[0] * size), MAX_GAIN * factor)


cdef inline double* output_of(const Job* job, Py_ssize_t target) noexcept nogil:
    return entry(&job.out, target if job.targets.rows == NULL else job.targets.rows[target], 0)


cdef void redo(const Job* job, const Target* target, double* out) noexcept nogil:
    fit_carefully(job.team, &job.problem, target.place, &target.hidden, &target.window, out)
    if not isfinite(out[0]):
        fail(job.team, NOT_FINITE)


cdef inline void fit_vector(
    const Job* job, const Side* sides, const Target* targets, int count, Py_ssize_t first, int degree
) noexcept nogil:
    cdef double[4][LANES] lanes
    cdef vec[SUMS] sums
    cdef vec[4] answers
    cdef Equations equations
    cdef const Target* target
    cdef double* out
    cdef int k, side
    for k in range(LANES):
        target = &targets[min(k, count - 1)]
        lanes[0][k], lanes[1][k], lanes[2][k] = target.place, target.window.edge, target.window.radius
        lanes[3][k] = target.window.distinct
    for k in range(5):
        equations.weights[k] = equations.responses[min(k, 2)] = equations.sizes[min(k, 1)] = splat(0.0)
    for side in range(2):
        look_up(&sides[side], side, targets, count, sums)
        add_side(&sides[side], side, sums, load(lanes[0]), load(lanes[1]), splat(1.0) / load(lanes[2]), degree, &equations)
    if job.targets.members != NULL:
        subtract_hidden(&job.problem.sample, targets, count, degree, &equations)
    cdef int trusted = lane_flags(solve(&job.problem, &equations, load(lanes[3]), degree, answers))
    if job.problem.output == SLOPE:
        answers[0] /= load(lanes[2])
    elif job.problem.output == KERNEL:
        answers[0] = load(lanes[2])
    for k in range(4):
        store(lanes[k], answers[k])
    for k in range(count):
        out = output_of(job, first + k)
        if not trusted >> k & 1:
            redo(job, &targets[k], out)
            continue
        for side in range(job.out.columns):
            out[side] = lanes[side][k]


cdef void fit_group(const Job* job, Side* sides, const Target* targets, Py_ssize_t count, Py_ssize_t first, double* memory) noexcept nogil:
    cdef Py_ssize_t i
    cdef int side, lanes
    for side in range(2):
        tabulate(&job.problem.sample, &sides[side], targets[0].window.radius, memory)
    for i from 0 <= i < count by LANES:
        lanes = min(<Py_ssize_t>LANES, count - i)
        if job.problem.degree == 0:
            fit_vector(job, sides, targets + i, lanes, first + i, 0)
        elif job.problem.degree == 1:
            fit_vector(job, sides, targets + i, lanes, first + i, 1)
        else:
            fit_vector(job, sides, targets + i, lanes, first + i, 2)


cdef inline bint is_near(const Target* a, const Target* b) noexcept nogil:
    """Whether one scale suits both."""
    return fabs(b.place - a.place) <= 0.5 * a.window.radius


cdef void fit_targets(void* context, Py_ssize_t task, int thread) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Team solo = alone(job.team)
    cdef double* memory = doubles(&solo, NUMBERS_PER_POINT * MOST_POINTS + 4 * STEPS * SUMS)
    cdef Py_ssize_t i, count = 0, middle = 0, guess = 0, stop = min(job.targets.count, (task + 1) * TASK)
    cdef bint has_sums = job.problem.output != VARIANCE and not (job.problem.output == SLOPE and job.problem.degree == 0)
    cdef Target[GROUP + 1] group
    cdef Side[2] sides
    cdef int side
    for side in range(2):
        sides[side].before = memory + NUMBERS_PER_POINT * MOST_POINTS + 2 * side * STEPS * SUMS
        sides[side].after = sides[side].before + STEPS * SUMS
    for i in range(task * TASK, stop):
        if count == 0 and (failed(&solo) or (job.targets.members != NULL and poll(&solo))):
            break
        prefetch(output_of(&job, i))
        group[count] = target_at(&job, i, &group[count - 1] if count else NULL, &middle, &guess)
        if not has_sums:
            redo(&job, group, output_of(&job, i))
        elif count < GROUP and is_near(group, &group[count]) and join(sides, &group[count], count == 0):
            count += 1
        else:
            fit_group(&job, sides, group, count, i - count, memory)
            if poll(&solo) if job.targets.members != NULL else failed(&solo):
                break
            group[0] = group[count]
            count = join(sides, group, True)
    if count > 0 and not failed(&solo):
        fit_group(&job, sides, group, count, stop - count, memory)
    release(&solo, NULL)


def fit_at(source, targets, double span, int degree, int output, out, int threads):
    cdef Job job
    job.problem = Problem(as_sample(source), span, degree, <Output>output, source.typical)
    job.targets = Targets(
        len(targets.places), <double*>address(targets.places), <int32_t*>address(targets.firsts),
        <int32_t*>address(targets.stops), <int32_t*>address(targets.members), targets.are_own, <int32_t*>address(targets.rows),
    )
    job.out = view(out)
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team = &team
    with nogil:
        run(&team, fit_targets, &job, ceil_div(job.targets.count, TASK), 30.0 * job.targets.count)
    end(&team)
