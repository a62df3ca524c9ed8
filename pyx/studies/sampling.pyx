# Samples of the built-in laws, from the raw words of NumPy's bit generators.
#
# A value depends on the words alone, not on LANES or the threads. A column of n rows takes n words, rounded
# up to even; loocore.studies.streams counts on that to skip replications.

import numpy as np

cimport numpy as cnp
from libc.stdint cimport uint64_t

from loocore.native.common.arrays cimport address, new_columns
from loocore.native.common.folds cimport bit_generator, bitgen_t
from loocore.native.common.matrix cimport by_columns, dense, entry
from loocore.native.common.simd cimport (
    LANES, ROUNDER, as_bits, ceil_div, clamp, from_bits, load, round_up, splat, store, vec, vlog, vsqrt,
)
from loocore.native.common.team cimport Call, Team, begin, end, run
from loocore.native.studies.table cimport Table, look_up, read_table

cnp.import_array()

cdef extern from *:
    const double INVERSE_PI "0.3183098861837907"


cdef inline vec sine_of_half_turns(vec x) noexcept nogil:
    """sin(pi x) to 1e-15, for |x| < 2^51."""
    cdef vec shifted = x + ROUNDER
    cdef vec r = x - (shifted - ROUNDER)
    cdef vec z = r * r
    cdef vec p = -2.113362735205297e-05 * z + 0.0004659870158043378
    p = p * z - 0.0073703643265304155
    p = p * z + 0.08214587881631043
    p = p * z - 0.599264528825224
    p = p * z + 2.5501640398618677
    p = p * z - 5.1677127800497855
    p = p * z + 3.1415926535897927
    return from_bits(as_bits(p * r) ^ (as_bits(shifted) << 63))


cdef inline void read_words(bitgen_t* stream, double* out, Py_ssize_t count) noexcept nogil:
    """`count` raw words, then zeros up to a whole vector."""
    cdef bitgen_t source = stream[0]
    cdef Py_ssize_t i
    store(out + count, splat(0.0))
    for i in range(count):
        (<uint64_t*>out)[i] = source.next_uint64(source.state)


cdef inline vec unit_interval(vec words) noexcept nogil:
    """Uniform on (0, 1): the midpoints of 2^52 equal cells."""
    return from_bits((as_bits(words) >> 12) | as_bits(splat(1.0))) - 0.9999999999999999


cdef void draw_normals(bitgen_t* stream, double* out, Py_ssize_t count) noexcept nogil:
    """Up to DRAW_TILE, by Box and Muller's method: cosines, then sines. `out` needs a spare vector."""
    cdef double[DRAW_TILE] radii, angles
    cdef Py_ssize_t i, half = ceil_div(count, 2)
    read_words(stream, radii, half)
    read_words(stream, angles, half)
    for i from 0 <= i < half by LANES:
        store(radii + i, vsqrt(-2.0 * vlog(unit_interval(load(radii + i)))))
    for i from 0 <= i < half by LANES:
        store(out + i, load(radii + i) * sine_of_half_turns(2.0 * unit_interval(load(angles + i)) + 0.5))
    if count % LANES:  # the padding, so that no later loop meets a slow subnormal there
        store(out + count, splat(0.0))
    for i from 0 <= i < half by LANES:
        store(out + half + i, load(radii + i) * sine_of_half_turns(2.0 * unit_interval(load(angles + i))))


