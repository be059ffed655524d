"""Put the course where a reader can edit it, and open it."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from handkit.files import ASSETS, atomic

# A wheel carries the course among its assets. In a checkout it lies beside the package.
COURSE = ASSETS / "course" if (ASSETS / "course").is_dir() else ASSETS.parents[1]
MAX_UPLOAD_MEGABYTES = 100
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


def open_lab(folder: Path) -> None:
    command = [
        *(sys.executable, "-m", "jupyterlab"),
        f"--ServerApp.root_dir={folder.resolve()}",
        f"--LabApp.default_url=/lab/tree/{FIRST_NOTEBOOK}",
        # The default of 10 MB would silently drop a large photo on its way to the kernel.
        f"--ServerApp.tornado_settings={ {'websocket_max_message_size': MAX_UPLOAD_MEGABYTES * 2**20} }",
        *(["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    os.environ["PATH"] = os.pathsep.join(
        [sysconfig.get_path("scripts"), *os.get_exec_path()]
    )  # for its terminals
    sys.stdout.flush()
    if os.name == "posix":
        os.execv(command[0], command)  # so that Ctrl-C reaches JupyterLab alone
    sys.exit(subprocess.call(command))
