"""Channels that are inverted, swapped or skewed: those that one wave fits only once changed.

`python -m benchmarks.channel_faults` set the constants that are marked "benchmark".
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from sparsebeam_cli.checks.fields import Fields
from sparsebeam_cli.checks.wavefront import Wavefronts, aligned
from sparsebeam_cli.datatypes import Complex, Mask, Real

# A misfit is the mean square of a channel's difference from a wave of size 1: 4 if inverted.
_ORDINARY = 0.02  # of 1 dB and 5 degrees rms; a closer fit than that is luck
_SUSPECT = 0.12  # benchmark: 20 degrees, which mismatch does not reach
_STRAY = 0.25  # half a radian: less is neither a skew nor a fault that is left unexplained
_SCATTER = 4.0  # times the median misfit; a chi-square of 4 degrees exceeds that once in 100
_SCRAMBLED = 4.0  # benchmark: times the misfit that free delays leave
_BY_DELAYS = 2.5  # likewise, for a single fault among few channels
_LEAST_BINS = 12  # benchmark: a free delay fits a few harmonics, whatever their phases
_SHADE = 10 ** (3 / 20)  # benchmark: between the louder and the weaker fifth of the channels
_SMOOTH = 2.0  # benchmark: a tilt must leave this many times the variance of the amplitudes
_FITS = 0.25  # benchmark: the most that is left, in the mean, by an explanation
_MOST_TRIED = 8  # channels; among more, a faulty one does not move the wave that the others give
# Log-likelihood ratios; benchmark.
_NAMED, _CERTAIN, _ALONE = 14.0, 20.0, 5.0
_FREE_DELAY = 3.0  # what a delay costs, which can be chosen to fit
_LEAST_SKEW = 0.008  # radii: four times an error of position of 0.1 % of the array's size
_BANK_SIZES, _MOST_BANKS = (4, 8, 16, 32, 64), 8  # of converters; the count bounds the cost
_MOST_SKEW_PERIODS = 64  # of the highest bin; it bounds the cost


class Fault(NamedTuple):
    kind: Literal["inverted", "swapped", "skewed"]
    channels: tuple[int, ...]  # if swapped, each belongs at the next one's place
    late_s: float = 0.0


@dataclass(frozen=True, eq=False)
class Wiring:
    explanations: list[list[Fault]]  # that the data cannot tell apart; none if all is well
    certain: bool
    scrambled: bool  # the channels are delayed copies of one sound, in an impossible order
    misfit: Real  # (M,), after the certain changes, as are the next
    amplitude: Real  # (M,), of the wave


def check_wiring(fields: Fields, waves: Wavefronts) -> Wiring:
    relative = fields.pressure / np.median(abs(fields.pressure), axis=1, keepdims=True)
    observed = _limited(relative)
    (path,), (amplitude,) = waves.fit(relative[None])
    misfit = _misfit(observed, waves, path, amplitude)
    as_it_is = Wiring([], False, False, misfit, amplitude)
    n_mics = len(misfit)
    if misfit.max() < _SUSPECT:
        return as_it_is
    # An echo repeats in neighbouring bins, so only each octave is a fresh look at the array.
    n_free = (n_mics - 1) * (1 + fields.octaves) - 3
    # Of the channels as copies of one sound with any delays, which a room or two sources spoil.
    as_copies = np.inf
    if fields.octaves >= 1 and len(observed) >= _LEAST_BINS:
        phases = np.exp(1j * np.angle(observed * observed[:, [misfit.argmin()]].conj()))
        as_copies = _delays(phases, waves)[1].mean()
    shaded = _is_shaded(relative, waves)

    def is_scrambled(misfit: Real) -> bool:
        return bool(misfit.mean() > _SCRAMBLED * (as_copies + _ORDINARY))

    tried = []
    if n_free * np.log1p(misfit.mean() / _ORDINARY) - 1 > _NAMED:  # what a perfect repair would get
        tried = (_all_faults if n_mics <= _MOST_TRIED else _faults_against)(observed, waves, path)
    if is_scrambled(misfit):  # else an echo or a second source may have turned some neighbours
        tried += _skews(observed, waves, _banks(n_mics))
    if shaded:  # the way round a body is longer, and its echoes turn the phases in its shadow
        tried = [[each for each in faults if not _in_shadow(each, path)] for faults in tried]
    if n_mics <= _MOST_TRIED and misfit.mean() / _BY_DELAYS < as_copies < np.inf:
        # Swaps and skews change delays. This misfit is of another kind, as between two sources.
        tried = [faults for faults in tried if faults and faults[0].kind == "inverted"]
    if tried := [each for each in tried if each and _is_telling(each, waves, as_copies < np.inf)]:
        changed = np.stack([_undone(relative, waves, faults) for faults in tried])
        paths, amplitudes = waves.fit(changed)
        misfits = _misfit(_limited(changed), waves, paths, amplitudes)
        gain = np.log((misfit.mean() + _ORDINARY) / (misfits.mean(axis=1) + _ORDINARY))
        evidence = n_free * gain - [_cost(faults) for faults in tried]
        best = int(evidence.argmax())
        left = misfits[best]
        if evidence[best] > _NAMED and left.mean() < _FITS and not is_scrambled(left):
            if _is_directive(relative, waves, paths[best], amplitudes[best]):
                return as_it_is
            rivals = np.flatnonzero(evidence > evidence[best] - _ALONE)
            explanations = [tried[each] for each in rivals[np.argsort(-evidence[rivals])]]
            complete = left.max() < max(_STRAY, _SCATTER * np.median(left))
            alone = len(rivals) == 1 and _is_plain(tried[best], n_mics, fields.octaves)
            if n_mics <= _MOST_TRIED and tried[best][0].kind != "inverted":
                alone &= is_scrambled(misfit)  # or talkers on opposite sides may mimic it
            if alone and complete and evidence[best] > _CERTAIN:
                return Wiring(explanations, True, False, left, amplitudes[best])
            return Wiring(explanations, False, False, misfit, amplitude)
    scrambled = is_scrambled(misfit) and not shaded
    scrambled = scrambled and not _is_directive(relative, waves, path, amplitude)
    return Wiring([], False, scrambled, misfit, amplitude)


def _limited(relative: Complex) -> Complex:
    """No channel counts more than the median one, and one in a null counts little."""
    return relative / np.maximum(abs(relative), 1)


def _is_shaded(relative: Complex, waves: Wavefronts) -> bool:
    """Whether the microphones may lie on a body, and their levels differ as they then would."""
    upper_half = abs(relative[len(relative) // 2 :])
    low, high = np.quantile(np.median(upper_half, axis=0), [0.2, 0.8])
    return waves.on_a_sphere and bool(high > _SHADE * low)


def _in_shadow(fault: Fault, path: Real) -> bool:
    return bool((path[list(fault.channels)] > np.median(path)).all())


def _is_directive(relative: Complex, waves: Wavefronts, path: Real, amplitude: Real) -> bool:
    """Whether the sign changes evenly across the array, as it does in the null of a dipole."""
    signed = aligned(relative * waves.advance(path)).real.mean(axis=0) / amplitude
    fitted, variance = waves.tilt(signed)
    sizes = abs(relative).mean(axis=0) / amplitude
    return fitted.min() < fitted.max() / 4 and variance < _SMOOTH * sizes.var(ddof=1)


def _misfit(observed: Complex, waves: Wavefronts, path: Real, amplitude: Real) -> Real:
    size = (amplitude / np.median(amplitude, axis=-1, keepdims=True)).clip(max=1)
    return (abs(aligned(observed * waves.advance(path)) - size[..., None, :]) ** 2).mean(axis=-2)


def _is_plain(faults: list[Fault], n_mics: int, octaves: float) -> bool:
    """Skews, or faults of several kinds, fit anything if they are many or the band is narrow."""
    if {fault.kind for fault in faults} in ({"inverted"}, {"swapped"}):
        return True
    n_free = sum(len(fault.channels) if fault.kind == "swapped" else 1 for fault in faults)
    return octaves >= 1 and 4 * n_free <= n_mics


def _is_telling(faults: list[Fault], waves: Wavefronts, is_broadband: bool) -> bool:
    """Not skews that errors of position explain, nor so many that they fit any few bins."""
    late = np.array([each.late_s / waves.radius_s for each in faults if each.kind == "skewed"])
    if len(late) == len(faults) and abs(late).max() < _LEAST_SKEW:
        return False
    return is_broadband or 4 * len(late) <= len(waves.mics)


def _cost(faults: list[Fault]) -> float:
    return sum(1 + _FREE_DELAY * (fault.kind == "skewed") for fault in faults)


def _undone(observed: Complex, waves: Wavefronts, faults: list[Fault]) -> Complex:
    changed = observed.copy()
    for kind, channels, late_s in faults:
        if kind == "swapped":
            changed[:, [*channels[1:], channels[0]]] = observed[:, channels]
        elif kind == "inverted":
            changed[:, channels] *= -1
        else:
            changed[:, channels] *= waves.advance(np.array([late_s / waves.radius_s]))
    return changed


def _all_faults(observed: Complex, waves: Wavefronts, _: Real) -> list[list[Fault]]:
    """Every single fault, and two inversions where that is fewer than half."""
    channels = range(observed.shape[1])
    pairs = list(combinations(channels, 2))
    inverted = [Fault("inverted", (each,)) for each in channels]
    tried = [[fault] for fault in inverted] + [[Fault("swapped", pair)] for pair in pairs]
    if len(channels) > 4:
        tried += [[inverted[one], inverted[other]] for one, other in pairs]
    return tried + _skews(observed, waves, np.eye(len(channels), dtype=bool))


def _banks(n_mics: int) -> Mask:
    """(H, M): the channels that a second recorder may have, if at least as many are left."""
    sizes = {n_mics // 2} | {size for size in _BANK_SIZES if n_mics <= _MOST_BANKS * size}
    banks = [np.arange(n_mics) // size == np.arange(-(-n_mics // size))[:, None] for size in sizes]
    stacked = np.unique(np.vstack(banks), axis=0)
    counts = stacked.sum(axis=1)
    is_mirror = (2 * counts == n_mics) & stacked[:, 0]  # the same fault as in the other half
    return stacked[(counts >= _BANK_SIZES[0]) & (2 * counts <= n_mics) & ~is_mirror]


def _skews(observed: Complex, waves: Wavefronts, groups: Mask) -> list[list[Fault]]:
    """Each of the `groups` of channels, (H, M), with its delay against the others' wave."""
    if not len(groups):
        return []
    turned = observed * waves.advance(waves.fit(observed * ~groups[:, None])[0])
    own, others = (np.einsum("hfm,hm->fh", turned, each) for each in (groups, ~groups))
    late_s = _delays(own * np.sign(others.conj()) / groups.sum(axis=1), waves)[0]
    members = (tuple(np.flatnonzero(each).tolist()) for each in groups)
    return [[Fault("skewed", *each)] for each in zip(members, late_s.tolist(), strict=True)]


