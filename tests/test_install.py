"""What an installed handkit promises. tools/check_install.py tries a real install."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from handkit.course import lab

CHECKOUT = Path(__file__).parents[1]


@pytest.mark.parametrize("imports", ["handkit, numba", "numba, handkit"])
def test_compiled_kernels_are_kept_in_the_users_cache(tmp_path, imports):
    home = tmp_path / "home"
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_"))}
    # By path, because importing the kernel's package would import torch.
    kernel = "runpy.run_path('handkit/scenes/kernels.py')['rasterise']"
    code = f"import runpy, {imports}; print({kernel}.stats.cache_path)"
    printed = subprocess.check_output(
        [sys.executable, "-c", code], env=variables | {"HOME": str(home)}, cwd=CHECKOUT, text=True
    )
    assert Path(printed.strip()).is_relative_to(home)


def test_the_wheel_carries_what_lab_copies():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert wheel["include"] == ["/handkit", *(f"/{part}" for part in lab.PARTS)]
    folders = {part.partition("/")[0] for part in lab.PARTS}
    assert wheel["sources"] == {folder: f"handkit/assets/course/{folder}" for folder in folders}


def test_a_copy_of_the_course_has_the_docs_that_notebooks_link_to(tmp_path):
    assert lab.copy_course(tmp_path) == []
    assert (tmp_path / "notebooks/../docs/models.md").is_file()


@pytest.mark.skipif(os.name != "posix", reason="Windows has no user numbers")
def test_each_student_starts_from_a_port_of_their_own(tmp_path, monkeypatch):
    def port(user, **variables):
        monkeypatch.setattr(os, "environ", variables)
        monkeypatch.setattr(os, "getuid", lambda: user)
        monkeypatch.setattr(os, "execv", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            lab.open_lab(tmp_path)
        return variables["JUPYTER_PORT"]

    assert [port(1000), port(1001), port(1001, JUPYTER_PORT="7000")] == ["8888", "8889", "7000"]
