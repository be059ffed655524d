"""One answer from several looks at a crop, turned and mirrored. Their errors partly cancel."""

import roma
import torch
from jaxtyping import Float
from torch import Tensor

from handkit.data import Crop, Prediction
from handkit.data.prediction import fit_camera
from handkit.eanet.network import EANet

# Clockwise quarter turns, and whether a mirror follows. The first two suit any model, and the rest need one that
# was trained on hands every way up.
VIEWS = [(quarters, flip) for quarters in (0, 2, 1, 3) for flip in (False, True)]
LEAST_BLUR_CELLS = 0.2  # added to each view's blur, so that none counts for everything


def average_of_views(network: EANet, pixels: Float[Tensor, "batch 3 size size"], count: int) -> Prediction:
    """Sharper heatmaps count for more. Rotations are averaged, not vertices, so the answer is still a hand."""
    views, middle = VIEWS[:count], (pixels.shape[-1] - 1) / 2
    turned = [pixels.rot90(-quarters, (2, 3)).flip([3] * flip) for quarters, flip in views]
    output = network(torch.cat(turned).contiguous(memory_format=torch.channels_last))
    seen, answers = output.prediction, []
    with torch.autocast(pixels.device.type, enabled=False):
        for index, (quarters, flip) in enumerate(views):
            rows = slice(index * len(pixels), (index + 1) * len(pixels))
            turn, mirror = (pixels.new_tensor(Crop(0, 0, 1, 90 * q, flip).turn()) for q in (quarters, 0))
            wrist, fingers = output.rotations[rows].split([1, 15], dim=2)
            assert seen.blur_px is not None
            per_hand = (
                torch.cat([turn.T @ wrist, mirror @ fingers], dim=2) @ mirror,
                output.heads.shape[rows],
                (seen.joints_px[rows] - middle) @ turn[:2, :2] + middle,
                seen.blur_px[rows],
                output.presence_logits[rows],
            )
            between = seen.relative_translation[rows] @ turn * (-1 if flip else 1)
            answers.append([*(each.flip([1] * flip) for each in per_hand), between])  # a mirror swaps hands

        rotations, shape, joints_px, blur_px, logits, between = map(torch.stack, zip(*answers, strict=True))
        weights = (blur_px / network.config.heatmap.cell_px + LEAST_BLUR_CELLS) ** -3
        rotations = roma.special_procrustes(_mean(rotations, weights).nan_to_num().cpu()).to(pixels.device)
        hands = network.hands(rotations, _mean(shape, weights))
        return Prediction(
            presence=logits.mean(dim=0).sigmoid(),
            vertices=hands.vertices,
            joints=hands.joints,
            relative_translation=_mean(between, weights.prod(dim=2).sqrt()),
            camera=fit_camera(hands.joints, _mean(joints_px, weights)),
            blur_px=_mean(blur_px, weights),
        )


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    shares = weights / weights.sum(dim=0)
    return (values * shares.view(shares.shape + (1,) * (values.ndim - shares.ndim))).sum(dim=0)
