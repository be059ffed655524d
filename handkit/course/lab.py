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
PARTS = ("notebooks/*.ipynb", "notebooks/figures/*", "data_scripts/*.py", "docs/*.*")  # as in pyproject.toml


def copy_course(folder: Path) -> list[Path]:
    """Copy the files of the course that are not there yet, and return those that are there and differ."""
    kept = []
    for pattern in PARTS:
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
        "--LabApp.extension_manager=readonly",  # the default asks PyPI, and installs into a shared environment
        # The default of 10 MB would silently drop a large photo on its way to the kernel.
        f"--ServerApp.tornado_settings={ {'websocket_max_message_size': MAX_UPLOAD_MEGABYTES * 2**20} }",
        *(["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    # So that JupyterLab's terminals find `handkit`.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    # In an environment that someone else owns, Jupyter would prefer a student's own kernel, which lacks handkit.
    os.environ.setdefault("JUPYTER_PREFER_ENV_PATH", "1")
    sys.stdout.flush()
    if os.name == "posix":
        # Jupyter picks a free port well before it binds it, so students who start together need their own.
        os.environ.setdefault("JUPYTER_PORT", str(8888 + os.getuid() % 1000))
        os.execv(command[0], command)  # so that Ctrl-C reaches JupyterLab alone
    sys.exit(subprocess.call(command))
