# Turn a vector of targets' sums into outputs, and say which targets the route cannot vouch for.

cdef struct Tally:
    vec* sums  # each term, divided by exp(exponent)
    vec* error  # for each channel, a bound on the error of its plain sum
    vec* size  # for each channel, a lower bound on the sum of its magnitudes
    # For each axis, when there are monomials. First moments are uncertain by error * reach, and second
    # moments by error * reach * span.
    vec* offset  # (reference - target) / bandwidth
    vec* reach
    vec* span
    vec* solver  # room for `fit_lines`
    vec* spare  # 20 vectors an axis, for the route


cdef inline Tally tally_of(const Problem* p, int thread) noexcept nogil:
    cdef Tally t
    t.sums = <vec*>(p.scratch + thread * p.scratch_step)
    t.error = t.sums + p.terms
    t.size = t.error + p.channels
    t.offset = t.size + p.channels
    t.reach, t.span, t.spare, t.solver = t.offset + p.d, t.offset + 2 * p.d, t.offset + 3 * p.d, t.offset + 23 * p.d
    return t


cdef inline void assume_reach(const Problem* p, Tally* t, bint within_data) noexcept nogil:
    """For routes whose errors come from all sources within a few bandwidths, whatever their kernel weight."""
    cdef Py_ssize_t a
    for a in range(p.d if p.weight_order else 0):
        t.reach[a] = t.span[a] = splat(min(4.0, (p.high[a] - p.low[a]) * p.scale[a]) if within_data else 4.0)
        t.offset[a] = splat(0.0)


cdef inline vec own_term(const Tally* t, Field field, vec value) noexcept nogil:
    """What a target adds to a term of its own sums, given its value in the channel."""
    value = -value * t.offset[field.first] if field.first >= 0 else value
    return -value * t.offset[field.second] if field.second >= 0 else value


cdef inline vec training_weight(const Problem* p, Lanes rows) noexcept nogil:
    cdef int32_t[LANES] labels
    cdef vec own
    cdef int i
    if not p.held_out:
        return splat(p.total_weight)
    if p.labels != NULL:
        for i in range(LANES):
            labels[i] = p.labels[row_of(rows, i)]
        return gather(p.training_weight, labels)
    if p.weights.data == NULL:
        return splat(p.total_weight - 1)
    own = fetch(&p.weights, 0, rows)
    return where(less(splat(0.6 * p.total_weight), own), splat(p.rest_weight), p.total_weight - own)


cdef inline void put_prediction(const Problem* p, Py_ssize_t channel, Lanes rows, vec value) noexcept nogil:
    cdef Py_ssize_t column = (channel - 1) * p.targets.rows
    if p.unit[channel] != 1:
        value = value * (1 / p.unit[channel])
    put(p.out + column, rows, value)
    if p.residuals != NULL:
        put(p.residuals + column, rows, fetch(&p.y, channel - 1, rows) - value)


cdef inline void prefetch_outputs(const Problem* p, const int32_t* rows) noexcept nogil:
    """Sorted points lie scattered in the caller's arrays."""
    cdef int i
    for i in range(LANES):
        prefetch(p.out + rows[i])
        if p.residuals != NULL:
            prefetch(p.residuals + rows[i])
            prefetch(entry(&p.y, rows[i], 0))


cdef inline vec size_of(const Problem* p, const Tally* t, Py_ssize_t channel) noexcept nogil:
    return vmax(t.size[channel], vabs(t.sums[first_term(p, channel)]))


cdef inline void solve_factored(const vec* factor, Py_ssize_t d, vec* v) noexcept nogil:
    """Solve L D L' x = v in place. `factor` holds L below its diagonal and 1 / D on it."""
    cdef Py_ssize_t a, b
    for a in range(d):
        for b in range(a):
            v[a] = v[a] - factor[a * d + b] * v[b]
    for a in reversed(range(d)):
        v[a] = v[a] * factor[a * d + a]
        for b in range(a + 1, d):
            v[a] = v[a] - factor[b * d + a] * v[b]


cdef vec rotation_error(const Problem* p, const Tally* t, Lanes rows) noexcept nogil:
    """The relative error in the sums that rounding the coordinates amounts to."""
    cdef vec rounding, error = splat(0.0)
    cdef Py_ssize_t a
    for a in range(p.d):
        rounding = 2e-16 * (vabs(fetch(&p.targets, a, rows)) * p.scale[a] + vabs(t.offset[a]) + t.span[a])
        error = error + rounding * (splat(1.0) / t.reach[a] + vabs(t.offset[a]) + 4.0)
    return error


