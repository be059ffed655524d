"""What must hold for any points, and for any one fault in a MANO file's arrays."""

import pickle
from dataclasses import asdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from handkit import metrics
from handkit.hands.arrays import read_mano_file
from handkit.metrics.hands import mrrpe, point_errors

seeds = st.integers(0, 2**32 - 1)


def two_sets_of_joints(seed):
    return torch.tensor(np.random.default_rng(seed).normal(0, 0.05, (2, 21, 3)), dtype=torch.float32)


@given(seeds, st.sampled_from([("wrist", 0), ("knuckle_and_scale", 9)]))
def test_an_alignment_pins_its_own_joint_and_no_other(seed, case):
    joints, (alignment, pinned) = two_sets_of_joints(seed), case
    assert (point_errors(*joints, *joints, alignment) < 1e-2).nonzero().flatten().tolist() == [pinned]


@given(seeds, st.sampled_from([1, -1]))
def test_no_error_changes_when_the_camera_turns_or_is_mirrored(seed, mirror):
    def errors(predicted, true):
        by_alignment = [
            metrics.mpjpe(predicted, true, name) for name in ("none", "wrist", "knuckle_and_scale")
        ]
        return [*by_alignment, mrrpe(predicted, true), metrics.chamfer_mm2(predicted, true)]

    joints, turn = two_sets_of_joints(seed), mirror * Rotation.random(None, seed).as_matrix()
    torch.testing.assert_close(
        errors(*joints @ torch.tensor(turn).float()), errors(*joints), rtol=1e-4, atol=0
    )


FAULTS = [
    lambda array: array[1:],
    lambda array: array[None],
    lambda array: array.astype("S1"),
    lambda _: None,
    *(lambda array, bad=bad: np.where(array == array.max(), bad, array) for bad in (np.nan, np.inf, -1e9)),
]


@pytest.fixture(scope="module")
def arrays(mano_folder):
    return asdict(read_mano_file(mano_folder / "MANO_RIGHT.pkl"))


@given(st.data(), st.sampled_from(FAULTS))
def test_a_mano_file_with_one_faulty_array_is_refused_by_its_name(arrays, tmp_path_factory, data, fault):
    name, path = data.draw(st.sampled_from(list(arrays))), tmp_path_factory.getbasetemp() / "faulty.pkl"
    path.write_bytes(pickle.dumps(arrays | {name: fault(arrays[name])}))
    with pytest.raises(ValueError, match=f"'{name}'"):
        read_mano_file(path)
