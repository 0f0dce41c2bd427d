"""`mu: auto`: penalties in proportion to the noise, then reweighting and a refit.

The noise is what a refit leaves unexplained, so it is found along with the solution. Reweighting
eases the penalty on rows that are clearly not zero, as a logarithmic penalty would. No one ratio
of mu_tv to mu_1 suits both wide and narrow sources, so the fused LASSO tries several, and keeps
the one that describes the data more briefly.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.estimators.block_sparse.coarse import CoarseGrid, coarse_grid
from sparsebeam_cli.estimators.block_sparse.penalties import Penalties
from sparsebeam_cli.solvers.fused.debias import Refit, interpolated, refit, sharpened
from sparsebeam_cli.solvers.fused.plateaus import solve_on_plateaus
from sparsebeam_cli.solvers.fused.problem import FusedProblem, Solution, Solver, beam_power, energy
from sparsebeam_cli.solvers.fused.products import product_norms, row_norms
from sparsebeam_cli.solvers.fused.working_set import solve
from sparsebeam_cli.solvers.powers.cuts import components

# Noise levels are shares of the beamformer's peak amplitude.
_FIRST_NOISE = 0.05
_LEAST_NOISE = 0.003  # no grid and no array is more exact than this
_FALLING_NOISE = 0.6  # of the assumed one; set on the paper's figures and on random scenes
_FEW_MICS = 12
_ROUGH_GAP = 3e-3  # enough for the solves that only lead to the last one
# Between neighbouring unit columns of the coarse grid: a beam keeps 3 cells, or 8 where a line in
# phase must be told from blocks and points. benchmarks/block_sparse_accuracy.py has such scenes.
_COARSE_CONTRAST, _FINE_CONTRAST = 0.6, 0.25


class Mus(NamedTuple):
    """Absolute values. None stands for `auto`."""

    mu_1: float | None
    mu_tv: float | None
    mu_2: float | None


class AutoFit(NamedTuple):
    mus: Mus
    solution: Solution
    refit: Refit
    assumed_noise: float  # the rms at one microphone that `mus` were made for
    noise: float  # and the one that the refit leaves
    reweightings: int
    unweighted: Real  # the rows that the reweighting began with


class _Style(NamedTuple):
    """mu_1 and mu_tv for noise of 1: at first, and on the rows that reweighting leaves at zero."""

    first: tuple[float, float]
    later: tuple[float, float]
    sharpens: bool = False
    first_gap: float = _ROUGH_GAP
    handicap: float = 0.0  # nats by which it must beat the styles before it
    is_thin: bool = False  # its sources are one cell wide, on any grid

    @property
    def fuses(self) -> bool:
        return self.first[1] > 0


def weighted(statement: FusedProblem, penalties: Penalties, mus: Mus) -> FusedProblem:
    weights = (mus.mu_1 or 0.0) * penalties.sparsity + (mus.mu_tv or 0.0) * penalties.fusion
    return statement._replace(weights=weights, ridge=float(mus.mu_2 or 0.0))


def choose(
    statement: FusedProblem, penalties: Penalties, given: Mus, tolerance: float, solver: Solver
) -> AutoFit:
    """Fill in the mus that are not given. Only the last solve is by `solver`, to `tolerance`."""
    search = _Search(statement, penalties, given)
    style, *rivals = _styles(search)
    if given.mu_2 != 0:  # reweighting would undo the elastic net's smoothness
        best = search.settled(style)
        best = search.fit(style.first, best.noise, best, tolerance=tolerance, solver=solver)
    else:
        best = _reweighted(search, style, rivals, tolerance, solver)
    return best._replace(solution=best.solution._replace(iterations=search.iterations))


def _reweighted(
    search: "_Search", style: _Style, rivals: list[_Style], tolerance: float, solver: Solver
) -> AutoFit:
    """Blocks are first sought on a coarse grid, where that still samples the beam."""
    statement, penalties, grid = search.statement, search.penalties, search.penalties.grid
    has_zeros = penalties.sparsity[: grid.size].any()
    contrast = _FINE_CONTRAST if has_zeros and search.has_low_rank else _COARSE_CONTRAST
    coarse = coarse_grid(statement, penalties, contrast) if style.fuses else None
    scout = _Search(coarse.statement, coarse.penalties, search.given) if coarse else search
    best = scout.settled(style)
    best = scout.reweighted(best._replace(assumed_noise=best.noise), style)
    # Narrow sources can fit any noise, so they do not get to measure it first. But with few
    # microphones a wide fit can also take the sources for noise.
    noise = best.noise
    if search.n_mics <= _FEW_MICS:
        noise = min(noise, 0.5 * _FIRST_NOISE * search.peak)
    best, style = scout.briefest(best, style, [each for each in rivals if each.fuses], noise)
    if coarse:
        search.iterations, best = scout.iterations, _refined(best, coarse)
    if not has_zeros:
        solver = partial(solve_on_plateaus, solver, grid.edges) if coarse else solver
        return search.reweighted(best, style, tolerance, solver)
    if coarse:
        if style.is_thin:
            best = search.fit(style.first, noise, best, tolerance=style.first_gap)
        # On so fine a grid one sharpened cell would outweigh those of any block.
        style = style._replace(sharpens=False)
        best = search.reweighted(best, style)
        noise = min(noise, best.noise)
    best, style = search.briefest(best, style, [each for each in rivals if not each.fuses], noise)
    best = search.reweighted(best, style, tolerance, solver)
    # A point that sharpening has found lowers the noise, which may have hidden another.
    while style.sharpens and best.noise < _FALLING_NOISE * best.assumed_noise:
        best = search.reweighted(best, style, tolerance, solver)
    spots = [
        cells for cells in search.pieces(best.refit.x) if 1 < len(cells) <= 3 ** len(grid.shape)
    ]
    return best._replace(refit=interpolated(statement, best.refit, spots, grid.edges))


def _refined(fit: AutoFit, coarse: CoarseGrid) -> AutoFit:
    x = coarse.refined(fit.solution.x)
    dual = np.zeros((len(coarse.fine.fusion), x.shape[1]))
    return fit._replace(
        solution=fit.solution._replace(x=x, dual=dual, balanced=None),
        refit=fit.refit._replace(x=coarse.refined(fit.refit.x)),
        unweighted=coarse.refined(fit.unweighted),
    )


def _styles(search: "_Search") -> list[_Style]:
    """The factors were set on random scenes of blocks, lines, patches and points."""
    penalties, transfer = search.penalties, search.statement.transfer
    n_cells = penalties.grid.size
    n_differences = len(penalties.sparsity) - n_cells
    cell_weights = penalties.sparsity[:n_cells][penalties.sparsity[:n_cells] > 0]
    typical = float(cell_weights.mean()) if len(cell_weights) else 1.0
    points = _Style((3 / typical, 0), (4 / typical, 0), handicap=-1)
    if n_differences == 0 or (len(cell_weights) and search.given.mu_tv == 0):
        return [points]

    # How unlike neighbouring columns are. A beam is about 2 / contrast cells wide.
    columns = transfer[len(transfer) // 2].T.copy().view(float)
    contrasts = np.sort(search.norms(columns)[n_cells:])
    reach = 1 / max(contrasts[n_differences // 2], 1e-3)
    on_a_line = n_differences <= n_cells
    if not len(cell_weights):
        reach /= 1 if on_a_line else 4
        return [_Style((3.5 * reach, 3.5 * reach), (5.5 * reach, 5.5 * reach))]
    if search.given.mu_tv is not None:
        return [_Style((2, 0), (3, 0))]
    if search.n_mics < 6:  # so few values fit some blocks exactly, whatever the sources are
        return [points]
    if on_a_line:
        return [_Style((0.8, 3.5 * reach), (2, 5.5 * reach), sharpens=True), points]
    # So little TV that it evens a line out along its length, and cannot widen it.
    trace = float(np.clip(0.6 * contrasts[n_differences // 10] ** 2, 0.035, 0.15))
    # Only a tight solve feels so little. Data of high rank holds no line in phase to find.
    gap = 1e-5 if search.has_low_rank else _ROUGH_GAP
    return [
        _Style((2.5, 0.7), (4, 1.2), sharpens=True),
        _Style((3, trace), (4, 2.5), first_gap=gap, handicap=10, is_thin=True),
        points,
    ]


class _Search:
    def __init__(self, statement: FusedProblem, penalties: Penalties, given: Mus) -> None:
        self.statement, self.penalties, self.given = statement, penalties, given
        self.energy = energy(statement.data)
        peak_power = beam_power(statement.transfer, statement.data).max()
        self.peak = float(max(peak_power, 1e-12 * self.energy)) ** 0.5
        self.n_mics = statement.data.shape[1]
        self.has_low_rank = statement.data.shape[2] <= 8
        self.iterations = 0

    def settled(self, style: _Style) -> AutoFit:
        """A plain solve, repeated if it finds much more or less noise than it assumed."""
        # Too little assumed noise fills the grid, which is dear for data of high rank.
        first = _FIRST_NOISE * self.peak
        fit = self.fit(style.first, first if self.has_low_rank else 2.5 * first)
        if fit.noise < fit.assumed_noise and not self.has_low_rank:
            fit = self.fit(style.first, first, fit)
        # A fit with a value for nearly every microphone has swallowed the noise.
        most_values = max(0.7 * self.n_mics, _FEW_MICS)
        while fit.refit.freedom > most_values and fit.assumed_noise < 0.2 * self.peak:
            fit = self.fit(style.first, 2.5 * fit.assumed_noise, fit)
        if 0.5 < fit.noise / fit.assumed_noise < 2:
            return fit
        return self.fit(style.first, fit.noise, fit)

    def briefest(
        self, best: AutoFit, style: _Style, rivals: list[_Style], noise: float
    ) -> tuple[AutoFit, _Style]:
        for other in rivals:
            rival = self.reweighted(self.fit(other.first, noise, tolerance=other.first_gap), other)
            if self.length(rival) + other.handicap < self.length(best):
                best, style = rival, other
        return best, style

    def reweighted(
        self, last: AutoFit, style: _Style, tolerance: float = _ROUGH_GAP, solver: Solver = solve
    ) -> AutoFit:
        noise = (last.noise * last.assumed_noise) ** 0.5
        x = last.refit.x
        if style.sharpens:
            x = sharpened(self.statement, x, self.pieces(x), noise**2)
            last = last._replace(solution=last.solution._replace(x=x, balanced=None))
        norms = self.norms(x)
        strongest = max(norms[: self.penalties.grid.size].max(), 1e-6 * self.peak)
        # A row's weight halves at three times the noise, on the scale of the strongest cell.
        eased = (self.given.mu_1 is None) * np.sign(self.penalties.sparsity)
        eased += (self.given.mu_tv is None) * np.sign(self.penalties.fusion)
        easing = 1 + eased * norms * (self.peak / (3 * noise * strongest))
        fit = self.fit(style.later, noise, last, easing, tolerance, solver)
        return fit._replace(reweightings=last.reweightings + 1, unweighted=last.unweighted)

    def fit(
        self,
        factors: tuple[float, float],
        noise: float,
        last: AutoFit | None = None,
        easing: Real | float = 1.0,
        tolerance: float = _ROUGH_GAP,
        solver: Solver = solve,
    ) -> AutoFit:
        # mu_2 is the noise's power over that of a cell, had all cells the same.
        chosen = (*(noise * f for f in factors), noise**2 * self.penalties.grid.size / self.energy)
        mus = Mus(*(a if b is None else b for a, b in zip(chosen, self.given, strict=True)))
        statement = weighted(self.statement, self.penalties, mus)
        statement = statement._replace(weights=statement.weights / easing)
        solution = solver(statement, tolerance, last and last.solution)
        self.iterations += solution.iterations
        refitted = refit(statement, solution.x, noise**2)
        # A fitted value also chose its place, and so took up more noise than one value's share.
        spare = max(self.n_mics - 1.7 * refitted.freedom, 0.1 * self.n_mics)
        left = max((refitted.misfit / spare) ** 0.5, _LEAST_NOISE * self.peak)
        return AutoFit(mus, solution, refitted, noise, left, 0, refitted.x)

    def length(self, fit: AutoFit) -> float:
        """Of the data's description by this fit, in nats: its misfit, values and pieces."""
        misfit = fit.refit.misfit + self.n_mics * (_LEAST_NOISE * self.peak) ** 2
        freedom = fit.refit.freedom
        values = 10 * freedom * (1 + freedom / self.n_mics)
        places = 12 * len(self.pieces(fit.refit.x))
        # A small array tells few places apart, and each is cheaper to name.
        return self.n_mics * np.log(misfit) + (values + places) * min(1, self.n_mics / 20)

    def norms(self, x: Real) -> Real:
        return product_norms(self.penalties.rows, x)

    def pieces(self, x: Real) -> list[Index]:
        """The connected sets of cells that are not zero."""
        active = row_norms(x) > 0
        edges = self.penalties.grid.edges
        labels = components(edges[active[edges].all(axis=1)], len(x))[active]
        cells = np.flatnonzero(active)
        return [cells[labels == label] for label in np.unique(labels)]
