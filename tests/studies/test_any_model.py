"""Studies of wrapped estimators, smoothers without a compiled loop, sequences of models, and folds."""

import json

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

from loocore import (
    OLS,
    KernelDensity,
    KernelRegression,
    Loess,
    Mean,
    Refit,
    Ridge,
    StabilizedOLS,
    Truncated,
    Tuned,
    bound,
    kfold,
    laws,
    load_study,
    loo,
    simulate,
)
from loocore.studies.experiment import Experiment

LINE, PLANE, SINE = laws.GaussianLinear(2, 1, 0.5), laws.GaussianLinear([1, -2, 0.5]), laws.NoisySine(2, 0.5)


def midpoint_risk(model, law, X, y):
    x = np.linspace(-8, 8, 400_001)
    truth = np.sin(law.frequency * x) if law is SINE else law.intercept + law.slope * x
    return np.average((model.fit(X, y).predict(x) - truth) ** 2, weights=stats.norm.pdf(x)) + law.noise**2


@pytest.mark.parametrize(
    ("model", "law"),
    [
        (Loess(0.3), SINE),
        (Loess(0.5, degree=2), LINE),
        (Truncated(Loess(0.4), 1.0), SINE),
        (KernelRegression(0.2, period=np.pi), SINE),
        (Refit(DecisionTreeRegressor(random_state=0)), SINE),
        (Refit(DecisionTreeRegressor(max_depth=1, random_state=0)), LINE),
        (Refit(Lasso(0.1)), LINE),
        (Tuned(KernelRegression(), grid=[0.2, 0.4]), SINE),
        (Tuned(Loess(), grid=[0.4, 0.8]), SINE),
    ],
    ids=repr,
)
def test_any_regression_in_one_column_has_an_exact_risk(model, law):
    study = simulate(model, law, 30, 2, rng=0)
    for number in range(2):
        X, y = study.sample(30, number)
        assert study.estimates[0, number] == loo(model, X, y).risk
        assert study.risks[0, number] == pytest.approx(midpoint_risk(model, law, X, y), rel=3e-5)


@pytest.mark.parametrize("loss", ["ise", "log"])
@pytest.mark.parametrize(
    "model",
    [
        KernelDensity(0.02, support=(0, 1)),
        KernelDensity(0.1, period=1),
        Tuned(KernelDensity(), grid=[0.05, 0.12, 0.3]),
    ],
    ids=repr,
)
def test_any_density_has_an_exact_risk(model, loss):
    study = simulate(model, laws.Uniform(0, 1), 12, 4, loss=loss, rng=0)
    inside = (np.arange(20_000) + 0.5) / 20_000
    everywhere = (
        np.concatenate([inside + shift for shift in range(-3, 4)]) if isinstance(model, Tuned) else inside
    )
    for number in range(4):
        fit = model.fit(study.sample(12, number))
        ise = (fit.predict(everywhere) ** 2).sum() / len(inside) - 2 * fit.predict(inside).mean()
        expected = ise if loss == "ise" else -fit.log_density(inside).mean()
        assert study.risks[0, number] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("loss", ["absolute", lambda y, prediction: abs(y - prediction) ** 3])
def test_a_refitted_linear_regression_is_least_squares(loss):
    ours, theirs = (
        simulate(model, PLANE, 12, 3, loss=loss, rng=0) for model in (OLS(), Refit(LinearRegression()))
    )
    np.testing.assert_allclose(theirs.errors, ours.errors, rtol=1e-7)


def test_what_has_no_exact_risk_says_so():
    tree = Refit(DecisionTreeRegressor(random_state=0))
    with pytest.raises(ValueError, match=r"several columns.*monte-carlo"):
        simulate(tree, PLANE, 10, 1)
    assert simulate(tree, PLANE, 10, 1, risk="monte-carlo").risks[0, 0] > 1
    with pytest.raises(ValueError, match="true risk is infinite"):
        simulate(KernelDensity(0.5, support=(0, None)), laws.Normal(5), 10, 1, loss="log", rng=0)


