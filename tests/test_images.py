import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms
from pillow_heif import from_bytes, register_heif_opener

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


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF", "AVIF"])
def test_every_orientation_comes_out_upright(kind):
    for orientation, turn in STORED_AS.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        file = saved(Image.fromarray(CLEAN).transpose(turn), kind, exif=exif.tobytes())
        assert distance(file) < 4 and distance(Image.open(file)) < 4, orientation
        assert distance(open_image(file)) < 4  # and is not turned twice


def test_a_tag_of_the_wrong_type_does_not_hide_the_orientation():
    tags = struct.pack("<HHII", 0x112, 3, 1, 6) + struct.pack("<HHI4s", 0x11A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + tags + bytes(4)
    assert distance(saved(Image.fromarray(CLEAN).transpose(STORED_AS[6]), "JPEG", exif=exif)) < 4


def test_progressive_and_many_picture_files_give_their_first_picture():
    assert distance(saved(Image.fromarray(CLEAN), "JPEG", progressive=True)) < 4
    for kind in ("MPO", "TIFF", "PNG"):
        more = [Image.new("RGB", (64, 48))]
        assert distance(saved(Image.fromarray(CLEAN), kind, save_all=True, append_images=more)) < 4


@pytest.mark.parametrize(("mode", "kind"), [("CMYK", "JPEG"), ("RGBA", "PNG"), ("P", "GIF"), ("RGB", "BMP")])
def test_colour_modes_give_the_same_picture(mode, kind):
    assert distance(saved(Image.fromarray(CLEAN).convert(mode, palette=Image.Palette.ADAPTIVE), kind)) < 5


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bit_grey_is_scaled_and_not_clipped(kind):
    assert distance(saved(Image.fromarray(CLEAN[..., 0].astype(np.uint16) * 257), kind), CLEAN[..., :1]) == 0


def test_deep_tiff_grey_follows_its_depth_and_polarity():
    file = saved(Image.fromarray(np.array([[0x4080, 0x4080]], np.uint16)), "TIFF").read()

    def retagged(tag, old, new):
        entries = (struct.pack("<HHIH", tag, 3, 1, value) for value in (old, new))
        return np.asarray(open_image(io.BytesIO(file.replace(*entries))))[0, 0, 0]

    assert retagged(262, 1, 0) == 255 - 0x40  # zero is white
    assert retagged(258, 16, 12) == 0x80  # the first twelve bits are 0x804


def test_ten_bit_heic_and_one_bit_png():
    deep = from_bytes("RGB;16", (64, 48), (CLEAN.astype(np.uint16) * 257).tobytes())
    deep.save(file := io.BytesIO())
    assert distance(file) < 4
    assert distance(saved(Image.fromarray(X > 9), "PNG"), 255 * (X > 9)[..., None]) == 0


@pytest.mark.parametrize(
    ("image", "kind", "options", "cause"),
    [
        (CLEAN[..., 0].astype(np.float32), "TIFF", {}, "32-bit"),
        (CLEAN, "TIFF", {"tiffinfo": {254: 1}}, "raw file"),
        (CLEAN, "HEIF", {"save_nclx_profile": True, "transfer_characteristics": 16}, "HDR"),
        (CLEAN, "JPEG", {"icc_profile": bytes(16) + b"RGB " + bytes(200)}, "colour profile"),
    ],
)
def test_what_would_look_wrong_is_refused(image, kind, options, cause):
    with pytest.raises(ValueError, match=cause):
        open_image(saved(Image.fromarray(image), kind, **options))


def test_hidden_pixels_under_transparency_do_not_show():
    assert distance(saved(Image.fromarray(np.dstack([CLEAN, 0 * CLEAN[..., 0]])), "PNG"), 255) == 0


def test_a_colour_profile_is_applied():
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    red, blue = profile.index(b"rXYZ"), profile.index(b"bXYZ")
    profile[red], profile[blue] = ord("b"), ord("r")  # a colour space that stores blue first
    assert distance(saved(Image.fromarray(CLEAN[..., ::-1]), "PNG", icc_profile=bytes(profile))) < 1


def test_a_grey_profile_is_applied_to_grey_alone():
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    profile[16:20] = b"GRAY"
    profile[profile.index(b"rTRC")] = ord("k")
    struct.pack_into(">Hxxi", profile, profile.index(b"para") + 8, 0, 65536)  # a gamma of 1
    grey = Image.new("L", (4, 4), 55)
    assert distance(saved(grey, "PNG", icc_profile=bytes(profile)), 128) <= 1
    assert distance(saved(grey.convert("RGB"), "PNG", icc_profile=bytes(profile)), 55) == 0


def test_damaged_and_oversized_files_name_the_cause():
    for kind in ("JPEG", "PNG", "WEBP", "HEIF", "GIF", "BMP"):
        with pytest.raises(ValueError, match=r"^.*truncated.*\Z"):
            open_image(io.BytesIO(saved(Image.fromarray(CLEAN), kind).read()[:-60]))
    with pytest.raises(ValueError, match="not an image"):
        open_image(io.BytesIO(b"hello"))
    with pytest.raises(ValueError, match="120 megapixels"):
        open_image(saved(Image.new("1", (12_000, 11_000)), "PNG"))
    with pytest.raises(ValueError, match="120 megapixels"):
        open_image(Image.new("1", (12_000, 11_000)))
