"""Random changes to a training crop."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image

from handkit.data.crops import Crop, crop_image, crop_labels
from handkit.data.sample import Sample


@dataclass(frozen=True)
class Augmentation:
    """The defaults are those of EANet's released code."""

    scale: tuple[float, float] = (0.75, 1.25)
    shift: float = 0.0  # of the centre, at most, as a share of the crop's side
    rotation_chance: float = 0.6
    rotation_sigma: float = 30.0  # degrees, clipped at two sigmas
    flip_chance: float = 0.5
    gain: tuple[float, float] = (0.8, 1.2)  # for each colour channel

    def jitter(self, crop: Crop, rng: np.random.Generator) -> Crop:
        side = crop.side * rng.uniform(*self.scale)
        dx, dy = side * rng.uniform(-self.shift, self.shift, 2)
        degrees = self.rotation_sigma * np.clip(rng.normal(), -2, 2) * (rng.random() < self.rotation_chance)
        return Crop(crop.x + dx, crop.y + dy, side, float(degrees), rng.random() < self.flip_chance)


def cropped_sample(
    image: Image.Image,
    labels: Sample,
    crop: Crop,
    size: int,
    rng: np.random.Generator | None = None,
    augmentation: Augmentation = Augmentation(),
) -> Sample:
    """A whole frame and its labels as one crop, augmented if a generator is given."""
    if rng is not None:
        crop = augmentation.jitter(crop, rng)
    pixels = crop_image(image, crop, size)
    if rng is not None:
        pixels = (pixels * rng.uniform(*augmentation.gain, 3)).round().clip(0, 255).astype(np.uint8)
    return crop_labels(labels, crop, size)._replace(image=torch.from_numpy(pixels))
