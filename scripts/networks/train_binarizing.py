"""Train the network of `binarize` on generated scans.

    python scripts/networks/train_binarizing.py FONT_FOLDER...

It needs torch. docs/binarizing.md gives the commands and the fonts behind the shipped weights.
"""

import dataclasses

import ink
import numpy as np
import scans
import torch
import unet
from numpy.random import Generator
from pictures import Field, Fonts, log_uniform

from latticemrf.imaging.binarizing import network
from latticemrf.imaging.binarizing.page import Page

_PATCH, _BATCH = 112, 5
_LOSS_POWER = 0.6
# Scans cost about as much to make as to learn from, so each serves several steps.
_POOL, _FIRST_POOL = 1500, 100


class Examples:
    """A pool of scans, of which each step replaces one."""

    def __init__(self, rng: Generator, fonts: Fonts, n_scans: int) -> None:
        self.rng, self.fonts = rng, fonts
        self.inks = [ink.any_ink(rng, fonts)]
        self.scans = [self._scan() for _ in range(n_scans)]

    def batch(self) -> tuple[torch.Tensor, ...]:
        """Return the network's inputs, and the true ink."""
        rng = self.rng
        self.scans = [*self.scans[1 - _POOL :], self._scan()]
        patches = []
        for _ in range(_BATCH):
            top, left = rng.integers(ink.SIDE - _PATCH + 1, size=2)
            planes = self.scans[rng.integers(len(self.scans))]
            patches.append(planes[:, top : top + _PATCH, left : left + _PATCH])
        batch = torch.from_numpy(np.array(patches)).float()
        if rng.random() < 0.15:  # a page on its side, or upside down
            batch = batch.rot90(int(rng.integers(1, 4)), (2, 3))
        return batch[:, :-1].contiguous(memory_format=torch.channels_last), batch[:, -1]

    def _ink(self) -> ink.Ink:
        if self.rng.random() < max(0.3, 1 - len(self.inks) / 100):
            self.inks = [*self.inks[1 - _POOL :], ink.any_ink(self.rng, self.fonts)]
            return self.inks[-1]
        return self.inks[self.rng.integers(len(self.inks))]

    def _scan(self) -> Field:
        rng = self.rng
        grey, truth = scans.scan(rng, self._ink)
        page = Page.of(grey.astype(np.float32))
        # The rest of a real page may hold darker writing than this piece does.
        gain = log_uniform(rng, 0.9, 1.25) if rng.random() < 0.85 else log_uniform(rng, 1.25, 3.5)
        sharpness = page.sharpness * log_uniform(rng, 0.87, 1.15)
        page = dataclasses.replace(page, depth=min(page.depth * gain, 1), sharpness=sharpness)
        return np.array(np.broadcast_arrays(*network.inputs_of(page), truth), np.float16)


def main() -> None:
    options = unet.parse_options(__doc__, network.ARCHITECTURE, 10_000)
    rng = np.random.default_rng(int(bool(options.start)))
    examples = Examples(rng, options.fonts, min(_FIRST_POOL, options.steps))
    model = unet.UNet(network.ARCHITECTURE)

    def loss_at(step: int) -> torch.Tensor:
        inputs, truth = examples.batch()
        return unet.loss_of(model(inputs)[..., 0], truth, power=_LOSS_POWER)

    unet.train(model, loss_at, options)


if __name__ == "__main__":
    main()
