# Turn a vector of targets' sums into outputs, and say which targets the route cannot vouch for.
#
# The true sums are those of the tally times exp(`exponent`). The constant `scaled` says whether that can differ
# from 1. Each finisher writes every lane, and returns the lanes whose error bound keeps the promise.

from loocore.native.common.matrix cimport Lanes, put
from loocore.native.common.simd cimport at_most, bits, lane_flags, less, splat, vabs, vec, vexp, vlog, vmax
from loocore.native.gauss.exclusion cimport hides_other_rows, training_weight
from loocore.native.gauss.finishers.lines cimport fit_any_lines
from loocore.native.gauss.finishers.sums cimport put_bounded_sums, put_sums
from loocore.native.gauss.finishers.tally cimport Tally, put_prediction
from loocore.native.gauss.finishers.variation cimport put_variation
from loocore.native.gauss.problem cimport (
    BOUNDED_SUMS, LOG_DENSITY, PREDICTION, SUMS, TOLERANCE, Problem, channel_at, finds_variation, fits_lines,
)


cdef inline bits has_total(const Tally* t) noexcept nogil:
    return at_most(t.error[0], TOLERANCE * t.sums[0]) & less(splat(1e-180), t.sums[0])


cdef inline bits put_log_density(
    const Problem* p, const Tally* t, Lanes rows, vec exponent, bint scaled
) noexcept nogil:
    cdef vec value
    if p.weights.data == NULL and not hides_other_rows(&p.exclusion):  # one reciprocal serves every row
        value = vlog(t.sums[0] * (1 / (p.total_weight - p.exclusion.held_out))) + p.log_peak
    else:
        value = vlog(t.sums[0] / training_weight(&p.exclusion, &p.weights, rows)) + p.log_peak
    put(p.out, rows, value + exponent if scaled else value)
    return has_total(t)


cdef inline bits put_means(const Problem* p, const Tally* t, Lanes rows, vec exponent, bint scaled) noexcept nogil:
    cdef vec total = t.sums[0], slack = splat(0.0), inverse, weight, factor
    cdef Py_ssize_t c
    if p.stabilizer == 0:
        inverse = splat(1.0) / total
    elif scaled:  # in this order nothing underflows that matters
        weight, factor = training_weight(&p.exclusion, &p.weights, rows), vexp(exponent)
        inverse = factor / (total / weight * factor + p.stabilizer) / weight
    else:
        weight = p.stabilizer * training_weight(&p.exclusion, &p.weights, rows)
        inverse = splat(1.0) / (total + weight)
        if p.rough:
            slack = weight
    cdef bits ok = has_total(t) | less(t.error[0], TOLERANCE * slack)
    for c in range(1, p.channels):
        ok = ok & at_most(t.error[c], TOLERANCE * vmax(vmax(t.size[c], vabs(t.sums[c])), slack))
        put_prediction(p, c, rows, t.sums[c] * inverse)
    return ok


cdef inline bits put_rough_total(const Problem* p, const Tally* t, Lanes rows, vec exponent) noexcept nogil:
    cdef vec factor = vexp(exponent), total = t.sums[0] * factor + channel_at(p, 0, rows)
    put(p.out, rows, total)
    return at_most(t.error[0] * factor, TOLERANCE * vmax(total, splat(p.total_weight / p.x.rows)))


cdef inline int finish(const Problem* p, const Tally* t, Lanes rows, vec exponent, bint scaled) noexcept nogil:
    """Write the outputs, and return a bit for each lane that a more careful route must redo."""
    cdef bits ok
    if p.output == LOG_DENSITY:
        ok = put_log_density(p, t, rows, exponent, scaled)
    elif fits_lines(p):
        ok = has_total(t) & fit_any_lines(p, t, rows)
    elif p.output == PREDICTION:
        ok = put_means(p, t, rows, exponent, scaled)
    elif p.output == SUMS:
        ok = put_sums(p, t, rows, vexp(exponent) if scaled else splat(1.0))
    elif p.output == BOUNDED_SUMS:
        ok = put_bounded_sums(p, t, rows, exponent, scaled)
    elif finds_variation(p):
        ok = put_variation(p, t, rows, exponent, scaled)
    else:
        ok = put_rough_total(p, t, rows, exponent)
    return ~lane_flags(ok) & ((1 << rows.count) - 1)
