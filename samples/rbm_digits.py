"""Train an RBM on small digits, and draw its filters, reconstructions and samples."""

from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from latticemrf.boltzmann import RBM

N_SHOWN = 16
PICTURE = "rbm_digits.png"


def main() -> None:
    X = load_digits().data > 7
    shown, training = X[:N_SHOWN], X[N_SHOWN:]
    rbm = RBM(n_components=64, random_state=0).fit(training)
    rows = {
        "filters": rbm.components_[:N_SHOWN],
        "unseen digits": shown,
        "reconstructed": rbm.reconstruct(shown),
        "samples": rbm.sample(N_SHOWN, rng=0),
    }
    figure = Figure(figsize=(14, 4), layout="constrained")
    for line, (name, images) in zip(figure.subplots(len(rows), N_SHOWN), rows.items(), strict=True):
        line[0].set_ylabel(name, fontsize=8)
        for axes, image in zip(line, images, strict=True):
            axes.imshow(image.reshape(8, 8), cmap="gray_r")
            axes.set(xticks=[], yticks=[])
    figure.savefig(PICTURE)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
