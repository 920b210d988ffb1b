"""Find named entities, after training on a CoNLL file: a word first and an entity tag last."""

from tagging import experiment


def describe(word):
    return {
        "lower": word.lower(),
        "prefix": word[:3],
        "suffix": word[-3:],
        "title": word.istitle(),
        "upper": word.isupper(),
        "digit": word.isdigit(),
    }


def features(rows, position):
    """Describe a token by its own spelling and its neighbours', as a nested dict."""
    found = {"bias": 1.0}
    for name, place in {"before": position - 1, "word": position, "after": position + 1}.items():
        found[name] = describe(rows[place][0]) if 0 <= place < len(rows) else "<none>"
    return found


experiment.run(__doc__, features, default_column=lambda sentences: len(sentences[0][0]))
