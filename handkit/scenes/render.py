"""Photograph a mesh: lights and shadows, a background, then a camera's blur, noise and colour cast."""

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image, ImageFilter

from handkit.data import project
from handkit.scenes.backgrounds import random_background
from handkit.scenes.mesh import Mesh, rasterise, unshadowed

TO_DOUBLE_SIZE = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])


def photograph(
    mesh: Mesh | None,
    camera: Float[np.ndarray, "3 3"],
    size: int,
    rng: np.random.Generator,
    cluttered: bool,
    studio: bool = False,
) -> UInt8[np.ndarray, "size size 3"]:
    """A picture of a mesh that is in the camera frame, or of the background alone.

    A `studio` has its lights in about the same place each time, and a camera with no faults.
    """
    from handkit.scenes.kernels import blend_down

    image = random_background(rng, size, cluttered)
    if mesh is not None:
        inverse_depth = -1 / mesh.vertices[:, 2:]  # unlike depth, it is linear across the image
        points = np.concatenate([project(mesh.vertices, TO_DOUBLE_SIZE @ camera), inverse_depth], axis=1)
        in_front = (
            mesh.faces
            if mesh.vertices[:, 2].min() > 0.02
            else mesh.faces[(mesh.vertices[mesh.faces, 2] > 0.02).all(axis=1)]
        )
        image = blend_down(*rasterise(points, in_front, (2 * size, 2 * size), _lit(mesh, rng, studio)), image)
    if studio:
        return np.minimum(255 * image, 255).astype(np.uint8)
    return _through_a_camera(image, rng)


def _lit(mesh: Mesh, rng: np.random.Generator, studio: bool) -> Float[np.ndarray, "vertices 3"]:
    """Vertex colours under two tinted lights that cast shadows, and soft light from the viewer's side."""
    mesh = mesh._replace(vertices=mesh.vertices.astype(np.float32))
    normals = mesh.normals()
    toward_lights = (
        rng.normal([-0.3, -0.4, -0.9], 0.15, (2, 3)) if studio else rng.normal([0, -0.3, -0.9], 0.6, (2, 3))
    )
    toward_lights /= np.linalg.norm(toward_lights, axis=1, keepdims=True)
    reaching = np.stack([unshadowed(mesh, -direction) for direction in toward_lights], axis=1)
    ambient = rng.uniform(0.2, 0.4 if studio else 0.75)
    strength = (1.45 - ambient) * rng.dirichlet([2, 1])[:, None] * rng.normal(1, 0.07, (2, 3))

    diffuse = (reaching * (normals @ toward_lights.T).clip(0)) @ strength
    diffuse += ambient * (0.25 + 0.75 * np.abs(normals[:, 2:]))
    halfway = toward_lights - [0, 0, 1]
    halfway /= np.linalg.norm(halfway, axis=1, keepdims=True)
    shine = (reaching * np.exp(16 * (normals @ halfway.T - 1), dtype=np.float32)) @ strength
    return mesh.colours * diffuse.astype(np.float32) ** rng.uniform(0.55, 1.1) + rng.uniform(0, 0.2) * shine


def _through_a_camera(image: np.ndarray, rng: np.random.Generator) -> UInt8[np.ndarray, "size size 3"]:
    from handkit.scenes.kernels import develop

    saturation = 0.0 if rng.random() < 0.12 else rng.uniform(0.6, 1.25)
    exposure = rng.uniform(0.5, 0.85) if rng.random() < 0.2 else rng.uniform(0.85, 1.25)
    mix = np.diag(rng.normal(1, 0.05, 3)) @ (saturation * np.eye(3) + (1 - saturation) / 3)
    size = len(image)
    noise = (rng.random((size, size), np.float32) - 0.5) * (20 * rng.random() ** 2)
    cells = int(2 ** rng.uniform(1.5, 6))  # from dappled light to the grain of skin and cloth
    mottle = Image.fromarray(rng.normal(1, 0.1 * rng.random(), (cells, cells)).astype(np.float32))
    gain = np.array(mottle.resize((size, size), Image.Resampling.BILINEAR))
    pixels = develop(image, (255 * exposure * mix).astype(np.float32), gain, noise)
    if rng.random() < 0.3:
        return np.array(Image.fromarray(pixels).filter(ImageFilter.BoxBlur(rng.uniform(0.1, 1) * size / 128)))
    return pixels
