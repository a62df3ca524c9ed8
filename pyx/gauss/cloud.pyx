# Points copied column by column, and sorted so that neighbours in space are neighbours in memory.

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from loocore.native.common.folds cimport order_by_label
from loocore.native.common.matrix cimport Matrix, entry, lanes_from, row_range
from loocore.native.common.simd cimport (
    LANES, ceil_div, equal, first_lanes, keep, lane_flags, less, load, round_up, splat, store, vec,
)
from loocore.native.common.team cimport Team, allocate, alone, count_bits, doubles, failed, release, run, zeros
from loocore.native.gauss.exclusion cimport fold_of, has_folds, owner_of
from loocore.native.gauss.flags cimport list_flags
from loocore.native.gauss.problem cimport SCAN_BLOCK, TILE, Problem, channel_at
from loocore.native.gauss.survey cimport find_range

cdef enum:
    CLOUD_PADDING = 64  # arrays hold whole blocks of this many; the last point is repeated, with no value
    SMALL_BUCKET = 16
    MOST_KEY_BITS = 11
    SORT_CHUNKS = 16

cdef struct Filling:
    const Problem* p
    const Matrix* points
    const int32_t* rows  # or NULL for all
    Cloud* cloud

cdef struct Level:  # one pass of the radix sort, from `source` into a range of `cloud`
    const Problem* p
    Cloud* cloud
    Cloud source
    Py_ssize_t start, chunks, buckets
    int axes  # that the key depends on; the next three are indexed by them
    Py_ssize_t[MOST_KEY_BITS] axis
    double[MOST_KEY_BITS] low, factor
    int[MOST_KEY_BITS] width  # in bits
    int32_t* spread  # [axis][slice]: the slice's bits at their places in the key
    unsigned short* keys
    int32_t* places  # [chunk][bucket]: counts, then where the next point goes