cdef inline bits fit_lines(const Problem* p, const Tally* t, Lanes rows, Py_ssize_t d) noexcept nogil:
    """Local linear predictions from the normal equations, and whether their errors stay small."""
    cdef vec* factor = t.solver
    cdef vec* mean = factor + d * d
    cdef vec* lever = mean + d
    cdef vec* slope = lever + d
    cdef vec blur = rotation_error(p, t, rows) if p.rotated else splat(0.0)
    cdef vec inverse = splat(1.0) / t.sums[0], noise = t.error[0] * inverse + blur
    cdef vec gain = splat(1.0), steepest = splat(0.0), value, level, swing, error
    cdef bits flat, ok = less(splat(0.0), t.sums[0])
    cdef const vec* sums
    cdef Py_ssize_t a, b, k, c
    for a in range(d):
        mean[a] = t.sums[1 + a] * inverse
        lever[a] = -t.offset[a] - mean[a]
        for b in range(a + 1):
            value = t.sums[product_term(d, a, b)] * inverse - mean[a] * mean[b]
            for k in range(b):
                value = value - slope[k] * factor[b * d + k]
            if b < a:
                slope[b], factor[a * d + b] = value, value * factor[b * d + b]
        # Where the neighbours and the target all tie, the slope does not matter.
        flat = equal(t.reach[a], splat(0.0)) & equal(lever[a], splat(0.0))
        ok = ok & (flat | less(1e3 * noise * t.reach[a] * t.span[a] + 1e-270, value))
        factor[a * d + a] = keep(~flat, splat(1.0) / value)
    solve_factored(factor, d, lever)
    for a in range(d):
        gain, steepest = gain + vabs(lever[a]) * t.reach[a], steepest + vabs(lever[a])
    for c in range(1, p.channels):
        sums = t.sums + first_term(p, c)
        value = level = sums[0] * inverse
        for a in range(d):
            slope[a] = sums[1 + a] * inverse - mean[a] * level
            value = value + lever[a] * slope[a]
        solve_factored(factor, d, slope)
        swing = vabs(level)
        for a in range(d):
            swing = swing + vabs(slope[a]) * t.span[a]
        error = gain * (t.error[c] + blur * size_of(p, t, c) + noise * t.sums[0] * swing)
        error = error + vmax(steepest * p.bound[c], splat(1.0)) * 1e-298  # kernels that underflowed
        level = vmax(size_of(p, t, c), vabs(value) * t.sums[0])
        ok = ok & at_most(error, 2 * TOLERANCE * level + UNDERFLOW * t.sums[0])
        put_prediction(p, c, rows, value)
    return ok


cdef bits fit_any_lines(const Problem* p, const Tally* t, Lanes rows) noexcept nogil:
    return fit_lines(p, t, rows, 1) if p.d == 1 else fit_lines(p, t, rows, p.d)


cdef inline bits put_sums(const Problem* p, const Tally* t, Lanes rows, vec factor) noexcept nogil:
    cdef bits alive = less(splat(0.0), factor), ok = equal(factor, factor)
    cdef Py_ssize_t c, a, b, k, d = p.d
    cdef vec value
    cdef vec* sums
    for c in range(p.channels):
        sums, ok = t.sums + first_term(p, c), ok & at_most(t.error[c], TOLERANCE * size_of(p, t, c))
        for a in range(d if order_of(p, c) == 2 else 0):
            for b in range(a + 1):
                k = product_term(d, a, b)
                value = t.offset[a] * (sums[1 + b] + t.offset[b] * sums[0]) + t.offset[b] * sums[1 + a]
                sums[k] = sums[k] + value
        for a in range(d if order_of(p, c) else 0):
            sums[1 + a] = sums[1 + a] + t.offset[a] * sums[0]
        for k in range(first_term(p, c), first_term(p, c + 1)):
            put(p.out + k * p.targets.rows, rows, keep(alive, t.sums[k] * factor * (1 / p.unit[c])))
    return ok


cdef inline Py_ssize_t bound_columns(const Problem* p) noexcept nogil:
    return 2 + 2 * p.d if p.weight_order else 2


