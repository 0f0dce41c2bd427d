"""What an Acoular user runs for third-octave maps: python acoular_bands.py SETTINGS.json."""

import json
import sys
from pathlib import Path

import acoular
import numpy as np
import soundfile


def band_maps(path, settings, steering):
    if path.endswith(".wav"):
        samples, rate_hz = soundfile.read(path, dtype="float32")
        source = acoular.TimeSamples(data=samples, sample_freq=rate_hz)
    else:
        source = acoular.TimeSamples(file=path)
    width_hz = source.sample_freq / 1024
    edges_hz = np.outer(settings["centres_hz"], [10**-0.05, 10**0.05])
    spectra = acoular.PowerSpectra(
        source=source,
        block_size=1024,
        window="Hanning",
        overlap="50%",
        precision="complex64",
        ind_low=round(edges_hz.min() / width_hz),
        ind_high=round(edges_hz.max() / width_hz) + 1,
    )
    beamformer = acoular.BeamformerBase(freq_data=spectra, steer=steering, r_diag=False)
    maps = []
    # Acoular's own bands are whole bins; sharing the edge bins lets the maps be compared.
    for lower, upper in edges_hz / width_hz:
        bins = range(round(lower), round(upper) + 1)
        shares = [min(upper, at + 0.5) - max(lower, at - 0.5) for at in bins]
        maps.append(sum(s * beamformer.result[at] for s, at in zip(shares, bins, strict=True)))
    return maps


def main():
    settings = json.loads(Path(sys.argv[1]).read_text())
    acoular.config.global_caching = "none"
    mics_m = np.array(settings["mics_m"])
    steering = acoular.SteeringVector(
        grid=acoular.RectGrid(x_min=-0.5, x_max=0.5, y_min=-0.5, y_max=0.5, z=1, increment=0.025),
        mics=acoular.MicGeom(pos_total=mics_m.T),
        ref=mics_m.mean(axis=0),
    )
    np.save(
        settings["output"], [band_maps(path, settings, steering) for path in settings["inputs"]]
    )


if __name__ == "__main__":
    main()
