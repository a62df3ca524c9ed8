import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from joblib.externals import loky

import loocore
from loocore import OLS, KernelDensity, KernelRegression, Mean, Tuned, laws, load_study, simulate
from loocore.studies import checkpoint, experiment

DRAWS = 11  # of each replication: a training sample and ten test sets


class Sampler:
    """Counts its distinct samples, and calls `stop` after `limit` replications."""

    def __init__(self, limit=np.inf, stop=lambda: signal.raise_signal(signal.SIGINT), scale=1.0):
        self.seen, self.limit, self.stop, self.scale = set(), limit, stop, scale

    def __call__(self, n, rng):
        sample = rng.normal(size=n)
        self.seen.add(sample[0])
        if len(self.seen) > DRAWS * self.limit:
            self.stop()
        return self.scale * sample


def run(sampler, path=None, **change):
    settings = {"sizes": [10, 20], "replications": 15, "risk": "monte-carlo", "rng": 0, **change}
    return simulate(Mean(), sampler, checkpoint=path, **settings)


def assert_resumes(path, finished, **change):
    sampler = Sampler()
    study = run(sampler, path, **change)
    repeated = 1 if finished <= 15 else 2  # as a check: one of each size that was begun
    assert len(sampler.seen) == DRAWS * (30 - finished + repeated)
    np.testing.assert_array_equal(study.errors, run(Sampler(), rng=study.seed).errors)
    np.testing.assert_array_equal(load_study(path).errors, study.errors)
    assert list(path.parent.iterdir()) == [path]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.npz"


@pytest.fixture
def interrupted(path):
    with pytest.raises(KeyboardInterrupt):
        run(Sampler(19), path)
    return path


def test_ctrl_c_loses_nothing(interrupted):
    with pytest.raises(ValueError, match="unfinished"):
        load_study(interrupted)
    assert_resumes(interrupted, 19)
    assert_resumes(interrupted, 30)


def test_without_a_seed_the_checkpoints_is_used(path):
    with pytest.raises(KeyboardInterrupt):
        run(Sampler(4), path, rng=None)
    assert_resumes(path, 4, rng=None)


def test_kill_9_loses_nothing(path):
    code = "from test_checkpoint import *; run(Sampler(19, lambda: os.kill(os.getpid(), 9)), sys.argv[1])"
    folders = os.pathsep.join(
        str(folder) for folder in (Path(__file__).parent, Path(loocore.__file__).parents[1])
    )
    child = subprocess.run([sys.executable, "-c", code, path], env={**os.environ, "PYTHONPATH": folders})
    assert abs(child.returncode) == 9
    assert_resumes(path, 19)


