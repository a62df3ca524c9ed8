import os
import runpy
import sys

import numpy as np
import pytest

from loocore import OLS, cli, laws, load_study, simulate
from loocore.cli import main

SMALL = ["study", "--sizes", "20", "1e2", "--replications", "50"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_three_experiments_give_tables_studies_and_figures(tmp_path, capsys):
    assert main(SMALL) == 0
    names = ["density", "ols", "kernel-regression"]
    expected = {f"{name}.{kind}" for name in names for kind in ("npz", "png")} | {"radii.png"}
    assert {path.name for path in (tmp_path / "loocore-study").iterdir()} == expected
    assert capsys.readouterr().out.count("best radius  paper radius") == 3


def test_options_reach_the_study_and_a_scheduler(tmp_path, monkeypatch, capsys):
    from distributed import LocalCluster

    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    options = [
        "--experiment",
        "ols",
        "--seed",
        "4",
        "--risk",
        "monte-carlo",
        "--output",
        "out",
        "--checkpoint",
        "--scheduler",
    ]
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert main([*SMALL, *options, cluster.scheduler_address]) == 0
        assert cluster.scheduler.n_tasks > 0
    local = simulate(OLS(), laws.GaussianLinear(5), [20, 100], 50, loss="absolute", risk="monte-carlo", rng=4)
    np.testing.assert_array_equal(load_study("out/ols.npz").errors, local.errors)
    assert "no figures: matplotlib.pyplot is not installed" in capsys.readouterr().out


def test_the_folds_experiment(tmp_path, capsys):
    assert (
        main(
            [
                "study",
                "--experiment",
                "folds",
                "--sizes",
                "60",
                "--replications",
                "3",
                "--format",
                "svg",
                "--output",
                ".",
            ]
        )
        == 0
    )
    assert "n = 60, 3 data sets" in capsys.readouterr().out
    assert {path.name for path in tmp_path.iterdir()} == {"folds.txt", "folds.svg"}


def test_an_error_is_one_line(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["loocore", "study", "--sizes", "1"])
    with pytest.raises(SystemExit) as stop:
        runpy.run_module("loocore", run_name="__main__")
    assert stop.value.code == 1
    assert capsys.readouterr().err.startswith("loocore: each of sizes must be")


def test_an_earlier_study_is_never_overwritten(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    folder = tmp_path / "loocore-study"
    folder.mkdir()
    (folder / "ols.npz").write_bytes(unfinished := b"loocore checkpoint 1\n...")
    for seed in "112":
        assert main([*SMALL, "--experiment", "ols", "--seed", seed]) == 0
    assert {path.name for path in folder.iterdir()} == {"ols.npz", "ols.1.npz", "ols.2.npz"}
    assert (folder / "ols.1.npz").read_bytes() == unfinished
    assert [load_study(folder / name).seed for name in ("ols.2.npz", "ols.npz")] == [1, 2]


def test_earlier_results_for_folds_are_kept(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    (tmp_path / "folds.txt").write_text("earlier")
    for _ in range(2):
        assert (
            main(["study", "--experiment", "folds", "--sizes", "60", "--replications", "3", "--output", "."])
            == 0
        )
    assert {path.name for path in tmp_path.iterdir()} == {"folds.txt", "folds.1.txt"}
    assert (tmp_path / "folds.1.txt").read_text() == "earlier"


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_setting_a_study_aside_keeps_its_link_and_mode(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    real, link, kept = (tmp_path / name for name in ("real.npz", "ols.npz", "ols.1.npz"))
    real.touch(0o600)
    link.symlink_to(real)
    assert main([*SMALL, "--experiment", "ols", "--output", "."]) == 0
    assert link.is_symlink() and load_study(real).seed == 0 and kept.read_bytes() == b""
    assert [path.stat().st_mode & 0o777 for path in (real, kept)] == [0o600, 0o600]


@pytest.mark.parametrize("blocked", [None, "kernel-regression.npz", "folds.txt", "radii.png"])
def test_unwritable_output_fails_before_any_work(blocked, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cli, "simulate", lambda *_, **__: pytest.fail("the study started"))
    if blocked is None:
        monkeypatch.setattr(os, "access", lambda *_: False)
    else:
        (tmp_path / blocked).mkdir()
    assert main([*SMALL, "--experiment", "ols", "kernel-regression", "folds", "--output", "."]) == 1
    assert (blocked or "is read-only") in capsys.readouterr().err


def test_the_tails_experiment(tmp_path, capsys):
    assert main(["study", "--experiment", "tails", "--sizes", "12", "--down-to", "0.4", "--output", "."]) == 0
    assert {path.name for path in tmp_path.iterdir()} == {"tails.txt", "tails.png"}
    assert (tmp_path / "tails.txt").read_text().count("n = 12") == 3
    assert capsys.readouterr().out.count("far tails") == 3