@pytest.mark.vectorised
@pytest.mark.parametrize(("n", "folds"), [(9, 2), (43, 5), (43, 43), (300, 150), (3000, 7)])
@pytest.mark.parametrize(
    ("model", "law", "loss"),
    [
        (Mean(), laws.Normal(1e3), "absolute"),
        (OLS(), PLANE, None),
        (OLS(intercept=False), LINE, None),
        (Truncated(Ridge(2.0), 1.5), LINE, None),
        (StabilizedOLS(2, 0.1), LINE, "absolute"),
        (KernelDensity(0.2), laws.SineOfUniform(), "ise"),
        (KernelRegression(0.3, 0.01), SINE, None),
        (KernelRegression(0.5, degree=1), SINE, None),
    ],
    ids=repr,
)
def test_folds_in_the_compiled_loop_equal_kfold(model, law, loss, n, folds):
    study = simulate(model, law, n, 3, folds=folds, loss=loss, rng=0)
    assert study._experiments[n].is_compiled
    np.testing.assert_allclose(study.risks, simulate(model, law, n, 3, loss=loss, rng=0).risks, rtol=1e-8)
    for number in range(3):
        sample = study.sample(n, number)
        arrays = sample if isinstance(sample, tuple) else (sample,)
        expected = kfold(model, *arrays, folds=np.arange(n) * folds // n, loss=loss).risk
        assert study.estimates[0, number] == pytest.approx(expected, rel=1e-9)


def test_a_samplers_rows_are_dealt_at_random():
    def ordered(n, rng):
        return np.sort(rng.standard_normal(n))

    study = simulate(Mean(), ordered, 40, 3, folds=4, risk="monte-carlo", rng=0)
    results = [study.result(40, number) for number in range(3)]
    assert [result.risk for result in results] == study.estimates[0].tolist()
    assert np.count_nonzero(np.diff(results[0].folds)) > 20
    assert (results[0].folds != results[1].folds).any()


def test_a_splitter_is_given_to_kfold():
    study = simulate(OLS(), LINE, 20, 2, folds=KFold(3), rng=0)
    assert study.estimates[0, 1] == kfold(OLS(), *study.sample(20, 1), folds=KFold(3)).risk


def test_a_study_of_folds_says_so_and_has_no_bounds():
    study = simulate(OLS(), LINE, [50, 100], 200, folds=5, rng=0)
    assert "5-fold estimate" in repr(study)
    assert study.bounds() == [None, None]
    assert (study.coverage(replications=100).probability > 0.8).all()


@pytest.mark.parametrize(
    ("folds", "error"), [(1, ValueError), (11, ValueError), (2.5, ValueError), (iter([]), TypeError)]
)
def test_bad_folds_are_refused(folds, error):
    with pytest.raises(error, match="folds"):
        simulate(OLS(), LINE, [10, 100], 2, folds=folds)


def shrinking(n):
    return KernelDensity(n**-0.2)


def test_a_function_of_n_gives_each_size_its_model(tmp_path):
    law = laws.Normal()
    simulate(shrinking, law, [32, 243], 5, rng=0).save(tmp_path / "study.npz")
    study = load_study(tmp_path / "study.npz")
    for row, n in enumerate([32, 243]):
        np.testing.assert_array_equal(study.errors[row], simulate(shrinking(n), law, n, 5, rng=0).errors[0])
        assert study.bounds()[row].radius() == bound(shrinking(n), law, n).radius()
    assert study.title.startswith("KernelDensity(bandwidth=0.5) to KernelDensity(bandwidth=0.3333) on")
    with pytest.raises(ValueError, match="own sizes"):
        study.bounds(sizes=[100])
    with pytest.raises(TypeError, match="for n = 32: model must be"):
        simulate(lambda n: n**-0.2, law, [32], 5)


@pytest.mark.parametrize(
    "model", [Loess(0.5), Tuned(Ridge(), grid=(0.1, 1.0)), KernelRegression(0.3, period=2)], ids=repr
)
def test_a_saved_study_rebuilds_its_model(model, tmp_path):
    simulate(model, SINE, 20, 2, folds=4, rng=0).save(tmp_path / "study.npz")
    study = load_study(tmp_path / "study.npz")
    assert study.result(20, 1).risk == study.estimates[0, 1]


def test_folds_and_sequences_take_version_2_and_resume(tmp_path, monkeypatch):
    path, run = tmp_path / "study.npz", Experiment.run

    def stop_at_the_second_size(self, n, *rest):
        if n == 243:
            raise KeyboardInterrupt
        return run(self, n, *rest)

    def study(model=shrinking, folds=4, **options):
        return simulate(model, laws.Normal(), [32, 243], 5, folds=folds, rng=0, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Experiment, "run", stop_at_the_second_size)
        with pytest.raises(KeyboardInterrupt):
            study(checkpoint=path)
    assert path.read_bytes().startswith(b"loocore checkpoint 2\n")
    with pytest.raises(ValueError, match="folds 4, not None"):
        study(folds=None, checkpoint=path)
    with pytest.raises(ValueError, match="models"):
        study(lambda n: KernelDensity(n**-0.25), checkpoint=path)
    np.testing.assert_array_equal(study(checkpoint=path).errors, study().errors)
    with np.load(path) as archive:
        assert archive["version"] == 2
        assert json.loads(archive["settings"].item())["folds"] == 4


def test_a_checkpoint_that_could_not_resume_warns_at_once(tmp_path):
    with pytest.warns(UserWarning, match="cannot be resumed") as caught:
        simulate(OLS(), LINE, 30, 2, folds=KFold(3, shuffle=True), checkpoint=tmp_path / "study.npz")
    assert caught[0].filename == __file__


@pytest.mark.vectorised
@pytest.mark.parametrize(
    ("model", "law", "n"),
    [
        (Mean(), laws.Normal(1e3), 2),
        (OLS(), PLANE, 5),
        (OLS(intercept=False), PLANE, 4),
        (Ridge(1e-4), PLANE, 4),
        (StabilizedOLS(0.1, 1e-3), laws.GaussianLinear(1, 5), 4),
    ],
    ids=repr,
)
def test_nearly_singular_samples_stay_in_the_compiled_loop(model, law, n, monkeypatch):
    monkeypatch.setattr(Experiment, "measure", pytest.fail)
    study = simulate(model, law, n, 200, rng=0)
    expected = [study.result(n, number).risk for number in range(200)]
    np.testing.assert_allclose(study.estimates[0], expected, rtol=1e-9)


def test_a_checkpoint_refuses_an_estimator_with_other_parameters(tmp_path):
    def study(depth):
        tree = Refit(DecisionTreeRegressor(max_depth=depth, random_state=0))
        return simulate(tree, LINE, 10, 2, folds=KFold(2), rng=0, checkpoint=tmp_path / "study.npz")

    first = study(8)
    with pytest.raises(ValueError, match=r"max_depth=8.*not.*max_depth=9"):
        study(9)  # which fits these samples alike
    np.testing.assert_array_equal(study(8).errors, first.errors)
    assert "max_depth=8" in load_study(tmp_path / "study.npz").title


def test_a_checkpoint_notices_a_sampler_that_differs_at_one_size(tmp_path):
    def study(power):
        def sampler(n, rng):
            return rng.normal(0, (n / 10) ** power, n)

        return simulate(Mean(), sampler, [10, 20], 2, risk="monte-carlo", checkpoint=tmp_path / "study.npz")

    study(1)
    with pytest.raises(ValueError, match="no longer repeats"):
        study(2)


def test_a_version_1_study_of_an_estimator_is_still_its_checkpoint(tmp_path):
    def study(**options):
        return simulate(Refit(Lasso(0.1)), LINE, 10, 2, risk="monte-carlo", rng=0, **options)

    first, path = study(), tmp_path / "study.npz"
    settings = json.dumps({name: value for name, value in first.settings.items() if name != "model_reprs"})
    np.savez(
        path,
        format="loocore study",
        version=1,
        settings=settings,
        estimates=first.estimates,
        risks=first.risks,
    )
    assert load_study(path).title.startswith("Refit(estimator=Lasso) on")
    np.testing.assert_array_equal(study(checkpoint=path).errors, first.errors)
