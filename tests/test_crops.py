import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from handkit.data import Crop, crop_image, crop_labels, project
from handkit.scenes import HandScenes

crops = st.builds(
    Crop, st.floats(200, 300), st.floats(200, 300), st.floats(150, 700), st.floats(-180, 180), st.booleans()
)


@pytest.fixture(scope="module")
def labels():
    return next(
        scene.labels for scene in HandScenes(split="test").scenes(range(8)) if scene.labels.present.all()
    )


def moved(matrix, pixels):
    return np.asarray(pixels) @ matrix[:2, :2].T + matrix[:2, 2]


def test_a_box_of_the_crops_size_copies_its_pixels():
    pixels = np.random.default_rng(0).integers(0, 256, (50, 60, 3), np.uint8)
    np.testing.assert_array_equal(
        crop_image(Image.fromarray(pixels), Crop.from_box(7, 3, 32, 32), 32), pixels[3:35, 7:39]
    )


def test_a_wide_box_is_padded_and_not_stretched():
    crop = crop_image(Image.new("RGB", (64, 32), "white"), Crop.from_box(0, 0, 64, 32), 64)
    np.testing.assert_array_equal(crop[:, 5, 0], [0] * 16 + [255] * 32 + [0] * 16)


def test_shrinking_averages_fine_stripes():
    stripes = np.tile(np.array([0, 255], np.uint8)[None, :, None], (512, 256, 3))
    assert np.abs(crop_image(Image.fromarray(stripes), Crop(256, 256, 320), 32) - 127.5).max() < 15


@given(crops)
def test_pixels_land_where_the_matrix_says(crop):
    y, x = np.mgrid[:512, :512]
    blob = (255 * np.exp(-((x - 260) ** 2 + (y - 245) ** 2) / 60)).astype(np.uint8)
    weights = (
        crop_image(
            Image.fromarray(blob).convert("RGB"),
            Crop(crop.x, crop.y, crop.side + 100, crop.degrees, crop.flip),
            128,
        )[..., 0]
        / 1.0
    )
    centre = [np.average(axis, weights=weights) for axis in np.mgrid[:128, :128][::-1]]
    matrix = Crop(crop.x, crop.y, crop.side + 100, crop.degrees, crop.flip).matrix(128)
    np.testing.assert_allclose(centre, moved(matrix, [260, 245]), atol=0.1)


@given(crops)
def test_labels_follow_the_pixels_and_the_pose_follows_the_mesh(labels, hands, crop):
    cropped = crop_labels(labels, crop, 128)
    expected = moved(crop.matrix(128), labels.joints_px)
    np.testing.assert_allclose(cropped.joints_px, expected[::-1] if crop.flip else expected, atol=2e-3)
    posed = hands(cropped.pose[None], cropped.shape[None]).vertices[0]
    torch.testing.assert_close(posed, cropped.vertices - cropped.joints[:, :1], atol=1e-5, rtol=0)


@given(crops, st.integers(0, 99))
def test_a_flip_swaps_every_mask_and_an_object_follows_the_pixels(labels, crop, seed):
    rng, masks = np.random.default_rng(seed), ("present", "joints_valid", "mesh_valid", "pose_valid")
    drawn = {name: torch.tensor(rng.random(getattr(labels, name).shape) < 0.5) for name in masks}
    labels = labels._replace(**drawn, object_points=labels.vertices[0, :600])
    cropped = crop_labels(labels, crop, 128)
    for name, mask in drawn.items():
        assert torch.equal(getattr(cropped, name), mask.flip(0) if crop.flip else mask)
    expected = moved(crop.matrix(128), project(labels.object_points, labels.camera))
    np.testing.assert_allclose(project(cropped.object_points, cropped.camera), expected, atol=2e-3)


@pytest.mark.parametrize("box", [(0, 0, 0, 10), (0, 0, 10, -1), (float("nan"), 0, 10, 10)])
def test_an_empty_box_is_refused(box):
    with pytest.raises(ValueError, match="WIDTH HEIGHT"):
        Crop.from_box(*box)
