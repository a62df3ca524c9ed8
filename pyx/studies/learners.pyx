# Each model as a replication sees it: held-out values, and the full fit at new points.

cimport numpy as cnp
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from loocore.native.common.arrays cimport address
from loocore.native.common.clip cimport clip_run
from loocore.native.common.matrix cimport Matrix, dense, entry, row_range
from loocore.native.common.simd cimport LANES, ceil_div, load, round_up, splat, store, vec
from loocore.native.common.team cimport Team, doubles, failed, release, zeros
from loocore.native.gauss.smoother cimport Smoother, smooth_at, smooth_held_out
from loocore.native.linear.householder cimport ridge_fit
from loocore.native.linear.leverage cimport Held, ridge_loo
from loocore.native.linear.stabilized cimport stabilized_loo
from loocore.native.studies.sampling cimport Sample, coordinates, padded_rows, sample_in

cnp.import_array()

cdef enum:
    FEW_FOLDS = 128  # so many refits cost less than a call from Python, which serves the rest

KINDS = dict(mean=MEAN, ols=LINEAR, ridge=LINEAR, stabilized=STABILIZED, density=DENSITY, regression=SMOOTHER)


cdef Learner read_learner(form, cnp.ndarray bandwidth, bint integrates, folds) except *:
    cdef const int32_t* labels = NULL if folds is None else <int32_t*>address(folds.labels)
    cdef const double* widths = <double*>address(bandwidth)
    return Learner(
        KINDS[form.name], form.intercept, form.alpha, form.clip, form.stabilizer, form.level,
        widths, form.degree, integrates, labels, 1 if folds is None else folds.count,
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


cdef bint fit_linear(Team* team, const Learner* model, Matrix x, Matrix y, Held held, double* fit) noexcept nogil:
    """With no `held.residuals`, it only fits."""
    cdef Matrix none = dense(NULL, 0, 0)
    if model.kind == STABILIZED:
        return stabilized_loo(team, x, y, model.clip, model.stabilizer, held, fit)
    if model.kind == MEAN:  # a regression of x on no columns
        x, y = none, x
    fit += not model.intercept
    if held.residuals == NULL:
        return ridge_fit(team, x, y, model.intercept, model.alpha, fit)
    return ridge_loo(team, x, y, none, model.intercept, model.alpha, held, fit)


cdef bint refit_folds(
    Team* team, const Learner* model, const Sample* sample, Py_ssize_t folds, double* residuals
) noexcept nogil:
    """In two copies of the sample end to end, the rows outside a fold are contiguous."""
    cdef void** mark = team.newest
    cdef Py_ssize_t column, fold, start, stop, rows = sample.x.rows, columns = coordinates(sample.recipe)
    cdef Sample twice = sample_in(doubles(team, padded_rows(2 * rows) * columns), sample.recipe, NULL, 2 * rows)
    cdef double* fit = zeros(team, sample.x.columns + 1)
    cdef bint trusted = not failed(team)
    if trusted:
        for column in range(columns):
            memcpy(entry(&twice.x, 0, column), entry(&sample.x, 0, column), rows * sizeof(double))
            memcpy(entry(&twice.x, rows, column), entry(&sample.x, 0, column), rows * sizeof(double))
    for fold in range(folds):
        if not trusted:
            break
        start, stop = ceil_div(fold * rows, folds), ceil_div((fold + 1) * rows, folds)
        trusted = fit_linear(
            team, model, row_range(twice.x, stop, rows - stop + start), row_range(twice.y, stop, rows - stop + start),
            Held(NULL, NULL, NULL), fit,
        )
        predict_at(team, model, sample, fit, row_range(sample.x, start, stop - start), residuals + start)
    subtract_from(response_of(model, sample), residuals, rows)
    release(team, mark)
    return trusted


cdef bint learn(Team* team, const Learner* model, const Sample* sample, Outcome* out) noexcept nogil:
    """Fill in `out`, and return whether to trust it."""
    cdef Matrix x = sample.x, y = sample.y
    cdef Smoother smoother = smoother_of(model, sample)
    cdef bint trusted
    if model.kind >= DENSITY:
        smooth_held_out(
            team, &smoother, model.labels, model.folds, out.held, &out.offset if model.integrates else NULL,
            out.nodes, out.at_nodes,
        )
        if model.kind == SMOOTHER:
            subtract_from(y.data, out.held, x.rows)
        return True
    cdef Held held = Held(out.held + padded_rows(x.rows), out.held, NULL)
    cdef Py_ssize_t folds = x.rows if model.labels == NULL else model.folds
    trusted = model.labels == NULL and fit_linear(team, model, x, y, held, out.fit)
    if not trusted and folds <= FEW_FOLDS:  # also for leave-one-out, as when a leverage is near 1
        trusted = fit_linear(team, model, x, y, Held(NULL, NULL, NULL), out.fit)
        trusted = trusted and refit_folds(team, model, sample, folds, out.held)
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
