"""Every method. Rows are strings, so listing them imports no numerics.

A method is `function(problem, options) -> list[Estimate]`, one estimate for each bin.
"""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from sparsebeam_cli.datatypes import Estimate, MapKind
    from sparsebeam_cli.estimators.options import Options
    from sparsebeam_cli.problem import Problem


class Method(NamedTuple):
    module: str
    function_name: str
    options_name: str
    kind: "MapKind"
    amplitudes: bool = False  # it estimates complex source amplitudes
    background: Literal["subtracted", "fitted", "refused"] = "subtracted"  # `input.background`

    @property
    def function(self) -> Callable[["Problem", Any], list["Estimate"]]:
        return getattr(import_module(f"{__package__}.{self.module}"), self.function_name)

    @property
    def options(self) -> type["Options"]:
        return getattr(import_module(f"{__package__}.{self.module}"), self.options_name)


DEFAULT_METHOD = "ibf"

METHODS = {
    "cbf": Method("beamformers.beams", "cbf", "Cbf", "beam"),
    "functional": Method("beamformers.beams", "functional", "Functional", "beam"),
    "mvdr": Method("beamformers.beams", "mvdr", "Mvdr", "beam"),
    "music": Method("beamformers.pseudo_spectra", "music", "Music", "pseudo"),
    "srp-phat": Method(
        "beamformers.pseudo_spectra", "srp_phat", "SrpPhat", "pseudo", background="refused"
    ),
    "clean-sc": Method("deconvolution.clean", "clean_sc", "CleanSc", "sparse"),
    "damas": Method("deconvolution.power_fit", "damas", "Damas", "sparse"),
    "cmf": Method("deconvolution.power_fit", "cmf", "Cmf", "sparse"),
    "power-fused-lasso": Method(
        "deconvolution.power_fit", "power_fused_lasso", "PowerFusedLasso", "sparse"
    ),
    "least-squares": Method("block_sparse.methods", "minimum_norm", "LeastSquares", "beam", True),
    "tikhonov": Method("block_sparse.methods", "minimum_norm", "Tikhonov", "beam", True),
    "lasso": Method("block_sparse.methods", "penalised", "Lasso", "sparse", True),
    "weighted-lasso": Method("block_sparse.methods", "penalised", "WeightedLasso", "sparse", True),
    "tv": Method("block_sparse.methods", "penalised", "TotalVariation", "sparse", True),
    "fused-lasso": Method("block_sparse.methods", "penalised", "FusedLasso", "sparse", True),
    "elastic-net": Method("block_sparse.methods", "penalised", "ElasticNet", "sparse", True),
    "bf": Method("bayesian.methods", "bf", "Bf", "beam", True, "fitted"),
    "ibf": Method("bayesian.methods", "ibf", "Ibf", "sparse", True, "fitted"),
    "bbf": Method("bayesian.methods", "bbf", "Bbf", "sparse", True, "fitted"),
    "sbl": Method("bayesian.methods", "sbl", "Sbl", "sparse", True, "fitted"),
}
