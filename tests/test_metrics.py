import math

import numpy as np
import pytest
import roma
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from handkit import metrics
from handkit.hands.skeleton import MIRROR_AXIS_ANGLE, close_wrist
from handkit.metrics.objects import inside
from handkit.scenes.objects import sphere


@pytest.fixture
def case(fixtures):
    stored = {name: torch.tensor(array) for name, array in np.load(fixtures / "eanet_protocol.npz").items()}
    predicted, true, regressor = (stored[name].float() for name in ("predicted", "true", "joint_regressor"))
    arguments = {
        "predicted_vertices": predicted,
        "predicted_joints": regressor @ predicted,
        "predicted_translation": torch.zeros(14, 3),
        "true_vertices": true,
        "true_joints": regressor @ true,
        "present": stored["present"].bool(),
        "mesh_valid": torch.ones(14, 2, dtype=torch.bool),
        "joints_valid": torch.ones(14, 2, 21, dtype=torch.bool),
        "regressor": regressor,
    }
    return stored, arguments


def table(arguments, protocol):
    rows = metrics.summarise(metrics.tally(metrics.frame_errors(**arguments, protocol=protocol)))
    return {row["split"]: row for row in rows}


def box(low, high):
    mesh = trimesh.creation.box(bounds=np.array([low, high]) / 1000)
    return torch.tensor(mesh.vertices, dtype=torch.float32), torch.tensor(mesh.faces)


def test_matches_the_authors_evaluation(case):
    stored, arguments = case
    rows = table(arguments, "eanet")
    for metric in ("mpjpe", "mpvpe"):
        ours = [rows[split][f"{metric}_mm"] for split in ("All", "Single", "Two")]
        np.testing.assert_allclose(ours, stored[f"{metric}_all_single_two"], atol=0.0051)
    assert rows["All"]["frames"] == rows["Single"]["frames"] + rows["Two"]["frames"] == 14


def test_the_wrist_protocol_reads_a_centimetre_as_10_mm(case):
    _, arguments = case
    true = arguments["true_joints"]
    arguments["predicted_joints"] = (
        true + 0.3 + 0.01 * (torch.arange(21) > 0)[:, None] * torch.tensor([1, 0, 0])
    )
    arguments["predicted_translation"] = true[:, 1, 0] - true[:, 0, 0] + torch.tensor([0, 0.006, 0.008])
    rows = table(arguments, "internet")
    assert rows["Two"]["mpjpe_mm"] == pytest.approx(10 * 20 / 21, abs=1e-3)
    assert rows["Two"]["mrrpe_mm"] == rows["All"]["mrrpe_mm"] == pytest.approx(10, abs=1e-3)
    assert math.isnan(rows["Single"]["mrrpe_mm"])


@pytest.mark.parametrize("protocol", ["eanet", "internet"])
def test_a_hand_with_no_mesh_is_left_out_and_does_not_score_zero(case, protocol):
    _, arguments = case
    rest = {name: value if name == "regressor" else value[4:] for name, value in arguments.items()}
    arguments["mesh_valid"][:4], arguments["true_vertices"][:4] = False, 0
    assert table(arguments, protocol)["All"]["mpvpe_mm"] == pytest.approx(
        table(rest, protocol)["All"]["mpvpe_mm"]
    )


def test_a_broken_prediction_is_not_skipped(case):
    case[1]["predicted_vertices"][0] = torch.nan
    assert table(case[1], "eanet")["All"]["mpvpe_mm"] == math.inf


@given(st.floats(0.5, 2), st.floats(-1, 1))
def test_each_alignment_hides_only_what_it_should(hands, scale, shift):
    true = hands.rest_joints
    assert metrics.mpjpe(scale * true + shift, true, "knuckle_and_scale").max() < 1e-2
    spread = (true - true[:, :1]).norm(dim=-1).mean(dim=1)
    torch.testing.assert_close(
        metrics.mpjpe(scale * true + shift, true, "wrist"), 1000 * abs(scale - 1) * spread, atol=1e-2, rtol=0
    )
    assert metrics.mpjpe(true + shift, true, "none")[0] == pytest.approx(1000 * abs(shift) * 3**0.5, abs=1e-2)


def test_pose_difference_sees_fingers_and_not_the_wrists_turn(hands):
    pose = 0.3 * torch.randn(2, 2, 16, 3, generator=torch.Generator().manual_seed(0))
    pose[0, 1, 1:] = pose[0, 0, 1:] * torch.tensor(MIRROR_AXIS_ANGLE)
    mirrored, unlike = metrics.pose_difference(hands(pose).joints)
    assert mirrored < 1e-2
    assert unlike > 10


def test_chamfer_is_squared_and_summed_both_ways():
    points = sphere()[0]
    assert metrics.chamfer_mm2(0.05 * points, 0.053 * points) == pytest.approx(2 * 3**2, rel=1e-3)
    two = torch.tensor([[0, 0, 0], [0.01, 0, 0]])
    assert metrics.chamfer_mm2(two[:1], two) == pytest.approx(0 + 100 / 2)


def test_two_boxes_with_a_known_overlap():
    first, second, apart = (
        box([0, 0, 0], [40, 40, 40]),
        box([30, 10, 10], [90, 30, 30]),
        box([50, 0, 0], [60, 9, 9]),
    )
    assert metrics.intersection_cm3(*second, *first) == pytest.approx(1 * 2 * 2)
    assert metrics.penetration_mm(second[0] + torch.tensor([0.003, 0, 0]), *first) == pytest.approx(
        7, abs=1e-3
    )
    assert metrics.intersection_cm3(*apart, *first) == metrics.penetration_mm(apart[0], *first) == 0


def test_two_balls_with_a_known_overlap():
    points, faces = sphere()
    turned = points @ roma.rotvec_to_rotmat(torch.tensor([0.3, 0.2, 0.1]))
    first, second = 0.05 * points, 0.05 * turned + torch.tensor([0.03, 0.04, 0])
    assert metrics.intersection_cm3(second, faces, first, faces.flip(1)) == pytest.approx(
        5 / 12 * math.pi * 5**3, rel=0.04
    )
    assert metrics.penetration_mm(second + torch.tensor([0.018, 0.024, 0]), first, faces) == pytest.approx(
        20, abs=0.6
    )
    assert (
        inside(torch.cat([0.9 * first, 1.1 * first]), first, faces).tolist() == [True] * 642 + [False] * 642
    )


def test_open_meshes_and_millimetres_are_refused(hands):
    hand, faces, around = hands.template[0], hands.faces[0], box([-200] * 3, [200] * 3)
    with pytest.raises(ValueError, match="close_wrist"):
        metrics.intersection_cm3(hand, torch.tensor(faces), *around)
    volume = trimesh.Trimesh(hand.numpy(), close_wrist(faces)).volume * 1e6
    assert metrics.intersection_cm3(hand, torch.tensor(close_wrist(faces)), *around) == pytest.approx(
        volume, rel=0.04
    )
    for call in (
        lambda: metrics.mpjpe(1000 * hands.rest_joints, hands.rest_joints, "wrist"),
        lambda: metrics.chamfer_mm2(hand, 1000 * hand),
        lambda: metrics.penetration_mm(1000 * hand, *around),
    ):
        with pytest.raises(ValueError, match="millimetres"):
            call()
