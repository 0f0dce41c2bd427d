"""Sparse and Bayesian acoustic source localization."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sparsebeam_cli.errors import InputError, SparsebeamError
from sparsebeam_cli.version import __version__

if TYPE_CHECKING:
    from sparsebeam_cli.api import localize, solve
    from sparsebeam_cli.datatypes import Estimate
    from sparsebeam_cli.estimators.options import Options
    from sparsebeam_cli.estimators.registry import Method
    from sparsebeam_cli.io.memory import GivenSpectra as Spectra
    from sparsebeam_cli.pipeline.live import iter_frames
    from sparsebeam_cli.views.result import Result, load_result

__all__ = [
    "Estimate",
    "InputError",
    "Method",
    "Options",
    "Result",
    "SparsebeamError",
    "Spectra",
    "__version__",
    "iter_frames",
    "load_result",
    "localize",
    "solve",
]

# Loaded on first use, so that the command starts without NumPy.
_HOMES = {
    "Estimate": "datatypes:Estimate",
    "Method": "estimators.registry:Method",
    "Options": "estimators.options:Options",
    "Result": "views.result:Result",
    "Spectra": "io.memory:GivenSpectra",
    "iter_frames": "pipeline.live:iter_frames",
    "load_result": "views.result:load_result",
    "localize": "api:localize",
    "solve": "api:solve",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, attribute = _HOMES[name].partition(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)


def __dir__() -> list[str]:
    return __all__
