import matplotlib
import numpy as np
import pytest

from loocore.stability import fold_study


@pytest.fixture(scope="module")
def study():
    return fold_study(120, 100, grid=[2, 4, 10])


def test_bounds_hold_and_are_least_at_two_folds(study):
    assert (np.abs(study.test - study.training) <= study.gaps + 1e-15).all()
    assert (study.gaps < study.betas).all() and (study.one_round_gaps < study.one_round_betas).all()
    assert study.summary["least in"].tolist() == [1, 0, 0]
    assert (np.diff(study.summary["|CV - LOO|"]) < 0).all()


def test_leave_one_out_estimates_the_true_risk(study):
    errors = study.loo - study.risk
    assert abs(errors.mean()) < 3 * errors.std() / np.sqrt(len(errors))


def test_is_seeded_and_prints_a_row_for_each_k():
    first, again, other = (repr(fold_study(20, 3, grid=[2, 20], rng=seed)) for seed in (0, 0, 1))
    assert first == again != other
    assert [line.split()[0] for line in first.splitlines()[1:4]] == ["K", "2", "20"]


def test_plot_draws_the_summary(study):
    matplotlib.use("Agg")
    figure = study.plot()
    for panel, column in zip(figure.axes, ["CV", "one-round U", "one-round beta"], strict=True):
        assert np.array_equal(panel.lines[0].get_xydata().T, [study.grid, study.summary[column]])
    matplotlib.pyplot.close(figure)
