"""The whole config of a run."""

import difflib
import json
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationInfo, model_validator

from sparsebeam_cli.config.grid import GridSection
from sparsebeam_cli.config.motion import MotionSection, refuse_unless_open_air
from sparsebeam_cli.config.propagation import refuse_effects_on_measured
from sparsebeam_cli.config.sections import Array, Input, MediumSection, Spectrum
from sparsebeam_cli.estimators.options import Options
from sparsebeam_cli.estimators.registry import DEFAULT_METHOD, METHODS
from sparsebeam_cli.levels.holography import Holography
from sparsebeam_cli.physics.regions import Region
from sparsebeam_cli.settings import Section, as_listed


def method_name(section: Any) -> Any:
    """The name that a `method:` section, as the user typed it, asks for."""
    if not isinstance(section, dict):
        return as_listed(section or DEFAULT_METHOD, METHODS)
    typed = next((value for key, value in section.items() if str(key).lower() == "name"), None)
    return as_listed(typed or DEFAULT_METHOD, METHODS)


def _options_of_the_named_method(section: Any, info: ValidationInfo) -> Any:
    if isinstance(section, Options):
        return section
    name = method_name(section)
    if not isinstance(name, str) or name not in METHODS:
        nearest = difflib.get_close_matches(str(name), METHODS, n=1)
        advice = f"did you mean {nearest[0]}?" if nearest else f"use one of {', '.join(METHODS)}"
        raise ValueError(f"there is no method named {name!r}; {advice}")
    keys = section if isinstance(section, dict) else {}
    own = {key: value for key, value in keys.items() if str(key).lower() != "name"}
    return METHODS[name].options.model_validate({"name": name, **own}, context=info.context)


class Config(Section):
    input: Input = Field(default_factory=Input)
    array: Array = Field(default_factory=Array)
    medium: MediumSection = Field(default_factory=MediumSection)
    grid: GridSection | None = None
    motion: MotionSection | None = None
    spectrum: Spectrum = Field(default_factory=Spectrum)
    method: Annotated[SerializeAsAny[Options], BeforeValidator(_options_of_the_named_method)] = (
        Field(default_factory=lambda: METHODS[DEFAULT_METHOD].options(name=DEFAULT_METHOD))
    )
    regions: dict[str, Region] = Field(default_factory=dict)
    holography: Holography | None = None

    @model_validator(mode="after")
    def _method_serves_the_analysis(self) -> Self:
        name = self.method.name
        if self.regions and METHODS[name].kind == "pseudo":
            raise ValueError(
                f"regions need levels, which {name} does not estimate; "
                "remove them or choose another method"
            )
        if self.holography and not METHODS[name].amplitudes:
            raise ValueError(
                f"holography needs source amplitudes, which {name} does not estimate; "
                "choose a method such as ibf"
            )
        for region in self.regions:
            if region.strip() in ("", ".") or not region.isprintable():
                raise ValueError(f"the region name {region!r} cannot be stored; rename it")
        return self

    @model_validator(mode="after")
    def _a_measured_grid_stands_alone(self) -> Self:
        if self.grid:
            refuse_effects_on_measured(self.grid, self.array, self.medium)
        if self.holography and self.is_measured:
            raise ValueError(
                "holography needs to know how a source radiates, and a measured grid only says "
                "what reaches the microphones; use a grid of positions or points"
            )
        return self

    @property
    def stages(self) -> list[str]:
        """The keys that are set of those that change what the spectra hold."""
        stages = {
            "motion": self.motion,
            "spectrum.orders": self.spectrum.orders,
            "input.reference_channel": self.input.reference_channel,
            "input.background": self.input.background,
        }
        return [key for key, value in stages.items() if value is not None]

    @model_validator(mode="after")
    def _one_stage_that_is_complete(self) -> Self:
        if len(given := self.stages) > 1:
            raise ValueError(f"{given[0]} and {given[1]} do not go together; use one in each run")
        if self.spectrum.orders and not self.input.tacho:
            raise ValueError("spectrum.orders are those of a shaft's speed; give input.tacho")
        if self.motion is None:
            return self
        if self.motion.follows_tacho and not self.input.tacho:
            raise ValueError("the rotation has no speed; give motion.rotation.rpm or input.tacho")
        if self.grid is None or self.leaves_choices:
            raise ValueError("motion needs a grid on the object; give grid.x_m, y_m and z_m")
        refuse_unless_open_air(self.grid, self.array, self.medium)
        return self

    @property
    def is_measured(self) -> bool:
        return self.grid is not None and self.grid.resolved_kind == "measured"

    @property
    def has_plain_waves(self) -> bool:
        return not (
            self.array.body or self.medium.reflectors or (self.grid and self.grid.dipole_axis)
        )

    @property
    def leaves_choices(self) -> bool:
        """Without a whole grid, all that is left open is chosen from the recording."""
        return self.grid is None or self.grid.missing is not None

    def with_keys(self, **sections: dict[str, Any]) -> Self:
        """A copy with some keys of some sections replaced by values that are known to be valid."""
        changed = {
            name: getattr(self, name).model_copy(update=keys) for name, keys in sections.items()
        }
        return self.model_copy(update=changed)


def json_schema() -> dict[str, Any]:
    """The JSON Schema of a config file, for editors."""
    schema = Config.model_json_schema()
    variants = []
    for name, method in METHODS.items():
        variant = method.options.model_json_schema()
        schema["$defs"].update(variant.pop("$defs", {}))
        variant["properties"]["name"] = {"const": name}
        required = {"name", *variant.get("required", ())}
        variant["required"] = sorted(required - {"name"} if name == DEFAULT_METHOD else required)
        variants.append(variant | {"title": name})
    del schema["$defs"]["Options"]
    schema["properties"]["method"] = {"anyOf": [*variants, {"enum": list(METHODS)}]}
    dialect = "https://json-schema.org/draft/2020-12/schema"
    text = json.dumps({"$schema": dialect, **schema, "title": "sparsebeam config"})
    # A word such as `hann` is also a valid file name, and oneOf would reject it for being both.
    return json.loads(text.replace('"oneOf"', '"anyOf"'))
