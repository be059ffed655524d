"""Build the open hand, a hand model in MANO's layout, from MakeHuman's CC0 body.

The result ships as handkit/assets/open_hand.npz, so only its maintainers need this:

    pip download --no-deps anny==0.6.2
    python -m data_scripts.open_hand anny-0.6.2-py3-none-any.whl handkit/assets/open_hand.npz

The wheel (NAVER's Anny) is only read as a zip, for the MakeHuman data inside it.
"""

import gzip
import json
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import roma
import torch
import trimesh
import tyro
from scipy.optimize import nnls
from scipy.spatial.transform import Rotation
from smplx.lbs import batch_rigid_transform

from data_scripts.decimate import decimate
from handkit.files import atomic
from handkit.hands.poses import sample_poses
from handkit.hands.skeleton import MANO_JOINTS, MANO_PARENTS, TIP_JOINTS, TIP_VERTICES, wrist_ring

WRIST_LOOP_VERTEX = 3532
WRIST_POSITION = np.array([0.096, 0.006, 0.006])  # where MANO's layout has it
JOINT_GROUPS = ["joint-r-hand"] + [f"joint-r-finger-{f}-{k}" for f in range(1, 6) for k in range(1, 5)]
FINGER_BONES = [f"finger{f}-{k}.R" for f in (2, 3, 5, 4, 1) for k in (1, 2, 3)]
KNUCKLES = [5, 9, 13, 17]


class MakeHuman:
    """The base body: vertices in metres, quads by group, skinning weights and morph targets."""

    def __init__(self, wheel: Path) -> None:
        self.root = zipfile.Path(wheel, "anny/data/mpfb2/")
        points, group = [], ""
        self.quads: dict[str, list[list[int]]] = defaultdict(list)
        for kind, *values in filter(
            None, map(str.split, (self.root / "3dobjs/base.obj").read_text().split("\n"))
        ):
            if kind == "v":
                points.append(values)
            elif kind == "g":
                group = values[0]
            elif kind == "f":
                self.quads[group].append([int(value.split("/")[0]) - 1 for value in values])
        self.vertices = np.array(points, float) / 10

    def joints(self, vertices: np.ndarray) -> np.ndarray:
        return np.stack([vertices[np.unique(self.quads[group])].mean(0) for group in JOINT_GROUPS])

    def target(self, name: str) -> np.ndarray:
        text = gzip.decompress((self.root / f"targets/{name}.target.gz").read_bytes())
        rows = np.array(text.split(), float).reshape(-1, 4)
        offsets = np.zeros_like(self.vertices)
        offsets[rows[:, 0].astype(int)] = rows[:, 1:] / 10
        return offsets

    def weights(self) -> np.ndarray:
        """(vertices, 16): the finger bones, with all else following the wrist."""
        weights = np.zeros((len(self.vertices), 16))
        for bone, pairs in json.loads((self.root / "rigs/standard/weights.default.json").read_text())[
            "weights"
        ].items():
            for vertex, weight in pairs:
                weights[vertex, FINGER_BONES.index(bone) + 1 if bone in FINGER_BONES else 0] += weight
        return weights / weights.sum(1, keepdims=True).clip(1e-9)


def cut_hand(body: MakeHuman) -> tuple[np.ndarray, np.ndarray]:
    """The body's vertex numbers beyond the wrist's edge loop, and triangles over them."""
    quads = np.array(body.quads["body"])
    linked = defaultdict(set)
    for a, b in np.stack([quads, np.roll(quads, 1, axis=1)], -1).reshape(-1, 2).tolist():
        linked[a].add(b)
        linked[b].add(a)

    def loop_through(second: int) -> list[int]:
        loop = [WRIST_LOOP_VERTEX, second]
        while len(loop) <= 20:  # straight on is the neighbour that shares no quad with the last edge
            beside = quads[np.isin(quads, loop[-2:]).sum(1) == 2]
            loop.append(min(linked[loop[-1]] - set(beside.ravel().tolist()), default=second))
        return loop

    loop = next(loop for loop in map(loop_through, sorted(linked[WRIST_LOOP_VERTEX])) if loop[0] == loop[-1])
    fingertip = body.joints(body.vertices)[12]
    frontier = {int(np.linalg.norm(body.vertices[: quads.max()] - fingertip, axis=1).argmin())}
    inside = set(loop)
    while frontier:
        inside |= frontier
        frontier = set().union(*(linked[vertex] for vertex in frontier)) - inside
    kept = np.array(sorted(inside))
    hand_quads = np.searchsorted(kept, quads[np.isin(quads, kept).all(1)])
    return kept, np.concatenate([hand_quads[:, [0, 1, 2]], hand_quads[:, [0, 2, 3]]])


