"""Put the course where a reader can edit it, and open it."""

import os
import shutil
import sys
from pathlib import Path

from handkit.files import ASSETS, atomic

# A wheel carries the course among its assets. In a checkout it lies beside the package.
COURSE = ASSETS / "course" if (ASSETS / "course").is_dir() else ASSETS.parents[1]
FIRST_NOTEBOOK = "notebooks/00_start_here.ipynb"


def copy_course(folder: Path) -> list[Path]:
    """Copy the notebooks and data scripts that are not there yet, and return those that are there and differ."""
    kept = []
    for pattern in ("notebooks/*.ipynb", "notebooks/figures/*", "data_scripts/*.py"):
        for source in sorted(COURSE.glob(pattern)):
            target = folder / source.relative_to(COURSE)
            if not os.path.lexists(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                with atomic(target) as partial:
                    shutil.copyfile(source, partial)
            elif target.read_bytes() != source.read_bytes():
                kept.append(target)
    return kept


def jupyter_command(folder: Path) -> list[str]:
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={folder.resolve()}"]
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    return [
        *command,
        f"--LabApp.default_url=/lab/tree/{FIRST_NOTEBOOK}",
        *(["--allow-root"] if as_root else []),
    ]
