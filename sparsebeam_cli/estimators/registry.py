"""Every method. Rows are strings, so listing them imports no numerics.

A method is `function(problem, options) -> list[Estimate]`, one estimate for each bin.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from sparsebeam_cli.errors import SparsebeamError
from sparsebeam_cli.solvers.activity import count_bins

if TYPE_CHECKING:
    from sparsebeam_cli.datatypes import Estimate, MapKind
    from sparsebeam_cli.estimators.options import Options
    from sparsebeam_cli.problem import Problem


class Method(NamedTuple):
    """Where a method's function and its `Options` stand, and what kind of map it makes."""

    module: str
    function_name: str
    options_name: str
    kind: "MapKind"
    amplitudes: bool = False  # it estimates complex source amplitudes
    background: Literal["subtracted", "fitted", "refused"] = "subtracted"  # `input.background`
    package: str = ""  # another one that brings it, with its version

    @property
    def function(self) -> Callable[["Problem", Any], list["Estimate"]]:
        return getattr(import_module(self.module, __package__), self.function_name)

    @property
    def options(self) -> type["Options"]:
        return getattr(import_module(self.module, __package__), self.options_name)

    def estimate(self, problem: "Problem", options: "Options") -> list["Estimate"]:
        estimates = list(self.function(problem, options))
        shapes = [(problem.grid.size,)] * len(problem.spectra.frequency_hz)
        if [each.power.shape for each in estimates] != shapes:
            raise SparsebeamError(
                f"{options.name} must return one Estimate for each bin, with a power for each "
                f"grid point; tell the authors of {self.package or 'sparsebeam'}."
            )
        for each in estimates:
            each.diagnostics.setdefault("converged", 1.0)
        count_bins(len(estimates))
        return estimates


DEFAULT_METHOD = "ibf"
ENTRY_POINTS = "sparsebeam.methods"

_BUILT_IN = {
    "cbf": Method(".beamformers.beams", "cbf", "Cbf", "beam"),
    "functional": Method(".beamformers.beams", "functional", "Functional", "beam"),
    "mvdr": Method(".beamformers.beams", "mvdr", "Mvdr", "beam"),
    "music": Method(".beamformers.pseudo_spectra", "music", "Music", "pseudo"),
    "srp-phat": Method(
        ".beamformers.pseudo_spectra", "srp_phat", "SrpPhat", "pseudo", background="refused"
    ),
    "clean-sc": Method(".deconvolution.clean", "clean_sc", "CleanSc", "sparse"),
    "damas": Method(".deconvolution.power_fit", "damas", "Damas", "sparse"),
    "cmf": Method(".deconvolution.power_fit", "cmf", "Cmf", "sparse"),
    "power-fused-lasso": Method(
        ".deconvolution.power_fit", "power_fused_lasso", "PowerFusedLasso", "sparse"
    ),
    "least-squares": Method(".block_sparse.methods", "minimum_norm", "LeastSquares", "beam", True),
    "tikhonov": Method(".block_sparse.methods", "minimum_norm", "Tikhonov", "beam", True),
    "lasso": Method(".block_sparse.methods", "penalised", "Lasso", "sparse", True),
    "weighted-lasso": Method(".block_sparse.methods", "penalised", "WeightedLasso", "sparse", True),
    "tv": Method(".block_sparse.methods", "penalised", "TotalVariation", "sparse", True),
    "fused-lasso": Method(".block_sparse.methods", "penalised", "FusedLasso", "sparse", True),
    "elastic-net": Method(".block_sparse.methods", "penalised", "ElasticNet", "sparse", True),
    "bf": Method(".bayesian.methods", "bf", "Bf", "beam", True, "fitted"),
    "ibf": Method(".bayesian.methods", "ibf", "Ibf", "sparse", True, "fitted"),
    "bbf": Method(".bayesian.methods", "bbf", "Bbf", "sparse", True, "fitted"),
    "sbl": Method(".bayesian.methods", "sbl", "Sbl", "sparse", True, "fitted"),
}


@cache
def _installed() -> dict[str, Method]:
    """The methods of other packages. One that is broken must not stop the rest."""
    from importlib.metadata import entry_points

    methods = {}
    for entry in entry_points(group=ENTRY_POINTS):
        package = f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.module
        try:
            if entry.name in _BUILT_IN:
                raise ValueError("sparsebeam has a method of that name")
            if not isinstance(method := entry.load(), Method):
                raise TypeError(f"{entry.value} is no sparsebeam_cli.Method")
            _ = method.function, method.options
            methods[entry.name] = method._replace(package=package)
        except Exception as error:
            said = f"The method {entry.name} of {package} is left out: {error}."
            logging.getLogger("sparsebeam").warning(said)
    return methods


class _Methods(Mapping[str, Method]):
    """Other packages are searched only for a name that is not ours, as that takes time."""

    def __getitem__(self, name: str) -> Method:
        return _BUILT_IN.get(name) or _installed()[name]

    def __iter__(self) -> Iterator[str]:
        yield from _BUILT_IN
        yield from _installed()

    def __len__(self) -> int:
        return len(_BUILT_IN) + len(_installed())


METHODS = _Methods()
