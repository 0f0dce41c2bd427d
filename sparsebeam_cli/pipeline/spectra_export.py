"""One input to one spectra file."""

from dataclasses import asdict, replace
from pathlib import Path

from sparsebeam_cli.config.loading import LoadedConfig
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.atomic import check_replaceable, replacing_hdf5
from sparsebeam_cli.io.hdf5.spectra_file import write_spectra
from sparsebeam_cli.io.hdf5.spectra_origin import write_origin
from sparsebeam_cli.io.results import file_kind
from sparsebeam_cli.pipeline.gathering import InputRef
from sparsebeam_cli.pipeline.localize import Progress
from sparsebeam_cli.pipeline.measurement import open_measurement
from sparsebeam_cli.pipeline.repairing import repairs_of


def export_spectra(
    given: InputRef, loaded: LoadedConfig, output: Path, jobs: int, force: bool, progress: Progress
) -> list[str]:
    """Returns the warnings."""
    if loaded.config.spectrum.frame_s is not None:
        raise InputError("A spectra file holds a single frame; leave out spectrum.frame_s.")
    if stages := [key for key in loaded.config.stages if key != "input.background"]:
        raise InputError(f"A spectra file cannot hold {stages[0]}; localize the recording itself.")
    inputs = given.paths + loaded.files
    check_replaceable(output, inputs, lambda path: file_kind(path) == "spectra", force)
    # Dead channels stay in the file; the run that reads it leaves them out.
    config = loaded.config.with_keys(input={"dead_channels": "keep"})
    with open_measurement(given, config) as measurement, replacing_hdf5(output) as file:
        (spectra,) = measurement.frames(jobs, lambda share: progress("spectra", share))
        repairs = repairs_of(measurement)
        origin = replace(
            measurement.origin,
            channels=measurement.channels.tolist(),
            calibration=measurement.calibration.tolist(),
            conjugate=measurement.origin.conjugate or config.input.conjugate,
            warnings=measurement.warnings,
            repairs=[asdict(each) for each in repairs],
        )
        write_origin(file, origin)
        write_spectra(file, spectra, measurement.positions_m, measurement.unit)
    return origin.warnings + [each.warning(applied=False) for each in repairs]
