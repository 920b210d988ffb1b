"""Race `GridCRFLayer` against the same computation in plain torch, forward and backward.

The plain version splits the image into its four subgrids, so it updates each pixel once per sweep,
as the layer does. The two are checked to agree. They take turns, and each time is the best of all
rounds. Memory is the rise of a fresh process's peak resident size in one step, which needs Linux.

    python samples/benchmarks/grid_layer.py [--batch 1] [--labels 21] [--side 256] [--threads 1]
"""

import argparse
import multiprocessing
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter

import torch
from torch import Tensor
from torch.nn.functional import nll_loss, pad

from latticemrf.torch import GridCRFLayer

FORMS = [("mean_field", "table"), ("mean_field", "potts"), ("sum_product", "potts")]
SUBGRIDS = [(0, 0), (1, 1), (0, 1), (1, 0)]  # in the order of a sweep
STEPS = [(0, 1), (0, -1), (1, 0), (-1, 0)]
Subgrid = tuple[int, int]


def edge_weights(layer: GridCRFLayer, image: Tensor) -> list[Tensor]:
    """Return each pixel's weight in each direction."""
    spread, mean = torch.std_mean(image, dim=(2, 3), keepdim=True, correction=0)
    image = (image - mean) / spread
    squares = [image.diff(dim=axis).square().sum(dim=1, keepdim=True) for axis in (3, 2)]
    scale = torch.cat([each.flatten(1) for each in squares], dim=1).mean(dim=1)
    scale = scale[:, None, None, None] * layer.log_scale.exp()
    right, down = (
        layer.constant_weight + layer.contrast_weight * torch.exp(-each / scale) for each in squares
    )
    return [
        pad(right, (0, 1)),
        pad(right, (1, 0)),
        pad(down, (0, 0, 0, 1)),
        pad(down, (0, 0, 1, 0)),
    ]


def split(values: Tensor) -> dict[Subgrid, Tensor]:
    parts = torch.pixel_unshuffle(values, 2).unflatten(1, (-1, 4)).unbind(2)
    return {(y, x): parts[2 * y + x].contiguous() for y, x in SUBGRIDS}


def across(values: dict[Subgrid, Tensor], own: Subgrid, direction: int) -> Tensor:
    """Return the values of a subgrid's neighbours. Those off the grid are 0."""
    (down, y), (right, x) = (divmod(a + b, 2) for a, b in zip(own, STEPS[direction], strict=True))
    return pad(values[y, x], (-right, right, -down, down)) if down or right else values[y, x]


def plain_mean_field(layer: GridCRFLayer, scores: dict, weights: list[dict]) -> dict:
    q, beliefs = {own: scores[own].softmax(dim=1) for own in SUBGRIDS}, {}
    table = layer.compatibility
    for own in SUBGRIDS * layer.n_iter:
        support = weights[0][own] * across(q, own, 0)
        for direction in (1, 2, 3):
            support = torch.addcmul(support, weights[direction][own], across(q, own, direction))
        if table is not None:
            support = (-(table + table.T) / 2 @ support.flatten(2)).view_as(support)
        beliefs[own] = scores[own] + support
        q[own] = beliefs[own].softmax(dim=1)
    return beliefs


def plain_sum_product(layer: GridCRFLayer, scores: dict, weights: list[dict]) -> dict:
    sent = [{own: torch.zeros_like(scores[own]) for own in SUBGRIDS} for _ in STEPS]
    factors = [{own: torch.exp(-each[own]) for own in SUBGRIDS} for each in weights]

    def received(own: Subgrid) -> list[Tensor]:
        return [across(sent[direction ^ 1], own, direction) for direction in range(4)]

    for own in SUBGRIDS * layer.n_iter:
        messages = received(own)
        totals = sum(messages, scores[own])
        for direction, message in enumerate(messages):
            cavity, factor = (totals - message).softmax(dim=1), factors[direction][own]
            sent[direction][own] = torch.addcmul(factor, 1 - factor, cavity).log()
    return {own: sum(received(own), scores[own]) for own in SUBGRIDS}


def plain(layer: GridCRFLayer, logits: Tensor, image: Tensor) -> Tensor:
    infer = plain_mean_field if layer.method == "mean_field" else plain_sum_product
    beliefs = infer(layer, split(logits), [split(each) for each in edge_weights(layer, image)])
    joined = torch.stack([beliefs[own] for own in sorted(SUBGRIDS)], dim=2).flatten(1, 2)
    return torch.pixel_shuffle(joined, 2).log_softmax(dim=1)


def make_steps(options: argparse.Namespace, form: tuple[str, str], side: int) -> list[Callable]:
    """Return a training step of the layer, and one of the plain version."""
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    layer = GridCRFLayer(options.labels, method=form[0], pairwise=form[1], backend="numba")
    logits = torch.randn(options.batch, options.labels, side, side, requires_grad=True)
    image = torch.rand(options.batch, 3, side, side)
    labels = torch.randint(options.labels, (options.batch, side, side))

    def step(forward: Callable[[Tensor, Tensor], Tensor]) -> tuple[Tensor, ...]:
        loss = nll_loss(forward(logits, image), labels)
        return loss, *torch.autograd.grad(loss, (logits, *layer.parameters()))

    return [partial(step, layer), partial(step, partial(plain, layer))]


def peak_megabytes(options: argparse.Namespace, which: int) -> list[float]:
    def read(name: str) -> float:
        return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3

    peaks = []
    for form in FORMS:
        make_steps(options, form, 16)[which]()  # loads the code
        step = make_steps(options, form, options.side)[which]
        Path("/proc/self/clear_refs").write_text("5")  # resets this process's peak
        before = read("VmRSS")
        step()
        peaks.append(read("VmHWM") - before)
    return peaks


def best_milliseconds(steps: list[Callable], n_rounds: int = 6) -> list[float]:
    for ours, theirs in zip(steps[0](), steps[1](), strict=True):
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3 * theirs.abs().max().item())
    best = [float("inf")] * 2
    for which in (0, 0, 1, 1) * n_rounds:
        start = perf_counter()
        steps[which]()
        best[which] = min(best[which], 1e3 * (perf_counter() - start))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("batch", 1), ("labels", 21), ("side", 256), ("threads", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    if options.side % 2:
        parser.error("the plain version needs an even --side")
    os.environ["LATTICEMRF_NUM_THREADS"] = str(options.threads)
    times = [best_milliseconds(make_steps(options, form, options.side)) for form in FORMS]
    # Freed arrays then go back to the system at once, so the peak counts only what is in use.
    os.environ["MALLOC_MMAP_THRESHOLD_"] = "65536"
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        peaks = [pool.apply(peak_megabytes, (options, which)) for which in (0, 1)]
    print("| Method | Pairwise | Layer, ms | Plain, ms | Times faster | Layer, MB | Plain, MB |")
    print("|---|---|---|---|---|---|---|")
    for form, (ours, theirs), *megabytes in zip(FORMS, times, *peaks, strict=True):
        cells = *form, f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.1f}"
        print("|", " | ".join([*cells, *(f"{each:.0f}" for each in megabytes)]), "|")


if __name__ == "__main__":
    main()
