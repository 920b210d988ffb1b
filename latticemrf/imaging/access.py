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

    def pick(self, image: Array, index: Array) -> Array:
        """Return the pixels whose places in raster order are in the host array `index`."""
        index = arrays.beside(index, image)
        return image[index // image.shape[1], index % image.shape[1]]

    def per_pixel(self, convert: Callable[[Array], Array], image: Array, dtype: DTypeLike) -> Array:
        """Apply a function that turns each pixel into one value."""
        return convert(image)

    def per_tile(
        self, total: Callable[[Array], Array], image: Array, tile_shape: tuple[int, int]
    ) -> Array:
        """Apply a function that turns each tile of a cover into one integer."""
        return total(image)


IN_MEMORY = Access()
