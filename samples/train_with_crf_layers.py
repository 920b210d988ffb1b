"""Train a small CNN to segment images, with and without each CRF layer.

    python samples/train_with_crf_layers.py [horses.npz]

The file has `images` (N, H, W, 3) and `masks` (N, H, W). The first 200 train, and the rest are
scored, for three seeds. With no file, a few drawn shapes show the steps in seconds.

Each seed trains one network alone. Copies of it then train for the same further steps, each
through a different layer or none. The scores are the IoU over all held-out pixels.
"""

import copy
import sys
from functools import partial

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor, nn

from latticemrf.torch import DenseCRFLayer, GridCRFLayer

BATCH = 8


class Upsampling(nn.Module):
    """What a CRF layer replaces."""

    def forward(self, logits: Tensor, images: Tensor) -> Tensor:
        return nn.functional.interpolate(logits, images.shape[2:], mode="bilinear").log_softmax(1)


LAYERS = {
    "none": Upsampling,
    "GridCRFLayer": partial(GridCRFLayer, 2),
    "GridCRFLayer, sum-product": partial(GridCRFLayer, 2, method="sum_product"),
    "DenseCRFLayer": partial(DenseCRFLayer, 2),
}


def make_network() -> nn.Module:
    """Return four blocks, whose logits are a quarter as wide as the image."""
    blocks = []
    for given, made, stride, dilation in (
        (3, 16, 2, 1),
        (16, 32, 2, 1),
        (32, 32, 1, 2),
        (32, 32, 1, 4),
    ):
        blocks += [
            nn.Conv2d(given, made, 3, stride, dilation, dilation),
            nn.BatchNorm2d(made),
            nn.ReLU(),
        ]
    return nn.Sequential(*blocks, nn.Conv2d(32, 2, 1))


def train(network: nn.Module, layer: nn.Module, images: Tensor, masks: Tensor, epochs: int) -> None:
    # A layer has few parameters, and each has far to go.
    groups = [{"params": network.parameters()}, {"params": layer.parameters()}]
    optimiser, n_steps = torch.optim.Adam(groups), epochs * -(-len(images) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [0.01, 0.03], total_steps=n_steps)
    network.train()
    for _ in range(epochs):
        for batch in torch.randperm(len(images)).split(BATCH):
            shift = torch.randint(-4, 5, (2,)).tolist()
            seen, truth = (each[batch].roll(shift, (-2, -1)) for each in (images, masks))
            optimiser.zero_grad()
            nn.functional.nll_loss(layer(network(seen), seen), truth).backward()
            optimiser.step()
            schedule.step()


@torch.no_grad()
def iou(network: nn.Module, layer: nn.Module, images: Tensor, masks: Tensor) -> float:
    found = layer(network.eval()(images), images).argmax(dim=1)
    return 100 * float((found & masks).sum() / (found | masks).sum())


def draw_shapes(count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    masks = gaussian_filter(rng.normal(size=(count, 32, 32)), (0, 3, 3)) > 0.03
    return 100 + 50 * masks[..., None] + rng.normal(0, 15, (count, 32, 32, 3)), masks


def main() -> None:
    if sys.argv[1:]:
        with np.load(sys.argv[1]) as file:
            images, masks = file["images"], file["masks"]
        n_train, seeds, epochs = 200, (0, 1, 2), (30, 15)
    else:
        (images, masks), n_train, seeds, epochs = draw_shapes(24), 16, (0,), (20, 5)
    data = torch.tensor(images / 255).float().movedim(-1, 1), torch.tensor(masks > 0).long()
    seen, unseen = [each[:n_train] for each in data], [each[n_train:] for each in data]

    scores = np.zeros((len(LAYERS), 2, len(seeds)))
    for column, seed in enumerate(seeds):
        torch.manual_seed(seed)
        first = make_network()
        train(first, Upsampling(), *seen, epochs[0])
        for row, make_layer in enumerate(LAYERS.values()):
            torch.manual_seed(seed)
            network, layer = copy.deepcopy(first), make_layer()
            scores[row, 0, column] = iou(network, layer, *unseen)
            train(network, layer, *seen, epochs[1])
            scores[row, 1, column] = iou(network, layer, *unseen)

    print(
        "| Layer | Gain, untrained | IoU, trained, by seed | Mean | Gain |\n|---|---|---|---|---|"
    )
    for name, own in zip(LAYERS, scores, strict=True):
        (untrained, gain), each = (
            (own - scores[0]).mean(axis=1),
            ", ".join(f"{x:.1f}" for x in own[1]),
        )
        print(f"| {name} | {untrained:+.1f} | {each} | {own[1].mean():.1f} | {gain:+.1f} |")


if __name__ == "__main__":
    main()
