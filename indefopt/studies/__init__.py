"""Studies: solvers and methods compared from one TOML file."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from indefopt.studies.runner import run_study

__all__ = ["run_study"]


def __getattr__(name: str) -> Any:
    """`run_study` loads on first use, so that a worker process imports only what its job needs."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from indefopt.studies.runner import run_study

    return run_study
