"""Sparse and Bayesian acoustic source localization."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sparsebeam_cli.errors import InputError, SparsebeamError
from sparsebeam_cli.version import __version__

if TYPE_CHECKING:
    from sparsebeam_cli.api import localize
    from sparsebeam_cli.io.results import Result, load_result
    from sparsebeam_cli.pipeline.live import iter_frames

__all__ = [
    "InputError",
    "Result",
    "SparsebeamError",
    "__version__",
    "iter_frames",
    "load_result",
    "localize",
]

# Loaded on first use, so that the command starts without NumPy.
_HOMES = {"localize": "api", "load_result": "io.results", "Result": "io.results"}
_HOMES["iter_frames"] = "pipeline.live"


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
