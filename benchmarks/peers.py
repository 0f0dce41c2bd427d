"""Acoular and pyroomacoustics, run on one of our problems with their disk caches off."""

import warnings

import numpy as np


def acoular_maps(problem, beamformer, steering="true-level", **settings):
    """(F, N) from the class `Beamformer<beamformer>`; nothing is kept from one call to the next."""
    return acoular_job(problem, beamformer, steering, **settings)()


def acoular_job(problem, beamformer, steering="true-level", **settings):
    """A function that computes those maps anew, with the geometry already set up."""
    acoular, steer, spectra = _acoular(), _steering(problem, steering), problem.spectra
    data = acoular.PowerSpectraImport(csm=spectra.csm.copy(), frequencies=spectra.frequency_hz)
    kind = getattr(acoular, f"Beamformer{beamformer}")

    def job():
        result = kind(freq_data=data, steer=steer, cached=False, **settings).result
        return np.array([result[index] for index in range(len(spectra.frequency_hz))])

    return job


def acoular_point_spread(problem):
    """(N, N) at the first bin: nine tenths of the cost of Acoular's DAMAS, and free of the data."""
    return (
        _acoular()
        .PointSpreadFunction(
            steer=_steering(problem, "true-level"),
            freq=problem.spectra.frequency_hz[0],
            calcmode="full",
            precision="float32",
            cached=False,
        )
        .psf[:]
    )


def acoular_damas(problem, point_spread, r_diag, n_iter):
    """What `BeamformerDamas` does, with its own solver, for a point spread that is at hand."""
    dirty = acoular_maps(problem, "Base", r_diag=r_diag)[0].astype(float)
    clean = dirty.copy()
    _acoular().fastFuncs.damasSolverGaussSeidel(point_spread, dirty, n_iter, 1.0, clean)
    return clean


def _acoular():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that NumPy was imported first
        import acoular
    acoular.config.global_caching = "none"
    return acoular


def _steering(problem, steering):
    acoular, model = _acoular(), problem.model
    return acoular.SteeringVector(
        grid=acoular.ImportGrid(pos=problem.grid.points.T.copy()),
        mics=acoular.MicGeom(pos_total=model.mics_m.T.copy()),
        env=acoular.Environment(c=model.medium.sound_speed_m_s),
        ref=model.reference_m,
        steer_type=steering.replace("-", " "),
    )


def pyroomacoustics_job(problem, algorithm, sample_rate_hz, block_size, n_sources=1):
    """A function that locates sources on the problem's azimuths, and returns the locator."""
    import pyroomacoustics

    model, spectra = problem.model, problem.spectra
    bins = np.rint(spectra.frequency_hz * block_size / sample_rate_hz).astype(int)
    blocks = np.zeros((len(model.mics_m), block_size // 2 + 1, spectra.n_snapshots), complex)
    blocks[:, bins] = spectra.snapshots.transpose(1, 0, 2)
    locator = pyroomacoustics.doa.algorithms[algorithm](
        model.mics_m.T[:2],
        sample_rate_hz,
        block_size,
        c=model.medium.sound_speed_m_s,
        num_src=n_sources,
        azimuth=np.radians(problem.grid.axes["azimuth_deg"]),
    )

    def job():
        locator.locate_sources(blocks, num_src=n_sources, freq_bins=bins)
        return locator

    return job
