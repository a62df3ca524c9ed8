"""Saved studies: an .npz without pickle. docs/studies.md specifies it, and old versions stay readable."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from loocore import laws
from loocore.core import printing
from loocore.core.types import Floats
from loocore.linear.mean import Mean
from loocore.linear.ridge import OLS, Ridge
from loocore.linear.stabilized import StabilizedOLS
from loocore.loess.model import Loess
from loocore.smoothing.models import KernelDensity, KernelRegression
from loocore.studies import files
from loocore.studies.experiment import RISKS, Experiments, experiments_of, is_sequence
from loocore.wrappers.truncated import Truncated
from loocore.wrappers.tuned import Tuned

FORMAT = "loocore study"
VERSION = 2

Settings = dict[str, Any]

_SHOWN = 4  # entries of a list in a title
_LAWS = (laws.Normal, laws.Uniform, laws.SineOfUniform, laws.GaussianLinear, laws.NoisySine)
_MODELS = (Mean, OLS, Ridge, StabilizedOLS, KernelDensity, KernelRegression, Loess, Truncated)
_BUILT_IN = {kind.__name__: kind for kind in (*_MODELS, *_LAWS)}


class Stored(NamedTuple):
    settings: Settings
    estimates: Floats
    risks: Floats


def settings_of(given: Any, experiments: Experiments, replications: int) -> Settings:
    """`given` is the model, or the function of n that made each experiment's."""
    experiment = next(iter(experiments.values()))
    settings = {
        "model": describe(given),
        "law": describe(experiment.law),
        "loss": describe(experiment.loss) if callable(experiment.loss) else experiment.scoring.name,
        "risk": experiment.risk,
        "seed": str(experiment.seed),  # too long for the JSON numbers of most languages
        "sizes": list(experiments),
        "replications": replications,
    }
    models = [one.model for one in experiments.values()] if is_sequence(given) else [given]
    if (folds := experiment.folds) is not None:
        settings["folds"] = folds if isinstance(folds, int) else {"name": _stable_repr(folds)}
    if is_sequence(given):
        settings["models"] = list(map(describe, models))
    if any(model.form() is None for model in models):  # `describe` may give only a name
        settings["model_reprs"] = list(map(_stable_repr, models))
    return settings


def version_of(settings: Settings) -> int:
    """The oldest version of either format that holds them. Version 2 only adds these keys."""
    return 2 if settings.keys() & {"folds", "models", "model_reprs"} else 1


def rebuilt_experiments(settings: Settings) -> Experiments | None:
    """None if the study used a function or class of the user's, which a file does not hold."""
    sizes = settings["sizes"]
    try:
        law, loss, folds = (_rebuild(settings.get(name)) for name in ("law", "loss", "folds"))
        if "models" in settings:
            models = dict(zip(sizes, map(_rebuild, settings["models"]), strict=True))
        else:
            models = dict.fromkeys(sizes, _rebuild(settings["model"]))
    except KeyError:
        return None
    return experiments_of(models, law, loss, settings["risk"], int(settings["seed"]), folds)


def title(settings: Settings) -> str:
    """It names the models of the least and the greatest size, if they differ."""
    sizes, models = settings["sizes"], settings.get("models", [settings["model"]])
    ends = [sizes.index(min(sizes)), sizes.index(max(sizes))] if "models" in settings else [0]
    names = (
        printing.shortened(settings["model_reprs"][end])
        if "model_reprs" in settings
        else label(models[end], brief=True)
        for end in ends
    )
    law, loss = label(settings["law"], brief=True), label(settings["loss"])
    return f"{' to '.join(dict.fromkeys(names))} on {law}, {loss} loss"


def differences(stored: Settings, given: Settings) -> list[str]:
    """Files of version 1 have no reprs to compare."""
    names = [name for name in given | stored if name != "model_reprs" or name in stored]
    return [
        f"{name} {label(stored.get(name))}, not {label(given.get(name))}"
        for name in names
        if stored.get(name) != given.get(name)
    ]


def _stable_repr(value: Any) -> str:
    """Without addresses, which differ from one process to the next."""
    return re.sub(r" at 0x[0-9A-Fa-f]+", "", printing.on_one_line(value))


def label(description: Any, *, brief: bool = False) -> str:
    """A setting as one would type it. `brief` rounds numbers and cuts long lists short."""
    if brief and isinstance(description, float):
        return f"{description:.4g}"
    if brief and isinstance(description, list):
        rest = f", ... ({len(description)} in all)" if len(description) > _SHOWN else ""
        return f"[{', '.join(label(item, brief=True) for item in description[:_SHOWN])}{rest}]"
    if isinstance(description, list) and any(isinstance(item, dict) for item in description):
        return f"[{', '.join(map(label, description))}]"
    if not isinstance(description, dict):
        return str(description)
    if "parameters" not in description:
        return description["name"]
    parameters = description["parameters"].items()
    given = (f"{name}={label(value, brief=brief)}" for name, value in parameters if value not in (None, []))
    return f"{description['name']}({', '.join(given)})"


def _is_unused_option(model: Any, field: dataclasses.Field[Any]) -> bool:
    """Files from before the option lack it, and their settings must still match."""
    return field.kw_only is True and not field.repr and getattr(model, field.name) is field.default


def describe(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return [describe(item) for item in value]
    if callable(value) or not dataclasses.is_dataclass(value):
        return {"name": getattr(value, "__name__", type(value).__name__)}
    fields = [field for field in dataclasses.fields(value) if not _is_unused_option(value, field)]
    parameters = {field.name: describe(getattr(value, field.name)) for field in fields}
    return {"name": type(value).__name__, "parameters": parameters}


def _rebuild(description: Any) -> Any:
    if isinstance(description, list):
        return [_rebuild(item) for item in description]
    if not isinstance(description, dict):
        return description
    parameters = {name: _rebuild(value) for name, value in description["parameters"].items()}
    if description["name"] == Tuned.__name__:
        return Tuned(parameters["model"], **dict(parameters["options"]))
    return _BUILT_IN[description["name"]](**parameters)


def write(path: Path, stored: Stored) -> None:
    with files.replacing(path) as file:
        np.savez(
            file,
            format=FORMAT,
            version=version_of(stored.settings),
            settings=json.dumps(stored.settings),
            estimates=stored.estimates,
            risks=stored.risks,
        )


def read(path: Path) -> Stored:
    with path.open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            if archive["format"].item() != FORMAT:
                raise ValueError("it has another format")
            if (version := int(archive["version"].item())) <= VERSION:
                return _checked(
                    json.loads(archive["settings"].item()), archive["estimates"], archive["risks"]
                )
        except MemoryError:
            raise
        except Exception as error:  # zipfile, zlib, NumPy and json each have their own
            raise ValueError(f"{path} is damaged, or is not a saved study: {error}") from None
    raise ValueError(
        f"{path} has version {version} of the format and this loocore reads up to {VERSION}; upgrade"
    )


def _checked(settings: Settings, estimates: Floats, risks: Floats) -> Stored:
    sizes, shape = settings["sizes"], (len(settings["sizes"]), settings["replications"])
    for values in (estimates, risks):
        if (
            values.shape != shape
            or values.dtype.kind != "f"
            or not (values.size and np.isfinite(values).all())
        ):
            raise ValueError(f"its results are not finite arrays of shape {shape}")
    if not all(isinstance(n, int) and n >= 2 for n in sizes) or settings["risk"] not in RISKS:
        raise ValueError("its settings are out of range")
    _ = int(settings["seed"]), title(settings)
    return Stored(settings, estimates.astype(np.float64, copy=False), risks.astype(np.float64, copy=False))