def _faults_against(observed: Complex, waves: Wavefronts, path: Real) -> list[list[Fault]]:
    """What would bring each channel that strays from the others' wave back to it."""
    advance = waves.advance(path)
    left = aligned(observed * advance)
    misfit = (abs(left - 1) ** 2).mean(axis=0)
    bound = max(_SUSPECT, _SCATTER * np.median(misfit))
    suspects = np.flatnonzero(misfit > bound)
    if len(suspects) == 0:
        return []
    left, advance = left[:, suspects], advance[:, suspects]
    inverted = (abs(left + 1) ** 2).mean(axis=0)
    moved = (abs((left / advance)[:, :, None] * advance[:, None] - 1) ** 2).mean(axis=0)
    late_s, delayed = _delays(left, waves)
    bound = np.minimum(bound, misfit[suspects] / _SCATTER)
    margin = 2 * (np.median(misfit) + _ORDINARY)  # by which the freer explanation must be better
    faults, places = [], moved.argmin(axis=1)
    for at, channel in enumerate(suspects.tolist()):
        cycle = [at]
        while places[cycle[-1]] not in cycle:
            cycle.append(places[cycle[-1]])
        is_cycle = len(cycle) > 1 and places[cycle[-1]] == at
        worst = moved[cycle, places[cycle]].max()
        if is_cycle and worst < min(bound[cycle].min(), delayed[cycle].max() + margin):
            if inverted[cycle].max() < worst + margin:
                return []  # opposite phases, which an inversion of both explains too
            if at == min(cycle):
                faults.append(Fault("swapped", tuple(suspects[cycle].tolist())))
        elif inverted[at] < min(bound[at], delayed[at] + margin):
            faults.append(Fault("inverted", (channel,)))
        elif delayed[at] < bound[at] and misfit[channel] > _STRAY:
            faults.append(Fault("skewed", (channel,), late_s[at]))
    return [faults] if faults else []


def _delays(left: Complex, waves: Wavefronts) -> tuple[Real, Real]:
    """The delay that best explains each channel's phases (F, M), and the misfit that it leaves."""
    step = 2 * np.pi / waves.wavenumber[-1] / 16
    lags = step * np.arange(-16 * _MOST_SKEW_PERIODS, 16 * _MOST_SKEW_PERIODS + 1)
    match = (left.T.astype(np.complex64) @ waves.advance(lags)).real / len(left)
    best = (match - _ORDINARY * abs(lags) / lags[-1]).argmax(axis=1)  # of equals, the shortest
    misfit = 1 + (abs(left) ** 2).mean(axis=0) - 2 * match.max(axis=1)
    return lags[best] * waves.radius_s, misfit
