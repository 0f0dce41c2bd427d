import h5py
import hdf5plugin
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sparsebeam_cli.datatypes import Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.hdf5.spectra_file import write_spectra
from sparsebeam_cli.io.inputs import open_input
from tests.truth import gaussian, spiral

SAMPLES = np.random.default_rng(0).standard_normal((1000, 4))
MICS_M = spiral(4)
SNAPSHOTS = gaussian(np.random.default_rng(1), 4, 4, 6)
CSM = SNAPSHOTS @ SNAPSHOTS.conj().mT / 6
FREQUENCY_HZ = np.array([500.0, 750, 1000, 1250])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "input.h5"


def samples_of(path, **options):
    with open_input(path, **options) as source:
        assert source.sample_rate_hz == 1000
        return source.read(0, source.n_samples)


def spectra_of(path, channels=range(4)):
    with open_input(path) as source:
        return source.read(np.arange(4), np.array(channels)), source.metadata


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("storage", [{}, {"compression": "gzip"}, dict(hdf5plugin.Blosc())])
def test_either_axis_order_and_any_compression(path, transposed, storage):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("run/p", data=SAMPLES.T if transposed else SAMPLES, **storage)
        dataset.attrs["sample_freq"] = 1000
    assert_array_equal(samples_of(path), SAMPLES)
    assert_array_equal(samples_of(path, dataset="/run/p", start_s=0.5), SAMPLES[500:])


def test_the_geometry_or_the_user_decides_the_axis_of_a_short_recording():
    short = SAMPLES[:3]
    assert_array_equal(samples_of(short, sample_rate_hz=1000, n_channels_hint=4), short)
    assert_array_equal(samples_of(short.T, sample_rate_hz=1000, channel_axis=0), short)


def test_matlab(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["p"], file["Fs"] = SAMPLES.T, [[1000.0]]
        file["p"].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    assert_array_equal(samples_of(path), SAMPLES)
    with h5py.File(path, "a") as file:
        file["Pmic"] = MICS_M.T
    with pytest.raises(InputError, match=r"input\.dataset .*/Pmic, /p"):
        samples_of(path)
    path.write_bytes(b"MATLAB 5.0 MAT-file".ljust(200))
    with pytest.raises(InputError, match="not a valid MAT file"):
        samples_of(path)


@pytest.mark.parametrize("way", ["link", "soft link", "group", "storage", "virtual"])
def test_data_in_other_files_is_refused(path, way):
    other = str(path.with_name("other.h5"))
    with h5py.File(other, "w") as file:
        file["time_data"] = SAMPLES
    with h5py.File(path, "w") as file:
        if way == "storage":
            file.create_dataset("time_data", (100, 4), "f4", external=[(other, 0, 1600)])
        elif way == "virtual":
            layout = h5py.VirtualLayout(SAMPLES.shape, "f8")
            layout[:] = h5py.VirtualSource(other, "time_data", SAMPLES.shape)
            file.create_virtual_dataset("time_data", layout)
        elif way == "link":
            file["time_data"] = h5py.ExternalLink(other, "/time_data")
        else:
            file["away"] = h5py.ExternalLink(other, "/" if way == "group" else "/time_data")
            file["time_data"] = h5py.SoftLink("/away/time_data" if way == "group" else "/away")
    with pytest.raises(InputError, match="another file"):
        samples_of(path, sample_rate_hz=1000)


def test_what_was_never_written_is_not_read_as_silence(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("time_data", (10**12, 4), "f8", chunks=(100, 2))[:1000] = SAMPLES
    with pytest.raises(InputError, match="really holds 1 s"):
        samples_of(path, sample_rate_hz=1000)
    assert_array_equal(samples_of(path, sample_rate_hz=1000, duration_s=1), SAMPLES)
    path.write_bytes(path.read_bytes()[:20000])
    with pytest.raises(InputError, match="cut short"):
        samples_of(path)


@pytest.mark.parametrize("values", [{"snapshots": SNAPSHOTS}, {"stored_csm": CSM}])
def test_spectra_come_back_whole(path, values):
    details = {"time_s": 1.5, "bin_width_hz": 50.0, "snapshot_worth": 0.9, "bin_worth": 0.5}
    with h5py.File(path, "w") as file:
        write_spectra(file, Spectra(FREQUENCY_HZ, 6, **values, **details), MICS_M, "FS")
    spectra, metadata = spectra_of(path)
    assert_allclose(spectra.csm, CSM)
    assert {name: getattr(spectra, name) for name in details} == details
    assert (spectra.n_snapshots, metadata.unit) == (6, "FS")
    assert_array_equal(metadata.positions_m, MICS_M)


def write_own(path, csm=CSM, frequency_hz=FREQUENCY_HZ, n_snapshots=6):
    with h5py.File(path, "w") as file:
        file["frequency_hz"], file["csm"] = frequency_hz, csm
        if n_snapshots:
            file["csm"].attrs["n_snapshots"] = n_snapshots


def test_a_users_bins_are_sorted_and_a_faulty_channel_can_be_left_out(path):
    csm = CSM.copy()
    csm[:, 3] = np.nan
    write_own(path, csm[[2, 0, 3, 1]], FREQUENCY_HZ[[2, 0, 3, 1]])
    spectra, metadata = spectra_of(path, range(3))
    assert_allclose(spectra.csm, CSM[:, :3, :3])
    assert_array_equal(spectra.frequency_hz, FREQUENCY_HZ)
    assert metadata.unit == "Pa"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"csm": np.triu(CSM)}, "not Hermitian"),
        ({"csm": -CSM}, "negative power"),
        ({"csm": CSM * np.nan}, "NaN"),
        ({"csm": CSM[0]}, "shape"),
        ({"csm": CSM[:, :3]}, "shape"),
        ({"frequency_hz": [500, 500, 600, 700]}, "repeated"),
        ({"n_snapshots": None}, "n_snapshots"),
    ],
)
def test_faulty_spectra_are_refused(path, fault, cause):
    write_own(path, **fault)
    with pytest.raises(InputError, match=cause):
        spectra_of(path)


