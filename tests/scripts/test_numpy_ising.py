"""The NumPy samplers that `sample` is raced against must sample the same distribution."""

import itertools

import numpy as np
import pytest


@pytest.mark.parametrize("name", ["plain", "tuned"])
def test_a_small_torus_matches_enumeration(script, monkeypatch, name):
    module, coupling = script("numpy_ising"), 0.3
    monkeypatch.setattr(module, "BAND_SITES", 2)

    def bonds(labels):
        spins = 2 * np.array(labels, int).reshape(-1, 4, 4) - 1
        return np.stack([(spins * np.roll(spins, 1, k)).sum(axis=(1, 2)) for k in (1, 2)], axis=1)

    every = bonds(list(itertools.product((0, 1), repeat=16)))
    exact = np.average(every, axis=0, weights=np.exp(coupling * every.sum(axis=1)))
    drawn = bonds([getattr(module, name)(4, coupling, 8, seed) for seed in range(300)])
    assert np.all(abs(drawn.mean(axis=0) - exact) < 4 * drawn.std(axis=0) / np.sqrt(len(drawn)))


@pytest.mark.parametrize("name", ["plain", "tuned"])
def test_a_large_torus_matches_onsager(script, name):
    sweeps, labels = script("sweeps"), getattr(script("numpy_ising"), name)(512, 0.3, 40)
    sweeps.require_same_law(sweeps.onsager_equal_neighbours(0.3), labels, name)
    with pytest.raises(SystemExit, match="neighbours equal"):
        sweeps.require_same_law(sweeps.onsager_equal_neighbours(0.33), labels, name)
