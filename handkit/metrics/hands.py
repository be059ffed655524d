"""MPJPE, MPVPE and MRRPE. Inputs are metres and errors are millimetres; NaN marks what cannot be scored.

| Protocol   | Used by             | Joints                       | Alignment           |
|------------|---------------------|------------------------------|---------------------|
| `eanet`    | EANet, IntagHand    | regressed from both meshes   | `knuckle_and_scale` |
| `internet` | InterNet, InterWild | predicted against annotated  | `wrist`             |
"""

from typing import Literal, NamedTuple

import roma
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from handkit.hands.skeleton import LEFT, MIDDLE_KNUCKLE, MIRROR_POINT, RIGHT, WRIST

Alignment = Literal["none", "wrist", "knuckle_and_scale"]
HandProtocol = Literal["eanet", "internet"]
SPLITS = ("Single", "Two", "All")
MAX_HAND_METRES = 5.0


def check_metres(points: Float[Tensor, "*batch n 3"], what: str) -> None:
    """Refuse points that span more than any hand or held object does, as millimetres would."""
    if (
        points.numel()
        and (span := float((points - points[..., :1, :]).nan_to_num().abs().max())) > MAX_HAND_METRES
    ):
        raise ValueError(
            f"{what} span {span:,.0f} units, so they look like millimetres. Divide by 1000: use metres."
        )


def point_errors(
    predicted: Float[Tensor, "*batch n 3"],
    true: Float[Tensor, "*batch n 3"],
    predicted_joints: Float[Tensor, "*batch 21 3"],
    true_joints: Float[Tensor, "*batch 21 3"],
    alignment: Alignment,
) -> Float[Tensor, "*batch n"]:
    """Millimetres between matching points, joints or vertices, after aligning each hand by its joints."""
    check_metres(predicted_joints, "The predicted joints")
    check_metres(true_joints, "The true joints")
    shift = true_joints[..., WRIST, None, :] - predicted_joints[..., WRIST, None, :]
    scale = torch.ones_like(shift[..., :1])
    if alignment == "none":
        shift = torch.zeros_like(shift)
    elif alignment == "knuckle_and_scale":
        scale = (palm_length(true_joints) / palm_length(predicted_joints).clamp(min=1e-9))[..., None, None]
        shift = (true_joints - scale * predicted_joints)[..., MIDDLE_KNUCKLE, None, :]
    elif alignment != "wrist":
        raise ValueError(f"The alignment is 'none', 'wrist' or 'knuckle_and_scale'; got {alignment!r}.")
    # One long row for each coordinate, because arithmetic along an axis of three is slow.
    x, y, z = (scale * predicted).sub_(true).mT.contiguous().add_(shift.mT).unbind(dim=-2)
    return (x * x).addcmul_(y, y).addcmul_(z, z).sqrt_().mul_(1000)


def palm_length(joints: Float[Tensor, "*batch 21 3"]) -> Float[Tensor, "*batch"]:
    return (joints[..., MIDDLE_KNUCKLE, :] - joints[..., WRIST, :]).norm(dim=-1)


def mpjpe(
    predicted: Float[Tensor, "*batch 21 3"], true: Float[Tensor, "*batch 21 3"], alignment: Alignment
) -> Float[Tensor, "*batch"]:
    """Each hand's mean per-joint position error."""
    return point_errors(predicted, true, predicted, true, alignment).mean(dim=-1)


