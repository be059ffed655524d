"""The renderer's per-pixel loops, compiled by numba. Arrays are float32, and faces int64."""

import math

import numpy as np
from numba import njit


@njit(cache=True, nogil=True, error_model="numpy")
def rasterise(
    points: np.ndarray, faces: np.ndarray, values: np.ndarray, height: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the triangles that face the viewer, over points (x, y, depth). The least depth wins each pixel.

    Returns the per-vertex `values` blended across each triangle, and the depth (infinite where empty).
    """
    image = np.zeros((height, width, values.shape[1]), np.float32)
    depth = np.full((height, width), np.inf, np.float32)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay, bx, by = points[a, 0], points[a, 1], points[b, 0], points[b, 1]
        cx, cy = points[c, 0], points[c, 1]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if not area < -1e-12:  # it faces away
            continue
        top, bottom = math.ceil(max(min(ay, by, cy), 0)), math.floor(min(max(ay, by, cy), height - 1))
        b_per_x, c_per_x = np.float64(cy - ay) / area, np.float64(ay - by) / area
        for y in range(top, bottom + 1):
            # The weights of b and c at x = ax. The row's span is where all three weights are positive.
            b_start, c_start = (y - ay) * (ax - cx) / area, (y - ay) * (bx - ax) / area
            left, right = 0.0, width - 1.0
            for start, slope in (
                (b_start, b_per_x),
                (c_start, c_per_x),
                (1 - b_start - c_start, -b_per_x - c_per_x),
            ):
                if slope > 0:
                    left = max(left, ax - start / slope - 1e-4)
                elif slope < 0:
                    right = min(right, ax - start / slope + 1e-4)
            for x in range(math.ceil(min(left, width)), math.floor(max(right, -1)) + 1):
                wb, wc = b_start + (x - ax) * b_per_x, c_start + (x - ax) * c_per_x
                wa = 1 - wb - wc
                z = wa * points[a, 2] + wb * points[b, 2] + wc * points[c, 2]
                if z < depth[y, x]:
                    depth[y, x] = z
                    for k in range(values.shape[1]):
                        image[y, x, k] = wa * values[a, k] + wb * values[b, k] + wc * values[c, k]
    return image, depth


@njit(cache=True, nogil=True, error_model="numpy")
def vertex_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Unit normals, each face weighted by its area."""
    normals = np.zeros_like(vertices)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        for x, y, z in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
            part = (vertices[b, y] - vertices[a, y]) * (vertices[c, z] - vertices[a, z])
            part -= (vertices[b, z] - vertices[a, z]) * (vertices[c, y] - vertices[a, y])
            for corner in (a, b, c):
                normals[corner, x] += part
    return normals / (np.sqrt((normals * normals).sum(axis=1)).reshape(-1, 1) + np.float32(1e-20))


@njit(cache=True, nogil=True, error_model="numpy")
def blend_down(fine: np.ndarray, depth: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Lay a rendering at twice the resolution over a background, which smooths its edges."""
    image = np.zeros_like(background)
    for y in range(fine.shape[0]):
        for x in range(fine.shape[1]):
            covered = depth[y, x] < np.inf
            for k in range(3):
                image[y >> 1, x >> 1, k] += (fine[y, x, k] if covered else background[y >> 1, x >> 1, k]) / 4
    return image


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def paint(size: int, gradient: np.ndarray, shapes: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Shapes over a gradient, whose rows are the corner's colour and its change across and down.

    Each shape is (x, y, half length, half width, angle, is round, shading, stripes).
    """
    image = np.empty((size, size, 3), np.float32)
    for y in range(size):
        for x in range(size):
            for k in range(3):
                image[y, x, k] = gradient[0, k] + (gradient[1, k] * x + gradient[2, k] * y) / size
    for index in range(len(shapes)):
        cx, cy, length, width, angle, is_round, shading, stripes = shapes[index]
        cos, sin = math.cos(angle), math.sin(angle)
        reach_x, reach_y = abs(cos) * length + abs(sin) * width, abs(sin) * length + abs(cos) * width
        for y in range(max(int(cy - reach_y), 0), min(int(cy + reach_y) + 1, image.shape[0])):
            for x in range(max(int(cx - reach_x), 0), min(int(cx + reach_x) + 1, image.shape[1])):
                u = ((x - cx) * cos + (y - cy) * sin) / length
                v = ((y - cy) * cos - (x - cx) * sin) / width
                if (u * u + v * v if is_round else max(abs(u), abs(v))) < 1:
                    tone = (1 + shading * (v - v * v)) * (0.65 if int((u + 1) * stripes) & 1 else 1.0)
                    for k in range(3):
                        image[y, x, k] = colours[index, k] * tone
    return image


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def develop(image: np.ndarray, mix: np.ndarray, gain: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Mix the colour channels, scale each pixel, add noise and round to bytes."""
    pixels = np.empty(image.shape, np.uint8)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            for k in range(3):
                value = image[y, x, 0] * mix[0, k] + image[y, x, 1] * mix[1, k] + image[y, x, 2] * mix[2, k]
                pixels[y, x, k] = min(max(int(value * gain[y, x] + noise[y, x]), 0), 255)
    return pixels
