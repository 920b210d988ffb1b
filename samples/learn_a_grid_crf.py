"""Learn to label noisy maps, and try it on one that training never saw."""

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import LogisticRegression

from latticemrf.grid.learning import GridCRF

PICTURE = "learn_a_grid_crf.png"
COLOURS = np.array([[70, 110, 170], [90, 150, 90], [190, 170, 110]], np.uint8)


def noisy_map(height: int, width: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    labels = gaussian_filter(rng.normal(size=(3, height, width)), (0, 6, 6)).argmax(axis=0)
    photo = COLOURS[labels] + rng.normal(0, 55, (height, width, 3))
    return photo.clip(0, 255).astype(np.uint8), labels


def main() -> None:
    rng = np.random.default_rng(0)
    X, y = zip(*(noisy_map(*shape, rng) for shape in [(64, 64), (48, 96), (80, 60)]), strict=True)
    photo, truth = noisy_map(96, 128, rng)

    crf = GridCRF().fit(X, y)
    rows = np.vstack([image.reshape(-1, 3) for image in X])
    logistic = LogisticRegression().fit(rows / 255, np.concatenate([own.ravel() for own in y]))

    guesses = {
        "logistic regression": logistic.predict(photo.reshape(-1, 3) / 255).reshape(truth.shape),
        "GridCRF": crf.predict([photo])[0],
    }
    panels = {"held-out image": photo, "truth": COLOURS[truth]}
    for name, labels in guesses.items():
        panels[f"{name}: {np.mean(labels == truth):.1%}"] = COLOURS[labels]
    figure = Figure(figsize=(10, 2.2), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, 4), panels.items(), strict=True):
        axes.imshow(image, interpolation="nearest")
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(PICTURE)
    print(f"Wrote {PICTURE}:", ", ".join(list(panels)[2:]))


if __name__ == "__main__":
    main()