def mrrpe(predicted: Float[Tensor, "*batch 3"], true: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch"]:
    """The error of the vector from the right wrist to the left."""
    return 1000 * (predicted - true).norm(dim=-1)


def pose_difference(joints: Float[Tensor, "*batch 2 21 3"]) -> Float[Tensor, "*batch"]:
    """How unlike two hands' finger poses are (EANet's section S4): 0 mm for mirror images.

    The supplement does not say how it aligns the global rotations. We fit the wrist and the four knuckles.
    """
    check_metres(joints, "The joints")
    right, left = (joints - joints[..., :1, :]).unbind(dim=-3)
    mirrored, knuckles = right * joints.new_tensor(MIRROR_POINT), [5, 9, 13, 17]
    rotation = roma.rigid_vectors_registration(mirrored[..., knuckles, :], left[..., knuckles, :])
    return mpjpe(mirrored @ rotation.mT, left, "none")


class FrameErrors(NamedTuple):
    present: Bool[Tensor, "frames 2"]
    joints_mm: Float[Tensor, "frames 2 21"]
    mesh_mm: Float[Tensor, "frames 2"]
    translation_mm: Float[Tensor, " frames"]


def frame_errors(
    *,
    predicted_vertices: Float[Tensor, "frames 2 778 3"],
    predicted_joints: Float[Tensor, "frames 2 21 3"],
    predicted_translation: Float[Tensor, "frames 3"],
    true_vertices: Float[Tensor, "frames 2 778 3"],
    true_joints: Float[Tensor, "frames 2 21 3"],
    present: Bool[Tensor, "frames 2"],
    mesh_valid: Bool[Tensor, "frames 2"],
    joints_valid: Bool[Tensor, "frames 2 21"],
    regressor: Float[Tensor, "2 21 778"],
    protocol: HandProtocol,
) -> FrameErrors:
    """Every error of every frame. `true_joints` are the annotated ones, with both hands in one frame."""
    if protocol not in ("eanet", "internet"):
        raise ValueError(f"The protocol for two hands is 'eanet' or 'internet'; got {protocol!r}.")
    mesh_valid, joints_valid = mesh_valid & present, joints_valid & present[..., None]
    wrists_valid = joints_valid[..., WRIST]
    translation = mrrpe(predicted_translation, true_joints[:, LEFT, WRIST] - true_joints[:, RIGHT, WRIST])
    from_meshes = _regress(regressor, predicted_vertices), _regress(regressor, true_vertices)

    alignment: Alignment = "knuckle_and_scale" if protocol == "eanet" else "wrist"
    joints = from_meshes if protocol == "eanet" else (predicted_joints, true_joints)
    joints_valid = joints_valid & (mesh_valid if protocol == "eanet" else wrists_valid)[..., None]
    errors = (
        (point_errors(*joints, *joints, alignment), joints_valid),
        (point_errors(predicted_vertices, true_vertices, *from_meshes, alignment).mean(dim=-1), mesh_valid),
        (translation, wrists_valid.all(dim=1)),
    )
    return FrameErrors(present, *(only_valid(*pair) for pair in errors))


def _regress(regressor: Tensor, vertices: Float[Tensor, "frames 2 778 3"]) -> Float[Tensor, "frames 2 21 3"]:
    """`regressor @ vertices`, from the few vertices that it reads, as one large product for each hand."""
    used = regressor.any(dim=1).any(dim=0).nonzero()[:, 0]
    columns = (3 * used + torch.arange(3, device=used.device)[:, None]).flatten()
    few = vertices.flatten(2).transpose(0, 1).gather(2, columns.expand(2, len(vertices), -1))
    joints = few.view(2, -1, len(used)) @ regressor[..., used].mT
    return joints.view(2, len(vertices), 3, 21).permute(1, 0, 3, 2)


def only_valid(errors: Tensor, valid: Tensor) -> Tensor:
    """NaN where there is no label. A broken prediction becomes infinite, so that no mean can skip it."""
    return errors.nan_to_num(torch.inf, torch.inf).where(valid, torch.nan)


def tally(errors: FrameErrors) -> Float[Tensor, "2 2 45"]:
    """Sums, then counts, for Single and Two. Tallies add up, so any number of frames fits in constant memory."""
    hand_count = errors.present.sum(dim=1)
    per_frame = [errors.mesh_mm.nanmean(dim=1), errors.translation_mm, errors.joints_mm.nanmean(dim=(1, 2))]
    columns = torch.cat([errors.joints_mm.flatten(1), torch.stack(per_frame, dim=1)], dim=1).double()
    splits = [columns[hand_count == count] for count in (1, 2)]
    return torch.stack(
        [torch.stack([split.nansum(dim=0), (~split.isnan()).sum(dim=0)]) for split in splits], dim=1
    )


def summarise(total: Float[Tensor, "2 2 45"]) -> list[dict[str, str | float]]:
    """Rows for Single, Two and All, averaged as EANet's released code does.

    MPJPE averages each of the 42 joints over its frames, then the joints, and its All is the plain mean of
    Single and Two. MPVPE and MRRPE are means over frames. `frames` counts those with a joint to score.
    """
    sums, counts = torch.cat([total, total.sum(dim=1, keepdim=True)], dim=1)
    means = sums / counts
    joints = means[:2, :42].nanmean(dim=1)
    return [
        {
            "split": split,
            "frames": int(counts[row, 44]),
            "mpjpe_mm": float(joints[row] if row < 2 else joints.nanmean()),
            "mpvpe_mm": float(means[row, 42]),
            "mrrpe_mm": float(means[row, 43]),
        }
        for row, split in enumerate(SPLITS)
    ]
