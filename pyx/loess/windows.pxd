# Which rows have weight at a target.

from libc.math cimport fabs

from loocore.native.common.simd cimport LANES, lane_flags, less, load
from loocore.native.common.team cimport count_bits
from loocore.native.loess.problem cimport Hidden, Problem, Sample, Window

cdef enum:
    MOST_VALUES = 11  # distinct ones that the radius must reach
    VALUES_PER_ONE = 4  # but it need reach only one in so many


cdef inline Py_ssize_t run_of(const Sample* sample, Py_ssize_t row) noexcept nogil:
    return row if sample.runs == NULL else sample.runs[row]


cdef inline Py_ssize_t run_start(const Sample* sample, Py_ssize_t run) noexcept nogil:
    return run if sample.runs == NULL else sample.run_starts[run]


cdef inline Py_ssize_t first_at_least(const Sample* sample, double t, Py_ssize_t low) noexcept nogil:
    """The first row that is not below t, if it is not before `low`."""
    cdef Py_ssize_t middle, high, step = 1
    while low + step <= sample.rows and sample.x[low + step - 1] < t:
        low, step = low + step, 2 * step
    high = min(low + step - 1, sample.rows)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if sample.x[middle] < t else (low, middle)
    return low


cdef inline Py_ssize_t nearest_rows(
    const Sample* sample, double t, const Hidden* hidden, Py_ssize_t width, Py_ssize_t guess
) noexcept nogil:
    """Where the `width` neighbouring rows start that hold the hole and otherwise are nearest to t."""
    cdef const double* x = sample.x
    cdef Py_ssize_t middle, low = max(hidden.stop - width, 0), high = min(hidden.first, sample.rows - width)
    cdef int steps
    if low < guess <= high - LANES and x[guess - 1 + width] - t < t - x[guess - 1]:
        steps = count_bits(lane_flags(less(load(x + guess + width) - t, t - load(x + guess))))
        if steps < LANES:
            return guess + steps
        low = guess + LANES
    elif low < high and not x[low + width] - t < t - x[low]:
        return low
    elif low < high and x[high - 1 + width] - t < t - x[high - 1]:
        return high
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if x[middle + width] - t < t - x[middle] else (low, middle)
    return low


cdef inline Py_ssize_t count_scattered(const Hidden* hidden, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
    cdef Py_ssize_t k
    cdef int count = 0, first = low, stop = high
    for k in range(hidden.count):
        count += (hidden.scattered[k] >= first) & (hidden.scattered[k] < stop)
    return count


cdef inline bint is_seen(const Sample* sample, const Hidden* hidden, Py_ssize_t run) noexcept nogil:
    cdef Py_ssize_t low = run_start(sample, run), high = run_start(sample, run + 1)
    cdef Py_ssize_t left = high - low - max(min(high, hidden.stop) - max(low, hidden.first), 0)
    return left > hidden.count or left > count_scattered(hidden, low, high)


cdef inline void widen(const Problem* p, double t, const Hidden* hidden, Py_ssize_t rows, Window* window) noexcept nogil:
    """Reach enough distinct values. `rows` are those that the span asks for, which untied data never exceed."""
    cdef const Sample* sample = &p.sample
    cdef Py_ssize_t[MOST_VALUES * VALUES_PER_ONE] nearest  # runs
    cdef Py_ssize_t run, found = 0, runs = run_of(sample, sample.rows - 1) + 1
    cdef Py_ssize_t left = -1 if hidden.first == 0 else run_of(sample, hidden.first - 1)
    cdef Py_ssize_t right = runs if hidden.stop == sample.rows else max(run_of(sample, hidden.stop), left + 1)
    while found < MOST_VALUES * VALUES_PER_ONE and (left >= 0 or right < runs):
        if left < 0 or (right < runs and sample.x[run_start(sample, right)] - t < t - sample.x[run_start(sample, left)]):
            run, right = right, right + 1
        else:
            run, left = left, left - 1
        if is_seen(sample, hidden, run):
            nearest[found], found = run, found + 1
    cdef Py_ssize_t k, wanted = min(rows, max(found // VALUES_PER_ONE, max(p.degree, 1) + 2))
    for k in range(min(wanted, found)):
        window.low = min(window.low, run_start(sample, nearest[k]))
        window.high = max(window.high, run_start(sample, nearest[k] + 1))
    if found < wanted:  # all values get weight
        window.radius = 2 * fabs(sample.x[run_start(sample, nearest[found - 1])] - t) or max(fabs(t), 1.0)
        window.edge = t + window.radius


cdef inline Py_ssize_t count_distinct(const Sample* sample, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
    return run_of(sample, high - 1) - run_of(sample, low) + 1


cdef inline void set_radius(const Sample* sample, double t, const Hidden* hidden, Window* window) noexcept nogil:
    """To the farther end. The rows at that distance have no weight, and leave."""
    cdef double below = t - sample.x[window.low] if window.low < hidden.first else -1.0
    cdef double above = sample.x[window.high - 1] - t if window.high > hidden.stop else -1.0
    cdef Py_ssize_t low = run_start(sample, run_of(sample, window.low) + 1)
    cdef Py_ssize_t high = run_start(sample, run_of(sample, window.high - 1))
    cdef Py_ssize_t is_low = below >= above, is_high = above >= below  # as numbers, since a branch would be a guess
    window.radius, window.edge = max(below, above), sample.x[window.high - 1 + is_low * (window.low - window.high + 1)]
    window.low += is_low * (min(low, hidden.first) - window.low)
    window.high += is_high * (max(high, hidden.stop) - window.high)


cdef inline Window find_window(const Problem* p, double t, const Hidden* hidden, Py_ssize_t* guess) noexcept nogil:
    cdef const Sample* sample = &p.sample
    cdef Py_ssize_t hole = hidden.stop - hidden.first, skipped = 0, inside
    cdef Py_ssize_t rows = <Py_ssize_t>(p.span * (sample.rows - hole - hidden.count) + 1e-10)
    cdef Window window
    while True:
        window.low = guess[0] = nearest_rows(sample, t, hidden, rows + hole + skipped, guess[0])
        window.high = window.low + rows + hole + skipped
        inside = count_scattered(hidden, window.low, window.high)
        if inside == skipped:
            break
        skipped = inside
    window.radius = 0
    if sample.runs != NULL and count_distinct(sample, window.low, window.high) < MOST_VALUES + hole + skipped:
        widen(p, t, hidden, rows, &window)
    if window.radius == 0:
        set_radius(sample, t, hidden, &window)
    window.distinct = count_distinct(sample, window.low, window.high)
    return window
