"""A scene to a recording or to spectra, with the truth beside them."""

import math
from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np
import soundfile

from sparsebeam_cli.checks.geometry import check_geometry
from sparsebeam_cli.config.medium import build_medium
from sparsebeam_cli.config.propagation import build_model, measured_model, refuse_uncovered
from sparsebeam_cli.config.scene import Scene, SceneSource
from sparsebeam_cli.datatypes import Complex, Grid, Real, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.atomic import check_replaceable, replacing, replacing_hdf5
from sparsebeam_cli.io.hdf5.spectra_file import write_spectra
from sparsebeam_cli.io.hdf5.transfers import read_transfers
from sparsebeam_cli.io.results import file_kind
from sparsebeam_cli.io.truth import TrueSource, Truth, is_truth, truth_path, write_truth
from sparsebeam_cli.limits import MAX_CHANNELS, MAX_SIMULATED_BYTES, refuse_above
from sparsebeam_cli.physics import scenes
from sparsebeam_cli.physics.measured import Measured
from sparsebeam_cli.physics.model import Model
from sparsebeam_cli.physics.point_grids import coordinate_list
from sparsebeam_cli.pipeline.moving.simulation import MovingStage
from sparsebeam_cli.settings import Range

_SOFTWARE = "sparsebeam simulate"
_SUBTYPES = {"float": "FLOAT", "pcm16": "PCM_16", "pcm24": "PCM_24"}
_FRAMES_PER_WRITE = 2**14


