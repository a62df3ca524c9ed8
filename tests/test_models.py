"""The protocol for a user's own model."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import Lasso

from loocore import OLS, KernelDensity, Model, Truncated, bound, compare, kfold, laws, loo, select, simulate


@dataclass(frozen=True)
class Polynomial(Model):
    degree: int | None = 1
    tunable = "degree"

    def fit(self, X, y, weights=None):
        found = np.polyfit(X[:, 0], y, int(self.degree), w=None if weights is None else weights**0.5)
        return SimpleNamespace(predict=lambda new: np.polyval(found, new[:, 0]))


def answering(predict=None, held_out=None):
    class Own(Model):
        def fit(self, X, y):
            return SimpleNamespace(predict=predict)

        def predict_held_out(self, X, y, folds, weights):
            return held_out

    return Own()


@pytest.fixture
def sample(rng):
    x = rng.normal(size=40)
    return x, x**2 + rng.normal(size=40) / 4


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("folds", [40, 4])
def test_fit_and_predict_are_enough(sample, folds, weighted, rng):
    options = {"folds": folds, "rng": 0, "weights": rng.random(40) if weighted else None}
    own, exact = (kfold(model, *sample, **options) for model in (Polynomial(), OLS()))
    assert own.residuals == pytest.approx(exact.residuals, abs=1e-12)
    assert own.risk == pytest.approx(exact.risk, rel=1e-12)
    assert compare(kfold(Polynomial(2), *sample, **options), own).difference < 0
    clipped = [loo(Truncated(model, 1), *sample).risk for model in (Polynomial(), OLS())]
    assert clipped[0] == pytest.approx(clipped[1], rel=1e-12)


def test_a_tunable_field_is_selected_from_a_grid(sample):
    assert select(Polynomial(None), *sample, grid=[0, 1, 2, 9]).model == Polynomial(2)
    with pytest.raises(ValueError, match="needs a grid"):
        select(Polynomial(None), *sample)


def test_a_density_of_ones_own(sample):
    class Smooth(Model):
        takes_y = False

        def fit(self, X):
            return KernelDensity(0.3).fit(X)

    x = sample[0]
    assert loo(Smooth(), x).risk == pytest.approx(loo(KernelDensity(0.3), x, loss="log").risk, rel=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.int16, ">f8", list])
def test_answers_of_any_real_type_are_read(dtype):
    def twos(count):
        return [2] * count if dtype is list else np.full(count, 2, dtype)

    for model in answering(held_out=twos(3)), answering(lambda X: twos(len(X))):
        assert loo(model, [0, 0, 0], [1, 2, 4]).risk == 5 / 3


def test_a_closed_form_may_cover_only_leave_one_out(sample):
    fits = []

    class Average(Model):
        def fit(self, X, y):
            fits.append(len(y))
            return SimpleNamespace(predict=lambda new: np.full(len(new), y.mean()))

        def predict_held_out(self, X, y, folds, weights):
            return (y.sum() - y) / (len(y) - 1) if folds is None else None

    loo(Average(), *sample).interval()
    assert not fits
    kfold(Average(), *sample, folds=4).interval()
    assert fits == [30] * 4


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (answering(held_out=[1, 2]), r"Own.predict_held_out has 2 rows, for 3"),
        (answering(held_out=[1, np.nan, 2]), r"predict_held_out has NaN.*row 1"),
        (answering(held_out=np.ones((3, 2))), r"shape \(3, 2\), where \(3,\)"),
        (answering(lambda X: ["a"]), "Own's predict must hold real numbers"),
        (answering(lambda X: X.fill(0)), "read-only"),
        (Model(), r"must define fit\(X, y\)"),
        (
            type("Forgetful", (Model,), {"fit": lambda self, X, y: None})(),
            "must return an object with predict",
        ),
        (Lasso(), r"wrap it, as in Refit\(Lasso\(\)\)"),
    ],
)
def test_a_broken_protocol_is_named(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        loo(model, [0, 1, 2], [1, 2, 4])


def test_weights_are_refused_by_a_fit_that_takes_none():
    with pytest.raises(TypeError, match=r"Own\.fit takes no weights"):
        loo(answering(np.ravel), [0, 1, 2], [1, 2, 4], weights=[1, 2, 3])


def test_a_subclass_keeps_what_it_does_not_change(sample):
    class Named(OLS):
        pass

    law = laws.GaussianLinear(2)
    radii = [bound(model, law, 100, loss="absolute").radius(0.9) for model in (Named(), OLS())]
    assert radii[0] == radii[1]
    assert np.array_equal(*(simulate(model, law, 20, 3, rng=0).errors for model in (Named(), OLS())))
    assert loo(Named(), *sample).interval() == loo(OLS(), *sample).interval()


def test_a_subclass_that_fits_otherwise_loses_the_shortcuts(sample):
    class Doubled(OLS):
        def fit(self, X, y):
            return super().fit(X, 2 * y)

    assert loo(Doubled(), *sample).predictions == pytest.approx(2 * loo(OLS(), *sample).predictions)
    with pytest.raises(ValueError, match="no bound"):
        bound(Doubled(), laws.GaussianLinear(2), 100)


class Hoarder(Model):
    """Keeps every response that it has seen, as a warm start would."""

    def __init__(self):
        self.seen = []

    def fit(self, X, y):
        self.seen += list(y)
        return self

    def predict(self, X):
        return np.full(len(X), np.mean(self.seen))


def test_state_does_not_pass_between_fits():
    assert loo(Hoarder(), [0, 1, 2], [1, 2, 6]).predictions.tolist() == [4, 3.5, 1.5]


@dataclass(frozen=True)
class Neighbours(Model):
    count: int | None = None
    tunable = "count"

    def fit(self, X, y):
        return SimpleNamespace(predict=lambda at: y[np.abs(at - X.T).argsort()[:, : self.count]].mean(axis=1))


def test_an_integer_grid_stays_integer():
    x = np.arange(20.0) ** 1.1
    best = select(Neighbours(), x, x, grid=range(1, 6))
    assert repr(best.model) == repr(best.result.model) == "Neighbours(count=2)"
    with pytest.raises(ValueError, match="Neighbours has no count"):
        loo(Neighbours(), x, x)


class InverseDistance(Model):
    def fit(self, X, y):
        @np.errstate(all="ignore")
        def predict(at):
            shares = 1 / np.abs(at - X.T)
            return shares @ y / shares.sum(axis=1)

        return SimpleNamespace(predict=predict)


def test_a_model_needs_no_value_at_its_own_rows():
    assert loo(InverseDistance(), [0, 1, 2], [0, 3, 6]).predictions == pytest.approx([4, 3, 2])
    with pytest.raises(ValueError, match=r"held-out rows \[2\]"):
        loo(InverseDistance(), [0, 1, 2, 2], [0, 3, 6, 9])


@dataclass(frozen=True)
class Boxes(Model):
    width: float | None = None
    takes_y = False
    tunable = "width"

    def fit(self, X):
        @np.errstate(divide="ignore")
        def log_density(at):
            return np.log((np.abs(at - X.T) < self.width / 2).mean(axis=1) / self.width)

        return SimpleNamespace(log_density=log_density)


def test_a_density_may_be_zero():
    x = [0, 0.5, 5]
    result = loo(Boxes(2), x, loss="density")
    assert result.losses == pytest.approx([0.25, 0.25, 0])
    assert result.interval()[0] <= result.risk == pytest.approx(1 / 6)
    assert select(Boxes(), x, grid=[2, 12, 50]).model.width == 12
    with pytest.raises(ValueError, match="density is 0 in row 2"):
        loo(Boxes(2), x)
