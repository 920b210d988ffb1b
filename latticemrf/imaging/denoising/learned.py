"""Restore a two-level image with the network."""

from dataclasses import dataclass

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.progress import progress_bar
from latticemrf.backends.selection import Backend
from latticemrf.imaging.denoising import decisions
from latticemrf.imaging.denoising.levels import Levels
from latticemrf.imaging.denoising.network import ARCHITECTURE, MAX_EVIDENCE, Network
from latticemrf.imaging.denoising.tiles import Tiles
from latticemrf.imaging.grey import N_SHADES, with_codes


@dataclass(frozen=True)
class Learned:
    """`evidence` is on the host, and gives the network's input for each shade and code."""

    evidence: Array
    has_bright_ink: bool

    @classmethod
    def of(cls, levels: Levels | None, tiles: Tiles) -> "Learned":
        """Take the rarer level for ink. With no `levels`, the shades are 0 and 1."""
        dark, bright = (0, 1) if levels is None else (levels.dark, levels.bright)
        brightness = 2 * (np.arange(N_SHADES) - dark) / (bright - dark) - 1
        has_bright_ink = tiles.mean(tiles.shades > (dark + bright) / 2) < 0.5
        evidence = np.clip(brightness, -MAX_EVIDENCE, MAX_EVIDENCE).astype(np.float32)
        evidence = with_codes(evidence, 0, -1, 1)
        return cls(evidence if has_bright_ink else -evidence, has_bright_ink)

    def restore(self, images: Array, backend: Backend, progress: bool = False) -> Array:
        """Return True where the images of shades ``(n, H, W)`` are likelier bright than dark."""
        cover = list(ARCHITECTURE.blocks(images.shape[1:]))
        with backend.activate(), progress_bar("denoising", len(cover), progress) as advance:
            network, shades = Network(backend), backend.asarray(images)
            evidence, is_ink = backend.asarray(self.evidence), backend.xp.empty(shades.shape, bool)
            for core, seen, inner in cover:
                for image, result in zip(shades, is_ink, strict=True):
                    inputs = evidence.take(image[seen])
                    result[core] = decisions.is_ink(network.log_odds(inputs), inputs)[inner]
                advance()
            return arrays.beside(is_ink if self.has_bright_ink else ~is_ink, images)
