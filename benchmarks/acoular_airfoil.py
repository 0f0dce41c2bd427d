"""What an Acoular user runs for CLEAN-SC maps: python acoular_airfoil.py FOLDER OUT"""

import sys
from pathlib import Path

import acoular
import numpy as np

CENTRES_HZ = 10 ** (np.arange(30, 41) / 10)
EXCLUDED = [1, 7]


def main(folder, output):
    acoular.config.global_caching = "none"
    samples = acoular.MaskedTimeSamples(file=folder / "example_data.h5", invalid_channels=EXCLUDED)
    source = acoular.Calib(
        source=samples, file=folder / "example_calib.xml", invalid_channels=EXCLUDED
    )
    steering = acoular.SteeringVector(
        grid=acoular.RectGrid(x_min=-0.6, x_max=0, y_min=-0.3, y_max=0.3, z=-0.68, increment=0.01),
        mics=acoular.MicGeom(file=folder / "array_56.xml", invalid_channels=EXCLUDED),
        env=acoular.Environment(c=346.04),
    )
    spectra = acoular.PowerSpectra(source=source, block_size=1024, window="Hanning", overlap="50%")
    beamformer = acoular.BeamformerCleansc(freq_data=spectra, steer=steering)
    np.save(output, [beamformer.synthetic(centre_hz, 3) for centre_hz in CENTRES_HZ])


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
