"""Block-sparse beamforming (Xenaki, Fernandez-Grande and Gerstoft, 2016): seven priors on X.

    minimise  |Y - A X|^2 + mu_1 sum_i |X_i| + mu_tv sum_edges |X_i - X_j| + mu_2 |X|^2

A has columns of norm 1, and |.| of a row is its 2-norm over the snapshots.
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from sparsebeam_cli.datatypes import Estimate, FilterField, Grid
from sparsebeam_cli.estimators.block_sparse.columns import estimate_of, unit_columns
from sparsebeam_cli.estimators.block_sparse.penalties import Penalties, on_cells, on_differences
from sparsebeam_cli.estimators.mu import Mu, absolute
from sparsebeam_cli.estimators.options import Options
from sparsebeam_cli.limits import MAX_TRANSFER_ENTRIES, refuse_above
from sparsebeam_cli.physics.propagation import Propagation
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.settings import NumbersOrFile
from sparsebeam_cli.solvers.fused.problem import beam_power, regularised_inverse
from sparsebeam_cli.solvers.regularisation import most_probable


class LeastSquares(Options):
    pass


class Tikhonov(Options):
    mu_2: Mu = "auto"


class Penalised(Options):
    tolerance: Annotated[float, Field(ge=1e-10, le=0.1)] = 1e-6
    solver: Literal["admm"] = "admm"
    broadband: bool = False

    @property
    def couples_bins(self) -> bool:
        return self.broadband

    @property
    def couples_bands(self) -> bool:
        return self.broadband or self.shares_supports

    @property
    def shares_supports(self) -> bool:
        """Whether a few bins of a band are solved, and the others only refitted."""
        return False

    @property
    def mus(self) -> dict[str, float | str]:
        """The settings of the terms that this method has."""
        return {key: value for key, value in vars(self).items() if key.startswith("mu_")}

    def penalties(self, grid: Grid) -> Penalties:
        return on_cells(grid)

    def groups(self, n_bins: int, model: Propagation) -> list[slice]:
        """The bins that are solved together."""
        if not self.broadband:
            return [slice(f, f + 1) for f in range(n_bins)]
        entries = n_bins * len(model.mics_m) * len(model.points)
        fix = "use narrower bands, a coarser grid or method.broadband: false"
        refuse_above(MAX_TRANSFER_ENTRIES // 4, entries, "bins x channels x grid points", fix)
        return [slice(0, n_bins)]


class Lasso(Penalised):
    mu_1: Mu = "auto"


class ElasticNet(Lasso):
    mu_2: Mu = "auto"


class WeightedLasso(Lasso):
    weights: NumbersOrFile | None = None

    def penalties(self, grid: Grid) -> Penalties:
        return on_cells(grid, self.weights)


class TotalVariation(Penalised):
    mu_tv: Mu = "auto"
    order: Annotated[int, Field(ge=1, le=4)] = 1
    solver: Literal["admm", "osqp"] = "admm"  # type: ignore[assignment]

    def penalties(self, grid: Grid) -> Penalties:
        return on_differences(grid, self.order, with_cells=False)


class FusedLasso(TotalVariation):
    mu_1: Mu = "auto"

    @property
    def shares_supports(self) -> bool:
        return not self.broadband and self.mu_1 == self.mu_tv == "auto"

    def penalties(self, grid: Grid) -> Penalties:
        with_cells = absolute(self.mu_1, 1.0) != 0
        return on_differences(grid, self.order, with_cells)


def minimum_norm(problem: Problem, options: LeastSquares | Tikhonov) -> list[Estimate]:
    """X = A^H (A A^H + mu_2 I)^+ Y, which needs no iteration (Eqs. 12 and 13)."""
    transfer, _ = unit_columns(problem.model, problem.spectra.frequency_hz)
    estimates = []
    per_bin = zip(transfer, problem.spectra.factor, problem.column_norms**-2.0, strict=True)
    for matrix, data, gains in per_bin:
        # The SVD, since forming A A^H would lose the small singular values that mu_2 = 0 needs.
        left, singular, _ = np.linalg.svd(np.transpose(np.linalg.qr(matrix.T, "r")))
        eigenvalues = np.pad(singular**2, (0, len(left) - len(singular)))
        energies = np.sum(abs(left.conj().T @ data) ** 2, axis=1)
        total = energies.sum()
        mu_2 = absolute(options.mu_2, eigenvalues[0]) if isinstance(options, Tikhonov) else 0.0
        if mu_2 is None:
            shares = energies / (total or 1) + 1e-12
            mu_2 = float(most_probable(eigenvalues, shares)[1])
            # Where A A^H is nearly white, the evidence can take a source for noise.
            mu_2 = min(mu_2, eigenvalues.mean())
        inverse = regularised_inverse(eigenvalues, mu_2)
        mixer = (left * inverse) @ left.conj().T
        misfit = energies @ (1 - eigenvalues * inverse) ** 2
        diagnostics = {"converged": 1.0, "iterations": 0.0, "gap": 0.0}
        diagnostics["explained"] = 1 - misfit / total if total else 0.0
        if isinstance(options, Tikhonov):
            diagnostics["mu_2"] = mu_2
        power = gains * beam_power(matrix, mixer @ data)
        estimates.append(Estimate(power, diagnostics, FilterField(gains, mixer, blurs=True)))
    return estimates


def penalised(problem: Problem, options: Penalised) -> list[Estimate]:
    """Every prior with a sum of norms. With `broadband`, a row of X spans all the bins."""
    # numba is slow to import.
    from sparsebeam_cli.estimators.block_sparse.bands import fit_by_scans
    from sparsebeam_cli.estimators.block_sparse.fit import fit

    spectra, model = problem.spectra, problem.model
    if problem.is_band and options.shares_supports:
        return fit_by_scans(problem, options)
    groups = options.groups(len(spectra.frequency_hz), model)
    transfer, to_pressure = unit_columns(model, spectra.frequency_hz)
    prior = options.penalties(problem.grid)
    estimates = []
    for bins in groups:
        data = spectra.factor[bins]
        fitted = fit(transfer[bins], data, spectra.n_independent, prior, options)
        for rows, explained, scale in zip(
            fitted.rows, fitted.explained, to_pressure[bins], strict=True
        ):
            pressures = rows * scale[fitted.cells, None]
            diagnostics = fitted.diagnostics | {"explained": explained}
            estimates.append(estimate_of(problem.grid, fitted.cells, pressures, diagnostics))
    return estimates
