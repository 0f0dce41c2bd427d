"""The scene file that `sparsebeam simulate` reads."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from sparsebeam_cli.config.document import ConfigSource, read_document
from sparsebeam_cli.config.grid import GridSection
from sparsebeam_cli.config.loading import with_points_read, with_positions_read
from sparsebeam_cli.config.motion import MotionSection, refuse_unless_open_air
from sparsebeam_cli.config.propagation import refuse_effects_on_measured
from sparsebeam_cli.config.sections import Array, Frequencies, MediumSection
from sparsebeam_cli.config.validation import validate
from sparsebeam_cli.settings import NonNegative, Positive, Range, Section

Interval = Annotated[list[NonNegative], Field(min_length=2, max_length=2)]
Level = Annotated[float, Field(gt=-300, lt=300)]

_PLACE_KEYS = ("x_m", "y_m", "z_m", "azimuth_deg", "elevation_deg", "angle_deg")


class SceneSource(GridSection):
    """Placed like a grid: a range on an axis makes an extended source."""

    level_db: Level | None = None
    rms_pa: Positive | None = None
    signal: Literal["noise", "tone"] = "noise"
    frequency_hz: Positive | None = None
    band_hz: Interval | None = None
    active_s: Interval | None = None
    coherent: bool = True
    coherent_with: Annotated[int, Field(ge=0)] | None = None
    phase_deg: float = 0.0
    moves: bool = True
    order: Positive | None = None

    @property
    def place(self) -> dict[str, Any]:
        """On a measured grid, these keys choose the nearest of the file's places."""
        return self._given(_PLACE_KEYS)

    @property
    def _own_keys(self) -> tuple[str, ...]:
        return super()._own_keys + _PLACE_KEYS * (self.resolved_kind == "measured")

    @model_validator(mode="after")
    def _one_place_and_level(self) -> Self:
        if self.missing:
            raise ValueError(f"{self.missing} is missing; give a number or {{start, stop, step}}")
        if (self.level_db is None) == (self.rms_pa is None):
            raise ValueError("give either level_db or rms_pa")
        if self.order and (self.frequency_hz or self.band_hz):
            raise ValueError("order takes the place of frequency_hz and band_hz; drop those")
        return self


class SceneRecording(Section):
    sample_rate_hz: Annotated[int, Field(gt=0, lt=2**31)] = 48000
    duration_s: Positive = 1.0
    format: Literal["float", "pcm16", "pcm24"] = "float"
    full_scale_pa: Positive = 1.0


class SceneSpectra(Section):
    frequencies_hz: Frequencies | Range
    snapshots: Annotated[int, Field(ge=1)] = 100


class Mismatch(Section):
    gain_db: NonNegative = 0.0
    phase_deg: NonNegative = 0.0


class SceneTacho(Section):
    """The recording's last channel. Several speeds are passed at even steps of time."""

    rpm: Frequencies | None = None
    pulses_per_turn: Annotated[int, Field(ge=1, le=100_000)] = 1


class Scene(Section):
    seed: Annotated[int, Field(ge=0)] = 0
    array: Array
    medium: MediumSection = Field(default_factory=MediumSection)
    sources: list[SceneSource] = Field(default_factory=list)
    motion: MotionSection | None = None
    tacho: SceneTacho | None = None
    snr_db: Level | None = None
    noise_db: Level | None = None
    mismatch: Mismatch = Field(default_factory=Mismatch)
    recording: SceneRecording = Field(default_factory=SceneRecording)
    spectra: SceneSpectra | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.array.positions:
            raise ValueError("array.positions is missing; add it")
        if self.snr_db is not None and self.noise_db is not None:
            raise ValueError("give snr_db or noise_db, not both")
        if not self.sources and self.noise_db is None:
            raise ValueError("the scene is silent; add sources or noise_db")
        for index, source in enumerate(self.sources):
            refuse_effects_on_measured(source, self.array, self.medium)
            if source.coherent_with is not None and source.coherent_with >= index:
                raise ValueError("coherent_with must name an earlier source, counted from 0")
        return self

    @model_validator(mode="after")
    def _has_one_speed(self) -> Self:
        rotation = self.motion and self.motion.rotation
        speeds = [rotation and rotation.rpm, self.tacho and self.tacho.rpm]
        needs_one = rotation or self.tacho or any(each.order for each in self.sources)
        if needs_one and speeds.count(None) != 1:
            raise ValueError("give the shaft's speed once, as motion.rotation.rpm or tacho.rpm")
        for source in self.sources:
            if source.order or (self.motion and source.moves):
                refuse_unless_open_air(source, self.array, self.medium)
        return self


def load_scene(source: ConfigSource, overrides: Iterable[str] = ()) -> tuple[Scene, list[Path]]:
    """The scene, with its files read, and those files."""
    document = read_document(source, overrides)
    scene = validate(Scene, document)
    read = {
        "array": with_positions_read(scene.array, document),
        "motion": scene.motion and scene.motion.with_file_read(document),
        "sources": [with_points_read(each, document) for each in scene.sources],
    }
    return scene.model_copy(update=read), document.files
