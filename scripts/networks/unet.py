"""The library's U-Net in torch, and the loop that trains it."""

import argparse
import time
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch
from soap import Soap
from torch import nn

from latticemrf.imaging.network.solver import Architecture

_WARM_UP_STEPS = 100


class UNet(nn.Module):
    """Maps inputs ``(B, C, H, W)`` to outputs ``(B, H, W, outputs)``."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.kinds = [layer.kind for layer in architecture.layers]
        self.convolutions, n_inputs = nn.ModuleList(), architecture.n_inputs
        for kind, n_outputs in architecture.layers:
            shape = {"same": (3, 1, 1), "down": (2, 2), "up": (2, 2), "out": (1,)}[kind]
            convolution = (nn.ConvTranspose2d if kind == "up" else nn.Conv2d)(
                n_inputs, n_outputs, *shape
            )
            nn.init.orthogonal_(convolution.weight, 1.3 if kind in ("same", "down") else 0.7)
            nn.init.zeros_(convolution.bias)
            self.convolutions.append(convolution)
            n_inputs = n_outputs
        self.to(memory_format=torch.channels_last)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        features, finer = inputs, []
        *hidden, last = self.convolutions
        for kind, convolution in zip(self.kinds, hidden, strict=False):
            if kind == "down":
                finer.append(features)
            features = convolution(features)
            if kind == "up":
                features += finer.pop()
            features = features.relu_()
        # As a product, since torch's 1×1 convolution takes the gradients out of channels-last.
        return nn.functional.linear(features.movedim(1, -1), last.weight[..., 0, 0], last.bias)

    def in_file_order(self) -> list[torch.Tensor]:
        """Return views of each layer's weights as (rows, columns, inputs, outputs), and biases."""
        values = []
        for kind, convolution in zip(self.kinds, self.convolutions, strict=True):
            order = (2, 3, 0, 1) if kind == "up" else (2, 3, 1, 0)
            values += [convolution.weight.data.permute(order), convolution.bias.data]
        return values

    def save(self, path: Path) -> None:
        values = torch.cat([view.flatten() for view in self.in_file_order()])
        np.save(path, values.numpy().astype("<f2"))

    def load(self, path: Path) -> None:
        views, values = self.in_file_order(), torch.from_numpy(np.load(path))
        for view, part in zip(views, values.split([view.numel() for view in views]), strict=True):
            view.copy_(part.view(view.shape))


def parse_options(description: str, architecture: Architecture, n_steps: int) -> argparse.Namespace:
    """Read the command line. `fonts` becomes a list of font files for each family."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("fonts", type=Path, nargs="+", help="a folder for each family of fonts")
    parser.add_argument("--steps", type=int, default=n_steps)
    parser.add_argument("--rate", type=float, default=3.5e-3)
    shipped = files(architecture.package).joinpath("weights.npy")
    parser.add_argument("--output", type=Path, default=shipped)
    parser.add_argument("--start", type=Path, help="weights to go on from, for the second stage")
    options = parser.parse_args()
    fonts = [sorted(folder.rglob("*.[ot]t[fc]")) for folder in options.fonts]
    if not all(fonts):
        parser.error(f"{options.fonts[fonts.index([])]} holds no fonts")
    options.fonts = fonts
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    return options


def loss_of(
    log_odds: torch.Tensor, ink: torch.Tensor, weights: torch.Tensor | None = None, *, power: float
) -> torch.Tensor:
    """Take a root of each example's cross-entropy, so that heavy noise does not drown light."""
    terms = nn.functional.binary_cross_entropy_with_logits(log_odds, ink, weights, reduction="none")
    return ((terms.sum(dim=(1, 2)) + 4) ** power).mean()


def train(
    network: UNet, loss_at: Callable[[int], torch.Tensor], options: argparse.Namespace
) -> None:
    """Lower the loss, which is that of a new batch at each step, and save the weights."""
    start = time.perf_counter()
    if options.start:
        network.load(options.start)
    states, losses = [Soap(parameter) for parameter in network.parameters()], []
    for step in range(1, options.steps + 1):
        network.zero_grad()
        loss = loss_at(step)
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        share = min(step / _WARM_UP_STEPS, 1.25 * (1 - step / options.steps) + 0.003, 1)
        for state in states:
            state.step(options.rate * share)
        losses.append(loss.item())
        if step % 500 == 0 or step == options.steps:
            minutes = (time.perf_counter() - start) / 60
            print(f"step {step}: loss {np.mean(losses[-500:]):.3f}, {minutes:.1f} min", flush=True)
            network.save(options.output)
