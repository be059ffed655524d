"""`python -m benchmarks.cuda`: EANet on a CUDA GPU, beside the same network in eager float32."""

import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

import torch

from benchmarks.networks import Rendered, plain_steps
from handkit.data import Sample
from handkit.experiments import RECIPES, Predictor, new_model, train
from handkit.scenes import HandScenes

WARM_UP, STEPS = 10, 25


def main() -> None:
    print(f"torch {torch.__version__}, {torch.cuda.get_device_name()}, images a second")
    for preset, batch_size in (("class", 32), ("released", 8)):
        model = new_model("eanet", preset, pretrained=False)
        data = Rendered(HandScenes(), batch_size, model.config.image_size)
        recipe = replace(
            RECIPES["eanet", preset], images=STEPS * batch_size, epochs=None, batch_size=batch_size
        )
        history = train(deepcopy(model), data, recipe, progress=False, workers=0).set_index("images_seen")
        seconds = history["seconds"].iloc[-1] - history["seconds"][WARM_UP * batch_size]
        data.samples = Sample(*(field.cuda() for field in data.samples))
        steps = plain_steps(deepcopy(model).cuda(), data, recipe)
        first = torch.stack([next(steps) for _ in range(5)]).mean()
        gap = abs(history["loss"].iloc[0] / float(first) - 1)
        ours = (STEPS - WARM_UP) * batch_size / seconds
        _report(f"{preset}, training, batch {batch_size}", ours, batch_size * _rate(steps.__next__), gap)

    predictor, plain = Predictor(model), torch.no_grad()(model.cuda().eval())
    for count in (1, 8):
        batch = data.samples.take(slice(count))
        sides = (
            lambda batch=batch: predictor(batch.image).vertices,
            lambda batch=batch: plain(batch.pixels.contiguous()).prediction.vertices.cpu(),
        )
        gap = float((sides[0]() - sides[1]()).abs().mean() / sides[1]().abs().mean())
        _report(f"released, inference, batch {count}", count * _rate(sides[0]), count * _rate(sides[1]), gap)


def _rate(call: Callable[[], object], times: int = 15) -> float:
    call()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(times):
        call()
    torch.cuda.synchronize()
    return times / (time.perf_counter() - start)


def _report(name: str, ours: float, baseline: float, gap: float) -> None:
    if not gap < 0.03:
        raise SystemExit(f"{name}: the answers differ by {gap:.2g}.")
    print(f"{name:32} ours {ours:7.0f}  baseline {baseline:6.0f}  {ours / baseline:.2f}x  gap {gap:.0e}")


if __name__ == "__main__":
    main()
