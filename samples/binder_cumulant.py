"""Find the Ising model's critical point where the Binder cumulants of three sizes cross."""

import numpy as np
from matplotlib.figure import Figure

import latticemrf as lm

SIDES = (8, 16, 32)
CRITICAL = 2 / np.log(1 + np.sqrt(2))
# The cumulant of a large square torus at the critical point.
CROSSING = 0.6107
PICTURE = "binder_cumulant.png"


def main() -> None:
    temperatures = CRITICAL * np.linspace(0.96, 1.04, 7)
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for side in SIDES:
        mrf = lm.GridMRF.ising((side, side), coupling=1.0, periodic=True)
        run = lm.simulate(mrf, n_sweeps=20_000, method="cluster", temperature=temperatures, rng=0)
        magnetisation = 2 * run.label_counts[..., 1] / side**2 - 1
        second, fourth = (np.mean(magnetisation**power, axis=-1) for power in (2, 4))
        cumulants = 1 - fourth / (3 * second**2)
        axes.plot(temperatures, cumulants, "o-", label=f"{side}×{side}")
        print(
            f"{side}x{side} at the critical point: cumulant {cumulants[3]:.3f}, "
            f"autocorrelation time {run.autocorrelation_time[3]:.1f} sweeps"
        )
    axes.axhline(CROSSING, color="grey", linestyle=":", label=f"{CROSSING}")
    axes.axvline(CRITICAL, color="grey", linestyle="--", label="Onsager's temperature")
    axes.set(xlabel="temperature", ylabel="Binder cumulant")
    axes.legend()
    figure.savefig(PICTURE)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
