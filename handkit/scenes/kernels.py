"""The renderer's per-pixel loops, compiled by numba. Arrays are float32, and faces int64.

Hot loops index with unsigned integers, because numba checks every signed index for wrap-around.
"""

import math

import numpy as np
from numba import njit
from numpy import uint64

FAST = {"contract", "reassoc", "arcp", "nsz"}  # all of fast maths that leaves infinities alone
ONE = np.float32(1)  # Python's numbers would turn the sums into float64
# With their opposites, the points of a ring.
RING = (
    (1.0, 0.0),
    (0.0, 1.0),
    (0.35, 0.35),
    (-0.35, 0.35),
    (0.62, -0.62),
    (0.62, 0.62),
)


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
        a, b, c = uint64(faces[face, 0]), uint64(faces[face, 1]), uint64(faces[face, 2])
        ax, ay, bx, by = points[a, 0], points[a, 1], points[b, 0], points[b, 1]
        cx, cy = points[c, 0], points[c, 1]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if not area < -1e-12:  # it faces away
            continue
        top, bottom = math.ceil(max(min(ay, by, cy), 0)), math.floor(min(max(ay, by, cy), height - 1))
        b_per_x, c_per_x = np.float64(cy - ay) / area, np.float64(ay - by) / area
        b_per_y, c_per_y = np.float64(ax - cx) / area, np.float64(bx - ax) / area
        a_per_x, za, zb, zc = -b_per_x - c_per_x, points[a, 2], points[b, 2], points[c, 2]
        for y in range(uint64(top), uint64(max(bottom + 1, 0))):
            # The weights of b and c at x = ax. The row's span is where all three weights are positive.
            b_start, c_start = (y - ay) * b_per_y, (y - ay) * c_per_y
            left, right = 0.0, width - 1.0
            for start, slope in ((b_start, b_per_x), (c_start, c_per_x), (1 - b_start - c_start, a_per_x)):
                edge = ax - start / slope
                left = max(left, edge - 1e-4 if slope > 0 else left)
                right = min(right, edge + 1e-4 if slope < 0 else right)
            for x in range(uint64(math.ceil(min(left, width))), uint64(math.floor(max(right, -1)) + 1)):
                wb, wc = b_start + (x - ax) * b_per_x, c_start + (x - ax) * c_per_x
                wa = 1 - wb - wc
                z = wa * za + wb * zb + wc * zc
                if z < depth[y, x]:
                    depth[y, x] = z
                    fa, fb, fc = np.float32(wa), np.float32(wb), np.float32(wc)
                    for k in range(values.shape[1]):
                        image[y, x, k] = fa * values[a, k] + fb * values[b, k] + fc * values[c, k]
    return image, depth


