"""Download four real InterHand2.6M test frames with their labels, and lay them out as the dataset is.

    python -m data_scripts.fetch_sample sample
    python -m data_scripts.interhand sample prepared/sample --split test

They are by Moon et al. (ECCV 2020), under CC BY-NC 4.0, and come from the tests of OpenMMLab's MMPose.
"""

import json
import shutil
from pathlib import Path

import pooch

from data_scripts.common import read_json, run
from handkit.data.prepared_writer import new_folder

COMMIT = "759b39c13fea6ba094afc1fa932f51dc1b11cbf9"
URL = f"https://raw.githubusercontent.com/open-mmlab/mmpose/{COMMIT}/tests/data/interhand2.6m/"
SHA256 = {
    "image2017.jpg": "85c8f42a26fbfd591634b8d0ed3c15e6912fb4b152f75e90822219bb097facfb",
    "image29590.jpg": "025140831b54c996f86e84e344e13a4493d0956c74d8e7a17ae69a8723478ea4",
    "image44669.jpg": "2f9d885799dae9463e2dd0e3e1a3b807b918cd4db96d98cf797707d1bc6f4528",
    "image69148.jpg": "0c53c6caac11bd33a09b963bd0ac5e8308eb783c4911abd5292eb9382731085f",
    "test_interhand2.6m_camera.json": "e532ff2023d0c1e23c9395f06f21856b74c6c0c397901acb75061cbac0b509e8",
    "test_interhand2.6m_data.json": "990492cd45c13564dfd37531c1857ac06157d17f8d6f3fe5f98ba644603fb676",
    "test_interhand2.6m_joint_3d.json": "253cfc90a4ef2da011de56c1fe38aaa1e82df13214cd1edf1fc306ec14424809",
}


def fetch(out: Path, /, cache: Path | None = None) -> str:
    """Download four real InterHand2.6M test frames (CC BY-NC 4.0) with their joints.

    Args:
        out: A new folder for them.
        cache: Where downloads are kept. By default, handkit's folder in your system's cache.
    """
    store = pooch.create(cache or pooch.os_cache("handkit") / "interhand_sample", URL, registry=SHA256)
    with new_folder(out) as partial:
        try:
            files = {name: Path(store.fetch(name)) for name in SHA256}
        except OSError as error:
            raise OSError(
                f"Could not download the sample ({type(error).__name__}). With no network, "
                f"copy the {len(SHA256)} files from {URL} into {store.abspath}."
            ) from None
        annotations = partial / "annotations" / "test"
        annotations.mkdir(parents=True)
        for kind in ("camera", "joint_3d"):
            shutil.copyfile(
                files[f"test_interhand2.6m_{kind}.json"], annotations / f"InterHand2.6M_test_{kind}.json"
            )
        data = read_json(files["test_interhand2.6m_data.json"])
        for image in data["images"]:
            source = files[image["file_name"]]
            image["file_name"] = "Capture{capture}/{seq_name}/cam{camera}/{file_name}".format(**image)
            target = partial / "images" / "test" / image["file_name"]
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
        (annotations / "InterHand2.6M_test_data.json").write_text(json.dumps(data), encoding="utf-8")
    return f"Four frames of InterHand2.6M (Moon et al., CC BY-NC 4.0) are in {out}."


if __name__ == "__main__":
    run(fetch)
