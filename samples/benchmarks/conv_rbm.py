"""Measure ConvRBM on MNIST. DATA holds mnist/mnist_5k_grey.npz and mnist_test_grey.npz.

features  The test error of a ridge classifier on 5,000 labelled digits, whose penalty is chosen by
          leave-one-out among them. The filters learn from the same 5,000.
epoch     CD-1 with no pooling, against learnergy at the same shape and its best thread count.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifierCV

from latticemrf.boltzmann import ConvRBM


def features(training, test):
    # These settings had the least leave-one-out error on the training digits.
    settings = {"filter_size": 9, "pool_size": 3, "learning_rate": 12, "n_iter": 20}
    learned = ConvRBM(64, **settings, random_state=0).fit(training[0])
    # Random filters get the learned ones' size and biases, or they would be nearly linear.
    random = clone(learned).set_params(n_iter=0).fit(training[0])
    random.components_ *= learned.components_.std() / random.components_.std()
    random.intercept_hidden_ = learned.intercept_hidden_
    ways = {"Pixels": np.asarray, "Random filters": random.transform, "ConvRBM": learned.transform}
    for name, extract in ways.items():
        X, unseen = (extract(images).reshape(len(images), -1) for images, _ in (training, test))
        alphas = X.var(axis=0).sum() * np.geomspace(0.003, 30, 9)
        classifier = RidgeClassifierCV(alphas).fit(X.astype(float), training[1])
        print(f"{name}: {1 - classifier.score(unseen, test[1]):.2%} of test digits wrong")


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def epoch(training, test, n_filters=32, batch_size=100):
    import torch
    from learnergy.models.bernoulli import ConvRBM as Peer

    images = torch.from_numpy(training[0])[:, None]
    dataset = torch.utils.data.TensorDataset(images, torch.zeros(len(images)))
    shape = {"filter_size": 7, "pool_size": 1, "batch_size": batch_size}
    ours = ConvRBM(n_filters, **shape, algorithm="cd", n_iter=1, random_state=0)
    our_times, their_times = [], []
    for n_threads in [1, os.cpu_count()] * 2:
        our_times.append(seconds(ours.fit, training[0]))
        torch.set_num_threads(n_threads)
        theirs = Peer((28, 28), (7, 7), n_filters)
        their_times.append(seconds(theirs.fit, dataset, batch_size=batch_size, epochs=1))
    fast, slow = min(our_times), min(their_times)
    print(f"ConvRBM {fast:.2f} s, learnergy {slow:.2f} s: {slow / fast:.1f} times")


def main():
    parts = {part.__name__: part for part in (features, epoch)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("parts", nargs="+", choices=parts)
    options, sets = parser.parse_args(), []
    for name in ("mnist_5k_grey", "mnist_test_grey"):
        with np.load(options.data / "mnist" / f"{name}.npz") as file:
            sets.append((file["images"] / np.float32(255), file["labels"]))
    for name in options.parts:
        parts[name](*sets)


if __name__ == "__main__":
    main()
