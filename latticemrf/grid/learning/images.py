"""Read and check the features of images."""

from dataclasses import dataclass, replace
from typing import Any

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, Origin
from latticemrf.grid.learning.edge_features import contrast_features
from latticemrf.grid.neighbourhood import Neighbourhood

_LIST_HINT = "put a single image in a list"


@dataclass(frozen=True)
class Image:
    """Finite features on one device. They may share the caller's memory."""

    name: str
    origin: Origin
    pixels: Array  # (*sides, F)
    edges: tuple[Array, ...] | None  # one (..., G) per kind of edge

    @property
    def sides(self) -> tuple[int, ...]:
        return tuple(self.pixels.shape[:-1])

    @property
    def description(self) -> str:
        """Say what all of a model's images must have in common."""
        return describe(self.pixels.shape[-1], self.edges and self.edges[0].shape[-1])

    def hint(self, n_features: int) -> str:
        """Return a hint if the image seems to have its features on the first axis."""
        if self.pixels.shape[0] != n_features or self.pixels.shape[-1] == n_features:
            return ""
        return f". Its shape is {self.pixels.shape}, and features must come last"

    def with_edges(self, scales: Array | None, connectivity: int) -> "Image":
        """Add the default edge features, unless `scales` is None."""
        if scales is None:
            return self
        with arrays.device_of(self.pixels):
            scaled = self.pixels * arrays.beside(scales, self.pixels)
            return replace(self, edges=contrast_features(scaled, connectivity=connectivity))


def describe(n_pixel_features: int, n_edge_features: Any) -> str:
    return f"{n_pixel_features:,} pixel features and {n_edge_features or 'no'} edge features"


def is_batch(items: Any) -> bool:
    """Tell whether `items` is one array of numbers, and not a collection of them."""
    return hasattr(items, "ndim") and str(getattr(items, "dtype", "object")) != "object"


def as_list(items: Any, name: str, axes: str) -> list[Any]:
    """Return the items of a collection, or of a batch whose items have the given `axes`."""
    wanted = f"{name} must be a list with an item for each image, or an array of shape (B, {axes})"
    if is_batch(items) and items.ndim != axes.count(",") + 2:
        shape = tuple(items.shape)
        remedy = f"{_LIST_HINT}, or use list({name}) if each {name}[k] is one"
        raise ValueError(f"{wanted}, not one of shape {shape}: {remedy}")
    if isinstance(items, str | dict) or not hasattr(items, "__iter__"):
        raise TypeError(f"{wanted}, not {type(items).__name__}")
    return list(items)


def read_images(X: Any, connectivity: int) -> list[Image]:
    """Check every image, and that they have the same features."""
    items = as_list(X, "X", f"{Neighbourhood.of(connectivity).axis_names}, F")
    if isinstance(X, tuple) and [isinstance(item, tuple) for item in X] == [False, True]:
        raise ValueError(f"X is one tuple (pixel features, edge features): {_LIST_HINT}")
    images = [read_image(item, f"X[{index}]", connectivity) for index, item in enumerate(items)]
    for image in images:
        if image.description != images[0].description:
            raise ValueError(
                f"{image.name} has {image.description}, but X[0] has {images[0].description}"
                + image.hint(images[0].pixels.shape[0])
            )
    return images


def read_image(item: Any, name: str, connectivity: int) -> Image:
    """Check pixel features, or a tuple of them and edge features."""
    if isinstance(item, tuple) and len(item) != 2:
        raise ValueError(
            f"{name} must be an array or a tuple (pixel features, edge features), "
            f"not a tuple of {len(item)}"
        )
    given, edges = item if isinstance(item, tuple) else (item, None)
    pixels, origin = arrays.take_in(given, name)
    neighbourhood = Neighbourhood.of(connectivity)
    n_axes, axes = neighbourhood.n_axes, neighbourhood.axis_names
    if pixels.ndim not in (n_axes, n_axes + 1) or 0 in pixels.shape:
        raise ValueError(
            f"{name} must have shape ({axes}, F) or ({axes}), none of them 0, not {pixels.shape}: "
            "connectivity is 4 or 8 for images, and 6 or 26 for volumes"
        )
    with arrays.device_of(pixels):
        checks.require_finite(pixels, name)
        if edges is not None:
            edges = _read_edges(edges, f"{name}'s edge features", pixels, neighbourhood)
    return Image(name, origin, pixels if pixels.ndim > n_axes else pixels[..., None], edges)


def _read_edges(
    values: Any, name: str, pixels: Array, neighbourhood: Neighbourhood
) -> tuple[Array, ...]:
    directions, n_axes = neighbourhood.edge_names, neighbourhood.n_axes
    if not isinstance(values, tuple | list) or len(values) != len(directions):
        found = len(values) if isinstance(values, tuple | list) else type(values).__name__
        raise ValueError(
            f"{name} must be {len(directions)} arrays ({', '.join(directions)}) "
            f"for connectivity={neighbourhood.n_directions}, not {found}"
        )
    edges: list[Array] = []
    for kind, (direction, value) in enumerate(zip(directions, values, strict=True)):
        array_name = f"{name} ({direction})"
        given = arrays.beside(arrays.take_in(value, array_name)[0], pixels)
        array = given[..., None] if given.ndim == n_axes else given
        sides = neighbourhood.edge_shape(kind, pixels.shape[:n_axes])
        count = edges[0].shape[-1] if edges else max((1, *array.shape[n_axes : n_axes + 1]))
        if array.shape != (*sides, count):
            wanted = f"({', '.join(map(str, sides))}, {count if edges else 'G'})"
            raise ValueError(f"{array_name} must have shape {wanted}, not {given.shape}")
        checks.require_finite(given, array_name)
        edges.append(array)
    return tuple(edges)
