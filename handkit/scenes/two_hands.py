"""Seeded scenes of a right hand, a left hand or both."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from handkit.data import Crop, Sample
from handkit.hands import LEFT, RIGHT, HandModel
from handkit.hands.poses import sample_poses
from handkit.hands.skeleton import MIRROR_AXIS_ANGLE, MIRROR_POINT
from handkit.scenes import framing
from handkit.scenes.framing import Scene, Split, View
from handkit.scenes.limbs import Limbs, Person, random_person
from handkit.scenes.mesh import Mesh, distance_to_contact, merge


class HandScenes:
    """An endless, repeatable dataset: scene `i` depends only on `i`, the view, the split and the seed.

    Six scenes in ten have both hands, most of them touching. `frontal` scenes have upright hands side by side
    in steady light, and can be learned in minutes. `any` scenes are seen from all round, in any light. For
    training they also have loose crops and a few with no hand, which is what lets a model search a photo.
    """

    def __init__(
        self,
        view: View = "any",
        split: Split = "train",
        count: int | None = None,
        seed: int = 0,
        hands: HandModel | None = None,
    ) -> None:
        self.setting = framing.Setting("hands", view, split, count, seed)
        self.hands = deepcopy(hands).cpu() if hands else HandModel()  # a model's own may move to a GPU
        self.limbs = Limbs(self.hands)

    def __len__(self) -> int:
        return len(self.setting)

    def describe(self) -> dict[str, Any]:
        return self.setting.describe(self.hands, objects=False)

    def batch(
        self, indices: Sequence[int], size: int = 128, rngs: Sequence[np.random.Generator] | None = None
    ) -> Sample:
        return framing.shoot_batch(self.scenes(indices), size, rngs, self.setting)

    def frame(self, index: int) -> Sample:
        """One scene uncropped, as a photo would show it."""
        return framing.shoot_frame(self.scenes([index])[0])

    def scenes(self, indices: Sequence[int]) -> list[Scene]:
        rngs = self.setting.rngs(indices)
        people = [random_person(rng) for rng in rngs]
        symmetry = [rng.random() < 0.35 for rng in rngs]
        pose = torch.zeros(len(rngs), 2, 16, 3)
        pose[:, :, 1:] = sample_poses(
            [rng for rng in rngs for _ in "rl"], self.hands.rest_joints[RIGHT]
        ).unflatten(0, (-1, 2))
        pose[symmetry, LEFT] = pose[symmetry, RIGHT].lerp(pose[symmetry, LEFT], 0.08)
        pose[:, LEFT] *= torch.tensor(MIRROR_AXIS_ANGLE)
        shape = torch.tensor(np.array([[person.shape] * 2 for person in people]))
        vertices = self.hands(pose, shape).vertices.numpy()
        return list(map(self._arrange, vertices, pose.numpy(), people, symmetry, rngs))

    def _arrange(
        self,
        vertices: np.ndarray,
        pose: np.ndarray,
        person: Person,
        symmetric: bool,
        rng: np.random.Generator,
    ) -> Scene:
        camera, middle = framing.random_camera(rng)
        if self.setting.for_searching and rng.random() < 0.05:
            return framing.empty_scene(rng)
        sides = [[RIGHT, LEFT], [RIGHT], [LEFT]][rng.choice(3, p=[0.6, 0.2, 0.2])]
        viewpoint = framing.random_viewpoint(self.setting.view, rng)
        turns = viewpoint @ self._orientations(symmetric, rng)
        centres = np.ones(778) @ vertices / 778
        limbs = [
            self.limbs.dress(side, vertices[side], person, rng).moved(
                turns[side], middle - turns[side] @ centres[side]
            )
            for side in sides
        ]
        if len(limbs) == 2:
            step = self._beside(limbs[RIGHT], limbs[LEFT], viewpoint, rng)
            limbs = [limbs[RIGHT].moved(offset=-step / 2), limbs[LEFT].moved(offset=step / 2)]

        labels = framing.hand_labels(
            self.hands, camera, dict(zip(sides, limbs, strict=True)), pose, turns, person.shape
        )
        crop = Crop.around(labels.joints_px.numpy()[sides].reshape(-1, 2))
        return Scene(merge(limbs), labels, crop, rng, self.setting.studio)

    def _orientations(self, symmetric: bool, rng: np.random.Generator) -> Float[np.ndarray, "2 3 3"]:
        """Each hand rolls about its length, from showing its palm to showing its back, then leans."""
        if self.setting.view == "frontal":
            degrees = rng.uniform([-180, -10, -5], [0, 10, 35], (2, 3))
        else:
            degrees = rng.uniform([-220, -50, 0], [40, 50, 85], (2, 3))
        if symmetric:
            degrees[LEFT] = degrees[RIGHT] + rng.normal(0, 6, 3)
        turns = Rotation.from_euler("yxz", degrees, degrees=True).as_matrix() @ framing.PALM_TO_CAMERA
        turns[LEFT] *= np.outer(MIRROR_POINT, MIRROR_POINT)
        return turns

    def _beside(self, right: Mesh, left: Mesh, viewpoint: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Where to move the left hand, now on top of the right: slide it in from afar until they touch."""
        steps = []
        for _ in range(3):
            outward = viewpoint @ rng.normal([1, 0, 0], 0.15 if self.setting.view == "frontal" else 0.6)
            outward /= np.linalg.norm(outward)
            offset = rng.normal(0, 0.02, 3)
            travel = distance_to_contact(left.moved(offset=offset), right, -outward)
            steps.append((offset - outward * (travel if np.isfinite(travel) else 0), outward))
            if travel > -0.14:  # any further apart and it was probably the forearms that met
                break
        step, outward = min(steps, key=lambda pair: float(pair[0] @ pair[0]))
        return step + outward * (0.0 if rng.random() < 0.7 else rng.uniform(0, 0.06))
