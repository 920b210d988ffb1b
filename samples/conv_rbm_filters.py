"""Learn filters from crops of band-passed photos, and draw them with their pooled maps."""

import numpy as np
from matplotlib.figure import Figure
from skimage import color, data, filters
from sklearn.feature_extraction.image import extract_patches_2d

from latticemrf.boltzmann import ConvRBM

N_FILTERS = 16
PICTURE = "conv_rbm_filters.png"


def main() -> None:
    greys = [data.camera(), *map(color.rgb2gray, (data.astronaut(), data.chelsea(), data.coffee()))]
    photos = [filters.difference_of_gaussians(grey, 0.7, 2) for grey in greys]
    crops = [extract_patches_2d(each, (24, 24), max_patches=200, random_state=0) for each in photos]
    model = ConvRBM(N_FILTERS, visible="gaussian", random_state=0).fit(np.concatenate(crops))
    maps = model.transform(photos[0][None])[0]

    figure = Figure(figsize=(14, 7.5), layout="constrained")
    pairs = figure.subplots(4, N_FILTERS // 2).reshape(2, 2, -1).transpose(0, 2, 1).reshape(-1, 2)
    for index, (above, below) in enumerate(pairs):
        above.imshow(model.components_[index, :, :, 0], cmap="gray")
        below.imshow(maps[..., index], cmap="gray_r", vmin=0, vmax=1)
        above.set_axis_off()
        below.set_axis_off()
    figure.savefig(PICTURE)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
