"""Run the sweep of Table S1 or Table 8 that the package ships, or reuse its finished runs, and store it."""

import time
from pathlib import Path

import numpy as np
import torch
import tyro

from handkit.data import Prediction
from handkit.experiments import Predictor, Recipe, ablate, load_model, new_model, table_8, table_s1
from handkit.experiments.comparison import Sweep
from handkit.experiments.stored import RESULTS, Table
from handkit.scenes import GraspScenes, HandScenes

SWEEPS = {
    "table_s1": ("eanet", table_s1(), HandScenes, Recipe(images=102_400, batch_size=64, echoes=2)),
    "table_8": ("dhanet", table_8(), GraspScenes, Recipe(images=30_720, batch_size=64, echoes=2)),
}
SHARED_IMAGES = {"table_s1": 0, "table_8": 51_200}
EXAMPLES = 12


def main(table: Table, out: Path, /, together: int = 1) -> None:
    _, variants, scenes, recipe = SWEEPS[table]
    sweep = ablate(
        variants,
        scenes(),
        scenes(split="test"),
        recipe,
        out,
        shared_images=SHARED_IMAGES[table],
        together=together,
    )
    crops, first = scenes(split="test").batch(range(EXAMPLES)).image, sweep.runs.query("seed == 0")
    answers = [Predictor(load_model(out / run), "fp32")(crops) for run in first["run"]]
    store(table, sweep, dict(zip(first["variant"], answers, strict=True)))


def store(table: Table, sweep: Sweep, examples: dict[str, Prediction]) -> None:
    RESULTS.mkdir(exist_ok=True)
    runs = sweep.runs.assign(cpu_ms_an_image=sweep.runs["variant"].map(training_cost(table)))
    runs.round(3).to_csv(RESULTS / f"{table}.csv", index=False)
    kept = sweep.curves.filter(
        regex="^(variant|seed|images_seen|loss|loss/joints|loss/chamfer|clipped/hand.*)$"
    )
    kept.to_csv(RESULTS / f"{table}_curves.csv", index=False, float_format="%.4g")
    frames = [sweep.per_frame[key] for key in zip(runs["variant"], runs["seed"], strict=True)]
    columns = {name: np.array([one[name] for one in frames], np.float32) for name in frames[0]}
    np.savez_compressed(RESULTS / f"{table}_frames.npz", allow_pickle=False, **columns)
    fields = {
        name: torch.stack(values)[:, :EXAMPLES].half().numpy()
        for name, *values in zip(Prediction._fields, *examples.values(), strict=True)
        if values[0] is not None
    }
    np.savez_compressed(
        RESULTS / f"{table}_examples.npz", allow_pickle=False, variant=list(examples), **fields
    )


def training_cost(table: Table) -> dict[str, float]:
    """Milliseconds for one image, forward and backward on one core. Runs that share a GPU have no time of their own."""
    network, variants, scenes, _ = SWEEPS[table]
    batch = scenes().batch(range(32))
    torch.set_num_threads(1)
    times: dict[str, list[float]] = {name: [] for name in variants}
    for name in 3 * list(variants):
        model = new_model(network, variants[name]).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        start = time.process_time()
        torch.stack(list(model.losses(model(batch.pixels), batch).terms.values())).sum().backward()
        times[name].append(1000 * (time.process_time() - start) / len(batch.image))
    return {name: round(min(rounds), 1) for name, rounds in times.items()}


if __name__ == "__main__":
    tyro.cli(main)