cdef bits put_bounded_sums(const Problem* p, const Tally* t, Lanes rows, vec exponent, bint scaled) noexcept nogil:
    """Terms, their exponent, the worst relative error, and for each axis the reach and reach * span."""
    cdef Py_ssize_t c, a, n = p.targets.rows
    cdef double* out = p.out + p.terms * n
    cdef vec worst = splat(0.0), offset, error
    cdef bits some = less(splat(0.0), t.sums[0]), ok = equal(worst, worst)
    put_sums(p, t, rows, splat(1.0))
    for c in range(p.channels):
        # A kernel's relative rounding grows with its exponent, which the subtraction does not cancel.
        error = t.error[c] / size_of(p, t, c) + 3e-16 * vabs(vlog(size_of(p, t, c) * (p.x.rows / p.bound[c])))
        worst = vmax(worst, keep(less(splat(0.0), t.error[c]), error))
    put(out, rows, exponent)
    put(out + n, rows, worst + 3e-16)
    for a in range(p.d if p.weight_order else 0):
        offset = vabs(t.offset[a]) if scaled else splat(0.0)  # a grid's errors are already about the target
        put(out + (2 + 2 * a) * n, rows, keep(some, t.reach[a] + offset))
        put(out + (3 + 2 * a) * n, rows, keep(some, t.reach[a] * (t.span[a] + 2.0 * offset) + offset * offset))
        ok = ok & (~some | at_most(1e9 * t.error[0] * t.reach[a] * t.span[a], t.sums[product_term(p.d, a, a)]))
    return ok & at_most(worst, splat(TOLERANCE / (16 if p.d == 1 else 2)))  # leaving room for the subtraction


cdef inline int finish(const Problem* p, const Tally* t, Lanes rows, vec exponent, bint scaled) noexcept nogil:
    """Write the outputs, and return a bit for each lane that a more careful route must redo.

    The constant `scaled` says whether `exponent` can differ from 0.
    """
    cdef vec total = t.sums[0], value, factor, slack = splat(0.0)
    cdef bits ok = at_most(t.error[0], TOLERANCE * total) & less(splat(1e-180), total)
    cdef Py_ssize_t c
    if p.output == LOG_DENSITY:
        if p.weights.data == NULL and p.labels == NULL:
            value = vlog(total * (1 / (p.total_weight - p.held_out))) + p.log_norm
        else:
            value = vlog(total / training_weight(p, rows)) + p.log_norm
        put(p.out, rows, value + exponent if scaled else value)
    elif p.output == PREDICTION and p.weight_order:
        ok = ok & fit_any_lines(p, t, rows)
    elif p.output == PREDICTION:
        if p.stabilizer == 0:
            value = splat(1.0) / total
        elif scaled:  # in this order nothing underflows that matters
            value, factor = training_weight(p, rows), vexp(exponent)
            value = factor / (total / value * factor + p.stabilizer) / value
        else:
            value = p.stabilizer * training_weight(p, rows)
            slack, value = value if p.rough else slack, splat(1.0) / (total + value)
        ok = ok | less(t.error[0], TOLERANCE * slack)
        for c in range(1, p.channels):
            ok = ok & at_most(t.error[c], TOLERANCE * vmax(vmax(t.size[c], vabs(t.sums[c])), slack))
            put_prediction(p, c, rows, t.sums[c] * value)
    elif p.output == SUMS:
        ok = put_sums(p, t, rows, vexp(exponent) if scaled else splat(1.0))
    elif p.output == BOUNDED_SUMS:
        ok = put_bounded_sums(p, t, rows, exponent, scaled)
    else:
        value = vexp(exponent)
        total = total * value + channel_at(p, 0, rows)
        ok = at_most(t.error[0] * value, TOLERANCE * vmax(total, splat(p.total_weight / p.x.rows)))
        put(p.out, rows, total)
    return ~lane_flags(ok) & ((1 << rows.count) - 1)


cdef inline void mark(uint8_t* pending, int lanes) noexcept nogil:
    cdef int i
    if lanes:
        for i in range(LANES):
            if lanes >> i & 1:
                pending[i] = 1


cdef uint8_t* new_flags(Team* team, Py_ssize_t count) noexcept nogil:
    return <uint8_t*>zeros(team, count // 8 + 1)


cdef Py_ssize_t list_flags(const uint8_t* flags, Py_ssize_t count, int32_t* places) noexcept nogil:
    """Count the flags that are set, and list them unless `places` is NULL."""
    cdef const uint64_t* words = <const uint64_t*>flags
    cdef Py_ssize_t word, i, found = 0
    if places == NULL:
        for word in range(ceil_div(count, 8)):
            found += (words[word] * 0x0101010101010101ULL) >> 56
        return found
    for word in range(ceil_div(count, 8)):
        if words[word]:
            for i in range(8 * word, 8 * word + 8):
                places[found] = i
                found += flags[i]
    return found


cdef int32_t* flagged_places(Team* team, const uint8_t* flags, Py_ssize_t count, Py_ssize_t* found) noexcept nogil:
    found[0] = list_flags(flags, count, NULL)
    cdef int32_t* places = <int32_t*>allocate(team, 4 * (found[0] + 1))
    if places != NULL and found[0]:
        list_flags(flags, count, places)
    return places
