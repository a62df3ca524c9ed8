# Which route serves which rows. Each flags the targets that it cannot vouch for, and the next takes them.

ctypedef void (*Route)(Team* team, Sweep* job) noexcept nogil  # it flags the targets that it leaves

cdef enum:
    FEW_TARGETS = 32  # so few that scanning all sources costs less than sorting them
    FEW_ON_LINE = 176  # rows, up to which all pairs cost less than a grid
    FEW_IN_SPACE = 768  # and less than a sort


cdef inline bint few_rows(const Problem* p) noexcept nogil:
    return pairs_apply(p) and p.x.rows <= (FEW_ON_LINE if p.d == 1 else FEW_IN_SPACE)


cdef void keep_pending(Team* team, Sweep* job, void** mark) noexcept nogil:
    """After a route: free its memory, and narrow the targets to those that it flagged."""
    cdef Py_ssize_t count = job.targets.count
    release(team, mark)
    job.targets = flagged_points(team, job.p, job.targets, job.pending)
    if not failed(team):
        memset(job.pending, 0, round_up(count, 8))


cdef double pairs_cost(const Sweep* job) noexcept nogil:
    """Nanoseconds for all pairs of near blocks; infinite if that route is closed or the tree is cheaper."""
    cdef double n = job.targets.count, share
    if not pairs_apply(job.p) or job.targets.rows != job.tree.cloud.rows or job.tree.omitted > 0 or job.p.d == 1:
        return INFINITY
    share = 0.5 * near_share(job, PAIR_BLOCK, FAR_APART) + 0.002
    return n * n * share * pair_cost(job.p) if share < 1.8 * near_share(job, LEAF, 100) + 300 / n else INFINITY


cdef void sum_responses_apart(Team* team, Sweep* job) noexcept nogil:
    """Rows that only their responses kept from the lattice, as where those are 0, need no source that is 0."""
    cdef Sweep apart = job[0]
    cdef Cloud* cloud = &apart.tree.cloud
    cdef Py_ssize_t i, c, count = job.targets.count
    cdef bint silent
    for i in range(count):
        job.pending[i] = job.totals[job.targets.rows[i]] > 0
    if list_flags(job.pending, count, NULL) > 8 * FEW_TARGETS:
        apart.targets, apart.pending = flagged_points(team, job.p, job.targets, job.pending), new_flags(team, count + 8)
        cloud.values = doubles(team, job.p.channels * cloud.stride)
        if failed(team):
            return
        memcpy(cloud.values, job.tree.cloud.values, job.p.channels * cloud.stride * sizeof(double))
        for i in range(cloud.count):
            silent = True
            for c in range(1, job.p.channels):
                silent &= cloud.values[c * cloud.stride + i] == 0
            cloud.values[i] *= not silent
        grow_tree(team, &apart)
        sum_by_tree(team, &apart)
        for i in range(count):
            job.pending[i] ^= 1
    else:
        memset(job.pending, 1, count)


cdef void narrow(Team* team, Sweep* job, Route route) noexcept nogil:
    """Try a route, unless the targets are few, and keep those that it leaves."""
    cdef void** mark = team.newest
    if job.targets.count > FEW_TARGETS and not failed(team):
        route(team, job)
        keep_pending(team, job, mark)


cdef void serve_many(Team* team, Sweep* job) noexcept nogil:
    """Narrow the targets by whichever routes are quicker for them than the tree."""
    cdef const Problem* p = job.p
    cdef bint lattice = 2 <= p.d <= 3 and p.labels == NULL
    cdef double cost = pairs_cost(job)
    if lattice and p.output == PREDICTION and p.weight_order == 0:
        job.totals = zeros(team, p.targets.rows)
    cdef void** mark = team.newest
    if p.d == 1 and p.labels == NULL and job.tree.omitted == 0:
        narrow(team, job, sum_by_stretches)
    elif lattice and sum_by_lattice(team, job, cost):
        keep_pending(team, job, mark)
    elif cost < INFINITY and (p.labels == NULL or p.d > 2 or cost < 2e7):
        narrow(team, job, sum_by_pairs)
    if p.d <= 2 and job.tree.cloud.count > (FEW_ON_LINE if p.d == 1 else 8 * FEW_IN_SPACE):
        if p.labels != NULL and job.targets.count > 256 * p.folds:  # a crowd must be of one fold
            job.targets = in_fold_order(team, p, job.targets)
        narrow(team, job, sum_by_expansions)
    if job.totals != NULL:
        narrow(team, job, sum_responses_apart)
    job.totals = NULL


