"""From flags and a config file to a data set, and to the estimator that suits it."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import sparse

from indefopt.base.component import count
from indefopt.base.errors import InputError, unknown
from indefopt.cli.console import note
from indefopt.gram.similarity import Dissimilarity, Similarity
from indefopt.io import Dataset, read
from indefopt.io.config import Config, parse_settings, read_config
from indefopt.learn.base import Classifier
from indefopt.learn.estimator import IndefiniteSVC
from indefopt.learn.inputs import is_frame
from indefopt.learn.selection import PREFIX, IndefiniteSVCCV, default_methods
from indefopt.registry import installed, register

#: For each kind of data, the similarity to use: the first whose library is installed.
SIMILARITIES = {
    "vectors": ["rbf"],
    "strings": ["lcs", "string-kernel"],
    "series": ["dtw"],
    "similarity": ["precomputed"],
    "distance": ["distance"],
}
_COMMON = {field.name for field in fields(Classifier)} - {"backend", "backend_options"}
_OF_SEARCH = {"cv", "scoring"}


@dataclass
class Recipe:
    """A data set, and a config in which the similarity and the preprocessing are settled."""

    dataset: Dataset
    config: Config

    @classmethod
    def from_flags(
        cls, data: str, config: str | None, plugins: Iterable[str], settings: Any, **flags: Any
    ) -> "Recipe":
        """The flags that do not name a part of the model go to the reader."""
        parts = ("method", "backend", "coupling", "similarity", "preprocess")
        named = [f"{part}={value}" for part in parts if (value := flags.pop(part, None))]
        stated = parse_settings([*settings, *named])
        chosen = _overridden(load_config(config, [*plugins, *stated.plugins]), stated)
        if chosen.similarity and not flags["kind"]:
            flags["kind"] = kind_for(installed().make("similarity", chosen.similarity))
        dataset = read(data, **flags)
        note(*dataset.notes)
        recipe = cls(dataset, chosen)
        recipe._settle()
        return recipe

    def _settle(self) -> None:
        config, X, kind = self.config, self.dataset.X, self.dataset.kind
        guessed = config.similarity is None
        if guessed:
            names = SIMILARITIES[kind]
            usable = (n for n in names if not installed().make("similarity", n).unavailable())
            config.similarity = next(usable, names[0])
            note(f"the similarity is {config.similarity}, by the data's kind (see --similarity)")
        if config.parameters.get("preprocess") == "none":
            config.parameters["preprocess"] = None
        if "preprocess" in config.parameters or kind != "vectors":
            return
        if guessed and not sparse.issparse(X):
            config.parameters["preprocess"] = "standardize"
            note("features are standardised (change with --preprocess)")
        if is_frame(X) or np.isnan(X.min()):
            config.parameters.setdefault("preprocess", "encode")
            note("missing numbers get their column's mean, and text becomes 0/1 columns")

    def labels(self) -> Any:
        if self.dataset.y is None:
            raise InputError("The data has no labels. Give them with --labels or --label-column.")
        return self.dataset.y

    def similarity(self) -> Similarity:
        """The similarity, with the parameters that have one value."""
        own = self.config.parameters.get("similarity", {})
        similarity = installed().make("similarity", self.config.similarity)
        return similarity.set_params(**{name: _values(name, own[name])[0] for name in own})

    def estimator(self) -> Classifier:
        """One method, or a search if the method is open or a parameter has several values."""
        given, named = self.config.parameters, [m for m in self.config.method if m != "auto"]
        grid = {k: _values(k, v) for k, v in given.items() if k not in _COMMON | _OF_SEARCH}
        _require_switches([IndefiniteSVC(), self.similarity()], given | given.get("similarity", {}))
        methods = named or default_methods(self.dataset.X.shape[0], bool(given.get("landmarks")))
        for name in grid:
            _require_parameter(name, methods)
        if grid and not named:
            methods = [m for m in methods if grid.keys() & _parameters("method", [m])]
        _require_switches([installed().make("method", method) for method in methods], given)
        first = {name: values[0] for name, values in grid.items()}
        grid |= {PREFIX + k: _values(k, v) for k, v in given.get("similarity", {}).items()}
        search = {name: given[name] for name in _OF_SEARCH if name in given}
        if len(named) != 1 or any(len(values) > 1 for values in grid.values()):
            return IndefiniteSVCCV(
                methods, grid, complete_grid=len(named) != 1, **search, **self._common()
            )
        if search:
            raise InputError(
                f"{min(search)} is a parameter of a search, but the method and its parameters "
                "are fixed. For the accuracy on held-out folds, pass --cv."
            )
        formulation = installed().make("method", named[0]).set_params(**first)
        return IndefiniteSVC(formulation, **self._common())

    def _common(self) -> dict[str, Any]:
        config = self.config
        common = {k: v for k, v in config.parameters.items() if k in _COMMON}
        count("verbose", common.setdefault("verbose", 1), least=0)
        count("random_state", common.get("random_state", 0), least=0)
        own = common.pop("coupling", {})
        if config.coupling not in (None, "auto"):
            common["coupling"] = installed().make("coupling", config.coupling).set_params(**own)
        elif own:
            raise InputError(f"coupling.{min(own)} needs a coupling. Name one with --coupling.")
        if isinstance(weights := common.get("class_weight"), dict):  # Keys were read as text.
            classes = {str(label): label for label in self.dataset.layout.get("classes", ())}
            common["class_weight"] = {classes.get(k, k): weight for k, weight in weights.items()}
        for name, value in config.backend_options.items():
            if isinstance(value, dict):
                installed().make("backend", name)
        return common | {
            "similarity": self.similarity(),
            "backend": config.backend if config.backend[1:] else [*config.backend, "auto"][0],
            "backend_options": config.backend_options or None,
        }


def load_config(path: str | None, plugins: Iterable[str]) -> Config:
    """The config in a file, if one is named, with its plugins and `plugins` registered."""
    config = (read_config(path) if path else Config()).updated(Config(plugins=list(plugins)))
    for plugin in config.plugins:
        register(plugin)
    return config


def kind_for(similarity: Similarity) -> str | None:
    """The kind of data that a similarity takes, or None if that is open."""
    if similarity.takes == "matrix":
        return "distance" if isinstance(similarity, Dissimilarity) else "similarity"
    return None if similarity.takes == "objects" else similarity.takes


def _overridden(config: Config, flags: Config) -> Config:
    """Where a flag swaps the method or the similarity, the old one's own parameters go with it."""
    given = config.parameters
    swaps: dict[str, Any] = {
        "method": (config.method, flags.method, given),
        "similarity": ([config.similarity], [flags.similarity], given.get("similarity", {})),
    }
    for kind, (old, new, table) in swaps.items():
        if any(old) and any(new):
            for name in sorted(table.keys() & _parameters(kind, old) - _parameters(kind, new)):
                del table[name]
                note(f"the config's {name} is not a parameter of this {kind}, and is left out")
    return config.updated(flags)


