# Take blocks of rows out of a fit with sparse columns.
#
# Let Z hold a block's rows, e their residuals, W their weights, and S be the inverse of the penalised Gram
# matrix. The held-out residuals solve r = e + Z S Z'W r. That is singular if the block holds all of a column.
# But the fit without the block has a coefficient of 0 there, so the column can be zeroed in e and in the first Z.
#
# Only the columns that the block touches are numbered. The dense ones come last, in coordinates where S = I.

import numpy as np

cimport numpy as cnp
from libc.math cimport fabs
from libc.stdint cimport int32_t, uint8_t, uint64_t

from loocore.native.common.arrays cimport address, view
from loocore.native.common.matrix cimport Matrix, by_columns, dense, entry
from loocore.native.common.simd cimport LANES, add_multiple
from loocore.native.common.team cimport Call, Team, allocate, alone, begin, end, failed, poll, release, run, zeros
from loocore.native.linear.levels cimport Levels, Sparse, as_levels, as_sparse, first_entry
from loocore.native.linear.products cimport dot

cnp.import_array()

cdef enum:
    PROBES = 2  # made-up residuals, which show how much a block magnifies errors
    MAX_TASKS = 1024
    MAX_NUMBERS = 8388608  # in a block's matrix

cdef extern from *:
    const double MAX_GAIN "1e4"

cpdef enum Outcome:
    SOLVED = 0
    NEARLY_SINGULAR = 1
    TOO_COSTLY = 2

cdef struct BlockJob:
    const Team* team
    Levels levels
    const double* weights
    Matrix values  # each row's dense coordinates, then its residuals
    Matrix pulls  # how a unit of each row's residual moves the dense coefficients
    Matrix unseen  # what zeroing each sparse column adds to `values`
    const double* counts  # of each sparse column's rows that have weight
    Sparse means  # of the other columns, in each absorbed level
    const double* totals  # each absorbed level's weight
    const double* inverses  # 1 / (that + alpha)
    Matrix inverse, null
    const Py_ssize_t* starts
    const Py_ssize_t* stops
    const Py_ssize_t* centres  # if not NULL, the one row of each block that is wanted
    Py_ssize_t blocks, tasks
    double most_work
    int32_t* numbers  # for each thread, zeros for two `Numbering`s
    Matrix residuals
    uint8_t* outcomes

cdef struct Numbering:  # of the columns that have been met, in the order met
    int32_t* numbers  # each column's number plus 1, or 0
    int32_t* columns
    Py_ssize_t count

cdef struct Block:
    Py_ssize_t start, rows
    Numbering touched
    Numbering support  # the other columns that the touched ones reach through `means`
    Py_ssize_t reach  # entries in their reduced vectors
    double* counts


cdef inline Py_ssize_t number(Numbering* numbering, int32_t column) noexcept nogil:
    if numbering.numbers[column] == 0:
        numbering.columns[numbering.count] = column
        numbering.count += 1
        numbering.numbers[column] = numbering.count
    return numbering.numbers[column] - 1


cdef inline void forget(Numbering* numbering) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(numbering.count):
        numbering.numbers[numbering.columns[k]] = 0
    numbering.count = 0


cdef inline Py_ssize_t entries_in(const Levels* levels, Py_ssize_t row) noexcept nogil:
    return (levels.codes != NULL) + first_entry(&levels.others, row + 1) - first_entry(&levels.others, row)


cdef inline int32_t read_entry(const Levels* levels, Py_ssize_t row, Py_ssize_t k, double* value) noexcept nogil:
    """The column of a row's entry k. The absorbed factor's is the last."""
    cdef Py_ssize_t place = first_entry(&levels.others, row) + k
    if place == first_entry(&levels.others, row + 1):
        value[0] = 1
        return levels.codes[row]
    value[0] = levels.others.values[place]
    return levels.count + levels.others.columns[place]


cdef inline double weight_of(const BlockJob* job, Py_ssize_t row) noexcept nogil:
    return 1.0 if job.weights == NULL else job.weights[row]


