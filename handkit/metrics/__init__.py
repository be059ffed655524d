"""Pure functions from metres to errors. Alignment is always an explicit argument."""

from handkit.metrics.hands import frame_errors, mpjpe, mrrpe, point_errors, pose_difference, summarise, tally
from handkit.metrics.objects import chamfer_mm2, intersection_cm3, penetration_mm

__all__ = [
    "chamfer_mm2",
    "frame_errors",
    "intersection_cm3",
    "mpjpe",
    "mrrpe",
    "penetration_mm",
    "point_errors",
    "pose_difference",
    "summarise",
    "tally",
]
