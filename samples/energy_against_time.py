"""Plot each solver's energy, and its bound if it has one, against time on a stereo problem."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from stereo import load, stereo_model

import latticemrf as lm

PICTURE = "energy_against_time.png"
# Each point is a whole call with this many iterations, so no clock runs through a callback.
LENGTHS: dict[Callable[..., Any], tuple[int, ...]] = {
    lm.minimize: (1, 2, 4, 8),
    lm.tree_reweighted: (1, 4, 16, 48),
    lm.graph_cut: (1, 2, 3),
    lm.max_product: (1, 4, 16, 64),
    lm.sum_product: (1, 4, 16, 32),
    lm.mean_field: (1, 4, 16, 64),
    lm.anneal: (4, 16, 64, 256),
    lm.gibbs: (4, 16, 64),
    lm.icm: (1, 4, 16),
}


def run(solve: Callable[..., Any], mrf: lm.GridMRF, length: int) -> tuple[float, float, float]:
    """Return the seconds, the energy and the bound, which is NaN if there is none."""
    options: dict[str, int] = {"max_iter": length, "tol": 0}
    if solve in (lm.anneal, lm.gibbs):
        options = {"n_sweeps": length, "rng": 0} | (
            {"burn_in": length} if solve is lm.gibbs else {}
        )
    start = perf_counter()
    result = solve(mrf, **options)
    seconds, bound = perf_counter() - start, getattr(result, "lower_bound", None)
    return seconds, mrf.energy(result.labels), np.nan if bound is None else bound


def main() -> None:
    mrf, curves = stereo_model(*load()[:2]), {}
    for solve, lengths in LENGTHS.items():
        run(solve, mrf, 1)  # compiles the kernels
        curves[solve.__name__] = np.array([run(solve, mrf, length) for length in lengths]).T
    least = min(energies.min() for _, energies, _ in curves.values())

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for name, (seconds, energies, bounds) in curves.items():
        (line,) = axes.plot(seconds, 100 * (energies / least - 1), "o-", label=name)
        axes.plot(seconds, 100 * (bounds / least - 1), "o--", color=line.get_color())
    axes.set_yscale("symlog", linthresh=0.1)
    axes.set(xscale="log", xlabel="seconds", ylabel="% above the least energy found")
    axes.set_title("Energies (solid) and lower bounds (dashed)")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center")
    figure.savefig(PICTURE)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
