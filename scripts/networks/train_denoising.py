"""Train the network of `denoise` and `denoise_labels` on generated pictures.

    python scripts/networks/train_denoising.py FONT_FOLDER...

It needs torch. docs/denoising.md gives the two commands and the fonts behind the shipped weights.
"""

import class_maps
import hard_cases
import noise
import numpy as np
import pictures
import torch
import unet
from numpy.random import Generator
from pictures import SIDE, Field, Fonts, Mask

from latticemrf.imaging.denoising import network

_PATCH, _BATCH = 88, 8
_LOSS_POWER = 0.35
# Of the examples: class maps, and pictures with their ink and paper swapped.
_CLASS_MAP_SHARE, _INVERTED_SHARE = 0.15, 0.17
# Of the pictures in the second stage.
_HARD_SHARE = 0.36
# One batch in this many holds images of under eight rows or columns.
_STEPS_PER_STRIPS = 40


class Examples:
    """Pools of clean pictures, from which each example is a crop under new noise."""

    def __init__(self, rng: Generator, fonts: Fonts, n_pages: int, hard_share: float) -> None:
        self.rng, self.hard_share = rng, hard_share
        self.pages = [pictures.page(rng, fonts) for _ in range(n_pages)]
        self.maps = [class_maps.class_map(rng) for _ in range(n_pages // 6)]
        self.hard = [hard_cases.hard_page(rng, fonts) for _ in range(n_pages * (hard_share > 0))]

    def batch(self, has_strips: bool) -> tuple[torch.Tensor, ...]:
        """Return inputs, the true ink, and the pixels that are the image's and not padding."""
        rng, examples = self.rng, []
        for _ in range(_BATCH * (1 + 2 * has_strips)):
            sides = _PATCH - rng.integers(network.STRIDE, size=2) * (rng.random() < 0.3)
            if has_strips:
                sides[0] = rng.choice([1, rng.integers(1, network.STRIDE + 1)])
            is_class_map = rng.random() < _CLASS_MAP_SHARE
            # In under four rows, detail cannot be told from noise, so they show large regions.
            planes = self._class() if is_class_map else self._picture(has_regions=sides[0] < 4)
            example = np.array([*planes, np.ones((_PATCH, _PATCH))], np.float32)
            example[:, sides[0] :] = example[:, :, sides[1] :] = 0
            examples.append(example[:, : network.STRIDE] if has_strips else example)
        batch = torch.from_numpy(np.array(examples))
        batch = batch.mT if has_strips and rng.random() < 0.5 else batch
        return batch[:, :2].contiguous(memory_format=torch.channels_last), batch[:, 2], batch[:, 3]

    def _crop(self, image: np.ndarray) -> np.ndarray:
        top, left = self.rng.integers(SIDE - _PATCH + 1, size=2)
        return image[top : top + _PATCH, left : left + _PATCH]

    def _picture(self, has_regions: bool) -> tuple[Field, Field, Mask]:
        rng = self.rng
        if self.hard and not has_regions and rng.random() < self.hard_share:
            page, kind = self.hard[rng.integers(len(self.hard))]
            ink = self._crop(page)
            return 2.0 * hard_cases.spoiled(rng, ink, kind) - 1, np.zeros(ink.shape), ink
        page, has_texture = self.pages[rng.integers(len(self.pages))]
        if has_regions:
            page, has_texture = pictures.figures(rng), False
        ink = self._crop(page) ^ (rng.random() < _INVERTED_SHARE)
        if rng.random() < (0.7 if has_texture else 0.13):
            seen = ink
        else:
            seen = (noise.grey if rng.random() < 0.17 else noise.two_level)(rng, ink)
        evidence = np.clip(2.0 * seen - 1, -network.MAX_EVIDENCE, network.MAX_EVIDENCE)
        return evidence, np.zeros(ink.shape), ink

    def _class(self) -> tuple[Field, Field, Mask]:
        rng = self.rng
        labels = np.rot90(self._crop(self.maps[rng.integers(len(self.maps))]), rng.integers(4))
        seen = class_maps.mistaken(rng, labels)
        label = rng.choice(np.unique(labels if rng.random() < 0.75 else seen))
        return 2.0 * (seen == label) - 1, network.agreement(seen), labels == label


def log_odds_of(model: unet.UNet, inputs: torch.Tensor) -> torch.Tensor:
    outputs = model(inputs)
    return outputs[..., 0] + outputs[..., 1] * inputs[:, 0]


def main() -> None:
    options = unet.parse_options(__doc__, network.ARCHITECTURE, 30_000)
    seed, hard_share = (1, _HARD_SHARE) if options.start else (0, 0)
    rng = np.random.default_rng(seed)
    examples = Examples(rng, options.fonts, options.steps // 3 + 8, hard_share)
    model = unet.UNet(network.ARCHITECTURE)
    torch.nn.init.constant_(model.convolutions[-1].bias[1], 1)

    def loss_at(step: int) -> torch.Tensor:
        inputs, ink, inside = examples.batch(step % _STEPS_PER_STRIPS == 0)
        return unet.loss_of(log_odds_of(model, inputs), ink, inside, power=_LOSS_POWER)

    unet.train(model, loss_at, options)


if __name__ == "__main__":
    main()
