"""Measure the RBM on binarized MNIST. DATA holds mnist/binarized_mnist.npz and mnistvh_CD25.npz.

published  The free energy and log Z of Salakhutdinov and Murray's CD25 model.
epoch      Persistent CD-1 at batch 100 in float32, against BernoulliRBM on its best thread count.
train      Train 784x500 for about --seconds, save it, and find its test log-likelihood.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.neural_network import BernoulliRBM
from threadpoolctl import threadpool_limits

from latticemrf.boltzmann import RBM
from latticemrf.io import save


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def published(training, test, options):
    with np.load(options.data / "mnist" / "mnistvh_CD25.npz") as model:
        rbm = RBM.from_parameters(model["W"].T, model["b"], model["a"])
    print(f"Mean test free energy: {rbm.free_energy(test).mean():.3f}")
    for seed in range(options.repeats):
        found, seconds = timed(rbm.estimate_log_partition, rng=seed)
        print(f"log Z {found.log_partition:.2f} ± {found.standard_error:.2f} in {seconds:.1f} s")


def epoch(training, test, options):
    shared = {"n_components": 500, "batch_size": 100, "n_iter": 1, "learning_rate": 0.05}
    ours, theirs = RBM(**shared, random_state=0), BernoulliRBM(**shared, random_state=0)
    ours.fit(training[:10_000])
    our_times, their_times = [], []
    for _ in range(options.repeats):
        our_times.append(timed(ours.fit, training)[1])
        for n_threads in {1, os.cpu_count()}:
            with threadpool_limits(n_threads):
                their_times.append(timed(theirs.fit, training)[1])
        time.sleep(1)  # for BLAS's threads to stop spinning
    for model, times in ((ours, our_times), (theirs, their_times)):
        learned = model.components_, model.intercept_hidden_, model.intercept_visible_
        score = RBM.from_parameters(*learned).log_likelihood(test, rng=0).mean()
        print(f"{type(model).__name__}: {min(times):.2f} s, test log-likelihood {score:.1f}")
    print(f"Ratio: {min(their_times) / min(our_times):.2f}")


def train(training, test, options):
    rbm = RBM(500, n_steps=3, learning_rate=0.05, n_iter=1, random_state=0)
    clone(rbm).fit(training[:10_000])
    # The rate must reach 0 at the end, so a trial epoch, within the budget, sets their number.
    _, trial = timed(clone(rbm).fit, training)
    rbm.set_params(n_iter=max(1, int(0.97 * options.seconds / trial) - 1))
    _, seconds = timed(rbm.fit, training)
    print(f"{rbm.n_iter_} epochs in {seconds:.0f} s, after a trial of {trial:.1f} s", flush=True)
    save(rbm, options.model)
    found, seconds = timed(rbm.estimate_log_partition, n_temperatures=options.temperatures, rng=0)
    print(f"{found}, from {options.temperatures:,} temperatures in {seconds:.0f} s")
    for name, images in (("Training", training), ("Test", test)):
        mean = rbm.log_likelihood(images, log_partition=found.log_partition).mean()
        print(f"{name} log-likelihood: {mean:.2f} ± {found.standard_error:.2f}")


def main():
    parts = {part.__name__: part for part in (published, epoch, train)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--temperatures", type=int, default=100_000)
    parser.add_argument("--model", type=Path, default="rbm_mnist.npz")
    options = parser.parse_args()
    with np.load(options.data / "mnist" / "binarized_mnist.npz") as file:
        images = [np.unpackbits(file[name], axis=1).astype("f4") for name in ("train", "test")]
    for name in options.parts:
        parts[name](*images, options)


if __name__ == "__main__":
    main()
