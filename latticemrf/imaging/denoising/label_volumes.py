"""Clean a volume of classes over six neighbours, in blocks that each hold few of them."""

import math
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.progress import progress_bar
from latticemrf.grid.neighbourhood import TWENTY_SIX_NEIGHBOURS
from latticemrf.imaging.denoising.contacts import Contacts
from latticemrf.imaging.denoising.methods import VOLUME_METHOD
from latticemrf.imaging.denoising.network import count_neighbours
from latticemrf.imaging.denoising.specks import measure_noise
from latticemrf.imaging.denoising.tiles import representative_tiles
from latticemrf.imaging.denoising.volumes import CLUMP_WEIGHT, predictive_smoothness, volume_model
from latticemrf.imaging.grey import LEFT_OUT
from latticemrf.imaging.windows import Window, widened, within

# Voxels times classes, at about 50 bytes each: in one block, and in all that choose the weight.
_BLOCK_COSTS, _SAMPLE_COSTS = 1 << 22, 1 << 21
_HALO, _LEAST_SIDE = 6, 12
# However many classes there are, a mistake seldom has more to choose from than this.
_MOST_CONFUSED = 8


class _Block(NamedTuple):
    """The voxels of `core` are judged on those of `seen`, where the `classes` have regions."""

    core: Window
    seen: Window
    classes: Array


def clean_volume(
    labels: Array, mask: Array | None, spacing: tuple[float, ...], progress: bool, backend: str
) -> Array:
    """Return each voxel's likeliest class. `mask` is on the device of `labels`."""
    xp = arrays.namespace(labels)
    counted = xp.ones(labels.shape, bool) if mask is None else mask
    n_alike = count_neighbours(labels, TWENTY_SIX_NEIGHBOURS, operator.eq, mask)
    # Ranked by how flat they are, the tiles do not depend on the classes' numbers.
    regions = representative_tiles(xp.where(counted, n_alike, np.uint16(LEFT_OUT))).regions
    tiles, usual = (np.stack([each[region] for region in regions]) for each in (labels, counted))
    noise, cleaned = measure_noise(tiles, usual), labels.copy()
    if not noise.rate:
        return cleaned
    n_others = min(len(np.unique(tiles[usual])) - 1, _MOST_CONFUSED)
    cost = np.float32(math.log((1 - noise.rate) * n_others / noise.rate))
    # As in an image, a class needs a voxel with two of its own around it, as a line's have.
    is_joined = n_alike >= 2

    def unary_of(block: _Block) -> Array:
        return _unary(labels[block.seen], counted[block.seen], block.classes, cost)

    def solve(block: _Block, smoothness: float, contacts: Contacts | None) -> Array:
        if not len(block.classes):
            return labels[block.core]
        unary, last = unary_of(block), len(block.classes) - 1
        table = contacts and contacts.table(arrays.to_host(block.classes), unary.shape[-1])
        mrf = volume_model(unary, smoothness, spacing, table)
        found = VOLUME_METHOD.labels(mrf, None, False, backend)[within(block.core, block.seen)]
        return xp.where(found > last, labels[block.core], block.classes[xp.minimum(found, last)])

    smoothness, contacts = CLUMP_WEIGHT, None
    if not noise.is_clumped:
        sample = _sample(labels, is_joined, regions)
        smoothness = predictive_smoothness(list(map(unary_of, sample)), spacing, progress, backend)
        contacts = Contacts.of([(solve(b, smoothness, None), counted[b.core]) for b in sample])

    whole = tuple(slice(0, side) for side in labels.shape)
    cover = list(_blocks(labels, is_joined, whole, _BLOCK_COSTS, _HALO))
    with progress_bar("denoising", len(cover), progress) as advance:
        for block in cover:
            cleaned[block.core] = solve(block, smoothness, contacts)
            advance()
    return cleaned


def _sample(labels: Array, is_joined: Array, regions: list[Window]) -> list[_Block]:
    """Return blocks of the regions, evenly picked, that have about `_SAMPLE_COSTS` in all."""
    parts = [block for at in regions for block in _blocks(labels, is_joined, at, _SAMPLE_COSTS, 0)]
    step = math.ceil(sum(_n_costs(labels, block) for block in parts) / _SAMPLE_COSTS)
    return parts[min(step, len(parts)) // 2 :: step]


def _unary(labels: Array, counted: Array, classes: Array, cost: np.float32) -> Array:
    """Charge `cost` for a change. One last label stands for all that are not among `classes`."""
    xp, is_own = arrays.namespace(labels), labels[..., None] == classes
    is_other = counted & ~np.isin(labels, classes)
    if len(classes) < 2 or bool(is_other.any()):
        is_own = xp.concatenate([is_own, is_other[..., None]], axis=-1)
    return (counted[..., None] & ~is_own) * cost


def _blocks(
    labels: Array, is_joined: Array, core: Window, most: int, halo: int
) -> Iterator[_Block]:
    """Halve a region until each part, with its halo, has at most so many costs."""
    seen = widened(core, halo)
    block = _Block(core, seen, arrays.namespace(labels).unique(labels[seen][is_joined[seen]]))
    axis = int(np.argmax(labels[core].shape))
    span, side = core[axis], labels[core].shape[axis]
    if _n_costs(labels, block) <= most or side < 2 * _LEAST_SIDE:
        yield block
        return
    for half in (
        slice(span.start, span.start + side // 2),
        slice(span.start + side // 2, span.stop),
    ):
        yield from _blocks(labels, is_joined, (*core[:axis], half, *core[axis + 1 :]), most, halo)


def _n_costs(labels: Array, block: _Block) -> int:
    return int(labels[block.seen].size) * (len(block.classes) + 1)
