"""Sample the Ising model across its phase transition, beside the exact magnetisation."""

import numpy as np
from matplotlib.figure import Figure

import latticemrf as lm

SIDE = 256
CRITICAL = 2 / np.log(1 + np.sqrt(2))
PICTURE = "ising_phase_transition.png"


def main() -> None:
    mrf = lm.GridMRF.ising((SIDE, SIDE), coupling=1.0, periodic=True)
    temperatures = CRITICAL * np.linspace(0.7, 1.3, 13)
    # An ordered start avoids the stripes that a quench below the transition can freeze in.
    states = [
        lm.sample(mrf, n_sweeps=2000, init=np.ones(mrf.shape), temperature=temperature, rng=0)
        for temperature in temperatures
    ]

    figure = Figure(figsize=(13, 3.4), layout="constrained")
    curve, *panels = figure.subplots(1, 4)
    fine = np.linspace(temperatures[0], temperatures[-1], 600)
    curve.plot(fine, np.maximum(1 - np.sinh(2 / fine) ** -4.0, 0) ** 0.125, label="infinite grid")
    curve.plot(temperatures, [abs(2 * state.mean() - 1) for state in states], "o", label="sampled")
    curve.set(xlabel="temperature", ylabel="magnetisation")
    curve.legend()
    for axes, index in zip(panels, (4, 6, 9), strict=True):
        axes.imshow(states[index], cmap="gray", vmin=0, vmax=1)
        axes.set(title=f"{temperatures[index] / CRITICAL:.2f} × critical", xticks=[], yticks=[])
    figure.savefig(PICTURE)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