def write_array_methods(path, variant):
    """Four microphones and four bins, so that the shape alone tells nothing."""
    stored = np.transpose if variant == "column-major" else np.asarray
    csm = {"psd": CSM / 250, "negative sign": CSM.conj()}.get(variant, CSM).transpose(1, 2, 0)
    names = {"amiet": ("CsmReal", "CsmImaginary"), "short name": ("csmReal", "csmImag")}
    with h5py.File(path, "w") as file:
        group = file.create_group("CsmData")
        real, imaginary = names.get(variant, ("csmReal", "csmImaginary"))
        group[real], group[imaginary] = stored(csm.real), stored(csm.imag)
        group["binCenterFrequenciesHz"] = FREQUENCY_HZ[None] if variant == "amiet" else FREQUENCY_HZ
        group.attrs["fftSign"] = -1 if variant == "negative sign" else 1
        group.attrs["spectrumType\t"] = "psd" if variant == "psd" else "narrowband"
        file["MetaData/dataLayout"] = stored(np.arange(1, 25).reshape(2, 3, 4, order="F"))
        file["MetaData/ArrayAttributes/microphonePositionsM"] = stored(MICS_M)
        measurement = file.create_group("MeasurementData")
        if variant == "amiet":
            measurement["speedOfSoundMPerS"], measurement["machNumber"] = [340.0], [[0.1, 0, 0]]
        else:
            measurement.attrs["speedOfSoundMPerS"] = 340
            compound = np.array((0.1, 0, 0), [(name, "f8") for name in "123"])
            file.create_group("MetaData/TestAttributes").attrs["machNumber"] = compound


@pytest.mark.parametrize(
    "variant", ["plain", "amiet", "short name", "psd", "column-major", "negative sign"]
)
def test_array_methods_variants(path, variant):
    write_array_methods(path, variant)
    spectra, metadata = spectra_of(path)
    assert_allclose(spectra.csm, CSM)
    assert_array_equal(metadata.positions_m, MICS_M)
    assert (metadata.sound_speed_m_s, metadata.mach, metadata.unit) == (340, (0.1, 0, 0), "Pa")
    assert any("input.conjugate" in text for text in metadata.warnings) == (
        variant == "negative sign"
    )


@pytest.mark.parametrize("stored", [SAMPLES, SAMPLES.T])
def test_array_methods_time_series(path, stored):
    with h5py.File(path, "w") as file:
        file["MicrophoneData/microphoneDataPa"] = stored
        file["MicrophoneData/microphoneDataPa"].attrs["sampleRateHz"] = 1000
        file["MetaData/ArrayAttributes/microphonePositionsM"] = MICS_M
    assert_array_equal(samples_of(path), SAMPLES)


