"""What the channels' agreement with each other says about them, and what is done about it."""

from dataclasses import dataclass, field, replace

import numpy as np

from sparsebeam_cli.checks.fields import Fields, coherent_fields
from sparsebeam_cli.checks.gains import gain_offsets_db, peaks_at_a_source
from sparsebeam_cli.checks.wavefront import Wavefronts
from sparsebeam_cli.checks.wiring import Fault, check_wiring
from sparsebeam_cli.checks.wording import listed, subject
from sparsebeam_cli.datatypes import Index, Mask, Real, Spectra

_FEWEST_MICS = 4  # any three fit some wave, and two cannot outvote each other
_FEWEST_LEFT = 6  # to leave a skewed channel out of fewer costs more than the skew
# Radians across the array's radius. Positions that are off by 0.1 % of its size then turn the top
# bin by 0.2 rad rms, and any more would pass for a fault.
_MOST_KR = 100.0
_SHARING = 0.7  # benchmarks/channel_faults.py: the coherence of a deaf channel's neighbours


@dataclass
class Repair:
    """Plain data, which a spectra file keeps. Channels are numbered as in the recording."""

    finding: str
    fix: str
    done: str = ""  # what the repair is, in words; empty where none is certain
    channels: list[int] = field(default_factory=list)
    factors: list[float] = field(default_factory=list)  # on their samples; 0 leaves one out
    places: list[int] = field(default_factory=list)  # the channels whose positions they take
    late_s: list[float] = field(default_factory=list)  # the delays that are undone

    def warning(self, applied: bool) -> str:
        if not (applied and self.done):
            return f"{self.finding}; {self.fix}."
        return f"{self.finding}, and {self.done}; {self.fix}, or set input.repair_channels: false."


def find_repairs(
    spectra: Spectra, alive: Mask, gains: Real, channels: Index, mics_m: Real, speed_m_s: float
) -> list[Repair]:
    """`spectra` are a sample of the input, before its `gains`; the arrays follow its channels."""
    fields = coherent_fields(spectra, alive, gains) if alive.sum() >= _FEWEST_MICS else None
    if fields is None:
        return []
    channels, mics_m, dominant = channels[alive], mics_m[alive], fields.dominant()
    repairs: list[Repair] = []
    waves = Wavefronts(mics_m, fields.frequency_hz, speed_m_s)
    if len(dominant.frequency_hz) and (deaf := _deaf(dominant, waves, spectra.bin_width_hz)).any():
        named = channels[deaf].tolist()
        finding = f"{subject(named, 'holds', 'hold')} none of the sound that the others share"
        fix = "name what is no working microphone in input.exclude_channels"
        repairs.append(Repair(finding, fix, "left out", named, [0.0] * len(named)))
        fields, dominant = fields.of(~deaf), dominant.of(~deaf)
        channels, mics_m = channels[~deaf], mics_m[~deaf]
        waves = Wavefronts(mics_m, fields.frequency_hz, speed_m_s)
    if len(channels) < _FEWEST_MICS or peaks_at_a_source(fields, waves):
        return repairs
    wiring, dominant = None, dominant.dominant(_MOST_KR / (2 * np.pi * waves.radius_s))
    if len(dominant.frequency_hz):
        wiring = check_wiring(dominant, Wavefronts(mics_m, dominant.frequency_hz, speed_m_s))
        if wiring.scrambled:
            finding = "The channels hold one sound, with delays that no source gives on this array"
            fix = "check the channel order, then the geometry's unit and the sound speed"
            return [*repairs, Repair(finding, fix)]
        if wiring.certain:
            (faults,) = wiring.explanations
            repairs += _rewired(faults, channels, waves.apart.max() * waves.radius_s)
            order = np.arange(len(channels))
            for cycle in (fault.channels for fault in faults if fault.kind == "swapped"):
                order[[*cycle[1:], cycle[0]]] = cycle
            fields, channels = fields.of(order), channels[order]
        elif wiring.explanations:
            repairs.append(_suspicion(wiring.explanations, channels))
    offset_db = gain_offsets_db(fields, waves, wiring).round(1)
    if offset_db.any():
        named, offset_db = channels[offset_db != 0].tolist(), offset_db[offset_db != 0]
        amounts = listed(f"{each:+.1f}" for each in offset_db)
        finding = f"{subject(named)} {amounts} dB off the other microphones' level"
        factors = (10 ** (-offset_db / 20)).tolist()
        repairs.append(Repair(finding, "correct input.calibration", "levelled", named, factors))
    return repairs


