"""Which places own the onsets of some blocks.

A cell is one bin of one block. Where it has just become louder, it holds one source's direct sound
with probability p, and otherwise reverberation. For whitened unit vectors z and a, both are complex
angular central Gaussians (Tyler 1987), with the likelihood ratio

    r = (1 + s)^-1 (1 - |a^H z|^2 s / (1 + s))^-M        evidence = ln(1 - p + p r)

A block's evidence for a place is the sum over its cells. A source has blocks in which no other
comes near it. An echo has none, since the direct sound always sets in first.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.solvers.matrices import diagonal, squared, unit_norm

# These were set on the talkers' benchmark, where half or twice each changes the rates little.
_SNR = 10.0  # s
_DIRECT = 0.7  # p, for a cell that is all new
_LEAD = 2.0  # the factor by which a source's evidence in a block must exceed any other's
_CHANCE_NATS = 12.0  # that reverberation gives the best place in a block
_LEAST_NATS = 15.0
_LEAST_SHARE = 0.1  # of the most evidence that any block holds
_TURNING = 0.035  # of what a wavefront leaves of its cells, the share that moves it along one axis

_CLICK_BLOCKS = 2  # a sound that leads in no more is left to the CSM, which knows if it matters
_MOST_SOURCES = 12
_STEPS, _LONGEST_STEP_RAD, _LAST_STEP_RAD = 15, 0.5, 0.02
_REACH = 0.4  # of an offset that the data says nothing about

# From (K, D) offsets to the whitened (F, M, K) wavefronts and their (F, M, K, D) slopes.
Steering = Callable[[Real], tuple[Complex, Complex]]


class Cells(NamedTuple):
    """In T blocks. Each bin has n cells, of which the last are blank where it has fewer."""

    unit: Complex  # (F, n, M), z^H
    novelty: Real  # (F, n), the share of the power that is new
    blocks: Index  # (F, n)
    n_blocks: int

    @classmethod
    def of(cls, whitened: Complex, novelty: Real) -> "Cells":
        """From (F, M, T) and (F, T)."""
        count = np.count_nonzero(novelty, axis=1).max()
        blocks = np.argsort(-novelty, axis=1, kind="stable")[:, :count]
        chosen = np.take_along_axis(whitened.mT, blocks[..., None], axis=1)
        unit = chosen.conj() / (np.linalg.norm(chosen, axis=2, keepdims=True) + 1e-300)
        kept = np.take_along_axis(novelty, blocks, axis=1)
        return cls(unit.astype(np.complex64), kept.astype(np.float32), blocks, novelty.shape[1])


def _odds(overlaps: Real, novelty: Real, n_channels: int) -> Real:
    """ln(p r / (1 - p)) for squared overlaps (..., n, N)."""
    share = _DIRECT * novelty[..., None] + 1e-30
    prior = np.log(share / ((1 - share) * (1 + _SNR)))
    return prior - n_channels * np.log(1 - overlaps * (_SNR / (1 + _SNR)))


def evidence(cells: Cells, candidates: Iterable[Complex], count: int) -> Real:
    """(T, N), in nats, for each bin's `count` whitened wavefronts, (M, N)."""
    nats = np.zeros((cells.n_blocks, count), np.float32)
    for columns, *own in zip(candidates, cells.unit, cells.novelty, cells.blocks, strict=True):
        unit, novelty, blocks = (each[: np.count_nonzero(own[1])] for each in own)
        odds = _odds(squared(unit @ unit_norm(columns)), novelty, len(columns))
        gain = np.maximum(np.log(1 + np.exp(np.minimum(odds, 30))), odds)  # logaddexp is slow
        nats[blocks] += gain + np.log1p(-_DIRECT * novelty[:, None])
    return nats


def _leads(nats: Real, rivals: Real) -> Real:
    """(T, N): by how much each place is ahead of the (T, K) rivals in each block."""
    return (nats - _LEAD * rivals.max(axis=1, initial=0, keepdims=True) - _CHANCE_NATS).clip(min=0)


