"""Model files. They name plugins and never import them, so loading one runs no code."""

from contextlib import suppress
from copy import copy
from dataclasses import fields
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from indefopt.base.component import Component, count
from indefopt.base.errors import IndefoptError, InputError
from indefopt.learn import archive, named
from indefopt.learn.base import Classifier
from indefopt.learn.encoding import Encoder
from indefopt.learn.estimator import IndefiniteSVC
from indefopt.learn.machine import Machine
from indefopt.learn.source import Function, Lens, as_similarity
from indefopt.registry import installed
from indefopt.solve.solution import Solution

FORMAT = "indefopt model"
VERSION = 1

_ESTIMATORS: dict[str, type[Classifier]] = {
    estimator.__name__: estimator
    for estimator in (
        IndefiniteSVC, named.OneNormSVC, named.SpectrumSVC, named.KreinSVC,
        named.IKFD, named.RobustSVC, named.SVMCA,
    )
}  # fmt: skip
_PLUGINS = {
    "formulation": "method",
    "backend": "backend",
    "similarity": "similarity",
    "coupling": "coupling",
}
_ARRAYS = ("support", "coef", "intercept", "codes", "components", "slopes", "n_active")


class _Missing(InputError):
    """The file is sound, but the caller must supply a plugin."""


def save(model: Classifier, path: str | PathLike[str], metadata: dict[str, Any]) -> None:
    kind = next((c for c in type(model).__mro__ if c in _ESTIMATORS.values()), IndefiniteSVC)
    params = {f.name: getattr(model, f.name, f.default) for f in fields(kind)}
    described = {
        name: _described(_PLUGINS[name], params.pop(name)) for name in _PLUGINS if name in params
    }
    if not isinstance(params["random_state"], Integral):
        params["random_state"] = None
    machine, lens = model._machine, model._lens
    archive.write(
        path,
        {
            "format": FORMAT,
            "version": VERSION,
            "estimator": kind.__name__,
            "params": params,
            "plugins": described,
            "similarity": _described("similarity", lens.similarity),
            "coupling": _described("coupling", machine.coupling),
            "encoder": lens.encoder and vars(lens.encoder),
            "width": lens.width,
            "names": lens.names,
            "reordered": lens.reordered,
            "samples": model._samples,
            "classes": model.classes_,
            "n_samples": model.n_samples_,
            "machine": {name: getattr(machine, name) for name in _ARRAYS},
            "solutions": [
                {f.name: getattr(s, f.name) for f in fields(s) if f.repr} for s in machine.solutions
            ],
            "metadata": metadata,
        },
    )


def load(path: str | PathLike[str], similarity: Any = None, coupling: Any = None) -> Any:
    """The classifier that `save` wrote.

    A file holds no code. If the model's similarity was a function, or its similarity or coupling
    an object that no plugin registers, pass it again.
    """
    try:
        stored = archive.read(path)
        if stored["format"] != FORMAT:
            raise ValueError("it is another program's archive")
        if stored["version"] > VERSION:
            raise _Missing(
                f"{path} has model format {stored['version']}, and this release reads up to "
                f"{VERSION}. Upgrade indefopt."
            )
        return _restored(stored, similarity, coupling)
    except _Missing:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:
        raise InputError(
            f"{path} is damaged, or is not an indefopt model file ({type(error).__name__}: "
            f"{error!s:.200}). Copy it again, or fit the model again."
        ) from error


def _described(kind: str, value: Any) -> Any:
    """A name as it is; a plugin object as its registered name, if any, and its parameters."""
    if isinstance(value, list | tuple):
        return [_described(kind, item) for item in value]
    if isinstance(value, str):
        return value
    if isinstance(value, Function) or not isinstance(value, Component):
        return {"name": None, "class": "function", "params": {}}
    params = {k: v for k, v in value.get_params().items() if not callable(v)}
    return {
        "name": installed().name_of(kind, value),
        "class": type(value).__name__,
        "params": params,
    }


def _plugin(kind: str, described: Any, given: Any = None) -> Any:
    if not isinstance(described, dict):
        return (
            [_plugin(kind, item) for item in described]
            if isinstance(described, list)
            else described
        )
    name, title = described["name"], described["class"]
    if given is None and name not in installed().names(kind):
        remedy = f"Pass it again: load(path, {kind}=...)."
        if name is not None:
            remedy = f"Install the plugin {name!r}, or name its file with --plugin. Or: {remedy}"
        raise _Missing(
            f"The model's {kind} ({title}) is code, which model files do not hold. {remedy}"
        )
    if given is None:
        return installed().make(kind, name).set_params(**described["params"])
    plugin = as_similarity(given) if kind == "similarity" else installed().make(kind, given)
    if title != ("function" if isinstance(plugin, Function) else type(plugin).__name__):
        raise _Missing(
            f"The model was trained with the {kind} {title}, not {given!r}. Pass that one."
        )
    return copy(plugin).set_params(**described["params"])


def _restored(stored: dict[str, Any], similarity: Any, coupling: Any) -> Classifier:
    encoder = None if stored["encoder"] is None else Encoder(**stored["encoder"])
    lens = Lens(
        _plugin("similarity", stored["similarity"], similarity),
        encoder,
        stored["width"],
        stored["names"],
        bool(stored["reordered"]),
    )
    machine = Machine(
        coupling=_plugin("coupling", stored["coupling"], coupling),
        solutions=[Solution(**solution) for solution in stored["solutions"]],
        **stored["machine"],
    )
    _require_consistent(machine, lens, stored["samples"], stored["classes"])
    params, given = stored["params"], {"similarity": similarity, "coupling": coupling}
    for name, described in stored["plugins"].items():
        # Only a refit needs these, so one that is not installed here is kept as a name.
        params[name] = given.get(name) or (
            described.get("name") or described["class"]
            if isinstance(described, dict)
            else described
        )
        with suppress(IndefoptError):
            params[name] = given.get(name) or _plugin(_PLUGINS[name], described)
    model = _ESTIMATORS[stored["estimator"]](**params)
    model._adopt(machine, lens, stored["samples"], stored["classes"], stored["n_samples"])
    model.metadata_ = dict(stored["metadata"])
    return model


def _require_consistent(machine: Machine, lens: Lens, samples: Any, classes: Any) -> None:
    """Compiled loops trust shapes and indices, so those from a file are checked first."""
    support, problems = machine.support, len(machine.intercept)
    shapes = [
        (support, (len(support),)),
        (machine.intercept, (problems,)),
        (machine.coef, (problems, len(support))),
        (machine.codes, (problems, len(classes))),
    ]
    if machine.slopes is not None:
        shapes.append((machine.slopes, (2, problems)))
    if machine.components is not None:
        shapes.append((machine.components, (len(support), machine.components.shape[1])))
    if lens.width is not None:
        count("width", lens.width)
    if lens.similarity.takes == "matrix":
        sound = bool(((support >= 0) & (support < (lens.width or 0))).all())
    else:
        sound = samples.shape[0] == len(support)
        if len(support):
            lens.similarity.prepare(samples)
    sound = sound and support.dtype.kind == "i" and classes.ndim == 1 and problems > 0
    if not (sound and all(a.shape == shape and np.isfinite(a).all() for a, shape in shapes)):
        raise ValueError("its arrays do not fit together")