cdef bint repeats_last(const Problem* p, const Cloud* targets, Py_ssize_t i) noexcept nogil:
    """Whether a target is at the same place as the one before it, and has the same sources."""
    cdef const double* w = p.weights.data
    cdef Py_ssize_t a
    for a in range(p.d):
        if targets.coordinates[a * targets.stride + i] != targets.coordinates[a * targets.stride + i - 1]:
            return False
    if not p.held_out or targets.owners[i] == targets.owners[i - 1]:
        return True
    return p.labels == NULL and w != NULL and w[targets.rows[i]] == w[targets.rows[i - 1]] == 0


cdef void serve_each(Team* team, Sweep* job) noexcept nogil:
    """The last resort, a row at a time; but tied targets, which could each meet every tie, only once."""
    cdef const Problem* p = job.p
    cdef Cloud every = job.targets
    cdef Py_ssize_t i, c
    cdef bint last = job.tree.omitted == 0, merge = last and p.output <= PREDICTION and every.count > FEW_TARGETS
    cdef vec value
    if merge:
        for i in range(every.count):
            job.pending[i] = i == 0 or not repeats_last(p, &every, i)
        keep_pending(team, job, team.newest)
    merge = merge and job.targets.count < every.count
    sum_by_tree(team, job)
    keep_pending(team, job, team.newest)
    if last and job.targets.count and p.weight_order and p.output == PREDICTION:
        if p.rotated:
            for i in range(job.targets.count):
                p.out[job.targets.rows[i]] = NAN
        else:
            fit_stiff_lines(team, job)
    for i in range(1, every.count if merge and not failed(team) else 0):
        if repeats_last(p, &every, i):
            if p.output == LOG_DENSITY:
                p.out[every.rows[i]] = p.out[every.rows[i - 1]]
            for c in range(1, p.channels):
                value = splat(p.out[(c - 1) * p.targets.rows + every.rows[i - 1]] * p.unit[c])
                put_prediction(p, c, lanes_from(i, every.rows, i + 1), value)


cdef void settle(Team* team, const Problem* p, const uint8_t* sources, uint8_t* pending) noexcept nogil:
    """Serve the pending targets, or all if NULL, by the routes that work on sorted points.

    With all sources (NULL) this settles every target. With those chosen by `choose_neighbours`, targets
    that turn out to need the others stay pending.
    """
    cdef void** outer = team.newest
    cdef void** inner
    cdef Py_ssize_t i, count = p.x.rows, wanted = p.targets.rows
    cdef const int32_t* source_rows = NULL if sources == NULL else flagged_places(team, sources, count, &count)
    cdef const int32_t* target_rows = NULL
    cdef bint small = few_rows(p) and pending == NULL
    cdef Sweep job
    if pending != NULL and p.held_out:
        wanted = list_flags(pending, wanted, NULL)
    elif pending != NULL:
        target_rows = flagged_places(team, pending, wanted, &wanted)
    if count == 0 or wanted == 0:
        release(team, outer)
        return
    job.team, job.p, job.totals, job.crowded = team, p, NULL, 0
    job.tree.boxes, job.tree.omitted = NULL, 0 if sources == NULL else LINE_TAIL
    job.tree.cloud = job.targets = make_cloud(team, p, source_rows, count, True, wanted > FEW_TARGETS and not small)
    job.pending = new_flags(team, max(count, wanted) + 8)
    if not p.held_out:
        job.targets = make_cloud(team, p, target_rows, wanted, False, True)
    elif pending != NULL and not failed(team):
        for i in range(count):
            job.pending[i] = pending[job.targets.rows[i]]
        keep_pending(team, &job, team.newest)
    inner = team.newest
    if small and not failed(team):
        sum_by_pairs(team, &job)
        keep_pending(team, &job, inner)
    elif job.targets.rows == job.tree.cloud.rows and band_applies(&job):
        narrow(team, &job, sum_by_band)
    if job.targets.count and not failed(team):
        grow_tree(team, &job)
    if job.targets.count > FEW_TARGETS and not small and not failed(team):
        serve_many(team, &job)
    # Crowds that chosen sources could not serve need the others, and would be slow here to no purpose.
    if job.targets.count and (sources == NULL or job.crowded <= 16 * FEW_TARGETS) and not failed(team):
        serve_each(team, &job)
    if sources != NULL and not failed(team):
        memset(pending, 0, p.targets.rows)
        for i in range(job.targets.count):
            pending[job.targets.rows[i]] = 1
    release(team, outer)


