"""Find noun phrases, after training on a CoNLL file: word, part of speech, chunk tag."""

from tagging import conll, experiment


def features(rows, position):
    """Describe a token by the words and parts of speech around it, as a list of strings."""

    def at(shift, column):
        inside = 0 <= position + shift < len(rows)
        return rows[position + shift][column].lower() if inside else "<none>"

    found = ["bias", f"suffix={at(0, 0)[-3:]}"]
    for column, name in enumerate(["word", "pos"][: len(rows[position])]):
        found += [f"{name}[{shift}]={at(shift, column)}" for shift in range(-2, 3)]
        found += [
            f"{name}[{shift},{shift + 1}]={at(shift, column)}|{at(shift + 1, column)}"
            for shift in (-1, 0)
        ]
    return found


def chunk_column(sentences):
    """Return the column that marks noun phrases, which in CoNLL-2003 is not the last."""
    cells = (cell for rows in sentences for row in rows for cell in enumerate(row, 1))
    marked = (column for column, tag in cells if conll.TAG.fullmatch(tag) and tag[2:] == "NP")
    return next(marked, len(sentences[0][0]))


experiment.run(__doc__, features, chunk_column, keep=lambda tag: tag if tag[2:] == "NP" else "O")
