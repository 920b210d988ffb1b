"""The fast backends against the reference, one step at a time from the same state."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from latticemrf.backends.arrays import to_host
from latticemrf.grid.packed.call import open_packed_call
from tests.cases import FORMS, make_case
from tests.emulator import fake_cupy
from tests.emulator.build import has_card_arithmetic

KEY = (0xDEADBEEF, 12345)
# Widths around whole vectors, quads and tiles, and one past a chunk of random numbers.
GRIDS = {
    "odd": {"shape": (2, 5, 67), "weights": "positive"},
    "torus": {"shape": (4, 64), "periodic": True, "weights": "mixed"},
    "odd, eight": {"shape": (35, 33), "connectivity": 8},
    "torus, eight": {"shape": (2, 4, 70), "connectivity": 8, "periodic": True, "weights": "shared"},
    "wide, strong": {"shape": (2, 530), "strength": 64.0},
}
# Each has a row that touches no border, and is wide enough for runs that touch none either.
VOLUMES = {
    "odd, six": {"shape": (2, 3, 3, 67), "connectivity": 6, "weights": "positive"},
    "torus, six": {"shape": (4, 4, 66), "connectivity": 6, "periodic": True},
    "odd, 26": {"shape": (3, 3, 67), "connectivity": 26},
    "torus, 26": {"shape": (2, 4, 2, 6), "connectivity": 26, "periodic": True, "weights": "mixed"},
}
CASES = [
    *itertools.product(FORMS, GRIDS),
    *itertools.product(["binary", "potts"], VOLUMES),
    *[("linear", "odd, six"), ("edge_tables", "odd, six"), ("table", "torus, 26")],
]


def step_of(call, name):
    solvers = ("packed", "gibbs", "mean_field", "belief_propagation")
    modules = (call.backend.steps(f"grid.{solver}") for solver in solvers)
    return next(getattr(steps, name) for steps in modules if name in steps.__all__)


class Pair:
    """Runs each step on the reference and on another backend, and compares what they write."""

    def __init__(self, reference, other):
        self.reference, self.other, self.lattice = reference, other, reference.lattice

    def step(self, name, *arguments, tolerance=1e-4, for_reference=None):
        # An array of one value per item stays on the host.
        copies = [
            self.other.backend.asarray(value.copy()) if np.ndim(value) > 1 else value
            for value in arguments
        ]
        with self.reference.backend.activate():
            step_of(self.reference, name)(self.lattice, *(for_reference or arguments))
        step_of(self.other, name)(self.other.lattice, *copies)
        for expected, found in zip(arguments, copies, strict=True):
            if isinstance(expected, np.ndarray):
                atol = tolerance * max(1, self.lattice.strength / 8)
                assert_allclose(to_host(found), expected, rtol=tolerance, atol=atol, err_msg=name)

    def draw(self, labels, beta, sweep, counts=None):
        """Compare a sweep's draws, with no tolerance.

        A draw compares a uniform number with sums of exp(-beta * cost). The costs here are whole
        numbers, which fusing leaves exact, and exp(0) is 1 everywhere. A card's other exponentials
        err by less than a change of 1e-5 in beta does. So where a uniform number lies that close to
        a sum, a card's draws must be the reference's at one of the two neighbouring betas.
        """
        betas, rest = np.full(self.lattice.batch, beta), (KEY, range(sweep, sweep + 1))
        is_exact = self.other.backend.name != "cuda" or (
            self.other.backend.xp is fake_cupy.cupy and not has_card_arithmetic()
        )
        factors = [1] if is_exact else [1, 1 - 1e-5, 1 + 1e-5]
        states = [(state, state.copy()) for state in (labels, counts) if state is not None]
        for factor in factors:
            for state, start in states:
                state[...] = start
            given, nearby = (
                (labels, each, *rest, counts, None) for each in (betas, betas * factor)
            )
            try:
                return self.step("draw_sweeps", *given, tolerance=0, for_reference=nearby)
            except AssertionError:
                if factor == factors[-1]:
                    raise
        return None


@pytest.fixture(params=CASES, ids=str)
def pair(request, fast_backend):
    form, grid = request.param
    mrf = make_case(
        form, n_labels=5, forbidden=True, integers=True, **(GRIDS | VOLUMES)[grid]
    ).mrf()
    options = {"temperature": 1.0, "state_planes": 0}
    with (
        open_packed_call(mrf, "numpy", **options) as reference,
        open_packed_call(mrf, fast_backend, **options) as other,
    ):
        assert_array_equal(to_host(other.lattice.costs), reference.lattice.costs)
        yield Pair(reference, other)


def test_label_steps(pair, monkeypatch):
    lattice = pair.lattice
    shape = (lattice.batch, *lattice.sides)
    labels = lattice.pack_labels(np.random.default_rng(0).integers(lattice.n_labels, size=shape))
    counts = lattice.zeros(lattice.planes)
    for sweep, max_turns in ((1, 0), (2**31 + 5, 0), (2**31 + 6, 1000)):
        monkeypatch.setattr("latticemrf.grid.gibbs.cuda.MAX_TURNS", max_turns)
        pair.draw(labels, 0.7, sweep, counts)
    for colour in lattice.colours:
        pair.step("label_energies", labels, colour, lattice.zeros(), tolerance=0)
        pair.step("improve_labels", labels, colour, lattice.zeros(), tolerance=0)


def test_mean_field_steps(pair):
    lattice = pair.lattice
    distributions = lattice.zeros(lattice.planes)
    for colour in lattice.colours:
        step_of(pair.reference, "update_distributions")(
            lattice.uncoupled(), distributions, colour, None
        )
    for changes in (None, lattice.zeros()):
        for colour in lattice.colours:
            pair.step("update_distributions", distributions, colour, changes)
            pair.step("free_energies", distributions, colour, lattice.zeros())


@pytest.mark.parametrize("soft", [False, True])
def test_message_steps(pair, soft):
    lattice, tolerance = pair.lattice, 1e-4 * soft
    messages = lattice.zeros(lattice.n_directions * lattice.planes)
    for damping, changes in ((0.0, None), (0.5, lattice.zeros())):
        for colour in lattice.colours:
            pair.step(
                "send_messages", messages, colour, soft, damping, changes, tolerance=tolerance
            )
    if not soft:
        pair.step("decode", messages, lattice.zeros(1, lattice.label_dtype), tolerance=0)
    for colour in lattice.colours if soft else []:
        pair.step("beliefs", messages, colour, lattice.zeros(lattice.n_labels), lattice.zeros())
