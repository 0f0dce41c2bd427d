"""How inner loops are compiled: cached on disk, and announced when the compiler really runs."""

import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    # Sums may be reordered, so that they use vector units. NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "no_cfunc_wrapper": True,
    "nogil": True,  # the progress bars are drawn by a thread
}
_INNER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """For what only compiled code calls, and so needs neither a wrapper nor a cache of its own."""
    return numba.njit(**_INNER_OPTIONS)(function)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use. Each new combination of argument types compiles again."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the install nor the user's cache folder can be written
        return numba.njit(**_OPTIONS)(function)


class _Announcer(event.Listener):
    announced = False

    def on_start(self, started: event.Event) -> None:
        if not self.announced and started.data["dispatcher"].__module__.startswith(__package__):
            self.announced = True
            logging.getLogger("sparsebeam").info(
                "Compiling the solver for this machine, which takes some seconds the first time."
            )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
