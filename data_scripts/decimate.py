"""Thin a triangle mesh by half-edge collapses, so that every kept vertex is an original one."""

import heapq

import numpy as np


def decimate(poses: np.ndarray, faces: np.ndarray, count: int, locked: set[int]) -> np.ndarray:
    """Faces over `count` of the vertices. `poses` is (poses, vertices, 3); error is summed over them."""
    mesh = CollapsingMesh(poses, faces)
    while len(mesh.around) > count:
        costs = mesh.costs([(a, b) for a in mesh.around if a not in locked for b in mesh.neighbours(a)])
        heapq.heapify(costs)
        touched: set[int] = set()  # their costs are stale until the next round
        goal = max(count, len(mesh.around) - 25)
        while len(mesh.around) > goal:
            _, source, target = heapq.heappop(costs)
            if not {source, target} & touched and mesh.collapse(source, target):
                touched |= {source, target} | mesh.neighbours(target)
    return np.array(sorted(set().union(*mesh.around.values())))


class CollapsingMesh:
    def __init__(self, poses: np.ndarray, faces: np.ndarray) -> None:
        self.poses = poses
        self.points = np.concatenate([poses, np.ones_like(poses[..., :1])], axis=-1)
        self.around: dict[int, set[tuple[int, ...]]] = {}
        for face in map(tuple, faces.tolist()):
            self._add(face)
        normals = self._normals(faces)
        planes = np.concatenate([normals, -(normals * poses[:, faces[:, 0]]).sum(-1, keepdims=True)], -1)
        self.quadrics = np.zeros((*poses.shape[:2], 4, 4))
        for corner in faces.T:
            np.add.at(self.quadrics.swapaxes(0, 1), corner, np.einsum("pfi,pfj->fpij", planes, planes))

    def neighbours(self, vertex: int) -> set[int]:
        return {other for face in self.around[vertex] for other in face} - {vertex}

    def costs(self, edges: list[tuple[int, int]]) -> list[tuple[float, int, int]]:
        source, target = np.array(edges).T
        quadric, point = self.quadrics[:, source] + self.quadrics[:, target], self.points[:, target]
        error = np.einsum("pei,peij,pej->e", point, quadric, point) / len(self.poses)
        length = np.linalg.norm(self.poses[0, source] - self.poses[0, target], axis=-1)
        cost = error + 0.05 * length**2  # the length term keeps triangles evenly sized
        return list(zip(cost.tolist(), source.tolist(), target.tolist(), strict=True))

    def collapse(self, source: int, target: int) -> bool:
        """Move `source` onto `target`, unless that would pinch the surface or fold a triangle over."""
        if len(self.neighbours(source) & self.neighbours(target)) != 2:
            return False
        moved = sorted(face for face in self.around[source] if target not in face)
        renamed = np.where(np.array(moved) == source, target, moved)
        if ((self._normals(np.array(moved)) * self._normals(renamed))[0].sum(-1) < 0.5).any():
            return False
        for face in self.around.pop(source):
            for vertex in set(face) - {source}:
                self.around[vertex].remove(face)
        for face in map(tuple, renamed.tolist()):
            self._add(face)
        self.quadrics[:, target] += self.quadrics[:, source]
        return True

    def _add(self, face: tuple[int, ...]) -> None:
        for vertex in face:
            self.around.setdefault(vertex, set()).add(face)

    def _normals(self, faces: np.ndarray) -> np.ndarray:
        a, b, c = (self.poses[:, corner] for corner in faces.T)
        normals = np.cross(b - a, c - a)
        return normals / (np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-20)
