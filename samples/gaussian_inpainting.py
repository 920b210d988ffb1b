"""Fill the holes in a photo with a Gaussian field, and show how sure each pixel is."""

import numpy as np
from matplotlib.figure import Figure
from skimage.data import camera

from latticemrf.graphs import GaussianMRF

PICTURE = "gaussian_inpainting.png"


def main() -> dict[str, float]:
    clean = camera()[60:316, 130:386] / 255
    observed = np.random.default_rng(0).random(clean.shape) < 0.3
    observed[170:215, 20:65] = observed[15:45, 190:240] = False
    damaged = np.where(observed, clean, np.nan)

    # In this field, a difference between neighbours has a variance of 1 / (2 * smoothness).
    smoothness = 1 / (2 * np.nanmean(np.diff(damaged) ** 2))
    posterior = GaussianMRF.lattice(clean.shape, smoothness=smoothness).condition(damaged)
    mean, deviations = posterior.mean(), np.sqrt(posterior.variances(rng=0))

    errors = abs(mean - clean)[~observed]
    scores = {
        "error": np.sqrt(np.mean(errors**2)),
        "expected error": np.sqrt(np.mean(deviations[~observed] ** 2)),
        "share within two deviations": np.mean(errors < 2 * deviations[~observed]),
        "deviation in a hole's centre": deviations[187:198, 37:48].mean(),
    }
    for name, score in scores.items():
        print(f"{name}: {score:.3f}")

    figure = Figure(figsize=(12, 3.1), layout="constrained")
    *grey, last = figure.subplots(1, 4, subplot_kw={"xticks": [], "yticks": []})
    panels = {"observed": damaged, "mean": mean, "one sample": posterior.sample(rng=0)}
    for axes, (title, image) in zip(grey, panels.items(), strict=True):
        axes.imshow(image, cmap="gray", vmin=0, vmax=1)
        axes.set(title=title, facecolor="steelblue")
    figure.colorbar(last.imshow(deviations, cmap="magma"))
    last.set_title("standard deviation")
    figure.savefig(PICTURE)
    print(f"Wrote {PICTURE}")
    return scores


if __name__ == "__main__":
    main()
