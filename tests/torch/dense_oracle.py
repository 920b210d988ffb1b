"""The dense CRF layer in plain torch and float64. It imports nothing from the library.

The lattice is built as Adams, Baek and Davis do, in d + 1 coordinates that sum to 0, and is held
as dense matrices. Autograd differentiates it.
"""

import math

import torch


def lattice_kernel(features):
    """The symmetrically normalised filter between all pixels, for features ``(N, d)``."""
    n_pixels, d = features.shape
    basis = torch.zeros(d, d + 1, dtype=torch.float64)
    for k in range(d):
        basis[k, : k + 1], basis[k, k + 1] = 1, -(k + 1)
        basis[k] *= (d + 1) * math.sqrt(2 / 3 / ((k + 1) * (k + 2)))
    elevated = features @ basis

    nearest = (elevated.detach() / (d + 1)).round().long()
    rest = elevated.detach() - (d + 1) * nearest
    rank = rest.argsort(dim=1, descending=True, stable=True).argsort(dim=1)
    rank = rank + nearest.sum(dim=1, keepdim=True)
    origin, rank = (d + 1) * (nearest - rank // (d + 1)), rank % (d + 1)
    rest = (elevated - origin) / (d + 1)
    weights = torch.zeros(n_pixels, d + 2, dtype=torch.float64)
    weights = weights.scatter_add(1, d - rank, rest).scatter_add(1, d + 1 - rank, -rest)
    weights = torch.cat([1 + weights[:, :1] + weights[:, -1:], weights[:, 1:-1]], dim=1)

    keys = torch.stack([origin + c - (d + 1) * (rank > d - c) for c in range(d + 1)], dim=1)
    vertices, corners = keys.flatten(0, 1).unique(dim=0, return_inverse=True)
    splat = torch.zeros(n_pixels, len(vertices), dtype=torch.float64)
    splat = splat.scatter_add(1, corners.view(n_pixels, d + 1), weights).T
    blurred = splat
    for step in (d + 1) * torch.eye(d + 1, dtype=torch.long) - 1:
        ahead = (vertices[:, None] + step == vertices).all(dim=2).double()
        blurred = blurred + (ahead + ahead.T) @ blurred / 2
    gaussian = splat.T @ blurred
    root = gaussian.sum(dim=1).sqrt()
    return gaussian / root / root[:, None]


def plain_layer(parameters, logits, images, n_iter, spacing=1.0):
    """What the layer with these parameters returns, for logits of the images' size."""
    p = {name: value.double() for name, value in parameters.items()}
    sides = torch.meshgrid(*(torch.arange(side) for side in images.shape[2:]), indexing="ij")
    places = torch.stack(sides, dim=-1).flatten(0, -2).double() * torch.tensor(spacing)
    spatial = lattice_kernel((places / p["log_spatial_sigma"].exp()).flip(1))
    table, results = (p["compatibility"] + p["compatibility"].T) / 2, []
    for scores, image in zip(
        logits.double().flatten(2).mT, images.double().flatten(2).mT, strict=True
    ):
        colours = (image - image.mean(dim=0)) / image.std(dim=0, correction=0)
        features = [
            (places / p["log_bilateral_sigma"].exp()).flip(1),
            colours / p["log_intensity_sigma"].exp(),
        ]
        bilateral = lattice_kernel(torch.cat(features, dim=1))
        coupling = p["spatial_weight"] * spatial + p["bilateral_weight"] * bilateral
        logs = scores.log_softmax(dim=1)
        for _ in range(n_iter):
            logs = (scores - coupling @ logs.exp() @ table).log_softmax(dim=1)
        results.append(logs.T)
    return torch.stack(results).reshape(logits.shape)
