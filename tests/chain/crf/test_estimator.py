"""What ChainCRF takes, what it refuses, and how it behaves in scikit-learn."""

import pickle
import subprocess
import sys
from collections import OrderedDict
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from latticemrf.chain import ChainCRF
from latticemrf.chain.crf.corpus import read_features
from latticemrf.io import load, save
from tests.chain.crf.corpora import as_dicts, make_corpus

X, Y = make_corpus()
WORDS, TAGS = [[["a"], ["b"]], [], [["b"]]], [["x", "y"], [], ["y"]]
MEANINGS = [
    (["a", "b", "a"], {"a": 2, "b": 1}),
    (("a", b"b", np.str_("c")), {"a": 1, "b": 1, "c": 1}),
    ({"a", "b"}, {"a": 1, "b": 1}),
    ({"a": "x", b"b": b"y", "c": "", "é": "ü"}, {"a:x": 1, "b:y": 1, "c:": 1, "é:ü": 1}),
    ({"a": True, "b": False, "c": np.True_}, {"a": 1, "b": 0, "c": 1}),
    (
        {"a": 2, "b": 0.5, "c": np.float32(3), "d": Fraction(1, 4)},
        {"a": 2, "b": 0.5, "c": 3, "d": 0.25},
    ),
    ({"a": {"b": {"c": 2, "d": "e"}}, "f": {}}, {"a:b:c": 2, "a:b:d:e": 1}),
    (OrderedDict(a=["x", "y"], b={"z"}, c=[]), {"a:x": 1, "a:y": 1, "b:z": 1}),
    ({"a": "x", "a:x": 2}, {"a:x": 3}),
]


@pytest.mark.parametrize(("token", "meaning"), MEANINGS)
def test_features_mean_what_they_mean_in_crfsuite(token, meaning):
    corpus = read_features([[token]])
    assert dict(zip(corpus.columns, corpus.matrix.toarray()[0], strict=True)) == meaning


def test_crfsuite_learns_the_same_weights(tmp_path):
    pycrfsuite = pytest.importorskip("pycrfsuite")
    tokens = [token for token, _ in MEANINGS]
    X, y = [tokens, tokens[::-2]], [list("xyzxxzyyx"), list("zzxyx")]
    trainer, tagger = pycrfsuite.Trainer(verbose=False), pycrfsuite.Tagger()
    for pair in zip(X, y, strict=True):
        trainer.append(*pair)
    trainer.train(str(tmp_path / "model"))
    tagger.open(str(tmp_path / "model"))
    crf, theirs = ChainCRF().fit(X, y), tagger.info()
    ours = {pair: weight for pair, weight in crf.state_features_.items() if weight}
    assert ours == pytest.approx(theirs.state_features, abs=1e-3)
    assert crf.transition_features_ == pytest.approx(theirs.transitions, abs=1e-3)


def test_the_members_of_a_set_are_numbered_in_a_fixed_order():
    assert list(read_features([[set("hgfedcba")]]).columns) == list("abcdefgh")


def ragged(sequences):
    holder = np.empty(len(sequences), object)
    for item, sequence in enumerate(sequences):
        holder[item] = sequence
    return holder


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: [x.tolist() for x in X],
        lambda X: [list(x) for x in X],
        lambda X: (x.astype(">f8")[::-1].copy()[::-1] for x in X),
        lambda X: [x.astype(np.float16, order="F") for x in X],
        lambda X: [sparse.coo_matrix(x) if item % 2 else x for item, x in enumerate(X)],
        lambda X: list(map(sparse.dok_array, X)),
        lambda X: [Frame(**dict(zip("abcde", x.T, strict=True))) for x in X],
        lambda X: [pytest.importorskip("torch").tensor(x) for x in X],
        lambda X: [map(dict, x) for x in as_dicts(X)],
        lambda X: ragged([ragged(x) for x in as_dicts(X)]),
        ragged,
    ],
)
def test_any_container_gives_the_same_model(convert):
    expected, crf = ChainCRF().fit(X, Y), ChainCRF().fit(convert(X), map(np.array, Y))
    assert crf.loss_ == pytest.approx(expected.loss_, rel=1e-5)
    assert crf.predict(convert(X)) == expected.predict(X)


