"""Dress a posed hand: skin, nails, a forearm and a sleeve."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from handkit.hands import LEFT, HandModel
from handkit.hands.skeleton import TIP_JOINTS, close_wrist, wrist_ring
from handkit.scenes.backgrounds import random_colours
from handkit.scenes.mesh import Mesh

SKIN_TONES = np.array(
    [[0.96, 0.82, 0.74], [0.88, 0.68, 0.56], [0.72, 0.51, 0.38], [0.5, 0.33, 0.23], [0.27, 0.18, 0.14]]
)
FOREARM_LENGTH = 0.34
RINGS = 8


class Person(NamedTuple):
    """What two hands in one scene share."""

    shape: Float[np.ndarray, "10"]
    skin: Float[np.ndarray, "3"]
    nails: Float[np.ndarray, "3"]
    sleeve: Float[np.ndarray, "3"]
    bare_length: float  # metres of forearm before the sleeve


def random_person(rng: np.random.Generator) -> Person:
    tone = rng.uniform(0, len(SKIN_TONES) - 1)
    skin = np.array([np.interp(tone, range(len(SKIN_TONES)), channel) for channel in SKIN_TONES.T])
    skin *= rng.normal(1, 0.025, 3)
    sleeve, varnish = random_colours(rng, 2)
    nails = varnish if rng.random() < 0.1 else 0.5 * skin + [0.46, 0.36, 0.36]
    bare_length = rng.uniform(0.015, 0.12) if rng.random() < 0.4 else rng.uniform(0.15, FOREARM_LENGTH - 0.01)
    return Person(rng.normal(0, 1, 10).clip(-2, 2), skin, nails, sleeve, bare_length)


class Limbs:
    """Finds the palm, nails, creases and wrist of a hand model from its flat right hand."""

    def __init__(self, hands: HandModel) -> None:
        template, joints = hands.template[0].numpy(), hands.rest_joints[0].numpy()
        normals = Mesh(template, hands.faces[0], template).normals()
        to_joints = np.linalg.norm(template[:, None] - joints, axis=-1)
        on_thumb = np.isin(to_joints.argmin(axis=1), (3, 4))
        upward = np.where(on_thumb, normals @ [0.58, 0.53, 0.61], normals[:, 1])
        tips = np.array(TIP_JOINTS)
        to_nails = np.linalg.norm(
            template[:, None] - (0.72 * joints[tips] + 0.28 * joints[tips - 1]), axis=-1
        )
        nail = (np.clip((0.0115 - to_nails.min(axis=1)) / 0.002, 0, 1) * np.clip(4 * upward - 1.6, 0, 1))[
            :, None
        ]
        palm = np.clip(0.3 - 1.5 * upward, 0, 1)[:, None]
        hinges = np.concatenate([tips - 1, tips - 2])
        bones = joints[hinges + 1] - joints[hinges]
        along = ((template[:, None] - joints[hinges]) * bones).sum(-1) / np.linalg.norm(bones, axis=-1)
        crease = (np.exp(-((along / 0.003) ** 2)) * (to_joints[:, hinges] < 0.014)).max(axis=1)[:, None]
        self.regions = np.hstack([np.ones_like(palm), palm, crease, nail])
        self.rings = [wrist_ring(faces) for faces in hands.faces]
        self.faces = [
            close_wrist(np.concatenate([f, _tube(ring)]))
            for f, ring in zip(hands.faces, self.rings, strict=True)
        ]

    def dress(
        self, side: int, vertices: Float[np.ndarray, "778 3"], person: Person, rng: np.random.Generator
    ) -> Mesh:
        """A hand whose wrist is not yet rotated, with its arm. The hand's own vertices come first."""
        palm = 0.62 * person.skin + [0.34, 0.25, 0.22]
        paler_palm = rng.uniform(0.3, 1) * (palm - person.skin)
        darker_creases = rng.uniform(0.3, 1) * person.skin * [-0.13, -0.22, -0.22]
        colours = self.regions @ [person.skin, paler_palm, darker_creases, person.nails - person.skin]

        ring = vertices[self.rings[side]]
        bare = person.bare_length
        along = np.concatenate([np.linspace(0, bare, 5)[1:], np.linspace(bare + 0.002, FOREARM_LENGTH, 4)])
        clothed = np.arange(RINGS) >= 4
        girth = 1 + rng.uniform(0.35, 0.8) * np.sin(np.clip(along / 0.2, 0, 1) * np.pi / 2) ** 2
        girth += clothed * rng.uniform(0.08, 0.4)
        bend = Rotation.from_rotvec(rng.normal(0, [0.1, 0.15, 0.3]).clip(-0.7, 0.7)).as_matrix()
        elbow = bend[:, 0] * (-1 if side == LEFT else 1)
        section = (ring - ring.mean(axis=0)) @ bend.T
        arm = ring.mean(axis=0) + along[:, None, None] * elbow + girth[:, None, None] * section
        folds = rng.uniform(0.75, 1.1, (RINGS, len(ring), 1))
        arm_colours = np.where(
            clothed[:, None, None], person.sleeve * folds, colours[self.rings[side]] * 0.3 + 0.7 * person.skin
        )

        colours = np.concatenate([colours, arm_colours.reshape(-1, 3)])
        colours *= 1 + rng.uniform(0, 0.05) * rng.standard_normal((len(colours), 1))
        return Mesh(np.concatenate([vertices, arm.reshape(-1, 3)]), self.faces[side], colours)


def _tube(ring: np.ndarray) -> np.ndarray:
    """Faces that join the wrist's ring to `RINGS` more, numbered from 778."""
    rings = np.concatenate([ring[None], 778 + np.arange(RINGS * len(ring)).reshape(RINGS, -1)])
    a, b = rings[:-1], np.roll(rings[:-1], -1, axis=1)
    c, d = rings[1:], np.roll(rings[1:], -1, axis=1)
    return np.concatenate([np.stack([b, a, c], -1), np.stack([b, c, d], -1)]).reshape(-1, 3)
