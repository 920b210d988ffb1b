"""Check the `extra_kernels` of `refine`: Gaussians of any features, of the place, or of both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array
from latticemrf.imaging import masks
from latticemrf.imaging.refinement.inputs import axis_last
from latticemrf.imaging.refinement.options import check_sigmas, check_weight, spatial_sigmas
from latticemrf.imaging.refinement.permutohedral import MAX_CHANNELS

_KEYS = ("weight", "features", "feature_sigma", "spatial_sigma")
# In widths. Further out, float32 cannot tell features apart that are one width from each other.
_FARTHEST = 2.0**24
_LEAST_SIGMA = 1e-30  # features come in any unit


@dataclass(frozen=True)
class ExtraKernel:
    """A checked kernel. Its features keep the caller's dtype and device, with channels last."""

    name: str
    weight: float
    spatial_sigmas: list[float]  # in the lattice's order, or empty if the place does not count
    features: Array | None
    feature_sigmas: list[float]

    @property
    def sigmas(self) -> list[float]:
        """The lattice's widths, for features in the units of `guide`."""
        return self.spatial_sigmas + [1.0] * len(self.feature_sigmas)

    def guide(self, mask: Array | None) -> Array | None:
        """Return the features in units of their widths, as contiguous float32."""
        if self.features is None:
            return None
        xp = arrays.namespace(self.features)
        with arrays.device_of(self.features):
            mask = None if mask is None else arrays.beside(mask, self.features)
            masks.require_finite_inside(self.features, f"{self.name}['features']", mask)
            scaled = masks.fill_left_out(self.features, mask, 0) / xp.asarray(
                np.array(self.feature_sigmas)
            )
            rule = "subtract the features' mean, or widen feature_sigma"
            name = f"{self.name}['features'] / feature_sigma"
            checks.refuse_where(abs(scaled) > _FARTHEST, scaled, name, rule)
            return xp.ascontiguousarray(scaled, np.float32)


def check_extra_kernels(
    kernels: Sequence[Mapping[str, Any]],
    shape: tuple[int, ...],
    n_axes: int,
    spacing: tuple[float, ...] | None,
    channel_axis: int | None,
) -> list[ExtraKernel]:
    """Return the kernels whose weight is not 0. `shape` is that of the pixels, with any batch."""
    if not isinstance(kernels, list | tuple) or not all(isinstance(k, Mapping) for k in kernels):
        raise TypeError(f"extra_kernels must be a list of dicts, whose keys are among {_KEYS}")
    checked = []
    for index, kernel in enumerate(kernels):
        name = f"extra_kernels[{index}]"
        given = _given_options(kernel, name)
        weight = check_weight(given["weight"], f"{name}['weight']")
        places, features, widths = [], None, []
        if "spatial_sigma" in given:
            sigma = given["spatial_sigma"]
            places = spatial_sigmas(sigma, f"{name}['spatial_sigma']", n_axes, spacing)
        if "features" in given:
            features = _features(given["features"], f"{name}['features']", shape, channel_axis)
            sigma, count = given["feature_sigma"], features.shape[-1]
            widths = check_sigmas(sigma, f"{name}['feature_sigma']", count, "channel", _LEAST_SIGMA)
        if weight:
            checked.append(ExtraKernel(name, weight, places, features, widths))
    return checked


def _given_options(kernel: Mapping[str, Any], name: str) -> dict[str, Any]:
    if unknown := [key for key in kernel if key not in _KEYS]:
        raise ValueError(f"{name} has the key {unknown[0]!r}, which is none of {_KEYS}")
    given = {key: value for key, value in kernel.items() if value is not None}
    if "weight" not in given:
        raise ValueError(f"{name} needs a 'weight'")
    if "features" not in given and "spatial_sigma" not in given:
        raise ValueError(f"{name} needs 'features', a 'spatial_sigma', or both")
    if ("features" in given) != ("feature_sigma" in given):
        raise ValueError(
            f"{name} needs 'features' and 'feature_sigma' together. The width is 1 for features "
            "that are already divided by it"
        )
    return given


def _features(value: Any, name: str, shape: tuple[int, ...], channel_axis: int | None) -> Array:
    features, axis = masks.take_image(value, name)[0], -1 if channel_axis is None else channel_axis
    view = axis_last(features, axis if features.ndim == len(shape) + 1 else None)
    if view.shape[:-1] != shape or not 0 < view.shape[-1] <= MAX_CHANNELS:
        raise ValueError(
            f"{name} must have shape {shape}, alone or with 1 to {MAX_CHANNELS} channels on axis "
            f"{axis}, not {features.shape}"
        )
    return view
