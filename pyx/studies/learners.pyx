# Each model as a replication sees it: held-out values, and the full fit at new points.

cimport numpy as cnp

from loocore.native.common.arrays cimport address
from loocore.native.common.clip cimport clip_run
from loocore.native.common.matrix cimport Matrix, dense, entry
from loocore.native.common.simd cimport LANES, load, round_up, splat, store, vec
from loocore.native.common.team cimport Team
from loocore.native.gauss.smoother cimport Smoother, smooth_at, smooth_loo
from loocore.native.linear.leverage cimport Held, mean_loo, ridge_loo
from loocore.native.linear.stabilized cimport stabilized_loo
from loocore.native.studies.sampling cimport Sample, padded_rows

cnp.import_array()


KINDS = dict(mean=MEAN, ols=LINEAR, ridge=LINEAR, stabilized=STABILIZED, density=DENSITY, regression=SMOOTHER)


cdef Learner read_learner(form, cnp.ndarray bandwidth, bint integrates) except *:
    cdef const double* widths = <double*>address(bandwidth)
    return Learner(
        KINDS[form.name], form.intercept, form.alpha, form.clip, form.stabilizer, form.level,
        widths, form.degree, integrates
    )


cdef void truncate_to(double level, Matrix source, Matrix target) noexcept nogil:
    cdef Py_ssize_t column
    if source.data != NULL:
        for column in range(source.columns):
            clip_run(entry(&source, 0, column), entry(&target, 0, column), round_up(source.rows, LANES), level)


cdef inline Smoother smoother_of(const Learner* model, const Sample* sample) noexcept nogil:
    """Rough accuracy is enough here, as every prediction goes into a mean loss."""
    return Smoother(sample.x, sample.y, dense(NULL, 0, 0), model.bandwidth, model.stabilizer, model.degree, True)


cdef void predict_at(
    Team* team, const Learner* model, const Sample* sample, const double* fit, Matrix targets, double* out
) noexcept nogil:
    """Predictions or log densities. The columns of `targets` are contiguous and padded."""
    cdef Py_ssize_t i, column
    cdef Smoother smoother = smoother_of(model, sample)
    cdef vec total
    if model.kind < DENSITY:
        for i from 0 <= i < targets.rows by LANES:
            total = splat(fit[0])
            for column in range(targets.columns):
                total = total + fit[1 + column] * load(entry(&targets, i, column))
            store(out + i, total)
    else:
        smooth_at(team, &smoother, targets, out)


cdef bint learn(Team* team, const Learner* model, const Sample* sample, Outcome* out) noexcept nogil:
    """Fill in `out`, and return whether to trust it."""
    cdef Matrix x = sample.x, y = sample.y, none = dense(NULL, 0, 0)
    cdef Held held = Held(out.held + padded_rows(x.rows), out.held, NULL)
    cdef Smoother smoother = smoother_of(model, sample)
    cdef bint trusted
    if model.kind >= DENSITY:
        smooth_loo(team, &smoother, out.held, &out.offset if model.integrates else NULL, out.nodes, out.at_nodes)
        if model.kind == SMOOTHER:
            subtract_from(y.data, out.held, x.rows)
        return True
    if model.kind == MEAN:
        trusted = mean_loo(team, x, none, held, out.fit)
    elif model.kind == LINEAR:
        trusted = ridge_loo(team, x, y, none, model.intercept, model.alpha, held, out.fit + (not model.intercept))
    else:
        trusted = stabilized_loo(team, x, y, model.clip, model.stabilizer, held, out.fit)
    predict_at(team, model, sample, out.fit, out.nodes, out.at_nodes)
    return trusted


cdef bint learn_truncated(
    Team* team, const Learner* model, const Sample* raw, const Sample* clipped, Outcome* out
) noexcept nogil:
    """The same on `clipped`, which this fills in, with residuals from the raw response."""
    cdef const double* before = response_of(model, raw)
    cdef const double* after = response_of(model, clipped)
    cdef Py_ssize_t i
    truncate_to(model.level, raw.x, clipped.x)
    truncate_to(model.level, raw.y, clipped.y)
    cdef bint trusted = learn(team, model, clipped, out)
    if before != NULL:
        for i from 0 <= i < raw.x.rows by LANES:
            store(out.held + i, load(out.held + i) + (load(before + i) - load(after + i)))
    return trusted
