"""The sound of sources that move, as each would be heard at the reference if it stood still."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.interpolate import CubicSpline

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.fitting.moving.candidates import emitter_at
from sparsebeam_cli.fitting.moving.search import find_emitters
from sparsebeam_cli.fitting.moving.separation import Parted
from sparsebeam_cli.fitting.moving.stretches import Passage
from sparsebeam_cli.pipeline.job import Job
from sparsebeam_cli.pipeline.moving.maps import MovingMaps
from sparsebeam_cli.spectra.blocks import Blocks

_BLOCK_S = 0.02  # sets how steeply the band falls towards 0 Hz
_HOP = 2**13  # samples of each piece, which then fades into the next
_FADE = 2**8


def halted(job: Job, places_m: Sequence[Real]) -> Iterator[Real]:
    """(samples, K), a piece at a time. All else that is found is kept out."""
    maps = job.follower
    assert isinstance(maps, MovingMaps)
    scene, source = maps.scene, maps.scene.source
    rate_hz, heard_s = source.sample_rate_hz, (source.start_s, source.start_s + source.duration_s)
    searched = maps.passage(slice(None), maps.plan.bins)
    others = find_emitters(searched).emitters
    wanted = []
    for place_m in places_m:
        # A source that stands that near is what the place means.
        apart_m = {each: np.linalg.norm(each.place_m - place_m) for each in others if each.moves}
        near = [each for each in apart_m if searched.is_one_place(each.place_m, place_m)]
        wanted.append(
            min(near, key=apart_m.__getitem__) if near else emitter_at(searched, place_m, True)
        )
    emitters = list(dict.fromkeys([*others, *wanted]))
    size = 4 * max(round(_BLOCK_S * rate_hz / 4), 2)
    whole = Passage(scene, Blocks(size, size // 2, "hann", size), np.arange(1, size // 2), heard_s)
    ranges_m = [np.linalg.norm(each.place_m - scene.model.reference_m) for each in wanted]
    delays_s = np.array(ranges_m) / scene.speed_m_s
    rising, tail = np.linspace(0, 1, _FADE + 2)[1:-1, None], None
    for first in range(0, source.n_samples, _HOP):
        time_s = source.start_s + np.arange(first, first + _HOP + _FADE) / rate_hz
        start_s = time_s[0] - delays_s.max()
        count = int((time_s[-1] - delays_s.min() - start_s) * whole.rate_hz) + 1
        stretch = whole.stretch(start_s, count)
        parted = Parted(stretch)
        parted.part(emitters)
        sound = np.empty((len(time_s), len(wanted)))
        for channel, each, at_s in zip(sound.T, wanted, time_s - delays_s[:, None], strict=True):
            envelope = CubicSpline(stretch.time_s, parted.signals[each])(at_s)
            channel[:] = (envelope * stretch.carrier(at_s)).real
        sound /= ranges_m
        if tail is not None:
            sound[:_FADE] = tail + rising * (sound[:_FADE] - tail)
        tail = sound[_HOP:]
        yield sound[: min(_HOP, source.n_samples - first)]
