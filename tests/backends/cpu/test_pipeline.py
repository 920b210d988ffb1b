"""The shortened compiler gives Python's answers, and leaves Numba as it was."""

import gc
import itertools
from typing import ClassVar, NamedTuple

import numba
import numpy as np
import pytest
from numba.core.types.functions import BaseFunction

from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.backends.cpu.dispatch import narrowed
from latticemrf.backends.cpu.linking import StepLibrary
from latticemrf.backends.cpu.reals import as_bytes, real_at


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def is_shortened(step):
    return all(isinstance(each.library, StepLibrary) for each in step.overloads.values())


def extremes(a, b, c):
    return min(a, b), max(a, b), min(a, b, c), max(c, a, b), int(c)


@pytest.mark.parametrize(
    "values", [[-3, 0, 7], [np.uint64(2**63), np.uint64(1)], [-1.5, 2.0, np.nan]], ids=str
)
def test_min_max_and_int_are_pythons(values):
    step = entry_point(extremes)
    for a, b in itertools.product(values, repeat=2):
        np.testing.assert_equal(step(a, b, values[0]), extremes(a, b, values[0]))
    assert is_shortened(step)


class Shape(NamedTuple):
    sides: int


class Simple(Shape):
    possible: ClassVar = {"sides": [3, 4]}


def test_only_the_branches_that_a_class_allows_are_compiled():
    many = inlined(lambda sides: 100 * sides)

    @entry_point
    def score(shape):
        if shape.sides > 4:
            return many(shape.sides)
        return 1 if shape.sides == 3 else 2

    assert [score(narrowed([Simple], Shape(sides))) for sides in (3, 4)] == [1, 2]
    assert not many.signatures
    assert score(narrowed([Simple], Shape(5))) == 500
    assert is_shortened(score)


def test_what_the_short_compiler_cannot_do_goes_to_numbas_own():
    @entry_point
    def with_a_closure(value):
        def twice(number):
            return 2 * number

        return twice(value)

    assert with_a_closure(4) == 8
    assert not is_shortened(with_a_closure)
    assert gc.isenabled()
    assert BaseFunction.get_call_type.__module__.startswith("numba")


def test_both_kinds_of_float_share_their_code():
    step = entry_point(lambda values, row, column: real_at(values, (row, column)))
    for dtype in (np.float32, np.float64):
        values = np.random.default_rng(0).random((3, 5)).astype(dtype)
        assert [step(as_bytes(values), *at) for at in np.ndindex(3, 5)] == values.ravel().tolist()
    assert len(step.signatures) == 1
