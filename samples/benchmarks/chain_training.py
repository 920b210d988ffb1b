"""Race ChainCRF against python-crfsuite, on CoNLL-2000 chunking and on handwritten letters.

DATA holds conll2000/train.txt, conll2000/test.txt and ocr_letters.npz. Both minimise the same
loss by L-BFGS, or by OWL-QN with --c1, with their own default stopping rules. With --labelled,
ChainCRF alone trains on a random share of the labels. Each run has a fresh process.
Its time runs from features in lists or arrays to a trained model, after a warm-up on 50
sequences. Its memory is the peak of the whole process, with the features and the test.
"""

import argparse
import itertools
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from tagging import conll

# CRFsuite's chunking features, each a column and its first and last shift.
TEMPLATES = [
    *((0, shift, shift) for shift in range(-2, 3)),
    *((0, shift, shift + 1) for shift in (-1, 0)),
    *((1, shift, shift + more) for more in range(3) for shift in range(-2, 3 - more)),
]


def chunking_features(rows):
    columns, tokens = list(zip(*rows, strict=True)), [[] for _ in rows]
    for column, first, last in TEMPLATES:
        name = f"{('w', 'pos')[column]}[{first},{last}]="
        for position in range(max(0, -first), len(rows) - max(0, last)):
            window = columns[column][position + first : position + last + 1]
            tokens[position].append(name + "|".join(window))
    tokens[0].append("__BOS__")
    tokens[-1].append("__EOS__")
    return tokens


def load_chunks(data):
    for name in ("train.txt", "test.txt"):
        sentences = conll.read(data / "conll2000" / name)
        yield list(map(chunking_features, sentences)), [[row[2] for row in s] for s in sentences]


def load_letters(data):
    with np.load(data / "ocr_letters.npz") as file:
        pixels, ends = file["pixels"].reshape(len(file["labels"]), -1), file["lengths"].cumsum()
        X = np.split(np.pad(pixels, ((0, 0), (0, 1)), constant_values=1), ends[:-1])
        y = [word.astype(str).tolist() for word in np.split(file["labels"], ends[:-1])]
        for chosen in (file["folds"] == 1, file["folds"] != 1):
            yield list(itertools.compress(X, chosen)), list(itertools.compress(y, chosen))


def train_ours(X, y, all_possible, options):
    from latticemrf.chain import ChainCRF

    crf = ChainCRF(algorithm=options.algorithm, backend=options.backend, random_state=0)
    crf.set_params(all_possible_states=all_possible, all_possible_transitions=all_possible)
    crf.set_params(c1=options.c1, c2=options.c2).fit(X, y)
    return crf.predict, crf.loss_, crf.n_iter_, crf


def train_peer(X, y, all_possible, options):
    import pycrfsuite

    trainer, tagger = pycrfsuite.Trainer("lbfgs", verbose=False), pycrfsuite.Tagger()
    trainer.set_params({"c1": options.c1, "c2": options.c2})
    trainer.set("feature.possible_states", all_possible)
    trainer.set("feature.possible_transitions", all_possible)
    for tokens, tags in zip(X, y, strict=True):
        trainer.append(tokens, tags)
    with tempfile.TemporaryDirectory() as folder:
        trainer.train(f"{folder}/model")
        tagger.open(f"{folder}/model")
    last = trainer.logparser.last_iteration
    return lambda X: list(map(tagger.tag, X)), last["loss"], last["num"], last


def count_weights(model):
    """Count those that are not 0, in a ChainCRF or in CRFsuite's log."""
    if isinstance(model, dict):
        return model["active_features"]
    tables = model.state_features_, model.transition_features_
    return sum(weight != 0 for table in tables for weight in table.values())


def measure(task, train, options):
    is_letters = task == "letters"
    (X, y), (X_test, y_test) = (load_letters if is_letters else load_chunks)(options.data)
    X, y = X[: options.sequences], y[: options.sequences]
    rng = np.random.default_rng(0)
    y = [[tag if rng.random() < options.labelled else None for tag in tags] for tags in y]
    if is_letters and train is train_peer:
        X, X_test = (
            [[np.flatnonzero(row).astype(str).tolist() for row in word] for word in words]
            for words in (X, X_test)
        )
    train(X[:50], y[:50], is_letters, options)
    start = time.perf_counter()
    predict, loss, n_iter, model = train(X, y, is_letters, options)
    seconds, predicted = time.perf_counter() - start, predict(X_test)
    accuracy = 100 * np.mean(np.concatenate(predicted) == np.concatenate(y_test))
    f1 = "" if is_letters else f"{conll.span_f1(y_test, predicted):.2f}"
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    fit = f"{n_iter} | {loss:,.2f} | {count_weights(model):,}"
    return seconds, f"{seconds:.2f} | {peak:,.0f} | {fit} | {accuracy:.2f} | {f1}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", choices=["chunks", "letters"])
    parser.add_argument("--no-peer", action="store_true", help="leave python-crfsuite out")
    parser.add_argument("--sequences", type=int, help="train on the first so many")
    parser.add_argument("--c1", type=float, default=0.0, help="the L1 penalty")
    parser.add_argument("--c2", type=float, default=1.0, help="the L2 penalty")
    parser.add_argument("--labelled", type=float, default=1.0, help="the share of labels to keep")
    parser.add_argument("--algorithm", choices=["lbfgs", "sgd"], default="lbfgs", help="ours")
    parser.add_argument("--backend", choices=["cuda", "numba", "numpy"])
    options = parser.parse_args()
    has_peer = not options.no_peer and options.labelled >= 1
    trainers = {"ChainCRF": train_ours} | ({"CRFsuite": train_peer} if has_peer else {})
    columns = "Seconds | Peak MB | Iterations | Loss | Weights | Tokens, % | F1 | Time ratio"
    print(f"| Task | Trainer | {columns} |")
    print("|---" * 10 + "|")
    for task in [options.only] if options.only else ["chunks", "letters"]:
        ours = None
        for name, train in trainers.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, figures = pool.submit(measure, task, train, options).result()
            ours = ours or seconds
            print(f"| {task} | {name} | {figures} | {seconds / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
