"""What the notebooks need besides the library: exercise checks, widgets and the length of live training."""

import os


def quick() -> bool:
    """Whether HANDKIT_QUICK=1 is set, as `make test` does, to shorten live training on the same code path."""
    return os.environ.get("HANDKIT_QUICK") == "1"


def live_steps(full: int) -> int:
    return min(full, 6) if quick() else full
