"""A short run of differential.py."""

import pytest
from differential import draw, draw_variant

pytestmark = pytest.mark.vectorised

ONCE_WRONG = [74, 208, 442, 497, 602, 660, 869, 1307, 1554, 1562, 1582, 1677, 2052, 2297, 3039, 4375]


@pytest.mark.parametrize("seed", ONCE_WRONG)
def test_small_problems_that_were_wrong(seed):
    draw(seed, most_rows=150, gaps=False).check()


def test_a_plane_whose_responses_lie_far_beyond_its_weights():
    draw(805117390).check()


@pytest.mark.parametrize("seed", range(10_000, 10_120))
def test_small_problems(seed):
    draw(seed, most_rows=150).check()


@pytest.mark.parametrize("seed", range(20_000, 20_030))
def test_large_problems(seed):
    draw(seed, most_rows=7000).check()


@pytest.mark.parametrize("seed", range(30_000, 30_080))
def test_small_problems_with_supports_periods_and_matrices(seed):
    draw_variant(seed, most_rows=100).check()


def test_a_far_point_sees_the_rows_near_0_unrounded():
    draw_variant(53, most_rows=300).check()
