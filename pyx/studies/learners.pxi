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

cdef struct Outcome:
    double* held  # residuals or log densities, and a second padded column as scratch
    double* fit  # a linear model's intercept and slopes; it starts as zeros
    double offset  # the integral of the squared density, if wanted
    Matrix nodes  # where the full fit is wanted, perhaps nowhere
    double* at_nodes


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
    cdef Py_ssize_t column
    for column in range(source.columns if source.data != NULL else 0):
        clip_run(entry(&source, 0, column), entry(&target, 0, column), round_up(source.rows, LANES), level)


cdef inline Problem smoothing(const Learner* model, const Sample* sample, Matrix targets, double* out) noexcept nogil:
    """Rough accuracy is enough here, as every prediction goes into a mean loss."""
    cdef Smoother job = Smoother(
        sample.x, sample.y, dense(NULL, 0, 0), targets, model.bandwidth, model.stabilizer, model.degree, True, out
    )
    return pose(&job)


cdef bint smooth_on_one_grid(Team* team, const Learner* model, const Sample* sample, const Outcome* out) noexcept nogil:
    """Held-out predictions and those at the nodes, for little more than the cost of either. It may decline."""
    cdef void** mark = team.newest
    cdef Problem p = smoothing(model, sample, out.nodes, out.at_nodes)
    cdef Py_ssize_t n = sample.x.rows
    cdef Line line
    if model.stabilizer == 0 or sample.x.columns > 1 or out.nodes.rows == 0:
        return False  # without a stabilizer, the grid cannot vouch for nodes far from the data
    survey(team, &p)
    cdef bint done = not failed(team) and lay_line(&line, &p, p.low[0], p.high[0], 3000 + 3.0 * min(n, 20_000))
    if done:
        line.pending = new_flags(team, max(n, out.nodes.rows) + 8)
        spread_line(team, &line)
        evaluate_line(team, &line)
        done = not failed(team) and list_flags(line.pending, out.nodes.rows, NULL) == 0
    if done:
        p.held_out, p.targets, line.targets, p.out = True, p.x, p.x, out.held
        evaluate_targets(team, &line)
        done = list_flags(line.pending, n, NULL) == 0
    release(team, mark)
    return done


cdef void predict_at(
    Team* team, const Learner* model, const Sample* sample, const double* fit, Matrix targets, double* out
) noexcept nogil:
    """Predictions or log densities. The columns of `targets` are contiguous and padded."""
    cdef Py_ssize_t i, column
    cdef Problem problem
    cdef vec total
    if model.kind < DENSITY:
        for i from 0 <= i < targets.rows by LANES:
            total = splat(fit[0])
            for column in range(targets.columns):
                total = total + fit[1 + column] * load(entry(&targets, i, column))
            store(out + i, total)
    elif targets.rows:
        problem = smoothing(model, sample, targets, out)
        solve(team, &problem)


cdef bint learn(Team* team, const Learner* model, const Sample* sample, Outcome* out) noexcept nogil:
    """Fill in `out`, and return whether to trust it."""
    cdef Matrix x = sample.x, y = sample.y, none = dense(NULL, 0, 0)
    cdef Held held = Held(out.held + padded_rows(x.rows), out.held, NULL)
    cdef Problem problem
    cdef double pair_total = NAN
    cdef bint trusted = True, complete = model.kind == SMOOTHER and smooth_on_one_grid(team, model, sample, out)
    if model.kind == MEAN:
        trusted = mean_loo(team, x, none, held, out.fit)
    elif model.kind == LINEAR:
        trusted = ridge_loo(team, x, y, none, model.intercept, model.alpha, held, out.fit + (not model.intercept))
    elif model.kind == STABILIZED:
        trusted = stabilized_loo(team, x, y, model.clip, model.stabilizer, held, out.fit)
    elif not complete:
        problem = smoothing(model, sample, none, out.held)
        problem.pair_total = &pair_total if model.integrates else NULL
        solve(team, &problem)
    if model.integrates:
        out.offset = squared_density_integral(&problem)
    if model.kind == SMOOTHER:
        subtract_from(y.data, out.held, x.rows)
    if not complete:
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
