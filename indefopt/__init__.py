"""Support vector machines on similarities that are not valid kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from indefopt.base.startup import starting_up

if TYPE_CHECKING:
    from indefopt.base.errors import IndefoptError as IndefoptError
    from indefopt.base.errors import InputError as InputError
    from indefopt.base.errors import MissingDependency as MissingDependency
    from indefopt.base.errors import SolverError as SolverError
    from indefopt.learn.diagnosis import diagnose as diagnose
    from indefopt.learn.methods import IndefiniteSVC as IndefiniteSVC
    from indefopt.learn.methods import IndefiniteSVR as IndefiniteSVR
    from indefopt.learn.named import IKFD as IKFD
    from indefopt.learn.named import SVMCA as SVMCA
    from indefopt.learn.named import KreinRidge as KreinRidge
    from indefopt.learn.named import KreinRidgeClassifier as KreinRidgeClassifier
    from indefopt.learn.named import KreinSVC as KreinSVC
    from indefopt.learn.named import OneNormSVC as OneNormSVC
    from indefopt.learn.named import OneNormSVR as OneNormSVR
    from indefopt.learn.named import RobustSVC as RobustSVC
    from indefopt.learn.named import SpectrumSVC as SpectrumSVC
    from indefopt.learn.named import SpectrumSVR as SpectrumSVR
    from indefopt.learn.selection import IndefiniteSVCCV as IndefiniteSVCCV
    from indefopt.learn.selection import IndefiniteSVRCV as IndefiniteSVRCV
    from indefopt.learn.storage import load as load
    from indefopt.learn.transformer import SpectrumTransformer as SpectrumTransformer
    from indefopt.learn.validation import cross_validate as cross_validate

# Names load on first use, so that `indefopt --help` imports no numerical library.
_HOMES = {
    "IKFD": "learn.named",
    "IndefiniteSVC": "learn.methods",
    "IndefiniteSVCCV": "learn.selection",
    "IndefiniteSVR": "learn.methods",
    "IndefiniteSVRCV": "learn.selection",
    "IndefoptError": "base.errors",
    "InputError": "base.errors",
    "KreinRidge": "learn.named",
    "KreinRidgeClassifier": "learn.named",
    "KreinSVC": "learn.named",
    "MissingDependency": "base.errors",
    "OneNormSVC": "learn.named",
    "OneNormSVR": "learn.named",
    "RobustSVC": "learn.named",
    "SVMCA": "learn.named",
    "SolverError": "base.errors",
    "SpectrumSVC": "learn.named",
    "SpectrumSVR": "learn.named",
    "SpectrumTransformer": "learn.transformer",
    "cross_validate": "learn.validation",
    "diagnose": "learn.diagnosis",
    "load": "learn.storage",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("indefopt")
    if name not in _HOMES:
        raise AttributeError(f"module 'indefopt' has no attribute {name!r}")
    # It is kept, since starting up at every use would keep garbage from being collected.
    globals()[name] = getattr(starting_up(import_module, f"indefopt.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
