"""What lesson 12 draws with, and each of its controls."""

import numpy as np
import pytest
import torch

from handkit.course.widgets import results
from handkit.data import project
from handkit.scenes import GraspScenes, HandScenes
from handkit.scenes.mesh import Mesh, merge
from handkit.scenes.objects import sphere
from handkit.viz.clouds import clouds
from handkit.viz.flat import ColourScale, strips, view_from

GREYS = ColourScale("mm", (0, 10), ("#000000", "#FFFFFF"))


def ball(colour, centre=(0, 0, 0), radius=0.05):
    vertices, faces = (part.numpy() for part in sphere())
    return Mesh(radius * vertices + centre, faces, np.tile(colour, (len(vertices), 1)))


def plain(level):
    return np.full((8, 8, 3), level, np.uint8)


@pytest.fixture(scope="module")
def grasp():
    return GraspScenes("any", "test").scenes([0])[0]


def test_a_scale_blends_between_its_stops_and_holds_beyond_them():
    np.testing.assert_allclose(GREYS.colour([-5, 2.5, 99])[:, 0], [0, 0.25, 1])


@pytest.mark.parametrize("direction", [(0, 0, -1), (0, 0, 1), (1, 0, 0), (0, -2, 0), (-1, 1, 1)])
def test_a_view_shows_what_is_nearest_to_it(direction):
    near = 0.1 * np.array(direction)
    pair = merge([ball([1.0, 0, 0], near), ball([0, 0, 1.0], -near)])
    red, _, blue = view_from(direction, pair)[64, 64]
    assert red > 100 and blue == 0


def test_a_frame_sets_the_scale_and_shows_behind():
    picture = view_from((0, 0, -1), ball([1.0, 0, 0], radius=0.025), frame=ball([0, 0, 1.0]))
    red, grey = (picture[..., 1] == 0).sum(), (picture[..., 1] < 255).sum()
    assert red / grey == pytest.approx(1 / 4, abs=0.02)


def test_the_true_answer_puts_both_hands_where_the_labels_do(hands):
    batch = HandScenes("any", "test").batch(range(6), 64)
    batch = batch.take(batch.present.all(dim=1))
    answer, sample = results.true_answer(batch).take(0), batch.take(0)
    found = results.on_crop(answer, sample, hands.faces)
    placed = merge(list(found.meshes().values())).vertices
    np.testing.assert_allclose(placed, (sample.vertices - sample.joints[0, 0]).flatten(0, 1), atol=1e-6)
    assert np.abs(found.joints_px - sample.joints_px.numpy()).mean() < 1.5


def test_parts_lie_under_their_labels(grasp):
    sample = GraspScenes("any", "test").batch([0]).take(0)
    parts = results.parts_seen(grasp, 128)
    assert parts.unique().tolist() == [results.BACKGROUND, results.HAND, results.OBJECT]
    y, x = (parts == results.OBJECT).nonzero().T
    to_object = torch.cdist(torch.stack([x, y], 1).float(), project(sample.object_points, sample.camera))
    assert to_object.amin(dim=1).max() < 6


@pytest.mark.parametrize("seed", range(4))
def test_only_the_background_changes(grasp, seed):
    first, second = results.on_backgrounds(grasp, [0, 1], seed).float()
    changed, outside = (
        (first - second).abs().mean(dim=-1),
        results.parts_seen(grasp, 128) == results.BACKGROUND,
    )
    near_outside = torch.max_pool2d(outside[None].float(), 13, 1, 6)[0] > 0  # blur and JPEG reach this far
    assert changed[~near_outside].mean() < 0.5 < changed[outside].mean()


def test_strips_do_not_overlap_and_keep_their_colour_bars():
    figure = strips({name: [plain(0)] * 2 for name in "abc"}, columns=2, scales=[GREYS])
    assert figure.layout.yaxis3.domain[1] < figure.layout.yaxis.domain[0]
    assert figure.data[-1].marker.colorbar.title.text == "mm"


def test_each_panel_has_its_own_disk_and_sets_differ_in_shape():
    sets = {"a": np.zeros((3, 2)), "b": np.ones((2, 2)) / 2}
    figure = clouds({"one": sets, "two": sets}, ["red", "blue"], in_disk=True)
    assert [shape.xref for shape in figure.layout.shapes] == ["x", "x2"]
    assert (figure.layout.yaxis.scaleanchor, figure.layout.yaxis2.scaleanchor) == ("x", "x2")
    assert figure.data[0].marker.symbol != figure.data[1].marker.symbol


def test_the_scene_slider_changes_pictures_and_captions():
    controls, shown = results.scene_slider(lambda scene: {f"<{scene}>": [plain(50 * scene)]}, 3).children
    before = shown.value
    controls.children[0].value = 2
    assert "&lt;2&gt;" in shown.value
    assert shown.value.partition("<img")[2] != before.partition("<img")[2]


def test_the_browser_ranks_its_cases_and_turns_their_meshes():
    painted = {"error": merge([ball([1.0, 0, 0]), ball([0, 0, 1.0], (0.05, 0.05, 0.1))])}
    cases = [results.Case(error, f"{error} mm", plain(error), painted) for error in (90, 10, 50)]
    assert results.best_median_worst(cases) == {"best": 1, "median": 2, "worst": 0}
    controls, shown = results.case_browser(cases).children
    rank, buttons, *angles = controls.children
    for button, error in zip(buttons.children, (10, 50, 90), strict=True):
        button.click()
        assert f"{error} mm" in shown.value
    rank.value = 1
    assert "10 mm" in shown.value
    for angle in angles:
        before, angle.value = shown.value, 45
        assert shown.value != before
