"""Numbers copied from the two papers' supplements, and a live result beside them."""

from typing import Literal

import pandas as pd

from handkit.data import Source
from handkit.data.prepared_writer import MISSING_FILE
from handkit.files import ASSETS

TEST_FRAMES = 849_160  # InterHand2.6M v1.0 at 5 fps, annotated by people and by machine
PAPERS_DATA = "InterHand2.6M test"


def published(table: Literal["table_s1", "table_s2", "table_8"]) -> pd.DataFrame:
    """EANet's Tables S1 and S2, on InterHand2.6M, or DHANet's Table 8, on FHB-."""
    return pd.read_csv(ASSETS / "published" / f"{table}.csv", index_col=0).assign(kind="published")


def why_not_comparable(data: Source) -> str | None:
    """What sets this data apart from that of Table S2, if anything does."""
    about = data.describe()
    if (about["name"], about.get("split")) != ("InterHand2.6M", "test"):
        return "its data is not InterHand2.6M's test set"
    if about["hand_model"] != "mano":
        return "its meshes are not MANO's"
    if about["subset"] != "all" or about["count"] < about["prepared"] or MISSING_FILE in about["skipped"]:
        return "it covers only part of the test set"
    listed = about["prepared"] + sum(about["skipped"].values())
    if listed != TEST_FRAMES:
        return f"its annotations list {listed:,} frames, and the test set at 5 fps has {TEST_FRAMES:,}"
    if about["prepared"] < 0.99 * listed:
        return f"{listed - about['prepared']:,} frames of the test set were skipped"
    return None


def table_s2(scores: pd.DataFrame, data: Source, method: str = "this model") -> pd.DataFrame:
    """The published rows, then a live one from the `scores` that `evaluate` gave on `data`."""
    if set(scores.index.get_level_values("protocol")) != {"eanet"}:
        raise ValueError("Table S2 needs scores under the eanet protocol.")
    errors = scores.loc["eanet", "mpjpe_mm"]
    live = {f"mpjpe_{split.lower()}_mm": error for split, error in errors.items()}
    measured_on = "OTHER DATA: not comparable" if why_not_comparable(data) else PAPERS_DATA
    row = pd.DataFrame([live | {"kind": "live", "data": measured_on}], pd.Index([method], name="method"))
    return pd.concat([published("table_s2").assign(data=PAPERS_DATA), row])