cdef void survey(Team* team, const BlockJob* job, Block* block) noexcept nogil:
    cdef Py_ssize_t row, k, place, stop = block.start + block.rows, entries = block.rows
    cdef int32_t column
    cdef double value
    entries += first_entry(&job.levels.others, stop) - first_entry(&job.levels.others, block.start)
    block.touched.columns = <int32_t*>allocate(team, entries * sizeof(int32_t))
    block.support.columns = <int32_t*>allocate(team, job.levels.others.width * sizeof(int32_t))
    block.counts, block.reach = zeros(team, entries), 0
    if failed(team):
        return
    for row in range(block.start, stop):
        for k in range(entries_in(&job.levels, row)):
            block.counts[number(&block.touched, read_entry(&job.levels, row, k, &value))] += weight_of(job, row) > 0
    for k in range(block.touched.count):
        column = block.touched.columns[k]
        if column >= job.levels.count:
            number(&block.support, column - job.levels.count)
            block.reach += 1
            continue
        for place in range(first_entry(&job.means, column), first_entry(&job.means, column + 1)):
            number(&block.support, job.means.columns[place])
            block.reach += 1


cdef double work_of(const BlockJob* job, const Block* block) noexcept nogil:
    """In nanoseconds, roughly."""
    cdef double columns = block.touched.count + job.pulls.columns, side = min(<double>block.rows, columns)
    if max(<double>block.rows, columns) * columns > MAX_NUMBERS:
        return 2 * job.most_work
    return block.reach * (block.support.count + columns) + block.rows * columns * (4 + side / 8) + side**3 / 16


cdef inline void add_row(
    double* target, double factor, const Matrix* square, Py_ssize_t row, const Numbering* support
) noexcept nogil:
    cdef const double* line = entry(square, row, 0)
    cdef Py_ssize_t k
    if support.count * LANES > square.columns:
        add_multiple(target, factor, line, square.columns)
        return
    for k in range(support.count):
        target[support.columns[k]] += factor * line[support.columns[k]]


cdef void local_inverse(const BlockJob* job, const Block* block, double* response, Matrix inverse) noexcept nogil:
    """Row a gets column a of S on the touched columns. `response` holds it on the other sparse columns."""
    cdef Py_ssize_t a, b, place, absorbed = job.levels.count
    cdef int32_t column, other
    cdef double mean, total
    for a in range(block.touched.count):
        column = block.touched.columns[a]
        for b in range(block.support.count):
            response[block.support.columns[b]] = 0
        if column >= absorbed:
            add_row(response, 1.0, &job.inverse, column - absorbed, &block.support)
        else:
            for place in range(first_entry(&job.means, column), first_entry(&job.means, column + 1)):
                other, mean = job.means.columns[place], job.means.values[place] * job.inverses[column]
                add_row(response, -mean * job.totals[column], &job.inverse, other, &block.support)
                if job.null.data != NULL:
                    add_row(response, mean, &job.null, other, &block.support)
        for b in range(block.touched.count):
            other = block.touched.columns[b]
            if other >= absorbed:
                entry(&inverse, a, b)[0] = response[other - absorbed]
                continue
            total = 0
            for place in range(first_entry(&job.means, other), first_entry(&job.means, other + 1)):
                total += job.means.values[place] * response[job.means.columns[place]]
            entry(&inverse, a, b)[0] = job.inverses[other] * ((a == b) - job.totals[other] * total)


cdef inline double probe(Py_ssize_t row, Py_ssize_t which) noexcept nogil:
    """Plus or minus 1, as if at random."""
    cdef uint64_t mixed = <uint64_t>(PROBES * row + which + 1) * 0x9E3779B97F4A7C15ULL
    return 1.0 if ((mixed ^ (mixed >> 29)) * 0xBF58476D1CE4E5B9ULL) >> 63 else -1.0


