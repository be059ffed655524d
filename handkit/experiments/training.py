"""One training loop for both papers, on one device or many."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import torch
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from handkit.data import Source
from handkit.experiments import distributed, hardware, runs
from handkit.experiments.batches import TrainingBatches, prefetch
from handkit.experiments.models import Network, check_data, describe, read_weights
from handkit.experiments.progress import Checkpoints, History
from handkit.experiments.recipes import Recipe


def train(
    model: Network,
    data: Source,
    recipe: Recipe = Recipe(),
    out: str | Path | None = None,
    *,
    watch: Callable[[pd.DataFrame], None] | None = None,
    progress: bool = True,
    precision: hardware.Precision = "auto",
    workers: int | None = None,
    checkpoint_seconds: float = 60,
) -> pd.DataFrame:
    """Train `model` in place and return the history of its losses. It ends on the CPU, in evaluation mode.

    With `out`, the run is saved there. The same call then resumes a stopped run, to the same result, or loads
    a finished one. `watch` is called with the history so far every few seconds, and `progress` shows a bar.
    """
    check_data(model, data)
    accelerator = distributed.start()
    device, is_main, processes = accelerator.device, accelerator.is_main_process, accelerator.num_processes
    folder = None if out is None else Path(out).expanduser()
    with ExitStack() as cleanup:
        if folder and is_main:
            cleanup.enter_context(
                runs.claim(folder, describe(model, data=data.describe(), recipe=asdict(recipe)))
            )
        accelerator.wait_for_everyone()
        cleanup.callback(lambda: model.cpu().eval().zero_grad())
        if folder and runs.is_finished(folder):
            accelerator.print(f"{folder} already holds this run, finished. Loaded it instead of training.")
            model.load_state_dict(read_weights(folder))
            return runs.read_history(folder)

        model.to(device, memory_format=torch.channels_last).train().zero_grad()  # type: ignore[call-overload]
        optimisers = recipe.optimisers(model)
        rates = [[group["lr"] for group in optimiser.param_groups] for optimiser in optimisers]
        history = History(recipe.steps(len(data)), recipe.batch_size)
        checkpoints = Checkpoints(folder if is_main else None, checkpoint_seconds, model, optimisers, history)
        if folder:
            checkpoints.restore(folder)
        cleanup.enter_context(distributed.shared_batch_norm(model, processes))
        network = accelerator.prepare_model(model) if processes > 1 else model
        batches = TrainingBatches(data, model.config.image_size, recipe, accelerator.process_index, processes)
        cleanup.callback(history.start(watch if is_main else None, show_bar=progress and is_main).close)

        for batch in prefetch(batches, range(history.step, history.steps), device, workers):
            checkpoints.propose()
            with hardware.autocast(device, precision):
                output = network(batch.pixels)
            terms, diagnostics = model.losses(output, batch)
            loss = torch.stack(list(terms.values())).sum()
            accelerator.backward(loss)
            norm = get_total_norm([weight.grad for weight in model.parameters() if weight.grad is not None])
            if recipe.max_gradient_norm:
                clip_grads_with_norm_(model.parameters(), recipe.max_gradient_norm, norm)

            logged = {f"loss/{name}": term for name, term in terms.items()} | diagnostics
            logged |= {"loss": loss, "gradient_norm": norm}
            means = accelerator.reduce(torch.stack(list(logged.values())).detach(), "mean")
            values = dict(zip(logged, means.tolist(), strict=True))
            _stop_unless_finite(values, history.step, folder)
            checkpoints.confirm()

            for optimiser, full_rates in zip(optimisers, rates, strict=True):
                for group, rate in zip(optimiser.param_groups, full_rates, strict=True):
                    group["lr"] = rate * recipe.rate_factor(history.step, len(data))
                optimiser.step()
                optimiser.zero_grad()
            history.add(values)

        if folder and is_main:
            runs.finish(folder, model, history.table)
        accelerator.wait_for_everyone()
    return history.table


def _stop_unless_finite(values: dict[str, float], step: int, folder: Path | None) -> None:
    if broken := [name for name, value in values.items() if not math.isfinite(value)]:
        kept = folder and (folder / runs.CHECKPOINT_FILE).exists()
        raise FloatingPointError(
            f"Training stopped at step {step + 1}, where these were not finite: {', '.join(broken)}. "
            "Check the labels, lower the learning rate, or use fp32 precision."
            + (
                f" The last good checkpoint is kept in {folder}; a changed recipe needs a new folder."
                if kept
                else ""
            )
        )
