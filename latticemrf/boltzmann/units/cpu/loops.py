"""The compiled loops of the steps on layers of units, each over a band of rows."""

import math

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.backends.cpu.functions import decay, neg_log
from latticemrf.backends.cpu.lanes import (
    N_LANES,
    Lanes,
    absolute,
    load,
    maximum,
    spread,
    store,
    where,
)
from latticemrf.backends.cpu.philox import BLOCK, fill_block
from latticemrf.boltzmann.units.settings import Draw

SCRATCH = BLOCK


@inlined
def _fill(scratch: Array, draw: Draw, row: int, unit: int) -> None:
    counter = (unit >> 2, draw.first_row + row, draw.step, draw.step >> 32)
    fill_block(scratch, 0, counter, draw.key)


@inlined
def _total(inputs: Array, bias: Array, row: int, unit: int, count: int) -> Lanes:
    return load(inputs, (row, unit), 0, count) + load(bias, (unit,), 0, count)


@inlined
def _logistic(total: Lanes) -> Lanes:
    # The floor keeps results, and the products that BLAS makes of them, from going subnormal.
    return 1.0 / (1.0 + decay(maximum(total, -50.0)))


@entry_point
def sigmoid(inputs: Array, bias: Array, first: int, stop: int) -> None:
    for row in range(first, stop):
        for unit in range(0, len(bias), N_LANES):
            count = min(N_LANES, len(bias) - unit)
            store(inputs, (row, unit), _logistic(_total(inputs, bias, row, unit, count)), count)


@entry_point
def draw_binary(
    inputs: Array, bias: Array, draw: Draw, out: Array, scratch: Array, first: int, stop: int
) -> None:
    for row in range(first, stop):
        for unit in range(0, len(bias), N_LANES):
            if unit % SCRATCH == 0:
                _fill(scratch, draw, row, unit)
            count = min(N_LANES, len(bias) - unit)
            mean = _logistic(_total(inputs, bias, row, unit, count))
            uniform = load(scratch, (unit % SCRATCH,), 0, N_LANES)
            store(inputs, (row, unit), mean, count)
            store(out, (row, unit), where(uniform < mean, 1.0, 0.0), count)


@entry_point
def draw_gaussian(
    inputs: Array, bias: Array, draw: Draw, out: Array, scratch: Array, first: int, stop: int
) -> None:
    for row in range(first, stop):
        for unit in range(0, len(bias), N_LANES):
            if unit % SCRATCH == 0:
                _fill(scratch, draw, row, unit)
                _box_muller(scratch, min(SCRATCH, len(bias) - unit))
            count = min(N_LANES, len(bias) - unit)
            mean = _total(inputs, bias, row, unit, count)
            store(inputs, (row, unit), mean, count)
            store(out, (row, unit), mean + load(scratch, (unit % SCRATCH,), 0, N_LANES), count)


@inlined
def _box_muller(numbers: Array, count: int) -> None:
    for place in range(0, count, 2):
        radius = math.sqrt(-2 * math.log(numbers[place]))
        angle = (numbers[place + 1] - 0.5) * (2 * math.pi)
        numbers[place], numbers[place + 1] = radius * math.cos(angle), radius * math.sin(angle)


@entry_point
def softplus_sums(
    inputs: Array, bias: Array, scale: float, sums: Array, scratch: Array, first: int, stop: int
) -> None:
    """The factors 1 + exp(-|x|) of a chunk are multiplied, so one logarithm serves them all."""
    n_units, chunk = len(bias), 8 * N_LANES
    for row in range(first, stop):
        total = 0.0
        for start in range(0, n_units, chunk):
            linear, product = spread(0.0), spread(1.0)
            for unit in range(start, min(start + chunk, n_units), N_LANES):
                count = min(N_LANES, n_units - unit)
                value = _total(inputs, bias, row, unit, count) * scale
                linear += maximum(0.0, value)
                product *= 1.0 + decay(absolute(value))
            store(scratch, (0,), linear - neg_log(product), N_LANES)
            for lane in range(N_LANES):
                total += scratch[lane]
        sums[row] = total - (-n_units % N_LANES) * math.log(2)  # each idle lane held a 0


@entry_point
def ascend(
    parameter: Array,
    velocity: Array,
    gradient: Array,
    settings: tuple[float, float, float],
    first: int,
    stop: int,
) -> None:
    rate, momentum, weight_decay = settings
    for place in range(first, stop, N_LANES):
        count = min(N_LANES, stop - place)
        value = load(parameter, (place,), 0, count)
        direction = load(gradient, (place,), 0, count) - value * weight_decay
        if momentum:
            direction = load(velocity, (place,), 0, count) * momentum + direction * (1 - momentum)
            store(velocity, (place,), direction, count)
        store(parameter, (place,), value + direction * rate, count)
