"""What formulations, backends, similarities and couplings have in common."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from importlib import import_module
from importlib.util import find_spec
from math import inf, isfinite
from numbers import Integral, Real
from types import ModuleType
from typing import Any, ClassVar, Self

from indefopt.base.errors import InputError, MissingDependency, unknown


@dataclass(frozen=True)
class Requirement:
    """An optional library, and the extra of indefopt that installs it."""

    module: str
    extra: str | None = None

    def missing(self) -> str | None:
        """What to install, or None if the library is there. Imports nothing."""
        package = self.module.partition(".")[0]
        if find_spec(package) is not None:
            return None
        if self.extra is None:
            return f"needs {package}, which is not installed"
        return (
            f"needs {package}: install the extra indefopt[{self.extra}] "
            f'(in a clone, pip install ".[{self.extra}]")'
        )

    def load(self) -> ModuleType:
        try:
            return import_module(self.module)
        except ImportError as error:
            cause = self.missing() or f"needs {self.module}, which fails to import: {error}"
            raise MissingDependency(f"This {cause}.") from error


@dataclass
class Component:
    """A plugin. Its dataclass fields are its parameters, as scikit-learn and config see them."""

    requires: ClassVar[Requirement | None] = None

    def unavailable(self) -> str | None:
        """Why this plugin cannot run here, or None if it can."""
        return self.requires.missing() if self.requires else None

    def summary(self) -> str:
        """One line for `indefopt plugins`."""
        return (self.__doc__ or "").strip().partition("\n")[0]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.init}

    def set_params(self, **params: Any) -> Self:
        known = self.get_params()
        for name, value in params.items():
            if name not in known:
                raise unknown(f"{type(self).__name__} parameter", name, known)
            setattr(self, name, value)
        return self


def positive(name: str, value: Any, *, infinite: bool = False) -> float:
    """`value` as a float, if it is a number above zero."""
    if not _is_number(value) or not value > 0 or (value == inf and not infinite):
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def finite(name: str, value: Any) -> float:
    """`value` as a float, if it is a finite number."""
    if not _is_number(value) or not isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def count(name: str, value: Any, least: int = 1) -> int:
    """`value` as an int, if it is a whole number from `least` up."""
    if not _is_number(value) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
    return int(value)


def switch(name: str, value: Any) -> bool:
    """`value` as a bool. The text "false" is true to Python, so it is refused."""
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def one_of(name: str, value: Any, choices: Iterable[str]) -> str:
    """`value`, if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise unknown(name, value, choices)
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