@pytest.mark.parametrize(("room", "finished"), [(3 * 44 + 20, 22), (11 * 44, 30)])
def test_a_full_disk_loses_nothing(interrupted, room, finished):
    """A record of one replication takes 44 bytes. The second case fails only in the final save."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (interrupted.stat().st_size + room, before[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            run(Sampler(), interrupted)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert_resumes(interrupted, finished)


def test_the_compiled_loop_resumes_in_the_middle_of_a_block(path, monkeypatch):
    def batch_size(self, n, threads):
        return 300

    def stop_at_900(self, n, start, stop, threads):
        if start == 900:
            raise KeyboardInterrupt
        return original(self, n, start, stop, threads)

    original, arguments = experiment.Experiment.run, (OLS(), laws.GaussianLinear(5), [11, 40], 2500)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(experiment.Experiment, "batch_size", batch_size)
        patch.setattr(experiment.Experiment, "run", stop_at_900)
        simulate(*arguments, rng=0, checkpoint=path)
    resumed = simulate(*arguments, rng=0, checkpoint=path)
    np.testing.assert_array_equal(resumed.errors, simulate(*arguments, rng=0).errors)


@pytest.mark.parametrize("finish", [False, True])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rng": 1}, "seed 0, not 1"),
        ({"sizes": [10]}, "sizes"),
        ({"replications": 16}, "replications 15, not 16"),
        ({"loss": "absolute"}, "loss squared, not absolute"),
        ({"sampler": Sampler(scale=2.0)}, "no longer repeats"),
    ],
)
def test_other_settings_are_refused(interrupted, change, message, finish):
    if finish:
        run(Sampler(), interrupted)
    before = interrupted.read_bytes()
    with pytest.raises(ValueError, match=message) as refusal:
        run(**{"sampler": Sampler(), "path": interrupted, **change})
    assert interrupted.read_bytes() == before and "delete" not in str(refusal.value)


def squared(scale=1.0):
    return lambda y, prediction: scale * (y - prediction) ** 2


def quiet_line(noise=1e-9, nudge=0.0):
    def sampler(n, rng):
        x = rng.normal(size=n)
        return x * (1 + nudge), 5 * x + noise * rng.normal(size=n)

    return sampler


@pytest.fixture(scope="module")
def baseline_process():
    with loky.ProcessPoolExecutor(1, env={"LOOCORE_INSTRUCTION_SET": "baseline"}) as pool:
        yield pool


QUIET = laws.GaussianLinear(5, noise=1e-9)


@pytest.mark.parametrize("risk", experiment.RISKS)
@pytest.mark.parametrize(
    ("model", "law", "loss"),
    [
        (OLS(), QUIET, None),
        (OLS(), QUIET, squared()),
        (OLS(), laws.GaussianLinear([5, 1], 1e9), squared()),
        (KernelRegression(1.0), laws.GaussianLinear(5, 1e9), None),
        (Mean(), laws.Normal(5, 1e-9), squared()),
        (KernelDensity(1e-9), laws.Normal(5, 1e-9), "log"),
    ],
)
def test_a_checkpoint_resumes_under_another_instruction_set(model, law, loss, risk, path, baseline_process):
    first = simulate(model, law, [12, 300], 2, loss=loss, risk=risk, rng=0, checkpoint=path)
    again = baseline_process.submit(simulate, model, law, [12, 300], 2, loss=loss, risk=risk, checkpoint=path)
    np.testing.assert_array_equal(again.result().errors, first.errors)


def test_rounding_is_told_from_a_changed_sampler_or_loss(path):
    def resume(sampler, loss):
        return simulate(OLS(), sampler, 50, 2, loss=loss, risk="monte-carlo", rng=0, checkpoint=path).errors

    first = resume(quiet_line(), squared())
    np.testing.assert_array_equal(resume(quiet_line(nudge=3e-16), squared()), first)
    for sampler, loss in [(quiet_line(1.01e-9), squared()), (quiet_line(), squared(1.01))]:
        with pytest.raises(ValueError, match="no longer repeats"):
            resume(sampler, loss)


def test_a_loss_that_changed_beyond_the_sample_is_noticed(path):
    def resume(cap):
        simulate(
            Mean(), laws.Normal(), 5, 2, loss=lambda y, p: np.minimum(abs(y - p), cap), rng=0, checkpoint=path
        )

    resume(3)
    with pytest.raises(ValueError, match="no longer repeats"):
        resume(4)


def test_a_journal_with_risks_from_a_coarser_quadrature_is_redone(path):
    def study(**options):
        return simulate(Mean(), laws.Normal(), 9, 4, loss=lambda y, p: 1.0 * (y > p), rng=0, **options)

    expected = study()
    journal = checkpoint.Checkpoint(path)
    list(journal.claim(expected.settings))
    journal.append(experiment.Piece(9, 0, expected.estimates[0, :2], 1.02 * expected.risks[0, :2]))
    journal.close()
    np.testing.assert_array_equal(study(checkpoint=path).risks, expected.risks)


def test_a_damaged_checkpoint_is_refused(interrupted):
    whole = interrupted.read_bytes()
    for place in range(0, len(whole), 7):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]):
            interrupted.write_bytes(damaged)
            with pytest.raises(ValueError, match="damaged"):
                run(Sampler(), interrupted)
            assert interrupted.read_bytes() == damaged


def test_a_last_record_that_claims_more_than_the_file_has_is_damage(interrupted):
    content = bytearray(interrupted.read_bytes())
    content[-44] += 4
    interrupted.write_bytes(content)
    with pytest.raises(ValueError, match="damaged") as refusal:
        run(Sampler(), interrupted)
    assert "delete" not in str(refusal.value)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        run(Sampler(), tmp_path / "absent" / "study.npz")


def test_a_journal_with_another_integral_in_its_monte_carlo_risks_is_redone(path):
    def study(**options):
        model = Tuned(KernelDensity(), grid=[0.3, 1.0])
        return simulate(model, laws.Normal(), 9, 3, risk="monte-carlo", rng=0, **options)

    expected = study()
    journal = checkpoint.Checkpoint(path)
    list(journal.claim({name: value for name, value in expected.settings.items() if name != "model_reprs"}))
    journal.append(experiment.Piece(9, 0, expected.estimates[0, :2], expected.risks[0, :2] + 0.01))
    journal.close()
    assert path.read_bytes().startswith(b"loocore checkpoint 1")
    np.testing.assert_array_equal(study(checkpoint=path).risks, expected.risks)