cdef void lay_out(const BlockJob* job, Block* block, Matrix inverse, Matrix seen, Matrix pulls, Matrix e) noexcept nogil:
    """`seen` gets the rows with zeroed columns, `pulls` those of W Z S, and `e` the residuals and the probes."""
    cdef Py_ssize_t i, j, k, a, row, touched = block.touched.count, terms = job.pulls.columns
    cdef Py_ssize_t responses = job.residuals.columns
    cdef int32_t column
    cdef double value, weight
    for i in range(block.rows):
        row = block.start + i
        weight = weight_of(job, row)
        for j in range(terms):
            entry(&seen, i, touched + j)[0] = entry(&job.values, row, j)[0]
            entry(&pulls, i, touched + j)[0] = weight * entry(&job.pulls, row, j)[0]
        for j in range(e.rows):
            entry(&e, j, i)[0] = entry(&job.values, row, terms + j)[0] if j < responses else probe(i, j - responses)
        for k in range(entries_in(&job.levels, row)):
            column = read_entry(&job.levels, row, k, &value)
            a = number(&block.touched, column)
            for j in range(touched):
                entry(&pulls, i, j)[0] += weight * value * entry(&inverse, a, j)[0]
            if block.counts[a] < job.counts[column]:
                entry(&seen, i, a)[0] = value
                continue
            for j in range(terms):
                entry(&seen, i, touched + j)[0] += value * entry(&job.unseen, column, j)[0]
            for j in range(responses):
                entry(&e, j, i)[0] += value * entry(&job.unseen, column, terms + j)[0]


cdef void eliminate(const Team* team, Matrix system) noexcept nogil:
    """Solve a square system whose right-hand sides are its last columns, in place."""
    cdef Py_ssize_t i, j, best, size = system.rows, width = system.columns
    cdef double* row
    cdef double* other
    for j in range(size):
        if j & 63 == 63 and poll(team):
            return
        row, best = entry(&system, j, 0), j
        for i in range(j + 1, size):
            if fabs(entry(&system, i, j)[0]) > fabs(entry(&system, best, j)[0]):
                best = i
        other = entry(&system, best, 0)
        for i in range(j, width):
            row[i], other[i] = other[i], row[i]
        for i in range(j + 1, size):
            other = entry(&system, i, 0)
            add_multiple(other + j + 1, -other[j] / row[j], row + j + 1, width - j - 1)
    for j in range(size - 1, -1, -1):
        row = entry(&system, j, 0)
        for i in range(size, width):
            row[i] /= row[j]
        for i in range(j):
            add_multiple(entry(&system, i, size), -entry(&system, i, j)[0], row + size, width - size)


cdef void solve_by_rows(const Team* team, Matrix seen, Matrix pulls, Matrix e, Matrix system) noexcept nogil:
    """(I - seen pulls') r = e."""
    cdef Py_ssize_t i, j
    for i in range(seen.rows):
        for j in range(seen.rows):
            entry(&system, i, j)[0] = (i == j) - dot(entry(&seen, i, 0), entry(&pulls, j, 0), seen.columns)
        for j in range(e.rows):
            entry(&system, i, seen.rows + j)[0] = entry(&e, j, i)[0]
    eliminate(team, system)
    for i in range(seen.rows):
        for j in range(e.rows):
            entry(&e, j, i)[0] = entry(&system, i, seen.rows + j)[0]


cdef void solve_by_columns(const Team* team, Matrix seen, Matrix pulls, Matrix e, Matrix system) noexcept nogil:
    """The same, through the change d in the coefficients: (I - pulls' seen) d = pulls' e, and r = e + seen d."""
    cdef Py_ssize_t a, b, size = seen.columns
    for a in range(size):
        for b in range(size):
            entry(&system, a, b)[0] = (a == b) - dot(entry(&pulls, 0, a), entry(&seen, 0, b), seen.rows)
        for b in range(e.rows):
            entry(&system, a, size + b)[0] = dot(entry(&pulls, 0, a), entry(&e, b, 0), seen.rows)
    eliminate(team, system)
    for a in range(size):
        for b in range(e.rows):
            add_multiple(entry(&e, b, 0), entry(&system, a, size + b)[0], entry(&seen, 0, a), seen.rows)


