import shutil
import struct
import subprocess

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.inputs import is_mono_audio, open_input

RATE_HZ = 8000
SAMPLES = np.random.default_rng(0).integers(-20000, 20000, (16001, 3)) / 2**15
FORMATS = [
    *(("WAV", subtype) for subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
    *((kind, "PCM_24") for kind in ("WAVEX", "RF64", "W64", "FLAC", "AIFF", "CAF", "AU")),
]


def written(path, kind="WAV", subtype="PCM_24", samples=SAMPLES, **options):
    soundfile.write(path, samples, RATE_HZ, subtype, format=kind, **options)
    return path


def samples_of(path, **options):
    with open_input(path, **options) as source:
        return source.read(0, source.n_samples)


def declare(path, size):
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"data") + 4, size)
    path.write_bytes(content)


@pytest.mark.parametrize(("kind", "subtype"), FORMATS)
def test_every_format_gives_the_samples_whatever_its_name(tmp_path, kind, subtype):
    path = written(tmp_path / "misnamed.raw", kind, subtype)
    assert_array_equal(samples_of(path), SAMPLES)
    assert_array_equal(samples_of(path, start_s=0.5, duration_s=1), SAMPLES[4000:12000])


@pytest.mark.parametrize("endian", ["LITTLE", "BIG"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "ULAW", "PCM_16", "PCM_24", "PCM_32", "FLOAT"])
def test_samples_past_the_header_are_the_same_bits(tmp_path, subtype, endian):
    samples = np.random.default_rng(1).uniform(-1.1, 1.1, (1000, 3))
    path = written(tmp_path / "a.wav", "WAV", subtype, samples, endian=endian)
    whole, content = soundfile.read(path)[0], bytearray(path.read_bytes())
    size_at = content.index(b"data") + 4
    content[size_at : size_at + 4] = (120).to_bytes(4, endian.lower())
    path.write_bytes(content)
    assert_array_equal(samples_of(path, duration_s=1000 / 8000), whole)


@pytest.mark.parametrize(("kind", "subtype"), [entry for entry in FORMATS if entry[0] != "CAF"])
def test_a_cut_file_is_refused_with_its_true_length(tmp_path, kind, subtype):
    path = written(tmp_path / "cut", kind, subtype)
    path.write_bytes(path.read_bytes()[: int(0.8 * path.stat().st_size)])
    for duration_s in (None, 1.9):
        with pytest.raises(InputError, match=r"cut short, and really holds 1\.[456]\d* s"):
            samples_of(path, duration_s=duration_s)
    assert_array_equal(samples_of(path, duration_s=1.4), SAMPLES[:11200])


@pytest.mark.parametrize("size", [0, 9 * 4000])
@pytest.mark.parametrize("samples", [SAMPLES, SAMPLES * (np.arange(16001) > 5000)[:, None]])
def test_a_stale_header_hides_nothing(tmp_path, size, samples):
    path = written(tmp_path / "stale.wav", samples=samples)
    declare(path, size)
    with pytest.raises(InputError, match=r"hides part of its data, and really holds 2\.000125 s"):
        samples_of(path)
    assert_array_equal(samples_of(path, duration_s=2.000125), samples)


def test_metadata_after_the_samples_is_not_taken_for_samples(tmp_path):
    path = written(tmp_path / "tagged.wav")
    path.write_bytes(path.read_bytes() + b"LIST" + struct.pack("<I", 400) + bytes(400))
    assert_array_equal(samples_of(path), SAMPLES)


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFF000, 0x7FFFF000 // 6 * 6, 0xFFFFFFFC])
def test_a_placeholder_length_is_read_to_the_end_even_past_4_gib(tmp_path, size):
    path = written(tmp_path / "piped.wav", subtype="PCM_16")
    declare(path, size)
    assert_array_equal(samples_of(path), SAMPLES)
    with path.open("r+b") as file:
        file.seek(44 + 6 * 10**9)  # a sparse file
        file.write(struct.pack("<3h", 2**14, 0, -(2**13)))
    with open_input(path) as source:
        assert source.n_samples == 10**9 + 1
        assert source.read(10**9, 10**9 + 1).tolist() == [[0.5, 0, -0.25]]
    path.unlink()


@pytest.mark.parametrize(
    "command",
    [
        "sox -t s16 -r 8000 -c 3 - -b 24 -t wav -",
        "sox -t s16 -r 8000 -c 3 - -t wav -",
        "sox -t s16 -r 8000 -c 3 - -t aiff -",
        "sox -t s16 -r 8000 -c 3 - -t au -",
        *(
            f"ffmpeg -f s16le -ar 8000 -ac 3 -i - {output} -"
            for output in (
                *("-f wav", "-c:a pcm_s24le -f wav", "-c:a pcm_f32le -rf64 always -f wav"),
                *("-f w64", "-f flac", "-f aiff"),
            )
        ),
    ],
)
def test_what_sox_and_ffmpeg_write_into_a_pipe(tmp_path, command):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"{command.split()[0]} is not installed")
    raw = (SAMPLES * 2**15).astype("<i2").tobytes()
    piped = subprocess.run(command.split(), input=raw, capture_output=True, check=True)
    (tmp_path / "spooled").write_bytes(piped.stdout)
    assert_array_equal(samples_of(tmp_path / "spooled"), SAMPLES)


def test_one_mono_file_for_each_channel(tmp_path):
    paths = [written(tmp_path / f"{at}.wav", samples=SAMPLES[:, at]) for at in range(3)]
    assert all(map(is_mono_audio, paths))
    assert not is_mono_audio(written(tmp_path / "all.wav"))
    assert_array_equal(samples_of(paths[::-1]), SAMPLES[:, ::-1])
    written(paths[1], samples=SAMPLES[:8000, 1])
    with pytest.raises(InputError, match=r"1\.wav is shorter than .* holds 1 s"):
        samples_of(paths)
    assert_array_equal(samples_of(paths, duration_s=1), SAMPLES[:8000])
    soundfile.write(paths[1], SAMPLES[:, 1], 16000)
    with pytest.raises(InputError, match="sampled at 16000 Hz"):
        samples_of(paths)


def test_damaged_headers_give_samples_or_a_sentence(tmp_path):
    rng = np.random.default_rng(3)
    outcomes = set()
    for kind, subtype in FORMATS:
        clean = written(tmp_path / "a", kind, subtype, SAMPLES[:500]).read_bytes()
        for _ in range(25):
            content = bytearray(clean[: rng.choice([len(clean), rng.integers(120)])].ljust(1))
            content[rng.integers(min(120, len(content)))] = rng.choice([0, 255, rng.integers(256)])
            (tmp_path / "a").write_bytes(content)
            try:
                outcomes.add(samples_of(tmp_path / "a").ndim)
            except InputError:
                outcomes.add("refused")
    assert outcomes == {2, "refused"}


def test_scipys_header_variants(real_data):
    folder = real_data / "wav-formats"
    for path in folder.glob("*.wav"):
        if not path.name.endswith(("-36bit.wav", "-45bit.wav", "-53bit.wav", "5S-64bit.wav")):
            assert_allclose(samples_of(path), soundfile.read(path, always_2d=True)[0], atol=0)
    for path in folder.glob("malformed/*.wav"):
        with pytest.raises(InputError):
            samples_of(path)
