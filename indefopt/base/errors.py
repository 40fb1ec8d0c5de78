"""The errors that indefopt raises. Each says what was found, what was needed and what to do."""

from collections.abc import Iterable
from difflib import get_close_matches


class IndefoptError(Exception):
    """The base of every error that indefopt raises on purpose."""


class InputError(IndefoptError, ValueError):
    """The data, a parameter or a file cannot be used."""


class SolverError(IndefoptError, RuntimeError):
    """No backend gave an answer that passed the check."""


class MissingDependency(IndefoptError, ImportError):
    """An optional library is needed and not installed."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`: the nearest one, then all of them."""
    names = sorted(known)
    by_case = {known_name.lower(): known_name for known_name in names}
    nearest = get_close_matches(str(name).lower(), by_case, n=1)
    hint = f" Did you mean {by_case[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Known: {', '.join(names) or 'none'}.")
