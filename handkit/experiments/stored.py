"""Our finished sweeps of Tables S1 and 8, which ship with the package."""

from typing import Literal

import numpy as np
import pandas as pd
import torch

from handkit.data import Prediction
from handkit.experiments.comparison import Sweep
from handkit.files import ASSETS

Table = Literal["table_s1", "table_8"]
RESULTS = ASSETS / "results"


def stored_sweep(table: Table) -> Sweep:
    """Every run's scores, its errors on each test scene, and its learning curves."""
    runs = pd.read_csv(RESULTS / f"{table}.csv")
    with np.load(RESULTS / f"{table}_frames.npz") as stored:
        columns = dict(stored)
    per_frame = {
        key: {name: values[row] for name, values in columns.items()}
        for row, key in enumerate(zip(runs["variant"], runs["seed"], strict=True))
    }
    return Sweep(runs, per_frame, pd.read_csv(RESULTS / f"{table}_curves.csv"))


def stored_predictions(table: Table) -> dict[str, Prediction]:
    """What each variant's run with seed 0 answered on the first 12 test scenes."""
    with np.load(RESULTS / f"{table}_examples.npz") as stored:
        fields = {name: torch.tensor(stored[name]).float() for name in Prediction._fields if name in stored}
        return {name: Prediction(**fields).take(row) for row, name in enumerate(stored["variant"].tolist())}
