"""Write an image whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Each format's options keep the pixels as exactly as it can.
_OPTIONS: dict[str, dict[str, Any]] = {
    ".png": {},
    ".tif": {"compression": "tiff_adobe_deflate"},
    ".tiff": {"compression": "tiff_adobe_deflate"},
    ".bmp": {},
    ".gif": {},
    ".webp": {"lossless": True},
    ".pbm": {},
    ".pgm": {},
    ".ppm": {},
    ".jpg": {"quality": 95},
    ".jpeg": {"quality": 95},
}


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Raise now what writing to `path` would raise after the work."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        fault = "it is a folder" if target.is_dir() else "it is not an ordinary file"
    elif path.suffix.lower() not in _OPTIONS:
        fault = f"its extension must be one of {', '.join(_OPTIONS)}"
    elif target.exists() and any(source.exists() and target.samefile(source) for source in inputs):
        fault = "it is the input"
    elif not target.parent.is_dir():
        fault = "its folder does not exist"
    elif not all(os.access(p, os.W_OK) for p in (target.parent, target) if p.exists()):
        fault = "permission denied"
    else:
        return
    raise ValueError(f"cannot write {path}: {fault}")


def write_image(path: Path, image: NDArray[np.uint8]) -> None:
    """Write a grey image in the format that the extension names."""
    import imageio.v3 as iio  # slow to import, and `--help` does not need it

    suffix = path.suffix.lower()
    pixels: NDArray[Any] = image > 127 if suffix == ".pbm" else image
    if suffix == ".ppm":
        pixels = np.dstack([image] * 3)
    try:
        encoded = iio.imwrite(
            "<bytes>", pixels, plugin="pillow", extension=suffix, **_OPTIONS[suffix]
        )
        _replace(Path(os.path.realpath(path)), encoded)
    except Exception as error:  # encoders raise all kinds of errors for sizes they cannot hold
        raise OSError(
            f"cannot write {path}: {getattr(error, 'strerror', None) or error}"
        ) from error


def _replace(target: Path, content: bytes) -> None:
    # Not tempfile, whose files only their owner can read.
    draft = target.with_name(f".latticemrf-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
