"""Give an object soft edges."""

from latticemrf.backends import checks
from latticemrf.backends.arrays import ArrayLike
from latticemrf.backends.progress import progress_bar
from latticemrf.backends.public_calls import public
from latticemrf.imaging.grey import channels_last
from latticemrf.imaging.matting import inputs
from latticemrf.imaging.matting.foreground import unmix
from latticemrf.imaging.matting.from_mask import matte_mask
from latticemrf.imaging.matting.from_trimap import matte_trimap
from latticemrf.imaging.matting.photo import Photo
from latticemrf.imaging.value_range import check_data_range


@public
def matte(
    photo: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    trimap: ArrayLike | None = None,
    return_foreground: bool = False,
    data_range: ArrayLike | None = None,
    channel_axis: int | None = -1,
    progress: bool = False,
    backend: str | None = None,
) -> ArrayLike:
    """Find how much of each pixel an object covers, so that hair, fur and blur stay soft.

    Each colour is a mix ``I = a F + (1 - a) B``. On a band of unknown pixels, alpha minimises::

        E(a) = a' L a + sum_p w_p (a_p - t_p)^2
        L_pq = sum_k [p = q] - (1 + (I_p - mu_k)' (Sigma_k + eps / 9)^-1 (I_q - mu_k)) / 9

    The sum is over the 3×3 windows k that hold p and q, with mean colour mu and covariance Sigma,
    and eps is 1e-7. With a trimap, w is 0. With a mask, the band covers the outline and the mixed
    colours that join it, and the prior t comes from the mask and from the pure colours nearby.

    Parameters
    ----------
    photo : array_like of shape (H, W) or (H, W, C)
        Grey or RGB, finite, in any real dtype. A second or fourth channel is alpha, and the photo
        is then judged as it looks on white.
    mask : array_like of shape (H, W), optional
        True on the object. Its outline may be up to 3 pixels off. Probabilities and shades of grey
        are split at half, and every label but 0 is the object.
    trimap : array_like of shape (H, W), optional
        In place of `mask`: 0 on sure background, 1 or 255 on the sure object, and about half of
        that where alpha is unknown.
    return_foreground : bool
        Whether to return the object's own colours too.
    data_range : float or (float, float), optional
        White, or black and white. Alpha ignores differences beyond them. The default is found from
        the photo, without its outliers.
    channel_axis : int or None
        The axis of the channels, if `photo` has three axes.
    progress : bool
        Whether to draw a progress bar.
    backend : {"cuda", "numba", "numpy"}, optional
        By default the job runs where the photo is. The CPU's two backends are alike, and compile
        nothing.

    Returns
    -------
    alpha : float32 array of shape (H, W)
        From 0 to 1. It is the same kind of array as `photo`.
    foreground : array of the shape and dtype of `photo`
        Only with `return_foreground`. It is F where alpha is between 0 and 1, and the photo
        elsewhere. A photo's own alpha channel is copied.

    Raises
    ------
    ValueError
        If not just one of `mask` and `trimap` is given, it has another size than the photo, or a
        trimap has unknown pixels but no sure object or no sure background.

    See Also
    --------
    extract_foreground : Finds a mask from a box or strokes.

    References
    ----------
    Levin, Lischinski and Weiss, "A closed-form solution to natural image matting", IEEE
    Transactions on Pattern Analysis and Machine Intelligence 30(2), 2008.

    Examples
    --------
    >>> import numpy as np
    >>> import latticemrf as lm
    >>> truth = np.tile(np.clip((np.arange(60) - 28) / 4, 0, 1), (20, 1))[..., None]
    >>> photo = truth * [0.9, 0.6, 0.1] + (1 - truth) * [0.1, 0.3, 0.8]
    >>> mask = np.tile(np.arange(60) >= 32, (20, 1))  # two pixels off
    >>> alpha, foreground = lm.matte(photo, mask, return_foreground=True)
    >>> alpha[10, 28:33].round(2)
    array([0.  , 0.25, 0.5 , 0.75, 1.  ], dtype=float32)
    >>> foreground[10, 30].round(1)
    array([0.9, 0.6, 0.1])
    """
    if (mask is None) == (trimap is None):
        raise ValueError(f"give mask or trimap{'' if mask is None else ', not both'}")
    return_foreground = checks.flag(return_foreground, "return_foreground")
    progress, given_range = checks.flag(progress, "progress"), check_data_range(data_range)
    image, origin, chosen = inputs.take_photo(photo, channel_axis, backend)
    pixels = channels_last(image, "photo", channel_axis)
    with (
        chosen.activate(),
        progress_bar("matte", 1 + return_foreground, progress) as advance,
    ):
        scaled = Photo.of(pixels, given_range)
        if trimap is None:
            alpha = matte_mask(scaled, inputs.take_object(mask, pixels))
        else:
            alpha = matte_trimap(scaled, *inputs.take_trimap(trimap, pixels))
        advance()
        if not return_foreground:
            return origin.give_back(alpha)
        foreground = image.astype(image.dtype.newbyteorder("="), order="C")
        colours = channels_last(foreground, "photo", channel_axis)[..., : scaled.pixels.shape[2]]
        unmix(scaled, alpha, colours)
        advance()
        return origin.give_back(alpha), origin.give_back(foreground)
