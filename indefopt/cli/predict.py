"""indefopt predict."""

import sys
from typing import Any

import click

from indefopt.base.errors import InputError
from indefopt.cli import options
from indefopt.cli.console import note, show_json


@click.command()
@click.argument("model_file", metavar="MODEL", type=options.INPUT)
@options.data
@click.option(
    "--ids",
    type=options.INPUT,
    metavar="FILE",
    help="For pairs: the samples to predict, so that those without hits get a row.",
)
@click.option("--transpose", is_flag=True, help="Each column of the array is a new sample.")
@click.option("--scores", is_flag=True, help="Add the decision scores.")
@click.option("--probabilities", is_flag=True, help="Add a probability for each class.")
@options.config
@click.option("-o", "--output", metavar="FILE", help="The CSV file to write.")
@options.as_json
def predict(
    model_file: str,
    data: str,
    scores: bool,
    probabilities: bool,
    config: str | None,
    plugins: tuple[str, ...],
    output: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Label the samples in DATA, as CSV with the columns id,label."""
    import pandas as pd

    from indefopt.cli.recipe import load_config
    from indefopt.io import read_new, write_table
    from indefopt.learn.storage import load

    output = None if output == "-" else output
    options.require_writable(output, *load_config(config, plugins).plugins)
    model = load(model_file)
    if probabilities and not model.probability:
        raise InputError("The model has no probabilities. Fit it with --set probability=true.")
    dataset = read_new(data, model.metadata_.get("layout") or _layout(model), **reading)
    note(*dataset.notes)
    X = dataset.X
    if isinstance(X, pd.DataFrame) and model._lens.encoder:
        _note_new_categories(X, model._lens.encoder)
        X = X if hasattr(model, "feature_names_in_") else X.to_numpy()
    labels = model.predict(X)
    columns = {"id": range(len(labels)) if dataset.ids is None else dataset.ids, "label": labels}
    if scores:
        columns |= _by_class("score", model.decision_function(X), model.classes_)
    if probabilities:
        columns |= _by_class("probability", model.predict_proba(X), model.classes_)
    table = pd.DataFrame(columns)
    accuracy = None if dataset.y is None else float((labels == dataset.y).mean())
    if output or not as_json:
        write_table(table, output or sys.stdout)
    if as_json:
        show_json({"accuracy": accuracy, "predictions": table.to_dict("records")})
    if accuracy is not None:
        right = round(accuracy * len(labels))
        click.echo(f"Accuracy: {accuracy:.3f} ({right:,} of {len(labels):,})", err=True)


def _layout(model: Any) -> dict[str, Any]:
    """How to read new data for a model that was fitted in Python."""
    from indefopt.cli.recipe import kind_for

    width, encoder = getattr(model, "n_features_in_", None), model._lens.encoder
    names = [] if model._lens.names is None else model._lens.names.tolist()
    names = [] if names == list(range(len(names))) else list(map(str, names))
    return {
        "kind": kind_for(model.similarity_) or ("vectors" if width else "strings"),
        "width": width,
        "classes": model.classes_.tolist(),
        "ids" if model.similarity_.takes == "matrix" else "features": names,
        "text": encoder.text_columns if encoder else [],
    }


def _note_new_categories(frame: Any, encoder: Any) -> None:
    from indefopt.io.dataset import some

    for j, known in zip(encoder.text_columns, encoder.categories):
        if new := sorted(set(frame.iloc[:, j].fillna("")) - set(known)):
            note(f"in column {frame.columns[j]!r}, {some(new)} did not occur in training")


def _by_class(title: str, values: Any, classes: Any) -> dict[str, Any]:
    if values.ndim == 1:
        return {title: values}
    return {f"{title}_{label}": column for label, column in zip(classes, values.T)}
