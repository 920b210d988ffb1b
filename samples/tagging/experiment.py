"""What the tagging samples share: their options, training and the report."""

import argparse
from pathlib import Path

from tagging import conll

from latticemrf.chain import ChainCRF

# Model-written and model-labelled. Its columns are word, part of speech, noun phrase and entity.
EXAMPLE = Path(__file__).with_name("example.conll")


def run(description, features, default_column, keep=lambda tag: tag):
    """Train on ``features(rows, position)`` and the tags ``keep(tag)``, and print the results."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("train", nargs="?", default=EXAMPLE, help="default: a small example")
    parser.add_argument("test", nargs="?", help="default: every fifth sentence of the first file")
    parser.add_argument("--column", type=int, help="the column of the tags, counted from 1")
    parser.add_argument("--encoding", default="utf-8-sig", help="such as latin-1 or utf-16")
    options = parser.parse_args()

    def load(path):
        sentences = conll.read(path, options.encoding)
        column = default_column(sentences) if options.column is None else options.column
        if not 1 < column <= len(sentences[0][0]):
            raise ValueError(f"{path} has no tags in column {column}")
        pairs = [(rows, [keep(row[column - 1]) for row in rows]) for rows in sentences]
        for row in (row for rows in sentences for row in rows):
            if not conll.TAG.fullmatch(row[column - 1]):
                raise ValueError(f"{path}: column {column} of {' '.join(row)!r} is not a tag")
        if not any(conll.spans(tags) for _, tags in pairs):
            raise ValueError(f"{path} marks nothing to find in column {column}: try --column")
        # The features never see the answer, nor any column after it.
        return [([row[: column - 1] for row in rows], tags) for rows, tags in pairs]

    try:
        train = load(options.train)
        test = load(options.test) if options.test else train[4::5]
        if not options.test:
            del train[4::5]
        if not test:
            raise ValueError("give five sentences or more, with an empty line after each")
    except (OSError, LookupError, ValueError) as error:
        parser.exit(1, f"{error}\n")
    _train_and_report(train, test, features)


def _train_and_report(train, test, features):
    def describe(pairs):
        return [[features(rows, position) for position in range(len(rows))] for rows, _ in pairs]

    crf = ChainCRF(c2=0.1, all_possible_transitions=True, progress=len(train) > 1000)
    crf.fit(describe(train), [tags for _, tags in train])
    predicted = crf.predict(describe(test))
    for (rows, _), tags in zip(test[:5], predicted, strict=False):
        words = [row[0] for row in rows]
        for first, stop, kind in conll.spans(tags):
            words[first] = f"[{kind} {words[first]}"
            words[stop - 1] += "]"
        print(*words)
    f1 = conll.span_f1([tags for _, tags in test], predicted)
    print(f"\nF1 {f1:.2f} on {len(test):,} sentences, after training on {len(train):,}")
    print("\nThe largest weights:")
    for pair in sorted(crf.state_features_, key=crf.state_features_.get, reverse=True)[:5]:
        print(f"{crf.state_features_[pair]:6.2f}  {pair[1]:8}{pair[0]}")
