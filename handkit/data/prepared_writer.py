"""Write a prepared dataset, in constant memory, so that it appears whole or not at all."""

import hashlib
import json
import os
import shutil
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from handkit.data.augment import Augmentation
from handkit.data.prepared import PreparedDataset
from handkit.data.prepared_format import ABOUT_FILE, ABSENT, FORMAT_VERSION, MAX_PATH_BYTES, TABLES
from handkit.files import writing

MISSING_FILE = "a file is missing"  # the one reason for skipping a frame that is not the dataset's own


class Writer:
    """Appends rows to the tables of `prepared_format`."""

    def __init__(self, files: Mapping[str, BinaryIO]) -> None:
        self.rows = dict.fromkeys(TABLES, 0)
        self.skipped: Counter[str] = Counter()  # frames, by reason
        self.checks: dict[str, float] = {}  # figures by which a user can judge the labels
        self._files, self._hashes = files, {table: hashlib.sha256() for table in TABLES}
        self.write_headers()

    def add(self, table: str, rows: int = 1, /, **columns: Any) -> int:
        """Append rows and return the number of the first. A frame has no mesh or object unless one is given."""
        records = np.zeros(rows, TABLES[table])
        if table == "frames":
            paths = np.strings.encode(np.asarray(columns["image"], str), "utf-8")
            if paths.itemsize > MAX_PATH_BYTES:
                raise ValueError(f"an image's path under its root is over {MAX_PATH_BYTES} bytes long")
            columns = {"meshes": ABSENT, "object": ABSENT} | columns | {"image": paths}
        for name, values in columns.items():
            records[name] = values
            if records[name].dtype.kind == "f" and not np.isfinite(records[name]).all():
                raise ValueError(f"a value for '{name}' is not a finite number")
        self._files[table].write(records.data)
        self._hashes[table].update(records.data)
        self.rows[table] += rows
        return self.rows[table] - rows

    def write_headers(self) -> None:
        """NumPy pads a header so that its row count can be rewritten in place."""
        for table, file in self._files.items():
            file.seek(0)
            header = {"descr": TABLES[table].descr, "fortran_order": False, "shape": (self.rows[table],)}
            np.lib.format.write_array_header_1_0(file, header)
            file.flush()
            os.fsync(file.fileno())

    def fingerprint(self) -> str:
        return hashlib.sha256(b"".join(part.digest() for part in self._hashes.values())).hexdigest()[:16]


@contextmanager
def write_dataset(
    out: Path,
    image_root: Path,
    *,
    name: str,
    split: str,
    crops: str,
    hand_model: str | None,
    subset: str = "all",
    augmentation: Augmentation = Augmentation(),
) -> Iterator[Writer]:
    """Yield a writer. `crops` says in words how they were chosen, and `hand_model` whose meshes these are."""
    roots = [str(image_root.resolve())]
    with suppress(ValueError):  # on Windows, no relative path leads to another drive
        roots.insert(0, Path(os.path.relpath(roots[0], out.resolve())).as_posix())
    with new_folder(out) as partial:
        with ExitStack() as files:
            opened = {table: files.enter_context((partial / f"{table}.npy").open("wb")) for table in TABLES}
            writer = Writer(opened)
            yield writer
            writer.write_headers()
        skipped = dict(sorted((+writer.skipped).items()))
        if not writer.rows["frames"]:
            raise ValueError(
                f"No frame of {name}'s {split} split is left to prepare. Skipped: {skipped or 'none'}."
            )
        about = {
            "format_version": FORMAT_VERSION,
            "name": name,
            "split": split,
            "subset": subset,
            "image_roots": roots,
            "crops": crops,
            "augmentation": asdict(augmentation),
            "hand_model": hand_model if writer.rows["meshes"] else None,
            "rows": writer.rows,
            "skipped": skipped,
            "checks": writer.checks,
            "fingerprint": writer.fingerprint(),
        }
        (partial / ABOUT_FILE).write_text(json.dumps(about, indent=2) + "\n", encoding="utf-8")
        PreparedDataset(partial).image(0)  # so that resized images are found now, and not in training


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """Yield a temporary folder that becomes `out` in one step if the block finishes. `out` must be new or empty."""
    out = out.resolve()
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise FileExistsError(
            f"{out} already exists and is kept as it is. Give a new folder, or delete it first."
        )
    partial = out.with_name(f".partial-{out.name}-{uuid.uuid4().hex[:8]}")
    try:
        with writing(out, partial):
            partial.mkdir(parents=True)
            yield partial
            if out.exists():
                out.rmdir()  # fails, losing nothing, if another run has filled it meanwhile
            partial.rename(out)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