def _needed(nats: Real) -> float:
    return max(_LEAST_NATS, _LEAST_SHARE * float(nats.max()))


def _ownership(nats: Real) -> Real:
    """(T, K): the evidence in each block for the one source that has most."""
    return (nats - _CHANCE_NATS).clip(min=0) * (nats == nats.max(axis=1, keepdims=True))


def choose(nats: Real) -> Index:
    """The places to start from, by their (T, N) `evidence`.

    A place's proof is the norm of its leads. So the clearest blocks count most, and a talker who
    says little is not lost in a long recording.
    """
    chosen = np.zeros(0, int)
    while len(chosen) < _MOST_SOURCES:
        proofs = np.linalg.norm(_leads(nats, nats[:, chosen]), axis=0)
        if proofs.max() <= _needed(nats):
            break
        chosen = np.r_[chosen, proofs.argmax()]
    return chosen


def proven(nats: Real) -> Index:
    """Those of K sources that pass the test, once the others have been dropped one by one."""
    kept = np.arange(nats.shape[1])
    while len(kept):
        leads = np.hstack([_leads(nats[:, [k]], nats[:, kept[kept != k]]) for k in kept])
        proofs = np.linalg.norm(leads, axis=0)
        proofs *= (np.count_nonzero(leads, axis=0) > _CLICK_BLOCKS) | (proofs == proofs.max())
        if proofs.min() > _needed(nats):
            break
        kept = np.delete(kept, proofs.argmin())
    return kept


def refine(cells: Cells, steering: Steering, offsets: Real, free: Mask) -> tuple[Real, Real, Real]:
    """The offsets that give each source most evidence in its own blocks, by Gauss and Newton;
    their covariance, (K, D, D); and the evidence, (T, K).

    An early echo turns a bin's wavefront in every block alike. So the covariance does not fall with
    the recording's length, and follows what the wavefront leaves of its cells.
    """
    n_channels = cells.unit.shape[2]
    for _ in range(_STEPS):
        columns, slopes = steering(offsets)
        unit = unit_norm(columns).astype(np.complex64)
        slopes = slopes * free / np.linalg.norm(columns, axis=1)[:, None, :, None]
        slopes -= unit[..., None] * np.einsum("fmk,fmkd->fkd", unit.conj(), slopes)[:, None]
        beams = cells.unit @ unit
        overlaps = squared(beams)
        odds = _odds(overlaps, cells.novelty, n_channels)
        gain = np.logaddexp(0, odds)
        nats = np.zeros((cells.n_blocks, len(offsets)))
        np.add.at(nats, cells.blocks, gain + np.log1p(-_DIRECT * cells.novelty[..., None]))
        weights = _ownership(nats)[cells.blocks] * np.exp(odds - gain) / (1 + 1 / _SNR - overlaps)
        pull = cells.unit.mT @ (weights * beams.conj())
        uphill = np.einsum("fmk,fmkd->kd", pull, slopes).real
        turns = np.einsum("fmkd,fmke->fkde", slopes.conj(), slopes).real
        curvature = np.einsum("fk,fkde->kde", np.sum(weights * overlaps, axis=1), turns)
        variance = _TURNING * np.sum(weights * (1 - overlaps), axis=(0, 1)) + 1e-9
        diagonal(curvature)[...] += variance[:, None] / _REACH**2
        inverse = np.linalg.inv(curvature)
        step = np.vecdot(inverse, uphill[:, None])
        turn_rad = np.sqrt(abs(np.einsum("kd,kde,ke->k", step, turns[-1], step)))
        offsets = offsets + step / np.maximum(turn_rad / _LONGEST_STEP_RAD, 1)[:, None]
        if turn_rad.max() < _LAST_STEP_RAD:
            break
    return offsets, variance[:, None, None] * inverse * (free[:, None] & free[..., None]), nats
