"""Real quadratic programs by OSQP, without its habits of printing and of swallowing Ctrl-C."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import osqp
from scipy import sparse

from sparsebeam_cli.datatypes import Real


class QuadraticSolution(NamedTuple):
    x: Real
    multipliers: Real  # of the constraints: positive at an upper bound, negative at a lower one
    iterations: int


class _SelectiveOutput:
    """Standard output for all threads but those that are solving."""

    def __init__(self) -> None:
        self.stream: Any = None
        self.solving: set[int] = set()
        self.lock = threading.Lock()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() in self.solving else self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


_output = _SelectiveOutput()


@contextmanager
def _silenced() -> Iterator[None]:
    """`redirect_stdout` would swallow other threads' text, and two of them never restore it."""
    with _output.lock:
        if sys.stdout is not _output:
            _output.stream, sys.stdout = sys.stdout, _output
        _output.solving.add(threading.get_ident())
    try:
        yield
    finally:
        with _output.lock:
            _output.solving.discard(threading.get_ident())
            if not _output.solving and sys.stdout is _output:
                sys.stdout = _output.stream


def solve_quadratic(
    hessian: Any,
    linear: Real,
    constraints: Any,
    lower: Real,
    upper: Real,
    accuracy: float = 1e-8,
    max_iterations: int = 20_000,
    start: QuadraticSolution | None = None,
    rho: float | None = None,
) -> QuadraticSolution:
    """Minimise x^T hessian x / 2 + linear^T x with lower <= constraints x <= upper.

    `accuracy` is also an absolute bound, so scale the data to order 1. OSQP's "solved" is no
    certificate: judge the result by its duality gap. A given `rho` turns OSQP's own tuning off.
    """
    tuning = {"rho": rho, "adaptive_rho": False, "scaling": 0} if rho else {}
    solver = osqp.OSQP()
    with _silenced():  # it prints despite verbose=False
        solver.setup(
            sparse.csc_matrix(sparse.triu(hessian)),
            linear,
            sparse.csc_matrix(constraints),
            lower,
            upper,
            eps_abs=accuracy,
            eps_rel=accuracy,
            max_iter=max_iterations,
            polishing=True,
            verbose=False,
            **tuning,
        )
        if start:
            solver.warm_start(start.x, start.multipliers)
        result = solver.solve(raise_error=False)
    if result.info.status == "interrupted":
        raise KeyboardInterrupt
    return QuadraticSolution(np.nan_to_num(result.x), np.nan_to_num(result.y), result.info.iter)
