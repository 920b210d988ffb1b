"""Cut a cup out of a photo from a box, and split a portrait into classes from strokes."""

import numpy as np
from PIL import Image
from skimage import data
from skimage.segmentation import mark_boundaries

import latticemrf as lm

PICTURE = "extract_foreground.png"


def main() -> None:
    photo = data.coffee()
    mask = lm.extract_foreground(photo, box=(10, 70, 395, 490))
    cut_out = np.where(mask[..., None], photo, np.uint8(255))

    camera = data.camera()[:400]
    seeds = np.zeros(camera.shape, np.uint8)
    seeds[30:34, 20:490] = seeds[30:150, 470:474] = seeds[30:130, 20:24] = 1
    seeds[90:390, 168:172] = seeds[250:254, 30:170] = 2
    seeds[260:390, 450:454] = seeds[370:374, 200:240] = 3
    labels = lm.segment(camera, seeds)
    outlined = mark_boundaries(camera, labels, mode="thick")
    outlined[seeds > 0] = np.eye(3)[seeds[seeds > 0] - 1]

    picture = Image.fromarray(np.hstack([photo, cut_out, (255 * outlined).astype(np.uint8)]))
    picture.reduce(2).quantize(128).save(PICTURE, optimize=True)
    print(f"The object covers {mask.mean():.0%} of the photo. Wrote {PICTURE}")


if __name__ == "__main__":
    main()