def test_rectangular_arrays_of_numbers_and_of_strings():
    tags = np.array([[0, 1], [1, 0]])
    for X in (np.eye(2, dtype=bool)[tags], np.array([["a"], ["b"]])[tags]):
        assert ChainCRF().fit(X, tags).predict(X) == tags.tolist()


def test_inputs_are_left_as_they_were():
    matrix = sparse.csr_array(([1.0, 0, 2, 3], [1, 0, 1, 0], [0, 3, 4]), (2, 2))
    crf = ChainCRF().fit([matrix], [[0, 1]])
    assert list(crf.state_features_) == [(0, 1), (1, 0)]
    assert (matrix.data.tolist(), matrix.indices.tolist()) == ([1, 0, 2, 3], [1, 0, 1, 0])


@pytest.mark.parametrize(
    "labels", [("b", "a"), (7, -2), (True, False), (0.5, 2.0), (("B", 1), ("A", 2)), (b"b", b"a")]
)
def test_labels_come_back_as_given(labels):
    y = [list(labels), [], [labels[1]]]
    crf = ChainCRF().fit(WORDS, y)
    assert repr(crf.predict(WORDS)) == repr(y)
    assert list(crf.predict_marginals(WORDS)[0][0]) == crf.classes_ == sorted(labels)
    assert list(crf.state_features_) == [("a", labels[0]), ("b", labels[1])]
    assert list(crf.transition_features_) == [labels]


def test_unseen_features_are_ignored(backend):
    crf = ChainCRF().fit(WORDS, TAGS).set_params(backend=backend)
    found = crf.predict_marginals([[["new", "a"], ["other"]], [["new"]]])
    assert found[0] == crf.predict_marginals([[["a"], []]])[0]
    assert found[1] == crf.predict_marginals([[{}]])[0] == [pytest.approx({"x": 0.5, "y": 0.5})]


@pytest.mark.parametrize("data", [(WORDS, TAGS), (X, Y)])
def test_nothing_to_predict(data):
    crf = ChainCRF().fit(*data)
    assert crf.predict([]) == crf.predict_marginals([]) == []
    assert crf.predict([[], np.zeros((0, 5))]) == crf.predict_marginals([[], []]) == [[], []]


def test_score_counts_tokens():
    crf = ChainCRF().fit(WORDS, TAGS)
    assert crf.score(WORDS, [["x", "unseen"], [], ["y"]]) == 2 / 3
    with pytest.raises(ValueError, match="sequence 2 has 1 tokens in X, but 0 labels"):
        crf.score(WORDS, [["x", "y"], [], []])


class Frame:
    """Like a pandas data frame, it iterates over the names of its columns."""

    ndim = 2

    def __init__(self, **columns):
        self.columns, self.shape = columns, np.shape(list(columns.values()))[::-1]

    def __iter__(self):
        return iter(self.columns)

    def __array__(self, dtype=None, copy=None):
        values = np.array(list(self.columns.values())).T
        return values.astype(object) if values.dtype.kind == "U" else values


def test_frames_must_keep_the_columns_of_training(tmp_path):
    frame, swapped, y = Frame(a=[0, 1], b=[1, 0]), Frame(b=[1, 0], a=[0, 1]), [[0, 1]]
    save(ChainCRF().fit([frame], y), tmp_path / "crf.npz")
    crf = load(tmp_path / "crf.npz")
    assert crf.predict([frame]) == crf.predict([np.asarray(frame)]) == y
    with pytest.raises(ValueError, match="column 'b' where training had 'a'"):
        crf.predict([swapped])
    assert crf.fit([np.asarray(swapped)], y).predict([swapped]) == y


def test_tensors_as_labels_are_refused():
    with pytest.raises(TypeError, match="token 0: the label is an array"):
        ChainCRF().fit([[["a"], ["a"]]], [list(pytest.importorskip("torch").zeros(2))])


