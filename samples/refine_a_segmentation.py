"""Snap a coarse classifier's probabilities to a photo's edges with a dense CRF."""

import numpy as np
from PIL import Image
from skimage import color, data, transform
from sklearn.ensemble import RandomForestClassifier

import latticemrf as lm

PICTURE = "refine.jpg"
STRIDE = 25
# Rows and columns of some coarse cells of the table, the saucer, the cup and the coffee.
EXAMPLES = [
    [(1, 2), (6, 1), (14, 1), (1, 20), (4, 22), (9, 21), (14, 20), (15, 4), (2, 5), (13, 18)],
    [(8, 4), (11, 5), (13, 8), (14, 11), (6, 18), (9, 17), (6, 5), (12, 15), (12, 10), (11, 13)],
    [(1, 10), (2, 14), (4, 7), (4, 15), (2, 8), (8, 11), (9, 10), (7, 8), (8, 14), (2, 11)],
    [(5, 10), (6, 11), (5, 13), (4, 11), (5, 9), (6, 12)],
]


def coarse_probabilities(photo):
    """Stand in for a network, which also predicts on a coarse grid and then interpolates."""
    cells = color.rgb2lab(transform.downscale_local_mean(photo / 255, (STRIDE, STRIDE, 1)))
    rows, columns = np.indices(cells.shape[:2])
    features = np.dstack([cells, rows, np.hypot(rows - 7, columns - 11), abs(columns - 11)])
    examples = [features[cell] for group in EXAMPLES for cell in group]
    classes = [label for label, group in enumerate(EXAMPLES) for _ in group]
    forest = RandomForestClassifier(random_state=0).fit(examples, classes)
    coarse = forest.predict_proba(features.reshape(-1, features.shape[2]))
    return transform.resize(coarse.reshape(*rows.shape, -1), photo.shape[:2], mode="edge")


def main() -> None:
    photo = data.coffee()
    probabilities = coarse_probabilities(photo)
    before, after = probabilities.argmax(axis=2), lm.refine(probabilities, photo).labels

    palette = np.array([[40, 90, 200], [40, 190, 90], [255, 255, 255], [250, 200, 0]])
    panels = [photo, *(0.45 * photo + 0.55 * palette[labels] for labels in (before, after))]
    picture = Image.fromarray(np.hstack(panels).astype(np.uint8))
    picture.reduce(2).save(PICTURE, quality=88)
    print(f"Refining changed {np.mean(before != after):.1%} of the labels. Wrote {PICTURE}")


if __name__ == "__main__":
    main()
