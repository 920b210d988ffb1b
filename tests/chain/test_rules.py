"""The rules of span tags, against regular expressions."""

import itertools
import re

import numpy as np
import pytest

from latticemrf.chain import Chain, tag_rules

SPANS = {"BIO": "Bx(Ix)*", "BIOES": "Sx|Bx(Ix)*Ex", "BILOU": "Ux|Bx(Ix)*Lx"}


@pytest.mark.parametrize("scheme", SPANS)
@pytest.mark.parametrize("length", [1, 2, 4])
def test_exactly_the_whole_spans_are_allowed(scheme, length):
    labels = [f"{prefix}-{kind}" for prefix in scheme.replace("O", "") for kind in "xy"]
    labels.insert(3, "O")
    valid = re.compile(f"(O|{SPANS[scheme]}|{SPANS[scheme].replace('x', 'y')})*")
    paths = np.array(list(itertools.product(range(len(labels)), repeat=length)))
    spelt = ["".join(labels[tag] for tag in path).replace("-", "") for path in paths]
    rules = tag_rules(labels, scheme=scheme)
    chain = Chain(np.zeros((*paths.shape, len(labels))), **rules._asdict())
    allowed = np.array([bool(valid.fullmatch(text)) for text in spelt])
    wanted = np.where(allowed, -np.log(allowed.sum()), -np.inf)
    np.testing.assert_allclose(chain.log_prob(paths, backend="numpy"), wanted)


def test_types_may_be_missing_or_hold_hyphens():
    rules = tag_rules(np.array(["B", "I", "B-A-B", "I-A-B", "I-A"]))
    assert np.flatnonzero(rules.transitions[0] == 0).tolist() == [0, 1, 2]
    assert np.flatnonzero(rules.transitions[2] == 0).tolist() == [0, 2, 3]


@pytest.mark.parametrize(
    ("labels", "scheme", "error", "message"),
    [
        (["O", "S-PER"], "BIO", ValueError, "'S-PER' at index 1: with scheme='BIO'"),
        (["O", "B_PER"], "BIOES", ValueError, "'B_PER' at index 1"),
        ([""], "BIO", ValueError, "'' at index 0"),
        ([], "BIO", ValueError, "labels is empty"),
        (["O"], "IOB1", ValueError, "scheme must be"),
        ([0, "O"], "BIO", TypeError, "0 at index 0: a label is a string"),
        ({"O": 1, "B": 0}, "BIO", TypeError, "a list of names in order, not dict"),
        ("BIO", "BIO", TypeError, "not str"),
        ({"O", "B"}, "BIO", TypeError, "not set"),
    ],
)
def test_bad_labels_are_named(labels, scheme, error, message):
    with pytest.raises(error, match=message):
        tag_rules(labels, scheme=scheme)
