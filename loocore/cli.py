"""The `loocore` command."""

import argparse
import itertools
import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from loocore import laws
from loocore.core.extras import require
from loocore.linear.ridge import OLS
from loocore.models import Model
from loocore.plots.study import plot_radii
from loocore.plots.tails import plot_tails
from loocore.smoothing.models import KernelDensity, KernelRegression
from loocore.stability import FoldStudy, fold_study
from loocore.studies import Study, Tails, files, load_study, simulate, simulate_tails
from loocore.studies.experiment import RISKS


class Setup(NamedTuple):
    title: str
    model: Model
    law: laws.Law
    loss: str


# Section 5 of "Concentration inequalities for leave-one-out cross-validation".
EXPERIMENTS = {
    "density": Setup("Kernel density", KernelDensity(0.1), laws.SineOfUniform(), "density"),
    "ols": Setup("Least squares", OLS(), laws.GaussianLinear(5), "absolute"),
    "kernel-regression": Setup(
        "Stabilized kernel regression", KernelRegression(200**-0.5, 0.01), laws.NoisySine(), "absolute"
    ),
}
SIZES, REPLICATIONS = range(10, 500, 10), 5000
TAILS_SIZE = 100


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        _study(options)
    except (ValueError, MemoryError, OSError, ModuleNotFoundError) as error:
        print(f"loocore: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="loocore", description="Exact leave-one-out cross-validation.")
    summary = "measure the error of leave-one-out by simulation, beside its bounds"
    study = parser.add_subparsers(dest="command", required=True).add_parser(
        "study", help=summary, description=summary
    )
    add = study.add_argument
    add(
        "--experiment",
        nargs="+",
        choices=[*EXPERIMENTS, "folds", "tails"],
        default=EXPERIMENTS,
        help="default: all but folds and tails",
    )
    add(
        "--sizes",
        nargs="+",
        type=count,
        metavar="N",
        help="default: 10 20 ... 490. folds takes the largest, or 360; tails too, or 100",
    )
    add("--replications", type=count, help=f"at each size (default: {REPLICATIONS}; for folds, 300)")
    add("--down-to", type=float, default=1e-12, metavar="P", help="for tails (default: %(default)s)")
    add("--seed", type=int, default=0, help="default: %(default)s")
    add(
        "--risk",
        choices=RISKS,
        default="exact",
        help="monte-carlo takes 10 n fresh points, as the paper does",
    )
    add("--output", type=Path, default=Path("loocore-study"), metavar="FOLDER", help="default: %(default)s")
    add(
        "--format", choices=["png", "svg", "pdf"], default="png", help="of the figures (default: %(default)s)"
    )
    add("--checkpoint", action="store_true", help="write results as they come, and resume from them")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, such as tcp://127.0.0.1:8786")
    return parser


def count(text: str) -> int:
    """A whole number, perhaps written as 1e6."""
    if not (value := float(text)).is_integer():
        raise ValueError(text)
    return int(value)


def _study(options: argparse.Namespace) -> None:
    options.output.mkdir(parents=True, exist_ok=True)
    _check_outputs(options)
    with ExitStack() as stack:
        executor = None
        if options.scheduler is not None:
            client = stack.enter_context(require("distributed", "dask").Client(options.scheduler))
            executor = client.get_executor()
        tails = _run_tails(options, executor) if "tails" in options.experiment else {}
        studies = {name: _run(name, options, executor) for name in EXPERIMENTS if name in options.experiment}
    folds = {"folds": _run_folds(options)} if "folds" in options.experiment else {}
    try:
        _draw(studies, folds, tails, options)
    except ModuleNotFoundError as error:
        print(f"Wrote the studies to {options.output}, but no figures: {error}")
    else:
        print(f"Wrote the studies and figures to {options.output}")


def _check_outputs(options: argparse.Namespace) -> None:
    """Before any work, which would be lost."""
    for name in options.experiment:
        results = f"{name}.npz" if name in EXPERIMENTS else f"{name}.txt"
        files.check_writable(options.output / results)
    for name in [*options.experiment, "radii"]:
        files.check_writable(options.output / f"{name}.{options.format}")


def _run(name: str, options: argparse.Namespace, executor: Any) -> Study:
    title, model, law, loss = EXPERIMENTS[name]
    path = options.output / f"{name}.npz"
    study = simulate(
        model,
        law,
        options.sizes or SIZES,
        REPLICATIONS if options.replications is None else options.replications,
        loss=loss,
        risk=options.risk,
        rng=options.seed,
        executor=executor,
        checkpoint=path if options.checkpoint else None,
    )
    if not options.checkpoint:
        with files.reserved(path, wait=True):
            if path.exists() and not _holds(path, study):
                _set_aside(path)
            study.save(path)
    print(f"== {title} ==\n{study.table(bounds=True, rows=10)}\n", flush=True)
    return study


def _holds(path: Path, study: Study) -> bool:
    try:
        return load_study(path).settings == study.settings
    except ValueError:  # as for an unfinished checkpoint
        return False


def _set_aside(path: Path) -> None:
    """Keep an earlier file under a new name. Copying leaves its link and permissions for the new one."""
    names = (path.with_suffix(f".{number}{path.suffix}") for number in itertools.count(1))
    kept = next(name for name in names if not os.path.lexists(name))
    shutil.copy2(path, kept)
    print(f"Kept the earlier {path} as {kept}")


def _run_folds(options: argparse.Namespace) -> FoldStudy:
    given = {"n": options.sizes and max(options.sizes), "replications": options.replications}
    study = fold_study(
        **{name: value for name, value in given.items() if value is not None}, rng=options.seed
    )
    _write_text(options.output / "folds.txt", f"{study}\n")
    print(f"== The number of folds ==\n{study}\n", flush=True)
    return study


def _run_tails(options: argparse.Namespace, executor: Any) -> dict[str, Tails]:
    if options.risk != "exact":
        raise ValueError("the tails experiment needs --risk exact")
    n, found = max(options.sizes or [TAILS_SIZE]), {}
    for title, model, law, loss in EXPERIMENTS.values():
        tails = simulate_tails(
            model, law, n, down_to=options.down_to, loss=loss, rng=options.seed, executor=executor
        )
        found[f"{title}\n{loss} loss, n = {n:,}"] = tails
        print(f"== {title}: far tails ==\n{tails}\n", flush=True)
    _write_text(options.output / "tails.txt", "\n".join(f"{tails}\n" for tails in found.values()))
    return found


def _write_text(path: Path, text: str) -> None:
    with files.reserved(path, wait=True):
        if path.exists() and path.read_bytes() != text.encode():
            _set_aside(path)
        with files.replacing(path) as file:
            file.write(text.encode())


def _draw(
    studies: dict[str, Study],
    folds: dict[str, FoldStudy],
    tails: dict[str, Tails],
    options: argparse.Namespace,
) -> None:
    pyplot = require("matplotlib.pyplot", "plot")
    pyplot.switch_backend("agg")
    figures = {name: study.plot() for name, study in (studies | folds).items()}
    if studies:
        figures["radii"] = plot_radii({EXPERIMENTS[name].title: study for name, study in studies.items()})
    if tails:
        figures["tails"] = plot_tails(tails)
    with pyplot.rc_context({"svg.fonttype": "none"}):  # text as text keeps a file small
        for name, figure in figures.items():
            figure.savefig(options.output / f"{name}.{options.format}", dpi=130)
            pyplot.close(figure)
