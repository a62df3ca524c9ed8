# The few rows whose response or weight dwarfs the rest. Grids leave them out, and targets add them directly;
# otherwise a grid's absolute error would spoil every row near one.

cdef double usual_magnitude(const Problem* p, Py_ssize_t channel) noexcept nogil:
    """The second largest of a sample."""
    cdef double value, largest = 0, second = 0
    cdef Py_ssize_t i, row
    for i in range(64):
        row = scattered_row(i, p.x.rows)
        value = fabs(lane(channel_at(p, channel, lanes_from(row, NULL, row + 1)), 0))
        largest, second = max(largest, value), max(second, min(largest, value))
    return second


cdef void find_heavy_rows(Problem* p) noexcept nogil:
    cdef Py_ssize_t c, i, count, n = p.x.rows
    cdef double cap, excess
    cdef vec size
    cdef int k
    for c in range(p.channels if n > 4096 else 0):
        cap, count, excess = usual_magnitude(p, c) * n * 0.25, p.heavy_count, 0
        if cap == 0 or p.bound[c] / p.total_weight * p.largest_weight <= cap:
            continue
        for i from 0 <= i < n by LANES:
            size = keep(first_lanes(n - i), vabs(channel_at(p, c, lanes_from(i, NULL, n))))
            for k in range(LANES if lane_flags(less(splat(cap), size)) else 0):
                if lane(size, k) > cap and count < MOST_HEAVY:
                    p.heavy_rows[count], p.heavy_channels[count], excess = i + k, c, excess + lane(size, k)
                count += lane(size, k) > cap
        if count <= MOST_HEAVY:
            p.heavy_count, p.cap[c], p.bound[c] = count, cap, min(p.bound[c], n * cap + excess)


cdef inline vec light_part(const Problem* p, Py_ssize_t channel, vec value) noexcept nogil:
    return keep(at_most(vabs(value), splat(p.cap[channel])), value) if p.heavy_count else value


cdef inline double light_bound(const Problem* p, Py_ssize_t channel) noexcept nogil:
    return min(p.bound[channel], p.x.rows * p.cap[channel])


cdef void add_heavy_rows(const Problem* p, Tally t, Lanes rows) noexcept nogil:
    cdef int32_t[LANES] owners
    cdef vec* deltas = t.spare
    cdef vec* sums
    cdef vec square, term
    cdef Py_ssize_t row, c, a, b
    cdef int k
    for k in range(LANES):
        owners[k] = -1 if not p.held_out else row_of(rows, k) if p.labels == NULL else p.labels[row_of(rows, k)]
    for k in range(p.heavy_count):
        row, c, square = p.heavy_rows[k], p.heavy_channels[k], splat(0.0)
        for a in range(p.d):
            deltas[a] = clamp((entry(&p.x, row, a)[0] - fetch(&p.targets, a, rows)) * p.scale[a], -100, 100)
            square = square + deltas[a] * deltas[a]
            deltas[a] = deltas[a] - t.offset[a] if p.weight_order else deltas[a]
        term = vexp2(square * -HALF_LOG2_E) * channel_at(p, c, lanes_from(row, NULL, row + 1))
        term = keep(~equal(load_ints(owners), splat(row if p.labels == NULL else p.labels[row])), term)
        sums = t.sums + first_term(p, c)
        sums[0], t.size[c], t.error[c] = sums[0] + term, t.size[c] + vabs(term), t.error[c] + 1e-14 * vabs(term)
        for a in range(p.d if order_of(p, c) else 0):
            sums[1 + a] = sums[1 + a] + term * deltas[a]
            for b in range(a + 1 if order_of(p, c) == 2 else 0):
                sums[product_term(p.d, a, b)] = sums[product_term(p.d, a, b)] + term * deltas[a] * deltas[b]