@njit(cache=True, nogil=True, error_model="numpy")
def vertex_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Unit normals, each face weighted by its area."""
    normals = np.zeros_like(vertices)
    for face in range(len(faces)):
        a, b, c = uint64(faces[face, 0]), uint64(faces[face, 1]), uint64(faces[face, 2])
        for x, y, z in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
            part = (vertices[b, y] - vertices[a, y]) * (vertices[c, z] - vertices[a, z])
            part -= (vertices[b, z] - vertices[a, z]) * (vertices[c, y] - vertices[a, y])
            for corner in (a, b, c):
                normals[corner, x] += part
    for at in range(len(normals)):
        length = math.sqrt(normals[at, 0] ** 2 + normals[at, 1] ** 2 + normals[at, 2] ** 2)
        for k in range(3):
            normals[at, k] /= length + np.float32(1e-20)
    return normals


@njit(cache=True, nogil=True, error_model="numpy", fastmath=FAST, inline="always")
def _texel(page: np.ndarray, u: float, v: float) -> float:
    """A bilinear sample of a tile that repeats. Its side is a power of two."""
    last, x, y = len(page) - 1, math.floor(u), math.floor(v)
    across, down = u - np.floor(u), v - np.floor(v)
    left, right = uint64(x & last), uint64((x + 1) & last)
    top, bottom = uint64(y & last), uint64((y + 1) & last)
    upper = page[top, left] + across * (page[top, right] - page[top, left])
    lower = page[bottom, left] + across * (page[bottom, right] - page[bottom, left])
    return upper + down * (lower - upper)


@njit(inline="always")
def _clamp(position: float, last: int) -> uint64:
    return uint64(min(max(int(position), 0), last))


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
    for row, column in np.ndindex(image.shape[:2]):
        y, x = uint64(row), uint64(column)
        nearest, covered = np.inf, 0
        for corner in range(4):
            z = depth[uint64(2 * row + (corner >> 1)), uint64(2 * column + (corner & 1))]
            nearest, covered = min(nearest, z), covered + (z < 0)
        kept = 1 - covered / 4
        if covered < 4 and shadow[3] > 0:
            hidden = 0
            for dx, dy in RING:
                for sign in (-1, 1):
                    i = _clamp(2 * row + shadow[1] + sign * dy * shadow[2], size - 1)
                    hidden += depth[i, _clamp(2 * column + shadow[0] + sign * dx * shadow[2], size - 1)] < 0
            kept *= 1 - shadow[3] * hidden / (2 * len(RING))
        for k in range(3):
            image[y, x, k] *= kept
        if not covered:
            continue

        hollow, reach = 0.0, 0.009 * focal * -nearest  # how far the surface rises on both sides, within 9 mm
        for dx, dy in RING:
            rise = 0.0
            for sign in (-1, 1):
                i = _clamp(2 * row + 1 + sign * dy * reach, size - 1)
                beside = min(depth[i, _clamp(2 * column + 1 + sign * dx * reach, size - 1)], 0.0)
                rise += min(max((nearest - beside) / (nearest * nearest * 0.009), -1.0), 1.0) + 0.15
            hollow += max(rise, 0.0) / len(RING)
        for corner in range(4):
            i, j = uint64(2 * row + (corner >> 1)), uint64(2 * column + (corner & 1))
            if depth[i, j] < 0:
                page = _clamp(surface[i, j, 6] + 0.5, pages.shape[1] - 1)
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
    painted, (rows, columns) = np.zeros_like(image), image.shape[:2]
    for index in range(len(shapes) - 1, -1, -1):
        cx, cy, length, width, angle, is_round, shading, pattern, scale, ragged = shapes[index]
        cos, sin, tile, cloud = math.cos(angle), math.sin(angle), patterns[int(pattern)], patterns[index % 32]
        first, second = colours[index, 0], colours[index, 1]
        reach_x, reach_y = abs(cos) * length + abs(sin) * width, abs(sin) * length + abs(cos) * width
        for y in range(_clamp(cy - reach_y, rows), _clamp(int(cy + reach_y) + 1, rows)):
            for x in range(_clamp(cx - reach_x, columns), _clamp(int(cx + reach_x) + 1, columns)):
                if clear[y, x] == 0:
                    continue
                dx, dy = np.float32(x) - cx, np.float32(y) - cy
                along, across = dx * cos + dy * sin, dy * cos - dx * sin
                u, v = along / length, across / width
                boxed = min(length - abs(along), width - abs(across))
                inside = (ONE - u * u - v * v) * width / (ONE + ONE) if is_round else boxed
                if ragged and inside > 0:
                    inside -= ragged * width * _texel(cloud, along * scale, across * scale) ** 2
                if inside > 0:
                    cover = clear[y, x] * min(inside / np.float32(softness), ONE)
                    clear[y, x] -= cover
                    blend = _texel(tile, along * scale + cx, across * scale)
                    tone = cover * (ONE + shading * (v - v * v))
                    for k in range(3):
                        painted[y, x, k] += tone * (first[k] + blend * (second[k] - first[k]))
    for y in range(rows):
        for x in range(columns):
            for k in range(3):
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
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            gain = len(curve) / 2 * (1 + dapple * (_texel(cloud, x * scale, y * scale) - 0.5))
            red, green, blue = image[y, x, 0], image[y, x, 1], image[y, x, 2]
            for k in range(3):
                light = red * mix[0, k] + green * mix[1, k] + blue * mix[2, k]
                pixels[y, x, k] = _clamp(curve[_clamp(light * gain, len(curve) - 1)] + noise[y, x, k], 255)
    return pixels


@njit(cache=True, nogil=True, error_model="numpy", fastmath=FAST)
def mix_layers(colours: np.ndarray, layers: np.ndarray) -> np.ndarray:
    """A matrix product too thin for BLAS to do well: (layers, 3) colours by (layers, rows, columns)."""
    mixed = np.zeros((3, *layers.shape[1:]), np.float32)
    for row in range(layers.shape[1]):
        for layer in range(len(layers)):
            for k in range(3):
                colour = colours[layer, k]
                for column in range(layers.shape[2]):
                    mixed[k, row, column] += colour * layers[layer, row, column]
    return mixed
