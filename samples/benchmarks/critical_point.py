"""Measure cluster sweeps and recording, each as a ratio within one run, with the code compiled.

pip install ".[peers]"
python samples/benchmarks/critical_point.py [mcising] [recording] [samples]
"""

import sys
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from time import perf_counter

import numpy as np
from sweeps import race

import latticemrf as lm

CRITICAL = 2 / np.log(1 + np.sqrt(2))
METHODS = ("heat_bath", "cluster")


def ising(side: int) -> lm.GridMRF:
    return lm.GridMRF.ising((side, side), periodic=True)


def against_mcising() -> None:
    if find_spec("mcising") is None:
        print('mcising is not installed, so its rows are left out: pip install ".[peers]"')
        return
    from mcising._core import IsingSimulation

    print(f"Swendsen-Wang against mcising {version('mcising')}: million sites per second")
    for side in (32, 128, 512):
        mrf, n_sweeps = ising(side), (1 << 23) // side**2
        options = {"method": "cluster", "temperature": CRITICAL, "rng": 0, "backend": "numba"}
        theirs = IsingSimulation(side, 1.0, 0.0, 0.0, 0.0, 0, "swendsen_wang")
        init = lm.sample(mrf, **options)
        ours = partial(lm.sample, mrf, n_sweeps=n_sweeps, init=init, **options)
        times = race([ours, partial(theirs.sweep, n_sweeps, temperature=CRITICAL)])
        # A state's energy per site has a standard deviation of about 4 / side around -sqrt(2).
        for labels in (ours(), np.reshape(theirs.get_spins(), mrf.shape) > 0):
            if abs(mrf.energy(labels) / side**2 + np.sqrt(2)) > 16 / side:
                sys.exit(f"a {side}×{side} sample is not at the critical energy")
        fast, slow = n_sweeps * side**2 / 1e6 / times
        print(f"  {side}×{side}: sample {fast:.0f}, mcising {slow:.0f}: {fast / slow:.1f} times")


def recording() -> None:
    print("The time of simulate over that of sample, by heat bath and by clusters")
    rng = np.random.default_rng(0)
    for side in (16, 128, 1024):
        shape = side, side
        models = {
            "Uniform Ising": ising(side),
            "Ising, random field": lm.GridMRF.ising(shape, field=0.3 * rng.normal(size=shape)),
            "5-label Potts": lm.GridMRF(rng.random((*shape, 5)), lm.Potts(2.5)),
        }
        for name, mrf in models.items():
            ratios = []
            for method in METHODS:
                n_sweeps = (1 << (21 if method == "cluster" else 24)) // side**2
                options = {"method": method, "temperature": CRITICAL, "backend": "numba"}
                plain, recorded = race(
                    [
                        partial(solver, mrf, n_sweeps=n_sweeps, rng=0, **options)
                        for solver in (lm.sample, partial(lm.simulate, burn_in=0))
                    ]
                )
                ratios.append(f"{recorded / plain:.2f}")
            print(f"  {name}, {side}×{side}: {', '.join(ratios)}", flush=True)


def independent_samples(side: int = 128) -> None:
    print(f"An independent sample of a {side}×{side} torus at the critical point")
    simulate = partial(lm.simulate, ising(side), temperature=CRITICAL, rng=0, backend="numba")
    init = simulate(method="cluster").labels
    for method, n_sweeps in zip(METHODS, (3_000_000, 20_000), strict=True):
        simulate(method=method, n_sweeps=1)
        start = perf_counter()
        run = simulate(method=method, n_sweeps=n_sweeps, init=init)
        seconds, time = (perf_counter() - start) / n_sweeps, run.autocorrelation_time
        print(f"  {method}: autocorrelation time {time:,.1f} sweeps, {2e3 * time * seconds:.1f} ms")


PARTS = {"mcising": against_mcising, "recording": recording, "samples": independent_samples}

if __name__ == "__main__":
    if unknown := [name for name in sys.argv[1:] if name not in PARTS]:
        sys.exit(f"there is no part named {unknown[0]}: choose from {', '.join(PARTS)}")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