cdef Cloud new_cloud(Team* team, Py_ssize_t count, Py_ssize_t d) noexcept nogil:
    cdef Cloud cloud
    cloud.count, cloud.stride = count, round_up(count, CLOUD_PADDING) + 8  # columns fall in distinct cache sets
    cloud.coordinates = doubles(team, d * cloud.stride + cloud.stride // 2)
    cloud.rows = cloud.owners = <int32_t*>(cloud.coordinates + d * cloud.stride)
    cloud.values = NULL
    return cloud


cdef void copy_coordinates(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef const Filling* job = <Filling*>context
    cdef Cloud cloud = job.cloud[0]
    cdef Matrix points = job.points[0]
    cdef Py_ssize_t i, a, start = block * SCAN_BLOCK, stop = min(cloud.count, start + SCAN_BLOCK)
    for i in range(start, stop):
        cloud.rows[i] = i if job.rows == NULL else job.rows[i]
    for a in range(points.columns):
        for i in range(start, stop):
            cloud.coordinates[a * cloud.stride + i] = entry(&points, cloud.rows[i], a)[0]


cdef void copy_values(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef const Problem* p = (<Filling*>context).p
    cdef Cloud cloud = (<Filling*>context).cloud[0]
    cdef Py_ssize_t i, c, start = block * SCAN_BLOCK, stop = min(cloud.stride, start + SCAN_BLOCK)
    cdef vec value
    for c in range(p.channels):
        for i from start <= i < stop by LANES:
            value = channel_at(p, c, lanes_from(i, cloud.rows, stop))
            store(cloud.values + c * cloud.stride + i, keep(first_lanes(cloud.count - i), value))
    if cloud.owners != cloud.rows:
        for i in range(start, stop):
            cloud.owners[i] = owner_of(&p.exclusion, cloud.rows[i])


cdef void pad_cloud(Cloud* cloud, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t i, a
    for i in range(cloud.count, cloud.stride):
        cloud.rows[i] = cloud.rows[cloud.count - 1]
    for a in range(d):
        for i in range(cloud.count, cloud.stride):
            cloud.coordinates[a * cloud.stride + i] = cloud.coordinates[a * cloud.stride + cloud.count - 1]


cdef bint plan_keys(Team* team, Level* level, Py_ssize_t count) noexcept nogil:
    """Halve the widest side of the bounding box, bit by bit. False if the box is already small."""
    cdef Py_ssize_t a, i, widest, d = level.p.d
    cdef double* low = doubles(team, 3 * d)
    cdef double* high = low + d
    cdef double* side = low + 2 * d
    cdef int[MOST_KEY_BITS] owner, used
    cdef int bit, k, size, key_bits = 0
    cdef int32_t* spread
    find_range(team, row_range(coordinates_of(level.cloud, d), level.start, count), low, high)
    if failed(team):
        return False
    for a in range(d):
        side[a] = min(high[a] - low[a], 1e308) if d == 1 else min((high[a] - low[a]) * level.p.scale[a], 1e308)
    level.axes = 0
    while key_bits < MOST_KEY_BITS and (count >> key_bits) > 4:
        widest = 0
        for a in range(d):
            widest = a if side[a] > side[widest] else widest
        if side[widest] * (level.p.scale[0] if d == 1 else 1) < FINEST_ORDER:
            break
        k = 0
        while k < level.axes and level.axis[k] != widest:
            k += 1
        if k == level.axes:
            level.axis[k], level.width[k], used[k], level.axes = widest, 0, 0, k + 1
        owner[key_bits], key_bits = k, key_bits + 1
        level.width[k] += 1
        side[widest] /= 2
    level.buckets = 1 << key_bits
    level.spread = <int32_t*>allocate(team, 4 * level.axes * level.buckets)
    if failed(team):
        return False
    for k in range(level.axes):
        a = level.axis[k]
        level.low[k], level.factor[k] = low[a] / 2, (1 << level.width[k]) / (high[a] / 2 - low[a] / 2)
        level.spread[k * level.buckets] = 0
    for bit in range(key_bits):  # from the lowest bit of the key, which was assigned last
        k = owner[key_bits - 1 - bit]
        size, used[k], spread = 1 << used[k], used[k] + 1, level.spread + k * level.buckets
        for i in range(size):
            spread[size + i] = spread[i] | 1 << bit
    return key_bits > 0


cdef void count_keys(void* context, Py_ssize_t chunk, int thread) noexcept nogil:
    """Copy a chunk aside, and find and count its keys."""
    cdef const Level* level = <Level*>context
    cdef Cloud source = level.source
    cdef Py_ssize_t i, a, first, count, size = ceil_div(source.count, level.chunks)
    cdef Py_ssize_t start = chunk * size, stop = min(source.count, start + size)
    cdef int32_t* counts = level.places + chunk * level.buckets
    cdef unsigned short* keys = level.keys
    cdef const int32_t* spread
    cdef const double* x
    cdef int32_t[TILE] slices
    cdef double low, factor, last
    cdef int k
    memcpy(source.rows + start, level.cloud.rows + level.start + start, 4 * (stop - start))
    for a in range(level.p.d):
        x = level.cloud.coordinates + a * level.cloud.stride + level.start
        memcpy(source.coordinates + a * source.stride + start, x + start, 8 * (stop - start))
    memset(counts, 0, 4 * level.buckets)
    memset(keys + start, 0, 2 * (stop - start))
    for first from start <= first < stop by TILE:
        count = min(<Py_ssize_t>TILE, stop - first)
        for k in range(level.axes):
            x, spread = source.coordinates + level.axis[k] * source.stride + first, level.spread + k * level.buckets
            low, factor, last = level.low[k], level.factor[k], (1 << level.width[k]) - 1
            for i in range(count):
                slices[i] = <int32_t>min(last, (x[i] / 2 - low) * factor)
            for i in range(count):
                keys[first + i] |= spread[slices[i]]
        for i in range(count):
            counts[keys[first + i]] += 1


cdef void place_buckets(Level* level) noexcept nogil:
    """Turn each chunk's counts into the places where its points go."""
    cdef Py_ssize_t bucket, chunk, count, place = level.start
    for bucket in range(level.buckets):
        for chunk in range(level.chunks):
            count = level.places[chunk * level.buckets + bucket]
            level.places[chunk * level.buckets + bucket] = place
            place += count


cdef void scatter_points(void* context, Py_ssize_t chunk, int thread) noexcept nogil:
    cdef const Level* level = <Level*>context
    cdef Cloud source = level.source, cloud = level.cloud[0]
    cdef Py_ssize_t i, a, place, d = level.p.d, size = ceil_div(source.count, level.chunks)
    cdef int32_t* places = level.places + chunk * level.buckets
    cdef const unsigned short* keys = level.keys
    for i in range(chunk * size, min(source.count, (chunk + 1) * size)):
        place = places[keys[i]]
        places[keys[i]] = place + 1
        cloud.rows[place], cloud.coordinates[place] = source.rows[i], source.coordinates[i]
        for a in range(1, d):
            cloud.coordinates[a * cloud.stride + place] = source.coordinates[a * source.stride + i]


cdef inline void sort_few(double* x, int32_t* rows, Py_ssize_t count) noexcept nogil:
    """By counting the smaller values, which needs no unpredictable branch."""
    cdef double[SMALL_BUCKET] values
    cdef int32_t[SMALL_BUCKET] numbers
    cdef Py_ssize_t i, j
    cdef int rank
    if count < 2:
        return
    for i in range(count):
        values[i], numbers[i] = x[i], rows[i]
    for i in range(count):
        rank = 0
        for j from 0 <= j < count by LANES:
            rank += count_bits(lane_flags(
                first_lanes(count - j) & less(load(values + j), splat(values[i]))
                | first_lanes(i - j) & equal(load(values + j), splat(values[i]))
            ))
        x[rank], rows[rank] = values[i], numbers[i]


cdef struct Buckets:
    const Team* team
    const Level* level
    const int32_t* ends
    Py_ssize_t shared  # a bucket larger than this is sorted by the whole team


cdef void sort_buckets(void* context, Py_ssize_t batch, int thread) noexcept nogil:
    cdef const Buckets* job = <Buckets*>context
    cdef Team solo = alone(job.team)
    cdef Py_ssize_t bucket, start
    for bucket in range(8 * batch, min(8 * batch + 8, job.level.buckets)):
        start = job.ends[bucket - 1] if bucket else job.level.start
        if <Py_ssize_t>SMALL_BUCKET < job.ends[bucket] - start <= job.shared:
            sort_range(&solo, job.level.p, job.level.cloud, start, job.ends[bucket] - start)
        elif job.level.p.d == 1 and job.ends[bucket] - start <= SMALL_BUCKET:
            sort_few(job.level.cloud.coordinates + start, job.level.cloud.rows + start, job.ends[bucket] - start)


cdef void sort_range(Team* team, const Problem* p, Cloud* cloud, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    """Z-order by a most-significant-digit radix sort. Each bucket gets its own bounding box, so any shape works."""
    cdef void** outer = team.newest
    cdef void** inner
    cdef Level level
    cdef Buckets rest
    cdef Py_ssize_t bucket, place
    level.p, level.cloud, level.start = p, cloud, start
    level.chunks = max(1, min(count >> 16, max(count >> 22, <Py_ssize_t>SORT_CHUNKS)))
    if plan_keys(team, &level, count):
        level.places = <int32_t*>allocate(team, 4 * level.chunks * level.buckets)
        inner = team.newest
        level.source, level.keys = new_cloud(team, count, p.d), <unsigned short*>allocate(team, 2 * count)
        run(team, count_keys, &level, level.chunks, 2.0 * count * p.d)
        if not failed(team):
            place_buckets(&level)
        run(team, scatter_points, &level, level.chunks, 2.0 * count * p.d)
        release(team, inner)
        rest.team, rest.level, rest.shared = team, &level, max(count // 16, 1 << 17)
        rest.ends = level.places + (level.chunks - 1) * level.buckets
        run(team, sort_buckets, &rest, ceil_div(level.buckets, 8), 4.0 * count * p.d)
        if count > rest.shared and not failed(team):
            for bucket in range(level.buckets):
                place = rest.ends[bucket - 1] if bucket else start
                if rest.ends[bucket] - place > rest.shared:
                    sort_range(team, p, cloud, place, rest.ends[bucket] - place)
    release(team, outer)


cdef Cloud make_cloud(
    Team* team, const Problem* p, const int32_t* rows, Py_ssize_t count, bint sources, bint ordered
) noexcept nogil:
    """The given rows, or all if `rows` is NULL, of the sources or of the targets."""
    cdef Cloud cloud = new_cloud(team, count, p.d)
    cdef Filling job
    job.p, job.points, job.rows, job.cloud = p, &p.x if sources else &p.targets, rows, &cloud
    run(team, copy_coordinates, &job, ceil_div(count, SCAN_BLOCK), 1.0 * count * p.d)
    if ordered and count > SMALL_BUCKET and not failed(team):
        sort_range(team, p, &cloud, 0, count)
    if failed(team):
        return cloud
    pad_cloud(&cloud, p.d)
    if sources:
        cloud.values = doubles(team, p.channels * cloud.stride)
        if has_folds(&p.exclusion):
            cloud.owners = <int32_t*>allocate(team, 4 * cloud.stride)
        run(team, copy_values, &job, ceil_div(cloud.stride, SCAN_BLOCK), 1.5 * count * p.channels)
    return cloud


cdef Cloud new_targets(Team* team, const Problem* p, Py_ssize_t count) noexcept nogil:
    cdef Cloud part = new_cloud(team, count, p.d)
    if failed(team):
        part.count = 0
    return part


cdef void take_points(const Problem* p, const Cloud* cloud, Cloud* part) noexcept nogil:
    """Fill in `part`, whose `rows` hold places in `cloud`."""
    cdef Py_ssize_t i, a
    for i in range(part.count):
        for a in range(p.d):
            part.coordinates[a * part.stride + i] = cloud.coordinates[a * cloud.stride + part.rows[i]]
        part.rows[i] = cloud.rows[part.rows[i]]
    pad_cloud(part, p.d)


cdef Cloud flagged_points(Team* team, const Problem* p, Cloud cloud, const uint8_t* flags) noexcept nogil:
    """The flagged points of a cloud, as targets, in the same order."""
    cdef Py_ssize_t count = 0 if failed(team) else list_flags(flags, cloud.count, NULL)
    if count == cloud.count:
        return cloud
    cdef Cloud part = new_targets(team, p, count)
    if part.count:
        list_flags(flags, cloud.count, part.rows)
        take_points(p, &cloud, &part)
    return part


cdef Cloud in_fold_order(Team* team, const Problem* p, Cloud cloud) noexcept nogil:
    """The same targets, with each fold's together and in their old order."""
    cdef Py_ssize_t* order = <Py_ssize_t*>zeros(team, cloud.count + p.exclusion.folds + 2)
    cdef Cloud part = new_targets(team, p, cloud.count)
    cdef Py_ssize_t i
    if part.count:
        for i in range(cloud.count):
            part.rows[i] = fold_of(&p.exclusion, cloud.rows[i])
        order_by_label(part.rows, cloud.count, p.exclusion.folds, order, order + cloud.count)
        for i in range(cloud.count):
            part.rows[i] = order[i]
        take_points(p, &cloud, &part)
    return part
