"""A training run's folder: its config from the start, a checkpoint while it runs, and the model at the end."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from filelock import FileLock, Timeout

from handkit.experiments.models import (
    CHECKPOINT_FILE,
    CONFIG_FILE,
    WEIGHTS_FILE,
    Network,
    read_config,
    write_config,
    write_weights,
)
from handkit.files import atomic

HISTORY_FILE, LOCK_FILE = "history.csv", ".lock"


@contextmanager
def claim(folder: Path, record: dict[str, Any]) -> Iterator[None]:
    """Hold a folder that is new, or holds this same run. The lock ends with the process, even a killed one."""
    if (folder / CONFIG_FILE).exists():
        read_config(folder)
    elif folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise FileExistsError(f"{folder} holds other files. Give the run a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK_FILE, timeout=0).acquire()
    except Timeout:
        raise FileExistsError(f"Another process is training in {folder}.") from None
    with lock:
        for leftover in folder.glob(".partial-*"):
            leftover.unlink()
        if is_finished(folder) or (folder / CHECKPOINT_FILE).exists():
            _check_same(folder, record)
        else:  # a run that failed before it saved anything has nothing to lose
            write_config(folder, record)
        yield


def _check_same(folder: Path, record: dict[str, Any]) -> None:
    there, here = (pd.json_normalize(config).iloc[0].to_dict() for config in (read_config(folder), record))
    changed = [name for name in there | here if there.get(name) != here.get(name)]
    if changed:
        shown = "; ".join(
            f"{name} is {there.get(name)} there and {here.get(name)} here" for name in changed[:3]
        )
        raise FileExistsError(f"{folder} holds a different run ({shown}). Give this one another folder.")


def is_finished(folder: Path) -> bool:
    return (folder / WEIGHTS_FILE).exists()


def write_checkpoint(folder: Path, state: dict[str, Any]) -> None:
    with atomic(folder / CHECKPOINT_FILE) as partial, partial.open("wb") as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:  # PyTorch hides a full disk behind an error of its own
            raise OSError(f"Could not write a checkpoint in {folder}: {error.__context__ or error}") from None


def read_checkpoint(folder: Path) -> dict[str, Any] | None:
    path = folder / CHECKPOINT_FILE
    try:
        return torch.load(path, map_location="cpu", weights_only=True) if path.exists() else None
    except Exception as error:  # a damaged file can raise nearly anything
        raise ValueError(
            f"{path} is damaged ({type(error).__name__}). Delete it to start the run again."
        ) from None


def finish(folder: Path, model: Network, history: pd.DataFrame) -> None:
    with atomic(folder / HISTORY_FILE) as partial:
        history.to_csv(partial, index=False)
    write_weights(folder, model)  # last, since it marks the run as finished
    (folder / CHECKPOINT_FILE).unlink(missing_ok=True)


def read_history(folder: str | Path) -> pd.DataFrame:
    return pd.read_csv(Path(folder) / HISTORY_FILE)
