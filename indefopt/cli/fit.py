"""indefopt fit."""

from collections import Counter
from math import isnan
from typing import Any

import click

from indefopt.base.errors import InputError
from indefopt.cli import options
from indefopt.cli.console import note, show_json

FOLDS = 5


@click.command()
@options.training_data
@options.method
@click.option(
    "--cv",
    type=click.IntRange(min=0),
    metavar="K",
    help=f"Report the accuracy on K held-out folds; 0 skips it. {FOLDS} by default, but 0 for one "
    "method with fixed parameters, -o and no --groups.",
)
@click.option(
    "--groups",
    type=options.INPUT,
    metavar="FILE_OR_COLUMN",
    help="Samples of one group are never split across folds.",
)
@click.option("-o", "--output", metavar="MODEL", help="The model file to write.")
@options.as_json
def fit(cv: int | None, output: str | None, as_json: bool, **flags: Any) -> None:
    """Train a model on DATA.

    By default the method and its parameters are chosen by cross-validation, and the accuracy
    comes from folds that the choice did not see.
    """
    if cv == 1:
        raise InputError("--cv needs at least 2 folds, or 0 to skip cross-validation.")
    options.require_writable(output)
    from indefopt.cli.recipe import Recipe
    from indefopt.learn.selection import IndefiniteSVCCV
    from indefopt.learn.validation import cross_validate

    recipe = Recipe.from_flags(**flags)
    options.require_writable(output, *recipe.config.plugins)
    X, y, groups = recipe.dataset.X, recipe.labels(), recipe.dataset.groups
    model = recipe.estimator()
    searches = isinstance(model, IndefiniteSVCCV)
    if cv is None:
        cv = FOLDS if searches or groups is not None or not output else 0
    validation = None
    if cv:
        validation = cross_validate(model, X, y, cv, groups, refit=True)
        if groups is None and (lone := [str(c) for c, n in Counter(y).items() if n == 1]):
            note(f"a class of one sample is never held out: {', '.join(lone)}")
    else:
        model.fit(X, y, **({"groups": groups} if searches else {}))
    result = {
        "cv_accuracy": validation and validation.accuracy,
        "fold_accuracies": validation and validation.fold_accuracies,
        **_summary(model, recipe.config.method),
        "similarity": recipe.config.similarity,
        "model": output,
    }
    if output:
        _name_columns(model._lens, recipe.dataset.layout)
        model.save(output, metadata={"layout": recipe.dataset.layout})
    else:
        note("the model is not saved (name a file with -o)")
    if as_json:
        show_json(result)
    else:
        click.echo(_as_text(result))


def _name_columns(lens: Any, layout: dict[str, Any]) -> None:
    """Keep the names of the file's columns, so that in Python a DataFrame is matched by them."""
    import numpy as np

    names = layout.get("ids") or () if lens.similarity.takes == "matrix" else ()
    if not names and layout.get("names"):
        names = [layout["names"][column] for column in layout["data"]]
    if lens.names is None and len(names) == lens.width:
        lens.names = np.array(names, object)


def _summary(model: Any, methods: list[str]) -> dict[str, Any]:
    candidates = 1
    if hasattr(model, "cv_results_"):
        _note_failures(model.cv_results_)
        methods, candidates = [model.best_params_["formulation"]], len(model.cv_results_["params"])
        model = model.best_estimator_
    solutions = model.solutions_
    rejected = list(dict.fromkeys(why for s in solutions for why in s.rejected))
    if model.backend != "auto":
        note(*(f"the backend {why}" for why in rejected))
    return {
        "method": methods[0],
        "parameters": model.formulation.get_params() | solutions[0].parameters,
        "similarity_parameters": model.similarity_.get_params(),
        "preprocess": model.preprocess,
        "n_candidates": candidates,
        "n_samples": model.n_samples_,
        "classes": model.classes_,
        "n_support": len(model.support_),
        "status": ", ".join(sorted({s.status for s in solutions})),
        "backend": ", ".join(sorted({s.backend for s in solutions})),
        "rejected": rejected,
        "gap": max(s.gap for s in solutions),
        "objective": sum(s.objective for s in solutions),
    }


def _note_failures(results: dict[str, Any]) -> None:
    failed = [p for p, mean in zip(results["params"], results["mean_test_score"]) if isnan(mean)]
    if failed:
        method, *others = failed[0].items()
        flags = "".join(f" --set '{key.replace('__', '.')}={value}'" for key, value in others)
        note(
            f"{len(failed)} of {len(results['params'])} candidates could not be trained; to see "
            f"why, pass --method {method[1]}{flags}"
        )


def _as_text(result: dict[str, Any]) -> str:
    lines = {
        "Method": _with_parameters(result["method"], result["parameters"]),
        "Similarity": _with_parameters(result["similarity"], result["similarity_parameters"]),
        "Support": "{n_support:,} of {n_samples:,} samples, in {0} classes".format(
            len(result["classes"]), **result
        ),
        "Solver": "{backend}: {status}, relative gap {gap:.1e}".format(**result),
    }
    if result["n_candidates"] > 1:
        lines["Method"] += f", the best of {result['n_candidates']} candidates"
    if (folds := result["fold_accuracies"]) is not None:
        lines["Accuracy"] = (
            f"{result['cv_accuracy']:.3f} on {len(folds)} held-out folds "
            f"({min(folds):.3f} to {max(folds):.3f})"
        )
    if result["model"]:
        lines["Model"] = result["model"]
    return "\n".join(f"{title:<12}{text}" for title, text in lines.items())


def _with_parameters(name: str, parameters: dict[str, Any]) -> str:
    shown = [
        f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value!s:.30}"
        for key, value in parameters.items()
        if value is not None
    ]
    return f"{name} ({', '.join(shown)})" if shown else name
