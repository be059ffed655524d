"""Where the package's assets are, and how to write a file that is never seen half written."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ASSETS = Path(__file__).parent / "assets"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` in one step if the block finishes."""
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def refuse_if_larger(path: Path, megabytes: int) -> None:
    size = path.stat().st_size / 1e6
    if size > megabytes:
        raise ValueError(f"{path} is {size:,.0f} MB; the limit for this kind of file is {megabytes:,} MB.")
