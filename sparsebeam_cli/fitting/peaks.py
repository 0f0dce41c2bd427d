"""The likelihood's test for places that a blurred map has already chosen."""

import numpy as np

from sparsebeam_cli.datatypes import Index, Mask, Real
from sparsebeam_cli.fitting.data import likelihood_data, passbands
from sparsebeam_cli.fitting.starts import starts_for
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.likelihood import moves
from sparsebeam_cli.solvers.likelihood.model import Fit, Wavefronts
from sparsebeam_cli.solvers.likelihood.proposals import Candidates
from sparsebeam_cli.solvers.likelihood.search import Judged
from sparsebeam_cli.solvers.likelihood.selection import least_excess

_SAMPLED_PLACES = 64  # to measure the scatter of the outputs within a fifth


def judge_peaks(problem: Problem, points: Real) -> tuple[Mask, float] | None:
    """Which of the (K, 3) points pass, and the power with which one just would in a mean bin.

    The noise is taken for white and the points for exact. None where that leaves all in doubt.
    """
    frequency_hz = passbands(problem.spectra)[0]
    columns = problem.model.at(points).transfer(frequency_hz)

    def steering(origins: Index, offsets: Real, bins: Index | slice = slice(None)) -> Wavefronts:
        chosen = columns[bins][..., origins]
        return Wavefronts(chosen, chosen[..., None][..., :0], chosen[:, None][:, :0])

    starts = starts_for(problem.grid, problem.model, frequency_hz[-1])
    some = starts.sample(_SAMPLED_PLACES)
    sampled = starts.model.transfer(frequency_hz, some, single=True)
    candidates = Candidates(
        sampled, sampled, some < 0, np.zeros((len(some), 0), bool), starts.n_beams
    )
    data = likelihood_data(problem, steering)
    fit = Fit(data, moves.least_squares(data, columns))
    judged = Judged.of(fit, candidates, may_cohere=True)
    nats = judged.surprises
    if problem.background is not None or nats.max() < 2 * candidates.needed_nats:
        return None
    # One snapshot cannot tell what a blurred peak leaves from noise, and that hides the weak ones.
    if data.n_snapshots < 2 and nats.min() < candidates.needed_nats:
        return None
    excess = least_excess(judged.null.n_band, candidates.needed_nats)
    return nats > candidates.needed_nats, excess * float(np.mean(data.scale * judged.beam_noise))
