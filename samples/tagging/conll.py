"""Read CoNLL files, and score spans as the shared tasks did."""

import re
from pathlib import Path

TAG = re.compile(r"O|[BIES]-\S+")


def read(path, encoding="utf-8-sig"):
    """Return a list of sentences, each a list of rows: a word, then its other columns."""
    try:
        lines = Path(path).read_text(encoding).split("\n")
    except UnicodeError:
        raise ValueError(f"{path} is not {encoding} text: name its --encoding") from None
    sentences, width = [[]], None
    for number, line in enumerate(lines, 1):
        line = line.strip(" \t")
        row = re.split(r" *\t[ \t]*" if "\t" in line else " +", line)
        has_tag = any(map(TAG.fullmatch, row[1:]))
        if not line.strip() or row[0] == "-DOCSTART-":
            sentences.append([])
        elif line.startswith("#") and not (has_tag and len(row) == (width or len(row))):
            continue  # a comment, and not the word "#"
        elif not has_tag:
            raise ValueError(
                f"{path}, line {number}: expected a word and a tag such as B-NP or O, "
                f"with spaces or tabs between, but found {line[:60]!r}"
            )
        elif len(row) != (width := width or len(row)):
            raise ValueError(
                f"{path}, line {number}: {len(row)} columns, where others have {width}"
            )
        else:
            sentences[-1].append(row)
    if width is None:
        raise ValueError(f"{path} has no sentences")
    return [sentence for sentence in sentences if sentence]


def spans(tags):
    """Return a sentence's spans as (first, stop, kind), from tags in IOB1, BIO or BIOES."""
    found, current = [], None
    for position, tag in enumerate(tags):
        mark, _, kind = tag.partition("-")
        if mark in "IE" and kind == current:
            found[-1] = (found[-1][0], position + 1, kind)
        elif mark != "O":
            found.append((position, position + 1, kind))
        current = kind if mark in "BI" else None
    return found


def span_f1(truth, predicted):
    """Return the F1 of whole spans, in percent."""
    wanted, given = (
        {(item, span) for item, tags in enumerate(side) for span in spans(tags)}
        for side in (truth, predicted)
    )
    return 200 * len(wanted & given) / max(len(wanted) + len(given), 1)
