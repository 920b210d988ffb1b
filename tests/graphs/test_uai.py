"""UAI files, in and out."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from latticemrf.graphs import FactorGraph
from tests.graphs.oracle import random_model

TEXT = """MARKOV
3
2 2 3
3
1 0
2 0 1
2 2 1

2
0.25 0.75

4
1 2
0 4

6
0.5 1.5
2.5 3.5
4.5 0.001
"""
JOINT = np.einsum(
    "a,ab,cb->abc", [0.25, 0.75], [[1, 2], [0, 4]], [[0.5, 1.5], [2.5, 3.5], [4.5, 0.001]]
)


@pytest.fixture
def read(tmp_path):
    def read(text, evidence=None):
        (tmp_path / "m.uai").write_bytes(text.encode() if isinstance(text, str) else text)
        if evidence is None:
            return FactorGraph.from_uai(tmp_path / "m.uai")
        (tmp_path / "m.evid").write_bytes(evidence.encode())
        return FactorGraph.from_uai(tmp_path / "m.uai", tmp_path / "m.evid")

    return read


def log_joint(graph):
    sizes = [len(graph.states(name)) for name in graph.variables]
    scores = [graph.log_score(dict(enumerate(states))) for states in np.ndindex(*sizes)]
    return np.reshape(scores, sizes)


FORMS = {
    "plain": TEXT,
    "windows": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "old mac": TEXT.replace("\n", "\r"),
    "one line": " ".join(TEXT.split()),
    "a word a line": "\n\n".join(TEXT.split()),
    "tabs": " \n" + TEXT.replace(" ", "\t \u00a0"),
    "lower case": TEXT.lower(),
    "bayes": TEXT.replace("MARKOV", "BAYES"),
    "exponents": TEXT.replace("0.001", "1E-003").replace("0.25", "+.025e+1"),
    "fortran": TEXT.replace("0.001", "1.0D-03").replace("\n0 4", "\n0.0d0 4"),
    "zeros": TEXT.replace("\n0 4", "\n-0.000e+00 4."),
    "counts as floats": TEXT.replace("2 2 1", "2.0 2e0 1.0").replace("\n6\n", "\n6.0\n"),
    "comments": "# 3 variables\r" + TEXT.replace("2 0 1", "2 0 1 # é, 2"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_spelling_gives_the_same_model(read, form):
    assert_allclose(np.exp(log_joint(read(FORMS[form]))), JOINT)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("MARKOV", "MRF", "line 1: expected MARKOV or BAYES, not 'MRF'"),
        ("2 2 3", "2 0 3", "line 3: expected the number of states of variable 1"),
        ("2 2 3", "2 2.5 3", "line 3: expected the number of states of variable 1"),
        ("2 0 1", "2 0 3", "line 6: expected a variable of factor 1"),
        ("2 0 1", "2 0 -1", "line 6: expected a variable of factor 1"),
        ("2 0 1", "-2 0 1", "line 6: expected the number of variables of factor 1"),
        ("2 0 1", "2 1 1", "line 6: factor 1 names a variable twice"),
        ("\n4\n", "\n5\n", "line 12: expected 4, the size of the table of factor 1, not '5'"),
        ("0.001", "0.001 7", "line 19: expected the end of the file"),
        *[
            ("3.5", word, f"line 18: expected entry 4 of 6 in the table of factor 2 .* '{word}'")
            for word in ["-1", "-1e-999", "nan", "inf", "3,5", "3_5", "1e", "x"]
        ],
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_fault_is_placed(read, old, new, message, line_end):
    with pytest.raises(ValueError, match=f"m.uai, {message}"):
        read(TEXT.replace(old, new).replace("\n", line_end))


def test_a_file_cut_after_any_word_is_refused(read):
    words = TEXT.split()
    for count in range(len(words)):
        with pytest.raises(ValueError, match=f"line {max(count, 1)}: expected .* the file ends"):
            read("\n".join(words[:count]))


def test_a_file_that_is_not_text_says_so(read):
    with pytest.raises(ValueError, match="not ASCII or UTF-8"):
        read(TEXT.encode("utf-16"))


@pytest.mark.parametrize(
    "text",
    [
        "MARKOV 2000000000 2 2",
        "MARKOV 1e30 2 2",
        "MARKOV 1 2 2000000000 1 0",
        "MARKOV 1 2 1 2000000000 0",
        "MARKOV 1 2000000000 1 1 0 2000000000 1 1",
        "MARKOV 3 2000000000 2000000000 2000000000 1 3 0 1 2 8e27 1",
    ],
)
def test_a_boastful_header_allocates_nothing(read, text):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="line 1: expected"):
            read(text)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("text", "evidence"),
    [
        ("0", {}),
        ("1\n0\n", {}),
        ("1 2 1", {2: 1}),
        ("1\n1 2 1", {2: 1}),
        ("2 0 1 2 2\r\n", {0: 1, 2: 2}),
        ("2\n 1 0\n 2 0\n", {1: 0, 2: 0}),
        ("2 1 0 2 0", {1: 0, 2: 0}),
        ("1\n2\n0 1\n2 2", {0: 1, 2: 2}),
    ],
)
def test_evidence_in_either_form(read, text, evidence):
    assert read(TEXT, text).evidence == evidence


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file ends"),
        ("2 0 1 2", "the file ends"),
        ("1 0", "cut short"),
        ("1 3 0", "an observed variable"),
        ("1 0 2", "the state of variable 0"),
        ("2 2 0 2 1", "variable 2 has the states 0 and 1"),
        ("0 1", "the end of the file"),
        ("2\n1 0 1\n1 0 0", "2 samples"),
        ("2\n1 0 1\n0", "2 samples"),
    ],
)
def test_bad_evidence_is_placed(read, text, message):
    with pytest.raises(ValueError, match=rf"m.evid, line \d: .*{message}"):
        read(TEXT, text)


def test_written_text(read, tmp_path):
    read(TEXT, "1\n2 2 0 0 1").to_uai(tmp_path / "out", tmp_path / "evid")
    written = (tmp_path / "out").read_text().split()
    assert written[0] == "MARKOV"
    assert list(map(float, written[1:])) == list(map(float, TEXT.split()[1:]))
    assert (tmp_path / "evid").read_text() == "2 0 1 2 0\n"


@pytest.mark.parametrize("seed", range(5))
def test_round_trip(seed, tmp_path):
    model = random_model(seed, n=5, zeros=0.1, scale=20)
    model.graph().to_uai(tmp_path / "m")
    assert_allclose(log_joint(FactorGraph.from_uai(tmp_path / "m")), model.log_joint(), atol=1e-12)


def test_potentials_come_back_bit_for_bit(tmp_path):
    rng = np.random.default_rng(0)
    graph = FactorGraph({0: 600})
    graph.add_factor([0], rng.random(600) * np.repeat([1, 5, 1e-200, 1e200], 150))
    graph.to_uai(tmp_path / "m")
    assert (log_joint(FactorGraph.from_uai(tmp_path / "m")) == log_joint(graph)).all()


def test_names_shared_tables_and_features_are_written_out(tmp_path):
    graph = FactorGraph({"a": ["no", "yes"], "b": 2, "c": 2})
    graph.add_factors([("a", "b"), ("c", "b")], [[1, 2], [3, 4]])
    graph.add_factor(["c"], features=[[0], [1]])
    graph.weights, graph.evidence = [np.log(5)], {"a": "yes"}
    graph.to_uai(tmp_path / "m", tmp_path / "e")
    back = FactorGraph.from_uai(tmp_path / "m", tmp_path / "e")
    expected = np.einsum("ab,cb,c->abc", [[1, 2], [3, 4]], [[1, 2], [3, 4]], [1, 5])
    assert_allclose(np.exp(log_joint(back)), expected)
    assert back.evidence == {0: 1}


def test_potentials_beyond_a_double(read, tmp_path):
    graph = read("MARKOV 1 4 1 1 0 4 1e-400 1D400 1e-320 0")
    expected = np.log(10) * np.array([-400, 400, -320, -np.inf])
    assert_allclose(log_joint(graph), expected, rtol=1e-14)
    with pytest.warns(RuntimeWarning, match="factor 0 .* beyond the range") as caught:
        graph.to_uai(tmp_path / "out")
    assert caught[0].filename == __file__
    assert_allclose(log_joint(FactorGraph.from_uai(tmp_path / "out")), expected, rtol=1e-14)

    graph.add_factor([0], log_table=[0, 0, 0, -1e30])
    with pytest.raises(ValueError, match=r"factor 1 .* cannot be written"):
        graph.to_uai(tmp_path / "out")


def network(*scopes, row=(0.25, 0.75)):
    graph = FactorGraph({"a": 2, "b": 2})
    for scope in scopes:
        graph.add_factor(list(scope), np.broadcast_to(row, [2] * len(scope)))
    return graph


def test_a_network_is_written_as_bayes(tmp_path):
    network("a", "ab").to_uai(tmp_path / "m", bayes=True)
    expected = "BAYES 2 2 2 2 1 0 2 0 1 2 0.25 0.75 4 0.25 0.75 0.25 0.75"
    assert " ".join((tmp_path / "m").read_text().split()) == expected


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (network("a", "ab", row=(1, 2)), "factor 0 does not sum to 1"),
        (network("a", "ab", "", row=0.5), "factor 2 does not sum to 1"),
        (network("ab"), "'a' is the last variable of 0 factors"),
        (network("ab", "ba"), "'a' is its own ancestor"),
    ],
)
def test_only_a_network_is_written_as_bayes(graph, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        graph.to_uai(tmp_path / "m", bayes=True)
    assert not list(tmp_path.iterdir())


def test_an_empty_graph_round_trips(tmp_path):
    FactorGraph().to_uai(tmp_path / "m", tmp_path / "e")
    assert FactorGraph.from_uai(tmp_path / "m", tmp_path / "e").variables == ()


def test_nothing_is_written_unless_both_files_can_be(tmp_path):
    with pytest.raises(OSError, match="folder does not exist"):
        network("a").to_uai(tmp_path / "m", tmp_path / "missing" / "e")
    with pytest.raises(ValueError, match="its own file"):
        network("a").to_uai(tmp_path / "m", tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_a_published_model_round_trips(public_data, tmp_path):
    path = public_data / "uai" / "Segmentation_11.uai"
    FactorGraph.from_uai(path, f"{path}.evid").to_uai(tmp_path / "m")
    original, written = (np.array(p.read_text().split()[1:], float) for p in (path, tmp_path / "m"))
    assert_allclose(written, original, rtol=1e-15)