NAN = np.array([[0, 0, 0], [0, 0, np.nan]])
ONES = np.ones((2, 3))
TWO = [[0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("X", "y", "error", "message"),
    [
        ([], [], ValueError, "no tokens"),
        ([[]], [[]], ValueError, "no tokens"),
        (None, TAGS, TypeError, "X must be a list of sequences, not NoneType"),
        (WORDS, None, TypeError, "y must be a list of sequences, not NoneType"),
        (WORDS, TAGS[:2], ValueError, "X has 3 sequences, but y has 2"),
        (WORDS, [["x"], [], ["y"]], ValueError, "sequence 0 has 2 tokens in X, but 1 labels"),
        ([{"a": 1}, {"b": 1}], TWO, TypeError, r"X\[0\] is \{'a': 1\}. Pass one sequence as \[X\]"),
        ([[["a"], ["b"]]], ["x", "y"], TypeError, r"y\[0\] is 'x'. Pass one sequence as \[y\]"),
        (ONES, TWO, ValueError, r"X\[0\] has shape \(3,\). Pass one sequence as \[X\]"),
        (sparse.csr_array(ONES), TWO, TypeError, "X must be a list of sequences, not csr_array"),
        ([["dogs", "bark"]], [[0, 1]], TypeError, "sequence 0, token 0: .* not the string 'dogs'"),
        ([[["a"], "b"]], [[0, 1]], TypeError, "sequence 0, token 1: .* not the string 'b'"),
        ([[["a"], None]], [[0, 1]], TypeError, "token 1: a token is a dict .* not None"),
        ([[["a"], ["b", 3]]], [[0, 1]], TypeError, "token 1: .* must be a string, not 3"),
        ([[{"a": "b"}, {1: "c"}]], [[0, 1]], TypeError, "token 1: .* must be a string, not 1"),
        ([[{"a": None}]], [[0]], TypeError, "token 0: feature 'a' is None"),
        ([[{"v": [0.1, 0.2]}]], [[0]], TypeError, "in feature 'v', .* a key of its own"),
        ([[], [{}, {"a": {"b": np.nan}}]], [[], [0, 1]], ValueError, "1, token 1: .*'a:b' is NaN"),
        ([[{"a": -np.inf}]], [[0]], ValueError, "sequence 0, token 0: feature 'a' is -inf"),
        ([[{"a": 10**400}]], [[0]], ValueError, "feature 'a' is inf"),
        ([[{"a": 2e30}]], [[0]], ValueError, r"feature 'a' is 2e\+30, .* within ±1e\+30"),
        ([ONES, -1e300 * ONES], TWO, ValueError, r"1, token 0: feature 0 is -1e\+300"),
        ([ONES, NAN], TWO, ValueError, "sequence 1, token 1: feature 2 is NaN"),
        ([ONES, sparse.csr_array(NAN)], TWO, ValueError, "sequence 1, token 1: feature 2 is NaN"),
        ([ONES, ONES[:, :2]], TWO, ValueError, r"X\[1\] has 2 features, but X\[0\] has 3"),
        ([ONES, [["a"], ["b"]]], TWO, TypeError, r"X\[1\] must hold real numbers"),
        ([ONES, sparse.csr_array(1j * ONES)], TWO, TypeError, r"X\[1\] must hold real numbers"),
        ([ONES], [["x", 1]], TypeError, "labels in y must be of one kind"),
        ([ONES], [[None, None]], ValueError, "no labelled token"),
        (
            [ONES],
            [["x", np.nan]],
            ValueError,
            "token 1: the label is missing .* ignore_label=np.nan",
        ),
        ([ONES], [["x", set()]], ValueError, "token 1: a set of candidates must hold"),
        ([ONES], [["x", {"y", None}]], ValueError, "token 1: a set of candidates must hold"),
        ([ONES], [[{"x", "y"}, None]], ValueError, "no labelled token"),
        ([ONES], [[1.0, np.nan]], ValueError, "sequence 0, token 1: the label is missing"),
        ([ONES], [[[0], [1]]], TypeError, "sequence 0, token 0: .* is not hashable"),
        ([ONES], [[0, type("NAType", (), {})()]], ValueError, "token 1: the label is missing"),
        ([ONES], [Frame(tag=[0, 1])], ValueError, r"y\[0\] must have one label per token"),
        ([Frame(a=[0, 1], b=["x", "y"])], [[0, 1]], TypeError, r"X\[0\] .*to_dict"),
        ([Frame(a=[0], b=[1]), Frame(b=[0], a=[1])], [[0], [1]], ValueError, "same order"),
        ([[sparse.csr_array(ONES[:1])]], [[0]], TypeError, "sparse.vstack"),
    ],
)
def test_bad_data_is_refused(X, y, error, message):
    with pytest.raises(error, match=message):
        ChainCRF().fit(X, y)


def test_a_nan_is_found_in_a_late_piece_of_a_large_array():
    X = np.zeros((50, 40, 100), np.float32)
    X[43, 7, 11] = np.inf
    with pytest.raises(ValueError, match="sequence 43, token 7: feature 11 is inf"):
        ChainCRF().fit(X, np.zeros((50, 40), int))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("c1", -1),
        ("c1", None),
        ("c1", np.inf),
        ("ignore_label", ["?"]),
        ("c2", -1),
        ("c2", np.nan),
        ("c2", "1"),
        ("tol", -1),
        ("algorithm", "l2sgd"),
        ("max_iter", None),
        ("batch_size", 0),
        ("all_possible_states", "no"),
        ("random_state", "seed"),
        ("backend", "gpu"),
    ],
)
def test_bad_parameters_are_refused(name, value):
    with pytest.raises((TypeError, ValueError), match=f"^{name} must"):
        ChainCRF(**{name: value}).fit(WORDS, TAGS)


