"""Rays from point sources in uniform flow, and through a plane shear layer.

Each function returns the time of flight as a length (times the sound speed), and the amplitude
that replaces 1/r. Vectors have their components on the first axis.
"""

import numpy as np

from sparsebeam_cli.datatypes import Real

_PAIRS_AT_ONCE = 8192  # keeps the Newton iteration in the cache
_MOST_STEPS = 200


def convected(offset_m: Real, mach: Real) -> tuple[Real, Real]:
    """The convected monopole, for offsets (3, ...) from source to receiver."""
    downstream_m = np.tensordot(mach, offset_m, 1)
    beta_squared = 1 - mach @ mach
    spread_m = np.sqrt(downstream_m**2 + beta_squared * np.sum(offset_m**2, axis=0))
    return (spread_m - downstream_m) / beta_squared, 1 / spread_m


def convected_slowness(directions: Real, mach: Real) -> Real:
    """The gradient of `convected`'s length for far sources in the unit directions (3, N)."""
    downstream = -(mach @ directions)
    beta_squared = 1 - mach @ mach
    gradient = mach[:, None] * downstream - beta_squared * directions
    return (gradient / np.sqrt(downstream**2 + beta_squared) - mach[:, None]) / beta_squared


def through_layer(
    offset_m: Real, receiver_height_m: Real, mach: Real, normal: Real
) -> tuple[Real, Real]:
    """Like `convected`, where the flow ends at a plane. Heights count from it into the still air.

    Rays that stay on one side are direct; the layer's weak reflection is left out.
    """
    rise_m = np.tensordot(normal, offset_m, 1)
    receiver_height_m = np.broadcast_to(receiver_height_m, rise_m.shape)
    source_height_m = receiver_height_m - rise_m
    length_m, gain = convected(offset_m, mach)
    still = (source_height_m > 0) & (receiver_height_m > 0)
    length_m[still], gain[still] = convected(offset_m[:, still], 0 * mach)

    along = mach / np.linalg.norm(mach)
    plane_axes = np.stack([along, np.cross(normal, along)])
    crossing = np.flatnonzero((source_height_m > 0) != (receiver_height_m > 0))
    for pairs in np.array_split(crossing, 1 + len(crossing) // _PAIRS_AT_ONCE):
        source_m, receiver_m = source_height_m.flat[pairs], receiver_height_m.flat[pairs]
        length_m.flat[pairs], gain.flat[pairs] = _refracted(
            plane_axes @ offset_m.reshape(3, -1)[:, pairs],
            flow_depth_m=-np.minimum(source_m, receiver_m),
            still_depth_m=np.maximum(source_m, receiver_m),
            mach=float(mach @ along),
            into_flow=source_m > 0,
        )
    return length_m, gain


def _refracted(
    offset_m: Real, flow_depth_m: Real, still_depth_m: Real, mach: float, into_flow: np.ndarray
) -> tuple[Real, Real]:
    """Amiet's correction in three dimensions; `offset_m` is (downstream, across) in the plane.

    The ray crosses the layer where its time is least, which Newton's method finds. Its amplitude
    is the vortex sheet's transmission, over the spreading of the ray tube.
    """
    x_m, y_m = offset_m
    distance_m = np.sqrt(x_m**2 + y_m**2 + (flow_depth_m + still_depth_m) ** 2)
    flow_depth_m = np.maximum(flow_depth_m, 1e-6 * distance_m)
    still_depth_m = np.maximum(still_depth_m, 1e-6 * distance_m)
    beta_squared = 1 - mach**2
    # The part of the offset that is travelled in the flow; a straight ray to start with.
    u_m, v_m = offset_m * (flow_depth_m / (flow_depth_m + still_depth_m))
    for _ in range(_MOST_STEPS):
        spread_m = np.sqrt(u_m**2 + beta_squared * (v_m**2 + flow_depth_m**2))
        still_m = np.sqrt((x_m - u_m) ** 2 + (y_m - v_m) ** 2 + still_depth_m**2)
        flow_x, flow_y = u_m / spread_m, v_m / spread_m
        still_x, still_y = (x_m - u_m) / still_m, (y_m - v_m) / still_m
        slope_x, slope_y = (flow_x - mach) / beta_squared - still_x, flow_y - still_y
        xx = (1 - flow_x**2) / (beta_squared * spread_m) + (1 - still_x**2) / still_m
        xy = -flow_x * flow_y / spread_m - still_x * still_y / still_m
        yy = (1 - beta_squared * flow_y**2) / spread_m + (1 - still_y**2) / still_m
        determinant = xx * yy - xy**2
        step_u_m = (xy * slope_y - yy * slope_x) / determinant
        step_v_m = (xy * slope_x - xx * slope_y) / determinant
        # The quadratic model holds over a part of the shorter leg only.
        reach = np.sqrt(step_u_m**2 + step_v_m**2) / np.minimum(spread_m, still_m)
        moving = reach > 1e-7
        if not moving.any():
            break
        share = moving / np.maximum(1, 2 * reach)
        u_m, v_m = u_m + share * step_u_m, v_m + share * step_v_m
    in_flow, in_still = flow_depth_m / spread_m, still_depth_m / still_m  # normal slownesses
    doppler_squared = (1 - mach * still_x) ** 2
    transmission = (
        2 * np.where(into_flow, doppler_squared, 1) / (in_flow + in_still * doppler_squared)
    )
    spreading_m = spread_m * still_m * np.sqrt(determinant) / (in_flow * in_still)
    return (spread_m - mach * u_m) / beta_squared + still_m, transmission / spreading_m
