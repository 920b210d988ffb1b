"""Binarize a badly lit page, beside Otsu's global threshold."""

from matplotlib.figure import Figure
from skimage.data import page
from skimage.filters import threshold_otsu

import latticemrf as lm

PICTURE = "binarize_a_scan.png"


def main() -> None:
    scan = page()
    panels = {"scan": scan, "Otsu": scan > threshold_otsu(scan), "binarize": lm.binarize(scan)}
    figure = Figure(figsize=(12, 2.4), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(image, cmap="gray")
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(PICTURE)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
