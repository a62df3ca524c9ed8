import numpy as np
import pytest

from loocore import OLS, laws, simulate


def line(panel, label):
    return next(line for line in panel.lines if line.get_label() == label).get_xydata().T


def test_the_panels_show_the_studys_numbers():
    study = simulate(OLS(), laws.GaussianLinear(5), [200, 100], 300, loss="absolute", rng=0)
    errors, tails, radii = study.plot(0.03, bounds=True).axes
    np.testing.assert_array_equal(line(errors, "bias"), [[100, 200], study.bias[::-1]])
    np.testing.assert_array_equal(line(tails, "measured")[1], study.exceedance(0.03).probability[::-1])
    np.testing.assert_array_equal(
        line(radii, "best bound")[1], [one.radius() for one in study.bounds()][::-1]
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("replications", "epsilon"), [(1, 0.02), (50, 1e9), (50, 0)])
def test_degenerate_studies_still_draw(replications, epsilon):
    figure = simulate(OLS(), laws.GaussianLinear(5), 10, replications, rng=0).plot(epsilon)
    figure.canvas.draw()
    assert len(figure.axes) == 2
