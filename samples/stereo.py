"""Estimate depth from a stereo pair, and say how far the answer can be from the best one."""

import numpy as np
from matplotlib.figure import Figure
from skimage.data import stereo_motorcycle
from skimage.transform import downscale_local_mean

import latticemrf as lm

SHRINK = 2
N_DISPARITIES = 64 // SHRINK
PICTURE = "stereo.png"


def stereo_model(left: np.ndarray, right: np.ndarray) -> lm.GridMRF:
    """Pay for a mismatch of colour or gradient, and for depth steps away from the image's edges."""
    features = [np.dstack([view, 3 * np.gradient(view, axis=1)]) for view in (left, right)]
    unary = np.full((*left.shape[:2], N_DISPARITIES), 8.0, np.float32)
    for disparity in range(N_DISPARITIES):
        shifted = features[1][:, : left.shape[1] - disparity]
        mismatch = np.abs(features[0][:, disparity:] - shifted).mean(axis=2)
        unary[:, disparity:, disparity] = np.minimum(mismatch, 20)
    weights = [0.3 + weight for weight in lm.contrast_weights(left)]
    return lm.GridMRF(unary, lm.TruncatedLinear(4.0, limit=4), weights=weights)


def load() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the left and right views and the true disparity, which is infinite if unknown."""
    left, right, truth = stereo_motorcycle()
    left, right = (
        downscale_local_mean(view[:, :-1], (SHRINK, SHRINK, 1)) for view in (left, right)
    )
    return left, right, truth[::SHRINK, :-1:SHRINK] / SHRINK


def main() -> None:
    left, right, truth = load()
    result = lm.minimize(stereo_model(left, right))
    known = np.isfinite(truth)
    close = np.mean(np.abs(result.labels - truth)[known] <= 1)
    print(f"Energy {result.energy:,.0f}, and none is below {result.lower_bound:,.0f}")
    print(f"{close:.1%} of pixels are within one step of the true disparity")

    figure = Figure(figsize=(13, 3.3), layout="constrained")
    panels = {"left view": left / 255, "minimize": result.labels, "truth": truth}
    for axes, (title, image) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(image, vmin=0, vmax=N_DISPARITIES if image.ndim == 2 else 1)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(PICTURE)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