def _parameters(kind: str, names: Iterable[Any]) -> set[str]:
    listed = [n for name in names for n in (default_methods(0) if name == "auto" else [name])]
    return {key for name in listed for key in installed().make(kind, name).get_params()}


def _require_parameter(name: str, methods: Iterable[str]) -> None:
    if name in (known := _parameters("method", methods)):
        return
    if owners := [m for m in installed().names("method") if name in _parameters("method", [m])]:
        raise InputError(
            f"{name} is not a parameter of {', '.join(methods)}. Choose a --method that has it: "
            f"{', '.join(owners)}."
        )
    of_similarities = _parameters("similarity", installed().names("similarity"))
    if name in of_similarities:
        raise InputError(f"Unknown parameter {name!r}. Did you mean 'similarity.{name}'?")
    raise unknown("parameter", name, known | _COMMON | _OF_SEARCH | {"backend_options"})


def _require_switches(owners: Iterable[Any], given: dict[str, Any]) -> None:
    """Refuse a word for a parameter that is true or false, since "no" would count as true."""
    for owner in owners:
        for name in (f.name for f in fields(owner) if isinstance(f.default, bool)):
            if not all(value in (True, False) for value in _values(name, given.get(name, True))):
                raise InputError(f"{name} must be true or false, not {given[name]!r}.")


def _values(name: str, value: Any) -> list[Any]:
    if value == []:
        raise InputError(f"{name} is an empty list. Give it at least one value.")
    return value if isinstance(value, list) else [value]