class _Stage:
    """The scene's array and sources, set up."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.rng = scene, np.random.default_rng([scene.seed, 0])
        self.mics_m = np.array(scene.array.positions, float)
        refuse_above(MAX_CHANNELS, len(self.mics_m), "microphones", "use fewer")
        self.medium = build_medium(scene.medium, self.mics_m)
        check_geometry(self.mics_m, self.medium)
        self.reference_m = scene.array.reference_m(self.mics_m)
        self.response: Complex = scenes.mismatch(self.rng, len(self.mics_m), **dict(scene.mismatch))
        self.shaft = MovingStage(scene, self.medium.sound_speed_m_s)
        self.grids: list[Grid] = []
        self.emitters: list[scenes.Emitter] = []
        for index in range(len(scene.sources)):
            self.emitters.append(self._emitter(index))

    def _placed(self, source: SceneSource) -> tuple[Grid, Model]:
        array, every = self.scene.array, np.arange(len(self.mics_m))
        if source.resolved_kind != "measured":
            grid = source.build(self.mics_m)
            return grid, build_model(source, grid, array, self.medium, self.mics_m, every >= 0)
        stored = read_transfers(Path(str(source.file)))
        if stored.transfer.shape[1] != len(every):
            raise InputError(
                f"{source.file} has {stored.transfer.shape[1]} microphones, and the array "
                f"{len(every)}; give a position for each."
            )
        grid, model = measured_model(stored, every, self.mics_m, array, self.medium)
        place = source.place
        is_one = place and all(map(np.isscalar, place.values()))
        if not is_one or place.keys() - grid.coordinates:
            raise InputError(
                f"Place a source of {source.file} with a number for {', '.join(grid.coordinates)}."
            )
        place = {name: np.array([place.get(name, 0.0)]) for name in grid.coordinates}
        model = model.at(grid.points_at(place))
        nearest = {name: values[model.cells] for name, values in grid.coordinates.items()}
        return coordinate_list(nearest), model

    def refuse_uncovered(self, frequency_hz: Real) -> None:
        for source, emitter in zip(self.scene.sources, self.emitters, strict=True):
            if isinstance(emitter.model, Measured):
                low_hz, high_hz = emitter.band_hz
                sounding_hz = frequency_hz[(frequency_hz >= low_hz) & (frequency_hz <= high_hz)]
                sounding_hz = np.atleast_1d(emitter.frequency_hz or sounding_hz)
                refuse_uncovered(emitter.model, sounding_hz, str(source.file), "band_hz")

    def _emitter(self, index: int) -> scenes.Emitter:
        source = self.scene.sources[index]
        grid, model = self._placed(source)
        self.grids.append(grid)
        with np.errstate(all="ignore"):
            norms = np.linalg.norm(model.columns(np.ones(1))[0], axis=0)
        if not (np.isfinite(norms) & (norms > 0)).all():
            raise InputError(f"Source {index} lies on a microphone or the reference; move it.")
        leader = source.coherent_with
        emitter = scenes.Emitter(
            model,
            source.rms_pa or math.sqrt(self._power_of(source.level_db or 0.0)),
            tone=source.signal == "tone" or source.frequency_hz is not None,
            coherent=source.coherent,
            leader=index if leader is None else self.emitters[leader].leader,
            phase_rad=math.radians(source.phase_deg),
            frequency_hz=source.frequency_hz,
            band_hz=(min(source.band_hz), max(source.band_hz)) if source.band_hz else (0, np.inf),
            active_s=(min(source.active_s), max(source.active_s))
            if source.active_s
            else (0, np.inf),
        )
        return self.shaft.set_going(emitter, source)

    def _power_of(self, level_db: float) -> float:
        return self.medium.reference_pressure_pa**2 * 10 ** (level_db / 10)

    def noise_power(self, signal_power: Real) -> Real:
        if self.scene.snr_db is not None:
            return signal_power / 10 ** (self.scene.snr_db / 10)
        noise_db = self.scene.noise_db
        return np.full_like(signal_power, 0.0 if noise_db is None else self._power_of(noise_db))

    def true_source(
        self, index: int, simulated: scenes.Simulated, **spread: list[float]
    ) -> TrueSource:
        return TrueSource(
            {name: values.tolist() for name, values in self.grids[index].coordinates.items()},
            simulated.power[index].tolist(),
            simulated.point_power[index].tolist(),
            **spread,
        )


def simulate_spectra(scene: Scene) -> tuple[Spectra, Truth]:
    if scene.spectra is None:
        raise InputError(
            "An .h5 output holds spectra, and the scene has no `spectra:` section; "
            "add one with frequencies_hz, or write a .wav."
        )
    if scene.motion or scene.tacho:
        raise InputError("Spectra cannot hold motion or a tacho; write a .wav.")
    stage, asked, n_snapshots = _Stage(scene), scene.spectra.frequencies_hz, scene.spectra.snapshots
    frequency_hz = asked.values if isinstance(asked, Range) else np.unique(asked).astype(float)
    size = 16 * len(frequency_hz) * len(stage.mics_m) * n_snapshots
    refuse_above(MAX_SIMULATED_BYTES, size, "bytes of snapshots", "ask for fewer")
    stage.refuse_uncovered(frequency_hz)
    simulated = scenes.simulate_snapshots(
        stage.emitters, frequency_hz, n_snapshots, stage.response, scene.seed
    )
    snapshots = np.asarray(simulated.data, complex)
    noise_power = stage.noise_power(np.vecdot(snapshots, snapshots).real.mean(axis=1) / n_snapshots)
    scenes.add_snapshot_noise(stage.rng, snapshots, noise_power)
    sources = [stage.true_source(index, simulated) for index in range(len(scene.sources))]
    truth = Truth(sources, frequency_hz.tolist(), noise_power.tolist(), stage.reference_m.tolist())
    return Spectra(frequency_hz, n_snapshots, snapshots), truth


def simulate_recording(scene: Scene) -> tuple[Real, Truth]:
    """(samples, M) in Pa."""
    stage, rate_hz = _Stage(scene), scene.recording.sample_rate_hz
    size = 4 * scene.recording.duration_s * rate_hz * len(stage.mics_m)
    refuse_above(MAX_SIMULATED_BYTES, size, "bytes of samples", "shorten recording.duration_s")
    n_samples = max(4, round(scene.recording.duration_s * rate_hz))
    spreads = []
    for index, emitter in enumerate(stage.emitters):
        if emitter.tone and emitter.frequency_hz is None:
            raise InputError(f"Source {index} is a tone; give it a frequency_hz.")
        band_hz = [emitter.frequency_hz] * 2 if emitter.frequency_hz else list(emitter.band_hz)
        if band_hz[0] >= rate_hz / 2:
            raise InputError(
                f"Source {index} lies above the Nyquist frequency, {rate_hz / 2:g} Hz; "
                "raise recording.sample_rate_hz."
            )
        spreads.append(
            {
                "band_hz": np.minimum(band_hz, rate_hz / 2).tolist(),
                "active_s": np.minimum(emitter.active_s, n_samples / rate_hz).tolist(),
            }
        )
    stage.refuse_uncovered(np.fft.rfftfreq(n_samples, 1 / rate_hz)[1 : -1 : 1 + n_samples // 8192])
    simulated = scenes.simulate_samples(
        stage.emitters, n_samples, rate_hz, stage.response, scene.seed
    )
    samples = simulated.data.real
    signal_power = np.mean([np.mean(np.square(channel, dtype=float)) for channel in samples.T])
    noise_power = stage.noise_power(np.array([signal_power]))
    scenes.add_sample_noise(stage.rng, samples, float(noise_power[0]))
    samples = stage.shaft.with_tacho(samples)
    sources = [stage.true_source(index, simulated, **each) for index, each in enumerate(spreads)]
    reference_m, full_scale_pa = stage.reference_m.tolist(), scene.recording.full_scale_pa
    return samples, Truth(
        sources, None, noise_power.tolist(), reference_m, full_scale_pa, n_samples / rate_hz
    )


def simulate_to_file(scene: Scene, output: Path, inputs: Iterable[Path], force: bool) -> None:
    suffix = output.suffix.lower()
    if suffix not in (".wav", ".h5", ".hdf5"):
        raise InputError(f"{output} is neither .wav (a recording) nor .h5 (spectra); rename it.")
    check_replaceable(output, inputs, _is_simulated, force)
    check_replaceable(truth_path(output), inputs, is_truth, force)
    if suffix == ".wav":
        samples, truth = simulate_recording(scene)
        _write_wav(output, samples, scene)
    else:
        spectra, truth = simulate_spectra(scene)
        with replacing_hdf5(output) as file:
            write_spectra(file, spectra, np.array(scene.array.positions, float), "Pa")
            file.attrs["software"] = _SOFTWARE
    write_truth(truth_path(output), truth)


def _write_wav(output: Path, samples: Real, scene: Scene) -> None:
    settings = scene.recording
    peak_pa = max(samples.max(), -samples.min())
    if settings.format != "float" and peak_pa >= settings.full_scale_pa:
        raise InputError(
            f"The sound peaks at {peak_pa:.3g} Pa and would clip; raise recording.full_scale_pa."
        )
    layout = (settings.sample_rate_hz, samples.shape[1], _SUBTYPES[settings.format])
    with replacing(output) as partial:
        try:
            with soundfile.SoundFile(bytes(partial), "w", *layout, format="WAV") as file:
                file.software = _SOFTWARE
                for start in range(0, len(samples), _FRAMES_PER_WRITE):
                    file.write(samples[start : start + _FRAMES_PER_WRITE] / settings.full_scale_pa)
        except (soundfile.SoundFileError, AssertionError) as error:  # a short write is asserted
            raise OSError("the write was cut short") from error


def _is_simulated(path: Path) -> bool:
    """Measured data is never replaced, even if a truth file lies beside it."""
    if file_kind(path) == "spectra":
        with h5py.File(path, "r", locking=False) as file:
            return bool(file.attrs.get("software") == _SOFTWARE)
    try:
        with soundfile.SoundFile(bytes(path)) as sound:
            return bool(sound.software.startswith(_SOFTWARE))
    except soundfile.SoundFileError:
        return False
