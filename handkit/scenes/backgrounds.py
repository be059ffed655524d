"""Procedural backgrounds. Overlapping shapes of all sizes have much the same edges as real rooms."""

import numpy as np
from jaxtyping import Float


def random_colours(rng: np.random.Generator, count: int) -> Float[np.ndarray, "count 3"]:
    """Mostly muted, as in photos, and one in four a brown or beige, so that colour alone never finds skin."""
    brightness = rng.uniform(0.1, 0.95, (count, 1))
    tint = rng.normal(0, 0.45, (count, 3)) * rng.random((count, 1)) ** 1.5
    tint += (rng.random((count, 1)) < 0.25) * rng.uniform(0.4, 1.2, (count, 1)) * [0.22, -0.04, -0.25]
    return np.clip(brightness * (1 + tint), 0, 1)


def random_background(
    rng: np.random.Generator, size: int, cluttered: bool
) -> Float[np.ndarray, "size size 3"]:
    """Two blended colours, under 3 to 60 shapes if cluttered. One in five is dark."""
    from handkit.scenes.kernels import paint

    count = int(np.exp(rng.uniform(np.log(3), np.log(60)))) if cluttered else 0
    colours = random_colours(rng, count + 2)
    colours += rng.uniform(0, 0.7) * (colours[0] - colours)  # a room has a palette
    colours = (colours * (rng.uniform(0.05, 0.4) if rng.random() < 0.2 else 1)).astype(np.float32)
    gradient = np.vstack([colours[0], rng.uniform(0, 0.6, (2, 1)) * (colours[1] - colours[0])])

    length = size * np.sort(0.03 + 0.6 * rng.random(count) ** 3)[::-1]
    upright = rng.normal(0, 0.2) + np.pi / 2 * rng.integers(0, 2, count)  # furniture is mostly square
    shapes = [
        *rng.uniform(0, size, (2, count)),
        length * rng.uniform(1, 2, count),
        length * rng.uniform(0.08, 0.8, count) + 0.5,
        np.where(rng.random(count) < 0.6, upright, rng.uniform(0, np.pi, count)),
        rng.random(count) < 0.35,
        rng.uniform(0, 0.3, count),
        (rng.random(count) < 0.2) * rng.uniform(2, 14, count),
    ]
    return paint(size, gradient.astype(np.float32), np.stack(shapes, axis=1).astype(np.float32), colours[2:])
