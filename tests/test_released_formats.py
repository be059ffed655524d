"""A sweep and a stopped run that version 0.1.0 wrote must stay usable."""

import zipfile
from dataclasses import replace

import pandas as pd
import pytest
import torch
from tiny import RECIPE, tiny_eanet

from handkit.data import make_sample, stack
from handkit.experiments import ablate, evaluate, load_model, new_model, train

SHORT = replace(RECIPE, images=28)
OPTIONS = {"precision": "fp32", "workers": 0, "progress": False}


class Noise:
    """Data that, like a prepared dataset and unlike the scenes, is the same in every version."""

    def __len__(self):
        return 8

    def describe(self):
        return {"name": "noise", "objects": False, "hand_model": None}

    def batch(self, indices, size, rngs=None):
        return stack([self.sample(torch.Generator().manual_seed(index), size) for index in indices])

    def sample(self, generator, size):
        return make_sample(
            joints=torch.rand(2, 21, 3, generator=generator) / 10 + 0.5,
            image=torch.randint(256, (size, size, 3), generator=generator),
            present=[True, True],
            joints_valid=torch.ones(2, 21),
        )


def small(seed):
    """Its backbone is frozen and zero, so that its files compress to almost nothing."""
    config = tiny_eanet().config
    narrow = replace(config.fuseformer, width=4)
    backbone = replace(config.backbone, frozen_stages=1)
    model = new_model(
        "eanet",
        replace(config, backbone=backbone, fuseformer=narrow, joint_transformer=narrow),
        pretrained=False,
    )
    for weight in model.backbone.stages.parameters():
        weight.data.zero_()
    return model


# The same calls wrote the fixture.
@pytest.fixture
def released(fixtures, tmp_path):
    zipfile.ZipFile(fixtures / "release_0_1_0.zip").extractall(tmp_path)
    return tmp_path


def test_its_sweep_is_reused_and_its_model_scores_the_same(released):
    (folder,) = (released / "sweep").iterdir()
    sweep = ablate(
        {"tiny": small}, Noise(), Noise(), SHORT, folder.parent, seeds=[0], protocol="internet", **OPTIONS
    )
    assert sweep.runs["run"].tolist() == [folder.name]
    live = evaluate(load_model(folder), Noise(), "internet").iloc[-1]
    assert live[["mpjpe_mm", "mrrpe_mm"]].tolist() == pytest.approx(
        sweep.runs.loc[0, ["mpjpe_all_mm", "mrrpe_mm"]].tolist(), abs=0.01
    )


def test_its_stopped_run_resumes(released):
    history = train(small(0), Noise(), SHORT, released / "stopped", **OPTIONS)
    unbroken = pd.read_csv(next(released.glob("sweep/*/history.csv")))
    pd.testing.assert_series_equal(history["loss"], unbroken["loss"], rtol=1e-3)
