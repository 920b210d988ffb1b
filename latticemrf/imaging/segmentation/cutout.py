"""A cut-out that takes corrections."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from latticemrf.backends.arrays import ArrayLike
from latticemrf.backends.public_calls import public, public_methods
from latticemrf.imaging.options import check_smoothness
from latticemrf.imaging.segmentation import inputs
from latticemrf.imaging.segmentation.cuts import Cutter
from latticemrf.imaging.segmentation.foreground import select_object
from latticemrf.imaging.segmentation.selection import Edit


@public_methods
class Cutout:
    """Cut an object out of a photo, and then correct it with dabs.

    A dab points at a mistake, which is a region R that is joined to the dab and has the other
    label. Only R changes. It is the minimum cut of::

        E(R) = sum_(p in R) (log P(c_p | keep) - log P(c_p | change) - nearness_p)
               + smoothness * (the length of the new outline, which counts less along edges)

    The P are Gaussian mixtures of the colours c, and nearness compares the geodesic distances to
    the dab and to what surely keeps its label. So a dab on pixels that already have its label
    changes nothing, though later corrections respect it.

    Parameters
    ----------
    photo : array_like of shape (H, W), (H, W, C), (D, H, W) or (D, H, W, C)
        An image or a volume, in any real dtype. The cut-out keeps what it needs of it.
    box, foreground, background : optional
        As for `extract_foreground`, whose result is then the first mask. Outside a box, only
        the marked pixels themselves can become the object.
    mask : array_like of shape (H, W) or (D, H, W), optional
        A first mask to take instead, such as a network's. The object is where it is True or a
        label other than 0, where a probability or a grey level is above a half, or where a score
        that can be negative is above 0. A box trims it.
    within : array_like of shape (H, W) or (D, H, W), optional
        Not 0 where pixels count, like `mask` in the other image jobs.
    spacing, data_range, smoothness, channel_axis, backend
        As for `extract_foreground`.

    See Also
    --------
    matte : Soft edges for a mask.

    References
    ----------
    Rother, Kolmogorov and Blake, "GrabCut: interactive foreground extraction using iterated graph
    cuts", ACM Transactions on Graphics 23(3), 2004.

    Bai and Sapiro, "A geodesic framework for fast interactive image and video segmentation and
    matting", ICCV 2007.

    Examples
    --------
    >>> import numpy as np
    >>> import latticemrf as lm
    >>> photo = np.random.default_rng(0).normal(0.3, 0.03, (60, 80, 3))
    >>> photo[20:40, 30:45, 0] += 0.4
    >>> photo[20:40, 45:60, 2] += 0.4
    >>> cutout = lm.Cutout(photo, box=(15, 25, 45, 65))
    >>> dab = np.zeros((60, 80), bool)
    >>> dab[28:32, 50:54] = True
    >>> int(cutout.mask.sum()), int(cutout.correct(background=dab).sum()), int(cutout.undo().sum())
    (600, 300, 600)
    """

    def __init__(
        self,
        photo: ArrayLike,
        *,
        box: ArrayLike | None = None,
        foreground: ArrayLike | None = None,
        background: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        within: ArrayLike | None = None,
        spacing: ArrayLike | None = None,
        data_range: ArrayLike | None = None,
        smoothness: float | None = None,
        channel_axis: int | None = -1,
        backend: str | None = None,
    ) -> None:
        layers = foreground, background, mask
        pixels, self._frame, self._origin = inputs.take_photo(
            photo, within, spacing, channel_axis, backend, layers, box, "within"
        )
        with self._frame.backend.activate():
            self._selection = select_object(
                pixels.copy() if pixels.dtype == np.uint8 else pixels,  # others are converted
                self._frame,
                Cutter(check_smoothness(smoothness), self._frame.backend),
                inputs.take_hints(self._frame, box, *layers),
                data_range,
            )
            self._selection.prepare()
        self._history: list[list[Edit]] = []
        self._lock = threading.RLock()

    @property
    @public
    def mask(self) -> ArrayLike:
        """A new bool array, True on the object, of the photo's kind."""
        with self._working():
            return self._origin.give_back(self._selection.mask.copy())

    @property
    def n_corrections(self) -> int:
        """How many corrections `undo` can take back."""
        with self._lock:
            return len(self._history)

    def correct(
        self, *, foreground: ArrayLike | None = None, background: ArrayLike | None = None
    ) -> ArrayLike:
        """Mark some pixels, and relabel the mistakes that they lie in.

        Parameters
        ----------
        foreground, background : array_like of shape (H, W) or (D, H, W), optional
            Masks of the new dabs or strokes. Their pixels keep that label until a later dab
            covers them.

        Returns
        -------
        bool array of shape (H, W) or (D, H, W)
            The new `mask`.

        Raises
        ------
        ValueError
            If no pixel is marked, a mask has another size, or a pixel is in both. The cut-out
            then stays as it was.
        """
        with self._working():
            strokes = inputs.take_both_strokes(foreground, background, self._frame)
            if not any(map(len, strokes)):
                raise ValueError(
                    f"the correction marks no pixel{self._frame.inside}: "
                    "give a dab as foreground or background"
                )
            self._history.append([])
            try:
                self._selection.correct(strokes, self._history[-1])
            except BaseException:  # Ctrl-C too
                self.undo()
                raise
            return self.mask

    def undo(self) -> ArrayLike:
        """Take back the last correction.

        Returns
        -------
        bool array of shape (H, W) or (D, H, W)
            The `mask` as it was before.

        Raises
        ------
        ValueError
            If there is no correction to take back.
        """
        with self._working():
            if not self._history:
                raise ValueError("there is no correction to undo")
            for edit in reversed(self._history.pop()):
                edit.undo()
            return self.mask

    @contextmanager
    def _working(self) -> Iterator[None]:
        """Work alone on the cut-out, on its device and its photo's stream."""
        self._origin.follow()
        with self._lock, self._frame.backend.activate():
            yield

    def __getstate__(self) -> dict[str, Any]:
        """Let `copy.deepcopy` and `pickle` work, which web frameworks apply to their state."""
        return {key: value for key, value in vars(self).items() if key != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def __repr__(self) -> str:
        return f"Cutout(shape={self._selection.mask.shape}, n_corrections={self.n_corrections})"