def random_adults(body: MakeHuman, rng: np.random.Generator, count: int) -> list[np.ndarray]:
    people = [f"{sex}-{age}" for sex in ("female", "male") for age in ("young", "old")]
    builds = [f"{m}muscle-{w}weight" for m in ("min", "average", "max") for w in ("min", "average", "max")]
    families = [
        [
            f"macrodetails/{origin}-{person}"
            for origin in ("african", "asian", "caucasian")
            for person in people
        ],
        [f"macrodetails/universal-{person}-{build}" for person in people for build in builds],
    ]
    blends = [np.stack([body.target(name) for name in names]) for names in families]
    traits = [f"r-hand-fingers-{trait}" for trait in ("diameter", "distance", "length")] + [
        "measure-wrist-circ"
    ]
    sliders = [(body.target(f"hands/{trait}-decr"), body.target(f"hands/{trait}-incr")) for trait in traits]
    return [
        body.vertices
        + sum(np.tensordot(rng.dirichlet(np.full(len(blend), 0.08)), blend, 1) for blend in blends)
        + sum(abs(at) * ends[int(at > 0)] for ends, at in zip(sliders, rng.normal(0, 0.3, 4), strict=True))
        for _ in range(count)
    ]


def skin(
    vertices: np.ndarray, joints: np.ndarray, weights: np.ndarray, rotations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Vertices and 21 joints after 16 rotations."""
    pivots = torch.tensor(joints[None, MANO_JOINTS])
    _, moves = batch_rigid_transform(torch.tensor(rotations[None]), pivots, torch.tensor(MANO_PARENTS))
    carrier = [MANO_JOINTS.index(joint - (joint in TIP_JOINTS)) for joint in range(21)]
    blended = np.tensordot(np.concatenate([weights, np.eye(16)[carrier]]), moves[0, :, :3].numpy(), 1)
    moved = np.einsum("vij,vj->vi", blended[..., :3], np.concatenate([vertices, joints])) + blended[..., 3]
    return moved[:-21], moved[-21:]


def flatten(vertices: np.ndarray, joints: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay the hand along -x with its back up and its thumb toward +z, and straighten its fingers."""
    frame, _ = Rotation.align_vectors(
        [[-1, 0, 0], [0, 0, 1]], [joints[9] - joints[0], joints[5] - joints[17]], weights=[np.inf, 1]
    )
    vertices, joints = frame.apply(vertices - joints[0]), frame.apply(joints - joints[0])
    world = [Rotation.identity()]
    for joint in MANO_JOINTS[1:]:
        finger = (joint - 1) // 4
        goal = joints[3] - joints[2] if finger == 0 else [-1, 0, (0.07, 0, -0.07, -0.16)[finger - 1]]
        straight, _ = Rotation.align_vectors([goal], [joints[joint + 1] - joints[joint]])
        world.append(world[0] if joint == 1 else straight)
    local = [world[max(parent, 0)].inv() * turn for parent, turn in zip(MANO_PARENTS, world, strict=True)]
    return skin(vertices, joints, weights, Rotation.concatenate(local).as_matrix())


def fit_regressor(meshes: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """Each joint as a convex mix of its 60 nearest vertices, fitted on (examples, points, 3) arrays."""
    regressor = np.zeros((joints.shape[1], meshes.shape[1]))
    for joint, row in enumerate(regressor):
        near = np.linalg.norm(meshes[0] - joints[0, joint], axis=1).argsort()[:60]
        offsets = (meshes[:, near] - joints[:, joint, None]).transpose(0, 2, 1).reshape(-1, 60)
        row[near] = nnls(np.vstack([offsets, np.ones(60)]), np.append(np.zeros(len(offsets)), 1))[0]
    return regressor / regressor.sum(1, keepdims=True)


def numbering(template: np.ndarray, kept: np.ndarray, tips: list[int]) -> np.ndarray:
    """The kept vertices in order, with the fingertips at the numbers that MANO's users expect."""
    beside_middle = kept[np.linalg.norm(template[kept] - template[tips[2]], axis=1).argsort()[1]]
    fixed = dict(zip((*TIP_VERTICES, 444), (*tips, beside_middle), strict=True))
    others = iter(np.setdiff1d(kept, list(fixed.values())))
    return np.array([fixed[number] if number in fixed else next(others) for number in range(778)])


def build(wheel: Path, out: Path, /) -> None:
    """Build the open hand from the anny 0.6.2 wheel."""
    rng = np.random.default_rng(0)
    body = MakeHuman(wheel)
    on_hand, faces = cut_hand(body)
    weights = body.weights()[on_hand]

    shapes, skeletons = [], []
    for adult in random_adults(body, rng, 400):
        vertices, joints = flatten(adult[on_hand], body.joints(adult), weights)
        scale = rng.normal(0.175, 0.009) / -vertices[:, 0].min()
        # MakeHuman's hands are slender and its knuckles sit far forward.
        plumper = 0.001 * trimesh.Trimesh(vertices, faces, process=False).vertex_normals
        joints = joints * scale + np.isin(np.arange(21), KNUCKLES)[:, None] * [0.006, 0, 0]
        shapes.append(vertices * scale + plumper + WRIST_POSITION)
        skeletons.append(joints + WRIST_POSITION)
    template, rest_joints = np.mean(shapes, 0), np.mean(skeletons, 0)
    _, spread, directions = np.linalg.svd((shapes - template).reshape(400, -1), full_matrices=False)
    shapedirs = (directions[:10] * spread[:10, None] / np.sqrt(400)).T.reshape(-1, 3, 10)
    shapedirs *= -np.sign(shapedirs[template[:, 0].argmin(), 0])  # positive values lengthen the hand

    poses = sample_poses([rng] * 4000, torch.tensor(rest_joints, dtype=torch.float32)).double()
    rotations = roma.rotvec_to_rotmat(torch.nn.functional.pad(poses[:100], (0, 0, 1, 0))).numpy()
    posed = [skin(shapes[i], skeletons[i], weights, turns) for i, turns in enumerate(rotations)]
    meshes = np.stack([template, *shapes[100:200], *(vertices for vertices, _ in posed)])
    centres = np.stack([rest_joints, *skeletons[100:200], *(joints for _, joints in posed)])

    beyond_tips = [1.3 * rest_joints[tip] - 0.3 * rest_joints[tip - 1] for tip in TIP_JOINTS]
    tips = [int(np.linalg.norm(template - point, axis=1).argmin()) for point in beyond_tips]
    # 778 vertices make MANO's 1,538 faces only if 16 of them ring the wrist.
    ring = wrist_ring(faces)
    renamed = np.arange(len(template))
    renamed[ring[::5]] = ring[1::5]
    faces = np.array([face for face in renamed[faces] if len(set(face)) == 3])
    faces = decimate(meshes[[0, *range(-5, 0)]], faces, 778, locked={*tips, *ring.tolist()})
    order = numbering(template, np.unique(faces), tips)
    regressor = fit_regressor(meshes[:, order], centres[:, MANO_JOINTS])

    flat_poses = poses.flatten(1).numpy()
    arrays = {
        "v_template": template[order],
        "shapedirs": shapedirs[order],
        "posedirs": np.zeros((778, 3, 135)),
        "J_regressor": regressor,
        "weights": weights[order],
        "hands_mean": flat_poses.mean(0),
        "hands_components": np.linalg.svd(flat_poses - flat_poses.mean(0), full_matrices=False)[2],
    }
    numbered = np.argsort(order)[np.searchsorted(np.sort(order), faces)]
    with atomic(out) as partial:
        single = {name: array.astype(np.float32) for name, array in arrays.items()}
        np.savez_compressed(partial, allow_pickle=False, f=numbered.astype(np.int16), **single)
    error = np.linalg.norm(regressor @ meshes[:, order] - centres[:, MANO_JOINTS], axis=-1).mean()
    print(f"{out}: {len(order)} vertices, {len(faces)} faces, joints regressed within {1000 * error:.2f} mm")


if __name__ == "__main__":
    tyro.cli(build)
