"""Turn a name or a folder, as the command line gives it, into data."""

from pathlib import Path

from handkit.data import Source
from handkit.hands import HandModel
from handkit.scenes import GraspScenes, HandScenes
from handkit.scenes.framing import Split


def open_data(
    data: str | Path, split: Split, hands: HandModel, objects: bool, count: int | None = None
) -> Source:
    """Synthetic scenes from the `any` or `frontal` view, with or without objects, or a prepared dataset's folder."""
    if data == "any" or data == "frontal":
        return (GraspScenes if objects else HandScenes)(data, split, count, hands=hands)  # type: ignore[arg-type]
    raise ValueError(f"The data is 'any' or 'frontal'; got {data!r}.")