cdef bint line_applies(Line* line, const Problem* p) noexcept nogil:
    cdef double n = p.x.rows
    if p.d > 1 or few_rows(p) or (p.weight_order and (p.high[0] - p.low[0]) * p.scale[0] < 0.25):
        return False
    return plan_line(line, p, min(3000 + 3 * n, 1e5 / max(p.terms, 2) + (n / 5 if p.labels == NULL else n)))


cdef uint8_t* serve_by_line(Team* team, Line* line) noexcept nogil:
    """The grid, then its few leftovers from their neighbours. Returns flags for what is still pending."""
    cdef const Problem* p = line.p
    cdef Py_ssize_t count, n = p.x.rows
    line.pending = new_flags(team, p.targets.rows + 8)
    cdef uint8_t* chosen = new_flags(team, n)
    cdef void** mark = team.newest
    spread_line(team, line)
    evaluate_line(team, line)
    count = 0 if failed(team) else list_flags(line.pending, p.targets.rows, NULL)
    if 0 < count < (p.targets.rows + n) // (16 if p.labels == NULL else 64):
        choose_neighbours(team, line, flagged_places(team, line.pending, p.targets.rows, &count), count, chosen)
        release(team, mark)
        if not failed(team):
            settle(team, p, chosen, line.pending)
    release(team, mark)
    return line.pending


cdef double sum_all_pairs(Team* team, const Problem* p) noexcept nogil:
    """`pair_total` as a problem of its own, which borrows the output array before that is written."""
    cdef Problem wider = p[0]
    cdef double* bandwidth = doubles(team, p.d)
    cdef Py_ssize_t a
    if failed(team):
        return 0
    for a in range(p.d):
        bandwidth[a] = p.bandwidth[a] * sqrt(2)
    wider.bandwidth, wider.labels, wider.output, wider.pair_total = bandwidth, NULL, ROUGH_TOTAL, NULL
    solve(team, &wider)
    return p.total_weight * average(team, dense(p.out, p.x.rows, 1), p.weights, PLAIN)


cdef void solve(Team* team, Problem* p) noexcept nogil:
    """Write every target's output."""
    cdef void** mark = team.newest
    cdef uint8_t* pending = NULL
    cdef Line line
    cdef bint gridded
    cdef const double* given = p.bandwidth  # `survey` swaps in a copy that does not outlive this call
    survey(team, p)
    if p.wanted != NULL:
        pending = p.wanted
    elif not failed(team) and p.targets.rows:
        find_heavy_rows(p)
        gridded = line_applies(&line, p)
        if p.pair_total != NULL and not (gridded and holds_all_sources(&line)):
            p.pair_total[0] = sum_all_pairs(team, p)
        pending = serve_by_line(team, &line) if gridded else NULL
    if not failed(team) and p.wanted == NULL and p.labels != NULL and p.d <= 3 and p.x.rows > 2000:
        if pending == NULL or list_flags(pending, p.x.rows, NULL) > p.x.rows // 64:
            pending = subtract_folds(team, p)
    if not failed(team):
        settle(team, p, NULL, pending)
    p.bandwidth = given
    release(team, mark)
