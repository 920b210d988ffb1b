"""Stack focus, remove passers-by, and stitch two exposures, on stacks made from known photos."""

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from skimage import data

import latticemrf as lm

PICTURE = "photomontage.png"


def stack_focus() -> tuple[list[np.ndarray], lm.Montage]:
    """Each photo is sharp in a third of its width."""
    scene = data.chelsea()[20:260, 60:420]
    photos = [gaussian_filter(scene, 5, axes=(0, 1)) for _ in range(3)]
    for k, photo in enumerate(photos):
        photo[:, 120 * k : 120 * (k + 1)] = scene[:, 120 * k : 120 * (k + 1)]
    return photos, lm.photomontage(photos, objective="sharpest")


def remove_passers_by() -> tuple[list[np.ndarray], lm.Montage]:
    """Three horses cross a launch site, and one of them is in every photo."""
    scene, horse = data.rocket()[::2, ::2], ~data.horse()[::3, ::3]
    photos = [scene.copy() for _ in range(3)]
    rows, columns = np.nonzero(horse)
    coats = (230, 220, 200), (20, 15, 10), (170, 100, 50)
    for k, photo in enumerate(photos):
        photo[rows + 100, columns + 90 * k] = coats[k]
    return photos, lm.photomontage(photos, objective="median")


def stitch() -> tuple[list[np.ndarray], lm.Montage]:
    """Two overlapping views, of which the second is darker."""
    scene = data.coffee()[::2, ::2] / 255
    masks = np.ones((2, *scene.shape[:2]), bool)
    masks[0, :, 200:] = masks[1, :, :100] = False
    photos = [scene * masks[0, ..., None], 0.7 * scene * masks[1, ..., None]]
    return photos, lm.photomontage(photos, masks=masks, blend=True)


def main() -> None:
    jobs = {'"sharpest"': stack_focus, '"median"': remove_passers_by, "masks, blend": stitch}
    figure = Figure(figsize=(9, 5.3), layout="constrained")
    for row, (name, job) in zip(figure.subplots(3, 4), jobs.items(), strict=True):
        photos, montage = job()
        print(f"{name}: energy {montage.energy:,.1f} on {montage.backend}")
        panels = {
            "first photo": photos[0],
            "last photo": photos[-1],
            "labels": montage.labels,
            name: montage.image,
        }
        for axes, (title, image) in zip(row, panels.items(), strict=True):
            axes.imshow(image)
            axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(PICTURE)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
