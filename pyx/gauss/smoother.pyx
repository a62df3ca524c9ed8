# Kernel density and kernel regression as Gaussian-sum problems. This is all that other compiled code sees.

from libc.math cimport NAN, exp, log
from libc.stdint cimport int32_t
from libc.string cimport memset

from loocore.native.common.matrix cimport Matrix, dense
from loocore.native.common.simd cimport LN_2
from loocore.native.common.team cimport Team, failed, release
from loocore.native.gauss.plan cimport solve
from loocore.native.gauss.problem cimport LOG_DENSITY, PREDICTION, Problem
from loocore.native.gauss.routes.line cimport serve_both_by_line
from loocore.native.gauss.survey cimport survey


cdef Problem pose(const Smoother* model, Matrix targets, double* out) noexcept nogil:
    """With no targets, each row is left out. `out` gets log densities, or predictions column by column."""
    cdef Problem p
    memset(&p, 0, sizeof(p))
    p.x, p.y, p.weights, p.given_bandwidth, p.out = model.x, model.y, model.weights, model.bandwidth, out
    p.exclusion.held_out, p.exclusion.folds = targets.data == NULL, 1
    p.targets = model.x if p.exclusion.held_out else targets
    p.output, p.stabilizer, p.rough = PREDICTION, model.stabilizer, model.rough
    p.weight_order, p.response_order = 2 * model.degree, model.degree
    if model.y.data == NULL:
        p.output, p.y.columns = LOG_DENSITY, 0
    return p


cdef double squared_density_integral(const Problem* solved) noexcept nogil:
    return exp(log(solved.pair_total[0] / solved.total_weight ** 2) + solved.log_peak - solved.d * LN_2 / 2)


cdef void smooth_at(Team* team, const Smoother* model, Matrix targets, double* out) noexcept nogil:
    cdef Problem p = pose(model, targets, out)
    if targets.rows:
        solve(team, &p, NULL, NULL)


cdef bint smooth_on_one_grid(
    Team* team, const Smoother* model, double* held_out, Matrix targets, double* out
) noexcept nogil:
    """Both jobs for little more than the cost of either, unless it declines."""
    cdef void** mark = team.newest
    cdef Problem p = pose(model, targets, out)
    if model.stabilizer == 0 or model.x.columns > 1 or targets.rows == 0:
        return False  # without a stabilizer, the grid cannot vouch for targets far from the data
    survey(team, &p)
    cdef bint done = not failed(team) and serve_both_by_line(team, &p, held_out)
    release(team, mark)
    return done


cdef void smooth_held_out(
    Team* team, const Smoother* model, const int32_t* labels, Py_ssize_t folds, double* held_out, double* integral,
    Matrix targets, double* out,
) noexcept nogil:
    """Held-out values, the squared density's integral unless that is NULL, and the full fit at the targets.

    With no labels and 1 fold, each row is left out.
    """
    cdef Problem p = pose(model, dense(NULL, 0, 0), held_out)
    cdef double pair_total = NAN
    if labels == NULL and smooth_on_one_grid(team, model, held_out, targets, out):
        return
    p.exclusion.labels, p.exclusion.folds = labels, folds
    if integral != NULL:
        p.pair_total = &pair_total
    solve(team, &p, NULL, NULL)
    if integral != NULL:
        integral[0] = squared_density_integral(&p)
    smooth_at(team, model, targets, out)
