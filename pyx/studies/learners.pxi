# Each model as a replication sees it: held-out values, and the full fit at new points.

cdef enum LearnerKind:  # loocore.studies.forms has the same numbers
    MEAN = 0
    LINEAR = 1
    STABILIZED = 2
    DENSITY = 3
    SMOOTHER = 4

cdef struct Learner:
    LearnerKind kind
    bint intercept
    double alpha, clip, stabilizer
    double level  # of truncation, or infinity
    const double* bandwidth
    int degree
    bint integrates  # the squared density


cdef Learner read_learner(form, cnp.ndarray bandwidth, bint integrates) except *:
    cdef const double* widths = <double*>address(bandwidth)
    return Learner(
        form.kind, form.intercept, form.alpha, form.clip, form.stabilizer, form.level, widths, form.degree, integrates
    )


cdef inline void subtract_from(const double* truth, double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < count by LANES:
        store(values + i, load(truth + i) - load(values + i))


cdef inline const double* response_of(const Learner* model, const Sample* sample) noexcept nogil:
    """What predictions are scored against; NULL for a density."""
    return sample.x.data if model.kind == MEAN else sample.y.data


cdef void truncate_to(double level, Matrix source, Matrix target) noexcept nogil:
    cdef Py_ssize_t i, column
    for column in range(source.columns if source.data != NULL else 0):
        for i from 0 <= i < source.rows by LANES:
            store(entry(&target, i, column), vmin(splat(level), vmax(splat(-level), load(entry(&source, i, column)))))


cdef void smooth_at(
    Team* team, const Learner* model, const Sample* sample, Matrix targets, double* out, double* integral
) noexcept nogil:
    """`integral`, unless NULL, gets that of the squared density, which the same pass can often supply."""
    cdef Smoother job = Smoother(
        sample.x, sample.y, dense(NULL, 0, 0), targets, model.bandwidth, model.stabilizer, model.degree,
        targets.data != NULL, out,
    )
    cdef Problem problem = pose(&job)
    cdef double pair_total = NAN
    problem.pair_total = NULL if integral == NULL else &pair_total
    solve(team, &problem)
    if integral != NULL:
        integral[0] = squared_density_integral(team, job.x, job.weights, job.bandwidth, pair_total)


cdef bint leave_one_out(Team* team, const Learner* model, const Sample* sample, double* out, double* fit) noexcept nogil:
    """Residuals or log densities into `out`, which has room for two padded columns. Returns whether to trust them.

    `fit` must hold zeros. It gets a linear model's intercept and slopes, or a density's integral.
    """
    cdef Matrix none = dense(NULL, 0, 0)
    cdef Held held = Held(out + padded_rows(sample.x.rows), out, NULL)
    if model.kind == MEAN:
        return mean_loo(team, sample.x, none, held, fit)
    if model.kind == LINEAR:
        return ridge_loo(team, sample.x, sample.y, none, model.intercept, model.alpha, held, fit + (not model.intercept))
    if model.kind == STABILIZED:
        return stabilized_loo(team, sample.x, sample.y, model.clip, model.stabilizer, held, fit)
    smooth_at(team, model, sample, none, out, fit if model.integrates else NULL)
    if model.kind == SMOOTHER:
        subtract_from(sample.y.data, out, sample.x.rows)
    return True


cdef bint truncated_leave_one_out(
    Team* team, const Learner* model, const Sample* raw, const Sample* clipped, double* out, double* fit
) noexcept nogil:
    """The same on `clipped`, which this fills in, with residuals from the raw response."""
    cdef const double* before = response_of(model, raw)
    cdef const double* after = response_of(model, clipped)
    cdef Py_ssize_t i
    truncate_to(model.level, raw.x, clipped.x)
    truncate_to(model.level, raw.y, clipped.y)
    cdef bint trusted = leave_one_out(team, model, clipped, out, fit)
    if before != NULL:
        for i from 0 <= i < raw.x.rows by LANES:
            store(out + i, load(out + i) + (load(before + i) - load(after + i)))
    return trusted


cdef void predict_at(
    Team* team, const Learner* model, const Sample* sample, const double* fit, Matrix targets, double* out
) noexcept nogil:
    """Predictions or log densities. The columns of `targets` are contiguous and padded."""
    cdef Py_ssize_t i, column
    cdef vec total
    if model.kind == DENSITY or model.kind == SMOOTHER:
        smooth_at(team, model, sample, targets, out, NULL)
        return
    for i from 0 <= i < targets.rows by LANES:
        total = splat(fit[0])
        for column in range(targets.columns):
            total = total + fit[1 + column] * load(entry(&targets, i, column))
        store(out + i, total)
