"""The built-in backends. Each imports its library on first use."""

from indefopt.api import Backend, hookimpl
from indefopt_backends.highs import Highs
from indefopt_backends.native import Native


@hookimpl
def indefopt_backends() -> dict[str, type[Backend]]:
    return {"native": Native, "highs": Highs}
