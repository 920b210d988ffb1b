"""Find the ink with the network, and place its outline on the scan's edges with a cut."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.progress import progress_bar
from latticemrf.backends.selection import Backend
from latticemrf.grid.graph_cut.solver import graph_cut
from latticemrf.grid.model import GridMRF
from latticemrf.grid.pairwise import Potts
from latticemrf.imaging.binarizing.borders import fill_with_paper, page_within_border
from latticemrf.imaging.binarizing.edges import SURELY_PAPER, outline_weights
from latticemrf.imaging.binarizing.network import ARCHITECTURE, inputs_of
from latticemrf.imaging.binarizing.page import Page, has_light_writing, paper_level, smoothed
from latticemrf.imaging.binarizing.panels import read_panels
from latticemrf.imaging.network.solver import UNet
from latticemrf.imaging.resizing import resize_plane

_SMOOTHNESS = 8.0
# Darkness below this share of the writing's depth is blank paper, unless it is in a shadow.
_BLANK, _DIMMEST_PAPER = 0.07, 0.8
# A softer page is solved at half its size. Soft marks that are paler than this depth are stains.
_LEAST_SHARPNESS, _LEAST_SOFT_DEPTH, _LEAST_SIDE = 0.22, 0.25, 48


def find_paper(grey: Array, mask: Array | None, backend: Backend, progress: bool) -> Array:
    """Return True for paper. `grey` is float32 with white at 1, and is overwritten."""
    if (inside := page_within_border(grey)) is not None and (mask is None or inside[mask].any()):
        mask = inside if mask is None else mask & inside
    if mask is not None:
        fill_with_paper(grey, mask)
    if has_light_writing(smooth := smoothed(grey)):
        grey, smooth = np.maximum(1 - grey, 0), np.maximum(1 - smooth, 0)
    grey /= paper_level(smooth) or 1
    del smooth
    page = _halved_until_crisp(Page.of(np.minimum(grey, 4, out=grey)))

    log_odds = _log_odds(page, backend, progress)
    if page.grey.shape == grey.shape:
        paper = _cut(log_odds, grey, backend)
    else:
        paper = _enlarged(log_odds, grey.shape) <= 0
    read_panels(grey, paper)
    return paper if mask is None else paper | ~mask


def _cut(log_odds: Array, grey: Array, backend: Backend) -> Array:
    unary = backend.xp.zeros((*grey.shape, 2), np.float32)
    unary[..., 0] = log_odds
    weights = outline_weights(grey, log_odds)
    mrf = GridMRF(unary, Potts(_SMOOTHNESS), weights=weights)
    return graph_cut(mrf, backend=backend.name).labels == 0


def _enlarged(plane: Array, shape: tuple[int, ...]) -> Array:
    """Undo some halvings, each of which rounded the sides up."""
    zoom = 1 << round(np.log2(shape[0] / len(plane)))
    return resize_plane(plane, shape, "bicubic", (shape[0] / zoom, shape[1] / zoom))


def _halved(plane: Array) -> Array:
    even = np.pad(plane, [(0, side % 2) for side in plane.shape], "edge")
    return (even[::2, ::2] + even[::2, 1::2] + even[1::2, ::2] + even[1::2, 1::2]) / 4


def _halved_until_crisp(page: Page) -> Page:
    while (
        page.usual_sharpness < _LEAST_SHARPNESS
        and page.depth > _LEAST_SOFT_DEPTH
        and min(page.grey.shape) >= _LEAST_SIDE
    ):
        page = Page.of(_halved(page.grey))
    return page


def _log_odds(page: Page, backend: Backend, progress: bool) -> Array:
    """Return the log odds that each pixel is ink."""
    inputs, log_odds = inputs_of(page), backend.xp.empty(page.grey.shape, np.float32)
    cover = list(ARCHITECTURE.blocks(log_odds.shape))
    with progress_bar("binarize", len(cover), progress) as advance:
        network = UNet(ARCHITECTURE, backend)
        for core, seen, inner in cover:
            # The network was trained on sides that are multiples of its stride.
            padding = [(0, -side % ARCHITECTURE.stride) for side in log_odds[seen].shape]
            planes = [
                each if isinstance(each, float) else np.pad(each[seen], padding, "symmetric")
                for each in inputs
            ]
            height, width = log_odds[seen].shape
            log_odds[core] = network.outputs(planes)[:height, :width, 0][inner]
            advance()
    # What is as bright as the paper around it is no ink, whatever lies near.
    is_blank = page.grey > np.maximum(
        page.ground_per_pixel * np.float32(1 - _BLANK * page.depth), _DIMMEST_PAPER
    )
    np.copyto(log_odds, SURELY_PAPER, where=is_blank & (log_odds > SURELY_PAPER))
    return log_odds
