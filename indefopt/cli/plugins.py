"""indefopt plugins."""

from contextlib import suppress
from itertools import groupby
from typing import Any

import click

from indefopt.base.errors import InputError
from indefopt.cli import options
from indefopt.cli.console import show_json


@click.command()
@options.config
@options.as_json
def plugins(config: str | None, plugins: tuple[str, ...], as_json: bool) -> None:
    """List what is installed, missing or broken."""
    from indefopt.io.config import read_config
    from indefopt.registry import KINDS, installed

    registry = installed()
    for plugin in [*(read_config(config).plugins if config else ()), *plugins]:
        with suppress(InputError):  # The registry keeps the cause.
            registry.add(plugin)
    found = [_described(entry) for kind in KINDS for entry in registry.entries(kind)]
    if as_json:
        show_json({"plugins": found, "broken": registry.broken})
        return
    width = max(len(entry["name"]) for entry in found)
    for kind, entries in groupby(found, lambda entry: entry["kind"]):
        click.secho(kind.capitalize(), bold=True)
        for entry in entries:
            text = f"unavailable: {why}" if (why := entry["unavailable"]) else entry["summary"]
            click.echo(f"  {entry['name']:<{width}}  {text}")
    if registry.broken:
        click.secho("Broken", bold=True)
    for origin, cause in registry.broken.items():
        click.echo(f"  {origin}  {cause}")


def _described(entry: Any) -> dict[str, Any]:
    known = {"kind": entry.kind, "name": entry.name, "origin": entry.origin}
    try:
        plugin = entry.make()
        summary, parameters, cause = plugin.summary(), plugin.get_params(), plugin.unavailable()
    except Exception as error:
        summary, parameters, cause = "", {}, f"{type(error).__name__}: {error}"
    return known | {"summary": summary, "parameters": parameters, "unavailable": cause}
