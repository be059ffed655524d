import contextlib
import pickle
import shutil
import sys
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest
import roma
import smplx
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from handkit.hands import LEFT, RIGHT, HandModel
from handkit.hands.arrays import read_mano, read_mano_file
from handkit.hands.poses import CLEARANCE, curled, finger_clearance, finger_pose, sample_poses
from handkit.hands.skeleton import (
    MANO_JOINTS,
    MANO_PARENTS,
    MIRROR_AXIS_ANGLE,
    MIRROR_POINT,
    close_wrist,
    wrist_ring,
)
from handkit.pickles import read_pickle


def random_pose(count=2):
    generator = torch.Generator().manual_seed(0)
    return 0.4 * torch.randn(count, 2, 16, 3, generator=generator), torch.randn(
        count, 2, 10, generator=generator
    )


@pytest.mark.parametrize("side", [RIGHT, LEFT])
def test_open_hand_is_an_adult_hand_in_manos_layout(hands, side):
    assert hands.faces[side].shape == (1538, 3)
    assert len(wrist_ring(hands.faces[side])) == 16
    mesh = trimesh.Trimesh(hands.template[side].numpy(), close_wrist(hands.faces[side]), process=False)
    assert mesh.is_watertight
    assert 200e-6 < mesh.volume < 500e-6  # positive, so the faces look outward
    assert 0.165 < (hands.rest_joints[side, 12] - hands.rest_joints[side, 0]).norm() < 0.185
    torch.testing.assert_close(hands.skinning_weights[side].sum(1), torch.ones(778))


def test_the_same_shape_and_a_mirrored_pose_give_mirrored_hands(hands):
    pose, shape = random_pose()
    pose[:, LEFT], shape[:, LEFT] = pose[:, RIGHT] * torch.tensor(MIRROR_AXIS_ANGLE), shape[:, RIGHT]
    right, left = hands(pose, shape).vertices.unbind(1)
    torch.testing.assert_close(left, right * torch.tensor(MIRROR_POINT))


def test_matches_smplxs_own_mano_layer(mano_folder):
    hands, (pose, shape) = HandModel(mano_folder), random_pose()
    arrays = SimpleNamespace(
        **asdict(read_mano(mano_folder)[RIGHT]), kintree_table=np.array([MANO_PARENTS, range(16)])
    )
    rotations = roma.rotvec_to_rotmat(pose[:, RIGHT])
    theirs = smplx.MANOLayer("", data_struct=arrays, use_pca=False)(
        shape[:, RIGHT], rotations[:, :1], rotations[:, 1:]
    )
    ours = hands(pose, shape)
    torch.testing.assert_close(ours.vertices[:, RIGHT] + ours.wrist[:, RIGHT, None], theirs.vertices)


def test_is_exact_under_autocast_and_stays_out_of_checkpoints(hands):
    with torch.autocast("cpu", torch.bfloat16):
        mixed = hands(*random_pose()).vertices
    assert torch.equal(mixed, hands(*random_pose()).vertices)
    assert not hands.state_dict()


def test_curling_one_finger_moves_only_that_finger_toward_the_palm(hands):
    curl, pose = np.zeros((2, 5, 1)), torch.zeros(2, 16, 3)
    curl[1, 3] = 0.5
    pose[:, 1:] = finger_pose(curled(curl, fan=0), hands.rest_joints[RIGHT])
    moved = hands.one_hand(RIGHT, pose).joints.diff(dim=0)[0]
    assert moved[16, 1] < -0.04
    assert moved[[4, 8, 12, 20]].abs().max() < 1e-3
    assert MANO_JOINTS[10] == 13


def test_sampled_fingers_seldom_cross(hands):
    poses = sample_poses([np.random.default_rng(seed) for seed in range(300)], hands.rest_joints[RIGHT])
    assert (finger_clearance(poses, hands.rest_joints[RIGHT]) < 0.8 * CLEARANCE).float().mean() < 0.04


def test_mano_files_are_read_without_chumpy_and_mended_once(mano_folder, fixtures, tmp_path):
    expected, (right, left) = np.load(fixtures / "mano_layout/expected.npz"), read_mano(mano_folder)
    assert "chumpy" not in sys.modules
    for side, arrays in (("right", right), ("left", left)):
        for name, array in asdict(arrays).items():
            mend = MIRROR_POINT[:, None] if (side, name) == ("left", "shapedirs") else 1
            np.testing.assert_allclose(array, expected[f"{side}_{name}"] * mend, atol=1e-6)

    archive = tmp_path / "mäno files" / "mano_v1_2" / "models"
    archive.mkdir(parents=True)
    (archive / "MANO_RIGHT.pkl").write_bytes(pickle.dumps(asdict(right), protocol=5))
    (archive / "MANO_LEFT.pkl").write_bytes(pickle.dumps(asdict(left), protocol=2))
    np.testing.assert_array_equal(read_mano(tmp_path / "mäno files")[LEFT].shapedirs, left.shapedirs)


def test_a_missing_mano_file_gives_the_whole_remedy(mano_folder, tmp_path):
    shutil.copy(mano_folder / "MANO_RIGHT.pkl", tmp_path)
    with pytest.raises(
        FileNotFoundError, match=rf"No MANO_LEFT.pkl in {tmp_path}.*mano.is.tue.mpg.de.*--mano"
    ):
        HandModel(tmp_path)


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return (tmp_path / "ran").mkdir, ()

    (tmp_path / "hand.pkl").write_bytes(pickle.dumps({"v_template": MakesFolder()}))
    with pytest.raises(ValueError, match="only arrays are allowed"):
        read_pickle(tmp_path / "hand.pkl")
    assert not (tmp_path / "ran").exists()


@given(st.integers(0, 2**32), st.booleans())
def test_a_damaged_mano_file_is_refused_or_still_a_hand(mano_folder, seed, truncate):
    rng, data = np.random.default_rng(seed), bytearray((mano_folder / "MANO_RIGHT.pkl").read_bytes())
    for position in rng.choice([*range(400), *range(-400, 0)], 2):  # the structure is at the ends
        data[position] = rng.integers(256)
    path = mano_folder / "damaged.pkl"
    path.write_bytes(data[: rng.integers(len(data))] if truncate else data)
    with contextlib.suppress(ValueError):
        assert np.isfinite(read_mano_file(path).v_template).all()
        assert not truncate
