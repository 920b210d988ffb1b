"""Give what ``denoise`` makes of palette and label images in their own colours and numbers."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import latticemrf as lm
from latticemrf.cli import volumes
from latticemrf.cli.output import Target, check_exact, check_output
from latticemrf.cli.reading import finite_pixels
from latticemrf.cli.terminal import wants_progress
from latticemrf.imaging.denoising.class_maps import rank_colours
from latticemrf.imaging.grey import LUMA
from latticemrf.imaging.masks import fill_left_out
from latticemrf.io.picture import Picture
from latticemrf.io.raster import Raster
from latticemrf.io.volumes.volume import Volume

# A photo's palette has more entries than this, and may repeat one by chance.
_MOST_HIDDEN_CLASSES = 32


def hides_classes(picture: Picture) -> bool:
    """Tell whether a palette image uses three or more indices, of which some look the same."""
    used, colours = _used_entries(picture)
    return len(used) > max(2, len(np.unique(colours, axis=0))) and len(used) <= _MOST_HIDDEN_CLASSES


def clean_class_map(picture: Picture, source: Path, target: Target, backend: str | None) -> Raster:
    """Clean palette indices, grey values or colours, and return the same kind."""
    if picture.lossy:
        raise ValueError(
            f"{source}: it seems to be a class map, but lossy compression has blurred its classes. "
            "Use the PNG or TIFF that it was made from"
        )
    check_output(target, palette=True)
    if picture.indices is not None and picture.palette is not None:
        cleaned = lm.denoise_labels(picture.indices, progress=wants_progress(), backend=backend)
        return Raster(cleaned, picture.metadata, _palette_for(picture.palette))

    pixels = np.dstack([part for part in (picture.colours, picture.alpha) if part is not None])
    check_exact(target, pixels.dtype)
    if picture.alpha is not None:
        check_output(target, alpha=True)
    mask = finite_pixels(picture)
    colours, labels = rank_colours(fill_left_out(pixels, mask))
    cleaned = lm.denoise_labels(labels, mask=mask, progress=wants_progress(), backend=backend)
    image = (
        colours[cleaned] if mask is None else np.where(mask[..., None], colours[cleaned], pixels)
    )
    return Raster(image[..., 0] if image.shape[2] == 1 else image, picture.metadata)


def clean_class_volume(volume: Volume, backend: str | None) -> NDArray[Any]:
    """Clean a volume's values or colours, and return the same kind."""
    mask, voxels = volumes.job_options(volume)["mask"], volume.voxels
    pixels = voxels.reshape(*voxels.shape[:3], -1)
    options: dict[str, Any] = {"progress": wants_progress(), "backend": backend}
    options |= {"mask": mask, "spacing": volume.spacing or (1, 1, 1)}
    if voxels.ndim == 3 and voxels.dtype.kind != "f":  # ranks would take several times the memory
        return np.asarray(lm.denoise_labels(voxels, **options))
    colours, labels = rank_colours(fill_left_out(pixels, mask))
    cleaned = colours[lm.denoise_labels(labels, **options)]
    cleaned = cleaned if mask is None else np.where(mask[..., None], cleaned, pixels)
    return np.asarray(cleaned.reshape(voxels.shape))


def in_own_values(bright: NDArray[np.bool_], voxels: NDArray[Any]) -> NDArray[Any]:
    """Keep the values of a volume that has just two, as a mask does."""
    low, high = voxels.min(), voxels.max()
    is_mask = voxels.ndim == 3 and ((voxels == low) | (voxels == high)).all()
    return np.where(bright, high, low) if is_mask else bright


def in_two_levels(bright: NDArray[np.bool_], picture: Picture) -> Raster:
    """Use black and white, unless the picture used just two other colours of a palette."""
    used, colours = _used_entries(picture)
    if picture.palette is None or len(used) != 2 or sorted(colours.sum(axis=1)) == [0, 3 * 255]:
        return Raster(bright, picture.metadata)
    dark_first = used[np.argsort(colours @ LUMA)]
    return Raster(dark_first.take(bright), picture.metadata, _palette_for(picture.palette))


def _used_entries(picture: Picture) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the palette indices that occur, and their RGB on white."""
    if picture.indices is None or picture.palette is None:
        return np.empty(0, int), np.empty((0, 3))
    used = np.unique(picture.indices)
    colours = picture.palette.take(used, axis=0, mode="clip")
    return used, Picture.from_channels(colours[None]).on_white()[0]


def _palette_for(palette: NDArray[np.uint8]) -> NDArray[Any]:
    """Drop an opacity that says nothing."""
    return palette[:, :3] if (palette[:, 3] == 255).all() else palette
