"""The geometry of a grid's edges."""

from latticemrf.backends.arrays import Array, namespace
from latticemrf.backends.layout import STEPS

EDGE_NAMES = ("right", "down", "down_right", "down_left")


def edge_shape(kind: int, height: int, width: int, periodic: bool) -> tuple[int, int]:
    """Return the shape of an array with one value for each edge of a kind."""
    dy, dx = STEPS[2 * kind]
    return (height, width) if periodic else (height - dy, width - abs(dx))


def leaving_pixels(kind: int, periodic: bool) -> tuple[slice, slice]:
    """Return the rows and the columns of the pixels that the edges of a kind leave."""
    dy, dx = (0, 0) if periodic else STEPS[2 * kind]
    return _with_neighbour(dy), _with_neighbour(dx)


def edge_ends(image: Array, kind: int, periodic: bool) -> tuple[Array, Array]:
    """Return the values of `image`, ``(..., H, W)``, that each edge leaves and enters."""
    dy, dx = STEPS[2 * kind]
    if periodic:
        return image, namespace(image).roll(image, (-dy, -dx), axis=(-2, -1))
    entered = image[..., _with_neighbour(-dy), _with_neighbour(-dx)]
    return image[(..., *leaving_pixels(kind, periodic))], entered


def require_even_sides(height: int, width: int) -> None:
    """Raise unless a torus of this size can be coloured as a checkerboard."""
    if height % 2 or width % 2:
        raise ValueError(f"a periodic grid needs even sides, not {height}×{width}")


def _with_neighbour(step: int) -> slice:
    return slice(1 if step < 0 else None, -1 if step > 0 else None)
