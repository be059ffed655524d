"""What all synthetic scenes share: how one is seeded, where its camera stands and how it is cropped."""

from typing import Literal

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from handkit.data import Augmentation, Crop, Sample, crop_labels
from handkit.scenes.mesh import Mesh
from handkit.scenes.render import photograph

View = Literal["frontal", "any"]
Split = Literal["train", "test"]
SCENE_COUNTS = {"train": 2_000_000, "test": 1_000}
FRAME_SIZE = 512
# Scenes are already drawn in every orientation and light, so only their crops vary.
JITTER = Augmentation(scale=(0.75, 1.2), shift=0.06, rotation_chance=0, flip_chance=0)
LOOSE_JITTER = Augmentation(scale=(1.2, 2.2), shift=0.22, rotation_chance=0, flip_chance=0)


def check_setting(view: str, split: str, count: int | None) -> int:
    """The number of scenes."""
    if view not in ("frontal", "any") or split not in SCENE_COUNTS:
        raise ValueError(
            f"The view is 'frontal' or 'any' and the split 'train' or 'test'; got {view!r}, {split!r}."
        )
    if count is not None and count < 1:
        raise ValueError(f"The count of scenes must be at least 1; got {count}.")
    return count or SCENE_COUNTS[split]


def scene_rng(kind: str, view: View, split: Split, seed: int, index: int) -> np.random.Generator:
    """The split is part of the seed, so no test scene can turn up in training."""
    return np.random.default_rng([int(index), seed, *f"{kind}/{view}/{split}".encode()])


def random_viewpoint(view: View, rng: np.random.Generator) -> Float[np.ndarray, "3 3"]:
    """A rotation of the whole scene: any at all, or within about 30 degrees of the front."""
    if view == "any":
        return Rotation.from_quat(rng.normal(size=4)).as_matrix()
    return Rotation.from_rotvec(rng.uniform(-1, 1, 3) * [25, 25, 15], degrees=True).as_matrix()


def random_camera(rng: np.random.Generator) -> tuple[Float[np.ndarray, "3 3"], Float[np.ndarray, "3"]]:
    """A camera matrix for the whole frame, and where in front of it to put the middle of the scene."""
    distance = rng.uniform(0.4, 1.3)
    focal, centre = distance * FRAME_SIZE / 0.6, (FRAME_SIZE - 1) / 2
    camera = np.array([[focal, 0, centre], [0, focal, centre], [0, 0, 1]])
    return camera, np.array([*rng.normal(0, 0.02, 2), distance])


def shoot(
    mesh: Mesh | None, labels: Sample, crop: Crop, size: int, rng: np.random.Generator, cluttered: bool
) -> Sample:
    """Render a crop directly, through the camera that would see just that."""
    sample = crop_labels(labels, crop, size)
    return sample._replace(
        image=torch.from_numpy(photograph(mesh, sample.camera.numpy(), size, rng, cluttered))
    )
