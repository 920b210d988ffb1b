"""Time `DenseCRFLayer`, forward and backward, against one forward pass of pydensecrf2.

    python samples/benchmarks/dense_layer.py [--repeats 7]

Both run five iterations on 21×256×256 with the same kernels, and build their lattices each time.
The layer's time includes a loss, and the gradients of the logits and of every parameter. The peer
is given its costs and its features ready.
"""

import argparse
from functools import partial
from typing import Any

import numpy as np
import torch
from dense_crf import SETTINGS, network_output, seconds
from pydensecrf import densecrf
from skimage import data

from latticemrf.torch import DenseCRFLayer


def kernels_of(layer: DenseCRFLayer, photo: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Return the features and the weight of each of the layer's kernels."""
    values = {name: value.numpy() for name, value in layer.state_dict().items()}
    places, pixels = np.indices(photo.shape[:2])[::-1].reshape(2, -1), photo.reshape(-1, 3)
    colours = (pixels - pixels.mean(axis=0)) / pixels.std(axis=0)
    colours /= np.exp(values["log_intensity_sigma"])
    features = {
        "spatial": places / np.exp(values["log_spatial_sigma"]),
        "bilateral": np.vstack([places / np.exp(values["log_bilateral_sigma"]), colours.T]),
    }
    return [
        (np.ascontiguousarray(each, np.float32), float(values[f"{name}_weight"]))
        for name, each in features.items()
    ]


def peer(costs: np.ndarray, kernels: list[tuple[np.ndarray, float]]) -> Any:
    crf = densecrf.DenseCRF(costs.shape[1], len(costs))
    crf.setUnaryEnergy(costs)
    for features, weight in kernels:
        crf.addPairwiseEnergy(features, compat=weight)
    return crf.inference(5)


def step(layer: DenseCRFLayer, logits: torch.Tensor, image: torch.Tensor) -> None:
    targets = torch.zeros(image[:, 0].shape, dtype=torch.long)
    torch.nn.functional.nll_loss(layer(logits, image), targets).backward()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    repeats = parser.parse_args().repeats
    photo = data.coffee()[60:316, 170:426]
    costs = np.ascontiguousarray(-np.log(network_output(256, 256, 21).reshape(-1, 21).T))
    logits = torch.tensor(-costs).reshape(1, 21, 256, 256).requires_grad_()
    image = torch.tensor(photo).permute(2, 0, 1)[None]
    layers = {
        "pydensecrf's": DenseCRFLayer(21, intensity_sigma=13 / photo.std((0, 1)), **SETTINGS),
        "The layer's first": DenseCRFLayer(21),
    }
    print("| Kernels | pydensecrf2, ms | Forward | Forward and backward | Ratio | Equal labels |")
    print("|---|---|---|---|---|---|")
    for name, layer in layers.items():
        theirs = partial(peer, costs, kernels_of(layer, photo))
        runs = theirs, partial(layer, logits, image), partial(step, layer, logits, image)
        equal = np.mean(np.argmax(theirs(), axis=0) == runs[1]().argmax(dim=1).numpy().ravel())
        runs[2]()
        times = 1000 * np.median([[seconds(run) for run in runs] for _ in range(repeats)], axis=0)
        cells = " | ".join(f"{each:.0f}" for each in times)
        print(f"| {name} | {cells} | {times[2] / times[0]:.1f} | {equal:.3%} |")


if __name__ == "__main__":
    main()
