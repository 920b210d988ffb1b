"""Where compiled code is kept."""

import hashlib
import os
import uuid
from pathlib import Path
from typing import Any

import numba
from numba.misc.appdirs import AppDirs

PACKAGE = Path(__file__).resolve().parents[2]
# Two installations must not take each other's files for stale ones.
_NAME = f"latticemrf-{hashlib.sha256(os.fsencode(PACKAGE)).hexdigest()[:12]}"


def cache_folders() -> list[Path]:
    """Return the folders to read, in order. The last is the one to write, if any can be written."""
    chosen = numba.config.CACHE_DIR
    first = Path(chosen, _NAME) if chosen else PACKAGE / "__pycache__"
    if is_writable(first):
        return [first]
    return [first, Path(AppDirs(appname="numba", appauthor=False).user_cache_dir, _NAME)]


def is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Not with tempfile, which on Windows tries a refused folder almost for ever.
        (trial := folder / f"{uuid.uuid4()}.tmp").touch()
        trial.unlink()
    except OSError:
        return False
    return True


class Locator:
    """Stands in for Numba's own, which refuse a folder that they cannot write."""

    @classmethod
    def from_function(cls, function: Any, source: str) -> "Locator":
        return cls()

    def get_cache_path(self) -> str:
        return ""

    get_source_stamp = get_disambiguator = ensure_cache_path = get_cache_path
