"""Open a photo as its owner sees it: upright, 8-bit sRGB."""

import io
import warnings
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageCms, ImageOps
from pillow_heif import register_heif_opener

MAX_MEGAPIXELS = 120
FORMATS = ("JPEG", "PNG", "HEIF", "AVIF", "WEBP", "TIFF", "BMP", "GIF")


def open_image(source: str | Path | BinaryIO) -> Image.Image:
    """Decode a file. Transparent parts become white. Raises OSError or ValueError with the cause."""
    register_heif_opener()
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(source, formats=FORMATS) as image,
        ):
            if image.width * image.height > MAX_MEGAPIXELS * 1e6:
                raise Image.DecompressionBombError
            ImageOps.exif_transpose(image, in_place=True)
            return to_srgb(image)
    except Image.DecompressionBombError:
        raise ValueError(f"the image is over the limit of {MAX_MEGAPIXELS} megapixels") from None
    except Image.UnidentifiedImageError:
        raise ValueError(f"it is damaged, or not an image in any of {', '.join(FORMATS)}") from None
    except (SyntaxError, EOFError, RuntimeError, ImageCms.PyCMSError) as error:  # how some decoders fail
        raise ValueError(f"the image is damaged: {error}") from None


def to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError("it has 32 bits a pixel, so its white level is unknown; save it with 8 or 16")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode not in ("RGB", "CMYK"):
        image = image.convert("RGB")
    if profile and profile[16:20].strip().decode("latin1") == image.mode:  # the header names its colour space
        converted = ImageCms.profileToProfile(
            image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
        return converted or image
    return image if image.mode == "RGB" else image.convert("RGB")
