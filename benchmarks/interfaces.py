"""Wall time of commands and notebooks, each in a new process, on small and large inputs."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from handkit.course.lab import COURSE
from handkit.scenes import HandScenes


def timings() -> Iterator[dict[str, object]]:
    with tempfile.TemporaryDirectory() as name:
        folder, scenes = Path(name), HandScenes(split="test", seed=7)
        photos = [Image.fromarray(scenes.frame(index).image.numpy()) for index in range(50)]
        photos[0].resize((8000, 6000)).save(folder / "large.jpg")
        for count in (1, 50, 500):
            (folder / str(count)).mkdir()
            for index in range(count):
                photos[index % 50].save(folder / str(count) / f"{index}.jpg")
        predict = ["-m", "handkit", "predict", "--out", "out"]
        commands = {
            "import handkit": ["-c", "import handkit"],
            "handkit --help": ["-m", "handkit", "--help"],
            "predict, one 512 px photo": [*predict, "1"],
            "the same with dhanet": [*predict, "1", "--model", "dhanet"],
            "predict, one 48-megapixel photo": [*predict, "large.jpg"],
            "predict, 50 photos": [*predict, "50"],
            "predict, 500 photos": [*predict, "500"],
        }
        for notebook in sorted(COURSE.glob("notebooks/*.ipynb")):
            if notebook.stem[:2] not in ("06", "07", "11"):  # these train for minutes
                commands[f"notebook {notebook.stem}"] = [
                    "-c",
                    "from nbclient.cli import main; main()",
                    str(notebook),
                ]
        for work, arguments in commands.items():
            start = time.perf_counter()
            subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
            yield {"work": work, "seconds": round(time.perf_counter() - start, 2)}
