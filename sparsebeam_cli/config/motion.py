"""The `motion:` section, of a config and of a scene."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from sparsebeam_cli.config.document import Document
from sparsebeam_cli.config.grid import GridSection
from sparsebeam_cli.config.sections import Array, MediumSection
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.tables.trajectory import read_trajectory
from sparsebeam_cli.physics.motion import Course, Curve, Motion, Rotation, Steady, Translation
from sparsebeam_cli.settings import Section, Vector

RAD_S_PER_RPM = 2 * np.pi / 60

_Rows = Annotated[
    list[Annotated[list[float], Field(min_length=4, max_length=4)]], Field(min_length=2)
]


class RotationSection(Section):
    centre_m: Vector
    axis: Vector
    rpm: float | None = None

    @model_validator(mode="after")
    def _has_a_direction(self) -> Self:
        if not np.linalg.norm(self.axis):
            raise ValueError("axis has no direction; give one such as [0, 0, 1]")
        return self


class MotionSection(Section):
    rotation: RotationSection | None = None
    velocity_m_s: Vector | None = None
    trajectory: str | _Rows | None = None
    at_s: float = 0.0

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [self.rotation, self.velocity_m_s, self.trajectory].count(None) != 2:
            raise ValueError("give one of rotation, velocity_m_s and trajectory")
        if (
            isinstance(self.trajectory, list)
            and (np.diff(self.trajectory, axis=0)[:, 0] <= 0).any()
        ):
            raise ValueError("the times of the trajectory must rise from row to row")
        if self.follows_tacho and self.at_s:
            raise ValueError("with a tacho the grid is the object at angle 0; leave out at_s")
        return self

    @property
    def follows_tacho(self) -> bool:
        return self.rotation is not None and self.rotation.rpm is None

    def with_file_read(self, document: Document) -> Self:
        if not isinstance(self.trajectory, str):
            return self
        rows = read_trajectory(document.locate(self.trajectory)).tolist()
        return self.model_copy(update={"trajectory": rows})

    def build(self, tacho_rad: Curve | None = None) -> Motion:
        if self.rotation:
            centre_m, axis = np.array([self.rotation.centre_m, self.rotation.axis], float)
            if self.rotation.rpm is not None:
                tacho_rad = Steady(np.array(self.rotation.rpm * RAD_S_PER_RPM), self.at_s)
            assert tacho_rad is not None
            return Rotation(centre_m, axis / np.linalg.norm(axis), tacho_rad)
        if self.velocity_m_s:
            return Translation(Steady(np.array(self.velocity_m_s, float), self.at_s))
        rows = np.array(self.trajectory, float)
        self.refuse_unless_covered(self.at_s, self.at_s, f"motion.at_s is {self.at_s:g} s")
        origin_m = Course(rows[:, 0], rows[:, 1:])(np.array([self.at_s]))
        return Translation(Course(rows[:, 0], rows[:, 1:] - origin_m))

    def refuse_unless_covered(self, start_s: float, stop_s: float, subject: str) -> None:
        """A trajectory may end up to a step of its own short of these times."""
        if not isinstance(self.trajectory, list):
            return
        times_s = [row[0] for row in self.trajectory]
        slack_s = min(1.001 * np.diff(times_s).max(), 0.1 * (times_s[-1] - times_s[0]), 0.1)
        if start_s < times_s[0] - slack_s or stop_s > times_s[-1] + slack_s:
            raise InputError(
                f"motion.trajectory covers {times_s[0]:g} to {times_s[-1]:g} s, but {subject}; "
                "count its times from the recording's first sample, and extend it or set "
                "input.start_s, input.duration_s and motion.at_s within it."
            )


def refuse_unless_open_air(grid: GridSection, array: Array, medium: MediumSection) -> None:
    """What moves is a monopole, and its sound takes the straight way."""
    if grid.resolved_kind not in ("positions", "points"):
        raise ValueError(
            f"motion moves places, not kind: {grid.resolved_kind}; give x_m, y_m and z_m"
        )
    effects = {
        "grid.dipole_axis": grid.dipole_axis,
        "array.body": array.body,
        "medium.reflectors": medium.reflectors,
        "medium.mach": medium.mach if any(medium.mach or ()) else None,
        "medium.shear_layer": medium.shear_layer,
        "medium.humidity_percent": medium.humidity_percent,
    }
    for key in (key for key, value in effects.items() if value is not None):
        raise ValueError(f"motion is modelled in free, still air; leave out {key}")
