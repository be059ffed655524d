import io

import numpy as np
import pytest
from PIL import Image, ImageCms
from pillow_heif import register_heif_opener

from handkit.data import open_image

Y, X = np.mgrid[:48, :64]
CLEAN = np.stack([4 * X, 5 * Y, 255 - 2 * X - 2 * Y], axis=-1).astype(np.uint8)
T = Image.Transpose
STORED_AS = {
    2: T.FLIP_LEFT_RIGHT,
    3: T.ROTATE_180,
    4: T.FLIP_TOP_BOTTOM,
    5: T.TRANSPOSE,
    6: T.ROTATE_90,
    7: T.TRANSVERSE,
    8: T.ROTATE_270,
}


def saved(image, kind, **options):
    register_heif_opener()
    file = io.BytesIO()
    image.save(file, kind, **options)
    file.seek(0)
    return file


def distance(file, expected=CLEAN):
    return np.abs(np.asarray(open_image(file), float) - expected).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF"])
def test_every_orientation_comes_out_upright(kind):
    for orientation, turn in STORED_AS.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        assert distance(saved(Image.fromarray(CLEAN).transpose(turn), kind, exif=exif.tobytes())) < 4, (
            orientation
        )


@pytest.mark.parametrize(("mode", "kind"), [("CMYK", "JPEG"), ("RGBA", "PNG"), ("P", "GIF"), ("RGB", "BMP")])
def test_colour_modes_give_the_same_picture(mode, kind):
    assert distance(saved(Image.fromarray(CLEAN).convert(mode, palette=Image.Palette.ADAPTIVE), kind)) < 5


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bit_grey_is_scaled_and_not_clipped(kind):
    assert distance(saved(Image.fromarray(CLEAN[..., 0].astype(np.uint16) * 257), kind), CLEAN[..., :1]) == 0


def test_hidden_pixels_under_transparency_do_not_show():
    assert distance(saved(Image.fromarray(np.dstack([CLEAN, 0 * CLEAN[..., 0]])), "PNG"), 255) == 0


def test_a_colour_profile_is_applied():
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    red, blue = profile.index(b"rXYZ"), profile.index(b"bXYZ")
    profile[red], profile[blue] = ord("b"), ord("r")  # a colour space that stores blue first
    assert distance(saved(Image.fromarray(CLEAN[..., ::-1]), "PNG", icc_profile=bytes(profile))) < 1


def test_damaged_and_oversized_files_name_the_cause():
    with pytest.raises(OSError, match="truncated"):
        open_image(io.BytesIO(saved(Image.fromarray(CLEAN), "JPEG").read()[:-200]))
    with pytest.raises(ValueError, match="not an image"):
        open_image(io.BytesIO(b"hello"))
    with pytest.raises(ValueError, match="120 megapixels"):
        open_image(saved(Image.new("1", (12_000, 11_000)), "PNG"))
