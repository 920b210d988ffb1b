"""Features of the edges between pixels."""

from latticemrf.backends import arrays
from latticemrf.backends.arrays import ArrayLike
from latticemrf.backends.public_calls import public
from latticemrf.grid.contrast import contrast_weights
from latticemrf.grid.neighbourhood import Neighbourhood


@public
def contrast_features(image: ArrayLike, *, connectivity: int = 4) -> tuple[ArrayLike, ...]:
    """Return two features for each edge: a constant, and how alike its pixels are.

    They are ``(1, exp(-d**2 / mean(d**2))) / length``, where d is the Euclidean distance between
    the pixels' values and `length` is that between their centres.

    Parameters
    ----------
    image : array_like of shape (H, W) or (H, W, C)
        Any real dtype. A volume is ``(D, H, W)`` or ``(D, H, W, C)``.
    connectivity : {4, 8, 6, 26}
        The number of neighbours. 6 and 26 take a volume.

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
    neighbourhood = Neighbourhood.of(connectivity)
    n_axes, axes = neighbourhood.n_axes, neighbourhood.axis_names
    image, origin = arrays.take_in(image, "image")
    if image.ndim not in (n_axes, n_axes + 1):
        raise ValueError(f"image must have shape ({axes}) or ({axes}, C), not {image.shape}")
    xp, features = arrays.namespace(image), []
    with arrays.device_of(image):
        for kind, alike in enumerate(contrast_weights(image, connectivity=connectivity)):
            constant = xp.full_like(alike, 1 / neighbourhood.edge_length(kind))
            features.append(origin.give_back(xp.stack([constant, alike], axis=-1)))
    return tuple(features)
