# The two passes behind an interval: moments of the losses, and the cross terms of linear fits.

cdef struct Scored:  # `factor * score(values)`, summed over columns
    Matrix values
    Score score
    double factor

cdef struct MomentJob:
    Scored[2] sides  # added together; the second may have no columns
    Matrix weights
    double centre, weight_scale
    double* partial  # four numbers for each block


cdef Scored as_scored(source):
    """From a `loocore.intervals.terms.Scored`, which must outlive the result, or None."""
    if source is None:
        return Scored(dense(NULL, 0, 0), PLAIN, 0.0)
    return Scored(view(source.values), source.score, source.factor)


cdef void moment_block(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef MomentJob* job = <MomentJob*>context
    cdef double[SCORE_TILE] buffer, losses
    cdef const double* values
    cdef Py_ssize_t i, start, count, column, stop = min(job.sides[0].values.rows, (block + 1) * SCORE_BLOCK)
    cdef Scored side
    cdef vec w, d, weights = splat(0.0), weight_squares = splat(0.0), squares = splat(0.0), cubes = splat(0.0)
    cdef int k
    for start from block * SCORE_BLOCK <= start < stop by SCORE_TILE:
        count = min(<Py_ssize_t>SCORE_TILE, stop - start)
        memset(losses, 0, sizeof(losses))
        for k in range(2):
            side = job.sides[k]
            for column in range(side.values.columns):
                values = column_run(&side.values, column, start, count, buffer, 0.0)
                for i from 0 <= i < count by LANES:
                    store(losses + i, load(losses + i) + side.factor * score_of(load(values + i), side.score))
        values = NULL
        if job.weights.data != NULL:
            values = column_run(&job.weights, 0, start, count, buffer, 0.0)
        for i from 0 <= i < count by LANES:
            w = keep(first_lanes(count - i), splat(1.0)) if values == NULL else job.weight_scale * load(values + i)
            d = keep(less(splat(0.0), w), w * (load(losses + i) - job.centre))
            weights += w
            weight_squares += w * w
            squares += d * d
            cubes += d * d * d
    job.partial[4 * block], job.partial[4 * block + 1] = sum_lanes(weights), sum_lanes(weight_squares)
    job.partial[4 * block + 2], job.partial[4 * block + 3] = sum_lanes(squares), sum_lanes(cubes)


def loss_moments(first, second, weights, double weight_scale, double centre, int threads):
    cdef MomentJob job
    job.sides[0], job.sides[1] = as_scored(first), as_scored(second)
    job.weights, job.weight_scale, job.centre = view(weights), weight_scale, centre
    cdef Matrix values = job.sides[0].values
    cdef Py_ssize_t blocks = ceil_div(values.rows, SCORE_BLOCK)
    partial = np.empty((blocks, 4))
    job.partial = <double*>address(partial)
    cdef Call call
    cdef Team team = begin(&call, threads)
    with nogil:
        run(&team, moment_block, &job, blocks, 0.5 * values.rows * values.columns)
    end(&team)
    return partial.sum(axis=0)


cdef struct HatSide:
    Design design
    Matrix transform  # maps a row's terms to coordinates q, so that the hat matrix is q q'
    bint triangular
    Matrix residuals
    Scored loss

cdef struct HatJob:
    const Team* team
    HatSide[2] sides
    int count  # of distinct sides
    Matrix gram  # the first of `count` for each chunk
    double* diagonals
    Suspects* suspects
    Py_ssize_t chunk


cdef inline vec slope_of(vec v, Score score) noexcept nogil:
    """The derivative of a residual's score. Plain values are derivatives already."""
    if score == SQUARE:
        return v + v
    if score == MAGNITUDE:
        return keep(less(splat(0.0), v), splat(1.0)) - keep(less(v, splat(0.0)), splat(1.0))
    return v


cdef void add_scaled_products(
    const double* left, const double* scales, const double* right, Tile* tile, double* scaled, Matrix gram, bint lower
) noexcept nogil:
    """Add `left' diag(scales) right` to `gram`, which is padded to blocks of four."""
    cdef Py_ssize_t i, j, a, rows = tile.padded
    for j from 0 <= j < gram.rows by DEPTH:
        for a in range(DEPTH):
            for i from 0 <= i < rows by LANES:
                store(scaled + a * PITCH + i, load(scales + i) * load(left + (j + a) * PITCH + i))
        for i from 0 <= i < (j + 1 if lower else gram.columns) by 4:
            look_ahead(&tile.ahead)
            cross_block(scaled, right + i * PITCH, rows, entry(&gram, j, i), gram.row_step, DEPTH, False)


cdef void hat_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef HatJob* job = <HatJob*>context
    cdef Team solo = alone(job.team)
    cdef Tile[2] tiles
    cdef (double*)[2] mapped
    cdef (const double*)[2] arguments, residuals
    cdef double[2][TILE_ROWS] scales, leverages, argument_buffers, residual_buffers
    cdef double* scaled = doubles(&solo, DEPTH * PITCH)
    cdef const HatSide* side
    cdef Matrix gram = job.gram
    cdef Py_ssize_t i, j, start, stop = min(job.sides[0].design.rows, (index + 1) * job.chunk)
    cdef int k, last = job.count - 1
    cdef vec h, u, q, product, diagonal = splat(0.0)
    cdef bits stiff
    for k in range(job.count):
        tiles[k] = new_tile(&solo, &job.sides[k].design)
        mapped[k] = tile_columns(&solo, job.sides[k].transform.rows)
    for start from index * job.chunk <= start < stop by TILE_ROWS:
        if stopped(&solo, &job.sides[0].design, start):
            break
        for k in range(job.count):
            side = &job.sides[k]
            pack(&side.design, &tiles[k], start, stop)
            weigh(&side.design, &tiles[k], tiles[k].values, side.design.terms)
            combine(side.transform, side.triangular, tiles[k].values, tiles[k].padded, mapped[k], &tiles[k].ahead)
            arguments[k] = column_run(&side.loss.values, 0, start, tiles[k].count, argument_buffers[k], 0.0)
            residuals[k] = column_run(&side.residuals, 0, start, tiles[k].count, residual_buffers[k], 0.0)
            for i from 0 <= i < tiles[k].count by LANES:
                h = splat(0.0)
                for j in range(side.transform.rows):
                    q = load(mapped[k] + j * PITCH + i)
                    h += q * q
                store(leverages[k] + i, h)
        for i from 0 <= i < tiles[0].count by LANES:
            stiff = less(splat(MAX_LEVERAGE), vmax(load(leverages[0] + i), load(leverages[last] + i)))
            if lane_flags(stiff):
                add_suspects(job.suspects, start + i, lane_flags(stiff))
            product = splat(1.0)
            for k in range(job.count):
                side, h = &job.sides[k], load(leverages[k] + i)
                u = side.loss.factor * slope_of(load(arguments[k] + i), side.loss.score)
                u = keep(~stiff, u * load(residuals[last - k] + i) * load(tiles[0].weights + i) / (1.0 - h))
                store(scales[k] + i, u)
                product *= u * h
            diagonal += product if last else product * product
        for k in range(job.count):
            gram.data = entry(&job.gram, (index * job.count + k) * gram.rows, 0)
            add_scaled_products(mapped[0], scales[k], mapped[last], &tiles[last], scaled, gram, last == 0)
    job.diagonals[index] = sum_lanes(diagonal)
    release(&solo, NULL)


def hat_grams(list terms, int threads):
    cdef HatJob job
    cdef int k
    job.count = len(terms)
    for k, term in enumerate(terms):
        hat = term.smoother
        job.sides[k] = HatSide(
            as_design(hat.design), view(hat.transform), hat.triangular, view(term.residuals), as_scored(term.loss)
        )
    cdef const HatSide* first = &job.sides[0]
    cdef const HatSide* last = &job.sides[job.count - 1]
    job.chunk = max(chunk_rows(&first.design), chunk_rows(&last.design))
    cdef Py_ssize_t chunks = ceil_div(first.design.rows, job.chunk)
    cdef Py_ssize_t rows = round_up(first.transform.rows, 4), columns = round_up(last.transform.rows, 4)
    grams, diagonals = np.zeros((chunks, job.count, rows, columns)), np.zeros(chunks)
    cdef cnp.ndarray stiff = new_vector(most_suspects(&first.design) + most_suspects(&last.design), cnp.NPY_INTP)
    cdef Suspects suspects = Suspects(<Py_ssize_t*>address(stiff), 0, len(stiff))
    cdef Call call
    cdef Team team = begin(&call, threads)
    job.team, job.suspects = &team, &suspects
    job.gram, job.diagonals = dense(<double*>address(grams), rows, columns), <double*>address(diagonals)
    with nogil:
        run(&team, hat_chunk, &job, chunks, 2 * (pass_work(&first.design) + pass_work(&last.design)))
    end(&team)
    total = grams.sum(axis=0)[:, :first.transform.rows, :last.transform.rows]
    if job.count == 1:
        total = np.tril(total) + np.tril(total, -1).transpose(0, 2, 1)
    return total, float(diagonals.sum()), list_suspects(&suspects)
