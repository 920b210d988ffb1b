"""Turn one Zarr store into another, which appears whole or not at all."""

import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from latticemrf.cli.terminal import wants_progress

SUFFIX = ".zarr"
# The metadata files of an array and of a group, in Zarr's formats 3 and 2.
_METADATA = ("zarr.json", ".zarray", ".zgroup")
_MAX_LISTED = 5
_SHARED_DISK_HINT = "use a file system that all the workers share"


def is_store(path: Path) -> bool:
    """Tell whether a path is, or is named as, a Zarr store."""
    return path.suffix.lower() == SUFFIX or any((path / name).is_file() for name in _METADATA)


def denoise_store(
    source: Path, target: Path, channel_axis: int, volume: bool, options: dict[str, Any]
) -> None:
    """Denoise an array into another, on the scheduler that Dask is configured with."""
    from latticemrf.tiled import denoising  # says how to install Dask and Zarr

    array = _open_array(source)
    place = Path(os.path.realpath(target))
    if fault := _obstacle(place, source.resolve()):
        raise ValueError(f"cannot write {target}: {fault}")
    noisy, chunks = array, list(array.chunks)
    n_axes = 3 if volume else 2
    if array.ndim > 3:
        noisy = denoising.squeezed(array, n_axes)
        chunks = [side for side, length in zip(chunks, array.shape, strict=True) if length > 1]
    if not n_axes <= noisy.ndim <= n_axes + 1:
        raise ValueError(
            f"{source} has shape {array.shape}, but must have {n_axes} axes and perhaps one of "
            "channels" + (". Add --volume if it is one" if noisy.ndim == 4 else "")
        )
    axis = channel_axis if noisy.ndim > n_axes else None
    with _replacing(place) as draft, _scheduler() as client:
        draft.mkdir()
        _require_shared(client, source.resolve(), draft)
        try:
            clean = denoising.denoise(
                noisy,
                mask=_finite_pixels(noisy, axis),
                channel_axis=axis,
                **options,
            )
            if axis is not None:
                del chunks[axis]
            _write(clean, draft, clean.chunksize if array.shards else tuple(chunks))
        except RuntimeError as error:  # a codec's, which does not name the store
            raise ValueError(f"cannot convert {source}: {error}") from error


def _finite_pixels(noisy: Any, channel_axis: int | None) -> Any:
    """Return the lazy `mask=` that leaves out NaN and infinite pixels, or None for integers."""
    import dask.array

    if noisy.dtype.kind != "f":
        return None
    lazy: Any = dask.array
    finite = lazy.isfinite(lazy.asarray(noisy))
    return finite if channel_axis is None else finite.all(axis=channel_axis)


def _require_shared(client: Any, *folders: Path) -> None:
    """A worker that cannot see a store would read zeros from it, and write to its own disk."""
    for folder in folders if hasattr(client, "run") else ():
        for worker, sees in client.run(os.path.isdir, folder).items():
            if not sees:
                raise ValueError(f"the worker {worker} cannot see {folder}: {_SHARED_DISK_HINT}")


def _write(lazy: Any, draft: Path, chunks: tuple[int, ...]) -> None:
    """Write every chunk, blank ones too, so that they can be counted.

    Each of Dask's chunks is made of whole `chunks`, so no two tasks write one file.
    """
    import zarr

    config: Any = {"write_empty_chunks": True}
    stored = zarr.create_array(
        draft, shape=lazy.shape, dtype=lazy.dtype, chunks=chunks, zarr_format=3, config=config
    )
    lazy.store(stored, lock=False)
    # Zarr's own count takes quadratic time.
    files = draft.glob("c" + "/*" * lazy.ndim)
    if missing := stored.nchunks - sum(file.name.isdigit() for file in files):
        raise RuntimeError(f"{missing:,} chunks of the output did not arrive: {_SHARED_DISK_HINT}")


def _open_array(path: Path) -> Any:
    import zarr

    path.stat()
    try:  # an absolute path, since workers may run in other folders
        node = zarr.open(path.resolve(), mode="r")
    except Exception as error:
        raise ValueError(f"cannot read {path}: it is not a Zarr store, or is damaged") from error
    if isinstance(node, zarr.Group):
        members = node.members(max_depth=None)
        names = sorted(str(path / name) for name, one in members if isinstance(one, zarr.Array))
        listed = f"Name one of its arrays: {', '.join(names[:_MAX_LISTED])}"
        raise ValueError(f"{path} is a group. {listed if names else 'It has no arrays'}")
    return node


def _obstacle(target: Path, source: Path) -> str | None:
    if target == source or target in source.parents or source in target.parents:
        return "it is the input, holds it or lies in it"
    if not target.parent.is_dir():
        return "its folder does not exist"
    if not os.access(target.parent, os.W_OK):
        return "permission denied"
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        try:
            _open_array(target)
        except ValueError:
            return "it exists, and only a Zarr array is replaced"
    return None


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `target` only if the block succeeds.

    Zarr reads a chunk that is missing as zeros, so a store written in place would look complete.
    """
    stem = f".{target.name}-{uuid.uuid4().hex}"
    draft, old = (target.with_name(stem + suffix) for suffix in (".unfinished", ".replaced"))
    try:
        yield draft
        if target.exists():
            target.rename(old)
        draft.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        for folder in (draft, old):
            shutil.rmtree(folder, ignore_errors=True)


def _scheduler() -> AbstractContextManager[Any]:
    """Dask finds its local schedulers by itself, but a cluster only through a client."""
    import dask
    from dask.diagnostics.progress import ProgressBar

    address, name = (dask.config.get(key, None) for key in ("scheduler-address", "scheduler"))
    context: AbstractContextManager[Any] = nullcontext()
    if address or "distributed" in str(name):
        from distributed import Client

        context = Client() if address else Client(dashboard_address=None)
    elif wants_progress():
        context = ProgressBar(minimum=1, out=sys.stderr)
    return context