def test_a_model_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="300,000 labels needs"):
        ChainCRF().fit([np.ones((300_000, 1))], [range(300_000)])


def test_prediction_needs_the_features_of_training():
    crf = ChainCRF().fit(X, Y)
    with pytest.raises(ValueError, match=r"X has arrays of 3 features, .* arrays of 5 features"):
        crf.predict([ONES])
    with pytest.raises(ValueError, match=r"X has named features, .* arrays of 5 features"):
        crf.predict(WORDS)
    with pytest.raises(ValueError, match=r"X has arrays of 3 features, .* named features"):
        ChainCRF().fit(WORDS, TAGS).predict([ONES])


@pytest.mark.parametrize("method", ["predict", "predict_marginals"])
def test_scores_that_overflow_are_refused(method):
    tiny, huge = (np.eye(2, dtype=np.float32) * size for size in (1e-15, 1e29))
    crf = ChainCRF(c2=0).fit([tiny], [[0, 1]])
    with pytest.raises(ValueError, match=r"sequence 1: .* overflow"):
        getattr(crf, method)([tiny, huge])


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        ChainCRF().predict(WORDS)
    assert not hasattr(ChainCRF(), "state_features_")


def test_a_second_fit_forgets_the_first():
    crf = ChainCRF().fit(WORDS, TAGS)
    assert crf.state_features_.keys() == {("a", "x"), ("b", "y")}
    assert crf.predict(WORDS) == TAGS
    crf.fit([[["b"]], [["c"]]], [["p"], ["q"]])
    assert crf.state_features_.keys() == {("b", "p"), ("c", "q")}
    assert crf.predict([[["c"]], [["b"]]]) == [["q"], ["p"]]


def test_clone_and_pickle():
    crf = ChainCRF(c2=0.5, all_possible_states=True).fit(WORDS, TAGS)
    assert clone(crf).get_params() == crf.get_params()
    assert not hasattr(clone(crf), "classes_")
    assert pickle.loads(pickle.dumps(crf)).predict_marginals(WORDS) == crf.predict_marginals(WORDS)


@pytest.mark.parametrize("convert", [list, as_dicts])
def test_model_selection_on_ragged_lists(convert):
    def flat_f1(truth, predicted):
        return f1_score(np.concatenate(truth), np.concatenate(predicted), average="macro")

    X, y = make_corpus([4, 2, 7, 1] * 9)
    X = convert(X)
    by_hand = [
        ChainCRF().fit(ragged(X)[train], ragged(y)[train]).score(ragged(X)[test], ragged(y)[test])
        for train, test in KFold(3).split(X)
    ]
    assert cross_val_score(ChainCRF(), X, y, cv=3).tolist() == by_hand
    X, y = convert(make_corpus([4, 2, 7, 1] * 9)[0]), [[tag % 2 for tag in tags] for tags in y]
    search = GridSearchCV(
        ChainCRF(), {"c2": [1e4, 0.1]}, scoring=make_scorer(flat_f1), cv=3, error_score="raise"
    ).fit(X, y)
    assert search.best_params_ == {"c2": 0.1}
    assert search.predict(X) == ChainCRF(c2=0.1).fit(X, y).predict(X)


def test_progress_draws_a_bar(capsys):
    ChainCRF(progress=True).fit(WORDS, TAGS)
    assert "ChainCRF" in capsys.readouterr().err


def test_chain_alone_does_not_import_scikit_learn():
    code = "import sys; from latticemrf.chain import Chain; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