cdef void apply_law(const Sample* sample, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    """Turn standard uniforms or normals into observations, in place. Those in y are the noise."""
    cdef Recipe law = sample.recipe[0]
    cdef double* x = entry(&sample.x, start, 0)
    cdef double* last = x if sample.y.data == NULL else entry(&sample.y, start, 0)
    cdef double half_turns = law.frequency * INVERSE_PI
    cdef Py_ssize_t i, column
    cdef vec u
    if law.family == SINE_OF_UNIFORM:
        for i from 0 <= i < count by LANES:
            store(x + i, sine_of_half_turns(half_turns * load(x + i)))
        return
    for i from 0 <= i < count by LANES:
        store(last + i, law.location + law.scale * load(last + i))
    if sample.y.data == NULL:
        return
    for column in range(law.columns):
        x = entry(&sample.x, start, column)
        for i from 0 <= i < count by LANES:
            u = load(x + i)
            u = sine_of_half_turns(half_turns * u) if law.family == NOISY_SINE else law.slope[column] * u
            store(last + i, load(last + i) + u)


cdef inline bint takes_uniforms(const Recipe* law) noexcept nogil:
    return law.family == UNIFORM or law.family == SINE_OF_UNIFORM


cdef void draw_tile(const Sample* sample, bitgen_t* stream, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    cdef double[DRAW_TILE + LANES] words
    cdef Py_ssize_t i, column
    if takes_uniforms(sample.recipe):
        read_words(stream, words, round_up(count, 2))
        for i from 0 <= i < count by LANES:
            store(sample.x.data + start + i, unit_interval(load(words + i)))
    else:
        if sample.y.data != NULL:
            draw_normals(stream, sample.y.data + start, count)
        for column in range(sample.x.columns):
            draw_normals(stream, entry(&sample.x, start, column), count)
    apply_law(sample, start, count)


cdef void fill_from(const Sample* sample, const double* state, const Table* normal_cdf) noexcept nogil:
    """The sample that a state stands for; moves.pyx says what that is."""
    cdef Py_ssize_t i, column, rows = sample.x.rows
    cdef vec z
    for column in range(coordinates(sample.recipe)):
        for i from 0 <= i < rows by LANES:
            z = load(state + column * state_rows(rows) + i)
            if takes_uniforms(sample.recipe):
                z = clamp(look_up(normal_cdf, z), 0.0, 1.0)
            store(entry(&sample.x, i, column), z)
    apply_law(sample, 0, rows)


cdef void draw_part(void* context, Py_ssize_t part, int thread) noexcept nogil:
    cdef const Sample* sample = <Sample*>context
    cdef Py_ssize_t start, stop = min(sample.x.rows, (part + 1) * STREAM_ROWS)
    for start from part * STREAM_ROWS <= start < stop by DRAW_TILE:
        draw_tile(sample, sample.streams[part], start, min(<Py_ssize_t>DRAW_TILE, stop - start))


cdef void draw(const Team* team, Sample* sample) noexcept nogil:
    run(team, draw_part, sample, ceil_div(sample.x.rows, STREAM_ROWS), 2.0 * sample.x.rows * sample.x.columns)


cdef Sample sample_in(double* memory, const Recipe* recipe, bitgen_t** streams, Py_ssize_t rows) noexcept nogil:
    """Lay a sample out in `coordinates` columns of `padded_rows`."""
    cdef Sample sample
    sample.recipe, sample.streams = recipe, streams
    sample.x = by_columns(memory, rows, recipe.columns, padded_rows(rows))
    sample.y = dense(entry(&sample.x, 0, recipe.columns) if recipe.family >= GAUSSIAN_LINEAR else NULL, rows, 1)
    return sample


cdef Recipe read_recipe(recipe) except *:
    return Recipe(
        recipe.kind, recipe.location, recipe.scale, recipe.frequency, <double*>address(recipe.slope), recipe.columns
    )


cdef cnp.ndarray stream_addresses(list generators):
    return np.array([<size_t>bit_generator(generator) for generator in generators], np.uintp)


def draw_sample(recipe, Py_ssize_t rows, list generators, int threads):
    cdef Recipe law = read_recipe(recipe)
    cdef cnp.ndarray streams = stream_addresses(generators), result = new_columns(padded_rows(rows), coordinates(&law))
    cdef Sample sample = sample_in(<double*>address(result), &law, <bitgen_t**>address(streams), rows)
    cdef Call call
    cdef Team team = begin(&call, threads)
    with nogil:
        draw(&team, &sample)
    end(&team)
    return result[:rows]


def sample_of_state(recipe, Py_ssize_t rows, cnp.ndarray state, normal_cdf):
    cdef Recipe law = read_recipe(recipe)
    cdef Table table = read_table(normal_cdf)
    cdef cnp.ndarray result = new_columns(padded_rows(rows), coordinates(&law))
    cdef Sample sample = sample_in(<double*>address(result), &law, NULL, rows)
    fill_from(&sample, <double*>address(state), &table)
    return result[:rows]
