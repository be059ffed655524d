from dataclasses import replace

import pytest
import torch
from tiny import RECIPE, FastBfloat16, tiny_dhanet

import handkit
from handkit.dhanet import PRESETS, VARIANTS, DHANet
from handkit.dhanet.graph_stage import coarsen
from handkit.experiments import train
from handkit.scenes import GraspScenes
from handkit.scenes.objects import sphere


@pytest.fixture(scope="module")
def batch():
    return GraspScenes("frontal").batch(range(3), 32)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_trains_every_weight(variant, batch):
    model = tiny_dhanet(variant)
    for decoder in (model.hand_decoders[-1], model.object_decoders[-1]):
        torch.nn.init.normal_(decoder.first.weight, std=0.1)  # at first it ignores the graph stage
    terms, diagnostics = model.losses(model(batch.pixels), batch)
    sum(terms.values()).backward()
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in model.parameters())
    assert [
        name
        for name, w in model.named_parameters()
        if w.ndim > 1 and "backbone" not in name and not w.grad.any()
    ] == []
    assert len(diagnostics) == (20 if variant in ("printed", "stabilised", "flat", "pixel_aligned") else 0)


def test_second_decoders_start_as_copies_of_the_first(batch):
    first, second = tiny_dhanet()(batch.pixels).decoded
    torch.testing.assert_close(first, second)


def test_the_paper_preset_has_table_5s_sizes():
    model = handkit.DHANet("paper").eval()
    assert (model.config.variant, model.config.image_size) == ("stabilised", 256)
    assert [len(graph.kept) for graph in model.graphs] == [778, 642]
    with torch.no_grad():
        prediction = model(torch.rand(1, 3, 256, 256)).prediction
    assert (prediction.vertices.shape, prediction.object_vertices.shape) == ((1, 2, 778, 3), (1, 642, 3))


def test_sharing_the_frozen_stage_changes_nothing():
    model, pixels = DHANet().eval(), torch.rand(1, 3, 128, 128)
    own = model.hand_encoder.backbone
    model.object_encoder.backbone.stages[1:].load_state_dict(own.stages[1:].state_dict())
    torch.testing.assert_close(model(pixels).features[1].deep, own(pixels)[-1])


def test_an_uncoarsened_graph_has_the_meshs_own_edges():
    kept, edges = coarsen(*sphere(), 642)
    assert kept.tolist() == list(range(642))
    assert len(edges.unique(dim=0)) == 2 * 1920


@pytest.mark.parametrize("variant", ["printed", "stabilised"])
def test_training_stays_finite_under_mixed_precision_and_logs_clipping(variant):
    with FastBfloat16() as mode:
        history = train(
            tiny_dhanet(variant), GraspScenes("frontal"), replace(RECIPE, images=12), precision="bf16"
        )
    assert mode.calls
    assert history.notna().all(axis=None)
    assert (history["clipped/hand.image_attention.concat"].iloc[-1] > 0.1) == (variant == "printed")


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"k": 31}, "k = 31"), ({"curvature": -1}, "below zero"), ({"variant": "gcn"}, "baseline, dgcnn")],
)
def test_bad_settings_name_the_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        tiny_dhanet(**settings)


def test_every_preset_is_stabilised():
    assert {config.variant for config in PRESETS.values()} == {"stabilised"}
