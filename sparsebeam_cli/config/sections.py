"""The sections that describe the input, the array, the medium and the spectrum."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.limits import MAX_BLOCK_SIZE, MAX_CHANNELS
from sparsebeam_cli.settings import NonNegative, Positive, Section, Vector


class Calibrator(Section):
    """A recording of a sound calibrator: one file, or one file for each channel."""

    recording: str | list[str]
    level_db: float = 94.0
    frequency_hz: Positive = 1000.0


class RawFormat(Section):
    """Headerless PCM, by ffmpeg's names."""

    format: Literal[
        "u8", "s8", "alaw", "mulaw", "s16le", "s16be", "s24le", "s24be", "s32le", "s32be",
        "f32le", "f32be", "f64le", "f64be",
    ]  # fmt: skip
    channels: Annotated[int, Field(ge=1, le=MAX_CHANNELS)]


class Tacho(Section):
    channel: Annotated[int, Field(ge=0)]
    pulses_per_turn: Annotated[int, Field(ge=1, le=100_000)] = 1


Channels = list[Annotated[int, Field(ge=0)]]


class Input(Section):
    dataset: str | Annotated[list[str], Field(min_length=2)] | None = None
    raw: RawFormat | None = None
    channel_axis: Literal[0, 1] | None = None
    sample_rate_hz: Positive | None = None
    calibration: Positive | list[float] | str | Calibrator | None = None
    channels: Annotated[Channels, Field(min_length=2)] | None = None
    exclude_channels: Channels = Field(default_factory=list)
    dead_channels: Literal["exclude", "keep"] = "exclude"
    repair_channels: bool = True
    start_s: NonNegative = 0.0
    duration_s: Positive | None = None
    conjugate: bool = False
    background: str | None = None
    tacho: Tacho | None = None
    reference_channel: Annotated[int, Field(ge=0)] | None = None

    @property
    def other_channels(self) -> dict[str, int]:
        """Those that are no microphones of the array, by their keys."""
        named = {"tacho.channel": self.tacho.channel if self.tacho else None}
        named["reference_channel"] = self.reference_channel
        return {key: channel for key, channel in named.items() if channel is not None}

    @model_validator(mode="after")
    def _each_channel_once(self) -> Self:
        if self.channels and len(set(self.channels)) < len(self.channels):
            raise ValueError("channels names a channel twice; name each once")
        return self


class Array(Section):
    positions: str | list[Annotated[list[float], Field(min_length=2, max_length=3)]] | None = None
    units: Literal["m", "cm", "mm", "in", "inch", "ft"] | None = None
    reference: Literal["centroid"] | Vector = "centroid"
    body: Literal["rigid-sphere"] | None = None

    def reference_m(self, mics_m: Real) -> Real:
        return mics_m.mean(axis=0) if self.reference == "centroid" else np.array(self.reference)


class Plane(Section):
    """The plane on which one coordinate has the given value."""

    x_m: float | None = None
    y_m: float | None = None
    z_m: float | None = None

    @model_validator(mode="after")
    def _one_axis(self) -> Self:
        if [self.x_m, self.y_m, self.z_m].count(None) != 2:
            raise ValueError("give one of x_m, y_m and z_m")
        return self

    @property
    def axis(self) -> int:
        return [each is None for each in (self.x_m, self.y_m, self.z_m)].index(False)

    @property
    def at_m(self) -> float:
        return self.x_m or self.y_m or self.z_m or 0.0


class ReflectorPlane(Plane):
    reflection: Annotated[float, Field(ge=-1, le=1)] = 1.0


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, int | float | dict) else given


class MediumSection(Section):
    fluid: Literal["air", "water"] = "air"
    sound_speed_m_s: Positive | None = None
    temperature_c: Annotated[float, Field(gt=-100, lt=1500)] | None = None
    density_kg_m3: Positive | None = None
    mach: Vector | None = None
    shear_layer: Plane | None = None
    reflectors: Annotated[list[ReflectorPlane], BeforeValidator(_as_list)] | None = None
    humidity_percent: Annotated[float, Field(ge=0, le=100)] | None = None

    @model_validator(mode="after")
    def _one_speed(self) -> Self:
        if self.sound_speed_m_s is not None and self.temperature_c is not None:
            raise ValueError("give sound_speed_m_s or temperature_c, not both")
        return self

    @model_validator(mode="after")
    def _no_reflectors_face_each_other(self) -> Self:
        axes = [each.axis for each in self.reflectors or ()]
        if len(set(axes)) < len(axes):
            raise ValueError(
                "two parallel reflectors echo without end; keep the nearer one, "
                "or give the room's transfer functions as a grid of kind: measured"
            )
        return self


Frequencies = Annotated[
    list[Positive],
    Field(min_length=1),
    BeforeValidator(_as_list, json_schema_input_type=float | list[float]),
]


Bands = Literal["octave", "third-octave", "sixth-octave", "twelfth-octave", "total"]


class Spectrum(Section):
    block_size: Annotated[int, Field(ge=4, le=MAX_BLOCK_SIZE)] | None = None
    overlap: Annotated[float, Field(ge=0, le=0.95)] = 0.5
    window: Literal["hann", "rectangular", "hamming", "blackman", "flattop"] = "hann"
    frequencies_hz: Frequencies | None = None
    range_hz: Annotated[list[NonNegative], Field(min_length=2, max_length=2)] | None = None
    bands: Bands | None = None
    weighting: Literal["Z", "A", "C"] = "Z"
    frame_s: Positive | None = None
    orders: Frequencies | None = None

    @model_validator(mode="after")
    def _one_choice_of_frequencies(self) -> Self:
        if self.frequencies_hz and self.range_hz:
            raise ValueError("give frequencies_hz or range_hz, not both")
        if self.orders and (self.frequencies_hz or self.range_hz or self.bands):
            raise ValueError(
                "orders take the place of frequencies_hz, range_hz and bands; drop those"
            )
        if self.range_hz and self.range_hz[0] > self.range_hz[1]:
            raise ValueError("write range_hz as [lowest, highest]")
        return self