def _deaf(fields: Fields, waves: Wavefronts, bin_width_hz: float | None) -> Mask:
    """No more coherent with the array than by chance, while the nearest microphones are."""
    coherence, n_bins = fields.coherence, len(fields.frequency_hz)
    # By chance, coherence times snapshots is exponential; this is three deviations of its mean.
    by_chance = (1 + 3 / np.sqrt(n_bins)) / fields.n_snapshots
    deaf = coherence.mean(axis=0) < by_chance
    if not deaf.any() or 2 * deaf.sum() >= len(deaf):
        return np.zeros_like(deaf)
    hearing = np.flatnonzero(~deaf)
    nearest = hearing[np.argsort(waves.apart[:, hearing], axis=1, kind="stable")[:, :3]]
    deaf &= np.median(coherence.mean(axis=0)[nearest], axis=1) > _SHARING
    # A microphone in a null has weak neighbours, and in a narrow band a null can lie anywhere.
    level = np.median(fields.power / np.median(fields.power[:, hearing], axis=1)[:, None], axis=0)
    deaf &= np.median(level[nearest], axis=1) > 1 / 2
    if fields.octaves < 1:
        even = len(hearing) >= _FEWEST_LEFT and level[hearing].min() > 1 / 3
        deaf &= (even | (level > 1 / 2)) & (coherence.mean(axis=0)[hearing].min() > _SHARING)
    # Blocks that are short against the way to the next microphone hold different sound.
    way_s = waves.apart[:, hearing].min(axis=1) * waves.radius_s
    return deaf & (way_s * (bin_width_hz or 0) < 1 / 4)


def _rewired(faults: list[Fault], channels: Index, crossing_s: float) -> list[Repair]:
    repairs = []
    for fault in (each for each in faults if each.kind == "swapped"):
        named = channels[list(fault.channels)].tolist()
        fix, places = "correct the order of array.positions", [*named[1:], named[0]]
        repairs.append(Repair(_said([fault], channels), fix, "put back", named, [], places))
    if inverted := [each for each in faults if each.kind == "inverted"]:
        named = [int(channels[each.channels[0]]) for each in inverted]
        fix, factors = "give a negative factor in input.calibration", [-1.0] * len(named)
        repairs.append(Repair(_said(inverted, channels), fix, "turned back", named, factors))
    if skewed := [each for each in faults if each.kind == "skewed"]:
        named = [int(channels[at]) for each in skewed for at in each.channels]
        fix = "check the recorder's synchronisation and array.positions"
        repair = Repair(_said(skewed, channels), fix, "left out", named, [0.0] * len(named))
        # To one source a misplaced microphone is a late one too, but alone, and by less than the
        # array's size. Only leaving it out is then right for all sources, if others can stand in.
        in_doubt = any(len(each.channels) == 1 and abs(each.late_s) < crossing_s for each in skewed)
        if not in_doubt or len(channels) - len(named) < _FEWEST_LEFT:
            late_s = [float(each.late_s) for each in skewed for _ in each.channels]
            repair = replace(repair, done="shifted back", factors=[], late_s=late_s)
        repairs.append(repair)
    return repairs


def _suspicion(explanations: list[list[Fault]], channels: Index) -> Repair:
    said = ", or ".join(_said(faults, channels).lower() for faults in explanations[:4])
    more = ", or the like" if len(explanations) > 4 else ""
    finding = f"The channels fit one source far better if {said}{more}"
    return Repair(finding, "check the wiring and the channel order")


def _said(faults: list[Fault], channels: Index) -> str:
    parts = [
        f"{subject(channels[list(each.channels)])} swapped"
        for each in faults
        if each.kind == "swapped"
    ]
    if inverted := [each.channels[0] for each in faults if each.kind == "inverted"]:
        parts.append(f"{subject(channels[inverted])} inverted")
    if skewed := [each for each in faults if each.kind == "skewed"]:
        late_ms = [f"{1e3 * each.late_s:+.2g}" for each in skewed]
        amounts = listed(late_ms if len(set(late_ms)) > 1 else late_ms[:1])
        named = channels[[at for each in skewed for at in each.channels]]
        parts.append(f"{subject(named)} skewed by {amounts} ms")
    return " and ".join(parts)