def test_the_benchmarks_own_files(real_data):
    folder = real_data / "array-methods-b11"
    with open_input(folder / "b11aTimeSeries.h5") as source:
        samples = source.read(0, source.n_samples)
        assert (source.metadata.sound_speed_m_s, source.metadata.warnings) == (343, ())
        assert_allclose(source.metadata.positions_m[0], [0, 0.5, 0])
    window = np.hanning(128)
    blocks = np.lib.stride_tricks.sliding_window_view(samples, 128, axis=0)[::64]
    snapshots = np.fft.rfft(blocks * window).T[3:14]
    truth = 2 * snapshots @ snapshots.conj().mT / (6.5 * 128 * window @ window)
    with open_input(folder / "b11aCsmEss.h5") as source:
        assert_allclose(source.read(np.arange(3, 14), np.arange(8)).csm, truth, atol=1e-7)


def write_matlab(path, **variables):
    """As `save -v7.3` does: axes reversed, trailing ones dropped, complex numbers as pairs."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            values = np.atleast_2d(values)
            values = (values[..., 0] if values.shape[2:] == (1,) else values).T
            if np.iscomplexobj(values):
                values = np.rec.fromarrays([values.real, values.imag], names="real,imag")
            file.create_dataset(name, data=values).attrs["MATLAB_class"] = np.bytes_("double")


@pytest.mark.parametrize(
    ("name", "values", "axes", "n_bins"),
    [
        *(("csm", CSM, (1, 2, 0), n_bins) for n_bins in (4, 3, 1)),
        ("csm", CSM, (0, 1, 2), 3),
        *(("snapshots", SNAPSHOTS, axes, 3) for axes in ((0, 1, 2), (1, 2, 0), (2, 1, 0))),
        ("snapshots", SNAPSHOTS, (1, 2, 0), 1),
    ],
)
def test_matlabs_spectra_are_not_conjugated(path, name, values, axes, n_bins):
    stored = {name: values[:n_bins].transpose(axes), "frequency_hz": FREQUENCY_HZ[:n_bins]}
    write_matlab(path, **stored, n_snapshots=6, positions_m=MICS_M)
    with open_input(path) as source:
        assert_allclose(source.read(np.arange(n_bins), np.arange(4)).csm, CSM[:n_bins])
        assert_array_equal(source.metadata.positions_m, MICS_M)
        assert source.n_snapshots == 6


def array_methods_with(path, variant="plain", frequency_hz=FREQUENCY_HZ, **attributes_by_group):
    write_array_methods(path, variant)
    with h5py.File(path, "a") as file:
        file["CsmData/binCenterFrequenciesHz"][:] = frequency_hz
        del file["MeasurementData"], file["MetaData/TestAttributes"]
        del file["CsmData"].attrs["spectrumType\t"]
        for group, attributes in attributes_by_group.items():
            file.require_group(group).attrs.update(attributes)
    return path


@pytest.mark.parametrize("group", ["MetaData", "MetaData/TestAttributes", "MeasurementData", "/"])
def test_array_methods_values_wherever_they_are_stored(path, group):
    stated = {"speedOfSoundMPerS": 331, "machNumber": [0, 0.2, 0], "spectrumType": "PSD"}
    spectra, metadata = spectra_of(array_methods_with(path, "psd", **{group: stated}))
    assert_allclose(spectra.csm, CSM)
    assert (metadata.sound_speed_m_s, metadata.mach, metadata.questions) == (331, (0, 0.2, 0), ())
    assert "250 Hz wide" in metadata.warnings[0]
    cold = spectra_of(array_methods_with(path, **{group: {"staticTemperatureK": 273.15}}))[1]
    assert cold.sound_speed_m_s == pytest.approx(331.3, abs=0.2)


def test_a_density_at_chosen_frequencies_needs_the_width_of_its_bins(path):
    chosen = {"frequency_hz": [500, 1000, 2000, 4000], "CsmData": {"csmUnits": "Pa^2/Hz"}}
    with pytest.raises(InputError, match="width is unknown"):
        spectra_of(array_methods_with(path, **chosen))
    build = {"sampleRateHz": 51200, "blockSizePts": 1024}
    spectra, metadata = spectra_of(array_methods_with(path, **chosen, CsmBuild=build))
    assert_allclose(spectra.csm, 50 * CSM)
    assert (metadata.unit, metadata.warnings) == ("Pa", ())


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"spectrumType": "octave-3"}, "summed over a band"),
        ({"spectrumType": "octave-12"}, "summed over a band"),
        ({"csmUnits": "dB"}, "are in dB"),
    ],
)
def test_array_methods_spectra_of_another_kind_are_refused(path, stated, cause):
    with pytest.raises(InputError, match=cause):
        spectra_of(array_methods_with(path, CsmData=stated))
