"""Store seven binary images in a Hopfield memory, and recall each from its upper half."""

import numpy as np
from matplotlib.figure import Figure
from skimage import color, data, transform

from latticemrf.boltzmann import Hopfield

SIDE = 64
PICTURE = "hopfield_recall.png"


def main() -> None:
    grey = [data.camera(), data.coins(), data.moon(), data.horse().astype(float)]
    grey += [color.rgb2gray(photo) for photo in (data.astronaut(), data.chelsea(), data.coffee())]
    small = np.array([transform.resize(image, (SIDE, SIDE)).ravel() for image in grey])
    X, missing = small > small.mean(axis=1, keepdims=True), np.arange(SIDE**2) >= SIDE**2 // 2
    print(f"The largest correlation of two images is {abs(np.triu(np.corrcoef(X), 1)).max():.2f}")
    rows = {"stored": X, "cue": np.where(missing, 0.5, X)}
    for algorithm in ("hebbian", "pseudo_likelihood"):
        rows[algorithm] = Hopfield(algorithm=algorithm).fit(X).complete(rows["cue"], missing)
        print(f"Wrong pixels with {algorithm}: {(rows[algorithm] != X).sum(axis=1)}")

    figure = Figure(figsize=(11, 6.5), layout="constrained")
    for line, (name, images) in zip(figure.subplots(len(rows), len(X)), rows.items(), strict=True):
        line[0].set_ylabel(name)
        for axes, image in zip(line, images, strict=True):
            axes.imshow(image.reshape(SIDE, SIDE), cmap="gray", vmin=0, vmax=1)
            axes.set(xticks=[], yticks=[])
    figure.savefig(PICTURE)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
