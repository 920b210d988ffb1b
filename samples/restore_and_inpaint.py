"""Restore a noisy grey image and fill its holes, with a label for each grey level."""

import numpy as np
from matplotlib.figure import Figure
from skimage.data import camera
from skimage.metrics import peak_signal_noise_ratio

import latticemrf as lm

NOISE = 15
PICTURE = "restore_and_inpaint.png"


def main() -> None:
    clean = camera()[60:316:2, 130:386:2]
    noisy = np.clip(clean + np.random.default_rng(0).normal(0, NOISE, clean.shape), 0, 255)
    missing = np.zeros(clean.shape, bool)
    missing[20::30] = missing[21::30] = missing[90:110, 15:35] = True

    unary = (np.arange(256) - noisy[..., None]) ** 2 / (2 * NOISE**2)
    unary[missing] = 0  # every level is as likely, so the neighbours decide
    result = lm.minimize(lm.GridMRF(unary, lm.TruncatedLinear(0.04, limit=80)))
    print(f"Energy {result.energy:,.0f}, and none is below {result.lower_bound:,.0f}")

    figure = Figure(figsize=(11, 4), layout="constrained")
    panels = {"damaged": noisy * ~missing, "restored": result.labels}
    titled = {
        f"{name}: {peak_signal_noise_ratio(1.0 * clean, 1.0 * image, data_range=255):.1f} dB": image
        for name, image in panels.items()
    }
    for axes, (title, image) in zip(
        figure.subplots(1, 3), [*titled.items(), ("clean", clean)], strict=True
    ):
        axes.imshow(image, cmap="gray", vmin=0, vmax=255)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(PICTURE)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
