"""Features of the edges between pixels."""

from latticemrf.backends import arrays
from latticemrf.backends.arrays import ArrayLike
from latticemrf.grid.contrast import contrast_weights
from latticemrf.grid.neighbourhood import Neighbourhood


def contrast_features(image: ArrayLike, *, connectivity: int = 4) -> tuple[ArrayLike, ...]:
    """Return two features for each edge: a constant, and how alike its pixels are.

    They are ``(1, exp(-d**2 / mean(d**2))) / length``, where d is the Euclidean distance between
    the pixels' values and `length` is 1, or sqrt(2) on a diagonal.

    Parameters
    ----------
    image : array_like of shape (H, W) or (H, W, C)
        Any real dtype.
    connectivity : {4, 8}
        The number of neighbours.

    Returns
    -------
    tuple of float32 arrays
        One per direction, shaped as the `weights` of a `GridMRF` with a last axis of 2.

    Examples
    --------
    >>> from latticemrf.grid.learning import contrast_features
    >>> right, down = contrast_features([[0, 0, 2], [0, 0, 2]])
    >>> right[0].round(2)
    array([[1.  , 1.  ],
           [1.  , 0.03]], dtype=float32)
    """
    require_image_connectivity(connectivity)
    image, origin = arrays.take_in(image, "image")
    if image.ndim not in (2, 3):
        raise ValueError(f"image must have shape (H, W) or (H, W, C), not {image.shape}")
    xp, features = arrays.namespace(image), []
    with arrays.device_of(image):
        for kind, alike in enumerate(contrast_weights(image, connectivity=connectivity)):
            constant = xp.full_like(alike, 1 / Neighbourhood.of(connectivity).edge_length(kind))
            features.append(origin.give_back(xp.stack([constant, alike], axis=-1)))
    return tuple(features)


def require_image_connectivity(connectivity: int) -> None:
    if Neighbourhood.of(connectivity).n_axes > 2:
        raise ValueError(
            f"connectivity must be 4 or 8, not {connectivity}: GridCRF takes no volumes"
        )
