"""How the estimates reach an image's pixels, so that one code serves memory and lazy arrays."""

from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.grid.outliers import Reader


class Access(Reader):
    """Access to an image in memory. Lazy arrays override each method."""

    def namespace(self, image: Array) -> Any:
        return arrays.namespace(image)

    def pick(self, image: Array, index: tuple[Array, ...]) -> Array:
        """Return the pixels at `index`, which has an array in memory for each spatial axis."""
        return image[tuple(arrays.beside(places, image) for places in index)]

    def per_pixel(self, convert: Callable[[Array], Array], image: Array, dtype: DTypeLike) -> Array:
        """Apply a function that turns each pixel into one value."""
        return convert(image)

    def per_tile(
        self, total: Callable[[Array], Array], image: Array, tile_shape: tuple[int, ...]
    ) -> Array:
        """Apply a function that turns each tile of a cover into one integer."""
        return total(image)


IN_MEMORY = Access()
