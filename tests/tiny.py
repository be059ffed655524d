"""Networks and runs that are as small as the real code allows. Run as a script, this trains one."""

import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

from handkit import dhanet, eanet
from handkit.backbone import BackboneConfig
from handkit.experiments import Recipe, evaluate, new_model, train
from handkit.heatmaps import HeatmapGrid
from handkit.scenes import GraspScenes, HandScenes

BACKBONE = BackboneConfig("resnet18", stages=1, normalise="crop")  # for 32 px crops
GRID = HeatmapGrid(cell_px=4, first_cell_px=1.5, depth_span=0.4)
RECIPE = Recipe(images=24, batch_size=4)


def tiny_eanet(mano=None):
    narrow = replace(eanet.PRESETS["class"].fuseformer, width=32)
    config = replace(
        eanet.PRESETS["class"], backbone=BACKBONE, heatmap=GRID, fuseformer=narrow, joint_transformer=narrow
    )
    return new_model("eanet", config, mano=mano, pretrained=False)


def tiny_dhanet(variant="stabilised", **settings):
    sizes = {"hand_widths": (32, 32), "object_width": 32, "graph_vertices": (30, 30)}
    config = replace(
        dhanet.PRESETS["class"], variant=variant, backbone=BACKBONE, heatmap=GRID, **sizes | settings
    )
    return new_model("dhanet", config, pretrained=False)


class Killed(HandScenes):
    """Scenes whose process is killed, as by a scheduler, while it prepares its fifth batch."""

    batches = 0

    def batch(self, *arguments):
        self.batches += 1
        if self.batches == 5:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().batch(*arguments)


def main(folder, task):
    settings = {"precision": "fp32", "workers": 0, "checkpoint_seconds": 0}
    if task == "killed":
        train(tiny_eanet(), Killed("frontal"), RECIPE, folder / "killed", **settings)
    train(tiny_eanet(), HandScenes("frontal"), RECIPE, folder / "killed", **settings)
    train(tiny_eanet(), HandScenes("frontal"), RECIPE, folder / "unbroken", **settings)
    train(tiny_dhanet(), GraspScenes("frontal"), replace(RECIPE, images=4), folder / "dhanet", **settings)
    train(tiny_eanet(), HandScenes("frontal"), replace(RECIPE, images=4), folder / "eanet", **settings)
    scores = evaluate(tiny_eanet(), HandScenes("frontal", "test", count=70), precision="fp32")
    scores.to_csv(folder / f"scores_{os.environ['RANK']}.csv")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
