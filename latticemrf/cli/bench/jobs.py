"""The whole image jobs that ``bench`` runs, on a generated photo of a ring."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import latticemrf as lm
from latticemrf.backends.arrays import Array, namespace
from latticemrf.cli.bench.workloads import Workload, require_room


@dataclass(frozen=True)
class Job(Workload):
    """A job on float32 planes: red, green and blue, a noisy mask of the ring, and seeds."""

    def costs(self, side: int, n_labels: int) -> Array:
        require_room(side, 8)
        rng, line = np.random.default_rng(0), np.linspace(-1, 1, side, dtype=np.float32)
        radius = np.hypot(line, line[:, None])
        ring = (radius > 0.3) & (radius < 0.7)
        photo = np.where(ring[..., None], [0.4, 0.2, 0.1], [0.7, 0.8, 0.8]).astype(np.float32)
        photo += 0.1 * rng.random(photo.shape, np.float32)
        seeds = np.zeros_like(ring, np.float32)
        seeds[side // 2, side // 4], seeds[0] = 2, 1
        return np.dstack([photo, ring ^ (rng.random(ring.shape) < 0.1), seeds])

    def model(self, side: int, costs: Array) -> Any:
        mask, seeds = costs[..., 3] > 0, costs[..., 4].astype(np.uint8)
        return costs[..., :3].copy(), mask, seeds


def _job(name: str, run: Callable[..., Any], *, kernels_only: bool = True) -> Job:
    return Job(
        name,
        lambda inputs, _, backend: run(*inputs, backend=backend),
        None,
        True,
        kernels_only=kernels_only,
    )


def _extract(photo: Array, *_: Array, backend: str) -> Any:
    margin = len(photo) // 10
    box = margin, margin, len(photo) - margin, len(photo) - margin
    return lm.extract_foreground(photo, box=box, backend=backend)


def _refine(photo: Array, mask: Array, _: Array, backend: str) -> Any:
    logits = namespace(mask).stack([~mask, mask], axis=-1).astype(np.float32)
    return lm.refine(logits, photo, logits=True, backend=backend).labels


def _montage(photo: Array, *_: Array, backend: str) -> Any:
    photos = [photo, photo[::-1], 0.9 * photo[:, ::-1]]
    return lm.photomontage(photos, objective="median", backend=backend).labels


JOBS = (
    _job(
        "denoise",
        lambda _, mask, __, backend: lm.denoise(mask, backend=backend),
        kernels_only=False,
    ),
    _job("binarize", lambda photo, *_, backend: lm.binarize(photo, backend=backend)),
    _job("foreground", _extract),
    _job("segment", lambda photo, _, seeds, backend: lm.segment(photo, seeds, backend=backend)),
    _job("refine", _refine, kernels_only=False),
    _job("photomontage", _montage),
)
