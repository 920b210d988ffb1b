"""Test pictures, noise to spoil them with, and an exact graph cut to measure against."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage, sparse
from scipy.sparse import csgraph

WORDS = "Six mini jigs, i.e. quick ones; vexed by the wizard: why? It is 3.14 past five... "


def grey_text(font_size, shape=(128, 192), n_lines=30):
    page = Image.new("L", shape[::-1], 255)
    lines = [(WORDS * 3)[17 * line % len(WORDS) :] for line in range(n_lines)]
    font = ImageFont.load_default(font_size)
    ImageDraw.Draw(page).multiline_text((8, 8), "\n".join(lines), fill=0, font=font)
    return np.asarray(page)


def text(font_size, shape=(128, 192), n_lines=30):
    return grey_text(font_size, shape, n_lines) > 127


def shapes(height=96, width=128):
    rows, columns = np.mgrid[:height, :width]
    disc = np.hypot(rows / height - 0.45, (columns - 0.3 * width) / height) < 0.28
    return ~(disc | ((columns > 0.65 * width) & (rows > columns - 0.6 * width)))


def flip(clean, rate, seed=0):
    return clean ^ (np.random.default_rng(seed).random(clean.shape) < rate)


def gaussian(shape, sigma, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, shape)


def grain(shape, width, seed=0):
    """Return noise of variance 1 that is blurred over `width` pixels."""
    field = ndimage.gaussian_filter(gaussian(shape, 1, seed), width)
    return field / field.std()


def dust(shape, rate, side, seed=0):
    return ndimage.binary_dilation(flip(np.zeros(shape, bool), rate, seed), np.ones((side, side)))


def hairlines(side=200, seed=0):
    page, rng = Image.new("1", (side, side), 1), np.random.default_rng(seed)
    for ends in rng.integers(side, size=(6, 4)):
        ImageDraw.Draw(page).line(ends.tolist(), 0)
    ImageDraw.Draw(page).ellipse((0.2 * side, 0.3 * side, 0.9 * side, 0.8 * side), outline=0)
    return np.array(page)


def cells(n_classes, side=128, seed=0):
    """Return a class map of Voronoi cells."""
    centres = np.random.default_rng(seed).uniform(0, side, (2 * n_classes, 2, 1, 1))
    return np.square(np.indices((side, side)) - centres).sum(axis=1).argmin(axis=0) % n_classes


def relabel(labels, rate, seed=0):
    rng = np.random.default_rng(seed)
    return np.where(
        rng.random(labels.shape) < rate, rng.choice(labels.ravel(), labels.shape), labels
    )


def as_bytes(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def jpeg(values, quality):
    file = io.BytesIO()
    Image.fromarray(as_bytes(values)).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def wrong(image, clean):
    return int(np.count_nonzero(image != clean))


def fewest_wrong_by_a_peer(noisy, clean):
    """Try cuts, median filters and the removal of small components, knowing the clean picture."""
    tries = [graph_cut(noisy, weight) for weight in (0.27, 0.35, 0.55, 0.8, 1.2, 2.0)]
    tries += [ndimage.median_filter(noisy, size) for size in (3, 5)]
    for largest in (1, 4, 16, 64):
        kept = noisy
        for level in (True, False):
            parts, _ = ndimage.label(kept == level, np.ones((3, 3)))
            kept = kept ^ ((parts > 0) & (np.bincount(parts.ravel())[parts] <= largest))
        tries.append(kept)
    return min(wrong(found, clean) for found in tries)


def graph_cut(noisy, weight):
    """Minimise changed pixels + weight * unlike neighbours, by SciPy's maximum flow."""
    pixels, source, sink = np.arange(noisy.size).reshape(noisy.shape), noisy.size, noisy.size + 1
    first = np.concatenate([pixels[:, :-1].ravel(), pixels[:-1].ravel()])
    second = np.concatenate([pixels[:, 1:].ravel(), pixels[1:].ravel()])
    tails = np.concatenate([first, second, np.where(noisy, source, pixels).ravel()])
    heads = np.concatenate([second, first, np.where(noisy, pixels, sink).ravel()])
    sizes = np.repeat([round(100 * weight), 100], [2 * first.size, noisy.size])
    ends = (tails.astype(np.int32), heads.astype(np.int32))
    graph = sparse.csr_array((sizes.astype(np.int32), ends), shape=(sink + 1, sink + 1))
    residual = (graph - csgraph.maximum_flow(graph, source, sink).flow) > 0
    reached = csgraph.breadth_first_order(residual, source, return_predecessors=False)
    return np.isin(pixels, reached)


def solids(shape=(28, 32, 36)):
    """A volume of classes: a ball, a box, and a thin tube that crosses every plane as a dot."""
    z, y, x = np.indices(shape)
    classes = np.zeros(shape, np.uint8)
    classes[(z - 10) ** 2 + (y - 11) ** 2 + (x - 12) ** 2 < 64] = 1
    classes[16:25, 18:29, 5:18] = 2
    classes[(y - 5 - 0.7 * z) ** 2 + (x - 32 + 0.3 * z) ** 2 < 4] = 3
    return classes


def flipped_voxels(clean, rate):
    return clean ^ (np.random.default_rng(0).random(clean.shape) < rate)
