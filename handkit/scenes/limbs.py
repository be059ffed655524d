"""Dress a posed hand: flesh, skin, a forearm and a sleeve."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from handkit.hands import LEFT, HandModel
from handkit.hands.skeleton import MIRROR_AXIS_ANGLE, close_wrist, wrist_ring
from handkit.scenes.mesh import Mesh
from handkit.scenes.patterns import TEXELS, random_colours, random_print, random_skin
from handkit.scenes.skin import Skin

FOREARM_LENGTH = 0.36
RING_PLACES = (0.08, 0.25, 0.5, 0.75, 1, 1.01, 1.3, 1.6, 2)  # 1 is the cuff and 2 the elbow
BARE_RINGS, RINGS = 5, len(RING_PLACES)
SLEEVE_PAGE = 2  # after the skin's two


class Person(NamedTuple):
    """What two hands in one scene share."""

    shape: Float[np.ndarray, "10"]
    plumpness: float  # metres that the picture adds to the mesh all round; the labels do not have it
    skin: Float[np.ndarray, "3"]
    bare_length: float  # metres of forearm before the sleeve


def random_person(rng: np.random.Generator) -> Person:
    bare_length = rng.uniform(0.005, 0.1) if rng.random() < 0.4 else rng.uniform(0.12, FOREARM_LENGTH - 0.01)
    return Person(rng.normal(0, 1, 10).clip(-2, 2), rng.uniform(0, 0.0028), random_skin(rng), bare_length)


class Limbs:
    def __init__(self, hands: HandModel) -> None:
        self.skin, self.hand_faces = Skin(hands), hands.faces
        self.rings = [wrist_ring(faces) for faces in hands.faces]
        self.faces = [
            close_wrist(np.concatenate([f, _tube(ring)]))
            for f, ring in zip(hands.faces, self.rings, strict=True)
        ]
        past_wrist = (hands.template[0, :, 0] - hands.rest_joints[0, 0, 0]).numpy()
        arm = np.minimum(0.8 + 0.2 * np.arange(RINGS), 1).repeat(len(self.rings[0]))
        self.follows_arm = np.concatenate([np.clip(0.25 + past_wrist / 0.05, 0, 0.6), arm])[:, None].repeat(
            3, 1
        )
        self.on_palm = np.clip(1 + past_wrist / 0.09, 0, 1)[:, None] ** 0.5

    def pages(self, person: Person, rng: np.random.Generator) -> Float[np.ndarray, "3 3 texels texels"]:
        sleeve = random_print(rng, random_colours(rng, 1)[0])
        return np.concatenate([self.skin.random_pages(person.skin, rng), sleeve], axis=1)

    def dress(
        self,
        side: int,
        vertices: Float[np.ndarray, "778 3"],
        person: Person,
        rng: np.random.Generator,
        extension: float = 0.0,
    ) -> Mesh:
        """A hand whose wrist is at the origin and not yet rotated, with its arm bent back by about `extension`."""
        vertices = vertices + person.plumpness * Mesh(vertices, self.hand_faces[side], vertices).normals()
        ring, bare = vertices[self.rings[side]], person.bare_length
        along = np.interp(RING_PLACES, [0, 1, 2], [0, bare, FOREARM_LENGTH])
        clothed = np.arange(RINGS) >= BARE_RINGS
        girth = 1 + rng.uniform(0.25, 0.8) * np.sin(np.clip(along / 0.2, 0, 1) * np.pi / 2) ** 2
        folds = clothed[:, None] * rng.uniform(0.08, 0.5) * rng.uniform(0.6, 1.4, (RINGS, len(ring)))
        centre = ring.mean(axis=0)
        arm = centre + (girth[:, None] + folds)[..., None] * (ring - centre)
        arm[..., 0] += along[:, None] * (-1 if side == LEFT else 1)

        bend = rng.normal([0, 0, extension + 0.1], [0.15, 0.22, 0.2 if extension else 0.42]).clip(-1.1, 1.2)
        turn = Rotation.from_rotvec(bend * (MIRROR_AXIS_ANGLE if side == LEFT else 1)).as_matrix()
        vertices = np.concatenate([vertices, arm.reshape(-1, 3)])
        vertices += self.follows_arm * (vertices @ (turn - np.eye(3)).T)

        uvw = self.skin.uvw + self.on_palm.dot(rng.normal(size=(1, 3)) * [2.5, 2.5, 0])  # no two palms alike
        arm_uvw = uvw[None, self.rings[side]].repeat(RINGS, axis=0)
        arm_uvw[..., 0] += np.outer(RING_PLACES, TEXELS - 1 - arm_uvw[0, :, 0])
        arm_uvw[BARE_RINGS:] = (
            arm_uvw[BARE_RINGS:] * [0, 1.5, 0] + np.outer(along[BARE_RINGS:], [600, 0, 0])[:, None]
        )
        arm_uvw[BARE_RINGS:, :, 2] = SLEEVE_PAGE
        return Mesh(
            vertices, self.faces[side], np.ones_like(vertices), np.concatenate([uvw, arm_uvw.reshape(-1, 3)])
        )


def _tube(ring: np.ndarray) -> np.ndarray:
    """Faces that join the wrist's ring to `RINGS` more, numbered from 778."""
    rings = np.concatenate([ring[None], 778 + np.arange(RINGS * len(ring)).reshape(RINGS, -1)])
    a, b = rings[:-1], np.roll(rings[:-1], -1, axis=1)
    c, d = rings[1:], np.roll(rings[1:], -1, axis=1)
    return np.concatenate([np.stack([b, a, c], -1), np.stack([b, c, d], -1)]).reshape(-1, 3)
