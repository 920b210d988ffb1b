"""Paint a photo in a few colours, superpixel by superpixel. A label cost chooses how many."""

import numpy as np
from matplotlib.figure import Figure
from skimage.data import coffee
from skimage.segmentation import mark_boundaries, slic

import latticemrf as lm

PICTURE = "superpixels.png"


def main() -> None:
    photo = coffee() / 255
    superpixels = slic(photo, 1500)
    palette = np.random.default_rng(0).choice(photo.reshape(-1, 3), 24)
    unary = np.stack([np.square(photo - colour).sum(axis=-1) for colour in palette], axis=-1)
    mrf = lm.GraphMRF.from_superpixels(unary, superpixels, lm.Potts(0.1), image=photo)

    panels = {"superpixels": mark_boundaries(photo, superpixels)}
    for cost in (0, 300):
        labels = lm.graph_cut(mrf, label_costs=cost).labels[superpixels]
        panels[f"a label costs {cost}: {len(np.unique(labels))} colours"] = palette[labels]
    figure = Figure(figsize=(12, 3), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(image)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(PICTURE)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
