"""Where things are, and the cache of what is slow to make."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("FOVEAL_BUILD") or ROOT / "build").resolve()
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "foveal/bench"


def cached(folder: Path, fill: Callable[[Path], object]) -> Path:
    """The folder, which `fill` makes if it is not there. An interrupted attempt leaves nothing under its name."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            fill(draft)
            draft.rename(folder)
    return folder
