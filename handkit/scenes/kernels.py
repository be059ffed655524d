"""The renderer's per-pixel loops, compiled by numba. Arrays are float32, and faces int64."""

import math

import numpy as np
from numba import njit

FAST = {"contract", "reassoc", "arcp", "nsz"}  # all of fast maths that leaves infinities alone
RING = (
    (1.0, 0.0),
    (0.0, 1.0),
    (0.35, 0.35),
    (-0.35, 0.35),
    (0.62, -0.62),
    (0.62, 0.62),
)  # and their opposites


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


@njit(cache=True, nogil=True, error_model="numpy", fastmath=FAST, inline="always")
def _texel(page: np.ndarray, u: float, v: float) -> float:
    """A bilinear sample of a tile that repeats. Its side is a power of two."""
    last, x, y = len(page) - 1, math.floor(u), math.floor(v)
    left, right, top, bottom = x & last, (x + 1) & last, y & last, (y + 1) & last
    upper = page[top, left] + (u - x) * (page[top, right] - page[top, left])
    lower = page[bottom, left] + (u - x) * (page[bottom, right] - page[bottom, left])
    return upper + (v - y) * (lower - upper)


@njit(cache=True, nogil=True, error_model="numpy", fastmath=FAST)
def shade(
    image: np.ndarray,
    surface: np.ndarray,
    depth: np.ndarray,
    pages: np.ndarray,
    focal: float,
    crevices: float,
    shadow: np.ndarray,
) -> None:
    """Lay a rendering at twice the resolution over an image, which smooths its edges.

    `surface` holds matt light (3), shine and texture coordinates (3), and `depth` is -1/z. Crevices darken, and
    the mesh casts a `shadow` (x, y, blur, darkness) on the image.
    """
    size, last = len(depth), pages.shape[2] - 1
    for y, x in np.ndindex(image.shape[:2]):
        nearest, covered = np.inf, 0
        for corner in range(4):
            nearest = min(nearest, depth[2 * y + (corner >> 1), 2 * x + (corner & 1)])
            covered += depth[2 * y + (corner >> 1), 2 * x + (corner & 1)] < 0
        kept = 1 - covered / 4
        if covered < 4 and shadow[3] > 0:
            hidden = 0
            for dx, dy in RING:
                for sign in (-1, 1):
                    i, j = (
                        int(2 * y + shadow[1] + sign * dy * shadow[2]),
                        int(2 * x + shadow[0] + sign * dx * shadow[2]),
                    )
                    hidden += depth[min(max(i, 0), size - 1), min(max(j, 0), size - 1)] < 0
            kept *= 1 - shadow[3] * hidden / (2 * len(RING))
        for k in range(3):
            image[y, x, k] *= kept
        if not covered:
            continue

        hollow, reach = 0.0, 0.009 * focal * -nearest  # how far the surface rises on both sides, within 9 mm
        for dx, dy in RING:
            rise = 0.0
            for sign in (-1, 1):
                i, j = int(2 * y + 1 + sign * dy * reach), int(2 * x + 1 + sign * dx * reach)
                beside = min(depth[min(max(i, 0), size - 1), min(max(j, 0), size - 1)], 0.0)
                rise += min(max((nearest - beside) / (nearest * nearest * 0.009), -1.0), 1.0) + 0.15
            hollow += max(rise, 0.0) / len(RING)
        for corner in range(4):
            i, j = 2 * y + (corner >> 1), 2 * x + (corner & 1)
            if depth[i, j] < 0:
                page = min(max(int(surface[i, j, 6] + 0.5), 0), pages.shape[1] - 1)
                u, v = int(surface[i, j, 4] + 0.5) & last, int(surface[i, j, 5] + 0.5) & last
                for k in range(3):
                    colour = surface[i, j, k] * pages[k, page, v, u] + surface[i, j, 3]
                    image[y, x, k] += colour / (4 + 4 * crevices * hollow * (1 if k else 0.8))


@njit(cache=True, nogil=True, error_model="numpy", fastmath=FAST)
def paint(
    image: np.ndarray, shapes: np.ndarray, colours: np.ndarray, patterns: np.ndarray, softness: float
) -> None:
    """Shapes over an image, each in two colours that a pattern blends. Edges fade over `softness` pixels.

    A shape is (x, y, half length, half width, angle, is round, shading, pattern, texels a pixel, raggedness).
    """
    clear = np.ones(image.shape[:2], np.float32)  # going from the front, hidden pixels are never painted
    painted = np.zeros_like(image)
    for index in range(len(shapes) - 1, -1, -1):
        cx, cy, length, width, angle, is_round, shading, pattern, scale, ragged = shapes[index]
        cos, sin, tile, cloud = math.cos(angle), math.sin(angle), patterns[int(pattern)], patterns[index % 32]
        reach_x, reach_y = abs(cos) * length + abs(sin) * width, abs(sin) * length + abs(cos) * width
        for y in range(max(int(cy - reach_y), 0), min(int(cy + reach_y) + 1, image.shape[0])):
            for x in range(max(int(cx - reach_x), 0), min(int(cx + reach_x) + 1, image.shape[1])):
                if clear[y, x] == 0:
                    continue
                along, across = (x - cx) * cos + (y - cy) * sin, (y - cy) * cos - (x - cx) * sin
                u, v = along / length, across / width
                boxed = min(length - abs(along), width - abs(across))
                inside = (1 - u * u - v * v) * width / 2 if is_round else boxed
                if ragged and inside > 0:
                    inside -= ragged * width * _texel(cloud, along * scale, across * scale) ** 2
                if inside > 0:
                    cover = clear[y, x] * min(inside / softness, 1)
                    clear[y, x] -= cover
                    blend, tone = (
                        _texel(tile, along * scale + cx, across * scale),
                        cover * (1 + shading * (v - v * v)),
                    )
                    for k in range(3):
                        painted[y, x, k] += tone * (
                            colours[index, 0, k] * (1 - blend) + colours[index, 1, k] * blend
                        )
    for y, x, k in np.ndindex(image.shape):
        image[y, x, k] = image[y, x, k] * clear[y, x] + painted[y, x, k]


@njit(cache=True, nogil=True, error_model="numpy", fastmath=FAST)
def develop(
    image: np.ndarray,
    mix: np.ndarray,
    curve: np.ndarray,
    noise: np.ndarray,
    cloud: np.ndarray,
    scale: float,
    dapple: float,
) -> np.ndarray:
    """Mix the colour channels, dapple the light, apply a tone curve over light from 0 to 2, and add noise."""
    pixels = np.empty(image.shape, np.uint8)
    for y, x in np.ndindex(image.shape[:2]):
        gain = len(curve) / 2 * (1 + dapple * (_texel(cloud, x * scale, y * scale) - 0.5))
        for k in range(3):
            light = image[y, x, 0] * mix[0, k] + image[y, x, 1] * mix[1, k] + image[y, x, 2] * mix[2, k]
            value = curve[min(max(int(light * gain), 0), len(curve) - 1)] + noise[y, x, k]
            pixels[y, x, k] = min(max(int(value), 0), 255)
    return pixels
