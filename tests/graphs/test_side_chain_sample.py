"""samples/side_chain_packing.py."""

import itertools
import re
import runpy
from pathlib import Path

SAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "samples" / "side_chain_packing.py"))


def test_the_exact_packing_is_the_best_of_all():
    graph = SAMPLE["packing_problem"](7)
    assert max(map(len, graph.maximal_cliques())) > 2
    packings = itertools.product(SAMPLE["ROTAMERS"], repeat=7)
    best = max((dict(enumerate(packing)) for packing in packings), key=graph.log_score)
    assert graph.exact_map().states == best


def test_max_product_comes_within_kt_of_the_exact_packing(capsys):
    SAMPLE["main"]()
    exact, loopy = map(float, re.findall(r"energy (\S+)", capsys.readouterr().out))
    assert exact <= loopy < exact + 1
