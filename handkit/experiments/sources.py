"""Turn a name or a folder, as the command line gives it, into data, and tell whether a protocol can score it."""

from pathlib import Path

from handkit.data import PreparedDataset, Source
from handkit.hands import HandModel
from handkit.scenes import GraspScenes, HandScenes
from handkit.scenes.framing import Split


def open_data(
    data: str | Path,
    split: Split,
    hands: HandModel,
    objects: bool,
    count: int | None = None,
    image_root: Path | None = None,
) -> Source:
    """Synthetic scenes from the `any` or `frontal` view, with or without objects, or a prepared dataset's folder.

    A prepared folder has its own split, hand model and objects, so those three arguments are for scenes alone.
    """
    if data == "any" or data == "frontal":
        if image_root is not None:
            raise ValueError("--image-root is for a prepared dataset. Give that dataset's folder as --data.")
        return (GraspScenes if objects else HandScenes)(data, split, count, hands=hands)  # type: ignore[arg-type]
    if not Path(data).expanduser().is_dir():
        raise FileNotFoundError(
            f"The data is 'any', 'frontal' or a prepared folder, and {data} is no folder."
        )
    return PreparedDataset(data, image_root, count)


def check_protocol(data: Source, protocol: str) -> None:
    about = data.describe()
    if protocol == "hasson" and not about["objects"]:
        raise ValueError(f"The hasson protocol scores a held object, and there is none in {about['name']}.")
    if protocol == "eanet" and about["hand_model"] is None:
        raise ValueError(
            f"The eanet protocol regresses joints from true meshes, and this {about['name']} has joints only. "
            "Use --protocol internet, or prepare the data with its meshes (InterHand2.6M: --mano DIR)."
        )