cdef Outcome hold_out_block(Team* team, const BlockJob* job, Block* block, Py_ssize_t index, double* response) noexcept nogil:
    survey(team, job, block)
    if failed(team) or work_of(job, block) > job.most_work:
        return TOO_COSTLY
    cdef Py_ssize_t i, j, rows = block.rows, touched = block.touched.count, columns = touched + job.pulls.columns
    cdef Py_ssize_t side = min(rows, columns), responses = job.residuals.columns, sides = responses + PROBES
    cdef double* room = zeros(team, touched * touched + (2 * columns + sides) * rows + side * (side + sides))
    if failed(team):
        return TOO_COSTLY
    cdef Matrix inverse = dense(room, touched, touched), e = dense(room + touched * touched, sides, rows)
    cdef Matrix system = dense(entry(&e, sides, 0), side, side + sides)
    room = entry(&system, side, 0)
    cdef Matrix seen = dense(room, rows, columns) if rows <= columns else by_columns(room, rows, columns, rows)
    cdef Matrix pulls = seen
    pulls.data += rows * columns
    local_inverse(job, block, response, inverse)
    lay_out(job, block, inverse, seen, pulls, e)
    if rows <= columns:
        solve_by_rows(team, seen, pulls, e, system)
    else:
        solve_by_columns(team, seen, pulls, e, system)
    for i in range(rows):
        if job.centres == NULL or block.start + i == job.centres[index]:
            for j in range(responses):
                entry(&job.residuals, block.start + i, j)[0] = entry(&e, j, i)[0]
    cdef const double* probes = entry(&e, responses, 0)
    return SOLVED if dot(probes, probes, PROBES * rows) < PROBES * (MAX_GAIN * MAX_GAIN + 4 * rows) else NEARLY_SINGULAR


cdef void hold_out_some(void* context, Py_ssize_t task, int thread) noexcept nogil:
    cdef BlockJob* job = <BlockJob*>context
    cdef Team solo = alone(job.team)
    cdef Py_ssize_t index, others = job.levels.others.width, columns = job.levels.count + others
    cdef double* response = zeros(&solo, others)
    cdef void** mark = solo.newest
    cdef Block block
    block.touched = Numbering(job.numbers + thread * (columns + others), NULL, 0)
    block.support = Numbering(block.touched.numbers + columns, NULL, 0)
    for index in range(task * job.blocks // job.tasks, (task + 1) * job.blocks // job.tasks):
        block.start, block.rows = job.starts[index], job.stops[index] - job.starts[index]
        if poll(&solo) if block.rows > 16 or index & 63 == 0 else failed(&solo):
            break
        job.outcomes[index] = hold_out_block(&solo, job, &block, index, response)
        forget(&block.touched)
        forget(&block.support)
        release(&solo, mark)
    release(&solo, NULL)


def hold_out_blocks(rows, solver, blocks, double most_work, residuals, int threads):
    cdef Call call
    cdef Team team = begin(&call, threads)
    cdef Levels levels = as_levels(rows.levels)
    cdef Py_ssize_t count = len(blocks.starts), tasks = min(count, <Py_ssize_t>MAX_TASKS)
    team.threads = max(1, min(team.threads, tasks))
    outcomes = np.empty(count, np.uint8)
    numbers = np.zeros((team.threads, levels.count + 2 * levels.others.width), np.int32)
    sums = solver.sums
    cdef BlockJob job = BlockJob(
        &team, levels, <double*>address(rows.weights), view(rows.values), view(rows.pulls), view(rows.unseen),
        <double*>address(sums.counts), as_sparse(sums.means), <double*>address(sums.totals),
        <double*>address(solver.inverses), view(solver.inverse), view(solver.null),
        <Py_ssize_t*>address(blocks.starts), <Py_ssize_t*>address(blocks.stops), <Py_ssize_t*>address(blocks.centres),
        count, tasks, most_work, <int32_t*>address(numbers), view(residuals), <uint8_t*>address(outcomes),
    )
    with nogil:
        run(&team, hold_out_some, &job, tasks, 300.0 * max(count, job.values.rows))
    end(&team)
    return outcomes
